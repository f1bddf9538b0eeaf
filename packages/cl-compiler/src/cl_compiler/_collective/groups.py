"""Reductions and scans over a work-group.

A stopped item lacks the values that the user's function needs, so the first live item of each range does the
serial sweep over it. What an algorithm reads after its last barrier, it does not write before its first, so
a loop can repeat it with no further barrier.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from cl_compiler import _numbers
from cl_compiler._collective import flat, folds
from cl_compiler._collective.folds import EXCLUSIVE, INCLUSIVE, TOTAL, Combine
from cl_compiler._collective.lanes import may_branch, scan_lanes, scan_live_lanes
from cl_compiler._collective.sub_groups import (
    from_lane,
    num_sub_groups,
    place_in_group,
    sub_group_all,
    sub_group_id,
    sub_group_local_id,
    sub_group_size,
)
from cl_compiler._intrinsics import barrier, local_array, work_item
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand, Type
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import Array, PyValue, Scalar, weak_boolean
from cl_core import Device

meanings = Meanings()


_CHUNK = 16
_MOST_WARPS = 32  # NVIDIA's groups have up to 1024 items.


def group_reduce(op: Combine, value: Any) -> Any:
    """Combine the values of the work-group with an associative function. Every item gets the result.

    The order is that of the local ids, so `op` need not commute. Items that have stopped are left out.
    """
    prefixes, _ = work_item("group_reduce").group_prefixes(op, value)
    return copy.deepcopy(prefixes[-1])


def group_scan(op: Combine, value: Any, initial: Any = None) -> Any:
    """Combine the values of the work-group up to and including this item's, as `group_reduce` would.

    With `initial` the scan is exclusive: it starts from that, and ends just before this item's value.
    """
    prefixes, own = work_item("group_scan").group_prefixes(op, value)
    if initial is None:
        return copy.deepcopy(prefixes[own])
    return op(initial, copy.deepcopy(prefixes[own - 1])) if own else initial


# A table is a local array of words with one column for each value. Its last row marks those that are present.
def _cell(context: Context, table: Array, row: int, column: PyValue) -> Operand:
    start = context.compute(Op.MUL, integer(row), table.strides[0], exact=True)
    start = context.compute(Op.ADD, table.offset, start, exact=True)
    return context.compute(Op.ADD, start, _numbers.as_index(context, column), exact=True)


@meanings.primitive
def _rows(context: Context, like: flat.Flat) -> int:
    return flat.word_count(like) + 1


@meanings.primitive
def _put(context: Context, table: Array, column: PyValue, value: flat.Flat) -> None:
    for row, word in enumerate(flat.to_words(context, value)):
        context.store(table.memory, _cell(context, table, row, column), word)


@meanings.primitive
def _get(context: Context, table: Array, column: PyValue, like: flat.Flat) -> flat.Flat:
    cells = [_cell(context, table, row, column) for row in range(flat.word_count(like))]
    return flat.from_words(context, [context.load(table.memory, cell) for cell in cells], like)


def _flag(context: Context, table: Array, column: PyValue) -> Operand:
    assert isinstance(table.shape[0], Constant)
    return _cell(context, table, int(table.shape[0].value) - 1, column)


@meanings.primitive
def _mark(context: Context, table: Array, column: PyValue, present: PyValue) -> None:
    word = context.compute(Op.CONVERT, _numbers.truth(context, present), type=Type.U32)
    context.store(table.memory, _flag(context, table, column), word)


@meanings.primitive
def _has(context: Context, table: Array, column: PyValue) -> Scalar | bool:
    word = context.load(table.memory, _flag(context, table, column))
    return weak_boolean(context.compute(Op.NE, word, Constant(Type.U32, 0)))


def _is_empty(table: Any, start: int, stop: Any) -> bool:
    """Whether no value is present in a range of columns. The first column nearly always decides."""
    empty = start >= stop or not _has(table, start)
    if empty:
        for column in range(start + 1, stop):
            if _has(table, column):
                empty = False
                break
    return empty


def _sweep(
    combine: Combine, table: Any, out: Any, start: int, stop: int, first: int, like: Any, mode: str
) -> Any:
    """The total of a range of columns, given the first that is present. A scan's results go to `out`."""
    running = _get(table, first, like)
    # The bounds leave `first` out, so that a CPU's vector lanes all agree on them.
    for column in range(start + 1, stop):
        if column > first and _has(table, column):
            value = _get(table, column, like)
            if mode == EXCLUSIVE:
                _put(out, column, running)
            running = combine(running, value)
            if mode == INCLUSIVE:
                _put(out, column, running)
    return running


def _serially(live: bool, combine: Combine, value: Any, mode: str) -> tuple[Any, bool]:
    """For CPUs, where one core runs a group's items in turn anyway."""
    item, count = place_in_group()
    table = local_array((_rows(value), count + 1), np.uint32)
    _put(table, item, value)
    _mark(table, item, live)
    barrier()
    first = live and _is_empty(table, 0, item)
    if first:
        _put(table, count, _sweep(combine, table, table, 0, count, item, value, mode))
    barrier()
    return _get(table, count if mode == TOTAL else item, value), first


def _by_chunks(live: bool, combine: Combine, value: Any, mode: str) -> tuple[Any, bool]:
    """For any GPU: the chunks of a group are swept side by side."""
    item, count = place_in_group()
    chunk, chunks = item // _CHUNK, (count + _CHUNK - 1) // _CHUNK
    start = chunk * _CHUNK
    stop = min(start + _CHUNK, count)
    table = local_array((_rows(value), count), np.uint32)
    totals = local_array((_rows(value), chunks), np.uint32)
    _put(table, item, value)
    _mark(table, item, live)
    barrier()
    first = live and _is_empty(table, start, item)
    if first:
        _put(totals, chunk, _sweep(combine, table, table, start, stop, item, value, mode))
    if item == start:
        _mark(totals, chunk, not _is_empty(table, start, stop))
    barrier()
    before = local_array((_rows(value) - 1, chunks + 1), np.uint32)
    earliest = _is_empty(totals, 0, chunk)
    if first and earliest:
        _sweep_totals(combine, totals, before, chunk, chunks, value, mode)
    barrier()
    return _finish(live, combine, _get(table, item, value), mode, first, earliest, before, chunk, chunks)


def _by_warps(live: bool, combine: Combine, value: Any, mode: str) -> tuple[Any, bool]:
    """For NVIDIA's GPUs, where a chunk is a sub-group and needs no memory."""
    chunk, lane, chunks = np.int32(sub_group_id()), np.int32(sub_group_local_id()), np.int32(num_sub_groups())
    totals = local_array((_rows(value), _MOST_WARPS), np.uint32)
    before = local_array((_rows(value) - 1, _MOST_WARPS + 1), np.uint32)
    value, previous, last = scan_lanes(live, combine, value)
    if lane == max(last, 0):
        _put(totals, chunk, value)
        _mark(totals, chunk, live)
    if mode == EXCLUSIVE:
        value = from_lane(value, max(previous, 0))
    barrier()
    first, earliest = live and previous < 0, _is_empty(totals, 0, chunk)
    if (
        may_branch()
        and chunk == 0
        and chunks <= sub_group_size()
        and sub_group_all(live and (lane >= chunks or _has(totals, lane)))
    ):
        through = scan_live_lanes(combine, _get(totals, min(lane, chunks - 1), value), chunks)
        if lane < chunks:
            _put(before, lane + 1, through)
    elif first and earliest:
        _sweep_totals(combine, totals, before, chunk, chunks, value, mode)
    barrier()
    return _finish(live, combine, value, mode, first, earliest, before, chunk, chunks)


def _sweep_totals(
    combine: Combine, totals: Any, before: Any, earliest: Any, chunks: Any, like: Any, mode: str
) -> None:
    """Write the exclusive scan of the chunks' totals to `before`, followed by the group's total."""
    kept = TOTAL if mode == TOTAL else EXCLUSIVE
    _put(before, chunks, _sweep(combine, totals, before, 0, chunks, earliest, like, kept))


def _finish(
    live: bool,
    combine: Combine,
    value: Any,
    mode: str,
    first: bool,
    earliest: bool,
    before: Any,
    chunk: Any,
    chunks: Any,
) -> tuple[Any, bool]:
    """Add the earlier chunks to an item's result. `first` and `earliest`: no live item or chunk precedes."""
    if mode == TOTAL:
        value = _get(before, chunks, value)
    elif live and not earliest:
        prefix = _get(before, chunk, value)
        value = prefix if mode == EXCLUSIVE and first else combine(prefix, value)
    return value, first and earliest


def _algorithm(device: Device) -> folds.Algorithm:
    if device.type == "cpu":
        return _serially
    return _by_warps if {"ptx", "subgroups"} <= device.features else _by_chunks


@meanings.lowers(group_reduce)
def _lower_reduce(context: Context, op: PyValue, value: PyValue) -> PyValue:
    return folds.reduce(context, "group_reduce", _algorithm(context.device), op, value)


@meanings.lowers(group_scan)
def _lower_scan(context: Context, op: PyValue, value: PyValue, initial: PyValue = None) -> PyValue:
    return folds.scan(context, "group_scan", _algorithm(context.device), op, value, initial)
