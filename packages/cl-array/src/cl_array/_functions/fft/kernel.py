"""One Stockham pass over memory. A group transforms some lines of up to thousands of values.

Work-items keep their values in registers, and exchange them through local memory between stages of
butterflies. A transform too long for that takes several passes, each of which treats a line as one large
butterfly. Inverse transforms conjugate on the way in and out, so one kernel serves both directions.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cl_array._base.language import clc, compiler
from cl_array._functions.fft.butterflies import butterfly, times
from cl_array._functions.fft.roots import roots, table
from cl_array._functions.kernels import kernel

_BANKS = 32


class FftDesign(NamedTuple):
    """What the kernel is specialised on."""

    radices: tuple[int, ...]
    """The radix of each stage. Their product is the length of a line."""
    items: int
    """The work-items that share a line."""
    lines: int
    """The lines of a group."""
    loads_across: bool
    stores_across: bool
    """Whether neighbouring work-items take neighbouring lines, rather than neighbouring values of one."""
    is_whole: bool
    """Whether a line is a whole transform."""
    pads: bool
    """Whether the source may be shorter than the transform, and continues with zeros."""
    mirrors: bool
    """Whether the source is the first half of a Hermitian sequence."""
    trims: bool
    """Whether the target may be shorter than the transform."""
    is_wide: bool
    """Whether counts need 64 bits."""


def _done(radices: tuple[int, ...], stage: int) -> int:
    """The length of the transforms that the stages before this one have finished."""
    return math.prod(radices[:stage])


@functools.lru_cache(1024)
def _pitch(design: FftDesign) -> int:
    """The stride between lines in local memory that causes the fewest bank conflicts."""
    length, lanes = math.prod(design.radices), np.arange(_BANKS)
    along, across = np.divmod(lanes, design.items), np.divmod(lanes, design.lines)[::-1]
    room, accesses = 0, []
    for stage, radix in enumerate(design.radices[:-1]):
        done = _done(design.radices, stage)
        room = max(room, _slot(length - 1, done, radix) + 1)
        line, place = across if (design.stores_across if stage else design.loads_across) else along
        accesses.append((line, _slot(place // done * done * radix + place % done, done, radix)))
        line, place = across if design.stores_across else along
        accesses.append((line, _slot(place, done, radix)))

    def rounds(pitch: int) -> int:
        return sum(int(np.bincount((line * pitch + slot) % _BANKS).max()) for line, slot in accesses)

    return min(range(room, room + _BANKS), key=rounds)


def local_words(design: FftDesign) -> int:
    """The real numbers that a group keeps in local memory."""
    return design.lines * _pitch(design) if len(design.radices) > 1 else 1


@table
def stage_roots(radices: tuple[int, ...]) -> NDArray[Any]:
    """The factors of each stage, from `done - 1` on: a row for each input of a butterfly but the first."""
    blocks = []
    for stage, radix in enumerate(radices):
        done = _done(radices, stage)
        blocks.append(roots(np.outer(np.arange(1, radix), np.arange(done)), done * radix).ravel())
    return np.concatenate([*blocks, [1]])


@table
def pass_roots(length: int, radix: int, done: int) -> NDArray[Any]:
    """The factors of a later pass. That of a value is a product of two rows, which keeps the table small."""
    span = length // radix
    rows = np.concatenate([np.arange(span), span * np.arange(radix)])
    return roots(np.outer(rows, np.arange(done)), done * length)


def _pair(z: Any) -> Any:
    return z.real, z.imag


def _slot(position: Any, done: Any, radix: Any) -> Any:
    """Where a stage's output lies in its line's local memory. Padding spreads its writes over the banks."""
    if done >= _BANKS or radix % 2:
        return position
    block = -(-_BANKS // (done * radix)) * done * radix
    return position + position // block * done


def _role(design: Any, across: Any) -> Any:
    """This work-item's line in the group, and its place in that line."""
    item = np.uint32(clc.local_id(0))
    if across:
        return item % design.lines, item // design.lines
    return item // design.items, item % design.items


def _locate(design: Any, line: Any, array: Any, parts: Any) -> Any:
    """A line's row of an array, which of the transform's `parts` it is, and whether it exists."""
    count = np.uint64 if design.is_wide else np.uint32
    inner = count(array.shape[1])
    total = count(array.shape[0]) * inner * count(1 if design.is_whole else parts)
    number = count(clc.group_id(0)) * design.lines + line
    rest, within = divmod(min(number, total - 1), inner)
    outer, part = (rest, count(0)) if design.is_whole else divmod(rest, count(parts))
    return array[outer, within], part, number < total


def _butterflies(design: Any, place: Any, stage: Any) -> Any:
    """This work-item's butterflies of a stage. One with none left repeats the last, and stores nothing."""
    span = compiler.constant_call(math.prod, design.radices) // design.radices[stage]
    numbers = [place + first for first in range(0, span, design.items)]
    if span % design.items:
        last = min(numbers[-1], span - 1), numbers[-1] < span
        return (*[(number, True) for number in numbers[:-1]], last)
    return (*[(number, True) for number in numbers],)


def _fetch(design: Any, row: Any, position: Any, period: Any, factors: Any, sign: Any) -> Any:
    index = position
    if design.mirrors and position < period <= 2 * position:
        index = period - position
    if design.pads:
        last = type(index)(len(row) - 1)
        real, imaginary = _pair(row[min(index, last)])
        real, imaginary = real if index <= last else 0, imaginary if index <= last else 0
    else:
        real, imaginary = _pair(row[index])
    imaginary *= sign
    if design.mirrors:
        imaginary = -imaginary if index != position else imaginary
        imaginary = 0 if index == 0 or 2 * index == period else imaginary
    if factors is None:
        return real, imaginary
    return times((real, imaginary), _pair(factors[min(position, len(factors) - 1)]))


def _deliver(design: Any, row: Any, position: Any, z: Any, factors: Any, scale: Any) -> None:
    if design.trims and position >= len(row):
        return
    if factors is not None:
        z = times(z, _pair(factors[position]))
    if row.dtype.kind == "c":
        row[position] = complex(z[0] * scale[0], z[1] * scale[1])
    else:
        row[position] = z[0] * scale[0]


def _trade(design: Any, stage: Any, scratch: Any, writer: Any, reader: Any, outputs: Any) -> Any:
    """Exchange values between stages. Real parts go first, then imaginary, to halve the local memory."""
    radix, next_radix = design.radices[stage], design.radices[stage + 1]
    done = compiler.constant_call(_done, design.radices, stage)
    span = compiler.constant_call(math.prod, design.radices) // next_radix
    pitch = compiler.constant_call(_pitch, design)
    mine, wanted = _butterflies(design, writer[1], stage), _butterflies(design, reader[1], stage + 1)
    parts: Any = ()
    for part in clc.unroll(range(2)):
        if stage or part:
            clc.barrier()
        for which in clc.unroll(range(len(mine))):
            number, is_mine = mine[which]
            start = writer[0] * pitch + _slot(number // done * (done * radix), done, radix) + number % done
            if is_mine:
                for k in clc.unroll(range(radix)):
                    scratch[start + k * done] = outputs[which][k][part]
        clc.barrier()
        start = reader[0] * pitch
        read = [
            [scratch[start + _slot(number + k * span, done, radix)] for k in range(next_radix)]
            for number, _ in wanted
        ]
        parts = (*parts, read)
    return [[(parts[0][i][k], parts[1][i][k]) for k in range(next_radix)] for i in range(len(wanted))]


@kernel(fma=True)
def transform_lines(
    source: Any,
    target: Any,
    within: Any,
    between: Any,
    before: Any,
    after: Any,
    parts: int,
    finished: int,
    period: int,
    sign: Any,
    scale: Any,
    constants: clc.Const,
) -> None:
    """Do a pass along the last axis of three.

    A transform has `parts` lines, and earlier passes have `finished` transforms of that length. `within`
    and `between` are the `stage_roots` and `pass_roots`. `before` and `after`, if not None, multiply the
    source and the target. `sign` multiplies the source's imaginary part, and `scale` both of the target's.
    `period` is the length of the sequence that a mirrored source is half of.
    """
    design: Any = constants
    count = np.uint64 if design.is_wide else np.uint32
    length = compiler.constant_call(math.prod, design.radices)
    apart, done = (count(1), count(1)) if design.is_whole else (count(parts), count(finished))
    scratch = clc.local_array(compiler.constant_call(local_words, design), sign.dtype)

    role = _role(design, design.loads_across)
    row, part, _ = _locate(design, role[0], source, parts)
    radix = design.radices[0]
    span = length // radix
    values: Any = ()
    for number, _ in _butterflies(design, role[1], 0):
        inputs = [
            _fetch(design, row, part + (number + k * span) * apart, count(period), before, sign)
            for k in range(radix)
        ]
        if between is not None:
            column = between[:, part % done]
            own = _pair(column[number])
            inputs = [
                times(inputs[k], times(own, _pair(column[span + k])) if k else own) for k in range(radix)
            ]
        values = (*values, butterfly(inputs))

    for stage in clc.unroll(range(1, len(design.radices))):
        writer, role = role, _role(design, design.stores_across)
        traded = _trade(design, stage - 1, scratch, writer, role, values)
        radix, size = design.radices[stage], compiler.constant_call(_done, design.radices, stage)
        values = ()
        for (number, _), inputs in zip(_butterflies(design, role[1], stage), traded):  # noqa: B905
            factors = [_pair(within[number % size + (k * size - 1)]) for k in range(1, radix)]
            turned = [times(inputs[k], factors[k - 1]) for k in range(1, radix)]
            values = (*values, butterfly([inputs[0], *turned]))

    row, part, exists = _locate(design, role[0], target, parts)
    start = part // done * done * length + part % done
    span = length // radix
    for (number, is_mine), outputs in zip(_butterflies(design, role[1], len(design.radices) - 1), values):  # noqa: B905
        if exists and is_mine:
            for k in clc.unroll(range(radix)):
                _deliver(design, row, start + (number + k * span) * done, outputs[k], after, scale)
