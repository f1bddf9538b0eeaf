"""Waiting for a command without holding up other threads, other tasks or Ctrl-C."""

from __future__ import annotations

import threading
from collections import deque
from queue import SimpleQueue
from time import perf_counter
from typing import Any

import pyopencl

from . import _fork
from ._errors import DeviceError

_STATUS = pyopencl.event_info.COMMAND_EXECUTION_STATUS
# About what it costs to sleep and be woken.
_SPIN_SECONDS = 60e-6

_idle_waiters: list[SimpleQueue[tuple[pyopencl.Event, threading.Lock]]] = []
in_flight: deque[tuple[pyopencl.Event, object]] = deque()


def status(event: Any) -> int:
    """Positive while a pyopencl event is unfinished, 0 when it is complete, negative if it failed."""
    return event.get_info(_STATUS)  # type: ignore[no-any-return]


def block(event: pyopencl.Event) -> None:
    """Sleep in the driver, deaf to signals. A failure is left for `status` to tell."""
    try:  # noqa: SIM105  (contextlib.suppress costs as much as a short wait)
        event.wait()
    except pyopencl.Error:
        pass


def _serve(requests: SimpleQueue[tuple[pyopencl.Event, threading.Lock]]) -> None:
    while True:
        event, finished = requests.get()
        block(event)
        del event
        _idle_waiters.append(requests)
        finished.release()


def _sleep(event: pyopencl.Event) -> None:
    """The main thread must stay awake to signals, so a helper thread sleeps in the driver for it."""
    if threading.current_thread() is not threading.main_thread():
        block(event)
        return
    if _idle_waiters:
        requests = _idle_waiters.pop()
    else:
        requests = SimpleQueue()
        threading.Thread(target=_serve, args=(requests,), name="cl_core waiter", daemon=True).start()
    finished = threading.Lock()
    finished.acquire()
    requests.put((event, finished))
    # A signal that lands on one of the driver's threads, or any signal on Windows, does not end the wait.
    while not finished.acquire(timeout=0.1):
        pass


def check(state: int) -> None:
    """Raise if a finished command's status is an error."""
    if state < 0:
        name = pyopencl.status_code.to_string(state, "error %d")
        raise DeviceError(f"the driver failed a command, or one that it waited for ({name})")


def wait(event: Any) -> None:
    """Wait for a pyopencl event whose queue has been flushed."""
    if _fork.inherited:
        _fork.refuse()
    state = event.get_info(_STATUS)
    if state > 0:
        deadline = perf_counter() + _SPIN_SECONDS
        while (state := event.get_info(_STATUS)) > 0:
            if perf_counter() > deadline:
                _sleep(event)
    if state:
        check(state)


def keep_until(event: pyopencl.Event, held: object) -> None:
    """Keep host memory alive until a command that uses it is done."""
    in_flight.append((event, held))
    release_finished(2)


def release_finished(count: int | None = None) -> None:
    """Look at the oldest `count` things kept by `keep_until`, and drop those that are no longer needed."""
    for _ in range(len(in_flight) if count is None else count):
        try:
            entry = in_flight.popleft()
        except IndexError:
            return
        if status(entry[0]) > 0:
            in_flight.append(entry)
