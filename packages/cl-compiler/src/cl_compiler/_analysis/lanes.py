"""Find how the values and the control flow of a loop differ among iterations that run as a vector's lanes."""

from __future__ import annotations

from collections.abc import Collection, Sized
from typing import Any

from cl_compiler._analysis.liveness import Live, Liveness
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import COMPARISONS, Op
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Type, Variable

_LONGEST_STRIDE = 1 << 32
_INDEX_TYPES = frozenset({Type.I64, Type.U64, Type.BOOL})
_LOGIC = frozenset({Op.AND, Op.OR, Op.XOR, Op.NOT})
_ACCESSES = (nodes.Load, nodes.Store, nodes.Atomic)


class Unsuitable(Exception):
    """A loop has to stay scalar."""


class Lanes:
    """The answers for one loop. A value that is not `varying` is the same in all active lanes.

    Until an iteration has written to memory, its vector can be abandoned and run again one lane at a time.
    So a test on which the lanes seldom disagree, such as `i < n` or a check, needs no mask there.
    """

    def __init__(
        self,
        loop: nodes.For,
        liveness: Liveness,
        accumulators: Collection[Variable],
        own: Collection[Memory],
        notes: Collection[Variable],
        end: Label,
    ) -> None:
        self.loop = loop
        self.own = own
        """The private arrays of which each lane has a copy."""
        self.notes = notes
        """The variables that describe a failure. They stay scalar, and take one failing lane's values."""
        self.end = end
        """The label to which a failure that stops all lanes jumps."""
        self.variables: set[Variable] = set(accumulators)
        """Those that vary."""
        self.divergent: set[Label] = set()
        """The labels that lanes can jump to at different times."""
        self.shrinking: set[Label] = set()
        """The loops that lanes can leave at different times."""
        self.leaky: set[nodes.Statement] = set()
        """The statements out of which some lanes can jump while others stay."""
        self._liveness = liveness
        self._gathering: set[tuple[type[nodes.Statement], Label]] = set()
        """The jumps at whose targets lanes wait for the others."""
        self._nest: list[Any] = []
        self._needed: list[Live] = []
        """For each statement in the nest, what the lanes that it keeps waiting will read."""
        found = -1
        growing: list[Sized] = [self.variables, self.divergent, self.shrinking, self.leaky, self._gathering]
        while found < (found := sum(map(len, growing))):
            self.varying: set[Operand] = {loop.counter}
            self.strides: dict[Operand, int | None] = {loop.counter: 1}
            """For a varying index, the step from lane to lane, or None if only the run knows it."""
            self.likely: set[Operand] = set()
            """The indices that keep their stride only away from some edge, as `min(i + 1, n)` does."""
            self.masked: set[nodes.Statement] = set()
            """The statements at which some lanes may be inactive."""
            self.blended: set[nodes.Statement] = set()
            """The assignments that must leave the inactive lanes unchanged."""
            self.retried: set[nodes.Statement] = set()
            """The comparisons and checks that abandon the vector if its lanes disagree or fail."""
            self._has_written = False
            self._nested(loop, loop.body, False)

    def stride(self, operand: Operand) -> int | None:
        return self.strides.get(operand) if operand in self.varying else 0

    def _nested(self, step: nodes.Statement, body: nodes.Body, masked: bool) -> bool:
        """Visit a body, and say whether control can reach its end with some lanes inactive."""
        self._nest.append(step)
        self._needed.append(self._waiting_reads(step, body))
        inner: Any
        for inner in body:
            if masked:
                self.masked.add(inner)
            if type(inner) is nodes.If:
                masked = self._branch(inner, masked)
            elif type(inner) in walk.BODIES:
                self._labelled(inner, masked)
                masked = masked or inner in self.leaky
            elif type(inner) is nodes.Break or type(inner) is nodes.Continue:
                self._jump(inner)
                masked = False
            else:
                self._step(inner, masked)
        self._nest.pop()
        self._needed.pop()
        return masked

    def _waiting_reads(self, step: Any, body: nodes.Body) -> Live:
        """The variables that are live for the lanes that wait on a statement while others run this body."""
        if type(step) is not nodes.If:
            jumps = self._gathering.intersection((kind, step.label) for kind in (nodes.Break, nodes.Continue))
            return frozenset().union(*(self._liveness.targets[jump] for jump in jumps))
        if step.condition not in self.varying:
            return frozenset()
        return self._liveness.otherwise[step] if body is step.then else self._liveness.after[step]

    def _step(self, step: nodes.Statement, masked: bool) -> None:
        differs = not self.varying.isdisjoint(walk.operands(step))
        if type(step) is nodes.Compute:
            differs = differs and self._compute(step)
        elif type(step) is nodes.Read:
            differs = step.variable in self.variables
        elif type(step) is nodes.Assign:
            if masked and any(step.variable in needed for needed in self._needed):
                self.blended.add(step)
            if (differs or step in self.blended) and step.variable not in self.notes:
                self.variables.add(step.variable)
        elif isinstance(step, _ACCESSES):
            if type(step) is nodes.Atomic and any(type(outer) is nodes.Loop for outer in self._nest):
                raise Unsuitable  # One lane might wait for another.
            differs = differs or step.memory in self.own or type(step) is nodes.Atomic
            self._has_written |= self._writes(step)
        elif type(step) is not nodes.Query:
            raise Unsuitable
        if differs:
            self.varying.update(walk.results(step))

    def _writes(self, step: nodes.Statement) -> bool:
        return isinstance(step, nodes.Store | nodes.Atomic) and step.memory not in self.own

    def _compute(self, step: nodes.Compute) -> bool:
        """Record the stride of an operation on something that varies, and say whether the result varies."""
        op, operands = step.op, step.operands
        if step.result.type not in _INDEX_TYPES or any(
            each.type not in _INDEX_TYPES or (each in self.varying and each not in self.strides)
            for each in operands
        ):
            return True
        strides = [self.stride(each) for each in operands]
        is_likely = not self.likely.isdisjoint(operands)
        try:
            stride = _stride(step, strides)
        except Unsuitable:
            return True
        if op in COMPARISONS and not (is_likely or self._has_written or self._in_inner_loop()):
            self.retried.add(step)
            return False
        self.strides[step.result] = stride if stride is not None and abs(stride) < _LONGEST_STRIDE else None
        if is_likely or op in COMPARISONS or op in (Op.MIN, Op.MAX, Op.SELECT):
            self.likely.add(step.result)
        return True

    def _in_inner_loop(self) -> bool:
        return any(type(step) in (nodes.For, nodes.Loop) for step in self._nest[1:])

    def _branch(self, step: nodes.If, masked: bool) -> bool:
        if step.condition not in self.varying:
            before = self._has_written
            after = self._nested(step, step.then, masked)
            written, self._has_written = self._has_written, before
            after |= self._nested(step, step.otherwise, masked)
            self._has_written |= written
            return after
        if not self._has_written and self._only_fails(step):
            self.retried.add(step)
            return masked
        for arm in (step.then, step.otherwise):
            self._nested(step, arm, True)
        return masked or step in self.leaky

    def _only_fails(self, step: nodes.If) -> bool:
        if step.otherwise or not step.then or type(step.then[-1]) not in walk.JUMPS:
            return False
        inside = walk.walk(step.then)
        notes = any(type(each) is nodes.Assign and each.variable in self.notes for each in inside)
        return notes and not any(type(each) is nodes.Load for each in inside)

    def _labelled(self, step: nodes.For | nodes.Loop | nodes.Block, masked: bool) -> None:
        if type(step) is not nodes.Block:
            self._has_written = self._has_written or any(map(self._writes, walk.walk(step.body)))
        if type(step) is nodes.For and not self.varying.isdisjoint(walk.operands(step)):
            self.divergent.add(step.label)
            self.shrinking.add(step.label)
            self._gathering.add((nodes.Break, step.label))
            if step.start in self.varying or step.step in self.varying:
                self.varying.add(step.counter)
        self._nested(step, step.body, masked or step.label in self.shrinking)

    def _jump(self, jump: nodes.Break | nodes.Continue) -> None:
        if jump.label is self.end:
            return
        labels = [getattr(step, "label", None) for step in self._nest]
        if jump.label not in labels or (jump.label is self.loop.label and type(jump) is nodes.Break):
            raise Unsuitable
        place = labels.index(jump.label)
        crossed = self._nest[place + 1 :]
        parts = any(
            step.condition in self.varying if type(step) is nodes.If else step.label in self.divergent
            for step in crossed
        )
        if not parts:
            return
        self._gathering.add((type(jump), jump.label))
        self.leaky.update(crossed)
        self.divergent.update(label for label in labels[place:] if label)
        left = self._nest[place:] if type(jump) is nodes.Break else crossed
        self.shrinking.update(step.label for step in left if type(step) in (nodes.For, nodes.Loop))


def _stride(step: nodes.Compute, strides: list[int | None]) -> int | None:
    """The stride of a result, given those of its operands. Raises Unsuitable if it has none."""
    op, first, last = step.op, strides[0], strides[-1]
    if op in (Op.CONVERT, Op.BITCAST) and (first == 0 or step.operands[0].type.bits == 64):
        return first
    if op is Op.ADD or op is Op.SUB:
        return None if first is None or last is None else first + last if op is Op.ADD else first - last
    if op is Op.NEG:
        return None if first is None else -first
    if op is Op.MUL and 0 in strides:
        factor, moving = (step.operands[1], first) if last == 0 else (step.operands[0], last)
        return moving and (moving * int(factor.value) if type(factor) is Constant else None)
    if op in _LOGIC and set(strides) == {0}:
        return 0
    if None not in strides and 0 in strides[-2:]:
        if op in COMPARISONS:
            return 0
        if op in (Op.MIN, Op.MAX, Op.SELECT):
            return last or strides[-2]
    raise Unsuitable
