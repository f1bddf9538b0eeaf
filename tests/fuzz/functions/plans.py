"""Make the planner choose at random, so that tiny arrays meet the plans of large ones."""

import collections
import contextlib
import math
import platform
import random
from unittest import mock

import pyopencl

import cl_core as cl
from cl_array._jit.back import estimates, layout, meeting, planning, sharing
from cl_array._jit.back.program import flattened
from cl_array._jit.back.steps import Host, Launch, Team
from cl_array._jit.host import regions
from cl_array._jit.ir.statements import Loop, Product, While, walk
from cl_array._jit.passes.forms import staging, sweeps
from cl_core.extend import quirks


@contextlib.contextmanager
def nvidias_teams(meets, simulates):
    """Give a CPU that poses as a GPU the teams of NVIDIA's, and with `meets`, let groups meet at no cost."""
    device = cl.device()
    with contextlib.ExitStack() as stack:
        if meets:
            stack.enter_context(mock.patch.object(sharing, "_ENROLMENT", -1))
            for table in (sharing._BARRIER, sharing._REDUCTION):
                stack.enter_context(mock.patch.dict(table, {Team.DEVICE: 1}))
        if device.type != "cpu" and device.raw.type == pyopencl.device_type.CPU:
            is_intel = quirks(device).driver == "intel-cpu"
            # Intel's runtime gives wrong results for sub-groups in groups as small as ours.
            warps = simulates and "subgroups" in device.features
            meets &= (
                (is_intel or simulates)
                and "int64_atomics" in device.features
                and platform.machine() == "x86_64"
            )
            stack.enter_context(mock.patch.multiple(layout, WARP=2, has_warps=lambda device: warps))
            stack.enter_context(mock.patch.multiple(meeting, can_meet=lambda device: meets, _PATIENCE=300))
        yield


@contextlib.contextmanager
def at_random(seed, simulates=False):
    """While this lasts, each loop seems to have some length that the seed decides, and CPython seems slow."""
    rng = random.Random(f"plans {seed}")
    lengths = rng.choice([(2,), (40,), (3000,), (2, 40, 3000), (2, 200, 10**6), (40, 10**6)])
    chosen = collections.defaultdict(lambda: rng.choice(lengths))
    launch = rng.choice([1, 300, 8000, 8000])
    machines = {
        name: getattr(estimates, name)._replace(launch=launch, wait=3 * launch) for name in ("CPU", "GPU")
    }
    # Small groups and few chunks make each work-item take several iterations, and cost the simulator little.
    widths, chunks = rng.choice([(2,), (4,), (4, 8), (32,)]), rng.choice([2, 3, 16])
    widths = rng.choice([widths, (64,), (32, 512)]) if cl.device().sub_group_size else widths
    cpu = next((each for each in cl.devices() if each.type == "cpu"), None) if rng.random() < 0.2 else None
    spread = rng.choice([0, 1, 4])

    def fastest(options):
        return min(options, key=lambda each: each.time * rng.lognormvariate(0, spread))

    staged = planning.Planner._staged

    def favoured(*arguments):
        return (each._replace(time=each.time * rng.choice([1, 1e-6])) for each in staged(*arguments))

    with (
        mock.patch.object(planning.Planner, "_staged", favoured),
        mock.patch.object(regions, "helper_of", lambda device: None if device.type == "cpu" else cpu),
        mock.patch.multiple(planning, _GPU_CHUNKS=chunks, _TILED_FROM=0, _LEAST_GAIN_OF_ARRAYS=0),
        mock.patch.multiple(sharing, WIDTHS=widths, fastest=fastest),
        nvidias_teams(rng.random() < 0.5, simulates),
        mock.patch.multiple(staging, _SHORTEST_PART=2, _SHORTEST_RUN=2, _RUN_UNIT=2),
        mock.patch.multiple(sweeps, _FEWEST_ROWS=0, _ROWS=2),
        mock.patch.object(estimates.Sizes, "extent", lambda sizes, value: chosen[value]),
        mock.patch.multiple(estimates, uncompiled=lambda *arguments: math.inf, **machines),
    ):
        yield


class Observer:
    """Notes which kinds of plan a function's regions ran with, and why any statement ran in CPython."""

    def __init__(self):
        self.kinds, self.refusals = set(), set()

    def observe(self, function, place, variant, plan):
        if variant.problem is not None:
            self.refusals.add(variant.problem.reason)
        elif plan.program is None:
            self.refusals.add("there is no plan")
        else:
            self.kinds.update(["a detour to the CPU"] * (plan.device is not variant.region.device))
            self.kinds.update(kind for step in flattened(plan.steps) for kind in _kinds(step))


def _kinds(step):
    statements = list(walk([step.loop if isinstance(step, Launch) else step.statement]))
    if any(getattr(each, "atomic", False) for each in statements):
        yield "atomics"
    if any(isinstance(each, Loop) and each.counter.head == "the diagonals" for each in statements):
        yield "diagonals"
    if isinstance(step, Host):
        if isinstance(step.statement, Loop | While | Product):
            yield "a library's product" if isinstance(step.statement, Product) else "a loop on the host"
        return
    if isinstance(step, Launch) or step.statement.effects.buffers:
        yield step.form.value
    for each in step.shared:
        yield f"{each.team.name} teams within a {each.within.name}".lower()
        yield from ["batches"] * (each.batch > 1)
    if step.vectors:
        yield "vectors"
