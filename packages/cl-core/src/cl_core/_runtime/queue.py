"""Queues: which one is current, and waiting for all the work on them."""

from __future__ import annotations

import threading
import weakref
from contextvars import ContextVar, Token
from typing import Any, Self

import pyopencl

from .._devices import selection
from .._devices.device import Device
from .._devices.selection import Selector
from . import pending, profile, reports, shutdown, waiting
from .causes import Cause
from .command import MARKER, WaitFor, submit
from .event import Event
from .stream import TIMED, Stream, streams

# The queues that `with queue:` blocks have made current, by device.
entered: ContextVar[dict[Device, Queue] | None] = ContextVar("cl_core.queues", default=None)
_exits: ContextVar[tuple[tuple[Token[Any], Token[Any]], ...]] = ContextVar("cl_core.exits", default=())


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
        properties: Any = TIMED if timing else 0
        self._start(chosen, pyopencl.CommandQueue(chosen.context, chosen.raw, properties), timing)
        self._stream.set_timing(bool(profile.active))

    def _start(self, device: Device, raw: pyopencl.CommandQueue, timed: bool) -> None:
        self.device = device
        self._stream = Stream(self, device, raw, timed)
        shutdown.prepare()
        for log in reports.logs[:]:
            log.free_if_abandoned()

    @classmethod
    def from_pyopencl(cls, raw: pyopencl.CommandQueue) -> Queue:
        """Wrap another library's in-order queue. Its context becomes that of the queue's `device`."""
        if not isinstance(raw, pyopencl.CommandQueue):
            raise TypeError(f"expected a pyopencl.CommandQueue, not {type(raw).__name__}")
        device = selection.device_of(raw.context, raw.device)
        if raw.properties & pyopencl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise ValueError("an out-of-order queue cannot be wrapped; make an in-order one in its context")
        with device._state.lock:
            stream = streams.get(raw.int_ptr)
            wrapped: Queue | None = None if stream is None else stream.owner()
            if wrapped is None:
                wrapped = cls.__new__(cls)
                wrapped._start(device, raw, True)
            wrapped._stream.exposed = True
            return wrapped

    @property
    def raw(self) -> pyopencl.CommandQueue:
        """The pyopencl queue. What outside code enqueues on it is ordered with our commands."""
        with self.device._state.lock:
            self._stream.set_timing(True)
            self._stream.exposed = True
            return self._stream.raw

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
        self._stream.flush()

    def marker(self, wait_for: WaitFor = None) -> Event:
        """An event for everything enqueued so far. Later commands also wait for the events in `wait_for`."""
        event, log = submit(self, MARKER, (), (), (), wait_for), self._stream.log
        if not log.is_settled(1, event._serial):
            event._cause = Cause([event._cause] if event._cause else [], log, 1, event._serial)
        return event

    def synchronize(self) -> None:
        """Wait for everything on this queue, and raise what its kernels reported."""
        _finish([self._tail()])

    async def synchronize_async(self) -> None:
        """Like `synchronize`, while other asyncio tasks run."""
        await _finish_async([self._tail()])

    def _tail(self) -> Event | None:
        with self.device._state.lock:
            raw = self._stream.tail()
            return None if raw is None else Event(raw, self)

    def __repr__(self) -> str:
        return f"<Queue on {self.device.name!r}>"


def current(device: Device) -> Queue:
    """The queue that this thread or task uses for a device."""
    chosen = entered.get()
    if chosen is not None and device in chosen:
        return chosen[device]
    default: Queue | None = device._state.thread.queue
    if default is None:
        default = device._state.thread.queue = Queue(device)
        _used.defaults.append(default)
    return default


def queue(device: Selector | None = None) -> Queue:
    """The current queue of a device: that of the innermost `with queue:` block, else this thread's own."""
    return current(selection.device(device))


def drain(device: Device, briefly: bool = False, spin_seconds: float = 0) -> None:
    """Wait for the current queue's commands, and leave their failures to later reads.

    `briefly` says that they take milliseconds at most. The wait is then faster, and Ctrl-C cannot end it.
    Or else it may first spin, which suits commands that leave a core free.
    """
    current(device)._stream.drain(briefly, spin_seconds)


def work_bound(device: Device) -> float:
    """A bound on the current queue's unfinished work, in work-items of a short kernel. It may be infinite."""
    return current(device)._stream.work


def set_work_bound(device: Device, bound: float) -> None:
    """Replace the bound, after launching kernels whose loops the caller knows to be short."""
    stream = current(device)._stream
    if not stream.is_held:
        stream.work = bound


def settle(device: Device) -> None:
    """Wait for the calling thread's work on a device, unless a user event may be holding it back."""
    tail = current(device)._tail()
    if tail is not None and not waiting.user_events:
        tail._finish()
    waiting.release_finished()


def _finish(tails: list[Event | None]) -> None:
    due: list[tuple[reports.Log, int]] = []
    for tail in filter(None, tails):
        tail._finish()
        if (sub_buffers := tail.queue.device._state.sub_buffers).kept:
            sub_buffers.release_unused()
        log = tail.queue._stream.log
        if tail._serial > log.checked or log.failures:
            due.append((log, tail._serial))
    if waiting.in_flight:
        waiting.release_finished()
    if due:
        for log, serial in due:
            log.collect(serial)
        reports.raise_first([each for log, serial in due for each in log.failures_among([(1, serial)])])


async def _finish_async(tails: list[Event | None]) -> None:
    for tail in filter(None, tails):
        await tail._finish_async()
    _finish(tails)


def _thread_tails() -> list[Event | None]:
    if pending.tracked:
        pending.evaluate_tracked()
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
