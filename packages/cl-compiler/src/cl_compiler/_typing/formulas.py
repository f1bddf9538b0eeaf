"""Integer expressions of a kernel's arguments and sizes, which the host can evaluate before a launch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from cl_compiler._ir.builder import fold
from cl_compiler._ir.operations import Builtin, LaunchSize, Op
from cl_compiler._ir.types import Constant, Operand, Parameter, Type, Value

_LARGEST = 200
_OPERATIONS = frozenset(
    {Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.MIN, Op.MAX, Op.FLOOR_DIV, Op.FLOOR_MOD, Op.CONVERT, Op.SELECT}
    | {Op.EQ, Op.NE, Op.LT, Op.LE}
)


@dataclass(frozen=True, slots=True)
class Operation:
    """An operation on formulas."""

    op: Op | Builtin
    type: Type
    operands: tuple[Formula, ...]
    size: int


Formula: TypeAlias = Constant | Parameter | LaunchSize | Operation


class Formulas:
    """The formula of each value that has one."""

    def __init__(self) -> None:
        self.known: dict[Value, Formula] = {}

    def find(self, operand: Operand) -> Formula | None:
        """An operand's formula, or None if only the device can know its value."""
        return operand if isinstance(operand, (Constant, Parameter)) else self.known.get(operand)

    def note(self, result: Value, op: Op | Builtin, operands: tuple[Operand, ...]) -> None:
        """Remember an operation, if its operands have formulas."""
        if op not in _OPERATIONS or result.type.is_float or isinstance(result, Parameter):
            return
        parts, size = [], 1
        for operand in operands:
            part = self.find(operand)
            if part is None or operand.type.is_float:
                return
            parts.append(part)
            size += part.size if isinstance(part, Operation) else 1
        if size <= _LARGEST:
            self.known.setdefault(result, Operation(op, result.type, tuple(parts), size))


def leaves(formula: Formula) -> Iterator[Parameter | LaunchSize]:
    """What a formula depends on."""
    if isinstance(formula, Operation):
        for operand in formula.operands:
            yield from leaves(operand)
    elif not isinstance(formula, Constant):
        yield formula


def evaluate(formula: Formula, value_of: Callable[[Parameter | LaunchSize], int]) -> Constant:
    """Evaluate a formula with the device's integer arithmetic."""
    match formula:
        case Constant():
            return formula
        case Operation(op, type, operands):
            result = fold(op, tuple(evaluate(operand, value_of) for operand in operands), type)
            assert isinstance(result, Constant)
            return result
    return Constant(formula.type if isinstance(formula, Parameter) else Type.I64, value_of(formula))
