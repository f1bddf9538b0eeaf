"""Whole-array work on shapes that only the run knows.

A work-item has no memory for such a result, so each element is computed where it is used.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from cl_compiler import _numbers
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements, lockstep, small_arrays
from cl_compiler._front.arrays.elements import ONE, ZERO
from cl_compiler._front.arrays.small_arrays import Indices, item, known_extent
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import FALSE, TRUE, integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Memory, Operand, Space, Type, Value
from cl_compiler._typing import aliasing
from cl_compiler._typing.context import Context
from cl_compiler._typing.structure import describe
from cl_compiler._typing.values import INT64, AnyArray, Array, LazyArray, List, PyValue, Scalar, as_tuple

_STEPS = 8
"""What one operation on one element counts towards the limit, with its addressing."""


def as_any_array(context: Context, value: PyValue) -> AnyArray:
    """`np.asarray(value)`, for callers that can take a lazy array."""
    return value if isinstance(value, LazyArray) else small_arrays.as_array(context, value)


def is_fixed(context: Context, shape: Indices) -> bool:
    """Whether a shape is known at compile time."""
    return all(known_extent(context, extent) is not None for extent in shape)


def unchangeable() -> Refusal:
    """The refusal of a write to a lazy array."""
    return Refusal(
        f"a kernel cannot change {LazyArray.noun}, because it is not stored",
        "Make a new one, as in `d = d * 2`, or assign it to a row of a work array and change that.",
    )


def refuse_repeating(array: AnyArray) -> None:
    """Reject a use that reads each element many times, if each read would run a loop."""
    if isinstance(array, LazyArray) and array.has_loop:
        raise Refusal(
            "this would compute a product or a reduction of run-time length again for every row or column",
            "Assign that result to a row of a work array first.",
        )


def _memories(array: AnyArray) -> frozenset[Memory]:
    if isinstance(array, Array):
        return frozenset({array.memory})
    return array.scattered | {view.memory for view in array.pointwise}


def viewed(context: Context, array: AnyArray, view: Callable[[Array], Array]) -> AnyArray:
    """Apply a function that makes a view, such as a slice or a transpose, to either kind of array."""
    if isinstance(array, Array):
        return view(array)
    # With a stride of 1 on one axis and 0 on the others, an element's offset is its index on that axis.
    nowhere, axes = Memory(Space.PRIVATE, Type.U8, ""), range(len(array.shape))
    cursors = [
        view(Array(nowhere, array.dtype, ZERO, array.shape, tuple(ONE if k == axis else ZERO for k in axes)))
        for axis in axes
    ]
    inner = array.element

    def element(at: Indices) -> PyValue:
        return inner(tuple(elements.select(context, cursor, at).offset for cursor in cursors))

    return LazyArray(array.dtype, cursors[0].shape, element, (), _memories(array), array.has_loop)


def select(context: Context, array: AnyArray, indices: Indices) -> AnyArray:
    """The view at indices of the leading axes that are known to be in range."""
    return viewed(context, array, lambda each: elements.select(context, each, indices))


def subscript(context: Context, array: LazyArray, index: PyValue) -> PyValue:
    """`array[index]`."""
    result = viewed(context, array, lambda each: elements.view(context, each, index))
    if result.shape:
        return result
    return (
        small_arrays.as_array(context, result) if elements.has_ellipsis(index) else item(context, result, ())
    )


def make(
    context: Context,
    shape: Indices,
    element: Callable[[Indices], PyValue],
    sources: Sequence[AnyArray],
    pointwise: bool = False,
) -> PyValue:
    """Like `small_arrays.build`, but the result is lazy if its shape is not known at compile time.

    `element` reads only `sources`. If `pointwise`, it reads each only at its own place, after broadcasting.
    """
    if is_fixed(context, shape):
        return small_arrays.build(context, small_arrays.fixed_shape(context, shape), element)
    context.kernel.keep_inline()  # A helper that becomes a function loses its events.
    trial: nodes.Body = []
    outer, context.kernel.on_trial = context.kernel.on_trial, True
    with context.inside(trial):
        sample = element(tuple(Value(Type.I64) for _ in shape))
    context.kernel.on_trial = outer
    if any(isinstance(statement, nodes.Require) for statement in walk.walk(trial)):
        # NumPy raises here, even for an element that is never used.
        small_arrays.for_each(context, shape, element)
    deferral = aliasing.Deferral(frozenset().union(*map(_memories, sources)), context.position)
    context.kernel.events.append(deferral)
    compute = _on_demand(context, element, sample, deferral)
    lazy = [source for source in sources if isinstance(source, LazyArray)]
    views: dict[Array, None] = {}
    scattered = deferral.memories
    if pointwise:
        for source in sources:
            views.update(dict.fromkeys(source.pointwise if isinstance(source, LazyArray) else (source,)))
        scattered = frozenset().union(*(source.scattered for source in lazy))
    has_loop = not pointwise or any(source.has_loop for source in lazy)

    def result(number: PyValue, part: Callable[[Indices], PyValue]) -> LazyArray:
        dtype = _numbers.kind_of(context, number)[0]

        def typed(at: Indices) -> PyValue:
            return _numbers.convert(context, part(at), dtype)

        return LazyArray(dtype, shape, typed, tuple(views), scattered, has_loop)

    def part(place: int, at: Indices) -> PyValue:
        return as_tuple(compute(at))[place]

    if isinstance(sample, tuple):
        return tuple(result(number, functools.partial(part, place)) for place, number in enumerate(sample))
    return result(sample, compute)


def _on_demand(
    context: Context, element: Callable[[Indices], PyValue], sample: PyValue, deferral: aliasing.Deferral
) -> Callable[[Indices], PyValue]:
    """Record each use of an element, and reuse the last one, so that `d * d` computes `d` once."""
    last: tuple[nodes.Body, Indices, PyValue] | None = None

    def compute(at: Indices) -> PyValue:
        nonlocal last
        context.kernel.events.append(aliasing.Use(deferral, context.position))
        if context.kernel.on_trial:
            return sample  # Computing it again would make a chain of operations take quadratic time.
        if last is None or last[0] is not context.body or last[1] != at:
            context.kernel.spend(_STEPS)
            outer, context.position = context.position, deferral.position
            last = context.body, at, element(at)
            context.position = outer
        return last[2]

    return compute


def _is_single(context: Context, extent: Operand) -> Operand:
    """Whether an extent is 1. Where the host can tell it is a precondition, so that strides stay constant."""
    single = context.compute(Op.EQ, extent, ONE)
    known = known_extent(context, single)
    return single if known is None else TRUE if known else FALSE


def _joint_extent(context: Context, one: Operand, other: Operand) -> Operand:
    if context.kernel.definitions.same(one, other):
        return one
    return context.compute(Op.SELECT, _is_single(context, one), other, one)


def _stretched(context: Context, array: AnyArray, shape: Indices) -> AnyArray:
    """An array, broadcast to a shape that has at least as many axes."""
    added = len(shape) - len(array.shape)
    if any(e == ONE and n != ONE for e, n in zip((*[ONE] * added, *array.shape), shape, strict=True)):
        refuse_repeating(array)
    singles: list[Operand] = []
    for extent, expected in zip(array.shape, shape[added:], strict=True):
        if context.kernel.definitions.same(extent, expected):
            singles.append(FALSE)
            continue
        singles.append(_is_single(context, extent))
        fits = context.compute(Op.OR, singles[-1], context.compute(Op.EQ, extent, expected))
        numbers = [Scalar(INT64, (each,), True) for each in (extent, expected)]
        context.require(fits, ValueError, small_arrays.BROADCAST_FAILURE.format, *numbers)

    def view(each: Array) -> Array:
        pairs = zip(singles, each.strides, strict=True)
        strides = [context.compute(Op.SELECT, single, ZERO, stride) for single, stride in pairs]
        return replace(each, shape=shape, strides=(*[ZERO] * added, *strides))

    return viewed(context, array, view)


def _broadcast_shape(context: Context, arrays: Sequence[AnyArray]) -> Indices:
    """The shape that arrays broadcast to, if they do. A known extent is preferred to one that is not."""
    shape: list[Operand] = []
    for axis in range(-max(len(array.shape) for array in arrays), 0):
        extents = [array.shape[axis] for array in arrays if len(array.shape) >= -axis]
        numbers = [known_extent(context, extent) for extent in extents]
        known = [integer(number) for number in numbers if number is not None and number != 1]
        unknown = [extent for extent, number in zip(extents, numbers, strict=True) if number is None]
        shape.append(
            functools.reduce(functools.partial(_joint_extent, context), known[:1] or unknown or [ONE])
        )
    return tuple(shape)


def elementwise(context: Context, function: Callable[..., PyValue], operands: Sequence[PyValue]) -> PyValue:
    """Apply a function of numbers to numbers and arrays, as a ufunc does."""
    values = [
        small_arrays.from_nested(context, value)
        if isinstance(value, (tuple, List))
        else elements.unwrap(context, value)
        for value in operands
    ]
    arrays = [value for value in values if isinstance(value, AnyArray)]
    if not arrays:
        return function(*values)
    shape = _broadcast_shape(context, arrays)
    fixed = is_fixed(context, shape)

    def broadcast(array: AnyArray) -> AnyArray:
        if fixed and isinstance(array, Array):
            return small_arrays.broadcast(context, array, shape)
        return _stretched(context, array, shape)

    values = [broadcast(value) if isinstance(value, AnyArray) else value for value in values]

    def element(at: Indices) -> PyValue:
        return function(*[item(context, v, at) if isinstance(v, AnyArray) else v for v in values])

    return make(context, shape, element, arrays, pointwise=True)


def _may_change(context: Context, target: Array, source: LazyArray) -> bool:
    """Whether storing one element of a lazy array could change one that is computed later."""
    unsafe = [view for view in source.pointwise if not lockstep.same_or_apart(context, view, target)]
    others = [*source.scattered, *(view.memory for view in unsafe)]
    return any(one is target.memory or context.importer.may_overlap(one, target.memory) for one in others)


def assign(context: Context, target: Array, value: PyValue) -> None:
    """`target[...] = value`, for any value."""
    if not isinstance(value, LazyArray) or is_fixed(context, value.shape):
        small_arrays.assign(context, target, value)
        return
    if not target.shape or target.dtype.names is not None:
        problem = f"cannot store {describe(value)} in one element of {elements.label(target)}"
        raise Refusal(problem, "Reduce it to a number, as with `.sum()`, or index one axis fewer.")
    source: AnyArray = value
    while len(source.shape) > len(target.shape):
        small_arrays.require_extent(context, source.shape[0], ONE, small_arrays.BROADCAST_FAILURE.format)
        source = select(context, source, (ZERO,))
    source = _stretched(context, source, target.shape)
    if _may_change(context, target, value):
        if not is_fixed(context, target.shape):
            raise Refusal(
                f"the value may read other elements of {elements.label(target)} than the one being assigned, "
                "and a copy needs a length that is known at compile time",
                "Assign it to a row of a separate work array first, or write a loop.",
            )
        source = small_arrays.copy(context, source)
    small_arrays.stream(context, target, source)
