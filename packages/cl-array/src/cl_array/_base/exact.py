"""The operations for which NumPy gives the very bits that kernels give.

Each function takes NumPy arrays and numbers of `DTYPES`, and returns None where the two might differ. Only
the sign and payload of a NaN are left open, as they are between two kernels.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._base import tuning
from cl_array._base.dtypes import FLOAT32, FLOAT64, DType
from cl_array._base.language import HAS_COMPILER

Exact = Callable[..., Any]

# NumPy multiplies complex numbers with fused multiply-adds on some processors.
DTYPES = frozenset(map(np.dtype, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")))
NUMBERS = frozenset({bool, int, float, *(dtype.type for dtype in DTYPES)})
COMPLEX_NUMBERS = frozenset({complex, np.complex64, np.complex128})

MISTAKES = (ArithmeticError, IndexError, TypeError, ValueError)
"""What NumPy raises for bad operands."""

_sum: Any = np.add.reduce

_HAS_DENORMALS = 1  # A bit of OpenCL's `single_fp_config`.
_LONGEST_LIST_SUM = 96
_MOST_SUMMED_BY_AXIS = 1 << 12


@functools.cache
def matches_numpy(device: cl.Device) -> bool:
    """Whether a device has all of IEEE 754's numbers, and so computes as the host does."""
    return HAS_COMPILER and "fp64" in device.features and bool(device.raw.single_fp_config & _HAS_DENORMALS)


def _giving(function: Exact, dtypes: frozenset[DType]) -> Exact:
    def checked(*operands: Any) -> Any:
        result = function(*operands)
        return result if result.dtype in dtypes else None

    return checked


def _power(base: Any, exponent: Any) -> Any:
    """The constant powers that a kernel computes by multiplying."""
    if type(exponent) not in (int, float) or type(base) in (bool, int, float) or base.dtype.kind == "b":
        return None
    if exponent not in (2, 3, 4) or (type(exponent) is float and base.dtype.kind != "f"):
        return None
    square = base * base
    return square if exponent == 2 else square * (base if exponent == 3 else square)


def _second_zero_wins(extreme: np.ufunc) -> bool:
    """Whether NumPy, like a kernel, gives the second of two zeros. That depends on the processor."""
    zeros = [np.zeros(length, dtype) for length in (1, 67) for dtype in (FLOAT32, FLOAT64)]
    return all(np.signbit(extreme(z, -z)).all() and not np.signbit(extreme(-z, z)).any() for z in zeros)


_EXTREMES: tuple[Any, ...] = (np.maximum, np.minimum)
_INTEGERS = frozenset(dtype for dtype in DTYPES if dtype.kind != "f")

OPERATORS: dict[np.ufunc, Exact] = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul,
    np.bitwise_and: operator.and_, np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor,
    np.left_shift: operator.lshift, np.right_shift: operator.rshift,
    np.equal: operator.eq, np.not_equal: operator.ne, np.less: operator.lt, np.less_equal: operator.le,
    np.greater: operator.gt, np.greater_equal: operator.ge,
    np.negative: operator.neg, np.absolute: operator.abs, np.invert: operator.invert,
}  # fmt: skip
"""The ufuncs that are always exact, as operators, which on scalars are ten times faster."""

_PLAIN = (
    np.positive, np.fabs, np.square, np.sign, np.signbit, np.copysign, np.floor, np.ceil, np.trunc, np.rint,
    np.isnan, np.isinf, np.isfinite, np.logical_and, np.logical_or, np.logical_xor, np.logical_not,
    np.conjugate,
)  # fmt: skip

UFUNCS: dict[np.ufunc, Exact] = {
    **OPERATORS,
    **{ufunc: _giving(ufunc, DTYPES) for ufunc in _PLAIN},
    **{f: _giving(f, DTYPES if _second_zero_wins(f) else _INTEGERS) for f in _EXTREMES},
    # OpenCL need not round a quotient or a root correctly in float32.
    np.divide: _giving(operator.truediv, DTYPES - {FLOAT32}),
    np.floor_divide: _giving(operator.floordiv, DTYPES - {FLOAT32}),
    np.remainder: _giving(operator.mod, DTYPES - {FLOAT32}),
    np.sqrt: _giving(np.sqrt, DTYPES - {FLOAT32}),
    np.power: _power,
}


IF_ROUNDED: dict[Exact, Exact] = {
    UFUNCS[np.divide]: operator.truediv,
    UFUNCS[np.sqrt]: _giving(np.sqrt, DTYPES),
}
"""What replaces some of those functions on a device that rounds quotients and roots of float32 correctly."""


def is_open(ufunc: np.ufunc, last: Any) -> bool:
    """Whether a ufunc of real numbers, given its last operand, is a function with no one right rounding."""
    if ufunc is np.power:
        return type(last) not in (int, float) or last not in (2, 3, 4)
    return ufunc not in UFUNCS and ufunc.nout == 1


def where(condition: Any, first: Any, second: Any) -> Any:
    """`np.where`, but a Python int that does not fit raises, where NumPy would wrap it."""
    dtype = np.result_type(first, second)
    if dtype not in DTYPES:
        return None
    first, second = (dtype.type(x) if type(x) in (int, float) else x for x in (first, second))
    return np.where(condition, first, second)


def cast(values: Any, dtype: DType) -> Any:
    """A copy in another dtype. Kernels saturate a float that does not fit an integer, and NumPy does not."""
    if dtype not in DTYPES:
        return None
    if values.dtype.kind == "f" and dtype.kind in "iu" and values.size:
        lowest = 0 if dtype.kind == "u" else -(1 << 8 * dtype.itemsize - 1)
        least, most = np.minimum.reduce(values, None), np.maximum.reduce(values, None)
        if not (lowest <= float(least) and float(most) < lowest + (1 << 8 * dtype.itemsize)):
            return None
    return np.asarray(values).astype(dtype)


def _rounded_sum(values: Any) -> Any:
    """The correctly rounded sum of some float64, if a compensated sum in any order is sure to give it."""
    flat, count = values.ravel("K"), values.size
    numbers = flat.tolist() if count <= _LONGEST_LIST_SUM else None
    # At least the sum of the magnitudes.
    bound = math.sqrt(count) * (math.sqrt(flat.dot(flat)) if numbers is None else math.hypot(*numbers))
    if not 1e-120 < bound < 1e120:
        return None if flat.any() else np.float64(0)
    if numbers is None:
        # Adding and subtracting a large power of two splits off high parts, whose sum has no rounding error.
        large = math.ldexp(2, math.frexp(bound)[1])
        highs = (flat + large) - large
        high, low = float(_sum(highs)), float(_sum(flat - highs))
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


def _rounded_sums(values: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """`_rounded_sum` over some axes."""
    if values.size > _MOST_SUMMED_BY_AXIS:
        return None
    magnitudes, count = np.abs(values), math.prod([values.shape[axis] for axis in axes])
    bound = count * float(np.maximum.reduce(magnitudes, None))
    if not (1e-120 < bound < 1e120 or bound == 0):
        return None
    large = math.ldexp(2, math.frexp(bound)[1])
    highs = (values + large) - large
    high, low = (
        _sum(highs, axes, None, None, keepdims),
        _sum(values - highs, axes, None, None, keepdims),
    )
    least = count * bound * 2.0**-48
    if np.minimum.reduce(magnitudes, None) < least and magnitudes[magnitudes < least].any():
        doubt = count * count * bound * 2.0**-99
        if (high + (low + doubt) != high + (low - doubt)).any():
            return None
    return high + low


def _rounded_single_sums(values: Any, axes: tuple[int, ...], keepdims: bool, is_wide: bool) -> Any:
    """Correctly rounded sums of float32, if a kernel is sure to give them."""
    count, wide = math.prod([values.shape[axis] for axis in axes]), values.astype(FLOAT64)
    total, bound = (
        _sum(wide, axes, None, None, keepdims),
        _sum(abs(wide), axes, None, None, keepdims),
    )
    doubt = bound * (count * 2.0**-51 if is_wide else count * count * 2.0**-46)
    result = (total + doubt).astype(FLOAT32)
    is_sure = (result == (total - doubt).astype(FLOAT32)) & (
        (bound < 1e37) & (abs(result) > 1e-37) | (bound == 0)
    )
    return result if is_sure.all() else None


def is_short_sum(shape: tuple[int, ...], axes: tuple[int, ...], dtype: DType) -> bool:
    """Whether a sum adds few floats along one of several axes. Those are added in order, as NumPy does."""
    return len(axes) == 1 < len(shape) and shape[axes[0]] <= tuning.SHORT_SUM and dtype in (FLOAT32, FLOAT64)


def _sum_in_order(values: Any, axis: int, keepdims: bool) -> Any:
    before = (slice(None),) * axis
    total = values[(*before, 0)] + 0.0
    for position in range(1, values.shape[axis]):
        total += values[(*before, position)]
    return total[(*before, None)].copy() if keepdims else total


def reduction(
    ufunc: Any, dtype: DType, is_wide: bool, values: Any, axes: tuple[int, ...], keepdims: bool
) -> Any:
    """`ufunc.reduce` in a dtype, of values that are not empty. `is_wide` says that sums are in float64."""
    if dtype.kind != "f":
        if dtype not in DTYPES or (values.dtype.kind == "f" and dtype.kind != "b"):
            return None
        return ufunc.reduce(values, axes, dtype, None, keepdims) if ufunc in UFUNCS else None
    if ufunc is np.add:
        if dtype == values.dtype == FLOAT32 and not is_short_sum(values.shape, axes, dtype):
            return _rounded_single_sums(values, axes, keepdims, is_wide)
        if len(axes) < values.ndim:
            if is_short_sum(values.shape, axes, dtype):
                return _sum_in_order(values.astype(dtype, copy=False), axes[0], keepdims)
            return (
                _rounded_sums(values.astype(dtype, copy=False), axes, keepdims) if dtype == FLOAT64 else None
            )
        if dtype != FLOAT64:
            return None
        total = _rounded_sum(values if values.dtype == dtype else values.astype(dtype))
        return np.reshape(total, (1,) * values.ndim) if keepdims and total is not None else total
    if ufunc in _EXTREMES and dtype == values.dtype:
        result = ufunc.reduce(values, axes, keepdims=keepdims)
        # Which of two zeros wins depends on the order.
        has_no_zero = result.all() if result.ndim else result
        return result if has_no_zero or not np.signbit(values[values == 0]).any() else None
    return None


def position(beats: np.ufunc, values: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """`argmax` or `argmin` over one axis or all."""
    locate = values.argmax if beats is np.greater else values.argmin
    return locate(axes[0] if len(axes) == 1 else None, keepdims=keepdims)


def dot(is_wide: bool, left: Any, right: Any) -> Any:
    """The dot product of two vectors of one length and dtype."""
    if left.dtype.kind != "f":
        return left @ right
    return (
        _rounded_sum(left * right)
        if left.itemsize == 8
        else _rounded_single_sums(left * right, (0,), False, is_wide)
    )


def product_by_blas(left: Any, right: Any) -> Any:
    """`left @ right` for a matrix and a matrix or vector, as a CPU's other path also leaves it to NumPy."""
    result = (left if left.ndim > 1 else left[None]) @ (right if right.ndim > 1 else right[:, None])
    return result if left.ndim == right.ndim else result.ravel()


def product_in_order(left: Any, right: Any) -> Any:
    """`left @ right` for a matrix and a matrix or vector, with each product rounded and added in turn."""
    if left.dtype.kind != "f":
        return left @ right
    if right.ndim == 1:
        return np.add.accumulate(left * right, 1)[:, -1] + 0.0
    return np.add(np.add.accumulate(left[..., None] * right, -2)[..., -1, :], 0.0, order="C")


def product_by_sums(left: Any, right: Any) -> Any:
    """`left @ right` for a matrix and a vector, with compensated sums."""
    if left.dtype.kind != "f":
        return left @ right
    if left.dtype != FLOAT64:
        return None
    return _rounded_sums(left * right if left.ndim > 1 else right.T * left, (1,), False)
