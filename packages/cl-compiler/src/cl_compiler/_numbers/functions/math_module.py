"""The functions of `math` and `cmath`.

They return Python numbers. Those of single-precision operands are held in single precision.
"""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._ir.builder import TRUE, integer
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Type
from cl_compiler._numbers.functions.casts import to_int
from cl_compiler._numbers.functions.float_checks import check_function
from cl_compiler._numbers.functions.operators import index, operate
from cl_compiler._numbers.functions.ufuncs import apply, fold
from cl_compiler._numbers.library import integers, python_integers, reals
from cl_compiler._numbers.scalars.conversion import as_index, cast_constant, convert, refuse_complex, truth
from cl_compiler._numbers.scalars.extras import fma
from cl_compiler._numbers.scalars.kinds import FLOAT32, FLOAT64, PART, UINT64, check_promotion, kind_of
from cl_compiler._numbers.scalars.mixing import python_if
from cl_compiler._numbers.ufunc_loops.overflow import require_exact
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import BOOL, INT64, DType, Scalar

meanings = Meanings(numeric=True)

Compute = Callable[..., Any]
"""It takes the Context and Scalars of one dtype, and gives typed numbers."""


def _precision(context: Context, numbers: tuple[Any, ...]) -> tuple[DType, bool]:
    """The real dtype in which a function computes, and whether its result is weak."""
    kinds = [kind_of(context, number) for number in numbers]
    typed = [PART.get(dtype, dtype) for dtype, weak in kinds if dtype.kind in "fc" and not weak]
    if not typed:
        return context.weak_float, True
    if all(dtype.itemsize < 8 for dtype in typed):
        return FLOAT32, False
    # NumPy's float64 constants are Python floats too, and need no fp64 here.
    if all(type(each) is not Scalar or each.dtype.kind not in "fc" or each.weak for each in numbers):
        return context.weak_float, True
    return FLOAT64, context.weak_float == FLOAT64


def _finish(context: Context, result: Any, dtype: DType, weak: bool) -> Any:
    if isinstance(result, tuple):
        return tuple(_finish(context, each, dtype, weak) for each in result)
    letter = kind_of(context, result)[0].kind
    if letter == "c":
        dtype = np.result_type(dtype, np.complex64)
    elif letter != "f":
        dtype, weak = BOOL if letter == "b" else INT64, True
    if type(result) is Scalar:
        number = convert(context, result, dtype, weak)
        return python_if(number, TRUE) if context.checks_floats else number
    if weak:
        return result.item() if isinstance(result, np.generic) else result
    return cast_constant(result, dtype)


def evaluate(
    context: Context, function: Callable[..., Any], compute: Compute, *numbers: Any, complex_: bool = False
) -> Any:
    """A function of floats, or of complex numbers: the host's for constants, else `compute`."""
    name = f"{'cmath' if complex_ else 'math'}.{function.__name__}()"
    if not complex_:
        for number in numbers:
            refuse_complex(context, number, name)
    dtype, weak = _precision(context, numbers)
    result = fold(function, numbers)
    if result is None:
        operand = np.result_type(dtype, np.complex64) if complex_ else dtype
        check_promotion(context, name, [kind_of(context, number) for number in numbers], operand)
        operands = [convert(context, number, operand) for number in numbers]
        result = compute(context, *operands)
        check_function(context, function, operands, result)
    return _finish(context, result, dtype, weak)


def _ufunc(ufunc: np.ufunc) -> Compute:
    return lambda context, *numbers: apply(context, ufunc, *numbers)


def _builtin(builtin: Builtin) -> Compute:
    return lambda context, *numbers: Scalar(
        numbers[0].dtype, (context.compute(builtin, *(number.operand for number in numbers)),)
    )


def _inlined(function: Callable[..., Any]) -> Compute:
    return lambda context, *numbers: context.call(function, *numbers)


def _define(function: Callable[..., Any], compute: Compute, *counts: int, complex_: bool = False) -> None:
    @meanings.lowers(function)
    def lower(context: Context, *numbers: Any) -> Any:
        if len(numbers) not in counts:
            expected, plural = " or ".join(map(str, counts)), "s" * (counts[-1] > 1)
            raise Refusal(f"{function.__name__}() takes {expected} argument{plural}, not {len(numbers)}")
        return evaluate(context, function, compute, *numbers, complex_=complex_)


def _log(context: Context, number: Scalar, base: Scalar | None = None) -> Any:
    result = apply(context, np.log, number)
    return result if base is None else apply(context, np.divide, result, apply(context, np.log, base))


def _polar(z: Any) -> Any:
    return abs(z), np.angle(z)


def _rectangular(context: Context, radius: Scalar, angle: Scalar) -> Scalar:
    x, y = cast(tuple[Scalar, Scalar], context.call(reals.rectangular, radius, angle))
    return Scalar(np.result_type(radius.dtype, np.complex64), (x.operand, y.operand))


_SHARED = ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "sin", "sinh", "tan", "tanh")
_SHARED_TOO = ("exp", "log10", "sqrt", "isfinite", "isinf", "isnan")
_REAL = ("atan2", "cbrt", "copysign", "degrees", "radians", "exp2", "expm1", "fabs", "fmod", "frexp")
_REAL_TOO = ("log1p", "log2", "modf", "nextafter", "pow")
for _name in (*_SHARED, *_SHARED_TOO, *_REAL, *_REAL_TOO):
    _define(getattr(math, _name), _ufunc(getattr(np, _name)), getattr(np, _name).nin)
for _name in (*_SHARED, *_SHARED_TOO):
    _define(getattr(cmath, _name), _ufunc(getattr(np, _name)), 1, complex_=True)
_define(math.erf, _builtin(Builtin.ERF), 1)
_define(math.erfc, _builtin(Builtin.ERFC), 1)
_define(math.gamma, _builtin(Builtin.TGAMMA), 1)
_define(math.lgamma, _builtin(Builtin.LGAMMA), 1)
_define(math.remainder, _builtin(Builtin.REMAINDER), 2)
_define(math.ulp, _inlined(reals.ulp), 1)
_define(math.log, _log, 1, 2)
_define(cmath.log, _log, 1, 2, complex_=True)
_define(cmath.phase, _inlined(np.angle), 1, complex_=True)
_define(cmath.polar, _inlined(_polar), 1, complex_=True)
_define(cmath.rect, _rectangular, 2)
if hasattr(math, "fma"):  # From Python 3.13.
    _define(math.fma, _inlined(fma), 3)


@meanings.lowers(math.hypot)
def _hypot(context: Context, *coordinates: Any) -> Any:
    def compute(context: Context, first: Scalar, *others: Scalar) -> Any:
        if not others:
            return apply(context, np.fabs, first)
        return functools.reduce(functools.partial(apply, context, np.hypot), others, first)

    return evaluate(context, math.hypot, compute, *coordinates)


@meanings.lowers(math.ldexp)
def _ldexp(context: Context, x: Any, i: Any, /) -> Any:
    refuse_complex(context, x, "math.ldexp()")
    exponent = Scalar(INT64, (as_index(context, i),))
    dtype, weak = _precision(context, (x,))
    result = fold(math.ldexp, (x, i))
    if result is None:
        operands = convert(context, x, dtype), exponent
        result = apply(context, np.ldexp, *operands)
        check_function(context, math.ldexp, operands, result)
    return _finish(context, result, dtype, weak)


def _is_close(a: Any, b: Any, relative: Any, absolute: Any) -> Any:
    if (relative.real < 0) | (absolute.real < 0):
        raise ValueError("tolerances must be non-negative")
    gap = abs(a - b)
    near = (gap <= relative.real * abs(a)) | (gap <= relative.real * abs(b)) | (gap <= absolute.real)
    return (a == b) | (near & ~np.isinf(a) & ~np.isinf(b))


def _define_isclose(function: Callable[..., bool], complex_: bool) -> None:
    def isclose(a: Any, b: Any, relative: Any, absolute: Any) -> bool:
        return function(a, b, rel_tol=relative, abs_tol=absolute)

    @meanings.lowers(function)
    def lower(context: Context, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
        return evaluate(context, isclose, _inlined(_is_close), a, b, rel_tol, abs_tol, complex_=complex_)


_define_isclose(math.isclose, False)
_define_isclose(cmath.isclose, True)


def _natural(context: Context, number: Any, complaint: str) -> Any:
    result = index(context, number)
    context.require(truth(context, operate(context, operator.ge, number, 0)), ValueError, complaint)
    return result


def _gcd(context: Context, left: Any, right: Any) -> Any:
    result = to_int(context, apply(context, np.gcd, left, right))
    if type(result) is Scalar:  # Only 2**63 does not fit, and so comes out negative.
        require_exact(context, result.operand, Op.LT, integer(Type.I64.lowest), result.operand)
    return result


def _define_divisors(function: Callable[..., int], compute: Compute) -> None:
    @meanings.lowers(function)
    def lower(context: Context, *numbers: Any) -> Any:
        operands = [index(context, number) for number in numbers]
        if Scalar not in map(type, operands):
            return function(*operands)
        if len(operands) == 1:
            return operate(context, abs, *operands)
        return functools.reduce(functools.partial(compute, context), operands)


_define_divisors(math.gcd, _gcd)
_define_divisors(math.lcm, _inlined(python_integers.lcm))


@meanings.lowers(math.isqrt)
def _isqrt(context: Context, n: Any, /) -> Any:
    number = _natural(context, n, "isqrt() argument must be nonnegative")
    if type(number) is not Scalar:
        return math.isqrt(max(number, 0))
    return context.call(integers.isqrt, convert(context, number, UINT64))


_LARGEST_FOLDED = 1000
"""Constants up to this give exact results, which may then become floats."""


def _count(context: Context, function: Callable[..., int], device: Callable[..., int], n: Any, k: Any) -> Any:
    if Scalar not in (type(n), type(k)) and n >= 0 and 0 <= k <= _LARGEST_FOLDED:
        return function(n, k)
    return context.call(device, convert(context, n, INT64, True), convert(context, k, INT64, True))


@meanings.lowers(math.factorial)
def _factorial(context: Context, n: Any, /) -> Any:
    n = _natural(context, n, "factorial() not defined for negative values")
    return _count(context, math.perm, python_integers.permutations, n, n)


@meanings.lowers(math.perm)
def _perm(context: Context, n: Any, k: Any = None, /) -> Any:
    n = _natural(context, n, "n must be a non-negative integer")
    k = n if k is None else _natural(context, k, "k must be a non-negative integer")
    return _count(context, math.perm, python_integers.permutations, n, k)


@meanings.lowers(math.comb)
def _comb(context: Context, n: Any, k: Any, /) -> Any:
    n = _natural(context, n, "n must be a non-negative integer")
    k = _natural(context, k, "k must be a non-negative integer")
    return _count(context, math.comb, python_integers.combinations, n, k)
