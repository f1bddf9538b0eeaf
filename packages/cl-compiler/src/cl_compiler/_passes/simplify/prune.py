"""Dead code elimination. A check counts as a side effect, and so does a loop that may not end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from cl_compiler._ir import nodes
from cl_compiler._ir.rewrite import EXCHANGES
from cl_compiler._ir.types import Constant, Space, Variable
from cl_compiler._ir.walk import BODIES, OPERANDS, RESULTS


def prune(body: nodes.Body, kept: Iterable[Variable] = ()) -> None:
    """Drop dead statements, in place. The `kept` variables are read after the body."""
    # A value, variable, private memory or label needs the statements that write it or jump to it.
    sources: defaultdict[object, list[nodes.Statement]] = defaultdict(list)
    parents: dict[nodes.Statement, nodes.Statement] = {}
    pending: list[Any] = []
    bodies: list[tuple[nodes.Statement | None, nodes.Body]] = [(None, body)]
    statement: Any
    for parent, statements in bodies:
        if parent is not None:
            parents.update(dict.fromkeys(statements, parent))
        for statement in statements:
            kind = type(statement)
            if kind is nodes.Compute or kind is nodes.Read or kind is nodes.Query:
                sources[statement.result].append(statement)
            elif kind is nodes.Assign:
                sources[statement.variable].append(statement)
            elif kind is nodes.Break or kind is nodes.Continue:
                sources[statement.label].append(statement)
            elif kind in BODIES:
                bodies.extend((statement, inner) for inner in BODIES[kind](statement))
                if kind is nodes.Loop:
                    pending.append(statement)
            elif kind is nodes.Store and statement.memory.space is Space.PRIVATE:
                sources[statement.memory].append(statement)
            elif (
                kind is nodes.Load
                or (kind is nodes.Index and statement.report is None)
                or (kind is nodes.SubGroup and statement.op not in EXCHANGES)
            ):
                for result in RESULTS[kind](statement):
                    sources[result].append(statement)
            else:
                pending.append(statement)

    live: set[nodes.Statement] = set()
    take = sources.pop
    for variable in kept:
        pending += take(variable, ())
    while pending:
        statement = pending.pop()
        if statement in live:
            continue
        live.add(statement)
        kind = type(statement)
        for operand in OPERANDS[kind](statement):
            if type(operand) is not Constant:
                pending += take(operand, ())
        if statement in parents:
            pending.append(parents[statement])
        if kind is nodes.Read:
            pending += take(statement.variable, ())
        elif kind is nodes.Load or kind is nodes.Atomic:
            pending += take(statement.memory, ())
        elif kind is nodes.Loop or kind is nodes.For or kind is nodes.Block:
            pending += take(statement.label, ())
    for _, statements in bodies:
        statements[:] = filter(live.__contains__, statements)
