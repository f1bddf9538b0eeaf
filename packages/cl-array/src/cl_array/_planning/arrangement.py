"""Mapping a kernel's indices to the axes of the views that it reads and writes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cl_array._base.language import compiler
from cl_array._base.layout import Ints, stretched
from cl_array._planning.expression import Counter, OperandLayouts, Pattern
from cl_array._planning.shapes import LONGEST_FIXED_STRIDE


class Axis(NamedTuple):
    """An axis of the iteration, for a class of shapes."""

    extent: int
    """The largest in the class."""
    strides: Ints
    """One for each operand that is an array. They are typical of the class; see `ShapeClass`."""
    sources: Ints
    """The axes of the shape that are merged into it."""

    @property
    def pitch(self) -> int:
        """The sum of the operands' strides, which ranks axes by their distance in memory."""
        return sum(map(abs, self.strides))


class Arrangement(NamedTuple):
    """How a kernel takes its operands, and how it indexes them."""

    template: tuple[Any, ...]
    """The kernel's last arguments: the operands, and then the extents by which it unflattens its indices."""
    patterns: tuple[Pattern, ...]
    ranks: Ints


def axes_of(layouts: OperandLayouts, largest: Ints) -> list[Axis]:
    """The axes of the shapes that all operands broadcast to."""
    strides = [stretched(*operand, len(largest)) for operand in layouts if operand is not None]
    return [
        Axis(extent, tuple(each[axis] for each in strides), (axis,)) for axis, extent in enumerate(largest)
    ]


def largest_of(axes: Sequence[Axis]) -> Ints:
    """What a launch would take for all of `axes_of`: the shape, and the strides after it."""
    return (*[axis.extent for axis in axes], *[stride for axis in axes for stride in axis.strides])


def volume(axes: Sequence[Axis]) -> int:
    """The most elements that some axes span."""
    return math.prod([axis.extent for axis in axes])


def counted(axes: Sequence[Axis], per: int = 1, times: int = 1, kind: type = int) -> compiler.Count:
    """For a template: the number of elements that some axes span, in pieces of `per`, times `times`."""
    return compiler.Count(tuple([source for axis in axes for source in axis.sources]), per, times, kind)


def collapse(axes: Sequence[Axis]) -> list[Axis]:
    """The fewest axes that visit the same elements in the same order."""
    merged: list[Axis] = []
    for axis in axes:
        extent, strides, sources = axis
        if extent == 1:
            continue
        if merged and merged[-1].strides == tuple([extent * stride for stride in strides]):
            outer = merged.pop()
            axis = Axis(outer.extent * extent, strides, outer.sources + sources)
        merged.append(axis)
    return merged


def _stride(axis: Axis, column: int, rank: int) -> compiler.Count | int:
    if abs(axis.strides[column]) <= LONGEST_FIXED_STRIDE:
        return axis.strides[column]
    return compiler.Count((rank + axis.sources[-1] * len(axis.strides) + column,))


def arrange(layouts: OperandLayouts, groups: Sequence[Sequence[Axis]], rank: int) -> Arrangement:
    """The arrangement in which each group of the `rank` axes is flattened into one index of the kernel.

    Axes along which a view is broadcast are removed from it, so the kernel does not index them.
    """
    axes = [axis for group in groups for axis in group]
    template: list[Any] = []
    patterns: list[Pattern] = []
    column = 0
    for number, layout in enumerate(layouts):
        if layout is None:
            template.append(compiler.Operand(number))
            patterns.append(None)
            continue
        used = tuple(place for place, axis in enumerate(axes) if axis.strides[column])
        if type(layout) is Counter:
            template.append(compiler.Operand(number))
            patterns.append(used[0] if used else None)
        else:
            extents = tuple(counted([axes[place]]) for place in used)
            strides = tuple(_stride(axes[place], column, rank) for place in used)
            template.append(compiler.Restrided(number, extents, strides))
            patterns.append(used)
        column += 1
    for group in groups:
        # Division is several times faster in 32 bits.
        word = np.uint32 if volume(group) < 2**32 else np.uint64
        template.extend(counted([axis], kind=word) for axis in reversed(group[1:]))
    return Arrangement(tuple(template), tuple(patterns), tuple(map(len, groups)))
