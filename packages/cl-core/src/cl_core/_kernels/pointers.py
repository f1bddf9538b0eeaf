"""Passing NumPy arrays and offset views as pointers, which in OpenCL must be the start of a buffer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.device import Device
from .._devices.pool import Block
from .._memory import transfer
from .._memory.host import address_of, borrow
from .._memory.overlap import overlap
from .._memory.view import View, byte_count, dense_view
from .._programs.signature import Parameter
from .._runtime.allocation import Allocation, wrap_block
from .._runtime.command import Command, WaitFor, as_events, submit
from .._runtime.event import Event
from .._runtime.queue import current
from .arguments import stored_lanes


@dataclass
class Pointer:
    """The contiguous array, or None, that a pointer parameter was given."""

    parameter: Parameter
    value: View | NDArray[Any] | None
    written: bool

    def extent(self) -> tuple[object, int, int]:
        """What holds the bytes, and their range in it."""
        if isinstance(self.value, View):
            return self.value.allocation, self.value.offset, self.value.offset + byte_count(self.value)
        start = 0 if self.value is None else address_of(self.value)
        return "host", start, start + (0 if self.value is None else self.value.nbytes)

    @property
    def alignment(self) -> int:
        """The alignment in bytes that the kernel may assume."""
        parameter = self.parameter
        if parameter.scalar is not None:
            return np.dtype(parameter.scalar).itemsize * stored_lanes(parameter)
        size = parameter.size or 16
        return min(size & -size, 128)


def _in_place(pointer: Pointer, device: Device) -> Allocation | None:
    """An allocation that starts at the pointer's own bytes, if the device can have one."""
    value = pointer.value
    _, start, end = pointer.extent()
    if value is None:
        return wrap_block(device, Block(None, 0))
    if not isinstance(value, View):
        if start == end:
            return Allocation(device, 0)
        shared = device._state.shares_memory and value.dtype.isnative and start % pointer.alignment == 0
        return borrow(device, start, end, value) if shared else None
    whole = value.allocation
    if start in (0, end):
        return whole
    if device._state.shares_memory and whole.on_host:
        host = whole._storage.host_bytes()
        base = address_of(host)
        return None if (base + start) % pointer.alignment else borrow(device, base + start, base + end, host)
    if start % device._state.base_alignment:
        return None
    region = device._state.sub_buffers.cut(whole._storage.block.memory, start, end - start)
    return wrap_block(device, Block(region, end - start))


def _refuse_overlap(pointers: Sequence[Pointer], placed: Sequence[Allocation | None], device: Device) -> None:
    """A copy would hide one argument's writes from another that overlaps it, unless they share the copy."""
    for copied in (pointer for pointer, place in zip(pointers, placed, strict=True) if place is None):
        for other, place in zip(pointers, placed, strict=True):
            shares_copy = place is None and other.extent() == copied.extent()
            matters = other.value is not None and not shares_copy and (copied.written or other.written)
            if matters and overlap(copied.value, other.value):
                raise ValueError(
                    f"arguments {copied.parameter.name!r} and {other.parameter.name!r} overlap and one is "
                    f"written, but {device} cannot point into the middle of their memory. "
                    "Pass the whole array, and the offsets as integers."
                )


def _as_view(allocation: Allocation, like: View | NDArray[Any]) -> View:
    return dense_view(allocation, like.shape, like.dtype.newbyteorder("="))


def launch_with(
    pointers: Sequence[Pointer],
    device: Device,
    command: Command,
    operands: tuple[Any, ...],
    wait_for: WaitFor,
) -> Event:
    """Launch with each pointer in place where the device allows, else on a copy. Waits for NumPy arrays.

    `operands` are those of the launch that follow its allocations.
    """
    queue = current(device)
    views = [(pointer.value, pointer.written) for pointer in pointers if isinstance(pointer.value, View)]
    for view, _ in views:
        view.allocation._storage.check(device)
    placed = [_in_place(pointer, device) for pointer in pointers]
    _refuse_overlap(pointers, placed, device)
    if wait_for is not None:
        wait_for = as_events(wait_for)
        queue.marker(wait_for)  # The copies wait too.

    copies: dict[tuple[object, int, int], Allocation] = {}
    results: dict[Allocation, View | NDArray[Any]] = {}
    storages = []
    for pointer, place in zip(pointers, placed, strict=True):
        if place is None and (value := pointer.value) is not None:
            extent = pointer.extent()
            if extent not in copies:
                copies[extent] = Allocation(device, extent[2] - extent[1])
                if isinstance(value, View):
                    transfer.copy(_as_view(copies[extent], value), value)
                else:
                    transfer.write(_as_view(copies[extent], value), value)
            place = copies[extent]
            if pointer.written:
                results[place] = value
        assert place is not None
        storages.append(place._storage)

    # The launch also counts as a use of each allocation that it points into.
    uses = [*storages, *(view.allocation._storage for view, _ in views)]
    writes = [place for pointer, place in zip(pointers, storages, strict=True) if pointer.written]
    writes += [view.allocation._storage for view, written in views if written]
    event = submit(queue, command, uses, writes, (storages, *operands), wait_for)

    for place, value in results.items():
        if isinstance(value, View):
            event = transfer.copy(value, _as_view(place, value))
    for place, value in results.items():
        if not isinstance(value, View):
            transfer.fetch(_as_view(place, value), value)
    if any(isinstance(pointer.value, np.ndarray) for pointer in pointers):
        event.wait()
    return event
