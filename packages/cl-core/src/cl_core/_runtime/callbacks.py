"""Calling Python functions when commands finish.

pyopencl starts a native thread for each callback, and aborts the process if one fires while the
interpreter shuts down. Here one Python thread watches all events.
"""

import sys
import threading
from collections.abc import Callable
from time import perf_counter, sleep

import pyopencl

from .._base.locks import new_lock
from .waiting import status

_watched: list[tuple[pyopencl.Event, Callable[[], object]]] = []
_lock = new_lock()
_running = new_lock()
_watching = False


def call_when_done(event: pyopencl.Event, function: Callable[[], object]) -> None:
    """Call a function on the watcher thread once an event has completed or failed."""
    global _watching
    with _lock:
        _watched.append((event, function))
        if not _watching:
            threading.Thread(target=_watch, name="cl_core callbacks", daemon=True).start()
            _watching = True


def run_due() -> bool:
    """Call the functions whose events are done, in the order they were added; say if there were any."""
    with _running:
        with _lock:
            # Newest first: on an in-order queue, an event seen as done then implies the earlier ones.
            done = [status(event) <= 0 for event, _ in reversed(_watched)][::-1]
            due = [entry for entry, finished in zip(_watched, done, strict=True) if finished]
            _watched[:] = [entry for entry, finished in zip(_watched, done, strict=True) if not finished]
        for _, function in due:
            try:
                function()
            except Exception:
                threading.excepthook(threading.ExceptHookArgs((*sys.exc_info(), threading.current_thread())))
        return bool(due)


def _watch() -> None:
    global _watching
    last_activity = perf_counter()
    while True:
        if run_due():
            last_activity = perf_counter()
        with _lock:
            if not _watched:
                _watching = False
                return
        sleep(min((perf_counter() - last_activity) / 16, 2e-3))
