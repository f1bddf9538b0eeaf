"""The one path of every command: it evaluates pending readers, orders, enqueues, records and may wait.

`submit` is that path for the device, and `hand_to_host` for work that NumPy does on the same bytes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import TYPE_CHECKING, Any, TypeAlias

import pyopencl
from numpy.typing import NDArray
from pyopencl import _cl

from .._base.errors import DeviceError
from .._devices.pool import is_out_of_memory
from .._memory.view import View, lay_over
from . import callbacks, profile, waiting
from . import causes as _causes
from .causes import Cause
from .event import Event, UserEvent, unfinished_user_events

if TYPE_CHECKING:
    from .allocation import Allocation
    from .queue import Queue

WaitFor: TypeAlias = "Event | pyopencl.Event | Iterable[Event | pyopencl.Event] | None"

_new = object.__new__


@dataclass(frozen=True, slots=True)
class Command:
    """One kind of command. Profiles show it under `label` and `kind`, unless it has no label."""

    label: str | None
    enqueue: Callable[..., pyopencl.Event]
    """The driver's own function. A Python wrapper would let an interrupt lose its event."""
    arguments: Callable[[Queue, list[pyopencl.Event] | None, Any], tuple[Any, ...]]
    """Gives those of `enqueue` from the queue, the events to wait for and the operands, under the lock."""
    kind: str = "copy"
    reports: bool = False
    """Whether it is a launch that writes to the report log."""
    explain: Callable[[pyopencl.Error, tuple[Any, ...]], None] | None = None
    """May raise a better error when the driver refuses these arguments."""


def _marking(queue: Queue, waits: Any, operands: object) -> tuple[Any, ...]:
    return queue._raw, waits


# In order, a barrier would mean the same. But on Intel's CPU runtime a thread that waits for one takes no
# share of the work, which idles a core.
MARKER = Command(None, _cl._enqueue_marker_with_wait_list, _marking)


def submit(
    queue: Queue,
    command: Command,
    uses: Sequence[Allocation],
    writes: Sequence[Allocation],
    operands: tuple[Any, ...] = (),
    wait_for: WaitFor = None,
    nbytes: int = 0,
) -> Event:
    """Enqueue a command that uses some allocations, and writes those of them that are in `writes`."""
    for allocation in writes:
        if allocation._readers:
            allocation._before_write()
    causes: tuple[Cause, ...] = ()
    waits = raw = None
    must_wait = False
    with queue.device._lock:
        is_ordered = wait_for is None
        for allocation in uses:
            if allocation._queue is not queue:
                is_ordered = False
            written = allocation._written
            if written is not None and (cause := written._cause) is not None:
                if not cause.is_open:
                    written._cause = None
                elif cause not in causes:
                    causes += (cause,)
        if not is_ordered:
            waits, must_wait, awaited = _order(queue, uses, wait_for)
            causes += awaited

        log = queue._log
        event = _new(Event)
        event.queue = queue
        if command.reports:
            event._serial = serial = log.serial + 1
            event._cause = Cause(causes, log, serial, serial)
        else:
            event._serial = log.serial
            event._cause = _causes.join(causes) if causes else None

        call = (command.arguments(queue, waits, operands),)
        try:
            # Python handles signals when a call returns, but not between unpacking and storing. So if the
            # driver has taken the command, `raw` says so, and the command is recorded whatever happens.
            try:
                [raw] = starmap(command.enqueue, call)
            except pyopencl.Error as error:
                _make_room(queue, command, error, call[0])
                try:
                    [raw] = starmap(command.enqueue, call)
                except pyopencl.Error as again:
                    raise _refusal(queue, command, again) from None
            _record(event, raw, uses, writes, is_ordered)
        except BaseException:
            if raw is not None:
                _record(event, raw, uses, writes, is_ordered)
            raise
        if nbytes:
            queue._work += 1 + nbytes // 4

    if profile.active and command.label:
        profile.record(command.label, command.kind, event, nbytes)
    if must_wait:
        event._finish()
        if any(allocation._is_lent for allocation in writes):
            event._report()  # No later call need come between the host and these values.
    if event._cause is not None and command is not MARKER:  # A marker's caller may hold the lock.
        _causes.sweep()
    return event


def as_events(wait_for: WaitFor) -> list[Event | pyopencl.Event]:
    """The events that a `wait_for` argument stands for."""
    events = [] if wait_for is None else list(wait_for) if isinstance(wait_for, Iterable) else [wait_for]
    for event in events:
        if not isinstance(event, Event | pyopencl.Event):
            raise TypeError(f"wait_for takes events, not {type(event).__name__}")
    return events


def _order(
    queue: Queue, uses: Sequence[Allocation], wait_for: WaitFor
) -> tuple[list[pyopencl.Event] | None, bool, tuple[Cause, ...]]:
    """What a command must wait for, whether the host must wait for it, and the causes of `wait_for`."""
    causes: tuple[Cause, ...] = ()
    waits: list[pyopencl.Event] = []
    must_wait = False
    for allocation in uses:
        if allocation._queue is not queue:
            allocation._check(queue.device)
            waits += allocation._unfinished(queue)
            must_wait |= allocation._is_lent
    if wait_for is not None:
        events = as_events(wait_for)
        must_wait = must_wait and not any(map(_may_need_the_host, events))
        waits += [_local(queue, event) for event in events]
        causes = tuple(filter(None, [event._cause for event in events if isinstance(event, Event)]))
    if waits:
        queue._work = math.inf
    return waits or None, must_wait, causes


def _may_need_the_host(event: Event | pyopencl.Event) -> bool:
    """Whether an event may be held back by a user event, which the caller would complete after the call."""
    raw = event.raw if isinstance(event, Event) else event
    return (bool(unfinished_user_events) or isinstance(raw, pyopencl.UserEvent)) and waiting.status(raw) > 0


def _local(queue: Queue, event: Event | pyopencl.Event) -> pyopencl.Event:
    """An event that commands on a queue can wait for. OpenCL's own do not cross contexts."""
    if isinstance(event, Event):
        waiting.flush(event.queue._raw)
        if event.queue.device is queue.device:
            return event.raw
        event = event.raw
    if event.get_info(pyopencl.event_info.CONTEXT) == queue.device.context:
        return event
    bridge = UserEvent(queue.device)
    callbacks.call_when_done(event, bridge.complete)
    return bridge.raw


def _record(
    event: Event,
    raw: pyopencl.Event,
    uses: Sequence[Allocation],
    writes: Sequence[Allocation],
    is_ordered: bool,
) -> None:
    """Note that the driver has taken a command. Doing so twice does no harm."""
    queue = event.queue
    event.raw = queue._last = raw
    log = queue._log
    if event._serial > log.serial:
        log.serial, log.last_launch = event._serial, raw
    for allocation in uses:
        allocation._used = event
    for allocation in writes:
        allocation._written = event
    if not is_ordered:
        for allocation in uses:
            if allocation._partners is not None:
                allocation._partners.follow(event)
            elif not allocation._is_lent:
                allocation._queue = queue


def _make_room(queue: Queue, command: Command, error: pyopencl.Error, arguments: tuple[Any, ...]) -> None:
    """Free memory, if that could make the driver take a command that it refused. Otherwise say why it did."""
    if command.explain is not None:
        command.explain(error, arguments)
    if not is_out_of_memory(error):
        raise _refusal(queue, command, error) from None
    queue.device._pool.trim()


def _refusal(queue: Queue, command: Command, error: pyopencl.Error) -> Exception:
    device = queue.device
    what = f"kernel {command.label!r}" if command.kind == "kernel" else command.label or "a marker"
    if isinstance(error, pyopencl.MemoryError):
        used, total = device.pool_statistics().used_bytes, device.global_memory_size
        return MemoryError(f"{device} has no memory for {what}: {used:,} of {total:,} bytes are in use")
    return DeviceError(f"{device} refused {what}: {error}")


def hand_to_host(view: View, write: bool) -> tuple[NDArray[Any], Event | None]:
    """Wait until the host may use a view's own bytes. Gives them, and the command that last wrote them."""
    allocation = view.allocation
    if write:
        allocation._before_write()
        allocation._blank = False
    written = allocation._finish()
    return lay_over(view, allocation._host()), written
