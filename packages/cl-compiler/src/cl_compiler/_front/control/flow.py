"""Branches, blocks and loops, with the merging of variables where their paths meet."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from cl_compiler._errors import Refusal
from cl_compiler._front.control import merging
from cl_compiler._front.control.merging import UNBOUND, Slot
from cl_compiler._front.control.scope import Frame
from cl_compiler._ir import nodes
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Label, Operand, Position, Type, next_serial
from cl_compiler._typing import aliasing, limits
from cl_compiler._typing.values import INT64, Scalar, Unusable, is_number

if TYPE_CHECKING:
    from cl_compiler._front.translator import Translator

RESULT = ""
"""The name under which a path carries the value of an expression or call."""


class PathEnded(Exception):
    """The path being compiled has jumped or failed, so nothing after this point runs on it."""


@dataclass(slots=True)
class Edge:
    """A path that has reached a junction. Its body still lacks the stores and the jump."""

    body: nodes.Body
    values: dict[str, Any]
    position: Position | None
    jumps: bool


@dataclass(eq=False, slots=True)
class Junction:
    """A point where paths meet, and the variables that may differ between them."""

    frame: Frame
    names: Sequence[str]
    label: Label = field(default_factory=Label)
    edges: list[Edge] = field(default_factory=list)
    horizon: int = field(default_factory=next_serial)

    def snapshot(self) -> dict[str, Any]:
        """The present values of the variables."""
        variables = self.frame.variables
        return {name: variables.get(name, UNBOUND) for name in self.names}

    def restore(self, values: dict[str, Any]) -> Any:
        """Set the variables, and give the result that came with them."""
        variables = self.frame.variables
        for name, value in values.items():
            if value is UNBOUND:
                variables.pop(name, None)
            elif name != RESULT:
                variables[name] = value
        return values.get(RESULT)

    def follow(self, context: Translator, body: nodes.Body, action: Callable[[], Any]) -> bool:
        """Compile an action into a body, and say whether it reaches the end, which is this junction."""
        outer, context.body = context.body, body
        try:
            self._arrive(context, action(), jumps=False)
        except PathEnded:
            return False
        finally:
            context.body = outer
        return True

    def jump(self, context: Translator, result: Any = None) -> PathEnded:
        """Send the present path here. The caller raises what this gives."""
        self._arrive(context, result, jumps=True)
        return PathEnded()

    def _arrive(self, context: Translator, result: Any, jumps: bool) -> None:
        self.edges.append(Edge(context.body, {**self.snapshot(), RESULT: result}, context.position, jumps))

    def plan(self, context: Translator) -> dict[str, Slot]:
        """A slot for each variable and for the result."""
        return {
            name: merging.plan(context, name, [edge.values[name] for edge in self.edges], self.horizon)
            for name in (*self.names, RESULT)
        }

    def connect(
        self, context: Translator, slots: dict[str, Slot], jump: Callable[..., nodes.Statement]
    ) -> None:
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

    def enter(self, context: Translator, slots: dict[str, Slot]) -> Any:
        """Go on from the junction, with the variables read from their slots."""
        return self.restore({name: merging.read(context, slot) for name, slot in slots.items()})

    def merge(self, context: Translator) -> Any:
        """Go on after the statement that the paths leave."""
        if not self.edges:
            raise PathEnded
        slots = self.plan(context)
        self.connect(context, slots, nodes.Break)
        return self.enter(context, slots)


@contextmanager
def _nested(context: Translator) -> Iterator[None]:
    context.nesting += 1
    outer, context.paths.region = context.paths.region, object()
    try:
        if context.nesting > limits.NESTING:
            problem = f"branches and loops are nested more than {limits.NESTING} deep"
            raise Refusal(problem, "Flatten the code, or look values up in an array.")
        yield
    finally:
        context.nesting -= 1
        context.paths.region = outer


def branch(
    context: Translator,
    condition: Operand,
    then: Callable[[], Any],
    otherwise: Callable[[], Any],
    names: Sequence[str] = (),
) -> Any:
    """Compile one of two actions if the condition is known, else both, and give their merged result."""
    if isinstance(condition, Constant):
        return then() if condition.value else otherwise()
    junction = Junction(context.frame, names)
    before = junction.snapshot()
    statement = nodes.If(context.position, condition, [], [])
    with _nested(context):
        junction.follow(context, statement.then, then)
        junction.restore(before)
        junction.follow(context, statement.otherwise, otherwise)
    if len(junction.edges) != 1:
        context.emit(statement)
        return junction.merge(context)
    # The one branch that goes on is written after the If, where what it defines stays visible.
    (edge,) = junction.edges
    if edge.body is statement.then:
        context.emit(nodes.If(context.position, context.compute(Op.NOT, condition), statement.otherwise, []))
    else:
        context.emit(nodes.If(context.position, condition, statement.then, []))
    context.body.extend(edge.body)
    return junction.restore(edge.values)


def block(context: Translator, junction: Junction, action: Callable[[], Any]) -> Any:
    """Compile an action whose paths may jump to a junction at its end, and give their merged result."""
    body: nodes.Body = []
    paths, changes = context.paths, len(context.paths.changed)
    paths.blocks.append(junction)
    try:
        junction.follow(context, body, action)
    finally:
        paths.blocks.pop()
    if len(junction.edges) == 1 and junction.edges[0].body is body:
        context.body.extend(body)
        return junction.restore(junction.edges[0].values)
    if junction.edges:
        paths.check_block(changes, junction.horizon)
    context.emit(nodes.Block(context.position, junction.label, body))
    return junction.merge(context)


@dataclass(slots=True)
class Hints:
    """The types that a loop settled on, and those of the loops inside it, in order.

    A loop is compiled again with each loop around it. Starting from these keeps that from being exponential.
    """

    label: str = ""
    samples: dict[str, Scalar] = field(default_factory=dict)
    inner: list[Hints] = field(default_factory=list)
    visited: int = 0

    def next_inner(self, label: str) -> Hints:
        """The hints of the next loop inside this one."""
        if self.visited == len(self.inner) or self.inner[self.visited].label != label:
            self.inner[self.visited :] = [Hints(label)]
        self.visited += 1
        return self.inner[self.visited - 1]


@dataclass(slots=True)
class Rounds:
    """A loop's body, compiled until its variables' types have settled."""

    body: nodes.Body
    slots: dict[str, Slot]
    """What the variables are at the top of each round."""
    head: dict[str, Any]
    again: Junction


def settle(
    context: Translator,
    names: Sequence[str],
    exits: Sequence[Junction],
    action: Callable[[Junction], None],
    runs_once: bool = False,
) -> Rounds:
    """Compile a loop's body, given where `continue` goes, and store the values that enter the loop.

    With `runs_once`, the slots also hold the variables that only the body binds.
    """
    frame, entry = context.frame, Junction(context.frame, names)
    entry.follow(context, context.body, lambda: None)
    entering = entry.edges[0].values
    outer_hints = context.hints
    hints = context.hints = outer_hints.next_inner(exits[0].label.name)
    slots = {name: _first_slot(context, name, entering[name], hints.samples, entry.horizon) for name in names}
    exits = [*exits, *([frame.returns] if frame.returns else [])]
    counts = [len(junction.edges) for junction in exits]
    events, inlined = context.events, dict(context.inlined)
    with _nested(context):
        while True:
            context.events, hints.visited = [], 0
            rounds = Rounds([], slots, {}, Junction(frame, names, horizon=exits[0].horizon))
            with context.inside(rounds.body):
                entry.enter(context, slots)
            rounds.head = entry.snapshot()
            rounds.again.follow(context, rounds.body, partial(action, rounds.again))
            wider = _widen(context, rounds, entering, entry.horizon)
            if not wider:
                break
            slots = {**slots, **wider}
            context.inlined = dict(inlined)
            for junction, count in zip(exits, counts, strict=True):
                del junction.edges[count:]
    hints.samples = {n: s.sample for n, s in slots.items() if isinstance(s, merging.NumberSlot)}
    context.hints = outer_hints
    repeated, context.events = context.events, events
    entry.connect(context, slots, nodes.Break)
    if runs_once and rounds.again.edges:
        late = rounds.again.plan(context)
        rounds.slots = {n: late[n] if entering[n] is UNBOUND else slot for n, slot in slots.items()}
    context.events = repeated
    rounds.again.connect(context, rounds.slots, nodes.Continue)
    context.events = events
    events.append(aliasing.Repeat(repeated))
    return rounds


def _first_slot(context: Translator, name: str, value: Any, hints: dict[str, Any], horizon: int) -> Slot:
    # A number that the loop assigns is sure to need a variable, unless it is too big for a weak int's.
    if not is_number(value) or (isinstance(value, int) and Type.I64.wrap(value) != value):
        return merging.plan(context, name, [value], horizon)
    return merging.number_slot(context, name, [value, *([hints[name]] if name in hints else [])])


def _widen(context: Translator, rounds: Rounds, entering: dict[str, Any], horizon: int) -> dict[str, Slot]:
    wider = {}
    for name, slot in rounds.slots.items():
        if not isinstance(rounds.head[name], Unusable):
            values = [entering[name], rounds.head[name], *(edge.values[name] for edge in rounds.again.edges)]
            needed = merging.plan(context, name, values, horizon)
            if not merging.alike(slot, needed):
                wider[name] = _first_mixed(context, name, slot, needed, entering[name]) or needed
    return wider


def _first_mixed(context: Translator, name: str, slot: Slot, needed: Slot, entering: Any) -> Slot | None:
    """The slot for a Python int that a loop has just mixed with a NumPy integer, as `s = 0; s += a[k]` does.

    It forgets the run-time Python int that the loop was first compiled with, which may never arise.
    """
    if not (isinstance(slot, merging.NumberSlot) and isinstance(needed, merging.NumberSlot)):
        return None
    mixed = needed.sample.mixed
    if mixed is None or slot.sample.mixed or not slot.sample.weak or slot.sample.dtype != INT64:
        return None
    return merging.number_slot(context, name, [entering, mixed.dtype.type(0)])


def leave_through_head(context: Translator, rounds: Rounds, done: Junction) -> bool:
    """Let a loop's `break`s store into the loop's own slots, if those fit. That spares a Block."""
    for name, slot in rounds.slots.items():
        if isinstance(slot, merging.Fixed) and isinstance(slot.value, Unusable):
            continue
        values = [rounds.head[name], *(edge.values[name] for edge in done.edges)]
        if not merging.alike(slot, merging.plan(context, name, values, done.horizon)):
            return False
    done.label = rounds.again.label
    done.connect(context, rounds.slots, nodes.Break)
    return True
