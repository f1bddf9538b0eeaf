"""The element-wise operations for which NumPy gives the very bits that kernels give.

Each function takes NumPy arrays and numbers of `DTYPES`, and returns None where the two might differ. Only
the sign and payload of a NaN are left open, as they are between two kernels. Arithmetic on complex scalars
alone is NumPy's on every path.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._base.dtypes import FLOAT32, FLOAT64, DType
from cl_array._base.language import HAS_COMPILER

Exact = Callable[..., Any]

DTYPES = frozenset(
    map(np.dtype, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16"))
)
REAL_NUMBERS = frozenset({bool, int, float, *(dtype.type for dtype in DTYPES if dtype.kind != "c")})
NUMBERS = REAL_NUMBERS | {complex, np.complex64, np.complex128}

MISTAKES = (ArithmeticError, IndexError, TypeError, ValueError)
"""What NumPy raises for bad operands."""

_REALS = frozenset(dtype for dtype in DTYPES if dtype.kind != "c")
_HAS_DENORMALS = 1  # A bit of OpenCL's `single_fp_config`.
_MOST_COMPLEX_PRODUCTS = 1 << 12


@functools.cache
def matches_numpy(device: cl.Device) -> bool:
    """Whether a device has all of IEEE 754's numbers, and so computes as the host does."""
    return HAS_COMPILER and "fp64" in device.features and bool(device.raw.single_fp_config & _HAS_DENORMALS)


def typed(operands: list[Any]) -> list[Any]:
    """Operands on which an operator is NumPy's. Python's complex takes a float64 for its own float."""
    if len(operands) == 2 and type(operands[0]) is complex and type(operands[1]) is np.float64:
        return [np.complex128(operands[0]), operands[1]]
    return operands


def _giving(function: Exact, dtypes: frozenset[DType]) -> Exact:
    def checked(*operands: Any) -> Any:
        result = function(*operands)
        return result if result.dtype is FLOAT64 or result.dtype in dtypes else None

    return checked


def _dividing(function: Exact, dtypes: frozenset[DType]) -> Exact:
    """`_giving` for two operands, which does not compute a quotient of complex arrays only to drop it."""

    def checked(first: Any, second: Any) -> Any:
        if type(first) is np.ndarray and first.dtype is not FLOAT64 and first.dtype.kind == "c":
            return None
        result = function(first, second)
        return result if result.dtype is FLOAT64 or result.dtype in dtypes else None

    return checked


def complex_product(first: Any, second: Any, product: Any) -> Any:
    """Correct NumPy's `product` of complex arrays, in which some processors fuse multiplying and adding."""
    if product.size > _MOST_COMPLEX_PRODUCTS or not product.ndim:
        return None
    first, second = np.asarray(first, product.dtype), np.asarray(second, product.dtype)
    a, b, c, d = first.real, first.imag, second.real, second.imag
    np.subtract(a * c, b * d, product.real)
    np.add(a * d, b * c, product.imag)
    return product


def _multiply(first: Any, second: Any) -> Any:
    product = first * second
    is_plain = product.dtype.kind != "c" or np.ndarray not in (type(first), type(second))
    return product if is_plain else complex_product(first, second, product)


def _absolute(values: Any) -> Any:
    return None if type(values) is np.ndarray and values.dtype.kind == "c" else abs(values)


def _power(base: Any, exponent: Any) -> Any:
    """The constant powers that a kernel computes by multiplying."""
    if type(exponent) is int and exponent == 2 and getattr(base, "dtype", None) is FLOAT64:
        return base * base
    if (
        type(exponent) not in (int, float)
        or exponent not in (2, 3, 4)
        or type(base) in (bool, int, float, complex)
    ):
        return None
    if (kind := base.dtype.kind) == "c" and exponent == 2 and type(base) is np.ndarray:
        return _multiply(base, base)
    if kind != "f" and (kind in "bc" or type(exponent) is float):
        return None
    square = base * base
    return square if exponent == 2 else square * (base if exponent == 3 else square)


def _second_zero_wins(extreme: np.ufunc) -> bool:
    """Whether NumPy, like a kernel, gives the second of two zeros. That depends on the processor."""
    zeros = [np.zeros(length, dtype) for length in (1, 67) for dtype in (FLOAT32, FLOAT64)]
    return all(np.signbit(extreme(z, -z)).all() and not np.signbit(extreme(-z, z)).any() for z in zeros)


def _extreme(ufunc: np.ufunc) -> Exact:
    def with_second_zero(first: Any, second: Any) -> Any:
        result = ufunc(first, second)
        if result.dtype.kind != "f":
            return result
        if type(result) is not np.ndarray:
            return type(result)(second) if first == second else result
        np.copyto(result, second, "unsafe", first == second)
        return result

    return _giving(ufunc if _second_zero_wins(ufunc) else with_second_zero, _REALS)


EXTREMES: tuple[Any, ...] = (np.maximum, np.minimum)

OPERATORS: dict[np.ufunc, Exact] = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul,
    np.bitwise_and: operator.and_, np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor,
    np.left_shift: operator.lshift, np.right_shift: operator.rshift,
    np.equal: operator.eq, np.not_equal: operator.ne, np.less: operator.lt, np.less_equal: operator.le,
    np.greater: operator.gt, np.greater_equal: operator.ge,
    np.negative: operator.neg, np.absolute: operator.abs, np.invert: operator.invert,
}  # fmt: skip
"""The ufuncs that are always exact for real numbers, as operators, which on scalars are ten times faster."""

_PLAIN = (
    np.fabs, np.square, np.sign, np.signbit, np.copysign, np.floor, np.ceil, np.trunc, np.rint,
    np.isnan, np.isinf, np.isfinite, np.logical_and, np.logical_or, np.logical_xor, np.logical_not,
)  # fmt: skip

UFUNCS: dict[np.ufunc, Exact] = {
    **OPERATORS,
    np.multiply: _multiply,
    np.absolute: _absolute,
    **{ufunc: _giving(ufunc, _REALS) for ufunc in _PLAIN},
    **{ufunc: _giving(ufunc, DTYPES) for ufunc in (np.positive, np.conjugate)},
    **{f: _extreme(f) for f in EXTREMES},
    # OpenCL need not round a quotient or a root correctly in float32.
    np.divide: _dividing(operator.truediv, _REALS - {FLOAT32}),
    np.floor_divide: _giving(operator.floordiv, _REALS - {FLOAT32}),
    np.remainder: _giving(operator.mod, _REALS - {FLOAT32}),
    np.sqrt: _giving(np.sqrt, _REALS - {FLOAT32}),
    np.power: _power,
}

IF_ROUNDED: dict[Exact, Exact] = {
    UFUNCS[np.divide]: _dividing(operator.truediv, _REALS),
    UFUNCS[np.sqrt]: _giving(np.sqrt, _REALS),
}
"""What replaces some of those functions on a device that rounds quotients and roots of float32 correctly."""

OF_SCALARS: dict[np.ufunc, Exact] = {**OPERATORS, np.divide: operator.truediv, np.power: operator.pow}
"""What computes a ufunc of scalars in its place, where that is not exact and so is always NumPy's work."""


PLAIN_SCALARS = REAL_NUMBERS - {np.float32}
OF_PLAIN_SCALARS: dict[np.ufunc, Exact] = {
    **OPERATORS, np.divide: operator.truediv, np.floor_divide: operator.floordiv, np.remainder: operator.mod,
}  # fmt: skip
"""The operators that are exact for all scalars of those types."""


def is_open(ufunc: np.ufunc, last: Any) -> bool:
    """Whether a ufunc of real numbers, given its last operand, is a function with no one right rounding."""
    if ufunc is np.power:
        return type(last) not in (int, float) or last not in (2, 3, 4)
    return ufunc not in UFUNCS and ufunc.nout == 1


def where(condition: Any, first: Any, second: Any) -> Any:
    """`np.where`, but a Python int that does not fit raises, where NumPy would wrap it."""
    if type(first) is np.ndarray is type(second) and first.dtype is second.dtype:
        return np.where(condition, first, second)
    dtype = np.result_type(first, second)
    if dtype not in DTYPES:
        return None
    first, second = (dtype.type(x) if type(x) in (int, float, complex) else x for x in (first, second))
    return np.where(condition, first, second)


def cast(values: Any, dtype: DType) -> Any:
    """A copy in another dtype. Kernels saturate a float that does not fit an integer, and NumPy does not."""
    if dtype not in DTYPES or (values.dtype.kind == "c" and dtype.kind != "c"):
        return None
    if values.dtype.kind == "f" and dtype.kind in "iu" and values.size:
        lowest = 0 if dtype.kind == "u" else -(1 << 8 * dtype.itemsize - 1)
        least, most = np.minimum.reduce(values, None), np.maximum.reduce(values, None)
        if not (lowest <= float(least) and float(most) < lowest + (1 << 8 * dtype.itemsize)):
            return None
    return np.asarray(values).astype(dtype)
