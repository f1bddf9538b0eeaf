"""Which elements of a tile each work-item holds, and the shape of the panels in local memory."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cl_compiler._collective.vectors import WIDEST_ACCESS
from cl_compiler._typing.values import DType

WARP = 32
_MOST_SUMS = 256


class Tiling(NamedTuple):
    """How a work-group computes a tile of a matrix product. All but `stages` are powers of two.

    It affects only speed: on one device, every tiling gives the same result.
    """

    rows: int = 64
    """The most rows of a tile, from 16."""
    columns: int = 64
    """The most columns of a tile, from 16."""
    items: int = 128
    """The size of the work-group, from 32. Each item must get from 8 to 256 elements of the tile."""
    depth: int = 8
    """How far a panel of an operand reaches along the summed axis, from 8 to 64. For float16, twice that."""
    stages: int = 2
    """How many panels of each operand are in local memory, from 2 to 8. Only tensor cores use more than 2."""

    def local_bytes(self, dtype: DTypeLike) -> int:
        """The most local memory that one `add_product` takes."""
        dtype, lines = np.dtype(dtype), self.rows + self.columns
        if dtype == np.float16:
            padding = max(self.rows, 2 * self.depth) + max(self.columns, 2 * self.depth)
        else:
            padding = self.depth * (4 if dtype.kind == "c" else 2)
        return self.stages * (self.depth * lines * sum_dtype(dtype).itemsize + padding * WIDEST_ACCESS)


class Side(NamedTuple):
    """The rows or the columns of a tile, which are both called lines. An item holds some runs of them."""

    lines: int
    items: int
    """The items that share the lines."""
    run: int
    runs: int


class Layout(NamedTuple):
    """What follows from a tiling, a dtype and a device."""

    rows: Side
    columns: Side
    items: int
    depth: int
    stages: int
    dtype: DType
    """That of the operands."""
    sums: DType
    real: DType
    """That of each part of a sum."""
    cells: DType
    """That of the panels. Each part of a complex operand has its own."""
    vector: int
    """The cells in the widest access."""
    tensor: bool
    """Whether tensor cores multiply."""
    halves: bool
    """Whether they multiply float16, which they read from panels in either order."""


def sum_dtype(dtype: DType) -> DType:
    """The dtype in which products are added."""
    if dtype.itemsize >= 4:
        return dtype
    return np.dtype(np.float32 if dtype.kind == "f" else np.int32)


def _check(tiling: Tiling, dtype: DType) -> None:
    if dtype.kind not in "iufc":
        raise TypeError(f"a tile holds integers, floats or complex numbers, not {dtype}")
    for name, value, least in zip(tiling._fields, tiling, (16, 16, WARP, 8), strict=False):
        if not isinstance(value, int) or value < least or value & value - 1:
            raise ValueError(f"a Tiling's {name} must be a power of two from {least}, not {value!r}")
    if tiling.depth > 64 or tiling.stages not in range(2, 9):
        raise ValueError(f"a Tiling has a depth of at most 64 and from 2 to 8 stages, unlike {tiling}")
    if not 8 <= (each := tiling.rows * tiling.columns // tiling.items) <= _MOST_SUMS:
        raise ValueError(f"{tiling} gives each work-item {each} elements, and 8 to {_MOST_SUMS} are allowed")


@functools.cache
def lay_out(tiling: Tiling, dtype: DType, has_tensor_cores: bool) -> Layout:
    """Share a tile among warps of 8 by 4 items, in parts that are as square as can be."""
    _check(tiling, dtype)
    sums = sum_dtype(dtype)
    tensor = has_tensor_cores and dtype in (np.float16, np.float64, np.complex128)
    halves = tensor and dtype == np.float16
    real = np.finfo(sums).dtype if sums.kind == "c" else sums
    cells = dtype if halves else real
    vector = WIDEST_ACCESS // cells.itemsize
    height, width = tiling.rows, tiling.columns
    while (tiling.rows // height) * (tiling.columns // width) * WARP < tiling.items:
        height, width = (height // 2, width) if height > width else (height, width // 2)
    own_rows, own_columns = height // 8, width // 4
    row_run = 1 if halves else min(own_rows, vector)
    column_run = 2 if tensor else min(own_columns, vector)
    return Layout(
        Side(tiling.rows, tiling.rows // own_rows, row_run, own_rows // row_run),
        Side(tiling.columns, tiling.columns // own_columns, column_run, own_columns // column_run),
        tiling.items,
        tiling.depth * (2 if halves else 1),
        tiling.stages if has_tensor_cores else 2,
        dtype,
        sums,
        real,
        cells,
        vector,
        tensor,
        halves,
    )


def place(layout: Layout, item: int) -> tuple[int, int]:
    """An item's position among those that share the rows, and among those that share the columns."""
    across = layout.columns.items // 4
    warp_y, warp_x = item // WARP // across, item // WARP % across
    if layout.tensor:
        return warp_y * 8 + (item >> 2 & 7), warp_x * 4 + (item & 3)
    # NVIDIA's local memory is twice as fast when each four lanes read only two vectors.
    return warp_y * 8 + (item >> 1 & 1) + (item >> 2 & 6), warp_x * 4 + (item & 1) + (item >> 1 & 2)


def first_line(side: Side, position: int, run: int) -> int:
    """Where one of an item's runs begins."""
    return (run * side.items + position) * side.run
