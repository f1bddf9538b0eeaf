"""Binary search in sorted arrays, and what is built on it."""

from __future__ import annotations

from typing import Any

import numpy as np

import cl_array as xp
from cl_array._algorithms.launching import check_numbers
from cl_array._arguments import ArrayLike, as_arrays, common_device
from cl_array._array import CLArray, as_result
from cl_array._double import with_numpy, would_round_integers
from cl_array._dtypes import BOOL, COMPLEX128, INT64, default_float, fitted
from cl_array._fusion import Source, element, fused, generate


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


def _search(index: Any, table: Any, values: Source, right: Any) -> Any:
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
        return as_result(xp.zeros(values.shape, dtype=INT64, device=table.device))
    values = values.astype(xp.result_type(table, values), copy=False)
    return as_result(
        generate(_search, values.shape, INT64, table.device, table, fused(values), side == "right")
    )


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
    if not xp.any(edges[1:] < edges[:-1]):
        return searchsorted(edges, values, side)
    if xp.any(edges[1:] > edges[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return edges.size - searchsorted(edges[::-1], values, side)


def _is_among(index: Any, table: Any, values: Source, invert: Any) -> Any:
    value = element(values, index)
    # The cast of an integer may wrap, but then the exact comparison fails.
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
        return xp.asarray(with_numpy(np.isin, device, element, test_elements, invert=invert))
    values, wanted = as_arrays(element, test_elements)
    check_numbers("isin", values, wanted)
    if not wanted.size:
        return xp.full(values.shape, bool(invert), device=values.device)
    if not {values.dtype.kind, wanted.dtype.kind} <= {"i", "u"}:
        dtype = xp.result_type(values, wanted)
        values, wanted = values.astype(dtype, copy=False), wanted.astype(dtype, copy=False)
    table = xp.sort(wanted, axis=None, stable=False)
    return generate(_is_among, values.shape, BOOL, values.device, table, fused(values), bool(invert))


def _interpolate(index: Any, points: Source, knots: Any, heights: Any, left: Any, right: Any) -> Any:
    x = element(points, index)
    last = len(knots) - 1
    if x != x and last > 0:
        return heights.dtype.type(x)
    if x < knots[0]:
        return left[()]
    if x > knots[last]:
        return right[()]
    knot = max(insertion_point(knots, x, True) - 1, 0)
    if knot == last or x == knots[knot]:
        return heights[knot]
    low, high = heights[knot], heights[knot + 1]
    slope = (high - low) / (knots[knot + 1] - knots[knot])
    y = slope * (x - knots[knot]) + low
    # With an infinite height, one of the two ends may still give a number.
    if y != y:
        y = slope * (x - knots[knot + 1]) + high
    return low if y != y and low == high else y


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: float | None = None,
) -> CLArray:
    """The piecewise linear function through the points `(xp, fp)`, at `x`. `xp` must rise."""
    points, knots, heights = as_arrays(x, xp, fp)
    return as_result(_interp(points, knots, heights, left, right, period))


def _interp(
    points: CLArray, knots: CLArray, heights: CLArray, left: Any, right: Any, period: float | None
) -> CLArray:
    device = points.device
    check_numbers("interp", points, knots, heights)
    if "c" in (points.dtype.kind, knots.dtype.kind):
        raise TypeError("interp takes real coordinates, not complex ones")
    if knots.ndim != 1 or heights.shape != knots.shape:
        raise ValueError(
            f"xp and fp must be 1-d and of the same length, not {knots.shape} and {heights.shape}"
        )
    if not knots.size:
        raise ValueError("array of sample points is empty")
    if heights.dtype.kind == "c":
        result = xp.empty(points.shape, dtype=fitted(COMPLEX128, device), device=device)
        for part in ("real", "imag"):
            first, last = (None if end is None else getattr(end, part) for end in (left, right))
            getattr(result, part)[...] = _interp(points, knots, getattr(heights, part), first, last, period)
        return result
    real = default_float(device)
    points, knots, heights = (array.astype(real, copy=False) for array in (points, knots, heights))
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        period = abs(float(period))
        points, knots, left, right = points % period, knots % period, None, None
        order = xp.argsort(knots)
        knots, heights = knots[order], heights[order]
        knots = xp.concat([knots[-1:] - period, knots, knots[:1] + period])
        heights = xp.concat([heights[-1:], heights, heights[:1]])
    left = heights[0, ...] if left is None else xp.asarray(left, dtype=real, device=device).reshape(())
    right = heights[-1, ...] if right is None else xp.asarray(right, dtype=real, device=device).reshape(())
    return generate(_interpolate, points.shape, real, device, fused(points), knots, heights, left, right)
