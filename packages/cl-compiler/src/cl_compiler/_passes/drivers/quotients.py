"""Correct float32 quotients and square roots on GPUs that do not round them correctly.

OpenCL lets them be 3 ulp off, so `int(41 / 41)` could be 0. One Newton step on the exact residual gives the
exact result wherever a float can hold it, and the nearest float in all but about one case in a million.
"""

from __future__ import annotations

import functools
import math

import pyopencl

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Operand, Type
from cl_core import Device

_single = functools.partial(Constant, Type.F32)
_HIGH_DIGITS = Constant(Type.U32, 0xFFFFF000)
"""Keeps 12 of a float's 24 digits, so that the product of two such parts is exact."""
_MODERATE = 2.0**100
"""Between this and its reciprocal, a residual does not underflow."""


def is_inexact(device: Device, kernel: nodes.KernelIR) -> bool:
    """Whether to correct a kernel. A CPU's instructions round correctly, whatever its driver promises."""
    promised = "correctly_rounded_divide_sqrt" in device.features
    return not (promised or device.type == "cpu" or kernel.fast_math)


def correct_quotients(kernel: nodes.KernelIR, device: Device) -> None:
    corrector = _Corrector(device)
    for body in kernel.bodies:
        corrector.rewrite(body)


def _needs_correction(step: nodes.Compute) -> bool:
    if step.result.type is not Type.F32 or step.op not in (Op.DIV, Builtin.SQRT):
        return False
    divisor = step.operands[-1]
    return not (step.op is Op.DIV and type(divisor) is Constant and abs(math.frexp(divisor.value)[0]) == 0.5)


class _Corrector(Builder):
    def __init__(self, device: Device) -> None:
        super().__init__()
        self.has_fma = "fma" in device.features
        # A CPU that is presented as such a GPU makes a GPU's errors, so that the correction is tested.
        self.imitates = bool(device.raw.type & pyopencl.device_type.CPU)

    def rewrite(self, body: nodes.Body) -> None:
        for step in self.rewriting(body):
            if type(step) is nodes.Compute and _needs_correction(step):
                self.correct(step)
                continue
            for inner in walk.bodies(step):
                self.rewrite(inner)
            self.emit(step)

    def correct(self, step: nodes.Compute) -> None:
        compute, dividend = self.compute, step.operands[0]
        if step.op is Op.DIV:
            slope = factor = step.operands[1]
            estimate = self.divide(dividend, factor)
        else:
            estimate = factor = self.root(dividend)
            slope = compute(Op.ADD, estimate, estimate)
        residual = self.residual(dividend, estimate, factor)
        better = compute(Op.ADD, estimate, compute(Op.DIV, residual, slope))
        # Infinities and NaN leave no finite residual, and a zero must keep its sign.
        helps = compute(
            Op.AND,
            self.between(0.0, residual, math.inf),
            compute(Op.LT, _single(1 / _MODERATE), compute(Builtin.FABS, dividend)),
        )
        self.emit(nodes.Compute(step.position, step.result, Op.SELECT, (helps, better, estimate)))

    def between(self, low: float, number: Operand, high: float) -> Operand:
        size = self.compute(Builtin.FABS, number)
        above, below = self.compute(Op.LT, _single(low), size), self.compute(Op.LT, size, _single(high))
        return self.compute(Op.AND, above, below)

    def residual(self, total: Operand, left: Operand, right: Operand) -> Operand:
        """`total - left * right`, with no rounding of the product. An emulated `fma` would be far slower."""
        if self.has_fma:
            return self.compute(Builtin.FMA, self.compute(Op.NEG, left), right, total)
        right_parts = self.split(right)
        for first in self.split(left):
            for second in right_parts:
                total = self.compute(Op.SUB, total, self.compute(Op.MUL, first, second))
        return total

    def split(self, number: Operand) -> tuple[Operand, Operand]:
        bits = self.compute(Op.AND, self.compute(Op.BITCAST, number, type=Type.U32), _HIGH_DIGITS)
        high = self.compute(Op.BITCAST, bits, type=Type.F32)
        return high, self.compute(Op.SUB, number, high)

    def divide(self, dividend: Operand, divisor: Operand) -> Operand:
        """The device's own quotient."""
        quotient = self.compute(Op.DIV, dividend, divisor)
        return self.by_reciprocal(dividend, divisor, quotient) if self.imitates else quotient

    def root(self, number: Operand) -> Operand:
        """The device's own square root."""
        root = self.compute(Builtin.SQRT, number)
        return self.by_reciprocal(number, root, root) if self.imitates else root

    def by_reciprocal(self, dividend: Operand, divisor: Operand, exact: Operand) -> Operand:
        """A quotient as such GPUs compute it. They treat extreme numbers apart, as this does."""
        product = self.compute(Op.MUL, dividend, self.compute(Op.DIV, _single(1.0), divisor))
        ordinary = [self.between(_MODERATE**-0.5, each, _MODERATE**0.5) for each in (divisor, product)]
        return self.compute(Op.SELECT, self.compute(Op.AND, *ordinary), product, exact)
