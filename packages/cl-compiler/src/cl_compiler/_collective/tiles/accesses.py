"""Unchecked reads and writes, for code that has already compared the shapes and tested the alignment."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from cl_compiler import _numbers
from cl_compiler._collective.vectors import has_aligned_base, load_vector, store_vector
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import FALSE, integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Value
from cl_compiler._typing import structure
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import STORAGE_TYPES, Array, DType, PyValue, Scalar, as_tuple, weak_boolean

meanings = Meanings()


def is_by_columns(matrix: Any) -> bool:
    """Whether a matrix's memory runs along its columns, as a compile-time constant."""
    return bool(matrix.strides[0] == matrix.itemsize != matrix.strides[1])


def has_vectors(matrix: Any, count: int) -> bool:
    """Whether the `count` elements from each multiple of `count` in a row can be moved in one access."""
    return bool(matrix.strides[1] == matrix.itemsize and matrix.strides[0] % (count * matrix.itemsize) == 0)


def read(array: Any, index: tuple[int, ...], count: int) -> tuple[Any, ...]:
    """Some elements along the last axis. Several must be adjacent, and aligned as a whole."""
    return load_vector(array, index, count)


def write(array: Any, index: tuple[int, ...], values: tuple[Any, ...]) -> None:
    """The counterpart of `read`. Values are cast as by `astype`."""
    store_vector(array, index, np.array(values).astype(array.dtype))


def entry(array: Any, index: Any) -> Any:
    """`array[index]`."""
    return array[index]


def joined(dtype: DType, real: Any, imaginary: Any) -> Any:
    """A complex number of its parts."""
    return dtype.type(complex(real, imaginary))


def checks_bounds() -> bool:
    """Whether the kernel has checks."""
    return True


def spares_padding() -> bool:
    """Whether `map` must skip what lies past a tile's shape. A library's unchecked kernel saves the tests."""
    return True


def require_matrix(matrix: Any, name: str) -> None:
    """Refuse all but a stored array with two axes. The simulator runs only what has compiled."""


def _unit(array: Array) -> int:
    return array.dtype.itemsize // array.memory.element.size


def locate(context: Context, array: Array, index: PyValue) -> Array:
    """The view of one element."""
    for position in as_tuple(index):
        array = _entry(context, array, position)
    return array


@meanings.lowers(require_matrix)
def _require_matrix(context: Context, matrix: PyValue, name: str) -> None:
    if not isinstance(matrix, Array) or len(matrix.shape) != 2:
        raise Refusal(
            f"{name}() takes arrays with two axes, not {structure.describe(matrix)}",
            "Pass a view of an argument or of a local array.",
        )


@meanings.lowers(is_by_columns)
def _is_by_columns(context: Context, matrix: Array) -> bool:
    return matrix.strides[0] == integer(_unit(matrix)) != matrix.strides[1]


@meanings.lowers(has_vectors)
def _has_vectors(context: Context, matrix: Array, count: int) -> Scalar | bool:
    if (
        matrix.memory.element is not STORAGE_TYPES.get(matrix.dtype)
        or matrix.strides[1] != integer(_unit(matrix))
        or not has_aligned_base(context, matrix.memory)
    ):
        return weak_boolean(FALSE)
    either = context.compute(Op.OR, matrix.offset, matrix.strides[0])
    excess = context.compute(Op.AND, either, integer(count * _unit(matrix) - 1))
    return weak_boolean(context.compute(Op.EQ, excess, integer(0)))


@meanings.lowers(read)
def _read(context: Context, array: Array, index: PyValue, count: int) -> tuple[PyValue, ...]:
    place, each = locate(context, array, index), _unit(array)
    if count == 1:
        return (elements.load(context, place),)
    parts = tuple(Value(array.memory.element) for _ in range(count * each))
    elements.note_read(context, place)
    context.emit(nodes.Load(context.position, parts, place.memory, place.offset, True))
    return tuple(
        _numbers.from_storage(context, parts[at : at + each], array.dtype)
        for at in range(0, len(parts), each)
    )


@meanings.lowers(write)
def _write(context: Context, array: Array, index: PyValue, values: PyValue) -> None:
    place, numbers = locate(context, array, index), as_tuple(values)
    if len(numbers) == 1:
        elements.store(context, place, numbers[0], cast=True)
        return
    elements.note_write(context, place)
    parts = tuple(part for number in numbers for part in _numbers.to_bits(context, number, array.dtype))
    context.emit(nodes.Store(context.position, place.memory, place.offset, parts, True))


@meanings.lowers(entry)
def _entry(context: Context, array: Array, index: PyValue) -> Array:
    distance = context.compute(Op.MUL, _numbers.as_index(context, index), array.strides[0], exact=True)
    offset = context.compute(Op.ADD, array.offset, distance, exact=True)
    return dataclasses.replace(array, offset=offset, shape=array.shape[1:], strides=array.strides[1:])


@meanings.lowers(joined)
def _joined(context: Context, dtype: DType, *parts: PyValue) -> Scalar:
    return Scalar(
        dtype, tuple(_numbers.convert(context, part, np.finfo(dtype).dtype).operand for part in parts)
    )


meanings.lowers(checks_bounds)(lambda context: context.options.boundscheck)
meanings.lowers(spares_padding)(lambda context: context.options.boundscheck or not context.options.library)
