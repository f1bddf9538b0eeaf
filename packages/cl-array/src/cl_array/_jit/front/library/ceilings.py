"""Upper bounds on the integers in an array, from how it was made or selected."""

from __future__ import annotations

import operator
from collections.abc import Iterator

import numpy as np

from cl_array._jit.front import arrays
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.ir.arrays import AXES, View
from cl_array._jit.ir.expressions import Call, Expr, Load, call, retag
from cl_array._jit.ir.kinds import INT

_BOTH = (operator.and_, np.bitwise_and, np.logical_and)
_GAPS = {operator.lt: (0, 1), operator.le: (0, 0), operator.gt: (1, 1), operator.ge: (1, 0)}
"""For a comparison, which operand is the smaller, and by how much at least."""


def _operation(t: Tracer, value: Expr) -> Expr:
    """The operation that gives an element, seen through copies."""
    while type(value) is Load and value.head in t.available:
        if (inner := arrays.formula(t, value, 1)) is value:
            break
        value = inner
    return value


def _scalar(value: Expr) -> list[Expr]:
    is_one = not value.buffers and value.variables.isdisjoint(AXES)
    return [call(retag, INT, value)] if is_one and value.kind.dtype.kind == "i" else []


def _implied(t: Tracer, element: Expr, condition: Expr) -> Iterator[Expr]:
    test = _operation(t, condition)
    if type(test) is Call and test.head in _BOTH:
        for each in test.operands:
            yield from _implied(t, element, each)
    elif type(test) is Call and test.head in _GAPS:
        side, gap = _GAPS[test.head]
        if _operation(t, test.operands[side]) is element:
            yield from (bound - gap for bound in _scalar(test.operands[1 - side]))


def of_elements(t: Tracer, view: View, mask: View | None) -> Iterator[Expr]:
    """Integers that no element of an array exceeds, where a mask is true."""
    element = _operation(t, view.at(AXES))
    if type(element) is Call and element.head is np.minimum:
        yield from (bound for each in element.operands for bound in _scalar(each))
    if type(element) is Call and element.head is operator.mod:
        yield from (bound - 1 for bound in _scalar(element.operands[1]) if t.facts.holds(bound - 1))
    if mask is not None:
        yield from _implied(t, element, mask.at(AXES))
