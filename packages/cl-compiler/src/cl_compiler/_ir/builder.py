"""Append statements to a body, with constant folding."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cl_compiler._ir import nodes
from cl_compiler._ir.operations import COMPARISONS, Builtin, Op, QueryOp
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Position, Type, Value, Variable

TRUE = Constant(Type.BOOL, True)
FALSE = Constant(Type.BOOL, False)

_INTEGER_FOLDS: dict[Op | Builtin, Callable[..., int]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.NEG: operator.neg,
    Op.MIN: min,
    Op.MAX: max,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.NOT: operator.invert,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.CONVERT: int,
    Op.ADD_FITS: lambda left, right: Type.I64.wrap(left + right) == left + right,
    Op.SUB_FITS: lambda left, right: Type.I64.wrap(left - right) == left - right,
    Op.MUL_FITS: lambda left, right: Type.I64.wrap(left * right) == left * right,
    Op.FLOOR_DIV: lambda left, right: left // right if right else 0,
    Op.FLOOR_MOD: lambda left, right: left % right if right else 0,
}
_NEUTRAL: dict[Op | Builtin, int] = {Op.ADD: 0, Op.SUB: 0, Op.MUL: 1, Op.OR: 0, Op.XOR: 0}


def integer(number: int) -> Constant:
    """An I64 constant, the type of indices."""
    return Constant(Type.I64, number)


def fold(op: Op | Builtin, operands: tuple[Operand, ...], type: Type) -> Operand | None:
    """The result of an operation, if it is one of the operands or an integer or BOOL constant."""
    first, last = operands[0], operands[-1]
    if op is Op.SELECT:
        return operands[1 if first.value else 2] if isinstance(first, Constant) else None
    if (op is Op.CONVERT or op is Op.BITCAST) and first.type is type:
        return first
    if first.type.is_float or type.is_float:
        return None
    if isinstance(last, Constant):
        known, other = last, first
    elif isinstance(first, Constant) and op is not Op.SUB:
        known, other = first, last
    else:
        return None
    if isinstance(other, Constant):
        if op not in _INTEGER_FOLDS:
            return None
        values = (known.value,) if len(operands) == 1 else (other.value, known.value)
        number = type.wrap(_INTEGER_FOLDS[op](*map(int, values)))
        return Constant(type, bool(number) if type.element is Type.BOOL else number)
    if _NEUTRAL.get(op) == known.value:
        return other
    if (op is Op.MUL or op is Op.AND) and not known.value:
        return known
    if type.element is Type.BOOL and (op is Op.AND or op is Op.OR):
        return other if op is Op.AND else known
    return None


class Builder:
    """Writes statements at the end of `body`, each marked with `position`."""

    def __init__(self, body: nodes.Body | None = None) -> None:
        self.body: nodes.Body = [] if body is None else body
        self.position: Position | None = None

    def emit(self, statement: nodes.Statement) -> None:
        self.body.append(statement)

    def compute(
        self, op: Op | Builtin, *operands: Operand, type: Type | None = None, exact: bool = False
    ) -> Operand:
        """Apply an operation. `type` is needed only where the operands do not tell the result's."""
        if type is None:
            type = operands[1 if op is Op.SELECT else 0].type
            type = Type.BOOL.times(type.lanes) if op in COMPARISONS else type
        folded = fold(op, operands, type)
        if folded is not None:
            return folded
        result = Value(type)
        self.body.append(nodes.Compute(self.position, result, op, operands, exact))
        return result

    def query(self, op: QueryOp, axis: int) -> Value:
        """Ask for an id or size on one of OpenCL's axes."""
        result = Value(Type.I64)
        self.emit(nodes.Query(self.position, result, op, axis))
        return result

    def read(self, variable: Variable) -> Value:
        result = Value(variable.type, variable.name)
        self.emit(nodes.Read(self.position, result, variable))
        return result

    def assign(self, variable: Variable, value: Operand) -> None:
        self.emit(nodes.Assign(self.position, variable, value))

    def load(self, memory: Memory, index: Operand, type: Type | None = None) -> Value:
        """Read one scalar, by default of the memory's own type."""
        result = Value(type or memory.element)
        self.emit(nodes.Load(self.position, (result,), memory, index))
        return result

    def store(self, memory: Memory, index: Operand, value: Operand) -> None:
        self.emit(nodes.Store(self.position, memory, index, (value,)))

    @contextmanager
    def inside(self, body: nodes.Body) -> Iterator[None]:
        """Write into another body for a while."""
        outer, self.body = self.body, body
        try:
            yield
        finally:
            self.body = outer

    def rewriting(self, body: nodes.Body) -> Iterator[nodes.Statement]:
        """Empty a body and yield its old statements. What the caller emits becomes the new content."""
        statements, body[:] = body[:], []
        with self.inside(body):
            for statement in statements:
                self.position = statement.position
                yield statement

    @contextmanager
    def when(self, condition: Operand) -> Iterator[nodes.Body]:
        """Write the `then` of an If; the body given is its `otherwise`, for `inside`."""
        statement = nodes.If(self.position, condition, [], [])
        self.emit(statement)
        with self.inside(statement.then):
            yield statement.otherwise

    @contextmanager
    def counting(self, count: Operand) -> Iterator[Value]:
        """Write the body of a loop from zero up to `count`; the value given is its counter."""
        zero, one = Constant(count.type, 0), Constant(count.type, 1)
        loop = nodes.For(self.position, Label(), Value(count.type), zero, count, one, 1, [])
        self.emit(loop)
        with self.inside(loop.body):
            yield loop.counter
