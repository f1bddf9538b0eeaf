"""Inclusive scans along an axis, for any associative function. It need not commute or have an identity.

An array is `outer` slabs of `length` rows of `inner` columns. A long line is split into chunks. One pass sums
each chunk, a scan of those totals gives each chunk's starting value, and a second pass writes the result.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._base import tuning
from cl_array._base.groups import in_groups
from cl_array._base.language import clc
from cl_array._base.layout import dense_strides, new_view, pieces, restrided
from cl_array._base.tuning import SHORT_LINE, STRIP, is_cpu
from cl_array._functions.kernels import FusedInput, divided, element, fused, kernel
from cl_core.extend import View

Combine = Callable[[Any, Any], Any]


class _Cut(NamedTuple):
    """The chunks that one launch covers."""

    length: int
    inner: int
    chunk: int
    chunks: int


def _place(number: Any, cut: _Cut) -> Any:
    """The slab, chunk and column of a work-item or group."""
    rest, column = divided(number, cut.inner)
    return *divided(rest, cut.chunks), column


@kernel
def _scan_serially(op: Combine, source: FusedInput, carries: Any, out: Any, totals: Any, cut: _Cut) -> None:
    """Each work-item walks along one chunk, and writes either `out` or `totals`."""
    slab, chunk, column = _place(clc.global_id(0), cut)
    start = chunk * cut.chunk
    running = element(source, slab, start, column)
    number = running.dtype.type
    if carries is not None and chunk > 0:
        running = number(op(carries[slab, chunk - 1, column], running))
    if out is not None:
        out[slab, start, column] = running
    for row in range(start + 1, min(start + cut.chunk, cut.length)):
        running = number(op(running, element(source, slab, row, column)))
        if out is not None:
            out[slab, row, column] = running
    if totals is not None:
        totals[slab, chunk, column] = running


@kernel
def _scan_tiles(
    op: Combine, source: FusedInput, carries: Any, out: Any, totals: Any, cut: _Cut, each: clc.Const
) -> None:
    """Each group takes one chunk through local memory, where each work-item has a run of `each` elements."""
    run: Any = each
    slab, chunk, column = _place(clc.group_id(0), cut)
    item, size = clc.local_id(0), clc.local_size(0)
    dtype = totals.dtype if out is None else out.dtype
    tile = clc.local_array(size * run, dtype)
    first = chunk * cut.chunk + item

    # Pad the tile with the last element, which cannot affect the results before it.
    for step in clc.unroll(range(run)):
        tile[item + step * size] = element(source, slab, min(first + step * size, cut.length - 1), column)
    if carries is not None and item == 0 and chunk > 0:
        tile[0] = op(carries[slab, chunk - 1, column], tile[0])
    clc.barrier()

    own = item * run
    total = tile[own]
    for step in range(1, run):
        total = dtype.type(op(total, tile[own + step]))
    if out is None:
        total = clc.group_reduce(op, total)
        if item == 0:
            totals[slab, chunk, column] = total
    else:
        ends = clc.local_array(size, dtype)
        ends[item] = clc.group_scan(op, total)
        clc.barrier()
        running = tile[own]
        if item > 0:
            running = dtype.type(op(ends[item - 1], running))
        tile[own] = running
        for step in range(1, run):
            running = dtype.type(op(running, tile[own + step]))
            tile[own + step] = running
        clc.barrier()
        for step in range(run):
            if first + step * size < cut.length:
                out[slab, first + step * size, column] = tile[item + step * size]


@kernel
def _scan_strips(op: Combine, source: FusedInput, out: Any, strips: int) -> None:
    """Each work-item walks down a strip of columns, row by row, which suits a CPU's caches and vectors."""
    slab, strip = divided(clc.global_id(0), strips)
    start = strip * STRIP
    stop = min(start + STRIP, out.shape[2])
    for column in range(start, stop):
        out[slab, 0, column] = element(source, slab, 0, column)
    for row in range(1, out.shape[1]):
        for column in range(start, stop):
            out[slab, row, column] = op(out[slab, row - 1, column], element(source, slab, row, column))


def scan_into(op: Combine, a: CLArray, axis: int, out: View) -> None:
    """Scan an array along an axis into new memory of its dtype, shaped (outer, length, inner)."""
    if a.size:
        in_groups(a.device, lambda largest: _scan(op, a, axis, out, largest))


def _scan(op: Combine, a: CLArray, axis: int, out: View, largest_group: int) -> None:
    device = a.device
    outer, length, inner = out.shape
    source = fused(a, range(axis), (axis,), range(axis + 1, a.ndim))
    lines = outer * inner
    function = _scan_serially
    extras: tuple[int, ...] = ()
    group: int | None = None
    items = 1

    if is_cpu(device):
        if inner >= tuning.VECTOR:
            strips = pieces(inner, STRIP)
            _scan_strips(op, source, out, strips, global_size=outer * strips, local_size=1)
            return
        cores = device.compute_units
        is_shared = cores >= tuning.CORES_TO_SHARE_A_SCAN * lines
        chunk = max(pieces(length, cores), 2 * tuning.CPU_SHARE) if is_shared else length
        group = 1 if length > SHORT_LINE else None
    elif length <= SHORT_LINE or (inner >= tuning.VECTOR and a.size > tuning.GPU_CACHE_ELEMENTS):
        chunk = max(SHORT_LINE, pieces(length * lines, tuning.GPU_ITEMS_PER_UNIT // 2 * device.compute_units))
    else:
        # An odd run length avoids bank conflicts in local memory.
        run = 64 // max(a.dtype.itemsize, 4) - 1
        small = min(tuning.SMALL_GROUP, largest_group)
        group = items = small if length <= small * run else largest_group
        function, extras, chunk = _scan_tiles, (run,), group * run

    def launch(carries: View | None, target: View | None, totals: View | None, chunks: int) -> None:
        arguments = op, source, carries, target, totals, _Cut(length, inner, chunk, chunks), *extras
        function(*arguments, global_size=lines * chunks * items, local_size=group)

    chunks = pieces(length, chunk)
    # One chunk reads no carries. Passing `out` in place of None avoids compiling a second kernel.
    carries = out
    if chunks > 1:
        totals, carries = (new_view((outer, chunks - 1, inner), out.dtype, device) for _ in range(2))
        launch(None, None, totals, chunks - 1)
        scan_into(op, CLArray(totals), 1, carries)
    launch(carries, out, None, chunks)


def as_slabs(a: CLArray, axis: int) -> View:
    """The memory of an array in C order, as (outer, length, inner) around an axis."""
    view = a.__cl_view__()
    shape = math.prod(view.shape[:axis]), view.shape[axis], math.prod(view.shape[axis + 1 :])
    return restrided(view, shape, dense_strides(shape, view.dtype.itemsize))


def scanned(op: Combine, a: CLArray, axis: int) -> CLArray:
    """The inclusive scan of an array along an axis."""
    result = allocate(a.shape, a.dtype, a.device)
    scan_into(op, a, axis, as_slabs(result, axis))
    return result
