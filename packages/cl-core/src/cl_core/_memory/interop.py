"""Sharing memory with pyopencl and the libraries built on it."""

from __future__ import annotations

import sys
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl
from pyopencl import _cl

from .._devices import selection
from .._devices.device import Device, device_in_context
from .._devices.pool import Block
from .._runtime import waiting
from .._runtime.allocation import Allocation
from .._runtime.command import MARKER, submit
from .._runtime.queue import current
from .view import View, byte_count

if TYPE_CHECKING:
    from .._runtime.event import Event
    from .._runtime.queue import Queue

# One allocation for each buffer, however often it crosses, so that its uses stay ordered.
_allocations: weakref.WeakValueDictionary[int, Allocation] = weakref.WeakValueDictionary()
_unlisted: dict[int, Device] = {}


class Partners:
    """The outside queues and pyopencl event lists that also use an allocation."""

    def __init__(self) -> None:
        self.queues: dict[int, pyopencl.CommandQueue] = {}
        self.event_lists: dict[int, list[pyopencl.Event]] = {}

    def unfinished(self, queue: Queue | None) -> list[pyopencl.Event]:
        """Events for the outside work so far."""
        waits = [event for events in self.event_lists.values() for event in events if waiting.status(event)]
        for other in self.queues.values():
            if queue is None or other != queue._raw:
                waits.append(_cl._enqueue_marker_with_wait_list(other, None))
                other.flush()
        return waits

    def follow(self, event: Event) -> None:
        """Make later outside work wait for one of our commands."""
        waiting.flush(event.queue._raw)
        for other in self.queues.values():
            if other != event.queue._raw:
                _cl._enqueue_barrier_with_wait_list(other, [event.raw])
        for events in self.event_lists.values():
            events[:] = [*(earlier for earlier in events if waiting.status(earlier)), event.raw]


def device_of(context: pyopencl.Context, raw: pyopencl.Device | None = None) -> Device:
    """The device that stands for a pyopencl device in a context."""
    raw = raw or context.devices[0]
    hardware = next((each for each in selection.inventory().devices if each.raw == raw), None)
    if hardware is None:  # A sub-device, or one of a driver that is listed twice.
        if raw.int_ptr not in _unlisted:
            _unlisted[raw.int_ptr] = selection.unlisted_device(raw)
        hardware = _unlisted[raw.int_ptr]
    return device_in_context(hardware, context)


def _outside_allocation(device: Device, memory: Any, owner: object) -> Allocation:
    flags = pyopencl.mem_flags
    access = "r" if memory.flags & flags.READ_ONLY else "w" if memory.flags & flags.WRITE_ONLY else "rw"
    on_host = bool(memory.flags & flags.USE_HOST_PTR) and device._shares_memory
    host = memory.get_host_array((memory.size,), np.dtype(np.uint8)) if on_host else None
    return Allocation._around(device, Block(memory, memory.size, host, owner), access)


def adopt(
    memory: Any, queue: pyopencl.CommandQueue | None, events: list[pyopencl.Event] | None
) -> tuple[Allocation, int]:
    """The allocation for a pyopencl buffer that outside code uses on `queue` and tracks in `events`.

    Also gives the buffer's offset there. A sub-buffer is part of its parent's allocation, so that the same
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
    with device._lock:
        if allocation is None or allocation._block.memory is None:
            allocation = _outside_allocation(device, memory, given)
            _allocations[memory.int_ptr] = allocation
        if memory is not given:
            device._regions.keep(given, memory)
        partners = allocation._partners = allocation._partners or Partners()
        allocation._queue = None
        if queue is not None:
            partners.queues[queue.int_ptr] = queue
        if events is not None:
            partners.event_lists[id(events)] = events
        if allocation._used is not None:
            partners.follow(allocation._used)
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
    allocation = view.allocation
    allocation._check(allocation.device)
    allocation._escaped = True
    allocation._blank = False
    allocation._before_write()
    submit(current(allocation.device), MARKER, (allocation,), ())
    with allocation.device._lock:
        memory: pyopencl.Buffer = allocation._block.memory
        _allocations[memory.int_ptr] = allocation
    return memory


def export_region(view: View) -> pyopencl.Buffer:
    """Like `export_raw`, for exactly the bytes of a contiguous view whose offset the device can address."""
    memory, nbytes = export_raw(view), byte_count(view)
    if not nbytes or nbytes == memory.size:
        return memory
    return view.allocation.device._regions.cut(memory, view.offset, nbytes)
