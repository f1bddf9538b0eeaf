"""Stream compaction: collecting the elements, or the positions, where a mask is true."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array.arguments import ArrayLike
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_array, as_numbers, from_result
from cl_array._base.dtypes import BOOL, INT64
from cl_array._base.groups import in_groups, with_work_of
from cl_array._base.language import clc
from cl_array._base.layout import Shape, pieces
from cl_array._base.tuning import MIRRORED_UP_TO, cpu_chunk, is_cpu
from cl_array._functions.construction import joining
from cl_array._functions.kernels import FusedInput, element, fused, kernel
from cl_array._functions.primitives.scanning import scanned
from cl_core.extend import View

_EACH = 8


def _kept(values: FusedInput | None, position: Any) -> Any:
    return position if values is None else element(values, position)


@kernel
def _count_chunks(mask: FusedInput, counts: Any, size: int, chunk: int) -> None:
    number = clc.global_id(0)
    count = 0
    for position in range(number * chunk, min((number + 1) * chunk, size)):
        count += int(element(mask, position))
    counts[number] = count


@kernel
def _pack_chunks(
    mask: FusedInput, values: FusedInput | None, ends: Any, out: Any, size: int, chunk: int
) -> None:
    number = clc.global_id(0)
    slot = int(ends[number - 1]) if number > 0 else 0
    end = int(ends[number])
    # Write every element, but advance the slot only after a kept one. That needs no branch.
    for position in range(number * chunk, size):
        if slot == end:
            break
        out[slot] = _kept(values, position)
        slot += int(element(mask, position))


@kernel
def _count_tiles(mask: FusedInput, counts: Any, size: int, items: clc.Const) -> None:
    group: Any = items
    first = clc.group_id(0) * (group * _EACH) + clc.local_id(0)
    count = np.int32(0)
    for step in range(_EACH):
        position = first + step * group
        count += np.int32(element(mask, min(position, size - 1)) & (position < size))
    count = clc.group_reduce(np.add, count)
    if clc.local_id(0) == 0:
        counts[clc.group_id(0)] = count


@kernel
def _pack_tiles(
    mask: FusedInput, values: FusedInput | None, ends: Any, out: Any, size: int, items: clc.Const
) -> None:
    group: Any = items
    tile, item = clc.group_id(0), clc.local_id(0)
    start = tile * (group * _EACH)
    flags, count = np.int32(0), np.int32(0)
    for step in range(_EACH):
        position = start + item * _EACH + step
        flag = np.int32(element(mask, min(position, size - 1)) & (position < size))
        flags |= flag << np.int32(step)
        count += flag

    # The kept positions go through local memory, so that neighbouring work-items write neighbouring slots.
    kept = clc.local_array(group * _EACH, np.int32)
    slot = clc.group_scan(np.add, count) - count
    for step in range(_EACH):
        if (flags >> np.int32(step)) & 1:
            kept[slot] = item * _EACH + step
            slot += 1
    clc.barrier()
    base = int(ends[tile - 1]) if tile > 0 else 0
    for place in range(item, int(ends[tile]) - base, group):
        out[base + place] = _kept(values, start + int(kept[place]))


class Tally:
    """The true elements of a mask. A stored mask keeps its tally until its memory is written."""

    __slots__ = ("__weakref__", "count", "ends", "group", "is_current")

    count: int
    ends: CLArray  # How many come up to the end of each chunk.
    group: int  # The size of group that the chunks are for.

    def __init__(self) -> None:
        self.is_current = True

    def evaluate(self) -> None:
        self.is_current = False


def _chunks(size: int, device: cl.Device, group: int) -> tuple[int, list[int], dict[str, int]]:
    """The number of chunks of a mask, and the last arguments and the sizes of the kernels that walk them."""
    if is_cpu(device):
        chunk = cpu_chunk(size, device)
        group, extents = 1, [size, chunk]
    else:
        chunk, extents = group * _EACH, [size, group]
    count = pieces(size, chunk)
    return count, extents, {"global_size": count * group, "local_size": group}


def _counts(flags: FusedInput, size: int, device: cl.Device, group: int) -> CLArray:
    chunks, extents, sizes = _chunks(size, device, group)
    counts = allocate((chunks,), INT64, device)
    (_count_chunks if is_cpu(device) else _count_tiles)(flags, counts, *extents, **sizes)
    return counts


def tally(mask: CLArray, flags: FusedInput | None = None) -> Tally:
    """Count the true elements of a mask that is not empty. It waits, unless they are counted already.

    `flags` is `fused(mask)`, if the caller has that.
    """
    node, device = mask._node, mask.device
    found: Tally | None = node.tally
    if found is not None and found.is_current:
        return found
    found, view, source = Tally(), node.view, flags or fused(mask)
    if view is not None:
        view.allocation.defer(found)

    def count(group: int) -> tuple[CLArray, int]:
        return _counts(source, mask.size, device, group), group

    counts, found.group = with_work_of(mask.size if view else math.inf, device, in_groups, device, count)
    if counts.size <= MIRRORED_UP_TO:  # The host sums a few numbers sooner than a kernel starts.
        totals = counts.get().cumsum()
        found.ends = counts if counts.size == 1 else from_result(totals, device)
    else:
        found.ends = scanned(np.add, counts, 0)
        totals = found.ends[-1:].get()
    found.count = int(totals[-1])
    if view is not None:
        node.tally = found
    return found


def collect(
    flags: FusedInput, values: FusedInput | None, ends: Any, group: int, size: int, out: View
) -> None:
    """Write what `pack` gives into a vector, given the `ends` and `group` of the tally. It does not wait."""
    device = out.allocation.device

    def attempt(fitting: int) -> None:
        own = ends if fitting == group else scanned(np.add, _counts(flags, size, device, fitting), 0)
        _, extents, sizes = _chunks(size, device, fitting)
        (_pack_chunks if is_cpu(device) else _pack_tiles)(flags, values, own, out, *extents, **sizes)

    in_groups(device, attempt, group)


def pack(mask: CLArray, values: CLArray | None = None) -> CLArray:
    """The `values` where a mask of the same shape is true, or without values the flat positions there.

    It waits for the count, which is the length of the result.
    """
    dtype = INT64 if values is None else values.dtype
    if not mask.size:
        return allocate((0,), dtype, mask.device)
    flags = fused(mask)
    counted = tally(mask, flags)
    result = allocate((counted.count,), dtype, mask.device)
    if result.size:
        source = None if values is None else fused(values)
        collect(flags, source, counted.ends, counted.group, mask.size, result.__cl_view__())
    return result


def flatnonzero(a: ArrayLike) -> CLArray:
    """The positions of the non-zero elements in the flattened array."""
    return pack(as_numbers(a, "nonzero").astype(BOOL, copy=False))


def unravelled(flat: CLArray, shape: Shape) -> list[CLArray]:
    """The index along each axis of some flat positions in C order."""
    parts = [flat.astype(INT64, copy=False)]
    for extent in reversed(shape[1:]):
        parts[:1] = [parts[0] // extent, parts[0] % extent]
    return parts


def nonzero(a: ArrayLike) -> tuple[CLArray, ...]:
    """The indices of the non-zero elements, in C order: one array for each axis."""
    array = as_array(a)
    if not array.ndim:
        raise ValueError("calling nonzero on a 0-d array is not allowed; reshape it to one dimension first")
    return tuple(unravelled(flatnonzero(array), array.shape))


def argwhere(a: ArrayLike) -> CLArray:
    """The indices of the non-zero elements, in C order: one row for each element."""
    array = as_array(a)
    if not array.ndim:
        return allocate((int(bool(array)), 0), INT64, array.device)
    return joining.stack(nonzero(array), axis=1)
