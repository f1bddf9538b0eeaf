"""Lower Index and floor division."""

from __future__ import annotations

from cl_compiler._ir import nodes
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Operand, Type
from cl_compiler._passes import arithmetic
from cl_compiler._passes.simplify import Simplifier
from cl_core import Device


def prove(body: nodes.Body, is_kernel: bool, device: Device) -> nodes.Body:
    """Rewrite one function without Index, FLOOR_DIV and FLOOR_MOD."""
    prover = _Prover(body, is_kernel)
    prover.run(prover.opened(body))
    return prover.body


class _Prover(Simplifier):
    def operate(self, op: Op | Builtin, operands: tuple[Operand, ...], kind: Type, exact: bool) -> Operand:
        if op is Op.FLOOR_DIV or op is Op.FLOOR_MOD:
            positive = isinstance(operands[1], Constant) and operands[1].value > 0
            return arithmetic.floor_divide(self, op, operands[0], operands[1], positive)
        return super().operate(op, operands, kind, exact)

    def locate(self, index: Operand, extent: Operand, report: nodes.Report | None) -> Operand | None:
        result = arithmetic.wrapped(self, index, extent)
        return (
            result if report is None or self.require(arithmetic.below(self, result, extent), report) else None
        )
