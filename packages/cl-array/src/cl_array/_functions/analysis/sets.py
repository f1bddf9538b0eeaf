"""Distinct values, and arrays as sets. Results are sorted."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cl_array._array.arguments import ArrayLike, as_axis, check_numbers, common_device
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_array, as_arrays, asarray, full
from cl_array._array.inspection import result_type
from cl_array._array.views import moveaxis
from cl_array._base.dtypes import BOOL, INT64
from cl_array._functions import sorting
from cl_array._functions.analysis import sampled
from cl_array._functions.construction.joining import concatenate
from cl_array._functions.construction.ranges import arange
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.host import with_numpy, would_round_integers
from cl_array._functions.indexing.advanced import gather, update
from cl_array._functions.indexing.selection import slices_at
from cl_array._functions.kernels import FusedInput, element, fused, generate
from cl_array._functions.primitives import cumulative
from cl_array._functions.primitives.compaction import pack
from cl_array._functions.primitives.searching import insertion_point
from cl_array._functions.reductions import folds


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
        differs = folds.any(differs, axis=tuple(range(1, ordered.ndim)))
    elif equal_nan and ordered.dtype.kind in "fc":
        differs = differs & ~ufuncs.isnan(earlier)
    starts[:1] = True
    starts[1:] = differs
    return starts


def _row_order(rows: CLArray) -> CLArray:
    if not rows.size:
        return arange(len(rows), device=rows.device)
    return sorting.lexsort(rows.reshape(len(rows), -1).T[::-1])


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
        items = moveaxis(array, axis, 0)
    if items.ndim > 1 or return_index or return_inverse:
        order = _row_order(items) if items.ndim > 1 else sorting.argsort(items)
        ordered = gather(slices_at(items, order, 0))
    else:
        ordered = sorting.sort(items)
    starts = _run_starts(ordered, equal_nan)
    results = [moveaxis(ordered[starts], 0, axis or 0)]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        inverse = allocate(order.shape, INT64, array.device)
        update(slices_at(inverse, order, 0, distinct=True), cumulative.cumsum(starts) - 1)
        results.append(inverse.reshape(array.shape) if axis is None else inverse)
    if return_counts:
        results.append(sampled.diff(pack(starts), append=len(items)))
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
    values: CLArray = unique(concatenate(_as_sets(ar1, ar2, True)))
    return values


def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct values that are in both arrays; with `return_indices`, also where each has them first."""
    if not return_indices:
        merged = sorting.sort(concatenate(_as_sets(ar1, ar2, assume_unique)))
        return merged[:-1][merged[:-1] == merged[1:]]
    values, origins = zip(*(unique(array, return_index=True) for array in as_arrays(ar1, ar2)), strict=True)
    merged, origin = concatenate(values), concatenate(origins)
    order = sorting.argsort(merged)
    merged, origin = merged[order], origin[order]
    twice = merged[:-1] == merged[1:]
    return merged[:-1][twice], origin[:-1][twice], origin[1:][twice]


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> CLArray:
    """The distinct values of the first array that are not in the second."""
    first, second = _as_sets(ar1, ar2, assume_unique)
    return first[isin(first, second, invert=True)]


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> CLArray:
    """The distinct values that are in exactly one of two arrays."""
    values, counts = unique_counts(concatenate(_as_sets(ar1, ar2, assume_unique)))
    return values[counts == 1]


def _is_among(index: Any, table: Any, values: FusedInput, invert: Any) -> Any:
    value = element(values, index)
    # The cast may wrap an integer, but the comparison below uses the original value.
    place = insertion_point(table, table.dtype.type(value), False)
    return (table[min(place, len(table) - 1)] == value) != invert


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> CLArray:
    """Whether each element is equal to one of `test_elements`, or with `invert`, to none.

    `assume_unique` and `kind` only choose among NumPy's methods, which all give this result.
    """
    if kind not in (None, "sort", "table"):
        raise ValueError(f"kind must be None, 'sort' or 'table', not {kind!r}")
    if would_round_integers(device := common_device((element, test_elements)), element, test_elements):
        return asarray(with_numpy(np.isin, device, element, test_elements, invert=invert))
    values, wanted = as_arrays(element, test_elements)
    check_numbers("isin", values, wanted)
    if not wanted.size:
        return full(values.shape, bool(invert), device=values.device)
    if not {values.dtype.kind, wanted.dtype.kind} <= {"i", "u"}:
        dtype = result_type(values, wanted)
        values, wanted = values.astype(dtype, copy=False), wanted.astype(dtype, copy=False)
    table = sorting.sort(wanted, axis=None, stable=False)
    return generate(_is_among, values.shape, BOOL, values.device, table, fused(values), bool(invert))
