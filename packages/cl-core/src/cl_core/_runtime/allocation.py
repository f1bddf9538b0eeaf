"""`Allocation`: device memory that records its last use, and the deferred work that will read it."""

import operator
from typing import Any

import pyopencl

from .._base import fork
from .._base.errors import DeviceError
from .._devices.device import Device
from .._devices.pool import Block, bytes_at
from .event import Event
from .pending import Pending, register
from .queue import settle
from .storage import Storage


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
        device._state.pool.reclaim(settle)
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

    __slots__ = ("__weakref__", "_storage", "access", "device", "nbytes")

    def __init__(self, device: Device, nbytes: int, access: str = "rw", *, unified: bool = False) -> None:
        nbytes = operator.index(nbytes)
        if not 0 <= nbytes <= device.max_allocation_size:
            check_size(device, nbytes)
        if access not in ("rw", "r", "w"):
            raise ValueError(f"access must be 'rw', 'r' or 'w', not {access!r}")
        if fork.inherited:
            fork.refuse()
        block = _unified_block(device, nbytes) if unified else device._state.pool.take(nbytes, settle)
        self.device = device
        self.nbytes = nbytes
        self.access = access
        self._storage = Storage(device, block, not unified)

    @property
    def exported(self) -> bool:
        """Whether outside code may change this memory at any time, so that no read of it can be deferred."""
        return self._storage.raw_exported or self._storage.host_exports > 0

    @property
    def on_host(self) -> bool:
        """Whether the host can use the very bytes that kernels use."""
        return self._storage.on_host

    @property
    def last_write(self) -> Event | None:
        """The latest command that writes this memory, if any."""
        return self._storage.written

    @property
    def unified(self) -> bool:
        """Whether this is shared virtual memory."""
        return isinstance(self._storage.block.owner, getattr(pyopencl, "SVMAllocation", ()))

    def defer(self, pending: Pending) -> None:
        """Have `pending.evaluate()` called before this memory next changes: at once, if it is exported."""
        storage = self._storage
        if storage.readers is None:
            with self.device._state.lock:
                if storage.readers is None:
                    storage.readers = {}
        # Register first: a thread that exports sets its flag first, so one of the two sees the other.
        register(storage.readers, pending)
        if storage.raw_exported or storage.host_exports or storage.is_mapped:
            self.forget(pending)
            pending.evaluate()

    def forget(self, pending: Pending) -> None:
        """Undo `defer`. Does nothing if the work is not registered."""
        if readers := self._storage.readers:
            readers.pop(id(pending), None)

    def free(self) -> None:
        """Give the memory back now, after evaluating its pending readers. Later use raises ValueError."""
        self._storage.before_write()
        with self.device._state.lock:
            self._storage.release()

    def __reduce__(self) -> Any:
        raise TypeError("an Allocation cannot be pickled or copied; transfer its contents instead")

    def __repr__(self) -> str:
        return f"<Allocation of {self.nbytes:,} bytes on {self.device.name!r}>"


def wrap_block(device: Device, block: Block, access: str = "rw") -> Allocation:
    """An allocation for memory that belongs to outside code."""
    allocation = Allocation.__new__(Allocation)
    allocation.device, allocation.nbytes, allocation.access = device, block.size, access
    allocation._storage = Storage(device, block, False, True)
    return allocation
