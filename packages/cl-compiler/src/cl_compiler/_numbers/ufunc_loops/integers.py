"""The loops of ufuncs for integers and bools."""

from __future__ import annotations

import numpy as np

from cl_compiler._ir.builder import FALSE, TRUE
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Operand, Type
from cl_compiler._numbers.library import integers
from cl_compiler._numbers.scalars.conversion import literal
from cl_compiler._numbers.ufunc_loops.loops import Parts, compute, direct, known, library, loop
from cl_compiler._typing.context import Context

UNSIGNED = {Type.I8: Type.U8, Type.I16: Type.U16, Type.I32: Type.U32, Type.I64: Type.U64}

loop("iuf", np.add)(direct(Op.ADD))
loop("iuf", np.subtract)(direct(Op.SUB))
loop("iuf", np.multiply)(direct(Op.MUL))
loop("iuf", np.negative)(direct(Op.NEG))
loop("iu", np.floor_divide)(direct(Op.FLOOR_DIV))
loop("iu", np.remainder)(direct(Op.FLOOR_MOD))
loop("iu", np.minimum, np.fmin)(direct(Op.MIN))
loop("iu", np.maximum, np.fmax)(direct(Op.MAX))
loop("biu", np.bitwise_and)(direct(Op.AND))
loop("biu", np.bitwise_or)(direct(Op.OR))
loop("biu", np.bitwise_xor)(direct(Op.XOR))
loop("biu", np.invert)(direct(Op.NOT))
loop("b", np.add, np.maximum, np.fmax)(direct(Op.OR))
loop("b", np.multiply, np.minimum, np.fmin)(direct(Op.AND))
loop("biu", np.isnan, np.isinf)(lambda context, operand: FALSE)
loop("biu", np.isfinite)(lambda context, operand: TRUE)
loop("iuf", np.square)(lambda context, operand: context.compute(Op.MUL, operand, operand))


@loop("biufc", np.positive)
@loop("iuf", np.conjugate)
@loop("biu", np.floor, np.ceil, np.trunc)
def _unchanged(context: Context, *parts: Operand) -> Parts:
    return parts


@loop("biu", np.absolute)
def _absolute(context: Context, operand: Operand) -> Operand:
    if not operand.type.is_signed:
        return operand
    # Not MAX(x, -x): drivers turn that into an abs whose result for the lowest integer is undefined.
    sign = compute(context, Op.SHR, operand, operand.type.bits - 1)
    return context.compute(Op.SUB, context.compute(Op.XOR, operand, sign), sign)


def magnitude(context: Context, operand: Operand) -> Operand:
    """The absolute value as an unsigned integer, which is right for the lowest integer too."""
    unsigned = UNSIGNED.get(operand.type, operand.type)
    return context.compute(Op.CONVERT, _absolute(context, operand), type=unsigned)


@loop("iu", np.sign)
def _sign(context: Context, operand: Operand) -> Operand:
    capped = compute(context, Op.MIN, operand, 1)
    return compute(context, Op.MAX, capped, -1) if operand.type.is_signed else capped


@loop("iu", np.reciprocal)
def _reciprocal(context: Context, operand: Operand) -> Operand:
    is_unit = compute(context, Op.EQ, _absolute(context, operand), 1)
    return compute(context, Op.SELECT, is_unit, operand, 0)


@loop("iu", np.divmod)
def _divmod(context: Context, left: Operand, right: Operand) -> Parts:
    return context.compute(Op.FLOOR_DIV, left, right), context.compute(Op.FLOOR_MOD, left, right)


@loop("iu", np.fmod)
def _fmod(context: Context, left: Operand, right: Operand) -> Operand:
    # The remainders by 0 and by -1 are 0, like that by 1, and the hardware may trap on both.
    unsafe = compute(context, Op.EQ, right, 0)
    if right.type.is_signed:
        unsafe = context.compute(Op.OR, unsafe, compute(context, Op.EQ, right, -1))
    divisor = context.compute(Op.SELECT, unsafe, literal(right.type, 1), right)
    return context.compute(Op.REM, left, divisor)


def _shift(context: Context, op: Op, operand: Operand, count: Operand) -> Operand:
    """A count that is negative or too large shifts every bit out."""
    last = operand.type.bits - 1
    unsigned = context.compute(Op.CONVERT, count, type=UNSIGNED.get(count.type, count.type))
    if op is Op.SHR and operand.type.is_signed:
        capped = context.compute(Op.CONVERT, compute(context, Op.MIN, unsigned, last), type=count.type)
        return context.compute(op, operand, capped)
    shifted = context.compute(op, operand, compute(context, Op.AND, count, last))
    return compute(context, Op.SELECT, compute(context, Op.LE, unsigned, last), shifted, 0)


loop("iu", np.left_shift)(lambda context, operand, count: _shift(context, Op.SHL, operand, count))
loop("iu", np.right_shift)(lambda context, operand, count: _shift(context, Op.SHR, operand, count))


@loop("iu", np.bitwise_count)
def _bitwise_count(context: Context, operand: Operand) -> Operand:
    count = context.compute(Builtin.POPCOUNT, magnitude(context, operand))
    return context.compute(Op.CONVERT, count, type=Type.U8)


@loop("iu", np.gcd)
def _gcd(context: Context, left: Operand, right: Operand) -> Operand:
    (divisor,) = library(integers.gcd)(context, magnitude(context, left), magnitude(context, right))
    return context.compute(Op.CONVERT, divisor, type=left.type)


@loop("iu", np.lcm)
def _lcm(context: Context, left: Operand, right: Operand) -> Operand:
    (multiple,) = library(integers.lcm)(context, magnitude(context, left), magnitude(context, right))
    return context.compute(Op.CONVERT, multiple, type=left.type)


def is_never_negative(operand: Operand) -> bool:
    """Whether the type or the constant value rules out a negative number."""
    value = known(operand)
    return not operand.type.is_signed or (value is not None and value >= 0)
