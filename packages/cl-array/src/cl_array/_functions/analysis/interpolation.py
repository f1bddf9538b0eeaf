"""Piecewise linear interpolation."""

from __future__ import annotations

from typing import Any

from cl_array._array.arguments import ArrayLike, check_numbers
from cl_array._array.clarray import CLArray, as_result
from cl_array._array.creation import as_arrays, asarray, empty
from cl_array._base.dtypes import COMPLEX128, default_float, fitted
from cl_array._functions import sorting
from cl_array._functions.construction.joining import concatenate
from cl_array._functions.kernels import Source, element, fused, generate
from cl_array._functions.primitives.searching import insertion_point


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
        result = empty(points.shape, dtype=fitted(COMPLEX128, device), device=device)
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
        order = sorting.argsort(knots)
        knots, heights = knots[order], heights[order]
        knots = concatenate([knots[-1:] - period, knots, knots[:1] + period])
        heights = concatenate([heights[-1:], heights, heights[:1]])
    left = heights[0, ...] if left is None else asarray(left, dtype=real, device=device).reshape(())
    right = heights[-1, ...] if right is None else asarray(right, dtype=real, device=device).reshape(())
    return generate(_interpolate, points.shape, real, device, fused(points), knots, heights, left, right)
