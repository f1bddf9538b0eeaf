"""Rewrite the two kinds of memory access that Intel's CPU runtime miscompiles.

If items choose between two fixed elements of a private array, as in `counts[x > 0] += 1`, its vector code
takes the first item's element for all. So an index that an optimiser could reduce to such a choice is
hidden behind a call, which the runtime folds away only after it has vectorised.

It takes a vector of two floats for a complex number, and then drops the products with zero that should give
NaN. So such pairs are stored one by one.
"""

from __future__ import annotations

import dataclasses

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Operand, Space, Type, Value

_LINEAR = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.CONVERT})


def protect_accesses(body: nodes.Body) -> bool:
    """Rewrite one function in place, and say whether items store to private elements of their own choosing.

    The runtime must not vectorise such a kernel: after the branches round those stores, it can give all items
    the first one's value of a variable.
    """
    accesses = _Accesses()
    accesses.rewrite(body)
    if accesses.zero is not None:
        body.insert(0, nodes.Compute(None, accesses.zero, Builtin.CLZ, (integer(-1),)))
    return accesses.scatters


class _Accesses(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.zero: Value | None = None
        self.scatters = False
        self._shared: set[Operand] = set()
        """The values that are the same for all items."""
        self._linear: set[Operand] = set()
        """Those, and the integers that are sums and products of them and of ids."""

    def rewrite(self, body: nodes.Body) -> None:
        steps, body[:] = body[:], []
        with self.inside(body):
            for step in steps:
                self.position = step.position
                self._follow(step)
                if isinstance(step, nodes.Load | nodes.Store):
                    self._access(step)
                else:
                    self.emit(step)
                for inner in walk.bodies(step):
                    self.rewrite(inner)

    def _follow(self, step: nodes.Statement) -> None:
        if type(step) is nodes.Query:
            self._linear.add(step.result)
            return
        operands: tuple[Operand, ...]
        if type(step) is nodes.For:
            result, operands, linear = step.counter, (step.start, step.step), True
        elif type(step) is nodes.Compute:
            result, operands = step.result, step.operands
            linear = step.op in _LINEAR and operands[0].type.is_integer
        else:
            return
        values = [operand for operand in operands if type(operand) is Value]
        if self._shared.issuperset(values):
            self._shared.add(result)
            self._linear.add(result)
        elif linear and self._linear.issuperset(values):
            self._linear.add(result)

    def _access(self, step: nodes.Load | nodes.Store) -> None:
        if (
            step.memory.space is Space.PRIVATE
            and type(step.index) is Value
            and step.index not in self._linear
        ):
            self.scatters |= type(step) is nodes.Store
            self.zero = self.zero or Value(Type.I64, "zero")
            step = dataclasses.replace(step, index=self.compute(Op.XOR, step.index, self.zero))
        if type(step) is nodes.Store and len(step.values) == 2 and step.values[0].type.is_float:
            first, second = step.values
            width = integer(first.type.bits // step.memory.element.bits)
            self.store(step.memory, step.index, first)
            self.store(step.memory, self.compute(Op.ADD, step.index, width), second)
        else:
            self.emit(step)
