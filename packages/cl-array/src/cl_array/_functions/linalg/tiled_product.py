"""The product of stacks of matrices by kernels. In all but the thinnest, a group computes a tile."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._array.creation import zeros
from cl_array._base import tuning
from cl_array._base.dtypes import DType
from cl_array._base.groups import in_groups
from cl_array._base.language import clc
from cl_array._base.layout import new_view, pieces
from cl_array._functions.kernels import divided, site_for, view_kernel
from cl_array._functions.linalg import tilings
from cl_array._functions.linalg.product_operands import accumulator_dtype, add_parts, matrix_of, transposes
from cl_array._functions.linalg.thin_product import thin_product
from cl_core.extend import View

_BAND = 8
"""Groups that run together take this many rows of tiles, so that they share operands in the cache."""
_DEEPEST_PANEL = 128


def _subtracted(product: Any, old: Any) -> Any:
    return old - product


@view_kernel(fma=True)
def _multiply_tiles(left: Any, right: Any, out: Any, parts: Any, reach: Any, constants: clc.Const) -> None:
    """`out[b * parts + p]` gets the sums over the p-th `reach` of the summed axis."""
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
    tile = clc.zero_tile(target.shape, a.dtype, tiling).add_product(a, b)
    (tile.map(_subtracted, target) if subtract else tile).store(target)


def _multiply_each(left: Any, right: Any, out: Any) -> None:
    batch, row, column = clc.global_id(0), clc.global_id(1), clc.global_id(2)
    a, b = matrix_of(left, batch), matrix_of(right, batch)
    total = out.dtype.type(0)
    for level in range(a.shape[1]):
        total += a[row, level] * b[level, column]
    matrix_of(out, batch)[row, column] = total


_multiply_fused = view_kernel(fma=True)(_multiply_each)
multiply_in_order = view_kernel()(_multiply_each)  # It rounds each product, so NumPy can give the same bits.


def _launch(tiling: Any, shape: tuple[int, int, int], *arguments: Any, subtract: bool = False) -> cl.Event:
    size, (left, right, out) = tilings.groups(tiling, *shape) * tiling.items, arguments[:3]
    site = site_for(_multiply_tiles(), tiling, subtract, out.dtype, out.strides, left.strides, right.strides)
    event: cl.Event = site(size, tiling.items, None, (*arguments, (tiling, subtract)))
    return event


def _trial(device: cl.Device, dtype: DType) -> Callable[[Any], cl.Event]:
    side, length = tuning.SEARCH_PRODUCT
    shapes = (side, length), (length, side)
    left, right = (zeros(shape, dtype=dtype, device=device).__cl_view__() for shape in shapes)
    out = new_view((side, side), dtype, device)
    return lambda tiling: _launch(tiling, (1, side, side), left, right, out, 1, length)


def _by_tiles(out: View, left: View, right: View, sizes: tuple[int, ...], subtract: bool) -> None:
    (batches, rows, length, columns), device, dtype = sizes, out.allocation.device, out.dtype
    # A long sum for few tiles is cut up, to keep the device busy. That must not depend on the tiling.
    parts, reach, target = 1, length, out
    if length >= 4 * tuning.PRODUCT_SPLIT_LENGTH:
        wanted = 4 * device.compute_units // (batches * pieces(rows, 64) * pieces(columns, 64))
        if (most := min(wanted, length // tuning.PRODUCT_SPLIT_LENGTH)) > 2:
            reach = pieces(length, most * _DEEPEST_PANEL) * _DEEPEST_PANEL
            parts = pieces(length, reach)
            target = new_view((batches * parts, rows, columns), accumulator_dtype(dtype), device)
    shape, (side, depth) = (batches * parts, rows, columns), tuning.SEARCH_PRODUCT

    def launch(items: int) -> None:
        tiling = tilings.from_table(device, dtype, items, shape)
        if batches * rows * columns >= side * side and length >= depth:
            tiling = tilings.searched(tiling, device, dtype, items, lambda: _trial(device, dtype))
        _launch(tiling, shape, left, right, target, parts, reach, subtract=subtract and parts == 1)

    in_groups(device, launch)
    if parts > 1:
        add_parts(out, target, parts, subtract)


def multiply_into(out: CLArray, left: CLArray, right: CLArray, subtract: bool = False) -> None:
    """`out[...] = left @ right`, or `out -= left @ right`, for numbers of one dtype.

    Each has up to three axes, and a matrix stands for a whole stack. Without `subtract`, one operand may be a
    vector. No element of `out` may be one of an operand.
    """
    first, second = left.__cl_view__(), right.__cl_view__()
    multiply_views(out.__cl_view__(), first, second, subtract)


def multiply_views(target: View, first: View, second: View, subtract: bool = False) -> None:
    """The same for views."""
    shape, strides = target.shape, target.strides
    if 0 in shape:
        return
    if len(shape) > 1 and abs(strides[-2]) < abs(strides[-1]) and shape[-2] > 1:
        target, first, second = transposes(target), transposes(second), transposes(first)
    batches, length = shape[0] if len(shape) == 3 else 1, first.shape[-1]
    rows = first.shape[-2] if len(first.shape) > 1 else 1
    columns = second.shape[-1] if len(second.shape) > 1 else 1
    sizes = batches, rows, length, columns
    is_tiny = length <= tuning.SHORT_PRODUCT and rows * columns < tuning.FEW_RESULTS
    if subtract:
        _by_tiles(target, first, second, sizes, subtract)
    elif (
        len(shape) > 1 and (is_tiny or tuning.is_cpu(target.allocation.device)) and target.dtype.itemsize >= 4
    ):
        _multiply_fused()(first, second, target, global_size=(batches, rows, columns))
    elif rows <= tuning.THIN_PRODUCT or columns <= tuning.THIN_PRODUCT:
        thin_product(target, first, second, sizes)
    else:
        _by_tiles(target, first, second, sizes, subtract)
