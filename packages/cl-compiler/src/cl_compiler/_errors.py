"""The compiler's exceptions."""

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
    """Rejects a kernel. It becomes a CompileError, by default at the source position being compiled."""

    def __init__(self, problem: str, remedy: str = "", position: Position | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.remedy = remedy
        self.position = position
