"""Recording what kernels and copies cost, and which of the user's lines caused them."""

from __future__ import annotations

import html
import json
import linecache
import os
import textwrap
from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, Self

import pyopencl

from .._base import notebook
from .._base.locks import new_lock
from . import lines, pending, waiting
from .lines import Line
from .stream import streams

if TYPE_CHECKING:
    from .event import Event
    from .queue import Queue

active: list[Profile] = []
_switching = new_lock()
_MOST_UNREAD = 1024
_MOST_LINES, _CODE_WIDTH = 20, 48
_NOTABLE_NANOSECONDS = 1_000_000  # A line that uses no device is shown if it takes longer.
_MANY_STEPS, _DISPATCH_SECONDS = 100, 20e-6


@dataclass(frozen=True, slots=True)
class ProfileRecord:
    """One command. `kind` is "kernel", "copy", or "host" for NumPy's work on a device's memory.

    `start`, counted from when the profile was made, and `duration` are in seconds. `line` is the file and
    the line number of the user's code that enqueued it.
    """

    __module__ = "cl_core"

    name: str
    kind: str
    device: str
    queue: int
    start: float
    duration: float
    nbytes: int
    line: Line | None = None


@dataclass(slots=True)
class _Costs:
    """What one line cost. Times are in seconds, and `pauses` has those of each kind."""

    runs: int = 0
    launches: int = 0
    copies: int = 0
    host: float = 0.0
    device: float = 0.0
    pauses: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    @property
    def total(self) -> float:
        return max(self.host, self.device + sum(map(sum, self.pauses.values())))


def record(name: str, kind: str, event: Event | tuple[Queue, int], nbytes: int = 0) -> None:
    """Note a command that has just been enqueued, or host work: its queue and its `perf_counter_ns` start."""
    now, line = perf_counter_ns(), lines.current_line()
    for each in active[:]:
        each._unread.append((name, kind, event, nbytes, now, line))
        if len(each._unread) > _MOST_UNREAD:
            each._read(wait=False)


def _format_time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"


def _format_line(line: Line) -> str:
    return f"{Path(line[0]).name}:{line[1]}"


def _line_detail(line: Line | None) -> dict[str, str]:
    return {} if line is None else {"line": f"{line[0]}:{line[1]}"}


def _format_rows(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column < 2 else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


class Profile:
    """The commands that any thread enqueued inside `with profile() as p:`. Printing it gives a table."""

    __module__ = "cl_core"

    def __init__(self, *, host: bool = False) -> None:
        self._clock = lines.LineClock() if host else None
        self._pauses: list[lines.Pause] = []
        self._unread: deque[tuple[str, str, Event | tuple[Queue, int], int, int, Line | None]] = deque()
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
            lines.listeners.append(self._pauses)
        if self._clock is not None:
            self._clock.start()
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        try:
            if kind is None:
                pending.evaluate_tracked()
        finally:
            if self._clock is not None:
                self._clock.stop()
            with _switching:
                active.remove(self)
                lines.listeners[:] = [each._pauses for each in active]
                for stream in list(streams.values()):
                    stream.set_timing(bool(active))

    def _read(self, *, wait: bool) -> None:
        """Turn events into records, which do not hold the driver's resources."""
        while True:
            try:
                entry = self._unread.popleft()
            except IndexError:
                return
            name, kind, event, nbytes, enqueued, line = entry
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
            times = (start - self._origin) * 1e-9, (end - start) * 1e-9
            self._records.append(ProfileRecord(name, kind, queue.device.name, number, *times, nbytes, line))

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

    def _costs(self) -> dict[Line, _Costs]:
        costs: defaultdict[Line, _Costs] = defaultdict(_Costs)
        for each in self.records:
            if each.line is not None:
                cost = costs[each.line]
                cost.launches += each.kind == "kernel"
                cost.copies += each.kind == "copy"
                cost.device += each.duration
        for kind, line, start, end in self._pauses:
            if line is not None:
                costs[line].pauses[kind].append((end - start) * 1e-9)
        if self._clock is not None:
            for line, nanoseconds in self._clock.nanoseconds.items():
                if line in costs or line in self._clock.on_arrays or nanoseconds > _NOTABLE_NANOSECONDS:
                    costs[line].host, costs[line].runs = nanoseconds * 1e-9, self._clock.runs[line]
        return dict(sorted(costs.items(), key=lambda item: -item[1].total))

    def _line_rows(self, costs: dict[Line, _Costs]) -> list[tuple[str, ...]]:
        timed = () if self._clock is None else ("runs", "host")
        rows = [("line", "code", *timed, "launches", "copies", "device", "waits", "builds")]
        for line, cost in list(costs.items())[:_MOST_LINES]:
            code = textwrap.shorten(linecache.getline(*line), _CODE_WIDTH, placeholder=" ...")
            host = (str(cost.runs), _format_time(cost.host)) if timed else ()
            commands = (str(cost.launches), str(cost.copies), _format_time(cost.device))
            pauses = [cost.pauses[kind] for kind in ("wait", "build")]
            held = [f"{len(times)} in {_format_time(sum(times))}" if times else "" for times in pauses]
            rows.append((_format_line(line), code, *host, *commands, *held))
        return rows

    def _advice(self, costs: dict[Line, _Costs]) -> str:
        on_arrays = set() if self._clock is None else self._clock.on_arrays
        for line, cost in costs.items():
            steps = max(cost.launches, cost.runs if line in on_arrays else 0)
            if steps >= _MANY_STEPS and cost.device < steps * _DISPATCH_SECONDS:
                return (
                    f"{_format_line(line)} does many small operations, which take longer to dispatch than to "
                    "run. Try cl_array.jit on the function that has the loop."
                )
        return ""

    def _repr_html_(self) -> str:
        costs = self._costs()
        by_line = notebook.table(self._line_rows(costs)) if costs else ""
        return f"<div>{notebook.table(self._rows())}{by_line}{html.escape(self._advice(costs))}</div>"

    def table(self) -> str:
        """The costs of each kernel and kind of copy, and then of the user's lines, the costliest first."""
        costs = self._costs()
        by_line = _format_rows(self._line_rows(costs)) if costs else ""
        return "\n\n".join(filter(None, [_format_rows(self._rows()), by_line, self._advice(costs)]))

    __str__ = table

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace file, which Perfetto and chrome://tracing open: a track for each queue."""
        records = self.records
        events: list[dict[str, Any]] = []
        for queue, device in {each.queue: each.device for each in records}.items():
            track = {"name": f"{device}, queue {queue}"}
            events.append({"ph": "M", "name": "thread_name", "pid": 0, "tid": queue, "args": track})
        for each in records:
            event = {"ph": "X", "name": each.name, "cat": each.kind, "pid": 0, "tid": each.queue}
            times = {"ts": each.start * 1e6, "dur": each.duration * 1e6}
            details: dict[str, Any] = {"bytes": each.nbytes} if each.nbytes else {}
            events.append({**event, **times, "args": details | _line_detail(each.line)})
        if self._pauses:
            events.append({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "host"}})
        for kind, line, start, end in self._pauses:
            event = {"ph": "X", "name": kind, "cat": kind, "pid": 1, "tid": 0}
            times = {"ts": (start - self._origin) * 1e-3, "dur": (end - start) * 1e-3}
            events.append({**event, **times, "args": _line_detail(line)})
        Path(path).write_text(json.dumps({"traceEvents": events}), encoding="utf-8")


def profile(*, host: bool = False) -> Profile:
    """`with profile() as p:` records every kernel, copy, wait and build, and the line that caused it.

    `host=True` also times each line that this thread runs. That uses Python's tracing, which slows the host.
    """
    return Profile(host=host)
