"""Waiting for a command without holding up other threads, other tasks or Ctrl-C."""

import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from time import perf_counter, sleep
from typing import Any, TypeAlias

import pyopencl

from .._base import fork
from .._base.errors import DeviceError

_STATUS = pyopencl.event_info.COMMAND_EXECUTION_STATUS
# On a CPU, spinning takes a core from the kernel, so it lasts only about as long as a sleep costs.
CPU_SPIN_SECONDS = 50e-6
_GPU_SPIN_SECONDS = 1e-3
_NVIDIA_STRAY_ACCESS = -9999

_Requests: TypeAlias = "SimpleQueue[tuple[pyopencl.Event, Callable[[], object], bool]]"
_idle_waiters: list[_Requests] = []
busy_waiters: set[_Requests] = set()
user_events: dict[int, pyopencl.UserEvent] = {}  # Those that the host has still to complete.
in_flight: deque[tuple[pyopencl.Event, object]] = deque()


def status(event: Any) -> int:
    """Positive while a pyopencl event is unfinished, 0 when it is complete, negative if it failed."""
    try:
        return event.get_info(_STATUS)  # type: ignore[no-any-return]
    except pyopencl.Error as error:  # After an access out of bounds, NVIDIA's driver fails this query too.
        return error.code


def block(event: pyopencl.Event) -> None:
    """Sleep in the driver, where Ctrl-C has no effect. Call `status` afterwards to see if it failed."""
    try:  # noqa: SIM105  (contextlib.suppress costs as much as a short wait)
        event.wait()
    except pyopencl.Error:
        pass


def poll(event: Any) -> int:
    """Wait for a GPU, and return the final status.

    NVIDIA's driver would spin for as long as it waits, and a thread that comes back from it while the
    interpreter exits aborts the process. The sleeps here add about 1% to a long wait.
    """
    start = perf_counter()
    while (state := status(event)) > 0:
        if (waited := perf_counter() - start) > _GPU_SPIN_SECONDS:
            sleep(min(waited / 64, 1e-3))
    return state


def _serve(requests: _Requests) -> None:
    while True:
        event, wake, on_cpu = requests.get()
        (block if on_cpu else poll)(event)
        del event
        busy_waiters.discard(requests)
        _idle_waiters.append(requests)
        wake()
        del wake


def wait_in_background(event: pyopencl.Event, wake: Callable[[], object], on_cpu: bool = True) -> None:
    """Have a helper thread wait, then call `wake`.

    On a CPU, polling would not do: Intel's runtime keeps one core for a waiting thread, which joins the work.
    """
    try:
        requests = _idle_waiters.pop()
    except IndexError:
        requests = SimpleQueue()
        threading.Thread(target=_serve, args=(requests,), name="cl_core waiter", daemon=True).start()
    try:
        busy_waiters.add(requests)
        requests.put((event, wake, on_cpu))
    except BaseException:  # The exit would wait for a request that was never sent.
        busy_waiters.discard(requests)
        raise


def _sleep(event: pyopencl.Event) -> None:
    """Sleep so that Ctrl-C gets through. Only the main thread gets signals, so others sleep in the driver."""
    if threading.current_thread() is not threading.main_thread():
        block(event)
        return
    finished = threading.Lock()
    finished.acquire()
    try:
        wait_in_background(event, finished.release)
    except RuntimeError:  # No thread can start once the interpreter is exiting.
        block(event)
        return
    # A signal that lands on one of the driver's threads, or any signal on Windows, does not end the wait.
    while not finished.acquire(timeout=0.1):
        pass


def error_name(code: int) -> str:
    """OpenCL's name for an error code."""
    codes: Any = pyopencl.status_code
    return str(codes.to_string(code, "error %d"))


def failure(code: int) -> DeviceError:
    """The error for a command that the driver failed."""
    message = f"the driver failed a command, or one that it waited for ({error_name(code)})"
    if code == _NVIDIA_STRAY_ACCESS:
        message += ". A kernel read or wrote outside its memory; restart the process to use this device again"
    return DeviceError(message)


def check(state: int) -> None:
    """Raise if a finished command's status is an error."""
    if state < 0:
        raise failure(state)


def wait(event: Any, spin_seconds: float = CPU_SPIN_SECONDS, surely_short: bool = False) -> bool:
    """Wait for a pyopencl event whose queue has been flushed, and say whether that took a sleep.

    A sleep that Ctrl-C can end costs two thread switches, so a `surely_short` wait sleeps in the driver.
    """
    if fork.inherited:
        fork.refuse()
    slept = False
    deadline = perf_counter() + spin_seconds
    while (state := status(event)) > 0:
        if not spin_seconds or perf_counter() >= deadline:
            (block if surely_short else _sleep)(event)
            slept = True
    check(state)
    return slept


def new_user_event(context: pyopencl.Context) -> pyopencl.UserEvent:
    """An event that holds commands back until `complete` is called on it."""
    event = pyopencl.UserEvent(context)
    user_events[id(event)] = event
    return event


def complete(event: pyopencl.UserEvent) -> None:
    """Complete an event from `new_user_event`."""
    if not fork.inherited:
        event.set_status(pyopencl.command_execution_status.COMPLETE)
        del user_events[id(event)]


def keep_until(event: pyopencl.Event, held: object) -> None:
    """Keep host memory alive until a command that uses it is done."""
    if not fork.inherited:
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
