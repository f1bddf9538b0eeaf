"""Python's built-in functions, and those of `math`, `cmath` and `operator`."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from cl_array._jit.front import arrays, by_type, mixed, numbers
from cl_array._jit.front.library import iteration, reductions
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import (
    Instance,
    Items,
    Masked,
    Mixed,
    Number,
    Outside,
    Range,
    Record,
    Unsupported,
    Value,
    describe,
)
from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import (
    ZERO,
    Const,
    Expr,
    call,
    cast,
    compare,
    const,
    negated,
    retag,
)
from cl_array._jit.ir.kinds import BOOL, COMPLEX, FLOAT, INT, Kind


def operate(t: Tracer, function: Any, *operands: Value) -> Value:
    """An operator on numbers and arrays."""
    if len(operands) != numbers.UFUNCS[function].nin:
        raise Unsupported(f"it raises TypeError: {function.__name__}() is given {len(operands)} arguments")
    if all(isinstance(each, Number) for each in operands):
        return by_type.operate(t, function, operands)
    if not any(isinstance(each, View | Masked) for each in operands):
        raise Unsupported(f"it applies `{function.__name__}` to {describe(operands[0])}")
    return by_type.resolved(t, lambda *given: arrays.operate(t, function, given), *operands)


def _scalar(t: Tracer, value: Value) -> Expr:
    return t.pin(value.at(())) if isinstance(value, View) and not value.ndim else numbers.number(value)


def _len(t: Tracer, value: Value, /) -> Expr:
    if isinstance(value, Masked):
        return call(retag, INT, reductions.count_nonzero(t, value.mask))
    if isinstance(value, Outside) and type(value.object) is list:
        return t.inputs.take(t.inputs.reach(f"len({value.path})", len(value.object), "len"))  # type: ignore[no-any-return]
    if not isinstance(value, View | tuple | Range):
        raise Unsupported(f"it takes the length of {describe(value)}")
    return iteration.as_stream(t, value).count


def _float(t: Tracer, value: Value = ZERO, /) -> Expr:
    if isinstance(value, str):
        return const(numbers.on_host(float, value))
    if (number := _scalar(t, value)).kind.family == "c":
        raise Unsupported("a complex number is converted to a float")
    return call(cast, FLOAT, number)


def _complex(t: Tracer, real: Value = ZERO, imag: Value = None) -> Expr:
    if imag is None:
        return call(cast, COMPLEX, _scalar(t, real))
    return call(complex, COMPLEX, _float(t, real), _float(t, imag))


def _extreme_element(t: Tracer, line: View, function: Any) -> Expr:
    """Python's `min` or `max` of a 1-d array. It keeps a NaN that comes first, and passes over the others."""
    t.require([compare(operator.gt, line.shape[0], 0)], functools.partial(function, ()))
    first, reducer = t.pin(line.at([ZERO])), np.min if function is min else np.max
    if line.dtype.kind == "f":
        line = t.call(np.where, t.call(np.isnan, line), first, line)
    return numbers.number(t.call(reducer, line))


def _extreme(t: Tracer, *arguments: Value, function: Any) -> Number:
    line = arguments[0] if len(arguments) == 1 else None
    if isinstance(line, View) and line.ndim == 1 and line.dtype.kind != "c":
        return _extreme_element(t, line, function)
    values = [
        each if isinstance(each, Mixed) else numbers.number(each)
        for each in (iteration.unpacked(t, arguments[0]) if len(arguments) == 1 else arguments)
    ]
    if not values:
        raise Unsupported("it raises ValueError: the sequence is empty")

    def better(best: Number, other: Number) -> Number:
        wins = by_type.operate(t, operator.lt if function is min else operator.gt, [other, best])
        found = mixed.choose(t, by_type.truth(t, wins), other, best)
        kind = mixed.common_of(found).kind
        if found in (best, other) or kind.family != "i" or kind.dtype == np.uint64:
            return found
        value = call(retag, kind, call(function, INT, mixed.as_kind(best, INT), mixed.as_kind(other, INT)))
        return replace(found, common=value) if isinstance(found, Mixed) else value

    return functools.reduce(better, values)


def _sum(t: Tracer, values: Value, /, start: Value = ZERO) -> Value:
    if isinstance(values, View) and isinstance(start, Mixed):
        return by_type.resolved(t, functools.partial(_sum, t), values, start)
    if isinstance(values, View) and values.ndim and isinstance(start, Expr):
        if values.ndim > 1 and not t.facts.holds(values.shape[0] - 1):
            raise Unsupported("it sums what may be no rows, which gives a number", library=True)
        dtype = numbers.loop_types(t, np.add, [start.kind, Kind(values.dtype)])[-1]
        total = operate(t, operator.add, start, t.call(np.sum, values, ZERO, dtype))
        has_items = compare(operator.gt, values.shape[0], 0)
        return total if t.proves(has_items) else mixed.choose(t, has_items, total, start)
    return functools.reduce(functools.partial(operate, t, operator.add), iteration.unpacked(t, values), start)


def _rounded(t: Tracer, value: Value, /, *, ufunc: np.ufunc) -> Expr:
    number = numbers.number(value)
    return numbers.to_int(t, numbers.ufunc_of(t, ufunc, [number]) if number.kind.family == "f" else number)


def _type(t: Tracer, value: Value, /) -> type:
    if isinstance(value, Expr):
        cls: type = value.kind.type
        return cls
    if isinstance(value, Outside):
        return type(value.object)
    if isinstance(value, Instance | Record):
        return value.owner
    if value is None or isinstance(value, tuple | str):
        return list if isinstance(value, Items) else type(value)
    if isinstance(value, View) and id(value) in t.inputs.objects:
        return type(t.inputs.objects[id(value)].object)
    raise Unsupported(f"it asks for the class of {describe(value)}")


def _isinstance(t: Tracer, value: Value, classes: Value, /) -> Expr:
    return const(numbers.on_host(issubclass, _type(t, value), t.constant(classes, "a class")))


def _is_complex(t: Tracer, x: Value) -> Expr:
    return const(arrays.kind_of_operand(arrays.operand(t, x)).family == "c")


def _math(t: Tracer, *arguments: Value, function: Any) -> Expr:
    return numbers.math_function(t, function, [_scalar(t, each) for each in arguments])


def _log(t: Tracer, value: Value, base: Value = None, /) -> Expr:
    found = _math(t, value, function=math.log)
    return found if base is None else numbers.operate(t, operator.truediv, found, _log(t, base))


def _complex_math(t: Tracer, value: Value, /, *, function: Any) -> Expr:
    operand = t.pin(_complex(t, value))
    result = numbers.device_call(t, function, FLOAT if function is cmath.phase else COMPLEX, operand)
    return numbers.require_finite(t, result, function, [operand])


def _bool(t: Tracer, value: Value = ZERO, /) -> Expr:
    return numbers.truth(_scalar(t, value))


def _any(t: Tracer, values: Value, /, *, function: Any) -> Expr:
    if not isinstance(values, View) or values.ndim != 1:
        raise Unsupported(f"it tests the items of {describe(values)}")
    return call(retag, BOOL, t.call(function, values))


def scalar_type(t: Tracer, value: Value = ZERO, /, *, cls: Any) -> Value:
    """`np.float32(value)` and the like."""
    dtype = t.limited(cls)
    if not isinstance(value, Expr):
        return arrays.as_array(t, value, dtype)
    if type(value) is Const:
        return const(numbers.on_host(dtype.type, value.head))
    return call(cast, Kind(dtype), numbers.coerced(t, value, dtype))


_MATH = """acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh degrees erf erfc exp exp2 expm1
fabs fmod gamma hypot isfinite isinf isnan lgamma log10 log1p log2 pow radians remainder sin sinh sqrt
tan tanh"""
_COMPLEX_MATH = "cos cosh exp log phase sin sinh sqrt tan tanh"

MEANINGS: dict[Any, Any] = {
    len: _len,
    int: lambda t, value=ZERO, /: numbers.to_int(t, _scalar(t, value)),
    float: _float,
    complex: _complex,
    bool: _bool,
    min: functools.partial(_extreme, function=min),
    max: functools.partial(_extreme, function=max),
    any: functools.partial(_any, function=np.any),
    all: functools.partial(_any, function=np.all),
    sum: _sum,
    pow: lambda t, base, exponent, /: operate(t, operator.pow, base, exponent),
    divmod: lambda t, a, b, /: (operate(t, operator.floordiv, a, b), operate(t, operator.mod, a, b)),
    round: functools.partial(_rounded, ufunc=np.rint),
    math.floor: functools.partial(_rounded, ufunc=np.floor),
    math.ceil: functools.partial(_rounded, ufunc=np.ceil),
    math.trunc: functools.partial(_rounded, ufunc=np.trunc),
    math.log: _log,
    isinstance: _isinstance,
    type: _type,
    np.iscomplexobj: _is_complex,
    np.isrealobj: lambda t, x: negated(_is_complex(t, x)),
    slice: lambda t, *ends: numbers.on_host(slice, *ends),
    tuple: lambda t, items=(), /: tuple(iteration.unpacked(t, items)),
    list: lambda t, items=(), /: Items(iteration.unpacked(t, items)),
    **{
        function: lambda t, *operands, function=function: operate(t, function, *operands)
        for function in numbers.UFUNCS
    },
    **{getattr(math, name): functools.partial(_math, function=getattr(math, name)) for name in _MATH.split()},
    **{
        getattr(cmath, name): functools.partial(_complex_math, function=getattr(cmath, name))
        for name in _COMPLEX_MATH.split()
    },
}
