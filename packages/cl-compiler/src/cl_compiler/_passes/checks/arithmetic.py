"""Plain statements for floor division and for overflow tests, of any operands."""

from __future__ import annotations

from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Operand, Type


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


def fits_if_less(builder: Builder, op: Op, left: Operand, right: Operand) -> tuple[Operand, Operand]:
    """Two operands, of which the first is less just where an ADD, SUB or MUL of I64 does not wrap."""
    compute, lowest, highest = builder.compute, Type.I64.lowest, Type.I64.highest
    if isinstance(left, Constant) and op is not Op.SUB:
        left, right = right, left
    if isinstance(right, Constant) and right.value and op is not Op.MUL:
        step = int(right.value) if op is Op.ADD else -int(right.value)
        return (left, integer(highest - step + 1)) if step > 0 else (integer(lowest - step - 1), left)
    if isinstance(right, Constant) and (factor := int(right.value)) > 1:
        least, most = -(-lowest // factor), highest // factor
        moved = compute(Op.CONVERT, compute(Op.SUB, left, integer(least)), type=Type.U64)
        return moved, Constant(Type.U64, most - least + 1)
    result = compute(op, left, right)
    if op is Op.MUL:
        lost = compute(Op.XOR, compute(Builtin.MUL_HI, left, right), compute(Op.SHR, result, integer(63)))
        return compute(Op.CONVERT, lost, type=Type.U64), Constant(Type.U64, 1)
    # A sum has wrapped if its sign is that of neither term. A difference has if adding `right` back wraps.
    total, part = (result, left) if op is Op.ADD else (left, result)
    return integer(-1), compute(Op.AND, compute(Op.XOR, total, part), compute(Op.XOR, total, right))
