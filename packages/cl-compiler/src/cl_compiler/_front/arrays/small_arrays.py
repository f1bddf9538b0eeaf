"""Arrays that a kernel makes in private memory, and whole-array work on them and on views."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from cl_compiler import _numbers
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements, lockstep
from cl_compiler._front.arrays.elements import ONE, ZERO
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Memory, Operand, Space, Type
from cl_compiler._typing import aliasing, limits
from cl_compiler._typing.context import Context
from cl_compiler._typing.structure import describe
from cl_compiler._typing.values import (
    INT64,
    STORAGE_TYPES,
    AnyArray,
    Array,
    DType,
    Fields,
    LazyArray,
    List,
    PyValue,
    Record,
    Scalar,
    is_number,
)

Indices: TypeAlias = tuple[Operand, ...]
BROADCAST_FAILURE = "could not broadcast an axis of length {} to length {}"
_UNROLLED_SIZE = 36
"""Loops over arrays up to this size are unrolled, so that the elements can live in registers."""


def declare(context: Context, space: Space, dtype: DType, name: str) -> tuple[Memory, int]:
    """A new memory for a dtype, with no length yet, and the number of its elements that each item takes."""
    if dtype.names is None:
        _numbers.check_dtype(context, dtype)
    element = STORAGE_TYPES.get(dtype, Type.U8)
    return Memory(space, element, name), dtype.itemsize // element.size


def allocate(context: Context, shape: Sequence[int], dtype: DType, name: str = "") -> Array:
    """An array in a new private memory, with nothing in it yet."""
    if (size := math.prod(shape) * dtype.itemsize) > limits.PRIVATE_BYTES:
        problem = f"this array takes {size} bytes in each work-item, and the limit is {limits.PRIVATE_BYTES}"
        raise Refusal(problem, "Pass a work array as an argument.")
    memory, unit = declare(context, Space.PRIVATE, dtype, name)
    memory.length = max(math.prod(shape) * unit, 1)
    context.kernel.events.append(aliasing.Copies({memory: []}))
    strides = elements.contiguous_strides(tuple(shape), unit)
    return Array(memory, dtype, ZERO, tuple(map(integer, shape)), strides, name, math.gcd(8, dtype.itemsize))


def known_extent(context: Context, extent: Operand) -> int | None:
    """An extent as an int, if it is a constant or the kernel may be specialised on it. Otherwise None."""
    if isinstance(extent, Constant):
        return int(extent.value)
    return context.importer.specialise(extent)


def fixed_extent(context: Context, extent: Operand) -> int:
    """An extent that must be known at compile time."""
    number = known_extent(context, extent)
    if number is None:
        raise Refusal(
            "this operation needs an array whose length is known at compile time",
            f"An argument's axis counts as known only if its length is at most {limits.SPECIALISED_EXTENT}. "
            "Write a loop, use a row of a work array, or slice with constants or `Const` parameters, "
            "as in `a[i, :6]`.",
        )
    return number


def fixed_shape(context: Context, shape: Sequence[Operand]) -> tuple[int, ...]:
    """A shape that must be known at compile time."""
    return tuple(fixed_extent(context, extent) for extent in shape)


def common_shape(context: Context, arrays: Sequence[Array]) -> tuple[int, ...] | None:
    """The shape that all the arrays must have, or None. An unknown extent takes another array's."""
    if len({len(array.shape) for array in arrays}) != 1:
        return None
    shape = []
    for extents in zip(*(array.shape for array in arrays), strict=True):
        numbers = {known_extent(context, extent) for extent in extents} - {None}
        if len(numbers) != 1:
            return None
        shape.append(numbers.pop() or 0)
    return tuple(shape)


def require_extent(context: Context, found: Operand, expected: Operand, message: Callable[..., str]) -> None:
    """Check that two extents are equal: now if both are known, else when the kernel runs."""
    if isinstance(found, Constant) and isinstance(expected, Constant) and found != expected:
        raise Refusal(message(found.value, expected.value))
    if found is not expected:
        numbers = [Scalar(INT64, (extent,), True) for extent in (found, expected)]
        context.require(context.compute(Op.EQ, found, expected), ValueError, message, *numbers)


def with_shape(context: Context, array: Array, shape: Indices) -> Array:
    """The array, checked to have a shape."""
    for found, expected in zip(array.shape, shape, strict=True):
        message = "an array of length {} cannot share a variable with one of length {}".format
        require_extent(context, found, expected, message)
    return replace(array, shape=shape)


def broadcast(context: Context, array: Array, shape: Indices) -> Array:
    """A view of the array with a shape that it broadcasts to."""
    while len(array.shape) > len(shape) and known_extent(context, array.shape[0]) == 1:
        array = elements.select(context, array, (ZERO,))
    if len(array.shape) > len(shape):
        raise Refusal(f"cannot broadcast {describe(array)} to {len(shape)} dimensions")
    strides: list[Operand] = [ZERO] * (len(shape) - len(array.shape))
    for extent, stride, expected in zip(array.shape, array.strides, shape[len(strides) :], strict=True):
        if (number := known_extent(context, extent)) is not None:
            extent = integer(number)
        single = context.compute(Op.EQ, extent, ONE)
        message = BROADCAST_FAILURE.format
        require_extent(context, context.compute(Op.SELECT, single, expected, extent), expected, message)
        strides.append(context.compute(Op.SELECT, single, ZERO, stride))
    return replace(array, shape=shape, strides=tuple(strides))


def for_each(context: Context, shape: Indices, action: Callable[[Indices], object]) -> None:
    """Compile an action for every index of a shape, in C order."""
    numbers = [int(extent.value) for extent in shape if isinstance(extent, Constant)]
    if len(numbers) == len(shape) and math.prod(numbers) <= _UNROLLED_SIZE:
        for indices in itertools.product(*map(range, numbers)):
            action(tuple(map(integer, indices)))
        return
    with context.counting(shape[0]) as index:
        for_each(context, shape[1:], lambda rest: action((index, *rest)))


def item(context: Context, array: AnyArray, indices: Indices) -> PyValue:
    """The element at indices that are known to be in range."""
    if isinstance(array, LazyArray):
        return array.element(indices)
    return elements.load(context, elements.select(context, array, indices))


def build(context: Context, shape: Sequence[int], element: Callable[[Indices], PyValue]) -> PyValue:
    """A new array of the numbers that a function gives for each index, or a tuple of arrays for tuples."""
    results: list[Array] = []
    several = False

    def fill(indices: Indices) -> None:
        nonlocal several
        value = element(indices)
        several = isinstance(value, tuple)
        numbers = value if isinstance(value, tuple) else (value,)
        if not results:
            results.extend(allocate(context, shape, _numbers.kind_of(context, n)[0]) for n in numbers)
        for result, number in zip(results, numbers, strict=True):
            elements.store(context, elements.select(context, result, indices), number)

    if 0 in shape:
        with context.inside([]):
            fill((ZERO,) * len(shape))
    for_each(context, tuple(map(integer, shape)), fill)
    return tuple(results) if several else results[0]


def copy(context: Context, array: AnyArray, dtype: DType | None = None) -> Array:
    """A copy in private memory."""
    result = allocate(context, fixed_shape(context, array.shape), array.dtype if dtype is None else dtype)
    _copy_elements(context, result, replace(array, shape=result.shape))
    return result


def _copy_elements(context: Context, target: Array, source: AnyArray) -> None:
    if (target.dtype.names is None) != (source.dtype.names is None):
        raise Refusal(f"cannot assign {describe(source)} to {describe(target)}")
    if isinstance(source, LazyArray) or target.dtype.names is None or source.dtype.names is None:

        def copy_one(indices: Indices) -> None:
            place = elements.select(context, target, indices)
            elements.store(context, place, item(context, source, indices), cast=True)

        for_each(context, target.shape, copy_one)
        return
    if len(target.dtype.names) != len(source.dtype.names):
        raise Refusal("records can be assigned only to records with as many fields")
    for into, name in zip(target.dtype.names, source.dtype.names, strict=True):
        part = elements.field(context, target, into)
        _copy_elements(context, part, broadcast(context, elements.field(context, source, name), part.shape))


def can_stream(context: Context, target: Array, source: Array) -> bool:
    """Whether a source has a run-time length and needs no copy before the target is written."""
    if all(known_extent(context, extent) is not None for extent in source.shape):
        return False
    if source.memory is target.memory:
        return lockstep.same_or_apart(context, source, target)
    return not context.importer.may_overlap(source.memory, target.memory)


def assign(context: Context, target: Array, value: PyValue) -> None:
    """`target[...] = value`."""
    value = copy(context, value) if isinstance(value, LazyArray) else value
    value = value.place if isinstance(value, Record) else value
    value = tuple(value.fields.values()) if isinstance(value, Fields) else value
    names = target.dtype.names
    if names is not None and not isinstance(value, (Array, List)):
        parts = value if isinstance(value, tuple) else (value,) * len(names)
        if len(parts) != len(names):
            raise Refusal(f"cannot assign {describe(value)} to a record of {len(names)} fields")
        for name, part in zip(names, parts, strict=True):
            assign(context, elements.field(context, target, name), part)
        return
    cast = isinstance(value, Array)
    if names is None:
        value = elements.unwrap(context, value)
    if not isinstance(value, (Array, List, tuple)) or (names is None and not target.shape):
        for_each(
            context,
            target.shape,
            lambda at: elements.store(context, elements.select(context, target, at), value, cast),
        )
        return
    source = value if isinstance(value, Array) else from_nested(context, value, target.dtype)
    known = [known_extent(context, extent) for extent in target.shape]
    for axis in range(1, min(len(known), len(source.shape)) + 1):
        if known[-axis] is None and (extent := known_extent(context, source.shape[-axis])) not in (None, 1):
            require_extent(context, integer(extent or 0), target.shape[-axis], BROADCAST_FAILURE.format)
            known[-axis] = extent
    shape = tuple(e if n is None else integer(n) for e, n in zip(target.shape, known, strict=True))
    target = replace(target, shape=shape)
    spaces = {source.memory.space, target.memory.space}
    shared = source.memory is target.memory or spaces == {Space.GLOBAL}
    fixed = all(isinstance(extent, Constant) for extent in shape)
    if shared and (fixed or not can_stream(context, target, source)):
        # The two may overlap, and NumPy reads all before it writes any.
        source = copy(context, broadcast(context, source, shape) if fixed else source)
    stream(context, target, broadcast(context, source, shape))


def stream(context: Context, target: Array, source: AnyArray) -> None:
    """Copy from an array of the target's shape. No write may change an element that is yet to be read."""
    start = len(context.kernel.events)
    _copy_elements(context, target, source)
    # All of the source counts as read first, as in NumPy.
    context.kernel.events[start:] = sorted(
        context.kernel.events[start:], key=lambda event: getattr(event, "write", False)
    )


def _survey(
    context: Context, value: PyValue, kinds: list[tuple[DType, bool]], records: bool
) -> tuple[int, ...]:
    if isinstance(value, List) or (isinstance(value, tuple) and not records):
        parts = value.items if isinstance(value, List) else value
        shapes = {_survey(context, part, kinds, records) for part in parts}
        if len(shapes) > 1:
            raise Refusal("the rows of an array must all have one shape")
        return (len(parts), *(shapes.pop() if shapes else ()))
    if isinstance(value, AnyArray):
        kinds.append((value.dtype, False))
        return fixed_shape(context, value.shape)
    if is_number(value):
        kinds.append(_numbers.kind_of(context, value))
    elif not records:
        raise Refusal(f"an array cannot hold {describe(value)}", "Use numbers.")
    return ()


def common_dtype(context: Context, kinds: Sequence[tuple[DType, bool]]) -> DType:
    """The dtype of an array of numbers, in which Python's count as int64 and the default float."""
    if not kinds:
        return context.weak_float
    dtype = np.result_type(*(dtype for dtype, _ in kinds))
    if context.weak_float != np.float64 and dtype.kind in "fc" and any(weak for _, weak in kinds):
        # A Python int alone must not ask for the double precision that this kernel does without.
        return np.result_type(context.weak_float, _numbers.join(context, kinds)[0])
    return dtype


def from_nested(context: Context, value: PyValue, dtype: DType | None = None) -> Array:
    """`np.array(value, dtype)`, for a number, an array, or tuples and lists of those."""
    if isinstance(value, (Array, LazyArray, Record)):
        return copy(context, value.place if isinstance(value, Record) else value, dtype)
    kinds: list[tuple[DType, bool]] = []
    shape = _survey(context, value, kinds, dtype is not None and dtype.names is not None)
    result = allocate(context, shape, common_dtype(context, kinds) if dtype is None else dtype)

    def fill(target: Array, part: PyValue) -> None:
        if target.shape and isinstance(part, (tuple, List)):
            for place, inner in enumerate(part.items if isinstance(part, List) else part):
                fill(elements.select(context, target, (integer(place),)), inner)
        else:
            assign(context, target, part)

    fill(result, value)
    return result


def as_array(context: Context, value: PyValue) -> Array:
    """`np.asarray(value)`."""
    if isinstance(value, LazyArray):
        return replace(copy(context, value), read_only=True)  # A write would reach only this copy.
    return value if isinstance(value, Array) else from_nested(context, value)
