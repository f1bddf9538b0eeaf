"""The inside of a `Queue`: the driver's queue, its last command, and how to wait for that."""

from __future__ import annotations

import math
import weakref
from time import perf_counter, perf_counter_ns
from typing import Any

import pyopencl
from pyopencl import _cl

from .._base import fork
from .._devices.device import Device
from . import lines, waiting
from .reports import Log

TIMED = pyopencl.command_queue_properties.PROFILING_ENABLE
# In the units of `Stream.work`: some tens of microseconds, and some milliseconds.
_TINY_WORK = 1 << 15
_SHORT_WORK = 1 << 23
# A launch of so many work-items, or a copy of eight times as many bytes, takes less time than enqueuing it.
SMALL_COMMAND = 1 << 13
# When tiny work outlasts a spin, the cores are busy, and spinning only delays the driver's threads.
_SPINLESS_WAITS = 100

# By the address of the driver's queue.
streams: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()
# Queues that were dropped with work unfinished, each with its last command.
orphans: list[tuple[pyopencl.CommandQueue, pyopencl.Event]] = []


class Stream:
    """The state of one `Queue`, which is its `owner`."""

    def __init__(self, owner: object, device: Device, raw: pyopencl.CommandQueue, timed: bool) -> None:
        self.owner: weakref.ref[Any] = weakref.ref(owner)
        self.device = device
        self.raw = raw
        self.last: pyopencl.Event | None = None
        # Once outside code has the queue, our last command need not be its last command.
        self.exposed = False
        # A bound on the unfinished work, in work-items of a short kernel; infinite after one with a loop.
        self.work = 0.0
        # How many small commands have come in a row, and how many of those have paid for a download.
        self.streak = self.streak_spent = 0
        # Whether unfinished work waits for an event from elsewhere.
        self.is_held = False
        # The command that was last waited for, which need not be waited for again.
        self.finished: pyopencl.Event | None = None
        # While a `Recording` captures: each command, with its operands and what it waits for.
        self.captured: list[tuple[Any, ...]] | None = None
        self.log = Log(self)
        # OpenCL fixes timing when a queue is made, so a profile swaps `raw` for a timed twin.
        self._twin: pyopencl.CommandQueue | None = None
        self._is_timed = self._always_timed = timed
        self._waited_briefly = True
        self._spinless_waits = 0
        streams[raw.int_ptr] = self
        for orphan in orphans[:]:
            if waiting.status(orphan[1]) <= 0:
                with device._state.lock:
                    orphans[:] = [other for other in orphans if other is not orphan]

    def __del__(self, orphans: list[Any] = orphans) -> None:
        # Releasing a busy queue blocks on some drivers, and its work must be found at exit.
        if getattr(self, "last", None) is not None:
            orphans += [(raw, self.last) for raw in (self.raw, self._twin) if raw is not None]

    def set_timing(self, wanted: bool) -> None:
        """Have later commands timed, or not. A queue that outside code holds cannot be swapped."""
        with self.device._state.lock:
            if self._always_timed or self.exposed or wanted == self._is_timed:
                return
            if self._twin is None:
                self._twin = pyopencl.CommandQueue(self.device.context, self.device.raw, TIMED)
                streams[self._twin.int_ptr] = self
            self.flush()
            self.raw, self._twin, self._is_timed = self._twin, self.raw, wanted
            if self.last is not None and waiting.status(self.last):
                self.last = _cl._enqueue_marker_with_wait_list(self.raw, [self.last])

    def flush(self) -> None:
        """Have the driver start the commands so far."""
        try:
            self.raw.flush()
        except pyopencl.Error as error:
            raise waiting.failure(error.code) from None

    def tail(self) -> pyopencl.Event | None:
        """An event that completes after all commands so far, outside code's too. Call with the lock held."""
        if self.exposed:
            try:
                self.last = _cl._enqueue_marker_with_wait_list(self.raw, None)
            except pyopencl.Error as error:
                raise waiting.failure(error.code) from None
        return self.last

    def is_idle(self) -> bool:
        """Whether every command is known to be complete."""
        return not self.exposed and (self.last is None or waiting.status(self.last) == 0)

    def is_nearly_idle(self) -> bool:
        """Whether the unfinished work is tiny, and waits for nothing else."""
        if self.work >= _TINY_WORK:
            with self.device._state.lock:
                if self.is_idle():
                    self.work = 0
        return self.work < _TINY_WORK and not self.exposed

    def is_short(self) -> bool:
        """Whether the work since the last wait takes milliseconds at most. The answer ignores timing."""
        return self.work < _SHORT_WORK

    def drain(self, briefly: bool, spin_seconds: float) -> None:
        """Wait for all commands so far. With `briefly`, they count as short work whatever their loops."""
        if (last := self.last) is None or last is self.finished:
            return
        if spin_seconds:
            self.flush()
            deadline = perf_counter() + spin_seconds
            while waiting.status(last) > 0 and perf_counter() < deadline:
                pass
        elif briefly and not waiting.user_events:
            self.work = min(self.work, _TINY_WORK)
        self.wait(last)

    def wait(self, event: pyopencl.Event | None) -> None:
        """Wait for one of this queue's commands, by spinning or sleeping as the amount of work suggests."""
        if fork.inherited:
            fork.refuse()
        if event is self.finished or event is None:
            return
        began = perf_counter_ns() if lines.listeners and waiting.status(event) else 0
        self.flush()
        work = math.inf if self.exposed else self.work
        if not self.device._state.on_cpu:
            waiting.check(waiting.poll(event))
        elif work < _TINY_WORK and not self._spinless_waits:
            if waiting.wait(event, waiting.CPU_SPIN_SECONDS, surely_short=True):
                self._spinless_waits = _SPINLESS_WAITS
        elif work < _SHORT_WORK:
            waiting.wait(event, 0, surely_short=True)
            self._spinless_waits = max(self._spinless_waits - 1, 0)
        elif waiting.status(event):
            # Assume that work of unknown length is like the last. Spinning only delays long work.
            start = perf_counter()
            waiting.wait(event, waiting.CPU_SPIN_SECONDS * self._waited_briefly)
            self._waited_briefly = perf_counter() - start < 2 * waiting.CPU_SPIN_SECONDS
        if self.last is event:
            self.work, self.is_held = 0, False
        self.finished = event
        if began:
            lines.note_pause("wait", began)
