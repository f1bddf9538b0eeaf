"""The GPU's product of matrices with a few vectors, which only has to read each matrix at full speed."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import cl_core as cl
from cl_array._base import tuning
from cl_array._base.dtypes import DType
from cl_array._base.groups import in_groups
from cl_array._base.language import clc, compiler
from cl_array._base.layout import new_view, pieces
from cl_array._functions.kernels import divided, site_for, view_kernel
from cl_array._functions.linalg.product_operands import accumulator_dtype, add_parts, matrix_of, transposes
from cl_core.extend import View

_LOADS = 16
"""The most elements that a work-item loads before it uses any."""


class _Group(NamedTuple):
    """A group takes some rows of a matrix, and each row is shared among some lanes."""

    rows: int
    lanes: int
    by_rows: bool
    """Whether the matrix's memory runs along its rows, so that neighbouring items are lanes of one."""
    vectors: int
    transposed: bool


def _add(sums: Any, value: Any, factors: Any) -> Any:
    return (*[sums[at].dtype.type(value) * factors[at] + sums[at] for at in range(len(sums))],)


@view_kernel(fma=True)
def _multiply(matrices: Any, vectors: Any, out: Any, parts: Any, reach: Any, constants: clc.Const) -> None:
    """`out[b * parts + p]` gets the sums over the p-th `reach` of the summed axis."""
    group: Any = constants
    height, length = matrix_of(matrices, 0, group.transposed).shape
    item, lanes = clc.local_id(0), group.lanes
    own, lane = (item // lanes, item % lanes) if group.by_rows else (item % group.rows, item // group.rows)
    number, block = divided(clc.group_id(0), (height + group.rows - 1) // group.rows)
    batch, part = divided(number, parts)
    row = block * group.rows + own
    line = matrix_of(matrices, batch, group.transposed)[min(row, height - 1)]
    factors = matrix_of(vectors, batch, group.transposed)
    level, stop = part * reach + lane, min(part * reach + reach, length)
    dtype = compiler.constant_call(accumulator_dtype, line.dtype)
    sums = (*[dtype.type(0) for _ in range(group.vectors)],)
    for loads in (_LOADS // min(group.vectors, 2), 4, 1):
        while level + (loads - 1) * lanes < stop:
            values = [line[level + at * lanes] for at in range(loads)]
            for at in clc.unroll(range(loads)):
                sums = _add(sums, values[at], factors[level + at * lanes])
            level += loads * lanes

    shared = clc.local_array((group.vectors, group.rows * lanes), dtype)
    for step in clc.unroll(range(clc.popcount(lanes - 1))):
        half = lanes >> step + 1
        if half <= lane < 2 * half:
            for at in clc.unroll(range(group.vectors)):
                shared[at, item] = sums[at]
        clc.barrier()
        if lane < half:
            other = item + (half if group.by_rows else half * group.rows)
            sums = (*[sums[at] + shared[at, other] for at in range(group.vectors)],)
    if lane == 0 and row < height:
        for at in clc.unroll(range(group.vectors)):
            matrix_of(out, number, group.transposed)[row, at] = out.dtype.type(sums[at])


@functools.lru_cache(1024)
def _plan(
    device: cl.Device, dtype: DType, items: int, sizes: tuple[int, ...], by_rows: bool, transposed: bool
) -> tuple[_Group, int, int, int]:
    """The shape of a group, how many there are, and into how many parts of what length the sum is cut."""
    batches, height, length, vectors = sizes
    room = device.local_memory_size - tuning.LOCAL_BYTES_FOR_DRIVER
    while items > tuning.SMALLEST_GROUP and items * vectors * max(dtype.itemsize, 4) > room:
        items //= 2
    wanted = tuning.THIN_GROUPS_PER_UNIT * device.compute_units
    # Only a few shapes of group are used, since each is compiled by itself.
    if length <= 4 or (length < 32 and not by_rows):
        lanes = 1
    elif by_rows:
        is_low = batches * height * 32 < wanted * items // 2
        lanes = items if is_low and length >= 8 * items else 32 if length >= 64 else 4
    else:
        lanes = items // (32 if batches * height >= 16 * wanted and height > 16 else 16 if height > 8 else 8)
    groups = batches * pieces(height, items // lanes)
    # Cutting the sum takes a second launch, which pays only if a group would otherwise take longer.
    rounds = length // (_LOADS * lanes)
    parts = max(1, min(wanted // groups, rounds)) if rounds >= tuning.THIN_SPLIT_FROM else 1
    reach = pieces(length, parts * lanes) * lanes
    return _Group(items // lanes, lanes, by_rows, vectors, transposed), groups * parts, parts, reach


def thin_product(out: View, left: View, right: View, sizes: tuple[int, int, int, int]) -> None:
    """`out[...] = left @ right`, given the batches, the rows, the length of the sum and the columns."""
    (batches, rows, length, columns), device = sizes, out.allocation.device
    if transposed := len(left.shape) == 1 or (rows < columns and len(right.shape) > 1):
        left, right, sizes = right, left, (batches, columns, length, rows)
        along, across = left.strides[-2:]
    else:
        across, along = left.strides[-2:]
    by_rows = sizes[1] == 1 or abs(along) <= abs(across)

    def launch(items: int) -> None:
        group, groups, parts, reach = _plan(device, out.dtype, items, sizes, by_rows, transposed)
        target, items = out, group.rows * group.lanes
        if parts > 1:
            target = new_view((batches * parts, rows, columns), accumulator_dtype(out.dtype), device)
        site = site_for(_multiply(), group, left.strides, right.strides)
        site(groups * items, items, None, (left, right, target, parts, reach, group))
        if parts > 1:
            add_parts(out, transposes(target) if len(out.shape) == 1 and transposed else target, parts)

    in_groups(device, launch, tuning.GROUP if by_rows else 2 * tuning.GROUP)
