"""Which of the user's lines a cost belongs to, while a profile records."""

from __future__ import annotations

import sys
from collections import Counter
from time import perf_counter_ns
from types import FrameType
from typing import Any, NamedTuple

Line = tuple[str, int]
"""A file's name and a line number."""

_OURS = {"cl_core", "cl_compiler", "cl_array", "cl_ka_ext"}
_DEPENDENCIES = {"greenlet", "numpy", "platformdirs", "pluggy", "pyopencl", "pytools"}
_NOT_USERS = frozenset({"", *_OURS, *_DEPENDENCIES, *sys.stdlib_module_names})


class Pause(NamedTuple):
    """A time in which the host was held up: `kind` is "wait" or "build". Times are `perf_counter_ns`."""

    kind: str
    line: Line | None
    start: int
    end: int


listeners: list[list[Pause]] = []
"""The pauses of each profile that is recording."""


def _package(frame: FrameType) -> str:
    """The package of a frame's code, or "" for a generated launcher or a named tuple's constructor."""
    name = str(frame.f_globals.get("__name__", ""))
    return "" if name.startswith("namedtuple_") else name.partition(".")[0]


def current_line() -> Line | None:
    """The innermost line of the user's that this thread is running."""
    return _users_line(sys._getframe())


def _users_line(frame: FrameType | None) -> Line | None:
    while frame is not None and _package(frame) in _NOT_USERS:
        frame = frame.f_back
    return None if frame is None else (frame.f_code.co_filename, frame.f_lineno)


def note_pause(kind: str, start: int) -> None:
    """Tell the `listeners` of a pause that has just ended."""
    pause = Pause(kind, current_line(), start, perf_counter_ns())
    for pauses in listeners[:]:
        pauses.append(pause)


class LineClock:
    """Times the user's lines in one thread, by Python's tracing. A line includes its calls into libraries."""

    def __init__(self) -> None:
        self.nanoseconds: Counter[Line] = Counter()
        self.runs: Counter[Line] = Counter()
        self.on_arrays: set[Line] = set()
        """The lines that called cl_array."""
        self._line: Line | None = None
        self._since = 0
        self._displaced: list[tuple[FrameType, Any]] = []
        self._tracer: Any = None

    def start(self) -> None:
        """Take the place of any debugger or coverage tool, in new frames and in the user's running ones."""
        self._tracer, self._displaced = sys.gettrace(), []
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            is_users = _package(frame) not in _NOT_USERS
            self._displaced.append((frame, frame.f_trace))
            frame.f_trace = self._on_line if is_users else None
            frame = frame.f_back
        sys.settrace(self._on_call)

    def stop(self) -> None:
        """Undo `start`."""
        sys.settrace(self._tracer)
        self._switch(None)
        while self._displaced:
            frame, tracer = self._displaced.pop()
            frame.f_trace = tracer

    def _switch(self, line: Line | None) -> None:
        if self._line is not None:
            self.nanoseconds[self._line] += perf_counter_ns() - self._since
        self._line, self._since = line, perf_counter_ns()

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        package = _package(frame)
        if package == "cl_array" and self._line is not None:
            self.on_arrays.add(self._line)
        return None if package in _NOT_USERS else self._on_line

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        if not self._displaced:  # A generator that was suspended under the clock.
            return None
        if event == "line":
            line = (frame.f_code.co_filename, frame.f_lineno)
            self.runs[line] += 1
            self._switch(line)
        elif event == "return":
            self._switch(_users_line(frame.f_back))
        return self._on_line
