"""Clear the local arrays in which a driver could prove that a read finds uninitialised memory.

Its optimiser may give such an element a different value at each use, so an index could pass its bounds check
and then lie outside the array. No driver can prove that if items write the array at varying indices.
"""

from __future__ import annotations

from collections import defaultdict

from cl_compiler._analysis.agreement import Agreement
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.rewrite import is_first_item
from cl_compiler._ir.types import Memory, Operand, Space, zero


def clear_unwritten(kernel: nodes.KernelIR) -> bool:
    """Add the stores and a barrier at the start of a kernel. Return whether any were needed."""
    read: defaultdict[Memory, set[Operand]] = defaultdict(set)
    written: defaultdict[Memory, set[Operand]] = defaultdict(set)
    exempt: set[Memory] = set()
    for step in walk.walk([step for body in kernel.bodies for step in body]):
        if isinstance(step, nodes.Load | nodes.Store) and step.memory.space is Space.LOCAL:
            (read if isinstance(step, nodes.Load) else written)[step.memory].add(step.index)
        elif isinstance(step, nodes.Atomic):
            exempt.add(step.memory)
        elif isinstance(step, nodes.Tensor):
            exempt.update(step.memories)
        elif isinstance(step, nodes.Everyone):  # Group operations write what they read.
            exempt |= walk.uses(step.body).written
    doubtful = [memory for memory in read if memory not in exempt and not read[memory] <= written[memory]]
    if not doubtful:
        return False
    agreement, builder = Agreement(kernel.body), Builder()
    for memory in doubtful:
        if memory.length and agreement.varying.isdisjoint(written[memory]):
            with builder.when(is_first_item(builder)), builder.counting(integer(memory.length)) as index:
                builder.store(memory, index, zero(memory.element))
    if builder.body:
        kernel.body[:0] = [*builder.body, nodes.Barrier(None)]
    return bool(builder.body)
