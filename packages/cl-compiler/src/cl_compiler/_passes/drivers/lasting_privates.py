"""Keep PoCL 7 from sharing a private array among the work-items of a kernel with barriers.

It gives each item a copy only if the array is named on both sides of a barrier, and its optimiser may compute
every address beforehand. A volatile load after the barrier stays where it is. Any other array has one copy,
which is right only while items take turns. A volatile load also stops it from running them as a vector.
"""

from __future__ import annotations

from cl_compiler._ir import nodes, rewrite, walk
from cl_compiler._ir.builder import integer
from cl_compiler._ir.types import Constant, Memory, Space, Value


def name_after_barriers(kernel: nodes.KernelIR) -> None:
    """Rewrite a kernel in place."""
    if not rewrite.has_waits(kernel):
        return
    for body in kernel.bodies:
        steps = walk.walk(body)
        accesses = [
            s for s in steps if isinstance(s, nodes.Load | nodes.Store) and s.memory.space is Space.PRIVATE
        ]
        # An array with only constant indices becomes variables.
        arrays = list(dict.fromkeys(each.memory for each in accesses if type(each.index) is not Constant))
        if arrays:
            _visit(body, arrays, set(), set())
            body[:0] = map(_touch, arrays)


def _touch(array: Memory) -> nodes.Load:
    return nodes.Load(None, (Value(array.element),), array, integer(0), volatile=True)


def _visit(body: nodes.Body, arrays: list[Memory], before: set[Memory], later: set[Memory]) -> None:
    """Add the loads after a body's barriers, given the memories that may be used around it."""
    used = [set(walk.uses([step]).memories) for step in body]
    for place in reversed(range(len(body))):
        step = body[place]
        if any(map(rewrite.waits, walk.walk([step]))):
            earlier = before.union(*used[:place])
            if isinstance(step, nodes.Loop | nodes.For):
                earlier, later = earlier | used[place], later | used[place]
            for inner in walk.bodies(step):
                _visit(inner, arrays, earlier, later)
            if rewrite.waits(step):
                lasting = [array for array in arrays if array in earlier and array in later]
                body[place + 1 : place + 1] = [_touch(array) for array in lasting]
        later = later | used[place]
