"""The passes: all that lies between the front end and the writers."""

from __future__ import annotations

import dataclasses

from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.rewrite import is_collective
from cl_compiler._ir.types import Memory, Parameter, Space, Type
from cl_compiler._passes.barriers.convergence import converge
from cl_compiler._passes.barriers.everyone import localise
from cl_compiler._passes.barriers.split_groups import check_sides
from cl_compiler._passes.checks.deferred_failures import defer_failures
from cl_compiler._passes.checks.prove import prove
from cl_compiler._passes.checks.reports import ReportLowering
from cl_compiler._passes.drivers.id_comparisons import protect_guards
from cl_compiler._passes.drivers.loop_fences import fence_loops
from cl_compiler._passes.drivers.private_accesses import protect_accesses
from cl_compiler._passes.drivers.private_widths import widen_private_arrays
from cl_compiler._passes.drivers.sum_order import keep_order
from cl_compiler._passes.drivers.unwritten_locals import clear_unwritten
from cl_compiler._passes.simplify.prune import prune
from cl_compiler._passes.simplify.simplifier import simplify
from cl_compiler._passes.tuning import Tuning, choose_lanes, tuning_for
from cl_compiler._typing.draft import Site
from cl_core import Device
from cl_core.extend import quirks


def lower(
    kernel: nodes.KernelIR,
    device: Device,
    preconditions: Preconditions | None = None,
    sites: list[Site] | None = None,
) -> nodes.KernelIR:
    """Give a kernel with no checked statement and no floor division. The argument is used up.

    The result is right only for launches that meet what this adds to `preconditions`. The sites of
    the checks that it adds go to the end of `sites`.
    """
    preconditions, tuning = preconditions or Preconditions(None), tuning_for(device, kernel)
    log = nodes.Log(
        Memory(Space.GLOBAL, Type.U32, "log"), Parameter(Type.U32, "serial"), Parameter(Type.U32, "reporter")
    )
    stopping: set[nodes.Function] = set()
    for function in kernel.functions:
        function.body = _pruned(prove(function.body, 0, preconditions, tuning))
        ReportLowering(log, kernel.rank, stopping).lower_helper(function)

    body = kernel.body
    collective = is_collective(body)
    if collective:
        localise(body)
        body = _pruned(simplify(body, True))
        check_sides(body, [] if sites is None else sites)
    reporter = ReportLowering(log, kernel.rank, stopping)
    body = _pruned(prove(body, kernel.rank, preconditions, tuning))
    collective |= clear_unwritten(body, kernel.functions)
    if tuning.defers_failures:
        defer_failures(body)
    lanes = choose_lanes(body) if tuning.sets_lanes and not collective else None
    body = reporter.expand(body)
    if collective:
        body = converge(body, reporter.end, reporter.notes, device)
    reporter.finish(body)
    if collective:
        body = _pruned(simplify(body, False))
    bodies = [body, *(function.body for function in kernel.functions)]
    for each in bodies:
        _avoid_driver_faults(each, each is body, kernel, device, tuning)
    if quirks(device).misjudges_accesses and protect_accesses(bodies):
        lanes = 1
    preconditions.finish()

    used = walk.uses(body)
    return dataclasses.replace(
        kernel,
        body=body,
        lanes=lanes,
        buffers=[buffer for buffer in kernel.buffers if buffer in used.memories],
        local_pointers=[pointer for pointer in kernel.local_pointers if pointer in used.memories],
        # NVIDIA's driver cannot build a kernel that has no parameter at all.
        parameters=[parameter for parameter in kernel.parameters if parameter in used.parameters]
        or ([] if used.memories.keys() & set(kernel.buffers) else kernel.parameters[-1:]),
        log=log if log.memory in used.memories else None,
        functions=[function for function in kernel.functions if function in used.functions],
    )


def _avoid_driver_faults(
    body: nodes.Body, is_kernel: bool, kernel: nodes.KernelIR, device: Device, tuning: Tuning
) -> None:
    faults = quirks(device)
    if faults.reorders_sums and not kernel.fast_math:
        keep_order(body, kernel.ordered)
    if faults.bounds_loops_by_ids and is_kernel:
        protect_guards(body)
    if tuning.widens_private:
        widen_private_arrays(body)
    if faults.misjudges_loops:
        fence_loops(body, is_kernel)


def _pruned(body: nodes.Body) -> nodes.Body:
    prune(body)
    return body
