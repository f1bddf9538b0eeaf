"""Count and compare in 32 bits where that provably changes nothing.

A GPU's registers have 32 bits. Its compiler drops the upper half of a number once nothing reads that.
"""

from __future__ import annotations

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.facts import DATA, GROUP
from cl_compiler._analysis.polynomials import Polynomial, constant, shift, subtract
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Operand, Parameter, Type
from cl_compiler._passes.simplify.algebra import OPPOSITE
from cl_compiler._passes.simplify.tracking import Tracker

_SHORT_STRIDES = range(2, 5)


class Narrower(Tracker):
    """Narrows where `tuning` asks for it, and always before a conversion to a float, which CPUs need too."""

    def _fit(self, *numbers: Polynomial) -> bool:
        """Prove that all of some numbers fit 32 bits, or assume nothing."""
        goals: list[Polynomial] = []
        for number in numbers:
            goals += shift(number, -Type.I32.lowest), subtract(constant(Type.I32.highest), number)
        return self.ranges.prove(*goals)

    def _narrowed(self, *operands: Operand) -> tuple[Operand, ...] | None:
        """The operands as I32, if they fit and one differs among items."""
        forms = [*map(self.ranges.form, operands)]
        if max(map(polynomials.leading, forms)) < GROUP or not self._fit(*forms):
            return None
        return tuple([self.compute(Op.CONVERT, operand, type=Type.I32) for operand in operands])

    def operate(self, op: Op | Builtin, operands: tuple[Operand, ...], kind: Type, exact: bool) -> Operand:
        if operands[0].type is not Type.I64:
            pass
        elif (op is Op.CONVERT and kind.is_float) or (op in OPPOSITE and self.tuning.narrows):
            operands = self._narrowed(*operands) or operands
        elif op is Op.MUL and exact and (stride := self._short_stride(*operands)):
            return self.compute(op, operands[0], stride, exact=True)
        return super().operate(op, operands, kind, exact)

    def _short_stride(self, index: Operand, stride: Operand) -> Constant | None:
        """The stride of rows such as (x, y, z) as a constant, so that a loop over them just counts."""
        ranges = self.ranges
        if type(stride) is not Parameter or polynomials.leading(ranges.form(index)) < DATA:
            return None
        form = ranges.form(stride)
        value = ranges.preconditions.evaluate(form) or 0
        if value not in _SHORT_STRIDES or not ranges.prove(
            shift(form, -value), subtract(constant(value), form)
        ):
            return None
        return integer(value)

    def bounds(self, loop: nodes.For) -> tuple[Operand, ...]:
        given = super().bounds(loop)
        # Stopped items run a loop with barriers too, and the facts of this path do not hold for them.
        if not self.tuning.narrows or given[0].type is not Type.I64 or loop in self.survey.collective:
            return given
        start, stop, step = map(self.ranges.form, given)
        if not self._fit(start, stop, step, polynomials.add(stop, step, 1, -loop.direction)):
            return given
        return tuple([self.compute(Op.CONVERT, operand, type=Type.I32) for operand in given])
