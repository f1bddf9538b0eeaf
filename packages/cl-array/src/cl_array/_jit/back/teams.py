"""Write statements for a team of a GPU's work-items.

All its items follow the same control flow and compute the same scalars. They hand to smaller teams the
statements that the plan chose, the first item makes the other stores, and barriers separate conflicting
accesses.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._base.language import clc
from cl_array._jit.back import layout, meeting, syntax
from cl_array._jit.back.hazards import Access, Hazards, accesses, joined
from cl_array._jit.back.items import ItemWriter
from cl_array._jit.back.kernels import Scratch
from cl_array._jit.back.runtime import Slots
from cl_array._jit.back.scratch import scratch_sizes
from cl_array._jit.back.steps import Share, Team
from cl_array._jit.back.syntax import UNCHECKED, applied, assign, item, name
from cl_array._jit.ir.bounds import Bounds
from cl_array._jit.ir.combiners import combined, last, neutral
from cl_array._jit.ir.expressions import (
    ONE,
    TRUE,
    ZERO,
    Buffer,
    Expr,
    Var,
    call,
    compare,
    const,
    converted,
    counter,
    load,
    nodes,
    product,
    quotient,
    select,
)
from cl_array._jit.ir.facts import Facts, Preconditions, at_least_zero
from cl_array._jit.ir.kinds import INT, DType, Kind
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Body,
    Break,
    Check,
    Continue,
    If,
    Loop,
    Product,
    Statement,
    Store,
    While,
    bodies,
    body_values,
    effects,
    expressions,
    has_loops,
    jumps,
    own_effects,
    walk,
)
from cl_array._jit.passes import dependence
from cl_array._jit.passes.accumulation import running_total
from cl_array._jit.passes.forms.reshaping import fastest_last, nest_of

_MOST_PAIRS = 16
_FEW_WARPS = 8
"""Each item adds up the totals of so many warps faster than one warp could tell it their sum."""
_MEETING = "words", "goal", "patience"
"""The parameters of a kernel whose groups meet. The first goal is the launch's ticket."""
_Reductions = Sequence[tuple[Var, Any]]


class TeamWriter(ItemWriter):
    """Writes a GPU's kernel, whose groups have up to `width` items."""

    def __init__(
        self,
        body: Body,
        team: Team,
        slots: Slots,
        on_device: Collection[Var],
        shared: Iterable[Share],
        batched: Collection[Loop],
        width: int,
        device: cl.Device,
    ) -> None:
        super().__init__(body, slots, on_device, batched)
        self.shared = {(each.statement, each.within): each for each in shared}
        self.width, self.device, self.layout = width, device, layout.Layout(self)
        self.hazards = Hazards(team, self._write_barrier, self._are_apart)
        self.kept: set[Var] = set()
        """The variables that outlive the kernel."""
        self.memory: dict[Buffer, Expr] = {}
        """The elements that the host allocates for each scratch array: in a launch, for each worker."""
        self._bounds, self._facts = Bounds(body), Facts(Preconditions(enabled=False))
        self._users: defaultdict[Var, list[Statement]] = defaultdict(list)
        self._reassigned: set[Var] = set()
        """The variables that are set after they have been used or set."""
        for each in walk(body):
            for variable in () if isinstance(each, Product) else own_effects(each).uses:
                self._users[variable].append(each)
            if isinstance(each, Assign):
                self._reassigned.update([each.variable] * (each.variable in self._users))
                self._users.setdefault(each.variable, [])
        self._own_arrays = layout.own_arrays(body, team, self.shared)
        self._enrolment: list[ast.stmt] = []
        self._sizes = scratch_sizes(body) or {}
        self._local: set[Buffer] = set()
        self._arrays: dict[object, Buffer] = {}
        self._parts: dict[Buffer, tuple[Buffer, Expr]] = {}
        """For a box in global memory, the array that holds all of its dtype, and its place there."""
        self._stop: ast.expr | None = None
        self._can_fail = any(isinstance(each, Check) for each in walk(body)) or any(
            node.head in UNCHECKED for node in nodes(body_values(body))
        )

    @property
    def team(self) -> Team:
        """Who runs the statements that are being written."""
        return self.hazards.team

    @contextlib.contextmanager
    def within(self, team: Team) -> Iterator[None]:
        """Write for a team whose earlier accesses need no barrier."""
        outer, self.hazards = self.hazards, Hazards(team, self._write_barrier, self._are_apart)
        yield
        if any(each.buffer in self._local for each in self.hazards.pending):
            self.hazards.barrier(team)  # The next team to use that memory does not know of these accesses.
        self.hazards = outer

    def give_scratch(self, body: Body, place: Scratch, copies: Expr) -> None:
        """Lay out the arrays that statements allocate, but for those of the loops that they deal out."""
        inner = set(walk(body))
        dealt = effects(
            each.statement for each in self.shared.values() if each.depth and each.statement in inner
        )
        for each in walk(body):
            if isinstance(each, Allocate) and each.buffer not in self._own_arrays | dealt.defines:
                size = self._sizes[each.buffer]
                is_interleaved = place.stride is not ONE
                self.scratch[each.buffer] = place if is_interleaved else Scratch(ONE, place.offset * size)
                self.memory[each.buffer] = size * copies

    def _local_array(self, count: int, dtype: DType) -> Buffer:
        self._local.add(buffer := Buffer(dtype, (const(count),)))
        made = self.call(clc.local_array, ast.Constant(count), self.outside(self.slots.limited(dtype).type))
        self.prologue.append(assign(self.name_of(buffer), made))
        return buffer

    def element(self, buffer: Buffer, indices: Sequence[Expr]) -> ast.expr:
        if buffer in self._local:
            return item(name(self.name_of(buffer)), self.expression(indices[0]))
        if buffer in self._parts:
            whole, start = self._parts[buffer]
            return super().element(whole, [start + indices[0]])
        return super().element(buffer, indices)

    def function(self) -> ast.FunctionDef:
        if not self._enrolment:
            return super().function()
        works = applied(operator.lt, *self.values(self.layout.group, self.layout.groups))
        body = [*self._enrolment, ast.If(works, self.prologue + self.lines, [])]
        return syntax.function("jit", [*self.parameters.values(), *_MEETING], body)

    def _is_first(self, team: Team, within: Team) -> ast.expr:
        return applied(operator.eq, self.value(self.layout.place(team, within)[0]), ast.Constant(0))

    def _do(self, function: Any, *arguments: ast.expr) -> None:
        self.lines.append(ast.Expr(self.call(function, *arguments)))

    def enrol(self) -> None:
        """Make this a kernel whose groups meet. It must be the first thing written."""
        self.own.update(place := (Var(INT), Var(INT)))
        answer = name(self.name_of(self._local_array(2, np.dtype(np.int64))))
        found = self.call(meeting.enrol, *map(name, _MEETING), answer)
        self.prologue.append(assign(syntax.pack([name(self.name_of(each)) for each in place]), found))
        self._enrolment, self.prologue = self.prologue, []
        self.layout.group, self.layout.groups, self.layout.spreads = *place, True

    def watch_failures(self) -> None:
        """Start a kernel in which items exchange values."""
        if self._can_fail:
            self._stop = name(self.name_of(self._local_array(1, np.dtype(np.int32))))
            clear = assign(item(self._stop, ast.Constant(0)), ast.Constant(0))
            self.when(self._is_first(Team.ITEM, Team.GROUP), lambda: self.lines.append(clear))
            self._do(clc.barrier)

    def _stop_group(self) -> None:
        if self._stop is not None:
            self._do(clc.atomic_or, self._stop, ast.Constant(0), ast.Constant(1))

    def fail(self, failure: Callable[..., object] | None, shown: Sequence[Expr]) -> None:
        self._stop_group()
        if self._enrolment:
            self._do(meeting.give_up, name("words"))
        super().fail(failure, shown)

    def _stop_after_failure(self) -> None:
        """What a failed item owed the others is garbage, on which they might hang or stray."""
        if self._stop is not None:
            test = self.call(clc.atomic_or, self._stop, ast.Constant(0), ast.Constant(0))
            self.when(test, lambda: self.lines.append(ast.Return(None)))

    def _write_barrier(self, team: Team) -> None:
        self._do(clc.sub_group_barrier if team is Team.WARP else clc.barrier)
        if team is Team.DEVICE:
            self._meet()
        self._stop_after_failure()

    def _meet(self) -> None:
        self.lines.append(assign("goal", applied(operator.add, name("goal"), self.value(self.layout.groups))))

        def meet() -> None:
            met = self.call(meeting.meet, name("words"), name("goal"))
            self.when(applied(operator.not_, met), self._stop_group)

        self.when(self._is_first(Team.ITEM, Team.GROUP), meet)
        self._do(clc.barrier)

    def access(
        self, reads: Iterable[Buffer], writes: Iterable[Buffer], scope: Team, source: Statement | None = None
    ) -> None:
        """Write any barrier that some accesses need."""
        own = self._own_arrays
        self.hazards.add(accesses(set(reads) - own, set(writes) - own, scope, source))

    def _are_apart(self, one: Access, other: Access) -> bool:
        """Whether two statements provably touch different elements of an array."""
        if one.source is None or other.source is None:
            return False
        sides = [
            {each for each in dependence.accesses([source]) if (each.buffer, each.writes) == side[:2]}
            for side, source in ((one, one.source), (other, other.source))
        ]
        changing = self._reassigned | one.source.effects.assigns | other.source.effects.assigns
        pairs = list(itertools.product(*sides))
        return 0 < len(pairs) <= _MOST_PAIRS and all(
            dependence.never_meet(first, second, changing, self._facts) for first, second in pairs
        )

    def by_first(self, team: Team, write: Callable[[], object]) -> None:
        """Write statements for the first of the teams of some kind."""
        test = self._is_first(team, self.team)

        def inside() -> None:
            with self.within(team):
                write()

        self.when(test, inside)

    def body(self, body: Body) -> None:
        super().body(body if self.team is Team.ITEM else self._bundled(body))

    def _bundled(self, body: Body) -> Body:
        """Leave to the first item the loads that only its stores need. Other items' would take barriers."""

        def is_scalar(each: Statement) -> bool:
            is_plain = not has_loops([each]) and not jumps([each]) and not each.effects.defines
            checks = any(isinstance(inner, Check) for inner in walk([each]))  # All items rely on those.
            return is_plain and not checks and each.effects.writes.isdisjoint(self._own_arrays)

        made: Body = []
        end = len(body)
        while end:
            start = first = end - 1
            while body[end - 1].effects.writes and first >= 0 and is_scalar(body[first]):
                start = start if self._results(body[first:end]) else first
                first -= 1
            made.append(If(body[start].origin, TRUE, body[start:end], []) if end - start > 1 else body[start])
            end = start
        return made[::-1]

    def statement(self, statement: Statement) -> None:
        share = self.shared.get((statement, self.team))
        if self.team is Team.ITEM or isinstance(statement, Allocate | Product):
            super().statement(statement)
        elif isinstance(statement, Break | Continue):
            if isinstance(statement, Break):
                self.hazards.leave()
            elif self.hazards.pending:
                self.hazards.barrier(self.team)
            super().statement(statement)
        elif share is not None and share.depth:
            used = statement.effects
            self.access(used.reads - used.defines, used.writes - used.defines, self.team, statement)
            self._share(share) if getattr(statement, "independent", False) else self._scan(share)
        elif layout.is_followed(statement, self.team, self.shared):
            self._follow(statement)
        else:
            self._hand_over(statement, Team.ITEM if share is None else share.team)

    def _follow(self, statement: Statement) -> None:
        """A branch or loop that all items follow."""
        hazards = self.hazards
        self.access((buffer for value in expressions(statement) for buffer in value.buffers), (), self.team)
        if isinstance(statement, If):
            before, after = hazards.pending, []

            def side(body: Body) -> None:
                hazards.pending = before
                self.body(body)
                after.append(hazards.pending)

            sides = (functools.partial(side, body) for body in bodies(statement))
            self.when(self.value(statement.condition), *sides)
            hazards.pending = joined(*after)
            return
        assert isinstance(statement, Loop | While)
        used, own = statement.effects, self._own_arrays
        hazards.separate(accesses(used.reads - own, used.writes - own, self.team))  # Once, and not each time.

        def rounds() -> None:
            with hazards.iteration():
                self.body(statement.body)

        if isinstance(statement, Loop):
            self.loop(statement.counter, self.bounds(statement), rounds)
        else:
            self.lines.append(ast.While(ast.Constant(True), self.block(rounds), []))

    def _hand_over(self, statement: Statement, team: Team) -> None:
        """The first smaller team runs a statement. If that writes nothing in common, each of them does."""
        used = statement.effects
        if used.writes <= self._own_arrays:
            self.access(used.reads, (), self.team, statement)
            with self.within(team):
                self.statement(statement)
            return
        self.access(used.reads, used.writes, team, statement)
        self._tell(self._results([statement]), team, lambda: self.statement(statement))

    def _results(self, body: Body) -> list[Var | Buffer]:
        """The variables and cells that statements set for others."""
        inner, found = dict.fromkeys(walk(body)), list[Var | Buffer]()
        cells = self.cells - effects(body).defines
        for each in inner:
            if isinstance(each, Store) and each.buffer in cells:
                found.append(each.buffer)
            elif isinstance(each, Assign) and (
                each.variable in self.kept or any(user not in inner for user in self._users[each.variable])
            ):
                found.append(each.variable)
        return list(dict.fromkeys(found))

    def _boxes(self, count: int, dtypes: Iterable[DType]) -> list[Buffer]:
        """Memory in which the team's items exchange values. Equal requests get the same local memory."""
        found = []
        for place, dtype in enumerate(dtypes):
            if self.team is Team.DEVICE:
                whole = self._arrays.setdefault(dtype, Buffer(dtype, (ONE,)))
                found.append(Buffer(dtype, (const(count),)))
                self._parts[found[-1]] = whole, self.memory.get(whole, ZERO)
                self.memory[whole] = self.memory.get(whole, ZERO) + count
                continue
            if (key := (self.team, count, dtype, place)) not in self._arrays:
                self._arrays[key] = self._local_array(count, dtype)
            found.append(self._arrays[key])
        return found

    def _tell(self, results: Sequence[Var | Buffer], team: Team, write: Callable[[], object]) -> None:
        """The first smaller team computes some values, and the others get them."""
        is_alone = self.team >= Team.GROUP
        place = ZERO if is_alone else self.layout.place(self.team, Team.GROUP)[0]
        count = 1 if is_alone else layout.teams_in_group(self.team, self.width)
        kinds = [Kind(each.dtype) if isinstance(each, Buffer) else each.kind for each in results]
        boxes = self._boxes(count, [kind.dtype for kind in kinds])

        def give() -> None:
            for result, box in zip(results, boxes, strict=True):
                self.lines.append(assign(self.element(box, [place]), name(self.name_of(result))))

        def compute() -> None:
            write()
            if results:
                give() if team is Team.ITEM else self.by_first(Team.ITEM, give)

        self.access((), boxes, team)
        self.by_first(team, compute)
        self.access(boxes, (), self.team)
        for result, box, kind in zip(results, boxes, kinds, strict=True):
            self.lines.append(assign(self.name_of(result), self.value(converted(load(box, [place]), kind))))

    def deal_out(self, share: Share) -> None:
        """Write the iterations of a nest that fall to this item's team."""
        assert isinstance(share.statement, Loop)
        loops, body = nest_of(share.statement, share.depth)
        loops, (first, step) = fastest_last(loops, body), self.layout.place(share.team, share.within)

        def iteration() -> None:
            self.body(body)
            # Another iteration touches nothing of this one's, apart from the memory that the team reuses.
            reused = self._local | share.statement.effects.defines
            if any(each.buffer in reused for each in self.hazards.pending):
                self.hazards.barrier(share.team)
            self.hazards.pending = {}

        with self.within(share.team):
            if share.team is Team.ITEM:
                self.deal_items(loops, body, first, step, share.batch)
            else:
                self.deal(loops, first, step, iteration)

    def _share(self, share: Share) -> None:
        loop = share.statement
        assert isinstance(loop, Loop)
        if not loop.effects.defines <= self._own_arrays:
            self._scratch_for_each(share, loop)
        earlier = {variable: Var(variable.kind) for variable, _ in loop.reductions}
        self.own.update(earlier.values())
        for variable, kept in earlier.items():
            self.lines.append(assign(self.name_of(kept), self.value(variable)))
        self._clear(loop.reductions)
        self.deal_out(share)
        if not loop.reductions:
            return
        if share.team is not Team.ITEM:  # Each item of a team has the whole of its total.
            others = applied(operator.not_, self._is_first(Team.ITEM, share.team))
            self.when(others, lambda: self._clear(loop.reductions))
        self._reduce(loop.reductions)
        for variable, function in loop.reductions:
            total = combined(function, earlier[variable], variable)
            self.lines.append(assign(self.name_of(variable), self.value(total)))

    def _scan(self, share: Share) -> None:
        """Write a running total, for as many terms at a time as the team has items."""
        loop, is_warp = share.statement, self.team is Team.WARP
        assert isinstance(loop, Loop)
        running = running_total(loop)
        assert running is not None
        origin, total, function = loop.origin, running.total, running.function
        lane, size = self.layout.place(Team.ITEM, self.team)
        self.own.update((tile := Var(INT), term := Var(total.kind)))
        place = loop.start + tile * size + lane
        is_inside = compare(operator.lt, place, loop.stop)
        value = call(select, term.kind, is_inside, running.term, neutral(function, term.kind))

        def write() -> None:
            clamped = Assign(origin, loop.counter, call(min, INT, place, loop.stop - 1))
            with self.within(Team.ITEM):
                self.body([clamped, *running.before, Assign(origin, term, value)])
                scan = clc.sub_group_scan if is_warp else clc.group_scan
                prefix = self.call(scan, self.outside(function), self.value(term))
                self.lines.append(assign(self.name_of(term), prefix))
                self.body([Assign(origin, total, combined(function, total, term))])
                self.body([If(origin, is_inside, running.after, [])])
            if is_warp:
                whole = self.call(clc.shuffle, *self.values(total, size - 1))
            else:
                whole = self.call(clc.group_reduce, self.outside(last), self.value(total))
            self.lines.append(assign(self.name_of(total), whole))

        self.loop(tile, self.call(range, self.value(quotient(loop.count + size - 1, size))), write)
        self._stop_after_failure()

    def _scratch_for_each(self, share: Share, loop: Loop) -> None:
        loops, body = nest_of(loop, share.depth)
        groups = self.device.compute_units if self.team is Team.DEVICE else 1
        copies: Expr = const(layout.teams_in_group(share.team, self.width) * groups)
        counts = [bound for each in loops if (bound := self._bounds.bound(each.count, True)) is not None]
        if len(counts) == len(loops):
            copies = call(min, INT, copies, product(map(at_least_zero, counts)))
        place = self.layout.place(share.team, self.team)[0]
        self.give_scratch(body, Scratch(copies if share.team is Team.ITEM else ONE, place), copies)

    def _clear(self, reductions: _Reductions) -> None:
        for variable, function in reductions:
            self.lines.append(assign(self.name_of(variable), self.value(neutral(function, variable.kind))))

    def _reduce(self, reductions: _Reductions) -> None:
        """Give each item the totals of some variables over the team."""
        team, ids = self.team, self.layout
        if team is Team.WARP or (team is Team.GROUP and not layout.has_warps(self.device)):
            for variable, function in reductions:
                whole = clc.sub_group_reduce if team is Team.WARP else clc.group_reduce
                total = self.call(whole, self.outside(function), self.value(variable))
                self.lines.append(assign(self.name_of(variable), total))
            self._stop_after_failure()
            return
        part = {Team.COLUMN: Team.ITEM, Team.GROUP: Team.WARP, Team.DEVICE: Team.GROUP}[team]
        index, count = ids.place(part, team)
        offset, stride = ids.place(team, Team.GROUP) if team is Team.COLUMN else (ZERO, ONE)
        most = self.device.compute_units if team is Team.DEVICE else layout.teams_in_group(part, self.width)
        tables = self._boxes(most, [variable.kind.dtype for variable, _ in reductions])
        pairs = list(zip(reductions, tables, strict=True))
        stores: Body = [
            Store(self.origin, table, (offset + stride * index,), each[0]) for each, table in pairs
        ]
        self.access((), tables, team)
        with self.within(part):
            if part is Team.ITEM:
                self.body(stores)
            else:
                self._reduce(reductions)
                self.by_first(Team.ITEM, lambda: self.body(stores))
        self.access(tables, (), team)
        self.own.add(place := counter())
        steps: Body = [
            Assign(self.origin, v, combined(f, v, converted(load(table, [offset + stride * place]), v.kind)))
            for (v, f), table in pairs
        ]
        loop = Loop(self.origin, place, ZERO, count, ONE, steps, independent=True)
        adder = Team.ITEM if team is Team.GROUP and most <= _FEW_WARPS else part

        def add_up() -> None:
            self._clear(reductions)
            if adder is Team.ITEM:
                self.statement(loop)
            else:
                self.deal_out(Share(loop, adder, Team.ITEM, 1))
                self._reduce(reductions)

        if team is Team.DEVICE or (adder is Team.ITEM and team is Team.GROUP):
            with self.within(adder):
                add_up()
        else:
            self._tell([variable for variable, _ in reductions], adder, add_up)
