"""Make the address of each load from global memory seem to differ among work-items.

Mesa's llvmpipe loads from an address that all items share even if none of them gets that far, so it would
crash on an index that a check or a guard has refused. It loads from other addresses for active items only.
"""

from __future__ import annotations

import dataclasses

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.operations import Op, QueryOp
from cl_compiler._ir.types import Operand, Space


def vary_addresses(kernel: nodes.KernelIR) -> None:
    for body in kernel.bodies:
        if any(map(_is_global_load, walk.walk(body))):
            start = Builder()
            # No id has so many bits, which the driver does not know.
            _rewrite(body, start.compute(Op.SHR, start.query(QueryOp.GLOBAL_ID, 0), integer(62)))
            body[:0] = start.body


def _is_global_load(step: nodes.Statement) -> bool:
    return type(step) is nodes.Load and step.memory.space is Space.GLOBAL


def _rewrite(body: nodes.Body, zero: Operand) -> None:
    builder = Builder()
    for step in builder.rewriting(body):
        if isinstance(step, nodes.Load) and _is_global_load(step):
            builder.emit(dataclasses.replace(step, index=builder.compute(Op.ADD, step.index, zero)))
            continue
        for inner in walk.bodies(step):
            _rewrite(inner, zero)
        builder.emit(step)
