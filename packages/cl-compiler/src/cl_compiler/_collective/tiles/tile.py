"""The tile that a work-group holds: making it, adding products to it, and storing it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cl_compiler._collective.groups import group_reduce
from cl_compiler._collective.sub_groups import place_in_group
from cl_compiler._collective.tiles import accesses, pipeline
from cl_compiler._collective.tiles.layout import Layout, Tiling, first_line, lay_out, place
from cl_compiler._collective.tiles.products import Parts
from cl_compiler._collective.vectors import WIDEST_ACCESS
from cl_compiler._intrinsics import constant_call, has_feature, unroll
from cl_compiler._typing.values import DType


def _lay_out(tiling: Tiling, dtype: DTypeLike, has_tensor_cores: bool) -> Layout:
    if not isinstance(tiling, Tiling):
        raise TypeError(f"a tile needs a Tiling, not {tiling!r}")
    return lay_out(tiling, np.dtype(dtype), has_tensor_cores)


def _check_operands(wanted: DType, left: DType, right: DType) -> None:
    if not wanted == left == right:
        raise TypeError(f"this tile adds products of {wanted}, not of {left} and {right}")


def _tally(first: tuple[Any, int], second: tuple[Any, int]) -> tuple[Any, int]:
    return first[0] + second[0], first[1] if first[1] == second[1] else -1


def _item(layout: Layout, length: int = 0) -> int:
    """This item's position in the group. With checks on, fail unless all are here, and with one length."""
    item, count = place_in_group()
    if accesses.checks_bounds():
        present, common = group_reduce(_tally, (np.int32(1), length))
        if count != layout.items or present != count:
            raise ValueError(
                f"a tile needs all of a group of {layout.items} work-items, and {present} of {count} are here"
            )
        if common != length:
            raise ValueError("the work-items of a group must give a tile the same arrays")
    return item % layout.items


def _rows_and_columns(layout: Layout, item: int, count: int) -> tuple[Any, Any]:
    """An item's rows, and the first of each `count` of its columns."""
    (y, x), rows, columns = place(layout, item), layout.rows, layout.columns
    return (
        [first_line(rows, y, at // rows.run) + at % rows.run for at in range(rows.run * rows.runs)],
        [
            first_line(columns, x, at // columns.run) + at % columns.run
            for at in range(0, columns.run * columns.runs, count)
        ],
    )


def _split(values: Any, layout: Layout) -> Parts:
    """Numbers as their real parts and, if they are complex, their imaginary ones."""
    if layout.sums.kind != "c":
        return ((*values,),)
    return (*[value.real for value in values],), (*[value.imag for value in values],)


@dataclass(frozen=True)
class Tile:
    """A matrix whose elements are spread over the registers of a work-group. It never changes.

    Every item of the group must make the same calls, with the same arguments.
    """

    shape: tuple[int, int]
    """Its rows and columns."""
    _layout: Layout
    _sums: Parts

    def add_product(self, left: NDArray[Any], right: NDArray[Any]) -> Tile:
        """The tile `self + left @ right`. The summed axis may have any length."""
        layout = self._layout
        accesses.require_matrix(left, "add_product")
        accesses.require_matrix(right, "add_product")
        constant_call(_check_operands, layout.dtype, left.dtype, right.dtype)
        rows, columns = self.shape
        matches = left.shape[0] == rows and right.shape == (left.shape[1], columns)
        length = left.shape[1] if rows > 0 and columns > 0 else 0
        item = _item(layout, length if matches or not accesses.checks_bounds() else -1)
        if accesses.checks_bounds() and not matches:
            raise ValueError(
                f"a tile of shape {self.shape} cannot add the product of {left.shape} and {right.shape}"
            )
        sums = self._sums
        if length > 0:
            sums = pipeline.add_product(sums, layout, left.T, right, item)
        return Tile(self.shape, layout, sums)

    def map(self, function: Callable[..., Any], matrix: NDArray[Any] | None = None) -> Tile:
        """The tile of `function(element)`, in the same dtype.

        With a matrix of the tile's shape, the function gets that one's element too.
        """
        layout, sums = self._layout, self._sums
        if matrix is None:
            sums = self._apply(function, place_in_group()[0] % layout.items, [() for _ in sums[0]])
        else:
            item, count, has_vectors = self._meet(matrix, "map")
            if matrix.shape[0] > 0 and matrix.shape[1] > 0:
                if has_vectors:
                    sums = self._combine(function, matrix, item, count)
                else:
                    sums = self._combine(function, matrix, item, 1)
        return Tile(self.shape, layout, sums)

    def store(self, out: NDArray[Any]) -> None:
        """`out[...] = self`, for an array of the same shape. Other items see it after a barrier."""
        item, count, has_vectors = self._meet(out, "store")
        if has_vectors:
            self._store(out, item, count)
        else:
            self._store(out, item, 1)

    def _meet(self, matrix: Any, caller: str) -> tuple[int, int, bool]:
        """This item's position, how many of its columns to move at once, and whether a matrix allows that."""
        accesses.require_matrix(matrix, caller)
        item = _item(self._layout)
        if accesses.checks_bounds() and matrix.shape != self.shape:
            raise ValueError(f"a tile of shape {self.shape} does not match an array of shape {matrix.shape}")
        count = min(self._layout.columns.run, max(1, WIDEST_ACCESS // matrix.itemsize))
        return item, count, count > 1 and accesses.has_vectors(matrix, count) and matrix.shape[1] % count == 0

    def _combine(self, function: Any, matrix: Any, item: int, count: int) -> Parts:
        rows, columns = _rows_and_columns(self._layout, item, count)
        values: tuple[Any, ...] = ()
        for row in rows:
            for column in columns:
                index = min(row, matrix.shape[0] - 1), min(column, matrix.shape[1] - count)
                values = (*values, *accesses.read(matrix, index, count))
        return self._apply(function, item, [(value,) for value in values])

    def _apply(self, function: Any, item: int, others: Any) -> Parts:
        """Call a function on each element that exists, since it may fail on the others or have effects."""
        rows, columns = _rows_and_columns(self._layout, item, 1)
        values: tuple[Any, ...] = ()
        for at in unroll(range(len(others))):
            value = self._sum(at)
            row, column = rows[at // len(columns)], columns[at % len(columns)]
            if not accesses.spares_padding() or (row < self.shape[0]) & (column < self.shape[1]):
                value = self._layout.sums.type(function(value, *others[at]))
            values = (*values, value)
        return _split(values, self._layout)

    def _sum(self, at: int) -> Any:
        if len(self._sums) == 1:
            return self._sums[0][at]
        return accesses.joined(self._layout.sums, self._sums[0][at], self._sums[1][at])

    def _store(self, out: Any, item: int, count: int) -> None:
        rows, columns = _rows_and_columns(self._layout, item, count)
        for i in unroll(range(len(rows))):
            if rows[i] < out.shape[0]:
                for j in unroll(range(len(columns))):
                    if columns[j] < out.shape[1]:
                        first = (i * len(columns) + j) * count
                        accesses.write(
                            out, (rows[i], columns[j]), (*[self._sum(first + at) for at in range(count)],)
                        )


def zero_tile(shape: tuple[int, int], dtype: DTypeLike, tiling: Tiling) -> Tile:
    """A tile of zeros, for products of matrices of a dtype. Narrower dtypes are summed in 32 bits."""
    layout = constant_call(_lay_out, tiling, dtype, has_feature("tensor_cores"))
    rows, columns = int(shape[0]), int(shape[1])
    if accesses.checks_bounds() and not (0 <= rows <= tiling.rows and 0 <= columns <= tiling.columns):
        raise ValueError(
            f"a tile of shape {(rows, columns)} exceeds the {tiling.rows} by {tiling.columns} of its tiling"
        )
    zeros = (*[layout.real.type(0) for _ in range(tiling.rows * tiling.columns // tiling.items)],)
    return Tile((rows, columns), layout, (zeros, zeros) if layout.sums.kind == "c" else (zeros,))
