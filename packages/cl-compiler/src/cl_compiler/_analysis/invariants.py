"""Guess loop invariants for the variables that a check depends on. `RangeTracker` tests each guess."""

from __future__ import annotations

import enum
from typing import Any

from cl_compiler._analysis.survey import Survey
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand, Variable

_MOST_SOURCES = 32


class Claim(enum.Enum):
    """A loop invariant of one variable."""

    NON_NEGATIVE = "it is not negative"
    NON_INCREASING = "it is no more than it was before the loop"
    FITS_I32 = "it is no more than 32 bits can hold"


def variables_behind(survey: Survey, operands: list[Operand]) -> set[Variable]:
    """The integer variables that some operands depend on."""
    seen: set[object] = set()
    variables: set[Variable] = set()
    pending: list[Any] = list(operands)
    while pending:
        operand = pending.pop()
        if type(operand) is Constant or operand in seen or not operand.type.is_integer:
            continue
        seen.add(operand)
        source = survey.sources.get(operand)
        if type(source) is nodes.Read:
            if source.variable not in variables:
                variables.add(source.variable)
                pending += survey.contents[source.variable]
        elif source is not None:
            pending += walk.operands(source)
    return variables


def guess(survey: Survey, variable: Variable) -> list[Claim]:
    """The invariants that are plausible, judging by the last operation of each assignment."""
    claims = [Claim.NON_NEGATIVE, Claim.NON_INCREASING]
    seen = {variable}
    pending: list[Operand] = survey.contents[variable][1:]  # The first is the value before the loop.
    for _ in range(_MOST_SOURCES):
        if not pending:
            return claims
        operand = pending.pop()
        source = None if isinstance(operand, Constant) else survey.sources.get(operand)
        broken: list[Claim] = []
        if type(source) is nodes.Read:
            if source.variable not in seen:
                seen.add(source.variable)
                pending += survey.contents[source.variable]
        elif type(source) is not nodes.Compute:
            broken = [Claim.NON_INCREASING] if source or isinstance(operand, Constant) else claims
        elif source.op is Op.SELECT:
            pending += source.operands[1:]
        elif source.op is Op.SUB:
            broken = [Claim.NON_NEGATIVE]
        elif source.op not in (Op.FLOOR_DIV, Op.SHR, Op.MIN, Op.AND):
            broken = [Claim.NON_INCREASING]
        claims = [claim for claim in claims if claim not in broken]
    return []
