"""Operations that read whole arrays at given positions, by which rolls, pads and joins fuse.

Their operands are the arrays, any constant, and then one position for each axis. The last axis is the one
with the shortest stride. Along it they branch between loads, since a choice of index would need a gather.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from cl_array._base.dtypes import DType
from cl_array._planning.expression import Operation

_COST = 0.5

_Rule = Callable[[int, int], int] | None

# For a position before an axis and for one after it: the position inside, given it and the extent.
EXTENSIONS: dict[str, tuple[_Rule, _Rule]] = {
    "roll": (lambda at, extent: at + extent, None),
    "wrap": (lambda at, extent: at + extent, lambda at, extent: at - extent),
    "edge": (lambda at, extent: 0, lambda at, extent: extent - 1),
    "reflect": (lambda at, extent: -at, lambda at, extent: 2 * extent - 2 - at),
    "symmetric": (lambda at, extent: -1 - at, lambda at, extent: 2 * extent - 1 - at),
}


def _operation(function: Callable[..., Any], count: int, dtype: DType) -> Operation:
    return Operation(function, (None,) * count, dtype, _COST)


@functools.cache
def extended(mode: str, grown: tuple[bool, ...], dtype: DType) -> Operation:
    """Read an array that continues by a rule of `EXTENSIONS`, once, past the ends of the `grown` axes."""
    *leading, (before, after) = [EXTENSIONS[mode] if each else (None, None) for each in grown]
    rules = tuple((axis, *pair) for axis, pair in enumerate(leading))

    def read(source: Any, *position: Any) -> Any:
        row: Any = ()
        for axis, low, high in rules:
            at = position[axis]
            if low is not None and at < 0:
                at = low(at, source.shape[axis])
            elif high is not None and at >= source.shape[axis]:
                at = high(at, source.shape[axis])
            row = (*row, at)
        column, length = position[-1], source.shape[-1]
        if before is not None and column < 0:
            return source[(*row, before(column, length))]
        if after is not None and column >= length:
            return source[(*row, after(column, length))]
        return source[(*row, column)]

    return _operation(read, 1 + len(grown), dtype)


@functools.cache
def surrounded(grown: tuple[bool, ...], dtype: DType) -> Operation:
    """Read an array that has a constant past the ends of the `grown` axes."""
    axes = tuple(axis for axis, each in enumerate(grown) if each)

    def read(source: Any, constant: Any, *position: Any) -> Any:
        for axis in axes:
            if position[axis] < 0 or position[axis] >= source.shape[axis]:
                return constant
        return source[position]

    return _operation(read, 2 + len(grown), dtype)


@functools.cache
def joined(count: int, axis: int, rank: int, dtype: DType) -> Operation:
    """Read some arrays that follow one another along an axis."""

    def read(*operands: Any) -> Any:
        position = operands[count:]
        at = position[axis]
        for part in operands[: count - 1]:
            if at < part.shape[axis]:
                return part[(*position[:axis], at, *position[axis + 1 :])]
            at -= part.shape[axis]
        return operands[count - 1][(*position[:axis], at, *position[axis + 1 :])]

    return _operation(read, count + rank, dtype)
