"""Putting NumPy arguments on a device for one launch, and bringing results back."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.device import Device
from .._devices.pool import bytes_at
from .._runtime.allocation import Allocation
from .._runtime.event import Event, report_all
from .host import ALIGNMENT, address_of, borrow
from .transfer import fetch, write
from .view import View, check_dtype, dense_view, lay_over, reach

_BYTE = np.dtype(np.uint8)
_MOST_KEPT = 64

_kept: dict[tuple[Any, ...], list[View]] = {}
"""The views of finished stagings in shared memory, by device, addresses and layouts. They own no memory.

A loop passes the same arrays again, or new ones at the same addresses, and then makes no new buffers.
"""


def _clusters(arrays: Sequence[NDArray[Any]]) -> Iterator[tuple[int, int, list[tuple[int, int]]]]:
    """Group the arrays whose address ranges overlap, and which must therefore share one allocation.

    Yields each group's range, with the position in `arrays` and the address of each member.
    """
    ranges = []
    for position, array in enumerate(arrays):
        check_dtype(array.dtype)
        if nbytes := array.nbytes:
            low = address = address_of(array)
            high = low + nbytes
            if not array.flags.c_contiguous:
                low, high = reach(address, array.shape, array.strides, array.itemsize)
            ranges.append((low, high, position, address))
    ranges.sort()
    start = end = 0
    members: list[tuple[int, int]] = []
    for low, high, position, address in ranges:
        if low >= end:
            if members:
                yield start, end, members
            start, members = low, []
        end = max(end, high)
        members.append((position, address))
    if members:
        yield start, end, members


def _native_image(views: list[View], arrays: list[NDArray[Any]]) -> NDArray[np.uint8]:
    """The bytes of a cluster, with each array in the machine's byte order."""
    image = np.zeros(views[0].allocation.nbytes, np.uint8)
    for view, array in zip(views, arrays, strict=True):
        lay_over(view, image)[...] = array
    for view, array in zip(views[:-1], arrays, strict=False):
        if lay_over(view, image).tobytes() != array.astype(view.dtype).tobytes() and view.dtype.names is None:
            raise ValueError("two arguments share memory but differ in byte order; pass a copy of one")
    return image


class Staging:
    """NumPy arrays on a device: `views` has one view for each. Call `finish` after the launch."""

    __slots__ = ("_arrays", "_copied", "_key", "views")

    def __init__(self, device: Device, arrays: Sequence[NDArray[Any]]) -> None:
        self._arrays = arrays = tuple(arrays)
        self._copied: set[int] = set()
        self._key: tuple[Any, ...] | None = None
        if device._state.shares_memory:
            layouts = [(address_of(a), a.shape, a.strides, a.dtype, a.flags.writeable) for a in arrays]
            self._key = device, *layouts
            if (kept := _kept.pop(self._key, None)) is not None:
                self.views: list[View] = kept
                for view in kept:
                    view.allocation._storage.block.owner = arrays
                return
        views: list[Any] = [None] * len(arrays)
        self.views = views
        for low, high, members in _clusters(arrays):
            self._place(device, low, high, members)
        for position, array in enumerate(arrays):
            if views[position] is None:  # It is empty.
                self._key = None
                views[position] = dense_view(
                    Allocation(device, 0), array.shape, array.dtype.newbyteorder("=")
                )
                views[position].writable = array.flags.writeable

    def _place(self, device: Device, low: int, high: int, members: list[tuple[int, int]]) -> None:
        base, native = low - low % ALIGNMENT, True
        for position, _ in members:
            native &= self._arrays[position].dtype.isnative
        shared = native and device._state.shares_memory
        allocation = borrow(device, base, high, None) if shared else Allocation(device, high - base)
        if shared:
            allocation._storage.block.owner = self._arrays
        for position, address in members:
            array = self._arrays[position]
            dtype, writable = array.dtype if native else array.dtype.newbyteorder("="), array.flags.writeable
            self.views[position] = View(
                allocation, address - base, array.shape, array.strides, dtype, writable
            )
        if not shared:
            self._upload([position for position, _ in members], low, high, native)

    def _upload(self, positions: list[int], low: int, high: int, native: bool) -> None:
        self._copied.update(positions)
        views, arrays = [self.views[at] for at in positions], [self._arrays[at] for at in positions]
        allocation, size = views[0].allocation, high - low
        if not native:
            image = _native_image(views, arrays)
            write(View(allocation, 0, image.shape, (1,), _BYTE), image)
        elif size > max(4 * sum(array.nbytes for array in arrays), 1 << 18):  # Mostly gaps.
            for view, array in zip(views, arrays, strict=True):
                write(View(allocation, view.offset, view.shape, view.strides, view.dtype), array)
        else:
            write(View(allocation, low % ALIGNMENT, (size,), (1,), _BYTE), bytes_at(low, size, arrays))

    def finish(self, written: Sequence[bool]) -> None:
        """Wait, copy back the elements of the arrays that were written, and raise reported failures."""
        if self._key is not None and not self._copied and self._is_over():
            self._keep(self._key)
            return
        last_uses: list[Event] = []
        for position, (view, changed) in enumerate(zip(self.views, written, strict=True)):
            storage = view.allocation._storage
            if changed and position in self._copied:
                fetch(view, self._arrays[position])
            elif (used := storage.used) is None or (used in last_uses and not used.queue._stream.exposed):
                continue
            else:
                storage.finish()
            if storage.used is not None:
                last_uses.append(storage.used)
        report_all(last_uses)
        if self._key is not None and not self._copied:
            self._keep(self._key)

    def _is_over(self) -> bool:
        """Whether the caller has already waited for every command on the arrays, and none has failed."""
        for view in self.views:
            if (used := view.allocation._storage.used) is not None:
                stream, cause = used.queue._stream, used._cause
                if (
                    stream.finished is not stream.last
                    or stream.exposed
                    or (cause is not None and cause.is_open)
                ):
                    return False
        return True

    def _keep(self, key: tuple[Any, ...]) -> None:
        """Let go of the arrays, which no command uses any more, and keep their views for another staging."""
        for view in self.views:
            storage = view.allocation._storage
            storage.block.owner = storage.used = storage.written = storage.cause = None
        self._key = None
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        _kept[key] = self.views


def stage(device: Device, arrays: Sequence[NDArray[Any]]) -> Staging:
    """Put NumPy arrays on a device: in place where it shares host memory, else as copies.

    Strides, alignment and overlaps are those that the arrays have on the host.
    """
    return Staging(device, arrays)
