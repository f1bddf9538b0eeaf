"""Computing nodes into memory, by an element-wise kernel or by the driver's copy or fill."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._base.dtypes import NUMBER_DTYPES, fitted
from cl_array._base.language import HAS_COMPILER
from cl_array._base.layout import Ints, broadcast_strides, is_contiguous, restrided
from cl_array._base.tuning import COPY_KERNEL_FROM, CPU_FILL_KERNEL_FROM, GPU_FILL_KERNEL_FROM, is_cpu
from cl_array._lazy.graph import Node, copied
from cl_array._lazy.tracers import Trace
from cl_array._lazy.tracing import pending_strides, trace, trace_all
from cl_array._planning.elementwise import plan_anew, plan_elementwise
from cl_array._planning.expression import Operation, Outline, mark_of
from cl_array._planning.results import result_strides
from cl_core import extend
from cl_core.extend import Allocation, View


@functools.cache
def _is_computable(dtype: np.dtype[Any], device: cl.Device) -> bool:
    return HAS_COMPILER and dtype in NUMBER_DTYPES and fitted(dtype, device) == dtype


def _suits_a_kernel(target: View) -> bool:
    return target.allocation.access != "r" and _is_computable(target.dtype, target.allocation.device)


def _copy(origin: View, destination: View, size: int) -> bool:
    """Copy with the driver and return True, or return False if a kernel would be faster."""
    is_plain = origin.shape == destination.shape and is_contiguous(origin) and is_contiguous(destination)
    is_slow = not is_plain or (size >= COPY_KERNEL_FROM and is_cpu(origin.allocation.device))
    if is_slow and origin.allocation.access != "w" and _suits_a_kernel(destination):
        return False
    if origin.shape != destination.shape:
        origin = restrided(origin, destination.shape, broadcast_strides(origin, destination.shape))
    extend.copy(destination, origin)
    return True


@functools.cache
def _constant(dtype: np.dtype[Any]) -> tuple[Operation, None]:
    """The outline of a number."""
    return Operation(dtype.type, (None,), dtype, 0), None


def fill(view: View, size: int, value: Any) -> None:
    """Set all `size` elements of a view to one value, converted as NumPy would."""
    dtype, device = view.dtype, view.allocation.device
    # Intel's CPU runtime and NVIDIA's driver fill a buffer six to nine times slower than a kernel does.
    is_large = size >= (CPU_FILL_KERNEL_FROM if is_cpu(device) else GPU_FILL_KERNEL_FROM)
    if not ((is_large or not is_contiguous(view)) and view.writable and _suits_a_kernel(view)):
        extend.fill(view, value)
        return
    element = np.empty((), dtype)
    element[()] = value
    marks = (mark_of(view.shape, view.strides),)
    launch, shape = plan_elementwise(_constant(dtype), marks, view.shape, dtype, device)
    launch((element[()], view), shape)


def compute(root: Node, target: Node, traced: Trace | None = None) -> None:
    """Write a node into a stored target of its dtype that is not empty. `traced` is used up."""
    traced = traced or trace(root)
    outline, operands = traced[0], traced[1]
    view: Any = target.view
    if len(operands) == 1 and copied(root) and _copy(operands[0], view, target.size):
        return
    shape = view.shape
    operands.append(view)
    mark = mark_of(shape, view.strides) if 1 in shape else view.strides
    launch, shape = plan_elementwise(outline, (mark,), shape, view.dtype, target.device)
    launch(operands, shape)


def _new_view(node: Node, strides: Ints) -> View:
    return View(Allocation(node.device, node.size * node.dtype.itemsize), 0, node.shape, strides, node.dtype)


def compute_anew(roots: Sequence[Node], traced: Trace | None = None) -> list[View]:
    """Compute pending nodes of one shape into new memory, and return its views. `traced` is used up."""
    first = roots[0]
    if not first.size:
        return [_new_view(root, pending_strides(root)) for root in roots]
    traced = traced or trace_all(roots)
    outline, operands = traced[0], traced[1]
    if len(operands) == len(roots) == 1 and copied(first):
        view = _new_view(first, result_strides(outline, first.shape)[0])
        if not _copy(operands[0], view, first.size):
            launch, shape, _ = plan_anew(outline, (), first.shape, first.dtype, first.device)
            launch((operands[0], view), shape)
        return [view]
    launch, shape, strides = plan_anew(outline, (), first.shape, first.dtype, first.device)
    views = list(map(_new_view, roots, strides))
    launch(operands + views, shape)
    return views


def prepare_beside(
    outline: Outline, operands: list[Any], target: Node, others: Sequence[Node]
) -> tuple[Callable[[], Any], list[View]]:
    """The launch that writes an outline's results to a target and to new memory for some nodes, and that."""
    view: Any = target.view
    marks = (mark_of(view.shape, view.strides),)
    launch, shape, strides = plan_anew(outline, marks, view.shape, view.dtype, target.device)
    views = list(map(_new_view, others, strides))
    return functools.partial(launch, [*operands, view, *views], shape), views
