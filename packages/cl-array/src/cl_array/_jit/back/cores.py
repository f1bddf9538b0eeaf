"""Write what a CPU's work-item does. There a branch that is rarely taken costs less than a selection."""

from __future__ import annotations

import ast
import operator
from typing import Any

import numpy as np

from cl_array._jit.back.kernels import KernelWriter
from cl_array._jit.back.syntax import applied, assign, name
from cl_array._jit.ir.expressions import Const, Expr, wrap
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import Body, Check, Statement, bodies


def _is_place(index: int, extent: int) -> Any:
    return np.uint64(np.int64(index)) < np.uint64(np.int64(extent))


def _remainder(dividend: int, divisor: int) -> int:
    """As in `(i + 1) % n`, most dividends may need no division."""
    if (dividend >= 0) & (dividend < divisor):
        return dividend
    return int(np.int64(dividend) % divisor)


def _checked_index(statement: Statement) -> tuple[Expr, Expr] | None:
    """The index and the extent, if a statement checks an index that may count from either end."""
    if not isinstance(statement, Check) or statement.condition.head is not operator.and_:
        return None
    low, high = statement.condition.operands
    if low.head is not operator.ge or high.head is not operator.lt or statement.condition.buffers:
        return None
    index, extent = high.operands
    is_plain = index.kind == extent.kind == INT and low.operands == (index, -extent)
    return (index, extent) if is_plain and statement.shown == (index, extent) else None


class CoreWriter(KernelWriter):
    """It counts a negative index from the end in the branch that checks it, and so off the usual path."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._places: dict[tuple[Expr, ...], str] = {}
        """For each index and extent that have been checked, the variable for the index from the start."""

    def _forget(self, statement: Statement) -> None:
        assigned = statement.effects.assigns
        places = self._places.items()
        self._places = {
            key: text for key, text in places if all(assigned.isdisjoint(e.variables) for e in key)
        }

    def body(self, body: Body) -> None:
        outer = dict(self._places)
        for statement in body:
            if bodies(statement):
                self._forget(statement)
            self.statement(statement)
            self._forget(statement)
        self._places = outer

    def statement(self, statement: Statement) -> None:
        if (pair := _checked_index(statement)) is None:
            super().statement(statement)
            return
        place, (index, extent) = self.name_of(object()), map(self.keep, self.values(*pair))

        def from_the_end() -> None:
            KernelWriter.statement(self, statement)
            self.lines.append(assign(place, applied(operator.add, index, extent)))

        self.lines.append(assign(place, index))
        self.when(applied(operator.not_, self.call(_is_place, index, extent)), from_the_end)
        self._places[pair] = place

    def operation(self, node: Expr, operands: list[ast.expr]) -> ast.expr:
        if node.head is wrap and node.operands in self._places:
            return name(self._places[node.operands])
        if node.head is operator.mod and node.kind == INT and type(node.operands[1]) is not Const:
            return self.call(_remainder, *operands)
        return super().operation(node, operands)
