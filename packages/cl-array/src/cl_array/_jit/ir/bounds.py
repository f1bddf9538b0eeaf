"""Bounds on the integers that statements compute, in terms of what is known before them."""

from __future__ import annotations

import operator

from cl_array._jit.ir.expressions import (
    ZERO,
    Call,
    Const,
    Expr,
    Poly,
    Var,
    call,
    const,
    product,
    quotient,
    select,
    terms,
    total,
    within,
    wrap,
)
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import Assign, Body, Loop, effects, walk


class Bounds:
    """Follows the counters and the assignments of some statements."""

    def __init__(self, body: Body) -> None:
        self.inner = effects(body).assigns
        self.loops: dict[Expr, Loop] = {}
        self.values: dict[Expr, list[Expr]] = {}
        for statement in walk(body):
            if isinstance(statement, Loop):
                self.loops[statement.counter] = statement
            elif isinstance(statement, Assign):
                self.values.setdefault(statement.variable, []).append(statement.value)
        # These also have a value from before: a loop carries them, or they are read before they are set.
        earlier = {each for statement in walk(body) for each in getattr(statement, "carried", ())}
        used: set[Var] = set()
        for statement in body:
            earlier |= used & statement.effects.assigns
            used |= statement.effects.uses
        for variable in earlier:
            self.values.pop(variable, None)

    def bound(self, value: Expr, upper: bool) -> Expr | None:
        """A value from outside the statements that an integer never passes."""
        if not value.buffers and value.variables.isdisjoint(self.inner):
            return value
        if value in self.loops:
            loop = self.loops[value]
            return self.bound(
                loop.stop - (1 if loop.ascending else -1) if upper == loop.ascending else loop.start, upper
            )
        if type(value) is Var:
            given = self.values.pop(value, [])  # Taken out meanwhile, in case it depends on itself.
            found = self.bound(given[0], upper) if len(given) == 1 and value.kind == INT else None
            self.values[value] = given
            return ZERO if found is None and value.is_extent and not upper else found
        if type(value) is Poly:
            parts = [self._term(monomial, upper == (factor > 0)) for monomial, factor in terms(value).items()]
            pairs = zip(parts, terms(value).values(), strict=True)
            return (
                None if None in parts else total(part * factor for part, factor in pairs if part is not None)
            )
        return (
            self._call(value.head, value.operands, upper)
            if type(value) is Call and value.kind == INT
            else None
        )

    def _term(self, atoms: tuple[Expr, ...], upper: bool) -> Expr | None:
        if len(atoms) < 2:
            return self.bound(atoms[0], upper) if atoms else const(1)
        sizes = []
        for atom in atoms:
            low, high = self.bound(atom, False), self.bound(atom, True)
            if low is None or high is None:
                return None
            sizes.append(call(max, INT, high, -low))
        return product(sizes) * (1 if upper else -1)

    def _call(self, function: object, operands: tuple[Expr, ...], upper: bool) -> Expr | None:
        if function in (min, max, select):
            found = [bound for each in operands[-2:] if (bound := self.bound(each, upper)) is not None]
            if len(found) == 2:
                return call((max if upper else min) if function is select else function, INT, *found)
            return found[0] if found and function is (min if upper else max) else None
        if function is within:
            return self.bound(operands[0], upper)
        if function is wrap:
            return self.bound(operands[1], True) if upper else ZERO
        if function is operator.floordiv and type(divisor := operands[1]) is Const and divisor.head > 0:
            return None if (bound := self.bound(operands[0], upper)) is None else quotient(bound, divisor)
        return None
