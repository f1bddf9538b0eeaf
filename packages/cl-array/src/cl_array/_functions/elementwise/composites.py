"""The element-wise functions that are not ufuncs: clipping, rounding, and comparing within a tolerance."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_array._array.arguments import ArrayLike, are_numbers, common_device
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array, as_arrays, asarray, zeros_like
from cl_array._array.inspection import result_type
from cl_array._array.pending import derive, pending_array
from cl_array._array.scalars import as_result
from cl_array._base.dtypes import BOOL, DType, check_computable, default_float, fitted, real_dtype
from cl_array._base.language import require_compiler
from cl_array._base.tuning import FUNCTION_COST
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.elementwise.application import combine
from cl_array._functions.elementwise.choosing import select, where
from cl_array._functions.host import with_numpy, would_round_integers
from cl_array._planning.expression import Operation


def clip(
    a: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    out: Any = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
) -> Any:
    """The values, brought within some bounds. Either bound may be None."""
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ValueError("give each bound once: as `min` and `max`, or as `a_min` and `a_max`")
    low, high = a_min if min is None else min, a_max if max is None else max
    if out is None and are_numbers(a, *[bound for bound in (low, high) if bound is not None]):
        return np.clip(a, low, high)
    result = a = as_array(a)
    lower, upper = getattr(low, "dtype", low), getattr(high, "dtype", None)
    if upper is not None and isinstance(lower, np.dtype | int | float):  # Three types promote at once.
        common = fitted(np.result_type(a.dtype, lower, upper), a.device)
        result = a if common == a.dtype else a.astype(common)
    is_integer = a.dtype.kind in "iu"
    if low is not None and not (is_integer and type(low) is int and low <= np.iinfo(a.dtype).min):
        result = ufuncs.maximum(result, low)
    if high is not None and not (is_integer and type(high) is int and high >= np.iinfo(a.dtype).max):
        result = ufuncs.minimum(result, high)
    return deliver(as_result(a.copy("K")) if result is a else result, out)


@functools.cache
def _unary(function: Callable[..., Any], dtype: DType, cost: float) -> Operation:
    require_compiler()
    return Operation(function, (None,), dtype, cost, original=function if cost else None)


def _parts(z: CLArray) -> tuple[CLArray, CLArray]:
    """The real and imaginary parts as pending expressions. Views of them would materialise `z`."""
    dtype = real_dtype(z.dtype)
    return derive(z, _unary(np.real, dtype, 0)), derive(z, _unary(np.imag, dtype, 0))


@functools.cache
def _joining(dtype: DType) -> Operation:
    number = dtype.type
    return Operation(lambda real, imaginary: number(complex(real, imaginary)), (None, None), dtype, 0)


def _by_parts(function: Callable[[CLArray], CLArray], z: CLArray) -> CLArray:
    real, imaginary = map(function, _parts(z))
    return pending_array(combine(_joining(z.dtype), [real._node, imaginary._node], z.device))


def round(a: ArrayLike, decimals: int = 0, out: Any = None) -> Any:
    """The values rounded to some decimal places, with ties to even."""
    if out is None and are_numbers(a):
        return np.round(a, decimals)
    a, decimals = as_array(a), operator.index(decimals)
    if a.dtype.kind in "iu" and decimals >= 0:
        result = as_result(a.copy("K"))
    elif would_round_integers(a.device, a, among_floats=True):
        result = with_numpy(np.round, a.device, a, decimals)
    elif not decimals:
        result = ufuncs.rint(a)
    elif a.dtype.kind == "c":
        result = _by_parts(lambda part: round(part, decimals), a)
    else:
        scale = 10.0 ** abs(decimals) if abs(decimals) < 309 else np.inf
        result = ufuncs.rint(a * scale) / scale if decimals > 0 else ufuncs.rint(a / scale) * scale
        result = result.astype(a.dtype, copy=False)
    return deliver(result, out)


def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> CLArray:
    """The values with numbers in place of NaNs and infinities, by default zero and the dtype's extremes."""
    if not copy and isinstance(x, np.ndarray):
        raise TypeError("nan_to_num(copy=False) changes a CLArray in place, not a NumPy array")
    x = as_array(x)
    if x.dtype.kind not in "fc":
        return asarray(x, copy=copy or None) if x.ndim else x[()]
    limits = np.finfo(x.dtype)

    def replace(part: CLArray) -> CLArray:
        highest, lowest = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        chosen = select([ufuncs.isnan(part), part == np.inf, part == -np.inf], [nan, highest, lowest], part)
        if chosen.shape != part.shape:
            raise ValueError(f"the replacements do not broadcast to the shape {part.shape}")
        return chosen.astype(part.dtype, copy=False)

    result = _by_parts(replace, x) if x.dtype.kind == "c" else replace(x)
    if not copy and not x._is_scalar:
        result = deliver(result, x)
    return result if result.ndim else result[()]


def polyval(p: ArrayLike, x: ArrayLike) -> CLArray:
    """A polynomial, given by its coefficients from the highest power down, at each element."""
    result: CLArray = zeros_like(x := as_array(x))
    for coefficient in p if isinstance(p, CLArray) else np.asarray(p):
        result = result * x + coefficient
    return result


def angle(z: ArrayLike, deg: bool = False) -> CLArray:
    """The argument of each complex number, in radians or degrees."""
    z = as_array(z)
    real, imaginary = _parts(z) if z.dtype.kind == "c" else (z, 0)
    result: CLArray = ufuncs.arctan2(imaginary, real)
    return result * (180 / np.pi) if deg else result


def sinc(x: ArrayLike) -> CLArray:
    """`sin(pi * x) / (pi * x)`, which is 1 at zero."""
    x = as_array(x)
    x = x if x.dtype.kind in "fc" else x.astype(default_float(x.device))
    check_computable([x.dtype], x.device)
    return derive(x, _unary(np.sinc, x.dtype, FUNCTION_COST))


def isposinf(x: ArrayLike, out: Any = None) -> CLArray:
    """Whether each element is positive infinity."""
    x = as_array(x)
    return deliver(ufuncs.isinf(x) & ~ufuncs.signbit(x), out)


def isneginf(x: ArrayLike, out: Any = None) -> CLArray:
    """Whether each element is negative infinity."""
    x = as_array(x)
    return deliver(ufuncs.isinf(x) & ufuncs.signbit(x), out)


def iscomplex(x: ArrayLike) -> CLArray:
    """Whether each element has an imaginary part."""
    x = as_array(x)
    return _parts(x)[1] != 0 if x.dtype.kind == "c" else as_result(zeros_like(x, BOOL))


def isreal(x: ArrayLike) -> CLArray:
    """Whether each element lacks an imaginary part."""
    return ~iscomplex(x)


def isclose(
    a: ArrayLike, b: ArrayLike, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False
) -> CLArray:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, or the two are the same infinity."""
    device = common_device((a, b))
    if would_round_integers(device, a, b, among_floats=True):
        return with_numpy(np.isclose, device, a, b, rtol, atol, equal_nan)
    if isinstance(b, int | float | complex):
        a, b = as_array(a), b * 1.0
        finite = bool(np.isfinite(b))
    else:
        a, b = (a, as_array(b)) if isinstance(a, int | float | complex) else as_arrays(a, b)
        b = b.astype(result_type(b, 1.0), copy=False)
        finite = ufuncs.isfinite(b)
    with np.errstate(invalid="ignore"):
        result: CLArray = ((abs(a - b) <= atol + rtol * abs(b)) & finite) | (a == b)
    return result | ((a != a) & (b != b)) if equal_nan else result


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for every element. It waits."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and elements. It waits."""
    a1, a2 = as_arrays(a1, a2)
    if a1.shape != a2.shape:
        return False
    return bool(((a1 == a2) | ((a1 != a1) & (a2 != a2)) if equal_nan else a1 == a2).all())


def conjugated(a: CLArray) -> CLArray:
    """The complex conjugate, or the array itself if it is real."""
    return ufuncs.conj(a) if a.dtype.kind == "c" else a


def replace_nan(a: CLArray, value: Any) -> CLArray:
    """An array with a value in place of each NaN, or the array itself if its dtype has no NaN."""
    return where(ufuncs.isnan(a), value, a) if a.dtype.kind in "fc" else a
