"""Recompute the uniform values that an Everyone uses inside it, so that stopped items have them too."""

from __future__ import annotations

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder
from cl_compiler._ir.rewrite import REBUILD, harmless_operands, substitute
from cl_compiler._ir.types import Operand, Value


def localise(body: nodes.Body) -> None:
    """Copy in what follows from parameters, constants and queries, in place.

    Outside an Everyone, later passes simplify those values with facts that hold only for active items.
    """
    statements = walk.walk(body)
    if nodes.Everyone not in map(type, statements):
        return
    public: dict[Operand, tuple[int, nodes.Statement]] = {}
    for place, step in enumerate(statements):
        if isinstance(step, nodes.Compute | nodes.Query | nodes.SubGroup):
            operands = walk.operands(step)
            if isinstance(step, nodes.SubGroup) and operands:
                continue
            if all(type(operand) is not Value or operand in public for operand in operands):
                public.update(dict.fromkeys(walk.results(step), (place, step)))
    for step in reversed(statements):  # Inner ones first.
        if isinstance(step, nodes.Everyone):
            _localise(step.body, public)


def _localise(body: nodes.Body, public: dict[Operand, tuple[int, nodes.Statement]]) -> None:
    inside = walk.walk(body)
    seen: set[Operand] = {result for step in inside for result in walk.results(step)}
    pending = [operand for step in inside for operand in walk.operands(step)]
    needed: dict[int, nodes.Statement] = {}
    while pending:
        operand = pending.pop()
        if type(operand) is Value and operand not in seen and operand in public:
            seen.add(operand)
            place, needed[place] = public[operand]
            pending += walk.operands(needed[place])

    builder = Builder()
    copies: dict[Operand, Operand] = {}
    for _, step in sorted(needed.items()):
        (result,) = walk.results(step)
        copy = copies[result] = Value(result.type, result.name)
        if isinstance(step, nodes.Compute):
            operands = harmless_operands(builder, step.op, tuple(copies.get(x, x) for x in step.operands))
            builder.emit(nodes.Compute(step.position, copy, step.op, operands))
        else:
            builder.emit(REBUILD[type(step)](step, (), (copy,)))
    body[:] = builder.body + _renamed(body, copies)


def _renamed(body: nodes.Body, copies: dict[Operand, Operand]) -> nodes.Body:
    renamed = [substitute(statement, lambda operand: copies.get(operand, operand)) for statement in body]
    for statement, copy in zip(body, renamed, strict=True):
        for old, new in zip(walk.bodies(statement), walk.bodies(copy), strict=True):
            new += _renamed(old, copies)
    return renamed
