"""NumPy's functions that make arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from cl_array._jit.front import arrays, indexing, numbers
from cl_array._jit.front.tracer import Tracer, inexact
from cl_array._jit.front.values import Unsupported, Value
from cl_array._jit.ir.arrays import AXES, View
from cl_array._jit.ir.expressions import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Expr,
    call,
    cast,
    compare,
    const,
    magnitude,
    retag,
    select,
    within,
)
from cl_array._jit.ir.kinds import FLOAT, INT, INT64, NUMBER_DTYPES, DType, Kind, integer_range

_LARGEST = 1 << 48


def dtype_of(t: Tracer, value: Value, default: Any = float) -> DType:
    """The dtype that an argument names."""
    named = np.dtype(numbers.on_host(np.dtype, default if value is None else t.constant(value, "a dtype")))
    if named not in NUMBER_DTYPES:
        raise Unsupported(f"it makes an array of {named}")
    return t.limited(named)


def _negative() -> None:
    raise ValueError("negative dimensions are not allowed")


def _too_big() -> None:
    raise ValueError(
        "array is too big; `arr.size * arr.dtype.itemsize` is larger than the maximum possible size."
    )


def shape_of(t: Tracer, value: Value) -> tuple[Expr, ...]:
    """The shape that an argument names."""
    items = arrays.sequence(t, value)
    shape = tuple(numbers.as_integer(t, each) for each in ([value] if items is None else items))
    t.require([compare(operator.ge, extent, 0) for extent in shape], _negative)
    return tuple(extent if magnitude(extent) < _LARGEST else _limited(t, extent) for extent in shape)


def _limited(t: Tracer, extent: Expr) -> Expr:
    t.require([compare(operator.lt, extent, _LARGEST)], _too_big)
    return call(within, INT, extent, const(_LARGEST))


def order_of(t: Tracer, order: Value, ndim: int, model: View | None = None) -> Sequence[int]:
    """The order of the axes in memory."""
    letter = t.constant(order, "an order")
    if letter == "K" and model is not None and model.ndim == ndim:
        return model.order
    if letter not in ("C", "F", "K"):
        raise Unsupported(f"it asks for the order {letter!r}", library=True)
    return range(ndim)[:: -1 if letter == "F" else 1]


def _filled(t: Tracer, shape: Sequence[Expr], dtype: DType, value: Value, order: Sequence[int]) -> View:
    if value is None:
        return arrays.allocate(t, shape, dtype, order)
    if isinstance(value, Expr):
        scalar = t.pin(numbers.coerced(t, value, dtype))
        return arrays.define(t, shape, dtype, lambda position: scalar, order)
    return arrays.define(t, shape, dtype, arrays.source_for(t, value, tuple(shape), dtype), order)


def _new(t: Tracer, shape: Value, dtype: Value = None, order: Value = "C", *, value: Value) -> View:
    extents = shape_of(t, shape)
    return _filled(t, extents, dtype_of(t, dtype), value, order_of(t, order, len(extents)))


def _full(t: Tracer, shape: Value, fill_value: Value, dtype: Value = None, order: Value = "C") -> View:
    given = arrays.operand(t, fill_value)
    return _new(t, shape, dtype_of(t, dtype, arrays.kind_of_operand(given).dtype), order, value=given)


def _like(
    t: Tracer, a: Value, dtype: Value = None, order: Value = "K", *, shape: Value = None, value: Value
) -> View:
    model = arrays.as_array(t, a)
    extents = model.shape if shape is None else shape_of(t, shape)
    return _filled(
        t, extents, dtype_of(t, dtype, model.dtype), value, order_of(t, order, len(extents), model)
    )


def _full_like(t: Tracer, a: Value, fill_value: Value, dtype: Value = None, order: Value = "K") -> View:
    return _like(t, a, dtype, order, value=arrays.operand(t, fill_value))


def _eye(t: Tracer, N: Value, M: Value = None, k: Value = ZERO, dtype: Value = None) -> View:
    offset = numbers.as_integer(t, k)
    shape = shape_of(t, (N, N if M is None else M))
    return arrays.define(t, shape, dtype_of(t, dtype), lambda at: compare(operator.eq, at[0] + offset, at[1]))


def _arange(t: Tracer, start: Value, stop: Value = None, step: Value = ONE, dtype: Value = None) -> View:
    ends = [numbers.number(each) for each in ((ZERO, start, step) if stop is None else (start, stop, step))]
    dtypes = [each.kind.dtype for each in ends]
    if all(each in (np.int32, np.uint32, np.int64) for each in dtypes):
        span = t.call(range, *ends)
        for narrow in set(dtypes[:2]) - {INT64.dtype}:  # NumPy subtracts the ends in their own type.
            low, high = integer_range(narrow)
            distance = span.stop - span.start
            t.require([compare(operator.ge, distance, low), compare(operator.le, distance, high)], inexact)
        shape = shape_of(t, indexing.length(t, span.start, span.stop, span.step, span.ascending))
        wanted = dtype_of(t, dtype, int)
        if wanted.kind in "bu" or wanted.itemsize < 4:
            raise Unsupported(f"it makes a range of {wanted}", library=True)
        return arrays.define(t, shape, wanted, lambda at: call(retag, INT64, span.start + span.step * at[0]))
    if dtype_of(t, dtype) != np.float64 or not all(
        each.kind.dtype in (np.int64, np.float64) for each in ends
    ):
        raise Unsupported("it makes a range that is not of integers or float64", library=True)
    first, last, stride = (t.pin(call(cast, FLOAT, each)) for each in ends)
    steps = numbers.operate(t, operator.truediv, numbers.operate(t, operator.sub, last, first), stride)
    shape = shape_of(t, call(max, INT, numbers.to_int(t, numbers.ufunc_of(t, np.ceil, [steps])), ZERO))
    delta = t.pin(call(operator.sub, FLOAT, call(operator.add, FLOAT, first, stride), first))
    return arrays.define(t, shape, FLOAT.dtype, lambda at: _along(first, delta, at[0]))


def _along(first: Expr, delta: Expr, index: Expr) -> Expr:
    return call(operator.add, FLOAT, call(operator.mul, FLOAT, call(cast, FLOAT, index), delta), first)


def _linspace(
    t: Tracer, start: Value, stop: Value, num: Value = None, endpoint: Value = TRUE, *, dtype: Value = None
) -> View:
    ends = [numbers.number(each) for each in (start, stop)]
    wanted = dtype_of(t, dtype)
    if wanted.kind != "f" or not all(each.kind.dtype in (np.int64, np.float64) for each in ends):
        raise Unsupported("it spaces numbers that are not float64", library=True)
    (count,) = shape_of(t, const(50) if num is None else num)
    first, last = (t.pin(call(cast, FLOAT, each)) for each in ends)
    closed = bool(t.constant(endpoint, "endpoint"))
    parts = call(cast, FLOAT, call(max, INT, count - int(closed), ONE))
    delta = t.pin(call(operator.truediv, FLOAT, call(operator.sub, FLOAT, last, first), parts))

    def element(position: Sequence[Expr]) -> Expr:
        is_last = compare(operator.eq, position[0], call(max, INT, count - 1, ONE)) if closed else FALSE
        return call(select, FLOAT, is_last, last, _along(first, delta, position[0]))

    return arrays.define(t, (count,), wanted, element)


def _array(t: Tracer, object: Value, dtype: Value = None, *, copy: Value = TRUE, order: Value = "K") -> View:
    wanted = None if dtype is None else dtype_of(t, dtype)
    if isinstance(object, View) and t.constant(copy, "copy") is True:
        return arrays.copy(t, object, wanted, order_of(t, order, object.ndim, object))
    if order != "K" or t.constant(copy, "copy") is False:
        raise Unsupported("it asks for an order, or forbids a copy", library=True)
    return arrays.as_array(t, object, wanted)


def _contiguous(t: Tracer, a: Value, dtype: Value = None) -> View:
    view = arrays.as_array(t, a, None if dtype is None else dtype_of(t, dtype))
    if not view.ndim:
        raise Unsupported("it adds an axis to a 0-d array", library=True)
    return view if view.start is not None else arrays.stand_in(t, arrays.copy(t, view), view)


def _copy(t: Tracer, a: Value, order: Value = "K") -> View:
    view = arrays.as_array(t, a)
    return arrays.copy(t, view, None, order_of(t, order, view.ndim, view))


def _meshgrid(t: Tracer, *xi: Value, indexing: Value = "xy") -> tuple[View, ...]:
    lines = [arrays.as_array(t, each) for each in xi]
    if any(line.ndim != 1 for line in lines) or t.constant(indexing, "indexing") not in ("xy", "ij"):
        raise Unsupported("it makes a grid of arrays that are not 1-d", library=True)
    axes = list(range(len(lines)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = 1, 0
    shape = [lines[axis].shape[0] for axis in axes]
    return tuple(
        arrays.copy(t, line.remapped(shape, [AXES[axis]])) for line, axis in zip(lines, axes, strict=True)
    )


def _triangle(t: Tracer, m: Value, k: Value = ZERO, *, keeps: Any) -> View:
    view, offset = arrays.as_array(t, m), numbers.as_integer(t, k)
    if view.ndim < 2:
        raise Unsupported("it takes a triangle of a 1-d array", library=True)
    zero, kind = const(view.dtype.type(0)), Kind(view.dtype)
    return arrays.define(
        t,
        view.shape,
        view.dtype,
        lambda at: call(select, kind, compare(keeps, at[-1], at[-2] + offset), view.at(at), zero),
    )


def _fromfunction(t: Tracer, function: Value, shape: Value, *, dtype: Value = None) -> Value:
    extents, wanted = shape_of(t, shape), dtype_of(t, dtype)
    if wanted.kind == "b":
        raise Unsupported("it counts positions in booleans", library=True)
    grids = [arrays.define(t, extents, wanted, operator.itemgetter(axis)) for axis in range(len(extents))]
    return t.call(function, *grids)


def _grids(t: Tracer, lines: Sequence[View], is_open: bool) -> Value:
    """Vectors, each along an axis of its own: as separate arrays, or else broadcast and stacked."""
    shape = [line.shape[0] for line in lines]
    if is_open:
        return tuple(
            line.remapped([n if axis == own else ONE for axis, n in enumerate(shape)], [AXES[own]])
            for own, line in enumerate(lines)
        )

    def element(position: Sequence[Expr]) -> Expr:
        chosen = lines[-1].at(position[-1:])
        for axis, line in enumerate(lines[:-1]):
            is_it = compare(operator.eq, position[0], axis)
            chosen = call(select, chosen.kind, is_it, line.at([position[axis + 1]]), chosen)
        return chosen

    return arrays.define(t, [const(len(lines)), *shape], lines[0].dtype, element)


def grid(t: Tracer, key: Value, is_open: bool) -> Value:
    """`np.mgrid[key]`, or `np.ogrid[key]`, for slices of Python ints in steps of one."""
    parts = key if type(key) is tuple else (key,)
    lines = []
    for part in parts:
        is_plain = isinstance(part, slice) and part.step is None
        ends: Any = (part.start or ZERO, part.stop) if is_plain else (None, None)
        if any(getattr(end, "kind", None) != INT for end in ends) or not t.facts.holds(ends[1] - ends[0]):
            raise Unsupported("this grid is left to NumPy", library=True)
        lines.append(_arange(t, *ends))
    return _grids(t, lines, is_open) if parts is key else lines[0]


def _indices(t: Tracer, dimensions: Value, dtype: Value = None) -> Value:
    if not (extents := arrays.sequence(t, dimensions)):
        raise Unsupported("this grid is left to NumPy", library=True)
    return _grids(t, [_arange(t, extent, dtype=dtype) for extent in shape_of(t, extents)], False)


MEANINGS: dict[Any, Any] = {
    np.empty: functools.partial(_new, value=None),
    np.ndarray: lambda t, shape, dtype=None: _new(t, shape, dtype, value=None),
    np.zeros: functools.partial(_new, value=ZERO),
    np.ones: functools.partial(_new, value=ONE),
    np.full: _full,
    np.empty_like: functools.partial(_like, value=None),
    np.zeros_like: functools.partial(_like, value=ZERO),
    np.ones_like: functools.partial(_like, value=ONE),
    np.full_like: _full_like,
    np.eye: _eye,
    np.identity: lambda t, n, dtype=None: _eye(t, n, dtype=dtype),
    np.arange: _arange,
    np.linspace: _linspace,
    np.array: _array,
    np.asarray: lambda t, a, dtype=None: _array(t, a, dtype, copy=None),
    np.asanyarray: lambda t, a, dtype=None: _array(t, a, dtype, copy=None),
    np.ascontiguousarray: _contiguous,
    np.copy: _copy,
    np.meshgrid: _meshgrid,
    np.indices: _indices,
    np.triu: functools.partial(_triangle, keeps=operator.ge),
    np.tril: functools.partial(_triangle, keeps=operator.le),
    np.fromfunction: _fromfunction,
}
