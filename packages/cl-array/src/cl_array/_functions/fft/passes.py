"""Splitting a transform of any length into passes over memory, and launching them."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._base.dtypes import DType, real_dtype
from cl_array._base.groups import in_groups
from cl_array._base.layout import Layout, Shape, pieces, restrided
from cl_array._base.tuning import FFT_BYTES_PER_ITEM, FFT_RUN_BYTES
from cl_array._functions.fft.butterflies import RADICES
from cl_array._functions.fft.kernel import FftDesign, local_words, pass_roots, stage_roots, transform_lines
from cl_array._functions.fft.roots import roots, table
from cl_core.extend import Allocation, View


class _Side(NamedTuple):
    """What happens to values as they enter or leave a transform."""

    conjugates: bool = False
    scale: float = 1.0
    period: int = 0
    """If not 0, the values are the first half of a Hermitian sequence of this length."""


@functools.lru_cache(4096)
def _is_smooth(length: int) -> bool:
    """Whether every prime factor of a length is a radix that has a butterfly."""
    return pow(math.prod(RADICES), 64, length) == 0


@functools.lru_cache(4096)
def _split(length: int, largest: int) -> tuple[int, ...]:
    """The fewest factors of a smooth length, none above `largest`, as even as can be, largest first."""

    def factors(rest: int, count: int, most: int) -> tuple[int, ...] | None:
        if count == 1:
            return (rest,) if rest <= most else None
        for first in range(int(rest ** (1 / count)), most + 1):
            if rest % first == 0 and (others := factors(rest // first, count - 1, first)):
                return (first, *others)
        return None

    return next(filter(None, (factors(length, count, largest) for count in range(1, 64))))


def _capacity(device: cl.Device, group: int, dtype: DType) -> int:
    """The values that a group can hold: in its registers, and one part of each, padded, in local memory."""
    registers = group * FFT_BYTES_PER_ITEM // dtype.itemsize
    return max(min(registers, device.local_memory_size * 4 // 3 // dtype.itemsize), RADICES[-1])


def _design(
    device: cl.Device, group: int, dtype: DType, length: int, loads: bool, stores: bool, *flags: bool
) -> FftDesign:
    # With a work-item to a line, neighbours would be far apart in memory.
    is_short = 8 <= length <= 16 and length % 4 == 0 and not (loads and stores)
    radices = _split(length, 4 if is_short else RADICES[-1])
    wanted = FFT_RUN_BYTES // dtype.itemsize if loads or stores else 1
    items = max(min(length // radices[0], group // wanted), 1)
    if len(radices) == 1:
        loads = stores = True
    design = FftDesign(radices, items, group // items, loads, stores, *flags)
    while design.lines > 1 and local_words(design) * dtype.itemsize // 2 > device.local_memory_size:
        design = design._replace(lines=design.lines // 2)
    return design


def _lies_across(shape: Shape, strides: Shape) -> bool:
    """Whether neighbouring lines are nearer in memory than neighbouring values of one."""
    nearest = strides[1] if shape[1] > 1 else strides[0]
    return shape[0] * shape[1] > 1 and abs(nearest) < abs(strides[2])


def new_lines(outer: int, inner: int, length: int, dtype: DType, device: cl.Device) -> View:
    """New memory in the order (outer, length, inner), seen with the transformed axis last."""
    step = inner * dtype.itemsize
    allocation = Allocation(device, outer * length * step)
    return View(allocation, 0, (outer, inner, length), (length * step, dtype.itemsize, step), dtype)


class _FftPass(NamedTuple):
    """All of a launch that does not depend on the arrays."""

    design: FftDesign
    size: int
    finished: int
    sign: Any
    scale: tuple[Any, Any]
    sizes: dict[str, int]


@functools.lru_cache(1024)
def _plan(
    device: cl.Device,
    largest_group: int,
    dtype: DType,
    length: int,
    source: Layout,
    target: Layout,
    entry: _Side,
    leaving: _Side,
) -> tuple[_FftPass, ...]:
    real, (outer, inner, given) = real_dtype(dtype).type, source[0]
    capacity = _capacity(device, largest_group, dtype)
    strided = max(capacity * dtype.itemsize // FFT_RUN_BYTES, RADICES[-1])
    across = _lies_across(*source), _lies_across(*target)
    is_whole = length <= (strided if any(across) else capacity)
    is_wide = outer * inner * length >= 2**31
    passes, finished = [], 1
    for size in (length,) if is_whole else _split(length, strided):
        is_first, is_last = finished == 1, finished * size == length
        first, last = entry if is_first else _Side(), leaving if is_last else _Side()
        loads, stores = across if is_whole else (True, finished * inner >= 4)
        pads = is_first and given < (length // 2 + 1 if entry.period == length else length)
        trims = is_last and target[0][2] < length
        flags = is_whole, pads, first.period > 0, trims, is_wide
        design = _design(device, largest_group, dtype, size, loads, stores, *flags)
        group = design.lines * design.items
        groups = pieces(outer * inner * (length // size), design.lines)
        sign = real(-1 if first.conjugates else 1)
        scale = real(last.scale), real(-last.scale if last.conjugates else last.scale)
        sizes = {"global_size": groups * group, "local_size": group}
        passes.append(_FftPass(design, size, finished, sign, scale, sizes))
        finished *= size
    return tuple(passes)


def _smooth(
    source: View,
    target: View,
    length: int,
    dtype: DType,
    entry: _Side,
    leaving: _Side,
    before: CLArray | None = None,
    after: CLArray | None = None,
) -> None:
    device = source.allocation.device
    layouts = (source.shape, source.strides), (target.shape, target.strides)

    def attempt(group: int) -> None:
        passes = _plan(device, group, dtype, length, *layouts, entry, leaving)
        _run(passes, source, target, length, dtype, entry.period, before, after)

    in_groups(device, attempt)


def _run(
    passes: tuple[_FftPass, ...],
    source: View,
    target: View,
    length: int,
    dtype: DType,
    period: int,
    before: CLArray | None,
    after: CLArray | None,
) -> None:
    device = source.allocation.device
    for design, size, finished, sign, scale, sizes in passes:
        is_last = finished * size == length
        into = target if is_last else new_lines(source.shape[0], source.shape[1], length, dtype, device)
        transform_lines(
            source,
            into,
            stage_roots(device, dtype, design.radices),
            pass_roots(device, dtype, size, design.radices[0], finished) if finished > 1 else None,
            before,
            after if is_last else None,
            length // size,
            finished,
            period,
            sign,
            scale,
            design,
            **sizes,
        )
        source, before = into, None


def _chirp_values(length: int) -> NDArray[np.complex128]:
    return roots(np.arange(length, dtype=np.uint64) ** 2 % np.uint64(2 * length), 2 * length)


_chirp = table(_chirp_values)


@table
def _response(length: int, padded: int) -> NDArray[Any]:
    """The spectrum of the chirp that Bluestein's method convolves with, scaled for the way back."""
    chirp, wrapped = _chirp_values(length).conj(), np.zeros(padded, np.complex128)
    wrapped[:length], wrapped[:-length:-1] = chirp, chirp[1:]
    return np.fft.fft(wrapped, norm="forward")


@table
def _conjugate_chirp(length: int) -> NDArray[Any]:
    return _chirp_values(length).conj()


def transform(
    source: View, target: View, length: int, dtype: DType, inverse: bool, scale: float, mirrors: bool
) -> None:
    """Transform along the last axis of three, in the precision of a complex `dtype`.

    The source is cut or padded with zeros to `length`, after its Hermitian half is added if it `mirrors`.
    The target takes the first values of the result, and if it is real, their real parts.
    """
    period = length if mirrors else 0
    if source.shape[2] > (kept := length // 2 + 1 if mirrors else length):
        source = restrided(source, (*source.shape[:2], kept), source.strides)
    entry = _Side(inverse, 1, period)
    if _is_smooth(length):
        _smooth(source, target, length, dtype, entry, _Side(inverse, scale))
        return
    # Bluestein's method: the transform is a convolution with a chirp, done at a longer, smooth length.
    device = source.allocation.device
    padded = min(odd << (pieces(2 * length - 1, odd) - 1).bit_length() for odd in (1, 3))
    spectrum = new_lines(source.shape[0], source.shape[1], padded, dtype, device)
    chirp, response = _chirp(device, dtype, length), _response(device, dtype, length, padded)
    _smooth(source, spectrum, padded, dtype, entry, _Side(), chirp, response)
    leaving, after = _Side(not inverse, scale), _conjugate_chirp(device, dtype, length)
    _smooth(spectrum, target, padded, dtype, _Side(conjugates=True), leaving, after=after)
