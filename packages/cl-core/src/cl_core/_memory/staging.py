"""Putting NumPy arguments on a device for one launch, and bringing results back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.device import Device
from .._devices.pool import bytes_at
from .._runtime import causes as _causes
from .._runtime.allocation import Allocation
from .host import ALIGNMENT, address_of, borrow
from .transfer import read_into, write
from .view import View, check_dtype, dense_strides, lay_over, reach

_BYTE = np.dtype(np.uint8)


@dataclass(slots=True)
class _Cluster:
    """Arrays whose address ranges overlap, and so share one allocation."""

    low: int
    high: int
    members: list[tuple[int, int]]  # The position of each among the arguments, and its address.


def _clusters(arrays: Sequence[NDArray[Any]]) -> list[_Cluster]:
    ranges = []
    for position, array in enumerate(arrays):
        if array.nbytes:
            address = address_of(array)
            ranges.append((*reach(address, array.shape, array.strides, array.itemsize), position, address))
    clusters: list[_Cluster] = []
    for low, high, position, address in sorted(ranges):
        if not clusters or low >= clusters[-1].high:
            clusters.append(_Cluster(low, high, []))
        clusters[-1].high = max(high, clusters[-1].high)
        clusters[-1].members.append((position, address))
    return clusters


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

    __slots__ = ("_arrays", "_copied", "views")

    def __init__(self, device: Device, arrays: Sequence[NDArray[Any]]) -> None:
        for array in arrays:
            check_dtype(array.dtype)
        self._arrays = arrays
        self._copied: set[int] = set()
        views: dict[int, View] = {}
        for cluster in _clusters(arrays):
            views.update(self._place(device, cluster))
        for position, array in enumerate(arrays):
            if position not in views:
                strides = dense_strides(array.shape, array.itemsize)
                native = array.dtype.newbyteorder("=")
                empty = Allocation(device, 0)
                views[position] = View(empty, 0, array.shape, strides, native, array.flags.writeable)
        self.views = [views[position] for position in range(len(arrays))]

    def _place(self, device: Device, cluster: _Cluster) -> dict[int, View]:
        arrays = [self._arrays[position] for position, _ in cluster.members]
        base = cluster.low - cluster.low % ALIGNMENT
        native = all(array.dtype.isnative for array in arrays)
        shared = native and device._shares_memory
        allocation = (
            borrow(device, base, cluster.high, arrays) if shared else Allocation(device, cluster.high - base)
        )
        views = {
            position: View(
                allocation,
                address - base,
                array.shape,
                array.strides,
                array.dtype if native else array.dtype.newbyteorder("="),
                array.flags.writeable,
            )
            for (position, address), array in zip(cluster.members, arrays, strict=True)
        }
        if shared:
            return views
        self._copied.update(views)
        size = cluster.high - cluster.low
        if not native:
            image = _native_image(list(views.values()), arrays)
            write(View(allocation, 0, image.shape, (1,), _BYTE), image)
        elif size > max(4 * sum(array.nbytes for array in arrays), 1 << 18):
            for view, array in zip(views.values(), arrays, strict=True):
                write(View(allocation, view.offset, view.shape, view.strides, view.dtype), array)
        else:
            write(
                View(allocation, cluster.low - base, (size,), (1,), _BYTE),
                bytes_at(cluster.low, size, arrays),
            )
        return views

    def finish(self, written: Sequence[bool]) -> None:
        """Wait, copy back the elements of the arrays that were written, and raise reported failures."""
        for position, (view, changed) in enumerate(zip(self.views, written, strict=True)):
            array = self._arrays[position]
            if not changed or position not in self._copied:
                view.allocation._finish()
            else:
                read_into(view, array, report=False)
        last_uses = [used for view in self.views if (used := view.allocation._used) is not None]
        if causes := [used._cause for used in last_uses if used._cause is not None]:
            _causes.deliver(causes)


def stage(device: Device, arrays: Sequence[NDArray[Any]]) -> Staging:
    """Show NumPy arrays to a device: in place where it shares host memory, else as copies.

    Strides, alignment and overlaps are those that the arrays have on the host.
    """
    return Staging(device, arrays)
