"""The points where paths of control flow meet, and the variables that arrive there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cl_compiler._front.control import merging
from cl_compiler._front.control.merging import UNBOUND, Slot
from cl_compiler._ir import nodes
from cl_compiler._ir.types import Label, Position, next_serial
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import PyValue

RESULT = ""
"""The name under which a path carries the value of an expression or call."""


class PathEnded(Exception):
    """The path being compiled has jumped or failed, so nothing after this point runs on it."""


@dataclass(slots=True)
class Edge:
    """A path that has reached a junction. Its body still lacks the stores and the jump."""

    body: nodes.Body
    values: dict[str, PyValue]
    position: Position | None
    jumps: bool


@dataclass(eq=False, slots=True)
class Junction:
    """A point where paths meet, and the variables that may differ between them."""

    variables: dict[str, PyValue]
    names: Sequence[str]
    label: Label = field(default_factory=Label)
    edges: list[Edge] = field(default_factory=list)
    horizon: int = field(default_factory=next_serial)

    def snapshot(self) -> dict[str, PyValue]:
        """The present values of the variables."""
        return {name: self.variables.get(name, UNBOUND) for name in self.names}

    def restore(self, values: dict[str, PyValue]) -> PyValue:
        """Set the variables from a snapshot, and return the RESULT in it."""
        for name, value in values.items():
            if value is UNBOUND:
                self.variables.pop(name, None)
            elif name != RESULT:
                self.variables[name] = value
        return values.get(RESULT)

    def follow(self, context: Context, body: nodes.Body, action: Callable[[], PyValue]) -> bool:
        """Compile an action into a body that ends at this junction. Returns whether it gets that far."""
        outer, context.body = context.body, body
        try:
            self._arrive(context, action(), jumps=False)
        except PathEnded:
            return False
        finally:
            context.body = outer
        return True

    def jump(self, context: Context, result: PyValue = None) -> PathEnded:
        """Record a jump from the present path to here. The caller raises the result."""
        self._arrive(context, result, jumps=True)
        return PathEnded()

    def _arrive(self, context: Context, result: PyValue, jumps: bool) -> None:
        self.edges.append(Edge(context.body, {**self.snapshot(), RESULT: result}, context.position, jumps))

    def plan(self, context: Context) -> dict[str, Slot]:
        """A slot for each variable and for the result."""
        return {
            name: merging.plan(context, name, [edge.values[name] for edge in self.edges], self.horizon)
            for name in (*self.names, RESULT)
        }

    def connect(self, context: Context, slots: dict[str, Slot], jump: Callable[..., nodes.Statement]) -> None:
        """Finish each path: store its values, and jump."""
        transfer, position = merging.Transfer(context), context.position
        for edge in self.edges:
            context.position = edge.position
            with context.inside(edge.body):
                transfer.store([(slot, edge.values[name]) for name, slot in slots.items()])
                if edge.jumps:
                    context.emit(jump(edge.position, self.label))
        context.position = position
        transfer.finish()

    def enter(self, context: Context, slots: dict[str, Slot]) -> PyValue:
        """Continue after the junction, with the variables read from their slots."""
        return self.restore({name: merging.read(context, slot) for name, slot in slots.items()})

    def merge(self, context: Context) -> PyValue:
        """Join all the paths and continue after the junction. Raises PathEnded if none arrived."""
        if not self.edges:
            raise PathEnded
        slots = self.plan(context)
        self.connect(context, slots, nodes.Break)
        return self.enter(context, slots)
