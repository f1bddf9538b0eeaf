"""Changes to lists and to dataclasses under construction.

Both exist only at compile time. So a change is faithful only if every run that sees the object goes through
it: no run-time branch, loop or jump may lie between making the object and changing it.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cl_compiler._errors import Refusal
from cl_compiler._ir.types import next_serial
from cl_compiler._typing import limits, structure
from cl_compiler._typing.values import Array, Birth, Instance, List

if TYPE_CHECKING:
    from cl_compiler._front.control.flow import Junction
    from cl_compiler._front.translator import Translator

_PROBLEM = "a kernel cannot change {} in a branch or loop that only the run decides"
_REMEDY = "Use a small NumPy array, such as `np.zeros(3)`."


class MustUnroll(Exception):
    """The loops given change a list, so the kernel is to be compiled again with them unrolled."""


@dataclass(slots=True)
class Paths:
    """Which runs reach the code being compiled."""

    region: object = None
    """Stands for the innermost run-time branch or loop."""
    blocks: list[Junction] = field(default_factory=list)
    loops: list[tuple[int, ast.For, Callable[[], int | None]]] = field(default_factory=list)
    """The `for` loops around: when each began, its syntax, and its number of rounds if that is known."""
    changed: list[Birth] = field(default_factory=list)

    def now(self) -> Birth:
        """The birth of an object that is made here."""
        return Birth(self.region, sum(len(block.edges) for block in self.blocks), next_serial())

    def check_block(self, start: int, horizon: int) -> None:
        """Refuse the changes since `start` to objects older than a block that several paths leave."""
        if any(birth.serial < horizon for birth in self.changed[start:]):
            raise Refusal(_PROBLEM.format("a list or a field"), _REMEDY)


def new_list(context: Translator, items: Iterable[Any]) -> List:
    """A list that the kernel makes."""
    return List(gathered(context, items), context.paths.now())


def gathered(context: Translator, items: Iterable[Any]) -> tuple[Any, ...]:
    """The items of a new container, unless two that look like different local arrays are one."""
    result = tuple(items)
    if len(context.local_arrays) > len(context.local_memories):
        found, pending = set(), list(result)
        while pending:
            value = pending.pop()
            if isinstance(value, Array):
                found |= {value} & context.local_arrays
            elif compound := structure.split(value):
                pending += compound[1]
        if len({array.memory for array in found}) < len(found):
            problem = "these local arrays are all one, since a call of local_array() gives the same each time"
            raise Refusal(problem, "Make one array with another axis, as in `local_array((2, n), dtype)`.")
    return result


def allow(context: Translator, target: List | Instance) -> None:
    """Refuse, unless an object may change here."""
    paths, birth = context.paths, target.birth
    if birth is None:
        problem = "a kernel cannot change a list that it captures, or that may be one of several"
        raise Refusal(problem, "Copy it with `list(...)`, or use an array.")
    now = paths.now()
    if now.region is not birth.region or now.jumps != birth.jumps:
        inner = [(node, rounds) for serial, node, rounds in paths.loops if serial > birth.serial]
        if inner and all(rounds() is not None for _, rounds in inner):
            raise MustUnroll(*(node for node, _ in inner))
        if isinstance(target, Instance):
            raise Refusal(_PROBLEM.format("a field"), "Set it once, to a conditional expression.")
        raise Refusal(_PROBLEM.format("a list"), _REMEDY)
    paths.changed.append(birth)


def extend(context: Translator, target: List, items: tuple[Any, ...]) -> None:
    """Add items at the end of a list."""
    allow(context, target)
    if target.iterated:
        raise Refusal("a kernel cannot lengthen a list that it has iterated over", "Make a new list.")
    if len(target.items) + len(items) > limits.UNROLL:
        raise Refusal(f"a tuple or list can have {limits.UNROLL} items at most", "Use `np.zeros`.")
    target.items = gathered(context, target.items + items)
