"""Refuse a barrier that the first two items of a group certainly disagree about."""

from __future__ import annotations

from typing import TypeAlias

from cl_compiler._errors import Refusal
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder, fold, integer
from cl_compiler._ir.operations import Geometry
from cl_compiler._ir.types import Constant, Label, Operand, Position, Type
from cl_compiler._passes.algebra import identity

_Samples: TypeAlias = tuple[Constant, ...]
"""A value in items 0 and 1 of the first group, and in items 0 and 1 of a distant one."""

_DISTANT = 720_720_001
_IDS: dict[Geometry, _Samples] = {
    Geometry.LOCAL_ID: tuple(map(integer, (0, 1, 0, 1))),
    Geometry.GLOBAL_ID: tuple(map(integer, (0, 1, _DISTANT, _DISTANT + 1))),
}


def refuse_divergent_barriers(body: nodes.Body, rank: int) -> None:
    """Raise Refusal for a barrier that no group of more than one item can reach together.

    With several axes a group may be one item wide on any of them, so the test must hold for each in turn.
    """
    refusals = [_Sampler(axis).visit(body) for axis in range(rank)]
    if all(isinstance(refusal, Refusal) for refusal in refusals):
        assert isinstance(refusals[0], Refusal)
        raise refusals[0]


class _Sampler:
    """Follows two items that are neighbours on one axis, for as long as both are at work."""

    def __init__(self, axis: int) -> None:
        self._axis = axis
        self._samples: dict[Operand, _Samples] = {}
        self._loops: dict[Label, nodes.Loop | nodes.For] = {}

    def visit(self, body: nodes.Body) -> Refusal | bool:
        """A refusal, or whether both items may still be at work."""
        for place, step in enumerate(body):
            outcome: Refusal | bool = True
            if isinstance(step, nodes.Query) and step.geometry in _IDS:
                if step.axis == self._axis:
                    self._samples[step.result] = _IDS[step.geometry]
                elif step.geometry is Geometry.LOCAL_ID:
                    self._samples[step.result] = (integer(0),) * 4
            elif isinstance(step, nodes.Compute):
                self._compute(step)
            elif isinstance(step, nodes.Require):
                outcome = all(sample.value for sample in self._of(step.condition) or ())
            elif isinstance(step, nodes.If):
                outcome = self._branch(step, body[place + 1 :] if self._differs(step.condition) else [])
            elif isinstance(step, nodes.Loop | nodes.For):
                self._loops[step.label] = step
                outcome = (self._rounds(step) if isinstance(step, nodes.For) else None) or self.visit(
                    step.body
                )
            elif isinstance(step, nodes.Block | nodes.Everyone):
                outcome = self.visit(step.body)
            if outcome is not True:
                return outcome
        return True

    def _of(self, operand: Operand) -> _Samples | None:
        return (operand,) * 4 if isinstance(operand, Constant) else self._samples.get(operand)

    def _compute(self, step: nodes.Compute) -> None:
        kind = step.result.type
        operands = [samples for samples in map(self._of, step.operands) if samples]
        if len(operands) < len(step.operands) or kind.is_float:
            return
        results = [
            fold(step.op, row, kind) or identity(Builder(), {}, step.op, row, kind)
            for row in zip(*operands, strict=True)
        ]
        samples = tuple(result for result in results if isinstance(result, Constant))
        if len(samples) == len(results):
            self._samples[step.result] = samples

    def _differs(self, operand: Operand) -> bool:
        samples = self._of(operand)
        return samples is not None and samples[0] != samples[1] and samples[2] != samples[3]

    def _branch(self, step: nodes.If, rest: nodes.Body) -> Refusal | bool:
        samples = self._of(step.condition)
        if samples is not None and len(set(samples)) == 1:
            return self.visit(step.then if samples[0].value else step.otherwise)
        if not self._differs(step.condition):
            outcome = self.visit(step.then)
            return self.visit(step.otherwise) if outcome is True else outcome
        inside = walk.walk(step.then + step.otherwise)
        if any(self._may_stop(inner) for inner in inside):
            return False
        skipped = step.then + step.otherwise
        ends = [branch[-1] for branch in (step.then, step.otherwise) if branch]
        jumps = [end for end in ends if isinstance(end, nodes.Break | nodes.Continue)]
        if len(jumps) == 1:
            skipped += self._loops[jumps[0].label].body if isinstance(jumps[0], nodes.Break) else rest
        return _refusal(skipped, "only some work-items of a group reach this barrier", step.position) or True

    def _may_stop(self, step: nodes.Statement) -> bool:
        """Whether an item may return here, from the kernel or a helper, and so still reach every barrier."""
        if isinstance(step, nodes.Break):
            return step.label not in self._loops
        return isinstance(step, nodes.Return) or (
            isinstance(step, nodes.Require) and step.condition == Constant(Type.BOOL, False)
        )

    def _rounds(self, loop: nodes.For) -> Refusal | None:
        bounds = [samples for samples in map(self._of, walk.operands(loop)) if samples]
        if len(bounds) < 3 or not all(sample.value for sample in bounds[2]):
            return None
        rounds = [range(*(int(sample.value) for sample in row)) for row in zip(*bounds, strict=True)]
        counts = [max(0, -((each.start - each.stop) // each.step)) for each in rounds]
        if (
            counts[0] == counts[1]
            or counts[2] == counts[3]
            or walk.JUMPS & {*map(type, walk.walk(loop.body))}
        ):
            return None
        problem = "the work-items of a group reach this barrier a different number of times"
        return _refusal(loop.body, problem, loop.position)


def _refusal(body: nodes.Body, problem: str, cause: Position | None) -> Refusal | None:
    barrier = next((step for step in walk.walk(body) if isinstance(step, nodes.Barrier)), None)
    if barrier is None:
        return None
    where = "" if cause is None or cause.internal else f" on line {cause.line}"
    remedy = f"Move it out of the branch or loop{where}, which depends on the work-item's id."
    return Refusal(problem, remedy, barrier.position)
