"""The compiler's exceptions, and how a source position is shown in one."""

from __future__ import annotations

from cl_compiler._ir.types import Position
from cl_core import Error

BOTH_SIDES = (
    "work-items of a group reach barrier() on both sides of a branch, where they cannot meet. "
    "Move the barrier out of the branch."
)
"""The text of a RaceError that devices and the simulator both raise."""


class CompileError(Error):
    """The function cannot run on the device with the meaning that it has in Python."""

    __module__ = "cl_compiler"


class RaceError(Error):
    """Work-items conflict, so the result would be unpredictable. Only the simulator sees data races."""

    __module__ = "cl_compiler"


class Refusal(Exception):
    """What typing code raises. It becomes a CompileError, at the position being compiled by default."""

    def __init__(self, problem: str, remedy: str = "", position: Position | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.remedy = remedy
        self.position = position


def user_position(position: Position | None) -> Position | None:
    """The innermost position of a call chain that lies in the user's code, else the innermost."""
    found = position
    while found is not None and found.internal:
        found = found.caller
    return found or position


def describe(problem: str, position: Position | None, remedy: str = "") -> str:
    """Lay out a message: the problem, the user's call chain with a caret under its end, and the remedy."""
    lines: list[str] = []
    innermost = frame = user_position(position)
    while frame is not None:
        if frame is innermost or not frame.internal:
            entry = [f'  File "{frame.file}", line {frame.line}, in {frame.function}']
            if text := frame.text.strip():
                entry.append(f"    {text}")
                if frame is innermost and frame.end > frame.start:
                    indent = len(frame.text) - len(frame.text.lstrip())
                    entry.append(" " * (4 + frame.start - indent) + "^" * (frame.end - frame.start))
            lines[:0] = entry
        frame = frame.caller
    return "\n".join([problem, *lines, remedy] if remedy else [problem, *lines])
