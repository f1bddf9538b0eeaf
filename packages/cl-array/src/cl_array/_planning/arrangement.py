"""How a kernel's indices reach the views that it reads and writes.

All but `bind` depends on shapes and strides alone, so a launch is planned once for each geometry.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cl_array._base.layout import Ints, stretched
from cl_array._planning.expression import Geometry, Pattern


class Axis(NamedTuple):
    """An axis of the iteration."""

    extent: int
    strides: Ints
    """One for each stored item."""

    @property
    def pitch(self) -> int:
        """The bytes that all items together move for one step."""
        return sum(map(abs, self.strides))


class Arrangement(NamedTuple):
    """The form in which a kernel takes its items."""

    geometry: Geometry
    patterns: tuple[Pattern, ...]
    ranks: Ints
    divisors: tuple[Any, ...]
    """The extents that split the index of a group of several axes. They are the last arguments."""


def axes_of(geometry: Geometry, shape: Ints) -> list[Axis]:
    """The axes of a shape that all items broadcast to."""
    strides = [stretched(*item, len(shape)) for item in geometry if item is not None]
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


def arrange(geometry: Geometry, groups: Sequence[Sequence[Axis]]) -> Arrangement:
    """The arrangement with one index for each group of axes.

    A view loses the axes that it is broadcast along, so the compiler knows them.
    """
    axes = [axis for group in groups for axis in group]
    arranged: list[tuple[Ints, Ints] | None] = []
    patterns: list[Pattern] = []
    column = 0
    for item in geometry:
        if item is None:
            arranged.append(None)
            patterns.append(None)
            continue
        used = tuple(number for number, axis in enumerate(axes) if axis.strides[column])
        arranged.append((tuple(axes[n].extent for n in used), tuple(axes[n].strides[column] for n in used)))
        patterns.append(used)
        column += 1
    divisors: list[Any] = []
    for group in groups:
        # Division is several times faster in 32 bits.
        word = np.uint32 if volume(group) < 2**32 else np.uint64
        divisors.extend(word(axis.extent) for axis in reversed(group[1:]))
    return Arrangement(tuple(arranged), tuple(patterns), tuple(map(len, groups)), tuple(divisors))
