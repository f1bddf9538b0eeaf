"""The GPU's product of stacks of matrices, in which a group computes a tile of the result."""

from __future__ import annotations

import operator
from typing import Any

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._base.groups import in_groups
from cl_array._base.language import clc
from cl_array._base.layout import pieces
from cl_array._functions.kernels import divided, kernel
from cl_array._functions.linalg.thin_product import matrix_of

_BAND = 8
"""Groups that run together take this many rows of tiles, so that they share operands in the cache."""


def _from_zero(value: Any) -> Any:
    return value.dtype.type(0) - value


@kernel(fma=True)
def multiply_tiles(left: Any, right: Any, out: Any, parts: Any, reach: Any, constants: clc.Const) -> None:
    """With several parts, `out[b * parts + p]` gets the sums over the p-th `reach` of the summed axis."""
    plan: Any = constants
    tiling, subtract = plan
    height, width = out.shape[-2:]
    down, across = (height + tiling.rows - 1) // tiling.rows, (width + tiling.columns - 1) // tiling.columns
    number, place = divided(clc.group_id(0), down * across)
    band, place = divided(place, _BAND * across)
    j, i = divided(place, min(_BAND, down - band * _BAND))
    row, column = (band * _BAND + i) * tiling.rows, j * tiling.columns
    batch, part = divided(number, parts)
    rows, columns = slice(row, row + tiling.rows), slice(column, column + tiling.columns)
    summed = slice(part * reach, part * reach + reach)
    a, b = matrix_of(left, batch)[rows, summed], matrix_of(right, batch)[summed, columns]
    target = matrix_of(out, number)[rows, columns]
    if subtract:
        clc.load_tile(target, tiling).map(operator.neg).add_product(a, b).map(_from_zero).store(target)
    else:
        clc.zero_tile(target.shape, a.dtype, tiling).add_product(a, b).store(target)


def multiply_into(out: CLArray, left: CLArray, right: CLArray, subtract: bool = False) -> None:
    """`out[...] = left @ right`, or `out -= left @ right`, for stacks of one dtype.

    No element of `out` may be one of an operand.
    """
    if abs(out.strides[-2]) < abs(out.strides[-1]):
        out, left, right = out.mT, right.mT, left.mT

    def launch(items: int) -> None:
        tiling = (
            clc.Tiling(64, 64, 128)
            if items >= 128 and out.itemsize < 16
            else clc.Tiling(32, 32, min(items, 128))
        )
        groups = out.shape[0] * pieces(out.shape[1], tiling.rows) * pieces(out.shape[2], tiling.columns)
        sizes = {"global_size": groups * tiling.items, "local_size": tiling.items}
        multiply_tiles(left, right, out, 1, left.shape[-1], (tiling, subtract), **sizes)

    if out.size:
        in_groups(out.device, launch)


def tiled_product(left: CLArray, right: CLArray) -> CLArray:
    """The products of two stacks of matrices of one dtype."""
    result = allocate((*left.shape[:2], right.shape[2]), left.dtype, left.device)
    multiply_into(result, left, right)
    return result
