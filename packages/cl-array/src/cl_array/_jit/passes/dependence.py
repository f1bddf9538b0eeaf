"""Whether different iterations of a loop may touch one element.

Two accesses are apart if, on some axis, the subscript of an earlier iteration is provably different from that
of a later one.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.expressions import (
    ONE,
    ZERO,
    Buffer,
    Call,
    Const,
    Expr,
    Load,
    Reduce,
    Var,
    compare,
    negated,
    nodes,
    split,
    substitute,
    terms,
)
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.statements import (
    Body,
    If,
    Loop,
    Origin,
    Product,
    Store,
    While,
    expressions,
)
from cl_array._jit.passes.context import established

_MOST_PAIRS = 2000
_SAMPLED_PAIRS = 50
"""Of more than the most, so many are compared in search of a reason that the user can act on."""
_Context = tuple[Loop | Expr, ...]
"""The loops around an access, and the conditions under which it runs, from the outside in."""


class Access(NamedTuple):
    """A read or write of an element. Its indices are None if it goes through a handle of the loop's own."""

    buffer: Buffer
    indices: tuple[Expr, ...] | None
    writes: bool
    context: _Context
    origin: Origin
    atomic: bool = False


def _loads(value: Expr, context: _Context, origin: Origin, seen: set[Expr]) -> Iterator[Access]:
    if not value.buffers or value in seen:
        return
    seen.add(value)
    if type(value) is Load:
        yield Access(value.head, value.operands, False, context, origin)
    if type(value) is Reduce:
        pairs = zip(value.head[1], value.operands[1:], strict=True)
        context, seen = (
            (*context, *(Loop(origin, each, ZERO, extent, ONE, []) for each, extent in pairs)),
            set(),
        )
    for operand in value.operands:
        yield from _loads(operand, context, origin, seen)


def accesses(body: Body, context: _Context = ()) -> Iterator[Access]:
    """Every access of some statements, among which there is no Map."""
    for statement in body:
        seen: set[Expr] = set()
        for value in expressions(statement):
            yield from _loads(value, context, statement.origin, seen)
        if isinstance(statement, Store):
            yield Access(
                statement.buffer, statement.indices, True, context, statement.origin, statement.atomic
            )
        elif isinstance(statement, If):
            yield from accesses(statement.then, (*context, statement.condition))
            yield from accesses(statement.otherwise, (*context, negated(statement.condition)))
        elif isinstance(statement, Loop | While | Product):
            yield from accesses(
                statement.body, (*context, statement) if isinstance(statement, Loop) else context
            )
        if (condition := established(statement)) is not None:
            context = (*context, condition)


def _shared(access: Access, private: frozenset[Buffer]) -> list[Access]:
    """An access as one to memory from outside the loop, if it may be that."""
    if access.buffer not in private:
        return [access]
    found = [access.buffer]
    for each in found:
        found += [
            source for source in (each.sources or {}).values() if each in private and source not in found
        ]
    return [access._replace(buffer=each, indices=None) for each in found if each not in private]


def learn(facts: Facts, context: _Context, names: dict[Var, Any]) -> Facts:
    """The facts at an access, in terms of renamed variables."""
    for entry in context:
        if isinstance(entry, Loop):
            start, stop, step = (substitute(each, names) for each in (entry.start, entry.stop, entry.step))
            facts = facts.inside(names.get(entry.counter, entry.counter), start, stop, step, entry.ascending)
        elif not entry.buffers:
            facts = facts.given(substitute(entry, names))
    return facts


def _instance(loop: Loop, access: Access, indices: tuple[Expr, ...]) -> dict[Var, Any]:
    """New names for what changes from one iteration to the next, each after those that bound it."""
    counters = [entry.counter for entry in access.context if isinstance(entry, Loop)]
    changing = loop.effects.assigns | set(counters)
    ordered = [loop.counter]
    for entry in (*access.context, *indices):
        values = (entry.start, entry.stop, entry.step, entry.counter) if isinstance(entry, Loop) else (entry,)
        for value in values:
            ordered += sorted(value.variables & changing, key=operator.attrgetter("serial"))
    return {each: Var(each.kind, each.head, each.limit, each.is_extent) for each in dict.fromkeys(ordered)}


def _on_lattice(value: Expr, loops: list[Loop], names: dict[Var, Any]) -> Expr:
    """A subscript with each counter that has a constant step written as `start + step * n`."""
    for loop in reversed(loops):
        if type(loop.step) is Const and abs(loop.step.head) > 1:
            value = substitute(value, {loop.counter: loop.start + loop.step * loop.counter})
    return substitute(value, names)


def subscripts(one: Access, other: Access) -> list[tuple[Expr, Expr]]:
    """The pairs of subscripts that are equal if two accesses to one buffer meet."""
    if one.buffer is not other.buffer or one.indices is None or other.indices is None:
        return []
    pairs = list(zip(one.indices, other.indices, strict=False))
    if len(one.indices) != len(other.indices):
        pairs = [(one.buffer.flat(one.indices), one.buffer.flat(other.indices))]
    return [pair for pair in pairs if not pair[0].buffers and not pair[1].buffers]


def advances(index: Expr, counter: Var, changing: Collection[Var]) -> bool:
    """Whether a subscript is different for each value of a counter, which is among the changing variables."""
    factor, rest = split(index, counter)
    is_steady = not rest.buffers and rest.variables.isdisjoint(changing)
    return type(factor) is Const and factor.head != 0 and is_steady


def _apart(loop: Loop, one: Access, other: Access, facts: Facts, level: Expr | None) -> bool:
    """Whether two accesses never meet in different iterations."""
    pairs = subscripts(one, other)
    inner = loop.effects.assigns | {e.counter for e in (*one.context, *other.context) if isinstance(e, Loop)}
    if any(left is right and advances(left, loop.counter, inner) for left, right in pairs):
        return True
    if not pairs:
        return False
    for first, second, flip in ((one, other, 1), (other, one, -1))[: 1 if one is other else 2]:
        mine, theirs = zip(*[pair[::flip] for pair in pairs], strict=True)
        early, late = _instance(loop, first, mine), _instance(loop, second, theirs)
        known = learn(facts, (loop, *first.context), early)
        known = known.inside(
            late[loop.counter], early[loop.counter] + loop.step, loop.stop, loop.step, loop.ascending
        )
        known = learn(known, second.context, late)
        if level is not None:
            known = known.given(compare(operator.le, substitute(level, late), substitute(level, early)))
        nests = [[loop, *(e for e in each.context if isinstance(e, Loop))] for each in (first, second)]
        for left, right in zip(mine, theirs, strict=True):
            gap = terms(_on_lattice(left, nests[0], early) - _on_lattice(right, nests[1], late))
            divisor = math.gcd(*[coefficient for monomial, coefficient in gap.items() if monomial])
            if (divisor > 1 and gap.get((), 0) % divisor) or known.differs(
                substitute(left, early) - substitute(right, late)
            ):
                break
        else:
            return False
    return True


def never_meet(one: Access, other: Access, changing: Collection[Var], facts: Facts) -> bool:
    """Whether two accesses touch different elements, if only some variables change between them."""
    pairs, names = subscripts(one, other), []
    for side, access in enumerate((one, other)):
        ends = [
            end for e in access.context if isinstance(e, Loop) for end in (e.start, e.stop, e.step, e.counter)
        ]
        values = [*ends, *(e for e in access.context if isinstance(e, Expr)), *(pair[side] for pair in pairs)]
        ordered = [v for value in values for v in sorted(value.variables, key=operator.attrgetter("serial"))]
        names.append(
            {v: Var(v.kind, v.head, v.limit, v.is_extent) for v in dict.fromkeys(ordered) if v in changing}
        )
        facts = learn(facts, access.context, names[side])
    return any(
        facts.differs(substitute(left, names[0]) - substitute(right, names[1])) for left, right in pairs
    )


def _is_vouched_for(loop: Loop, one: Access, other: Access) -> bool:
    """Whether `prange` settles a doubt: one about subscripts that data or a hard formula decides."""
    counters = {loop.counter, *(e.counter for e in (*one.context, *other.context) if isinstance(e, Loop))}
    bounds = [end for e in one.context if isinstance(e, Loop) for end in (e.start, e.stop)]
    is_update = not other.writes and one.indices == other.indices  # As in a histogram, where bins do repeat.
    return not is_update and any(
        (type(node) is Var and node in loop.effects.assigns and node not in counters)
        or (type(node) in (Call, Load) and loop.counter in node.variables)
        for node in nodes([*(one.indices or ()), *bounds])
    )


def _shown(access: Access) -> str:
    name = f"`{access.buffer.name}`" if access.buffer.name else "an array"
    return f"the {'write' if access.writes else 'read'} of {name} on line {access.origin.line}"


def conflict(loop: Loop, facts: Facts, reads_only: bool = False, level: Expr | None = None) -> str:
    """Two accesses by which different iterations may meet, or "".

    `reads_only` leaves out pairs of writes. A `level` leaves out those whose later access has a higher one.
    """
    private = loop.effects.defines
    found = [each for access in accesses(loop.body) for each in _shared(access, private)]
    distinct = list({(*each[:4], each.atomic): each for each in found}.values())
    writes = [each for each in distinct if each.writes]
    pairs = [*itertools.product(writes, (each for each in distinct if not each.writes))]
    pairs += () if reads_only else itertools.combinations_with_replacement(writes, 2)
    pairs = [pair for pair in pairs if may_alias(pair[0].buffer, pair[1].buffer)]
    pairs = [
        (one, other)
        for one, other in pairs
        if not (one.atomic and other.atomic and one.buffer is other.buffer)
    ]
    are_many = len(pairs) > _MOST_PAIRS
    for one, other in pairs[:_SAMPLED_PAIRS] if are_many else pairs:
        if not _apart(loop, one, other, facts, level) and not (
            loop.claimed and _is_vouched_for(loop, one, other)
        ):
            second = "the same write" if one is other else _shown(other)
            return f"{_shown(one)} may meet {second} in another iteration"
    return f"it has over {_MOST_PAIRS} pairs of accesses to compare" if are_many else ""
