"""Visit statements together with what is known where each stands."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from cl_array._jit.ir.expressions import COMPARISONS, FALSE, Expr, negated, nodes
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import Body, Break, Check, Continue, If, Loop, Statement, with_bodies


def _ends(body: Body) -> bool:
    last = body[-1] if body else None
    return isinstance(last, Break | Continue) or (isinstance(last, Check) and last.condition is FALSE)


def established(statement: Statement) -> Expr | None:
    """A condition that holds for whatever follows a statement in its body."""
    if isinstance(statement, If) and _ends(statement.then) != _ends(statement.otherwise):
        return negated(statement.condition) if _ends(statement.then) else statement.condition
    return statement.condition if isinstance(statement, Check) else None


def guards(statement: Statement) -> bool:
    """Whether what follows a statement may owe it the proof that a subscript is in bounds."""
    return (condition := established(statement)) is not None and any(
        node.operands and node.head in COMPARISONS and node.operands[0].kind == INT
        for node in nodes([condition])
    )


def with_facts(body: Body, facts: Facts) -> Iterator[tuple[Statement, Facts]]:
    """Each statement of a body, with the facts before it."""
    for statement in body:
        yield statement, facts
        if (condition := established(statement)) is not None:
            facts = facts.given(condition)


def inside(loop: Loop, facts: Facts) -> Facts:
    """The facts in a loop's body."""
    return facts.inside(loop.counter, loop.start, loop.stop, loop.step, loop.ascending)


def descend(statement: Statement, facts: Facts, change: Callable[[Body, Facts], Body]) -> Statement:
    """A statement with each of its bodies changed."""
    if isinstance(statement, If):
        condition, then = statement.condition, statement.then
        return with_bodies(statement, lambda body: change(body, facts.given(condition, body is then)))
    inner = inside(statement, facts) if isinstance(statement, Loop) else facts
    return with_bodies(statement, lambda body: change(body, inner))
