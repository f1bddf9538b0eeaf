"""Conversions to integer types that raise, as Python's and NumPy's do, for a number that does not fit."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

from cl_compiler._ir import nodes
from cl_compiler._ir.builder import FALSE, TRUE
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Operand, Type
from cl_compiler._numbers.scalars.conversion import convert, literal, to_bits
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import INT64, REGISTER_TYPES, DType, Scalar


def _inside(context: Context, operand: Operand, target: Type) -> Operand:
    """Whether the whole part of a real number lies in an integer type."""
    source = operand.type
    if source.is_float:
        outside = literal(source, target.lowest - 1)
        # Where floats are too sparse to hold that limit, none lies between it and the lowest integer.
        above = context.compute(Op.LT if outside.value < target.lowest else Op.LE, outside, operand)
        below = context.compute(Op.LT, operand, literal(source, target.highest + 1))
        return context.compute(Op.AND, above, below)
    above = below = TRUE
    if source.lowest < target.lowest:
        above = context.compute(Op.LE, Constant(source, target.lowest), operand)
    if source.highest > target.highest:
        below = context.compute(Op.LE, operand, Constant(source, target.highest))
    return context.compute(Op.AND, above, below)


def _error(number: Any, dtype: DType) -> Exception:
    if math.isnan(number):
        return ValueError("cannot convert float NaN to integer")
    if math.isinf(number):
        return OverflowError("cannot convert float infinity to integer")
    problem = f"Python integer {int(number)} out of bounds for {dtype}"
    return OverflowError(f"{problem}. Use a wider type, or wrap it with np.int64(x).astype(np.{dtype}).")


def _too_large(number: Any) -> Exception:
    if not math.isfinite(number):
        return _error(number, INT64)
    return OverflowError(f"{int(number)} does not fit the 64 bits that a Python int has in a kernel")


def require_fit(
    context: Context, number: Any, dtype: DType, *, unless: Operand = FALSE, weak: bool = False
) -> None:
    """Fail if a truncated run-time number is outside an integer dtype. `weak` picks `int()`'s message."""
    if type(number) is not Scalar or dtype.kind not in "iu" or number.dtype.kind not in "iuf":
        return
    if not (context.checks_numbers or (number.mixed and number.dtype.kind != "f")):
        return
    operand, target = number.operand, REGISTER_TYPES[dtype]
    with contextlib.ExitStack() as branch:
        if operand.type.is_float and target is Type.I64 and context.device.type == "cpu":
            # On a CPU the conversion starts with this same test, so the usual path gets no extra branch.
            is_short = context.compute(
                Op.LT, context.compute(Builtin.FABS, operand), literal(operand.type, 2**31)
            )
            branch.enter_context(context.when(context.compute(Op.NOT, is_short)))
        passes = context.compute(Op.OR, _inside(context, operand, target), unless)
        render = _too_large if weak else lambda value: _error(value, dtype)
        context.require(passes, OverflowError, render, Scalar(number.dtype, number.parts, number.weak))


def require_python_fit(context: Context, number: Any, dtype: DType, unless: Operand = FALSE) -> None:
    """As `require_fit`, but only on the paths where the number is one of Python's."""
    if type(number) is Scalar and (number.weak or number.mixed):
        if number.mixed:
            unless = context.compute(Op.OR, unless, context.compute(Op.NOT, number.mixed.is_python))
        require_fit(context, number, dtype, unless=unless)


def require_same_value(context: Context, number: Any, joined: Scalar) -> None:
    """Fail if an integer was rounded where it joined a float. `needless_checks` may drop this."""
    if type(number) is not Scalar or number.dtype.kind not in "iu" or not context.checks_numbers:
        return
    operand, digits = number.operand, np.finfo(joined.dtype).nmant + 1
    if operand.type.bits <= digits:
        return

    def error(value: Any) -> Exception:
        return OverflowError(
            f"the integer {value} shares a variable with a {joined.dtype}, which cannot hold it exactly. "
            "Give the variable only integers, such as sys.maxsize for inf, or convert with float()."
        )

    body: nodes.Body = []
    with context.inside(body):
        # Range analysis can prove the first test, and the second admits the rest that floats hold.
        passes = context.compute(Op.LE, operand, Constant(operand.type, 1 << digits))
        if operand.type.lowest:
            above = context.compute(Op.LE, Constant(operand.type, -1 << digits), operand)
            passes = context.compute(Op.AND, passes, above)
        is_same = context.compute(
            Op.EQ, context.compute(Op.CONVERT, joined.operand, type=operand.type), operand
        )
        context.require(
            context.compute(Op.OR, passes, is_same),
            OverflowError,
            error,
            Scalar(number.dtype, number.parts, number.weak),
        )
    context.body += body
    context.kernel.rounding_checks.append((joined.operand, body))


def fit(context: Context, number: Any, dtype: DType, weak: bool = False) -> Scalar:
    """A number as another dtype. A Python number must fit it, and a NumPy number is cast."""
    require_python_fit(context, number, dtype)
    return convert(context, number, dtype, weak)


def to_storage(context: Context, number: Any, dtype: DType) -> tuple[Operand, ...]:
    """What assigning a number to an element stores. NumPy casts its own numbers only to unsigned types."""
    if dtype.kind != "i":
        require_python_fit(context, number, dtype)
    elif isinstance(number, np.integer | np.floating) and context.checks_numbers:
        number = number.item()
    else:
        require_fit(context, number, dtype)
    return to_bits(context, number, dtype)
