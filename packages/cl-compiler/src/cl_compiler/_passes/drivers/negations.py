"""Keep float negations out of a kernel with barriers, for Intel's CPU runtime.

It takes the result of LLVM's `fneg` for the same in all work-items, and keeps only one copy over a barrier.
Its optimiser moves that instruction over barriers, and makes it from `x * -1.0`, `-0.0 - x`, a flipped sign
bit, a contracted difference, and any difference under fast math. So a negation becomes a call of `copysign`,
which the runtime inlines only later, and such calls hide whatever could become one of those constants.
"""

from __future__ import annotations

import math

from cl_compiler._ir import nodes, rewrite, walk
from cl_compiler._ir.builder import Builder
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Operand, Type, Value

_FROM_INTEGERS = (Op.CONVERT, Op.BITCAST, Op.UNPACK_HALF)
_PASSING_ON = (nodes.Assign, nodes.Store, nodes.Call, nodes.Return)
"""The statements that pass a constant on to uses that are not known here."""


def hide_negations(kernel: nodes.KernelIR) -> None:
    """Rewrite a kernel in place, if its items wait for each other. That takes away its fast math."""
    if not rewrite.has_waits(kernel):
        return
    steps = walk.walk([step for body in kernel.bodies for step in body])
    kernel.fast_math = False
    products = {step.result for step in steps if type(step) is nodes.Compute and step.op is Op.MUL}
    for body in kernel.bodies:
        hider = _Hider(products if kernel.contract else set())
        hider.visit(body)
        body[:0] = hider.start.body


def _negates(op: Op | Builtin, number: float) -> bool:
    """Whether an operation with this operand can be a negation of the other."""
    if op is Op.SUB:
        return number == 0 and math.copysign(1, number) < 0
    return op is Op.SELECT or (op in (Op.MUL, Op.DIV) and number == -1)


class _Hider(Builder):
    def __init__(self, contracted: set[Value]) -> None:
        super().__init__()
        self.start = Builder()
        self._contracted = contracted
        self._constants: dict[tuple[Type, str], Operand] = {}

    def visit(self, body: nodes.Body) -> None:
        for step in self.rewriting(body):
            if type(step) is nodes.Compute:
                self._compute(step)
            elif type(step) in _PASSING_ON:
                self.emit(rewrite.substitute(step, self._passed_on))
            else:
                self.emit(step)
                for inner in walk.bodies(step):
                    self.visit(inner)

    def _passed_on(self, operand: Operand) -> Operand:
        if not (type(operand) is Constant and operand.type.is_float):
            return operand
        key = operand.type, float(operand.value).hex()
        if key not in self._constants:
            hidden = self._constants[key] = Value(operand.type)
            self.start.emit(nodes.Compute(None, hidden, Builtin.COPYSIGN, (operand, operand)))
        return self._constants[key]

    def _operand(self, op: Op | Builtin, operand: Operand) -> Operand:
        if not operand.type.is_float:
            return operand
        if type(operand) is Constant:
            return self._passed_on(operand) if _negates(op, operand.value) else operand
        if op is Op.SUB and operand in self._contracted:
            return self.compute(Builtin.COPYSIGN, operand, operand)
        return operand

    def _compute(self, step: nodes.Compute) -> None:
        first, type = step.operands[0], step.result.type
        op, operands = step.op, step.operands
        if op is Op.NEG and type.is_float:
            flipped = self.compute(Op.NOT, self.compute(Op.BITCAST, first, type=rewrite.unsigned(type)))
            op, operands = Builtin.COPYSIGN, (first, self.compute(Op.BITCAST, flipped, type=type))
        elif op in _FROM_INTEGERS and type.is_float and not first.type.is_float:
            op, operands = Builtin.COPYSIGN, (self.compute(op, first, type=type),) * 2
        elif op is Op.BITCAST and first.type.is_float:
            zero = self.compute(op, self._passed_on(Constant(first.type, 0.0)), type=type)
            op, operands = Op.ADD, (self.compute(op, first, type=type), zero)
        else:
            operands = tuple([self._operand(op, operand) for operand in operands])
        self.emit(nodes.Compute(step.position, step.result, op, operands, step.exact))
