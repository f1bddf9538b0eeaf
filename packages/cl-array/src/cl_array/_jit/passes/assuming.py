"""Turn the checks in loops that depend only on a region's inputs into its preconditions.

A GPU's kernel that cannot fail needs no wait after it, and no care for failed items at its barriers.
"""

from __future__ import annotations

import functools

from cl_array._jit.ir.expressions import Expr, Var, is_fixed, sampled, substitute
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.statements import (
    Assign,
    Body,
    Check,
    If,
    Loop,
    Statement,
    While,
    jumps,
    walk,
    with_bodies,
)
from cl_array._jit.passes.context import established, guards

_LARGEST = 60
"""The operations of a condition, which the host evaluates at each call."""


def assume_checks(body: Body, facts: Facts, keeps_facts: bool) -> Body:
    """Drop those that the call being compiled passes. Proofs still to come need the checks of integers."""
    assigned: dict[Var, list[Expr]] = {}
    for statement in walk(body):
        if isinstance(statement, Assign):
            assigned.setdefault(statement.variable, []).append(statement.value)
    formulas: dict[Var, Expr] = {}
    sizes: dict[Expr, int] = {}

    def size(value: Expr) -> int:
        if value not in sizes:
            sizes[value] = 1 + sum(map(size, value.operands))
        return sizes[value]

    def formula(value: Expr) -> Expr | None:
        if value.buffers or any(each.sample is None and each not in formulas for each in value.variables):
            return None
        found = substitute(value, formulas)
        return found if is_fixed(found) and size(found) <= _LARGEST else None

    for variable, (value, *others) in assigned.items():
        if not others and (found := formula(value)) is not None:
            formulas[variable] = found

    def holds(check: Statement) -> bool:
        raises = isinstance(check, If) and not check.otherwise and not jumps([check])
        if not (raises or isinstance(check, Check)) or (keeps_facts and guards(check)):
            return False
        condition = None if (needed := established(check)) is None else formula(needed)
        return condition is not None and bool(sampled(condition) and facts.assume(condition))

    def without(part: Body, in_loop: bool) -> Body:
        return [
            with_bodies(each, functools.partial(without, in_loop=in_loop or isinstance(each, Loop | While)))
            for each in part
            if not (in_loop and holds(each))
        ]

    return without(body, False)
