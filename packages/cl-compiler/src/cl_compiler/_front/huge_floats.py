"""Find the float32 results of `math` for which infinity cannot stand in for a value past their range.

It can in a divisor, as in `1 / (1 + math.exp(x))`, in a comparison with an ordinary number, and wherever
Python too would round the value to float32. It cannot where two such values meet, as in a difference.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import COMPARISONS, Builtin, Op
from cl_compiler._ir.types import Constant, Operand, Space, Variable

Holder: TypeAlias = Operand | Variable

_KEEP_HUGE = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.SELECT, Builtin.FABS})
_LEAST_FACTOR = 2.0**-10
"""A huge number times this is still far above those that it is compared with or divides."""


def reachable(starts: Iterable[Holder], neighbours: Callable[[Holder], Sequence[Holder]]) -> set[Holder]:
    """Some holders, their neighbours, the neighbours of those, and so on."""
    found: set[Holder] = set()
    pending = list(starts)
    while pending:
        if (holder := pending.pop()) not in found:
            found.add(holder)
            pending += neighbours(holder)
    return found


def _factor(step: nodes.Compute) -> float:
    """The constant by which a product scales its other operand: 1 for a square, and 0 if it is unknown."""
    constants = (each.value for each in step.operands if isinstance(each, Constant))
    return 1 if step.operands[0] is step.operands[1] else next(constants, 0)


def _may_shrink(step: nodes.Compute) -> bool:
    """Whether the true result may fit float32 though an operand does not."""
    if step.op is Op.MUL:
        return abs(_factor(step)) < 1
    return step.op in (Op.ADD, Op.SUB) and Constant not in map(type, step.operands)


class HugeFloats:
    """Follows `huge` values through some statements. The operations that give `rounded` are NumPy's."""

    def __init__(self, steps: nodes.Body, huge: Sequence[Operand], rounded: Collection[Operand]) -> None:
        self._steps, self._rounded = steps, rounded
        self._carriers: dict[Holder, nodes.Compute] = {}
        self._sources: defaultdict[Holder, list[Holder]] = defaultdict(list)
        for step in steps:
            if type(step) is nodes.Read:
                self._sources[step.result].append(step.variable)
            elif type(step) is nodes.Assign:
                self._sources[step.variable].append(step.value)
            elif type(step) is nodes.Compute and step.op in _KEEP_HUGE and step.result not in rounded:
                self._carriers[step.result] = step
                self._sources[step.result] += step.operands
        users: defaultdict[Holder, list[Holder]] = defaultdict(list)
        for holder, sources in self._sources.items():
            for source in sources:
                users[source].append(holder)
        self._huge = reachable(huge, users.__getitem__)
        turned = [s.result for s in steps if type(s) is nodes.Compute and self._may_turn_negative(s)]
        self._signed = reachable(self._huge.intersection(turned), users.__getitem__)

    def _may_turn_negative(self, step: nodes.Compute) -> bool:
        if step.op is Op.SUB:
            return step.operands[1] in self._huge
        return _factor(step) < 0 if step.op is Op.MUL else step.op in (Op.NEG, Builtin.SINH)

    def _takes_infinity(self, step: nodes.Compute) -> bool:
        """Whether an operation's result is as good with infinity for a huge operand."""
        op, operands = step.op, step.operands
        has_two = self._huge.issuperset(operands)
        if op in COMPARISONS:
            return not has_two and not any(type(x) is Constant and math.isinf(x.value) for x in operands)
        if op is Op.ADD or op is Op.SUB:
            return not has_two or (op is Op.ADD and self._signed.isdisjoint(operands))
        if op is Op.MUL:
            return abs(_factor(step)) >= _LEAST_FACTOR
        return operands[0] not in self._huge if op is Op.DIV else op in _KEEP_HUGE

    def needed(self) -> set[Holder]:
        """The values that must be the true ones."""
        read: list[Holder] = []
        rounded: list[Holder] = []
        for step in self._steps:
            if type(step) is nodes.Compute:
                if step.result in self._rounded:
                    rounded += step.operands
                elif not self._takes_infinity(step):
                    read += step.operands
            elif type(step) is nodes.Store and step.memory.space is not Space.PRIVATE:
                rounded += step.values  # Python's `np.array([x])`, which is private, would be float64.
            elif type(step) not in (nodes.Assign, nodes.Require):
                read += walk.operands(step)
        for holder in reachable(rounded, self._sources.__getitem__):
            if holder in self._carriers and _may_shrink(self._carriers[holder]):
                read += self._sources[holder]
        return reachable(read, self._sources.__getitem__)
