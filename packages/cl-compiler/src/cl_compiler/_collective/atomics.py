"""Atomic updates of one element: native where the device has them, else by compare-and-swap."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_compiler import _numbers
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements
from cl_compiler._intrinsics import work_item
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.operations import AtomicOp, Builtin, Op
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Space, Type, Value, Variable
from cl_compiler._typing import structure
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import Array, PyValue, Scalar

meanings = Meanings()


Index = int | np.integer[Any] | tuple[int | np.integer[Any], ...]

_BITS = {Type.F32: Type.I32, Type.F64: Type.I64}
_INFINITY = {Type.I32: 0x7F80_0000, Type.I64: 0x7FF0_0000_0000_0000}
_HIDES_DENORMALS = 2.0**-101
"""NVIDIA's atomic sum of global float32 flushes denormals. An addend of this size hides that."""


def _simulate(name: str, array: NDArray[Any], index: Index, update: Callable[..., Any], *values: Any) -> Any:
    def converted(old: Any) -> Any:
        with np.errstate(all="ignore"):
            stored = np.empty(len(values), old.dtype)
            for place, value in enumerate(values):
                stored[place] = value  # So that a value that does not fit raises as in any other store.
            return update(old, *stored)

    return work_item(name).atomic(array, index, converted)


def _least(old: Any, value: Any) -> Any:
    return value if old == value and np.signbit(value) else old if old == value else np.minimum(old, value)


def _greatest(old: Any, value: Any) -> Any:
    return value if old == value and np.signbit(old) else old if old == value else np.maximum(old, value)


def atomic_add(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Add to `array[index]` in one indivisible step, and return what it held."""
    return _simulate("atomic_add", array, index, np.add, value)


def atomic_sub(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Subtract from `array[index]` in one indivisible step, and return what it held."""
    return _simulate("atomic_sub", array, index, np.subtract, value)


def atomic_min(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Lower `array[index]` to at most `value`, and return what it held. NaN wins, and -0.0 is below 0.0."""
    return _simulate("atomic_min", array, index, _least, value)


def atomic_max(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Raise `array[index]` to at least `value`, and return what it held. NaN wins, and 0.0 is above -0.0."""
    return _simulate("atomic_max", array, index, _greatest, value)


def atomic_and(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Apply `&=` to the integer `array[index]` in one indivisible step, and return what it held."""
    return _simulate("atomic_and", array, index, np.bitwise_and, value)


def atomic_or(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Apply `|=` to the integer `array[index]` in one indivisible step, and return what it held."""
    return _simulate("atomic_or", array, index, np.bitwise_or, value)


def atomic_xor(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Apply `^=` to the integer `array[index]` in one indivisible step, and return what it held."""
    return _simulate("atomic_xor", array, index, np.bitwise_xor, value)


def atomic_exchange(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Replace `array[index]` in one indivisible step, and return what it held."""
    return _simulate("atomic_exchange", array, index, lambda old, new: new, value)


def atomic_cas(array: NDArray[Any], index: Index, expected: Any, value: Any) -> Any:
    """Replace `array[index]` if it has the very bits of `expected`, and return what it held."""

    def update(old: Any, expected: Any, new: Any) -> Any:
        return new if old.tobytes() == expected.tobytes() else old

    return _simulate("atomic_cas", array, index, update, expected, value)


def add_and_release(array: NDArray[np.int64], index: Index, value: Any) -> None:
    """Add atomically. On NVIDIA's GPUs, whoever acquires the sum also sees what preceded the addition."""
    _simulate("add_and_release", array, index, np.add, value)


def acquire(array: NDArray[np.int64], index: Index) -> Any:
    """Read atomically. On NVIDIA's GPUs, later accesses see what was released with that value."""
    return _simulate("acquire", array, index, np.bitwise_or, 0)


def _place(context: Context, name: str, kinds: str, array: PyValue, index: PyValue) -> Array:
    """The element to update, if the device can do that atomically."""
    if not isinstance(array, Array):
        raise Refusal(
            f"{name}() takes an array and an index, not {structure.describe(array)}",
            f"Write {name}(a, i, ...) rather than {name}(a[i], ...).",
        )
    dtype = array.dtype
    width = dtype.itemsize // (2 if dtype.kind == "c" else 1)
    if dtype.kind not in kinds or width not in (4, 8):
        allowed = "integers or floats" if "f" in kinds else "integers"
        raise Refusal(f"{name}() cannot update an array of {dtype}", f"Use 32- or 64-bit {allowed}.")
    _numbers.check_dtype(context, dtype)
    if width == 8:
        context.need_feature("int64_atomics", f"{name}() on {dtype}", "Use an array of 32-bit numbers.")
    if array.memory.space is Space.PRIVATE:
        raise Refusal(
            f"{name}() needs an array that work-items share, but this one is private to each",
            "Update it with plain indexing, or make it with local_array().",
        )
    place = elements.locate(context, array, index)
    if not elements.is_aligned(place):
        raise Refusal(
            f"{name}() needs aligned elements, and these are not",
            "Make a structured dtype with align=True, or keep the field in an array of its own.",
        )
    elements.note_read(context, place)
    elements.note_write(context, place)
    return place


def _lower(
    context: Context, name: str, op: AtomicOp, kinds: str, array: PyValue, index: PyValue, *values: PyValue
) -> Scalar:
    place = _place(context, name, kinds, array, index)
    values = tuple(elements.unwrap(context, value) for value in values)
    if place.dtype.kind in "iu" and any(_numbers.kind_of(context, v)[0].kind == "f" for v in values):
        raise Refusal(
            f"{name}() cannot put a float into an array of {place.dtype}",
            "Use an array of floats, or convert the value with int().",
        )
    olds: list[Operand] = []
    parts = zip(*(_numbers.to_storage(context, value, place.dtype) for value in values), strict=True)
    for number, operands in enumerate(parts):
        type = operands[0].type
        step = integer(number * type.size // place.memory.element.size)
        address = place.memory, context.compute(Op.ADD, place.offset, step, exact=True)
        if type.is_integer:
            olds.append(_native(context, op, address, *operands))
        else:
            olds.append(_update_float(context, op, address, *operands))
    return Scalar(place.dtype, tuple(olds))


def _native(builder: Builder, op: AtomicOp, address: tuple[Memory, Operand], *operands: Operand) -> Value:
    old = Value(operands[0].type)
    builder.emit(nodes.Atomic(builder.position, old, op, *address, operands))
    return old


def _update_float(
    context: Context, op: AtomicOp, address: tuple[Memory, Operand], *operands: Operand
) -> Operand:
    value, type = operands[0], operands[0].type

    def bits(number: Operand) -> Operand:
        return context.compute(Op.BITCAST, number, type=_BITS[type])

    def number(bits: Operand) -> Operand:
        return context.compute(Op.BITCAST, bits, type=type)

    if op is AtomicOp.EXCHANGE or op is AtomicOp.COMPARE_EXCHANGE:
        return number(_native(context, op, address, *map(bits, operands)))
    if op is AtomicOp.MIN or op is AtomicOp.MAX:
        offered = bits(value)
        return number(
            _retry(context, address, offered.type, lambda old: _extreme(context, op, old, offered), True)
        )
    addend = value if op is AtomicOp.ADD else context.compute(Op.NEG, value)

    def by_swapping(lazy: bool) -> Operand:
        def add(old: Operand) -> Operand:
            return bits(context.compute(Op.ADD, number(old), addend))

        return number(_retry(context, address, _BITS[type], add, lazy))

    if "ptx" not in context.device.features:
        return by_swapping(False)
    if type is Type.F64 or address[0].space is not Space.GLOBAL:
        return _native(context, AtomicOp.ADD, address, addend)
    old = Variable(type, "old")
    is_tiny = context.compute(Op.LT, context.compute(Builtin.FABS, addend), Constant(type, _HIDES_DENORMALS))
    with context.when(is_tiny) as otherwise:
        context.assign(old, by_swapping(True))
    with context.inside(otherwise):
        context.assign(old, _native(context, AtomicOp.ADD, address, addend))
    return context.read(old)


def _retry(
    builder: Builder,
    address: tuple[Memory, Operand],
    type: Type,
    update: Callable[[Operand], Operand],
    lazy: bool,
) -> Operand:
    """A compare-and-swap loop that applies `update`. With `lazy`, it skips a swap that changes nothing.

    The loop compares bits, never floats, so it ends on NaN too.
    """
    seen = Variable(type, "seen")
    builder.assign(seen, _native(builder, AtomicOp.OR, address, Constant(type, 0)))
    loop = nodes.Loop(builder.position, Label(), [])
    builder.emit(loop)

    def leave_if_equal(left: Operand, right: Operand) -> None:
        with builder.when(builder.compute(Op.EQ, left, right)):
            builder.emit(nodes.Break(builder.position, loop.label))

    with builder.inside(loop.body):
        old = builder.read(seen)
        new = update(old)
        if lazy:
            leave_if_equal(new, old)
        found = _native(builder, AtomicOp.COMPARE_EXCHANGE, address, old, new)
        leave_if_equal(found, old)
        builder.assign(seen, found)
    return builder.read(seen)


def _extreme(builder: Builder, op: AtomicOp, old: Operand, offered: Operand) -> Operand:
    """The minimum or maximum of two floats, worked out on their bits so that fast math cannot touch it."""
    type = old.type

    def rank(bits: Operand) -> Operand:
        size = builder.compute(Op.AND, bits, Constant(type, type.highest))
        negative = builder.compute(Op.LT, bits, Constant(type, 0))
        ordered = builder.compute(Op.SELECT, negative, builder.compute(Op.NOT, size), size)
        is_nan = builder.compute(Op.LT, Constant(type, _INFINITY[type]), size)
        winner = Constant(type, type.lowest if op is AtomicOp.MIN else type.highest)
        return builder.compute(Op.SELECT, is_nan, winner, ordered)

    low, high = (offered, old) if op is AtomicOp.MIN else (old, offered)
    return builder.compute(Op.SELECT, builder.compute(Op.LT, rank(low), rank(high)), offered, old)


def _register(function: Callable[..., Any], op: AtomicOp, kinds: str) -> None:
    @meanings.lowers(function)
    def lower(context: Context, array: PyValue, index: PyValue, value: PyValue) -> Scalar:
        return _lower(context, function.__name__, op, kinds, array, index, value)


_register(atomic_add, AtomicOp.ADD, "iufc")
_register(atomic_sub, AtomicOp.SUB, "iufc")
_register(atomic_min, AtomicOp.MIN, "iuf")
_register(atomic_max, AtomicOp.MAX, "iuf")
_register(atomic_and, AtomicOp.AND, "iu")
_register(atomic_or, AtomicOp.OR, "iu")
_register(atomic_xor, AtomicOp.XOR, "iu")
_register(atomic_exchange, AtomicOp.EXCHANGE, "iuf")


@meanings.lowers(atomic_cas)
def _lower_cas(context: Context, array: PyValue, index: PyValue, expected: PyValue, value: PyValue) -> Scalar:
    return _lower(context, "atomic_cas", AtomicOp.COMPARE_EXCHANGE, "iuf", array, index, expected, value)


def _ordered(context: Context, op: AtomicOp, relaxed: AtomicOp, array: PyValue, *others: PyValue) -> Scalar:
    if not isinstance(array, Array) or array.dtype != np.int64 or array.memory.space is not Space.GLOBAL:
        raise Refusal(f"only an element of a global array of int64 can be {op.value}d")
    return _lower(context, op.value, op if "ptx" in context.device.features else relaxed, "i", array, *others)


@meanings.lowers(add_and_release)
def _lower_release(context: Context, array: PyValue, index: PyValue, value: PyValue) -> None:
    _ordered(context, AtomicOp.RELEASE, AtomicOp.ADD, array, index, value)


@meanings.lowers(acquire)
def _lower_acquire(context: Context, array: PyValue, index: PyValue) -> Scalar:
    return _ordered(context, AtomicOp.ACQUIRE, AtomicOp.OR, array, index, 0)
