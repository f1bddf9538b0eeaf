"""Events: handles on commands that were enqueued."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any

import pyopencl

from .._base import fork
from .._base.errors import DeviceError
from .._devices import selection
from . import callbacks, causes, waiting

if TYPE_CHECKING:
    from .queue import Queue

# In the units of `Queue._work`: some tens of microseconds, and some milliseconds.
_TINY_WORK = 1 << 15
_SHORT_WORK = 1 << 23
# When tiny work outlasts a spin, the cores are busy, and spinning only delays the driver's threads.
_SPINLESS_WAITS = 100
unfinished_user_events: dict[int, pyopencl.UserEvent] = {}


class Event:
    """A command on a `queue`. `raw` is its pyopencl event."""

    __module__ = "cl_core"
    __slots__ = ("_cause", "_serial", "queue", "raw")

    def __init__(self, raw: pyopencl.Event, queue: Queue) -> None:
        self.raw = raw
        self.queue = queue
        # The last reporting launch on the queue up to this command, and those that the command depends on.
        self._serial: int = queue._log.serial
        self._cause: causes.Cause | None = None

    @property
    def done(self) -> bool:
        """Whether the command has finished. Never waits."""
        fork.check()
        waiting.flush(self.queue._raw)
        return waiting.status(self.raw) <= 0

    def _finish(self) -> None:
        """Wait, and leave reported failures for someone else."""
        if fork.inherited:
            fork.refuse()
        queue = self.queue
        waiting.flush(queue._raw)
        work = math.inf if queue._exposed else queue._work
        if not queue._on_cpu:
            waiting.check(waiting.poll(self.raw))
        elif work < _TINY_WORK and not queue._spinless_waits:
            if waiting.wait(self.raw, waiting.CPU_SPIN_SECONDS, surely_short=True):
                queue._spinless_waits = _SPINLESS_WAITS
        elif work < _SHORT_WORK:
            waiting.wait(self.raw, 0, surely_short=True)
            queue._spinless_waits = max(queue._spinless_waits - 1, 0)
        elif waiting.status(self.raw):
            # Work of unknown length is taken to be like the last: spinning only delays one that is long.
            start = perf_counter()
            waiting.wait(self.raw, waiting.CPU_SPIN_SECONDS * queue._waited_briefly)
            queue._waited_briefly = perf_counter() - start < 2 * waiting.CPU_SPIN_SECONDS
        if queue._last is self.raw:
            queue._work = 0

    def _report(self) -> None:
        """Print the messages up to this finished command, and raise the failures that it depends on."""
        log, cause = self.queue._log, self._cause
        if self._serial > log.checked:
            log.collect(self._serial)
        if cause is not None and cause.is_open:
            causes.deliver((cause,))

    def wait(self) -> None:
        """Wait for the command, and raise its failure and those of the launches that it depends on."""
        self._finish()
        self._report()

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

            waiting.wait_in_background(self.raw, wake, self.queue._on_cpu)
            await finished.wait()
        self._finish()

    async def wait_async(self) -> None:
        """Like `wait`, while other asyncio tasks run."""
        await self._finish_async()
        self._report()

    def add_callback(self, function: Callable[[Event], object]) -> None:
        """Call `function(event)` on a background thread when the command has finished."""
        if not callable(function):
            raise TypeError(f"a callback must be callable, not {type(function).__name__}")
        fork.check()
        waiting.flush(self.queue._raw)
        callbacks.call_when_done(self.raw, lambda: function(self))

    def _nanoseconds(self, moment: Any) -> int:
        self._finish()
        try:
            stamp: Any = self.raw.get_profiling_info(moment)
        except pyopencl.Error:
            raise DeviceError(
                "this event has no times: only commands inside `with cl_core.profile():` or on a "
                "Queue(timing=True) are timed, and user events never are"
            ) from None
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


class UserEvent(Event):
    """An event that the host completes. Commands that list it in `wait_for` are held back until then."""

    __module__ = "cl_core"
    __slots__ = ("__weakref__", "_complete")

    def __init__(self, device: selection.Selector | None = None) -> None:
        from .queue import queue

        current = queue(device)
        raw = pyopencl.UserEvent(current.device.context)
        super().__init__(raw, current)
        self._serial = 0
        unfinished_user_events[id(raw)] = raw
        # Nobody could complete an event that was dropped, and its queue would be stuck for good.
        self._complete = weakref.finalize(self, _complete, raw)
        self._complete.atexit = False

    def _finish(self) -> None:
        waiting.wait(self.raw)

    def complete(self) -> None:
        """Let the commands that wait for this event run. Later calls do nothing."""
        fork.check()
        self._complete()


def _complete(raw: pyopencl.UserEvent) -> None:
    if not fork.inherited:
        raw.set_status(pyopencl.command_execution_status.COMPLETE)
        del unfinished_user_events[id(raw)]
