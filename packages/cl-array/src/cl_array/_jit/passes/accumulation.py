"""Recognise the variables that a loop only accumulates into, whose parts can be computed apart."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from cl_array._jit.ir.combiners import IN_ORDER, larger, last, smaller
from cl_array._jit.ir.expressions import EXACT, ONE, Call, Expr, Poly, Var, bare, select, split
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.statements import (
    Assign,
    Body,
    If,
    Loop,
    Store,
    bodies,
    effects,
    expressions,
    jumps,
    walk,
)
from cl_array._jit.passes.context import inside

_COMMUTATIVE = (
    operator.add,
    operator.mul,
    operator.and_,
    operator.or_,
    operator.xor,
    min,
    max,
    np.minimum,
    np.maximum,
)
_KEEPS = {operator.gt: larger, operator.ge: larger, operator.lt: smaller, operator.le: smaller}


def can_share(loop: Loop) -> bool:
    """Whether a loop's iterations may be dealt out in any order."""
    return loop.independent and not any(function in IN_ORDER for _, function in loop.reductions)


class Running(NamedTuple):
    """The body of a loop that stores a running total."""

    before: Body
    total: Var
    function: Any
    term: Expr
    after: Body


def running_total(loop: Loop) -> Running | None:
    """The parts of such a loop, if its terms may be grouped in any way."""
    match loop.body if loop.is_running else []:
        case [*before, Assign(variable=total, value=Call(operands=(old, term)) as value), Store() as store]:
            if old is total and not effects(before).writes:
                return Running(before, total, value.head, term, [store])
    return None


def _operations(value: Expr, total: set[Var]) -> set[Any]:
    """The operations by which a value follows from a running total, with None if it does not."""
    value = bare(value)
    if type(value) is Var:
        return set() if value in total else {None}
    operands = [each for each in value.operands if not each.variables.isdisjoint(total)]
    function = value.head
    if type(value) is Poly and len(operands) == 1 and split(value, operands[0])[0] is ONE:
        return {operator.add} | _operations(operands[0], total)
    if type(value) is Call and len(operands) == 1:
        if function in (operator.sub, EXACT[operator.sub]) and operands[0] is value.operands[0]:
            function = operator.add if function is operator.sub else EXACT[operator.add]
        if function in _COMMUTATIVE or function is EXACT[operator.add]:
            return {function} | _operations(operands[0], total)
    if type(value) is Call and function is select:
        test, chosen, other = map(bare, value.operands)
        if test.variables.isdisjoint(total):
            return _operations(chosen, total) | _operations(other, total)
        if type(test) is Call and test.head in _KEEPS and chosen.variables.isdisjoint(total):
            sides = tuple(map(bare, test.operands))
            if sides in ((chosen, other), (other, chosen)):
                is_larger = (_KEEPS[test.head] is larger) == (sides[0] is chosen)
                return {larger if is_larger else smaller} | _operations(other, total)
    return {None}


def _always_sets(body: Body, variable: Var, facts: Facts) -> bool:
    """Whether every path through a loop's body sets a variable."""
    for each in body:
        if isinstance(each, Assign) and each.variable is variable:
            return True
        if isinstance(each, Loop) and (variable, last) in each.reductions and facts.holds(each.count - 1):
            return True
        if jumps([each]) and not (
            isinstance(each, If)
            and all(_always_sets(side, variable, facts) for side in bodies(each) if jumps(side))
        ):
            return False
    return False


def reduction_of(loop: Loop, variable: Var, reorder: bool, facts: Facts) -> tuple[Any, str]:
    """The operation that accumulates a carried variable, or else why there is none."""
    statements, carried = (
        list(walk(loop.body)),
        f"`{variable.head}` is carried from one iteration to the next",
    )
    if not any(variable in each.effects.uses for each in loop.body):
        return (last, "") if _always_sets(loop.body, variable, inside(loop, facts)) else (None, carried)
    total = {variable}
    assignments = [each for each in statements if isinstance(each, Assign)]
    while (
        more := {each.variable for each in assignments if not total.isdisjoint(each.value.variables)} - total
    ):
        total |= more
    found = set().union(*[_operations(each.value, total) for each in assignments if each.variable in total])
    others = [value for each in statements if not isinstance(each, Assign) for value in expressions(each)]
    others += [extent for buffer in loop.effects.defines for extent in buffer.shape]
    if EXACT[operator.add] in found:
        found.discard(operator.add)
    is_used = any(not total.isdisjoint(each.variables) for each in others)
    if len(found) != 1 or None in found or is_used or len(total.intersection(loop.carried)) > 1:
        return None, carried
    if variable.kind.family in "fc" and not reorder and found <= {operator.add, operator.mul}:
        return (
            None,
            f"the floats of `{variable.head}` are summed in order; `prange` allows any order",
        )
    return found.pop(), ""
