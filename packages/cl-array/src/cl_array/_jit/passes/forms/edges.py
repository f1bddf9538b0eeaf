"""Split the edges off an innermost loop whose subscripts wrap or are clamped, so the rest is consecutive.

That covers `np.roll`, `a[i - 1]` from zero, `a[(i + 1) % n]` and `a[min(i + 1, n - 1)]`.
"""

from __future__ import annotations

import dataclasses
import functools
import operator

from cl_array._jit.ir.expressions import (
    ONE,
    ZERO,
    Call,
    Const,
    Expr,
    call,
    compare,
    counter,
    magnitude,
    nodes,
    rewrite,
    select,
    split,
    wrap,
)
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import (
    Body,
    Loop,
    expressions,
    has_loops,
    rewritten,
    substituted,
    walk,
    with_bodies,
)
from cl_array._jit.passes.accumulation import can_share

_FARTHEST = 1 << 40


def _interior(node: Expr, loop: Loop) -> tuple[Expr, list[Expr], list[Expr]] | None:
    """What a node is away from the loop's ends, and the least and the greatest counters for which it is."""
    if type(node) is not Call or node.kind != INT or node.head not in (wrap, operator.mod, min, max):
        return None
    value, other = node.operands
    if node.head in (min, max) and loop.counter in other.variables:
        value, other = other, value
    factor, offset = split(value, loop.counter)
    is_fixed = all(
        not each.buffers and each.variables.isdisjoint(loop.effects.assigns) for each in (offset, other)
    )
    if factor is not ONE or not is_fixed or magnitude(offset) + magnitude(other) > _FARTHEST:
        return None
    if node.head is max or node.head is min:
        return (value, [other - offset], []) if node.head is max else (value, [], [other - offset])
    if node.head is wrap and type(offset + other) is Const and type(offset) is not Const:
        return value + other, [], [-offset - 1]
    return value, [-offset], [] if node.head is wrap else [other - offset - 1]


def _replaced(body: Body, replacements: dict[Expr, Expr]) -> Body:
    return rewritten(body, lambda value: rewrite(value, replacements.get))


def _split(loop: Loop) -> Body:
    values = [value for statement in walk(loop.body) for value in expressions(statement)]
    found = {node: parts for node in nodes(values) if (parts := _interior(node, loop)) is not None}
    if not found or any(buffer.shape for buffer in loop.effects.defines):
        return [loop]
    greatest, least = (functools.partial(call, function, INT) for function in (max, min))
    stop = greatest(loop.stop, loop.start)
    low = least(
        functools.reduce(greatest, [each for _, lows, _ in found.values() for each in lows], loop.start), stop
    )
    high = greatest(
        functools.reduce(least, [each + 1 for *_, highs in found.values() for each in highs], stop), low
    )

    if len(found) == 1 and (node := next(iter(found))).head is wrap:  # Both sides of it are consecutive.
        index, extent = node.operands
        turn = least(greatest(loop.counter - index, loop.start), stop)
        sides = (index + extent, loop.start, turn), (index, turn, stop)
        return [
            dataclasses.replace(loop, start=a, stop=b, body=_replaced(loop.body, {node: to}))
            for to, a, b in sides
        ]
    plain = _replaced(loop.body, {node: parts[0] for node, parts in found.items()})
    step, before = counter(limit=2 * loop.counter.limit), low - loop.start
    position = call(select, INT, compare(operator.lt, step, before), loop.start + step, high + step - before)
    edges = substituted(loop.body, {loop.counter: position})
    return [
        dataclasses.replace(
            loop, counter=step, start=ZERO, stop=before + stop - high, body=edges, independent=False
        ),
        dataclasses.replace(loop, start=low, stop=high, body=plain),
    ]


def split_edges(body: Body) -> Body:
    """Split every innermost loop that gains from it, and whose iterations may run in any order."""
    made: Body = []
    for statement in body:
        is_free = isinstance(statement, Loop) and can_share(statement) and statement.step is ONE
        if isinstance(statement, Loop) and is_free and not has_loops(statement.body):
            made += _split(statement)
        else:
            made.append(with_bodies(statement, split_edges))
    return made
