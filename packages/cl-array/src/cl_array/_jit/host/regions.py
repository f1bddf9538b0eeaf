"""A compiled region: the test of whether it applies to a call, its plan for each size, and its run."""

from __future__ import annotations

import ast
import functools
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_array._jit.back import estimates, runtime, syntax
from cl_array._jit.back.planning import Planner
from cl_array._jit.back.program import Program, write_program
from cl_array._jit.back.steps import Step
from cl_array._jit.front.inputs import Inputs
from cl_array._jit.front.region import Region, leaves
from cl_array._jit.front.tracer import Options, inexact
from cl_array._jit.front.values import Inexact
from cl_array._jit.host.exchange import Exchange, Results
from cl_array._jit.ir.arrays import roots
from cl_array._jit.ir.expressions import Expr
from cl_array._jit.ir.facts import Facts, Preconditions
from cl_array._jit.ir.statements import effects
from cl_array._jit.passes.pipeline import optimise

compiling = threading.RLock()
"""Held while a region is traced or planned, since equal expressions must be one object."""

_ENTRY = 20_000
_STAGING = 8_000
_BYTES_PER_NANOSECOND = 8
_TINY = 4
_MOST_PLANS = 256

Entry = Callable[[Any, Any], tuple[Any, ...] | None]
"""Takes a call's function and cells. Gives the numbers, arrays and other objects, if the region applies."""


def entry_function(inputs: Inputs, conditions: Sequence[Expr] = (), objects: Sequence[str] = ()) -> Entry:
    """The function that finds a region's inputs, and tests what was assumed of them."""
    writer = syntax.Writer()
    numbers = "".join(f"{writer.name_of(variable)}, " for variable in inputs.numbers)
    tests = [ast.unparse(writer.expression(each)) for each in conditions]
    arrays = "".join(f"{each.path}, " for each in inputs.arrays.values())
    lines = [
        *inputs.lines,
        f"[{numbers}] = numbers = ({''.join(f'{text}, ' for text in inputs.numbers.values())})",
        *(f"if not ({test}): return None" for test in tests),
        f"return numbers, ({arrays}), ({''.join(f'{path}, ' for path in objects)})",
    ]
    body = "\n        ".join(lines)
    namespace = inputs.namespace | writer.namespace
    exec(
        f"def enter(function, cells):\n    try:\n        {body}\n    except Exception: return None", namespace
    )
    enter: Entry = namespace.pop("enter")
    return enter


@dataclass(frozen=True)
class Plan:
    """How a region runs at some sizes. Without steps, CPython is faster."""

    steps: tuple[Step, ...] | None
    program: Callable[[], Program] | None = None


class CompiledRegion:
    """Traced statements, for one set of input types."""

    def __init__(
        self, region: Region, inputs: Inputs, options: Options, preconditions: Preconditions, on_device: bool
    ) -> None:
        self.region, self.inputs, self.options, self.device = region, inputs, options, inputs.device
        self.on_device = on_device or region.names_device
        outside = {id(value) for value in region.results.values()} & inputs.objects.keys()
        kept = [value for value in region.results.values() if id(value) not in outside]
        self._leaves = list(dict.fromkeys(leaf for value in kept for leaf in leaves(value)))
        facts = Facts(preconditions)
        self.optimised = optimise(
            region.body, self._leaves, facts, self.device.type == "cpu", options.fastmath
        )
        conditions = list(preconditions.assumed)
        if any(v.kind.family == "i" and abs(v.sample) < _TINY for v in inputs.numbers):
            # Proofs fail for such sizes that would hold for larger ones, which deserve better code.
            conditions += preconditions.unchanged()
        # From here on proofs depend on the sizes of one plan, which must not narrow the calls that it serves.
        preconditions.enabled = False
        known = functools.reduce(Facts.given, preconditions.assumed, Facts(preconditions))
        self._planner = Planner(self.optimised.body, self._leaves, known, self.device)
        self._paths = inputs.paths()
        self.enter = entry_function(inputs, conditions, self._paths)
        used = effects(self.optimised.body)
        reached = {
            root
            for each in (*used.buffers, *(getattr(leaf, "buffer", None) for leaf in self._leaves))
            if each
            for root in roots(each)
        }
        written = {root for each in used.writes for root in roots(each)}
        self._buffers = [each for each in inputs.arrays if each in reached]
        self._places = [place for place, each in enumerate(inputs.arrays) if each in reached]
        self._written = [each in written for each in self._buffers]
        self._integers = [place for place, each in enumerate(inputs.numbers) if each.kind.family == "i"]
        self._plans: dict[tuple[int, ...], Plan] = {}
        self._programs: dict[tuple[Step, ...], Plan] = {}

    def plan(self, entered: tuple[Any, ...]) -> Plan:
        """The plan for a call. Sizes within a factor of two share one."""
        numbers = entered[0]
        key = tuple([int(numbers[place]).bit_length() for place in self._integers])
        if (plan := self._plans.get(key)) is None:
            with compiling:
                if len(self._plans) >= _MOST_PLANS:
                    self._plans.clear()
                plan = self._plans[key] = self._choose(numbers, [entered[1][place] for place in self._places])
        return plan

    def _choose(self, numbers: Sequence[Any], arrays: Sequence[Any]) -> Plan:
        time, steps = self._planner.plan(dict(zip(self.inputs.numbers, numbers, strict=True)))
        estimator = self._planner.estimator
        estimator.sizes.learn(self.region.body)
        hosts = [each for each in arrays if type(each) is np.ndarray]
        time += _STAGING * len(hosts) + (0 if self.on_device and not hosts else _ENTRY)
        if "shared_memory" not in self.device.features:
            time += 2 * sum(each.nbytes for each in hosts) / _BYTES_PER_NANOSECOND
        has_arrays = bool(effects(self.region.body).buffers)
        is_slower = time > estimates.uncompiled(self.region.body, estimator, self.on_device and has_arrays)
        # With CLArrays among the arguments, NumPy's own arrays would have to be uploaded afterwards.
        is_forced = (self.options.strict or self.on_device) and any(
            not each.is_input for each in effects(self.region.body).buffers
        )
        if time == math.inf or (is_slower and not is_forced and not (self.options.strict and steps)):
            return Plan(None)
        return self._programs.setdefault(
            steps, Plan(steps, functools.cache(functools.partial(self._write, steps)))
        )

    def _write(self, steps: tuple[Step, ...]) -> Program:
        options = self.options
        with compiling:
            return write_program(
                steps,
                [*self.inputs.numbers, *self._buffers],
                self._leaves,
                self.device,
                fma=options.fma,
                fastmath=options.fastmath,
                default_float=options.default_float,
            )

    def run(self, program: Program, entered: tuple[Any, ...]) -> dict[str, Any] | None:
        """The new value of each variable, or None if CPython must run the statements after all."""
        numbers, arrays, objects = entered
        exchange = Exchange(self.device, [arrays[place] for place in self._places], self.on_device)
        views = [
            runtime.flat(view) if each.dense else view
            for each, view in zip(self._buffers, exchange.views, strict=True)
        ]
        run = runtime.Run(self.device)
        try:
            try:
                computed = program.function(run, *numbers, *views)
            finally:
                try:
                    run.settle()
                finally:
                    exchange.finish(self._written)
        except runtime.Failed as failed:
            number, *values = failed.args
        else:
            outside = dict(zip(self._paths, objects, strict=True))
            results = Results(
                exchange, dict(zip(self._leaves, computed, strict=True)), outside, self.inputs.objects
            )
            return {name: results.make(value) for name, value in self.region.results.items()}
        failure, origin = program.failures[number]
        try:
            runtime.fail(failure or inexact, values, origin)
        except Inexact as error:
            if not self.region.writes_inputs and not self.options.strict:
                return None
            raised = OverflowError(*error.args)
            raised.__notes__ = error.__notes__
        raise raised
