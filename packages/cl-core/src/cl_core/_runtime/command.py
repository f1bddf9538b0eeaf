"""`submit`, the one path by which every launch, copy and fill reaches the driver."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import TYPE_CHECKING, Any, TypeAlias

import pyopencl
from pyopencl import _cl

from .._base.errors import DeviceError
from .._devices.pool import is_out_of_memory
from . import callbacks, causes, profile, waiting
from .causes import Cause
from .event import Event, report
from .storage import Storage
from .stream import SMALL_COMMAND, Stream

if TYPE_CHECKING:
    from .queue import Queue

WaitFor: TypeAlias = "Event | pyopencl.Event | Iterable[Event | pyopencl.Event] | None"

_new = object.__new__


@dataclass(frozen=True, slots=True)
class Command:
    """One kind of command. Profiles show it under `label` and `kind`, unless it has no label."""

    label: str | None
    enqueue: Callable[..., pyopencl.Event]
    """The driver's own function. A Python wrapper would let an interrupt lose its event."""
    arguments: Callable[[Stream, list[pyopencl.Event] | None, Any], tuple[Any, ...]]
    """Makes the arguments of `enqueue` from the stream, the events to wait for and the operands."""
    kind: str = "copy"
    reports: bool = False
    """Whether it is a launch that writes to the report log."""
    explain: Callable[[pyopencl.Error, tuple[Any, ...]], None] | None = None
    """May raise a better error when the driver refuses these arguments."""
    twin: Callable[[], tuple[Command, Sequence[int]]] | None = None
    """For a launch: makes the same command on a new kernel object, and gives its buffers' positions."""


def _marking(stream: Stream, waits: Any, operands: object) -> tuple[Any, ...]:
    return stream.raw, waits


# On an in-order queue a barrier would do too. But on Intel's CPU runtime a thread that waits for a barrier
# does not help with the work, which leaves a core idle.
MARKER = Command(None, _cl._enqueue_marker_with_wait_list, _marking)


def _uploading(stream: Stream, waits: Any, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    storage, data, offset = operands
    return stream.raw, storage.block.memory, data, offset, waits, False


UPLOAD = Command("host to device", _cl._enqueue_write_buffer, _uploading)


def submit(
    queue: Queue,
    command: Command,
    uses: Sequence[Storage],
    writes: Sequence[Storage],
    operands: tuple[Any, ...] = (),
    wait_for: WaitFor = None,
    nbytes: int = 0,
) -> Event:
    """Enqueue a command that uses some memory, and writes the part of it that is in `writes`.

    Every launch pays for each call made here, so the usual case is written out in one function.
    """
    for storage in writes:
        if storage.readers:
            storage.before_write()
    stream = queue._stream
    inputs: tuple[Cause, ...] = ()
    waits = raw = cause = interrupt = None
    must_wait = retried = False
    with queue.device._state.lock:
        is_ordered = wait_for is None
        for storage in uses:
            if storage.queue is not queue:
                is_ordered = False
            if storage.cause is not None:
                if not storage.cause.is_open:
                    storage.cause = None
                elif storage.cause not in inputs:
                    inputs += (storage.cause,)
        if not is_ordered:
            waits, must_wait, awaited = _order(queue, uses, wait_for)
            inputs += awaited

        event, serial = _new(Event), stream.log.serial
        if command.reports:
            serial += 1
            cause = Cause(inputs, stream.log, serial, serial)
        elif inputs:
            cause = inputs[0] if len(inputs) == 1 else Cause(inputs)
        event.queue, event._serial, event._cause = queue, serial, cause

        call = (command.arguments(stream, waits, operands),)
        while True:  # Once more if the driver lacks memory, or if Ctrl-C comes before the record is complete.
            try:
                if raw is None:
                    # Python handles signals when a call returns, but not between unpacking and storing.
                    # So `raw` is set if the driver has taken the command.
                    [raw] = starmap(command.enqueue, call)
                event.raw = stream.last = raw
                if command.reports:
                    stream.log.serial, stream.log.last_launch = serial, raw
                for storage in uses:
                    storage.used = event
                for storage in writes:
                    storage.written, storage.cause = event, cause
                if not is_ordered:
                    _claim(event, uses)
                break
            except BaseException as error:
                if raw is None and isinstance(error, pyopencl.Error):
                    _make_room(queue, command, error, call[0], retried)
                    retried = True
                elif raw is None or interrupt is not None:
                    raise
                else:
                    interrupt = [error]
        if interrupt:
            raise interrupt.pop()
        if nbytes:
            stream.work += 1 + nbytes // 4
            stream.streak = stream.streak + 1 if nbytes <= 8 * SMALL_COMMAND else 0

    if stream.captured is not None:
        stream.captured.append((command, operands, waits))
    if profile.active and command.label:
        profile.record(command.label, command.kind, event, nbytes)
    if must_wait:
        stream.wait(raw)
        if any(storage.is_seen_by_numpy for storage in writes):
            report(event)  # The host can now read these values with no further call.
    if cause is not None and len(causes.unswept) >= causes.sweep_at:
        causes.sweep()
    return event


def as_events(wait_for: WaitFor) -> list[Event | pyopencl.Event]:
    """The events that a `wait_for` argument stands for."""
    events = [] if wait_for is None else list(wait_for) if isinstance(wait_for, Iterable) else [wait_for]
    for event in events:
        if not isinstance(event, Event | pyopencl.Event):
            raise TypeError(f"wait_for takes events, not {type(event).__name__}")
    return events


def _order(
    queue: Queue, uses: Sequence[Storage], wait_for: WaitFor
) -> tuple[list[pyopencl.Event] | None, bool, tuple[Cause, ...]]:
    """What a command must wait for, whether the host must wait for it, and the causes of `wait_for`."""
    awaited: tuple[Cause, ...] = ()
    waits: list[pyopencl.Event] = []
    must_wait = False
    for storage in uses:
        if storage.queue is not queue:
            storage.check(queue.device)
            if storage.is_dirty:
                _send_mirror(queue, storage)
            waits += storage.unfinished(queue)
            must_wait |= storage.is_seen_by_numpy
    if wait_for is not None:
        events = as_events(wait_for)
        must_wait = must_wait and not any(map(_may_need_the_host, events))
        waits += [_local(queue, event) for event in events]
        awaited = tuple(filter(None, [event._cause for event in events if isinstance(event, Event)]))
    if waits:
        queue._stream.work, queue._stream.is_held = math.inf, True
    return waits or None, must_wait, awaited


def _send_mirror(queue: Queue, storage: Storage) -> None:
    """Upload what the host has written under a claim. That changes no value, so it counts as no write."""
    if storage.mirror is None:
        storage.is_dirty = False
        return
    stream, data, used = queue._stream, storage.mirror.data.copy(), storage.used
    streak, storage.is_dirty = stream.streak, False
    try:
        event = submit(queue, UPLOAD, (storage,), (), (storage, data, 0), None, data.size)
    except BaseException:
        storage.is_dirty = storage.used is used
        raise
    stream.streak = streak + 1
    waiting.keep_until(event.raw, None)  # Dropping it would block until the transfer ends.


def _may_need_the_host(event: Event | pyopencl.Event) -> bool:
    """Whether a user event may hold an event back. To wait for it inside the call could then hang."""
    raw = event.raw if isinstance(event, Event) else event
    return (bool(waiting.user_events) or isinstance(raw, pyopencl.UserEvent)) and waiting.status(raw) > 0


def _local(queue: Queue, event: Event | pyopencl.Event) -> pyopencl.Event:
    """An event that commands on a queue can wait for. OpenCL's own do not cross contexts."""
    if isinstance(event, Event):
        event.queue._stream.flush()
        if event.queue.device is queue.device:
            return event.raw
        event = event.raw
    if event.get_info(pyopencl.event_info.CONTEXT) == queue.device.context:
        return event
    bridge = waiting.new_user_event(queue.device.context)
    callbacks.call_when_done(event, partial(waiting.complete, bridge))
    return bridge


def _claim(event: Event, uses: Sequence[Storage]) -> None:
    """Let the command's queue use its memory again with no ordering, unless outside code shares that."""
    for storage in uses:
        if storage.outside_users is not None:
            storage.outside_users.wait_for(event)
        elif not storage.is_seen_by_numpy:
            storage.queue = event.queue


def _make_room(
    queue: Queue, command: Command, error: pyopencl.Error, arguments: tuple[Any, ...], retried: bool
) -> None:
    """Free memory, if that could make the driver take a command that it refused. Otherwise raise."""
    device = queue.device
    if command.explain is not None:
        command.explain(error, arguments)
    if is_out_of_memory(error) and not retried:
        device.trim_pool()
        return
    what = f"kernel {command.label!r}" if command.kind == "kernel" else command.label or "a marker"
    if isinstance(error, pyopencl.MemoryError):
        used, total = device.pool_statistics().used_bytes, device.global_memory_size
        raise MemoryError(
            f"{device} has no memory for {what}: {used:,} of {total:,} bytes are in use"
        ) from None
    raise DeviceError(f"{device} refused {what}: {error}") from None
