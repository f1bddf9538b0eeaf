"""Identities that hold for any operands, beyond those that the builder applies."""

from __future__ import annotations

from collections.abc import Mapping

from cl_compiler._ir import nodes
from cl_compiler._ir.builder import FALSE, TRUE, Builder
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Operand, Type

OPPOSITE: dict[Op | Builtin, Op] = {Op.LT: Op.LE, Op.LE: Op.LT, Op.EQ: Op.NE, Op.NE: Op.EQ}
"""For integers, the comparison that is true of the swapped operands where this one is false."""

_IDEMPOTENT = frozenset({Op.AND, Op.OR, Op.MIN, Op.MAX})
_EXACT_IN_FLOAT = 1 << 24

Definitions = Mapping[Operand, nodes.Compute]


def identity(
    builder: Builder, definitions: Definitions, op: Op | Builtin, operands: tuple[Operand, ...], kind: Type
) -> Operand | None:
    """A simpler way to an operation's result, if there is one."""
    first, last = operands[0], operands[-1]
    if op is Op.SELECT:
        return _select(builder, first, operands[1], last)
    if op is Op.CONVERT:
        return _convert(builder, definitions.get(first), first, kind)
    if op is Op.PACK_HALF and (source := definitions.get(first)) and source.op is Op.UNPACK_HALF:
        return source.operands[0]
    if first.type.is_float:
        # `0.0 + x * x`, which starts a sum of squares, is `x * x`, since a square is never -0.0.
        source = definitions.get(last) if op is Op.ADD and first == Constant(kind, 0.0) else None
        return last if source and source.op is Op.MUL and source.operands[0] is source.operands[1] else None
    if op is Op.NOT:
        return _invert(builder, definitions.get(first))
    if op is Op.BITCAST and kind.is_integer:
        return builder.compute(Op.CONVERT, first, type=kind)
    if len(operands) != 2:
        return None
    if first is last:
        if op in OPPOSITE:
            return TRUE if op is Op.EQ or op is Op.LE else FALSE
        if op is Op.SUB:
            return Constant(kind, 0)
        return first if op in _IDEMPOTENT else None
    if type(last) is not Constant:
        return None
    if op is Op.SHL or op is Op.SHR:
        return _shift(op, first, int(last.value))
    if op is Op.EQ or op is Op.NE:
        return _test(builder, definitions.get(first), first, (op is Op.NE) != bool(last.value), last)
    return None


def _select(builder: Builder, condition: Operand, yes: Operand, no: Operand) -> Operand | None:
    if yes is no or (not yes.type.is_float and yes == no):
        return yes
    if yes.type is not Type.BOOL:
        return None
    if no == FALSE or no is condition:
        return builder.compute(Op.AND, condition, yes)
    if yes == TRUE or yes is condition:
        return builder.compute(Op.OR, condition, no)
    if no == TRUE:
        return builder.compute(Op.OR, builder.compute(Op.NOT, condition), yes)
    if yes == FALSE:
        return builder.compute(Op.AND, builder.compute(Op.NOT, condition), no)
    return None


def _convert(builder: Builder, source: nodes.Compute | None, operand: Operand, kind: Type) -> Operand | None:
    if operand.type.is_float:
        return None
    if isinstance(operand, Constant):
        small = abs(operand.value) <= _EXACT_IN_FLOAT
        return Constant(kind, float(operand.value)) if kind.is_float and small else None
    if source is None or source.op is not Op.CONVERT or source.operands[0].type.is_float:
        return None
    original, middle = source.operands[0], operand.type
    kept = middle.lowest <= original.type.lowest and original.type.highest <= middle.highest
    if kept or (kind.is_integer and kind.bits <= middle.bits):
        return builder.compute(Op.CONVERT, original, type=kind)
    return None


def _invert(builder: Builder, source: nodes.Compute | None) -> Operand | None:
    if source is None:
        return None
    if source.op is Op.NOT:
        return source.operands[0]
    if source.op is Op.EQ or source.op is Op.NE:
        return builder.compute(OPPOSITE[source.op], *source.operands)
    if source.op in OPPOSITE and source.operands[0].type.is_integer:
        return builder.compute(OPPOSITE[source.op], *reversed(source.operands))
    return None


def _shift(op: Op, operand: Operand, count: int) -> Operand | None:
    if not count:
        return operand
    if not isinstance(operand, Constant) or not 0 < count < operand.type.bits:
        return None
    number = int(operand.value)
    return Constant(operand.type, operand.type.wrap(number << count if op is Op.SHL else number >> count))


def _test(
    builder: Builder, source: nodes.Compute | None, operand: Operand, same: bool, constant: Constant
) -> Operand | None:
    """Compare a BOOL, or an integer made of one, with 0 or 1."""
    if source is not None and source.op is Op.CONVERT and constant.value in (0, 1):
        operand = source.operands[0]
    if operand.type is not Type.BOOL:
        return None
    return operand if same else builder.compute(Op.NOT, operand)
