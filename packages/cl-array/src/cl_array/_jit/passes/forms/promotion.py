"""Keep elements in variables across the iterations of a serial loop, which a driver cannot prove safe.

One is an element that every iteration updates, and the other one that the next iteration reads back.
"""

from __future__ import annotations

import dataclasses
import operator

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.expressions import Buffer, Expr, Var, compare, load, substitute
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.statements import Allocate, Assign, Body, If, Loop, Store, has_loops, jumps
from cl_array._jit.passes import dependence
from cl_array._jit.passes.context import descend, inside, with_facts
from cl_array._jit.passes.merging import redirected


def _promoted(loop: Loop, facts: Facts) -> Body:
    found = list(dependence.accesses(loop.body))
    known, changing = inside(loop, facts), loop.effects.assigns
    for store in found:
        buffer, indices = store.buffer, store.indices
        # With no context the store always runs, so its element is in bounds if the loop runs at all.
        if not store.writes or store.atomic or store.context or not indices or buffer in loop.effects.defines:
            continue
        if any(index.buffers or not index.variables.isdisjoint(changing) for index in indices):
            continue
        others = [each for each in found if may_alias(each.buffer, buffer) and each[:2] != store[:2]]
        if not any(each.atomic for each in found) and all(
            any(
                dependence.learn(known, each.context, {}).differs(one - two)
                for one, two in dependence.subscripts(store, each)
            )
            for each in others
        ):
            cell = Buffer(buffer.dtype, (), buffer.name)
            body = _promoted(
                dataclasses.replace(loop, body=_kept_in(loop.body, buffer, indices, cell)), facts
            )
            body.append(Store(loop.origin, buffer, indices, load(cell, ())))
            return _if_it_runs(loop, cell, load(buffer, indices), body)
    return _forwarded(loop)


def _forwarded(loop: Loop) -> Body:
    found = list(dependence.accesses(loop.body))
    changing = loop.effects.assigns - {loop.counter}
    for place, store in enumerate(loop.body):
        if not isinstance(store, Store) or store.atomic or store.buffer in loop.effects.defines:
            continue
        buffer, origin = store.buffer, store.origin
        if not any(dependence.advances(index, loop.counter, [loop.counter]) for index in store.indices):
            continue
        if any(index.buffers or not index.variables.isdisjoint(changing) for index in store.indices):
            continue
        previous = tuple(
            substitute(index, {loop.counter: loop.counter - loop.step}) for index in store.indices
        )
        writes = [each for each in found if each.writes and may_alias(each.buffer, buffer)]
        # A read that always runs is in bounds in the first iteration.
        if len(writes) > 1 or not any(each[:2] == (buffer, previous) and not each.context for each in found):
            continue
        cell, value = Buffer(buffer.dtype, (), buffer.name), Var(store.value.kind)
        steps = [Assign(origin, value, store.value), Store(origin, buffer, store.indices, value)]
        body = _kept_in([*loop.body[:place], *steps, *loop.body[place + 1 :]], buffer, previous, cell)
        first = load(buffer, [substitute(index, {loop.counter: loop.start}) for index in previous])
        changed = dataclasses.replace(loop, body=[*body, Store(origin, cell, (), value)])
        return _if_it_runs(loop, cell, first, _forwarded(changed))
    return [loop]


def _kept_in(body: Body, buffer: Buffer, indices: tuple[Expr, ...], cell: Buffer) -> Body:
    return redirected(body, {buffer: lambda at: (cell, ()) if at == indices else (buffer, at)})


def _if_it_runs(loop: Loop, cell: Buffer, first: Expr, body: Body) -> Body:
    start = [Allocate(loop.origin, cell), Store(loop.origin, cell, (), first)]
    return [If(loop.origin, compare(operator.gt, loop.count, 0), [*start, *body], [])]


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
