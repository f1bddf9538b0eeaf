"""Proofs of inequalities between polynomials, from loop bounds and branch conditions.

To prove `p >= 0`, the innermost variable of `p` is replaced by whichever of its bounds makes `p` least, until
only the region's inputs are left. What remains is true for any inputs, or else it becomes a precondition if
the call being compiled meets it. The host tests preconditions at each call.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cl_array._jit.ir.expressions import (
    COMPARISONS,
    ONE,
    ZERO,
    Call,
    Const,
    Expr,
    Var,
    call,
    compare,
    is_fixed,
    magnitude,
    negated,
    quotient,
    sampled,
    select,
    split,
    substitute,
    terms,
    within,
    wrap,
)
from cl_array._jit.ir.kinds import BOOL, INT

_STEPS = 300
_OPPOSITE = dict(
    zip(
        COMPARISONS,
        (operator.ge, operator.gt, operator.le, operator.lt, operator.ne, operator.eq),
        strict=True,
    )
)

_Bound = tuple[Expr, int]
"""A numerator and a positive denominator."""


@dataclass
class Preconditions:
    """Conditions on a region's inputs."""

    enabled: bool = True
    assumed: dict[Expr, None] = field(default_factory=dict)
    denied: dict[Expr, None] = field(default_factory=dict)
    """Those that would have helped, but are false for the call being compiled."""

    def unchanged(self) -> list[Expr]:
        """The conditions under which the proofs that failed would fail again."""
        return list(map(negated, self.denied))


def _rank(atom: Expr) -> tuple[int, int]:
    return max((each.serial for each in atom.variables if each.sample is None), default=-1), atom.serial


def _atoms(value: Expr) -> list[Expr]:
    return [atom for monomial in terms(value) for atom in monomial]


def _never_negative(value: Expr) -> bool:
    return all(
        coefficient >= 0 and all(type(atom) is Var and atom.is_extent for atom in monomial)
        for monomial, coefficient in terms(value).items()
    )


def at_least_zero(value: Expr) -> Expr:
    """`max(value, 0)`."""
    return value if _never_negative(value) else call(max, INT, value, ZERO)


class Facts:
    """What is known at one place in a region. Immutable, apart from the preconditions that all share."""

    def __init__(self, preconditions: Preconditions) -> None:
        self.preconditions = preconditions
        self._bounds: dict[tuple[Expr, bool], tuple[_Bound, ...]] = {}
        """For an atom, its lower (True) or upper (False) bounds."""
        self._nonzero: frozenset[Expr] = frozenset()
        self._steps = 0

    def _copy(self) -> Facts:
        facts = Facts(self.preconditions)
        facts._bounds, facts._nonzero = dict(self._bounds), self._nonzero
        return facts

    def _add(self, value: Expr) -> None:
        """Record `value >= 0` as a bound of its innermost atom."""
        if atoms := _atoms(value):
            atom = max(atoms, key=_rank)
            factor, rest = split(value, atom)
            if type(factor) is Const:
                key = atom, factor.head > 0
                bound = (-rest, factor.head) if factor.head > 0 else (rest, -factor.head)
                if bound not in (known := self._bounds.get(key, ())):
                    self._bounds[key] = (bound, *known)

    def given(self, condition: Expr, truth: bool = True) -> Facts:
        """The facts where a condition is known to be true, or false."""
        facts = self._copy()
        facts._learn(condition, truth)
        return facts

    def _learn(self, condition: Expr, truth: bool) -> None:
        if type(condition) is not Call or condition.kind != BOOL:
            return
        function, operands = condition.head, condition.operands
        if function is operator.not_:
            self._learn(operands[0], not truth)
        elif function is (operator.and_ if truth else operator.or_):
            for each in operands:
                self._learn(each, truth)
        elif function in COMPARISONS and all(each.kind == INT for each in operands):
            function = function if truth else _OPPOSITE[function]
            difference = operands[0] - operands[1]
            if function is operator.ne:
                self._nonzero |= {difference, -difference}
            if function in (operator.gt, operator.ge, operator.eq):
                self._add(difference - int(function is operator.gt))
            if function in (operator.lt, operator.le, operator.eq):
                self._add(-difference - int(function is operator.lt))

    def inside(
        self, counter: Var, start: Expr, stop: Expr, step: Expr = ONE, ascending: bool = True
    ) -> Facts:
        """The facts in the body of a loop."""
        facts, sign = self._copy(), 1 if ascending else -1
        span = (stop - start) * sign - 1
        facts._add(span)
        facts._add((stop - counter) * sign - 1)
        if step * sign is not ONE:
            facts._add((start + step * quotient(span, step * sign) - counter) * sign)
        facts._add((counter - start) * sign)
        return facts

    def holds(self, *values: Expr) -> bool:
        """Whether every value is provably at least zero. Records the preconditions that this takes."""
        needed: list[Expr] = []
        for value in values:
            self._steps = _STEPS
            found = self._prove(value)
            if found is None:
                return False
            needed += found
        self.preconditions.assumed.update((compare(operator.ge, each, 0), None) for each in needed)
        return True

    def always(self, value: Expr) -> bool:
        """Whether a value is at least zero with no precondition."""
        enabled, self.preconditions.enabled = self.preconditions.enabled, False
        try:
            return self.holds(value)
        finally:
            self.preconditions.enabled = enabled

    def differs(self, value: Expr) -> bool:
        """Whether a value is provably not zero."""
        return value in self._nonzero or self.holds(value - 1) or self.holds(-value - 1)

    def equal(self, one: Expr, other: Expr) -> bool:
        """Whether two integers are provably equal."""
        if one is other:
            return True
        if type(one - other) is Const:
            return False
        if self.holds(one - other, other - one):
            return True
        # They may be one formula of extents that are equal in this call, as the clipped slices of two arrays.
        extents = [each for each in one.variables ^ other.variables if each.sample is not None]
        first: dict[int, Var] = {}
        same = {
            each: first.setdefault(each.sample, each)
            for each in sorted(extents, key=_rank)
            if each.is_extent and each.kind == INT
        }
        if substitute(one, same) is not substitute(other, same):
            return False
        return all(self.holds(each - chosen, chosen - each) for each, chosen in same.items())

    def assume(self, condition: Expr) -> bool | None:
        """Make the present truth of a condition on the inputs a precondition, and give it."""
        if not is_fixed(condition) or (truth := sampled(condition)) is None:
            return None
        self.preconditions.assumed[condition if truth else call(operator.not_, BOOL, condition)] = None
        return bool(truth)

    def least(self, one: Expr, other: Expr) -> Expr:
        """The smaller of two integers."""
        if self.holds(other - one):
            return one
        return other if self.holds(one - other) else call(min, INT, one, other)

    def greatest(self, one: Expr, other: Expr) -> Expr:
        """The larger of two integers."""
        if self.holds(one - other):
            return one
        return other if self.holds(other - one) else call(max, INT, one, other)

    def _prove(self, value: Expr) -> list[Expr] | None:
        """The preconditions under which `value >= 0`."""
        if _never_negative(value):
            return []
        self._steps -= 1
        if type(value) is Const or self._steps < 0:
            return None
        atom = max(_atoms(value), key=_rank)
        if is_fixed(value) and self.preconditions.enabled:
            if (found := sampled(value)) is not None and found >= 0:
                return [value]
            if found is not None:
                self.preconditions.denied[compare(operator.ge, value, 0)] = None
        factor, rest = split(value, atom)
        for lower in (True, False):
            if (needed := self._prove(factor if lower else -factor)) is None:
                continue
            for cases, conditions in self._bounds_of(atom, lower):
                goals = [factor * numerator + rest * denominator for numerator, denominator in cases]
                # Every value is an integer, so a goal that was multiplied has slack.
                goals = [
                    goal + (denominator - 1) for goal, (_, denominator) in zip(goals, cases, strict=True)
                ]
                if (more := self._prove_all([*conditions, *map(_reduced, goals)])) is not None:
                    return needed + more
            break
        return None

    def _prove_all(self, values: Sequence[Expr]) -> list[Expr] | None:
        needed: list[Expr] = []
        for value in values:
            if (found := self._prove(value)) is None:
                return None
            needed += found
        return needed

    def _bounds_of(self, atom: Expr, lower: bool) -> Iterator[tuple[list[_Bound], list[Expr]]]:
        """Ways to bound an atom: bounds of which at least one holds, if some values are at least zero."""
        for bound in self._bounds.get((atom, lower), ()):
            yield [bound], []
        function, operands = (atom.head, atom.operands) if type(atom) is Call else (None, ())
        if function is min or function is max or function is select:
            if function is select or lower == (function is min):
                yield [(each, 1) for each in operands[-2:]], []
            else:
                yield from (([(each, 1)], []) for each in operands)
        elif function is operator.mod or function is wrap:
            yield [(ZERO if lower else operands[1] - 1, 1)], [] if function is wrap else [operands[1] - 1]
        elif function is operator.floordiv:
            dividend, divisor = operands
            if type(divisor) is Const and divisor.head > 0:
                yield [(dividend - divisor + 1 if lower else dividend, divisor.head)], []
            else:
                yield [(ZERO if lower else dividend, 1)], [dividend, divisor - 1]
        elif function is operator.and_:
            yield from (([(ZERO if lower else each, 1)], [each]) for each in operands)
        elif function is within:
            yield [(operands[0], 1)], []
        elif function is operator.rshift:
            yield [(ZERO if lower else operands[0], 1)], [operands[0]]
        elif lower and (function is abs or (type(atom) is Var and atom.is_extent)):
            yield [(ZERO, 1)], []
        elif len(operands) == 1 and operands[0].kind.dtype.kind in "ub" and magnitude(atom) < 1 << 32:
            yield [(ZERO if lower else ZERO + magnitude(atom), 1)], []


def _reduced(value: Expr) -> Expr:
    """An equivalent of `value >= 0` with the smallest coefficients."""
    divisor = math.gcd(*[coefficient for monomial, coefficient in terms(value).items() if monomial])
    return quotient(value, divisor) if divisor > 1 else value
