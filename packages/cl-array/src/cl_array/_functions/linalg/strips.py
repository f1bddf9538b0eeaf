"""Triangular solves and updates of low rank, in which a group takes a strip of a few columns.

Matrices are indexed by column and then by row, so that neighbouring work-items take neighbouring rows.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._base import tuning
from cl_array._base.groups import in_groups
from cl_array._base.language import clc, compiler
from cl_array._base.layout import pieces
from cl_array._functions.kernels import divided, kernel
from cl_array._functions.linalg.small import magnitude
from cl_array._functions.linalg.tiled_product import multiply_into

STRIP = 8


class Strips(NamedTuple):
    """The constants of a kernel that works on strips."""

    block: int
    """The most rows that are solved at once."""
    width: int
    group: int
    batch: int = 8
    """The factors that a work-item loads at once. It divides the depth of every block but the last."""

    @property
    def cells(self) -> int:
        """The columns of a block's row that one work-item solves."""
        return max(1, self.block * self.width // self.group)


plan_of = functools.cache(Strips)
"""A launch knows the same object again sooner than an equal one."""


def block_for(device: cl.Device, itemsize: int) -> int:
    """The side of a triangle that fits in local memory beside a strip."""
    return 32 if 32 * 48 * itemsize <= device.local_memory_size else 16


def group_for(rows: int, largest: int) -> int:
    """A power of two that gives each row a work-item, if it can."""
    return min(largest, max(32, 1 << (rows - 1).bit_length()))


def multiply_add(x: Any, y: Any, total: Any) -> Any:
    """`x * y + total`, in an order that takes four fused operations for complex numbers."""
    if total.dtype.kind != "c":
        return x * y + total
    real = total.real + x.real * y.real - x.imag * y.imag
    return total.dtype.type(complex(real, total.imag + x.real * y.imag + x.imag * y.real))


def inverse_of(divisor: Any) -> Any:
    """What `quotient` needs. It is NaN if it might overflow or lose digits."""
    size, limit = magnitude(divisor), 2.0**60 if divisor.real.dtype == np.float32 else 2.0**500
    square = (divisor * divisor.conjugate()).real if divisor.dtype.kind == "c" else divisor
    inverse = 1 / square if 1 / limit < size < limit else size.dtype.type(math.nan)
    return compiler.times(divisor.conjugate(), inverse) if divisor.dtype.kind == "c" else inverse


def quotient(x: Any, divisor: Any, inverse: Any) -> Any:
    """`x / divisor`, as a product and a correction. Without a usable inverse, the result is NaN."""
    rough = x * inverse
    return multiply_add(multiply_add(-rough, divisor, x), inverse, rough)


def _zeros(values: Any) -> Any:
    return (*[value.dtype.type(0) for value in values],)


def _less(values: Any, sums: Any) -> Any:
    return (*[values[at] - sums[at] for at in range(len(values))],)


def _add_term(values: Any, sums: Any, factor: Any, known: Any, is_elimination: Any) -> Any:
    """The products are added up before they are subtracted, which rounds a large value only once.

    A row that equals the pivot's has a factor of 1. It then rounds as that row did, and so becomes zero.
    """
    if is_elimination and factor == 1:
        values, sums = _less(values, sums), _zeros(sums)
    return values, (*[multiply_add(factor, known[at], sums[at]) for at in range(len(sums))],)


def own_cells(plan: Any) -> Any:
    """The row of a block that a work-item solves, and its columns, which may lie outside the strip."""
    slot, row = divided(clc.local_id(0), plan.block)
    return row, (*[slot * plan.cells + cell for cell in range(plan.cells)],)


def load_triangle(lower: Any, start: Any, depth: Any, plan: Any) -> Any:
    """A block on the diagonal, in local memory. The caller's barrier must follow."""
    triangle = clc.local_array((plan.block, plan.block), lower.dtype)
    slot, row = divided(clc.local_id(0), plan.block)
    for k in clc.unroll(range(0, plan.block, plan.group // plan.block)):
        if k + slot <= row < depth:
            triangle[k + slot, row] = lower[start + k + slot, start + row]
    return triangle


def solve_block(triangle: Any, depth: Any, values: Any, known: Any, plan: Any, is_unit: Any) -> None:
    """Fill `known[row, column]` with the solution for a block on the diagonal, given `own_cells`' values."""
    row, columns = own_cells(plan)
    sums, own = _zeros(values), np.int32(row if columns[0] < plan.width and row < depth else -1)
    diagonal = triangle.dtype.type(1) if is_unit or own < 0 else triangle[row, row]
    inverse = diagonal if is_unit else inverse_of(diagonal)
    for k in range(depth):
        if own == np.int32(k):
            for column, value in zip(columns, _less(values, sums)):  # noqa: B905
                found = value if is_unit else quotient(value, diagonal, inverse)
                known[row, column] = found if is_unit or found == found else value / diagonal
        clc.barrier()
        if own > np.int32(k):
            line = clc.load_vector(known, (k, columns[0]), plan.cells)
            values, sums = _add_term(values, sums, triangle[k, row], line, is_unit)


def update_row(
    lower: Any, start: Any, depth: Any, strip: Any, row: Any, known: Any, plan: Any, is_elimination: Any
) -> None:
    """`strip[:, row] -= lower[start : start + depth, row] @ known`. The strip may be short of columns."""
    values = (*[strip[min(column, len(strip) - 1), row] for column in range(plan.width)],)
    sums = _zeros(values)
    for k in range(0, depth, plan.batch):
        factors = [lower[start + k + at, row] for at in range(plan.batch)]
        for at in clc.unroll(range(plan.batch)):
            line = clc.load_vector(known, (k + at, 0), plan.width)
            values, sums = _add_term(values, sums, factors[at], line, is_elimination)
    for column in clc.unroll(range(plan.width)):
        if column < len(strip):
            strip[column, row] = values[column] - sums[column]


def store_block(strip: Any, start: Any, depth: Any, known: Any, plan: Any) -> None:
    """Write what `solve_block` found."""
    row, columns = own_cells(plan)
    for column in columns:
        if row < depth and column < len(strip):
            strip[column, start + row] = known[row, column]


@kernel(fma=True)
def _substitute(lowers: Any, sides: Any, out: Any, is_unit: clc.Const, constants: clc.Const) -> None:
    """With `out`, this is `back_substitute`, and `sides` may also be the columns after the triangle's."""
    plan: Any = constants
    if out is not None:
        sides = sides[:, sides.shape[1] - out.shape[2] :, ::-1]
        lowers, out = lowers[:, out.shape[1] - 1 :: -1, ::-1], out.mT[..., ::-1]
    n = sides.shape[2]
    i, number = divided(clc.group_id(0), (sides.shape[1] + plan.width - 1) // plan.width)
    own = slice(number * plan.width, (number + 1) * plan.width)
    lower, strip = lowers[i], sides[i, own]
    known = clc.local_array((plan.block, plan.width), sides.dtype)
    row, columns = own_cells(plan)
    for start in range(0, n, plan.block):
        depth = min(plan.block, n - start)
        values = (*[strip[min(at, len(strip) - 1), min(start + row, n - 1)] for at in columns],)
        triangle = load_triangle(lower, start, depth, plan)
        clc.barrier()
        solve_block(triangle, depth, values, known, plan, is_unit)
        store_block(strip if out is None else out[i, own], start, depth, known, plan)
        for below in range(start + depth + clc.local_id(0), n, plan.group):
            update_row(lower, start, depth, strip, below, known, plan, is_unit)
        clc.barrier()


def _launch(triangle: CLArray, sides: CLArray, out: CLArray | None, columns: int, is_unit: bool) -> None:
    block, width = block_for(sides.device, sides.itemsize), STRIP if columns > 1 else 1
    groups = len(sides) * pieces(columns, width)

    def launch(group: int) -> None:
        plan = plan_of(block, width, group, block if width == 1 else 8)
        _substitute(triangle, sides, out, is_unit, plan, global_size=groups * group, local_size=group)

    in_groups(sides.device, launch, strip_group(groups, sides.shape[2], tuning.GROUP))


def substitute(lower: CLArray, sides: CLArray, *, is_unit: bool = False) -> None:
    """Replace each `sides[i, j]` by its solution for the triangle `lower[i, column, row]`."""
    _launch(lower, sides, None, sides.shape[1], is_unit)


def back_substitute(columns: CLArray, out: CLArray) -> None:
    """Fill `out[i, row, j]` with the solutions, given an upper triangle's columns and then the right sides.

    Those are overwritten. A zero on the diagonal gives infinities or NaN.
    """
    _, n, width = out.shape
    while n > tuning.FACTOR_STRIPS_UP_TO:
        rows = slice(n - tuning.FACTOR_PANEL, n)
        _launch(columns[:, rows, rows], columns[..., rows], out[:, rows], width, False)
        n = rows.start
        multiply_into(columns[:, -width:, :n], out[:, rows].mT, columns[:, rows, :n], subtract=True)
    if n < out.shape[1]:
        columns, out = columns[..., :n], out[:, :n]
    _launch(columns, columns, out, width, False)


def strip_group(groups: int, rows: int, largest: int) -> int:
    """The size of a strip's group. There are only two, since each is compiled."""
    return 32 if rows <= 64 and groups >= tuning.FACTOR_BY_ITEMS_FROM else largest
