"""Give a float division with a zero its result without dividing.

Mesa's llvmpipe takes `x / 0.0` as undefined and `0.0 / x` as 0, if the zero is a constant. It also finds
constants that we do not, as in a loop that it unrolls, so each division is guarded.
"""

from __future__ import annotations

import math

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant


def guard_zeros(kernel: nodes.KernelIR) -> None:
    for body in kernel.bodies:
        _rewrite(body)


def _rewrite(body: nodes.Body) -> None:
    builder = Builder()
    for step in builder.rewriting(body):
        if type(step) is nodes.Compute and step.op is Op.DIV and step.result.type.is_float:
            _guard(builder, step)
            continue
        for inner in walk.bodies(step):
            _rewrite(inner)
        builder.emit(step)


def _guard(builder: Builder, step: nodes.Compute) -> None:
    compute, (dividend, divisor) = builder.compute, step.operands
    zero, one, infinity = (Constant(step.result.type, value) for value in (0.0, 1.0, math.inf))
    by_zero = compute(Op.EQ, divisor, zero)
    # Where an operand is zero, a product with this has the quotient's value.
    factor = compute(Builtin.COPYSIGN, compute(Op.SELECT, by_zero, infinity, one), divisor)
    factor = compute(Op.SELECT, compute(Op.NE, divisor, divisor), divisor, factor)
    has_zero = compute(Op.OR, by_zero, compute(Op.EQ, dividend, zero))
    choices = compute(Op.MUL, dividend, factor), compute(Op.DIV, dividend, divisor)
    builder.emit(nodes.Compute(step.position, step.result, Op.SELECT, (has_zero, *choices)))
