"""Make PoCL 7 give each work-item its own copy of a private array that lasts over a barrier.

It does so only if the array is named on both sides of a barrier. Its optimiser may compute every address
beforehand, and the group then shares one array. A volatile load after the barrier stays where it is.
"""

from __future__ import annotations

from cl_compiler._ir import nodes, rewrite, walk
from cl_compiler._ir.builder import integer
from cl_compiler._ir.types import Constant, Memory, Space, Value


def name_after_barriers(kernel: nodes.KernelIR) -> None:
    """Rewrite a kernel in place."""
    for body in kernel.bodies:
        steps = list(walk.walk(body))
        if not any(map(rewrite.waits, steps)):
            continue
        accesses = [
            s for s in steps if isinstance(s, nodes.Load | nodes.Store) and s.memory.space is Space.PRIVATE
        ]
        # An array with only constant indices becomes variables.
        arrays = list(dict.fromkeys(each.memory for each in accesses if type(each.index) is not Constant))
        named = _visit(body, arrays, set(), set())
        body[:0] = [_touch(array) for array in arrays if array in named]


def _touch(array: Memory) -> nodes.Load:
    return nodes.Load(None, (Value(array.element),), array, integer(0), volatile=True)


def _visit(body: nodes.Body, arrays: list[Memory], before: set[Memory], later: set[Memory]) -> set[Memory]:
    """Add the loads to a body, given the memories that may be used around it. Return those that they name."""
    named: set[Memory] = set()
    if not arrays:
        return named
    used = [set(walk.uses([step]).memories) for step in body]
    for place in reversed(range(len(body))):
        step = body[place]
        if any(map(rewrite.waits, walk.walk([step]))):
            earlier = before.union(*used[:place])
            if isinstance(step, nodes.Loop | nodes.For):
                earlier, later = earlier | used[place], later | used[place]
            for inner in walk.bodies(step):
                named |= _visit(inner, arrays, earlier, later)
            if rewrite.waits(step):
                lasting = [array for array in arrays if array in earlier and array in later]
                body[place + 1 : place + 1] = [_touch(array) for array in lasting]
                named.update(lasting)
        later = later | used[place]
    return named
