"""Range analysis: express the IR's integers as polynomials with bounds, on demand.

Integers wrap, so a value's `form` equals it only modulo the size of its type. That is enough for an index: if
the form lies within the array it is the value, whatever overflowed on the way. Comparisons, divisions and
widening conversions need the `exact` polynomial, which is the form only if that provably fits the type.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.facts import DATA, GROUP, ITEM, Atom, Facts, Proof
from cl_compiler._analysis.polynomials import Polynomial, between, constant, shift, subtract
from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import HIGH_LEVEL, Builtin, LaunchSize, Op, QueryOp
from cl_compiler._ir.types import MAX_EXTENT, Constant, Operand, Parameter, Type, Value

_DEEPEST = 48
_MOST_TERMS = 12
_HIGHEST_DEGREE = 4
_MOST_CONDITIONS = 8
_IDS = {QueryOp.GROUP_ID: GROUP, QueryOp.LOCAL_ID: ITEM, QueryOp.GLOBAL_ID: ITEM + 3}
FIRST_ID = GROUP + 3
"""Plus the axis, the atom of the global id of a group's first item."""
ID_QUERIES = {first + axis: (op, axis) for op, first in _IDS.items() for axis in range(3)}


def _alone(atom: int) -> Polynomial:
    return {(atom,): 1}


class Ranges(Facts):
    """What is known on one path. Ask `RangeTracker.ranges` during a rewrite, or `Ranges.of` otherwise."""

    def __init__(
        self, preconditions: Preconditions, definitions: Mapping[Operand, nodes.Compute], horizon: int = 0
    ) -> None:
        super().__init__()
        self.preconditions = preconditions
        self.values: dict[int, Value] = {}
        """The value of each atom from DATA up."""
        self.queries: dict[Value, tuple[QueryOp, int]] = {}
        self._definitions = definitions
        self._horizon = horizon  # Nothing is known of values from before this serial.
        self._depth = 0

    @classmethod
    def of(cls, body: nodes.Body, preconditions: Preconditions) -> Ranges:
        """What holds anywhere in a finished body. `assume` adds the condition of a branch."""
        steps = walk.walk(body)
        plain = (step for step in steps if type(step) is nodes.Compute and step.op not in HIGH_LEVEL)
        ranges = cls(preconditions, {step.result: step for step in plain})
        ranges.queries = {step.result: (step.op, step.axis) for step in steps if type(step) is nodes.Query}
        return ranges

    # Proofs.

    def attempt(self, *goals: Polynomial) -> Proof:
        """The preconditions that would make every goal `>= 0`."""
        whole: list[Polynomial] = []
        for goal in goals:
            proof = self.search(goal, GROUP, self.preconditions.allows)
            if proof is None:
                return None
            whole += proof
        return whole

    def adopt(self, proof: Proof) -> bool:
        """Record the preconditions that a proof needs. Return whether there is a proof."""
        if proof:
            self.preconditions.require(proof)
        return proof is not None

    def prove(self, *goals: Polynomial) -> bool:
        """Try to prove that every goal is `>= 0`, adding preconditions if that takes any."""
        return self.adopt(self.attempt(*goals))

    def is_certain(self, goal: Polynomial) -> bool:
        """Whether a goal is `>= 0` with no further precondition."""
        return self.search(goal, 0, bool) is not None

    def is_within(self, polynomial: Polynomial, kind: Type) -> bool:
        """Whether interval arithmetic alone shows that a polynomial fits a type."""
        low, high = self.interval(polynomial)
        return kind.lowest <= low and high <= kind.highest

    def fits(self, polynomial: Polynomial, kind: Type) -> bool:
        """Prove that a polynomial lies within a type."""
        return self.is_within(polynomial, kind) or self.prove(*between(polynomial, kind.lowest, kind.highest))

    # Values.

    def form(self, operand: Operand) -> Polynomial:
        """A polynomial that is congruent to an integer or BOOL."""
        if isinstance(operand, Constant):
            return constant(int(operand.value))
        found: Polynomial | None = self.scope.get(operand)
        if found is None:
            self._depth += 1
            found = self._derive(operand)
            self._depth -= 1
            self.scope.put(operand, found)
        return found

    def exact(self, operand: Operand) -> Polynomial:
        """A polynomial that is equal to an integer or BOOL."""
        found = self.form(operand)
        if isinstance(operand, Constant) or self.fits(found, operand.type):
            return found
        found = _alone(self.atom(operand))
        self.scope.put(operand, found)
        return found

    def span(self, operand: Operand) -> tuple[int, int]:
        """Inclusive limits of a value, found with no search."""
        low, high = self.interval(self.form(operand))
        kind = operand.type
        return (low, high) if kind.lowest <= low and high <= kind.highest else (kind.lowest, kind.highest)

    def atom(self, value: Value) -> int:
        """The atom that stands for a value as an unknown of its own."""
        atom = DATA + value.serial
        self.values[atom] = value
        return self._declare(atom, value.type.lowest, value.type.highest)

    def confine(self, value: Value, low: int, high: int) -> None:
        """Record the limits of a value that has no definition."""
        atom = self.atom(value)
        self.limit(atom, False, constant(low))
        self.limit(atom, True, constant(high))

    def define_as(self, value: Value, op: Op, operands: tuple[Operand, ...]) -> None:
        """Record that a value, however it was computed, is the result of an operation on this path."""
        self.scope.put((value,), nodes.Compute(None, value, op, operands))

    def _declare(self, atom: int, low: int, high: int) -> int:
        if atom not in self.scope:
            self.scope.put(atom, Atom(low, high))
        return atom

    def size(self, op: QueryOp, axis: int) -> Polynomial:
        """The size or the number of the groups."""
        most = MAX_EXTENT if op is QueryOp.NUM_GROUPS else 1 << 20
        return _alone(self._declare(self.preconditions.atom(LaunchSize(op, axis)), 1, most))

    def _id(self, op: QueryOp, axis: int) -> Polynomial:
        atom = _IDS[op] + axis
        if atom not in self.scope:
            count = self.size(QueryOp.NUM_GROUPS if op is QueryOp.GROUP_ID else QueryOp.LOCAL_SIZE, axis)
            if op is QueryOp.GLOBAL_ID:
                count = polynomials.multiply(count, self.size(QueryOp.NUM_GROUPS, axis))
            self.limit(self._declare(atom, 0, 2 * MAX_EXTENT), True, shift(count, -1))
        return _alone(atom)

    def enter_group(self, rank: int) -> None:
        """Bound the global ids by those of their own group."""
        for axis in range(rank):
            atom = polynomials.leading(self._id(QueryOp.GLOBAL_ID, axis))
            first = _alone(self._declare(FIRST_ID + axis, 0, 2 * MAX_EXTENT))
            self.limit(atom, False, first)
            self.limit(atom, True, polynomials.add(first, self.size(QueryOp.LOCAL_SIZE, axis), 1, -1))

    def last_step(self, start: Polynomial, end: Polynomial, step: int) -> Polynomial:
        """The last value of a counter from `start` to `end` inclusive, or `end` if that is unknown."""
        distance = subtract(end, start) if step > 0 else subtract(start, end)
        if polynomials.is_constant(distance):
            return shift(start, distance.get((), 0) // abs(step) * step)
        if polynomials.leading(distance) >= GROUP:
            return end
        steps = self.preconditions.derive(Op.FLOOR_DIV, distance, constant(abs(step)))
        if steps is None or self.interval(distance)[1] > Type.I64.highest:
            return end
        self._declare(steps, Type.I64.lowest, Type.I64.highest)
        self.limit(steps, True, distance, constant(abs(step)))
        return polynomials.add(start, _alone(steps), step)

    def _derive(self, value: Value) -> Polynomial:
        kind = value.type
        if isinstance(value, Parameter):
            low, high = value.bounds or (kind.lowest, kind.highest)
            return _alone(self._declare(self.preconditions.atom(value), low, high))
        if value in self.queries:
            op, axis = self.queries[value]
            return self._id(op, axis) if op in _IDS else self.size(op, axis)
        source = self.scope.get((value,)) or self._definitions.get(value)
        found = None
        if source and kind.is_integer and value.serial >= self._horizon and self._depth < _DEEPEST:
            found = self._operation(value, source.op, source.operands)
        return _alone(self.atom(value)) if found is None else found

    def _operation(self, value: Value, op: Op | Builtin, operands: tuple[Operand, ...]) -> Polynomial | None:
        kind, first, last = value.type, operands[0], operands[-1]
        if first.type.is_float:
            return None
        if op is Op.ADD or op is Op.SUB:
            total = polynomials.add(self.form(first), self.form(last), 1 if op is Op.ADD else -1)
            return _manageable(total)
        if op is Op.MUL:
            return _manageable(polynomials.multiply(self.form(first), self.form(last)))
        if op is Op.NEG or op is Op.NOT:
            return subtract({}, self.form(first), -(op is Op.NOT))
        if op is Op.CONVERT:
            return self.form(first) if kind.bits <= first.type.bits else self.exact(first)
        if (op is Op.SHL or op is Op.SHR) and isinstance(last, Constant) and 0 <= last.value < kind.bits:
            power = constant(1 << int(last.value))
            if op is Op.SHL:
                return _manageable(polynomials.multiply(self.form(first), power))
            return self._divide(value, Op.FLOOR_DIV, self.exact(first), power)
        if op is Op.FLOOR_DIV or op is Op.FLOOR_MOD:  # Only defined here for a positive divisor.
            return self._divide(value, op, self.exact(first), self.exact(last))
        if op is Op.MIN or op is Op.MAX:
            return self._extreme(value, op, first, last)
        if op is Op.SELECT:
            return self._select(value, first, operands[1], last)
        if op is Op.AND or op is Op.OR or op is Op.XOR or op is Op.SHR:
            return self._bits(value, op, first, last)
        return None

    def _result(self, value: Value, op: Op, left: Polynomial, right: Polynomial, low: int, high: int) -> int:
        """The atom of an operation's result. It is a launch symbol if both operands depend only on those."""
        atom = None
        if value.type is not Type.U64 and max(polynomials.leading(left), polynomials.leading(right)) < GROUP:
            atom = self.preconditions.derive(op, left, right)
        atom = self._declare(atom, Type.I64.lowest, Type.I64.highest) if atom else self.atom(value)
        self.limit(atom, False, constant(max(low, value.type.lowest)))
        self.limit(atom, True, constant(min(high, value.type.highest)))
        return atom

    def _divide(self, value: Value, op: Op, dividend: Polynomial, divisor: Polynomial) -> Polynomial:
        (low, high), (least, most) = self.interval(dividend), self.interval(divisor)
        least, most = max(least, 1), max(most, 1)
        if op is Op.FLOOR_MOD:
            atom = self._result(value, op, dividend, divisor, 0, most - 1)
            self.limit(atom, True, shift(divisor, -1))
        else:
            quotients = low // least, low // most, high // least, high // most
            atom = self._result(value, op, dividend, divisor, min(quotients), max(quotients))
            self.limit(atom, True, dividend, divisor)
            self.limit(atom, False, subtract(dividend, divisor, 1), divisor)

        # A quotient and its remainder make up the dividend again, as in `k // n * n + k % n`.
        key = frozenset(dividend.items()), frozenset(divisor.items())
        pair = {**self.scope.get(key, {}), op: atom}
        self.scope.put(key, pair)
        if len(pair) == 2:
            quotient, remainder = pair[Op.FLOOR_DIV], pair[Op.FLOOR_MOD]
            for upper in (False, True):
                if remainder > quotient:
                    multiple = polynomials.multiply(divisor, _alone(quotient))
                    self.limit(remainder, upper, subtract(dividend, multiple))
                else:
                    self.limit(quotient, upper, subtract(dividend, _alone(remainder)), divisor)
        return _alone(atom)

    def _extreme(self, value: Value, op: Op, first: Operand, last: Operand) -> Polynomial:
        left, right = self.exact(first), self.exact(last)
        low, high = map(min if op is Op.MIN else max, self.interval(left), self.interval(right))
        atom = self._result(value, op, left, right, low, high)
        for side in (left, right):
            self.limit(atom, op is Op.MIN, side)
        if atom >= DATA:
            self.scope.put(atom, self.scope[atom]._replace(cases=(left.copy, right.copy)))
        return _alone(atom)

    def _select(self, value: Value, condition: Operand, yes: Operand, no: Operand) -> Polynomial:
        def case(truth: bool, operand: Operand) -> Polynomial:
            self.assume(condition, truth)
            return self.exact(operand)

        limits = *self.span(yes), *self.span(no)
        self.confine(value, min(limits), max(limits))
        atom = self.atom(value)
        cases = partial(case, True, yes), partial(case, False, no)
        self.scope.put(atom, self.scope[atom]._replace(cases=cases))
        return _alone(atom)

    def _bits(self, value: Value, op: Op, first: Operand, last: Operand) -> Polynomial | None:
        atom = self.atom(value)
        sides = [first] if op is Op.SHR else [first, last]
        natural = [side for side in sides if self.span(side)[0] >= 0]
        if op is Op.AND or op is Op.SHR:
            for side in natural:
                self.limit(atom, False, {})
                self.limit(atom, True, self.exact(side))
        elif len(natural) == 2:
            self.confine(value, 0, (1 << max(self.span(first)[1], self.span(last)[1]).bit_length()) - 1)
            self.limit(atom, True, polynomials.add(self.exact(first), self.exact(last)))
        return _alone(atom)

    # Conditions.

    def _comparisons(self, condition: Operand, truth: bool) -> tuple[list[tuple[Op, Polynomial]], bool]:
        """The comparisons with zero that a condition's truth implies, and whether they imply it in turn."""
        found: list[tuple[Op, Polynomial]] = []
        pending, complete = [(condition, truth)], True
        for _ in range(4 * _MOST_CONDITIONS):
            if not pending or len(found) == _MOST_CONDITIONS:
                break
            part, truth = pending.pop()
            source = self._definitions.get(part)
            if source is None or source.result.serial < self._horizon:
                complete = False
            elif source.op is Op.NOT:
                pending.append((source.operands[0], not truth))
            elif source.op is (Op.AND if truth else Op.OR):
                pending += ((operand, truth) for operand in reversed(source.operands))
            elif source.op in (Op.LT, Op.LE, Op.EQ, Op.NE) and source.operands[0].type.is_integer:
                left, right = map(self.exact, source.operands)
                if source.op is Op.EQ or source.op is Op.NE:
                    found.append((Op.EQ if (source.op is Op.EQ) == truth else Op.NE, subtract(left, right)))
                elif truth:
                    found.append((Op.LE, subtract(right, left, -(source.op is Op.LT))))
                else:
                    found.append((Op.LE, subtract(left, right, -(source.op is Op.LE))))
            else:
                complete = False
        return found, complete and not pending

    def assume(self, condition: Operand, truth: bool) -> None:
        """Learn what follows from the truth of a condition."""
        for op, difference in self._comparisons(condition, truth)[0]:
            opposite = subtract({}, difference)
            if op is not Op.NE:
                self.learn(difference)
                if op is Op.EQ:
                    self.learn(opposite)
                continue
            # A value that is not at the end of its range, as in `i != n - 1`, is strictly inside it.
            show = self.prove if polynomials.leading(difference) >= GROUP else self.is_certain
            for test in (self.is_certain, show):
                if side := next((side for side in (difference, opposite) if test(side)), None):
                    self.learn(shift(side, -1))
                    break

    def goals(self, condition: Operand) -> list[Polynomial] | None:
        """Goals that would imply a condition."""
        source = self._definitions.get(condition)
        if source and source.op is Op.OR and source.result.serial >= self._horizon:
            for side in source.operands:
                goals = self._conjuncts(side)
                if goals is not None and self.attempt(*goals) is not None:
                    return goals
        return self._conjuncts(condition)

    def _conjuncts(self, condition: Operand) -> list[Polynomial] | None:
        comparisons, complete = self._comparisons(condition, True)
        if not complete:
            return None
        goals: list[Polynomial] = []
        for op, difference in comparisons:
            opposite = subtract({}, difference)
            if op is Op.NE:
                value = self.preconditions.evaluate(difference)
                negative = self.interval(difference)[1] < 0 or (value is not None and value < 0)
                goals.append(shift(opposite if negative else difference, -1))
            else:
                goals += (difference, opposite) if op is Op.EQ else (difference,)
        return goals


def _manageable(polynomial: Polynomial) -> Polynomial | None:
    if len(polynomial) > _MOST_TERMS:
        return None
    for monomial, coefficient in polynomial.items():
        if len(monomial) > _HIGHEST_DEGREE or coefficient.bit_length() > 64:
            return None
    return polynomial
