"""Keep the elements of short private arrays in 32 bits, as a GPU's registers do.

NVIDIA's driver makes a stray access where an item chooses between two 16-bit elements of such an array.
"""

from __future__ import annotations

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Memory, Space, Type

_LONGEST = 256
"""A longer array stays in memory, where its size counts for every item in flight."""


def widen_private_arrays(kernel: nodes.KernelIR) -> None:
    indexed: dict[Memory, None] = {}
    mixed: set[Memory] = set()
    for step in walk.walk([step for body in kernel.bodies for step in body]):
        if isinstance(step, nodes.Load | nodes.Store) and step.memory.space is Space.PRIVATE:
            moved = step.results if isinstance(step, nodes.Load) else step.values
            if [value.type for value in moved] != [step.memory.element]:
                mixed.add(step.memory)
            if type(step.index) is not Constant:
                indexed[step.memory] = None
    wide = {
        memory: Memory(Space.PRIVATE, Type.I32, memory.name, memory.length)
        for memory in indexed
        if memory.element.bits < 32 and memory not in mixed and (memory.length or 0) <= _LONGEST
    }
    for body in kernel.bodies if wide else ():
        _rewrite(body, wide)


def _rewrite(body: nodes.Body, wide: dict[Memory, Memory]) -> None:
    builder = Builder()
    for step in builder.rewriting(body):
        if type(step) is nodes.Load and step.memory in wide:
            held = builder.load(wide[step.memory], step.index)
            builder.emit(nodes.Compute(step.position, step.results[0], Op.CONVERT, (held,)))
        elif type(step) is nodes.Store and step.memory in wide:
            widened = builder.compute(Op.CONVERT, *step.values, type=Type.I32)
            builder.store(wide[step.memory], step.index, widened)
        else:
            for inner in walk.bodies(step):
                _rewrite(inner, wide)
            builder.emit(step)
