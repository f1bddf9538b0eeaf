"""Keep an element in a variable while a serial loop updates it, which a driver cannot prove safe."""

from __future__ import annotations

import dataclasses
import operator

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.expressions import Buffer, compare, load
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.statements import Allocate, Body, If, Loop, Store, has_loops, jumps
from cl_array._jit.passes import dependence
from cl_array._jit.passes.context import descend, inside, with_facts
from cl_array._jit.passes.merging import redirected


def _promoted(loop: Loop, facts: Facts) -> Body:
    found = list(dependence.accesses(loop.body))
    known, changing = inside(loop, facts), loop.effects.assigns
    for store in found:
        buffer, indices = store.buffer, store.indices
        # With no context the store always runs, so its element is in bounds if the loop runs at all.
        if not store.writes or store.context or not indices or buffer in loop.effects.defines:
            continue
        if any(index.buffers or not index.variables.isdisjoint(changing) for index in indices):
            continue
        others = [each for each in found if may_alias(each.buffer, buffer) and each[:2] != store[:2]]
        if all(
            any(
                dependence.learn(known, each.context, {}).differs(one - two)
                for one, two in dependence.subscripts(store, each)
            )
            for each in others
        ):
            cell, origin = Buffer(buffer.dtype, (), buffer.name), loop.origin
            body = redirected(
                loop.body,
                {
                    buffer: lambda at, own=indices, cell=cell, whole=buffer: (
                        (cell, ()) if at == own else (whole, at)
                    )
                },
            )
            inner = [
                Allocate(origin, cell),
                Store(origin, cell, (), load(buffer, indices)),
                *_promoted(dataclasses.replace(loop, body=body), facts),
                Store(origin, buffer, indices, load(cell, ())),
            ]
            return [If(origin, compare(operator.gt, loop.count, 0), inner, [])]
    return [loop]


def promote(body: Body, facts: Facts) -> Body:
    """Promote in every innermost serial loop."""
    made: Body = []
    for statement, known in with_facts(body, facts):
        is_plain = isinstance(statement, Loop) and not (statement.independent or has_loops(statement.body))
        if isinstance(statement, Loop) and is_plain and not jumps(statement.body):
            made += _promoted(statement, known)
        else:
            made.append(descend(statement, known, promote))
    return made
