"""Keep the driver from changing the order of a loop's float sums and products.

Where Intel's CPU runtime runs items one at a time, it splits `s += x[k]` into eight partial sums, even with
contraction off. It sees no such sum if the total passes through a call, such as `copysign(s, s)`.
"""

from __future__ import annotations

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.positions import user_position
from cl_compiler._ir.types import Operand, Space

_CHAINS = (frozenset({Op.ADD, Op.SUB, Op.SELECT}), frozenset({Op.MUL, Op.SELECT}))
"""The operations of a sum, and of a product. A driver reorders nothing that mixes the two."""


def keep_order(kernel: nodes.KernelIR) -> None:
    """Rewrite the user's loops in place, and library loops too if the kernel is `ordered`."""
    if not kernel.fast_math:
        _visit([step for body in kernel.bodies for step in body], kernel.ordered)


def _visit(body: nodes.Body, everywhere: bool) -> None:
    for statement in body:
        if type(statement) is nodes.Loop or type(statement) is nodes.For:
            _Totals(statement, everywhere).guard(statement.body)
        elif type(statement) in walk.BODIES:
            for inner in walk.bodies(statement):
                _visit(inner, everywhere)


class _Totals(Builder):
    """Finds the floats that one loop may carry between iterations."""

    def __init__(self, loop: nodes.Loop | nodes.For, everywhere: bool) -> None:
        super().__init__()
        self._everywhere, self._is_free = everywhere, loop.label.independent
        self._carried: set[Operand] = set()
        self._totals: dict[frozenset[Op], set[Operand]] = {chain: set() for chain in _CHAINS}
        self._moving: set[Operand] = {loop.counter} if type(loop) is nodes.For else set()
        """The values that change with the counter."""

    def guard(self, body: nodes.Body) -> None:
        for step in self.rewriting(body):
            self.emit(self._guarded(step))

    def _guarded(self, step: nodes.Statement) -> nodes.Statement:
        if type(step) is nodes.Compute:
            self._follow(step)
        elif type(step) is nodes.Read or (type(step) is nodes.Load and self._stays(step)):
            self._carried.update(result for result in walk.results(step) if result.type.is_float)
        elif type(step) is nodes.Assign:
            return nodes.Assign(step.position, step.variable, self._hidden(step.value))
        elif type(step) is nodes.Store and self._stays(step):
            values = tuple(map(self._hidden, step.values))
            return nodes.Store(step.position, step.memory, step.index, values, step.aligned)
        elif type(step) is nodes.Loop or type(step) is nodes.For:
            _Totals(step, self._everywhere).guard(step.body)
        elif type(step) in walk.BODIES:
            for inner in walk.bodies(step):
                self.guard(inner)
        return step

    def _follow(self, step: nodes.Compute) -> None:
        if not self._moving.isdisjoint(step.operands):
            self._moving.add(step.result)
        for chain, totals in self._totals.items():
            if step.op in chain and any(one in self._carried or one in totals for one in step.operands):
                totals.add(step.result)

    def _stays(self, access: nodes.Load | nodes.Store) -> bool:
        """Whether the driver might keep an element in a register for the whole loop."""
        return access.memory.space is Space.PRIVATE or access.index not in self._moving

    def _hidden(self, value: Operand) -> Operand:
        if self._is_free or not any(value in totals for totals in self._totals.values()):
            return value
        position = user_position(self.position)
        is_exempt = position and position.internal and not self._everywhere
        return value if is_exempt else self.compute(Builtin.COPYSIGN, value, value)
