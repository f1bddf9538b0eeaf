"""Write pure operations on vectors as C expressions. C does not promote their lanes, as it does scalars."""

from __future__ import annotations

from cl_compiler._back.opencl_c.expressions import (
    ARITHMETIC,
    ATOM,
    LANE_NAMES,
    LOOSE,
    RELATIONS,
    TYPE_NAMES,
    UNARY,
    Expression,
    call,
    infix,
)
from cl_compiler._ir import nodes
from cl_compiler._ir.operations import ACROSS_LANES, Op
from cl_compiler._ir.rewrite import unsigned
from cl_compiler._ir.types import Type

REPEATING = frozenset({Op.SHUFFLE, Op.ANY})
"""The operations whose text has an operand more than once."""
_WRAPPING = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.SHL, Op.NEG})


def _prefixed(symbol: str, operand: Expression) -> Expression:
    return Expression(f"{symbol}{operand.within(ATOM)}", UNARY)


def _converted(operand: Expression, type: Type) -> Expression:
    return call(f"convert_{TYPE_NAMES[type]}", operand)


def _reinterpreted(operand: Expression, type: Type) -> Expression:
    return call(f"as_{TYPE_NAMES[type]}", operand)


def _across_lanes(step: nodes.Compute, operands: list[Expression]) -> Expression:
    type, lanes, first = step.result.type, step.operands[0].type.lanes, operands[0].within(ATOM)
    if step.op is Op.ANY:
        if lanes == 16:
            return Expression(f"(as_ulong({first}.lo) | as_ulong({first}.hi)) != 0", LOOSE)
        return Expression(f"as_{TYPE_NAMES[Type[f'U{8 * lanes}']]}({first}) != 0", LOOSE)
    if step.op is Op.PACK:
        is_mask = type.element is Type.BOOL
        parts = [f"(char)-({each.text})" if is_mask else each.text for each in operands]
    else:
        parts = [
            f"{operands[at // lanes].within(ATOM)}.s{LANE_NAMES[at % lanes]}" for at in step.chosen_lanes
        ]
    if step.op is Op.LANE:
        return Expression(f"{parts[0]} != 0", LOOSE) if type is Type.BOOL else Expression(parts[0])
    return Expression(f"({TYPE_NAMES[type]})({', '.join(parts)})", UNARY)


def compute(step: nodes.Compute, operands: list[Expression]) -> Expression:
    """A pure operation that takes or gives vectors, on the expressions of its operands."""
    op, type, source, first = step.op, step.result.type, step.operands[0].type, operands[0]
    if op in ACROSS_LANES:
        return _across_lanes(step, operands)
    if op in ARITHMETIC or op is Op.NEG:
        wraps = type.is_signed and op in _WRAPPING
        left, *right = [_reinterpreted(each, unsigned(type)) for each in operands] if wraps else operands
        result = infix(left, *ARITHMETIC[op], right[0]) if right else _prefixed("-", left)
        return _reinterpreted(result, type) if wraps else result
    if op in RELATIONS:
        return _converted(infix(first, RELATIONS[op], LOOSE, operands[1]), type)
    match op:
        case Op.SELECT:
            mask = _converted(first, Type[f"I{8 * type.size}"].times(type.lanes))
            return Expression(
                f"{mask.text} ? {operands[1].within(UNARY)} : {operands[2].within(UNARY)}", LOOSE
            )
        case Op.CONVERT:
            return _converted(_prefixed("-", first) if source.element is Type.BOOL else first, type)
        case Op.BITCAST:
            return _reinterpreted(first, type)
        case Op.NOT:
            return _prefixed("~", first)
    return call(op.value, *operands)
