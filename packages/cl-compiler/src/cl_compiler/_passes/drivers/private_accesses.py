"""Rewrite the kinds of memory access that Intel's CPU runtime miscompiles.

If items choose between two fixed elements of a private array, as in `counts[x > 0] += 1`, its vector code
takes the first item's element for all. So an index that an optimiser could reduce to such a choice is
hidden behind a call, which the runtime folds away only after it has vectorised.

If neighbouring private elements get equal bytes, as from `np.zeros`, it makes the stores one fill, which its
vector code drops. That matters for an array with run-time indices, which stays in memory. So each value
stored there is hidden too, or for single bytes, which make a fill whatever they are, its index.

It takes a vector of two floats for a complex number, and then drops the products with zero that should give
NaN. So such pairs are stored one by one.
"""

from __future__ import annotations

import dataclasses

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Memory, Operand, Space, Type, Value

_LINEAR = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.CONVERT})


def protect_accesses(kernel: nodes.KernelIR) -> None:
    """Rewrite functions in place, and say whether the runtime must not vectorise the kernel.

    That is so if the index of a private element depends on arguments, ids or data. Vector code reads such an
    element even if no item gets there, and after a store to one it can give all items the first one's value
    of a variable.
    """
    indices = _Indices()
    for body in kernel.bodies:
        for step in walk.walk(body):
            indices.follow(step)
    if indices.unsettled:
        kernel.lanes = 1
    for body in kernel.bodies:
        accesses = _Accesses(None if indices.unsettled else indices)
        accesses.rewrite(body)
        if accesses.zero is not None:
            body.insert(0, nodes.Compute(None, accesses.zero, Builtin.CLZ, (integer(-1),)))


class _Indices:
    """How a kernel's items index their private arrays."""

    def __init__(self) -> None:
        self.unsettled = False
        """Whether some index depends on more than constants and counters between constants."""
        self.in_memory: set[Memory] = set()
        """The private arrays that have a run-time index."""
        self._settled: set[Operand] = set()
        self._shared: set[Operand] = set()
        """The values that are the same for all items."""
        self._linear: set[Operand] = set()
        """Those, and the integers that are sums and products of them and of ids."""

    def is_chosen(self, step: nodes.Load | nodes.Store) -> bool:
        return (
            step.memory.space is Space.PRIVATE
            and type(step.index) is Value
            and step.index not in self._linear
        )

    def follow(self, step: nodes.Statement) -> None:
        if isinstance(step, nodes.For | nodes.Compute) and all(
            type(operand) is Constant or operand in self._settled for operand in walk.operands(step)
        ):
            self._settled.add(step.counter if isinstance(step, nodes.For) else step.result)
        if isinstance(step, nodes.Load | nodes.Store):
            if step.memory.space is Space.PRIVATE and type(step.index) is not Constant:
                self.in_memory.add(step.memory)
                self.unsettled |= step.index not in self._settled
        elif type(step) is nodes.Query:
            self._linear.add(step.result)
        elif type(step) is nodes.For:
            self._derive(step.counter, (step.start, step.step), True)
        elif type(step) is nodes.Compute:
            self._derive(step.result, step.operands, step.op in _LINEAR and step.operands[0].type.is_integer)

    def _derive(self, result: Value, operands: tuple[Operand, ...], linear: bool) -> None:
        values = [operand for operand in operands if type(operand) is Value]
        if self._shared.issuperset(values):
            self._shared.add(result)
            self._linear.add(result)
        elif linear and self._linear.issuperset(values):
            self._linear.add(result)


class _Accesses(Builder):
    def __init__(self, indices: _Indices | None) -> None:
        super().__init__()
        self.indices = indices
        """None for a scalar kernel, whose private arrays need no care."""
        self.zero: Value | None = None

    def rewrite(self, body: nodes.Body) -> None:
        for step in self.rewriting(body):
            if isinstance(step, nodes.Load | nodes.Store):
                self._access(step)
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

    def _access(self, step: nodes.Load | nodes.Store) -> None:
        if self.indices and self.indices.is_chosen(step):
            step = dataclasses.replace(step, index=self._hidden(step.index))
        elif self.indices and type(step) is nodes.Store and step.memory in self.indices.in_memory:
            if step.values[0].type.size == 1:
                step = dataclasses.replace(step, index=self._hidden(step.index))
            else:
                step = dataclasses.replace(step, values=tuple(map(self._hidden, step.values)))
        if type(step) is nodes.Store and len(step.values) == 2 and step.values[0].type.is_float:
            first, second = step.values
            width = integer(first.type.bits // step.memory.element.bits)
            self.store(step.memory, step.index, first)
            self.store(step.memory, self.compute(Op.ADD, step.index, width), second)
        else:
            self.emit(step)
