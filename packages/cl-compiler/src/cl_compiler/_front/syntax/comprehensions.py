"""List comprehensions and generator expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace

from cl_compiler._errors import Refusal
from cl_compiler._front.control.interpreter import Interpreter
from cl_compiler._front.control.scope import Frame, assigned_names
from cl_compiler._front.objects import mutation
from cl_compiler._front.objects.iteration import Generator, Sequence, sequence_of, unpack
from cl_compiler._ir.types import Constant, Operand
from cl_compiler._typing import staleness
from cl_compiler._typing.aliasing import Access, Deferral, Use
from cl_compiler._typing.values import PyValue


def comprehend(context: Interpreter, node: ast.GeneratorExp | ast.ListComp) -> PyValue:
    """Evaluate a list comprehension or a generator expression."""
    source = sequence_of(context, context.evaluate(node.generators[0].iter))
    outer = context.frame
    names = frozenset(name for clause in node.generators for name in assigned_names(clause.target))
    if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)):
        raise Refusal("a kernel cannot use `:=` in a comprehension", "Write a loop.")
    frame = Frame(outer.name, outer.source, outer.function, outer.in_library, names, parent=outer)

    def produce(value: PyValue, keep: Callable[[Operand], None]) -> PyValue:
        with context.within(frame):
            context.bind(node.generators[0].target, value)
            for test in node.generators[0].ifs:
                keep(context.condition(test))
            return context.evaluate(node.elt)

    def exhaust() -> Sequence:
        first = len(context.kernel.events)
        with context.within(frame):
            rounds = [dict(frame.variables) for _ in _run_clauses(context, node, 0, source)]

        def item(place: Operand) -> PyValue:
            assert isinstance(place, Constant)
            frame.variables = dict(rounds[int(place.value)])
            with context.within(frame):
                return context.evaluate(node.elt)

        items = replace(sequence_of(context, (None,) * len(rounds)), item=item)
        return _with_early_clauses(context, node, outer, items, first)

    if isinstance(node, ast.ListComp):
        with context.within(frame):
            items = tuple(context.evaluate(node.elt) for _ in _run_clauses(context, node, 0, source))
        return mutation.new_list(context, unpack(context, items))
    return Generator(source, produce, exhaust) if len(node.generators) == 1 else exhaust()


def _with_early_clauses(
    context: Interpreter,
    node: ast.GeneratorExp | ast.ListComp,
    outer: Frame,
    items: Sequence,
    first_event: int,
) -> Sequence:
    """A generator's items, each refused if Python, which runs the clauses later, could get another."""
    events = staleness.flat(context.kernel.events[first_event:])
    read = frozenset(event.memory for event in events if isinstance(event, Access) and not event.write)
    deferral = Deferral(read, context.position, is_early=True)
    context.kernel.events.append(deferral)
    names = {part.id for clause in node.generators for part in ast.walk(clause) if isinstance(part, ast.Name)}
    names -= {name for clause in node.generators for name in assigned_names(clause.target)}
    seen = {name: outer.variables[name] for name in sorted(names) if name in outer.variables}

    def item(place: Operand) -> PyValue:
        context.kernel.events.append(Use(deferral, context.position))
        for name, value in seen.items():
            if outer.variables.get(name) is not value:
                raise staleness.too_early(deferral, f"`{name}`", context.position)
        return items.item(place)

    return replace(items, item=item)


def _run_clauses(
    context: Interpreter, node: ast.GeneratorExp | ast.ListComp, depth: int, source: PyValue
) -> Iterator[None]:
    """Bind the clauses' variables for each item in turn."""
    clause = node.generators[depth]
    items = unpack(context, source)
    with context.unrolling(len(items)):
        for value in items:
            context.bind(clause.target, value)
            if not all(_known_truth(context, test) for test in clause.ifs):
                continue
            if depth + 1 == len(node.generators):
                yield
            else:
                inner = context.evaluate(node.generators[depth + 1].iter)
                yield from _run_clauses(context, node, depth + 1, inner)


def _known_truth(context: Interpreter, test: ast.expr) -> bool:
    verdict = context.condition(test)
    if not isinstance(verdict, Constant):
        raise Refusal("the length of this comprehension depends on run-time values", "Write a loop.")
    return bool(verdict.value)
