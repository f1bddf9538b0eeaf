"""A simplifier that keeps the range analysis up to date through branches and loops."""

from __future__ import annotations

from typing import Any, TypeAlias

from cl_compiler._analysis import invariants
from cl_compiler._analysis.invariants import Claim
from cl_compiler._analysis.polynomials import Polynomial, constant, shift, subtract
from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._analysis.ranges import Ranges
from cl_compiler._analysis.signs import Sign
from cl_compiler._ir import nodes
from cl_compiler._ir.operations import QueryOp
from cl_compiler._ir.types import Constant, Label, Operand, Type, Value, Variable, next_serial
from cl_compiler._passes.simplify.evaluation import Arrival
from cl_compiler._passes.simplify.simplifier import Simplifier

Guess: TypeAlias = tuple[nodes.Statement, Variable, Claim]
Refuted: TypeAlias = set[Guess] | None
_LIMITS = {Claim.NON_NEGATIVE: constant(0), Claim.FITS_I32: constant(Type.I32.highest)}


class RangeTracker(Simplifier):
    """The base of any pass that needs ranges on each path: its handlers ask `self.ranges`.

    It guesses loop invariants, unless `refuted` is None. If a run adds to `refuted`, run a new one.
    """

    def __init__(
        self, body: nodes.Body, is_kernel: bool, preconditions: Preconditions, narrows: bool, refuted: Refuted
    ) -> None:
        super().__init__(body, is_kernel)
        self.ranges = Ranges(preconditions, self.definitions)
        self._narrows = narrows
        self.refuted = refuted
        self._reported = invariants.variables_behind(self.survey, self.survey.reported)
        self._followed = invariants.variables_behind(self.survey, self.survey.proof_operands) | self._reported
        self._claims: dict[Variable, list[tuple[Guess, Polynomial]]] = {}
        """Each variable's invariants in the enclosing loops, each with its limit."""
        self._leaving: dict[Label, dict[Variable, list[int]]] = {}
        """For each loop, the limits that its variables have at its breaks."""
        self._choosing = False

    def mark(self) -> Any:
        return self.known.mark(), self.contents.mark(), self.ranges.scope.mark()

    def undo(self, mark: Any) -> None:
        super().undo(mark)
        self.ranges.scope.undo(mark[2])

    def learn(self, condition: Value, truth: bool) -> None:
        self.ranges.assume(condition, truth)

    def signs(self, number: Operand) -> Sign:
        if not number.type.is_integer:
            return super().signs(number)
        low = 0 if self._is_sum_of_squares(number) else self.ranges.span(number)[0]
        return Sign.POSITIVE if low > 0 else Sign.NATURAL if low == 0 else Sign.ANY

    def _is_sum_of_squares(self, number: Operand) -> bool:
        """Whether it is one, as in `u * u + v * v`, that cannot wrap."""
        terms = self.ranges.exact(number)
        return all(factor > 0 and atoms[::2] == atoms[1::2] for atoms, factor in terms.items())

    def query(self, op: QueryOp, axis: int) -> Value:
        result = super().query(op, axis)
        self.ranges.queries[result] = op, axis
        return result

    # Variables.

    def read(self, variable: Variable) -> Value:
        result = super().read(variable)
        for guess, limit in self._claims.get(variable, ()):
            self.ranges.limit(self.ranges.atom(result), guess[2] is not Claim.NON_NEGATIVE, limit)
        return result

    def change(self, variable: Variable, operand: Operand) -> bool:
        # A choice between assignments is right if each of them is, and they were checked in their branches.
        if variable in self._claims and not self._choosing:
            value = self.ranges.exact(operand)
            for guess, limit in self._claims[variable]:
                if not self._meets(value, guess[2], limit):
                    self._refute(guess)
        return super().change(variable, operand)

    def choose(self, copy: nodes.If, first: Arrival, second: Arrival) -> None:
        self._choosing = True
        super().choose(copy, first, second)
        self._choosing = False

    def _refute(self, guess: Guess) -> None:
        assert self.refuted is not None
        self.refuted.add(guess)

    def arrival(self, mark: Any) -> Arrival:
        arrival = super().arrival(mark)
        arrival.facts = {
            variable: self.ranges.span(operand)
            for variable, operand in arrival.contents.items()
            if operand is not None and variable in self._followed
        }
        return arrival

    def disagree(self, variable: Variable, choices: list[Operand | None], arrivals: list[Arrival]) -> None:
        super().disagree(variable, choices, arrivals)
        if variable not in self._followed:
            return
        limits: list[int] = []
        for choice, arrival in zip(choices, arrivals, strict=True):
            if choice is None:
                return
            limits += arrival.facts.get(variable) or self.ranges.span(choice)
        result = self.content(variable)
        assert isinstance(result, Value)
        self.ranges.confine(result, min(limits), max(limits))

    # Loops.

    def loop(self, statement: nodes.Loop | nodes.For) -> bool:
        outer = self._claims
        made = {
            variable: claims
            for variable in self.survey.assigned[statement]
            if (claims := self._guess(statement, variable))
        }
        self._claims = outer | {
            variable: outer.get(variable, []) + claims for variable, claims in made.items()
        }
        reported = [variable for variable in self.survey.assigned[statement] if variable in self._reported]
        limits: dict[Variable, list[int]] = {variable: [] for variable in reported}
        if type(statement) is nodes.Loop:  # It ends only by a Break.
            self._leaving[statement.label] = limits
        goes_on = super().loop(statement)
        if goes_on:
            for variable in made:
                self.content(variable)  # Read while the claims are still attached to it.
            for variable, ends in limits.items():
                if ends and type(result := self.content(variable)) is Value:
                    self.ranges.confine(result, min(ends), max(ends))
        self._claims = outer
        return goes_on

    def jump(self, statement: nodes.Break | nodes.Continue) -> bool:
        if type(statement) is nodes.Break:
            for variable, ends in self._leaving.get(statement.label, {}).items():
                content, kind = self.contents.get(variable), variable.type
                ends += (kind.lowest, kind.highest) if content is None else self.ranges.span(content)
        return super().jump(statement)

    def _guess(self, loop: nodes.Statement, variable: Variable) -> list[tuple[Guess, Polynomial]]:
        before = self.contents.get(variable)
        narrowed = (self._narrows and type(loop) is nodes.Loop) or variable in self._reported
        counts = narrowed and variable.type is Type.I64
        if self.refuted is None or before is None or not (counts or variable in self._followed):
            return []
        guesses = invariants.guess(self.survey, variable)
        if counts and guesses == [Claim.NON_NEGATIVE]:
            guesses.append(Claim.FITS_I32)
        claims: list[tuple[Guess, Polynomial]] = []
        for claim in guesses:
            if (loop, variable, claim) not in self.refuted:
                start = self.ranges.exact(before)
                limit = start if claim is Claim.NON_INCREASING else _LIMITS[claim]
                if self._meets(start, claim, limit):
                    claims.append(((loop, variable, claim), limit))
        return claims

    def _meets(self, value: Polynomial, claim: Claim, limit: Polynomial) -> bool:
        smaller, larger = (limit, value) if claim is Claim.NON_NEGATIVE else (value, limit)
        return self.ranges.prove(subtract(larger, smaller))

    def loop_body(
        self, original: nodes.Loop | nodes.For, copy: nodes.Loop | nodes.For, body: nodes.Body
    ) -> None:
        if isinstance(copy, nodes.For):
            ranges = self.ranges
            direction = copy.direction or int(ranges.prove(shift(ranges.exact(copy.step), -1)))
            if direction:
                start, stop = ranges.exact(copy.start), shift(ranges.exact(copy.stop), -direction)
                if isinstance(copy.step, Constant) and abs(step := int(copy.step.value)) > 1:
                    stop = ranges.last_step(start, stop, step)
                counter = ranges.atom(copy.counter)
                ranges.limit(counter, direction < 0, start)
                ranges.limit(counter, direction > 0, stop)
        self.run(body)

    def everyone(self, statement: nodes.Everyone) -> bool:
        for variable in self.survey.assigned[statement]:
            for guess, _ in self._claims.get(variable, ()):
                self._refute(guess)
        outer = self.ranges, self._claims
        self.ranges, self._claims = Ranges(self.ranges.preconditions, self.definitions, next_serial()), {}
        super().everyone(statement)
        self.ranges, self._claims = outer
        return True
