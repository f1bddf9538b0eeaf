"""Changes to lists and to dataclasses under construction.

Both exist only at compile time. So a change is faithful only if every run that sees the object goes through
it: no run-time branch, loop or jump may lie between making the object and changing it.
"""

from __future__ import annotations

from collections.abc import Iterable

from cl_compiler._errors import Refusal
from cl_compiler._typing import limits, structure
from cl_compiler._typing.context import Context
from cl_compiler._typing.regions import CONDITIONAL_CHANGE, USE_AN_ARRAY
from cl_compiler._typing.values import Array, Instance, List, PyValue


class MustUnroll(Exception):
    """The loops given change a list, so the kernel is to be compiled again with them unrolled."""


def new_list(context: Context, items: Iterable[PyValue]) -> List:
    """A list that the kernel makes."""
    return List(gathered(context, items), context.regions.now())


def gathered(context: Context, items: Iterable[PyValue]) -> tuple[PyValue, ...]:
    """The items of a new container, unless two that look like different local arrays are one."""
    result = tuple(items)
    if len(context.kernel.local_arrays) > len(context.kernel.local_memories):
        found, pending = set(), list(result)
        while pending:
            value = pending.pop()
            if isinstance(value, Array):
                found |= {value} & context.kernel.local_arrays
            elif compound := structure.split(value):
                pending += compound[1]
        if len({array.memory for array in found}) < len(found):
            problem = "these local arrays are all one, since a call of local_array() gives the same each time"
            raise Refusal(problem, "Make one array with another axis, as in `local_array((2, n), dtype)`.")
    return result


def allow(context: Context, target: List | Instance) -> None:
    """Refuse, unless an object may change here."""
    regions, birth = context.regions, target.birth
    if birth is None:
        problem = "a kernel cannot change a list that it captures, or that may be one of several"
        raise Refusal(problem, "Copy it with `list(...)`, or use an array.")
    now = regions.now()
    if now.region is not birth.region or now.jumps != birth.jumps:
        inner = [(node, rounds) for serial, node, rounds in regions.loops if serial > birth.serial]
        if inner and all(rounds() is not None for _, rounds in inner):
            raise MustUnroll(*(node for node, _ in inner))
        if isinstance(target, Instance):
            raise Refusal(CONDITIONAL_CHANGE.format("a field"), "Set it once, to a conditional expression.")
        raise Refusal(CONDITIONAL_CHANGE.format("a list"), USE_AN_ARRAY)
    regions.changed.append(birth)


def extend(context: Context, target: List, items: tuple[PyValue, ...]) -> None:
    """Add items at the end of a list."""
    allow(context, target)
    if target.iterated:
        raise Refusal("a kernel cannot lengthen a list that it has iterated over", "Make a new list.")
    if len(target.items) + len(items) > limits.UNROLL:
        raise Refusal(f"a tuple or list can have {limits.UNROLL} items at most", "Use `np.zeros`.")
    target.items = gathered(context, target.items + items)
