"""Means, variances, and sums that skip NaNs. Unlike NumPy's they do not warn of empty input."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array.arguments import ArrayLike, Axes, as_axes
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_arrays, as_numbers, astype, full_like
from cl_array._array.inspection import carried_dtype, result_type
from cl_array._array.scalars import as_result
from cl_array._array.views import broadcast_to, moveaxis
from cl_array._base import exact_sums
from cl_array._base.dtypes import (
    FLOAT64,
    DType,
    checked_dtype,
    default_float,
    real_dtype,
    sum_dtype,
    working_dtype,
)
from cl_array._base.errstate import is_acting
from cl_array._base.tuning import is_cpu
from cl_array._functions.elementwise import choosing, ufuncs
from cl_array._functions.elementwise.choosing import masked
from cl_array._functions.elementwise.composites import replace_nan
from cl_array._functions.elementwise.vectorize import Vectorized
from cl_array._functions.host import with_numpy, would_round_integers
from cl_array._functions.reductions import folds
from cl_array._functions.reductions.folds import fold, named, reduce_directly, reduced_axes, run_reduction
from cl_array._planning import reducers


def _mean_dtype(x: CLArray, dtype: DTypeLike | None, out: Any = None) -> DType:
    if dtype is not None:
        return checked_dtype(dtype, x.device)
    if x.dtype.kind not in "fc":
        return default_float(x.device)
    carried = carried_dtype(np.add, x, out)
    return x.dtype if carried is None else carried


def _quotient(
    x: CLArray, axes: tuple[int, ...], dtype: DType, keepdims: bool, where: ArrayLike, lost: float = 0
) -> CLArray:
    """The sum over some axes, divided by the number of its elements less `lost`."""
    working = working_dtype(dtype)
    count: Any = max(math.prod([x.shape[axis] for axis in axes]) - lost, 0)
    is_plain = where is True and x.size and not is_acting()  # Only separate steps report their errors.
    if is_plain and dtype.kind in "fc" and (x.dtype.kind != "c" or dtype.kind == "c"):
        is_short = exact_sums.is_short_sum(x.shape, axes, dtype)
        # A CPU's kernel divides a sum of float32 before it rounds it.
        if is_short or dtype == FLOAT64 or (dtype.kind == "f" and not is_cpu(x.device)):
            total = reduce_directly(exact_sums.reduction, x, axes, keepdims, np.add, dtype, False)
            if total is not None:
                return total / float(count)
        reducer = (
            reducers.summing_in_order(dtype, True) if is_short else reducers.summing(dtype, x.device, True)
        )
        divisor = type(reducer.start[0].real)(count)
        return run_reduction(x._operand, axes, reducer, keepdims, (divisor,))
    total = fold(np.add, x, axes, working, keepdims=keepdims, where=where)
    if where is not True:
        # `logical_or` broadcasts the mask to the shape of `x` without materialising anything.
        chosen = masked(ufuncs.logical_or(x, True), where, False)
        count = fold(np.add, chosen, axes, keepdims=keepdims)
        count = count.astype(real_dtype(working)) if dtype.kind in "fc" else count
        count = ufuncs.maximum(count - lost, 0) if lost else count
    if dtype.kind in "iu" and would_round_integers(x.device, total, among_floats=True):
        return with_numpy(lambda total, count: (total / count).astype(dtype), x.device, total, count)
    return astype(total / count, dtype, copy=False)


def _without_nans(x: CLArray, where: ArrayLike) -> ArrayLike:
    if x.dtype.kind not in "fc":
        return where
    return ~ufuncs.isnan(x) if where is True else masked(~ufuncs.isnan(x), where, False)


def _averager(name: str, summary: str) -> Callable[..., CLArray]:
    def mean(
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
    ) -> CLArray:
        a = as_numbers(a, name)
        is_whole = name == "mean" and axis is dtype is out is None and where is True and not keepdims
        if is_whole and (total := folds.whole_at_once(np.add, a)) is not None:
            return total / float(a.size)
        where = _without_nans(a, where) if name.startswith("nan") else where
        if dtype is None and isinstance(out, CLArray) and a.dtype.kind in "iu" and out.dtype.kind in "iu":
            dtype = sum_dtype(a.dtype)
        result = _quotient(a, reduced_axes(axis, a.ndim), _mean_dtype(a, dtype, out), keepdims, where)
        return deliver(result, out, "unsafe")

    return named(mean, name, summary)


mean = _averager("mean", "The mean over some axes.")

nanmean = _averager("nanmean", "The mean over some axes of the elements that are not NaN.")


def _spread(name: str, summary: str) -> Callable[..., CLArray]:
    def spread(
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        mean: ArrayLike | None = None,
        correction: float | None = None,
    ) -> CLArray:
        if correction is not None and ddof:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        lost = float(ddof if correction is None else correction)
        a = as_numbers(a, name)
        axes, wanted = reduced_axes(axis, a.ndim), _mean_dtype(a, dtype, out)
        skips = name.startswith("nan") and a.dtype.kind in "fc"
        where = _without_nans(a, where) if skips else where
        working = result_type(a, wanted, np.float32) if a.dtype.kind in "fc" else _mean_dtype(a, None)
        working = wanted if a.dtype.kind in "iu" and wanted.kind in "iu" else working
        # Two passes, since `mean(x**2) - mean(x)**2` can lose all precision.
        deviation = a - (_quotient(a, axes, working, True, where) if mean is None else mean)
        squares = ufuncs.square(deviation) if deviation.dtype.kind != "c" else Vectorized(_norm)(deviation)
        del deviation
        result = _quotient(squares, axes, real_dtype(working), keepdims, where, lost)
        if skips and lost:
            counts = fold(np.add, where, axes, keepdims=keepdims)
            result = as_result(choosing.where(counts > lost, result, np.nan))
        if name.endswith("std"):
            result = ufuncs.sqrt(result)
        final = real_dtype(wanted) if dtype is None else wanted
        return deliver(result.astype(final, copy=False), out, "unsafe")

    return named(spread, name, summary)


def _norm(z: Any) -> Any:
    return z.real * z.real + z.imag * z.imag


var = _spread("var", "The variance over some axes. The divisor is the count less `ddof`, or `correction`.")

std = _spread("std", "The standard deviation over some axes: the square root of `var`.")

nanvar = _spread("nanvar", "`var` of the elements that are not NaN.")

nanstd = _spread("nanstd", "`std` of the elements that are not NaN.")


def _skipping(name: str, ufunc: np.ufunc, summary: str) -> Callable[..., CLArray]:
    def skipping(
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: ArrayLike = True,
    ) -> CLArray:
        a = replace_nan(as_numbers(a, name), ufunc.identity)
        return fold(ufunc, a, axis, dtype, out, keepdims, initial, where)

    return named(skipping, name, summary)


nansum = _skipping("nansum", np.add, "The sum over some axes of the elements that are not NaN.")

nanprod = _skipping("nanprod", np.multiply, "The product over some axes of the elements that are not NaN.")


def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean, and with `returned` the sum of the weights. It waits, to check that is not zero."""
    if weights is None:
        a = as_numbers(a, "average")
        result = mean(a, axis, keepdims=keepdims)
        return (result, as_result(full_like(result, a.size / max(result.size, 1)))) if returned else result
    a, weights = as_arrays(a, weights)
    axes = as_axes(axis, a.ndim)
    if weights.shape != a.shape:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        if weights.shape != tuple(a.shape[each] for each in axes):
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        weights = moveaxis(weights[(..., *(None,) * (a.ndim - len(axes)))], range(len(axes)), axes)
    dtype = result_type(a, weights, *(() if a.dtype.kind in "fc" else (np.float64,)))
    scale = fold(np.add, weights, axes, dtype, keepdims=keepdims)
    if folds.any(scale == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    result = fold(np.add, ufuncs.multiply(a, weights, dtype=dtype), axes, keepdims=keepdims) / scale
    return (result, as_result(broadcast_to(scale, result.shape).copy())) if returned else result
