"""Track run-time control flow, to tell whether a list or a field may change at the present point."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sized
from dataclasses import dataclass, field

from cl_compiler._errors import Refusal
from cl_compiler._ir.types import next_serial
from cl_compiler._typing.values import Birth

CONDITIONAL_CHANGE = "a kernel cannot change {} in a branch or loop that depends on run-time values"
USE_AN_ARRAY = "Use a small NumPy array, such as `np.zeros(3)`."


@dataclass(slots=True)
class Branching:
    """The run-time branches, loops and blocks around the code being compiled."""

    branch: object = None
    """Stands for the innermost run-time branch or loop."""
    blocks: list[Sized] = field(default_factory=list)
    """For each enclosing block, the paths that have jumped to its end so far."""
    loops: list[tuple[int, ast.For, Callable[[], int | None]]] = field(default_factory=list)
    """For each enclosing `for`: the serial number at its start, its syntax, and its length if known."""
    changed: list[Birth] = field(default_factory=list)

    def now(self) -> Birth:
        """The birth of an object that is made here."""
        return Birth(self.branch, sum(len(jumps) for jumps in self.blocks), next_serial())

    def check_block(self, start: int, horizon: int) -> None:
        """Reject changes since `start` to objects made before a block that has several exits."""
        if any(birth.serial < horizon for birth in self.changed[start:]):
            raise Refusal(CONDITIONAL_CHANGE.format("a list or a field"), USE_AN_ARRAY)
