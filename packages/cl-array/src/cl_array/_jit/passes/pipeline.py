"""The passes that every region goes through, in order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cl_core as cl
from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import Expr
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.kinds import atomic_dtypes
from cl_array._jit.ir.statements import Body, Origin
from cl_array._jit.passes import fusion, lowering, merging, pruning
from cl_array._jit.passes.assuming import assume_checks
from cl_array._jit.passes.forms import recurrences, reshaping, sweeps
from cl_array._jit.passes.parallelising import Parallelising


class Optimised(NamedTuple):
    """A region as loops over elements, each marked as independent or not."""

    body: Body
    fused: dict[Origin, set[Origin]]


def optimise(
    body: Body, results: Sequence[Expr | View], facts: Facts, device: cl.Device, fastmath: bool
) -> Optimised:
    """Run the passes."""
    on_cpu = device.type == "cpu"
    body = pruning.prune(body if on_cpu else assume_checks(body, facts, keeps_facts=True), results)
    kept = fusion.needed_whole(body) | {each.buffer for each in results if isinstance(each, View)}
    fuser = fusion.Fusion(kept, fusion.CPU_STORAGE if on_cpu else fusion.GPU_STORAGE)
    body = lowering.lower(fuser.body(body, facts), by_rows=on_cpu)
    body = reshaping.in_memory_order(Parallelising(fastmath, atomic_dtypes(device)).body(body, facts))
    if not on_cpu:
        body = reshaping.parallel_outside(body, facts)
    else:
        body = sweeps.in_one_pass(recurrences.along_rows(body, facts), facts, device.compute_units)
    body = merging.contract(merging.merge(body, facts, on_cpu), kept)
    return Optimised(body if on_cpu else assume_checks(body, facts, keeps_facts=False), fuser.fused)
