"""Recording the device time of kernels and copies."""

from __future__ import annotations

import json
import os
import threading
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, Self

import pyopencl

from .._base import notebook
from . import pending, waiting
from .stream import streams

if TYPE_CHECKING:
    from .event import Event
    from .queue import Queue

active: list[Profile] = []
_switching = threading.Lock()
_MOST_UNREAD = 1024


@dataclass(frozen=True, slots=True)
class ProfileRecord:
    """One command. `kind` is "kernel", "copy", or "host" for NumPy's work on a device's memory.

    `start`, counted from when the profile was made, and `duration` are in seconds.
    """

    __module__ = "cl_core"

    name: str
    kind: str
    device: str
    queue: int
    start: float
    duration: float
    nbytes: int


def record(name: str, kind: str, event: Event | tuple[Queue, int], nbytes: int = 0) -> None:
    """Note a command that has just been enqueued, or host work: its queue and its `perf_counter_ns` start."""
    for each in active[:]:
        each._unread.append((name, kind, event, nbytes, perf_counter_ns()))
        if len(each._unread) > _MOST_UNREAD:
            each._read(wait=False)


def _format_time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"


class Profile:
    """The commands that any thread enqueued inside `with profile() as p:`. Printing it gives a table."""

    __module__ = "cl_core"

    def __init__(self) -> None:
        self._unread: deque[tuple[str, str, Event | tuple[Queue, int], int, int]] = deque()
        self._records: list[ProfileRecord] = []
        self._numbers: dict[Queue, int] = {}
        # For each queue, what to add to its device's clock to get the host's.
        self._shifts: dict[Queue, int] = {}
        self._origin = perf_counter_ns()

    def __enter__(self) -> Self:
        if self in active:
            raise RuntimeError("this profile is already recording")
        # Work that was deferred before the block must not be recorded. `__exit__` records the block's own.
        pending.evaluate_tracked()
        with _switching:
            for stream in list(streams.values()):
                stream.set_timing(True)
            active.append(self)
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        try:
            if kind is None:
                pending.evaluate_tracked()
        finally:
            with _switching:
                active.remove(self)
                for stream in list(streams.values()):
                    stream.set_timing(bool(active))

    def _read(self, *, wait: bool) -> None:
        """Turn events into records, which do not hold the driver's resources."""
        while True:
            try:
                entry = self._unread.popleft()
            except IndexError:
                return
            name, kind, event, nbytes, enqueued = entry
            if isinstance(event, tuple):
                (queue, start), end = event, enqueued
            elif not wait and waiting.status(event.raw) > 0:
                self._unread.appendleft(entry)
                return
            elif event.raw.command_queue.properties & pyopencl.command_queue_properties.PROFILING_ENABLE:
                queue = event.queue
                shift = self._shifts.setdefault(
                    queue, enqueued - event._nanoseconds(pyopencl.profiling_info.QUEUED)
                )
                start, end = event.start_ns + shift, event.end_ns + shift
            else:
                queue, start, end = event.queue, enqueued, enqueued
            number = self._numbers.setdefault(queue, len(self._numbers))
            since = (start - self._origin) * 1e-9
            self._records.append(
                ProfileRecord(name, kind, queue.device.name, number, since, (end - start) * 1e-9, nbytes)
            )

    @property
    def records(self) -> list[ProfileRecord]:
        """Every command, in the order enqueued. Waits for them."""
        self._read(wait=True)
        return list(self._records)

    def _rows(self) -> list[tuple[str, ...]]:
        records = self.records
        several = len({each.device for each in records}) > 1
        groups: dict[tuple[str, str], list[ProfileRecord]] = {}
        for each in records:
            name = f"{each.name} [{each.device}]" if several else each.name
            groups.setdefault((name, each.kind), []).append(each)
        totals = {key: sum(each.duration for each in group) for key, group in groups.items()}
        rows: list[tuple[str, ...]] = [("name", "kind", "calls", "total", "mean", "longest", "share", "GB/s")]
        for key in sorted(groups, key=totals.__getitem__, reverse=True):
            group, total = groups[key], totals[key]
            times = (total, total / len(group), max(each.duration for each in group))
            moved = sum(each.nbytes for each in group)
            share = f"{total / (sum(totals.values()) or 1):.1%}"
            rate = f"{moved / total / 1e9:.1f}" if moved and total else ""
            rows.append((*key, str(len(group)), *map(_format_time, times), share, rate))
        return rows

    def _repr_html_(self) -> str:
        return notebook.table(self._rows())

    def table(self) -> str:
        """Calls and device time for each kernel and kind of copy, the costliest first."""
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(
                cell.ljust(width) if column < 2 else cell.rjust(width)
                for column, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        )

    __str__ = table

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace file, which Perfetto and chrome://tracing open: one track for each queue."""
        records = self.records
        events: list[dict[str, Any]] = []
        for queue, device in {each.queue: each.device for each in records}.items():
            track = {"name": f"{device}, queue {queue}"}
            events.append({"ph": "M", "name": "thread_name", "pid": 0, "tid": queue, "args": track})
        for each in records:
            event = {"ph": "X", "name": each.name, "cat": each.kind, "pid": 0, "tid": each.queue}
            times = {"ts": each.start * 1e6, "dur": each.duration * 1e6}
            events.append({**event, **times, "args": {"bytes": each.nbytes} if each.nbytes else {}})
        Path(path).write_text(json.dumps({"traceEvents": events}), encoding="utf-8")


def profile() -> Profile:
    """`with profile() as p:` records every kernel and copy, with its time on the device."""
    return Profile()
