"""Distinct values, and arrays as sets. Results are sorted."""

from __future__ import annotations

from typing import Any, NamedTuple

import cl_array as xp
from cl_array._algorithms.compaction import pack
from cl_array._algorithms.indexing import gather, update
from cl_array._algorithms.selection import slices_at
from cl_array._arguments import ArrayLike, as_array, as_arrays, as_axis
from cl_array._array import CLArray
from cl_array._creation import allocate
from cl_array._dtypes import BOOL, INT64


class UniqueAllResult(NamedTuple):
    """The distinct values, where each first occurs, which of them each element is, and their counts."""

    values: CLArray
    indices: CLArray
    inverse_indices: CLArray
    counts: CLArray


class UniqueCountsResult(NamedTuple):
    """The distinct values and their counts."""

    values: CLArray
    counts: CLArray


class UniqueInverseResult(NamedTuple):
    """The distinct values, and which of them each element is."""

    values: CLArray
    inverse_indices: CLArray


def _run_starts(ordered: CLArray, equal_nan: bool) -> CLArray:
    """Which of some sorted elements, or rows, differ from the one before."""
    starts = allocate(ordered.shape[:1], BOOL, ordered.device)
    earlier, later = ordered[:-1], ordered[1:]
    differs = earlier != later
    if ordered.ndim > 1:
        differs = xp.any(differs, axis=tuple(range(1, ordered.ndim)))
    elif equal_nan and ordered.dtype.kind in "fc":
        differs = differs & ~xp.isnan(earlier)
    starts[:1] = True
    starts[1:] = differs
    return starts


def _row_order(rows: CLArray) -> CLArray:
    if not rows.size:
        return xp.arange(len(rows), device=rows.device)
    return xp.lexsort(rows.reshape(len(rows), -1).T[::-1])


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along an axis; in a tuple with whatever else is asked for."""
    array = as_array(ar)
    if axis is None:
        items = array.reshape(-1)
    else:
        axis = as_axis(axis, array.ndim)
        items = xp.moveaxis(array, axis, 0)
    if items.ndim > 1 or return_index or return_inverse:
        order = _row_order(items) if items.ndim > 1 else xp.argsort(items)
        ordered = gather(slices_at(items, order, 0))
    else:
        ordered = xp.sort(items)
    starts = _run_starts(ordered, equal_nan)
    results = [xp.moveaxis(ordered[starts], 0, axis or 0)]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        inverse = allocate(order.shape, INT64, array.device)
        update(slices_at(inverse, order, 0, distinct=True), xp.cumsum(starts) - 1)
        results.append(inverse.reshape(array.shape) if axis is None else inverse)
    if return_counts:
        results.append(xp.diff(pack(starts), append=len(items)))
    return tuple(results) if len(results) > 1 else results[0]


def unique_all(x: ArrayLike) -> UniqueAllResult:
    """The distinct values with their first indices, inverse indices and counts. Each NaN is distinct."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: ArrayLike) -> UniqueCountsResult:
    """The distinct values and how often each occurs. Each NaN is distinct."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike) -> UniqueInverseResult:
    """The distinct values, and the indices into them that rebuild the array. Each NaN is distinct."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: ArrayLike) -> CLArray:
    """The distinct values. Each NaN is distinct."""
    values: CLArray = unique(x, equal_nan=False)
    return values


def _as_sets(first: ArrayLike, second: ArrayLike, assume_unique: bool) -> list[CLArray]:
    return [array.reshape(-1) if assume_unique else unique(array) for array in as_arrays(first, second)]


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> CLArray:
    """The distinct values that are in either array."""
    values: CLArray = unique(xp.concat(_as_sets(ar1, ar2, True)))
    return values


def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct values that are in both arrays; with `return_indices`, also where each has them first."""
    if not return_indices:
        merged = xp.sort(xp.concat(_as_sets(ar1, ar2, assume_unique)))
        return merged[:-1][merged[:-1] == merged[1:]]
    values, origins = zip(*(unique(array, return_index=True) for array in as_arrays(ar1, ar2)), strict=True)
    merged, origin = xp.concat(values), xp.concat(origins)
    order = xp.argsort(merged)
    merged, origin = merged[order], origin[order]
    twice = merged[:-1] == merged[1:]
    return merged[:-1][twice], origin[:-1][twice], origin[1:][twice]


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> CLArray:
    """The distinct values of the first array that are not in the second."""
    first, second = _as_sets(ar1, ar2, assume_unique)
    return first[xp.isin(first, second, invert=True)]


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> CLArray:
    """The distinct values that are in exactly one of two arrays."""
    values, counts = unique_counts(xp.concat(_as_sets(ar1, ar2, assume_unique)))
    return values[counts == 1]
