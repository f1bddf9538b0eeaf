"""Where in the user's code a work-item is."""

from __future__ import annotations

import functools
import itertools
import linecache
import sys
from types import CodeType, FrameType, TracebackType
from typing import Any, NamedTuple, TypeAlias

from cl_compiler._typing.libraries import is_library

CallChain: TypeAlias = tuple[tuple[int, Any], ...]
"""A chain of calls, outermost first: the id of each caller's code, and the span of its call."""

_PACKAGE = __name__.rpartition(".")[0]


class Line(NamedTuple):
    code: CodeType
    number: int

    def __str__(self) -> str:
        file = self.code.co_filename
        heading = f'  File "{file}", line {self.number}, in {self.code.co_name}'
        text = linecache.getline(file, self.number).strip()
        return f"{heading}\n    {text}" if text else heading


@functools.cache
def _is_machinery(module: str, library: bool) -> bool:
    if module.startswith(("cl_compiler.", "numpy.")) or module in ("copy", "functools"):
        return True
    return is_library(module) and not library


def user_frame(library: bool) -> FrameType:
    """The innermost frame of the code being simulated. A library's frames count only in its own kernels."""
    frame = sys._getframe(2)
    while _is_machinery(frame.f_globals.get("__name__") or "", library) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def callers(frame: FrameType | None, root: FrameType | None) -> list[FrameType]:
    """A frame and its callers, outermost first, back to the one that `root` called."""
    chain = []
    while frame is not None and frame is not root:
        chain.append(frame)
        frame = frame.f_back
    return chain[::-1]


class CallChains:
    """Identifies chains of calls by their text, since CPython may compile one call to several places."""

    def __init__(self) -> None:
        self._steps: dict[tuple[int, int], tuple[int, Any]] = {}
        self._alive: list[CodeType] = []

    def of(self, frame: FrameType | None, root: FrameType | None) -> CallChain:
        """The calls that lead from `root` to where a frame is."""
        return tuple([self._step(each.f_code, each.f_lasti) for each in callers(frame, root)])

    def _step(self, code: CodeType, offset: int) -> tuple[int, Any]:
        key = id(code), offset
        if key not in self._steps:
            span = next(itertools.islice(code.co_positions(), offset // 2, None))
            self._steps[key] = id(code), offset if span[2] is None else span
            self._alive.append(code)
        return self._steps[key]


def without_ours(traceback: TracebackType | None) -> TracebackType | None:
    """A traceback that lacks the simulator's frames, so that a post-mortem begins in the kernel."""
    entries = []
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    kept = None
    for entry in reversed(entries):
        module = entry.tb_frame.f_globals.get("__name__") or ""
        if not module.startswith(_PACKAGE) and (kept or not module.startswith("cl_compiler.")):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return kept
