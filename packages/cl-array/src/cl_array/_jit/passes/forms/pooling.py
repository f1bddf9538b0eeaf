"""Handles inside a kernel, which cannot choose between arrays at run time.

The arrays that a set of handles may refer to become slots of one array, the pool, and each handle becomes the
number of a slot. Arrays from before the kernel are copied in, and back if they are written.
"""

from __future__ import annotations

import dataclasses
import itertools
import operator
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from cl_array._jit.ir.arrays import AXES, View, may_alias, whole
from cl_array._jit.ir.expressions import (
    ONE,
    ZERO,
    Buffer,
    Expr,
    Var,
    both,
    call,
    compare,
    const,
    counter,
    product,
    select,
)
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Bind,
    Body,
    If,
    Loop,
    Origin,
    Product,
    Store,
    effects,
    walk,
    with_bodies,
)
from cl_array._jit.passes.lowering import nest
from cl_array._jit.passes.merging import redirected

_FIRST_EDGE = 1


class Pooled(NamedTuple):
    """Statements without handles, with what the host must do before and after them."""

    before: Body
    body: Body
    after: Body


def _copy(origin: Origin, target: View, source: View) -> Body:
    position = [ZERO if extent is ONE else counter() for extent in source.shape]
    counters = [each for each in position if isinstance(each, Var)]
    store = Store(origin, target.buffer, target.place(position), source.at(position))
    return nest(origin, counters, [extent for extent in source.shape if extent is not ONE], [store])


def _classes(binds: list[Bind], own: frozenset[Buffer]) -> list[list[Buffer]]:
    """The sets of buffers that are bound to one another."""
    classes: dict[Buffer, list[Buffer]] = {}
    for bind in binds:
        for handle, view in zip(bind.handles, bind.views, strict=True):
            members = classes.setdefault(handle, [handle])
            if view.buffer in own and view.is_whole and view.buffer not in members:
                members += classes.get(view.buffer, [view.buffer])
                classes.update(dict.fromkeys(members, members))
    return list({id(members): members for members in classes.values()}.values())


class _Pool:
    def __init__(self, members: list[Buffer], outer: list[Buffer], copies: list[tuple[Bind, Buffer]]) -> None:
        self.outer, self.shape = outer, members[0].shape
        self.size = product(self.shape)
        self.slots = {each: Var(INT, "slot", 1 << 16) for each in members}
        self.handles = [each for each in members if each.sources is not None]
        sites = [*(each for each in members if each.sources is None), *copies]
        self.first = {site: len(outer) + place * (len(self.handles) + 1) for place, site in enumerate(sites)}
        self.buffer = Buffer(
            members[0].dtype, (self.size * (len(outer) + len(sites) * (len(self.handles) + 1)),)
        )

    def view(self, slot: Expr) -> View:
        place = Buffer(self.buffer.dtype, self.shape).flat(AXES[: len(self.shape)])
        return View(self.buffer, self.shape, (slot * self.size + place,))

    def target(self, member: Buffer) -> Callable[[tuple[Expr, ...]], tuple[Buffer, tuple[Expr, ...]]]:
        return lambda indices: (self.buffer, (self.slots[member] * self.size + member.flat(indices),))

    def free_slot(self, site: Any) -> Expr:
        """One of a site's own slots that no handle refers to."""
        first = self.first[site]
        chosen: Expr = const(first + len(self.handles))
        for slot in reversed(range(first, first + len(self.handles))):
            is_free = both(*[compare(operator.ne, self.slots[each], slot) for each in self.handles])
            chosen = call(select, INT, is_free, const(slot), chosen)
        return chosen


def for_each_iteration(loop: Loop) -> Loop | None:
    """An independent loop in which each iteration has pools of its own, if that can be done."""
    found = pooled(loop.body, (), ())
    return None if found is None else dataclasses.replace(loop, body=found.before + found.body)


def _inner_pools(body: Body) -> Body:
    """Statements whose independent loops have their own pools, and so stay independent."""
    made: Body = []
    for each in body:
        if isinstance(each, Loop) and each.independent and any(b.sources for b in each.effects.defines):
            made.append(for_each_iteration(each) or each)
        else:
            made.append(with_bodies(each, _inner_pools))
    return made


def pooled(body: Body, carried: Collection[object], live: Collection[Buffer]) -> Pooled | None:
    """Rewrite the handles that statements bind, if that can be done.

    Those in `carried` were bound before the statements, and those in `live` are used after them.
    """
    body = _inner_pools(body) if any(each.sources for each in effects(body).defines) else body
    binds = [each for each in walk(body) if isinstance(each, Bind)]
    if not binds:
        return Pooled([], body, [])
    origin, found = body[0].origin, effects(body)
    touched = {
        buffer for each in walk(body) if not isinstance(each, Bind) for buffer in each.effects.reads
    } | found.writes
    before: Body = []
    after: Body = []
    pools: dict[Buffer, _Pool] = {}
    for members in _classes(binds, found.defines):
        outer = [each for each in members if each in carried and _FIRST_EDGE in (each.sources or ())]
        escaping = [each for each in members if each in live]
        copies = {
            (bind, handle): view
            for bind in binds
            for handle, view in zip(bind.handles, bind.views, strict=True)
            if handle in members and not (view.buffer in members and view.is_whole)
        }
        is_written = any(each in found.writes for each in members if each.sources is not None)
        handles = [each for each in members if each.sources is not None]  # No other member is larger.
        if any(not extent.variables.isdisjoint(found.assigns) for each in handles for extent in each.shape):
            return None
        if any(each not in carried for each in escaping) or (copies and (is_written or escaping)):
            return None
        if any(may_alias(view.buffer, each) for view in copies.values() for each in found.writes):
            return None
        strangers = [
            each for each in touched if each not in found.defines or (each in carried and each not in members)
        ]
        for one, other in [*itertools.product(outer, strangers), *itertools.combinations(outer, 2)]:
            if (is_written or other in found.writes) and may_alias(one, other):
                return None
        pool = _Pool(members, outer, list(copies))
        pools.update(dict.fromkeys(members, pool))
        before.append(Allocate(origin, pool.buffer))
        before += [
            Assign(origin, pool.slots[each], const(outer.index(each) if each in outer else -1))
            for each in members
        ]
        for place, handle in enumerate(outer):
            before += _copy(origin, pool.view(const(place)), whole(handle))
            after[:0] = _copy(origin, whole(handle), pool.view(const(place))) if is_written else []
        after += _rebinding(origin, pool, escaping)
    body = redirected(
        _without_binds(body, pools), {member: pool.target(member) for member, pool in pools.items()}
    )
    return Pooled(before, body, after)


def _rebinding(origin: Origin, pool: _Pool, handles: list[Buffer]) -> Body:
    """Make handles refer to what their slots stand for."""
    if not handles:
        return []
    olds = [Buffer(each.dtype, each.shape, each.name, each.dense) for each in pool.outer]
    for old, handle in zip(olds, pool.outer, strict=True):
        old.sources = {_FIRST_EDGE: handle}
    body: Body = [Bind(origin, tuple(olds), tuple(map(whole, pool.outer)))] if olds else []
    for handle in handles:
        slot = pool.slots[handle]
        chain: Body = [Bind(origin, (handle,), (pool.view(call(max, INT, slot, ZERO)),))]
        for place, old in enumerate(olds):
            chain = [
                If(origin, compare(operator.eq, slot, place), [Bind(origin, (handle,), (whole(old),))], chain)
            ]
        body += chain
    return body


def _without_binds(body: Body, pools: dict[Buffer, _Pool]) -> Body:
    made: Body = []
    for statement in body:
        origin = statement.origin
        if isinstance(statement, Bind):
            spares = [Var(INT, "slot", 1 << 16) for _ in statement.handles]
            for handle, view, spare in zip(statement.handles, statement.views, spares, strict=True):
                pool = pools[handle]
                if (statement, handle) in pool.first:
                    made.append(Assign(origin, spare, pool.free_slot((statement, handle))))
                    made += _copy(origin, pool.view(spare), view)
                else:
                    made.append(Assign(origin, spare, pool.slots[view.buffer]))
            made += [
                Assign(origin, pools[each].slots[each], spare)
                for each, spare in zip(statement.handles, spares, strict=True)
            ]
        elif isinstance(statement, Allocate) and (home := pools.get(statement.buffer)):
            made.append(Assign(origin, home.slots[statement.buffer], home.free_slot(statement.buffer)))
        elif isinstance(statement, Product):
            made += _without_binds(statement.body, pools)
        else:
            if isinstance(statement, Loop) and not statement.effects.defines.isdisjoint(pools):
                statement = dataclasses.replace(statement, independent=False, reductions=())
            made.append(with_bodies(statement, lambda inner: _without_binds(inner, pools)))
    return made
