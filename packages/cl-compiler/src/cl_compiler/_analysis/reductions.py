"""Find the operation with which an independent loop accumulates a variable that it carries."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Callable
from typing import Any

from cl_compiler._analysis.lanes import Unsuitable
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import FALSE, TRUE
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Operand, Type, Variable


class Choice(enum.Enum):
    """A minimum or maximum that is written as a comparison. A total that is NaN stays so."""

    # Whether it takes the larger number, and whether it takes a NaN.
    LARGER = True, False
    SMALLER = False, False
    LARGER_OR_NAN = True, True
    SMALLER_OR_NAN = False, True


Combiner = Op | Builtin | Choice

_ASSOCIATIVE = frozenset({Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR, Builtin.FMIN, Builtin.FMAX})
_TESTS: dict[Op | Builtin, Callable[..., bool]] = {
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.NOT: operator.not_,
}


def assigned(body: nodes.Body) -> dict[Variable, None]:
    return {step.variable: None for step in walk.walk(body) if type(step) is nodes.Assign}


def combiner(loop: nodes.For, variable: Variable) -> Combiner:
    """The one operation by which a loop changes a variable, of which it makes no other use.

    Raises Unsuitable if there is none.
    """
    steps = walk.walk(loop.body)
    uses = [
        step for step in steps if isinstance(step, nodes.Read | nodes.Assign) and step.variable is variable
    ]
    for flag, op in ((FALSE, Op.AND), (TRUE, Op.OR)):  # A flag that iterations only clear, or only set.
        if variable.type is Type.BOOL and all(type(s) is nodes.Assign and s.value == flag for s in uses):
            return op
    definitions = {step.result: step for step in steps if type(step) is nodes.Compute}
    holders, count = {variable}, 0
    while count < (count := len(holders)):
        totals: set[Operand] = set()  # The values that are the variable, with some terms added.
        tests: set[Operand] = set()
        found: set[Combiner] = set()
        for step in steps:
            operands = walk.operands(step)
            if type(step) is nodes.Read and step.variable in holders:
                totals.add(step.result)
            elif totals.isdisjoint(operands) and tests.isdisjoint(operands):
                continue
            elif type(step) is nodes.Assign and step.value in totals:
                holders.add(step.variable)
            elif type(step) is not nodes.Compute:
                raise Unsuitable
            elif step.op in _TESTS and (variable.type is not Type.BOOL or step.op not in _ASSOCIATIVE):
                tests.add(step.result)
            else:
                found.update(_operation(step, totals, tests, definitions))
                totals.add(step.result)
    replaced = (type(s) is nodes.Assign and s.variable in holders and s.value not in totals for s in steps)
    if len(found) != 1 or any(replaced):
        raise Unsuitable
    return found.pop()


def _operation(
    step: nodes.Compute, totals: set[Operand], tests: set[Operand], definitions: dict[Any, nodes.Compute]
) -> list[Combiner]:
    """What one step does to a total: nothing, or one operation."""
    places = [each in totals for each in step.operands]
    if step.op is Op.SELECT and not places[0]:
        condition, yes, no = step.operands
        total, term = (yes, no) if places[1] else (no, yes)
        if condition in tests and places[1] != places[2] and term not in tests:
            return [_choice(step, total, term, definitions)]
        if condition not in tests and places[1] and places[2]:
            return []
        if condition not in tests and type(term) is Constant and term.type is Type.BOOL:
            return [Op.OR if term.value else Op.AND]
    elif sum(places) == 1 and tests.isdisjoint(step.operands):
        if step.op in _ASSOCIATIVE:
            return [step.op]
        if (step.op is Op.SUB and places[0]) or (step.op is Builtin.FMA and places[2]):
            return [Op.ADD]
    raise Unsuitable


def _choice(
    step: nodes.Compute, total: Operand, term: Operand, definitions: dict[Any, nodes.Compute]
) -> Combiner:
    """Tell which extreme a selection takes, by trying it on each way in which two numbers can compare."""

    def takes(old: float, new: float) -> bool:
        def value(operand: Operand) -> Any:
            if operand in (total, term):
                return old if operand == total else new
            if operand not in definitions or definitions[operand].op not in _TESTS:
                raise Unsuitable
            source = definitions[operand]
            if source.result.type is not Type.BOOL:
                raise Unsuitable
            return _TESTS[source.op](*map(value, source.operands))

        return bool(value(step.operands[0])) == (step.operands[2] == total)

    larger = takes(0, 1)
    if larger == takes(1, 0) or total.type is Type.BOOL:
        raise Unsuitable
    if total.type.is_integer:
        return Op.MAX if larger else Op.MIN
    if not takes(math.nan, 0):
        return Choice((larger, takes(0, math.nan)))
    if takes(0, math.nan):
        raise Unsuitable  # Only the terms after the last NaN count, so the order matters.
    return Builtin.FMAX if larger else Builtin.FMIN
