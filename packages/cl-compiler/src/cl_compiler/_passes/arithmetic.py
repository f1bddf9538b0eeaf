"""Plain statements for floor division of any operands."""

from __future__ import annotations

from cl_compiler._ir.builder import Builder
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand


def floor_divide(builder: Builder, op: Op, dividend: Operand, divisor: Operand, positive: bool) -> Operand:
    """NumPy's FLOOR_DIV or FLOOR_MOD of any dividend, by a divisor that may be known to be positive."""
    kind, compute = dividend.type, builder.compute
    zero, one = Constant(kind, 0), Constant(kind, 1)
    if positive:
        if not kind.is_signed:
            return compute(Op.DIV if op is Op.FLOOR_DIV else Op.REM, dividend, divisor)
        remainder = compute(Op.REM, dividend, divisor)
        short = compute(Op.LT, remainder, zero)
        if op is Op.FLOOR_MOD:
            return compute(Op.ADD, remainder, compute(Op.SELECT, short, divisor, zero))
        return compute(Op.SUB, compute(Op.DIV, dividend, divisor), compute(Op.CONVERT, short, type=kind))

    # Dividing by 0 traps on some devices, and so does the lowest number by -1. Both divide by 1 instead.
    special = compute(Op.EQ, divisor, zero)
    if kind.is_signed:
        special = compute(Op.OR, special, compute(Op.EQ, divisor, Constant(kind, -1)))
    safe = compute(Op.SELECT, special, one, divisor)
    result = compute(Op.DIV if op is Op.FLOOR_DIV else Op.REM, dividend, safe)
    if kind.is_signed:
        remainder = compute(Op.REM, dividend, safe)
        opposed = compute(Op.LT, compute(Op.XOR, remainder, safe), zero)
        short = compute(Op.AND, compute(Op.NE, remainder, zero), opposed)
        if op is Op.FLOOR_MOD:
            return compute(Op.ADD, result, compute(Op.SELECT, short, safe, zero))
        result = compute(Op.SUB, result, compute(Op.CONVERT, short, type=kind))
    if op is Op.FLOOR_MOD:
        return result
    return compute(Op.SELECT, special, compute(Op.MUL, dividend, divisor), result)
