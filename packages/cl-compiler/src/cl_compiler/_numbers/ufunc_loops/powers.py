"""The loops of `power`. A small constant exponent becomes multiplications."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Operand
from cl_compiler._numbers.library import complex_arithmetic, integers, python_integers
from cl_compiler._numbers.scalars.conversion import literal, parts_as
from cl_compiler._numbers.ufunc_loops import complexes, overflow
from cl_compiler._numbers.ufunc_loops.integers import is_never_negative
from cl_compiler._numbers.ufunc_loops.loops import LOOPS, Parts, compute, known, library, loop
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import INT64, weak_integer

_T = TypeVar("_T")

_LONGEST_PRODUCT = 16
"""A product of this many floats is still within the 16 ulp that OpenCL allows `pow`."""


def _repeated(multiply: Callable[[_T, _T], _T], base: _T, count: int) -> _T:
    """The product of `count` factors, by squaring."""
    result: _T | None = None
    while True:
        if count & 1:
            result = base if result is None else multiply(result, base)
        count >>= 1
        if not count and result is not None:
            return result
        base = multiply(base, base)


def _product(context: Context, base: Operand, count: int) -> Operand:
    if not count:
        return literal(base.type, 1)
    return _repeated(lambda left, right: context.compute(Op.MUL, left, right), base, count)


def _require_natural(context: Context, exponent: Operand, complaint: str) -> None:
    if not is_never_negative(exponent):
        context.require(compute(context, Op.LE, 0, exponent), ValueError, complaint)


def python_power(context: Context, base: Operand, exponent: Operand) -> Operand:
    """A power of Python's ints."""
    complaint = "in a kernel, an int to a negative power needs a constant exponent or a float base"
    _require_natural(context, exponent, complaint)
    count = known(exponent)
    if count is not None:
        multiply = functools.partial(overflow.checked, context, Op.MUL)
        return _repeated(multiply, base, int(count)) if count > 0 else literal(base.type, 1)
    if known(base) == 2:
        result = overflow.apply(context, np.left_shift, literal(base.type, 1), exponent)
        assert not isinstance(result, tuple)
        return result
    power = context.call(python_integers.power, weak_integer(base), weak_integer(exponent))
    return parts_as(context, power, INT64)[0]


@loop("iu", np.power)
def _integer_power(context: Context, base: Operand, exponent: Operand) -> Operand:
    _require_natural(context, exponent, "Integers to negative integer powers are not allowed.")
    count = known(exponent)
    if count is not None:
        return _product(context, base, max(int(count), 0))
    if known(base) == 2:
        shift = LOOPS[np.left_shift]["i"]
        result = shift(context, literal(base.type, 1), exponent)
        assert not isinstance(result, tuple)
        return result
    return library(integers.power)(context, base, exponent)[0]


@loop("f", np.power, np.float_power)
def _float_power(context: Context, base: Operand, exponent: Operand) -> Operand:
    value = known(exponent)
    if value is None and known(base) == 2:
        return context.compute(Builtin.EXP2, exponent)
    if value is None or not abs(value) <= _LONGEST_PRODUCT or value % 0.5:
        return context.compute(Builtin.POW, base, exponent)
    count = int(abs(value))
    if value % 1:
        # Unlike a square root, pow takes -0.0 and -inf as if they were positive.
        if not context.options.fastmath:
            lowest = compute(context, Op.EQ, base, -math.inf)
            base = compute(context, Op.SELECT, lowest, math.inf, compute(context, Op.ADD, base, 0))
        if -2 < value < 0:
            return _product(context, context.compute(Builtin.RSQRT, base), 2 * count + 1)
        result = context.compute(Builtin.SQRT, base)
        if count:
            result = context.compute(Op.MUL, _product(context, base, count), result)
    else:
        result = _product(context, base, count)
    return compute(context, Op.DIV, 1, result) if value < 0 else result


@loop("c", np.power, np.float_power)
def _complex_power(context: Context, x: Operand, y: Operand, real: Operand, imaginary: Operand) -> Parts:
    value = known(real)
    if known(imaginary) != 0 or value is None or not 0 <= value <= _LONGEST_PRODUCT or value % 1:
        return library(complex_arithmetic.power)(context, x, y, real, imaginary)
    if not value:
        return literal(x.type, 1), literal(x.type, 0)

    def multiply(left: Parts, right: Parts) -> Parts:
        if left is right:
            return complexes.square(context, *left)
        return complexes.multiply(context, *left, *right)

    return _repeated(multiply, (x, y), int(value))
