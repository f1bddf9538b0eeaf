"""Unroll a serial loop into the independent loop inside it, so that a row is updated once for several steps.

That is the shape of `x @ A`, of a sum down columns, and of a matrix product in the order of its memory.
"""

from __future__ import annotations

import dataclasses

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.expressions import ONE, ZERO, Buffer, Var, counter, load, quotient
from cl_array._jit.ir.facts import at_least_zero
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Body,
    Loop,
    Store,
    effects,
    renamed,
    substituted,
    with_bodies,
)
from cl_array._jit.passes import dependence
from cl_array._jit.passes.merging import redirected

_STEPS = 4
_LARGEST = 8


def _jammed(outer: Loop) -> Body | None:
    if outer.independent or outer.carried or outer.step is not ONE or not outer.body:
        return None
    *before, inner = outer.body
    if (
        not isinstance(inner, Loop)
        or not inner.independent
        or inner.carried
        or not 0 < len(inner.body) <= _LARGEST
    ):
        return None
    *steps, store = inner.body
    if (
        not isinstance(store, Store)
        or store.atomic
        or not all(isinstance(each, Assign) for each in before + steps)
    ):
        return None
    changing = outer.effects.assigns - {inner.counter}
    if any(
        each.buffers or not each.variables.isdisjoint(changing)
        for each in (*store.indices, inner.start, inner.count)
    ):
        return None
    row = store.buffer
    if inner.step is not ONE or any(may_alias(read, row) for read in effects(before).reads):
        return None
    if any(
        may_alias(each.buffer, row) and each[:2] != (row, store.indices)
        for each in dependence.accesses(inner.body)
    ):
        return None
    origin, cell, group = store.origin, Buffer(row.dtype, ()), counter(limit=outer.counter.limit)
    update = redirected(inner.body, {row: lambda indices: (cell, ())})
    assigned = [each.variable for each in before + steps if isinstance(each, Assign)]
    first: Body = []
    body: Body = [Allocate(origin, cell), Store(origin, cell, (), load(row, store.indices))]
    for step in range(_STEPS):
        names = {each: Var(each.kind, each.head, each.limit) for each in assigned}
        copy = substituted(
            renamed(before + update, names), {outer.counter: outer.start + group * _STEPS + step}
        )
        first += copy[: len(before)]
        body += copy[len(before) :]
    body.append(Store(origin, row, store.indices, load(cell, ())))
    groups = quotient(at_least_zero(outer.count), _STEPS)
    whole = [*first, dataclasses.replace(inner, body=body)]
    return [
        dataclasses.replace(outer, counter=group, start=ZERO, stop=groups, body=whole),
        dataclasses.replace(outer, start=outer.start + groups * _STEPS),
    ]


def jam(body: Body) -> Body:
    """Unroll every loop of that shape."""
    made: Body = []
    for statement in body:
        found = _jammed(statement) if isinstance(statement, Loop) else None
        made += found or [with_bodies(statement, jam)]
    return made
