"""Reductions and running totals."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cl_array._jit.front import arrays, numbers
from cl_array._jit.front.library import creation, shaping
from cl_array._jit.front.tracer import COSTLY, Tracer
from cl_array._jit.front.values import Masked, Unsupported, Value, require_packed
from cl_array._jit.ir.arrays import AXES, View
from cl_array._jit.ir.combiners import neutral
from cl_array._jit.ir.expressions import (
    FALSE,
    ONE,
    ZERO,
    Expr,
    Var,
    both,
    call,
    compare,
    const,
    counter,
    either,
    magnitude,
    product,
    reduction,
    retag,
    select,
    within,
)
from cl_array._jit.ir.kinds import BOOL, INT, INT64, DType, Kind
from cl_array._jit.ir.statements import Assign, Body, Loop, Store

_COMBINERS: dict[np.ufunc, Any] = {
    np.add: operator.add,
    np.multiply: operator.mul,
    np.minimum: np.minimum,
    np.maximum: np.maximum,
    np.logical_or: operator.or_,
    np.logical_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
}


def accumulator(t: Tracer, dtype: DType, is_sum: bool = False) -> DType:
    """What a sum is carried in. NumPy's pairwise sums are more accurate than a running one in their dtype."""
    if is_sum and dtype.kind in "fc" and t.device.type == "cpu":
        return t.limited(np.result_type(dtype, np.float64))
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def fold(
    t: Tracer,
    function: Any,
    shape: Sequence[Expr],
    axes: Sequence[int],
    element: arrays.Element,
    dtype: DType,
    keep: bool = False,
) -> Value:
    """Combine the elements of a shape along some axes, which are given from the slowest to the fastest."""
    kept = [axis for axis in range(len(shape)) if keep or axis not in axes]

    def reduced(position: Sequence[Expr]) -> Expr:
        inner = dict(zip(axes, arrays.positions([shape[axis] for axis in axes]), strict=True))
        at = dict(zip(kept, position, strict=True)) | inner
        moving: Any = [axis for axis in axes if inner[axis] is not ZERO]
        value = element([at[axis] for axis in range(len(shape))])
        counters: Any = [inner[axis] for axis in moving]
        return reduction(function, counters, [shape[axis] for axis in moving], value)

    return arrays.result(t, [ONE if axis in axes else shape[axis] for axis in kept], dtype, reduced)


class _Source:
    """The operand of a reduction, and its axes."""

    def __init__(self, t: Tracer, a: Value, axis: Value, keepdims: Value) -> None:
        self.t, self.keep = t, bool(t.constant(keepdims, "keepdims"))
        self.mask = a.mask if isinstance(a, Masked) else None
        self.view = view = a.data if isinstance(a, Masked) else arrays.as_array(t, a)
        axes = shaping.axes_of(t, axis, view.ndim - (self.mask.ndim - 1 if self.mask else 0))
        if self.mask:
            if 0 not in axes or self.keep:
                require_packed(a)
            axes = (*range(self.mask.ndim), *(each + self.mask.ndim - 1 for each in axes if each))
        self.axes = [each for each in view.order if each in axes]

    def is_pairwise(self) -> bool:
        """Whether NumPy may sum in pairs. It does so only along the axis that is fastest in memory."""
        view = self.view
        moving = [axis for axis in view.order if view.shape[axis] is not ONE]
        if self.mask or not view.buffer.dense or len(view.indices) != len(view.buffer.shape) or not moving:
            return True
        return moving[-1] in self.axes or not self.t.facts.holds(view.shape[moving[-1]] - 2)

    def count(self) -> Expr:
        """How many elements go into each result."""
        inner = [axis for axis in self.axes if self.mask is None or axis >= self.mask.ndim]
        count = product(self.view.shape[axis] for axis in inner)
        return count * numbers.to_int(self.t, count_nonzero(self.t, self.mask)) if self.mask else count

    def fold(
        self, function: Any, carrier: DType, dtype: DType, element: arrays.Element | None = None
    ) -> Value:
        def value(position: Sequence[Expr]) -> Expr:
            found = numbers.as_type((element or self.view.at)(position), carrier)
            if self.mask is None:
                return found
            return call(
                select,
                found.kind,
                numbers.truth(self.mask.at(position)),
                found,
                neutral(function, found.kind),
            )

        return fold(self.t, function, self.view.shape, self.axes, value, dtype, self.keep)

    def require_elements(self, message: str) -> None:
        def failure() -> None:
            raise ValueError(message)

        extents = [self.count()] if self.mask else [self.view.shape[axis] for axis in self.axes]
        self.t.require([compare(operator.gt, extent, 0) for extent in extents], failure)

    def spread(self, value: Value) -> arrays.Element:
        """The result of a reduction like this one, at each position of the operand."""
        kept = [axis for axis in range(self.view.ndim) if self.keep or axis not in self.axes]
        if isinstance(value, Expr):
            return lambda position: value
        return lambda position: value.at([ZERO if axis in self.axes else position[axis] for axis in kept])


def _result_dtype(t: Tracer, function: Callable[..., Any], source: _Source, dtype: Value = None) -> DType:
    options = {} if dtype is None else {"dtype": creation.dtype_of(t, dtype)}
    return t.limited(numbers.on_host(function, np.ones(1, source.view.dtype), **options).dtype)


def ufunc_reduce(
    t: Tracer, a: Value, axis: Value = ZERO, dtype: Value = None, *, keepdims: Value = FALSE, ufunc: np.ufunc
) -> Value:
    """`ufunc.reduce`."""
    source = _Source(t, a, axis, keepdims)
    wanted = _result_dtype(t, ufunc.reduce, source, dtype)
    if source.view.dtype.kind in "fc" and wanted.kind == "u":
        raise Unsupported("it reduces floats in an unsigned type", library=True)
    if ufunc not in _COMBINERS or (ufunc.identity is None and wanted.kind == "c"):
        raise Unsupported(f"it reduces with {ufunc.__name__}", library=True)
    function = _COMBINERS[ufunc]
    if wanted.kind == "b" and ufunc in (np.add, np.multiply, np.maximum, np.minimum):
        function = operator.or_ if ufunc in (np.add, np.maximum) else operator.and_
    if ufunc.identity is None:
        source.require_elements(
            f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        )
    carrier = accumulator(t, wanted, ufunc is np.add and source.is_pairwise())
    return source.fold(
        function, carrier, wanted, lambda position: numbers.as_type(source.view.at(position), wanted)
    )


def _reducer(ufunc: np.ufunc) -> Callable[..., Value]:
    def typed(
        t: Tracer, a: Value, axis: Value = None, dtype: Value = None, *, keepdims: Value = FALSE
    ) -> Value:
        return ufunc_reduce(t, a, axis, dtype, keepdims=keepdims, ufunc=ufunc)

    def plain(t: Tracer, a: Value, axis: Value = None, *, keepdims: Value = FALSE) -> Value:
        return typed(t, a, axis, keepdims=keepdims)

    return typed if ufunc in (np.add, np.multiply) else plain


def count_nonzero(t: Tracer, a: Value, axis: Value = None, *, keepdims: Value = FALSE) -> Value:
    """`np.count_nonzero`."""
    source = _Source(t, a, axis, keepdims)
    return source.fold(operator.add, INT64.dtype, INT64.dtype, lambda at: numbers.truth(source.view.at(at)))


def _averaged(t: Tracer, sums: Value, count: Expr, dtype: DType) -> Value:
    def divide(value: Expr) -> Expr:
        return call(operator.truediv, value.kind, value, numbers.as_type(count, value.kind.dtype))

    return arrays.elementwise(t, [sums], dtype, divide)


def _mean(t: Tracer, a: Value, axis: Value = None, dtype: Value = None, *, keepdims: Value = FALSE) -> Value:
    source = _Source(t, a, axis, keepdims)
    if (wanted := _result_dtype(t, np.mean, source, dtype)).kind not in "fc":
        raise Unsupported("it takes a mean in integers", library=True)
    carrier = accumulator(t, wanted, True)
    return _averaged(t, source.fold(operator.add, carrier, carrier), source.count(), wanted)


def _average(t: Tracer, a: Value, axis: Value = None, *, keepdims: Value = FALSE) -> Value:
    """`np.average` without weights."""
    view = arrays.as_array(t, a)
    if not t.facts.holds(*(extent - 1 for extent in view.shape)):
        raise Unsupported("it takes the average of an array that may be empty", library=True)
    return _mean(t, view, axis, keepdims=keepdims)


def _squared(value: Expr) -> Expr:
    size = value if value.kind.family != "c" else call(abs, Kind(np.finfo(value.kind.dtype).dtype), value)
    return call(operator.mul, size.kind, size, size)


def _var(t: Tracer, a: Value, axis: Value = None, *, ddof: Value = ZERO, keepdims: Value = FALSE) -> Value:
    source = _Source(t, a, axis, keepdims)
    wanted, centred = _result_dtype(t, np.var, source), _result_dtype(t, np.mean, source)
    centre, carrier = source.spread(_mean(t, a, axis, keepdims=keepdims)), accumulator(t, wanted, True)

    def deviation(at: Sequence[Expr]) -> Expr:
        return _squared(
            call(operator.sub, Kind(centred), numbers.as_type(source.view.at(at), centred), centre(at))
        )

    count = t.facts.greatest(source.count() - numbers.as_integer(t, ddof), ZERO)
    return _averaged(t, source.fold(operator.add, carrier, carrier, deviation), count, wanted)


def _std(t: Tracer, a: Value, axis: Value = None, *, ddof: Value = ZERO, keepdims: Value = FALSE) -> Value:
    return arrays.ufunc_of(t, np.sqrt, [_var(t, a, axis, ddof=ddof, keepdims=keepdims)])


def _position(t: Tracer, a: Value, axis: Value = None, *, keepdims: Value = FALSE, ufunc: np.ufunc) -> Value:
    """The first position of the extreme, or of a NaN."""
    view = arrays.as_array(t, a)
    if isinstance(axis, tuple):
        raise Unsupported("it raises TypeError: the axis is a tuple")
    source = _Source(t, view, axis, keepdims)
    source.require_elements(f"attempt to get arg{ufunc.__name__[:3]} of an empty sequence")
    extreme = source.spread(ufunc_reduce(t, view, axis, keepdims=keepdims, ufunc=ufunc))

    def candidate(at: Sequence[Expr]) -> Expr:
        value, place = view.at(at), ZERO
        for each in sorted(source.axes):
            place = place * view.shape[each] + at[each]
        tests = [call(operator.eq, Kind(BOOL.dtype), value, extreme(at))]
        tests += [call(operator.ne, Kind(BOOL.dtype), value, value)] * (view.dtype.kind == "f")
        is_it = either(*map(numbers.truth, tests))
        return call(select, INT64, is_it, call(retag, INT64, place), call(retag, INT64, source.count() - 1))

    found = source.fold(np.minimum, INT64.dtype, INT64.dtype, candidate)
    return _bounded(t, found, source.count()) if isinstance(found, Expr) else found


def _bounded(t: Tracer, place: Expr, count: Expr) -> Expr:
    index = call(within, INT, numbers.to_int(t, place), const(magnitude(count)))
    t.facts = t.facts.given(both(compare(operator.ge, index, 0), compare(operator.lt, index, count)))
    return call(retag, INT64, index)


def _norm(t: Tracer, x: Value, ord: Value = None, axis: Value = None, keepdims: Value = FALSE) -> Value:
    view, order = arrays.as_array(t, x), t.constant(ord, "the order of a norm")
    view = view if view.dtype.kind in "fc" else arrays.as_array(t, view, t.limited(float))
    source = _Source(t, view, axis, keepdims)
    wanted = np.finfo(view.dtype).dtype
    if order is None or (order, len(source.axes)) in ((2, 1), ("fro", 2)):
        if axis is None or len(source.axes) <= 2:
            carrier = accumulator(t, wanted, True)
            return arrays.ufunc_of(
                t, np.sqrt, [source.fold(operator.add, carrier, wanted, lambda at: _squared(view.at(at)))]
            )
    elif len(source.axes) == 1 and order in (1, np.inf):
        sizes = arrays.ufunc_of(t, np.absolute, [view])
        if order == 1 or t.facts.holds(source.count() - 1):
            return ufunc_reduce(t, sizes, axis, keepdims=keepdims, ufunc=np.add if order == 1 else np.maximum)
    raise Unsupported("this norm is left to NumPy", library=True)


def _along_lines(t: Tracer, view: View, along: int, function: Any, dtype: DType) -> View:
    """A running total for each position on the other axes."""
    made, total, origin = arrays.allocate(t, view.shape, dtype), Var(Kind(dtype)), t.origin
    at = [counter(limit=magnitude(extent)) for extent in view.shape]
    first = neutral(function, total.kind)
    if function is operator.add and dtype.kind in "fc":
        first = const(-first.head)  # Adding -0.0 changes no float.
    steps: Body = [
        Assign(origin, total, call(function, total.kind, total, numbers.as_type(view.at(at), dtype))),
        Store(origin, made.buffer, made.place(at), total),
    ]
    # NumPy rounds float16 at each step, which changes the sum too much for another order to pass for it.
    options: dict[str, Any] = {"carried": (total,), "is_running": dtype != np.float16, "in_library": True}
    body = [
        Assign(origin, total, first),
        Loop(origin, at[along], ZERO, view.shape[along], ONE, steps, **options),
    ]
    for axis in reversed([each for each in view.order if each != along]):
        body = [Loop(origin, at[axis], ZERO, view.shape[axis], ONE, body, independent=True, in_library=True)]
    t.spend(2 * COSTLY)
    for statement in body:
        t.emit(statement)
    return made


def _running(t: Tracer, a: Value, axis: Value = None, *, function: Any) -> View:
    view = shaping.ravel(t, a) if axis is None else arrays.as_array(t, a)
    along = shaping.axis_of(t, ZERO if axis is None else axis, view.ndim)
    dtype = t.limited(np.cumsum(np.ones(1, view.dtype)).dtype)
    has_neutral = dtype.kind != "c" or function is operator.add  # A complex infinity times 1 has a NaN in it.
    if has_neutral and (t.device.type != "cpu" or along == view.order[-1]):
        return _along_lines(t, view, along, function, dtype)
    made = arrays.copy(t, view, dtype)
    index, extent, rest = counter(limit=magnitude(view.shape[along])), view.shape[along], [*view.shape]
    del rest[along]

    def layer(place: Expr) -> View:
        return made.remapped(rest, [*AXES[:along], place, *AXES[along : len(rest)]])

    loop = Loop(t.origin, index, ONE, extent, ONE, [])
    with t.into(loop.body, t.facts):
        arrays.emit_map(
            t,
            layer(index),
            lambda at: call(function, Kind(made.dtype), layer(index - 1).at(at), layer(index).at(at)),
        )
        t.note_write(made)
    t.emit(loop)
    return made


def ufunc_accumulate(t: Tracer, array: Value, axis: Value = ZERO, *, ufunc: np.ufunc) -> View:
    """`ufunc.accumulate`."""
    view = arrays.as_array(t, array)
    is_kept = view.dtype.kind == "f" or view.dtype == np.int64  # NumPy widens other integers for some ufuncs.
    if axis is None or not is_kept or ufunc not in (np.add, np.multiply, np.minimum, np.maximum):
        raise Unsupported("this use of accumulate is left to NumPy", library=True)
    return _running(t, view, axis, function=_COMBINERS[ufunc])


def _ptp(t: Tracer, a: Value, axis: Value = None) -> Value:
    return arrays.ufunc_of(
        t, np.subtract, [ufunc_reduce(t, a, axis, ufunc=each) for each in (np.maximum, np.minimum)]
    )


MEANINGS: dict[Any, Any] = {
    np.sum: _reducer(np.add),
    np.prod: _reducer(np.multiply),
    **dict.fromkeys((np.max, np.amax), _reducer(np.maximum)),
    **dict.fromkeys((np.min, np.amin), _reducer(np.minimum)),
    np.any: _reducer(np.logical_or),
    np.all: _reducer(np.logical_and),
    np.count_nonzero: count_nonzero,
    np.mean: _mean,
    np.average: _average,
    np.var: _var,
    np.std: _std,
    np.ptp: _ptp,
    np.argmax: functools.partial(_position, ufunc=np.maximum),
    np.argmin: functools.partial(_position, ufunc=np.minimum),
    np.linalg.norm: _norm,
    np.trace: lambda t, a, offset=ZERO: ufunc_reduce(t, shaping.diagonal(t, a, offset), ufunc=np.add),
    np.cumsum: functools.partial(_running, function=operator.add),
    np.cumprod: functools.partial(_running, function=operator.mul),
}
