"""A compiled region: its plan for each size, and its run."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._jit.back import estimates, runtime
from cl_array._jit.back.planning import Planner
from cl_array._jit.back.program import Program, write_program
from cl_array._jit.back.steps import Step
from cl_array._jit.front import appending
from cl_array._jit.front.inputs import Inputs
from cl_array._jit.front.library.random.states import drawing
from cl_array._jit.front.region import Region, leaves
from cl_array._jit.front.syntax import exits
from cl_array._jit.front.tracer import Options, inexact
from cl_array._jit.front.values import Inexact
from cl_array._jit.host.entry import entry_function
from cl_array._jit.host.exchange import Detour, Exchange, Replayed, maker
from cl_array._jit.host.replaying import Replays
from cl_array._jit.ir.arrays import View, roots
from cl_array._jit.ir.expressions import Buffer, Expr, Var, is_fixed
from cl_array._jit.ir.facts import Facts, Preconditions
from cl_array._jit.ir.statements import Assign, Loop, Origin, While, effects, walk
from cl_array._jit.passes.pipeline import optimise
from cl_core import extend
from cl_core.extend import new_lock

compiling = new_lock()
"""Held while a region is traced or planned, since equal expressions must be one object."""

_ENTRY = 18_000
_STAGING = 4_000
_TRANSFER = 25_000
_BYTES_PER_NANOSECOND = 4
_DETOUR, _HELPER_FACTOR = 200_000, 2
"""Beside a GPU, a CPU starts cold, and its driver may be the slower PoCL."""
_TINY = 4
_MOST_PLANS = 256


@dataclass(frozen=True, eq=False)
class Plan:
    """How a region runs at some sizes. Without a program, CPython is faster."""

    program: Callable[[], Program] | None = None
    steps: tuple[Step, ...] = ()
    device: cl.Device | None = None
    fused: dict[Origin, set[Origin]] | None = None
    waits: dict[int, float] = field(default_factory=dict)


def helper_of(device: cl.Device) -> cl.Device | None:
    """The CPU that may run the serial loops of a GPU's regions. A restricted device stands alone."""
    if device.type == "cpu" or device not in (devices := cl.devices()):
        return None
    return next((each for each in devices if each.type == "cpu"), None)


def _with_named_scalars(region: Region) -> tuple[Region, list[Var]]:
    """Give each NumPy scalar that a region returns a variable, which can stay on the device."""
    result = region.results.get(exits.RESULT)
    items = result if type(result) is tuple else (result,)
    scalars = [each for each in items if isinstance(each, Expr) and not each.kind.weak and not is_fixed(each)]
    if not region.body or not scalars:
        return region, []
    names = {each: Var(each.kind) for each in scalars}
    body = [*region.body, *(Assign(region.body[-1].origin, names[each], each) for each in names)]
    renamed = tuple(names.get(each, each) if isinstance(each, Expr) else each for each in items)
    results = region.results | {exits.RESULT: renamed if items is result else renamed[0]}
    return replace(region, body=body, results=results), list(names.values())


class CompiledRegion:
    """Traced statements, for one set of input types."""

    def __init__(
        self, region: Region, inputs: Inputs, options: Options, preconditions: Preconditions, on_device: bool
    ) -> None:
        self.inputs, self.options, self.device = inputs, options, inputs.device
        self.on_device = on_device or region.names_device
        region, self._staying = _with_named_scalars(region) if self.on_device else (region, [])
        self.region = region
        kept = [value for value in region.results.values() if id(value) not in inputs.objects]
        self._leaves = list(dict.fromkeys(leaf for value in kept for leaf in leaves(value)))
        facts, fastmath = Facts(preconditions), options.fastmath
        forms = {self.device: optimise(region.body, self._leaves, facts, self.device, fastmath)}
        body = forms[self.device].body
        used = effects(body)
        given = {root for leaf in self._leaves if isinstance(leaf, View) for root in roots(leaf.buffer)}
        reached = given.union(*map(roots, used.buffers))
        self._buffers = [each for each in inputs.arrays if each in reached]
        is_serial = any(
            isinstance(each, While) or (isinstance(each, Loop) and not each.independent)
            for each in walk(body)
        )
        can_move = not self.on_device or not any(each in given or each.overlaps for each in self._buffers)
        if is_serial and can_move and (helper := helper_of(self.device)) is not None:
            forms[helper] = optimise(region.body, self._leaves, facts, helper, fastmath)

        conditions = list(preconditions.assumed)
        if any(each.kind.family == "i" and abs(each.sample) < _TINY for each in inputs.numbers):
            # Proofs fail for such sizes that would hold for larger ones, which deserve better code.
            conditions += preconditions.unchanged()
        paths = inputs.paths()
        self.enter = entry_function(inputs, conditions, paths)
        # The planners' proofs come after the entry function is written, so they can add no precondition.
        preconditions.enabled = False
        known = functools.reduce(Facts.given, preconditions.assumed, facts)
        self._planners = [
            (Planner(form.body, self._leaves, known, each), form.fused) for each, form in forms.items()
        ]
        written = {root for each in used.writes for root in roots(each)}
        self._places = [place for place, each in enumerate(inputs.arrays) if each in reached]
        self._written = [each in written for each in self._buffers]
        self._states = [paths.index(each.path) for each in inputs.generators.values()]
        self._appended = [name for name in region.results if name.startswith(appending.PREFIX)]
        self._make = maker(region.results, self._leaves, paths, inputs.objects)
        self._replays = Replays()
        are_plain = all(each.dense and not each.overlaps for each in self._buffers)
        self._can_replay = are_plain and not self.on_device and self.device.type == "cpu"
        self._plans: dict[tuple[int, ...], Plan] = {}
        self._by_steps: dict[tuple[Step, ...], Plan] = {}

    def plan(self, entered: tuple[Any, ...]) -> Plan:
        """The plan for a call. Sizes within a factor of two share one."""
        numbers = entered[0]
        key = entered[3]
        if (plan := self._plans.get(key)) is None:
            with compiling:
                if len(self._plans) >= _MOST_PLANS:
                    self._plans.clear()
                plan = self._plans[key] = self._choose(numbers, [entered[1][place] for place in self._places])
        return plan

    def _passing(self, device: cl.Device, arrays: Sequence[Any]) -> float:
        """The time to get some arrays to a device, and the results back."""
        hosts = [each for each in arrays if type(each) is np.ndarray]
        moved = [each for each in arrays if type(each) is not np.ndarray] if device is not self.device else []
        moved += [] if "shared_memory" in device.features else hosts
        time = _STAGING * len(hosts) + _ENTRY * (
            bool(hosts) or not self.on_device or device is not self.device
        )
        return time + sum(2 * (_TRANSFER + each.nbytes / _BYTES_PER_NANOSECOND) for each in moved)

    def _choose(self, numbers: Sequence[Any], arrays: Sequence[Any]) -> Plan:
        sizes = dict(zip(self.inputs.numbers, numbers, strict=True))
        best = math.inf, Plan()
        for planner, fused in self._planners:
            time, steps = planner.plan(sizes)
            time = time if planner.device is self.device else _DETOUR + time * _HELPER_FACTOR
            if (time := time + self._passing(planner.device, arrays)) < best[0]:
                program = functools.cache(functools.partial(self._write, steps, planner.device))
                best = time, self._by_steps.setdefault(steps, Plan(program, steps, planner.device, fused))
        time, plan = best
        estimator, buffers = self._planners[0][0].estimator, effects(self.region.body).buffers
        estimator.sizes.learn(self.region.body)
        is_slower = time > estimates.uncompiled(self.region.body, estimator, self.on_device and bool(buffers))
        # With CLArrays among the arguments, the arrays that NumPy makes would have to be uploaded.
        is_forced = (
            bool(plan.steps)
            if self.options.strict
            else self.on_device and not all(b.is_input for b in buffers)
        )
        return Plan() if is_slower and not is_forced else replace(plan, waits={})

    def _write(self, steps: tuple[Step, ...], device: cl.Device) -> Program:
        options = {name: getattr(self.options, name) for name in ("fma", "fastmath", "default_float")}
        with compiling:
            inputs: list[Var | Buffer] = [*self.inputs.numbers, *self._buffers]
            staying = self._staying if device is self.device else []
            return write_program(steps, inputs, self._leaves, staying, device, **options)

    def run(self, plan: Plan, entered: tuple[Any, ...]) -> dict[str, Any] | None:
        """The new value of each variable, or None if CPython must run the statements after all."""
        assert plan.program is not None
        program = plan.program()
        states: list[Any] = self._states and [entered[2][place] for place in self._states]
        try:
            if states:
                variables = drawing(states, functools.partial(self._compute, program, plan, entered))
            else:
                variables = self._compute(program, plan, entered)
        except runtime.Failed as failed:
            number, *values = failed.args
        else:
            for name in self._appended:
                lengthen, *arguments = variables.pop(name)
                lengthen(*arguments)
            return variables
        failure, origin = program.failures[number]
        try:
            runtime.fail(failure or inexact, values, origin)
        except Inexact as error:
            if not self.region.writes_inputs and not self.options.strict:
                for state in states:
                    state.rewind()
                return None
            (raised,) = error.args
            raised.__notes__ = error.__notes__
        raise raised

    def _compute(self, program: Program, plan: Plan, entered: tuple[Any, ...]) -> dict[str, Any]:
        """Replay an earlier run, or else run the program."""
        numbers, arrays, objects, _ = entered
        if len(arrays) != len(self._places):
            arrays = [arrays[place] for place in self._places]
        if (replay := self._replays.ready.pop(numbers, None)) is None:
            return self._launch(program, plan, entered, arrays, True)
        if (computed := replay.again(numbers, arrays)) is None:
            self._replays.ready[numbers] = replay
            return self._launch(program, plan, entered, arrays, False)
        variables = self._make(Replayed(arrays, replay.recording.views, replay.twins), computed, objects)
        if not replay.is_spent:
            self._replays.ready[numbers] = replay
        return variables

    def _launch(
        self, program: Program, plan: Plan, entered: tuple[Any, ...], arrays: Sequence[Any], may_record: bool
    ) -> dict[str, Any]:
        """Run a program in the ordinary way, and give the new value of each variable."""
        numbers, objects, device = entered[0], entered[2], program.device
        waits = plan.waits if device.type == "cpu" and extend.is_nearly_idle(device) else None
        may_record &= self._can_replay and program.rehearsal is not None
        if (
            may_record
            and waits is not None
            and (replay := self._replays.record(program, waits, numbers, arrays))
        ):
            replay.waits, exchange = waits, Replayed(arrays, replay.recording.views, replay.twins)
            with replay.recording.capturing():
                computed = self._complete(program, replay, numbers, exchange)
            variables = self._make(exchange, computed, objects)
            if replay.seal(computed):
                self._replays.ready[numbers] = replay
            else:
                self._replays.give_up(numbers)
            return variables
        try:
            run = program.spare_runs.pop()
        except IndexError:
            is_shared = not self.on_device and "shared_memory" in device.features and device.type == "cpu"
            run = (runtime.HostRun if is_shared else runtime.Run)(device)
        run.waits = waits
        if device is self.device or not self.on_device:
            given = Exchange(device, arrays, self.on_device, run.twins)
        else:
            given = Detour(device, arrays, self.device)
        variables = self._make(given, self._complete(program, run, numbers, given), objects)
        if not self.on_device:  # Then no result is a slot, and no failure can come from outside.
            run.end()
            program.spare_runs.append(run)
        return variables

    def _complete(
        self, program: Program, run: runtime.Run, numbers: Sequence[Any], exchange: Exchange
    ) -> Any:
        """Run a program, and wait for its work on NumPy's arrays however it ends."""
        wait = run.settle if self.on_device else run.finish
        try:
            try:
                computed = program.function(run, *numbers, *exchange.views)
            except (runtime.Failed, ArithmeticError, ValueError):
                wait(runtime.LAST_WAIT)  # A kernel's failure came first.
                raise
            wait(runtime.LAST_WAIT)
        except runtime.Failed:
            exchange.finish(self._written)
            raise
        except BaseException:
            run.stop()
            with contextlib.suppress(runtime.Failed):  # Kernels may fail on what a stopped one left.
                wait(runtime.LAST_WAIT)
            with contextlib.suppress(runtime.Failed):
                exchange.finish(self._written)
            raise
        exchange.finish(self._written)
        return computed
