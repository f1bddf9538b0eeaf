"""Choose how a GPU's work-items share the loops of one kernel, and estimate its time.

A statement has a latency, which many items wait out together, and work, which occupies a compute unit. A
shared loop takes the longer of its rounds' latency and of its work over the units that it reaches. The
figures are those of NVIDIA's H200, in nanoseconds.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import cl_core as cl
from cl_array._jit.back import layout, meeting
from cl_array._jit.back.estimates import Sizes
from cl_array._jit.back.scratch import is_private
from cl_array._jit.back.steps import LARGEST_CODE, LAUNCHES, Inline, Launch, Share, Team, code_size
from cl_array._jit.ir.costs import cost, cost_of
from cl_array._jit.ir.expressions import Buffer, Const, Expr, Load, Var, nodes
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Body,
    If,
    Loop,
    Statement,
    Store,
    While,
    bodies,
    body_values,
    expressions,
    has_loops,
    jumps,
    own_values,
    walk,
)
from cl_array._jit.passes.accumulation import can_share, running_total
from cl_array._jit.passes.forms.batching import LOADS_IN_FLIGHT, batch_of, loads_first
from cl_array._jit.passes.forms.reshaping import fastest_last, nest_of

WIDTHS = (32, 256, 1024)
"""The groups to try. Each is a power of two."""

_OPERATION, _ISSUE = 3.0, 0.007
"""The latency and the work of one addition by one item."""
_INDEX, _DIVISION = 2, 8
"""In additions: an address, and finding one more counter from the number of an iteration."""
_BARRIER = {Team.WARP: 10, Team.COLUMN: 80, Team.GROUP: 50, Team.DEVICE: 1100}
_REDUCTION = {Team.WARP: 150, Team.COLUMN: 550, Team.GROUP: 350, Team.DEVICE: 2200}
_SCAN, _SCAN_STEPS = {Team.WARP: 200, Team.GROUP: 800}, 30
"""For a term from each item of a team: the latency of their running total, and each item's additions."""
_HANDED = 0.7
"""How often a statement that one part of a team runs needs a barrier of its own."""
_CROWD = 6000
"""The width at which barriers, scalars and spilled registers would double the time of a kernel."""
_ENROLMENT = 3000
_RESIDENT = 2048
"""The items that a compute unit holds in a launch."""
_SECTOR = 32
_SCATTERED = 0.05
_ATOMIC, _TURN = 0.5, 1.0
_WIDE = 1024
"""In such a group, an item has few registers."""
_FEW_ITEMS = 150
"""A compute unit with only so many items works at half its rate."""
_NARROW_COLUMNS = 1.5
"""What reading short pieces of rows costs."""
_UNROLLED = 8
_LARGEST_BATCHED = 120
_SCRATCH_BYTES = 1 << 25

_Step = TypeVar("_Step", Inline, Launch)


class _Level(NamedTuple):
    """A level of the memory."""

    nbytes: float
    """The largest array that stays in it."""
    latency: tuple[float, float]
    """In a kernel of the whole device, and in one of a single group, whose cache keeps what it last used."""
    byte: float
    """The work of moving one."""


_LEVELS = (
    _Level(160_000, (200, 70), 0.005),
    _Level(1 << 24, (320, 190), 0.018),
    _Level(math.inf, (550, 330), 0.032),
)


class Cost(NamedTuple):
    """What a team spends on statements, and the choices that this rests on: shares and batched loops."""

    time: float
    work: float = 0
    stall: float = 0
    """The part of the time in which an item waits for loads that it could have started earlier."""
    choices: frozenset[Any] = frozenset()

    def plus(self, other: Cost, weight: float = 1) -> Cost:
        """This, and then the other some number of times."""
        time, work = self.time + other.time * weight, self.work + other.work * weight
        return Cost(time, work, self.stall, self.choices | other.choices)

    @property
    def shared(self) -> frozenset[Share]:
        """The statements that are handed to smaller teams."""
        return frozenset(each for each in self.choices if isinstance(each, Share))

    @property
    def batched(self) -> frozenset[Loop]:
        """The loops that one item runs in batches."""
        return self.choices - self.shared


class _Place(NamedTuple):
    """Who runs a statement."""

    team: Team
    width: int
    lane: Var | None = None
    """For an item or a column, the counter in which its neighbours differ."""
    is_single: bool = False
    """Whether the kernel has one group."""
    is_dealt: bool = False
    """Whether it is inside a loop that is dealt out, so that it can have no scratch memory of its own."""


class _Nest(NamedTuple):
    loops: list[Loop]
    body: Body
    fastest: Var
    """The counter along which accesses are adjacent."""


class _Straight(NamedTuple):
    """What an item does in some statements, without their bodies, at any size."""

    operations: float
    chains: float
    """More additions for the latency of long operations, in which each step awaits the last."""
    accesses: list[tuple[Expr, bool]]
    """Those to memory, and whether each is read."""
    read: set[Buffer]
    gathered: set[Buffer]
    """Those of which an index must be read first."""


def _straight(body: Body) -> _Straight:
    parts = list(nodes(value for each in body for value in own_values(each)))
    loads = set(nodes(value for each in body for value in expressions(each)))
    found = [node for node in parts if type(node) is Load and node.operands and not is_private(node.head)]
    read, costs = [each for each in found if each in loads], list(map(cost_of, parts))
    loaded = {each.variable for each in body if isinstance(each, Assign) and each.value.buffers}
    return _Straight(
        sum(costs) + len(body) / 2,
        2 * sum(each for each in costs if each > 3),
        [(each, each in loads) for each in found],
        {each.head for each in read},
        {e.head for e in read if any(at.buffers or not loaded.isdisjoint(at.variables) for at in e.operands)},
    )


class Crew(NamedTuple):
    """The team of a kernel of inline steps, and the width of its groups."""

    team: Team
    width: int


def _widths_of(device: cl.Device) -> list[int]:
    return sorted({min(each, 1 << device.max_work_group_size.bit_length() - 1) for each in WIDTHS})


def crews_of(device: cl.Device) -> list[Crew]:
    """Those to try on a GPU."""
    widths = _widths_of(device)
    across = widths[-2:] if meeting.can_meet(device) else []
    return [*(Crew(Team.GROUP, each) for each in widths), *(Crew(Team.DEVICE, each) for each in across)]


def start_of(crew: Crew) -> float:
    """What a kernel takes before its first statement."""
    return _ENROLMENT if crew.team is Team.DEVICE else 0


def fastest(options: Iterable[Cost]) -> Cost:
    """The best of some ways to do the same. Other teams may be waiting for the compute unit."""
    return min(options, key=lambda each: each.time + each.work / 1000)


def _overlapped(latency: float, work: float) -> float:
    return max(latency, work) + min(latency, work) / 3


def _waits(rounds: float, batch: int) -> float:
    """How often an item waits for memory. On average, half a batch is left over and runs singly."""
    return rounds / batch + (batch - 1) / 2


def _trimmed(step: _Step) -> _Step:
    """A step without its batches, if they make too much code."""
    is_batched = step.vectors or any(each.batch > 1 for each in step.shared)
    if not is_batched or code_size(step) <= LARGEST_CODE:
        return step
    return replace(
        step, shared=frozenset(each._replace(batch=1) for each in step.shared), vectors=frozenset()
    )


class Sharing:
    """The estimates for one GPU and one set of sizes."""

    def __init__(self, sizes: Sizes, device: cl.Device, derived: dict[Any, Any]) -> None:
        self.sizes, self.units = sizes, device.compute_units
        self._local_bytes = device.local_memory_size
        self._derived = derived
        """What holds for all sizes."""
        self._widths = _widths_of(device)
        warps = [Team.WARP] * layout.has_warps(device)
        self._smaller = {Team.WARP: [Team.ITEM], Team.COLUMN: [Team.ITEM]}
        self._smaller[Team.GROUP] = [Team.ITEM, *warps, Team.COLUMN]
        self._smaller[Team.DEVICE] = [*self._smaller[Team.GROUP], Team.GROUP]
        self._stride, self._nbytes = functools.cache(sizes.stride), functools.cache(self._count_bytes)
        self._level = functools.cache(self._find_level)
        self._memo: dict[Any, Cost] = {}

    def _items(self, team: Team, width: int) -> int:
        if team in (Team.WARP, Team.COLUMN):
            return min(layout.WARP, width)
        return 1 if team is Team.ITEM else width * (self.units if team is Team.DEVICE else 1)

    def _count_bytes(self, buffer: Buffer) -> float:
        return math.prod(map(self.sizes.extent, buffer.shape)) * buffer.dtype.itemsize

    def _find_level(self, buffer: Buffer) -> _Level:
        nbytes = self._nbytes(buffer)
        return next(each for each in _LEVELS if nbytes <= each.nbytes)

    def _straight(self, body: Body, place: _Place) -> Cost:
        """For one item, the statements of a body without what is nested in them."""
        lane = place.lane if place.team is Team.ITEM else None
        if (key := (lane, place.is_single, *body)) in self._memo:
            return self._memo[key]
        if (known := (_Straight, *body)) not in self._derived:
            self._derived[known] = _straight(body)
        found: _Straight = self._derived[known]
        work, seen = (found.operations + _INDEX * len(found.accesses)) * _ISSUE, set()
        for access, is_read in found.accesses if lane is not None else ():
            nbytes = min(self._stride(access, lane) * access.head.dtype.itemsize, _SECTOR)
            is_near = (access.head, is_read) in seen  # As a stencil's other points are.
            work += nbytes * (_LEVELS[0] if is_near else self._level(access.head)).byte
            work += _SCATTERED * (nbytes >= _SECTOR)
            seen.add((access.head, is_read))
        for store in (each for each in body if isinstance(each, Store) and each.atomic):
            sectors = self._nbytes(store.buffer) / _SECTOR  # The additions to each take turns.
            work += max(_ATOMIC, _TURN * self.units / max(sectors, 1))
        stall, again = (
            max((self._level(each).latency[place.is_single] for each in buffers), default=0)
            for buffers in (found.read, found.gathered)
        )
        self._memo[key] = Cost((found.operations + found.chains) * _OPERATION + stall + again, work, stall)
        return self._memo[key]

    def _batch(self, body: Body, serial: Loop | None = None, in_flight: int = LOADS_IN_FLIGHT) -> int:
        """For how many iterations an item can load ahead."""
        if (key := (serial, *body)) not in self._derived:
            is_plain = not has_loops(body) and not jumps(body) and cost(body_values(body)) <= _LARGEST_BATCHED
            self._derived[key] = len(loads_first(body, serial).loads) * is_plain
        return batch_of(self._derived[key], in_flight)

    def _body(self, body: Body, place: _Place) -> Cost:
        if place.team is Team.ITEM:
            total = self._straight(body, place)
            body = [each for each in body if bodies(each)]
        else:
            total = Cost(0)
        for statement in body:
            total = total.plus(self._statement(statement, place))
        return total

    def _statement(self, statement: Statement, place: _Place) -> Cost:
        if place.team is Team.WARP and place.width > layout.WARP:  # Its group makes no difference to it.
            place = place._replace(width=layout.WARP)
        if (key := (statement, place)) not in self._memo:
            is_item = place.team is Team.ITEM
            self._memo[key] = (
                self._nested(statement, place) if is_item else fastest(self._ways(statement, place))
            )
        return self._memo[key]

    def _nested(self, statement: Statement, place: _Place) -> Cost:
        """For a team to follow the bodies of a statement."""
        if isinstance(statement, If):
            then, otherwise = (self._body(body, place) for body in bodies(statement))
            return Cost(0).plus(then, statement.odds[0]).plus(otherwise, statement.odds[1])
        each = self._body(bodies(statement)[0], place)
        if not isinstance(statement, Loop):
            return Cost(0).plus(each, self.sizes.rounds(statement) if isinstance(statement, While) else 1)
        count = self.sizes.extent(statement.count)
        if place.team is Team.ITEM and type(statement.count) is Const and count <= _UNROLLED:
            each = each._replace(time=each.time - each.stall * (1 - 1 / max(count, 1)))
        options = [Cost(0).plus(each, count)]
        if place.team is Team.ITEM and type(statement.step) is Const and type(statement.count) is not Const:
            batch = self._batch(statement.body, None if statement.independent else statement)
            if 1 < batch <= count / 2:
                time = (each.time - each.stall) * count + each.stall * _waits(count, batch)
                options.append(Cost(time, each.work * count, 0, frozenset({statement})))
        return fastest(options)

    def _ways(self, statement: Statement, place: _Place) -> Iterator[Cost]:
        """The ways in which a team of several items can run a statement."""
        team, used = place.team, statement.effects
        items = self._items(team, place.width)
        is_common = not all(map(is_private, used.writes))
        if bodies(statement):
            followed = self._straight([statement], place).plus(self._nested(statement, place))
            is_forced = layout.must_follow(statement)
            if is_forced or any(each.within is team for each in followed.shared):
                yield followed
            if is_forced:
                return
        alone = self._body([statement], _Place(Team.ITEM, 0, None, place.is_single))
        copies = max(items / layout.WARP, 1) if not is_common else 1
        yield alone._replace(
            time=alone.time + _BARRIER[team] * is_common * _HANDED, work=alone.work * layout.WARP * copies / 4
        )
        if not has_loops([statement]):
            return
        for smaller in (Team.WARP, Team.GROUP):
            if smaller not in self._smaller[team] or items <= (size := self._items(smaller, place.width)):
                continue
            if (found := self._statement(statement, place._replace(team=smaller))).shared:
                rivals = 1 if is_common else place.width / size
                time = max(found.time, found.work * rivals) + _BARRIER[team] * is_common * _HANDED
                yield Cost(time, found.work * rivals, 0, found.choices | {Share(statement, team, smaller)})
        if isinstance(statement, Loop) and team in _SCAN and running_total(statement):
            yield self._scanned(statement, place, items)
        if isinstance(statement, Loop) and can_share(statement):
            ending = _REDUCTION[team] * (1 + (len(statement.reductions) - 1) / 4) * bool(statement.reductions)
            ending = max(ending, _BARRIER[team] * is_common)
            for found in self._dealt(statement, place, items):
                yield found._replace(
                    time=found.time + ending, work=found.work + self._ending(statement, team, items)
                )

    def _scanned(self, loop: Loop, place: _Place, items: int) -> Cost:
        """For a team to compute a running total together."""
        each = self._body(loop.body, _Place(Team.ITEM, 0, loop.counter, place.is_single, True))
        rounds = math.ceil(self.sizes.extent(loop.count) / items)
        time = rounds * (each.time + _SCAN[place.team]) + _BARRIER[place.team]
        work = rounds * items * (each.work + _SCAN_STEPS * _ISSUE)
        return Cost(time, work, 0, each.choices | {Share(loop, place.team, Team.ITEM, 1)})

    @staticmethod
    def _ending(loop: Loop, team: Team, items: float) -> float:
        """The work of a team's items that a shared loop takes even without iterations."""
        return items * _ISSUE * (8 + 30 * len(loop.reductions)) * (3 if team is Team.COLUMN else 1)

    def _has_room(self, body: Body, team: Team, copies: float, is_dealt: bool) -> bool:
        """Whether each team that takes iterations can have the arrays that they allocate."""
        arrays = [each.buffer for each in walk(body) if isinstance(each, Allocate) and each.buffer.shape]
        arrays = [each for each in arrays if team is not Team.ITEM or not is_private(each)]
        nbytes = sum(map(self._nbytes, arrays))
        return not arrays or (not is_dealt and nbytes * copies <= _SCRATCH_BYTES)

    def _suits_columns(self, body: Body, width: int) -> bool:
        """Columns share their barriers, so no branch may have one on each side. They sum in local memory."""
        for each in walk(body):
            is_split = isinstance(each, If) and each.otherwise and (each.effects.writes or has_loops([each]))
            totals = sum(variable.kind.dtype.itemsize for variable, _ in getattr(each, "reductions", ()))
            if is_split or jumps([each]) or totals * width > self._local_bytes / 4:
                return False
        return width > layout.WARP

    def _nests(self, loop: Loop) -> list[_Nest]:
        """A nest at each depth, from the deepest."""
        if (key := (Sharing, loop)) not in self._derived:
            nests = [nest_of(loop, depth) for depth in range(len(nest_of(loop).loops), 0, -1)]
            self._derived[key] = [_Nest(*each, fastest_last(*each)[-1].counter) for each in nests]
        return list(self._derived[key])

    def _dealt(self, loop: Loop, place: _Place, items: int, is_launch: bool = False) -> Iterator[Cost]:
        """The ways to deal a nest's iterations out among some items."""
        if any(not each.shape for each in loop.effects.writes - loop.effects.defines):
            return
        nests = self._nests(loop)
        fills = self._iterations(nests[0].loops) >= self.units * layout.WARP
        for nest in nests[:1] if is_launch and (fills or not has_loops(nests[0].body)) else nests:
            for team in self._smaller[place.team] if has_loops(nest.body) else [Team.ITEM]:
                teams = items // self._items(team, place.width)
                copies = min(teams, self._iterations(nest.loops))
                if team is Team.COLUMN and not self._suits_columns(nest.body, place.width):
                    continue
                if is_launch or self._has_room(nest.body, team, copies, place.is_dealt):
                    yield from self._dealt_to(nest, place, team, teams, is_launch)

    def _iterations(self, loops: list[Loop]) -> float:
        return math.prod(self.sizes.extent(each.count) for each in loops)

    def _dealt_to(
        self, nest: _Nest, place: _Place, team: Team, teams: int, is_launch: bool
    ) -> Iterator[Cost]:
        """For so many teams of a kind, unless their items would have nothing to share."""
        size, count, depth = self._items(team, place.width), self._iterations(nest.loops), len(nest.loops)
        lane = place.lane if place.team is Team.COLUMN else nest.fastest
        lane = lane if team in (Team.ITEM, Team.COLUMN) else None
        each = self._body(nest.body, _Place(team, place.width * (size > 1), lane, place.is_single, True))
        if team is not Team.ITEM and not any(share.within is team for share in each.shared):
            return
        finding = _DIVISION * (depth - 1) * (size > 1 or not is_launch)
        rounds, most = math.ceil(count / teams), 1
        if team is Team.ITEM and not is_launch and count >= 2 * teams:
            is_cramped = place.width >= _WIDE and not place.is_dealt
            most = self._batch(nest.body, None, LOADS_IN_FLIGHT // (1 + is_cramped))
        waits, batch = min((_waits(rounds, 1 << power), 1 << power) for power in range(most.bit_length()))
        latency = rounds * (each.time + finding * _OPERATION - each.stall) + waits * each.stall
        work = (each.work + finding * _ISSUE * size) * max(count, layout.WARP / size)
        if team is Team.COLUMN and place.width < _WIDE:
            work *= _NARROW_COLUMNS
        is_spread = team is Team.ITEM or (team is Team.WARP and not is_launch)
        together = (layout.WARP if is_spread else place.width) / size
        units = min(self.units, math.ceil(count / together)) if place.team is Team.DEVICE else 1
        is_lone = not is_launch and not place.is_dealt and place.team >= Team.GROUP
        busy = work / max(units, 1) * (1 + _FEW_ITEMS / max(place.width, _FEW_ITEMS / 3) * is_lone)
        share = Share(nest.loops[0], place.team, team, depth, batch)
        yield Cost(_overlapped(latency, busy), work, 0, each.choices | {share})

    def inline(self, statement: Statement, crew: Crew) -> tuple[float, Inline]:
        """The best way to run a statement in the kernel of one group, or of the whole device."""
        best = self._statement(statement, _Place(crew.team, crew.width, None, crew.team is Team.GROUP))
        if not best.shared:
            return best.time, _trimmed(Inline(statement, vectors=best.batched))
        step = _trimmed(Inline(statement, best.shared, best.batched, crew.width, crew.team))
        time = best.time * (1 + crew.width / _CROWD)
        return time if code_size(step) <= 2 * LARGEST_CODE else math.inf, step

    def launch(self, loop: Loop) -> Iterator[tuple[float, Launch]]:
        """The best way, if any, to run an independent loop as a launch."""
        options: dict[Cost, Launch] = {}
        for width in self._widths if has_loops(loop.body) else self._widths[:1]:
            items = self.units * (_RESIDENT // width * width)
            for found in self._dealt(loop, _Place(Team.DEVICE, width), items, is_launch=True):
                (share,) = (each for each in found.shared if each.within is Team.DEVICE)
                if share.team is Team.ITEM:
                    options[found] = Launch(loop, share.depth, LAUNCHES[share.team], vectors=found.batched)
                elif share.team is not Team.WARP or width == self._widths[len(self._widths) // 2]:
                    options[found] = Launch(
                        loop, share.depth, LAUNCHES[share.team], found.shared, found.batched, width
                    )
        if options:
            best = fastest(options)
            yield best.time, _trimmed(options[best])
