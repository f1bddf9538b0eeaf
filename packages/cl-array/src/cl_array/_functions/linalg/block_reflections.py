"""Multiplying by a block of reflections, `I - V @ T @ V^H`, or by its adjoint."""

from __future__ import annotations

from typing import Any

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._base import tuning
from cl_array._base.groups import in_groups
from cl_array._base.language import clc
from cl_array._base.layout import pieces
from cl_array._functions.kernels import divided, kernel
from cl_array._functions.linalg import strips
from cl_array._functions.linalg.tiled_product import multiply_into

_LANES = 32
_RUN = 16
"""The products that are added up apart. One long sum of equal terms would lose more digits than LAPACK."""


@kernel(fma=True)
def _project(v: Any, target: Any, sums: Any, share: Any, constants: clc.Const) -> None:
    """`sums[i, part] = V^H @ target` over one part's rows. A work-item takes a column and a few vectors."""
    plan: Any = constants
    (_, height, depth), width, item = v.shape, target.shape[2], clc.local_id(0)
    rest, across = divided(clc.group_id(0), (width + _LANES - 1) // _LANES)
    (i, part), (slot, lane) = divided(rest, sums.shape[1]), divided(item, _LANES)
    column, cells, zero = across * _LANES + lane, plan.block * _LANES // plan.group, v.dtype.type(0)
    tile = clc.local_array((_RUN, plan.block), v.dtype)
    totals = (*[zero for _ in range(cells)],)
    for first in range(part * share, min((part + 1) * share, height), _RUN):
        own = [
            target[i, first + at, column] if first + at < height and column < width else zero
            for at in range(_RUN)
        ]
        for cell in clc.unroll(range(0, tile.size, plan.group)):
            row, k = divided(cell + item, plan.block)
            tile[row, k] = v[i, first + row, k].conjugate() if first + row < height and k < depth else zero
        clc.barrier()
        run = [zero for _ in range(cells)]
        for at in clc.unroll(range(_RUN)):
            line = clc.load_vector(tile, (at, slot * cells), cells)
            run = [strips.multiply_add(line[k], own[at], run[k]) for k in range(cells)]
        totals = (*[totals[k] + run[k] for k in range(cells)],)
        clc.barrier()
    for k in clc.unroll(range(cells)):
        if slot * cells + k < depth and column < width:
            sums[i, part, slot * cells + k, column] = totals[k]


@kernel(fma=True)
def _weigh(
    sums: Any, triangles: Any, weights: Any, start: Any, is_adjoint: Any, constants: clc.Const
) -> None:
    """Add up the parts, and multiply by T or its adjoint, which is to solve with the inverse."""
    plan: Any = constants
    _, depth, width = weights.shape
    i, number = divided(clc.group_id(0), (width + plan.width - 1) // plan.width)
    row, cells = strips.own_cells(plan)
    k = min(row, depth - 1) if is_adjoint else max(depth - 1 - row, 0)
    columns = [min(number * plan.width + cell, width - 1) for cell in cells]
    triangle = strips.load_triangle(triangles[i, start // plan.block, 0 if is_adjoint else 1], 0, depth, plan)
    values = (*[sums.dtype.type(0) for _ in cells],)
    for part in range(sums.shape[1]):
        values = (*[values[at] + sums[i, part, k, columns[at]] for at in range(plan.cells)],)
    known = clc.local_array((plan.block, plan.width), sums.dtype)
    clc.barrier()
    strips.solve_block(triangle, depth, values, known, plan, False)
    for cell in cells:
        if row < depth and cell < plan.width and number * plan.width + cell < width:
            weights[i, k, number * plan.width + cell] = known[row, cell]


def reflect(vectors: CLArray, triangles: CLArray, start: int, target: CLArray, *, is_adjoint: bool) -> None:
    """Multiply `target` by the block that begins at row and column `start` of the vectors.

    For each block, `triangles` has the inverse of T's adjoint, and that of T in reverse order. Both are lower
    triangles, indexed by column and row.
    """
    (count, height, width), device = target.shape, target.device
    block = strips.block_for(device, target.itemsize)
    v, tiles = vectors[:, start:, start : start + block], count * pieces(width, _LANES)
    wanted = pieces(tuning.QR_GROUPS_PER_UNIT * device.compute_units, tiles)
    share = _RUN * max(4, pieces(height, wanted * _RUN))
    parts = pieces(height, share)
    sums = allocate((count, parts, v.shape[2], width), target.dtype, device)
    weights = allocate((count, v.shape[2], width), target.dtype, device)

    def launch(group: int) -> None:
        plan = strips.plan_of(block, strips.STRIP, group)
        _project(v, target, sums, share, plan, global_size=tiles * parts * group, local_size=group)
        size = count * pieces(width, plan.width) * group
        _weigh(sums, triangles, weights, start, is_adjoint, plan, global_size=size, local_size=group)

    in_groups(device, launch)
    multiply_into(target, v, weights, subtract=True)
