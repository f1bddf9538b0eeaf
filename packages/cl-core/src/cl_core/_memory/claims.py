"""Letting the host use idle device memory in place, with no command and no call for each use.

A claim lasts until the next command on the memory, or until it is exported, mapped or freed. All of those
change `Storage.queue`, so the holder tests a claim by comparing that one attribute with `HOST`.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._base import fork
from .._devices.device import Device
from .._runtime import causes, waiting
from .._runtime.allocation import Allocation
from .._runtime.event import Event, report
from .._runtime.queue import current
from .._runtime.storage import Storage
from .view import View

HOST: Any = object()


class Usage(Protocol):
    """Who may use some memory. The host may read it if `queue is HOST`, and write it if `not readers` too.

    Test `readers` first: another thread may evaluate them at any moment.
    """

    queue: Any
    readers: Any


def _is_private(storage: Storage) -> bool:
    is_shared = storage.raw_exported or storage.host_exports or storage.is_mapped or storage.outside_users
    return storage.is_pooled and storage.on_host and not (is_shared or fork.inherited)


def _has_finished(event: Event | None, wait: bool) -> bool:
    if event is None:
        return True
    stream = event.queue._stream
    if event.raw is stream.finished or waiting.status(event.raw) == 0:
        return True
    if wait and stream.is_nearly_idle():
        stream.wait(event.raw)
        return True
    return False


def claim(usage: Any, write: bool) -> bool:
    """Whether the host may read, or write, some memory now. It waits only for a queue that is nearly idle.

    Memory whose values depend on a failed launch is refused, so that a later read raises the failure.
    """
    storage: Storage = usage
    if write and storage.readers:
        storage.before_write()
    if storage.queue is HOST:
        return True
    if not _is_private(storage):
        return False
    lock = storage.device._state.lock
    with lock:
        used, written, cause = storage.used, storage.written, storage.cause
    is_idle = _has_finished(used, wait=write or used is written)
    if not is_idle and (write or not _has_finished(written, wait=True)):
        return False
    if cause is not None and cause.is_open and causes.failures_of((cause,)):
        return False
    report(written)
    with lock:
        if storage.used is not used or not _is_private(storage):
            return False
        if is_idle:
            storage.queue, storage.used, storage.is_fresh = HOST, None, False
    return True


def host_twin(view: View) -> tuple[NDArray[Any], Usage] | None:
    """A NumPy array on a view's own bytes, to be used only under a claim. None if there can be none yet."""
    storage = view.allocation._storage
    if view.allocation.access != "rw" or not storage.is_pooled or 0 in view.shape:
        return None
    # Finding the bytes maps the buffer, which a driver may order after the commands that use it.
    if storage.block.host is None and not (claim(storage, write=False) and storage.queue is HOST):
        return None
    array = np.ndarray(view.shape, view.dtype, storage.host_bytes(), view.offset, view.strides)
    if not view.writable:
        array.setflags(write=False)
    return array, storage


def view_of_twin(allocation: Allocation, array: NDArray[Any]) -> View:
    """The view for a NumPy view of a `host_twin` of an allocation."""
    # Freed memory has no address, and no use of it gets as far as the offset.
    start = allocation._storage.block.address
    offset = array.ctypes.data - start if start and array.size else 0
    return View(allocation, offset, array.shape, array.strides, array.dtype, array.flags.writeable)


def is_nearly_idle(device: Device) -> bool:
    """Whether the current queue's work is sure to end within some tens of microseconds."""
    return not fork.inherited and current(device)._stream.is_nearly_idle()


def finish(allocation: Allocation) -> None:
    """Wait until no command uses an allocation. Failures of its launches stay to be raised."""
    allocation._storage.finish()
