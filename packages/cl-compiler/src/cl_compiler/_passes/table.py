"""The passes in the order in which they run, each with the condition under which it applies."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.types import Memory, Parameter, Position, Space, Type
from cl_compiler._passes.barriers.convergence import converge
from cl_compiler._passes.barriers.everyone import localise
from cl_compiler._passes.barriers.split_groups import check_split_groups
from cl_compiler._passes.checks.deferred_failures import defer_failures
from cl_compiler._passes.checks.prove import prove
from cl_compiler._passes.checks.reports import ReportLowering
from cl_compiler._passes.drivers.constant_operands import hide_operands
from cl_compiler._passes.drivers.guarded_loads import vary_addresses
from cl_compiler._passes.drivers.id_comparisons import protect_guards
from cl_compiler._passes.drivers.lasting_privates import name_after_barriers
from cl_compiler._passes.drivers.loop_fences import fence_loops
from cl_compiler._passes.drivers.loop_heads import start_with_barriers
from cl_compiler._passes.drivers.negations import hide_negations
from cl_compiler._passes.drivers.private_accesses import protect_accesses
from cl_compiler._passes.drivers.private_widths import widen_private_arrays
from cl_compiler._passes.drivers.quotients import correct_quotients, is_inexact
from cl_compiler._passes.drivers.sum_order import keep_order
from cl_compiler._passes.drivers.unwritten_locals import clear_unwritten
from cl_compiler._passes.drivers.unwritten_privates import clear_private_arrays
from cl_compiler._passes.drivers.zero_quotients import guard_zeros
from cl_compiler._passes.functions.expansion import correct_functions, expand_functions
from cl_compiler._passes.simplify.simplifier import simplify
from cl_compiler._passes.tuning import choose_lanes, tuning_for
from cl_compiler._passes.vectorise.items import vectorise_items
from cl_compiler._passes.vectorise.loops import has_room, vectorise_loops
from cl_core import Device
from cl_core.extend import quirks

AddSite = Callable[[Position | None], int]
Observer = Callable[[str, nodes.KernelIR], object]


class Job:
    """The kernel that the passes change in place, and what they share."""

    def __init__(
        self, kernel: nodes.KernelIR, device: Device, preconditions: Preconditions, add_site: AddSite
    ) -> None:
        numbers = Parameter(Type.U32, "serial"), Parameter(Type.U32, "reporter")
        self.log = nodes.Log(Memory(Space.GLOBAL, Type.U32, "log"), *numbers)
        self.kernel = dataclasses.replace(kernel, log=self.log)
        self.device = device
        self.preconditions = preconditions
        self.add_site = add_site
        self.quirks = quirks(device)
        self.tuning = tuning_for(device, kernel)
        self.divides_inexactly = is_inexact(device, kernel)
        self.reports = ReportLowering(self.log, kernel.rank)
        self.has_barriers = any(type(s) in (nodes.Barrier, nodes.Everyone) for s in walk.walk(kernel.body))


class Pass(NamedTuple):
    """One step. It leaves IR that the verifier accepts."""

    name: str
    run: Callable[[Job], None]
    condition: str = ""
    """The attribute of the Job that must be true for it to run, if any."""


def _helpers(job: Job) -> None:
    for function in job.kernel.functions:
        function.body = prove(function.body, 0, job.preconditions, job.tuning)
        ReportLowering(job.log, job.kernel.rank).lower_helper(function)


def _simplify(job: Job, may_return: bool = True) -> None:
    job.kernel.body = simplify(job.kernel.body, may_return)


def _prove(job: Job) -> None:
    job.kernel.body = prove(job.kernel.body, job.kernel.rank, job.preconditions, job.tuning)


def _unwritten_locals(job: Job) -> None:
    job.has_barriers |= clear_unwritten(job.kernel)


def _lanes(job: Job) -> None:
    if not job.kernel.across_items:
        job.kernel.lanes = 1
    elif not job.has_barriers:
        job.kernel.lanes = choose_lanes(job.kernel.body)


def _reports(job: Job) -> None:
    """Until the epilogue is added, the kernel is one Block, which a work-item leaves when it fails."""
    job.kernel.body = [nodes.Block(None, job.reports.end, job.reports.expand(job.kernel.body))]


def _vectorise(job: Job) -> None:
    kernel, tuning = job.kernel, job.tuning
    if job.has_barriers or job.reports.prints or not has_room(kernel, job.device):
        return
    if vectorise_loops(kernel, job.reports, tuning.vector_bits) or vectorise_items(
        kernel, job.reports, tuning, job.preconditions
    ):
        kernel.lanes = 1 if tuning.sets_lanes else None


def _converge(job: Job) -> None:
    (body,) = walk.bodies(job.kernel.body[0])
    body[:] = converge(body, job.reports.end, job.reports.notes, job.device)


def _epilogue(job: Job) -> None:
    (job.kernel.body,) = walk.bodies(job.kernel.body[0])
    job.reports.finish(job.kernel.body)


def _signature(job: Job) -> None:
    """Drop the parameters and functions that nothing uses."""
    kernel, used = job.kernel, walk.uses(job.kernel.body)
    kernel.buffers = [buffer for buffer in kernel.buffers if buffer in used.memories]
    kernel.local_pointers = [pointer for pointer in kernel.local_pointers if pointer in used.memories]
    # On NVIDIA's driver, a kernel that has no parameter at all takes three builds.
    spare = [] if kernel.buffers else kernel.parameters[-1:]
    kernel.parameters = [scalar for scalar in kernel.parameters if scalar in used.parameters] or spare
    kernel.log = job.log if job.log.memory in used.memories else None
    kernel.functions = [function for function in kernel.functions if function in used.functions]


PASSES = (
    Pass("front-end", lambda job: None),  # Lets an observer see the input.
    Pass("helpers", _helpers, "kernel.functions"),
    Pass("everyone", lambda job: localise(job.kernel.body), "has_barriers"),
    Pass("simplify", _simplify, "has_barriers"),
    Pass("split-groups", lambda job: check_split_groups(job.kernel.body, job.add_site), "has_barriers"),
    Pass("prove", _prove),
    Pass("unwritten-locals", _unwritten_locals),
    Pass("deferred-failures", lambda job: defer_failures(job.kernel.body), "tuning.defers_failures"),
    Pass("lanes", _lanes, "tuning.sets_lanes"),
    Pass("reports", _reports),
    Pass("vectorise", _vectorise, "tuning.vector_bits"),
    Pass("convergence", _converge, "has_barriers"),
    Pass("epilogue", _epilogue),
    Pass("clean-up", lambda job: _simplify(job, may_return=False), "has_barriers"),
    Pass("zero-quotients", lambda job: guard_zeros(job.kernel), "quirks.misjudges_zero_quotients"),
    Pass("functions", lambda job: expand_functions(job.kernel, job.device), "tuning.own_functions"),
    Pass("exact-results", lambda job: correct_functions(job.kernel, job.device)),
    Pass("quotients", lambda job: correct_quotients(job.kernel, job.device), "divides_inexactly"),
    # These hide things from a driver's optimiser, so no pass that simplifies may come after them.
    Pass("constant-operands", lambda job: hide_operands(job.kernel), "quirks.misfolds_functions"),
    Pass("guarded-loads", lambda job: vary_addresses(job.kernel), "quirks.loads_for_no_item"),
    Pass("sum-order", lambda job: keep_order(job.kernel), "quirks.reorders_sums"),
    Pass("id-comparisons", lambda job: protect_guards(job.kernel), "quirks.bounds_loops_by_ids"),
    Pass("private-widths", lambda job: widen_private_arrays(job.kernel), "tuning.widens_private"),
    Pass("loop-fences", lambda job: fence_loops(job.kernel), "quirks.misjudges_loops"),
    Pass("loop-heads", lambda job: start_with_barriers(job.kernel.body), "quirks.copies_barriers"),
    Pass("private-accesses", lambda job: protect_accesses(job.kernel), "quirks.misjudges_accesses"),
    Pass("unwritten-privates", lambda job: clear_private_arrays(job.kernel), "quirks.drops_unwritten_paths"),
    Pass("lasting-privates", lambda job: name_after_barriers(job.kernel), "quirks.shares_private_arrays"),
    Pass("negations", lambda job: hide_negations(job.kernel), "quirks.shares_negations"),
    Pass("signature", _signature),
)


def lower(
    kernel: nodes.KernelIR,
    device: Device,
    preconditions: Preconditions,
    add_site: AddSite,
    observe: Observer | None = None,
) -> nodes.KernelIR:
    """Run the passes, which may change the given kernel's statements. `observe` sees each stage.

    The result is correct only for launches that meet what this adds to `preconditions`.
    """
    job = Job(kernel, device, preconditions, add_site)
    for name, run, condition in PASSES:
        if not condition or attrgetter(condition)(job):
            run(job)
            if observe:
                observe(name, job.kernel)
    preconditions.finish()
    return job.kernel
