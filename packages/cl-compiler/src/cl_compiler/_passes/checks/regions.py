"""Conditions that a test on the device can settle for a whole group, or for a whole run of a loop."""

from __future__ import annotations

from dataclasses import dataclass, field

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.facts import GROUP, Proof
from cl_compiler._analysis.polynomials import Polynomial
from cl_compiler._analysis.ranges import Ranges
from cl_compiler._ir import nodes
from cl_compiler._ir.types import Operand, Type, Value

_HOPELESS = 1 << 24
"""A constant this large comes from the range of a type, and no real array meets it."""
_LIMITS = (1 << 48, 1 << 30, 1 << 19)
_MOST_TESTS = 64


@dataclass(eq=False, slots=True)
class Region:
    """A loop, or the whole kernel, that gets a second version for when its tests pass."""

    loop: nodes.Statement | None
    frontier: int
    """The atoms below this are known where the region starts."""
    tests: list[Polynomial] = field(default_factory=list)
    """Each passes if `>= 0`. Less its constant, it fits 64 bits where a settled condition is reached."""
    settled: dict[Operand, bool] = field(default_factory=dict)
    values: dict[int, Value] = field(default_factory=dict)


def is_plausible(goal: Polynomial) -> bool:
    """Whether a goal has a chance with arrays that exist."""
    return -_HOPELESS < goal.get((), 0) < 1 << 62


def comparison(test: Polynomial) -> tuple[Polynomial, bool, int]:
    """A test as the device makes it: some terms, whether their limit is an upper one, and that limit."""
    number = test.get((), 0)
    terms = polynomials.shift(test, -number)
    if max(terms.values()) < 0:
        return polynomials.subtract({}, terms), True, number
    return terms, False, -number


def add_tests(region: Region, ranges: Ranges, goals: list[Polynomial]) -> bool:
    """Make a region's tests imply that goals are `>= 0` on the present path, if they can."""

    def accept(goal: Polynomial) -> bool:
        refuted = polynomials.leading(goal) < GROUP and (ranges.preconditions.evaluate(goal) or 0) < 0
        if refuted or not is_plausible(goal) or (fences := _fences(ranges, goal)) is None:
            return False
        extra.extend(fences)
        return True

    extra: list[Polynomial] = []
    tests: list[Polynomial] = []
    for goal in goals:
        proof = ranges.search(goal, region.frontier, accept)
        if proof is None:
            return False
        tests += proof
    tests = polynomials.strongest(region.tests + tests + extra)
    if len(tests) > _MOST_TESTS:
        return False
    region.tests, region.values = tests, ranges.values
    return True


def _fences(ranges: Ranges, goal: Polynomial) -> Proof:
    """Tests of single atoms under which the device can work out a goal, less its constant, in 64 bits."""
    atoms, scope = polynomials.atoms(goal), ranges.scope
    if any(scope[atom].high > Type.I64.highest for atom in atoms):
        return None
    fences: list[Polynomial] = []
    terms = comparison(goal)[0]
    mark = scope.mark()
    for limit in (*_LIMITS, 0):
        low, high = ranges.interval(terms)
        fits = Type.I64.lowest <= low and high <= Type.I64.highest
        if fits or not limit:
            break
        for atom in atoms:
            for sign, extreme in ((1, -scope[atom].low), (-1, scope[atom].high)):
                if extreme > limit:
                    fences.append({(atom,): sign, (): limit})
                    ranges.learn(fences[-1])
    scope.undo(mark)
    return fences if fits else None
