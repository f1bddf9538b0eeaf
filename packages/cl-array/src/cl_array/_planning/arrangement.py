"""Mapping a kernel's indices to the axes of the views that it reads and writes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from cl_array._base.layout import Ints, Layout, stretched
from cl_array._planning.expression import Counter, OperandLayouts, Outline, Pattern, parse_outline


class Axis(NamedTuple):
    """An axis of the iteration."""

    extent: int
    strides: Ints
    """One for each operand that is an array."""

    @property
    def pitch(self) -> int:
        """The sum of the operands' strides, which ranks axes by their distance in memory."""
        return sum(map(abs, self.strides))


class Arrangement(NamedTuple):
    """The layouts in which a kernel takes its operands, and how it indexes them."""

    layouts: OperandLayouts
    patterns: tuple[Pattern, ...]
    ranks: Ints
    divisors: tuple[Any, ...]
    """The kernel's last arguments: the extents by which it unflattens its indices."""


def axes_of(layouts: OperandLayouts, shape: Ints) -> list[Axis]:
    """The axes of a shape that all operands broadcast to."""
    strides = [stretched(*operand, len(shape)) for operand in layouts if operand is not None]
    return [Axis(extent, tuple(each[axis] for each in strides)) for axis, extent in enumerate(shape)]


class Iteration(NamedTuple):
    """An expression, as `parse_outline` gives it, and the axes along which it is computed."""

    steps: tuple[Any, ...]
    results: Ints
    layouts: OperandLayouts
    """Those of the inputs, then those of the targets. For vectors their lengths are stand-ins."""
    axes: list[Axis]


_ANY_LENGTH = (2,)


def with_any_length(marks: tuple[Any, ...], shape: Ints) -> tuple[Any, ...]:
    """An outline or some layouts, with one stand-in for the length of vectors of a shape, whatever it is."""
    if len(shape) != 1 or shape[0] < 2:
        return marks
    return tuple(
        [
            (*mark[:-2], _ANY_LENGTH, mark[-1]) if type(mark) is tuple and mark[-2] == shape else mark
            for mark in marks
        ]
    )


@functools.lru_cache(4096)
def _iteration(outline: Outline, targets: tuple[Layout, ...], shape: Ints) -> Iteration:
    steps, results, inputs = parse_outline(outline)
    return Iteration(steps, results, inputs + targets, axes_of(inputs + targets, shape))


def iteration(outline: Outline, shape: Ints, targets: tuple[Layout, ...] = ()) -> Iteration:
    """The iteration over a shape. That over a vector is worked out once for all lengths, as in `a[:k]`."""
    if len(shape) != 1 or shape[0] < 2:
        return _iteration.__wrapped__(outline, targets, shape)
    steps, results, layouts, (axis,) = _iteration(
        with_any_length(outline, shape), with_any_length(targets, shape), _ANY_LENGTH
    )
    return Iteration(steps, results, layouts, [Axis(shape[0], axis.strides)])


def volume(axes: Sequence[Axis]) -> int:
    """The number of elements that some axes span."""
    return axes[0].extent if len(axes) == 1 else math.prod([axis.extent for axis in axes])


def collapse(axes: Sequence[Axis]) -> list[Axis]:
    """The fewest axes that visit the same elements in the same order."""
    merged: list[Axis] = []
    for extent, strides in axes:
        if extent == 1:
            continue
        if merged and merged[-1].strides == tuple([extent * stride for stride in strides]):
            extent *= merged.pop().extent
        merged.append(Axis(extent, strides))
    return merged


def arrange(layouts: OperandLayouts, groups: Sequence[Sequence[Axis]]) -> Arrangement:
    """The arrangement in which each group of axes is flattened into one index of the kernel.

    Axes along which a view is broadcast are removed from it, so the kernel does not index them.
    """
    kinds, ranks = tuple(map(type, layouts)), tuple(map(len, groups))
    if sum(ranks) != 1:
        return _arrange(kinds, groups)
    extent, strides = groups[ranks.index(1)][0]
    line = _arrange_line(kinds, strides, ranks)
    sized = [((extent,), each[1]) if each and each[0] else each for each in line.layouts]
    return Arrangement(tuple(sized), line.patterns, ranks, ())


@functools.lru_cache(4096)
def _arrange_line(kinds: tuple[type, ...], strides: Ints, ranks: Ints) -> Arrangement:
    return _arrange(kinds, [[Axis(_ANY_LENGTH[0], strides)] * rank for rank in ranks])


def _arrange(kinds: tuple[type, ...], groups: Sequence[Sequence[Axis]]) -> Arrangement:
    axes = [axis for group in groups for axis in group]
    arranged: list[Layout | None] = []
    patterns: list[Pattern] = []
    column = 0
    for kind in kinds:
        if kind is NoneType:
            arranged.append(None)
            patterns.append(None)
            continue
        used = tuple(number for number, axis in enumerate(axes) if axis.strides[column])
        if kind is Counter:
            arranged.append(None)
            patterns.append(used[0] if used else None)
        else:
            strides = tuple(axes[n].strides[column] for n in used)
            arranged.append((tuple(axes[n].extent for n in used), strides))
            patterns.append(used)
        column += 1
    divisors: list[Any] = []
    for group in groups:
        # Division is several times faster in 32 bits.
        word = np.uint32 if volume(group) < 2**32 else np.uint64
        divisors.extend(word(axis.extent) for axis in reversed(group[1:]))
    return Arrangement(tuple(arranged), tuple(patterns), tuple(map(len, groups)), tuple(divisors))
