"""List comprehensions and generator expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from cl_compiler._errors import Refusal
from cl_compiler._front.control.interpreter import Interpreter
from cl_compiler._front.control.scope import Frame, assigned_names
from cl_compiler._front.objects import mutation
from cl_compiler._front.objects.iteration import Generator, Sequence, sequence_of, unpack
from cl_compiler._ir.types import Constant, Operand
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

    def exhaust(items: Sequence) -> tuple[PyValue, ...]:
        with context.within(frame):
            return tuple(_run_clauses(context, node, 0, items))

    generator = Generator(source, produce, exhaust)
    if isinstance(node, ast.ListComp):
        return mutation.new_list(context, unpack(context, generator))
    return generator if len(node.generators) == 1 else sequence_of(context, generator)


def _run_clauses(
    context: Interpreter, node: ast.GeneratorExp | ast.ListComp, depth: int, source: PyValue
) -> Iterator[PyValue]:
    clause = node.generators[depth]
    items = unpack(context, source)
    with context.unrolling(len(items)):
        for value in items:
            context.bind(clause.target, value)
            if not all(_known_truth(context, test) for test in clause.ifs):
                continue
            if depth + 1 == len(node.generators):
                yield context.evaluate(node.elt)
            else:
                inner = context.evaluate(node.generators[depth + 1].iter)
                yield from _run_clauses(context, node, depth + 1, inner)


def _known_truth(context: Interpreter, test: ast.expr) -> bool:
    verdict = context.condition(test)
    if not isinstance(verdict, Constant):
        raise Refusal("the length of this comprehension depends on run-time values", "Write a loop.")
    return bool(verdict.value)
