"""Running a reduction as one or more passes, each of which leaves fewer states."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._base.dtypes import DType
from cl_array._base.layout import Ints
from cl_array._functions.kernels import trace_for_reading
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, stored
from cl_array._lazy.tracing import bind
from cl_array._planning.reducers import Reducer
from cl_array._planning.reductions import plan_reduction
from cl_core.extend import Allocation, View


def _flat(size: int, dtype: DType, device: cl.Device) -> View:
    return View(Allocation(device, size * dtype.itemsize), 0, (size,), (dtype.itemsize,), dtype)


def run(node: Node, over: Ints, reducer: Reducer, keepdims: bool, extras: Sequence[Any] = ()) -> CLArray:
    """Reduce a value that is not empty over some axes. `extras` are the reducer's further arguments."""
    with schedule.lock:
        (outline, items), device = trace_for_reading(node), node.device
        passes, shape, strides = plan_reduction(outline, node.shape, over, keepdims, reducer, device)
        for launch, (_, arrangement, extents, _, _, (outer, left, inner)) in passes:
            if left > 1:
                outputs = tuple([_flat(outer * left * inner, part.dtype, device) for part in reducer.start])
                launch(bind(items, arrangement, *extents, outputs, extras))
                items = [stored(output) for output in outputs]
            else:
                flat = _flat(outer * inner, reducer.dtype, device)
                launch(bind(items, arrangement, *extents, (flat,), extras))

    result = CLArray(View(flat.allocation, 0, shape, strides, reducer.dtype))
    result._node.arranged = flat
    result._is_scalar = not shape
    return result
