"""Uniformity analysis: the control flow that every item of a group can follow, even one that has stopped."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cl_compiler._analysis.variation import VARYING, Target, Variation
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.types import Constant, Label, Operand, Parameter, Variable
from cl_core import Device
from cl_core.extend import quirks


@dataclass(frozen=True, slots=True)
class Divergence:
    """How the items of a group can diverge, other than by returning."""

    end: Label
    """Where an item goes when it fails."""
    notes: Sequence[Variable]
    """The variables in which it records the failure."""
    divergent: set[nodes.Statement]
    """The branches and loops around barriers that active items may take differently."""
    device: Device


class Uniformity(Variation):
    """What is uniform in a body, and which statements the whole group must therefore run.

    A value is uniform if it follows from parameters, constants and the group's place alone. A variable is,
    if it only gets such values, under uniform control. A jump is, if all control between it and its label is.
    """

    def __init__(self, body: nodes.Body, divergence: Divergence, whole_kernel: bool) -> None:
        super().__init__(divergence.end)
        self.shared: set[nodes.Statement] = set()
        """What stopped items run too: the collective statements, and uniform assignments and jumps."""
        self.escapes: defaultdict[nodes.Statement, dict[Target, None]] = defaultdict(dict)
        """For each statement, the targets of the varying jumps out of it that skip `shared` statements."""
        self.diverging: set[nodes.Statement] = set()
        """The statements in which an item may diverge from its group."""
        self.returning: set[nodes.Statement] = set()
        """The statements in which some items may return."""

        self._divergence = divergence
        self._whole_kernel = whole_kernel
        self._assignments: list[nodes.Assign] = []
        # A failure's variables vary even if the check is uniform, since a stopped item cannot fail again.
        self._dependents[VARYING] += divergence.notes
        self._link(body, None, None)
        self._link_jumps()
        self._divergent = self.collective & divergence.divergent
        if quirks(divergence.device).misjudges_barriers:
            # This driver needs every barrier to be reached, so no control flow around one counts as uniform.
            choices = {s for s in self.collective if isinstance(s, nodes.If | nodes.Loop | nodes.For)}
            self._divergent |= choices
            self._dependents[VARYING] += (*choices, *self._jumps)
        self._varying = self._spread(VARYING)
        self._classify()

    def is_uniform(self, operand: Operand) -> bool:
        """Whether a stopped item can compute an operand, and gets what the others get."""
        if isinstance(operand, Constant | Parameter):
            return True
        return operand in self._defined and operand not in self._varying

    def follows(self, statement: nodes.Statement) -> bool:
        """Whether every item can make a statement's decision by itself, and all decide alike."""
        return statement not in self._varying

    def _link_other(self, statement: Any, control: object) -> None:
        kind, dependents = type(statement), self._dependents
        if kind is nodes.Read and self._whole_kernel:
            dependents[statement.variable].append(statement.result)
        elif kind is nodes.Assign:
            self._assignments.append(statement)
            self._depend(statement.variable, (statement.value,))
            dependents[control if self._whole_kernel else VARYING].append(statement.variable)
        elif kind is nodes.Everyone:
            self._link_everyone(statement)
        else:
            dependents[VARYING] += walk.results(statement)

    def _link_everyone(self, statement: nodes.Everyone) -> None:
        self._mark(statement, self.collective)
        for inner in walk.walk(statement.body):
            if isinstance(inner, nodes.Assign):
                self._dependents[VARYING].append(inner.variable)
            elif isinstance(inner, nodes.Barrier) or quirks(self._divergence.device).shuffles_are_barriers:
                self._mark(statement, self.with_barrier)

    def _link_nest(self, statement: Any, control: object) -> None:
        super()._link_nest(statement, control)
        # Stopped items stay out of loops without barriers, whose end may rely on a check that they failed.
        if isinstance(statement, nodes.Loop | nodes.For) and statement not in self.with_barrier:
            self._dependents[VARYING].append(statement)

    def _classify(self) -> None:
        self.shared |= self.collective
        for statement in self._divergent:
            self._mark(statement, self.diverging)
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
                self._mark(jump, self.diverging)
            if isinstance(jump, nodes.Return):
                self._mark(jump, self.returning)

    def _label_depth(self, jump: nodes.Statement) -> int:
        target = self.target(jump)
        depth, statement = 0, None if target is None else self._owners[target[0]]
        while statement is not None:
            depth, statement = depth + 1, self._parents[statement]
        return depth
