"""Merge neighbouring independent loops, and shrink the arrays that only one iteration then uses."""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Mapping

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.expressions import ONE, Buffer, Const, Expr, Load, Var, load, nodes, rewrite
from cl_array._jit.ir.facts import Facts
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
    rewritten,
    substituted,
    walk,
    with_bodies,
)
from cl_array._jit.passes import dependence
from cl_array._jit.passes.context import descend, inside, with_facts
from cl_array._jit.passes.lowering import adjacency

_MOST_ARRAYS = 24
_MOST_STATEMENTS = 80
_SHORT = 4


def moved(loop: Loop, position: Expr) -> Body | None:
    """The body of a loop with unit step, for the iteration at a position from its start."""
    if loop.step is not ONE or jumps(loop.body):
        return None
    if any(loop.counter in extent.variables for buffer in loop.effects.defines for extent in buffer.shape):
        return None
    return substituted(loop.body, {loop.counter: loop.start + position})


def commute(one: Statement, other: Statement) -> bool:
    """Whether two statements, of which one cannot fail, give the same results in either order."""
    pairs = (one.effects, other.effects), (other.effects, one.effects)
    return all(
        first.assigns.isdisjoint(second.uses | second.assigns)
        and first.defines.isdisjoint(second.buffers)
        and not any(may_alias(a, b) for a in first.writes for b in second.reads | second.writes)
        for first, second in pairs
    )


def _walks_along(loop: Loop) -> list[bool]:
    """For each innermost loop, whether it mostly reads neighbouring elements."""
    inner = [each for each in walk([loop]) if isinstance(each, Loop) and not has_loops(each.body)]
    return [adjacency(body_values(each.body), each.counter) >= 0 for each in inner]


def _walks_across(loop: Loop) -> set[bool]:
    """For the reductions in a loop, whether they jump from row to row. A GPU shares each kind its own way."""
    inner = [each for each in walk([loop]) if isinstance(each, Loop) and not has_loops(each.body)]
    return {
        any(
            adjacency([node], each.counter) < 0
            for node in nodes(body_values(each.body))
            if type(node) is Load
        )
        for each in inner
        if each.reductions and not _is_short(each)
    }


def _is_short(loop: Loop) -> bool:
    """Whether a loop goes along an axis such as that of a 3 x 3 matrix."""
    return type(loop.count) is Const and loop.count.head <= _SHORT


def _merged(first: Loop, second: Loop, facts: Facts, on_cpu: bool) -> Loop | None:
    """One loop for two, if it is independent, and as much a plain nest as they were."""
    if not (first.independent and second.independent) or first.step is not ONE or jumps(first.body):
        return None
    carried = {variable for variable, _ in first.reductions}
    size = sum(1 for _ in walk([first, second]))
    if (
        carried & second.effects.uses
        or len(effects([first, second]).buffers) > _MOST_ARRAYS
        or size > _MOST_STATEMENTS
    ):
        return None
    shares = not first.effects.buffers.isdisjoint(second.effects.buffers)
    if has_loops(first.body) != has_loops(second.body) or (not shares and first.count is not second.count):
        return None
    if (
        not facts.equal(first.count, second.count)
        or (body := moved(second, first.counter - first.start)) is None
    ):
        return None
    loop = dataclasses.replace(
        first,
        body=first.body + body,
        carried=first.carried + second.carried,
        reductions=first.reductions + second.reductions,
        claimed=False,
    )
    if dependence.conflict(loop, facts):
        return None
    inner = _merge_neighbours(loop.body, inside(loop, facts), on_cpu)
    counts = [sum(isinstance(each, Loop) for each in part) for part in (inner, first.body, body)]
    is_plain = counts[0] <= max(counts[1:]) or all(_is_short(e) for e in walk(inner) if isinstance(e, Loop))
    return dataclasses.replace(loop, body=inner) if is_plain else None


def _merge_neighbours(body: Body, facts: Facts, on_cpu: bool) -> Body:
    made: Body = []
    previous: Loop | None = None
    place = 0
    between: Body = []
    delayed: Body = []  # Those of the statements since the previous loop that cannot go before it.
    for statement, known in with_facts(body, facts):
        if previous is not None and isinstance(statement, Loop):
            can_reach = all(commute(each, statement) for each in delayed) and (
                not delayed or {*_walks_along(previous)} == {*_walks_along(statement)}
            )
            ways = () if on_cpu else (_walks_across(previous), _walks_across(statement))
            can_reach &= not (ways and all(ways) and ways[0] != ways[1])
            if can_reach and (loop := _merged(previous, statement, known, on_cpu)) is not None:
                made[place:] = [*(each for each in between if each not in delayed), loop, *delayed]
                previous, place, between = loop, len(made) - len(delayed) - 1, list(delayed)
                continue
        made.append(statement)
        between.append(statement)
        if isinstance(statement, Loop):
            previous, place, between, delayed = statement, len(made) - 1, [], []
        elif previous is None or not isinstance(statement, Allocate | Assign | Store):
            previous = None
        elif isinstance(statement, Store) or not all(commute(statement, e) for e in (previous, *delayed)):
            delayed.append(statement)
    return made


def merge(body: Body, facts: Facts, on_cpu: bool) -> Body:
    """Merge loops at every depth. One may pass statements that wait for the other."""
    pairs, inner = with_facts(body, facts), functools.partial(merge, on_cpu=on_cpu)
    return _merge_neighbours([descend(each, known, inner) for each, known in pairs], facts, on_cpu)


def without_axis(
    body: Body, buffer: Buffer, counter: Var, changing: frozenset[Var]
) -> tuple[Body, Buffer] | None:
    """A body on one slice of a buffer, if it only touches the slice that a counter selects."""
    found = [access.indices or () for access in dependence.accesses(body) if access.buffer is buffer]
    if any(len(indices) != len(buffer.shape) for indices in found):
        return None
    for axis, subscripts in enumerate(zip(*found, strict=True)):
        if len(set(subscripts)) == 1 and dependence.advances(subscripts[0], counter, changing):
            part = Buffer(buffer.dtype, buffer.shape[:axis] + buffer.shape[axis + 1 :], buffer.name)
            return redirected(body, {buffer: lambda at, k=axis, to=part: (to, at[:k] + at[k + 1 :])}), part
    return None


def redirected(body: Body, targets: Mapping[Buffer, Callable[..., tuple[Buffer, tuple[Expr, ...]]]]) -> Body:
    """A body whose accesses go to the buffer and indices that `targets[buffer](indices)` gives."""

    def rule(node: Expr) -> Expr | None:
        if node.buffers.isdisjoint(targets):
            return node
        if type(node) is Load and node.head in targets:
            return load(*targets[node.head](tuple(rewrite(each, rule) for each in node.operands)))
        return None

    def stores(part: Body) -> Body:
        return [
            Store(each.origin, *targets[each.buffer](each.indices), each.value, each.atomic)
            if isinstance(each, Store) and each.buffer in targets
            else with_bodies(each, stores)
            for each in part
        ]

    return stores(rewritten(body, lambda value: rewrite(value, rule)))


def contract(body: Body, kept: set[Buffer]) -> Body:
    """Move each allocation into the one loop that uses it, as the slice of an iteration."""
    users = Counter(
        buffer for each in body if not isinstance(each, Allocate) for buffer in each.effects.buffers
    )
    local = {each.buffer: each for each in body if isinstance(each, Allocate) and each.buffer not in kept}
    gone, made = set(), []
    for statement in body:
        if isinstance(statement, Loop):
            for buffer, allocation in local.items():
                if users[buffer] == 1 and buffer in statement.effects.buffers:
                    found = without_axis(statement.body, buffer, statement.counter, statement.effects.assigns)
                    if found is not None:
                        gone.add(allocation)
                        statement = dataclasses.replace(
                            statement, body=[Allocate(allocation.origin, found[1]), *found[0]]
                        )
        made.append(with_bodies(statement, lambda inner: contract(inner, kept)))
    return [each for each in made if each not in gone]
