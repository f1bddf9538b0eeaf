"""Allocations: device memory that knows who used it last and who is still to read it."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyopencl
from numpy.typing import NDArray
from pyopencl import _cl

from .._base import fork
from .._base.errors import DeviceError
from .._devices.device import Device
from .._devices.pool import Block, bytes_at
from . import pending as _pending
from . import waiting
from .pending import Pending

if TYPE_CHECKING:
    from .._memory.interop import Partners
    from .event import Event
    from .queue import Queue

_FREED = Block(None, 0)


def check_size(device: Device, nbytes: int) -> None:
    """Refuse a size that no single allocation on the device can have."""
    if nbytes < 0:
        raise ValueError(f"cannot allocate {nbytes} bytes")
    if nbytes > device.max_allocation_size:
        raise MemoryError(
            f"cannot allocate {nbytes:,} bytes on {device}: "
            f"its limit for one allocation is {device.max_allocation_size:,} bytes"
        )


def _unified_block(device: Device, nbytes: int) -> Block:
    """Shared virtual memory, inside an ordinary buffer so that every command takes it."""
    if "svm" not in device.features:
        raise DeviceError(f"{device} has no unified memory (the feature 'svm')")
    size = max(nbytes, 1)
    fine = device.raw.svm_capabilities & pyopencl.device_svm_capabilities.FINE_GRAIN_BUFFER
    flags = pyopencl.svm_mem_flags.READ_WRITE | (pyopencl.svm_mem_flags.SVM_FINE_GRAIN_BUFFER if fine else 0)
    try:
        svm = pyopencl.SVMAllocation(device.context, size, 0, flags)
    except pyopencl.Error:
        device._pool.reclaim()
        try:
            svm = pyopencl.SVMAllocation(device.context, size, 0, flags)
        except pyopencl.Error as error:
            raise MemoryError(f"cannot allocate {nbytes:,} unified bytes on {device} ({error})") from None
    span = bytes_at(svm.svm_ptr, size, svm)
    shared = pyopencl.mem_flags.READ_WRITE | pyopencl.mem_flags.USE_HOST_PTR
    return Block(pyopencl.Buffer(device.context, shared, hostbuf=span), size, span if fine else None, svm)


class Allocation:
    """`nbytes` of uninitialised memory on a `device`, from its pool.

    `access` ("rw", "r" or "w") says what kernels may do with it. With `unified=True` it is shared virtual
    memory, which is not pooled.
    """

    __slots__ = (
        "__weakref__",
        "_blank",
        "_block",
        "_escaped",
        "_host_exports",
        "_lent",
        "_mapped",
        "_partners",
        "_pooled",
        "_queue",
        "_readers",
        "_used",
        "_written",
        "access",
        "device",
        "nbytes",
    )

    def __init__(self, device: Device, nbytes: int, access: str = "rw", *, unified: bool = False) -> None:
        self._block = _FREED
        nbytes = operator.index(nbytes)
        if not 0 <= nbytes <= device.max_allocation_size:
            check_size(device, nbytes)
        if access not in ("rw", "r", "w"):
            raise ValueError(f"access must be 'rw', 'r' or 'w', not {access!r}")
        if fork.inherited:
            fork.refuse()
        block = _unified_block(device, nbytes) if unified else device._pool.take(nbytes)
        self._start(device, nbytes, access, block, not unified)

    def _start(self, device: Device, nbytes: int, access: str, block: Block, pooled: bool) -> None:
        self.device = device
        self.nbytes = nbytes
        self.access = access
        self._pooled = self._blank = pooled
        self._escaped = self._lent = self._mapped = False
        self._host_exports = 0
        self._readers: _pending.Registry | None = None
        self._partners: Partners | None = None
        self._written: Event | None = None
        self._used = used = block.used
        # The queue that may use this memory with no ordering, check or wait, if any.
        self._queue: Queue | None = None if used is None else used.queue
        self._block = block

    @classmethod
    def _around(cls, device: Device, block: Block, access: str = "rw") -> Self:
        """An allocation for memory that belongs to outside code."""
        self = cls.__new__(cls)
        self._start(device, block.size, access, block, False)
        self._escaped = True
        return self

    @property
    def exported(self) -> bool:
        """Whether outside code may change this memory unseen, so that it must never be read late."""
        return self._escaped or self._host_exports > 0

    @property
    def on_host(self) -> bool:
        """Whether the host can use the very bytes that kernels use."""
        if self._pooled:
            return self.device._shares_memory and self._block is not _FREED
        return self._block.host is not None

    @property
    def last_write(self) -> Event | None:
        """The latest command that writes this memory, if any."""
        return self._written

    @property
    def _is_lent(self) -> bool:
        """Whether outside code has a NumPy array on these bytes, and so expects every use to be over."""
        return self._lent or self._host_exports > 0

    @property
    def unified(self) -> bool:
        """Whether this is shared virtual memory."""
        return isinstance(self._block.owner, getattr(pyopencl, "SVMAllocation", ()))

    def defer(self, pending: Pending) -> None:
        """Have `pending.evaluate()` called before this memory next changes: at once, if it is exported."""
        if self._readers is None:
            with self.device._lock:
                if self._readers is None:
                    self._readers = {}
        # Exporting marks the memory and then looks for readers, so in this order one side sees the other.
        _pending.register(self._readers, pending)
        if self._escaped or self._host_exports or self._mapped:
            self.forget(pending)
            pending.evaluate()

    def forget(self, pending: Pending) -> None:
        """Undo `defer`. Does nothing if the pending is not registered."""
        if self._readers:
            self._readers.pop(id(pending), None)

    def free(self) -> None:
        """Give the memory back now, after evaluating its pending readers. Later use raises ValueError."""
        self._before_write()
        with self.device._lock:
            self._release()

    def _release(self, freed: Block = _FREED) -> None:
        block = getattr(self, "_block", freed)  # An interrupt can come before any is set.
        if block is freed:
            return
        self._block, self._queue = freed, None
        if self._pooled:
            block.used = self._used
            self.device._pool.give(block, not (self._escaped or self._host_exports))
        elif block.owner is not None and self._used is not None and not fork.inherited:
            # The driver keeps its own memory until commands are done with it, but not the host's.
            waiting.keep_until(self._used.raw, block)

    __del__ = _release

    def __reduce__(self) -> Any:
        raise TypeError("an Allocation cannot be pickled or copied; transfer its contents instead")

    def _before_write(self) -> None:
        if self._readers:
            _pending.evaluate_all(self._readers, keep_failed=True)

    def _check(self, device: Device) -> None:
        """Refuse use that is not possible now, or not from this device."""
        if self._block is _FREED:
            raise ValueError("this memory was freed")
        if self._mapped:
            raise ValueError("this memory is mapped to the host; leave the `with ....map()` block first")
        if device is not self.device:
            raise ValueError(f"memory on {self.device} cannot be used on {device}; copy it there first")

    def _unfinished(self, queue: Queue | None) -> list[pyopencl.Event]:
        """The commands that a use from `queue`, or from the host, must wait for."""
        waits = [] if self._partners is None else self._partners.unfinished(queue)
        used = self._used
        if used is not None and used.queue is not queue:
            other = used.queue
            if self._escaped and other._exposed:
                waits.append(_cl._enqueue_marker_with_wait_list(other._raw, None))
            elif waiting.status(used.raw):
                waits.append(used.raw)
            if waits:
                waiting.flush(other._raw)
        return waits

    def _finish(self) -> Event | None:
        """Wait until no command uses this memory, and give the one that last wrote it."""
        with self.device._lock:
            self._check(self.device)
            used, written = self._used, self._written
            waits = self._unfinished(None) if self._escaped else ()
        if used is not None:
            used._finish()
        for event in waits:
            waiting.wait(event)
        return written

    def _host(self) -> NDArray[np.uint8]:
        """The bytes, where `on_host`."""
        host = self._block.host
        return self._block.locate(self.device) if host is None else host

    def __repr__(self) -> str:
        return f"<Allocation of {self.nbytes:,} bytes on {self.device.name!r}>"
