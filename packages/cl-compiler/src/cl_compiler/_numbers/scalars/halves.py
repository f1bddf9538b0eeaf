"""Conversions between floats and float16.

GPUs have an instruction for each. Intel's CPU runtime takes 20 to 40 ns for one in a vectorised kernel, so
CPUs get plain arithmetic on bits, which never involves a denormal float32.
"""

from __future__ import annotations

import functools
import math

from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Operand, Type
from cl_compiler._typing.context import Context
from cl_core.extend import quirks

FLOAT16_MAX = 65504

_word = functools.partial(Constant, Type.I32)
_DROPPED = 13
"""The digits that a float32 has and a float16 lacks."""
_INFINITY, _HALF_INFINITY, _HALF_SIGN = 0x7F800000, 0x7C00, 0x8000


def _power(exponent: int) -> int:
    """The bits of a float32 power of two."""
    return 127 + exponent << 23


def _float(context: Context, bits: Operand) -> Operand:
    return context.compute(Op.BITCAST, bits, type=Type.F32)


def _bits(context: Context, number: Operand) -> Operand:
    return context.compute(Op.BITCAST, number, type=Type.I32)


def _single(context: Context, number: Operand) -> Operand:
    """A float as float32, rounded to odd so that a second rounding to float16 is still correct."""
    compute = context.compute
    if number.type is Type.F32:
        return number
    nearest = compute(Op.CONVERT, number, type=Type.F32)
    sizes = [compute(Builtin.FABS, each) for each in (number, compute(Op.CONVERT, nearest, type=Type.F64))]
    too_large, inexact = (compute(Op.CONVERT, compute(op, *sizes), type=Type.I32) for op in (Op.LT, Op.NE))
    return _float(context, compute(Op.OR, compute(Op.SUB, _bits(context, nearest), too_large), inexact))


def _rounder(context: Context, size: Operand) -> Operand:
    """The bits of the power of two whose ulp is that of `size` as a float16. Adding it rounds `size`."""
    compute = context.compute
    power = compute(Op.AND, _bits(context, size), _word(_INFINITY))
    power = compute(Op.MIN, compute(Op.MAX, power, _word(_power(-14))), _word(_power(15)))
    return compute(Op.ADD, power, _word(_DROPPED << 23))


def pack_half(context: Context, operand: Operand) -> Operand:
    """The U16 bits of the float16 nearest to a float."""
    compute = context.compute
    if context.device.type != "cpu":
        return compute(Op.PACK_HALF, operand, type=Type.U16)
    if operand in context.kernel.half_bits:
        return context.kernel.half_bits[operand]
    operand = _single(context, operand)
    size = compute(Builtin.FABS, operand)
    rounder = _rounder(context, size)
    digits = compute(Op.SUB, _bits(context, compute(Op.ADD, size, _float(context, rounder))), rounder)
    exponent = compute(Op.SHR, compute(Op.SUB, rounder, _word(_power(_DROPPED - 14))), _word(_DROPPED))
    bits = compute(Op.MIN, compute(Op.ADD, exponent, digits), _word(_HALF_INFINITY))
    payload = compute(Op.AND, compute(Op.SHR, _bits(context, size), _word(_DROPPED)), _word(_HALF_SIGN - 1))
    nan = compute(Op.MAX, payload, _word(_HALF_INFINITY + 1))
    bits = compute(Op.SELECT, compute(Op.LT, _word(_INFINITY), _bits(context, size)), nan, bits)
    sign = compute(Op.AND, compute(Op.SHR, _bits(context, operand), _word(16)), _word(_HALF_SIGN))
    return compute(Op.CONVERT, compute(Op.OR, bits, sign), type=Type.U16)


def unpack_half(context: Context, half: Operand) -> Operand:
    """The float32 with the value of the U16 bits of a float16."""
    compute = context.compute
    if context.device.type != "cpu" and not quirks(context.device).skips_half_rounding:
        return compute(Op.UNPACK_HALF, half, type=Type.F32)
    wide = compute(Op.CONVERT, half, type=Type.I32)
    size = compute(Op.AND, wide, _word(_HALF_SIGN - 1))
    bits = compute(Op.ADD, compute(Op.SHL, size, _word(_DROPPED)), _word(_power(-15)))
    special = compute(Op.LE, _word(_HALF_INFINITY), size)
    bits = compute(Op.SELECT, special, compute(Op.OR, bits, _word(_INFINITY)), bits)
    small = compute(Op.MUL, compute(Op.CONVERT, size, type=Type.F32), Constant(Type.F32, 2.0**-24))
    bits = compute(Op.SELECT, compute(Op.LT, size, _word(1 << 10)), _bits(context, small), bits)
    sign = compute(Op.SHL, compute(Op.XOR, wide, size), _word(16))
    result = _float(context, compute(Op.OR, bits, sign))
    if not isinstance(result, Constant):
        context.kernel.half_bits[result] = half
    return result


def round_to_half(context: Context, operand: Operand) -> Operand:
    """The float32 that holds the float16 nearest to a float."""
    compute = context.compute
    # Fast math would cancel the addition against the subtraction.
    if context.device.type != "cpu" or context.options.fastmath:
        return unpack_half(context, pack_half(context, operand))
    operand = _single(context, operand)
    size = compute(Builtin.FABS, operand)
    rounder = _float(context, _rounder(context, size))
    size = compute(Op.SUB, compute(Op.ADD, size, rounder), rounder)
    overflows = compute(Op.LT, Constant(Type.F32, float(FLOAT16_MAX)), size)
    size = compute(Op.SELECT, overflows, Constant(Type.F32, math.inf), size)
    return compute(Builtin.COPYSIGN, size, operand)
