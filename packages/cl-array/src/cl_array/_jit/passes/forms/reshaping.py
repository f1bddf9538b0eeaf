"""Other forms of a loop, among which the planner chooses: interchanged, flattened, or in chunks."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Sequence
from typing import NamedTuple

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.combiners import IN_ORDER, combined, neutral
from cl_array._jit.ir.expressions import (
    ONE,
    ZERO,
    Buffer,
    Var,
    call,
    const,
    converted,
    counter,
    load,
    magnitude,
    quotient,
    substitute,
)
from cl_array._jit.ir.facts import Facts, at_least_zero
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Body,
    Loop,
    Statement,
    Store,
    body_values,
    effects,
    has_loops,
    jumps,
    renamed,
    substituted,
    walk,
    with_bodies,
)
from cl_array._jit.passes import dependence, merging
from cl_array._jit.passes.context import descend, inside, with_facts
from cl_array._jit.passes.forms.wavefronts import by_diagonals
from cl_array._jit.passes.lowering import adjacency

_NARROWEST_STRIP = 32
_WIDEST_STRIP = 2048
"""So that a strip stays in the cache from one iteration of the serial loop to the next."""


class Nest(NamedTuple):
    """Independent loops inside one another, whose bounds do not depend on each other."""

    loops: list[Loop]
    body: Body


def nest_of(loop: Loop, depth: int = 16) -> Nest:
    """The nest that begins with an independent loop. Assignments between its loops move into the body."""
    loops, before = [loop], []
    while len(loops) < depth and loops[-1].body:
        *assignments, inner = loops[-1].body
        if not (isinstance(inner, Loop) and inner.independent and inner.reductions == loop.reductions):
            break
        if any(
            not isinstance(each, Assign) or each.variable in inner.effects.assigns for each in assignments
        ):
            break
        if any(
            may_alias(read, written) for read in effects(assignments).reads for written in loop.effects.writes
        ):
            break
        if not loop.effects.assigns.isdisjoint(
            inner.start.variables | inner.stop.variables | inner.step.variables
        ):
            break
        loops.append(inner)
        before += assignments
    return Nest(loops, before + loops[-1].body)


def around(loops: Sequence[Loop], body: Body) -> Body:
    """The loops of a nest, around another body."""
    for loop in reversed(loops):
        body = [dataclasses.replace(loop, body=body)]
    return body


def with_own_names(body: Body) -> Body:
    """A stage with new variables. One that another stage sets too would seem to pass between them."""
    assigned = dict.fromkeys(each.variable for each in walk(body) if isinstance(each, Assign))
    names = {each: Var(each.kind, each.head, each.limit, each.is_extent) for each in assigned}
    for old in [each.buffer for each in walk(body) if isinstance(each, Allocate)]:
        if (shape := tuple(substitute(extent, names) for extent in old.shape)) != old.shape:
            new = Buffer(old.dtype, shape, old.name)
            body = _reallocated(merging.redirected(body, {old: lambda at, new=new: (new, at)}), old, new)
    return renamed(body, names)


def fastest_last(loops: Sequence[Loop], body: Body) -> list[Loop]:
    """The loops of a nest, with the one along which accesses are adjacent innermost."""
    if len(loops) == 1:
        return list(loops)
    values = body_values(body)
    best = max(reversed(loops), key=lambda loop: adjacency(values, loop.counter))
    return [*(each for each in loops if each is not best), best]


def in_memory_order(body: Body) -> Body:
    """Reorder each of the user's nests so that its innermost loop walks along memory."""
    made: Body = []
    for statement in body:
        statement = with_bodies(statement, in_memory_order)
        if (
            isinstance(statement, Loop)
            and statement.independent
            and statement.counter.head
            and not statement.carried
        ):
            loops, inner = nest_of(statement)
            if (order := fastest_last(loops, inner)) != loops and not has_loops(inner):
                (statement,) = around(order, inner)
        made.append(statement)
    return made


def parallel_outside(body: Body, facts: Facts) -> Body:
    """For a GPU, move independent loops out of serial ones, or else find them along diagonals."""
    made: Body = []
    for statement, known in with_facts(body, facts):
        statement = descend(statement, known, parallel_outside)
        if isinstance(statement, Loop) and not statement.independent:
            forms = interchanged(statement, known, 0)
            statement = forms[-1] if forms else by_diagonals(statement, known) or statement
        made.append(statement)
    return made


def flattened(loop: Loop) -> Loop:
    """A nest with its two outer loops as one, for as long as they only walk through dense arrays together."""
    loops, body = nest_of(loop, 2)
    if len(loops) < 2 or any(each.step is not ONE for each in loops) or jumps(body):
        return loop
    outer, inner = loops
    shapes = [extent for buffer in loop.effects.defines for extent in buffer.shape]
    if any(not extent.variables.isdisjoint(loop.effects.assigns) for extent in shapes):
        return loop
    width = inner.count
    place = counter(limit=magnitude(outer.count * width))
    dense = {
        each: lambda at, each=each: (each, (each.flat(at),))
        for each in loop.effects.buffers
        if each.dense and each.shape
    }
    row = outer.counter - outer.start
    body = substituted(merging.redirected(body, dense), {inner.counter: inner.start + place - row * width})
    if outer.counter in effects(body).uses:
        return loop
    count = at_least_zero(outer.count) * at_least_zero(width)
    return flattened(dataclasses.replace(outer, counter=place, start=ZERO, stop=count, body=body))


def in_chunks(loop: Loop, most: int) -> Body:
    """A loop with reductions as one without: each chunk keeps its own totals, which are then combined."""
    origin, count = loop.origin, at_least_zero(loop.count)
    chunks, chunk = call(min, INT, count, const(most)), counter(limit=most)
    own = {variable: Var(variable.kind, variable.head, variable.limit) for variable, _ in loop.reductions}
    parts = {variable: Buffer(variable.kind.dtype, (const(most),)) for variable in own}
    start, stop = (loop.start + loop.step * quotient(count * each, chunks) for each in (chunk, chunk + 1))
    body: Body = [
        Assign(origin, own[variable], neutral(function, variable.kind))
        for variable, function in loop.reductions
    ]
    body += renamed([dataclasses.replace(loop, start=start, stop=stop)], own)
    body += [Store(origin, parts[variable], (chunk,), own[variable]) for variable in own]
    other = counter(limit=most)
    combine: Body = [
        Assign(
            origin,
            variable,
            combined(function, variable, converted(load(parts[variable], [other]), variable.kind)),
        )
        for variable, function in loop.reductions
    ]
    any_order = not any(function in IN_ORDER for _, function in loop.reductions)
    return [
        *(Allocate(origin, buffer) for buffer in parts.values()),
        Loop(origin, chunk, ZERO, chunks, ONE, body, independent=True),
        Loop(
            origin,
            other,
            ZERO,
            chunks,
            ONE,
            combine,
            independent=any_order,
            reductions=loop.reductions * any_order,
        ),
    ]


def _inner_loops(body: Body) -> list[Loop] | None:
    """The outermost independent loops within serial ones, if nothing else keeps them inside."""
    found: list[Loop] = []
    for statement in body:
        if isinstance(statement, Loop) and statement.independent:
            if statement.reductions:
                return None
            found.append(statement)
        elif isinstance(statement, Loop) and not statement.carried:
            if (inner := _inner_loops(statement.body)) is None:
                return None
            found += inner
        elif not isinstance(statement, Assign | Allocate):
            return None
    return found


def _replaced(statement: Statement, change: dict[Loop, Body]) -> Body:
    if not isinstance(statement, Loop):
        return [statement]
    if statement in change:
        return change[statement]
    return [
        dataclasses.replace(
            statement, body=[new for each in statement.body for new in _replaced(each, change)]
        )
    ]


def interchanged(loop: Loop, facts: Facts, strips: int) -> list[Loop]:
    """Forms of a serial loop with its independent inner loops outside it: by elements, and in strips."""
    inner = _inner_loops([loop])
    if not inner or not (count := inner[0].count).variables.isdisjoint(loop.effects.assigns):
        return []
    if not all(facts.equal(count, each.count) for each in inner):
        return []
    position = counter(limit=magnitude(count))
    moved = {each: body for each in inner if (body := merging.moved(each, position)) is not None}
    if len(moved) < len(inner):
        return []
    outer = Loop(inner[0].origin, position, ZERO, count, ONE, _replaced(loop, moved), independent=True)
    # An array of the serial loop's own passes values between positions, unless each keeps to its own slice.
    shared = loop.effects.defines - effects(inner).defines
    body = outer.body
    for buffer in sorted(shared, key=operator.attrgetter("serial")):
        if (found := merging.without_axis(body, buffer, position, outer.effects.assigns)) is None:
            return []
        body = _reallocated(found[0], buffer, found[1])
    outer = dataclasses.replace(outer, body=body)
    if dependence.conflict(outer, facts):
        return []
    forms = [outer]
    if isinstance(serial := body[0], Loop) and (deeper := interchanged(serial, inside(outer, facts), 0)):
        forms.append(dataclasses.replace(outer, body=[deeper[-1]]))
    if strips:
        width = call(max, INT, quotient(count + 8 * strips - 1, 8 * strips) * 8, const(_NARROWEST_STRIP))
        width = call(min, INT, width, const(_WIDEST_STRIP))
        strip = counter(limit=magnitude(count))
        ends = strip * width, call(min, INT, strip * width + width, count)
        narrowed: dict[Loop, Body] = {
            each: [dataclasses.replace(each, start=each.start + ends[0], stop=each.start + ends[1])]
            for each in inner
        }
        total = quotient(count + width - 1, width)
        forms.append(Loop(outer.origin, strip, ZERO, total, ONE, _replaced(loop, narrowed), independent=True))
    return forms


def _reallocated(body: Body, old: Buffer, new: Buffer) -> Body:
    return [
        Allocate(each.origin, new)
        if isinstance(each, Allocate) and each.buffer is old
        else with_bodies(each, lambda inner: _reallocated(inner, old, new))
        for each in body
    ]
