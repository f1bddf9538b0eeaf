"""Work around PoCL's miscompilation of a branch that follows a barrier which the group may skip.

If skipping a loop with a barrier decides a later branch, as a total that stays zero does, every item follows
the first item through that branch. One more barrier after the loop prevents that.

PoCL also adds barriers of its own to uniform loops, to vectorise across items. A test of the local id, which
always passes, hides that such a loop is uniform.
"""

from __future__ import annotations

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.operations import Builtin, Op, QueryOp
from cl_compiler._ir.types import Constant

_UNROLLED = 8
"""PoCL fully unrolls a loop of up to this many iterations."""


def fence_loops(kernel: nodes.KernelIR) -> None:
    """Rewrite a kernel in place. A branch may follow the call of any helper."""
    for body in kernel.bodies:
        _Fencer().visit(body, followed=body is not kernel.body)


class _Fencer(Builder):
    def __init__(self) -> None:
        super().__init__()
        self._count = 0

    def visit(self, body: nodes.Body, followed: bool) -> None:
        """Rewrite a body. `followed` says whether a branch may come after it."""
        for place in reversed(range(len(body))):
            step = body[place]
            if followed and _may_skip_barriers(step):
                body.insert(place + 1, nodes.Barrier(step.position))
            if isinstance(step, nodes.Loop | nodes.For):
                if followed and _may_get_barriers(step):
                    body[place : place + 1] = self._fenced(step)
                else:
                    self.visit(step.body, followed or any(map(may_branch, step.body)))
            elif type(step) in walk.BODIES:
                for inner in walk.bodies(step):
                    self.visit(inner, followed)
            followed = followed or may_branch(step)

    def _fenced(self, loop: nodes.Statement) -> nodes.Body:
        # Each test has its own number, so that none follows from another.
        self._count += 1
        self.body, self.position = [], loop.position
        with self.when(self.compute(Op.NE, self.query(QueryOp.LOCAL_ID, 0), integer(-self._count))):
            self.emit(loop)
        return self.body


def may_branch(step: nodes.Statement) -> bool:
    """Whether a statement has a branch, once the driver has inlined its library."""
    if type(step) is nodes.Compute:
        saturates = step.op is Op.CONVERT and step.operands[0].type.is_float and step.result.type.is_integer
        return saturates or type(step.op) is Builtin
    if type(step) is nodes.For:
        fixed = all(type(one) is Constant for one in walk.operands(step))
        return not fixed or any(map(may_branch, step.body))
    return type(step) is nodes.Call or type(step) in walk.BODIES


def _may_skip_barriers(step: nodes.Statement) -> bool:
    """Whether a statement has barriers, and either all items of a group reach its end or none do."""
    if not isinstance(step, nodes.Loop | nodes.For | nodes.If):
        return False
    kinds = set(map(type, walk.walk([step])))
    if nodes.Barrier not in kinds:
        return False
    # Items may leave a branch that has jumps one by one.
    return kinds.isdisjoint(walk.JUMPS) if isinstance(step, nodes.If) else _ends(step)


def _ends(loop: nodes.Loop | nodes.For) -> bool:
    """Whether control can reach the statement after a loop."""
    breaks = (type(step) is nodes.Break and step.label is loop.label for step in walk.walk(loop.body))
    return isinstance(loop, nodes.For) or any(breaks)


def _may_get_barriers(loop: nodes.Loop | nodes.For) -> bool:
    """Whether PoCL may add barriers to a loop: it can end, has none yet, and is too long to unroll."""
    if isinstance(loop, nodes.For):
        bounds = [int(one.value) for one in (loop.start, loop.stop, loop.step) if isinstance(one, Constant)]
        ends = len(bounds) < 3 or bool(range(*bounds)[_UNROLLED:])
    else:
        ends = _ends(loop)
    return ends and {nodes.Barrier, nodes.SubGroup}.isdisjoint(map(type, walk.walk(loop.body)))
