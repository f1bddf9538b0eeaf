"""The value of a variable where paths join: after a branch, or at the top of a loop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cl_array._jit.front import mixed
from cl_array._jit.front.tracer import Tracer, is_natural
from cl_array._jit.front.values import (
    UNBOUND,
    Instance,
    Items,
    MaybeBound,
    Mismatch,
    Mixed,
    Number,
    Outside,
    Value,
    describe,
    like,
    require_packed,
)
from cl_array._jit.ir.arrays import View, whole
from cl_array._jit.ir.expressions import (
    FALSE,
    ONE,
    SMALL,
    TRUE,
    WIDE,
    Buffer,
    Const,
    Expr,
    Var,
    const,
    magnitude,
    next_serial,
)
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.kinds import BOOL, INT, Kind
from cl_array._jit.ir.statements import Assign, Bind, Body

_ORDINARY = WIDE >> 2
_SMALL_STEP = 1 << 20
"""A variable that starts below `_ORDINARY` and moves by such steps would take days to overflow."""


def _is_within(size: int, limit: int) -> bool:
    return size <= limit + _SMALL_STEP * (limit >= _ORDINARY) or limit >= WIDE


def same(one: Value, other: Value) -> bool:
    """Whether two values certainly stand for one object."""
    if isinstance(one, Outside) and isinstance(other, Outside):
        return one.path == other.path
    return one is other or (type(one) is type(other) and isinstance(one, str | np.dtype) and one == other)


def _parts(value: Value) -> tuple[Any, list[Value]] | None:
    """What tells a container's sort, and its contents."""
    if isinstance(value, tuple):
        return (type(value), getattr(value, "owner", None), len(value)), list(value)
    return (value.owner, list(value.fields.values())) if isinstance(value, Instance) else None


def _bound(value: Value) -> tuple[Expr, Value]:
    if isinstance(value, MaybeBound):
        return value.is_bound, value.value
    return FALSE if value is UNBOUND else TRUE, value


def _views(joined: Value, value: Value) -> Iterator[tuple[View, View]]:
    """The arrays of a merged value, each beside the one that a value has in its place."""
    joined, value = _bound(joined)[1], _bound(value)[1]
    if isinstance(joined, View) and isinstance(value, View):
        yield joined, value
    elif (mine := _parts(joined)) and (theirs := _parts(value)):
        for pair in zip(mine[1], theirs[1], strict=True):
            yield from _views(*pair)


class Join:
    """Makes the variables and handles that take a value from each edge."""

    def __init__(self, t: Tracer, in_loop: bool, hopeful: bool = True, rounds: Expr | None = None) -> None:
        self.t = t
        self.rounds = rounds
        """For a loop that cannot end early, the number of its iterations."""
        self.hopeful = hopeful
        """Whether to guess that an integer which has not been negative never will be."""
        self.in_loop = in_loop
        self.made: dict[Var | Buffer, None] = {}
        self.shrinking: dict[Buffer, int] = {}
        """The vectors that are guessed to lose so many elements in each iteration. A shape is their first."""
        self._extents: list[tuple[Sequence[Expr], Var]] = []
        self._earlier: dict[Mixed, Expr] = {}
        """For a merged number, a tag from before the branch."""
        self.edges = 0
        self.serial = next_serial()
        """Later variables are made on the way to the join, and are out of scope there."""

    def merge(self, values: Sequence[Value], name: str) -> Value:
        """The value that may be any of some values. In a loop, every number is taken to change."""
        first = values[0]
        is_one = all(same(first, each) for each in values)
        if is_one and not (self.in_loop and isinstance(first, Number | MaybeBound)):
            return first
        if any(each is UNBOUND or isinstance(each, MaybeBound) for each in values):
            present = [_bound(each)[1] for each in values if each is not UNBOUND]
            # Its extents are set on edges that have no array too, so they are shared with no other.
            shared, self._extents = self._extents, []
            made = MaybeBound(self._variable(BOOL, name, 1), self._fresh(present, name))
            self._extents = shared
            return made
        return self._fresh(values, name)

    def _fresh(self, values: Sequence[Value], name: str) -> Value:
        """A value that shares no variable with those of the edges, which may go out of scope."""
        first = values[0]
        if all(isinstance(each, Number) for each in values):
            is_mixed = len(mixed.kinds_of(*values)) > 1
            return self._mixed(values, name) if is_mixed else self._number(values, name)
        if all(isinstance(each, View) for each in values):
            return self._handle(values, name)
        parts = [part for each in values if (part := _parts(each)) is not None]
        if len(parts) == len(values) and all(sort == parts[0][0] for sort, _ in parts):
            if isinstance(first, Items):
                raise Mismatch(f"`{name}` holds different lists on different paths")
            merged = [
                self._fresh(column, name) for column in zip(*[items for _, items in parts], strict=True)
            ]
            if isinstance(first, Instance):
                return Instance(first.owner, dict(zip(first.fields, merged, strict=True)))
            return like(first, merged)
        is_plain = first is None or isinstance(first, Outside | str | np.dtype | type) or callable(first)
        if is_plain and all(same(first, each) for each in values):
            return first
        require_packed(*values)
        raise Mismatch(
            f"`{name}` may be {' or '.join(dict.fromkeys(map(describe, values)))}, of several sorts"
        )

    def _widened(self, size: int) -> int:
        """The bound for an integer that may grow in each iteration."""
        if self.in_loop:
            return _ORDINARY if size <= _ORDINARY + _SMALL_STEP else WIDE
        return min(size, WIDE)

    def _number(self, values: Sequence[Expr], name: str) -> Var:
        kind = values[0].kind
        size = max(map(magnitude, values)) if kind.family == "i" else 0
        natural = self.hopeful and all(is_natural(each, self.t.facts) for each in values)
        return self._variable(kind, name, self._widened(size), natural)

    def _is_outer(self, value: Expr) -> bool:
        return all(each.sample is not None or each.serial < self.serial for each in value.variables)

    def _mixed(self, values: Sequence[Number], name: str) -> Mixed:
        sizes = set(map(magnitude, mixed.cases(values, INT)))
        form = mixed.form_of(self.t, values, self._widened(max(sizes)) if len(sizes) > 1 else 0)
        apart = {}
        for kind in form.apart:
            first, *others = [
                mixed.case_or_zero(each, kind) for each in values if kind in mixed.kinds_of(each)
            ]
            is_outer = type(first) is Const or (
                self._is_outer(first) and (not self.in_loop or kind in mixed.kinds_of(values[0]))
            )
            is_kept = is_outer and all(each is first for each in others)
            apart[kind] = first if is_kept else self._number([first, *others], name)
        tag = self._variable(INT, f"the type of {name}", len(mixed.KINDS))
        common = self._number([mixed.as_kind(each, form.common) for each in values], name)
        leads = () if self.in_loop or apart else (mixed.shared_lead(values, each) for each in values)
        lead = next((e for e in leads if e and all(map(self._is_outer, mixed.parts(e.start)))), None)
        made = Mixed(form.kinds, tag, common, apart, form.limit, lead)
        for each in values:
            if isinstance(each, Mixed) and not self.in_loop and self._is_outer(each.tag):
                self._earlier[made] = each.tag
        return made

    def _variable(self, kind: Kind, name: str, limit: int, is_extent: bool = False) -> Var:
        variable = Var(kind, name, limit, is_extent)
        self.made[variable] = None
        return variable

    def _handle(self, views: Sequence[View], name: str) -> View:
        first = views[0]
        if any(each.dtype != first.dtype or each.ndim != first.ndim for each in views):
            raise Mismatch(f"`{name}` may be {' or '.join(dict.fromkeys(map(describe, views)))}")
        if any(each.writable != first.writable for each in views):
            raise Mismatch(f"`{name}` is a read-only array on only some paths")
        if any(each.buffer in self.t.stand_ins for each in views):
            raise Mismatch(f"`{name}` keeps a reshaped or real view across a branch or loop")
        shape, loss = [], self._loss(views)
        for extents in zip(*[each.shape for each in views], strict=True):
            is_outer = self._is_outer(extents[0])
            if loss or (is_outer and all(self.t.facts.equal(extents[0], each) for each in extents)):
                shape.append(extents[0])
            else:
                shape.append(self._extent(extents, name))
        handle = Buffer(first.dtype, tuple(shape), name, all(each.start is not None for each in views))
        handle.sources, handle.join = {}, self
        self.made[handle] = None
        if loss:
            self.shrinking[handle] = loss
        return whole(handle, first.writable)

    def _extent(self, extents: Sequence[Expr], name: str) -> Var:
        """The variable for an extent. Arrays whose extents have been equal on every edge share one."""
        for others, variable in self._extents if self.hopeful else ():
            if len(others) == len(extents) and all(map(self.t.facts.equal, others, extents)):
                return variable
        self._extents.append((extents, self._variable(INT, name, max(SMALL, *map(magnitude, extents)), True)))
        return self._extents[-1][1]

    def keeps_extents_equal(self, pairs: Sequence[tuple[Value, Value]]) -> bool:
        """Whether the values that fit along one edge agree on each extent that merged arrays share."""
        given: dict[Expr, Expr] = {}
        return all(
            self.t.facts.equal(given.setdefault(extent, other), other)
            for pair in pairs
            for joined, view in _views(*pair)
            for extent, other in zip(joined.shape, view.shape, strict=True)
            if extent in self.made
        )

    def _loss(self, views: Sequence[View]) -> int:
        """How many elements a vector lost in the first iteration, if it has enough to go on like that."""
        if self.rounds is None or len(views) != 2 or any(v.ndim != 1 or v.start is None for v in views):
            return 0
        (first,), (second,) = (each.shape for each in views)
        loss = first - second
        if type(loss) is not Const or loss.head <= 0 or type(first) is Const:
            return 0
        return loss.head if self.t.facts.holds(self.rounds, first - self.rounds * loss) else 0

    def after(self, joined: Value, rounds: Expr) -> Value:
        """A merged value after so many iterations."""
        if not isinstance(joined, View) or joined.buffer not in self.shrinking:
            return joined
        return replace(joined, shape=(joined.buffer.shape[0] - rounds * self.shrinking[joined.buffer],))

    def fits(self, joined: Value, value: Value, facts: Facts) -> bool:
        """Whether a value can come along an edge to where a variable has a merged value."""
        if same(joined, value):
            return True
        if isinstance(joined, MaybeBound) and joined.is_bound in self.made:
            return value is UNBOUND or self.fits(joined.value, _bound(value)[1], facts)
        if isinstance(joined, Var) and joined in self.made and isinstance(value, Expr):
            if value.kind != joined.kind or (joined.is_extent and not is_natural(value, facts)):
                return False
            return value.kind.family != "i" or _is_within(magnitude(value), joined.limit)
        if isinstance(joined, Mixed) and joined.tag in self.made and isinstance(value, Number):
            return self._fits_mixed(joined, value, facts)
        if isinstance(joined, View) and joined.buffer in self.made and isinstance(value, View):
            if joined.buffer in self.shrinking and joined.is_whole:  # As in a tuple, where it cannot shrink.
                return False
            return (
                (joined.dtype, joined.ndim) == (value.dtype, value.ndim)
                and value.buffer not in self.t.stand_ins
                and (value.start is not None or not joined.buffer.dense)
                and value.writable == joined.writable
                and all(
                    magnitude(other) <= 2 * magnitude(one)
                    if one in self.made
                    else self.t.facts.equal(one, other)
                    for one, other in zip(joined.shape, value.shape, strict=True)
                )
            )
        mine, theirs = _parts(joined), _parts(value)
        if mine is None or theirs is None or mine[0] != theirs[0] or isinstance(joined, Items):
            return False
        return all(self.fits(one, other, facts) for one, other in zip(mine[1], theirs[1], strict=True))

    def _fits_mixed(self, joined: Mixed, value: Number, facts: Facts) -> bool:
        for kind in mixed.kinds_of(value):
            if kind in joined.apart:
                is_fit = self.fits(joined.apart[kind], mixed.case_or_zero(value, kind), facts)
            else:
                is_fit = kind in joined.kinds and mixed.holds(self.t, joined.common.kind, value, kind)
                is_fit &= kind != INT or _is_within(magnitude(mixed.case(value, kind)), joined.limit)
            if not is_fit:
                return False
        return self.fits(joined.common, mixed.as_kind(value, joined.common.kind), facts)

    def transfer(self, pairs: Sequence[tuple[Value, Value]]) -> Body:
        """The statements of one edge, which give merged values their contents all at once."""
        numbers: dict[Var, Expr] = {}
        views: dict[Buffer, View] = {}

        def visit(joined: Value, value: Value) -> None:
            if isinstance(joined, MaybeBound) and joined.is_bound in self.made:
                is_bound, value = _bound(value)
                visit(joined.is_bound, is_bound)
                visit(joined.value, value)
            elif isinstance(joined, Mixed) and joined.tag in self.made:
                is_again = self.in_loop and self.edges > 0
                value = mixed.zero(joined.kinds[0]) if value is UNBOUND else value
                earlier = joined.tag if is_again else self._earlier.get(joined)
                visit(joined.tag, mixed.continued(value, joined.kinds, earlier))
                visit(joined.common, mixed.as_kind(value, joined.common.kind))
                for kind, each in joined.apart.items():
                    if kind in mixed.kinds_of(value) or not is_again:
                        visit(
                            each,
                            mixed.case_or_zero(value, kind) if kind in mixed.kinds_of(value) else UNBOUND,
                        )
            elif isinstance(joined, Var) and joined in self.made:
                numbers[joined] = const(joined.kind.type(0)) if value is UNBOUND else value
            elif isinstance(joined, View) and joined.buffer in self.made:
                for axis, extent in enumerate(joined.shape):
                    visit(extent, ONE if value is UNBOUND else value.shape[axis])
                if value is not UNBOUND:
                    views[joined.buffer] = value
            elif joined is not value and (parts := _parts(joined)) is not None:
                given = _parts(value)
                for place, part in enumerate(parts[1]):
                    visit(part, UNBOUND if given is None else given[1][place])

        for pair in pairs:
            visit(*pair)
        self.edges += 1
        for handle, view in views.items():
            assert handle.sources is not None
            handle.sources[self.edges] = view.buffer
        origin = self.t.origin
        moved = {
            handle: view for handle, view in views.items() if view.buffer is not handle or not view.is_whole
        }
        body: Body = [Bind(origin, tuple(moved), tuple(moved.values()))] if moved else []
        numbers = {one: other for one, other in numbers.items() if one is not other}
        late: Body = []
        for variable, value in numbers.items():
            if value.variables.isdisjoint(numbers.keys() - {variable}):
                late.append(Assign(origin, variable, value))
            else:
                body.append(Assign(origin, spare := Var(value.kind, variable.head, variable.limit), value))
                late.append(Assign(origin, variable, spare))
        return body + late
