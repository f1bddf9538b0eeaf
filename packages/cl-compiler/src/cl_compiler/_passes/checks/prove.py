"""Lower Index and floor division, and drop checks, with as little left to do as can be proven.

A proof may rely on preconditions of the launch. Where those are not enough, it may rely on a test before a
loop or at the start of a group. That region is then written twice, with and without the checks.
"""

from __future__ import annotations

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.facts import DATA, GROUP, ITEM
from cl_compiler._analysis.polynomials import Polynomial, constant, shift, subtract
from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import FALSE, TRUE, integer
from cl_compiler._ir.operations import FITS, Builtin, Op, QueryOp
from cl_compiler._ir.rewrite import unsigned
from cl_compiler._ir.types import Constant, Operand, Type, Value, Variable, next_serial
from cl_compiler._passes.checks import arithmetic
from cl_compiler._passes.checks.narrowing import Narrower
from cl_compiler._passes.checks.regions import Region, add_tests, is_plausible
from cl_compiler._passes.checks.versions import write_versions
from cl_compiler._passes.simplify.simplifier import Simplifier
from cl_compiler._passes.simplify.tracking import Guess
from cl_compiler._passes.tuning import Tuning

_GUESSING_ROUNDS = 2
_TALLEST_REGION = 3
"""The deepest nest of loops that is written twice."""
_FITTING: dict[Op | Builtin, Op] = {check: op for op, check in FITS.items()}
_TESTED_LIMIT = 1 << 61
"""What a test before a loop holds its results to, which leaves the test itself room to be computed."""


def prove(body: nodes.Body, rank: int, preconditions: Preconditions, tuning: Tuning) -> nodes.Body:
    """Rewrite one function without Index, floor division and FITS. The rank is 0 for a helper."""
    refuted: set[Guess] = set()
    assumed, missed = len(preconditions.required), len(preconditions.unmet)
    for attempt in range(_GUESSING_ROUNDS + 1):
        del preconditions.required[assumed:], preconditions.unmet[missed:]
        count = len(refuted)
        prover = _Prover(body, rank, preconditions, tuning, refuted if attempt < _GUESSING_ROUNDS else None)
        prover.run(prover.opened(body))
        if len(refuted) == count:
            break
    regions = [region for region in prover.regions if region.settled]
    return write_versions(prover.body, bool(rank), regions, preconditions) if regions else prover.body


def _guards(body: nodes.Body) -> list[tuple[nodes.If, bool]]:
    """The branches that keep some items from all the rest of a kernel, and their truth for the others."""
    found = [
        (step, False)
        for step in body
        if type(step) is nodes.If and not step.otherwise and list(map(type, step.then)) == [nodes.Return]
    ]
    if body and type(last := body[-1]) is nodes.If and not last.otherwise:
        found += [(last, True), *_guards(last.then)]
    return found


class _Prover(Narrower):
    def __init__(
        self,
        body: nodes.Body,
        rank: int,
        preconditions: Preconditions,
        tuning: Tuning,
        refuted: set[Guess] | None,
    ) -> None:
        super().__init__(body, bool(rank), preconditions, tuning, refuted)
        self._rank = rank
        self._open: list[Region] = []
        if rank and tuning.group_tests and not self.survey.has_barriers:
            self._open.append(Region(None, ITEM))
        self.regions = list(self._open)
        self._settled: set[Operand] = set()
        self._innermost = False
        self._guards = dict(_guards(self.opened(body)) if self.regions and tuning.masks_cost else ())

    # Regions.

    def round(self, original: nodes.Loop | nodes.For, copy: nodes.Loop | nodes.For, body: nodes.Body) -> None:
        # Items that took different versions of a loop would not meet at its barriers.
        eligible = original not in self.survey.collective and self.survey.heights[original] <= _TALLEST_REGION
        if eligible:
            start = copy.counter.serial if isinstance(copy, nodes.For) else next_serial()
            self._open.append(Region(copy, DATA + start))
            self.regions.append(self._open[-1])
        outer, self._innermost = self._innermost, self.survey.heights[original] == 1
        super().round(original, copy, body)
        self._innermost = outer
        if eligible:
            self._open.pop()

    def _region(self, *goals: Polynomial) -> Region | None:
        """The outermost region whose tests can be made to imply goals."""
        ranges = self.ranges
        for region in self._open:
            mark = ranges.scope.mark()
            if region.loop is None:
                ranges.enter_group(self._rank)
            found = add_tests(region, ranges, list(goals))
            ranges.scope.undo(mark)
            if found:
                return region
        return None

    def _less(self, left: Operand, right: Operand, region: Region | None, truth: bool) -> Operand:
        """A comparison whose truth a region settles.

        That rests on the facts of this path, so the value must be one that no earlier statement uses.
        """
        if region is None:
            return self.compute(Op.LT, left, right)
        result = Simplifier.operate(self, Op.LT, (left, right), Type.BOOL, False)
        region.settled[result] = truth
        self._settled.add(result)
        return result

    def is_cheap(self, body: nodes.Body, also: tuple[type[nodes.Statement], ...]) -> bool:
        return super().is_cheap(body, also) and not any(
            type(step) is nodes.Compute and step.result in self._settled for step in body
        )

    # Checks.

    def _unmasked(self, condition: Operand, truth: bool) -> Operand:
        """A kernel's own test for padding, with each `id < limit` in it left to a test of the group."""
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
        region = polynomials.leading(bound) < GROUP and self._region(subtract(bound, ranges.exact(index), -1))
        if not region:
            return condition
        if truth:
            return self._less(index, limit, region, True)
        return self._less(limit, self.compute(Op.ADD, index, integer(1), exact=True), region, False)

    def branch(self, statement: nodes.If) -> bool:
        if statement in self._guards:
            # A new name, since what a region settles holds on this path alone.
            renamed = Value(Type.BOOL)
            self.bind(renamed, self._unmasked(self.value(statement.condition), self._guards[statement]))
            statement = nodes.If(statement.position, renamed, statement.then, statement.otherwise)
        return super().branch(statement)

    def require(self, condition: Operand, report: nodes.Report | None) -> bool:
        is_mask = report is None and self.position is None
        if report is None and not is_mask and self.regions and self.tuning.masks_cost:
            condition = self._unmasked(condition, True)
        wanted = report is not None or (is_mask and self.tuning.masks_cost)
        goals = self.ranges.goals(condition) if wanted and type(condition) is Value else None
        if goals is not None and self.ranges.prove(*goals):
            for goal in goals:
                self.ranges.learn(goal)
            return True
        if is_mask and goals and self.definitions[condition].op is Op.LT:
            left, right = self.definitions[condition].operands
            condition = self._less(left, right, self._region(*goals), True)
        return super().require(condition, report)

    def locate(self, index: Operand, extent: Operand, report: nodes.Report | None) -> Operand | None:
        ranges = self.ranges
        place, size = ranges.form(index), ranges.exact(extent)
        room = subtract(size, place, -1)
        if polynomials.leading(place) < GROUP:  # Wrapping costs nothing, so one kernel serves both signs.
            natural: list[Polynomial] | None = [] if ranges.is_certain(place) else None
        else:
            natural = ranges.attempt(place)
        below = ranges.attempt(room)
        if natural is not None and below is not None:
            ranges.adopt(natural + below)
            return index

        fits = ranges.fits(place, Type.I64)
        wraps = not (fits and ranges.adopt(natural))
        reach = None if below is None else ranges.attempt(polynomials.add(place, size))
        checked = report is not None and not ranges.adopt(
            None if below is None or reach is None else below + reach
        )
        if checked and below is None:
            self._note_miss(room)
        region = None
        if (checked or (wraps and polynomials.leading(place) >= GROUP)) and not isinstance(index, Constant):
            region = self._region(*([place] if wraps else []), *([room] if checked or not fits else []))

        result = index
        from_data = region is None and polynomials.leading(place) >= DATA
        if wraps and checked and from_data and not self.tuning.defers_failures:
            result = self._wrap_rarely(index, extent, report)
        else:
            if wraps:
                addend = self.compute(
                    Op.SELECT, self._less(index, integer(0), region, False), extent, integer(0)
                )
                result = self.compute(Op.ADD, index, addend, exact=True)
            if checked and not self._check(self._inside(result, extent, region), report):
                return None
        if checked and fits:
            ranges.learn(room)
            ranges.learn(polynomials.add(place, size))
        return result

    def _inside(self, index: Operand, extent: Operand, region: Region | None = None) -> Operand:
        """Whether `0 <= index < extent`, in one comparison."""
        left, right = (self.compute(Op.CONVERT, operand, type=Type.U64) for operand in (index, extent))
        return self._less(left, right, region, True)

    def _check(self, condition: Operand, report: nodes.Report | None) -> bool:
        if condition != TRUE:
            self.emit(nodes.Require(self.position, condition, self.report(report)))
        return condition != FALSE

    def _wrap_rarely(self, index: Operand, extent: Operand, report: nodes.Report | None) -> Operand:
        """Locate an index from data. It is seldom negative, so the usual path is one comparison."""
        variable, mark = Variable(Type.I64, "index"), self.mark()
        self.assign(variable, index)
        with self.when(self.compute(Op.NOT, self._inside(index, extent))):
            wrapped = self.compute(Op.ADD, index, extent)
            if self._check(self._inside(wrapped, extent), report):
                self.assign(variable, wrapped)
        self.undo(mark)
        return self.read(variable)

    def _note_miss(self, goal: Polynomial) -> None:
        """Remember the precondition that the launch at hand has denied a proof."""
        preconditions = self.ranges.preconditions
        proof = self.ranges.search(
            goal, GROUP, lambda rest: is_plausible(rest) and preconditions.evaluate(rest) is not None
        )
        preconditions.unmet += (rest for rest in proof or () if (preconditions.evaluate(rest) or 0) < 0)

    # Arithmetic.

    def operate(self, op: Op | Builtin, operands: tuple[Operand, ...], kind: Type, exact: bool) -> Operand:
        if op is Op.FLOOR_DIV or op is Op.FLOOR_MOD:
            return self._divide(op, *operands)
        if op in _FITTING:
            return self._fits(_FITTING[op], *operands)
        if (
            (op is Op.ADD or op is Op.SUB)
            and kind is Type.I64
            and not exact
            and type(operands[1]) is Constant
        ):
            step = int(operands[1].value) if op is Op.ADD else -int(operands[1].value)
            low, high = self.ranges.span(operands[0])
            exact = kind.lowest <= low + step and high + step <= kind.highest
        return super().operate(op, operands, kind, exact)

    def _fits(self, op: Op, left: Operand, right: Operand) -> Operand:
        """Whether a sum, difference or product stays within 64 bits."""
        ranges = self.ranges
        one, other = ranges.form(left), ranges.form(right)
        if op is Op.MUL:
            result = polynomials.multiply(one, other)
        else:
            result = polynomials.add(one, other, 1 if op is Op.ADD else -1)

        def within(low: int, high: int) -> list[Polynomial]:
            # A form is the value itself only if it fits, so the operands need proofs too.
            unsettled = [each for each in (result, one, other) if not ranges.is_within(each, Type.I64)]
            return [
                goal for each in unsettled for goal in (shift(each, -low), subtract(constant(high), each))
            ]

        if ranges.prove(*within(Type.I64.lowest, Type.I64.highest)):
            return TRUE
        smaller, larger = arithmetic.fits_if_less(self, op, left, right)
        region = None
        if self._innermost and polynomials.leading(result) >= DATA:
            region = self._region(*within(-_TESTED_LIMIT, _TESTED_LIMIT))
        return self._less(smaller, larger, region, True)

    def _divide(self, op: Op, dividend: Operand, divisor: Operand) -> Operand:
        ranges, kind = self.ranges, dividend.type
        known = int(divisor.value) if isinstance(divisor, Constant) else 0
        if known > 0 and known.bit_count() == 1:
            if op is Op.FLOOR_MOD:
                return self.compute(Op.AND, dividend, Constant(kind, known - 1))
            return self.compute(Op.SHR, dividend, Constant(kind, known.bit_length() - 1))
        top, bottom = ranges.exact(dividend), ranges.exact(divisor)
        serial = next_serial()
        result = self._wrap_once(dividend, divisor, top, bottom) if op is Op.FLOOR_MOD and not known else None
        if result is None and ranges.prove(top, shift(bottom, -1)):
            # Dividing 64-bit integers is a long routine on GPUs, and has no vector form on CPUs.
            limit = constant(Type.U32.highest)
            narrow = kind.bits == 64 and ranges.prove(subtract(limit, top), subtract(limit, bottom))
            working = Type.U32 if narrow else unsigned(kind)
            left, right = (self.compute(Op.CONVERT, operand, type=working) for operand in (dividend, divisor))
            result = self.compute(Op.DIV if op is Op.FLOOR_DIV else Op.REM, left, right)
            result = self.compute(Op.CONVERT, result, type=kind)
        if result is None:
            positive = ranges.is_certain(bottom) and ranges.prove(shift(bottom, -1))
            result = arithmetic.floor_divide(self, op, dividend, divisor, positive)
            if not positive:
                return result
        if type(result) is Value and result.serial > serial:
            ranges.mean(result, op, (dividend, divisor))
        return result

    def _wrap_once(
        self, dividend: Operand, divisor: Operand, top: Polynomial, bottom: Polynomial
    ) -> Operand | None:
        """The remainder with no division, for a periodic index such as `(i + 1) % n` or `(i - 1 + n) % n`."""
        ranges, kind = self.ranges, dividend.type
        if len(top) < 2 or not kind.is_signed or polynomials.leading(top) < GROUP:
            return None
        reduced = subtract(top, bottom)
        added = len(reduced) < len(top) and any(monomial and monomial not in reduced for monomial in top)
        place = reduced if added else top
        room = subtract(bottom, place, -1)
        goals = shift(bottom, -1), polynomials.add(place, bottom), polynomials.add(room, bottom)
        if not (ranges.fits(place, kind) and ranges.prove(*goals)):
            return None
        result = value = self.compute(Op.SUB, dividend, divisor) if added else dividend
        under, over = not ranges.prove(place), not ranges.prove(room)
        region = self._region(*[place] * under, *[room] * over) if under or over else None
        zero = Constant(kind, 0)
        if under:
            negative = self._less(value, zero, region, False)
            result = self.compute(Op.ADD, result, self.compute(Op.SELECT, negative, divisor, zero))
        if over:
            inside = self._less(value, divisor, region, True)
            result = self.compute(Op.SUB, result, self.compute(Op.SELECT, inside, zero, divisor))
        return result
