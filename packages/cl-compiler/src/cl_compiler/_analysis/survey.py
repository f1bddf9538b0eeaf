"""A first scan of a function, for what a forward pass must know in advance."""

from __future__ import annotations

from collections import Counter, defaultdict
from operator import itemgetter
from typing import Any

from cl_compiler._ir import nodes
from cl_compiler._ir.operations import HIGH_LEVEL
from cl_compiler._ir.rewrite import waits
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Space, Type, Value, Variable
from cl_compiler._ir.walk import BODIES


class Survey:
    """The facts of one function that do not depend on the path through it."""

    def __init__(self, body: nodes.Body) -> None:
        self.assigned: dict[nodes.Statement, dict[Variable, None]] = {}
        """The variables that each loop and Everyone may change."""
        self.jumps: Counter[Label] = Counter()
        self.collective: set[nodes.Statement] = set()
        """The statements with a barrier, an exchange in a sub-group or an Everyone inside."""
        self.heights: dict[nodes.Statement, int] = {}
        """For each loop, the depth of the nest that it heads."""
        self.cells: dict[Memory, dict[int, Variable]] = {}
        """The private memories whose every index is constant, and a variable for each element."""
        self.sources: dict[Value, Any] = {}
        """The Compute, Read or For that defines a value."""
        self.contents: defaultdict[Variable, list[Operand]] = defaultdict(list)
        self.proof_operands: list[Operand] = []
        """The indices, and the operands of floor divisions and of overflow tests."""
        self.reported: list[Operand] = []
        """The numbers that failed checks report, such as one that does not fit an element."""

        self._private: defaultdict[Memory, list[Any]] = defaultdict(list)
        self._changes: list[Variable | nodes.Store] = []
        self._spans: dict[nodes.Statement, slice] = {}
        self._barriers = 0
        self._scan(body)
        self.has_barriers = bool(self._barriers)
        for memory, accesses in self._private.items():
            self._split(memory, accesses)
        for statement, span in self._spans.items():
            self.assigned[statement] = {
                variable: None for change in self._changes[span] for variable in self._changed(change)
            }

    def cell_variables(self, access: nodes.Load | nodes.Store) -> list[Variable]:
        """The variables that stand for the elements of an access to one of `cells`."""
        cells = self.cells[access.memory]
        return [cells[start] for start, _ in _elements(access)]

    def _changed(self, change: Variable | nodes.Store) -> list[Variable]:
        if isinstance(change, Variable):
            return [change]
        return self.cell_variables(change) if change.memory in self.cells else []

    def _scan(self, body: nodes.Body) -> int:
        height = 0
        statement: Any
        for statement in body:
            kind = type(statement)
            if kind is nodes.Compute or kind is nodes.Read:
                self.sources[statement.result] = statement
                if kind is nodes.Compute and statement.op in HIGH_LEVEL:
                    self.proof_operands += statement.operands
            elif kind is nodes.Assign:
                self._changes.append(statement.variable)
                self.contents[statement.variable].append(statement.value)
            elif kind is nodes.Require:
                self.reported += statement.report.values if statement.report else ()
            elif kind is nodes.Index:
                self.proof_operands.append(statement.index)
            elif kind is nodes.Load or kind is nodes.Store:
                if statement.memory.space is Space.PRIVATE:
                    self._private[statement.memory].append(statement)
                    if kind is nodes.Store:
                        self._changes.append(statement)
            elif kind is nodes.Break or kind is nodes.Continue:
                self.jumps[statement.label] += 1
            elif waits(statement):
                self._barriers += 1
            elif kind in BODIES:
                height = max(height, self._scan_nest(statement))
        return height

    def _scan_nest(self, statement: Any) -> int:
        kind, start, barriers = type(statement), len(self._changes), self._barriers
        if kind is nodes.For:
            self.sources[statement.counter] = statement
        self._barriers += kind is nodes.Everyone
        height = max(map(self._scan, BODIES[kind](statement)))
        if barriers != self._barriers:
            self.collective.add(statement)
        if kind is not nodes.If and kind is not nodes.Block:
            self._spans[statement] = slice(start, len(self._changes))
        if kind is nodes.For or kind is nodes.Loop:
            height = self.heights[statement] = height + 1
        return height

    def _split(self, memory: Memory, accesses: list[nodes.Load | nodes.Store]) -> None:
        if any(type(access.index) is not Constant for access in accesses):
            return
        elements = sorted({found for access in accesses for found in _elements(access)}, key=itemgetter(0))
        reach = 0
        for start, kind in elements:
            if start < reach:
                return
            reach = start + kind.size
        self.cells[memory] = {
            start: Variable(kind, f"{memory.name}_{start // kind.size}") for start, kind in elements
        }


def _elements(access: nodes.Load | nodes.Store) -> list[tuple[int, Type]]:
    """The byte at which each scalar of an access with a constant index starts, and its type."""
    assert isinstance(access.index, Constant)
    moved = access.results if isinstance(access, nodes.Load) else access.values
    start, kind = int(access.index.value) * access.memory.element.size, moved[0].type
    return [(start + place * kind.size, kind) for place in range(len(moved))]
