"""Memory that the host and a device both use in place."""

from collections.abc import Sequence
from ctypes import c_size_t
from time import perf_counter_ns
from typing import Any

import pyopencl
from numpy.typing import NDArray

from .._base.errors import DeviceError
from .._devices.device import Device
from .._devices.pool import Block, bytes_at
from .._runtime import profile
from .._runtime.allocation import Allocation, check_size, wrap_block
from .._runtime.event import report
from .._runtime.queue import current
from .._runtime.storage import Storage
from .transfer import check_writable, hand_to_host
from .view import View, check_dtype, lay_over, reach

# Every allocation starts on a multiple of this, so an offset's alignment is that of its address.
ALIGNMENT = 128
_word_at, _HEADER = c_size_t.from_address, object.__basicsize__
_SHARED = pyopencl.mem_flags.READ_WRITE | pyopencl.mem_flags.USE_HOST_PTR


def address_of(array: Any) -> int:
    """`array.ctypes.data`, in a fifth of the time. NumPy's ABI puts it first in the object."""
    return _word_at(id(array) + _HEADER).value


def borrow(device: Device, start: int, end: int, owner: object, access: str = "rw") -> Allocation:
    """An allocation on a range of host addresses. The caller must wait for the commands that use it."""
    check_size(device, end - start)
    span = bytes_at(start, end - start, owner)
    try:
        memory = pyopencl.Buffer(device.context, _SHARED, 0, span)
    except pyopencl.Error as error:
        raise DeviceError(f"{device} cannot use host memory in place: {error}") from None
    return wrap_block(device, Block(memory, end - start, span, span), access)


def share(device: Device, array: NDArray[Any], access: str = "rw") -> View:
    """A view of a NumPy array's own memory, which it keeps alive. Raises ValueError if a copy is needed."""
    check_dtype(array.dtype)
    if not device._state.shares_memory:
        raise ValueError(f"{device} does not share memory with the host, so the array must be copied")
    if not array.dtype.isnative:
        raise ValueError(f"an array of byte-swapped dtype {array.dtype} must be copied")
    if array.nbytes:
        address = address_of(array)
        low, high = reach(address, array.shape, array.strides, array.itemsize)
        low -= low % ALIGNMENT
        allocation, offset = borrow(device, low, high, array, access), address - low
        allocation._storage.wraps_numpy = True
    else:
        allocation, offset = Allocation(device, 0, access), 0
    return View(allocation, offset, array.shape, array.strides, array.dtype, array.flags.writeable)


def _check_on_host(storage: Storage) -> None:
    if not storage.on_host:
        storage.check()
        raise ValueError(f"this memory on {storage.device} is not shared with the host, so it must be copied")


def _ready(view: View, write: bool) -> NDArray[Any]:
    _check_on_host(view.allocation._storage)
    array, written = hand_to_host(view, write)
    report(written)
    if not write:
        array.setflags(write=False)
    return array


class host_access:
    """`with host_access(view, write) as array:` gives a NumPy array on the view's own bytes.

    It waits first, and raises the failures that the memory depends on. The array must not outlive the block.
    """

    __slots__ = ("_view", "_write")

    def __init__(self, view: View, write: bool) -> None:
        if write:
            check_writable(view)
        self._view = view
        self._write = write

    def __enter__(self) -> NDArray[Any]:
        return _ready(self._view, self._write)

    def __exit__(self, *exception: object) -> None:
        """The memory is coherent, so there is nothing to send back."""


class host_work:
    """`with host_work(label, reads, writes) as arrays:` is `host_access` to some views, as one command.

    `arrays` has those of `reads`, then those of `writes`. Profiles show the block's time under the label.
    """

    __slots__ = ("_label", "_reads", "_start", "_writes")

    def __init__(self, label: str, reads: Sequence[View], writes: Sequence[View] = ()) -> None:
        for view in writes:
            check_writable(view)
        self._label, self._reads, self._writes = label, reads, writes

    def __enter__(self) -> list[NDArray[Any]]:
        arrays = [_ready(view, False) for view in self._reads] + [_ready(view, True) for view in self._writes]
        self._start = perf_counter_ns()
        return arrays

    def __exit__(self, *exception: object) -> None:
        if profile.active and (views := [*self._reads, *self._writes]):
            profile.record(self._label, "host", (current(views[0].allocation.device), self._start))


class _Export:
    """Marks an allocation as exported, and holds its block, for as long as an array refers to this."""

    allocation: Allocation | None = None

    def __init__(self, allocation: Allocation) -> None:
        storage = allocation._storage
        self.block = storage.block
        with storage.device._state.lock:
            self.allocation = allocation
            storage.host_exports += 1
            storage.queue = None

    def __del__(self) -> None:
        if self.allocation is not None:
            self.allocation._storage.host_exports -= 1


def export_host(view: View) -> NDArray[Any]:
    """A NumPy array on the view's own bytes for outside code. The memory is exported while it lives."""
    storage = view.allocation._storage
    _check_on_host(storage)
    storage.finish()
    host = storage.host_bytes()
    array = lay_over(view, bytes_at(address_of(host), host.size, _Export(view.allocation)))
    try:
        _ready(view, write=True)
    except BaseException:
        del array  # The traceback would keep the memory exported.
        raise
    array.setflags(write=view.writable)
    return array
