"""Running a reduction as one or more passes, each of which leaves fewer states."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cl_core as cl
from cl_array._array import CLArray
from cl_array._dtypes import DType
from cl_array._fusion import schedule
from cl_array._fusion.arrangement import axes_of, bind, collapse
from cl_array._fusion.graph import Node, stored
from cl_array._fusion.source import trace_for_reading
from cl_array._fusion.tracing import Outline, spelled_out
from cl_array._language import compiler
from cl_array._layout import dense_strides
from cl_array._reductions.planning import Pass, Work, kept_order, next_pass
from cl_array._reductions.reducers import Reducer
from cl_core.extend import Allocation, View

_Ints = tuple[int, ...]


class _Launch(NamedTuple):
    launch: Callable[[tuple[Any, ...]], Any]
    plan: Pass


@functools.lru_cache(4096)
def _plan(
    outline: Outline, shape: _Ints, over: _Ints, keepdims: bool, reducer: Reducer, device: cl.Device
) -> tuple[list[_Launch], _Ints, _Ints]:
    """The passes, and the shape and strides of the result, which lies in the order of its input."""
    steps, results, geometry = spelled_out(outline)
    axes = axes_of(geometry, shape)
    order = kept_order(axes, over)
    reduced = [axes[number] for number in sorted(over)]
    if not (reducer.ordered or reducer.follow):
        reduced.sort(key=lambda axis: -axis.pitch)
    kept = collapse([axes[number] for number in order])
    passes = [next_pass(Work(steps, results, geometry, kept, collapse(reduced), reducer, True, device))]

    parts = tuple(range(len(reducer.start)))
    while (written := passes[-1].written)[1] > 1:
        states = tuple((written, dense_strides(written, part.itemsize)) for part in reducer.start)
        outer, middle, inner = axes_of(states, written)
        kept = collapse([outer, inner])
        passes.append(
            next_pass(Work((None,) * len(parts), parts, states, kept, [middle], reducer, False, device))
        )

    itemsize = reducer.dtype.itemsize
    strides = dict(zip(order, dense_strides(tuple(shape[number] for number in order), itemsize), strict=True))
    launches = [
        _Launch(compiler.launch_site(each.kernel, each.global_size, each.local_size), each) for each in passes
    ]
    shown = [number for number in range(len(shape)) if keepdims or number not in over]
    return (
        launches,
        reduced_shape(shape, over, keepdims),
        tuple(strides.get(number, itemsize) for number in shown),
    )


def _flat(size: int, dtype: DType, device: cl.Device) -> View:
    return View(Allocation(device, size * dtype.itemsize), 0, (size,), (dtype.itemsize,), dtype)


def run(node: Node, over: _Ints, reducer: Reducer, keepdims: bool, extras: Sequence[Any] = ()) -> CLArray:
    """Reduce a value that is not empty over some axes. `extras` are the reducer's further arguments."""
    with schedule.lock:
        (outline, items), device = trace_for_reading(node), node.device
        passes, shape, strides = _plan(outline, node.shape, over, keepdims, reducer, device)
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


def reduced_shape(shape: _Ints, over: _Ints, keepdims: bool) -> _Ints:
    """A shape after a reduction over some axes."""
    return tuple(1 if axis in over else n for axis, n in enumerate(shape) if keepdims or axis not in over)
