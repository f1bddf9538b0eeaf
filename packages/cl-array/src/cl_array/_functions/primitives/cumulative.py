"""Running sums and products, and scans with users' functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array import direct
from cl_array._array.arguments import ArrayLike, as_axis, check_numbers, with_axis
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_array
from cl_array._array.float_errors import check_sums
from cl_array._array.inspection import carried_dtype
from cl_array._array.views import keeping_order
from cl_array._base import exact_sums
from cl_array._base.dtypes import DType, checked_dtype, fitted, sum_dtype
from cl_array._base.errstate import is_acting
from cl_array._base.tuning import is_cpu
from cl_array._functions.elementwise.composites import replace_nan
from cl_array._functions.elementwise.ufunc import numpy_ufunc
from cl_array._functions.elementwise.vectorize import accumulator_dtype
from cl_array._functions.primitives.scanning import as_slabs, scan_into, scanned

ASSOCIATIVE = frozenset(
    {np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin, np.logaddexp, np.logaddexp2}
    | {np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor}
)


def carrying_dtype(ufunc: np.ufunc, a: CLArray, dtype: DTypeLike | None, out: CLArray | None) -> DType:
    """The dtype in which NumPy's `accumulate` and `reduceat` combine the elements."""
    check_numbers(f"{ufunc.__name__}.accumulate", a)
    if dtype is not None:
        return checked_dtype(dtype, a.device)
    if (carried := carried_dtype(ufunc, a, out)) is not None:
        return carried
    if ufunc in (np.add, np.multiply):
        return sum_dtype(a.dtype)
    return fitted(ufunc.resolve_dtypes((a.dtype, a.dtype, None))[2], a.device)


def _running(
    ufunc: np.ufunc,
    a: ArrayLike,
    axis: int | None,
    dtype: DTypeLike | None,
    out: CLArray | None,
    include_initial: bool = False,
) -> CLArray:
    array, axis = with_axis(as_array(a), axis)
    array = array.astype(carrying_dtype(ufunc, array, dtype, out), copy=False)
    if is_acting() and ufunc in (np.add, np.multiply):
        check_sums(
            functools.partial(ufunc.accumulate, axis=axis), array.dtype, array, can_grow=ufunc is np.multiply
        )
    result = keeping_order(functools.partial(_scan, ufunc, include_initial), array, axis)
    return deliver(result, out, "unsafe")


def _scan(ufunc: np.ufunc, include_initial: bool, array: CLArray, axis: int) -> CLArray:
    if not (include_initial or is_acting()) and array.size and (values := direct.readable(array)) is not None:
        is_serial = is_cpu(array._device)
        found = direct.attempt(exact_sums.running, array._device, ufunc, is_serial, values, axis)
        if found is not None:
            return found
    shape = (*array.shape[:axis], array.shape[axis] + bool(include_initial), *array.shape[axis + 1 :])
    result = allocate(shape, array.dtype, array.device)
    slabs = as_slabs(result, axis)
    if include_initial:
        whole = CLArray(slabs)
        whole[:, 0] = ufunc.identity
        slabs = whole[:, 1:].__cl_view__()
    scan_into(ufunc, array, axis, slabs)
    return result


def _one_axis(x: ArrayLike, axis: int | None) -> CLArray:
    array = as_array(x)
    if axis is None and array.ndim > 1:
        raise ValueError("an array of more than one dimension needs an `axis` argument")
    return array


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: CLArray | None = None,
    include_initial: bool = False,
) -> CLArray:
    """The running sum along an axis, after a leading 0 if `include_initial` is set."""
    return _running(np.add, _one_axis(x, axis), axis, dtype, out, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: CLArray | None = None,
    include_initial: bool = False,
) -> CLArray:
    """The running product along an axis, after a leading 1 if `include_initial` is set."""
    return _running(np.multiply, _one_axis(x, axis), axis, dtype, out, include_initial)


def cumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: CLArray | None = None
) -> CLArray:
    """The running sum along an axis, or of the flattened array."""
    return _running(np.add, a, axis, dtype, out)


def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: CLArray | None = None
) -> CLArray:
    """The running product along an axis, or of the flattened array."""
    return _running(np.multiply, a, axis, dtype, out)


def nancumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: CLArray | None = None
) -> CLArray:
    """`cumsum`, with NaN counted as 0."""
    return cumsum(replace_nan(as_array(a), 0), axis, dtype, out)


def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: CLArray | None = None
) -> CLArray:
    """`cumprod`, with NaN counted as 1."""
    return cumprod(replace_nan(as_array(a), 1), axis, dtype, out)


def ufunc_accumulate(
    ufunc: np.ufunc, a: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
) -> CLArray:
    """What `ufunc.accumulate` does, for an associative ufunc."""
    if ufunc not in ASSOCIATIVE:
        raise TypeError(f"a scan on a device needs an associative function, and {ufunc.__name__} is not one")
    array = as_array(a)
    if not array.ndim:
        raise TypeError("cannot accumulate on a scalar")
    if dtype is not None:
        wanted = checked_dtype(dtype, array.device)
        ufunc.resolve_dtypes((wanted, wanted, None), signature=(None, None, wanted), casting="no")
    return _running(ufunc, array, as_axis(axis, array.ndim), dtype, out)


def scan(op: Callable[[Any, Any], Any], a: ArrayLike, /, *, axis: int | None = None) -> CLArray:
    """The running result of a function along an axis, or over the flattened array.

    Element `k` is `op(...op(op(a[0], a[1]), a[2])..., a[k])`, in any bracketing: `op` must be associative,
    but need not commute. The dtype is the one that `op` gives.
    """
    array, axis = with_axis(as_array(a), axis)
    check_numbers("scan", array)
    if (ufunc := numpy_ufunc(op)) is not None:
        return ufunc_accumulate(ufunc, array, axis)
    dtype = accumulator_dtype(op, array.dtype, array.device)
    return scanned(op, array.astype(dtype, copy=False), axis)
