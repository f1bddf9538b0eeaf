"""Bounds on integers along one path, and the search for a proof that a polynomial is not negative.

The unknowns, called atoms, are unbounded integers, so overflow plays no part here. A proof repeatedly
replaces the highest atom by one of its bounds (Fourier-Motzkin elimination), until what remains is evidently
not negative or can become a precondition.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.polynomials import ONE, Polynomial
from cl_compiler._analysis.scope import Scope

# Atoms below GROUP are the same for a whole launch, and those below ITEM for a whole group. From DATA up
# they are the values of the IR, in the order of their definitions.
GROUP = 1 << 40
ITEM = 2 << 40
DATA = 3 << 40

Bound: TypeAlias = tuple[Polynomial, Polynomial]
"""A positive scale and a limit, both in lower atoms: `scale * atom` is at least or at most the limit."""
Case: TypeAlias = Callable[[], Polynomial]
"""Adds the facts of one way in which an atom gets its value, and gives that value."""
Accept: TypeAlias = Callable[[Polynomial], bool]
Proof: TypeAlias = list[Polynomial] | None
"""The goals that remain to be tested at run time for a proof to hold, or None if there is no proof."""

_STEPS = 48
"""The most search steps for one proof, which keeps compile time linear."""
_CONSEQUENCES = 2
_OLDEST, _NEWEST = 3, 3
"""How many bounds an atom keeps on each side."""


class Atom(NamedTuple):
    """What is known of one atom."""

    low: int
    high: int
    lowers: tuple[Bound, ...] = ()
    uppers: tuple[Bound, ...] = ()
    cases: tuple[Case, ...] = ()


def _with(bounds: tuple[Bound, ...], bound: Bound) -> tuple[Bound, ...]:
    if bound in bounds:
        return bounds
    if len(bounds) == _OLDEST + _NEWEST:
        bounds = bounds[:_OLDEST] + bounds[_OLDEST + 1 :]
    return (*bounds, bound)


class Facts:
    """Bounds on atoms, which `scope` forgets when a path ends."""

    def __init__(self) -> None:
        self.scope: Scope[Any, Any] = Scope()
        """The Atom of each number. Subclasses keep other entries here too."""
        self._steps = 0
        self._searches = 0

    def interval(self, polynomial: Polynomial) -> tuple[int, int]:
        """Inclusive limits of a polynomial."""
        scope = self.scope
        low = high = 0
        for monomial, coefficient in polynomial.items():
            least = most = coefficient
            for atom in monomial:
                known = scope[atom]
                if least == most:
                    least, most = least * known[0], least * known[1]
                    if least > most:
                        least, most = most, least
                else:
                    corners = least * known[0], least * known[1], most * known[0], most * known[1]
                    least, most = min(corners), max(corners)
            low += least
            high += most
        return low, high

    def learn(self, fact: Polynomial, depth: int = _CONSEQUENCES) -> None:
        """Record that a polynomial is not negative."""
        atom = polynomials.leading(fact)
        if not atom:
            return
        factor, rest = polynomials.split(fact, atom)
        if polynomials.is_constant(factor):
            scale = factor[()]
            limit = rest if scale < 0 else polynomials.subtract({}, rest)
            self.limit(atom, scale < 0, limit, ONE if abs(scale) == 1 else {(): abs(scale)})
            if depth and polynomials.leading(rest) >= GROUP:
                # `i < s` also bounds `i` by what bounds `s`, which a proof about `i + s` needs.
                known = self.scope[atom]
                bounds = known.lowers if scale < 0 else known.uppers
                others = [other for unit, other in bounds[-2:] if unit is ONE]
                for other in (polynomials.constant(known.low if scale < 0 else known.high), *others):
                    self.learn(polynomials.add(rest, other, scale), depth - 1)

    def limit(self, atom: int, upper: bool, limit: Polynomial, scale: Polynomial = ONE) -> None:
        """Record that `scale * atom` is at most, or at least, a limit. The scale must be positive."""
        low, high, lowers, uppers, cases = self.scope[atom]
        plain = polynomials.is_constant(scale)
        if plain:
            least, most = self.interval(limit)
            # An empty interval means a path that is never taken, where any interval is right.
            if upper:
                high = max(low, min(high, most // scale[()]))
            else:
                low = min(high, max(low, -(-least // scale[()])))
        if not plain or not polynomials.is_constant(limit):
            if upper:
                uppers = _with(uppers, (scale, limit))
            else:
                lowers = _with(lowers, (scale, limit))
        self.scope.put(atom, Atom(low, high, lowers, uppers, cases))

    def search(self, goal: Polynomial, frontier: int, accept: Accept) -> Proof:
        """Prove `goal >= 0`. A subgoal with only atoms below `frontier` may stay open, if `accept` agrees."""
        if not self._searches:
            self._steps = _STEPS
        self._searches += 1
        proof = self._search(goal, frontier, accept)
        self._searches -= 1
        return proof

    def _search(self, goal: Polynomial, frontier: int, accept: Accept) -> Proof:
        low, high = self.interval(goal)
        if low >= 0:
            return []
        if high < 0 or self._steps <= 0:
            return None
        self._steps -= 1
        atom = max(goal)[0]
        known: Atom = self.scope[atom]
        best: Proof = None
        if atom < frontier and accept(goal):
            best, frontier = [goal], 0  # From here on, only a proof that assumes nothing is better.
        if atom < GROUP and not (known.lowers or known.uppers):
            return best

        factor, rest = polynomials.split(goal, atom)
        rising = factor.get((), 0) > 0
        signs: Proof = []
        if not polynomials.is_constant(factor):
            rising = (signs := self._search(factor, frontier, accept)) is not None
            if not rising:
                signs = self._search(polynomials.subtract({}, factor), frontier, accept)
        if signs is None:
            return best

        extreme = ONE, polynomials.constant(known.low if rising else known.high)
        for scale, limit in (*reversed(known.lowers if rising else known.uppers), extreme):
            product = polynomials.multiply(factor, limit)
            if scale is ONE:
                weaker = polynomials.add(rest, product)
            else:  # Among integers, `goal >= 0` is `scale * (goal + 1) > 0`.
                scaled = polynomials.multiply(scale, polynomials.shift(rest, 1))
                weaker = polynomials.add(product, scaled, 1, -1)
            proof = self._search(weaker, frontier, accept)
            if proof is not None and (best is None or not (proof or signs)):
                best, frontier = signs + proof, 0
                if not best:
                    break
        if best is None and known.cases:
            return self._each_case(known.cases, factor, rest, frontier, accept)
        return best

    def _each_case(
        self, cases: tuple[Case, ...], factor: Polynomial, rest: Polynomial, frontier: int, accept: Accept
    ) -> Proof:
        whole: list[Polynomial] = []
        for case in cases:
            mark = self.scope.mark()
            goal = polynomials.add(rest, polynomials.multiply(factor, case()))
            proof = self._search(goal, frontier, accept)
            self.scope.undo(mark)
            if proof is None:
                return None
            whole += proof
        return whole
