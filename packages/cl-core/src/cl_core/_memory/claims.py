"""Letting the host use device memory through NumPy, with no command and no call for each use.

The host gets the very bytes where it shares the device's memory, and else a mirror of them, which the next
command on that memory uploads if the host has written it. A claim lasts until that command, or until the
memory is exported, mapped or freed. All of those change `Storage.queue`, so the holder tests a claim by
comparing that one attribute with `HOST`.

Whether a claim is granted follows from the commands so far, and not from how far the device has got, unless
the queue depends on work from elsewhere.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._base import fork
from .._devices.device import Device
from .._runtime import causes, waiting
from .._runtime.allocation import Allocation
from .._runtime.event import report
from .._runtime.queue import current
from .._runtime.storage import SMALL_MIRROR, Mirror, Storage
from .._runtime.stream import Stream
from .host import address_of
from .transfer import fetch
from .view import View

HOST: Any = object()

# Prices are in small commands, and are about twice the time. So claims that turn out to be of no use, since a
# kernel needs the memory again at once, add at most half to the time of the commands that paid for them.
_STREAK = 32
"""After so many small commands in a row, more are likely, and the host waits for their memory."""
_DOWNLOAD_PRICE = 4
_BYTES_FOR_A_COMMAND = 1 << 14
_MOST_DOUBLINGS = 4
_LARGEST_MIRROR = 1 << 28

_BYTE = np.dtype(np.uint8)


class Usage(Protocol):
    """Who may use some memory. The host may read it if `queue is HOST`, and write it if `not readers` too.

    A writer holds `lock`, tests `queue` again, and sets `is_dirty` before it writes.
    """

    queue: Any
    readers: Any
    is_dirty: bool
    lock: AbstractContextManager[Any]


def usage_of(allocation: Allocation) -> Usage:
    """The state by which some memory is claimed."""
    return allocation._storage


def _is_private(storage: Storage) -> bool:
    is_shared = storage.raw_exported or storage.host_exports or storage.is_mapped or storage.outside_users
    return storage.is_pooled and storage.block.size > 0 and not (is_shared or fork.inherited)


def _may_wait(stream: Stream) -> bool:
    """Whether a queue is sure to finish its work with no help from the host."""
    if stream.is_held:
        with stream.device._state.lock:
            stream.is_held = not stream.is_idle()
    return not (stream.exposed or stream.is_held)


def _can_download(stream: Stream) -> bool:
    earned = stream.streak - stream.streak % _STREAK  # In lumps, so that a loop's arrays come together.
    if stream.streak_spent > earned:  # That was in an earlier streak.
        stream.streak_spent = 0
    return stream.streak_spent + _DOWNLOAD_PRICE <= earned and _may_wait(stream)


def is_worth_waiting(device: Device) -> bool:
    """Whether a small result of a kernel that is launched now could be claimed."""
    if fork.inherited:
        return False
    stream = current(device)._stream
    if device._state.shares_memory:
        return _may_wait(stream) and (stream.is_short() or stream.streak >= _STREAK)
    return _can_download(stream)


def has_user_events() -> bool:
    """Whether the host has a `UserEvent` still to complete, so that waiting for a kernel could hang."""
    return bool(waiting.user_events)


def _is_up_to_date(storage: Storage) -> bool:
    """Whether a mirror needs no download, since it has the bytes already or they mean nothing yet."""
    if storage.mirror is None:
        return storage.is_fresh and storage.written is None
    return storage.mirror.written is storage.written


def is_claimable(usage: Any) -> bool:
    """Whether `claim` is likely to be granted. It costs little, and does nothing."""
    storage: Storage = usage
    if storage.queue is HOST:
        return True
    if not _is_private(storage):
        return False
    if storage.device._state.shares_memory:
        if (used := storage.used) is None:
            return True
        stream = used.queue._stream
        if not _may_wait(stream):
            return used.raw is stream.finished or waiting.status(used.raw) == 0
        return stream.is_short() or stream.streak >= _STREAK
    size, stream = storage.block.size, current(storage.device)._stream
    if size <= SMALL_MIRROR:
        is_free = _is_up_to_date(storage)
        return is_free or (_can_download(stream) and _is_on(stream, storage))
    if stream.streak < _STREAK or size > _LARGEST_MIRROR:
        return False
    streak, price = stream.streak, size // _BYTES_FOR_A_COMMAND
    if (mirror := storage.mirror) is not None:
        price <<= min(mirror.claims, _MOST_DOUBLINGS)
        streak -= mirror.streak if mirror.streak <= streak else 0
    return streak >= price and _may_wait(stream) and _is_on(stream, storage)


def _is_on(stream: Stream, storage: Storage) -> bool:
    """Whether waiting for some memory's last use is as safe as waiting for a stream."""
    used = storage.used
    return used is None or used.queue._stream is stream or _may_wait(used.queue._stream)


def _has_failed(storage: Storage) -> bool:
    """Whether finished memory depends on a failed launch. Otherwise its kernels' messages are printed."""
    if (cause := storage.cause) is not None and cause.is_open and causes.failures_of((cause,)):
        return True
    report(storage.written)
    return False


def _claim_in_place(storage: Storage) -> bool:
    if (used := storage.used) is not None:
        used.queue._stream.wait(used.raw)
        if storage.used is not used or _has_failed(storage):
            return False
    with (lock := storage.device._state.lock):
        if storage.used is not used or not _is_private(storage):
            return False
        storage.lock, storage.queue, storage.used, storage.is_fresh = lock, HOST, None, False
    return True


def _claim_mirror(storage: Storage, allocation: Allocation) -> bool:
    stream, written, data = current(storage.device)._stream, storage.written, None
    if not _is_up_to_date(storage):
        streak, data = stream.streak, np.empty(allocation.nbytes, _BYTE)
        fetch(View(allocation, 0, data.shape, (1,), _BYTE), data)
        stream.streak = streak
        if storage.block.size <= SMALL_MIRROR:
            stream.streak_spent += _DOWNLOAD_PRICE
        if storage.written is not written or _has_failed(storage):
            return False
    with (lock := storage.device._state.lock):
        if storage.written is not written or not _is_private(storage):
            return False
        if (mirror := storage.mirror) is None:
            mirror = Mirror(np.empty(allocation.nbytes, _BYTE) if data is None else data, written)
        elif data is not None and mirror.written is not written:  # Another thread may have come first.
            mirror.data[...] = data
        mirror.written, mirror.claims, mirror.streak = written, mirror.claims + 1, stream.streak
        storage.mirror, storage.lock, storage.queue, storage.is_fresh = mirror, lock, HOST, False
    return True


def claim(allocation: Allocation, write: bool) -> bool:
    """Whether the host may read, or write, some memory now. It may wait for that.

    Memory whose values depend on a failed launch is refused, so that a later read raises the failure.
    """
    storage = allocation._storage
    if allocation.access != "rw" or not is_claimable(storage):
        return False
    if write and storage.readers:
        storage.before_write()
        if not is_claimable(storage):
            return False
    if storage.queue is HOST:
        return True
    return _claim_in_place(storage) if storage.on_host else _claim_mirror(storage, allocation)


def _bytes(storage: Storage) -> NDArray[np.uint8]:
    return storage.host_bytes() if storage.mirror is None else storage.mirror.data


def host_twin(view: View) -> NDArray[Any]:
    """A NumPy array for a view of memory that has been claimed. Use its elements only under a claim."""
    offset = 0 if 0 in view.shape else view.offset
    array = np.ndarray(view.shape, view.dtype, _bytes(view.allocation._storage), offset, view.strides)
    if not view.writable:
        array.setflags(write=False)
    return array


def view_of_twin(allocation: Allocation, array: NDArray[Any]) -> View:
    """The view for a NumPy view of a `host_twin` of an allocation."""
    storage = allocation._storage
    # Freed memory has no address, and no use of it gets as far as the offset.
    start = storage.block.address if storage.mirror is None else address_of(storage.mirror.data)
    offset = address_of(array) - start if start and array.size else 0
    return View(allocation, offset, array.shape, array.strides, array.dtype, array.flags.writeable)


def is_nearly_idle(device: Device) -> bool:
    """Whether the current queue's work is sure to end within some tens of microseconds."""
    return not fork.inherited and current(device)._stream.is_nearly_idle()


def finish(allocation: Allocation) -> None:
    """Wait until no command uses an allocation. Failures of its launches stay to be raised."""
    allocation._storage.finish()
