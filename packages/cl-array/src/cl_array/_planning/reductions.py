"""Planning a reduction: its passes, and the kernel and launch size of each."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import cl_core as cl
from cl_array._base import tuning
from cl_array._base.language import compiler
from cl_array._base.layout import Ints, dense_strides, pieces, reduced_shape
from cl_array._base.tuning import BATCH, SHORT_LINE, SMALLEST_GROUP, STRIP, THIN, is_cpu
from cl_array._planning.arrangement import Arrangement, Axis, arrange, axes_of, collapse, iteration, volume
from cl_array._planning.expression import (
    FusedExpression,
    OperandLayouts,
    Outline,
    calls_functions,
    cost_of,
    needs_own_vectors,
)
from cl_array._planning.reducers import Reducer
from cl_array._planning.reduction_kernels import ReductionStage, column_kernel, line_kernel
from cl_array._planning.strip_kernels import column_strip_kernel, line_strip_kernel
from cl_core.extend import quirks


class ReductionPass(NamedTuple):
    """One launch."""

    kernel: Any
    arrangement: Arrangement
    extents: Ints
    """The kernel's first arguments."""
    global_size: Ints
    local_size: Ints | None
    written: tuple[int, int, int]
    """The output's shape, of which the middle axis is still to be reduced."""


class PassWork(NamedTuple):
    """What a pass has to do. The axes are collapsed, and the kept ones are in the output's order."""

    steps: tuple[Any, ...]
    results: Ints
    layouts: OperandLayouts
    kept: list[Axis]
    reduced: list[Axis]
    reducer: Reducer
    is_first: bool
    device: cl.Device
    group: int
    """The most work-items in a group."""

    @property
    def size(self) -> int:
        """The number of elements."""
        return volume(self.kept) * volume(self.reduced)

    def stage(self, arrangement: Arrangement, is_last: bool) -> ReductionStage:
        """The cache key of the kernel. Batches unroll the expression, which pays only for large work."""
        expression = FusedExpression(self.steps, self.results, arrangement.patterns, arrangement.ranks)
        batch = 0
        if self.size >= tuning.REDUCTION_BATCH_FROM and not self.reducer.ordered:
            is_slow = is_cpu(self.device) and (calls_functions(self.steps) or needs_own_vectors(expression))
            is_light = cost_of(self.steps) <= tuning.BATCH_COST and not is_slow
            batch = min(BATCH, volume(self.reduced)) if is_light else 1
        return ReductionStage(expression, self.reducer, self.is_first, is_last, batch)

    def gpu_chunk(self, length: int, items: int) -> int:
        """The chunk length that fills a GPU, if each chunk of a line takes `items` work-items."""
        return pieces(length, pieces(tuning.GPU_ITEMS_PER_UNIT * self.device.compute_units, items))

    def cpu_chunks(self, independent: int) -> int:
        """Into how many chunks to cut each of some independent tasks, so that every core has work."""
        cores = self.device.compute_units
        if independent >= cores or self.size < tuning.CPU_SECOND_PASS_FROM:
            return 1
        return max(min(4 * cores, self.size // tuning.CPU_SHARE) // independent, 2)


def _by_columns(work: PassWork) -> ReductionPass:
    slabs, columns = work.kept[:-1], work.kept[-1:]
    length, outputs, device = volume(work.reduced), volume(work.kept), work.device
    arrangement = arrange(work.layouts, [slabs, work.reduced, columns])
    count, width = volume(slabs), volume(columns)
    is_across = width >= THIN and columns[0].pitch <= min([axis.pitch for axis in work.reduced], default=0)
    # Intel's vectors across work-items beat a strip as narrow as 16 columns.
    is_across &= width >= SHORT_LINE or quirks(device).driver != "intel-cpu"
    if is_cpu(device) and is_across and not work.reducer.ordered:
        strips = max(pieces(width, STRIP), min(device.compute_units // count, width // 256))
        strip = pieces(width, strips * THIN) * THIN
        chunk = length if length <= tuning.SHORT_SUM else pieces(length, work.cpu_chunks(count * strips))
        chunks = pieces(length, chunk)
        kernel = column_strip_kernel(work.stage(arrangement, chunks == 1))
        sizes = (chunks, count, pieces(width, strip))
        extents = (length, chunk, width, strip)
        return ReductionPass(kernel, arrangement, extents, sizes, (1, 1, 1), (1, chunks, outputs))

    if length <= SHORT_LINE or (is_cpu(device) and work.size <= tuning.CPU_SHARE):
        chunk = length
    elif is_cpu(device):
        chunk = max(tuning.CPU_ROWS, tuning.CPU_CACHE_BYTES // max(work.reduced[-1].pitch, 8))
    else:
        chunk = max(SHORT_LINE, work.gpu_chunk(length, outputs))
    chunks = pieces(length, chunk)
    kernel = column_kernel(work.stage(arrangement, chunks == 1))
    sizes = (chunks, count, width)
    return ReductionPass(kernel, arrangement, (length, chunk), sizes, None, (1, chunks, outputs))


def _power_of_two(limit: int) -> int:
    return 1 << max(limit, 1).bit_length() - 1


def _by_lines(
    work: PassWork, kept: list[Axis], others: list[Axis], line: list[Axis], width: int
) -> ReductionPass:
    """`others` are reduced axes that are left to the next pass."""
    length, count, device = volume(line), volume(kept) * volume(others), work.device
    arrangement = arrange(work.layouts, [kept + others, line])
    if is_cpu(device):
        lanes = width * _power_of_two(max(32 // width, 8))
        lines = max(min(tuning.CPU_SHARE // length, count // device.compute_units), 1)
        chunk = pieces(length, work.cpu_chunks(count))
    else:
        wanted = (
            work.group if length >= 8192 or (count < 1024 and length > 256) else 32 if length > 256 else 8
        )
        lanes = width * _power_of_two(min(wanted, length // BATCH) // width)
        lines = work.group // lanes
        chunk = max(work.gpu_chunk(length, count * lanes), SHORT_LINE * lanes)
    chunk = pieces(chunk, BATCH * lanes) * BATCH * lanes
    chunks = pieces(length, chunk)
    written = (volume(kept), volume(others) * chunks, width)
    stage = work.stage(arrangement, written[1] == 1)
    if is_cpu(device):
        extents = (length, chunk, count, lines, lanes)
        sizes: Ints = (chunks, pieces(count, lines))
        return ReductionPass(line_strip_kernel(stage, width), arrangement, extents, sizes, (1, 1), written)
    sizes = (chunks, pieces(count, lines) * lines, lanes)
    kernel = line_kernel(stage, lines, lanes, width)
    return ReductionPass(kernel, arrangement, (length, chunk, count), sizes, (1, lines, lanes), written)


def kept_order(axes: list[Axis], over: Ints) -> list[int]:
    """The axes that a reduction keeps, in the memory order of its result."""
    order = [number for number in range(len(axes)) if number not in over and axes[number].extent > 1]
    by_pitch = sorted(order, key=lambda number: -axes[number].pitch)
    # Broadcast strides do not show a memory order. Then reorder only if the last axis is too short.
    is_plain = all(all(axes[number].strides) for number in order)
    if is_plain or axes[order[-1]].extent < THIN <= axes[by_pitch[-1]].extent:
        order = by_pitch
    return [number for number in range(len(axes)) if number not in over and number not in order] + order


def next_pass(work: PassWork) -> ReductionPass:
    """The pass whose reads suit the operands' memory order best."""
    kept, reduced = work.kept, work.reduced
    # On a GPU, neighbouring work-items should not read more than a memory transaction apart.
    short = SHORT_LINE if is_cpu(work.device) or work.size < tuning.REDUCTION_BATCH_FROM else THIN - 1
    if work.reducer.ordered or volume(reduced) <= short or work.group < SMALLEST_GROUP:
        return _by_columns(work)
    if kept and kept[-1].pitch <= reduced[-1].pitch:
        if kept[-1].extent >= THIN:
            return _by_columns(work)
        if len(reduced) == 1 and len(joined := collapse([*reduced, kept[-1]])) == 1:
            return _by_lines(work, kept[:-1], [], joined, kept[-1].extent)
    # Splitting an index takes divisions, so a pass reduces one axis if that is long enough.
    line = reduced[-1] if reduced[-1].extent > SHORT_LINE else max(reduced, key=lambda axis: axis.extent)
    if work.reducer.follow or line.extent <= SHORT_LINE:
        return _by_lines(work, kept, [], reduced, 1)
    return _by_lines(work, kept, [axis for axis in reduced if axis is not line], [line], 1)


@functools.lru_cache(4096)
def plan_reduction(
    outline: Outline, shape: Ints, over: Ints, keepdims: bool, reducer: Reducer, device: cl.Device, group: int
) -> tuple[list[tuple[Callable[..., Any], ReductionPass]], Ints, Ints]:
    """The passes, and the shape and strides of the result, which keeps its input's memory order."""
    steps, results, layouts, axes = iteration(outline, shape)
    order = kept_order(axes, over)
    reduced = [axes[number] for number in sorted(over)]
    if not (reducer.ordered or reducer.follow):
        reduced.sort(key=lambda axis: -axis.pitch)
    kept = collapse([axes[number] for number in order])
    work = PassWork(steps, results, layouts, kept, collapse(reduced), reducer, True, device, group)
    passes = [next_pass(work)]

    parts = tuple(range(len(reducer.start)))
    while (written := passes[-1].written)[1] > 1:
        states = tuple((written, dense_strides(written, part.itemsize)) for part in reducer.start)
        outer, middle, inner = axes_of(states, written)
        kept = collapse([outer, inner])
        work = PassWork((None,) * len(parts), parts, states, kept, [middle], reducer, False, device, group)
        passes.append(next_pass(work))

    itemsize = reducer.dtype.itemsize
    strides = dict(zip(order, dense_strides(tuple(shape[number] for number in order), itemsize), strict=True))
    sites = [(compiler.launch_site(each.kernel, each.global_size, each.local_size), each) for each in passes]
    shown = [number for number in range(len(shape)) if keepdims or number not in over]
    shown_strides = tuple(strides.get(number, itemsize) for number in shown)
    return sites, reduced_shape(shape, over, keepdims), shown_strides
