"""Choose, for the sizes of a call, the fastest way to run each statement of a region."""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import cl_core as cl
from cl_array._jit.back.estimates import (
    Estimator,
    Sizes,
)
from cl_array._jit.back.kernels import takes_parameters
from cl_array._jit.back.launches import BLOCKS_PER_CORE
from cl_array._jit.back.scratch import is_private, scratch_sizes
from cl_array._jit.back.sharing import Crew, Sharing, crews_of, start_of
from cl_array._jit.back.steps import Form, Host, Inline, Launch, Step, Team
from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.bounds import Bounds
from cl_array._jit.ir.combiners import IN_ORDER
from cl_array._jit.ir.expressions import Buffer, Expr, Var, nodes
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Bind,
    Body,
    Check,
    If,
    Loop,
    Product,
    Statement,
    While,
    bodies,
    body_values,
    effects,
    has_loops,
    jumps,
    own_effects,
    own_values,
    walk,
    with_bodies,
)
from cl_array._jit.passes.context import descend, inside, with_facts
from cl_array._jit.passes.forms import (
    distribution,
    edges,
    jamming,
    pooling,
    promotion,
    reshaping,
    staging,
    tiling,
    transposing,
)

_HOST_STATEMENT = 100
_ALLOCATION = 3_000
_CHUNKS_PER_CORE = 8
_GPU_CHUNKS = 1024
_GAP = 3_000
"""What a GPU loses between two kernels, while the host is ahead of it."""
_PRODUCT_LAUNCHES, _PRODUCT_START = 1.5, 6_000
"""For the library's product on a GPU: the host's time in launches, and the least time of its kernels."""
_LARGEST_KERNEL = 4_000
_FEW_TERMS, _FEW_ITERATIONS, _FEW_RESULTS, _FEW_LINES = 32, 256, 2048, 32768
_BYTES_BETWEEN = 1 << 27
_MULTIPLYING = distribution.arrays_first, distribution.one_by_one
_TILED_FROM = 1 << 24
_LANES = 16
_LEAST_GAIN_OF_COPY, _LEAST_GAIN_OF_ARRAYS = 1.2, 2
_WAKING, _CROWDING = 10_000, 1.1


class Choice(NamedTuple):
    """Steps, and their estimated time."""

    time: float
    steps: tuple[Step, ...]

    def then(self, other: Choice) -> Choice:
        """These steps, and then others."""
        return Choice(self.time + other.time, self.steps + other.steps)


_IMPOSSIBLE = Choice(math.inf, ())
_time = operator.attrgetter("time")


def _data_dependent(body: Body) -> set[Var]:
    """The variables whose values come from arrays, so that the host must wait to know them."""
    assignments = [each for each in walk(body) if isinstance(each, Assign)]
    found = {each.variable for each in assignments if each.value.buffers}
    while (
        more := {each.variable for each in assignments if not found.isdisjoint(each.value.variables)} - found
    ):
        found |= more
    return found


class Planner:
    """Plans one region. It keeps the forms that it derives from loops, so equal choices give equal plans."""

    def __init__(self, body: Body, results: Sequence[Expr | View], facts: Facts, device: cl.Device) -> None:
        self.body, self.facts, self.device = body, facts, device
        self.on_cpu = device.type == "cpu"
        self._results = {each.buffer for each in results if isinstance(each, View)}
        self._users: defaultdict[Buffer, set[Statement]] = defaultdict(set)
        for each in walk(body):
            used = own_effects(each)
            for buffer in used.reads | used.writes:
                self._users[buffer].add(each)
        self._bounds = Bounds(body)
        self._from_data = _data_dependent(body)
        self._derived: dict[Any, Any] = {}
        self._stages: set[Statement] = set()
        self._originals: dict[Statement, Statement] = {}
        """For a statement with stages in it, the one that it stands for."""
        self._transposed: set[Statement] = set()
        """The statements that already work on transposed copies."""
        self._crews = [Crew(Team.ITEM, 1)] if self.on_cpu else crews_of(device)
        self.estimator = Estimator(Sizes({}), self.on_cpu, device.compute_units)

    def plan(self, inputs: dict[Var, Any]) -> Choice:
        """The best steps for some values of the region's inputs."""
        self.estimator = Estimator(Sizes(inputs), self.on_cpu, self.device.compute_units)
        self._sharing = Sharing(self.estimator.sizes, self.device, self._derived)
        return self._block(self._learnt(self.body), self.facts)

    def _learnt(self, body: Body) -> Body:
        self.estimator.sizes.learn(body)
        return body

    def _derive(self, make: Callable[..., Any], statement: Statement, *details: Any) -> Any:
        if (make, statement) not in self._derived:
            self._derived[make, statement] = make(statement, *details)
        return self._derived[make, statement]

    def _block(self, body: Body, facts: Facts) -> Choice:
        """Neighbouring inline statements share a launch, so keep the best plan that ends in each crew's."""
        closed, opened = Choice(0, ()), dict.fromkeys(self._crews, _IMPOSSIBLE)
        for statement, known in with_facts(body, facts):
            if self._is_light(statement):
                light = (Host(statement),) if isinstance(statement, Allocate) else (Inline(statement),)
                time: float = _ALLOCATION if isinstance(statement, Allocate) else _HOST_STATEMENT
                if not self._from_data.isdisjoint(statement.effects.uses):  # Its size ends a kernel.
                    time += self.estimator.machine.wait + self.estimator.machine.launch
                step = Choice(time, light)
                closed, opened = closed.then(step), {crew: each.then(step) for crew, each in opened.items()}
                continue
            best = min(closed, *opened.values(), key=_time)
            closed = best.then(self._alone(statement, known))
            for crew, so_far in opened.items():
                fresh = best.then(Choice(self.estimator.machine.launch + start_of(crew), ()))
                opened[crew] = min(so_far, fresh, key=_time).then(self._inline(statement, known, crew))
        return min([closed, *opened.values()], key=_time)

    def _is_light(self, statement: Statement) -> bool:
        """Whether the host can run a statement without waiting, between those of one kernel."""
        if isinstance(statement, Allocate):
            return True
        effects = statement.effects
        is_scalar = not effects.buffers and not has_loops([statement]) and not jumps([statement])
        return is_scalar and self._from_data.isdisjoint(effects.uses | effects.assigns)

    def _fits(self, body: Body) -> bool:
        """Whether statements can be one kernel."""
        key = self._fits, *body
        if key not in self._derived:
            is_small = not has_loops(body) or sum(1 for _ in nodes(body_values(body))) <= _LARGEST_KERNEL
            is_one = (
                len(body) == 1
                and isinstance(body[0], Loop)
                and not has_loops(reshaping.nest_of(body[0]).body)
            )
            self._derived[key] = (
                takes_parameters(effects(body), self.device)
                and (is_small or is_one)
                and scratch_sizes(body) is not None
            )
        return bool(self._derived[key])

    def _tuned(self, body: Body, facts: Facts) -> Body:
        return promotion.promote(_for_vectors(body) if self.on_cpu else body, facts)

    def _pooled(self, statement: Statement, facts: Facts) -> pooling.Pooled | None:
        """A statement as a kernel has it."""
        if isinstance(statement, Bind):
            return None
        carried = getattr(statement, "carried", ())
        inner = set(walk([self._originals.get(statement, statement)]))
        live = [e for e in statement.effects.defines if e in self._results or not self._users[e] <= inner]
        found = pooling.pooled(self._tuned([statement], facts), carried, live)
        return found if found and self._fits(found.body) else None

    def _inline(self, statement: Statement, facts: Facts, crew: Crew) -> Choice:
        if jumps([statement]) or (pooled := self._derive(self._pooled, statement, facts)) is None:
            return _IMPOSSIBLE
        best = self._in_kernel(pooled, crew)
        staged = self._with_stages(statement, facts, crew) if crew.team is Team.DEVICE else statement
        if staged is not statement and (pooled := self._derive(self._pooled, staged, facts)) is not None:
            return min(best, self._in_kernel(pooled, crew), key=_time)
        return best

    def _in_kernel(self, pooled: pooling.Pooled, crew: Crew) -> Choice:
        time, steps = 0.0, list[Step]()
        for each in self._learnt([*pooled.before, *pooled.body, *pooled.after]):
            if isinstance(each, Allocate | Bind) or (each in pooled.after and isinstance(each, If)):
                time += _ALLOCATION if isinstance(each, Allocate) else self.estimator.machine.wait
                steps.append(_on_host(each))
                continue
            if self.on_cpu:
                serial = self.estimator.serial([each])
                best = serial.time, Inline(each, vectors=serial.loops)
            else:
                best = self._sharing.inline(each, crew)
            time += best[0]
            steps.append(best[1])
        return Choice(time, tuple(steps))

    def _alone(self, statement: Statement, facts: Facts) -> Choice:
        """The best way to run a statement other than inline."""
        return min(self._ways(statement, facts), key=_time, default=_IMPOSSIBLE)

    def _ways(self, statement: Statement, facts: Facts) -> Iterator[Choice]:
        machine, sizes = self.estimator.machine, self.estimator.sizes
        if isinstance(statement, If | Loop) and any(value.buffers for value in own_values(statement)):
            return  # The host reads no element.
        if isinstance(statement, Product):
            # On a CPU, the library's threads and the driver's take the cores from each other.
            time = self.estimator.product(statement)
            if self.on_cpu:
                time += machine.wait + machine.eager * 2.5
            else:
                time = _queued(machine.launch * _PRODUCT_LAUNCHES, time + _PRODUCT_START)
            yield Choice(time, (Host(statement),))
            yield self._block(statement.body, facts)
        elif isinstance(statement, If):
            sides = [
                self._block(body, facts.given(statement.condition, body is statement.then))
                for body in bodies(statement)
            ]
            time = self._waiting(statement.condition) + sum(
                map(operator.mul, statement.odds, map(_time, sides))
            )
            yield Choice(time, (Host(statement, tuple(side.steps for side in sides)),))
        elif isinstance(statement, While):
            each = self._block(statement.body, facts)
            yield Choice(sizes.rounds(statement) * each.time, (Host(statement, (each.steps,)),))
        elif isinstance(statement, Loop):
            each = self._block(statement.body, inside(statement, facts))
            time = self._waiting(statement.count) + sizes.extent(statement.count) * (
                each.time + _HOST_STATEMENT
            )
            yield Choice(time if each.time < math.inf else math.inf, (Host(statement, (each.steps,)),))
            yield from self._parallel(statement, facts)
            if self.on_cpu and statement not in self._transposed:
                yield from self._with_transposes(statement, facts)
            yield from () if self.on_cpu else self._staged(statement, facts)
        elif not isinstance(statement, Assign | Check) and not statement.effects.writes:
            yield Choice(_HOST_STATEMENT, (Host(statement),))

    def _with_transposes(self, loop: Loop, facts: Facts) -> Iterator[Choice]:
        if (body := self._derive(transposing.with_transposes, loop)) is not None:
            self._transposed.update(walk(body))
            time, steps = self._block(self._learnt(body), facts)
            yield Choice(time * _LEAST_GAIN_OF_COPY, steps)

    def _waiting(self, value: Expr) -> float:
        return 0 if self._from_data.isdisjoint(value.variables) else self.estimator.machine.wait

    def _staged(self, loop: Loop, facts: Facts) -> Iterator[Choice]:
        if loop.independent and (count := self._iterations(loop)) >= _FEW_RESULTS:
            yield from self._tiled(loop, facts, count)
        yield from (self._block(stages, facts) for stages in self._stages_of(loop, facts))

    def _iterations(self, loop: Loop) -> float:
        loops = reshaping.nest_of(loop).loops if loop.independent else [loop]
        return math.prod(self.estimator.sizes.extent(each.count) for each in loops)

    def _stages_of(self, loop: Loop, facts: Facts) -> Iterator[Body]:
        """The forms in stages that may pay at these sizes. None has much memory between its stages."""
        for make, *details in () if loop in self._stages else self._forms(loop, facts):
            if (stages := self._derive(make, loop, *details)) is None:
                continue
            between = [each.buffer for each in self._learnt(stages) if isinstance(each, Allocate)]
            # These keep an array for each iteration, so a guess at its size will not do.
            extent = self._most if make in _MULTIPLYING else self.estimator.sizes.extent
            if not sum(math.prod(map(extent, e.shape)) * e.dtype.itemsize for e in between) <= _BYTES_BETWEEN:
                continue
            if make is distribution.arrays_first:
                first, second = (self.estimator.serial([each]).time for each in stages[-2:])
                if first < second * _LEAST_GAIN_OF_ARRAYS:
                    continue
                self._stages.update(walk(stages[-1:]))
            elif make is not distribution.one_by_one:
                self._stages.update(walk(stages))
            yield stages

    def _most(self, extent: Expr) -> float:
        """The greatest value that an extent can have anywhere in the region."""
        bound = self._bounds.bound(extent, True)
        found = None if bound is None else self.estimator.sizes.of(bound)
        return math.inf if found is None else found

    def _restaged(self, body: Body, facts: Facts, crew: Crew) -> Body:
        """Statements with their loops in stages, wherever that is faster within the kernel of a crew."""

        def time(part: Body) -> float:
            return sum(self._sharing.inline(each, crew)[0] for each in part)

        made: Body = []
        for statement, known in with_facts(body, facts):
            stages = self._stages_of(statement, known) if isinstance(statement, Loop) else ()
            forms = [self._restaged(each, known, crew) for each in stages]
            forms.insert(0, [self._with_stages(statement, known, crew)])
            made += min(forms, key=time) if len(forms) > 1 else forms[0]
        return made

    def _with_stages(self, statement: Statement, facts: Facts, crew: Crew) -> Statement:
        """A serial statement with its bodies so changed."""
        if not statement.has_loops or getattr(statement, "independent", False):
            return statement
        made = descend(statement, facts, functools.partial(self._restaged, crew=crew))
        found: Statement = self._derived.setdefault((statement, *map(tuple, bodies(made))), made)
        self._originals[found] = self._originals.get(statement, statement)
        return found

    def _forms(self, loop: Loop, facts: Facts) -> Iterator[tuple[Any, ...]]:
        """The functions that derive those forms from a loop, each with its other arguments."""
        extent, count = self.estimator.sizes.extent, self._iterations(loop)
        if loop.is_running:
            yield from [(staging.running_in_parts,)] * (count > _FEW_RESULTS)
        elif not loop.independent:
            yield from [(distribution.numbers_first, facts)] * (count > _FEW_TERMS)
            yield from [(distribution.arrays_first, facts)] * (count > _FEW_TERMS)
        elif count >= _FEW_RESULTS:
            is_long = self._longest(reshaping.nest_of(loop).body) > _FEW_ITERATIONS * 4
            yield from [(staging.running_in_parts,)] * (is_long and count < _FEW_LINES)
            sizes = [math.prod(map(extent, each.shape)) for each in staging.counted_into(loop)]
            yield from [(staging.with_copies,)] * (bool(sizes) and max(sizes) < _FEW_RESULTS)
        elif self._longest(reshaping.nest_of(loop).body) > _FEW_RESULTS:
            yield from [(staging.in_parts,), (staging.running_in_parts,)]
            yield from [(distribution.one_by_one,)] * (count < _FEW_ITERATIONS)

    def _longest(self, body: Body) -> float:
        """The most iterations of any nest among some statements."""
        extent = self.estimator.sizes.extent
        counts = (
            (extent(each.count) if isinstance(each, Loop) else 1) * self._longest(inner)
            for each in body
            for inner in bodies(each)
        )
        return max(counts, default=1)

    def _tiled(self, loop: Loop, facts: Facts, count: float) -> Iterator[Choice]:
        """A nest with tiles along one axis, and along two, if its inner loops are long enough to matter."""
        inner = (each for each in walk(reshaping.nest_of(loop).body) if isinstance(each, Loop))
        work = count * math.prod(self.estimator.sizes.extent(each.count) for each in inner)
        for _ in range(2 * (work > _TILED_FROM)):
            if (body := self._derive(tiling.tiled, loop)) is None:
                return
            (loop,) = body
            yield from self._launches(loop, facts)

    def _parallel(self, loop: Loop, facts: Facts) -> Iterator[Choice]:
        cores = self.device.compute_units
        if not loop.independent:
            for form in self._derive(reshaping.interchanged, loop, facts, 2 * cores) if self.on_cpu else ():
                yield from self._launches(form, facts)
            return
        flat = self._derive(reshaping.flattened, loop)
        self._learnt([flat])
        if self.on_cpu and not has_loops(loop.body) and len(parts := self._derive(_split, loop)) > 1:
            yield self._block(self._learnt(parts), facts)
        if not loop.reductions:
            yield from self._launches(flat, facts)
            return
        most = _CHUNKS_PER_CORE * cores if self.on_cpu else _GPU_CHUNKS
        *allocations, chunks, combination = self._learnt(self._derive(reshaping.in_chunks, flat, most))
        if not any(function in IN_ORDER for _, function in loop.reductions) or self._fits([combination]):
            launch = min(self._launches(cast(Loop, chunks), facts), key=_time, default=_IMPOSSIBLE)
            finish = min(
                (self._inline(combination, facts, each) for each in self._crews if each.team < Team.DEVICE),
                key=_time,
            )
            time = (
                launch.time + finish.time + self.estimator.machine.launch / 2 + _ALLOCATION * len(allocations)
            )
            yield Choice(time, (*map(Host, allocations), *launch.steps, *finish.steps))

    def _private(self, loop: Loop, facts: Facts) -> Loop | None:
        """An independent loop as a launch has it."""
        promoted = replace(loop, body=promotion.promote(loop.body, inside(loop, facts)))
        made = pooling.for_each_iteration(promoted)
        return made if made is not None and self._fits([made]) else None

    def _launches(self, given: Loop, facts: Facts) -> Iterator[Choice]:
        if (loop := self._derive(self._private, given, facts)) is None:
            return
        scratch = sum(not is_private(buffer) for buffer in scratch_sizes(self._learnt([loop])) or ())
        start = self.estimator.machine.launch + self._waiting(loop.count) + _ALLOCATION * scratch
        if self.on_cpu:
            yield from (
                Choice(start + time, (launch,)) for time, launch in self._on_cores(loop, bool(scratch))
            )
        else:
            yield from (
                Choice(_queued(start, time), (launch,)) for time, launch in self._sharing.launch(loop)
            )

    def _nests(self, loop: Loop) -> Iterator[tuple[list[Loop], Body, float]]:
        """The loops, the body and the iterations of the nest at each depth."""
        for depth in range(1, len(reshaping.nest_of(loop).loops) + 1):
            loops, body = reshaping.nest_of(loop, depth)
            yield loops, body, math.prod(self.estimator.sizes.extent(each.count) for each in loops)

    def _on_cores(self, loop: Loop, has_scratch: bool) -> Iterator[tuple[float, Launch]]:
        estimator, cores = self.estimator, self.estimator.units
        for loops, body, items in () if has_scratch else self._nests(loop):
            if items >= _LANES * cores:
                time = estimator.as_items(reshaping.fastest_last(loops, body)[-1], body) * items
                yield _on_all_cores(time / cores), Launch(loop, len(loops), Form.ITEMS)
        split = self._learnt([self._derive(_with_vector_loops, loop)])[0]
        for loops, body, items in self._nests(cast(Loop, split)):
            each = estimator.serial([split] if len(loops) == 1 else body)
            time = each.time if len(loops) == 1 else (each.time + 3 * len(loops)) * items
            blocks = min(math.ceil(items / _LANES) if split in each.loops else items, BLOCKS_PER_CORE * cores)
            share = math.ceil(blocks / cores) / max(blocks, 1)
            yield _on_all_cores(time * share), Launch(loops[0], len(loops), Form.BLOCKS, vectors=each.loops)


def _queued(launch: float, kernel: float) -> float:
    """What a GPU's launch takes. It runs one kernel while the host launches the next."""
    return max(launch, kernel + _GAP) + min(launch, kernel) / 4


def _on_all_cores(time: float) -> float:
    """What a CPU's launch takes. Its cores must wake, and fetch what another core wrote in the last one."""
    return _WAKING + time * _CROWDING


def _for_vectors(body: Body) -> Body:
    return jamming.jam(edges.split_edges(body))


def _split(loop: Loop) -> Body:
    return edges.split_edges([loop])


def _with_vector_loops(loop: Loop) -> Statement:
    return with_bodies(loop, _for_vectors)


def _on_host(statement: Statement) -> Host:
    return Host(statement, tuple(tuple(map(_on_host, body)) for body in bodies(statement)))
