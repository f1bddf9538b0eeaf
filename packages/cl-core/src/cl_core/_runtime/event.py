"""Events: handles on commands that were enqueued."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import TYPE_CHECKING, Any

import pyopencl

from .._base import fork
from .._base.errors import DeviceError
from . import callbacks, causes, waiting

if TYPE_CHECKING:
    from .queue import Queue


class Event:
    """A command on a `queue`. `raw` is its pyopencl event."""

    __module__ = "cl_core"
    __slots__ = ("_cause", "_serial", "queue", "raw")

    def __init__(self, raw: pyopencl.Event, queue: Queue) -> None:
        self.raw = raw
        self.queue = queue
        # The number in the queue's log of the last launch up to this command that can fail or print.
        self._serial: int = queue._stream.log.serial
        self._cause: causes.Cause | None = None

    @property
    def done(self) -> bool:
        """Whether the command has finished. Never waits."""
        fork.check()
        self.queue._stream.flush()
        return waiting.status(self.raw) <= 0

    def _finish(self) -> None:
        """Wait, but do not raise the failures that kernels reported."""
        self.queue._stream.wait(self.raw)

    def wait(self) -> None:
        """Wait for the command, and raise its failure and those of the launches that it depends on."""
        self._finish()
        report(self)

    async def _finish_async(self) -> None:
        import asyncio
        import contextlib

        deadline = perf_counter() + waiting.CPU_SPIN_SECONDS
        while not self.done and perf_counter() < deadline:
            pass
        if not self.done:
            loop = asyncio.get_running_loop()
            finished = asyncio.Event()

            def wake() -> None:
                with contextlib.suppress(RuntimeError):  # The wait was cancelled, and its loop is closed.
                    loop.call_soon_threadsafe(finished.set)

            waiting.wait_in_background(self.raw, wake, self.queue.device._state.on_cpu)
            await finished.wait()
        self._finish()

    async def wait_async(self) -> None:
        """Like `wait`, while other asyncio tasks run."""
        await self._finish_async()
        report(self)

    def add_callback(self, function: Callable[[Event], object]) -> None:
        """Call `function(event)` on a background thread when the command has finished."""
        if not callable(function):
            raise TypeError(f"a callback must be callable, not {type(function).__name__}")
        fork.check()
        self.queue._stream.flush()
        callbacks.call_when_done(self.raw, lambda: function(self))

    def _nanoseconds(self, moment: Any) -> int:
        self._finish()
        stamp: Any = 0  # Which is also what Mesa gives for an event that has no times.
        with contextlib.suppress(pyopencl.Error):
            stamp = self.raw.get_profiling_info(moment)
        if not stamp:
            raise DeviceError(
                "this event has no times: only commands inside `with cl_core.profile():` or on a "
                "Queue(timing=True) are timed, and user events never are"
            )
        return int(stamp)

    @property
    def start_ns(self) -> int:
        """When the command started, in nanoseconds on the device's clock. Waits for it."""
        return self._nanoseconds(pyopencl.profiling_info.START)

    @property
    def end_ns(self) -> int:
        """When the command ended, in nanoseconds on the device's clock. Waits for it."""
        return self._nanoseconds(pyopencl.profiling_info.END)

    @property
    def duration(self) -> float:
        """The seconds that the command ran on the device. Waits for it."""
        return (self.end_ns - self.start_ns) * 1e-9

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.queue.device.name!r}>"


def report(event: Event | None) -> None:
    """Print the messages up to a finished command, and raise the failures that it depends on."""
    if event is not None:
        log, cause = event.queue._stream.log, event._cause
        if event._serial > log.checked:
            log.collect(event._serial)
        if cause is not None and cause.is_open:
            if cause.log is log and not (cause.parents or log.failures) and cause.last <= log.checked:
                cause.is_open, cause.log = False, None  # One launch, which succeeded.
            else:
                causes.deliver((cause,))


def report_all(events: Iterable[Event]) -> None:
    """Raise the failures that some finished commands depend on, as one exception."""
    if found := [event._cause for event in events if event._cause is not None and event._cause.is_open]:
        causes.deliver(found)
