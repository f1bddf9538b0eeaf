"""Keep Intel's CPU runtime from misreading a comparison with an id.

If such a comparison guards the whole kernel, the runtime turns it into the bounds of its loop over a group.
For `id == n` it then runs item `n` in every group, even for a negative `n`, and it derives that test from
others, such as `id - n == 0` and `n <= id <= n`. For `id < n` its arithmetic overflows near the lowest
integer. So each limit is clamped from below, each to a different value so that no two look equal, and every
other comparison is hidden behind a call.
"""

from __future__ import annotations

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder
from cl_compiler._ir.operations import ITEM_IDS, Builtin, Op
from cl_compiler._ir.types import MAX_EXTENT, Constant, Operand, Parameter, Type

_LOGIC = frozenset({Op.AND, Op.OR, Op.NOT})
_STEPS = frozenset({Op.ADD, Op.SUB, Op.CONVERT})
_REVERSIBLE = _STEPS | {Op.XOR, Op.NEG, Op.NOT, Op.MUL, Op.SHL, Op.BITCAST}


def protect_guards(kernel: nodes.KernelIR) -> None:
    _Guards(_conditions(kernel.body, set())).rewrite(kernel.body)


def _conditions(body: nodes.Body, found: set[Operand]) -> set[Operand]:
    """The values that decide whether an item skips all the rest."""
    for step in reversed(body):
        if type(step) is nodes.If:
            arms = [list(map(type, arm)) for arm in (step.then, step.otherwise)]
            if [nodes.Return] in arms or (step is body[-1] and [] in arms):
                found.add(step.condition)
        if type(step) is nodes.If or type(step) is nodes.Block:
            for inner in walk.bodies(step):
                _conditions(inner, found)
        elif type(step) is nodes.Compute and step.op in _LOGIC and step.result in found:
            found.update(step.operands)
    return found


class _Guards(Builder):
    def __init__(self, conditions: set[Operand]) -> None:
        super().__init__()
        self._conditions = conditions
        self._varying: set[Operand] = set()
        self._ids: set[Operand] = set()
        """The ids, and the values from which an optimiser could work one out."""
        self._spans: dict[Operand, tuple[int, int]] = {}
        self._raised = 0

    def rewrite(self, body: nodes.Body) -> None:
        for step in self.rewriting(body):
            if type(step) is nodes.Query:
                self._spans[step.result] = 0, 2 * MAX_EXTENT
                if step.op in ITEM_IDS:
                    self._ids.add(step.result)
                    self._varying.add(step.result)
            elif not self._varying.isdisjoint(walk.operands(step)):
                self._varying.update(walk.results(step))
            if type(step) is nodes.Compute and step.operands[0].type.is_integer:
                self._follow(step)
                self.emit(self._protected(step) if step.result in self._conditions else step)
                continue
            self.emit(step)
            if type(step) is nodes.If or type(step) is nodes.Block:
                for inner in walk.bodies(step):
                    self.rewrite(inner)

    def _span(self, operand: Operand) -> tuple[int, int]:
        if type(operand) is Constant:
            return int(operand.value), int(operand.value)
        known = operand.bounds if type(operand) is Parameter else self._spans.get(operand)
        return known or (operand.type.lowest, operand.type.highest)

    def _follow(self, step: nodes.Compute) -> None:
        kind = step.result.type
        if step.op in _REVERSIBLE and not self._ids.isdisjoint(step.operands):
            self._ids.add(step.result)
        if step.op not in _STEPS or not kind.is_integer:
            return
        low, high = self._span(step.operands[0])
        if step.op is not Op.CONVERT:
            least, most = self._span(step.operands[1])
            low, high = (low + least, high + most) if step.op is Op.ADD else (low - most, high - least)
        if kind.lowest <= low and high <= kind.highest:
            self._spans[step.result] = low, high

    def _protected(self, step: nodes.Compute) -> nodes.Compute:
        if step.op not in (Op.LT, Op.LE, Op.EQ, Op.NE):
            return step
        place = int(step.operands[0] in self._ids)
        operands, index, limit = list(step.operands), step.operands[1 - place], step.operands[place]
        if index not in self._ids or limit in self._varying:
            return step
        kind, (lowest, highest) = index.type, self._span(index)
        plain = kind.lowest // 2 < lowest and highest < kind.highest // 2
        if plain and type(limit) is Constant and limit.value >= lowest:
            return step
        if plain and kind.is_signed and step.op in (Op.LT, Op.LE):
            self._raised += 1
            operands[place] = self.compute(Op.MAX, limit, Constant(kind, lowest - self._raised))
            return nodes.Compute(step.position, step.result, step.op, tuple(operands))
        holds = self.compute(Op.CONVERT, self.compute(step.op, *operands), type=Type.I32)
        hidden = self.compute(Builtin.CLZ, holds), Constant(Type.I32, 32)
        return nodes.Compute(step.position, step.result, Op.NE, hidden)
