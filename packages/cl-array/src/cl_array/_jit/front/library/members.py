"""The attributes and methods of arrays and numbers."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from cl_array._jit.front import arrays, by_type, indexing, numbers
from cl_array._jit.front.library import elementwise, shaping, windows
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import (
    Flat,
    Masked,
    Method,
    Mixed,
    Unsupported,
    Value,
    describe,
    require_packed,
)
from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import ZERO, Expr, call, cast, const, product
from cl_array._jit.ir.kinds import Kind

_AS_FUNCTIONS = frozenset(
    """all any argmax argmin argsort astype clip cumprod cumsum diagonal dot max mean min nonzero prod ravel
    repeat round searchsorted squeeze std sum swapaxes take trace var""".split()  # noqa: SIM905
)


def _one_or_many(values: tuple[Value, ...]) -> Value:
    return values[0] if len(values) == 1 else values


def _copy(t: Tracer, a: Value, order: Value = "C") -> Value:
    if isinstance(a, Masked):
        return Masked(a.mask, arrays.copy(t, a.data))
    return a if isinstance(a, Expr) else t.call(np.copy, a, order)


def _item(t: Tracer, a: Value) -> Expr:
    if isinstance(a, View) and t.facts.equal(a.size, const(1)):
        a = indexing.read(t, a, (ZERO,) * a.ndim)
    kind = numbers.number(a).kind
    return (
        numbers.to_int(t, a)
        if kind.family == "i"
        else call(cast, Kind(np.dtype(Kind(kind.dtype, True).type), True), a)
    )


def _conjugate(t: Tracer, a: Value) -> Value:
    kind = arrays.kind_of_operand(a)
    if kind.family != "c":
        return a
    found = arrays.ufunc_of(t, np.conjugate, [a])
    return call(cast, kind, found) if kind.weak else found


def _fill(t: Tracer, a: Value, value: Value) -> None:
    indexing.write(t, arrays.as_array(t, a), ..., numbers.number(value))


def _sort(t: Tracer, a: Value) -> None:
    indexing.write(t, arrays.as_array(t, a), ..., windows.sort(t, a))


_METHODS: dict[str, Any] = {
    "reshape": lambda t, a, *shape: shaping.reshape(t, a, _one_or_many(shape)),
    "transpose": lambda t, a, *axes: shaping.transpose(t, a, _one_or_many(axes) if axes else None),
    "flatten": lambda t, a: shaping.flatten(t, arrays.as_array(t, a)),
    "copy": _copy,
    "item": _item,
    "conj": _conjugate,
    "conjugate": _conjugate,
    "fill": _fill,
    "sort": _sort,
}


def _call_method(name: str, t: Tracer, owner: Expr, /, *arguments: Value, **keywords: Value) -> Value:
    return t.call(member(t, owner, name), *arguments, **keywords)


def member(t: Tracer, owner: Expr | Mixed | View | Masked, name: str) -> Value:
    """`owner.name`."""
    if isinstance(owner, Mixed):
        if name in _METHODS or name in _AS_FUNCTIONS:
            return Method(functools.partial(_call_method, name), owner, native=True)
        return by_type.resolved(t, lambda each: member(t, each, name), owner)
    kind = arrays.kind_of_operand(owner)
    if isinstance(owner, Expr) and not hasattr(kind.type, name):
        raise Unsupported(f"it uses `{name}` of {describe(owner)}")
    if name in ("real", "imag"):
        return elementwise.part(t, owner, is_real=name == "real")
    if name in _METHODS:
        return Method(_METHODS[name], owner, native=True)
    if name in _AS_FUNCTIONS:
        return Method(getattr(np, name), owner)
    if name in ("dtype", "itemsize"):
        return kind.dtype if name == "dtype" else const(kind.dtype.itemsize)
    if name not in ("shape", "size", "ndim"):
        require_packed(owner)
    if name == "flat" and isinstance(owner, View):
        return Flat(shaping.ravel(t, owner))
    if name == "T":
        assert not isinstance(owner, Masked)
        return owner if isinstance(owner, Expr) else shaping.transpose(t, owner)
    if name not in ("shape", "size", "ndim"):
        raise Unsupported(f"it uses `{name}` of {describe(owner)}", library=True)
    if isinstance(owner, Masked):
        shape = (t.call(len, owner), *owner.data.shape[owner.mask.ndim :])
    else:
        shape = owner.shape if isinstance(owner, View) else ()
    return {"shape": shape, "size": product(shape), "ndim": const(len(shape))}[name]
