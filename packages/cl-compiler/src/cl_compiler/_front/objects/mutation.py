"""Changes to lists and to dataclasses under construction.

Both exist only at compile time, so a change affects every run that sees the object. That matches Python only
if no run-time branch, loop or jump lies between making the object and changing it.
"""

from __future__ import annotations

from collections.abc import Iterable

from cl_compiler._errors import Refusal
from cl_compiler._typing import limits, structure
from cl_compiler._typing.branching import CONDITIONAL_CHANGE, USE_AN_ARRAY
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import Array, Instance, List, PyValue


class MustUnroll(Exception):
    """The loops given change a list, so the kernel is to be compiled again with them unrolled."""


def new_list(context: Context, items: Iterable[PyValue]) -> List:
    """A list that the kernel makes."""
    return List(gathered(context, items), context.branching.now())


def gathered(context: Context, items: Iterable[PyValue]) -> tuple[PyValue, ...]:
    """The items of a new container. Rejects two local arrays from one call site, which would be the same."""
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
            problem = "these local arrays are all one: a local_array() call returns the same array each time"
            raise Refusal(problem, "Make one array with another axis, as in `local_array((2, n), dtype)`.")
    return result


def allow(context: Context, target: List | Instance) -> None:
    """Reject a change to an object, unless it is unconditional since the object was made."""
    branching, birth = context.branching, target.birth
    if birth is None:
        problem = "a kernel cannot change a list that it captures, or one that a branch has chosen"
        raise Refusal(problem, "Copy it with `list(...)`, or use an array.")
    now = branching.now()
    if now.branch is not birth.branch or now.jumps != birth.jumps:
        inner = [(node, length) for serial, node, length in branching.loops if serial > birth.serial]
        if inner and all(length() is not None for _, length in inner):
            raise MustUnroll(*(node for node, _ in inner))
        if isinstance(target, Instance):
            raise Refusal(CONDITIONAL_CHANGE.format("a field"), "Set it once, to a conditional expression.")
        raise Refusal(CONDITIONAL_CHANGE.format("a list"), USE_AN_ARRAY)
    branching.changed.append(birth)


def extend(context: Context, target: List, items: tuple[PyValue, ...]) -> None:
    """Add items at the end of a list."""
    allow(context, target)
    if target.iterated:
        raise Refusal("a kernel cannot lengthen a list that it has iterated over", "Make a new list.")
    if len(target.items) + len(items) > limits.UNROLL:
        raise Refusal(f"a tuple or list can have {limits.UNROLL} items at most", "Use `np.zeros`.")
    target.items = gathered(context, target.items + items)
