"""Reading and writing through a mask over all axes, without finding the positions where it is true."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._array.pending import pending_array
from cl_array._array.views import as_bits
from cl_array._base import tuning
from cl_array._base.dtypes import DType, bits_dtype, fitted
from cl_array._base.groups import with_work_of
from cl_array._base.language import clc
from cl_array._base.layout import is_contiguous, new_view
from cl_array._base.tuning import cpu_chunk, is_cpu
from cl_array._functions.kernels import FusedInput, element, fused, kernel, traced
from cl_array._functions.primitives.compaction import collect, pack, tally
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, indexed, stored
from cl_array._lazy.indexings import Packing
from cl_array._lazy.selections import condition_of
from cl_array._planning.expression import Operation
from cl_core.extend import View


@functools.cache
def _selecting(dtype: DType) -> Operation:
    return Operation(np.compress, (None,) * 3, dtype, 0)  # No kernel calls it; see `Packing`.


def _retyped(view: View, dtype: DType) -> View:
    return View(view.allocation, view.offset, view.shape, view.strides, dtype, view.writable)


def _pack_node(group: int, node: Node) -> View:
    with schedule.lock:
        if node.view is None:
            values, mask, ends = node.operands
            out, bits = new_view(node.shape, node.dtype, node.device), bits_dtype(node.dtype)
            source = traced([stored(_retyped(values.view, bits))])
            arguments = (traced([mask]), source, ends.view, group, mask.size, _retyped(out, bits))
            with_work_of(mask.size, node.device, collect, *arguments)
            schedule.settle(node, out)
    assert node.view is not None
    return node.view


def selected(mask: CLArray, values: CLArray) -> CLArray:
    """`values[mask]`, for numbers and a mask of one shape. It waits for the count, but may stay pending."""
    dtype, device = values.dtype, values.device
    is_open = values.__cl_view__().allocation.access != "w"
    condition = condition_of(mask._node, values._node)
    is_open &= mask.__cl_view__().allocation.access != "w"
    if not (is_open and mask.size and fitted(dtype, device) == dtype):
        return pack(mask, as_bits(values)).view(dtype)
    counted = tally(mask)
    if not counted.count:
        return allocate((0,), dtype, device)
    operands = (values._node, mask._node, counted.ends._node)
    packing = Packing(functools.partial(_pack_node, counted.group), condition)
    node = indexed((counted.count,), (dtype.itemsize,), _selecting(dtype), operands, packing)
    result = pending_array(node)
    if counted.count * tuning.SPARSE_MASK < mask.size and mask.size * dtype.itemsize > tuning.launch_cost(
        device
    ):
        schedule.view_of(node)
    return result


@kernel
def _unpack_chunks(mask: FusedInput, values: Any, ends: Any, out: Any, size: int, chunk: int) -> None:
    number = clc.global_id(0)
    slot = int(ends[number - 1]) if number > 0 else 0
    end = int(ends[number])
    for position in range(number * chunk, size):
        if slot == end:
            break
        is_chosen = element(mask, position)
        out[position] = np.where(is_chosen, values[slot], out[position])
        slot += int(is_chosen)


def unpack(mask: CLArray, values: CLArray, target: CLArray) -> bool:
    """Do `target[mask] = values` in one pass, if that suits the device and the arrays.

    The target has the mask's shape, kernels may read and write it, and neither of the others overlaps it.
    """
    device, size = target.device, mask.size
    if not (is_cpu(device) and size and is_contiguous(target.__cl_view__())):
        return False
    counted = tally(mask)
    if values.shape != (counted.count,) or counted.count * tuning.SPARSE_MASK < size:
        return False
    arguments = (fused(mask), values, counted.ends, target.reshape(-1), size, cpu_chunk(size, device))
    launch = functools.partial(_unpack_chunks, global_size=counted.ends.size, local_size=1)
    with_work_of(size, device, launch, *arguments)
    return True
