"""The loops of ufuncs for complex numbers, each of which is a real and an imaginary part."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Operand
from cl_compiler._numbers.library import complex_arithmetic, complex_trigonometry
from cl_compiler._numbers.ufunc_loops import floats
from cl_compiler._numbers.ufunc_loops.comparisons import compare_complex
from cl_compiler._numbers.ufunc_loops.loops import Parts, direct, library, loop
from cl_compiler._typing.context import Context


def _partwise(op: Op | Builtin, context: Context, *parts: Operand) -> Parts:
    return context.compute(op, *parts[::2]), context.compute(op, *parts[1::2])


def _classify(
    test: Callable[[Context, Operand], Operand], op: Op, context: Context, *parts: Operand
) -> Operand:
    return context.compute(op, *(test(context, part) for part in parts))


def _extreme(greatest: bool, nan_wins: bool, context: Context, *parts: Operand) -> Parts:
    has_nan = _classify(floats.is_nan, Op.OR, context, *(parts[:2] if nan_wins else parts[2:]))
    first = context.compute(Op.OR, has_nan, compare_complex(Op.LE, greatest, context, *parts))
    return context.compute(Op.SELECT, first, *parts[::2]), context.compute(Op.SELECT, first, *parts[1::2])


@loop("c", np.multiply)
def multiply(context: Context, a: Operand, b: Operand, c: Operand, d: Operand) -> Parts:
    """(a + bi)(c + di), by the plain formula as in NumPy and Python."""
    product = functools.partial(context.compute, Op.MUL)
    real = context.compute(Op.SUB, product(a, c), product(b, d))
    return real, context.compute(Op.ADD, product(a, d), product(b, c))


@loop("c", np.square)
def square(context: Context, x: Operand, y: Operand) -> Parts:
    product = functools.partial(context.compute, Op.MUL)
    cross = product(x, y)
    return context.compute(Op.SUB, product(x, x), product(y, y)), context.compute(Op.ADD, cross, cross)


loop("c", np.add)(functools.partial(_partwise, Op.ADD))
loop("c", np.subtract)(functools.partial(_partwise, Op.SUB))
loop("c", np.negative)(functools.partial(_partwise, Op.NEG))
loop("c", np.rint)(functools.partial(_partwise, Builtin.RINT))
loop("c", np.conjugate)(lambda context, x, y: (x, context.compute(Op.NEG, y)))
loop("c", np.absolute)(direct(Builtin.HYPOT))
loop("c", np.isnan)(functools.partial(_classify, floats.is_nan, Op.OR))
loop("c", np.isinf)(functools.partial(_classify, floats.is_infinite, Op.OR))
loop("c", np.isfinite)(functools.partial(_classify, floats.is_finite, Op.AND))
loop("c", np.maximum)(functools.partial(_extreme, True, True))
loop("c", np.minimum)(functools.partial(_extreme, False, True))
loop("c", np.fmax)(functools.partial(_extreme, True, False))
loop("c", np.fmin)(functools.partial(_extreme, False, False))
for _module in (complex_arithmetic, complex_trigonometry):
    for _name in _module.UFUNCS:
        loop("c", getattr(np, _name))(library(getattr(_module, _name)))
