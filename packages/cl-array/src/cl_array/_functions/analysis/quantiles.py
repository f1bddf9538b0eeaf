"""Medians, quantiles and percentiles, by sorting."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_array._array.arguments import ArrayLike, Axes, as_axes, check_numbers
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array, asarray, full, in_order
from cl_array._array.scalars import as_result
from cl_array._array.transfer import downloaded
from cl_array._array.views import moveaxis
from cl_array._base.dtypes import FLOAT32, FLOAT64, DType, fitted
from cl_array._base.layout import Shape, reduced_shape
from cl_array._functions import sorting
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.elementwise.choosing import where
from cl_array._functions.host import with_numpy
from cl_array._functions.indexing import taking
from cl_array._functions.reductions import folds

_Floats = NDArray[np.floating[Any]]

# Hyndman and Fan's continuous definitions, by the two constants of their plotting positions.
_PLOTTING = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}

_EXACT = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")


def _rank(method: str, count: Any, q: _Floats) -> Any:
    """Where a quantile lies among some sorted values. A fraction means between two of them."""
    linear, share = (count - 1) * q, count * q
    match method:
        case "linear":
            return linear
        case "lower" | "higher" | "nearest":
            return {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}[method](linear)
        case "midpoint":
            return (np.floor(linear) + np.ceil(linear)) / 2
        case "inverted_cdf":
            return np.ceil(share) - 1
        case "averaged_inverted_cdf":
            return (np.ceil(share) + np.floor(share) - 1) / 2
        case "closest_observation":
            return np.rint(share) - 1
    if method not in _PLOTTING:
        raise ValueError(f"{method!r} is not a valid method; use one of NumPy's, such as 'linear'")
    alpha, beta = _PLOTTING[method]
    return share + (alpha + q * (1 - alpha - beta)) - 1


def _sorted_lines(a: CLArray, axis: Axes, keepdims: bool) -> tuple[CLArray, Shape]:
    """A matrix with the sorted values of each reduction as a row, and the shape of one statistic."""
    check_numbers("median", a)
    axes = as_axes(axis, a.ndim)
    shape = reduced_shape(a.shape, axes, keepdims)
    moved = moveaxis(a, sorted(axes), range(a.ndim - len(axes), a.ndim))
    lines = moved.reshape(math.prod(shape), math.prod(a.shape[i] for i in axes))
    return sorting.sort(lines, stable=False), shape


def _neighbours(lines: CLArray, q: _Floats, method: str, skip_nan: bool) -> tuple[CLArray, CLArray, _Floats]:
    """The values below and above each quantile of each line, and how far it is from one to the other."""
    count: Any = lines.shape[1]
    has_nan = lines.dtype.kind in "fc"
    if skip_nan and has_nan:
        count = folds.sum(~ufuncs.isnan(lines), axis=1, keepdims=True).get()
    # As in NumPy, the rank has the precision of the fractions: float32's 0.1 of ten steps is one step.
    rank = _rank(method, np.asarray(count, q.dtype), q.reshape(1, -1)).astype(FLOAT64)
    rank = np.clip(rank, 0, np.maximum(count - 1, 0))
    below, above = (
        taking.take_along_axis(lines, edge(rank).astype(np.int64)) for edge in (np.floor, np.ceil)
    )
    if has_nan and not skip_nan:
        last = lines[:, -1:]
        below, above = (where(ufuncs.isnan(last), last, values) for values in (below, above))
    return below, above, rank - np.floor(rank)


def _mean_dtype(a: CLArray) -> DType:
    return a.dtype if a.dtype.kind in "fc" else fitted(FLOAT64, a.device)


def _median(a: ArrayLike, axis: Axes, out: CLArray | None, keepdims: bool, skip_nan: bool) -> CLArray:
    lines, shape = _sorted_lines(as_array(a), axis, keepdims)
    dtype = _mean_dtype(lines)
    if not lines.size:
        return deliver(as_result(full(shape, np.nan, dtype=dtype, device=lines.device)), out)
    below, above, _ = _neighbours(lines, np.array(0.5), "linear", skip_nan)
    below, above = (x.astype(np.result_type(dtype, FLOAT32)) for x in (below, above))
    middle = where(below == above, below, (below + above) / 2)
    return deliver(as_result(middle.astype(dtype).reshape(shape)), out)


def _quantile(
    a: ArrayLike,
    q: Any,
    whole: int,
    axis: Axes,
    out: CLArray | None,
    method: str,
    keepdims: bool,
    weights: ArrayLike | None,
    skip_nan: bool,
) -> CLArray:
    array = as_array(a)
    if weights is not None:
        function = getattr(np, "nan" * skip_nan + ("quantile" if whole == 1 else "percentile"))
        options = {"axis": axis, "method": method, "keepdims": keepdims, "weights": downloaded(weights)}
        return deliver(with_numpy(function, array.device, array, q, **options), out)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"quantiles are of real numbers, not {array.dtype}")
    wanted = np.asarray(downloaded(q))
    precision: DType = FLOAT32 if wanted.dtype == FLOAT32 else FLOAT64
    fractions = np.asarray(wanted.astype(precision) / whole)
    if not np.all((fractions >= 0) & (fractions <= 1)):
        raise ValueError(f"{'quantiles' if whole == 1 else 'percentiles'} must be in the range [0, {whole}]")
    lines, shape = _sorted_lines(array, axis, keepdims)
    dtype = _mean_dtype(array)
    if type(q) not in (int, float):
        own = array.dtype if wanted.dtype == FLOAT32 else dtype
        dtype = fitted(np.result_type(own, wanted.dtype), array.device)
    if not lines.shape[1] and not skip_nan:
        raise IndexError("an empty axis has no quantiles")
    if not lines.size:
        return deliver(as_result(full(wanted.shape + shape, np.nan, dtype=dtype, device=array.device)), out)
    result, above, fraction = _neighbours(lines, fractions, method, skip_nan)
    if method not in _EXACT and not (method == "linear" and whole == 1 and wanted.dtype.kind in "iu"):
        below, above = result.astype(dtype), above.astype(dtype)
        t, step = asarray(fraction, dtype=dtype, device=array.device), above - below
        # Starting from the nearer end keeps the result between the two.
        between = where(t < 0.5, below + step * t, above - step * (1 - t))
        result = where(below == above, below, between)
    return deliver(as_result(in_order(result.T.reshape(wanted.shape + shape), None)), out)


def median(
    a: ArrayLike,
    axis: Axes = None,
    out: CLArray | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> CLArray:
    """The middle value over some axes, or the mean of the two middle ones. The input never changes."""
    return _median(a, axis, out, keepdims, False)


def nanmedian(
    a: ArrayLike,
    axis: Axes = None,
    out: CLArray | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> CLArray:
    """`median` of the values that are not NaN."""
    return _median(a, axis, out, keepdims, True)


def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: CLArray | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> CLArray:
    """The values below which the fractions `q` of the data lie. The axes of `q` come first."""
    return _quantile(a, q, 1, axis, out, method, keepdims, weights, False)


def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: CLArray | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> CLArray:
    """`quantile`, with `q` from 0 to 100."""
    return _quantile(a, q, 100, axis, out, method, keepdims, weights, False)


def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: CLArray | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> CLArray:
    """`quantile` of the values that are not NaN."""
    return _quantile(a, q, 1, axis, out, method, keepdims, weights, True)


def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: CLArray | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> CLArray:
    """`percentile` of the values that are not NaN."""
    return _quantile(a, q, 100, axis, out, method, keepdims, weights, True)
