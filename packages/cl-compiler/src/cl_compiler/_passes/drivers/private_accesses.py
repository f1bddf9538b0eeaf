"""Work around three faults of Intel's CPU runtime in memory accesses.

- Its vector code mishandles a private array whose index depends on arguments, ids or data: it reads the
  element even if no item gets there, and after a store it can give every item the first one's value of a
  variable. Such a kernel is not vectorised.
- It merges stores of equal bytes to neighbouring private elements, as from `np.zeros`, into one fill, which
  its vector code drops. That affects arrays with a run-time index, which stay in memory. So each stored value
  is hidden behind a call that the runtime folds only after vectorising. For single bytes, the index is.
- It treats a vector of two floats as a complex number, and drops the products with zero that should give NaN.
  So such pairs are stored one by one.
"""

from __future__ import annotations

import dataclasses

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Memory, Operand, Space, Type, Value


def protect_accesses(kernel: nodes.KernelIR) -> None:
    fixed: set[Operand] = set()  # The values that follow from constants and from counters between constants.
    in_memory: set[Memory] = set()
    scalar = kernel.lanes == 1
    for step in walk.walk([step for body in kernel.bodies for step in body]):
        if isinstance(step, nodes.For | nodes.Compute):
            if all(type(operand) is Constant or operand in fixed for operand in walk.operands(step)):
                fixed.add(step.counter if isinstance(step, nodes.For) else step.result)
        elif isinstance(step, nodes.Load | nodes.Store) and step.memory.space is Space.PRIVATE:
            if type(step.index) is Constant:
                continue
            in_memory.add(step.memory)
            scalar |= step.index not in fixed
    if scalar:
        kernel.lanes = 1
    for body in kernel.bodies:
        stores = _Stores(set() if scalar else in_memory)
        stores.rewrite(body)
        if stores.zero is not None:
            body.insert(0, nodes.Compute(None, stores.zero, Builtin.CLZ, (integer(-1),)))


class _Stores(Builder):
    def __init__(self, hidden_from_fills: set[Memory]) -> None:
        super().__init__()
        self._arrays = hidden_from_fills
        self.zero: Value | None = None

    def rewrite(self, body: nodes.Body) -> None:
        for step in self.rewriting(body):
            if isinstance(step, nodes.Store):
                self._store(step)
            else:
                self.emit(step)
            for inner in walk.bodies(step):
                self.rewrite(inner)

    def _hidden(self, operand: Operand) -> Operand:
        kind = operand.type
        if kind.is_float:
            bits = self.compute(Op.BITCAST, operand, type=Type.I32 if kind is Type.F32 else Type.I64)
            return self.compute(Op.BITCAST, self._hidden(bits), type=kind)
        self.zero = self.zero or Value(Type.I64, "zero")
        return self.compute(Op.XOR, operand, self.compute(Op.CONVERT, self.zero, type=kind))

    def _store(self, step: nodes.Store) -> None:
        if step.memory in self._arrays:
            if step.values[0].type.size == 1:
                step = dataclasses.replace(step, index=self._hidden(step.index))
            else:
                step = dataclasses.replace(step, values=tuple(map(self._hidden, step.values)))
        if len(step.values) == 2 and step.values[0].type.is_float:
            first, second = step.values
            width = integer(first.type.bits // step.memory.element.bits)
            self.store(step.memory, step.index, first)
            self.store(step.memory, self.compute(Op.ADD, step.index, width), second)
        else:
            self.emit(step)
