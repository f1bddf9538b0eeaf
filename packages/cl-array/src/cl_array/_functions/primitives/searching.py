"""Binary search in sorted arrays, and what is built on it."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_array._array.arguments import ArrayLike, check_numbers, common_device
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_arrays, zeros
from cl_array._array.inspection import result_type
from cl_array._array.scalars import as_result
from cl_array._base.dtypes import INT64
from cl_array._functions.host import with_numpy, would_round_integers
from cl_array._functions.kernels import FusedInput, element, fused, generate
from cl_array._functions.reductions import folds


def _precedes(a: Any, b: Any) -> Any:
    """Whether one number is before another in sorted order, where NaN is last."""
    if a.dtype.kind == "c":
        a_nans = 2 * int(np.isnan(a.real)) + int(np.isnan(a.imag))
        b_nans = 2 * int(np.isnan(b.real)) + int(np.isnan(b.imag))
        if a_nans != b_nans:
            return a_nans < b_nans
        return (a.real < b.real) | (~(a.real > b.real) & (a.imag < b.imag))
    return (a < b) | ((b != b) & (a == a))


def insertion_point(table: Any, value: Any, right: Any) -> Any:
    """In a kernel: where a value belongs in a sorted table that is not empty, in the value's dtype."""
    number = value.dtype.type
    # Every search takes the same number of steps, so work-items stay together.
    low, span = 0, len(table) + 1
    while span > 1:
        half = span >> 1
        entry = number(table[low + half - 1])
        passed = not _precedes(value, entry) if right else _precedes(entry, value)
        low += half if passed else 0
        span -= half
    return low


def _search(index: Any, table: Any, values: FusedInput, right: Any) -> Any:
    return insertion_point(table, element(values, index), right)


def searchsorted(a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None) -> CLArray:
    """Where each value of `v` belongs in the sorted 1-d array `a`: before its equals, or to their right."""
    if would_round_integers(device := common_device((a, v, sorter)), a, v):
        return with_numpy(np.searchsorted, device, a, v, side, sorter)
    table, values = as_arrays(a, v)
    check_numbers("searchsorted", table, values)
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    if table.ndim != 1:
        raise ValueError(f"searchsorted needs a 1-d array to search in, not one of shape {table.shape}")
    if sorter is not None:
        _, order = as_arrays(table, sorter)
        if order.dtype.kind not in "iu":
            raise TypeError("sorter must only contain integers")
        if order.shape != table.shape:
            raise ValueError("sorter.size must equal a.size")
        order[:1].get()  # The IndexError of a kernel that made the sorter must not be taken for ours.
        try:
            table = table[order]
        except IndexError as error:
            raise ValueError(f"sorter {error}") from None
    if not table.size:
        return as_result(zeros(values.shape, dtype=INT64, device=table.device))
    values = values.astype(result_type(table, values), copy=False)
    places = generate(_search, values.shape, INT64, table.device, table, fused(values), side == "right")
    return as_result(places)


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> CLArray:
    """The number of the bin that each value lies in, between rising or falling edges."""
    if would_round_integers(device := common_device((x, bins)), x, bins):
        return with_numpy(np.digitize, device, x, bins, right)
    values, edges = as_arrays(x, bins)
    if "c" in (values.dtype.kind, edges.dtype.kind):
        raise TypeError("digitize takes real numbers, not complex ones")
    if edges.ndim != 1:
        raise ValueError(f"bins must be 1-d, not of shape {edges.shape}")
    side = "left" if right else "right"
    rises, falls = folds.any(edges[1:] > edges[:-1]), folds.any(edges[1:] < edges[:-1])
    # As in NumPy, edges that differ and never rise count as falling, which matters only among NaNs.
    if not falls and (rises or folds.all(edges[1:] == edges[:-1])):
        return searchsorted(edges, values, side)
    if rises:
        raise ValueError("bins must be monotonically increasing or decreasing")
    return edges.size - searchsorted(edges[::-1], values, side)
