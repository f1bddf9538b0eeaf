"""The pool of device memory blocks.

pyopencl's pool cannot remember which command last used a block, which is what lets any queue reuse it
safely and without waiting. Blocks come back from destructors, on any thread and at any moment, so the
pool takes no lock: each step is one operation that the interpreter does atomically.
"""

from __future__ import annotations

import ctypes
import gc
import mmap
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl
from numpy.typing import NDArray

from .._base.errors import DeviceError

if TYPE_CHECKING:
    from .device import Device

_SMALLEST = 256
_HUGE_PAGES_FROM = 4 << 20


@dataclass(frozen=True)
class PoolStatistics:
    """A device's memory: bytes and blocks in use or held for reuse, and requests met from the pool or not."""

    __module__ = "cl_core"

    used_bytes: int
    used_blocks: int
    held_bytes: int
    held_blocks: int
    peak_bytes: int
    hits: int
    misses: int


def bytes_at(address: int, size: int, owner: object) -> NDArray[np.uint8]:
    """Host memory as an array of bytes that keeps `owner` alive."""
    interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


@dataclass(slots=True, eq=False)
class Block:
    """A driver's buffer. `token` identifies it without keeping it alive; `used` is its last event."""

    memory: Any
    size: int
    host: NDArray[np.uint8] | None = None
    owner: Any = None
    token: object = field(default_factory=object)
    used: Any = None
    address: int = 0
    """Where `locate` found the bytes."""

    def locate(self, device: Device) -> NDArray[np.uint8]:
        """The block's bytes, on a device that shares host memory, where a buffer never moves."""
        if self.host is None:
            side = device._state.side_queue()
            mapped: Any = pyopencl.enqueue_map_buffer(
                side, self.memory, pyopencl.map_flags.READ, 0, (self.size,), np.dtype(np.uint8)
            )[0]
            self.address = mapped.ctypes.data
            self.host = bytes_at(self.address, self.size, self.memory)
            mapped.base.release(side).wait()
        return self.host


def _use_huge_pages(host: NDArray[np.uint8]) -> None:
    """Ask for huge pages, as NumPy does for large arrays. The first access is then several times cheaper."""
    if sys.platform == "linux":
        skipped = -host.ctypes.data % mmap.PAGESIZE
        start, size = ctypes.c_void_p(host.ctypes.data + skipped), ctypes.c_size_t(host.size - skipped)
        ctypes.CDLL(None).madvise(start, size, mmap.MADV_HUGEPAGE)


def is_out_of_memory(error: pyopencl.Error) -> bool:
    """Whether freeing memory might cure a driver's error."""
    codes = pyopencl.status_code
    return error.code in (
        codes.MEM_OBJECT_ALLOCATION_FAILURE,
        codes.OUT_OF_RESOURCES,
        codes.OUT_OF_HOST_MEMORY,
    )


class Pool:
    """One device's blocks, in eight size classes for each power of two."""

    def __init__(self, device: Device, on_cpu: bool) -> None:
        self._device = device
        self._held: dict[int, list[Block]] = {}
        # A CPU keeps fewer spare blocks, since other programs need the same memory.
        self._hold_limit = device.global_memory_size // (8 if on_cpu else 2)
        self._held_bytes = self._used_bytes = self._used_blocks = 0
        self._peak_bytes = self._hits = self._misses = 0

    def take(self, nbytes: int, settle: Callable[[Device], None]) -> Block:
        """A block of at least `nbytes`. If memory is short, `settle` waits for commands that hold some."""
        if nbytes <= _SMALLEST:
            size = _SMALLEST
        else:
            step = 1 << nbytes.bit_length() - 4
            size = -(-nbytes // step) * step
        try:
            block = self._held[size].pop()
        except (KeyError, IndexError):
            block = self._create(nbytes, size, settle)
            self._misses += 1
        else:
            self._held_bytes -= size
            self._hits += 1
        self._used_bytes += block.size
        self._used_blocks += 1
        if self._used_bytes > self._peak_bytes:
            self._peak_bytes = self._used_bytes
        return block

    def give(self, block: Block, reusable: bool) -> None:
        """Take a block back. One that is dropped is freed by the driver once its commands are done."""
        size = block.size
        self._used_bytes -= size
        self._used_blocks -= 1
        if reusable and size <= self._hold_limit:
            if self._held_bytes + size > self._hold_limit:
                self.trim(self._hold_limit - size)
            self._held.setdefault(size, []).append(block)
            self._held_bytes += size

    def trim(self, keep: int = 0) -> None:
        """Drop held blocks, the oldest size classes first, until at most `keep` bytes are held."""
        self._device._state.sub_buffers.release_unused()
        for size in list(self._held):
            blocks = self._held.get(size, [])
            while self._held_bytes > keep:
                try:
                    blocks.pop()
                except IndexError:
                    break
                self._held_bytes -= size

    def reclaim(self, settle: Callable[[Device], None]) -> None:
        """Free all that can be freed: garbage, held blocks, and what only queued commands keep alive."""
        gc.collect()
        self.trim()
        settle(self._device)

    def _create(self, nbytes: int, size: int, settle: Callable[[Device], None]) -> Block:
        device = self._device
        size = min(size, device.max_allocation_size)
        reason = ""
        for attempt in range(2):
            if attempt:
                self.reclaim(settle)
                size = max(nbytes, 1)
            # CPU drivers never refuse, and the system would kill the process when it used the memory.
            room = device.global_memory_size - self._used_bytes - size
            if room < 0:
                continue
            self.trim(room)
            try:
                return self._allocate(size)
            except pyopencl.Error as error:
                if not is_out_of_memory(error):
                    raise DeviceError(f"{device} cannot allocate {nbytes:,} bytes: {error}") from None
                reason = f" ({error})"
        raise MemoryError(
            f"cannot allocate {nbytes:,} bytes on {device}: "
            f"{self._used_bytes:,} of its {device.global_memory_size:,} bytes are in use{reason}"
        )

    def _allocate(self, size: int) -> Block:
        device = self._device
        block = Block(pyopencl.Buffer(device.context, pyopencl.mem_flags.READ_WRITE, size), size)
        if size >= _HUGE_PAGES_FROM:
            if "shared_memory" in device._state.hardware.features:
                _use_huge_pages(block.locate(device))
            elif device._state.hardware.type == "gpu":
                # GPU drivers allocate at first use, which is too late to free memory and try again.
                undefined = pyopencl.mem_migration_flags.CONTENT_UNDEFINED
                pyopencl.enqueue_migrate_mem_objects(
                    device._state.side_queue(), [block.memory], undefined
                ).wait()
        return block

    def statistics(self) -> PoolStatistics:
        """The counters now."""
        held_blocks = sum(map(len, list(self._held.values())))
        return PoolStatistics(
            self._used_bytes,
            self._used_blocks,
            self._held_bytes,
            held_blocks,
            self._peak_bytes,
            self._hits,
            self._misses,
        )
