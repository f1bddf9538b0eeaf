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
from cl_array._array import direct
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray
from cl_array._base import tuning
from cl_array._base.groups import in_groups
from cl_array._base.language import clc, compiler
from cl_array._base.layout import new_view, restrided
from cl_array._base.tuning import (
    SPARSE_BATCH,
    SPARSE_BLOCK,
    SPARSE_GROUP,
    SPARSE_PIECE,
    SPARSE_SHORT_ROW,
    is_cpu,
)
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


def _terms(matrix: Entries, x: Any, start: Any, place: Any, length: Any) -> Any:
    """A work-item's next terms of a block, whose loads overlap. Past its end, the last one repeats."""
    size = np.int32(clc.local_size(0))
    entries = [np.uint64(start + min(place + step * size, length - 1)) for step in range(SPARSE_BATCH)]
    columns = [np.uint64(matrix.indices[entry]) for entry in entries]
    values = [x.dtype.type(_value(matrix, entry)) for entry in entries]
    return [value * x[column] for value, column in zip(values, columns)]  # noqa: B905


def _column(array: Any) -> Any:
    return array if array.ndim == 1 else array[:, clc.global_id(1)]


@kernel(fma=True)
def _multiply_together(blocks: Any, matrix: Entries, columns: Any, results: Any) -> None:
    """For a GPU: a group reads a block's entries side by side, and then sums its rows from local memory."""
    first, last, start, stop, target = _block(blocks)
    x, out, zero = _column(columns), _column(results), results.dtype.type(0)
    item, size = np.int32(clc.local_id(0)), np.int32(clc.local_size(0))
    count, length = np.int32(last - first), np.int32(stop - start)
    terms = clc.local_array(SPARSE_BLOCK + SPARSE_SHORT_ROW, out.dtype)
    total, place = zero, item
    while place < length:
        for each in _terms(matrix, x, start, place, length):
            if count == 1:  # It may be too long for local memory.
                total += each if place < length else zero
            elif place < length:
                terms[np.uint32(place)] = each
            place += size
    if count == 1:
        terms[item] = total
    clc.barrier()

    shift = np.int32(0)  # Where rows are few, 2**shift work-items share each.
    while count << shift + 1 <= size and 1 << shift < _MOST_LANES:
        shift += 1
    lanes, row = 1 << shift, item >> shift
    lane, low, high = item - (row << shift), np.int32(0), size
    while row < count:
        if count > 1:
            low = np.int32(matrix.indptr[np.uint64(first + row)] - start)
            high = np.int32(matrix.indptr[np.uint64(first + row + 1)] - start)
        total = _strided_sum(terms, low + lane, high, lanes)
        if shift:
            if low + lane < high:
                terms[np.uint32(low + lane)] = total
            break
        out[np.uint64(target + row)] = total
        row += size
    if shift:
        clc.barrier()
        if not lane and row < count:
            out[np.uint64(target + row)] = _strided_sum(terms, low, min(low + lanes, high), 1)


def _strided_sum(terms: Any, place: Any, stop: Any, step: Any) -> Any:
    total = terms.dtype.type(0)
    while place < stop:
        total += terms[np.uint32(place)]
        place += step
    return total


@kernel
def _join_pieces(joins: Any, results: Any) -> None:
    (row, first, last), out = joins[clc.global_id(0)], _column(results)
    total = out.dtype.type(0)
    for piece in range(first, last):
        total += out[piece]
    out[row] = total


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


@functools.cache
def _rounds_products(matrix_type: Any) -> bool:
    """Whether SciPy, like the kernel, rounds each product before adding it, rather than fusing the two."""
    near_one = 1 + 2.0**-30
    return not (matrix_type([[-1, near_one]]) @ np.array([near_one * near_one, near_one]))[0]


class Rows:
    """Where the entries of a matrix are. It never changes, so the kernels need not check its indices."""

    def __init__(self, matrix: Any, device: cl.Device, order: NDArray[Any] | None = None) -> None:
        """Take the pattern of one of SciPy's CSR arrays, which has been checked."""
        self.shape: tuple[int, int] = (int(matrix.shape[0]), int(matrix.shape[1]))
        self.device, self._matrix_type = device, type(matrix)
        self.indptr, self.indices = self._constant(matrix.indptr), self._constant(matrix.indices)
        # A kernel takes views in less time than arrays.
        self._pattern = self.indptr.__cl_view__(), self.indices.__cl_view__()
        self._order = None if order is None else self._constant(order).__cl_view__()
        share = tuning.cpu_chunk(matrix.nnz + self.shape[0], device)
        sizes = (share, share, share) if is_cpu(device) else (SPARSE_BLOCK, SPARSE_SHORT_ROW, SPARSE_PIECE)
        blocks, joins = _partition(matrix.indptr, *sizes) if matrix.nnz else (np.empty((0, 5), int),) * 2
        self._blocks, self._joins = (self._constant(each).__cl_view__() for each in (blocks, joins))
        self._height = int(joins[-1, 2]) if len(joins) else self.shape[0]
        self.has_long_rows = bool(np.diff(matrix.indptr).max(initial=0) > sizes[1])
        is_small = matrix.nnz + self.shape[0] <= tuning.SPARSE_DIRECT_UP_TO and not len(joins)
        is_served = is_cpu(device) and direct.serves(device)  # A GPU's kernel adds in another order.
        self.on_host = matrix if is_small and is_served and _rounds_products(matrix.__class__) else None
        """SciPy's matrix of this pattern, if that gives a product's bits sooner than a kernel."""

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
        return Entries(*self._pattern, data.__cl_view__(), self._order)

    def multiply(self, data: CLArray, x: CLArray, out: CLArray | None = None) -> CLArray:
        """The product with a vector or matrix of the result's dtype. `out` must not overlap that."""
        others, is_whole = x.shape[1:], self._height == self.shape[0]
        if out is None or not is_whole:
            spacious = new_view((self._height, *others), x.dtype, self.device)
        else:
            spacious = out.__cl_view__()
        count, matrix = self._blocks.shape[0], self.entries(data)
        if not count or 0 in others:
            CLArray(spacious)[...] = 0
        elif is_cpu(self.device):
            launch = _multiply_rows if others else _multiply_vector
            launch(self._blocks, matrix, x, spacious, global_size=count, local_size=1)
        else:

            def together(size: int) -> None:
                sizes = {"global_size": (count * size, *others), "local_size": (size, 1)[: x.ndim]}
                _multiply_together(self._blocks, matrix, x, spacious, **sizes)

            in_groups(self.device, together, SPARSE_GROUP)
        if is_whole:
            return CLArray(spacious) if out is None else out
        if 0 not in others:
            _join_pieces(self._joins, spacious, global_size=(self._joins.shape[0], *others))
        result = CLArray(restrided(spacious, (self.shape[0], *others), spacious.strides))
        if out is None:
            return result
        out[...] = result
        return out
