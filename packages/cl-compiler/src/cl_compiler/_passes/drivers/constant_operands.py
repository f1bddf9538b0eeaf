"""Hide from PoCL's optimiser what the functions of its library are given.

Those convert floats to integers without a test of the range. If the optimiser can follow a NaN there on any
path, as in `tanh(nan)` or `fmod(1, 0)`, it deletes the result or the code around it. So the bits of each
operand are combined with a zero that it cannot foresee.
"""

from __future__ import annotations

import dataclasses
import math

from cl_compiler._ir import nodes, rewrite, walk
from cl_compiler._ir.builder import Builder
from cl_compiler._ir.operations import Builtin, Op, QueryOp
from cl_compiler._ir.types import Constant, Operand, Parameter

_INSTRUCTIONS = "ceil copysign fabs floor fma fmax fmin rint rsqrt sqrt trunc"
_LIBRARY = frozenset(Builtin) - set(map(Builtin, _INSTRUCTIONS.split()))


def hide_operands(kernel: nodes.KernelIR) -> None:
    """Rewrite a kernel in place."""
    for body in kernel.bodies:
        _Hider().visit(body)


def _is_harmless(operand: Operand) -> bool:
    is_ordinary = type(operand) is Constant and math.isfinite(operand.value) and operand.value != 0
    return is_ordinary or type(operand) is Parameter or not operand.type.is_float


class _Hider(Builder):
    def visit(self, body: nodes.Body) -> None:
        for step in self.rewriting(body):
            if type(step) is nodes.Compute and step.op in _LIBRARY:
                step = dataclasses.replace(step, operands=tuple(map(self._hidden, step.operands)))
            self.emit(step)
            if type(step) in walk.BODIES:
                for inner in walk.bodies(step):
                    self.visit(inner)

    def _hidden(self, operand: Operand) -> Operand:
        if _is_harmless(operand):
            return operand
        bits = rewrite.unsigned(operand.type)
        never = self.compute(Op.LE, self.query(QueryOp.NUM_GROUPS, 0), self.query(QueryOp.GROUP_ID, 0))
        zero = self.compute(Op.CONVERT, never, type=bits.element)
        if bits.lanes > 1:
            zero = self.compute(Op.PACK, zero, type=bits)
        hidden = self.compute(Op.XOR, self.compute(Op.BITCAST, operand, type=bits), zero)
        return self.compute(Op.BITCAST, hidden, type=operand.type)
