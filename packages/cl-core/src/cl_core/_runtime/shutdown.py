"""Ending the process cleanly while work is queued."""

import atexit
import contextlib
import ctypes
import functools
import os
import sys
import time
import traceback

import pyopencl

from .._base import fork
from .._devices import device
from . import callbacks, reports, waiting
from .stream import orphans, streams

_held_over_fork: list[object] = []


def _driver_objects() -> list[object]:
    return [
        [(each, each.owner()) for each in list(streams.values())],
        orphans,
        waiting.in_flight,
        reports.logs,
    ]


def _abandon() -> None:
    """Keep the interpreter from freeing what unfinished commands use, or blocking to release it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object([_driver_objects(), device.every_device]))


def _last_commands() -> list[pyopencl.Event]:
    commands = orphans[:]
    for stream in list(streams.values()):
        with stream.device._state.lock:
            if (tail := stream.tail()) is not None:
                commands.append((stream.raw, tail))
    for queue, _ in commands:
        with contextlib.suppress(pyopencl.Error):  # Its commands have failed, so none is waited for.
            queue.flush()
    return [event for _, event in commands]


def _drain() -> None:
    """Wait for all queues. This polls because no thread may be started at exit."""
    start = time.perf_counter()
    while True:
        busy = bool(waiting.busy_waiters) or any(waiting.status(event) > 0 for event in _last_commands())
        if callbacks.run_due():
            continue
        waited = time.perf_counter() - start
        # Work behind a user event that nobody completed will never run.
        if not busy or (waiting.user_events and waited > 1):
            return
        time.sleep(min(waited / 8, 0.01))


def _at_exit() -> None:
    try:
        if fork.inherited or isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            return
        _drain()
        for log in reports.logs[:]:
            log.collect_finished()
            if failures := [failure.error for failure in log.failures]:
                print("A kernel failed, and nothing waited for it:", file=sys.stderr)
                traceback.print_exception(reports.combine(failures))
    finally:
        _abandon()


@functools.cache
def prepare() -> None:
    """Register the handlers, when the first queue is made."""
    atexit.register(_at_exit)
    if hasattr(os, "register_at_fork"):
        # A child drops the other threads' queues at once, and releasing them could hang in the driver.
        os.register_at_fork(
            before=lambda: _held_over_fork.append(_driver_objects()), after_in_parent=_held_over_fork.clear
        )
