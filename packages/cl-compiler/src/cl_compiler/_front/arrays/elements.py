"""Index arrays, and read and write their elements."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cl_compiler import _numbers
from cl_compiler._errors import Refusal
from cl_compiler._ir import nodes, positions
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand, Space, Type, Value
from cl_compiler._typing import aliasing
from cl_compiler._typing.context import Context
from cl_compiler._typing.inputs import ArgumentError
from cl_compiler._typing.structure import describe
from cl_compiler._typing.values import (
    INT64,
    STORAGE_TYPES,
    Array,
    PyValue,
    Range,
    Record,
    Scalar,
    Slice,
    is_number,
)

ZERO, ONE = integer(0), integer(1)
_UNSIGNED = {type.size: type for type in Type if type.kind == "u"}


def label(array: Array) -> str:
    """What a message calls an array."""
    return f"`{array.name}`" if array.name else "the array"


def _forbidden(context: Context, array: Array, use: str, reason: str) -> Exception:
    """The error for an access that the array forbids. It omits names and lines that are a library's."""
    if (position := positions.user_position(context.position)) is not None and position.internal:
        problem = f"this operation runs a kernel that {use} an array which {reason}"
    else:
        problem = positions.describe(f"the kernel {use} {label(array)}, which {reason}", context.position)
    return ArgumentError(ValueError(problem))


def note_read(context: Context, array: Array) -> None:
    """Check and record that an array is read."""
    if context.kernel.access.get(array.memory) == "w":
        raise _forbidden(context, array, "reads", 'has access="w"')
    context.kernel.events.append(aliasing.Access(array.memory, False, context.position))


def note_write(context: Context, array: Array) -> None:
    """Check and record that an array is written."""
    if array.read_only:
        raise Refusal(
            f"{label(array)} is declared read-only", "Write to another array, or drop the declaration."
        )
    if (access := context.kernel.access.get(array.memory, "w")) not in ("w", "rw"):
        raise _forbidden(context, array, "writes", 'has access="r"' if access == "r" else "is read-only")
    context.kernel.events.append(aliasing.Access(array.memory, True, context.position))


def is_aligned(place: Array) -> bool:
    """Whether the elements of an array of numbers can be accessed whole."""
    return place.memory.element is not Type.U8 or place.alignment >= STORAGE_TYPES[place.dtype].size


def _at(context: Context, place: Array, displacement: int) -> Operand:
    return context.compute(
        Op.ADD, place.offset, integer(displacement // place.memory.element.size), exact=True
    )


def _load_part(context: Context, place: Array, start: int, type: Type) -> Operand:
    if is_aligned(place):
        return context.load(place.memory, _at(context, place, start), type)
    whole, size = _UNSIGNED[type.size], place.alignment
    bits: Operand = Constant(whole, 0)
    for byte in range(0, type.size, size):
        piece = context.load(place.memory, _at(context, place, start + byte), _UNSIGNED[size])
        shifted = context.compute(
            Op.SHL, context.compute(Op.CONVERT, piece, type=whole), Constant(whole, 8 * byte)
        )
        bits = context.compute(Op.OR, bits, shifted)
    return context.compute(Op.BITCAST, bits, type=type)


def _store_part(context: Context, place: Array, start: int, part: Operand) -> None:
    if is_aligned(place):
        context.store(place.memory, _at(context, place, start), part)
        return
    whole, size = _UNSIGNED[part.type.size], place.alignment
    bits = context.compute(Op.BITCAST, part, type=whole)
    for byte in range(0, whole.size, size):
        shifted = context.compute(Op.SHR, bits, Constant(whole, 8 * byte))
        piece = context.compute(Op.CONVERT, shifted, type=_UNSIGNED[size])
        context.store(place.memory, _at(context, place, start + byte), piece)


def _is_aligned_pair(context: Context, place: Array) -> bool:
    """Whether both parts of a complex element move in one access, as a GPU needs for its full bandwidth."""
    return (
        place.dtype.kind == "c"
        and place.alignment >= place.dtype.itemsize
        and place.memory.space is Space.GLOBAL
        and place.memory.element is not Type.U8
        and "shared_memory" not in context.device.features
    )


def load(context: Context, place: Array) -> PyValue:
    """The element that a 0-d view holds."""
    if place.dtype.names is not None:
        return Record(place)
    _numbers.check_dtype(context, place.dtype)
    note_read(context, place)
    type = STORAGE_TYPES[place.dtype]
    if _is_aligned_pair(context, place):
        pair = Value(type), Value(type)
        context.emit(nodes.Load(context.position, pair, place.memory, place.offset, True))
        return _numbers.from_storage(context, pair, place.dtype)
    parts = tuple(
        _load_part(context, place, start, type) for start in range(0, place.dtype.itemsize, type.size)
    )
    return _numbers.from_storage(context, parts, place.dtype)


def store(context: Context, place: Array, value: PyValue, cast: bool = False) -> None:
    """Write a number to a 0-d view. With `cast` it is an element of an array, which NumPy never checks."""
    value = unwrap(context, value)
    if not is_number(value):
        problem = f"cannot store {describe(value)} in one element of {label(place)}"
        raise Refusal(problem, "Store a number, or index one axis fewer.")
    _numbers.check_dtype(context, place.dtype)
    note_write(context, place)
    parts = (_numbers.to_bits if cast else _numbers.to_storage)(context, value, place.dtype)
    if _is_aligned_pair(context, place):
        context.emit(nodes.Store(context.position, place.memory, place.offset, parts, True))
        return
    for number, part in enumerate(parts):
        _store_part(context, place, number * part.type.size, part)


def unwrap(context: Context, value: PyValue) -> PyValue:
    """The element of a 0-d array. Other values are unchanged."""
    return load(context, value) if isinstance(value, Array) and not value.shape else value


def contiguous_strides(shape: tuple[int, ...], unit: int) -> tuple[Operand, ...]:
    """The strides of C order."""
    return tuple(integer(unit * math.prod(shape[axis + 1 :])) for axis in range(len(shape)))


def field(context: Context, array: Array, name: str) -> Array:
    """The view of one field of an array of records."""
    if array.dtype.names is None or name not in array.dtype.names:
        names = ", ".join(array.dtype.names or ())
        raise Refusal(f"{label(array)} has no field {name!r}", f"Its fields are {names}." if names else "")
    dtype, start = array.dtype[name], array.dtype.fields[name][1]  # type: ignore[index]
    return replace(
        array,
        dtype=dtype.base,
        offset=_at(context, array, start),
        shape=(*array.shape, *map(integer, dtype.shape)),
        strides=(*array.strides, *contiguous_strides(dtype.shape, dtype.base.itemsize)),
        alignment=math.gcd(array.alignment, start, dtype.base.itemsize if dtype.shape else 0),
    )


def as_integer(context: Context, value: PyValue, role: str) -> Operand:
    """The I64 that a value gives where Python wants an integer."""
    value = unwrap(context, value)
    if not is_number(value):
        raise Refusal(f"{role} must be an integer, not {describe(value)}")
    return _numbers.as_index(context, value)


def resolve_index(
    context: Context,
    index: Operand,
    extent: Operand,
    message: Callable[[int, int], str],
    always: bool = False,
) -> Operand:
    """Check an index, and count a negative one from the end."""
    if (
        isinstance(index, Constant)
        and isinstance(extent, Constant)
        and -extent.value <= index.value < extent.value
    ):
        return integer(int(index.value % extent.value))
    options = context.options
    trusted = not options.boundscheck and options.library and context.in_library
    report = None
    if always or options.boundscheck or (options.library and not trusted):
        report = context.report(
            IndexError, message, [Scalar(INT64, (part,), True) for part in (index, extent)]
        )
    elif trusted and not (isinstance(index, Constant) and index.value < 0):
        return index
    result = Value(Type.I64)
    context.emit(nodes.Index(context.position, result, index, extent, report))
    context.kernel.definitions[result] = nodes.Index, (index, extent)
    return result


def range_length(context: Context, span: Range, clamped: bool = False) -> Operand:
    """`len(range(start, stop, step))`. The ends of a slice are `clamped`, so their distance cannot wrap."""
    compute = context.compute
    backward = compute(Op.LT, span.step, ZERO)
    low = compute(Op.SELECT, backward, span.stop, span.start)
    high = compute(Op.SELECT, backward, span.start, span.stop)
    if clamped or (low == ZERO and span.step == ONE):
        distance = compute(Op.SUB, high, low)
    else:
        distance = compute(Op.SUB, compute(Op.MAX, high, low), low)
        context.require(compute(Op.LE, ZERO, distance), OverflowError, "a range must span less than 2**63")
    stride = compute(Op.MAX, span.step, compute(Op.NEG, compute(Op.MAX, span.step, integer(1 - 2**63))))
    if stride != ONE:
        distance = compute(Op.ADD, compute(Op.FLOOR_DIV, compute(Op.SUB, distance, ONE), stride), ONE)
    return compute(Op.MAX, distance, ZERO)


def _slice_axis(context: Context, part: Slice, extent: Operand) -> tuple[Operand, Operand, Operand]:
    compute = context.compute
    step = ONE if part.step is None else as_integer(context, part.step, "a slice's step")
    if part.start is None and part.stop is None and step == ONE:
        return ZERO, extent, ONE
    context.require(compute(Op.NE, step, ZERO), ValueError, "slice step cannot be zero")
    backward = compute(Op.LT, step, ZERO)
    lowest = compute(Op.SELECT, backward, integer(-1), ZERO)
    highest = compute(Op.ADD, extent, lowest, exact=True)
    given = [
        None if end is None else as_integer(context, end, "a slice's end") for end in (part.start, part.stop)
    ]
    ends = []
    for end, default in zip(given, ((highest, lowest), (lowest, highest)), strict=True):
        if end is None:
            ends.append(compute(Op.SELECT, backward, *default))
        else:
            from_end = compute(Op.MAX, compute(Op.ADD, end, extent), lowest)
            ends.append(
                compute(Op.SELECT, compute(Op.LT, end, ZERO), from_end, compute(Op.MIN, end, highest))
            )
    length = range_length(context, Range(ends[0], ends[1], step), clamped=True)
    start, stop = given
    if isinstance(step, Constant) and step.value > 0:
        if isinstance(start, Constant) and 0 <= start.value < 2**31:
            # A start past the end leaves no element to address, so it needs no clamping.
            ends[0] = start
        if (isinstance(stop, Constant) and stop.value >= 0) or (
            isinstance(start, Constant) and start.value < 0
        ):
            context.kernel.bounded_extents.add(length)
    return ends[0], length, step


def advance(context: Context, offset: Operand, index: Operand, stride: Operand) -> Operand:
    """The offset of an element further along an axis."""
    return context.compute(Op.ADD, offset, context.compute(Op.MUL, index, stride, exact=True), exact=True)


def select(context: Context, array: Array, indices: tuple[Operand, ...]) -> Array:
    """The view at indices of the leading axes that are known to be in range."""
    offset, count = array.offset, len(indices)
    for index, stride in zip(indices, array.strides, strict=False):
        offset = advance(context, offset, index, stride)
    shape, strides = array.shape[count:], array.strides[count:]
    return Array(
        array.memory, array.dtype, offset, shape, strides, array.name, array.alignment, array.read_only
    )


def _element_index(context: Context, array: Array, axis: int, item: PyValue) -> Operand:
    item = unwrap(context, item)
    if not is_number(item) or _numbers.kind_of(context, item)[0] == np.bool_:
        raise Refusal(f"a kernel cannot index an array with {describe(item)}", "Use integers and slices.")
    owner = f" of `{array.name}`" if array.name else ""
    return resolve_index(
        context,
        _numbers.as_index(context, item),
        array.shape[axis],
        lambda index, size: f"index {index} is out of bounds for axis {axis} with size {size}{owner}",
    )


def view(context: Context, array: Array, index: PyValue) -> Array:
    """NumPy's basic indexing, which here gives a 0-d view for an element."""
    if isinstance(index, str):
        return field(context, array, index)
    items = index if isinstance(index, tuple) else (index,)
    used = sum(item is not None and item is not Ellipsis for item in items)
    if used > len(array.shape):
        raise Refusal(
            f"too many indices: {label(array)} has {len(array.shape)} dimensions, and {used} are indexed"
        )
    if sum(item is Ellipsis for item in items) > 1:
        raise Refusal("an index can only have a single ellipsis")
    offset, axis = array.offset, 0
    shape: list[Operand] = []
    strides: list[Operand] = []
    for item in items:
        if item is None:
            shape.append(ONE)
            strides.append(ZERO)
        elif item is Ellipsis:
            end = axis + len(array.shape) - used
            shape += array.shape[axis:end]
            strides += array.strides[axis:end]
            axis = end
        else:
            if isinstance(item, Slice):
                start, length, step = _slice_axis(context, item, array.shape[axis])
                shape.append(length)
                strides.append(context.compute(Op.MUL, array.strides[axis], step))
            else:
                start = _element_index(context, array, axis, item)
            offset = advance(context, offset, start, array.strides[axis])
            axis += 1
    shape += array.shape[axis:]
    strides += array.strides[axis:]
    return Array(
        array.memory,
        array.dtype,
        offset,
        tuple(shape),
        tuple(strides),
        array.name,
        array.alignment,
        array.read_only,
    )


def locate(context: Context, array: PyValue, index: PyValue) -> Array:
    """The 0-d view of one element."""
    if not isinstance(array, Array):
        raise Refusal(f"expected an array, not {describe(array)}", "Pass the array and the index separately.")
    place = view(context, array, index)
    if place.shape:
        raise Refusal(
            f"a single element needs an index for each of the {len(array.shape)} axes of {label(array)}"
        )
    return place


def has_ellipsis(index: PyValue) -> bool:
    """Whether an index has `...`, with which even one element is an array."""
    return index is Ellipsis or (isinstance(index, tuple) and any(item is Ellipsis for item in index))


def subscript(context: Context, array: Array, index: PyValue) -> PyValue:
    """`array[index]`."""
    result = view(context, array, index)
    return result if has_ellipsis(index) else unwrap(context, result)
