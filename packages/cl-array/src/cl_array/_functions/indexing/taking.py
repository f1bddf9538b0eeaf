"""The functions that pick, put and repeat elements by index."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from cl_array._array import arguments, creation
from cl_array._array.arguments import ArrayLike, ShapeLike, as_axis, as_shape, common_device, with_axis
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_array, as_arrays, asarray, in_order, ones, zeros
from cl_array._array.scalars import as_result
from cl_array._array.transfer import downloaded
from cl_array._array.views import broadcast_to, expand_dims, moveaxis
from cl_array._base.dtypes import BOOL, INT64
from cl_array._base.layout import Shape, pieces
from cl_array._base.order import order_letter, order_like
from cl_array._functions.construction import joining
from cl_array._functions.construction.ranges import arange
from cl_array._functions.indexing.advanced import as_values, gather, gather_by_key, update
from cl_array._functions.indexing.bounds import checked_indices
from cl_array._functions.indexing.selection import Selection, as_entry, is_mask, slices_at
from cl_array._functions.primitives import cumulative, searching
from cl_array._functions.primitives.compaction import flatnonzero, unravelled
from cl_array._functions.reductions import folds


def _as_integers(name: str, values: ArrayLike) -> Any:
    """Integers as an array, which stays on the host if they are there, so that checking does not wait."""
    if not isinstance(values, CLArray | np.ndarray):
        values = np.asarray(values)
        if not values.size:
            return values.astype(INT64)
    if values.dtype.kind not in "biu":
        raise TypeError(f"{name} must be integers, not {values.dtype}")
    return values.astype(INT64) if values.dtype.kind == "b" else values


def _in_mode(indices: Any, extent: int, mode: str) -> Any:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode == "raise" or not extent:
        return indices
    wide = indices.astype(INT64)
    result = wide % extent if mode == "wrap" else wide.clip(0, extent - 1)
    return result if isinstance(result, CLArray) else np.asarray(result)


def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: CLArray | None = None, mode: str = "raise"
) -> CLArray:
    """The slices along an axis, or elements of the flattened array, at some indices."""
    device = common_device((a, indices))
    array, axis = with_axis(asarray(a, device=device), axis)
    extent = array.shape[axis]
    wanted = checked_indices(_in_mode(_as_integers("indices", indices), extent, mode), axis, extent, device)
    return deliver(gather(slices_at(array, wanted, axis)), out)


def _matched(a: CLArray, indices: ArrayLike, axis: int) -> Selection:
    """The elements that each line of some indices picks from the matching line of an array."""
    wanted = indices if isinstance(indices, CLArray) else np.asarray(indices)
    device = common_device((a, wanted))
    if wanted.dtype.kind not in "iu":
        raise IndexError(f"`indices` must be an integer array, not {wanted.dtype}")
    if wanted.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    try:
        picks: Shape = np.broadcast_shapes((*a.shape[:axis], 1, *a.shape[axis + 1 :]), wanted.shape)
    except ValueError:
        raise IndexError(f"shape mismatch: indices have shape {wanted.shape}, the array {a.shape}") from None
    view = a.__cl_view__()
    indexed = [(view.shape[axis], view.strides[axis])]
    arrays = [checked_indices(wanted, axis, a.shape[axis], device)] if 0 not in picks else []
    for other, extent in enumerate(a.shape):
        if other != axis and extent > 1:
            indexed.append((extent, view.strides[other]))
            arrays.append(arange(extent, device=device).reshape((-1,) + (1,) * (a.ndim - 1 - other)))
    return Selection(view, (), indexed, (), arrays, picks, False)


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> CLArray:
    """From each line along an axis, the elements at the matching line of `indices`."""
    array = asarray(arr, device=common_device((arr, indices)))
    array, axis = with_axis(array, axis)
    return gather_by_key(_matched(array, indices, axis))


def _step(order: str) -> int:
    return -1 if order_letter(order, "C", "CF") == "F" else 1


def _check_within(indices: CLArray, extent: int) -> None:
    strays = (indices < 0) | (indices >= extent)
    if folds.any(strays):
        raise ValueError(f"index {int(indices[strays][0])} is out of bounds for size {extent}")


def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> tuple[CLArray, ...]:
    """The index along each axis of a shape, for some flat positions."""
    flat, extents = as_array(_as_integers("indices", indices)), as_shape(shape)
    _check_within(flat, math.prod(extents))
    step = _step(order)
    return tuple(map(as_result, unravelled(flat.copy(), extents[::step])[::step])) if extents else ()


def ravel_multi_index(multi_index: Any, dims: ShapeLike, mode: str = "raise", order: str = "C") -> CLArray:
    """The flat positions in a shape, for an array of indices along each axis."""
    extents, parts = as_shape(dims), as_arrays(*(_as_integers("indices", part) for part in multi_index))
    if len(parts) != len(extents) or math.prod(extents) >= 2**63:
        raise ValueError(
            f"{len(parts)} arrays of indices do not match dims {extents}, or those are too large"
        )
    flat = zeros((), INT64, device=common_device(parts))
    for part, extent in list(zip(parts, extents, strict=True))[:: _step(order)]:
        if mode == "raise" or not extent:
            _check_within(part, extent)
        flat = flat * extent + _in_mode(part, extent, mode).astype(INT64, copy=False)
    return flat


def ix_(*args: ArrayLike) -> tuple[CLArray, ...]:
    """Some 1-d indices or masks, each along an axis of its own, so that they select every combination."""
    lines = as_arrays(*(line if np.size(line) else np.empty(0, INT64) for line in args))
    if any(line.ndim != 1 for line in lines):
        raise ValueError("cross index must be 1 dimensional")
    ranges = [flatnonzero(line) if line.dtype == BOOL else line for line in lines]
    return tuple(x[(*[None] * axis, ..., *[None] * (len(lines) - 1 - axis))] for axis, x in enumerate(ranges))


def put(a: CLArray, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Set the elements at some flat indices to values, which are repeated if they are too few."""
    arguments.check_target("put", a)
    device = common_device((a, ind))
    flat = _in_mode(_as_integers("indices", ind), a.size, mode).reshape(-1)
    indices, values = checked_indices(flat, 0, a.size, device), as_values(v, a).reshape(-1)
    if not (indices.size and values.size):
        return
    if values.size not in (1, indices.size):
        values = joining.tile(values, pieces(indices.size, values.size))[: indices.size]
    view = a.__cl_view__()
    axes = list(zip(view.shape, view.strides, strict=True)) or [(1, 0)]
    update(Selection(view, (), axes, (), unravelled(indices, a.shape), indices.shape, False), values)


def put_along_axis(arr: CLArray, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """In each line along an axis, set the elements at the matching line of `indices`."""
    arguments.check_target("put_along_axis", arr)
    if axis is None:
        put(arr, indices, broadcast_to(as_values(values, arr), np.shape(indices)))
    else:
        update(_matched(arr, indices, as_axis(axis, arr.ndim)), as_values(values, arr))


def compress(
    condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: CLArray | None = None
) -> CLArray:
    """The slices along an axis, or elements of the flattened array, where a 1-d condition is true."""
    mask, array = as_arrays(condition, a)
    if mask.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(array, flatnonzero(mask), axis, out)


def extract(condition: ArrayLike, arr: ArrayLike) -> CLArray:
    """The elements of the flattened array where the flattened condition is true."""
    mask, array = as_arrays(condition, arr)
    return take(array, flatnonzero(mask))


def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> CLArray:
    """A copy without the slices along an axis that an integer, a slice, indices or a mask select."""
    array, axis = with_axis(as_array(arr), axis)
    extent, places = array.shape[axis], as_entry(obj)
    if is_mask(places) and places.shape != (extent,):
        raise ValueError(f"a mask for delete must be 1-d with {extent} elements, not of shape {places.shape}")
    keep = ones(extent, dtype=BOOL, device=array.device)
    keep[places] = False
    return in_order(gather(slices_at(array, flatnonzero(keep), axis)), order_like(array, "A"))


def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> CLArray:
    """A copy with values put before the slices along an axis that an integer, a slice or indices select."""
    array, axis = with_axis(asarray(arr, device=common_device((arr, values))), axis)
    extent, new = array.shape[axis], as_values(values, array)
    if isinstance(obj, slice):
        obj = range(extent)[obj]
    places = np.asarray(downloaded(obj))
    if places.ndim > 1 or (places.dtype == BOOL and not places.ndim):
        raise ValueError("index array argument obj to insert must be one dimensional or an integer")
    places = np.flatnonzero(places) if places.dtype == BOOL else _as_integers("indices", places.tolist())
    for stray in places[(places < -extent) | (places > extent)][:1]:
        raise arguments.out_of_bounds(stray, axis, extent)
    if places.size == 1:
        new = creation.array(new, copy=None, ndmin=array.ndim)
        new = new if places.ndim else moveaxis(new, 0, axis)
        places = np.repeat(places, new.shape[axis])
    places = np.where(places < 0, places + extent, places)
    places[np.argsort(places, kind="stable")] += np.arange(places.size)
    front, back = array.shape[:axis], array.shape[axis + 1 :]
    shape = (*front, extent + places.size, *back)
    result = allocate(shape, array.dtype, array.device, order_like(array, "A"))
    old = ones(result.shape[axis], dtype=BOOL, device=array.device)
    old[places] = False
    update(slices_at(result, asarray(places, device=array.device), axis, distinct=True), new)
    update(slices_at(result, flatnonzero(old), axis, distinct=True), array)
    return result


def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> CLArray:
    """Each slice along an axis, or element of the flattened array, a number of times in a row."""
    device = common_device((a, repeats))
    array, axis = with_axis(asarray(a, device=device), axis)
    counts, extent = _as_integers("repeats", repeats), array.shape[axis]
    if counts.ndim > 1 or counts.size not in (1, extent):
        raise ValueError(f"repeats of shape {counts.shape} do not match an axis of {extent} elements")
    if counts.size and int(counts.min() if counts.ndim else counts) < 0:
        raise ValueError("repeats may not contain negative values")
    front, back = array.shape[:axis], array.shape[axis + 1 :]
    if counts.size == 1:
        count = operator.index(counts.reshape(()))
        result = allocate((*front, extent * count, *back), array.dtype, device)
        result.reshape(*front, extent, count, *back)[...] = expand_dims(array, axis + 1)
        return result
    if extent and int(counts.max()) * extent >= 2**63:
        raise ValueError("the repeated array would be too big")
    ends = cumulative.cumsum(asarray(counts, device=device), dtype=INT64)
    positions = arange(int(ends[-1]) if extent else 0, device=device)
    return gather(slices_at(array, searching.searchsorted(ends, positions, "right"), axis))
