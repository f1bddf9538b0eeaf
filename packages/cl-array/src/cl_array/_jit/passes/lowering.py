"""Turn array statements and reductions into loops over elements."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from cl_array._jit.ir.combiners import combined, neutral
from cl_array._jit.ir.expressions import (
    ONE,
    TRUE,
    ZERO,
    Buffer,
    Checked,
    Const,
    Expr,
    Load,
    Reduce,
    Var,
    counter,
    load,
    nodes,
    rewrite,
    split,
    substitute,
)
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Body,
    Check,
    If,
    Loop,
    Map,
    Origin,
    Product,
    Statement,
    Store,
    with_bodies,
    with_expressions,
)

_SHORT = 8


def nest(
    origin: Origin, counters: Sequence[Var], extents: Sequence[Expr], body: Body, **options: object
) -> Body:
    """Independent loops around a body."""
    for each, extent in zip(reversed(counters), reversed(extents), strict=True):
        body = [Loop(origin, each, ZERO, extent, ONE, body, **{"independent": True, **options})]  # type: ignore[arg-type]
    return body


def adjacency(values: Sequence[Expr], variable: Var) -> int:
    """How many loads move to a neighbouring element as a counter advances, less how many move farther."""
    score = 0
    for node in nodes(values):
        if type(node) is Load and variable in node.variables:
            factor = split(node.head.flat(node.operands) if node.head.dense else node.operands[-1], variable)[
                0
            ]
            score += 1 if type(factor) is Const and 0 < abs(factor.head) <= 2 else -1
    return score


def _continues(inner: Expr, function: object, counters: Sequence[Var]) -> bool:
    """Whether the term of a reduction is another of its kind, over ranges that do not depend on it."""
    is_alike = type(inner) is Reduce and inner.head[0] is function
    return is_alike and all(each.variables.isdisjoint(counters) for each in inner.operands[1:])


class _Lowering:
    def __init__(self, by_rows: bool) -> None:
        self.by_rows = by_rows

    def body(self, body: Body) -> Body:
        made: Body = []
        for statement in body:
            made += (
                self.array(statement)
                if isinstance(statement, Map)
                else self.scalar(with_bodies(statement, self.body))
            )
        return made

    def scalar(self, statement: Statement) -> Body:
        """A statement, after those that compute its reductions and make its checks."""
        before: Body = []
        memo: dict[Expr, Expr] = {}
        origin = statement.origin

        def rule(node: Expr) -> Expr | None:
            if type(node) is Checked:
                value, condition, *shown = (rewrite(each, rule, memo) for each in node.operands)
                before.append(Check(origin, condition, node.head, tuple(shown)))
                return value
            if type(node) is not Reduce:
                return None
            (function, counters), (value, *extents) = node.head, node.operands
            while _continues(value, function, counters):  # A sum of sums is one sum, in one nest.
                counters, (value, *inner) = counters + value.head[1], value.operands
                extents += inner
            fresh = {each: counter(limit=each.limit) for each in counters}
            total = Var(node.kind, "total")
            step = self.scalar(Assign(origin, total, combined(function, total, substitute(value, fresh))))
            before.append(Assign(origin, total, neutral(function, node.kind)))
            options = {"carried": (total,), "reductions": ((total, function),)}
            before.extend(nest(origin, list(fresh.values()), extents, step, **options))
            return total

        changed = with_expressions(statement, lambda value: rewrite(value, rule, memo))
        return [*before, changed] if before else [statement]

    def array(self, statement: Map) -> Body:
        origin, buffer = statement.origin, statement.buffer
        loops = self.accumulated(statement) or nest(
            origin,
            statement.counters,
            statement.extents,
            self.element(statement),
            independent=not statement.ordered or (statement.adds and not self.by_rows),
        )
        if statement.factors is not None:
            loops = [Product(origin, buffer, statement.factors, loops)]
        return [Allocate(origin, buffer), *loops] if statement.fresh else loops

    def element(self, statement: Map, value: Expr | None = None) -> Body:
        origin, place, value = (
            statement.origin,
            (statement.buffer, statement.indices),
            value or statement.value,
        )
        if statement.adds and self.by_rows:
            value = combined(operator.add, load(*place), value)
        if statement.condition is TRUE:
            return self.scalar(Store(origin, *place, value, statement.adds and not self.by_rows))
        if not self.by_rows:
            return self.scalar(If(origin, statement.condition, self.scalar(Store(origin, *place, value)), []))
        # A CPU stores a vector under a mask lane by lane, so it writes the other elements back instead.
        element = Var(value.kind)
        choice = If(origin, statement.condition, self.scalar(Assign(origin, element, value)), [])
        return [Assign(origin, element, load(*place)), *self.scalar(choice), Store(origin, *place, element)]

    def accumulated(self, statement: Map) -> Body:
        """For a reduction down columns, loops that go a row at a time, to keep a CPU's reads in order."""
        found = [node for node in nodes([statement.value]) if type(node) is Reduce]
        if not self.by_rows or len(found) != 1 or not statement.counters or statement.condition is not TRUE:
            return []
        (function, counters), (value, *extents) = found[0].head, found[0].operands
        origin, column, width = statement.origin, statement.counters[-1], statement.extents[-1]
        if statement.ordered or any(
            type(each) is Const and each.head <= _SHORT for each in (width, extents[-1])
        ):
            return []
        if adjacency([value], counters[-1]) >= min(adjacency([value], column), 1):
            return []
        totals = Buffer(value.kind.dtype, (width,))
        total = load(totals, [column])

        def row(body: Body) -> Body:
            return nest(origin, [column], [width], body)

        step = row(self.scalar(Store(origin, totals, (column,), combined(function, total, value))))
        sums = (totals, function) if len(counters) == 1 else None
        body = [
            Allocate(origin, totals),
            *row([Store(origin, totals, (column,), neutral(function, value.kind))]),
            *nest(origin, counters, extents, step, independent=False, column_sums=sums),
            *row(
                self.element(
                    statement, rewrite(statement.value, lambda node: total if node is found[0] else None)
                )
            ),
        ]
        return nest(origin, statement.counters[:-1], statement.extents[:-1], body)


def lower(body: Body, by_rows: bool) -> Body:
    """A body with no Map, Reduce or Checked. `by_rows` is for devices whose items read whole rows."""
    return _Lowering(by_rows).body(body)
