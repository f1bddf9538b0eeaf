"""Load and store a run of neighbouring elements, up to 16 bytes in one access."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_compiler import _numbers
from cl_compiler._collective.atomics import Index
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Memory, Operand, Space, Type, Value, Variable
from cl_compiler._typing import structure
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import STORAGE_TYPES, Array, PyValue, as_tuple, weak_integer

meanings = Meanings()


_LONGEST = 64
WIDEST_ACCESS = 16


def _past_the_end(start: int, count: int) -> str:
    return f"{count} elements from index {start} run past the end of the array"


def _indices(start: Index, count: int) -> list[tuple[Any, ...]]:
    *leading, first = start if isinstance(start, tuple) else (start,)
    if first < 0 < int(first) + count:
        raise IndexError(_past_the_end(int(first), count))
    return [(*leading, int(first) + step) for step in range(count)]


def load_vector(array: NDArray[Any], start: Index, count: int) -> tuple[Any, ...]:
    """The `count` elements from `array[start]` on along the last axis, read in as few accesses as can be.

    The count is a compile-time constant. GPUs reach their full bandwidth with 16 bytes for each item.
    """
    return tuple(array[index] for index in _indices(start, count))


def store_vector(array: NDArray[Any], start: Index, values: Iterable[Any]) -> None:
    """Write values from `array[start]` on along the last axis, in as few accesses as can be."""
    values = tuple(values)
    indices = _indices(start, len(values))
    for end in (indices[0], indices[-1]):  # First, so that a run that does not fit changes nothing.
        array[(*end, ...)]
    for index, value in zip(indices, values, strict=True):
        array[index] = value


def has_aligned_base(context: Context, memory: Memory) -> bool:
    """Whether a memory starts at a multiple of the widest access.

    Memory shared with the host, and a local array sized at launch, may have any alignment.
    """
    if memory.space is Space.GLOBAL:
        return "shared_memory" not in context.device.features
    return memory.space is Space.LOCAL and memory.length is not None


class _Run:
    """A checked run of elements."""

    def __init__(self, context: Context, name: str, array: PyValue, start: PyValue, count: PyValue) -> None:
        if not isinstance(array, Array) or not array.shape:
            raise Refusal(f"{name}() takes an array with at least one axis, not {structure.describe(array)}")
        if not isinstance(count, int | np.integer):
            raise Refusal(
                f"{name}() needs a count that is an integer known at compile time",
                "Use a literal, a global or a parameter annotated with Const.",
            )
        if not 1 <= count <= _LONGEST:
            raise Refusal(f"{name}() moves 1 to {_LONGEST} elements, not {count}")
        self.context, self.count, self.stride = context, int(count), array.strides[-1]
        self.first = elements.locate(context, array, start)
        *leading, along = start if isinstance(start, tuple) else (start,)
        begin = _numbers.as_index(context, elements.unwrap(context, along))
        end = context.compute(Op.ADD, begin, integer(self.count - 1), exact=True)
        if context.options.boundscheck and count > 1:
            elements.locate(context, array, (*leading, weak_integer(end)))
            one_side = context.compute(
                Op.OR, context.compute(Op.LE, integer(0), begin), context.compute(Op.LT, end, integer(0))
            )
            shown = _numbers.convert(context, weak_integer(begin), np.dtype(np.int64), True)
            context.require(one_side, IndexError, lambda begin: _past_the_end(begin, int(count)), shown)

    def places(self) -> Iterator[Array]:
        """Each element by itself."""
        for step in range(self.count):
            distance = self.context.compute(Op.MUL, self.stride, integer(step), exact=True)
            offset = self.context.compute(Op.ADD, self.first.offset, distance, exact=True)
            yield dataclasses.replace(self.first, offset=offset)

    def is_dense(self) -> bool:
        """Whether the elements are adjacent numbers in memory that has vector accesses."""
        first = self.first
        return (
            first.dtype in STORAGE_TYPES
            and first.memory.space is not Space.PRIVATE
            and self.stride == integer(first.dtype.itemsize // first.memory.element.size)
            and elements.is_aligned(first)
        )

    def access(self, type: Type, move: Callable[[Operand, slice, bool], None]) -> None:
        """Cover a dense run with calls of `move(index, parts, aligned)`."""
        context, memory = self.context, self.first.memory
        total = self.count * self.first.dtype.itemsize // type.size

        def cover(widest: int, aligned: bool) -> None:
            done = 0
            while done < total:
                width = min(widest, 1 << (total - done).bit_length() - 1)
                distance = integer(done * type.size // memory.element.size)
                index = context.compute(Op.ADD, self.first.offset, distance, exact=True)
                move(index, slice(done, done + width), aligned)
                done += width

        widest = min(WIDEST_ACCESS // type.size, 1 << total.bit_length() - 1)
        if widest == 1 or not has_aligned_base(context, memory):
            cover(widest, False)
            return
        excess = context.compute(
            Op.AND, self.first.offset, integer(widest * type.size // memory.element.size - 1)
        )
        with context.when(context.compute(Op.EQ, excess, integer(0))) as otherwise:
            cover(widest, True)
        # Single elements, because LLVM would merge two vector accesses into the less aligned one.
        with context.inside(otherwise):
            cover(1, False)


@meanings.lowers(load_vector)
def _lower_load(context: Context, array: PyValue, start: PyValue, count: PyValue) -> tuple[PyValue, ...]:
    run = _Run(context, "load_vector", array, start, count)
    if not run.is_dense():
        return tuple(elements.load(context, place) for place in run.places())
    dtype = run.first.dtype
    _numbers.check_dtype(context, dtype)
    elements.note_read(context, run.first)
    type = STORAGE_TYPES[dtype]
    each = dtype.itemsize // type.size
    variables = [Variable(type) for _ in range(run.count * each)]

    def move(index: Operand, parts: slice, aligned: bool) -> None:
        results = tuple(Value(type) for _ in variables[parts])
        context.emit(nodes.Load(context.position, results, run.first.memory, index, aligned))
        for variable, result in zip(variables[parts], results, strict=True):
            context.assign(variable, result)

    run.access(type, move)
    stored = tuple(map(context.read, variables))
    return tuple(
        _numbers.from_storage(context, stored[at : at + each], dtype) for at in range(0, len(stored), each)
    )


@meanings.lowers(store_vector)
def _lower_store(context: Context, array: PyValue, start: PyValue, values: PyValue) -> None:
    values = as_tuple(context.call(tuple, values))
    run = _Run(context, "store_vector", array, start, len(values))
    if not run.is_dense():
        for place, value in zip(run.places(), values, strict=True):
            elements.store(context, place, value)
        return
    dtype = run.first.dtype
    elements.note_write(context, run.first)
    stored = tuple(
        part
        for value in values
        for part in _numbers.to_storage(context, elements.unwrap(context, value), dtype)
    )

    def move(index: Operand, parts: slice, aligned: bool) -> None:
        context.emit(nodes.Store(context.position, run.first.memory, index, stored[parts], aligned))

    run.access(STORAGE_TYPES[dtype], move)
