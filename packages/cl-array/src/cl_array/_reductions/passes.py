"""Planning and running a reduction: which kernel each pass takes, and how it cuts up the work."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cl_core as cl
from cl_array._array import CLArray
from cl_array._dtypes import DType
from cl_array._fusion.arrangement import (
    Arrangement,
    Axis,
    Geometry,
    arrange,
    axes_of,
    bind,
    collapse,
    geometry_of,
    volume,
)
from cl_array._fusion.graph import Node, stored
from cl_array._fusion.program import Program, cost_of
from cl_array._fusion.source import trace_for_reading
from cl_array._language import is_cpu
from cl_array._layout import dense_strides, pieces
from cl_array._reductions.kernels import Stage, column_kernel, line_kernel
from cl_array._reductions.reducers import Reducer
from cl_core.extend import Allocation, View

_Ints = tuple[int, ...]

# A line up to this length is one work-item's.
_SHORT = 32
# Fewer columns than this do not fill a vector, or a GPU's memory transaction.
_THIN = 16
_GPU_GROUP = 256
_GPU_ITEMS_PER_UNIT = 8192
_CPU_LANES = 16
# The bytes that a CPU's core may pass over several times, and the rows that it can follow whatever they span.
_CPU_CACHED = 1 << 15
_CPU_ROWS = 16
# Below this many elements a second launch costs more than it saves.
_ONE_PASS = 1 << 15
_BATCH = 4
_BATCH_FROM = 1 << 17
_BATCH_COST = 12


class _Pass(NamedTuple):
    kernel: Callable[..., Any]
    arrangement: Arrangement
    extents: _Ints
    """The kernel's first arguments."""
    global_size: _Ints
    local_size: _Ints | None
    written: tuple[int, int, int]
    """The output's shape, of which the middle axis is still to be reduced."""


class _Work(NamedTuple):
    """What a pass has to do. The axes are collapsed, and the kept ones are in the output's order."""

    steps: tuple[Any, ...]
    results: _Ints
    geometry: Geometry
    kept: list[Axis]
    reduced: list[Axis]
    reducer: Reducer
    is_first: bool
    device: cl.Device

    @property
    def size(self) -> int:
        return volume(self.kept) * volume(self.reduced)

    def stage(self, arrangement: Arrangement, is_last: bool) -> Stage:
        program = Program(self.steps, self.results, arrangement.patterns, arrangement.ranks)
        batched = self.size >= _BATCH_FROM and cost_of(self.steps) <= _BATCH_COST and not self.reducer.ordered
        return Stage(program, self.reducer, self.is_first, is_last, _BATCH if batched else 1)


def _by_columns(work: _Work) -> _Pass:
    slabs, columns = work.kept[:-1], work.kept[-1:]
    length, outputs, device = volume(work.reduced), volume(work.kept), work.device
    if length <= _SHORT or (is_cpu(device) and work.size <= _ONE_PASS):
        chunk = length
    elif is_cpu(device):
        chunk = max(_CPU_ROWS, _CPU_CACHED // max(work.reduced[-1].pitch, 8))
    else:
        chunk = max(_SHORT, pieces(length, pieces(_GPU_ITEMS_PER_UNIT * device.compute_units, outputs)))
    chunks = pieces(length, chunk)
    arrangement = arrange(work.geometry, [slabs, work.reduced, columns])
    kernel = column_kernel(work.stage(arrangement, chunks == 1))
    sizes = (chunks, volume(slabs), volume(columns))
    return _Pass(kernel, arrangement, (length, chunk), sizes, None, (1, chunks, outputs))


def _by_lines(work: _Work, kept: list[Axis], others: list[Axis], line: list[Axis], width: int) -> _Pass:
    """`others` are reduced axes that are left to the next pass."""
    length, count, device = volume(line), volume(kept) * volume(others), work.device
    if is_cpu(device):
        lanes = _CPU_LANES * width
        lines = 1 if count == 1 or length > 1024 else 8
        longest = _ONE_PASS if width == 1 else _ONE_PASS // 8
        chunk = length if work.size <= _ONE_PASS else longest
    else:
        group = min(_GPU_GROUP, device.max_work_group_size)
        lanes = group if length >= 8192 or (count < 1024 and length > 256) else 32 if length > 256 else 8
        lanes = width * max(1 << (lanes // width).bit_length() >> 1, 1)
        lines = max(group // lanes, 1)
        wanted = pieces(_GPU_ITEMS_PER_UNIT * device.compute_units, count * lanes)
        chunk = max(pieces(length, wanted), _SHORT * lanes)
    chunk = pieces(chunk, _BATCH * lanes) * _BATCH * lanes
    chunks = pieces(length, chunk)
    written = (volume(kept), volume(others) * chunks, width)
    arrangement = arrange(work.geometry, [kept + others, line])
    kernel = line_kernel(work.stage(arrangement, written[1] == 1), lines, lanes, width)
    sizes = (chunks, pieces(count, lines) * lines, lanes)
    return _Pass(kernel, arrangement, (length, chunk, count), sizes, (1, lines, lanes), written)


def _next_pass(work: _Work) -> _Pass:
    kept, reduced = work.kept, work.reduced
    if work.reducer.ordered or volume(reduced) <= _SHORT or work.device.max_work_group_size < _GPU_GROUP:
        return _by_columns(work)
    if kept and kept[-1].pitch <= reduced[-1].pitch:
        if kept[-1].extent >= _THIN:
            return _by_columns(work)
        if len(reduced) == 1 and len(joined := collapse([*reduced, kept[-1]])) == 1:
            return _by_lines(work, kept[:-1], [], joined, kept[-1].extent)
    # Splitting an index takes divisions, so a pass reduces one axis if that is long enough.
    line = reduced[-1] if reduced[-1].extent > _SHORT else max(reduced, key=lambda axis: axis.extent)
    if work.reducer.positional or line.extent <= _SHORT:
        return _by_lines(work, kept, [], reduced, 1)
    return _by_lines(work, kept, [axis for axis in reduced if axis is not line], [line], 1)


@functools.lru_cache(4096)
def _plan(
    steps: tuple[Any, ...],
    results: _Ints,
    geometry: Geometry,
    shape: _Ints,
    over: _Ints,
    reducer: Reducer,
    device: cl.Device,
) -> tuple[list[_Pass], _Ints]:
    """The passes, and the strides of the result along every axis. It lies in the order of its input."""
    axes = axes_of(geometry, shape)
    order = [number for number in range(len(shape)) if number not in over]
    # Where an item is broadcast, its strides say little about the order of memory.
    if all(all(axes[number].strides) or shape[number] == 1 for number in order):
        order.sort(key=lambda number: -axes[number].pitch)
    reduced = [axes[number] for number in sorted(over)]
    if not (reducer.ordered or reducer.positional):
        reduced.sort(key=lambda axis: -axis.pitch)
    kept = collapse([axes[number] for number in order])
    passes = [_next_pass(_Work(steps, results, geometry, kept, collapse(reduced), reducer, True, device))]

    parts = tuple(range(len(reducer.start)))
    while (written := passes[-1].written)[1] > 1:
        states = tuple((written, dense_strides(written, part.itemsize)) for part in reducer.start)
        outer, middle, inner = axes_of(states, written)
        kept = collapse([outer, inner])
        passes.append(
            _next_pass(_Work((None,) * len(parts), parts, states, kept, [middle], reducer, False, device))
        )

    itemsize = reducer.dtype.itemsize
    strides = dict(zip(order, dense_strides(tuple(shape[number] for number in order), itemsize), strict=True))
    return passes, tuple(strides.get(number, itemsize) for number in range(len(shape)))


def _flat(size: int, dtype: DType, device: cl.Device) -> View:
    return View(Allocation(device, size * dtype.itemsize), 0, (size,), (dtype.itemsize,), dtype)


def run(node: Node, over: _Ints, reducer: Reducer, keepdims: bool, extras: Sequence[Any] = ()) -> CLArray:
    """Reduce a value that is not empty over some axes. `extras` are the reducer's further arguments."""
    steps, results, items = trace_for_reading((node,))
    device = node.device
    passes, strides = _plan(steps, results, geometry_of(items), node.shape, over, reducer, device)
    for kernel, arrangement, extents, global_size, local_size, (outer, left, inner) in passes:
        arguments = bind(items, arrangement)
        if left > 1:
            outputs = tuple([_flat(outer * left * inner, part.dtype, device) for part in reducer.start])
            kernel(*extents, outputs, extras, *arguments, global_size=global_size, local_size=local_size)
            items = [stored(output) for output in outputs]
        else:
            flat = _flat(outer * inner, reducer.dtype, device)
            kernel(*extents, (flat,), extras, *arguments, global_size=global_size, local_size=local_size)

    if keepdims:
        shape = reduced_shape(node.shape, over, True)
    else:
        shape, strides = reduced_shape(node.shape, over, False), reduced_shape(strides, over, False)
    result = CLArray(View(flat.allocation, 0, shape, strides, reducer.dtype))
    result._node.arranged = flat
    result._is_scalar = not shape
    return result


@functools.lru_cache(1024)
def reduced_shape(shape: _Ints, over: _Ints, keepdims: bool) -> _Ints:
    """A shape after a reduction over some axes."""
    return tuple(1 if axis in over else n for axis, n in enumerate(shape) if keepdims or axis not in over)
