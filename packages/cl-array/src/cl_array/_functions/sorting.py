"""Sorting and partitioning along an axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cl_array._array.arguments import ArrayLike, as_axis, as_integers, check_numbers
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_arrays, as_numbers, asarray, empty_like, in_order, zeros
from cl_array._array.scalars import as_result
from cl_array._array.views import as_bits, moveaxis
from cl_array._base import tuning
from cl_array._base.dtypes import INT64, UINT64
from cl_array._base.order import Order, order_like
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.host import on_host, uses_numpy
from cl_array._functions.indexing import taking
from cl_array._functions.kernels import divided, generate
from cl_array._functions.primitives.radix import BitOrder, order_of, sort_key, sort_rows


def _sort_on_host(rows: CLArray, stable: bool) -> CLArray:
    result = allocate(rows.shape, rows.dtype, rows.device)
    with on_host("sort", rows, outputs=[result]) as (source, target):
        target[...] = source
        if rows.dtype.itemsize == 1 or (stable and rows.dtype.kind == "c"):
            target.sort(kind="stable")
            return result
        # NumPy's vectorised sort is many times faster than its stable one. The only equal numbers that can
        # be told apart are zeros and NaNs, so those are restored to their input order.
        target.sort()
        if stable and rows.dtype.kind == "f":
            if not target.all():
                target[target == 0] = source[source == 0]
            if np.isnan(target[:, -1]).any():
                target[np.isnan(target)] = source[np.isnan(source)]
    return result


def _tagged(index: Any, keys: Any, order: BitOrder) -> Any:
    row, column = divided(index, keys.shape[1])
    return np.uint64(sort_key(keys[row, column], order)) << 32 | np.uint64(column)


def _argsort_on_host(rows: CLArray, stable: bool) -> CLArray:
    if rows.dtype.itemsize == 4 and rows.size >= tuning.TAGGED_ARGSORT_FROM and rows.shape[1] <= 1 << 32:
        # A key with its column in the low half is unique, so the vectorised sort of those is stable.
        tagged = generate(_tagged, rows.shape, UINT64, rows.device, as_bits(rows), order_of(rows.dtype))
        with on_host("argsort", outputs=[tagged]) as (target,):
            target.sort()
            target &= 0xFFFFFFFF
        return tagged.view(INT64)
    with on_host("argsort", rows) as (source,):
        return asarray(source.argsort(kind="stable" if stable else None), device=rows.device)


def _lexical_order(keys: Sequence[CLArray]) -> CLArray:
    """The indices that sort rows by their last key, then by the one before it, and so on."""
    order = _argsort_rows(keys[0], True)
    for key in keys[1:]:
        order = taking.take_along_axis(order, _argsort_rows(taking.take_along_axis(key, order), True))
    return order


def _argsort_rows(rows: CLArray, stable: bool) -> CLArray:
    if uses_numpy(rows.device):
        return _argsort_on_host(rows, stable)
    if rows.dtype.kind == "c":
        # NumPy's order: numbers, then those with NaN in the imaginary part, the real part, and both.
        nans = ufuncs.isnan(rows.real).astype(np.uint8) * 2 + ufuncs.isnan(rows.imag)
        return _lexical_order([rows.imag, rows.real, nans])
    return sort_rows(rows, indices=True)


def _sorted_rows(rows: CLArray, stable: bool) -> CLArray:
    if uses_numpy(rows.device):
        return _sort_on_host(rows, stable)
    if rows.dtype.kind == "c":
        return taking.take_along_axis(rows, _argsort_rows(rows, stable))
    return sort_rows(rows, indices=False)


def _along(name: str, a: ArrayLike, axis: int | None) -> tuple[CLArray, int]:
    array = as_numbers(a, name)
    return (array.reshape(-1), 0) if axis is None else (array, as_axis(axis, array.ndim))


def _by_rows(function: Callable[..., CLArray], axis: int, *arrays: CLArray, layout: Order = None) -> CLArray:
    """Reshape non-empty arrays into matrices whose rows run along `axis`, apply a function, and undo that."""
    moved = [moveaxis(array, axis, -1) for array in arrays]
    shape = moved[0].shape
    result = function(*[array.reshape(-1, shape[-1]) for array in moved])
    return in_order(moveaxis(result.reshape(shape), -1, axis), layout)


def _reversed_order(a: CLArray) -> CLArray:
    """Values whose order is the opposite, with NaN still last. Applied twice, it changes nothing."""
    return -a if a.dtype.kind in "fc" else ~a


def _check_no_fields(order: object) -> None:
    if order is not None:
        raise ValueError("cannot specify order when the array has no fields")


def _is_stable(kind: str | None, order: object, stable: bool | None) -> bool:
    _check_no_fields(order)
    if kind not in (None, "quicksort", "heapsort", "mergesort", "stable"):
        raise ValueError(f"sort kind must be 'quicksort', 'heapsort', 'mergesort' or 'stable', not {kind!r}")
    return stable is not False and kind not in ("quicksort", "heapsort")


def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool | None = False,
    stable: bool | None = True,
) -> CLArray:
    """A sorted copy, with NaN last. It is stable unless `stable=False` or `kind` says it need not be."""
    array, axis = _along("sort", a, axis)
    stable = _is_stable(kind, order, stable)
    if not array.size or array.shape[axis] == 1:
        return array.copy("K")
    if descending:
        return _reversed_order(sort(_reversed_order(array), axis, stable=stable))
    return _by_rows(lambda rows: _sorted_rows(rows, stable), axis, array, layout=order_like(array))


def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool | None = False,
    stable: bool | None = True,
) -> CLArray:
    """The indices that `sort` would put an array in."""
    array = as_numbers(a, "argsort")
    array, axis = _along("argsort", array if array.ndim else array.reshape(1), axis)
    stable = _is_stable(kind, order, stable)
    if not array.size or array.shape[axis] == 1:
        return zeros(array.shape, dtype=INT64, device=array.device)
    keys = _reversed_order(array) if descending else array
    return _by_rows(lambda rows: _argsort_rows(rows, stable), axis, keys)


def lexsort(keys: ArrayLike, axis: int = -1) -> CLArray:
    """The indices that sort stably by several keys of one shape. The last key decides first."""
    arrays = as_arrays(*keys)
    if not arrays:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    check_numbers("lexsort", *arrays)
    first = arrays[0]
    if any(array.shape != first.shape for array in arrays):
        raise ValueError("all keys need to be the same shape")
    axis = as_axis(axis, first.ndim or 1)
    if first.size <= 1:
        return as_result(zeros(first.shape, dtype=INT64, device=first.device))
    return _by_rows(lambda *rows: _lexical_order(rows), axis, *arrays)


def _checked_ranks(kth: Any, length: int, kind: str, order: object) -> tuple[int, ...]:
    _check_no_fields(order)
    if kind != "introselect":
        raise ValueError(f"select kind must be 'introselect', not {kind!r}")
    ranks = as_integers(kth)
    for rank in ranks:
        if length and not -length <= rank < length:
            raise ValueError(f"kth(={rank}) out of bounds ({length})")
    return ranks


def partition(
    a: ArrayLike,
    kth: ArrayLike,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
    descending: bool | None = None,
) -> CLArray:
    """A copy whose `kth` elements are where sorting would put them, with none larger before them."""
    array, axis = _along("partition", a, axis)
    ranks = _checked_ranks(kth, array.shape[axis], kind, order)
    if descending:
        return _reversed_order(partition(_reversed_order(array), ranks, axis))
    if not (uses_numpy(array.device) and ranks):
        return sort(array, axis)
    result = empty_like(array)
    with on_host("partition", array, outputs=[result]) as (source, target):
        target[...] = source
        target.partition(ranks, axis)
    return result


def argpartition(
    a: ArrayLike,
    kth: ArrayLike,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
    descending: bool | None = None,
) -> CLArray:
    """The indices that partition an array at its `kth` elements."""
    array, axis = _along("argpartition", a, axis)
    ranks = _checked_ranks(kth, array.shape[axis], kind, order)
    array = _reversed_order(array) if descending else array
    if not (uses_numpy(array.device) and ranks):
        return argsort(array, axis)
    with on_host("argpartition", array) as (source,):
        return asarray(source.argpartition(ranks, axis), device=array.device)
