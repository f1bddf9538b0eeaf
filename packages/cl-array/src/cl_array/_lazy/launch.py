"""Computing nodes into memory, by an element-wise kernel or by the driver's copy or fill."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from cl_array._base.language import HAS_COMPILER
from cl_array._base.layout import Ints, broadcast_strides, is_contiguous, restrided
from cl_array._base.tuning import COPY_KERNEL_FROM, CPU_FILL_KERNEL_FROM, GPU_FILL_KERNEL_FROM, is_cpu
from cl_array._lazy.graph import Node, copied
from cl_array._lazy.tracing import bind, pending_strides, trace
from cl_array._planning.elementwise import plan_elementwise
from cl_array._planning.expression import Operation
from cl_core import extend
from cl_core.extend import Allocation, View


def _copy(source: Node, target: Node) -> bool:
    """Copy with the driver and return True, or return False if a kernel would be much faster."""
    origin, destination = source.view, target.view
    assert origin is not None and destination is not None
    if origin.shape != destination.shape:
        origin = restrided(origin, destination.shape, broadcast_strides(origin, destination.shape))
    if HAS_COMPILER and target.size >= COPY_KERNEL_FROM and target.dtype.names is None:
        is_plain = is_contiguous(origin) and is_contiguous(destination)
        is_open = origin.allocation.access != "w" and destination.allocation.access != "r"
        if is_open and (is_cpu(target.device) or not is_plain):
            return False
    extend.copy(destination, origin)
    return True


@functools.cache
def _constant(dtype: np.dtype[Any]) -> Operation:
    return Operation(dtype.type, (None,), dtype, 0)


def fill(target: Node, value: Any) -> None:
    """Set every element of a stored node to one value, converted as NumPy would."""
    view, dtype = target.view, target.dtype
    assert view is not None
    # Intel's CPU runtime and NVIDIA's driver fill a buffer six to nine times slower than a kernel does.
    is_large = target.size >= (CPU_FILL_KERNEL_FROM if is_cpu(target.device) else GPU_FILL_KERNEL_FROM)
    if is_large and HAS_COMPILER and dtype.names is None and view.allocation.access != "r":
        element = np.zeros((), dtype)
        element[()] = value
        compute((Node((), 1, dtype, target.device, None, _constant(dtype), (element[()],)),), (target,))
    else:
        extend.fill(view, value)


def compute(roots: Sequence[Node], targets: Sequence[Node]) -> None:
    """Write each root into a stored target of its dtype. The targets share one shape, which is not empty."""
    outline, operands = trace(roots)
    if len(operands) == len(roots) == 1 and (source := copied(roots[0])) and _copy(source, targets[0]):
        return
    layouts: Any = ()
    for target in targets:
        view: Any = target.view
        operands.append(target)
        layouts += ((view.shape, view.strides),)
    launch, arrangement, extents, _ = plan_elementwise(outline, target.shape, layouts, target.device)
    launch(bind(operands, arrangement, *extents))


def _new_target(node: Node, strides: Ints) -> Node:
    view = View(Allocation(node.device, node.size * node.dtype.itemsize), 0, node.shape, strides, node.dtype)
    return Node(node.shape, node.size, node.dtype, node.device, view, None, (), 4 + 2 * len(node.shape))


def compute_anew(roots: Sequence[Node]) -> list[Node]:
    """Compute pending nodes of one shape into new memory, and return stored nodes for that memory."""
    first = roots[0]
    if not first.size or copied(first):
        targets = [_new_target(root, pending_strides(root)) for root in roots]
        if first.size:
            compute(roots, targets)
        return targets
    outline, operands = trace(roots)
    # The cached plan knows the memory order, so the graph is walked only once.
    launch, arrangement, extents, strides = plan_elementwise(outline, first.shape, (), first.device)
    targets = list(map(_new_target, roots, strides))
    launch(bind(operands + targets, arrangement, *extents))
    return targets
