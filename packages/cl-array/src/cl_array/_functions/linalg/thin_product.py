"""The GPU's product of matrices with a few vectors, which only has to read each matrix at full speed."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._base import tuning
from cl_array._base.dtypes import DType
from cl_array._base.groups import in_groups
from cl_array._base.language import clc
from cl_array._base.layout import pieces
from cl_array._functions.kernels import divided, kernel

_LOADS = 8
"""The elements that a work-item loads before it uses any."""


class _Shape(NamedTuple):
    """A group takes some rows of a matrix, and each row is shared among some lanes."""

    rows: int
    lanes: int
    by_rows: bool
    """Whether the matrix's memory runs along its rows, so that neighbouring items are lanes of one."""
    vectors: int
    sums: DType


def matrix_of(stack: Any, batch: Any) -> Any:
    """In a kernel: one matrix of a stack. A matrix stands for all of them, and a vector is one column."""
    if stack.ndim == 1:
        return stack[:, None]
    return stack if stack.ndim == 2 else stack[batch]


def sum_dtype(dtype: DType) -> DType:
    """The dtype in which products are added. Narrow integers wrap to the same result."""
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32 if dtype.kind == "f" else np.int32)


def _add(sums: Any, value: Any, vectors: Any, batch: Any, level: Any) -> Any:
    wide = sums[0].dtype.type(value)
    if vectors is None:
        return (sums[0] + wide,)
    factors = matrix_of(vectors, batch)[level]
    return (*[wide * factors[at] + sums[at] for at in range(len(sums))],)


@kernel(fma=True)
def _multiply(matrices: Any, vectors: Any, out: Any, parts: Any, reach: Any, constants: clc.Const) -> None:
    """`out[b * parts + p]` gets the sums over the p-th `reach` of the summed axis. No vectors mean ones."""
    shape: Any = constants
    height, length = matrices.shape[-2:]
    item, lanes = clc.local_id(0), shape.lanes
    own, lane = (item // lanes, item % lanes) if shape.by_rows else (item % shape.rows, item // shape.rows)
    number, block = divided(clc.group_id(0), (height + shape.rows - 1) // shape.rows)
    batch, part = divided(number, parts)
    row = block * shape.rows + own
    line = matrix_of(matrices, batch)[min(row, height - 1)]
    level, stop = part * reach + lane, min(part * reach + reach, length)
    sums = (*[shape.sums.type(0) for _ in range(shape.vectors)],)
    while level + (_LOADS - 1) * lanes < stop:
        values = [line[level + at * lanes] for at in range(_LOADS)]
        for at in clc.unroll(range(_LOADS)):
            sums = _add(sums, values[at], vectors, batch, level + at * lanes)
        level += _LOADS * lanes
    for rest in range(level, stop, lanes):
        sums = _add(sums, line[rest], vectors, batch, rest)

    shared = clc.local_array((shape.vectors, shape.rows * lanes), shape.sums)
    for step in clc.unroll(range(clc.popcount(lanes - 1))):
        half = lanes >> step + 1
        if half <= lane < 2 * half:
            for at in clc.unroll(range(shape.vectors)):
                shared[at, item] = sums[at]
        clc.barrier()
        if lane < half:
            other = item + (half if shape.by_rows else half * shape.rows)
            sums = (*[sums[at] + shared[at, other] for at in range(shape.vectors)],)
    if lane == 0 and row < height:
        for at in clc.unroll(range(shape.vectors)):
            matrix_of(out, number)[row, at] = sums[at]


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def thin_product(out: CLArray, matrices: CLArray, vectors: CLArray | None) -> None:
    """`out[...] = matrices @ vectors`, for operands as `matrix_of` takes them."""
    device, (height, length), strides = out.device, matrices.shape[-2:], matrices.strides
    batches, count = out.shape[0] if out.ndim == 3 else 1, out.shape[-1] if out.ndim > 1 else 1
    by_rows = height == 1 or abs(strides[-1]) <= abs(strides[-2])
    sums, wanted = sum_dtype(matrices.dtype), tuning.THIN_GROUPS_PER_UNIT * device.compute_units

    def launch(items: int) -> None:
        # Only a few shapes of group are used, since each is compiled by itself.
        if by_rows:
            few = batches * height * 32 < wanted * items
            lanes = items if length >= 4 * items and few else 32 if length >= 64 else 4
        else:
            lanes = items // (32 if height > 8 else 8) if length >= 32 else 1
        groups = batches * pieces(height, items // lanes)
        parts = max(1, min(wanted // groups, length // (2 * _LOADS * lanes)))
        if batches > 1 or vectors is None or length < 8 * _LOADS * lanes:
            parts = 1
        reach = pieces(length, parts * lanes) * lanes
        target = out if parts == 1 else allocate((parts, height, count), sums, device)
        shape = _Shape(items // lanes, lanes, by_rows, count, sums)
        sizes = {"global_size": groups * parts * items, "local_size": items}
        _multiply(matrices, vectors, target, parts, reach, shape, **sizes)
        if parts > 1:
            add_parts(out, target)

    in_groups(device, launch)


def add_parts(out: CLArray, parts: CLArray) -> None:
    """`out[...] = parts.sum(axis=0)`, where `out` is in C order or has only one long axis."""
    thin_product(out.reshape(-1), parts.reshape(len(parts), -1).T, None)
