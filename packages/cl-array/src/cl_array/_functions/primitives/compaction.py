"""Stream compaction: collecting the elements, or the positions, where a mask is true."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_array._array.arguments import ArrayLike
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_array, as_numbers
from cl_array._base.dtypes import BOOL, INT64
from cl_array._base.groups import in_groups
from cl_array._base.language import clc
from cl_array._base.layout import Shape, pieces
from cl_array._base.tuning import cpu_chunk, is_cpu
from cl_array._functions.construction import joining
from cl_array._functions.kernels import FusedInput, element, fused, kernel
from cl_array._functions.primitives.scanning import scanned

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


def pack(mask: CLArray, values: CLArray | None = None) -> CLArray:
    """The `values` where a mask of the same shape is true, or without values the flat positions there.

    It waits for the count, which is the length of the result.
    """
    return in_groups(mask.device, lambda group: _pack(mask, values, group))


def _pack(mask: CLArray, values: CLArray | None, group: int) -> CLArray:
    device, size = mask.device, mask.size
    dtype = INT64 if values is None else values.dtype
    if not size:
        return allocate((0,), dtype, device)
    if is_cpu(device):
        chunk = cpu_chunk(size, device)
        count_kernel, pack_kernel, group, extents = _count_chunks, _pack_chunks, 1, [size, chunk]
    else:
        chunk = group * _EACH
        count_kernel, pack_kernel, extents = _count_tiles, _pack_tiles, [size, group]
    counts = allocate((pieces(size, chunk),), INT64, device)
    sizes = {"global_size": counts.size * group, "local_size": group}
    flags = fused(mask)
    count_kernel(flags, counts, *extents, **sizes)
    ends = counts if counts.size == 1 else scanned(np.add, counts, 0)
    result = allocate((int(ends[-1:].get()[0]),), dtype, device)
    if result.size:
        pack_kernel(flags, None if values is None else fused(values), ends, result, *extents, **sizes)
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
