"""Mapping a kernel's indices to the axes of the views that it reads and writes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cl_array._base.layout import Ints, Layout, stretched
from cl_array._planning.expression import Counter, OperandLayouts, Pattern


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


def volume(axes: Sequence[Axis]) -> int:
    """The number of elements that some axes span."""
    return math.prod(axis.extent for axis in axes)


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
    axes = [axis for group in groups for axis in group]
    arranged: list[Layout | None] = []
    patterns: list[Pattern] = []
    column = 0
    for operand in layouts:
        if operand is None:
            arranged.append(None)
            patterns.append(None)
            continue
        used = tuple(number for number, axis in enumerate(axes) if axis.strides[column])
        if type(operand) is Counter:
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
