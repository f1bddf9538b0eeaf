"""The passes that every region goes through, in order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import Expr
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.statements import Body, Origin
from cl_array._jit.passes import dependence, fusion, lowering, merging, pruning


class Optimised(NamedTuple):
    """A region as loops over elements, each marked as independent or not."""

    body: Body
    fused: dict[Origin, set[Origin]]


def optimise(
    body: Body, results: Sequence[Expr | View], facts: Facts, on_cpu: bool, fastmath: bool
) -> Optimised:
    """Run the passes."""
    body = pruning.prune(body, results)
    kept = fusion.needed_whole(body) | {each.buffer for each in results if isinstance(each, View)}
    fuser = fusion.Fusion(kept)
    body = lowering.lower(fuser.body(body, facts), by_rows=on_cpu)
    body = dependence.mark(body, facts, fastmath)
    return Optimised(merging.contract(merging.merge(body, facts), kept), fuser.fused)
