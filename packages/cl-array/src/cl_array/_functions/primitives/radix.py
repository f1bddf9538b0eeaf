"""The GPU's stable sort of the rows of a matrix of real numbers.

Short rows are ranked by counting. Long ones take a radix sort, one digit at a time from the lowest: count
each tile's digits, scan the counts, then have each group rank its tile and move it. Each work-item of a group
keeps the counts for one value of a digit, so with groups of 256 a digit is a byte.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._array.views import as_bits, broadcast_to
from cl_array._base.dtypes import INT64, DType
from cl_array._base.groups import in_groups
from cl_array._base.language import clc
from cl_array._base.layout import pieces
from cl_array._base.tuning import GROUP, LONGEST_COUNTING_SORT
from cl_array._functions.construction.ranges import arange
from cl_array._functions.kernels import divided, kernel
from cl_array._functions.primitives.scanning import scanned

_LANES = 32
"""The work-items of a team, which ranks one part of a tile. Each has one bit in a 32-bit mask."""

_LOCAL_BYTES_PER_ITEM = 128
"""A bound on the local memory that a tile of four keys for each work-item takes."""


class BitOrder(NamedTuple):
    """How to turn a dtype's bits into a sort key. It is an argument, so dtypes of one size share a kernel."""

    sign: Any
    negative_flip: Any
    """The bits besides the sign to invert in a negative number."""
    infinity: Any
    """A magnitude above this is NaN."""


def order_of(dtype: DType) -> BitOrder:
    """The order of a real dtype."""
    word = np.dtype(f"u{dtype.itemsize}").type
    sign = word(1 << (8 * dtype.itemsize - 1))
    if dtype.kind == "f":
        return BitOrder(sign, ~sign, np.array(np.inf, dtype).view(word)[()])
    return BitOrder(sign if dtype.kind == "i" else word(0), word(0), ~word(0))


def sort_key(bits: Any, order: BitOrder) -> Any:
    """In a kernel: an unsigned integer that sorts as a number does. The zeros are equal and NaN is last."""
    magnitude = bits & order.negative_flip
    flip = order.negative_flip if bits > order.sign else bits.dtype.type(0)
    key = bits ^ flip ^ order.sign
    key = order.sign if (order.negative_flip != 0) & (magnitude == 0) else key
    return ~bits.dtype.type(0) if magnitude > order.infinity else key


def _digit(bits: Any, order: BitOrder, shift: Any, group: Any) -> Any:
    return np.int32((sort_key(bits, order) >> shift) & (group - 1))


@kernel
def _rank_by_counting(keys: Any, order: BitOrder, sorted_keys: Any, origins: Any) -> None:
    length = keys.shape[1]
    row, column = divided(clc.global_id(0), length)
    bits = keys[row, column]
    key = sort_key(bits, order)
    rank = np.int32(0)
    for other in range(length):
        rival = sort_key(keys[row, other], order)
        rank += np.int32((rival < key) | ((rival == key) & (other < column)))
    if origins is None:
        sorted_keys[row, rank] = bits
    else:
        origins[row, rank] = column


@kernel
def _count_digits(keys: Any, order: BitOrder, shift: Any, counts: Any, constants: clc.Const) -> None:
    plan: Any = constants
    group, run = plan
    row, tile = divided(clc.group_id(0), counts.shape[1])
    item, length = clc.local_id(0), keys.shape[1]
    tally = clc.local_array(group, np.int32)
    tally[item] = 0
    first = tile * (group * run) + item
    own = (*[keys[row, min(first + step * group, length - 1)] for step in range(run)],)
    clc.barrier()
    for step in clc.unroll(range(run)):
        if first + step * group < length:
            clc.atomic_add(tally, _digit(own[step], order, shift, group), 1)
    clc.barrier()
    counts[row, tile, item] = tally[item]


def _team_barrier() -> None:
    if clc.has_feature("ptx"):
        clc.sub_group_barrier()
    else:
        clc.barrier()


def _rank_in_team(digit: Any, peers: Any, seen: Any) -> Any:
    """How many of the team's keys before this one have its digit: in earlier rounds, or in lower lanes."""
    team, lane = divided(clc.local_id(0), _LANES)
    bit = np.uint32(1) << np.uint32(lane)
    clc.atomic_or(peers, (team, digit), bit)
    _team_barrier()
    alike = peers[team, digit]
    rank = np.int32(seen[team, digit]) + np.int32(np.bitwise_count(alike & (bit - 1)))
    _team_barrier()
    if alike >> np.uint32(lane) == 1:
        peers[team, digit] = 0
        seen[team, digit] = rank + 1
    _team_barrier()
    return rank


@kernel
def _move_tiles(
    keys: Any,
    origins: Any,
    order: BitOrder,
    shift: Any,
    ends: Any,
    new_keys: Any,
    new_origins: Any,
    constants: clc.Const,
) -> None:
    """One pass. `ends[row, tile, digit]` counts a digit in the tiles up to and including this one."""
    plan: Any = constants
    group, run = plan
    teams = group // _LANES
    tiles, length = ends.shape[1], keys.shape[1]
    row, tile = divided(clc.group_id(0), tiles)
    item = clc.local_id(0)
    team, lane = divided(item, _LANES)
    start = tile * (group * run)
    count = np.int32(min(length - start, group * run))
    first = np.int32(team * (_LANES * run) + lane)
    own = (*[keys[row, start + int(min(first + step * _LANES, count - 1))] for step in range(run)],)
    total = ends[row, tiles - 1, item]
    earlier = ends[row, tile - 1, item] if tile > 0 else ends.dtype.type(0)

    peers = clc.local_array((teams, group), np.uint32)
    seen = clc.local_array((teams, group), np.uint16)
    for other in range(teams):
        peers[other, item] = 0
        seen[other, item] = 0
    clc.barrier()

    # Padding gets the highest digit and comes last in the tile, so it sorts after every key.
    marks: Any = ()
    for step in clc.unroll(range(run)):
        digit = (
            _digit(own[step], order, shift, group) if first + step * _LANES < count else np.int32(group - 1)
        )
        marks = (*marks, _rank_in_team(digit, peers, seen) * group + digit)
    clc.barrier()

    in_tile = np.int32(0)
    for other in range(teams):
        in_tile += seen[other, item]
    through_tile, through_row = clc.group_scan(_add_pairs, (in_tile, total))
    place = through_tile - in_tile
    shifts = clc.local_array(group, ends.dtype)
    shifts[item] = through_row - total + earlier - place
    for other in range(teams):
        in_team = seen[other, item]
        seen[other, item] = place
        place += in_team
    clc.barrier()

    # Sorting the tile in local memory first makes the keys of each digit one run of writes.
    staged = clc.local_array(group * run, keys.dtype)
    if origins is not None:
        sources = clc.local_array(group * run, np.uint16)
    for step in clc.unroll(range(run)):
        place = np.int32(seen[team, marks[step] & (group - 1)]) + (marks[step] >> group.bit_length() - 1)
        staged[place] = own[step]
        if origins is not None:
            sources[place] = first + step * _LANES
    clc.barrier()
    for step in clc.unroll(range(run)):
        place = np.int32(item + step * group)
        if place < count:
            bits = staged[place]
            target = shifts[_digit(bits, order, shift, group)] + place
            new_keys[row, target] = bits
            if origins is not None:
                new_origins[row, target] = origins[row, start + int(sources[place])]


def _add_pairs(left: Any, right: Any) -> Any:
    return left[0] + right[0], left[1] + right[1]


def _keys_per_item(keys: CLArray) -> int:
    """Longer tiles give longer contiguous writes, if the rows are long and local memory is large enough."""
    roomy = keys.device.local_memory_size >= 48 * 1024 and keys.shape[1] >= 1 << 14
    return 64 // max(keys.dtype.itemsize, 4) if roomy else 4


def _radix_sort(keys: CLArray, order: BitOrder, with_origins: bool, group: int) -> CLArray:
    device, (rows, length) = keys.device, keys.shape
    run = _keys_per_item(keys)
    tiles = pieces(length, group * run)
    counter = np.dtype(np.int32 if length < 2**31 - group * run else np.int64)
    counts = allocate((rows, tiles, group), counter, device)
    sizes = {"global_size": rows * tiles * group, "local_size": group}
    origins = None
    if with_origins:
        origins = broadcast_to(arange(length, dtype=counter, device=device), keys.shape)
    for shift in map(keys.dtype.type, range(0, 8 * keys.dtype.itemsize, group.bit_length() - 1)):
        _count_digits(keys, order, shift, counts, (group, run), **sizes)
        ends = scanned(np.add, counts, 1) if tiles > 1 else counts
        new_keys = allocate(keys.shape, keys.dtype, device)
        new_origins = allocate(keys.shape, counter, device) if with_origins else None
        _move_tiles(keys, origins, order, shift, ends, new_keys, new_origins, (group, run), **sizes)
        keys, origins = new_keys, new_origins
    return keys if origins is None else origins.astype(INT64, copy=False)


def sort_rows(a: CLArray, *, indices: bool) -> CLArray:
    """Each row of a matrix that is not empty in ascending order, or the indices that put it so."""
    keys, order = as_bits(a), order_of(a.dtype)
    if a.shape[1] > LONGEST_COUNTING_SORT:
        room = 1 << (a.device.local_memory_size // _LOCAL_BYTES_PER_ITEM).bit_length() - 1
        result = in_groups(a.device, lambda group: _radix_sort(keys, order, indices, group), min(GROUP, room))
    else:
        result = allocate(a.shape, INT64 if indices else keys.dtype, a.device)
        targets = (None, result) if indices else (result, None)
        _rank_by_counting(keys, order, *targets, global_size=a.size)
    return result if indices else result.view(a.dtype)
