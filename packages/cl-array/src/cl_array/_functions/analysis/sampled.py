"""Differences, derivatives, integrals and interpolation of sampled values."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from cl_array._array.arguments import ArrayLike, Axes, as_axes, as_axis, check_numbers
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array, as_arrays, asarray, empty, empty_like
from cl_array._array.scalars import as_result
from cl_array._array.views import along, broadcast_to, moveaxis
from cl_array._base.dtypes import COMPLEX128, default_float, fitted
from cl_array._functions import sorting
from cl_array._functions.construction.joining import concatenate
from cl_array._functions.kernels import FusedInput, element, fused, generate
from cl_array._functions.primitives.searching import insertion_point
from cl_array._functions.reductions import folds


def _part(a: CLArray, axis: int, start: int | None, stop: int | None) -> CLArray:
    return a[along(axis, slice(start, stop))]


def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> CLArray:
    """The differences of neighbours along an axis, taken `n` times, after joining on values at the ends."""
    array = as_array(a)
    if operator.index(n) < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if not n:
        return array
    if not array.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = as_axis(axis, array.ndim)
    if prepend is not None or append is not None:
        edge = (*array.shape[:axis], 1, *array.shape[axis + 1 :])
        parts = as_arrays(*(part for part in (prepend, array, append) if part is not None))
        array = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis=axis)
    for _ in range(min(n, array.shape[axis] + 1)):
        later, earlier = _part(array, axis, 1, None), _part(array, axis, None, -1)
        array = later != earlier if array.dtype.kind == "b" else later - earlier
    return array


def _steps(spacing: Any, f: CLArray, axis: int) -> Any:
    """The distance between samples: a number, or an array along the first axis of as many as `f` has."""
    if np.ndim(spacing) == 0:
        return spacing
    _, points = as_arrays(f, spacing)
    if points.shape != (f.shape[axis],):
        raise ValueError("distances must be scalars, or 1-d and match the length of their dimension")
    if points.dtype.kind in "iu":
        points = points.astype(default_float(f.device))
    return diff(points).reshape((-1,) + (1,) * (f.ndim - 1))


def _edge(f: CLArray, near: Any, far: Any, order: int) -> CLArray:
    """The derivative at the first sample, from steps to the second and on to the third."""
    slope: CLArray = (f[1:2] - f[:1]) / near
    if order == 1:
        return slope
    bend: CLArray = ((f[2:3] - f[1:2]) / far - slope) * (near / (near + far))
    return slope - bend


def _derivative(f: CLArray, axis: int, steps: Any, order: int) -> CLArray:
    if f.shape[axis] < order + 1:
        raise ValueError(f"a gradient of edge order {order} needs at least {order + 1} elements on each axis")
    result = empty_like(f)
    f, out = moveaxis(f, axis, 0), moveaxis(result, axis, 0)
    if np.ndim(steps) == 0:
        out[1:-1] = (f[2:] - f[:-2]) / (2.0 * steps)
        first = second = last = last_but_one = steps
    else:
        back, ahead = steps[:-1], steps[1:]
        out[1:-1] = ((f[2:] - f[1:-1]) * (back / ahead) + (f[1:-1] - f[:-2]) * (ahead / back)) / (
            back + ahead
        )
        first, second, last, last_but_one = steps[:1], steps[1:2], steps[-1:], steps[-2:-1]
    out[:1] = _edge(f, first, second, order)
    out[-1:] = 0 - _edge(f[::-1], last, last_but_one, order)  # Negation would make a zero negative.
    return result


def gradient(f: ArrayLike, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    """The derivative along each axis by central differences: an array, or a tuple for several axes.

    The spacing is one number for all axes, or for each axis a number or the coordinates.
    """
    array = as_array(f)
    axes = as_axes(axis, array.ndim)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient got {len(spacings)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"'edge_order' must be 1 or 2, not {edge_order!r}")
    if array.dtype.kind in "iu":
        array = array.astype(default_float(array.device))
    results = tuple(
        _derivative(array, each, _steps(spacing, array, each), edge_order)
        for each, spacing in zip(axes, spacings, strict=True)
    )
    return results[0] if len(results) == 1 else results


def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: Any = 1.0, axis: int = -1) -> CLArray:
    """The integral along an axis by the trapezoidal rule, over coordinates `x` or in steps of `dx`."""
    heights, *points = as_arrays(y) if x is None else as_arrays(y, x)
    summed = as_axis(axis, heights.ndim)
    if points and points[0].ndim == 1:
        dx = diff(points[0]).reshape((-1,) + (1,) * (heights.ndim - 1 - summed))
    elif points:
        dx = diff(points[0], axis=axis)
    later, earlier = _part(heights, summed, 1, None), _part(heights, summed, None, -1)
    return folds.sum(dx * (later + earlier) / 2.0, axis=axis)


def _interpolate(index: Any, points: FusedInput, knots: Any, heights: Any, left: Any, right: Any) -> Any:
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
    device = points.device
    check_numbers("interp", points, knots, heights)
    if "c" in (points.dtype.kind, knots.dtype.kind):
        raise TypeError("interp takes real coordinates, not complex ones")
    if knots.ndim != 1 or heights.shape != knots.shape:
        raise ValueError(f"xp and fp must be 1-d and the same length, not {knots.shape} and {heights.shape}")
    if not knots.size:
        raise ValueError("array of sample points is empty")
    if heights.dtype.kind == "c":
        result = empty(points.shape, dtype=fitted(COMPLEX128, device), device=device)
        for part in ("real", "imag"):
            first, last = (None if end is None else getattr(end, part) for end in (left, right))
            getattr(result, part)[...] = interp(points, knots, getattr(heights, part), first, last, period)
        return as_result(result)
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
    result = generate(_interpolate, points.shape, real, device, fused(points), knots, heights, left, right)
    return as_result(result)
