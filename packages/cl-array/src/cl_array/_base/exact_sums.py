"""The reductions and products for which NumPy gives the very bits that kernels give; see `exact`.

A compensated sum is within a known bound of the true sum, in whatever order it is taken. Where no rounding
boundary lies that close, it is the correctly rounded sum, which the host can work out in its own way.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cl_array._base import tuning
from cl_array._base.dtypes import COMPLEX128, FLOAT32, FLOAT64, DType
from cl_array._base.exact import DTYPES, EXTREMES, UFUNCS
from cl_array._base.layout import Ints

_sum: Any = np.add.reduce
_multiply = UFUNCS[np.multiply]

_LONGEST_LIST_SUM = 48
_MOST_SUMMED_BY_AXIS = 1 << 12
_ONES = np.ones(1 << 13)  # BLAS sums faster than NumPy, but would start its threads for a longer vector.


def rounded_sum(values: Any) -> Any:
    """The correctly rounded sum of some float64, if a compensated sum in any order is sure to give it."""
    flat, count = values.ravel("K"), values.size
    numbers = None
    # The bound is at least the sum of the magnitudes.
    if count <= _LONGEST_LIST_SUM:
        bound = math.sqrt(count) * math.hypot(*(numbers := flat.tolist()))
    else:
        bound = math.sqrt(count * (flat.dot(flat) if count <= len(_ONES) else np.einsum("i,i", flat, flat)))
    if not 1e-120 < bound < 1e120:
        return None if flat.any() else np.float64(0)
    if numbers is None:
        # Adding and subtracting a large power of two splits off high parts, whose sum has no rounding error.
        large = math.ldexp(2, math.frexp(bound)[1])
        highs = flat + large
        highs -= large
        total = _ONES[:count].dot if count <= len(_ONES) else _sum
        high, low = float(total(highs)), float(total(flat - highs))
    else:
        high = math.fsum(numbers)
        low = math.fsum([*numbers, -high])
    # The errors of `low` and of a kernel's sum of rounding errors are together below this.
    doubt = count * count * bound * 2.0**-99
    if high + (low + doubt) != high + (low - doubt):
        # At a tie both must be exact, as they are if no element has digits far below those of the sum.
        magnitudes = map(abs, numbers or flat.tolist())
        if min(filter(None, magnitudes)) < count * bound * 2.0**-48:
            return None
    return np.float64(high + low + 0.0)


def _rounded_sums(values: Any, axes: Ints, keepdims: bool) -> Any:
    """`rounded_sum` over some axes."""
    if len(axes) == values.ndim:
        total = rounded_sum(values)
        return np.reshape(total, (1,) * values.ndim) if keepdims and total is not None else total
    if values.size > _MOST_SUMMED_BY_AXIS:
        return None
    magnitudes, count = np.abs(values), math.prod([values.shape[axis] for axis in axes])
    bound = count * float(np.maximum.reduce(magnitudes, None))
    if not (1e-120 < bound < 1e120 or bound == 0):
        return None
    large = math.ldexp(2, math.frexp(bound)[1])
    highs = (values + large) - large
    high, low = _sum(highs, axes, None, None, keepdims), _sum(values - highs, axes, None, None, keepdims)
    least = count * bound * 2.0**-48
    if np.minimum.reduce(magnitudes, None) < least and magnitudes[magnitudes < least].any():
        doubt = count * count * bound * 2.0**-99
        if (high + (low + doubt) != high + (low - doubt)).any():
            return None
    return high + low


def _single_sums(values: Any, axes: Ints, keepdims: bool, is_wide: bool) -> Any:
    count, wide = math.prod([values.shape[axis] for axis in axes]), values.astype(FLOAT64)
    total, bound = _sum(wide, axes, None, None, keepdims), _sum(abs(wide), axes, None, None, keepdims)
    doubt = bound * (count * 2.0**-51 if is_wide else count * count * 2.0**-46)
    result = (total + doubt).astype(FLOAT32)
    is_in_range = (bound < 1e37) & (abs(result) > 1e-37) | (bound == 0)
    return result if ((result == (total - doubt).astype(FLOAT32)) & is_in_range).all() else None


def _float_sums(values: Any, axes: Ints, keepdims: bool, is_wide: bool) -> Any:
    if values.dtype == FLOAT64:
        return _rounded_sums(values, axes, keepdims)
    if values.dtype == FLOAT32:
        return _single_sums(values, axes, keepdims, is_wide)
    if values.dtype != COMPLEX128 or (real := _rounded_sums(values.real, axes, keepdims)) is None:
        return None
    if (imag := _rounded_sums(values.imag, axes, keepdims)) is None:
        return None
    return real + 1j * imag if real.ndim else np.complex128(real, imag)


def is_short_sum(shape: Ints, axes: Ints, dtype: DType) -> bool:
    """Whether a sum adds few floats along one of several axes. Those are added in order, as NumPy does."""
    return len(axes) == 1 < len(shape) and shape[axes[0]] <= tuning.SHORT_SUM and dtype in (FLOAT32, FLOAT64)


def _sum_in_order(values: Any, axis: int, keepdims: bool) -> Any:
    before = (slice(None),) * axis
    total = values[(*before, 0)] + 0.0
    for position in range(1, values.shape[axis]):
        total += values[(*before, position)]
    return total[(*before, None)].copy() if keepdims else total


def reduction(ufunc: Any, dtype: DType, is_wide: bool, values: Any, axes: Ints, keepdims: bool) -> Any:
    """`ufunc.reduce` in a dtype, of values that are not empty. `is_wide` says that sums are in float64."""
    if dtype not in DTYPES or (values.dtype.kind == "c" and dtype.kind not in "bc"):
        return None
    if dtype.kind not in "fc":
        is_exact = ufunc in UFUNCS and (values.dtype.kind != "f" or dtype.kind == "b")
        return ufunc.reduce(values, axes, dtype, None, keepdims) if is_exact else None
    if ufunc is np.add:
        values = values if values.dtype is dtype else values.astype(dtype)
        if is_short_sum(values.shape, axes, dtype):
            return _sum_in_order(values, axes[0], keepdims)
        return _float_sums(values, axes, keepdims, is_wide)
    if ufunc in EXTREMES and dtype == values.dtype and dtype.kind == "f":
        result = ufunc.reduce(values, axes, keepdims=keepdims)
        # Which of two zeros wins depends on the order.
        has_no_zero = np.count_nonzero(result) == result.size if result.ndim else result
        return result if has_no_zero or not np.signbit(values[values == 0]).any() else None
    return None


def running(ufunc: np.ufunc, is_serial: bool, values: Any, axis: int) -> Any:
    """`ufunc.accumulate` in C order. `is_serial` says that a kernel would take each line in order."""
    is_ordered = is_serial and values.dtype.kind == "f" and ufunc in (np.add, np.multiply)
    if is_ordered or (values.dtype.kind in "iub" and ufunc in UFUNCS):
        return ufunc.accumulate(values, axis, values.dtype, np.empty(values.shape, values.dtype))
    return None


def position(beats: np.ufunc, values: Any, axes: Ints, keepdims: bool) -> Any:
    """`argmax` or `argmin` over one axis or all."""
    if values.dtype.kind == "c":
        return None
    locate = values.argmax if beats is np.greater else values.argmin
    return locate(axes[0] if len(axes) == 1 else None, keepdims=keepdims)


def dot(is_wide: bool, left: Any, right: Any) -> Any:
    """The dot product of two vectors of one length and dtype."""
    if left.dtype is FLOAT64:
        return rounded_sum(left * right)
    if left.dtype.kind not in "fc":
        return left @ right
    products = _multiply(left, right)
    return None if products is None else _float_sums(products, (0,), False, is_wide)


def product_by_blas(left: Any, right: Any) -> Any:
    """`left @ right` for a matrix and a matrix or vector, as a CPU's other path also leaves it to NumPy."""
    if left.ndim == right.ndim:
        return left @ right
    return (left @ right[:, None] if left.ndim > 1 else left[None] @ right).ravel()


def product_in_order(left: Any, right: Any) -> Any:
    """`left @ right` for a matrix and a matrix or vector, with each product rounded and added in turn."""
    if left.dtype.kind not in "fc":
        return left @ right
    if right.ndim == 1:
        return np.add.accumulate(_multiply(left, right), 1)[:, -1] + 0.0
    return np.add(np.add.accumulate(_multiply(left[..., None], right), -2)[..., -1, :], 0.0, order="C")


def product_by_sums(left: Any, right: Any) -> Any:
    """`left @ right` for a matrix and a vector on a GPU, whose sums are compensated."""
    if left.dtype.kind not in "fc":
        return left @ right
    products = _multiply(left, right) if left.ndim > 1 else _multiply(left, right.T)
    return None if products is None else _float_sums(products, (1,), False, False)
