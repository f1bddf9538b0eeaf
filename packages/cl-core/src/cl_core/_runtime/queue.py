"""Queues: which one is current, and waiting for all the work on them."""

from __future__ import annotations

import threading
import weakref
from contextvars import ContextVar, Token
from typing import Any, Self

import pyopencl
from pyopencl import _cl

from .._devices import selection
from .._devices.device import Device
from .._devices.selection import Selector
from . import pending, profile, reports, waiting
from .causes import Cause
from .command import MARKER, WaitFor, submit
from .event import Event, unfinished_user_events

_TIMED = pyopencl.command_queue_properties.PROFILING_ENABLE

# The queues that `with queue:` blocks have made current, by device.
entered: ContextVar[dict[Device, Queue] | None] = ContextVar("cl_core.queues", default=None)
_exits: ContextVar[tuple[tuple[Token[Any], Token[Any]], ...]] = ContextVar("cl_core.exits", default=())
every_queue: weakref.WeakValueDictionary[int, Queue] = weakref.WeakValueDictionary()
# Queues that were dropped with work unfinished, each with its last command.
orphans: list[tuple[pyopencl.CommandQueue, pyopencl.Event]] = []


class _ThreadQueues(threading.local):
    def __init__(self) -> None:
        self.defaults: list[Queue] = []
        self.extras: weakref.WeakSet[Queue] = weakref.WeakSet()


_used = _ThreadQueues()


class Queue:
    """An in-order queue on a `device`. Inside `with queue:` it and its device are current.

    With `timing`, its events have times. That doubles the cost of a launch on some drivers.
    """

    __module__ = "cl_core"

    def __init__(self, device: Selector | None = None, *, timing: bool = False) -> None:
        chosen = selection.device(device)
        properties: Any = _TIMED if timing else 0
        self._start(chosen, pyopencl.CommandQueue(chosen.context, chosen.raw, properties))
        self._is_settled = self._is_timed = timing
        self._time(bool(profile.active))

    def _start(self, device: Device, raw: pyopencl.CommandQueue) -> None:
        from . import shutdown

        self.device = device
        self._raw = raw
        # OpenCL fixes timing when a queue is made, so a profile swaps in a twin, unless `_raw` is settled.
        self._twin: pyopencl.CommandQueue | None = None
        self._is_settled = self._is_timed = True
        self._last: pyopencl.Event | None = None
        # Once outside code has the queue, our last command need not be its last command.
        self._exposed = False
        # A bound on the unfinished work, in work-items of a short kernel; infinite after one with a loop.
        self._work = 0.0
        self._on_cpu = device._hardware.type == "cpu"
        self._waited_briefly = True
        self._spinless_waits = 0
        self._log = reports.Log(self)
        every_queue[raw.int_ptr] = self
        shutdown.prepare()
        reports.forget_abandoned()
        for orphan in orphans[:]:
            if waiting.status(orphan[1]) <= 0:
                with device._lock:
                    orphans[:] = [other for other in orphans if other is not orphan]

    def __del__(self, orphans: list[Any] = orphans) -> None:
        # Releasing a busy queue blocks on some drivers, and its work must be found at exit.
        if getattr(self, "_last", None) is not None:
            orphans += [(raw, self._last) for raw in (self._raw, self._twin) if raw is not None]

    def _time(self, wanted: bool) -> None:
        """Have later commands timed, or not."""
        with self.device._lock:
            if self._is_settled or wanted == self._is_timed:
                return
            if self._twin is None:
                self._twin = pyopencl.CommandQueue(self.device.context, self.device.raw, _TIMED)
                every_queue[self._twin.int_ptr] = self
            waiting.flush(self._raw)
            self._raw, self._twin, self._is_timed = self._twin, self._raw, wanted
            if self._last is not None and waiting.status(self._last):
                self._last = _cl._enqueue_marker_with_wait_list(self._raw, [self._last])

    @classmethod
    def from_pyopencl(cls, raw: pyopencl.CommandQueue) -> Queue:
        """Wrap another library's in-order queue. Its context becomes that of the queue's `device`."""
        from .._memory.interop import device_of

        if not isinstance(raw, pyopencl.CommandQueue):
            raise TypeError(f"expected a pyopencl.CommandQueue, not {type(raw).__name__}")
        device = device_of(raw.context, raw.device)
        if raw.properties & pyopencl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise ValueError("an out-of-order queue cannot be wrapped; make an in-order one in its context")
        with device._lock:
            wrapped = every_queue.get(raw.int_ptr)
            if wrapped is None:
                wrapped = cls.__new__(cls)
                wrapped._start(device, raw)
            wrapped._exposed = wrapped._is_settled = True
            return wrapped

    @property
    def raw(self) -> pyopencl.CommandQueue:
        """The pyopencl queue. What outside code enqueues on it is ordered with our commands."""
        with self.device._lock:
            self._time(True)
            self._exposed = self._is_settled = True
            return self._raw

    def __enter__(self) -> Self:
        _used.extras.add(self)
        queues = entered.set({**(entered.get() or {}), self.device: self})
        _exits.set((*_exits.get(), (queues, selection.override.set(self.device))))
        return self

    def __exit__(self, *exception: object) -> None:
        *outer, (queues, device) = _exits.get()
        _exits.set(tuple(outer))
        entered.reset(queues)
        selection.override.reset(device)
        waiting.flush(self._raw)

    def marker(self, wait_for: WaitFor = None) -> Event:
        """An event for everything enqueued so far. Later commands also wait for the events in `wait_for`."""
        event = submit(self, MARKER, (), (), (), wait_for)
        if not self._log.is_settled(1, event._serial):
            event._cause = Cause([event._cause] if event._cause else [], self._log, 1, event._serial)
        return event

    def synchronize(self) -> None:
        """Wait for everything on this queue, and raise what its kernels reported."""
        _finish([self._tail()])

    async def synchronize_async(self) -> None:
        """Like `synchronize`, while other asyncio tasks run."""
        await _finish_async([self._tail()])

    def _tail(self) -> Event | None:
        with self.device._lock:
            if self._exposed:
                return submit(self, MARKER, (), ())
            return None if self._last is None else Event(self._last, self)

    def _is_idle(self) -> bool:
        return not self._exposed and (self._last is None or waiting.status(self._last) == 0)

    def __repr__(self) -> str:
        return f"<Queue on {self.device.name!r}>"


def current(device: Device) -> Queue:
    """The queue that this thread or task uses for a device."""
    chosen = entered.get()
    if chosen is not None and device in chosen:
        return chosen[device]
    default = device._thread.queue
    if default is None:
        default = device._thread.queue = Queue(device)
        _used.defaults.append(default)
    return default


def queue(device: Selector | None = None) -> Queue:
    """The current queue of a device: that of the innermost `with queue:` block, else this thread's own."""
    return current(selection.device(device))


def time_all(wanted: bool) -> None:
    """Start or stop timing the commands of every queue."""
    for each in list(every_queue.values()):
        each._time(wanted)


def settle(device: Device) -> None:
    """Wait for the calling thread's work on a device, unless the host itself is holding it back."""
    tail = current(device)._tail()
    if tail is not None and not unfinished_user_events:
        tail._finish()
    waiting.release_finished()


def _finish(tails: list[Event | None]) -> None:
    due: list[tuple[reports.Log, int]] = []
    for tail in tails:
        if tail is not None:
            tail._finish()
            if (regions := tail.queue.device._regions).kept:
                regions.release_unused()
            log = tail.queue._log
            if tail._serial > log.checked or log.failures:
                due.append((log, tail._serial))
    if waiting.in_flight:
        waiting.release_finished()
    if due:
        for log, serial in due:
            log.collect(serial)
        reports.raise_first([each for log, serial in due for each in log.failures_among([(1, serial)])])


async def _finish_async(tails: list[Event | None]) -> None:
    for tail in tails:
        if tail is not None:
            await tail._finish_async()
    _finish(tails)


def _thread_tails() -> list[Event | None]:
    if pending.tracked:
        pending.evaluate_all(pending.tracked, keep_failed=False)
    queues = _used.defaults
    if _used.extras or entered.get():
        queues = list({*queues, *_used.extras, *(entered.get() or {}).values()})
    return [each._tail() for each in queues]


def synchronize() -> None:
    """Finish pending work and every queue that this thread has used, and raise what kernels reported."""
    _finish(_thread_tails())


async def synchronize_async() -> None:
    """Like `synchronize`, while other asyncio tasks run."""
    await _finish_async(_thread_tails())
