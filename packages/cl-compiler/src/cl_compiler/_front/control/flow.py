"""Compile branches, blocks and loops, and join the variables where their paths meet."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from cl_compiler._errors import Refusal
from cl_compiler._front.control import merging
from cl_compiler._front.control.interpreter import Interpreter
from cl_compiler._front.control.junctions import Junction
from cl_compiler._front.control.merging import UNBOUND, Slot
from cl_compiler._ir import nodes
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand, Type
from cl_compiler._typing import aliasing, limits
from cl_compiler._typing.values import INT64, PyValue, Scalar, Unusable, is_number


@contextmanager
def _nested(context: Interpreter) -> Iterator[None]:
    context.nesting += 1
    outer, context.branching.branch = context.branching.branch, object()
    try:
        if context.nesting > limits.NESTING:
            problem = f"branches and loops are nested more than {limits.NESTING} deep"
            raise Refusal(problem, "Flatten the code, or look values up in an array.")
        yield
    finally:
        context.nesting -= 1
        context.branching.branch = outer


def branch(
    context: Interpreter,
    condition: Operand,
    then: Callable[[], PyValue],
    otherwise: Callable[[], PyValue],
    names: Sequence[str] = (),
) -> PyValue:
    """Compile one of two actions if the condition is known, else both, and return their joined result."""
    if isinstance(condition, Constant):
        return then() if condition.value else otherwise()
    junction = Junction(context.frame.variables, names)
    before = junction.snapshot()
    statement = nodes.If(context.position, condition, [], [])
    with _nested(context):
        junction.follow(context, statement.then, then)
        junction.restore(before)
        junction.follow(context, statement.otherwise, otherwise)
    if len(junction.edges) != 1:
        context.emit(statement)
        return junction.merge(context)
    # Only one side continues. It is written after the If, so that the values it defines stay in scope.
    (edge,) = junction.edges
    if edge.body is statement.then:
        context.emit(nodes.If(context.position, context.compute(Op.NOT, condition), statement.otherwise, []))
    else:
        context.emit(nodes.If(context.position, condition, statement.then, []))
    context.body.extend(edge.body)
    return junction.restore(edge.values)


def block(context: Interpreter, junction: Junction, action: Callable[[], PyValue]) -> PyValue:
    """Compile an action whose paths may jump to a junction at its end, and give their merged result."""
    body: nodes.Body = []
    branching, changes = context.branching, len(context.branching.changed)
    branching.blocks.append(junction.edges)
    try:
        junction.follow(context, body, action)
    finally:
        branching.blocks.pop()
    if len(junction.edges) == 1 and junction.edges[0].body is body:
        context.body.extend(body)
        return junction.restore(junction.edges[0].values)
    if junction.edges:
        branching.check_block(changes, junction.horizon)
    context.emit(nodes.Block(context.position, junction.label, body))
    return junction.merge(context)


@dataclass(slots=True)
class LoopBody:
    """A loop's body, compiled with the types of its variables at their fixed point."""

    body: nodes.Body
    slots: dict[str, Slot]
    """Where each variable lives at the start of an iteration."""
    head: dict[str, PyValue]
    again: Junction


def fixed_point(
    context: Interpreter,
    names: Sequence[str],
    exits: Sequence[Junction],
    action: Callable[[Junction], None],
    runs_once: bool = False,
) -> LoopBody:
    """Compile a loop's body repeatedly until its variables' types stop widening.

    `action` compiles the body, and is given the junction for `continue`. `runs_once` promises at least one
    iteration, so that variables which only the body binds are usable afterwards.
    """
    kernel, frame, entry = context.kernel, context.frame, Junction(context.frame.variables, names)
    entry.follow(context, context.body, lambda: None)
    entering = entry.edges[0].values
    outer_hints = context.hints
    hints = context.hints = outer_hints.next_inner(exits[0].label.name)
    slots = {name: _first_slot(context, name, entering[name], hints.samples, entry.horizon) for name in names}
    exits = [*exits, *([frame.returns] if frame.returns else [])]
    repeated: list[aliasing.Event] = []
    with _nested(context), kernel.recording(repeated):
        checkpoint = kernel.checkpoint(*(junction.edges for junction in exits))
        while True:
            hints.visited = 0
            loop = LoopBody([], slots, {}, Junction(frame.variables, names, horizon=exits[0].horizon))
            with context.inside(loop.body):
                entry.enter(context, slots)
            loop.head = entry.snapshot()
            loop.again.follow(context, loop.body, partial(action, loop.again))
            wider = _widen(context, loop, entering, entry.horizon)
            if not wider:
                break
            slots = {**slots, **wider}
            kernel.rollback(checkpoint)
    hints.samples = {n: s.sample for n, s in slots.items() if isinstance(s, merging.NumberSlot)}
    context.hints = outer_hints
    entry.connect(context, slots, nodes.Break)
    if runs_once and loop.again.edges:
        late = loop.again.plan(context)
        loop.slots = {n: late[n] if entering[n] is UNBOUND else slot for n, slot in slots.items()}
    with kernel.recording(repeated):
        loop.again.connect(context, loop.slots, nodes.Continue)
    kernel.events.append(aliasing.Repeat(repeated))
    return loop


def _first_slot(
    context: Interpreter, name: str, value: PyValue, hints: dict[str, Scalar], horizon: int
) -> Slot:
    # A number that the loop assigns is sure to need a variable, unless it is too big for a weak int's.
    if not is_number(value) or (isinstance(value, int) and Type.I64.wrap(value) != value):
        return merging.plan(context, name, [value], horizon)
    return merging.number_slot(context, name, [value, *([hints[name]] if name in hints else [])])


def _widen(
    context: Interpreter, loop: LoopBody, entering: dict[str, PyValue], horizon: int
) -> dict[str, Slot]:
    wider = {}
    for name, slot in loop.slots.items():
        if not isinstance(loop.head[name], Unusable):
            values = [entering[name], loop.head[name], *(edge.values[name] for edge in loop.again.edges)]
            needed = merging.plan(context, name, values, horizon)
            if not merging.alike(slot, needed):
                wider[name] = _first_mixed(context, name, slot, needed, entering[name]) or needed
    return wider


def _first_mixed(context: Interpreter, name: str, slot: Slot, needed: Slot, entering: PyValue) -> Slot | None:
    """The slot for a Python int that a loop has just mixed with a NumPy integer, as `s = 0; s += a[k]` does.

    The first attempt made `s` a run-time Python int. That type is dropped, since no real run may have it.
    """
    if not (isinstance(slot, merging.NumberSlot) and isinstance(needed, merging.NumberSlot)):
        return None
    mixed = needed.sample.mixed
    if mixed is None or mixed.dtype.kind not in "iu":
        return None
    if slot.sample.mixed or not slot.sample.weak or slot.sample.dtype != INT64:
        return None
    return merging.number_slot(context, name, [entering, mixed.dtype.type(0)])


def leave_through_head(context: Interpreter, loop: LoopBody, done: Junction) -> bool:
    """Let `break` store into the loop's own slots if their types allow it, which avoids an outer Block."""
    for name, slot in loop.slots.items():
        if isinstance(slot, merging.Fixed) and isinstance(slot.value, Unusable):
            continue
        values = [loop.head[name], *(edge.values[name] for edge in done.edges)]
        if not merging.alike(slot, merging.plan(context, name, values, done.horizon)):
            return False
    done.label = loop.again.label
    done.connect(context, loop.slots, nodes.Break)
    return True
