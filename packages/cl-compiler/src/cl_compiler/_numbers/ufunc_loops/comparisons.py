"""Comparisons and logic, exact across signedness and between Python's ints and floats."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_compiler._ir.builder import FALSE, TRUE
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand, Type
from cl_compiler._numbers.scalars.conversion import cast_constant, nonzero, parts_as
from cl_compiler._numbers.scalars.kinds import FLOAT32, UINT64
from cl_compiler._numbers.ufunc_loops.loops import compute, loop
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import BOOL, INT64, REGISTER_TYPES, Scalar

RELATIONS: dict[np.ufunc, tuple[Op, bool]] = {
    np.equal: (Op.EQ, False),
    np.not_equal: (Op.NE, False),
    np.less: (Op.LT, False),
    np.less_equal: (Op.LE, False),
    np.greater: (Op.LT, True),
    np.greater_equal: (Op.LE, True),
}
"""Each comparison's operation, and whether that takes the operands in the other order."""

_ON_HOST: dict[Op, Callable[[Any, Any], bool]] = {
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
}


def compare_exactly(context: Context, ufunc: np.ufunc, left: Any, right: Any, *, weak: bool) -> Any:
    """Compare two real numbers by their mathematical values."""
    op, swapped = RELATIONS[ufunc]
    if swapped:
        left, right = right, left
    left, right = _plain(left, right), _plain(right, left)
    if type(left) is Scalar and type(right) is Scalar:
        result = _between_scalars(context, op, left, right)
    elif type(left) is Scalar:
        result = _with_constant(context, op, left, right, constant_first=False)
    elif type(right) is Scalar:
        result = _with_constant(context, op, right, left, constant_first=True)
    else:
        answer = _ON_HOST[op](left, right)
        return answer if weak else np.bool_(answer)
    return Scalar(BOOL, (result,), weak)


def _plain(number: Any, other: Any) -> Any:
    """A constant as Python's number. A Python float has the precision of the float that it meets."""
    if isinstance(number, float) and not isinstance(number, np.generic) and type(other) is Scalar:
        return float(cast_constant(number, other.dtype)) if other.dtype.kind == "f" else number
    return number.item() if isinstance(number, np.generic) else number


def _ordered(context: Context, operand: Operand) -> Operand:
    return context.compute(Op.CONVERT, operand, type=Type.U8) if operand.type is Type.BOOL else operand


def _with_constant(context: Context, op: Op, number: Scalar, value: float, constant_first: bool) -> Operand:
    operand = _ordered(context, number.operand)
    type = operand.type
    if type.is_float:
        largest = float(np.finfo(number.dtype).max)
        reachable = value if isinstance(value, float) else min(max(value, -largest), largest)
        nearest = float(cast_constant(reachable, number.dtype))
    elif type.lowest <= value <= type.highest:
        nearest = math.floor(value)
    else:
        return Constant(Type.BOOL, _ON_HOST[op](value, 0) if constant_first else _ON_HOST[op](0, value))
    if nearest < value or nearest > value:
        # The type has no number between the two, so only the result for equality needs adjusting.
        if op is Op.EQ or op is Op.NE:
            return TRUE if op is Op.NE else FALSE
        op = Op.LE if (nearest > value) == constant_first else Op.LT
    bound = Constant(type, nearest)
    return context.compute(op, bound, operand) if constant_first else context.compute(op, operand, bound)


def _between_scalars(context: Context, op: Op, left: Scalar, right: Scalar) -> Operand:
    if left.dtype == right.dtype:
        if op is Op.EQ or op is Op.NE:
            return context.compute(op, left.operand, right.operand)
        return context.compute(op, _ordered(context, left.operand), _ordered(context, right.operand))
    if "f" in (left.dtype.kind, right.dtype.kind):
        return _integer_with_float(context, op, left, right)
    common = np.promote_types(left.dtype, right.dtype)
    if common.kind != "f":
        return context.compute(op, *parts_as(context, left, common), *parts_as(context, right, common))
    # A uint64 and a signed integer, which no type holds both of.
    unsigned = context.compute(op, *parts_as(context, left, UINT64), *parts_as(context, right, UINT64))
    signed = left if left.dtype.kind == "i" else right
    if _ON_HOST[op](*((-1, 0) if signed is left else (0, -1))):
        return context.compute(Op.OR, compute(context, Op.LT, signed.operand, 0), unsigned)
    return context.compute(Op.AND, compute(context, Op.LE, 0, signed.operand), unsigned)


def _integer_with_float(context: Context, op: Op, left: Scalar, right: Scalar) -> Operand:
    inexact, exact = (left, right) if left.dtype.kind == "f" else (right, left)
    rounded, whole = np.promote_types(inexact.dtype, FLOAT32), UINT64 if exact.dtype == UINT64 else INT64
    floats = (*parts_as(context, left, rounded), *parts_as(context, right, rounded))
    integers = (*parts_as(context, left, whole), *parts_as(context, right, whole))
    # Rounding keeps the order but can make ties. Comparing as integers breaks them, if the float fits one.
    fits = compute(context, Op.LT, inexact.operand, REGISTER_TYPES[whole].highest + 1)
    beyond = Constant(Type.BOOL, _ON_HOST[op](*((1, 0) if inexact is left else (0, 1))))
    settled = context.compute(Op.SELECT, fits, context.compute(op, *integers), beyond)
    return context.compute(Op.SELECT, context.compute(Op.EQ, *floats), settled, context.compute(op, *floats))


def _compare_floats(op: Op, swapped: bool, context: Context, left: Operand, right: Operand) -> Operand:
    return context.compute(op, right, left) if swapped else context.compute(op, left, right)


def compare_complex(op: Op, swapped: bool, context: Context, *parts: Operand) -> Operand:
    """NumPy's order of complex numbers: by real part, then by imaginary part, and false with any NaN."""
    a, b, c, d = (*parts[2:], *parts[:2]) if swapped else parts
    if op is Op.EQ or op is Op.NE:
        both = Op.AND if op is Op.EQ else Op.OR
        return context.compute(both, context.compute(op, a, c), context.compute(op, b, d))
    ordered = context.compute(Op.AND, context.compute(Op.EQ, b, b), context.compute(Op.EQ, d, d))
    by_real = context.compute(Op.AND, context.compute(Op.LT, a, c), ordered)
    by_imaginary = context.compute(Op.AND, context.compute(Op.EQ, a, c), context.compute(op, b, d))
    return context.compute(Op.OR, by_real, by_imaginary)


def _logical(op: Op, context: Context, *parts: Operand) -> Operand:
    middle = len(parts) // 2
    return context.compute(op, nonzero(context, *parts[:middle]), nonzero(context, *parts[middle:]))


@loop("biufc", np.logical_not)
def _logical_not(context: Context, *parts: Operand) -> Operand:
    return context.compute(Op.NOT, nonzero(context, *parts))


for _ufunc, _relation in RELATIONS.items():
    loop("f", _ufunc)(functools.partial(_compare_floats, *_relation))
    loop("c", _ufunc)(functools.partial(compare_complex, *_relation))
for _logic, _op in ((np.logical_and, Op.AND), (np.logical_or, Op.OR), (np.logical_xor, Op.XOR)):
    loop("biufc", _logic)(functools.partial(_logical, _op))
