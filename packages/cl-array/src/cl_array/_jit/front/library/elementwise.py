"""Ufuncs with their options and methods, and the other element-wise functions."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from cl_array._jit.front import arrays, indexing, numbers
from cl_array._jit.front.library import creation
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Unsupported, Value, require_packed
from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import TRUE, ZERO, Expr, call, const, retag, select
from cl_array._jit.ir.kinds import BOOL, INT, DType, Kind, integer_range

_WHERE_WRAPS = np.lib.NumpyVersion(np.__version__) < "2.5.0"
"""Whether `np.where` wraps a Python int that the result's dtype cannot hold, rather than raise."""


def deliver(t: Tracer, value: Value, out: Value) -> Value:
    """A function's result, written into `out` if that is given."""
    if out is None:
        return value
    require_packed(value, out)
    if not isinstance(out, View) or getattr(value, "ndim", 0) > out.ndim:
        raise Unsupported("`out` is not an array of the result's shape", library=True)
    arrays.require_same_kind(value, out.dtype)
    arrays.assign(t, out, numbers.as_type(value, out.dtype) if isinstance(value, Expr) else value)
    return out


def ufunc_call(t: Tracer, *operands: Value, ufunc: np.ufunc, out: Value = None, where: Value = TRUE) -> Value:
    """Call a ufunc."""
    if len(operands) == ufunc.nin + 1 and out is None:
        *inputs, out = operands
        operands = tuple(inputs)
    out = out[0] if type(out) is tuple and len(out) == 1 else out
    if where is TRUE:
        return deliver(t, arrays.ufunc_of(t, ufunc, operands), out)
    mask = arrays.operand(t, where)
    # An integer power could fail for an element that the mask leaves out.
    if not isinstance(out, View) or arrays.kind_of_operand(mask).family != "b" or ufunc is np.power:
        raise Unsupported("this use of `where` is left to NumPy", library=True)
    value = arrays.as_array(t, arrays.ufunc_of(t, ufunc, operands))
    arrays.require_same_kind(value, out.dtype)
    return deliver(t, _where(t, mask, arrays.as_array(t, value, out.dtype), out), out)


def ufunc_outer(t: Tracer, a: Value, b: Value, /, *, ufunc: np.ufunc) -> Value:
    """`ufunc.outer`."""
    left, right = arrays.as_array(t, a), arrays.as_array(t, b)
    return arrays.ufunc_of(t, ufunc, [indexing.read(t, left, (..., *[None] * right.ndim)), right])


def _common_dtype(t: Tracer, values: list[Value]) -> DType:
    kinds = list(map(arrays.kind_of_operand, values))
    return t.limited(np.result_type(*[kind.type() if kind.weak else kind.dtype for kind in kinds]))


def _where(t: Tracer, condition: Value, /, *choices: Value) -> Value:
    if len(choices) != 2:
        return t.call(np.nonzero, condition, *choices)
    test, *sides = (arrays.operand(t, each) for each in (condition, *choices))
    dtype = _common_dtype(t, sides)

    def function(flag: Expr, chosen: Expr, other: Expr) -> Expr:
        return call(
            select, Kind(dtype), numbers.truth(flag), *[numbers.as_type(e, dtype) for e in (chosen, other)]
        )

    for place, side in enumerate(sides):
        if isinstance(side, Expr) and side.kind == INT:
            sides[place] = numbers.to_int(t, side) if _WHERE_WRAPS else numbers.coerced(t, side, dtype)
    found = arrays.elementwise(t, [test, *sides], dtype, function)
    return arrays.as_array(t, found) if isinstance(found, Expr) else found


def _clip(
    t: Tracer, a: Value, a_min: Value = None, a_max: Value = None, out: Value = None, **ends: Value
) -> Value:
    low, high = ends.pop("min", a_min), ends.pop("max", a_max)
    if ends or (low is None and high is None):
        raise Unsupported("this use of clip is left to NumPy", library=True)
    value = arrays.operand(t, a)
    if isinstance(value, Expr):
        value = numbers.as_type(value, t.limited(value.kind.dtype))
    if (
        kind := arrays.kind_of_operand(value)
    ).family == "i":  # NumPy ignores a bound that the dtype cannot hold.
        least, most = map(const, integer_range(kind.dtype))
        is_narrow = kind.dtype.itemsize < 8
        low = call(max, INT, low, least) if is_narrow and getattr(low, "kind", None) == INT else low
        high = call(min, INT, high, most) if is_narrow and getattr(high, "kind", None) == INT else high
    kinds = [
        arrays.kind_of_operand(arrays.operand(t, each)) for each in (value, low, high) if each is not None
    ]
    for ufunc, bound in ((np.maximum, low), (np.minimum, high)):
        value = value if bound is None else arrays.ufunc_of(t, ufunc, [value, bound])
    at_once = np.result_type(*[each.type() if each.weak else each.dtype for each in kinds])
    if t.limited(at_once) != t.limited(arrays.kind_of_operand(value).dtype):
        raise Unsupported("the three types of a clip promote otherwise than in pairs", library=True)
    return deliver(t, value, out)


def part(t: Tracer, val: Value, *, is_real: bool) -> Value:
    """The real or the imaginary part."""
    value = arrays.operand(t, val)
    kind = arrays.kind_of_operand(value)
    if kind.family != "c":
        if is_real:
            return call(retag, INT, value) if kind == BOOL else value
        if not isinstance(value, Expr):
            raise Unsupported("it takes the imaginary part of real numbers", library=True)
        return const(kind.type(0).imag)
    if isinstance(value, Expr):
        return numbers.part(value, is_real)
    made = arrays.elementwise(
        t, [value], np.finfo(kind.dtype).dtype, lambda each: numbers.part(each, is_real)
    )
    return arrays.stand_in(t, made, value) if isinstance(made, View) else made


def astype(t: Tracer, a: Value, dtype: Value, *, copy: Value = TRUE) -> Value:
    """`a.astype(dtype)`."""
    wanted = creation.dtype_of(t, dtype)
    if isinstance(a, View):
        return (
            arrays.copy(t, a, wanted, a.order) if t.constant(copy, "copy") else arrays.as_array(t, a, wanted)
        )
    return arrays.elementwise(t, [a], wanted, lambda element: element)


def _round(t: Tracer, a: Value, decimals: Value = ZERO) -> Value:
    value, places = arrays.operand(t, a), t.constant(decimals, "the number of decimals")
    if arrays.kind_of_operand(value).family != "f" or not 0 <= places <= 22:
        raise Unsupported("this use of round is left to NumPy", library=True)
    if not places:
        return arrays.ufunc_of(t, np.rint, [value])
    scale = const(10.0**places)
    scaled = arrays.ufunc_of(t, np.rint, [arrays.ufunc_of(t, np.multiply, [value, scale])])
    return arrays.ufunc_of(t, np.divide, [scaled, scale])


def _angle(t: Tracer, z: Value) -> Value:
    return arrays.ufunc_of(t, np.arctan2, [part(t, z, is_real=False), part(t, z, is_real=True)])


def _copyto(t: Tracer, dst: Value, src: Value) -> None:
    deliver(t, arrays.operand(t, src), dst)


def _polyval(t: Tracer, p: Value, x: Value) -> Value:
    coefficients, points = arrays.as_array(t, p), arrays.as_array(t, x)
    count = t.constant(coefficients.size, "the number of coefficients")
    if coefficients.ndim != 1 or not 0 < count <= 32:
        raise Unsupported("this use of polyval is left to NumPy", library=True)
    value = t.call(np.zeros_like, points)
    for place in range(count):
        scaled = arrays.ufunc_of(t, np.multiply, [value, points])
        value = arrays.ufunc_of(t, np.add, [scaled, indexing.read(t, coefficients, const(place))])
    return value


MEANINGS: dict[Any, Any] = {
    np.where: _where,
    np.clip: _clip,
    np.real: functools.partial(part, is_real=True),
    np.imag: functools.partial(part, is_real=False),
    np.astype: astype,
    np.round: _round,
    np.around: _round,
    np.angle: _angle,
    np.copyto: _copyto,
    np.polyval: _polyval,
}
