"""Keep Intel's CPU runtime from copying a barrier in a loop for only some of a group's items.

If the end of an iteration decides a branch at the start of the next, the runtime jumps straight into that
branch. Items that take the jump are then in an inner loop, which it may unroll, so that they wait at other
copies of a barrier than the rest. It cannot jump past a barrier, so each such loop is made to start with one.
"""

from __future__ import annotations

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.types import Label
from cl_compiler._passes.drivers.loop_fences import may_branch


def start_with_barriers(body: nodes.Body) -> None:
    """Rewrite a kernel in which all items of a group go through each loop that has a barrier."""
    for loop in walk.walk(body):
        if isinstance(loop, nodes.Loop | nodes.For) and nodes.Barrier in map(type, walk.walk(loop.body)):
            first = next(step for step in loop.body if _waits_or_branches(step, loop.label))
            if type(first) is not nodes.Barrier:
                loop.body.insert(0, nodes.Barrier(loop.position))


def _waits_or_branches(step: nodes.Statement, loop: Label) -> bool:
    """The loop's own test does not count, since the runtime moves that to its end."""
    match step:
        case nodes.If(then=[nodes.Break(label=target)], otherwise=[]) if target is loop:
            return False
    return may_branch(step) or nodes.Barrier in map(type, walk.walk([step]))
