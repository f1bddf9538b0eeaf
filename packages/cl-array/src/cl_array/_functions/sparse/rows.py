"""The pattern of a matrix by compressed rows, and the kernels that multiply with it.

Rows are gathered into blocks of about equal work, and a very long row is cut into pieces, so uneven rows
leave no core idle. The sums of pieces go to spare rows after the result, and a second kernel adds those up.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, asarray
from cl_array._base import tuning
from cl_array._base.groups import in_groups
from cl_array._base.language import clc, compiler
from cl_array._base.tuning import SPARSE_BLOCK, SPARSE_PIECE, SPARSE_SHORT_ROW, is_cpu
from cl_array._functions.kernels import kernel
from cl_core.extend import View

_MOST_LANES = 16


class Entries(NamedTuple):
    """A matrix as a kernel's argument."""

    indptr: Any
    indices: Any
    data: Any
    order: Any
    """The place in `data` of each entry, or None if they are in order."""


def term(matrix: Entries, entry: Any, x: Any) -> Any:
    """In a kernel: an entry times its element of a vector, in the vector's dtype."""
    return x.dtype.type(_value(matrix, entry)) * x[matrix.indices[entry]]


def _value(matrix: Entries, entry: Any) -> Any:
    return matrix.data[entry if matrix.order is None else matrix.order[entry]]


def sum_of_terms(matrix: Entries, start: Any, stop: Any, x: Any) -> Any:
    """In a kernel: the sum over a run of entries, in their order."""
    total = x.dtype.type(0)
    for entry in range(int(start), int(stop)):
        total += term(matrix, entry, x)
    return total


def _block(blocks: Any) -> Any:
    """This group's rows, its entries, and the row of the result at which it writes."""
    first, last, start, stop, target = blocks[clc.group_id(0)]
    return int(first), int(last), int(start), int(stop), int(target)


@kernel(across_items=False, ordered=True)
def _multiply_vector(blocks: Any, matrix: Entries, x: Any, out: Any) -> None:
    """For a CPU: one work-item takes a block."""
    first, last, start, stop, target = _block(blocks)
    for row in range(first, last):
        end = min(int(matrix.indptr[row + 1]), stop)
        out[target + row - first] = sum_of_terms(matrix, start, end, x)
        start = end


@kernel(across_items=False)
def _multiply_rows(blocks: Any, matrix: Entries, x: Any, out: Any) -> None:
    """For a CPU: one work-item takes a block, and adds up whole rows of a matrix."""
    first, last, start, stop, target = _block(blocks)
    for row in range(first, last):
        end, place = min(int(matrix.indptr[row + 1]), stop), target + row - first
        for column in range(x.shape[1]):
            out[place, column] = 0
        for entry in range(start, end):
            factor, source = x.dtype.type(_value(matrix, entry)), matrix.indices[entry]
            for column in compiler.independent(range(x.shape[1])):
                out[place, column] += factor * x[source, column]
        start = end


@kernel(fma=True)
def _multiply_together(blocks: Any, matrix: Entries, columns: Any, out: Any) -> None:
    """For a GPU: a group reads a block's entries side by side, and then sums its rows from local memory."""
    first, last, start, stop, target = _block(blocks)
    item, size, column = clc.local_id(0), clc.local_size(0), clc.global_id(1)
    x, zero, count = columns[:, column], out.dtype.type(0), last - first
    terms = clc.local_array(SPARSE_BLOCK + SPARSE_SHORT_ROW, out.dtype)
    shares = clc.local_array(size, out.dtype)
    if count == 1:  # It may be too long for local memory.
        total = zero
        for entry in range(start + item, stop, size):
            total += term(matrix, entry, x)
        terms[item] = total
    else:
        for entry in range(start + item, stop, size):
            terms[entry - start] = term(matrix, entry, x)
    clc.barrier()

    shift = 0  # Where rows are few, 2**shift work-items share each.
    while count << shift + 1 <= size and 1 << shift < _MOST_LANES:
        shift += 1
    lanes, line = 1 << shift, item >> shift
    lane = item - (line << shift)
    for row in range(line, count, size):
        low = 0 if count == 1 else int(matrix.indptr[first + row]) - start
        high = size if count == 1 else int(matrix.indptr[first + row + 1]) - start
        total, place = zero, low + lane
        while place < high:
            total += terms[place]
            place += lanes
        if shift:
            shares[item] = total
        else:
            out[target + row, column] = total
    clc.barrier()
    if shift and not lane and line < count:
        total = zero
        for other in range(lanes):
            total += shares[item + other]
        out[target + line, column] = total


@kernel
def _join_pieces(joins: Any, out: Any) -> None:
    row, first, last = joins[clc.global_id(0)]
    column, total = clc.global_id(1), out.dtype.type(0)
    for piece in range(first, last):
        total += out[piece, column]
    out[row, column] = total


def _partition(indptr: NDArray[Any], size: int, short: int, piece: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The table that `_block` reads, and for each row that is cut, its number and its spare rows.

    A block has the short rows that begin within one stretch of `size`, or one longer row, or a piece of that.
    """
    starts, count = indptr.astype(np.int64), len(indptr) - 1
    stretch, is_long = (starts[:-1] + np.arange(count)) // size, np.diff(starts) > short
    begins = np.flatnonzero(np.r_[True, (np.diff(stretch) > 0) | is_long[1:] | is_long[:-1]])
    ends = np.r_[begins[1:], count]
    parts = np.where(is_long[begins], -((starts[begins] - starts[ends]) // piece), 1)
    first, last, is_piece = (np.repeat(each, parts) for each in (begins, ends, parts > 1))
    start = starts[first] + piece * (np.arange(len(first)) - np.repeat(np.cumsum(parts) - parts, parts))
    stop = np.where(is_piece, np.minimum(start + piece, starts[last]), starts[last])
    target = np.where(is_piece, count + np.cumsum(is_piece) - 1, first)
    spares = count + np.cumsum(np.r_[0, parts[parts > 1]])
    joins = np.stack([begins[parts > 1], spares[:-1], spares[1:]], axis=1)
    return np.stack([first, last, start, stop, target], axis=1), joins


class Rows:
    """Where the entries of a matrix are. It never changes, so the kernels need not check its indices."""

    def __init__(self, matrix: Any, device: cl.Device, order: NDArray[Any] | None = None) -> None:
        """Take the pattern of one of SciPy's CSR arrays, which has been checked."""
        self.shape: tuple[int, int] = (int(matrix.shape[0]), int(matrix.shape[1]))
        self.device, self._matrix_type = device, type(matrix)
        self.indptr, self.indices = self._constant(matrix.indptr), self._constant(matrix.indices)
        self.order = None if order is None else self._constant(order)
        share = tuning.cpu_chunk(matrix.nnz + self.shape[0], device)
        sizes = (share, share, share) if is_cpu(device) else (SPARSE_BLOCK, SPARSE_SHORT_ROW, SPARSE_PIECE)
        blocks, joins = _partition(matrix.indptr, *sizes) if matrix.nnz else (np.empty((0, 5), int),) * 2
        self._blocks, self._joins = self._constant(blocks), self._constant(joins)
        self._height = int(joins[-1, 2]) if len(joins) else self.shape[0]
        self.has_long_rows = bool(np.diff(matrix.indptr).max(initial=0) > sizes[1])

    def _constant(self, values: NDArray[Any]) -> CLArray:
        view = asarray(values, device=self.device).__cl_view__()
        return CLArray(View(view.allocation, view.offset, view.shape, view.strides, view.dtype, False))

    def _numbered(self) -> Any:
        """SciPy's matrix of this pattern, in which each entry holds its own position."""
        indices = self.indices.get()
        parts = np.arange(len(indices), dtype=indices.dtype), indices, self.indptr.get()
        return self._matrix_type(parts, shape=self.shape)

    @functools.cached_property
    def transposed(self) -> Rows:
        """The pattern of the transpose, for the same data."""
        flipped = self._numbered().T.tocsr()
        return Rows(flipped, self.device, flipped.data)

    @functools.cached_property
    def numbers(self) -> CLArray:
        """The row of each entry."""
        return self._constant(self._numbered().tocoo().row)

    def entries(self, data: CLArray) -> Entries:
        """The matrix with these values, for a kernel."""
        return Entries(self.indptr, self.indices, data, self.order)

    def multiply(self, data: CLArray, x: CLArray, out: CLArray | None = None) -> CLArray:
        """The product with a vector or matrix of the result's dtype. `out` must not overlap that."""
        is_whole = self._height == self.shape[0]
        spacious = out if is_whole else None
        if spacious is None:
            spacious = allocate((self._height, *x.shape[1:]), x.dtype, self.device)
        count, matrix = len(self._blocks), self.entries(data)
        if not count or not spacious.size:
            spacious[...] = 0
        elif is_cpu(self.device):
            launch = _multiply_vector if x.ndim == 1 else _multiply_rows
            launch(self._blocks, matrix, x, spacious, global_size=count, local_size=1)
        else:
            columns, results = map(_as_columns, (x, spacious))

            def together(size: int) -> None:
                sizes = {"global_size": (count * size, columns.shape[1]), "local_size": (size, 1)}
                _multiply_together(self._blocks, matrix, columns, results, **sizes)

            in_groups(self.device, together)
        if is_whole:
            return spacious
        if (results := _as_columns(spacious)).size:
            _join_pieces(self._joins, results, global_size=(len(self._joins), results.shape[1]))
        if out is None:
            return spacious[: self.shape[0]]
        out[...] = spacious[: self.shape[0]]
        return out


def _as_columns(array: CLArray) -> CLArray:
    return array if array.ndim == 2 else array[:, None]
