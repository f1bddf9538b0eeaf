"""Zones: a loop or a whole work-group, for which one test at its start can replace the checks inside."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.facts import DATA, GROUP, ITEM, Proof
from cl_compiler._analysis.polynomials import Polynomial
from cl_compiler._analysis.ranges import Ranges
from cl_compiler._ir import nodes
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Operand, Type, Value, next_serial
from cl_compiler._passes.simplify.tracking import RangeTracker

_HOPELESS = 1 << 24
"""A constant this large comes from the range of a type, and no real array meets it."""
_LIMITS = (1 << 48, 1 << 30, 1 << 19)
_MOST_TESTS = 64
_DEEPEST_NEST = 3
"""The deepest nest of loops that is written twice."""


@dataclass(eq=False, slots=True)
class Zone:
    """A loop, or the whole kernel, that gets a second version for when its tests pass."""

    loop: nodes.Statement | None
    frontier: int
    """The atoms below this are known where the zone starts."""
    tests: list[Polynomial] = field(default_factory=list)
    """Each passes if it is `>= 0`. Without its constant term, it fits 64 bits wherever it is relied on."""
    settled: dict[Operand, bool] = field(default_factory=dict)
    values: dict[int, Value] = field(default_factory=dict)


class Zones:
    """The zones of the function that `code` is writing. A nonzero rank makes the whole kernel one."""

    def __init__(self, code: RangeTracker, rank: int) -> None:
        self.code = code
        self.all = [Zone(None, ITEM)] if rank else []
        self.settled: set[Operand] = set()
        self._rank = rank
        self._open = list(self.all)

    @contextmanager
    def in_loop(self, original: nodes.Loop | nodes.For, copy: nodes.Loop | nodes.For) -> Iterator[None]:
        """Make a loop a zone while its body is written."""
        survey, depth = self.code.survey, len(self._open)
        # Work-items that took different versions of a loop would not meet at its barriers.
        if original not in survey.collective and survey.heights[original] <= _DEEPEST_NEST:
            start = copy.counter.serial if isinstance(copy, nodes.For) else next_serial()
            self._open.append(Zone(copy, DATA + start))
            self.all.append(self._open[-1])
        yield
        del self._open[depth:]

    def find(self, *goals: Polynomial) -> Zone | None:
        """Add tests that imply the goals to the outermost zone that can take them, and return it."""
        ranges = self.code.ranges
        for zone in self._open:
            mark = ranges.scope.mark()
            if zone.loop is None:
                ranges.enter_group(self._rank)
            found = _add_tests(zone, ranges, list(goals))
            ranges.scope.undo(mark)
            if found:
                return zone
        return None

    def less(self, left: Operand, right: Operand, zone: Zone | None, truth: bool) -> Operand:
        """`left < right`, which is `truth` wherever the zone's tests pass.

        That relies on the facts of this path, so the result is a new value that no earlier statement uses.
        """
        if zone is None:
            return self.code.compute(Op.LT, left, right)
        result = self.code.write(Op.LT, (left, right), Type.BOOL, False)
        zone.settled[result] = truth
        self.settled.add(result)
        return result


def is_plausible(goal: Polynomial) -> bool:
    """Whether arrays of realistic size could meet a goal."""
    return -_HOPELESS < goal.get((), 0) < 1 << 62


def comparison(test: Polynomial) -> tuple[Polynomial, bool, int]:
    """A test as a comparison: its variable terms, whether the limit is an upper bound, and the limit."""
    number = test.get((), 0)
    terms = polynomials.shift(test, -number)
    if max(terms.values()) < 0:
        return polynomials.subtract({}, terms), True, number
    return terms, False, -number


def _add_tests(zone: Zone, ranges: Ranges, goals: list[Polynomial]) -> bool:
    """Make a zone's tests imply that goals are `>= 0` on the present path, if they can."""

    def accept(goal: Polynomial) -> bool:
        refuted = polynomials.leading(goal) < GROUP and (ranges.preconditions.evaluate(goal) or 0) < 0
        if refuted or not is_plausible(goal) or (limits := _overflow_tests(ranges, goal)) is None:
            return False
        extra.extend(limits)
        return True

    extra: list[Polynomial] = []
    tests: list[Polynomial] = []
    for goal in goals:
        proof = ranges.search(goal, zone.frontier, accept)
        if proof is None:
            return False
        tests += proof
    tests = polynomials.strongest(zone.tests + tests + extra)
    if len(tests) > _MOST_TESTS:
        return False
    zone.tests, zone.values = tests, ranges.values
    return True


def _overflow_tests(ranges: Ranges, goal: Polynomial) -> Proof:
    """Bounds on single atoms under which a goal's variable terms fit 64 bits, or None if there are none."""
    atoms, scope = polynomials.atoms(goal), ranges.scope
    if any(scope[atom].high > Type.I64.highest for atom in atoms):
        return None
    limits: list[Polynomial] = []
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
                    limits.append({(atom,): sign, (): limit})
                    ranges.learn(limits[-1])
    scope.undo(mark)
    return limits if fits else None
