"""LU with partial pivoting, for stacks of matrices of any size.

One group factors a narrow panel in its registers, and a second launch brings the other columns up to date.
In a large matrix, that launch stops at the end of a wide panel, and a matrix product does the rest.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._base import tuning
from cl_array._base.groups import in_groups
from cl_array._base.language import clc
from cl_array._base.layout import pieces
from cl_array._functions.kernels import divided, kernel, view_kernel
from cl_array._functions.linalg import strips
from cl_array._functions.linalg.small import magnitude, multiplier
from cl_array._functions.linalg.tiled_product import multiply_into

_REGISTER_BYTES = 512
_RUN = 4
_INT32 = np.dtype(np.int32)


@kernel
def _load(a: Any, b: Any, columns: Any, failed: Any) -> None:
    """`columns[i] = [a[i] | b[i]].T`, where None is the identity. A work-item reads a run of a row."""
    _, total, n = columns.shape
    rest, row = divided(clc.global_id(0), n)
    i, run = divided(rest, (total + _RUN - 1) // _RUN)
    for at in clc.unroll(range(_RUN)):
        column = run * _RUN + at
        if column < a.shape[2]:
            columns[i, column, row] = a[i, row, column]
        elif column < total:
            columns[i, column, row] = row == column - n if b is None else b[i, row, column - n]
    if clc.global_id(0) == 0:
        failed[0] = 0


def _by_columns(a: CLArray, b: CLArray | None, extra: int) -> tuple[CLArray, CLArray]:
    """The columns of each `a`, with `extra` of `b` or of the identity after them, and a clear flag."""
    count, n, _ = a.shape
    columns, failed = allocate((count, n + extra, n), a.dtype, a.device), allocate((1,), _INT32, a.device)
    _load(a, b, columns, failed, global_size=count * pieces(n + extra, _RUN) * n)
    return columns, failed


def _bid(x: Any) -> Any:
    """A positive number that grows with a pivot's leading digits, and whose last 8 bits are clear."""
    size = magnitude(x)
    bits = size.view(np.uint32) if size.dtype == np.float32 else np.uint32(size.view(np.uint64) >> 32)
    return ((bits >> 8 & 0x7FFFFF) + (np.uint32(1) if size == 0 else np.uint32(2))) << 8


def _each_row(count: Any, rows: Any) -> Any:
    return clc.unroll(range(count)) if rows.size * rows.itemsize <= 2 * _REGISTER_BYTES else range(count)


@view_kernel(fma=True)
def _factor_panel(columns: Any, moves: Any, pivots: Any, failed: Any, start: Any, shape: clc.Const) -> None:
    """Factor the panel from `start` on. Each work-item owns `count` rows of it, and notes where they go.

    Each step rotates the rows by one element, so the pivot's column is always the first. `moves[i, 0, j]` is
    the row that goes to j, and `moves[i, 1, j]` where row j goes.
    """
    plan: Any = shape
    count, width = plan
    i, item, items = clc.group_id(0), clc.local_id(0), clc.local_size(0)
    height, number = columns.shape[2] - start, columns.dtype.type
    depth = min(width, height)
    rows, places = np.empty((count, width), columns.dtype), np.empty(count, np.int32)
    for own in _each_row(count, rows):
        row = item + own * items
        places[own] = np.int32(row if row < height else -1)
        for column in clc.unroll(range(width)):
            rows[own, column] = columns[i, start + min(column, depth - 1), start + min(row, height - 1)]
    bids, sources = clc.local_array(width, np.uint32), clc.local_array(width, np.int32)
    shared, diagonal = clc.local_array(width, columns.dtype), clc.local_array(width, columns.dtype)
    if item < width:
        bids[item] = 0
    clc.barrier()
    for step in range(depth):
        j, bid, best = np.int32(step), np.uint32(0), np.int32(0)
        for own in _each_row(count, rows):
            other = _bid(rows[own, 0]) if places[own] >= j else np.uint32(0)
            bid, best = max(bid, other), np.int32(own) if other > bid else best
        bid |= np.uint32(255 - item)
        clc.atomic_max(bids, step, bid)
        clc.barrier()
        if bids[step] == bid:
            for own in _each_row(count, rows):
                if best == own:
                    # The elements that have been rotated to the end are final.
                    line = [rows[own, at] if at < np.int32(width) - j else number(0) for at in range(width)]
                    clc.store_vector(shared, 0, line)
                    sources[step], diagonal[step] = places[own], line[0]
        clc.barrier()
        top, chosen = clc.load_vector(shared, 0, width), sources[step]
        inverse = strips.inverse_of(top[0])
        for own in _each_row(count, rows):
            place, first = places[own], rows[own, 0]
            place = places[own] = j if place == chosen else chosen if place == j else place
            factor = number(1) if first == top[0] else strips.quotient(first, top[0], inverse)
            if inverse != inverse:
                factor = multiplier(first, top[0])
            factor = factor if place > j else number(0)
            for at in clc.unroll(range(1, width)):
                rows[own, at - 1] = strips.multiply_add(-factor, top[at], rows[own, at])
            rows[own, width - 1] = factor if place > j else first
    if item < depth:
        pivots[i, start + item] = diagonal[item] if sources[item] == item else -diagonal[item]
        if diagonal[item] == 0:
            failed[0] = 1
    for own in _each_row(count, rows):
        row, place = item + own * items, places[own]
        if place >= 0:
            for at in clc.unroll(range(width)):
                column = at + depth - width
                if column >= 0:
                    columns[i, start + column, start + place] = rows[own, at]
            if place < depth:
                moves[i, 0, place] = np.int32(row)
            if row < depth:
                moves[i, 1, row] = place


@view_kernel(fma=True)
def _follow_panel(
    columns: Any, moves: Any, first: Any, start: Any, stop: Any, last: Any, each: Any, constants: clc.Const
) -> None:
    """Move the rows of all other columns from `first` on, and eliminate in those from `stop` to `last`."""
    plan: Any = constants
    i, number = divided(clc.group_id(0), each)
    lower, depth, left = columns[i], stop - start, first + number * plan.width
    left += depth if left >= start else 0
    strip = lower[left : left + plan.width]
    row, cells = strips.own_cells(plan)
    row, lines = min(row, depth - 1), [strip[min(at, len(strip) - 1), start:] for at in cells]
    source, target = moves[i, 0, row], moves[i, 1, row]
    triangle = strips.load_triangle(lower, start, depth if stop <= left < last else 0, plan)
    values, displaced = (*[line[source] for line in lines],), [line[row] for line in lines]
    clc.barrier()
    is_updated = stop <= left < last
    for at in clc.unroll(range(plan.cells)):
        if strips.own_cells(plan)[0] < depth and cells[at] < len(strip):
            if target >= depth:
                lines[at][target] = displaced[at]
            if not is_updated:
                lines[at][row] = values[at]
    if is_updated:
        known = clc.local_array((plan.block, plan.width), columns.dtype)
        strips.solve_block(triangle, depth, values, known, plan, True)
        strips.store_block(strip, start, depth, known, plan)
        for below in range(stop + clc.local_id(0), lower.shape[1], plan.group):
            strips.update_row(lower, start, depth, strip, below, known, plan, True)


@functools.cache
def _panel_shape(rows: int, block: int, itemsize: int) -> tuple[int, int]:
    """The rows of a work-item, and the widest panel whose rows fit in its registers, or else a narrow one."""
    count = 1 << (rows - 1).bit_length()
    narrowest = 4 if count <= 256 else 1
    return count, max(narrowest, min(block, _REGISTER_BYTES // (count * itemsize)))


def _factor(columns: CLArray, failed: CLArray, largest: int) -> tuple[CLArray, CLArray]:
    (count, total, n), device, itemsize = columns.shape, columns.device, columns.itemsize
    block = strips.block_for(device, itemsize) if n > 16 else 16
    moves, pivots = allocate((count, 2, block), _INT32, device), allocate((count, n), columns.dtype, device)
    views, begin = [array.__cl_view__() for array in (columns, moves, pivots, failed)], 0
    while begin < n:
        is_last = n - begin <= tuning.FACTOR_STRIPS_UP_TO
        end = n if is_last else begin + tuning.FACTOR_PANEL
        start = begin
        while start < end:
            group = strips.group_for(n - start, largest)
            shape = _panel_shape(pieces(n - start, group), block, itemsize)
            if not is_last:  # Narrow panels of one width fill the wide one exactly.
                group, shape = largest, _panel_shape(pieces(n - begin, largest), block, itemsize)
            stop = min(start + shape[1], end)
            _factor_panel()(*views, start, shape, global_size=count * group, local_size=group)
            first, width = start if is_last else begin, min(strips.STRIP, shape[1])
            width = 1 if total == stop + 1 and not start else width
            if each := (start - first) // width + pieces(total - stop, width):
                group = strips.strip_group(count * each, n, largest)
                plan = strips.plan_of(block, width, group, min(8, shape[1]))
                bounds = first, start, stop, total if is_last else end, each
                _follow_panel()(*views[:2], *bounds, plan, global_size=count * each * group, local_size=group)
            start = stop
        if not is_last:
            solved = columns[:, end:, begin:end]
            strips.substitute(columns[:, begin:end, begin:end], solved, is_unit=True)
            multiply_into(columns[:, end:, end:], solved, columns[:, begin:end, end:], subtract=True)
        begin = end
    return pivots, moves


@kernel(fma=True)
def _solve_columns(columns: Any, moves: Any, b: Any, out: Any) -> None:
    """For a matrix that is one panel, a work-item solves for one right-hand side. None is the identity."""
    (_, n, width), item, items = out.shape, clc.local_id(0), clc.local_size(0)
    i, part = divided(clc.group_id(0), (width + items - 1) // items)
    factors, x = (
        clc.local_array((n, n // 2 * 2 + 1), out.dtype),
        clc.local_array((n, items), out.dtype)[:, item],
    )
    column, zero = min(part * items + item, width - 1), out.dtype.type(0)
    for k in range(n):
        source = moves[i, 0, k]
        x[k] = source == column if b is None else b[i, source, column]
        if item < n:
            factors[item, k] = columns[i, k, item]
    clc.barrier()
    for row in range(1, n):
        total = zero
        for k in range(row):
            total = strips.multiply_add(factors[row, k], x[k], total)
        x[row] -= total
    for row in range(n - 1, -1, -1):
        total = zero
        for k in range(row + 1, n):
            total = strips.multiply_add(factors[row, k], x[k], total)
        x[row] = (x[row] - total) / factors[row, row]
        if part * items + item < width:
            out[i, row, column] = x[row]


def _eliminated(a: CLArray, b: CLArray | None, extra: int) -> tuple[CLArray, ...]:
    """The columns of the factors and of the right-hand sides, the pivots, the last moves, and the flag."""

    def work(group: int) -> tuple[CLArray, ...]:
        columns, failed = _by_columns(a, b, extra)
        return columns, *_factor(columns, failed, group), failed

    return in_groups(a.device, work)


def pivots_of(a: CLArray) -> CLArray:
    """For each matrix, numbers whose product is its determinant."""
    return _eliminated(a, None, 0)[1]


def solutions(a: CLArray, b: CLArray | None) -> tuple[CLArray, CLArray]:
    """The solutions, or for None the inverses, and a flag that is set if a matrix is singular."""
    count, n, width = shape = a.shape if b is None else b.shape
    result, device = allocate(shape, a.dtype, a.device), a.device
    fits = n * (n + 33) * a.itemsize < device.local_memory_size
    if fits and n <= strips.block_for(device, a.itemsize) and width >= strips.STRIP:
        columns, _, moves, failed = _eliminated(a, None, 0)
        _solve_columns(columns, moves, b, result, global_size=count * pieces(width, 32) * 32, local_size=32)
    else:
        columns, _, _, failed = _eliminated(a, b, width)
        strips.back_substitute(columns, result)
    return result, failed
