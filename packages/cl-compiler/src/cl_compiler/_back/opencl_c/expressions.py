"""Write constants and pure operations as C expressions, with no undefined behaviour.

Every expression has exactly the C type of its IR type, except that a BOOL may be an int that is 0 or 1.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from cl_compiler._ir import nodes
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Type

TYPE_NAMES = {
    Type.BOOL: "bool",
    Type.I8: "char",
    Type.I16: "short",
    Type.I32: "int",
    Type.I64: "long",
    Type.U8: "uchar",
    Type.U16: "ushort",
    Type.U32: "uint",
    Type.U64: "ulong",
    Type.F32: "float",
    Type.F64: "double",
}
# A lane of a vector of BOOL is a char, with all its bits set if it is true.
TYPE_NAMES |= {
    type.times(lanes): f"{'char' if type is Type.BOOL else name}{lanes}"
    for type, name in TYPE_NAMES.items()
    for lanes in (2, 4, 8, 16)
}
LANE_NAMES = "0123456789abcdef"
_SUFFIXES = {Type.I32: "", Type.I64: "L", Type.U32: "u", Type.U64: "UL"}

# How tightly an expression binds. The operators that readers confuse share LOOSE, and so get brackets.
LOOSE, SUM, PRODUCT, UNARY, ATOM = range(5)

ARITHMETIC: dict[Op | Builtin, tuple[str, int]] = {
    Op.ADD: ("+", SUM),
    Op.SUB: ("-", SUM),
    Op.MUL: ("*", PRODUCT),
    Op.DIV: ("/", PRODUCT),
    Op.REM: ("%", PRODUCT),
    Op.AND: ("&", LOOSE),
    Op.OR: ("|", LOOSE),
    Op.XOR: ("^", LOOSE),
    Op.SHL: ("<<", LOOSE),
    Op.SHR: (">>", LOOSE),
}
RELATIONS: dict[Op | Builtin, str] = {Op.EQ: "==", Op.NE: "!=", Op.LT: "<", Op.LE: "<="}
_OPPOSITES: dict[Op | Builtin, str] = {Op.EQ: "!=", Op.NE: "==", Op.LT: ">=", Op.LE: ">"}
_OVERFLOWING = frozenset({Op.ADD, Op.SUB, Op.MUL})


@dataclass(slots=True)
class Expression:
    """A piece of C that has no side effect."""

    text: str
    binding: int = ATOM
    reads: tuple[object, ...] = ()
    """The variables and memory that must stay unchanged for it to keep its value."""
    unsigned: Expression | None = None
    """For signed arithmetic that wraps, the unsigned expression that it casts."""
    opposite: Expression | None = None
    """For a BOOL, a plainer negation than `!`."""

    def within(self, binding: int) -> str:
        """The text as an operand that must bind at least so tightly."""
        return self.text if self.binding >= binding else f"({self.text})"

    def negated(self) -> Expression:
        return self.opposite or Expression(f"!{self.within(UNARY)}", UNARY, opposite=self)


def literal(constant: Constant) -> Expression:
    """The exact spelling of a constant."""
    type, value = constant.type, constant.value
    if type.lanes > 1:
        lane = Constant(Type.I8, -int(value)) if type.element is Type.BOOL else Constant(type.element, value)
        return Expression(f"({TYPE_NAMES[type]})({literal(lane).text})", UNARY)
    if type is Type.BOOL:
        return Expression("true" if value else "false")
    if type.is_float:
        text = _float_literal(type, float(value))
    elif type.bits < 32:
        text = f"({TYPE_NAMES[type]}){int(value)}"
    elif type.is_signed and value == type.lowest:
        return Expression(f"{int(value) + 1}{_SUFFIXES[type]} - 1", SUM)
    else:
        text = f"{int(value)}{_SUFFIXES[type]}"
    return Expression(text, UNARY if text[0] in "-(" else ATOM)


def _float_literal(type: Type, value: float) -> str:
    single = type is Type.F32
    if math.isnan(value):  # The NAN macro has another payload than Python's on some drivers.
        if single:
            return f"as_float({np.float32(value).view(np.uint32):#x}u)"
        return f"as_double({np.float64(value).view(np.uint64):#x}UL)"
    if math.isinf(value):
        return f"{'' if single else '(double)'}{'-' * (value < 0)}INFINITY"
    if not single:
        return repr(value)
    # Not str(), which follows the user's print options.
    plain = value == 0 or 1e-4 <= abs(value) < 1e9
    spell = np.format_float_positional if plain else np.format_float_scientific
    return spell(np.float32(value), trim="0") + "f"


def cast(type_name: str, operand: Expression) -> Expression:
    return Expression(f"({type_name}){operand.within(UNARY)}", UNARY)


def call(function: str, *operands: Expression) -> Expression:
    return Expression(f"{function}({', '.join([operand.text for operand in operands])})")


def infix(left: Expression, symbol: str, binding: int, right: Expression) -> Expression:
    if binding == LOOSE:
        return Expression(f"{left.within(UNARY)} {symbol} {right.within(UNARY)}", LOOSE)
    return Expression(f"{left.within(binding)} {symbol} {right.within(binding + 1)}", binding)


def _as_unsigned(operand: Expression, type: Type) -> Expression:
    return operand.unsigned or cast("ulong" if type.bits == 64 else "uint", operand)


def _wrapped(unsigned: Expression, type: Type) -> Expression:
    result = cast(TYPE_NAMES[type], unsigned)
    if type.bits >= 32:
        result.unsigned = unsigned
    return result


def _promoted(expression: Expression, type: Type) -> Expression:
    """Undo C's promotion of narrow integers to int."""
    return cast(TYPE_NAMES[type], expression) if 1 < type.bits < 32 else expression


def _arithmetic(step: nodes.Compute, left: Expression, right: Expression) -> Expression:
    op, type = step.op, step.result.type
    symbol, binding = ARITHMETIC[op]
    if type.is_float:
        return infix(left, symbol, binding, right)
    if type.bits < 32:
        may_overflow = op is Op.SHL or (op is Op.MUL and type is Type.U16)
    else:
        may_overflow = type.is_signed and (op is Op.SHL or (op in _OVERFLOWING and not step.exact))
    if may_overflow:
        return _wrapped(infix(_as_unsigned(left, type), symbol, binding, right.unsigned or right), type)
    return _promoted(infix(left, symbol, binding, right), type)


def compute(step: nodes.Compute, operands: list[Expression]) -> Expression:
    """A pure operation on the expressions of its operands."""
    op, type, first = step.op, step.result.type, operands[0]
    if op in ARITHMETIC:
        return _arithmetic(step, first, operands[1])
    source = step.operands[0].type
    if op in RELATIONS:
        left, right = first.within(SUM), operands[1].within(SUM)
        result = Expression(f"{left} {RELATIONS[op]} {right}", LOOSE)
        if not source.is_float or op is Op.EQ or op is Op.NE:
            result.opposite = Expression(f"{left} {_OPPOSITES[op]} {right}", LOOSE)
        return result
    match op:
        case Op.SELECT:
            choice = f"{first.within(UNARY)} ? {operands[1].within(SUM)} : {operands[2].within(SUM)}"
            return _promoted(Expression(choice, LOOSE), type)
        case Op.CONVERT if source.is_float and type.is_integer:
            return call(f"convert_{TYPE_NAMES[source]}_to_{TYPE_NAMES[type]}", first)
        case Op.BITCAST if source.is_float or type.is_float:
            return call(f"as_{TYPE_NAMES[type]}", first)
        case Op.CONVERT | Op.BITCAST:
            return cast(TYPE_NAMES[type], first)
        case Op.NOT if type is Type.BOOL:
            opposite = first.negated()
            return Expression(opposite.text, opposite.binding, opposite=first)
        case Op.NOT:
            return _promoted(Expression(f"~{first.within(UNARY)}", UNARY), type)
        case Op.NEG if type.is_signed and type.bits >= 32 and not step.exact:
            return _wrapped(Expression(f"-{_as_unsigned(first, type).within(ATOM)}", UNARY), type)
        case Op.NEG:
            return _promoted(Expression(f"-{first.within(ATOM)}", UNARY), type)
        case Op.PACK_HALF:
            return call(f"half_from_{TYPE_NAMES[source]}", first)
        case Op.UNPACK_HALF:
            return call("half_to_float", first)
    return call(op.value, *operands)
