"""Write arithmetic on scalars or vectors with Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Memory, Operand, Space, Type, Variable


class TermBuilder(Builder):
    def __init__(self, fast_math: bool) -> None:
        super().__init__()
        self.fast_math = fast_math
        """Whether the driver may reorder the arithmetic."""


def _operator(op: Op, reflected: bool = False) -> Callable[[Term, Term | float], Term]:
    def apply(self: Term, other: Term | float) -> Term:
        return self.like(other).apply(op, self) if reflected else self.apply(op, other)

    return apply


class Term:
    """An operand whose operators write to a builder. A Python number beside it takes its type."""

    def __init__(self, builder: TermBuilder, operand: Operand) -> None:
        self.builder, self.operand, self.type = builder, operand, operand.type

    def like(self, other: Term | float) -> Term:
        if isinstance(other, Term):
            return other
        if self.type.is_float:
            other = float(np.float32(other) if self.type.bits == 32 else other)
        return Term(self.builder, Constant(self.type, other))

    def apply(self, op: Op | Builtin, *others: Term | float, element: Type | None = None) -> Term:
        operands = [self.like(other).operand for other in others]
        type = element and element.times(self.type.lanes)
        return Term(self.builder, self.builder.compute(op, self.operand, *operands, type=type))

    __add__, __radd__ = _operator(Op.ADD), _operator(Op.ADD, True)
    __sub__, __rsub__ = _operator(Op.SUB), _operator(Op.SUB, True)
    __mul__, __rmul__ = _operator(Op.MUL), _operator(Op.MUL, True)
    __truediv__, __rtruediv__ = _operator(Op.DIV), _operator(Op.DIV, True)
    __and__, __or__, __xor__ = _operator(Op.AND), _operator(Op.OR), _operator(Op.XOR)
    __lshift__, __rshift__ = _operator(Op.SHL), _operator(Op.SHR)
    __lt__, __gt__ = _operator(Op.LT), _operator(Op.LT, True)
    __le__, __ge__ = _operator(Op.LE), _operator(Op.LE, True)
    equals = _operator(Op.EQ)

    def __neg__(self) -> Term:
        return self.apply(Op.NEG)

    def __invert__(self) -> Term:
        return self.apply(Op.NOT)

    def __abs__(self) -> Term:
        return self.apply(Builtin.FABS)

    def fma(self, factor: Term | float, addend: Term | float) -> Term:
        return self.apply(Builtin.FMA, factor, addend)

    def to(self, element: Type) -> Term:
        return self.apply(Op.CONVERT, element=element)

    def as_bits(self) -> Term:
        return self.apply(Op.BITCAST, element=Type[f"U{self.type.bits}"])

    def as_float(self) -> Term:
        return self.apply(Op.BITCAST, element=Type[f"F{self.type.bits}"])

    def sign_bit(self) -> Term:
        return self.as_bits() & 1 << self.type.bits - 1

    def flipped(self, sign_bit: Term) -> Term:
        return (self.as_bits() ^ sign_bit).as_float()

    def replaced(self, where: Term, other: Term | float) -> Term:
        return where.apply(Op.SELECT, self.like(other), self)

    def at_most(self, limit: float) -> Term:
        """The smaller of the two, or NaN."""
        return self.replaced(self > limit, limit)

    def polynomial(self, coefficients: Sequence[float]) -> Term:
        """Horner's rule. A long polynomial is two chains, of even and odd terms, which a CPU overlaps."""
        if len(coefficients) > 9:
            square, rest = self * self, coefficients[2:]
            even, odd = square.polynomial(rest[::2]), square.polynomial(rest[1::2])
            return odd.fma(self, even).fma(self, coefficients[1]).fma(self, coefficients[0])
        total = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = total.fma(self, coefficient)
        return total

    def resized(self, lanes: int) -> Term:
        """The first lanes, or the lanes repeated."""
        own, type, compute = self.type.lanes, self.type.element.times(lanes), self.builder.compute
        if own == 1:
            return Term(self.builder, compute(Op.PACK, self.operand, type=type))
        places = [Constant(Type.I32, lane % own) for lane in range(lanes)]
        if lanes == 1:
            return Term(self.builder, compute(Op.LANE, self.operand, *places, type=type))
        return Term(self.builder, compute(Op.SHUFFLE, self.operand, self.operand, *places, type=type))

    def lane_by_lane(self, function: Builtin) -> Term:
        """Apply the driver's scalar function in a loop."""
        builder, lanes = self.builder, self.type.lanes
        if lanes == 1:
            return self.apply(function)
        room = Memory(Space.PRIVATE, self.type.element, "lanes", lanes)
        builder.store(room, integer(0), self.operand)
        with builder.counting(integer(lanes)) as lane:
            builder.store(room, lane, builder.compute(function, builder.load(room, lane)))
        return Term(builder, builder.load(room, integer(0), self.type))

    def unless(self, usual: Term, rare: Callable[[], Term]) -> Term:
        """This where `usual` holds, and elsewhere `rare()`, which runs only if some lane needs it."""
        builder, result, needed = self.builder, Variable(self.type, "result"), (~usual).operand
        builder.assign(result, self.operand)
        with builder.when(
            builder.compute(Op.ANY, needed, type=Type.BOOL) if needed.type.lanes > 1 else needed
        ):
            builder.assign(result, rare().replaced(usual, self).operand)
        return Term(builder, builder.read(result))
