"""Write each zone twice: a fast version for when its tests pass, and the checked version for the rest.

Nothing inside the checked version is duplicated again, so code grows by a small factor at most.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from cl_compiler._analysis.facts import DATA, GROUP
from cl_compiler._analysis.polynomials import Polynomial
from cl_compiler._analysis.preconditions import Derived, Preconditions
from cl_compiler._analysis.ranges import FIRST_ID, ID_QUERIES
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import FALSE, TRUE, integer
from cl_compiler._ir.operations import Op, QueryOp
from cl_compiler._ir.types import Constant, Operand, Parameter, Type
from cl_compiler._passes.checks import arithmetic
from cl_compiler._passes.checks.zones import Zone, comparison
from cl_compiler._passes.simplify.simplifier import Simplifier


def write_versions(
    body: nodes.Body, is_kernel: bool, zones: list[Zone], preconditions: Preconditions
) -> nodes.Body:
    writer = _Versions(body, is_kernel, zones, preconditions)
    writer.versions(None, partial(writer.run, writer.opened(body)))
    return writer.body


class _Versions(Simplifier):
    def __init__(
        self, body: nodes.Body, is_kernel: bool, zones: list[Zone], preconditions: Preconditions
    ) -> None:
        super().__init__(body, is_kernel)
        self._zones = {zone.loop: zone for zone in zones}
        self._preconditions = preconditions
        self._settled: dict[Operand, Operand] = {}
        self._in_fallback = False

    def computation(self, step: nodes.Compute) -> bool:
        if step.result in self._settled:
            return self.bind(step.result, self._settled[step.result])
        return super().computation(step)

    def loop(self, statement: nodes.Loop | nodes.For) -> bool:
        return self.versions(statement, partial(super().loop, statement))

    def versions(self, loop: nodes.Statement | None, write: Callable[[], bool]) -> bool:
        """Write a zone, or plain code if there is none for this loop."""
        zone = self._zones.get(loop)
        if zone is None or self._in_fallback:
            return write()
        passes: Operand = TRUE
        for test in zone.tests:
            terms, upper, limit = comparison(test)
            sides = self._evaluate(zone, terms), integer(limit)
            passes = self.compute(Op.AND, passes, self.compute(Op.LE, *(sides if upper else reversed(sides))))
        if isinstance(passes, Constant):
            return self._version(zone, bool(passes.value), write)
        choice = nodes.If(self.position, passes, [], [])
        mark, arrivals = self.mark(), []
        for passed, body in ((True, choice.then), (False, choice.otherwise)):
            with self.inside(body):
                if self._version(zone, passed, write):
                    arrivals.append(self.arrival(mark))
            self.undo(mark)
        self.emit(choice)
        self.merge(arrivals)
        return bool(arrivals)

    def _version(self, zone: Zone, passed: bool, write: Callable[[], bool]) -> bool:
        self._in_fallback = not passed
        if passed:
            self._settled.update({value: TRUE if truth else FALSE for value, truth in zone.settled.items()})
        goes_on = write()
        for value in zone.settled:
            self._settled.pop(value, None)
        self._in_fallback = False
        return goes_on

    def _evaluate(self, zone: Zone, polynomial: Polynomial) -> Operand:
        total: Operand = integer(0)
        for monomial, coefficient in sorted(polynomial.items(), key=lambda term: term[1] < 0):
            term: Operand = integer(Type.I64.wrap(abs(coefficient)))
            for atom in monomial:
                factor = self.compute(Op.CONVERT, self._atom(zone, atom), type=Type.I64)
                term = self.compute(Op.MUL, factor, term)
            total = self.compute(Op.ADD if coefficient > 0 else Op.SUB, total, term)
        return total

    def _atom(self, zone: Zone, atom: int) -> Operand:
        if atom >= DATA:
            return self.value(zone.values[atom])
        if atom in ID_QUERIES:
            return self.query(*ID_QUERIES[atom])
        if atom >= GROUP:
            group = self.query(QueryOp.GROUP_ID, atom - FIRST_ID)
            return self.compute(Op.MUL, group, self.query(QueryOp.LOCAL_SIZE, atom - FIRST_ID))
        symbol = self._preconditions.symbols[atom]
        if isinstance(symbol, Parameter):
            return symbol
        if not isinstance(symbol, Derived):
            return self.query(symbol.op, symbol.axis)
        left, right = self._evaluate(zone, symbol.left), self._evaluate(zone, symbol.right)
        if symbol.op is Op.MIN or symbol.op is Op.MAX:
            return self.compute(symbol.op, left, right)
        positive = isinstance(right, Constant) and right.value > 0
        return arithmetic.floor_divide(self, symbol.op, left, right, positive)
