"""`while` and `for`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from cl_compiler._front.arrays import elements, small_arrays
from cl_compiler._front.control import flow
from cl_compiler._front.control.interpreter import Interpreter
from cl_compiler._front.control.junctions import Junction, PathEnded
from cl_compiler._front.control.scope import assigned_names
from cl_compiler._front.objects import iteration
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Label, Operand, Type, Value, next_serial
from cl_compiler._typing.values import PyValue, Range, weak_integer


def _junction(context: Interpreter, node: ast.For | ast.While) -> Junction:
    return Junction(
        context.frame.variables, assigned_names(node), Label(f"loop_{node.lineno}_{node.col_offset}")
    )


def _run_body(context: Interpreter, node: ast.For | ast.While, done: Junction, again: Junction) -> None:
    loops = context.frame.loops
    loops.append((done, again))
    try:
        context.run(node.body)
    finally:
        loops.pop()


def _jump_unless(context: Interpreter, condition: Operand, junction: Junction) -> None:
    def jump() -> None:
        raise junction.jump(context)

    flow.branch(context, condition, lambda: None, jump)


def run_while(context: Interpreter, node: ast.While) -> None:
    """Compile a `while` statement."""
    done = _junction(context, node)
    exhausted = _junction(context, node) if node.orelse else done

    def iterate(again: Junction) -> None:
        _jump_unless(context, context.condition(node.test), exhausted)
        _run_body(context, node, done, again)

    def whole() -> None:
        loop = flow.fixed_point(context, done.names, [done, exhausted], iterate)
        exhausted.label = loop.again.label
        context.emit(nodes.Loop(context.position, loop.again.label, loop.body))
        exhausted.merge(context)
        context.run(node.orelse)

    if node.orelse:
        flow.block(context, done, whole)
    else:
        whole()


def run_for(context: Interpreter, node: ast.For) -> None:
    """Compile a `for` statement, as a loop or unrolled."""
    source = context.evaluate(node.iter)
    done = _junction(context, node)
    items = iteration.items_of(context, source)

    def iterate(item: Callable[[], PyValue], again: Junction) -> None:
        value = item()
        if isinstance(items, iteration.Generator):
            value = items.produce(value, lambda wanted: _jump_unless(context, wanted, again))
        context.bind(node.target, value)
        _run_body(context, node, done, again)

    sequence = items.source if isinstance(items, iteration.Generator) else items
    if sequence.unrolled or node in context.to_unroll:
        flow.block(context, done, lambda: _unroll(context, node, sequence, iterate))
        return
    counter = Value(Type.I64)
    span = sequence.range or Range(integer(0), sequence.length(), integer(1))
    runs_once = (
        isinstance(span.start, Constant)
        and isinstance(span.stop, Constant)
        and isinstance(span.step, Constant)
        and bool(range(int(span.start.value), int(span.stop.value), int(span.step.value)))
    )

    def whole() -> None:
        def item() -> PyValue:
            return weak_integer(counter) if sequence.range else sequence.item(counter)

        loop = flow.fixed_point(context, done.names, [done], lambda again: iterate(item, again), runs_once)
        loop.again.label.independent = sequence.independent
        context.emit(_counted(context, span, counter, loop))
        if not node.orelse and not runs_once and flow.leave_through_head(context, loop, done):
            done.edges.clear()
        elif runs_once and not loop.again.edges:
            raise PathEnded
        done.enter(context, loop.slots)
        context.run(node.orelse)

    def known_count() -> int | None:
        with context.inside([]):
            return small_arrays.known_extent(context, elements.range_length(context, span))

    context.branching.loops.append((next_serial(), node, known_count))
    try:
        flow.block(context, done, whole)
    finally:
        context.branching.loops.pop()


def _counted(context: Interpreter, span: Range, counter: Value, loop: flow.LoopBody) -> nodes.For:
    step = span.step
    direction = (1 if step.value > 0 else -1) if isinstance(step, Constant) else 0
    if not isinstance(step, Constant) or abs(step.value) > 1:
        bound = 1 << 62
        for operand in (span.stop, step):
            inside = context.compute(
                Op.AND,
                context.compute(Op.LT, integer(-bound), operand),
                context.compute(Op.LT, operand, integer(bound)),
            )
            context.require(
                inside, OverflowError, "the stop and step of a range with a step must be below 2**62"
            )
    return nodes.For(
        context.position, loop.again.label, counter, span.start, span.stop, step, direction, loop.body
    )


def _unroll(
    context: Interpreter,
    node: ast.For,
    sequence: iteration.Sequence,
    iterate: Callable[[Callable[[], PyValue], Junction], None],
) -> None:
    count = sequence.count()
    with context.unrolling(count):
        for place in range(count):
            again = _junction(context, node)
            flow.block(context, again, partial(iterate, partial(sequence.item, integer(place)), again))
    context.run(node.orelse)
