"""The types and the failures of arithmetic on scalars. The kernel language computes the values."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._base.language import clc, compiler
from cl_array._jit.front.tracer import Tracer, inexact
from cl_array._jit.front.values import Inexact, Mixed, Unsupported, Value, describe
from cl_array._jit.ir.expressions import (
    COMPARISONS,
    EXACT,
    ONE,
    WIDE,
    ZERO,
    Call,
    Const,
    Expr,
    both,
    call,
    cast,
    checked,
    compare,
    const,
    either,
    magnitude,
    negated,
    retag,
)
from cl_array._jit.ir.kinds import BOOL, COMPLEX, FLOAT, INT, INT64, DType, Kind, integer_range, kind_of

UFUNCS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    abs: np.absolute,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
}
_OPERATORS = {ufunc: function for function, ufunc in UFUNCS.items()}
_EXTREMES: dict[Any, Any] = {np.minimum: min, np.maximum: max}
_BITWISE = (operator.and_, operator.or_, operator.xor)
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_WIDEST_CONSTANT = 4096


def on_host(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call a pure function now. If it fails, CPython will fail in the same way when it runs the line."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords)
    except Exception as error:
        raise Unsupported(f"it raises {type(error).__name__}: {error}") from None


def number(value: Value) -> Expr:
    """A value that must be a scalar."""
    if not isinstance(value, Expr):
        raise Unsupported(f"a number is needed here, not {describe(value)}")
    return value


def lift(t: Tracer, value: Any) -> Value:
    """The value for an object that was computed while tracing."""
    if isinstance(value, tuple):
        return tuple([lift(t, each) for each in value])
    if (kind := kind_of(value)) is None:
        return value
    return const(value if kind.weak else on_host(t.limited(kind.dtype).type, value))


def truth(value: Expr) -> Expr:
    """`bool(value)`."""
    return compare(operator.ne, value, 0) if value.kind == INT else call(cast, BOOL, value)


def as_index(value: Value) -> Value:
    """An integer of whichever type, for a use that only its value matters to. Anything else is unchanged."""
    is_integer = isinstance(value, Mixed) and all(kind.family == "i" for kind in value.kinds)
    return value.common if is_integer and value.common.kind.family == "i" else value


def _real(value: Any) -> Any:
    return value.real


def _imag(value: Any) -> Any:
    return value.imag


def part(value: Expr, is_real: bool) -> Expr:
    """The real or the imaginary part of a complex number."""
    half = FLOAT if value.kind.weak else Kind(np.finfo(value.kind.dtype).dtype)
    return call(_real if is_real else _imag, half, value)


def as_integer(t: Tracer, value: Value) -> Expr:
    """`operator.index(value)`."""
    value = as_index(value)
    if number(value).kind.family != "i":
        raise Unsupported(f"an integer is needed here, not {describe(value)}")
    return to_int(t, value)


def to_int(t: Tracer, value: Expr) -> Expr:
    """`int(value)`."""
    if type(value) is Const:
        return _narrow(const(on_host(int, value.head)))
    if value.kind.family == "c":
        raise Unsupported("a complex number is converted to an integer")
    if value.kind.family == "f" or value.kind.dtype == np.uint64:
        size = call(abs, FLOAT, call(cast, FLOAT, value))
        t.require([call(operator.lt, BOOL, size, const(float(WIDE)))], _redo(int), value)
        return t.pin(call(cast, INT, value))
    return call(retag, INT, value)


def _narrow(value: Expr) -> Expr:
    if type(value) is Const and value.kind == INT and not -WIDE <= value.head < WIDE:
        raise Unsupported("an integer does not fit 64 bits")
    return value


@functools.cache
def _redo(function: Callable[..., object]) -> Callable[..., object]:
    """The failure that Python's own function raises for the same operands, if it raises at all."""

    def failure(*operands: Any) -> None:
        function(*operands)
        inexact()

    return failure


@functools.cache
def _unfit(dtype: DType) -> Callable[..., object]:
    return _redo(lambda value: np.zeros(1, dtype).__setitem__(0, value))


def _fits(value: Expr, dtype: DType) -> list[Expr]:
    low, high = integer_range(dtype)
    size = magnitude(value)
    tests = [(operator.ge, low)] * (-size < low) + [(operator.le, high)] * (high < min(size, WIDE - 1))
    return [compare(function, value, bound) for function, bound in tests]


def as_type(value: Expr, dtype: DType) -> Expr:
    """`value.astype(dtype)`, which never fails."""
    if value.kind.family == "c" and dtype.kind not in "cb":
        raise Unsupported("a complex number is converted to a real one")
    if value.kind.family == "f" and dtype.kind in "iu" and (dtype.itemsize < 4 or dtype == np.uint32):
        value = call(cast, INT64, value)  # NumPy wraps such values, where a direct conversion saturates.
    return call(cast, Kind(dtype), value)


def coerced(t: Tracer, value: Expr, dtype: DType, strictly: bool = False) -> Expr:
    """Convert a scalar. A Python number, or `strictly` any number, fails if it does not fit."""
    if type(value) is Const and value.kind.weak:
        return const(on_host(dtype.type, value.head))
    if dtype.kind not in "iu" or value.kind.family == "b" or not (value.kind.weak or strictly):
        return as_type(value, dtype)
    if value.kind.dtype == dtype:
        return call(retag, Kind(dtype), value)
    integer = to_int(t, value)
    t.require(_fits(integer, dtype), _unfit(dtype), integer)
    return call(retag, Kind(dtype), integer)


def stored(t: Tracer, value: Expr, dtype: DType) -> Expr:
    """What `a[i] = value` writes. NumPy checks its own scalars only for signed dtypes."""
    return coerced(t, value, dtype, strictly=dtype.kind == "i")


@functools.cache
def _refusal(function: Any, types: tuple[Any, ...], device: cl.Device) -> str:
    try:
        compiler.infer(function, types, device)
    except clc.CompileError as error:
        return str(error).partition("\n")[0]
    return ""


def device_call(t: Tracer, function: Any, kind: Kind, *operands: Expr) -> Expr:
    """Call a function of the kernel language, if it takes operands of these types."""
    types = tuple(each.kind.type if each.kind.weak else t.limited(each.kind.dtype) for each in operands)
    if problem := _refusal(function, types, t.device):
        raise Unsupported(problem)
    return call(function, kind, *operands)


def _negative_power(exponent: Any) -> object:
    return np.power(1, exponent)


def _resolved_types(ufunc: np.ufunc, kinds: Sequence[Kind]) -> list[DType]:
    if ufunc.nout != 1 or ufunc.signature or len(kinds) != ufunc.nin:
        raise Unsupported(f"this use of {ufunc.__name__} is left to NumPy", library=True)
    given = [kind.type if kind.weak and kind.family != "b" else kind.dtype for kind in kinds]
    if all(kind.weak for kind in kinds):
        given = [kind.dtype for kind in kinds]
    return list(on_host(ufunc.resolve_dtypes, (*given, None)))


def loop_types(t: Tracer, ufunc: np.ufunc, kinds: Sequence[Kind]) -> list[DType]:
    """The dtypes that a ufunc converts its operands to, and that of its result."""
    return list(map(t.limited, _resolved_types(ufunc, kinds)))


def scalar_types(t: Tracer, ufunc: np.ufunc, kinds: Sequence[Kind]) -> list[DType]:
    """The same for scalars. A float64 from outside keeps its type, even where kernels lack it."""
    is_double = any(not kind.weak and t.limited(kind.dtype) != kind.dtype for kind in kinds)
    return _resolved_types(ufunc, kinds) if is_double else loop_types(t, ufunc, kinds)


def prepare(t: Tracer, ufunc: np.ufunc, value: Expr, dtype: DType, place: int) -> Expr:
    """Convert a scalar operand of a ufunc."""
    if _OPERATORS.get(ufunc) in COMPARISONS and value.kind.family == "i" and dtype.kind in "iu":
        return value if dtype == np.uint64 else _narrow(value)  # Integers are compared by value.
    if ufunc is np.power and place and type(value) is Const and value.kind in (INT, FLOAT):
        if dtype.kind in "iu" and not 0 <= value.head <= integer_range(dtype)[1]:
            raise Unsupported("an integer is raised to a power that is negative or does not fit")
        return value  # The kernel language multiplies out a small constant power.
    return coerced(t, value, dtype)


def apply(t: Tracer, ufunc: np.ufunc, dtype: DType, operands: Sequence[Expr]) -> Expr:
    """A ufunc of converted operands. This adds no statement."""
    function, kind = _OPERATORS.get(ufunc), Kind(dtype)
    if ufunc is np.power and dtype.kind == "i" and type(exponent := operands[1]) is not Const:
        is_valid = call(operator.ge, BOOL, call(retag, INT, exponent), ZERO)
        operands = [operands[0], checked(exponent, is_valid, _negative_power, exponent)]
    if function is None or operands[0].kind.family == "b":
        return device_call(t, ufunc, kind, *operands)
    return call(function, kind, *operands)


def _is_known_integer(value: Expr) -> bool:
    is_tagged = type(value) is Call and value.head is retag and value.operands[0].kind == INT
    return value.kind.family == "i" and (value.kind == INT or is_tagged or type(value) is Const)


def ufunc_of(t: Tracer, ufunc: np.ufunc, operands: Sequence[Expr]) -> Expr:
    """A ufunc of scalars."""
    if all(type(each) is Const for each in operands) and ufunc.nout == 1:
        return number(lift(t, on_host(ufunc, *[each.head for each in operands])))
    *types, dtype = scalar_types(t, ufunc, [each.kind for each in operands])
    function = _OPERATORS.get(ufunc)
    if all(each.kind.family == "i" and each.kind.dtype != np.uint64 for each in operands):
        # Keep what can be proven about a subscript that is computed from NumPy's integers.
        integers = [to_int(t, each) for each in operands]
        if function in COMPARISONS:
            return call(retag, Kind(dtype), _compared(function, *integers))
        if dtype.kind == "i" and (dtype == np.int64 or all(map(_is_known_integer, operands))):
            plain = _plain_integer(t, _EXTREMES.get(ufunc, function), integers)
            if plain is not None and magnitude(plain) < WIDE:
                fitting = [test for each in (plain, *integers) for test in _fits(each, dtype)]
                if all(map(t.proves, fitting)):
                    return call(retag, Kind(dtype), plain)
    converted = [prepare(t, ufunc, each, types[place], place) for place, each in enumerate(operands)]
    result = apply(t, ufunc, dtype, converted)
    return t.pin(result) if ufunc is np.power else result


def _compared(function: Any, left: Expr, right: Expr) -> Expr:
    return compare(function, _narrow(left), _narrow(right))


def _plain_integer(t: Tracer, function: Any, operands: Sequence[Expr]) -> Expr | None:
    """Integer arithmetic that needs no check, apart from one for overflow."""
    if function in (*EXACT, operator.neg):
        result: Expr = function(*operands)
        return result
    if function in (min, max) or (function in _DIVISIONS[1:] and t.facts.holds(operands[1] - 1)):
        return call(function, INT, *operands)
    return None


def _integer_power(t: Tracer, base: Expr, exponent: Expr) -> Expr:
    if not t.facts.holds(exponent):
        if not t.facts.holds(-exponent):
            raise Unsupported("a power of integers is an int or a float, by the sign of its exponent")
        return _python_float(t, operator.pow, [call(cast, FLOAT, base), exponent])
    if type(exponent) is Const and exponent.head <= 4:
        return functools.reduce(
            lambda x, y: _python_integer(t, operator.mul, [x, y]), [base] * exponent.head, ONE
        )
    size = call(operator.pow, FLOAT, call(abs, FLOAT, call(cast, FLOAT, base)), call(cast, FLOAT, exponent))
    t.require(
        [either(compare(operator.le, exponent, 64), compare(operator.le, call(abs, INT, base), 1))], inexact
    )
    t.require([call(operator.lt, BOOL, size, const(0.999 * WIDE))], inexact)
    power = t.pin(call(operator.pow, INT, base, exponent))
    if t.facts.holds(base - 1):
        t.facts = t.facts.given(compare(operator.ge, power, 1))
    return power


def _python_integer(t: Tracer, function: Any, operands: Sequence[Expr]) -> Expr:
    first, last = _narrow(operands[0]), _narrow(operands[-1])
    if function is operator.neg or function is operator.invert:
        return _python_integer(t, operator.sub, [const(-(function is operator.invert)), first])
    if function in EXACT:
        plain: Expr = function(first, last)
        return plain if magnitude(plain) < WIDE else t.pin(call(EXACT[function], INT, first, last))
    if function in _DIVISIONS:
        t.require([compare(operator.ne, last, 0)], _redo(function), first, last)
        if function is operator.truediv:
            return call(function, FLOAT, call(cast, FLOAT, first), call(cast, FLOAT, last))
    elif function is operator.pow:
        return _integer_power(t, first, last)
    elif function is operator.lshift or function is operator.rshift:
        t.require([compare(operator.ge, last, 0)], _redo(operator.rshift), first, last)
        if type(last) is Const and last.head < 63:
            shift = operator.mul if function is operator.lshift else operator.floordiv
            return _python_integer(t, shift, [first, const(1 << last.head)])
        if function is operator.lshift:
            t.require([compare(operator.lt, last, 63)], inexact)
            return _python_integer(t, operator.mul, [first, t.pin(call(function, INT, ONE, last))])
    if (function is abs or function is operator.floordiv) and magnitude(first) >= WIDE:
        t.require([compare(operator.gt, first, -WIDE)], inexact)
    return first if function is operator.pos else call(function, INT, *operands)


def require_finite(t: Tracer, result: Expr, function: Any, operands: Sequence[Expr]) -> Expr:
    """A Python function's result, where it raises rather than make infinity or NaN from finite numbers."""
    result = t.pin(result)
    if not t.options.fastmath:
        finite = [truth(call(np.isfinite, Kind(BOOL.dtype), each)) for each in (result, *operands)]
        t.require([either(finite[0], negated(both(*finite[1:])))], _redo(function), *operands)
    return result


def _complex_power(base: float, exponent: float) -> None:
    raise Inexact(
        ValueError(
            f"({base}) ** {exponent} is complex, and compiled code has taken it for a float. "
            "Make the base complex, or use np.power, which gives NaN"
        )
    )


def _require_real_power(t: Tracer, base: Expr, exponent: Expr) -> None:
    if (type(base) is Const and base.head >= 0) or (type(exponent) is Const and not exponent.head % 1 > 0):
        return
    is_fraction = call(operator.gt, BOOL, call(operator.mod, FLOAT, exponent, const(1.0)), const(0.0))
    ends = call(operator.lt, BOOL, base, const(0.0)), call(operator.gt, BOOL, base, const(-math.inf))
    t.require(
        [negated(both(*ends, *[is_fraction] * (type(exponent) is not Const)))], _complex_power, base, exponent
    )


def _python_float(t: Tracer, function: Any, operands: Sequence[Expr]) -> Expr:
    kind = COMPLEX if any(each.kind == COMPLEX for each in operands) else FLOAT
    on_host(function, *[kind.type(1) for _ in operands])
    converted = [call(cast, kind, each) for each in operands]
    if function is operator.pow:
        converted[1] = operands[1] if type(operands[1]) is Const else converted[1]
        if operands[1].kind == FLOAT == kind and not t.options.fastmath:
            _require_real_power(t, *converted)
        return require_finite(t, call(function, kind, *converted), function, converted)
    if function in _DIVISIONS and not t.options.fastmath:
        t.require([truth(operands[1])], _redo(function), *operands)
    return call(function, FLOAT if function is abs else kind, *converted)


def _python_operation(t: Tracer, function: Any, operands: Sequence[Expr]) -> Expr:
    if function in _BITWISE and all(each.kind == BOOL for each in operands):
        return call(function, BOOL, *operands)
    operands = [call(retag, INT, each) if each.kind == BOOL else each for each in operands]
    are_integers = all(each.kind == INT for each in operands)
    if function not in COMPARISONS:
        return (_python_integer if are_integers else _python_float)(t, function, operands)
    on_host(function, *[each.kind.type(1) for each in operands])
    return _compared(function, *operands) if are_integers else call(function, BOOL, *map(_narrow, operands))


def operate(t: Tracer, function: Any, *operands: Expr) -> Expr:
    """One of Python's operators, or `abs`, on scalars."""
    if all(type(each) is Const for each in operands):
        values = [each.head for each in operands]
        if function in (operator.pow, operator.lshift) and abs(values[1]) > _WIDEST_CONSTANT:
            raise Unsupported("a constant is too large")
        return number(lift(t, on_host(function, *values)))
    if operands[0].kind == COMPLEX and operands[-1].kind == Kind(FLOAT.dtype):
        operands = operands[0], call(cast, FLOAT, operands[-1])  # To Python's complex, a float64 is a float.
    if all(each.kind.weak for each in operands):
        return _python_operation(t, function, operands)
    return ufunc_of(t, UFUNCS[function], operands)


def math_function(t: Tracer, function: Any, operands: Sequence[Expr]) -> Expr:
    """A function of `math` from floats to a float or a bool."""
    if all(type(each) is Const for each in operands):
        return number(lift(t, on_host(function, *[each.head for each in operands])))
    if any(each.kind.family == "c" for each in operands):
        raise Unsupported(f"math.{function.__name__} is given a complex number")
    operands = [t.pin(call(cast, FLOAT, each)) for each in operands]
    if function in (math.isnan, math.isinf, math.isfinite):
        return device_call(t, function, BOOL, *operands)
    result = device_call(t, function, FLOAT, *operands)
    if t.options.fastmath or function not in _FAILURES:
        return result
    if (is_bad := _FAILURES[function]) is None:
        return require_finite(t, result, function, operands)
    t.require([negated(is_bad(operands[0]))], _redo(function), *operands)
    return result


def _beyond(function: Any, bound: float, size: bool = False) -> Callable[[Expr], Expr]:
    return lambda value: call(function, BOOL, call(abs, FLOAT, value) if size else value, const(bound))


_FAILURES: dict[Any, Callable[[Expr], Expr] | None] = {
    math.sqrt: _beyond(operator.lt, 0.0),
    **dict.fromkeys((math.log, math.log2, math.log10), _beyond(operator.le, 0.0)),
    math.log1p: _beyond(operator.le, -1.0),
    **dict.fromkeys((math.sin, math.cos, math.tan), _beyond(operator.eq, math.inf, True)),
    **dict.fromkeys((math.asin, math.acos), _beyond(operator.gt, 1.0, True)),
    math.acosh: _beyond(operator.lt, 1.0),
    math.atanh: _beyond(operator.ge, 1.0, True),
    **dict.fromkeys((math.exp, math.exp2, math.expm1, math.sinh, math.cosh, math.pow, math.fmod), None),
    **dict.fromkeys((math.gamma, math.lgamma, math.remainder), None),
}
"""For the functions that can raise, the operands for which they do, or None if only the result tells."""
