"""The inside of an `Allocation`: its block, the last commands on it, and who else can see its bytes."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl
from numpy.typing import NDArray

from .._devices.device import Device
from .._devices.pool import Block
from . import pending, waiting
from .causes import Cause
from .event import Event

if TYPE_CHECKING:
    from .queue import Queue

_FREED = Block(None, 0)

SMALL_MIRROR = 1 << 16
"""So many bytes are copied in little more time than one."""


class OutsideUsers:
    """The outside queues and pyopencl event lists that also use an allocation."""

    def __init__(self) -> None:
        self.queues: dict[int, pyopencl.CommandQueue] = {}
        self.event_lists: dict[int, list[pyopencl.Event]] = {}

    def unfinished(self, queue: Queue | None) -> list[pyopencl.Event]:
        """Events for the outside work so far."""
        waits = [event for events in self.event_lists.values() for event in events if waiting.status(event)]
        for other in self.queues.values():
            if queue is None or other != queue._stream.raw:
                waits.append(pyopencl.enqueue_marker(other, None))
                other.flush()
        return waits

    def wait_for(self, event: Event) -> None:
        """Make later outside work wait for one of our commands."""
        event.queue._stream.flush()
        for other in self.queues.values():
            if other != event.queue._stream.raw:
                pyopencl.enqueue_barrier(other, [event.raw])
        for events in self.event_lists.values():
            events[:] = [*(earlier for earlier in events if waiting.status(earlier)), event.raw]


@dataclass(slots=True)
class Mirror:
    """The host's copy of an allocation that it cannot reach in place."""

    data: NDArray[np.uint8]
    written: Event | None = None
    """The last command that had written the allocation when the copy was made."""
    claims: int = 0
    streak: int = 0
    """The queue's `streak` at the last claim."""


class Storage:
    """The state of one allocation. The device's lock protects it."""

    __slots__ = (
        "block",
        "cause",
        "device",
        "host_exports",
        "is_dirty",
        "is_fresh",
        "is_mapped",
        "is_pooled",
        "lock",
        "mirror",
        "outside_users",
        "queue",
        "raw_exported",
        "readers",
        "used",
        "wraps_numpy",
        "written",
    )

    lock: AbstractContextManager[Any]
    """The device's lock, for the holder of a claim. The first claim sets it."""

    def __init__(self, device: Device, block: Block, pooled: bool, raw_exported: bool = False) -> None:
        self.device = device
        # Fresh memory has not been written by the host or by outside code.
        self.is_pooled = self.is_fresh = pooled
        # Outside code may have the driver's buffer, the NumPy array that owns the bytes, or arrays on them.
        self.raw_exported = raw_exported
        self.wraps_numpy = self.is_mapped = False
        # Whether the host has written its `mirror` of the bytes since they were last sent to the device.
        self.is_dirty = False
        self.mirror: Mirror | None = None
        self.host_exports = 0
        self.outside_users: OutsideUsers | None = None
        self.readers: pending.Registry | None = None
        # The last command that writes the memory, the launches that its values depend on, and the last use.
        self.written: Event | None = None
        self.cause: Cause | None = None
        self.used: Event | None = block.used
        # The queue that may use this memory with no ordering, check or wait, if any; or `claims.HOST`.
        self.queue: Queue | None = None if self.used is None else self.used.queue
        self.block = block

    @property
    def on_host(self) -> bool:
        """Whether the host can use the very bytes that kernels use."""
        if self.is_pooled:
            return self.device._state.shares_memory and self.block is not _FREED
        return self.block.host is not None

    @property
    def is_seen_by_numpy(self) -> bool:
        """Whether outside code has a NumPy array on these bytes, so that every command must be waited for."""
        return self.wraps_numpy or self.host_exports > 0

    def release(self, freed: Block = _FREED) -> None:
        """Give the block back, once."""
        block = getattr(self, "block", freed)  # An interrupt can come before it is set.
        if block is freed:
            return
        self.block, self.queue, used = freed, None, self.used
        if self.is_pooled:
            block.used = used
            self.device._state.pool.give(block, not (self.raw_exported or self.host_exports))
        elif block.owner is not None and used is not None and used.raw is not used.queue._stream.finished:
            # The driver keeps its own memory until commands are done with it, but not the host's.
            waiting.keep_until(used.raw, block)

    __del__ = release

    def before_write(self) -> None:
        """Evaluate the pending work that reads this memory."""
        if self.readers:
            pending.evaluate_all(self.readers, keep_failed=True)

    def check(self, device: Device | None = None) -> None:
        """Raise if the memory cannot be used now, or not from this device."""
        if self.block is _FREED:
            raise ValueError("this memory was freed")
        if self.is_mapped:
            raise ValueError("this memory is mapped to the host; leave the `with ....map()` block first")
        if device is not None and device is not self.device:
            raise ValueError(f"memory on {self.device} cannot be used on {device}; copy it there first")

    def unfinished(self, queue: Queue | None) -> list[pyopencl.Event]:
        """The commands that a use from `queue`, or from the host, must wait for."""
        waits = [] if self.outside_users is None else self.outside_users.unfinished(queue)
        used = self.used
        if used is not None and used.queue is not queue:
            other = used.queue._stream
            if self.raw_exported and other.exposed:
                waits.append(pyopencl.enqueue_marker(other.raw, None))
            elif used.raw is not other.finished and waiting.status(used.raw):
                waits.append(used.raw)
            if waits:
                other.flush()
        return waits

    def finish(self) -> Event | None:
        """Wait until no command uses this memory, and return the one that last wrote it."""
        with self.device._state.lock:
            self.check()
            used, written = self.used, self.written
            outside = self.outside_users or (self.raw_exported and used and used.queue._stream.exposed)
            waits = self.unfinished(None) if outside else ()
        if used is not None:
            used.queue._stream.wait(used.raw)
        for event in waits:
            waiting.wait(event)
        return written

    def host_bytes(self) -> NDArray[np.uint8]:
        """The bytes, where `on_host`."""
        host = self.block.host
        return self.block.locate(self.device) if host is None else host
