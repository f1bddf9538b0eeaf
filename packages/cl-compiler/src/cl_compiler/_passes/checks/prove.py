"""Remove the checks that the range analysis can prove, and lower Index, floor division and overflow tests.

A proof may rely on preconditions of the launch. Where those are not enough, it may rely on a test before a
loop or at the start of a group. That zone is then written twice, with and without the checks.
"""

from __future__ import annotations

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.facts import GROUP
from cl_compiler._analysis.polynomials import subtract
from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import FITS, Builtin, Op, QueryOp
from cl_compiler._ir.types import Constant, Operand, Type, Value
from cl_compiler._passes.checks import arithmetic, narrowing
from cl_compiler._passes.checks.indices import lower_index
from cl_compiler._passes.checks.versions import write_versions
from cl_compiler._passes.checks.zones import Zones
from cl_compiler._passes.simplify.algebra import OPPOSITE
from cl_compiler._passes.simplify.prune import prune
from cl_compiler._passes.simplify.tracking import Guess, RangeTracker, Refuted
from cl_compiler._passes.tuning import Tuning

_GUESSING_ATTEMPTS = 2
_FITTING: dict[Op | Builtin, Op] = {check: op for op, check in FITS.items()}


def prove(body: nodes.Body, rank: int, preconditions: Preconditions, tuning: Tuning) -> nodes.Body:
    """Rewrite one function without Index, floor division and FITS. The rank is 0 for a helper."""
    refuted: set[Guess] = set()
    required, unmet = len(preconditions.required), len(preconditions.unmet)
    for attempt in range(_GUESSING_ATTEMPTS + 1):
        del preconditions.required[required:], preconditions.unmet[unmet:]
        count = len(refuted)
        prover = _Prover(body, rank, preconditions, tuning, refuted if attempt < _GUESSING_ATTEMPTS else None)
        prover.run(prover.opened(body))
        if len(refuted) == count:
            break
    zones = [zone for zone in prover.zones.all if zone.settled]
    body = write_versions(prover.body, bool(rank), zones, preconditions) if zones else prover.body
    prune(body)
    return body


def _guards(body: nodes.Body) -> list[tuple[nodes.If, bool]]:
    """The branches that make some items skip the rest of a kernel, and their outcome for the other items."""
    found = [
        (step, False)
        for step in body
        if type(step) is nodes.If and not step.otherwise and list(map(type, step.then)) == [nodes.Return]
    ]
    if body and type(last := body[-1]) is nodes.If and not last.otherwise:
        found += [(last, True), *_guards(last.then)]
    return found


class _Prover(RangeTracker):
    def __init__(
        self, body: nodes.Body, rank: int, preconditions: Preconditions, tuning: Tuning, refuted: Refuted
    ) -> None:
        super().__init__(body, bool(rank), preconditions, tuning.narrows, refuted)
        by_group = bool(rank) and tuning.group_tests and not self.survey.has_barriers
        self.zones = Zones(self, rank if by_group else 0)
        self._tuning = tuning
        self._innermost = False
        self._guards = dict(_guards(self.opened(body)) if by_group and tuning.masks_cost else ())

    def bounds(self, loop: nodes.For) -> tuple[Operand, ...]:
        given = super().bounds(loop)
        return narrowing.loop_bounds(self, loop, given) if self._tuning.narrows else given

    def loop_body(self, old: nodes.Loop | nodes.For, copy: nodes.Loop | nodes.For, body: nodes.Body) -> None:
        outer, self._innermost = self._innermost, self.survey.heights[old] == 1
        with self.zones.in_loop(old, copy):
            super().loop_body(old, copy, body)
        self._innermost = outer

    def is_cheap(self, body: nodes.Body, also: tuple[type[nodes.Statement], ...]) -> bool:
        settled = (type(step) is nodes.Compute and step.result in self.zones.settled for step in body)
        return super().is_cheap(body, also) and not any(settled)

    def _unmasked(self, condition: Operand, truth: bool) -> Operand:
        """Rewrite a guard such as `if i < n`, so that a test of the whole group settles each `id < limit`."""
        source, ranges = self.definitions.get(condition), self.ranges
        if source is None:
            return condition
        if source.op is (Op.AND if truth else Op.OR):
            return self.compute(source.op, *(self._unmasked(part, truth) for part in source.operands))
        if source.op is not (Op.LT if truth else Op.LE):
            return condition
        index, limit = source.operands if truth else source.operands[::-1]
        if type(index) is not Value or ranges.queries.get(index, (None,))[0] is not QueryOp.GLOBAL_ID:
            return condition
        bound = ranges.exact(limit)
        if polynomials.leading(bound) >= GROUP:
            return condition
        zone = self.zones.find(subtract(bound, ranges.exact(index), -1))
        if not zone:
            return condition
        if truth:
            return self.zones.less(index, limit, zone, True)
        return self.zones.less(limit, self.compute(Op.ADD, index, integer(1), exact=True), zone, False)

    def branch(self, statement: nodes.If) -> bool:
        if statement in self._guards:
            # Use a new value, since what a zone settles holds only on this path.
            renamed = Value(Type.BOOL)
            self.bind(renamed, self._unmasked(self.value(statement.condition), self._guards[statement]))
            statement = nodes.If(statement.position, renamed, statement.then, statement.otherwise)
        return super().branch(statement)

    def require(self, condition: Operand, report: nodes.Report | None) -> bool:
        is_mask = report is None and self.position is None
        if report is None and not is_mask and self.zones.all and self._tuning.masks_cost:
            condition = self._unmasked(condition, True)
        wanted = report is not None or (is_mask and self._tuning.masks_cost)
        goals = self.ranges.goals(condition) if wanted and type(condition) is Value else None
        if goals is not None and self.ranges.prove(*goals):
            for goal in goals:
                self.ranges.learn(goal)
            return True
        if is_mask and goals and self.definitions[condition].op is Op.LT:
            left, right = self.definitions[condition].operands
            condition = self.zones.less(left, right, self.zones.find(*goals), True)
        return super().require(condition, report)

    def locate(self, index: Operand, extent: Operand, report: nodes.Report | None) -> Operand | None:
        return lower_index(self.zones, index, extent, report, branch_free=self._tuning.defers_failures)

    def operate(self, op: Op | Builtin, operands: tuple[Operand, ...], kind: Type, exact: bool) -> Operand:
        first, last = operands[0], operands[-1]
        if op is Op.FLOOR_DIV or op is Op.FLOOR_MOD:
            return arithmetic.lower_division(self.zones, op, first, last)
        if op in _FITTING:
            return arithmetic.lower_fits(self.zones, _FITTING[op], first, last, self._innermost)
        if first.type is not Type.I64:
            pass
        elif (op is Op.ADD or op is Op.SUB) and not exact and type(last) is Constant:
            step = int(last.value) if op is Op.ADD else -int(last.value)
            low, high = self.ranges.span(first)
            exact = kind.lowest <= low + step and high + step <= kind.highest
        elif (op is Op.CONVERT and kind.is_float) or (op in OPPOSITE and self._tuning.narrows):
            operands = narrowing.operands(self, operands)
        elif op is Op.MUL and exact and (stride := narrowing.short_stride(self.ranges, first, last)):
            return self.compute(op, first, stride, exact=True)
        return self.write(op, operands, kind, exact)
