"""The instructions of GPUs with tensor cores, each with its meaning for the simulator and its lowering.

One multiplication adds the product of 16 by 8 and 8 by 8 cells to a warp's sums. A cell is a float64, or two
float16 that are neighbours along the summed axis. Lane `4 * y + x` holds:

| of | rows | columns |
|---|---|---|
| the left operand | y, y + 8 | x, x + 4 |
| the right operand | x, x + 4 | y |
| the sums | y, y + 8 | 2 * x, 2 * x + 1 |
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from cl_compiler import _numbers
from cl_compiler._collective import sub_groups
from cl_compiler._collective.tiles import accesses
from cl_compiler._front.arrays import elements
from cl_compiler._ir import nodes
from cl_compiler._ir.operations import Op, TensorOp
from cl_compiler._ir.types import Constant, Memory, Operand, Space, Type, Value
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import STORAGE_TYPES, Array, PyValue, Scalar, as_tuple

meanings = Meanings()

_Numbers = tuple[Any, ...]
_WORD = np.dtype(np.uint32)


def multiply(sums: _Numbers, lefts: tuple[_Numbers, _Numbers], rights: tuple[_Numbers, _Numbers]) -> _Numbers:
    """One multiplication for each two rows on the left and each column on the right.

    Each operand has a lane's cells at two depths. The sums are in rows, with two for each such column.
    """
    lanes = sub_groups.exchange("add_product", (lefts, rights))
    y, x = divmod(sub_groups.sub_group_local_id(), 4)

    def lines(operand: int, position: int) -> Any:
        """The lines that four lanes hold between them, along the whole summed axis."""
        cells = np.array([lanes[4 * position + lane][operand] for lane in range(4)])
        cells = np.ascontiguousarray(cells.transpose(2, 1, 0).reshape(-1, 8))
        return (cells.view(np.float16) if cells.dtype == _WORD else cells).astype(type(sums[0]))

    rows, columns = lines(0, y), np.stack([lines(1, 2 * x), lines(1, 2 * x + 1)], 1)
    total = np.array(sums).reshape(len(rows), -1)
    for depth in range(rows.shape[1]):
        total += np.outer(rows[:, depth], columns[..., depth])
    return tuple(total.flat)


def load_matrices(panel: Any, index: tuple[int, int], transposed: bool) -> _Numbers:
    """A cell from each of four 8 by 8 matrices of float16. Each lane names one of their rows, in order."""
    rows = sub_groups.exchange("add_product", accesses.read(panel, index, 8))
    matrices = np.array([rows[lane] for lane in sorted(rows)]).reshape(4, 8, 8)
    y, x = divmod(sub_groups.sub_group_local_id(), 4)
    cells = (matrices.mT if transposed else matrices)[:, y, 2 * x : 2 * x + 2]
    return tuple(np.ascontiguousarray(cells).view(_WORD).flat)


def shifted(array: Any, row: int, column: int) -> Any:
    """`array[..., row:, column:]`, with an offset that stays in a register.

    NVIDIA's compiler would otherwise compute it again in each iteration, and for each constant index.
    """
    return array[..., row:, column:]


def can_copy(matrix: Any) -> bool:
    """Whether `copy` takes a matrix's elements, as a compile-time constant."""
    return True


def copy(panel: Any, to: tuple[int, int], matrix: Any, at: tuple[int, int], count: int, exists: bool) -> None:
    """Start to copy 4, 8 or 16 aligned bytes to local memory, or zeros if the source does not exist."""
    accesses.write(panel, to, accesses.read(matrix, at, count) if exists else (0,) * count)


def commit() -> None:
    """End a batch of copies."""


def wait(unfinished: int) -> None:
    """Wait until all of this item's batches of copies but the last few are done."""


def _emit(
    context: Context, op: TensorOp, results: list[Type], memories: tuple[Memory, ...], *operands: Operand
) -> list[Operand]:
    values = tuple(map(Value, results))
    context.emit(nodes.Tensor(context.position, values, op, memories, operands))
    return list(values)


@meanings.lowers(multiply)
def _multiply(context: Context, sums: Any, lefts: PyValue, rights: PyValue) -> tuple[Scalar, ...]:
    def operands(numbers: Any) -> list[Operand]:
        return [_numbers.convert(context, each, each.dtype).operand for each in numbers]

    totals = operands(sums)
    (left, deeper_left), (right, deeper_right) = (map(operands, as_tuple(each)) for each in (lefts, rights))
    width = 2 * len(right)

    def write(live: Value) -> list[Operand]:
        for row in range(0, len(left), 2):
            for column, cells in enumerate(zip(right, deeper_right, strict=True)):
                places = [(row + down) * width + 2 * column + across for down in (0, 1) for across in (0, 1)]
                given = (
                    *left[row : row + 2],
                    *deeper_left[row : row + 2],
                    *cells,
                    *(totals[at] for at in places),
                )
                results = _emit(context, TensorOp.MULTIPLY, [totals[0].type] * 4, (), *given)
                for at, result in zip(places, results, strict=True):
                    totals[at] = result
        return totals

    return tuple(Scalar(sums[0].dtype, (total,)) for total in sub_groups.together(context, write))


@meanings.lowers(load_matrices)
def _load_matrices(context: Context, panel: Array, index: PyValue, transposed: bool) -> tuple[Scalar, ...]:
    place, op = (
        accesses.locate(context, panel, index),
        TensorOp.LOAD_TRANSPOSED if transposed else TensorOp.LOAD,
    )
    elements.note_read(context, place)
    cells = _emit(context, op, [Type.U32] * 4, (place.memory,), place.offset)
    return tuple(Scalar(_WORD, (cell,)) for cell in cells)


@meanings.lowers(shifted)
def _shifted(context: Context, array: Array, row: PyValue, column: PyValue) -> Array:
    offset = accesses.locate(context, array, (0, row, column)[-len(array.shape) :]).offset
    if "tensor_cores" in context.device.features:
        type = Type.I32 if array.memory.space is Space.LOCAL else Type.I64
        (hidden,) = _emit(context, TensorOp.HIDE, [type], (), context.compute(Op.CONVERT, offset, type=type))
        offset = context.compute(Op.CONVERT, hidden, type=Type.I64)
    return dataclasses.replace(array, offset=offset)


@meanings.lowers(can_copy)
def _can_copy(context: Context, matrix: Array) -> bool:
    return (
        matrix.memory.space is Space.GLOBAL
        and matrix.memory.element is STORAGE_TYPES[matrix.dtype]
        and matrix.alignment >= matrix.dtype.itemsize
    )


@meanings.lowers(copy)
def _copy(
    context: Context, panel: Array, to: PyValue, matrix: Array, at: PyValue, count: int, exists: PyValue
) -> None:
    target, source = accesses.locate(context, panel, to), accesses.locate(context, matrix, at)
    elements.note_write(context, target)
    elements.note_read(context, source)
    size, condition = Constant(Type.I32, count * panel.dtype.itemsize), _numbers.truth(context, exists)
    memories = target.memory, source.memory
    _emit(context, TensorOp.COPY, [], memories, target.offset, source.offset, size, condition)


@meanings.lowers(commit)
def _commit(context: Context) -> None:
    _emit(context, TensorOp.COMMIT, [], ())


@meanings.lowers(wait)
def _wait(context: Context, unfinished: int) -> None:
    _emit(context, TensorOp.WAIT, [], (), Constant(Type.I32, unfinished))
