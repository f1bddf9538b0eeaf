"""Find the control flow that every item of a group can follow by itself, whether it has stopped or not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import Geometry
from cl_compiler._ir.types import Constant, Label, Operand, Parameter, Value, Variable

Target: TypeAlias = tuple[Label, bool] | None
"""Where a jump goes: a label and whether it continues there, or None for the end of the kernel."""

_VARYING = object()


class Uniformity:
    """What is uniform in a body, and which statements the whole group must therefore run.

    A value is uniform if it follows from parameters, constants and the group's place alone. A variable is,
    if it only gets such values, under uniform control. A jump is, if all control between it and its label is.
    """

    def __init__(self, body: nodes.Body, end: Label, whole_kernel: bool, notes: Sequence[Variable]) -> None:
        self.collective: set[nodes.Statement] = set()
        """Barriers, Everyones, and the statements around them."""
        self.with_barrier: set[nodes.Statement] = set()
        self.shared: set[nodes.Statement] = set()
        """What stopped items run too: the collective statements, and uniform assignments and jumps."""
        self.escapes: defaultdict[nodes.Statement, dict[Target, None]] = defaultdict(dict)
        """Where the varying jumps go that leave a statement or end its round, if they skip shared ones."""
        self.unsettling: set[nodes.Statement] = set()
        """The statements in which an item may part from its group, even in a correct program."""
        self.returning: set[nodes.Statement] = set()
        """The statements in which some items may return."""

        self._end = end
        self._whole_kernel = whole_kernel
        self._dependents: defaultdict[object, list[object]] = defaultdict(list)
        self._defined: set[Value] = set()
        self._parents: dict[nodes.Statement, nodes.Statement | None] = {}
        self._owners: dict[Label, nodes.Statement] = {}
        self._assignments: list[nodes.Assign] = []
        self._jumps: list[nodes.Statement] = []
        # The notes of a failure are the item's own, even if the check is uniform: a stopped item cannot fail.
        self._dependents[_VARYING] += notes
        self._link(body, None, None)
        self._link_jumps()
        self._varying = self._spread()
        self._classify()

    def is_uniform(self, operand: Operand) -> bool:
        """Whether a stopped item can compute an operand, and gets what the others get."""
        if isinstance(operand, Constant | Parameter):
            return True
        return operand in self._defined and operand not in self._varying

    def target(self, jump: Any) -> Target:
        """Where a Break, Continue or Return goes."""
        if type(jump) is nodes.Return or jump.label is self._end:
            return None
        return jump.label, type(jump) is nodes.Continue

    def _link(self, body: nodes.Body, parent: nodes.Statement | None, control: object) -> None:
        """Record what varies if something else does. A statement's key stands for its own decision."""
        dependents = self._dependents
        statement: Any
        for statement in body:
            kind = type(statement)
            self._parents[statement] = parent
            results = walk.RESULTS[kind](statement)
            self._defined.update(results)
            if kind is nodes.Compute:
                self._depend(statement.result, statement.operands)
            elif kind is nodes.Query:
                if statement.geometry in (Geometry.GLOBAL_ID, Geometry.LOCAL_ID):
                    dependents[_VARYING].append(statement.result)
            elif kind is nodes.Read and self._whole_kernel:
                dependents[statement.variable].append(statement.result)
            elif kind is nodes.Assign:
                self._assignments.append(statement)
                self._depend(statement.variable, (statement.value,))
                dependents[control if self._whole_kernel else _VARYING].append(statement.variable)
            elif kind is nodes.Barrier:
                self._mark(statement, self.collective)
                self._mark(statement, self.with_barrier)
            elif kind is nodes.Everyone:
                self._link_everyone(statement)
            elif kind in walk.JUMPS:
                self._jumps.append(statement)
            elif kind in walk.BODIES:
                self._link_nest(statement, control)
            else:
                dependents[_VARYING] += results

    def _link_everyone(self, statement: nodes.Everyone) -> None:
        self._mark(statement, self.collective)
        for inner in walk.walk(statement.body):
            if isinstance(inner, nodes.Barrier):
                self._mark(statement, self.with_barrier)
            elif isinstance(inner, nodes.Assign):
                self._dependents[_VARYING].append(inner.variable)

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
        # Stopped items stay out of loops without barriers, whose end may rely on a check that they failed.
        if (kind is nodes.Loop or kind is nodes.For) and statement not in self.with_barrier:
            self._dependents[_VARYING].append(statement)

    def _depend(self, dependent: object, operands: tuple[Operand, ...]) -> None:
        for operand in operands:
            if type(operand) is Value:
                self._dependents[operand if operand in self._defined else _VARYING].append(dependent)

    def _link_jumps(self) -> None:
        for jump in self._jumps:
            for crossed in self._crossed(jump):
                self._dependents[crossed].append(jump)
            if (target := self.target(jump)) is not None:
                self._dependents[jump].append(self._owners[target[0]])
            elif isinstance(jump, nodes.Break):
                self._dependents[_VARYING].append(jump)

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

    def _spread(self) -> set[object]:
        varying: set[object] = set()
        pending = [_VARYING]
        while pending:
            found = pending.pop()
            varying.add(found)
            pending += self._dependents.pop(found, ())
        return varying

    def _mark(self, statement: nodes.Statement | None, group: set[nodes.Statement]) -> None:
        while statement is not None and statement not in group:
            group.add(statement)
            statement = self._parents[statement]

    def _classify(self) -> None:
        self.shared |= self.collective
        for assignment in self._assignments:
            if assignment.variable not in self._varying:
                self._mark(assignment, self.shared)
        # Outer labels first: a shared jump to one makes the labels that it crosses shared too.
        for jump in sorted(self._jumps, key=self._label_depth):
            target = self.target(jump)
            owner = None if target is None else self._owners[target[0]]
            if owner is not None and owner not in self.shared:
                continue
            if jump not in self._varying:
                self._mark(jump, self.shared)
                continue
            for crossed in (jump, *self._crossed(jump)):
                self.escapes[crossed][target] = None
            if owner is None or isinstance(owner, nodes.Block):
                self._mark(jump, self.unsettling)
            if isinstance(jump, nodes.Return):
                self._mark(jump, self.returning)

    def _label_depth(self, jump: nodes.Statement) -> int:
        target = self.target(jump)
        depth, statement = 0, None if target is None else self._owners[target[0]]
        while statement is not None:
            depth, statement = depth + 1, self._parents[statement]
        return depth
