"""Sharing memory with pyopencl and the libraries built on it."""

import sys
import weakref
from typing import Any

import numpy as np
import pyopencl

from .._devices.device import Device
from .._devices.pool import Block
from .._devices.selection import device_of
from .._runtime.allocation import Allocation, wrap_block
from .._runtime.command import MARKER, submit
from .._runtime.queue import current
from .._runtime.storage import OutsideUsers
from .view import View

# One allocation for each pyopencl buffer, however often we are given it, so that its uses stay ordered.
_allocations: weakref.WeakValueDictionary[int, Allocation] = weakref.WeakValueDictionary()


def _outside_allocation(device: Device, memory: Any, owner: object) -> Allocation:
    flags = pyopencl.mem_flags
    access = "r" if memory.flags & flags.READ_ONLY else "w" if memory.flags & flags.WRITE_ONLY else "rw"
    on_host = bool(memory.flags & flags.USE_HOST_PTR) and device._state.shares_memory
    host = memory.get_host_array((memory.size,), np.dtype(np.uint8)) if on_host else None
    return wrap_block(device, Block(memory, memory.size, host, owner), access)


def adopt(
    memory: Any, queue: pyopencl.CommandQueue | None, events: list[pyopencl.Event] | None
) -> tuple[Allocation, int]:
    """The allocation for a pyopencl buffer that outside code uses on `queue` and tracks in `events`.

    Also returns the buffer's offset there. A sub-buffer is part of its parent's allocation, so that the same
    bytes have one record of their uses, and OpenCL never sees both in one command.
    """
    if not isinstance(memory, pyopencl.MemoryObjectHolder) or isinstance(memory, pyopencl.Image):
        raise TypeError(f"expected a pyopencl buffer, not {type(memory).__name__}")
    if queue is not None and queue.context != memory.context:
        raise ValueError("the buffer and the queue belong to different contexts")
    given: Any = memory
    memory = given.get_info(pyopencl.mem_info.ASSOCIATED_MEMOBJECT) or given
    allocation = _allocations.get(memory.int_ptr)
    device = allocation.device if allocation else device_of(memory.context, queue.device if queue else None)
    with device._state.lock:
        if allocation is None or allocation._storage.block.memory is None:
            allocation = _outside_allocation(device, memory, given)
            _allocations[memory.int_ptr] = allocation
        if memory is not given:
            device._state.sub_buffers.keep(given, memory)
        storage = allocation._storage
        users = storage.outside_users = storage.outside_users or OutsideUsers()
        storage.queue = None
        if queue is not None:
            users.queues[queue.int_ptr] = queue
        if events is not None:
            users.event_lists[id(events)] = events
        if storage.used is not None:
            users.wait_for(storage.used)
    return allocation, given.offset


def _view_of_pyopencl(array: Any) -> View:
    if array.base_data is None:
        device = device_of(array.context, array.queue.device if array.queue else None)
        allocation, start = Allocation(device, 0), 0
    else:
        allocation, start = adopt(array.base_data, array.queue, array.events)
    # The allocation remembers failed launches, so it must live as long as the array.
    array._cl_core_allocation = allocation
    return View(allocation, start + array.offset, tuple(array.shape), tuple(array.strides), array.dtype)


def view_of(obj: object) -> View | None:
    """The view behind an object with `__cl_view__` or a `pyopencl.array.Array`; None for anything else."""
    method = getattr(type(obj), "__cl_view__", None)
    if method is not None:
        return method(obj)  # type: ignore[no-any-return]
    arrays = sys.modules.get("pyopencl.array")
    if arrays is not None and isinstance(obj, arrays.Array):
        return _view_of_pyopencl(obj)
    return None


def export_raw(view: View) -> pyopencl.Buffer:
    """The pyopencl buffer of a view's whole allocation, which is exported from now on.

    Commands on the current queue's `raw` come after all earlier use of the memory.
    """
    storage = view.allocation._storage
    storage.check()
    storage.raw_exported, storage.is_fresh = True, False
    storage.before_write()
    submit(current(storage.device), MARKER, (storage,), ())
    with storage.device._state.lock:
        memory: pyopencl.Buffer = storage.block.memory
        _allocations[memory.int_ptr] = view.allocation
    return memory
