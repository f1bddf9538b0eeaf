"""New arrays that are put together from others: joined, tiled or rolled."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array import direct, pending_views
from cl_array._array.arguments import ArrayLike, Axes, ShapeLike, as_axis, as_integers, as_shape, check_cast
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_array, as_arrays, empty_like
from cl_array._array.inspection import result_type
from cl_array._array.views import along, atleast_1d, atleast_2d, atleast_3d, reshape
from cl_array._base.dtypes import DType, checked_dtype
from cl_array._base.layout import Ints, padded
from cl_array._base.order import joined_order, order_of_copy
from cl_array._functions.construction.placing import by_order, can_place, placed
from cl_array._planning import placements


def _parts(arrays: Iterable[ArrayLike], verb: str) -> tuple[CLArray, ...]:
    parts = as_arrays(*arrays)
    if not parts:
        raise ValueError(f"need at least one array to {verb}")
    return parts


def _joined_dtype(parts: tuple[CLArray, ...], dtype: DTypeLike | None, out: Any, casting: Any) -> DType:
    if dtype is not None and out is not None:
        raise TypeError("only one of `out` and `dtype` may be given")
    dtype = getattr(out, "dtype", dtype)
    given = list({part.dtype: part for part in parts}.values())
    if dtype is None:
        return given[0].dtype if len(given) == 1 else result_type(*given)
    wanted = checked_dtype(dtype, parts[0].device)
    for part in given:
        check_cast(part.dtype, wanted, casting)
    return wanted


def concatenate(
    arrays: Iterable[ArrayLike],
    /,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
) -> CLArray:
    """Arrays joined along an axis that they have, or, if it is None, flattened and joined."""
    parts = _parts(arrays, "concatenate")
    if axis is None:
        parts, axis = tuple(reshape(part, -1) for part in parts), 0
    first = parts[0]
    if not first.ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = as_axis(axis, first.ndim)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for number, part in enumerate(parts):
        if part.ndim != first.ndim or (part.shape[:axis], part.shape[axis + 1 :]) != (before, after):
            raise ValueError(
                f"arrays that are joined along axis {axis} must match along all others, but the array "
                f"at index 0 has shape {first.shape} and the array at index {number} has shape {part.shape}"
            )
    if dtype is None and out is None and (small := direct.rearrange(np.concatenate, parts, axis)) is not None:
        return small
    ends = list(itertools.accumulate(part.shape[axis] for part in parts))
    joined = (*before, ends[-1], *after)
    order = joined_order(np.concatenate, parts, axis)
    wanted = _joined_dtype(parts, dtype, out, casting)
    # A pending part is better computed straight into its place.
    is_copy = wanted == first.dtype and not any(map(pending_views.is_pending, parts))
    if is_copy and can_place(parts, joined, order):
        operation = placements.joined(len(parts), order.index(axis) if order else axis, first.ndim, wanted)
        return deliver(placed(operation, parts, joined, order, (0,) * first.ndim), out)
    result = allocate(joined, wanted, first.device, order)
    for part, end in zip(parts, ends, strict=True):
        result[along(axis, slice(end - part.shape[axis], end))] = part
    return deliver(result, out)


def stack(
    arrays: Iterable[ArrayLike],
    axis: int = 0,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
) -> CLArray:
    """Arrays of one shape joined along a new axis."""
    parts = _parts(arrays, "stack")
    shape = parts[0].shape
    if any(part.shape != shape for part in parts):
        raise ValueError("all input arrays must have the same shape")
    axis = as_axis(axis, len(shape) + 1)
    if dtype is None and out is None and (small := direct.rearrange(np.stack, parts, axis)) is not None:
        return small
    joined = as_shape((*shape[:axis], len(parts), *shape[axis:]))
    order = joined_order(np.stack, parts, axis)
    result = allocate(joined, _joined_dtype(parts, dtype, out, casting), parts[0].device, order)
    for number, part in enumerate(parts):
        result[along(axis, number)] = part
    return deliver(result, out)


def vstack(
    tup: Iterable[ArrayLike], *, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> CLArray:
    """Arrays joined along their first axis; a vector is a row."""
    return concatenate(map(atleast_2d, as_arrays(*tup)), 0, dtype=dtype, casting=casting)


def hstack(
    tup: Iterable[ArrayLike], *, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> CLArray:
    """Arrays joined along their second axis, or vectors along their only one."""
    parts = [atleast_1d(part) for part in _parts(tup, "concatenate")]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype, casting=casting)


def dstack(tup: Iterable[ArrayLike]) -> CLArray:
    """Arrays joined along their third axis."""
    return concatenate(map(atleast_3d, as_arrays(*tup)), 2)


def column_stack(tup: Iterable[ArrayLike]) -> CLArray:
    """Arrays joined along their second axis; a vector is a column."""
    return concatenate([reshape(x, (x.size, 1)) if x.ndim < 2 else x for x in as_arrays(*tup)], 1)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> CLArray:
    """An array followed by some values; both flattened unless an axis is given."""
    return concatenate((arr, values), axis)


def tile(A: ArrayLike, reps: ShapeLike) -> CLArray:
    """An array repeated a number of times along each axis."""
    x, counts = as_array(A), as_shape(reps)
    rank = max(x.ndim, len(counts))
    pairs = list(zip(padded(counts, rank), padded(x.shape, rank), strict=True))
    result = allocate(tuple(count * extent for count, extent in pairs), x.dtype, x.device)
    blocks = reshape(result, [size for pair in pairs for size in pair])
    blocks[...] = reshape(x, [size for _, extent in pairs for size in (1, extent)])
    return result


def roll(a: ArrayLike, shift: Any, axis: Axes = None) -> CLArray:
    """The elements shifted along some axes, or along the flattened array, and wrapped around."""
    a = as_array(a)
    shape = a.shape
    if axis is None:
        return roll(a, shift, 0) if len(shape) == 1 else reshape(roll(reshape(a, -1), shift, 0), shape)
    if type(shift) is not int or type(axis) is not int:
        shift, axis = (each if type(each) is int else as_integers(each) for each in (shift, axis))
    cuts, blocks = _cuts(shape, shift, axis)
    if (values := direct.readable(a)) is not None:
        return direct.value_array(_moved(values, blocks, np.empty_like(values)), a._device)
    view = a.__cl_view__()
    order = order_of_copy(shape, view.strides, view.dtype.itemsize)
    if can_place([a], shape, order):
        operation = placements.extended("roll", by_order([cut > 0 for cut in cuts], order), view.dtype)
        return placed(operation, [a], shape, order, [-cut for cut in cuts])
    result: CLArray = _moved(a, blocks, empty_like(a))
    return result


@functools.lru_cache(1024)
def _cuts(shape: Ints, shift: Any, axis: Any) -> tuple[Ints, tuple[Any, ...]]:
    """How far a roll moves along each axis, and the new and the old key of each block."""
    cuts = [0] * len(shape)
    for amount, each in [(shift, axis)] if type(shift) is type(axis) is int else np.broadcast(shift, axis):
        each = as_axis(each, len(shape))
        cuts[each] = (cuts[each] + operator.index(amount)) % max(shape[each], 1)
    moves = []
    for cut, extent in zip(cuts, shape, strict=True):
        wrapped = [(slice(cut), slice(extent - cut, None))] if cut else []
        moves.append([(slice(cut, None), slice(extent - cut)), *wrapped])
    blocks = [
        ((*[to for to, _ in block], ...), (*[at for _, at in block], ...))
        for block in itertools.product(*moves)
    ]
    return tuple(cuts), tuple(blocks)


def _moved(source: Any, blocks: tuple[Any, ...], result: Any) -> Any:
    for to, origin in blocks:
        result[to] = source[origin]
    return result
