"""The loops of ufuncs for real floats."""

from __future__ import annotations

import functools
import math

import numpy as np

from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Operand, Type
from cl_compiler._numbers.library import reals, sines
from cl_compiler._numbers.scalars.conversion import literal
from cl_compiler._numbers.ufunc_loops.loops import Parts, compute, direct, known, library, loop
from cl_compiler._typing.context import Context
from cl_core.extend import quirks

BUILTINS: dict[np.ufunc, Builtin] = {
    **{
        getattr(np, builtin.value): builtin
        for builtin in Builtin
        if hasattr(np, builtin.value) and builtin not in (Builtin.POW, Builtin.LDEXP, Builtin.REMAINDER)
    },
    np.absolute: Builtin.FABS,
}
"""The ufuncs that are one function of OpenCL's library."""

_SINES = {Builtin.SIN: sines.sin, Builtin.COS: sines.cos}
_SLOW_ON_POCL = {Builtin.ASIN, Builtin.ACOS, Builtin.ATAN, Builtin.ATAN2, Builtin.CBRT, Builtin.EXPM1}


def _function(builtin: Builtin, context: Context, *operands: Operand) -> Operand:
    """One function of the library. Old PoCL does not vectorise some for float32, and is faster in float64."""
    device = context.device
    if (
        operands[0].type is Type.F32
        and quirks(device).driver == "pocl"
        and quirks(device).version < (7,)  # Later ones get our vectors.
        and device.type == "cpu"
        and "fp64" in device.features
        and any(known(operand) is None for operand in operands)
    ):
        if builtin in _SINES and not context.options.fastmath:  # Fast math would undo their rounding steps.
            return library(_SINES[builtin])(context, *operands)[0]
        if builtin in _SLOW_ON_POCL:
            wide = [context.compute(Op.CONVERT, operand, type=Type.F64) for operand in operands]
            return context.compute(Op.CONVERT, context.compute(builtin, *wide), type=Type.F32)
    return context.compute(builtin, *operands)


for _ufunc, _builtin in BUILTINS.items():
    loop("f", _ufunc)(functools.partial(_function, _builtin))
loop("f", np.divide)(direct(Op.DIV))
loop("f", np.reciprocal)(lambda context, operand: compute(context, Op.DIV, 1, operand))
loop("f", np.divmod)(library(reals.floor_divmod))
loop("f", np.floor_divide)(lambda context, *operands: library(reals.floor_divmod)(context, *operands)[0])
loop("f", np.remainder)(library(reals.remainder))
loop("f", np.modf)(library(reals.modf))
loop("f", np.logaddexp)(library(reals.logaddexp))
loop("f", np.logaddexp2)(library(reals.logaddexp2))
loop("f", np.heaviside)(library(reals.heaviside))
loop("f", np.spacing)(library(reals.spacing))
loop("e", np.spacing)(library(reals.half_spacing))
loop("e", np.nextafter)(library(reals.half_nextafter))
loop("f", np.deg2rad, np.radians)(lambda context, angle: compute(context, Op.MUL, angle, math.pi / 180))
loop("f", np.rad2deg, np.degrees)(lambda context, angle: compute(context, Op.MUL, angle, 180 / math.pi))


@loop("f", np.isnan)
def is_nan(context: Context, operand: Operand) -> Operand:
    return context.compute(Op.NE, operand, operand)


@loop("f", np.isinf)
def is_infinite(context: Context, operand: Operand) -> Operand:
    return compute(context, Op.EQ, context.compute(Builtin.FABS, operand), math.inf)


@loop("f", np.isfinite)
def is_finite(context: Context, operand: Operand) -> Operand:
    """Whether a float is neither an infinity nor NaN."""
    return compute(context, Op.LT, context.compute(Builtin.FABS, operand), math.inf)


@loop("f", np.signbit)
def _signbit(context: Context, operand: Operand) -> Operand:
    bits = context.compute(Op.BITCAST, operand, type=Type.I32 if operand.type is Type.F32 else Type.I64)
    return compute(context, Op.LT, bits, 0)


@loop("f", np.sign)
def _sign(context: Context, operand: Operand) -> Operand:
    size = context.compute(Builtin.FABS, operand)
    unit = compute(context, Builtin.COPYSIGN, 1, operand)
    return context.compute(Op.SELECT, compute(context, Op.LT, 0, size), unit, size)


def _extreme(context: Context, left: Operand, right: Operand, greatest: bool) -> Operand:
    """NumPy's maximum or minimum, where a NaN wins."""
    if known(left) is not None:
        left, right = right, left
    value = known(right)
    if value is not None and not math.isnan(value):
        beaten = context.compute(Op.LE, *((left, right) if greatest else (right, left)))
        return context.compute(Op.SELECT, beaten, right, left)
    wins = context.compute(Op.LT, *((right, left) if greatest else (left, right)))
    return context.compute(Op.SELECT, context.compute(Op.OR, wins, is_nan(context, left)), left, right)


loop("f", np.maximum)(lambda context, left, right: _extreme(context, left, right, True))
loop("f", np.minimum)(lambda context, left, right: _extreme(context, left, right, False))

_EXPONENT_LIMIT = 1 << 12
"""Scaling by two to this power takes any float to infinity, and by its inverse to zero."""


@loop("f", np.ldexp)
def _ldexp(context: Context, operand: Operand, exponent: Operand) -> Operand:
    exponent = compute(context, Op.MAX, compute(context, Op.MIN, exponent, _EXPONENT_LIMIT), -_EXPONENT_LIMIT)
    return context.compute(Builtin.LDEXP, operand, context.compute(Op.CONVERT, exponent, type=Type.I32))


@loop("f", np.frexp)
def _frexp(context: Context, operand: Operand) -> Parts:
    regular = context.compute(Op.AND, is_finite(context, operand), compute(context, Op.NE, operand, 0))
    power = context.compute(Builtin.ILOGB, operand, type=Type.I32)
    exponent = compute(context, Op.ADD, context.compute(Op.SELECT, regular, power, literal(Type.I32, -1)), 1)
    return context.compute(Builtin.LDEXP, operand, context.compute(Op.NEG, exponent)), exponent
