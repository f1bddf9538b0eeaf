"""Count and compare in 32 bits where that provably changes nothing.

A GPU's registers have 32 bits, and its compiler drops the upper half of a number that nothing reads.
"""

from __future__ import annotations

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.facts import DATA, GROUP
from cl_compiler._analysis.polynomials import Polynomial, between
from cl_compiler._analysis.ranges import Ranges
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand, Parameter, Type
from cl_compiler._passes.simplify.tracking import RangeTracker

_SHORT_STRIDES = range(2, 5)


def operands(code: RangeTracker, given: tuple[Operand, ...]) -> tuple[Operand, ...]:
    """I64 operands as I32, if they fit and one differs among work-items. Otherwise they are unchanged."""
    forms = [*map(code.ranges.form, given)]
    return given if max(map(polynomials.leading, forms)) < GROUP else _narrowed(code, given, forms)


def loop_bounds(code: RangeTracker, loop: nodes.For, given: tuple[Operand, ...]) -> tuple[Operand, ...]:
    """A loop's start, stop and step as I32, if its counter fits."""
    # Stopped work-items run a loop with barriers too, and the facts of this path do not hold for them.
    if given[0].type is not Type.I64 or loop in code.survey.collective:
        return given
    start, stop, step = map(code.ranges.form, given)
    return _narrowed(code, given, [start, stop, step, polynomials.add(stop, step, 1, -loop.direction)])


def _narrowed(code: RangeTracker, given: tuple[Operand, ...], forms: list[Polynomial]) -> tuple[Operand, ...]:
    goals = [goal for form in forms for goal in between(form, Type.I32.lowest, Type.I32.highest)]
    if not code.ranges.prove(*goals):
        return given
    return tuple([code.compute(Op.CONVERT, operand, type=Type.I32) for operand in given])


def short_stride(ranges: Ranges, index: Operand, stride: Operand) -> Constant | None:
    """The stride of short rows such as (x, y, z) as a constant, so that a loop needs no multiplication."""
    if type(stride) is not Parameter or polynomials.leading(ranges.form(index)) < DATA:
        return None
    form = ranges.form(stride)
    value = ranges.preconditions.evaluate(form) or 0
    return integer(value) if value in _SHORT_STRIDES and ranges.prove(*between(form, value, value)) else None
