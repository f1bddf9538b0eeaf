"""Sub-buffers, and releasing them at a moment that is safe.

For each command on a buffer, PoCL 7 walks the list of its sub-buffers without a lock. If one of its threads
meanwhile finishes a command and drops the last reference to a sub-buffer, the process crashes. So on PoCL
the last reference is always ours, and goes while the device's lock keeps commands from being enqueued.
"""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING, Any

import pyopencl

from .._base import fork

if TYPE_CHECKING:
    from .device import DeviceState


class SubBuffers:
    """One device's sub-buffers."""

    def __init__(self, device: DeviceState, driver_races: bool) -> None:
        self._device, self._driver_races = device, driver_races
        # By buffer, start and size: the sub-buffer, and the object that may own its host memory.
        self.kept: OrderedDict[tuple[int, int, int], tuple[Any, object]] = OrderedDict()

    def cut(self, memory: Any, offset: int, nbytes: int) -> pyopencl.Buffer:
        """Part of a buffer, which may be part of another: OpenCL's sub-buffers do not nest."""
        parent = memory.get_info(pyopencl.mem_info.ASSOCIATED_MEMOBJECT)
        whole: Any = parent or pyopencl.Buffer.from_int_ptr(memory.int_ptr)
        start = memory.offset + offset
        region: Any
        if not self._driver_races:
            region = whole.get_sub_region(start, nbytes)
        else:
            key = whole.int_ptr, start, nbytes
            with self._device.lock:
                entry = self.kept.get(key) or (whole.get_sub_region(start, nbytes), memory)
                region = pyopencl.Buffer.from_int_ptr(entry[0].int_ptr)
                self.kept[key] = entry
                self.release_unused(2)
        region._cl_core_parent = memory  # It may own host memory.
        return region  # type: ignore[no-any-return]

    def keep(self, region: Any, whole: Any) -> None:
        """Hold the last reference to a sub-buffer that outside code gave us. The caller holds the lock."""
        ours = self.kept.get((whole.int_ptr, region.offset, region.size))
        if self._driver_races and (ours is None or ours[0].int_ptr != region.int_ptr):
            key = region.int_ptr, 0, region.size
            if key not in self.kept:
                self.kept[key] = pyopencl.Buffer.from_int_ptr(region.int_ptr), None
                self.release_unused(2)

    def release_unused(self, count: int | None = None) -> None:
        """Look at the oldest `count` kept sub-buffers, and release those that nothing else refers to.

        Destructors call this, so it gives up rather than wait for the lock.
        """
        lock: Any = self._device.lock
        if not self.kept or fork.inherited or not lock.acquire(blocking=False):
            return
        try:
            for _ in range(len(self.kept) if count is None else count):
                if self.kept:
                    key, entry = self.kept.popitem(last=False)
                    if entry[0].reference_count > 1:
                        self.kept[key] = entry
                    del entry
        finally:
            lock.release()
