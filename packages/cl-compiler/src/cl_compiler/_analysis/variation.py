"""The dependency graph behind `Agreement` and `Uniformity`: an edge means "if this varies, so does that"."""

from __future__ import annotations

import abc
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeAlias

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import ITEM_IDS
from cl_compiler._ir.types import Label, Value

Target: TypeAlias = tuple[Label, bool] | None
"""Where a jump goes: a label and whether it continues there, or None for the end of the kernel."""

VARYING = object()
"""The root of the graph, which stands for all that differs from one item to the next."""


class Variation(abc.ABC):
    """The rules for pure operations and control flow. Subclasses give those for the other statements.

    The graph's nodes are values, variables and statements. A statement stands for its own decision: the
    side that an If takes, the iteration in which a loop ends, or whether a jump is taken.
    """

    def __init__(self, end: Label | None) -> None:
        self.collective: set[nodes.Statement] = set()
        """Barriers, Everyones, and the statements around them."""
        self.with_barrier: set[nodes.Statement] = set()
        """Those of them that involve the whole group, and not just a sub-group."""

        self._end = end
        self._dependents: defaultdict[object, list[object]] = defaultdict(list)
        self._defined: set[Value] = set()
        self._parents: dict[nodes.Statement, nodes.Statement | None] = {}
        self._owners: dict[Label, nodes.Statement] = {}
        self._jumps: list[nodes.Statement] = []

    def target(self, jump: Any) -> Target:
        """Where a Break, Continue or Return goes."""
        if type(jump) is nodes.Return or jump.label is self._end:
            return None
        return jump.label, type(jump) is nodes.Continue

    @abc.abstractmethod
    def _link_other(self, statement: Any, control: object) -> None:
        """Record a statement that this class has no rule for."""

    def _link(self, body: nodes.Body, parent: nodes.Statement | None, control: object) -> None:
        """Record a body. `control` is the node that varies if only some items run it."""
        statement: Any
        for statement in body:
            kind = type(statement)
            self._parents[statement] = parent
            self._defined.update(walk.RESULTS[kind](statement))
            if kind is nodes.Compute:
                self._depend(statement.result, statement.operands)
            elif kind is nodes.Query:
                if statement.op in ITEM_IDS:
                    self._dependents[VARYING].append(statement.result)
            elif kind is nodes.Barrier:
                self._mark(statement, self.collective)
                self._mark(statement, self.with_barrier)
            elif kind in walk.JUMPS:
                self._jumps.append(statement)
            elif kind in walk.BODIES and kind is not nodes.Everyone:
                self._link_nest(statement, control)
            else:
                self._link_other(statement, control)

    def _link_nest(self, statement: Any, control: object) -> None:
        kind, inner = type(statement), object()
        self._depend(statement, walk.operands(statement))
        self._dependents[statement].append(inner)
        self._dependents[control].append(inner)
        if kind is not nodes.If:
            self._owners[statement.label] = statement
        if kind is nodes.For:
            self._defined.add(statement.counter)
            self._depend(statement.counter, walk.operands(statement))
        for body in walk.bodies(statement):
            self._link(body, statement, inner)

    def _depend(self, dependent: object, operands: Iterable[object]) -> None:
        for operand in operands:
            if type(operand) is Value:
                self._dependents[operand if operand in self._defined else VARYING].append(dependent)

    def _link_jumps(self) -> None:
        for jump in self._jumps:
            for crossed in self._crossed(jump):
                self._dependents[crossed].append(jump)
            if (target := self.target(jump)) is not None:
                self._dependents[jump].append(self._owners[target[0]])
            elif isinstance(jump, nodes.Break):
                self._dependents[VARYING].append(jump)

    def _crossed(self, jump: nodes.Statement) -> list[nodes.Statement]:
        """The statements around a jump, out to the one that it names."""
        target = self.target(jump)
        owner = None if target is None else self._owners[target[0]]
        crossed: list[nodes.Statement] = []
        parent = self._parents[jump]
        while parent is not None:
            crossed.append(parent)
            parent = None if parent is owner else self._parents[parent]
        return crossed

    def _spread(self, root: object) -> set[object]:
        """Everything reachable from a root. This consumes the edges, so a later call may omit these nodes."""
        varying: set[object] = set()
        pending = [root]
        while pending:
            found = pending.pop()
            varying.add(found)
            pending += self._dependents.pop(found, ())
        return varying

    def _mark(self, statement: nodes.Statement | None, group: set[nodes.Statement]) -> None:
        while statement is not None and statement not in group:
            group.add(statement)
            statement = self._parents[statement]
