"""Turn a number into another type, a condition, an index or the content of an element."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand, Type
from cl_compiler._numbers.scalars.halves import FLOAT16_MAX, pack_half, round_to_half, unpack_half
from cl_compiler._numbers.scalars.kinds import FLOAT16, UINT64, check_dtype, kind_name, kind_of
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import BOOL, INT64, REGISTER_TYPES, DType, Scalar


def literal(type: Type, number: float) -> Constant:
    """A constant of an IR type, wrapped or rounded to it."""
    if type is Type.BOOL:
        return Constant(type, bool(number))
    if type.is_integer:
        return Constant(type, type.wrap(int(number)))
    return Constant(type, float(np.float32(number) if type is Type.F32 else number))


def cast_constant(number: Any, dtype: DType) -> Any:
    """A constant as a NumPy scalar of a dtype. A Python number must fit."""
    typed = isinstance(number, np.generic)
    if dtype.kind not in "bc":
        number = number.real
    if dtype.kind in "iu":
        type = REGISTER_TYPES[dtype]
        if typed and number.dtype.kind == "f":
            number = 0 if np.isnan(number) else min(max(float(number), type.lowest), type.highest)
        elif typed:
            number = type.wrap(int(number))
        elif not type.lowest - 1 < number < type.highest + 1:
            raise _does_not_fit(number, dtype)
        return dtype.type(int(number))
    if not typed and -FLOAT16_MAX < number.real < FLOAT16_MAX and not number.imag:
        return dtype.type(number)
    try:
        with np.errstate(all="ignore"):
            return dtype.type(number)
    except OverflowError:
        raise _does_not_fit(number, dtype) from None


def _does_not_fit(number: float, dtype: DType) -> Refusal:
    huge = isinstance(number, int) and number.bit_length() > 256
    shown = f"of about {int(math.log10(abs(number))) + 1} digits" if huge else repr(number)
    remedy = "Convert the other operand to a type that holds it."
    if dtype == INT64 and 0 < number < 1 << 64:
        remedy = "A Python int has 64 bits in a kernel. Use np.uint64 for larger ones."
    return Refusal(f"the constant {shown} does not fit {dtype}", remedy)


def nonzero(context: Context, *parts: Operand) -> Operand:
    """Whether the number with these parts is true."""
    first = parts[0]
    if len(parts) == 2:
        return context.compute(Op.OR, nonzero(context, first), nonzero(context, parts[1]))
    if isinstance(first, Constant):
        return Constant(Type.BOOL, bool(first.value))
    return first if first.type is Type.BOOL else context.compute(Op.NE, first, literal(first.type, 0))


def parts_as(context: Context, number: Any, dtype: DType) -> tuple[Operand, ...]:
    """The parts of a number as a dtype that the caller has checked."""
    target = REGISTER_TYPES[dtype]
    if type(number) is not Scalar:
        value = cast_constant(number, dtype).item()
        if dtype.kind == "c":
            return Constant(target, value.real), Constant(target, value.imag)
        return (Constant(target, value),)
    if number.dtype is dtype or number.dtype == dtype:
        return number.parts
    if target is Type.BOOL:
        return (nonzero(context, *number.parts),)
    first = number.parts[0]
    if dtype == FLOAT16:
        if not first.type.is_float:
            first = context.compute(Op.CONVERT, first, type=target)
        return (round_to_half(context, first),)
    first = context.compute(Op.CONVERT, first, type=target)
    if dtype.kind != "c":
        return (first,)
    if len(number.parts) == 1:
        return first, Constant(target, 0.0)
    return first, context.compute(Op.CONVERT, number.parts[1], type=target)


def refuse_complex(context: Context, number: object, purpose: str) -> None:
    """Refuse a complex number where only a real one makes sense."""
    if kind_of(context, number)[0].kind == "c":
        raise Refusal(f"{purpose} needs a real number, not a complex one", "Take its .real, .imag or abs().")


def convert(context: Context, number: object, dtype: DType, weak: bool = False) -> Scalar:
    """A number as another dtype. Integers wrap, floats saturate, and a typed complex keeps its real part."""
    source, source_weak = kind_of(context, number)
    if type(number) is Scalar and source == dtype:
        return number if source_weak == weak and not number.mixed else Scalar(dtype, number.parts, weak)
    check_dtype(context, dtype)
    if source_weak and dtype.kind not in "bc":
        refuse_complex(context, number, dtype.name)
    return Scalar(dtype, parts_as(context, number, dtype), weak)


def truth(context: Context, number: object) -> Operand:
    """What `if number:` tests."""
    if type(number) is Scalar:
        return nonzero(context, *number.parts)
    kind_of(context, number)
    return Constant(Type.BOOL, bool(number))


def as_index(context: Context, number: Any) -> Operand:
    """An integer as I64. One that is too large saturates, so that it stays out of every range."""
    kind = kind_of(context, number)
    if kind[0].kind not in "biu":
        raise Refusal(
            f"an integer is needed here, not {kind_name(kind)}", "Convert it with int(), or divide with //."
        )
    if type(number) is not Scalar:
        return Constant(Type.I64, min(max(int(number), Type.I64.lowest), Type.I64.highest))
    operand = number.operand
    if kind[0] == UINT64:
        operand = context.compute(Op.MIN, operand, Constant(Type.U64, Type.I64.highest))
    return context.compute(Op.CONVERT, operand, type=Type.I64)


def to_bits(context: Context, number: object, dtype: DType) -> tuple[Operand, ...]:
    """The content of an element that holds a number cast to its dtype."""
    if dtype.kind not in "bc":
        refuse_complex(context, number, f"an element of {dtype}")
    if dtype == FLOAT16:
        if type(number) is not Scalar:
            return (Constant(Type.U16, int(cast_constant(number, dtype).view(np.uint16))),)
        operand = number.operand
        if not operand.type.is_float:
            operand = context.compute(Op.CONVERT, operand, type=Type.F32)
        return (pack_half(context, operand),)
    parts = convert(context, number, dtype).parts
    return (context.compute(Op.CONVERT, parts[0], type=Type.U8),) if dtype == BOOL else parts


def from_storage(context: Context, operands: tuple[Operand, ...], dtype: DType) -> Scalar:
    """The NumPy scalar that an element's content stands for."""
    if dtype.kind == "b":
        return Scalar(dtype, (nonzero(context, operands[0]),))
    if dtype == FLOAT16:
        return Scalar(dtype, (unpack_half(context, operands[0]),))
    return Scalar(dtype, tuple(operands))
