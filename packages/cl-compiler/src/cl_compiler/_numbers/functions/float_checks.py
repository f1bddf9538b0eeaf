"""Raise where Python's floats, `math` and `cmath` do. The host repeats the call to get Python's exception."""

from __future__ import annotations

import bisect
import cmath
import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cl_compiler._ir import nodes
from cl_compiler._ir.builder import FALSE, TRUE
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Operand, Type
from cl_compiler._numbers.scalars.conversion import nonzero
from cl_compiler._numbers.ufunc_loops.loops import compute, known
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import Scalar

Function = Callable[..., Any]


class _Tests:
    """Writes conditions on real numbers. Each is false for a NaN."""

    def __init__(self, context: Context) -> None:
        self.apply = functools.partial(compute, context)

    def all(self, *conditions: Operand) -> Operand:
        return functools.reduce(functools.partial(self.apply, Op.AND), conditions)

    def any(self, *conditions: Operand) -> Operand:
        return functools.reduce(functools.partial(self.apply, Op.OR), conditions)

    def less(self, x: Operand | float, y: Operand | float) -> Operand:
        return self.apply(Op.LT, x, y)

    def size(self, x: Operand) -> Operand:
        return self.apply(Builtin.FABS, x)

    def finite(self, *numbers: Operand) -> Operand:
        return self.all(*(self.less(self.size(x), math.inf) for x in numbers))

    def infinite(self, *numbers: Operand) -> Operand:
        return self.any(*(self.apply(Op.EQ, self.size(x), math.inf) for x in numbers))

    def numbers(self, *numbers: Operand) -> Operand:
        return self.all(*(self.apply(Op.EQ, x, x) for x in numbers))

    def zero(self, *parts: Operand) -> Operand:
        return self.all(*(self.apply(Op.EQ, x, 0) for x in parts))

    def negative(self, x: Operand) -> Operand:
        """Whether it is negative and finite."""
        return self.all(self.less(x, 0), self.less(-math.inf, x))

    def pole(self, x: Operand) -> Operand:
        return self.all(self.apply(Op.LE, x, 0), self.apply(Op.EQ, x, self.apply(Builtin.FLOOR, x)))


def _outside_logarithm(t: _Tests, x: Operand, base: Operand | None = None) -> Operand:
    bases = () if base is None else (t.apply(Op.LE, base, 0), t.apply(Op.EQ, base, 1))
    return t.any(t.apply(Op.LE, x, 0), *bases)


def _outside_remainder(t: _Tests, x: Operand, y: Operand) -> Operand:
    return t.all(t.any(t.infinite(x), t.zero(y)), t.numbers(x, y))


def _outside_power(t: _Tests, x: Operand, y: Operand) -> Operand:
    exponent = known(y)
    if exponent is None:
        is_complex = t.all(t.less(t.apply(Builtin.FLOOR, y), y), t.negative(x))
        return t.any(is_complex, t.all(t.negative(y), t.zero(x)))
    if not math.isfinite(exponent):
        return FALSE
    return t.any(t.negative(x) if exponent % 1 else FALSE, t.zero(x) if exponent < 0 else FALSE)


_DOMAINS: list[tuple[tuple[Function, ...], Callable[..., Operand]]] = [
    ((math.sqrt,), lambda t, x: t.less(x, 0)),
    ((math.log, math.log2, math.log10), _outside_logarithm),
    ((math.log1p,), lambda t, x: t.apply(Op.LE, x, -1)),
    ((math.sin, math.cos, math.tan), _Tests.infinite),
    ((math.asin, math.acos), lambda t, x: t.less(1, t.size(x))),
    ((math.acosh,), lambda t, x: t.less(x, 1)),
    ((math.atanh,), lambda t, x: t.apply(Op.LE, 1, t.size(x))),
    ((math.fmod, math.remainder), _outside_remainder),
    ((math.gamma,), _Tests.pole),
    ((math.lgamma,), lambda t, x: t.all(t.pole(x), t.finite(x))),
    ((math.pow, operator.pow), _outside_power),
]
_OUTSIDE = {function: test for functions, test in _DOMAINS for function in functions}
"""For each function of real numbers, the test that its operands are outside its domain."""

_EXPONENTIAL = frozenset({math.exp, math.exp2, math.expm1, math.sinh, math.cosh})
_GROWING = frozenset({math.gamma, math.lgamma, math.pow, operator.pow, math.ldexp})
_FUSED = getattr(math, "fma", None)  # From Python 3.13.
_TOTAL = frozenset({cmath.sqrt, cmath.asin, cmath.acos, cmath.asinh, cmath.acosh, cmath.phase})
"""The complex functions that never raise."""
_LONGEST_PRODUCT = 16
_UNDERFLOW = (
    "This zero is a float32, as is any result below 1e-45 in that type. "
    "On a device with fp64, `math.exp(float(x))` and the like keep such results."
)


@functools.cache
def _largest_argument(function: Function, type: Type, *others: float) -> float:
    """The last float of a type at which a rising function has a result of that type."""
    dtype = np.dtype(f"f{type.size}")

    def number(bits: int) -> float:
        return float(np.array(bits, f"i{type.size}").view(dtype))

    def overflows(bits: int) -> bool:
        try:
            return bool(function(number(bits), *others) > float(np.finfo(dtype).max))
        except OverflowError:
            return True

    infinity = int(np.array(math.inf, dtype).view(f"i{type.size}"))
    return number(bisect.bisect(range(infinity), False, key=overflows) - 1)


def _constant_exponent(function: Function, parts: list[Operand]) -> float | None:
    return known(parts[-1]) if function in (operator.pow, math.pow) else None


def _overflows(t: _Tests, function: Function, parts: list[Operand], result: Operand, type: Type) -> Operand:
    """Whether finite operands have a result past the range of a type."""
    if function in _EXPONENTIAL:
        x = t.size(parts[0]) if function in (math.sinh, math.cosh) else parts[0]
        return t.all(t.less(_largest_argument(function, type), x), t.less(x, math.inf))
    if function not in _GROWING:
        return FALSE
    exponent = _constant_exponent(function, parts)
    if exponent is not None and 0 <= exponent < math.inf:
        limit, size = _largest_argument(math.pow, type, exponent), t.size(parts[0])
        if limit >= float(np.finfo(f"f{size.type.size}").max):
            return FALSE
        return t.all(t.less(limit, size), t.less(size, math.inf))
    if exponent is not None and -math.inf < exponent < 0:
        return t.infinite(result)  # An infinite base gives zero.
    return t.all(t.infinite(result), t.finite(*(part for part in parts if part.type.is_float)))


def _is_spoilt(t: _Tests, parts: list[Operand], results: list[Operand]) -> Operand:
    """Whether a result is NaN though no operand is, or infinite though all are finite."""
    lost = t.all(t.apply(Op.NOT, t.numbers(*results)), t.numbers(*parts))
    return t.any(lost, t.all(t.infinite(*results), t.finite(*parts)))


def _fails_as_complex(t: _Tests, function: Function, parts: list[Operand], results: list[Operand]) -> Operand:
    """Python's powers, and its logarithms to a base, let infinite operands give NaN."""
    if function is operator.pow:
        x, y, real, imaginary = parts
        if known(imaginary) == 0 and (count := known(real)) in range(_LONGEST_PRODUCT + 1):
            if sys.version_info >= (3, 14):
                return t.all(t.apply(Op.NOT, t.finite(*results)), t.finite(x, y))
            # CPython multiplies, and raises for an infinite part. It starts from 1, which makes NaNs of a
            # repeated square whose parts have both overflowed.
            is_square = int(count or 0).bit_count() == 1
            survives = t.any(*map(t.finite, results)) if is_square else TRUE
            return t.all(t.infinite(*results), survives, t.finite(x, y))
        is_pole = t.all(t.zero(x, y), t.any(t.less(real, 0), t.apply(Op.NE, imaginary, 0)))
        return t.any(is_pole, t.all(t.apply(Op.NOT, t.finite(*results)), t.finite(*parts)))
    if function is abs:
        return t.all(t.infinite(*results), t.finite(*parts))
    if function is cmath.log and parts[2:]:
        return t.all(t.any(t.zero(parts[2]), t.apply(Op.EQ, parts[2], 1)), t.zero(parts[3]))
    return _is_spoilt(t, parts, results)


def _exception(function: Function, dtype: np.dtype[Any], *numbers: Any) -> Exception:
    """The exception of a failed call. Where Python has an answer, it says why a kernel has none."""
    try:
        answer = function(*numbers)
    except (ArithmeticError, ValueError) as error:
        if dtype in (np.float32, np.complex64) and 0 in numbers:
            error.add_note(_UNDERFLOW)
        return error.with_traceback(None)
    shown = " ** ".join(f"({each})" for each in numbers)
    if function is not operator.pow:
        shown = f"{function.__name__}({', '.join(map(str, numbers))})"
    if isinstance(answer, complex) and dtype.kind == "f":
        return ValueError(
            f"{shown} is complex, and a kernel's float cannot become so. Convert it with complex()."
        )
    remedy = "Use NumPy's function, which gives infinity, or convert a float32 operand with float()."
    return OverflowError(f"{shown} is {answer}, which does not fit {dtype}. {remedy}")


def check_function(
    context: Context, function: Function, numbers: Sequence[Scalar], result: Any, applies: Operand = TRUE
) -> None:
    """Fail where Python's function raises, or has a result that a kernel cannot hold, if `applies` holds."""
    results = result if isinstance(result, tuple) else (result,)
    if not context.checks_floats or type(results[0]) is not Scalar or results[0].dtype.kind not in "fc":
        return
    t, parts = _Tests(context), [part for number in numbers for part in number.parts]
    shown = [Scalar(number.dtype, number.parts, True) for number in numbers]
    dtype, first = results[0].dtype, results[0].operand

    def check(fails: Callable[[], Operand]) -> nodes.Body:
        body: nodes.Body = []
        with context.inside(body):
            passes = t.apply(Op.NOT, t.all(applies, fails()))
            context.require(passes, ValueError, functools.partial(_exception, function, dtype), *shown)
        return body

    def fails_in(type: Type) -> Operand:
        outside = _OUTSIDE[function](t, *parts) if function in _OUTSIDE else FALSE
        return t.any(outside, _overflows(t, function, parts, first, type))

    if "c" in (dtype.kind, numbers[0].dtype.kind) or function is _FUSED:
        outputs = [part for each in results for part in each.parts]
        if function not in _TOTAL:
            context.body += check(lambda: _fails_as_complex(t, function, parts, outputs))
        return
    context.body += (strict := check(lambda: fails_in(first.type)))
    is_rising = function in _EXPONENTIAL or (_constant_exponent(function, parts) or 0) > 1
    if first.type is Type.F32 and is_rising and strict:
        context.kernel.range_checks.append((first, strict, check(lambda: fails_in(Type.F64))))


def check_divisor(context: Context, function: Function, divisor: Scalar, applies: Operand) -> None:
    """Fail if `applies` holds and the divisor of one of Python's operators is zero."""
    zero = 0j if divisor.dtype.kind == "c" else 0.0
    passes = context.compute(Op.OR, nonzero(context, *divisor.parts), context.compute(Op.NOT, applies))
    context.require(passes, ZeroDivisionError, lambda: _exception(function, divisor.dtype, 1.0, zero))
