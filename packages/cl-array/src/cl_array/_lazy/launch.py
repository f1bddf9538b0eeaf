"""Choosing and launching the element-wise kernel for a program and the geometry of its views."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from cl_array._base import tuning
from cl_array._base.language import HAS_COMPILER
from cl_array._base.layout import broadcast_strides, is_contiguous, restrided
from cl_array._base.tuning import is_cpu
from cl_array._lazy.graph import Node, copied
from cl_array._lazy.tracing import bind, trace
from cl_array._planning.elementwise import plan_elementwise
from cl_array._planning.operations import Operation
from cl_core import extend


def _copy(source: Node, target: Node) -> bool:
    """Copy without compiling anything, unless a kernel made for the layout would be much faster."""
    origin, destination = source.view, target.view
    assert origin is not None and destination is not None
    if origin.shape != destination.shape:
        origin = restrided(origin, destination.shape, broadcast_strides(origin, destination.shape))
    if HAS_COMPILER and target.size >= tuning.COPY_KERNEL_FROM and target.dtype.names is None:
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
    if (
        target.size >= (tuning.CPU_FILL_KERNEL_FROM if is_cpu(target.device) else 4 * tuning.GPU_TUNED_FROM)
        and HAS_COMPILER
        and dtype.names is None
        and view.allocation.access != "r"
    ):
        element = np.zeros((), dtype)
        element[()] = value
        compute((Node((), 1, dtype, target.device, None, _constant(dtype), (element[()],)),), (target,))
    else:
        extend.fill(view, value)


def compute(roots: Sequence[Node], targets: Sequence[Node]) -> None:
    """Write each root into a stored target of its dtype. The targets have one shape, which is not empty."""
    marks: list[Any] = []
    items: list[Any] = []
    trace(roots, marks, items, {})
    if len(items) == len(roots) == 1 and (source := copied(roots[0])) and _copy(source, targets[0]):
        return
    for target in targets:
        view: Any = target.view
        items.append(target)
        marks.append((view.shape, view.strides))
    launch, arrangement, extents = plan_elementwise(tuple(marks), len(targets), target.device)
    launch(bind(items, arrangement, *extents))
