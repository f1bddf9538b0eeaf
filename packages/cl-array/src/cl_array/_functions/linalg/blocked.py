"""LU and Cholesky by blocks, for stacks of matrices of any size.

The work is stored by columns, so that neighbouring work-items take neighbouring rows.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._base.groups import launch_groups
from cl_array._base.language import clc
from cl_array._base.layout import pieces
from cl_array._base.tuning import GROUP
from cl_array._functions.construction import ranges
from cl_array._functions.elementwise.composites import conjugated
from cl_array._functions.kernels import kernel
from cl_array._functions.linalg.small import magnitude, multiplier

_BLOCK = 32

_TILE = 4


def _better(first: Any, second: Any) -> Any:
    wins = second[0] > first[0] or (second[0] == first[0] and second[1] < first[1])
    return second if wins else first


@kernel(fma=True)
def _factor_panel(panels: Any, swaps: Any) -> None:
    """Crout's LU with partial pivoting, by a group for each panel. `panels[i, j]` is column j."""
    item, items = clc.local_id(0), clc.local_size(0)
    panel = panels[clc.group_id(0)]
    width, height = panel.shape
    for j in range(width):
        best = magnitude(panel.dtype.type(0)), j
        for row in range(j + item, height, items):
            value = panel[j, row]
            for k in range(j):
                value -= panel[k, row] * panel[j, k]
            panel[j, row] = value
            best = _better(best, (magnitude(value) if value == value else math.inf, row))
        chosen = clc.group_reduce(_better, best)[1]
        clc.barrier()
        for column in range(item, width, items):
            panel[column, j], panel[column, chosen] = panel[column, chosen], panel[column, j]
        if item == 0:
            swaps[clc.group_id(0), j] = chosen - j
        clc.barrier()
        for column in range(j + 1 + item, width, items):
            value = panel[column, j]
            for k in range(j):
                value -= panel[k, j] * panel[column, k]
            panel[column, j] = value
        for row in range(j + 1 + item, height, items):
            panel[j, row] = multiplier(panel[j, row], panel[j, j])
        clc.barrier()


@kernel
def _swap_rows(columns: Any, swaps: Any) -> None:
    i, j = divmod(clc.global_id(0), columns.shape[1])
    column = columns[i, j]
    for row in range(swaps.shape[1]):
        other = row + swaps[i, row]
        column[row], column[other] = column[other], column[row]


@kernel(fma=True)
def _substitute_each(lower: Any, vectors: Any, has_unit_diagonal: bool) -> None:
    i, j = divmod(clc.global_id(0), vectors.shape[1])
    vector = vectors[i, j]
    for row in range(len(vector)):
        value = vector[row]
        for k in range(row):
            value -= lower[i, row, k] * vector[k]
        vector[row] = value if has_unit_diagonal else value / lower[i, row, row]


def _substitute(lower: CLArray, vectors: CLArray, *, has_unit_diagonal: bool = False) -> None:
    """Replace each `vectors[i, j]` by its solution for the lower triangle of `lower[i]`."""
    _substitute_each(lower, vectors, has_unit_diagonal, global_size=math.prod(vectors.shape[:2]))


@kernel(fma=True)
def _subtract_tiles(target: Any, left: Any, right: Any) -> None:
    _, height, width = target.shape
    down, across = (height + _TILE - 1) // _TILE, (width + _TILE - 1) // _TILE
    rest, x = divmod(clc.global_id(0), across)
    i, y = divmod(rest, down)
    rows, columns = [y + step * down for step in range(_TILE)], [x + step * across for step in range(_TILE)]
    lefts = [left[i, min(row, height - 1)] for row in rows]
    rights = [right[i, :, min(column, width - 1)] for column in columns]
    cells = [(row, column, row < height and column < width) for row in rows for column in columns]
    values = (*[target[i, row, column] if exists else target.dtype.type(0) for row, column, exists in cells],)
    for k in range(left.shape[2]):
        first, second = [line[k] for line in lefts], [line[k] for line in rights]
        values = (*[values[at] - first[at // _TILE] * second[at % _TILE] for at in range(_TILE * _TILE)],)
    for (row, column, exists), value in zip(cells, values):  # noqa: B905
        if exists:
            target[i, row, column] = value


def _subtract_product(target: CLArray, left: CLArray, right: CLArray) -> None:
    """`target -= left @ right` in one launch and in place. The summed axis is only a block long."""
    count, height, width = target.shape
    _subtract_tiles(target, left, right, global_size=count * pieces(height, _TILE) * pieces(width, _TILE))


def eliminate(a: CLArray, b: CLArray | None = None) -> tuple[CLArray, CLArray]:
    """Bring `[a | b]` to upper triangular form. Gives its columns, and how far down each row was swapped.

    The entries below the diagonal are undefined.
    """
    count, n, _ = a.shape
    columns = allocate((count, n + (0 if b is None else b.shape[2]), n), a.dtype, a.device)
    columns[:, :n] = a.mT
    if b is not None:
        columns[:, n:] = b.mT
    swaps = allocate((count, n), np.dtype(np.int32), a.device)
    group = _BLOCK if n <= 2 * _BLOCK else GROUP
    for start in range(0, n, _BLOCK):
        stop = min(start + _BLOCK, n)
        width = stop - start
        panel, right, own = columns[:, start:stop, start:], columns[:, stop:, start:], swaps[:, start:stop]
        launch_groups(_factor_panel, a.device, count, group, panel, own)
        if right.size:
            _swap_rows(right, own, global_size=count * right.shape[1])
            solved = right[..., :width]
            _substitute(panel[..., :width].mT, solved, has_unit_diagonal=True)
        if stop < n:
            _subtract_product(right[..., width:], solved, panel[..., width:])
    return columns, swaps


def back_substitute(columns: CLArray) -> CLArray:
    """The solutions, from the columns that `eliminate` gave."""
    n = columns.shape[2]
    solutions = columns[:, n:]
    for start in reversed(range(0, n, _BLOCK)):
        stop = min(start + _BLOCK, n)
        upper, block = columns[:, start:stop, start:stop].mT, solutions[..., start:stop]
        _substitute(upper[:, ::-1, ::-1], block[..., ::-1])
        if start:
            _subtract_product(solutions[..., :start], block, columns[:, start:stop, :start])
    return solutions.mT.copy()


@kernel(fma=True)
def _factor_block(blocks: Any, failed: Any) -> None:
    """Cholesky's factor in place, by a group for each block."""
    item, items = clc.local_id(0), clc.local_size(0)
    block = blocks[clc.group_id(0)]
    for j in range(len(block)):
        square = block[j, j].real
        for k in range(j):
            square -= (block[j, k] * block[j, k].conjugate()).real
        root = np.sqrt(square)
        clc.barrier()
        for row in range(j + 1 + item, len(block), items):
            value = block[row, j]
            for k in range(j):
                value -= block[row, k] * block[j, k].conjugate()
            block[row, j] = value / root
        if item == 0:
            block[j, j] = root
            if square <= 0:
                failed[0] = 1
        clc.barrier()


def cholesky(a: CLArray, failed: CLArray) -> CLArray:
    """The lower factors, from the lower triangles."""
    count, n, _ = a.shape
    columns = a.mT.copy()
    for start in range(0, n, _BLOCK):
        stop = min(start + _BLOCK, n)
        block, below = columns[:, start:stop, start:stop].mT, columns[:, start:stop, stop:]
        launch_groups(_factor_block, a.device, count, _BLOCK, block, failed)
        if stop < n:
            _substitute(conjugated(block), below.mT)
            _subtract_product(columns[:, stop:, stop:], conjugated(below.mT), below)
    return ranges.tril(columns.mT)
