"""Whole-array operations: making arrays, broadcasting, element-wise functions and assignment.

Every operation gives a new buffer, as in NumPy, so aliasing and order are NumPy's. Fusion removes most.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cl_array._jit.front import numbers, overlaps
from cl_array._jit.front.tracer import COSTLY, Tracer
from cl_array._jit.front.values import (
    Masked,
    NeedsPacking,
    Outside,
    Range,
    Unsupported,
    Value,
    describe,
    require_packed,
)
from cl_array._jit.ir.arrays import AXES, View, whole
from cl_array._jit.ir.expressions import (
    ONE,
    TRUE,
    ZERO,
    Buffer,
    Call,
    Checked,
    Const,
    Expr,
    Load,
    call,
    compare,
    const,
    counter,
    either,
    magnitude,
    nodes,
    rewrite,
    select,
    substitute,
)
from cl_array._jit.ir.kinds import INT, NUMBER_DTYPES, DType, Kind
from cl_array._jit.ir.statements import Allocate, Map, Store

Shape = tuple[Expr, ...]
Element = Callable[[Sequence[Expr]], Expr]
"""The value at a position."""


def allocate(t: Tracer, shape: Sequence[Expr], dtype: DType, order: Sequence[int] | None = None) -> View:
    """A new, uninitialised array whose axes lie in memory in some order."""
    view = _new(shape, dtype, order)
    t.emit(Allocate(t.origin, view.buffer))
    return view


def _new(shape: Sequence[Expr], dtype: DType, order: Sequence[int] | None) -> View:
    if len(shape) > len(AXES) or dtype not in NUMBER_DTYPES:
        raise Unsupported(f"it makes a {len(shape)}-d array of {dtype}")
    order = range(len(shape)) if order is None else order
    view = whole(Buffer(dtype, tuple(shape[axis] for axis in order)))
    return view.transposed([order.index(axis) for axis in range(len(shape))])


def positions(shape: Sequence[Expr]) -> list[Expr]:
    """A new counter for each axis, but zero for an axis of one element."""
    return [ZERO if extent is ONE else counter(limit=magnitude(extent)) for extent in shape]


def emit_map(
    t: Tracer, target: View, value: Element, condition: Element | None = None, **options: Any
) -> Map:
    """Write every element of a view."""
    t.spend(COSTLY)
    position = positions(target.shape)
    moving = [axis for axis in target.order if position[axis] is not ZERO]
    counters: Any = tuple(position[axis] for axis in moving)
    statement = Map(
        t.origin,
        target.buffer,
        target.place(position),
        value(position),
        counters,
        tuple(target.shape[axis] for axis in moving),
        TRUE if condition is None else condition(position),
        **options,
    )
    t.emit(statement)
    return statement


def define(
    t: Tracer,
    shape: Sequence[Expr],
    dtype: DType,
    value: Element,
    order: Sequence[int] | None = None,
    **options: Any,
) -> View:
    """A new array with the given elements."""
    view = _new(shape, dtype, order)
    made = emit_map(t, view, lambda position: numbers.as_type(value(position), dtype), fresh=True, **options)
    t.available[view.buffer] = made, made.value.buffers | {view.buffer}
    return view


def result(t: Tracer, shape: Sequence[Expr], dtype: DType, value: Element, order: Any = None) -> Value:
    """A new array, or a scalar where NumPy gives one, for the shape `()`."""
    return define(t, shape, dtype, value, order) if shape else t.pin(numbers.as_type(value(()), dtype))


def copy(t: Tracer, view: View, dtype: DType | None = None, order: Sequence[int] | None = None) -> View:
    """The same elements in new memory."""
    return define(t, view.shape, view.dtype if dtype is None else dtype, view.at, order)


def stand_in(t: Tracer, made: View, source: View) -> View:
    """Record that a copy stands for a view of `source`. Whatever could tell them apart is refused."""
    t.stand_ins[made.buffer] = t.stand_ins.get(source.buffer, source.buffer)
    return made


def formula(t: Tracer, value: Expr, depth: int = 4) -> Expr:
    """A value with the new arrays that it reads replaced by their definitions, where those still hold."""

    def rule(node: Expr) -> Expr | None:
        if (
            type(node) is not Load
            or node.head not in t.available
            or len(node.operands) != len(node.head.shape)
        ):
            return None
        made = t.available[node.head][0]
        pairs = zip(made.indices, node.operands, strict=True)
        return formula(
            t, substitute(made.value, {axis: at for axis, at in pairs if axis is not ZERO}), depth - 1
        )

    return rewrite(value, rule) if depth else value


def sequence(t: Tracer, value: Value) -> tuple[Value, ...] | None:
    """The items of a tuple or list, or None for anything else."""
    if isinstance(value, Outside) and type(value.object) is list:
        return tuple(t.inputs.items(value))
    return value if isinstance(value, tuple) else None


def as_array(t: Tracer, value: Value, dtype: DType | None = None) -> View:
    """`np.asarray(value, dtype)`."""
    if isinstance(value, Range) and value.step is ONE and t.facts.holds(value.stop - value.start - 1):
        fits = dtype is None or dtype.kind in "fc" or dtype == np.int64  # NumPy checks the items for others.
        value = t.call(np.arange, value.start, value.stop) if fits else value
    if isinstance(value, View):
        return value if dtype is None or dtype == value.dtype else copy(t, value, dtype, value.order)
    leaves: list[tuple[tuple[int, ...], Value]] = []

    def shape_of(part: Value, place: tuple[int, ...]) -> Shape:
        if (items := sequence(t, part)) is None:
            require_packed(part)
            if not isinstance(part, View | Expr):
                raise Unsupported(f"an array is made from {describe(part)}", library=True)
            leaves.append((place, part))
            return part.shape if isinstance(part, View) else ()
        first, *others = [shape_of(each, (*place, index)) for index, each in enumerate(items)] or [()]
        if not all(len(each) == len(first) and all(map(t.facts.equal, first, each)) for each in others):
            raise Unsupported("an array is made from parts whose shapes may differ")
        return (const(len(items)), *first)

    try:
        shape = shape_of(value, ())
    except Unsupported as problem:
        problem.library |= isinstance(value, Outside)  # NumPy converts a long list as well as anything could.
        raise
    if dtype is None:
        for _, leaf in leaves:
            if type(leaf) is Const and leaf.kind == INT:
                numbers.to_int(t, leaf)
        types = [leaf.dtype if isinstance(leaf, View) else leaf.kind.dtype for _, leaf in leaves]
        dtype = t.limited(np.result_type(*types or [float]))
    made = allocate(t, shape, dtype)
    for place, leaf in leaves:
        position = [*map(const, place), *AXES[: len(shape) - len(place)]]
        if isinstance(leaf, View):
            part = made.remapped(shape[len(place) :], position)
            emit_map(t, part, lambda at, leaf=leaf: numbers.as_type(leaf.at(at), dtype))  # type: ignore[misc]
        else:
            t.emit(Store(t.origin, made.buffer, made.place(position), numbers.stored(t, leaf, dtype)))
    return made


def _cannot_broadcast(*extents: int) -> None:
    raise ValueError(
        "operands could not be broadcast together: an axis has {} and {} elements".format(*extents)
    )


def _common_extent(t: Tracer, one: Expr, other: Expr, is_target: bool, failure: Any) -> tuple[Expr, bool]:
    """The extent that two broadcast to, and whether only the run decides if one of them is stretched."""
    if one is ONE and not is_target:  # First, since an extent that only equals 1 may yet be stretched.
        return other, False
    if other is ONE or t.facts.equal(one, other):
        return (other if type(other) is Const and other is not ONE else one), False
    t.doubts.append((one, other))
    is_one = [compare(operator.eq, each, 1) for each in (one, other)]
    t.require([either(compare(operator.eq, one, other), *is_one[is_target:])], failure, one, other)
    if not is_target:
        one = t.pin(call(select, INT, is_one[0], other, one))
        t.facts = t.facts.given(compare(operator.ge, one, 0))
    return one, True


def broadcast(
    t: Tracer, views: Sequence[View], target: Shape | None = None, failure: Any = _cannot_broadcast
) -> tuple[Shape, list[View]]:
    """The shape that arrays broadcast to, or else `target`, and each of them stretched to it."""
    ndim = max(view.ndim for view in views) if target is None else len(target)
    shape = [ONE] * ndim if target is None else list(target)
    unsure = set()
    for view in views:
        for axis, extent in enumerate(view.shape, ndim - view.ndim):
            wanted = shape[axis] if axis >= 0 else ONE
            common, is_unsure = _common_extent(t, wanted, extent, target is not None, failure)
            if axis >= 0 and target is None:
                shape[axis] = common
            if is_unsure:
                unsure.add(axis)

    def along(axis: int, extent: Expr) -> Expr:
        if extent is ONE or axis < 0:
            return ZERO
        return AXES[axis] * call(min, INT, extent - 1, ONE) if axis in unsure else AXES[axis]

    stretched = [
        view.remapped(
            shape, [along(axis, extent) for axis, extent in enumerate(view.shape, ndim - view.ndim)]
        )
        for view in views
    ]
    return tuple(shape), stretched


def operand(t: Tracer, value: Value) -> Value:
    """A scalar, array or masked array, for anything that NumPy would convert to one."""
    return value if isinstance(value, Expr | View | Masked) else as_array(t, value)


def kind_of_operand(value: Value) -> Kind:
    """The type of a scalar, or of an array's elements."""
    if isinstance(value, Expr):
        return value.kind
    return Kind((value.data if isinstance(value, Masked) else value).dtype)


def _unmasked(operands: Sequence[Value], mask: View, ndim: int) -> list[Value]:
    """Operands in place of those that are selected by a mask, for a result with `ndim` axes in place."""
    for each in operands:
        if isinstance(each, Masked) and (each.mask is not mask or each.data.ndim != ndim):
            require_packed(each)
        if isinstance(each, View) and each.ndim > ndim - mask.ndim:
            raise NeedsPacking(mask)
    return [each.data if isinstance(each, Masked) else each for each in operands]


def _is_stretched(view: View, other: View) -> bool:
    """Whether one operand is repeated along an axis of another."""
    pairs = zip([*view.shape[::-1], *[ONE] * other.ndim], other.shape[::-1], strict=False)
    return any(own is ONE and extent is not ONE for own, extent in pairs)


def _set_aside(t: Tracer, view: View) -> View:
    """A copy of a part of a matrix. Fusion removes it, unless the result goes back into the matrix.

    For `a[:] = f(a, a[k])`, it is then the row that stays in memory, and not all of the result.
    """
    is_part = sum(extent is not ONE for extent in view.shape) < sum(n is not ONE for n in view.buffer.shape)
    if not is_part or view.buffer in t.available or any(type(node) is Call for node in nodes(view.indices)):
        return view
    return copy(t, view, None, view.order)


def elementwise(t: Tracer, operands: Sequence[Value], dtype: DType, function: Callable[..., Expr]) -> Value:
    """Apply a function, which adds no statement, to the elements of broadcast operands."""
    if masked := next((each for each in operands if isinstance(each, Masked)), None):
        plain = _unmasked(operands, masked.mask, masked.data.ndim)
        probe = function(*[each.at(AXES) if isinstance(each, View) else each for each in plain])
        if any(type(node) is Checked for node in nodes([probe])):
            require_packed(masked)  # An element that is not selected must not fail.
        return Masked(masked.mask, elementwise(t, plain, dtype, function))
    views = [each for each in operands if isinstance(each, View)]
    if not views:
        return numbers.as_type(function(*operands), dtype)
    if t.loop_depth:
        views = [_set_aside(t, v) if any(_is_stretched(v, other) for other in views) else v for v in views]
    shape, stretched = broadcast(t, views)
    remaining = iter(stretched)
    sources = [next(remaining) if isinstance(each, View) else t.pin(each) for each in operands]
    orders = {view.order for view, given in zip(stretched, views, strict=True) if given.ndim == len(shape)}

    def element(position: Sequence[Expr]) -> Expr:
        return function(*[each.at(position) if isinstance(each, View) else each for each in sources])

    return result(t, shape, dtype, element, orders.pop() if len(orders) == 1 else None)


def ufunc_of(t: Tracer, ufunc: np.ufunc, given: Sequence[Value]) -> Value:
    """A ufunc of scalars and arrays."""
    operands = [operand(t, each) for each in given]
    kinds = list(map(kind_of_operand, operands))
    *types, dtype = numbers.loop_types(t, ufunc, kinds)
    if all(isinstance(each, Expr) for each in operands):
        return numbers.ufunc_of(t, ufunc, operands)
    is_scalar = [isinstance(each, Expr) for each in operands]
    operands = [
        numbers.prepare(t, ufunc, each, types[place], place) if is_scalar[place] else each
        for place, each in enumerate(operands)
    ]

    def function(*values: Expr) -> Expr:
        converted = [
            v if is_scalar[place] else numbers.as_type(v, types[place]) for place, v in enumerate(values)
        ]
        return numbers.apply(t, ufunc, dtype, converted)

    return elementwise(t, operands, dtype, function)


def operate(t: Tracer, function: Any, operands: Sequence[Value]) -> Value:
    """One of Python's operators, with an array among its operands."""
    if function is operator.pow and type(exponent := operands[1]) is Const and exponent.kind.weak:
        family = kind_of_operand(operands[0]).family
        if exponent.head == 0.5 and family in "fc":
            return ufunc_of(t, np.sqrt, operands[:1])
        if exponent.head == 2 and exponent.kind == INT and family == "b":
            return ufunc_of(t, np.square, operands[:1])
    return ufunc_of(t, numbers.UFUNCS[function], operands)


def require_same_kind(value: Value, dtype: DType) -> None:
    """Refuse the cast that an in-place operator or `out=` would refuse."""
    if not np.can_cast(kind_of_operand(value).dtype, dtype, "same_kind"):
        raise Unsupported(f"it raises TypeError: the result cannot be cast to {dtype}")


def source_for(t: Tracer, value: Value, shape: Shape, dtype: DType) -> Element:
    """What an assignment to an array of some shape writes at each position, read before it writes any."""
    if isinstance(value, Expr):
        scalar = t.pin(numbers.stored(t, value, dtype))
        return lambda position: scalar
    source = as_array(t, value, None if isinstance(value, View) else dtype)
    return broadcast(t, [copy(t, source, dtype, source.order)], shape)[1][0].at


def _copied_in_turn(t: Tracer, target: View, value: View) -> bool:
    """Copy to a vector one element after another, if NumPy would and that could give another result."""
    if target.shape[0] is ONE or not overlaps.may_meet(target.buffer, value.buffer):
        return False
    (source,) = broadcast(t, [value], target.shape)[1]
    if (order := overlaps.order_of_copy(t, target, source)) is None:
        return False
    target, source = (each.remapped(each.shape, [order]) for each in (target, source))
    emit_map(t, target, lambda position: numbers.as_type(source.at(position), target.dtype), ordered=True)
    t.note_write(target)
    return True


def assign(t: Tracer, target: View, value: Value, mask: View | None = None) -> None:
    """`target[...] = value`, or `target[mask] = value`."""
    if mask is not None:
        (value,) = _unmasked([operand(t, value)], mask, target.ndim)
    elif target.ndim == 1 and isinstance(value, View) and value.ndim and _copied_in_turn(t, target, value):
        return
    source = source_for(t, value, target.shape, target.dtype)
    condition = None if mask is None else lambda position: numbers.truth(mask.at(position))
    emit_map(t, target, source, condition)
    t.note_write(target)
