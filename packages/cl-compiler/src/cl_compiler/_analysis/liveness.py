"""Find the variables whose content may still be read, at each point where paths join or part."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.types import Label, Variable

Live = frozenset[Variable]


class Liveness:
    """The live variables of one body. None is live at its end, or after a jump out of it."""

    def __init__(self, body: nodes.Body) -> None:
        self.after: dict[nodes.Statement, Live] = {}
        """For each statement that has bodies."""
        self.otherwise: dict[nodes.If, Live] = {}
        """At the start of each `else`."""
        self.targets: defaultdict[tuple[type[nodes.Statement], Label], Live] = defaultdict(frozenset)
        """Where a Break or Continue leads."""
        self._has_grown = True
        while self._has_grown:
            self._has_grown = False
            self.entry = self._before(body, frozenset())

    def _before(self, body: nodes.Body, live: Live) -> Live:
        step: Any
        for step in reversed(body):
            kind = type(step)
            if kind is nodes.Read:
                live |= {step.variable}
            elif kind is nodes.Assign:
                live -= {step.variable}
            elif kind in walk.JUMPS:
                live = frozenset() if kind is nodes.Return else self.targets[kind, step.label]
            elif kind in walk.BODIES:
                self.after[step] = live
                live = self._nest(step, live)
        return live

    def _nest(self, step: Any, after: Live) -> Live:
        if type(step) is nodes.If:
            self.otherwise[step] = self._before(step.otherwise, after)
            return self._before(step.then, after) | self.otherwise[step]
        self.targets[nodes.Break, step.label] = after
        if type(step) is nodes.Block:
            return self._before(step.body, after)
        head = self.targets[nodes.Continue, step.label]
        found = self._before(step.body, head) | (after if type(step) is nodes.For else head)
        self._has_grown |= found != head
        self.targets[nodes.Continue, step.label] = found
        return found
