"""Planning a reduction: its passes, and the kernel and launch size of each.

The order in which elements are combined is chosen for a contiguous array of the input's shape and memory
order. So a float sum has the same bits whether its input is pending, a slice or a copy.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cl_core as cl
from cl_array._base import tuning
from cl_array._base.dtypes import DType
from cl_array._base.language import compiler
from cl_array._base.layout import Ints, dense_strides, pieces, reduced_shape
from cl_array._base.order import strides_in
from cl_array._base.tuning import BATCH, SHORT_LINE, SMALLEST_GROUP, STRIP, THIN, is_cpu
from cl_array._planning.arrangement import (
    Arrangement,
    Axis,
    arrange,
    axes_of,
    collapse,
    counted,
    largest_of,
    volume,
)
from cl_array._planning.expression import (
    FusedExpression,
    OperandLayouts,
    Outline,
    calls_functions,
    cost_of,
    mark_of,
    needs_own_vectors,
    parse_outline,
)
from cl_array._planning.reducers import Reducer
from cl_array._planning.reduction_kernels import ReductionStage, column_kernel, line_kernel
from cl_array._planning.results import result_order
from cl_array._planning.shapes import class_of
from cl_array._planning.strip_kernels import column_strip_kernel, line_strip_kernel
from cl_core.extend import quirks


class ReductionPass(NamedTuple):
    """One launch, for a class of shapes."""

    launch: Callable[[Sequence[Any], Ints], Any]
    """Takes the inputs, the outputs and the reduction's extra arguments in one list, and the shape."""
    room: int
    """The elements of each output of states, or 0 for the last pass, which writes the result."""
    written: tuple[Any, ...]
    """The counts of the states: before, along and after the axis still to be reduced. Two count that axis."""
    pitch: int
    """The distance in elements along that axis."""


class PassWork(NamedTuple):
    """What a pass has to do."""

    steps: tuple[Any, ...]
    results: Ints
    layouts: OperandLayouts
    axes: list[Axis]
    """Each axis of the shape, with the strides of the operands."""
    kept: list[Axis]
    """These and the reduced axes are the contiguous array's, collapsed and in its memory order."""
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

    def in_operands(self, axes: Sequence[Axis]) -> list[Axis]:
        """The operands' axes for some of the contiguous array's. Fewer of them may merge."""
        return collapse([self.axes[source] for axis in axes for source in axis.sources])

    def arranged(self, groups: Sequence[Sequence[Axis]]) -> Arrangement:
        """The arrangement in which each group of the operands' axes is one index."""
        return arrange(self.layouts, groups, len(self.axes))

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

    def site(
        self, kernel: Any, first: tuple[Any, ...], arrangement: Arrangement, room: int, *sizes: Any
    ) -> Callable[[Sequence[Any], Ints], Any]:
        """The launch of a kernel that takes `first` arguments, its outputs, the extras and the inputs."""
        length = compiler.Count(times=room) if room else counted(self.kept)
        dtypes = [part.dtype for part in self.reducer.start] if room else [self.reducer.dtype]
        numbered = enumerate(dtypes, len(self.layouts))
        outputs = tuple(
            compiler.Restrided(number, (length,), (dtype.itemsize,)) for number, dtype in numbered
        )
        template = (*first, outputs, compiler.Operand(len(self.layouts) + len(dtypes)), *arrangement.template)
        return compiler.TemplateSite(kernel, template, largest_of(self.axes), *sizes).launch


def _suits_strips(work: PassWork, columns: list[Axis]) -> bool:
    """Whether a CPU should walk down neighbouring columns together."""
    # Intel's vectors across work-items beat a strip as narrow as 16 columns.
    narrowest = SHORT_LINE if quirks(work.device).driver == "intel-cpu" else THIN
    if not is_cpu(work.device) or work.reducer.ordered or volume(columns) < narrowest:
        return False
    return work.kept[-1].pitch <= min([axis.pitch for axis in work.reduced], default=0)


def _strips(work: PassWork, kept: list[Axis]) -> int:
    width = kept[-1].extent
    return max(pieces(width, STRIP), min(work.device.compute_units // volume(kept[:-1]), width // 256))


def _column_chunk(work: PassWork) -> int:
    length, device = volume(work.reduced), work.device
    if _suits_strips(work, work.kept[-1:]):
        tasks = volume(work.kept[:-1]) * _strips(work, work.kept)
        return length if length <= tuning.SHORT_SUM else pieces(length, work.cpu_chunks(tasks))
    if length <= SHORT_LINE or (is_cpu(device) and work.size <= tuning.CPU_SHARE):
        return length
    if is_cpu(device):
        return max(tuning.CPU_ROWS, tuning.CPU_CACHE_BYTES // max(work.reduced[-1].pitch, 8))
    if length <= tuning.GPU_ONE_PASS and work.size < tuning.GPU_TUNED_FROM:
        return length
    return max(SHORT_LINE, work.gpu_chunk(length, volume(work.kept)))


def _by_columns(work: PassWork) -> ReductionPass:
    kept, reduced, chunk = work.in_operands(work.kept), work.in_operands(work.reduced), _column_chunk(work)
    slabs, columns = kept[:-1], kept[-1:]
    arrangement = work.arranged([slabs, reduced, columns])
    chunks, pitch = pieces(volume(reduced), chunk), volume(kept)
    room, stage = chunks * pitch if chunks > 1 else 0, work.stage(arrangement, chunks == 1)
    first, sizes = (counted(reduced), chunk, pitch), (counted(reduced, chunk), counted(slabs))
    if _suits_strips(work, columns):
        strip = pieces(volume(columns), _strips(work, kept) * THIN) * THIN
        kernel, extents = column_strip_kernel(stage), (*first, counted(columns), strip)
        launch = work.site(kernel, extents, arrangement, room, (*sizes, counted(columns, strip)), (1, 1, 1))
    else:
        launch = work.site(column_kernel(stage), first, arrangement, room, (*sizes, counted(columns)))
    return ReductionPass(launch, room, (counted([]), counted([]), sizes[0], counted(kept)), pitch)


def _power_of_two(limit: int) -> int:
    return 1 << max(limit, 1).bit_length() - 1


def _by_lines(
    work: PassWork, kept: list[Axis], others: list[Axis], line: list[Axis], width: int
) -> ReductionPass:
    """`others` are reduced axes that are left to the next pass."""
    length, count, device = volume(line), volume(kept) * volume(others), work.device
    if is_cpu(device):
        lanes = width * _power_of_two(max(32 // width, 8))
        chunk = pieces(length, work.cpu_chunks(count))
    else:
        is_wide = length >= 8192 or (count < 1024 and length > 256) or count == 1
        lanes = width * _power_of_two((work.group if is_wide else 32 if length > 256 else 8) // width)
        chunk = max(work.gpu_chunk(length, count * lanes), SHORT_LINE * lanes)
        if length <= tuning.GPU_ONE_PASS // 2 * lanes and work.size < tuning.GPU_TUNED_FROM:
            chunk = length
    chunk = pieces(chunk, BATCH * lanes) * BATCH * lanes
    if is_cpu(device) and width > 1 and len(work.in_operands(line)) > 1:
        # The operands do not interleave the columns. Each becomes a line, with its share of the lanes.
        kept, line, lanes, chunk, width = work.kept, work.reduced, lanes // width, chunk // width, 1
    outer, inner = work.in_operands(kept + others), work.in_operands(line)
    left = volume(others) * pieces(volume(line), chunk)
    room = volume(kept) * left * width if left > 1 else 0
    first, chunks = (counted(line), chunk, counted(outer)), counted(line, chunk)
    if is_cpu(device):
        is_in_runs = len(inner) > 1 and (
            inner[-1].extent >= THIN or cost_of(work.steps) <= tuning.FREE_ARITHMETIC
        )
        arrangement = work.arranged([outer, inner[:-1], inner[-1:]] if is_in_runs else [outer, inner])
        lines = max(min(tuning.CPU_SHARE // volume(line), volume(outer) // device.compute_units), 1)
        kernel = line_strip_kernel(work.stage(arrangement, not room), width)
        extents = (*first, lines, lanes, counted(inner[-1:]))
        launch = work.site(kernel, extents, arrangement, room, (chunks, counted(outer, lines)), (1, 1))
    else:
        arrangement, lines = work.arranged([outer, inner]), work.group // lanes
        kernel = line_kernel(work.stage(arrangement, not room), lines, lanes, width)
        sizes = (chunks, counted(outer, lines, lines), counted([], 1, lanes))
        launch = work.site(kernel, first, arrangement, room, sizes, (1, lines, lanes))
    return ReductionPass(launch, room, (counted(kept), counted(others), chunks, counted([], 1, width)), width)


def _best_pass(work: PassWork) -> ReductionPass:
    """The pass whose reads suit the memory order best."""
    kept, reduced, on_cpu = work.kept, work.reduced, is_cpu(work.device)
    # On a GPU, neighbouring work-items should not read more than a memory transaction apart.
    short = SHORT_LINE if on_cpu or work.size < tuning.REDUCTION_BATCH_FROM else THIN - 1
    if len(work.axes) == 1:
        short = 1  # Vectors of all lengths share a kernel.
    is_in_order = work.reducer.ordered or (on_cpu and not work.is_first)
    if is_in_order or volume(reduced) <= short or work.group < SMALLEST_GROUP:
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
def _plan_pass(
    outline: Outline,
    shape: Ints,
    dtype: DType | None,
    over: Ints,
    reducer: Reducer,
    device: cl.Device,
    group: int,
) -> tuple[ReductionPass, Ints]:
    """A class's pass, and the axes that it keeps, in memory order. An input of states has no `dtype`."""
    is_first = dtype is not None
    steps, results, layouts = parse_outline(outline, shape)
    order = result_order(outline, shape) if is_first else None
    strides = strides_in(order, shape, reducer.dtype.itemsize)
    dense = [Axis(shape[axis], (strides[axis],), (axis,)) for axis in order or range(len(shape))]
    kept = [axis for axis in dense if axis.sources[0] not in over]
    reduced = [axis for axis in dense if axis.sources[0] in over]
    if reducer.ordered or reducer.follow:
        reduced.sort(key=lambda axis: axis.sources)
    axes = axes_of(layouts, shape)
    work = PassWork(
        steps, results, layouts, axes, collapse(kept), collapse(reduced), reducer, is_first, device, group
    )
    return _best_pass(work), tuple(axis.sources[0] for axis in kept)


class ReductionPlan(NamedTuple):
    passes: list[tuple[Callable[[Sequence[Any], Ints], Any], Ints, int]]
    """The `launch` of each pass, the shape to give it, and its `room`."""
    shape: Ints
    strides: Ints
    """Those of the result, which keeps its input's memory order."""


@functools.lru_cache(4096)
def plan_reduction(
    outline: Outline,
    shape: Ints,
    dtype: DType,
    over: Ints,
    keepdims: bool,
    reducer: Reducer,
    device: cl.Device,
    group: int,
) -> ReductionPlan:
    """The launches that reduce an expression of some shape and dtype over some axes."""
    outline, largest, real = class_of(outline, shape)
    last, order = _plan_pass(outline, largest, dtype, over, reducer, device, group)
    passes = [(last.launch, shape + real, last.room)]
    while last.room:
        outer, others, chunks, inner = [count.of(passes[-1][1]) for count in last.written]
        written, steps = (outer, others * chunks, inner), (others * chunks * last.pitch, last.pitch, 1)
        states = tuple(
            [mark_of(written, tuple([step * part.itemsize for step in steps])) for part in reducer.start]
        )
        states, largest, real = class_of(states, written)
        last, _ = _plan_pass(states, largest, None, (1,), reducer, device, group)
        passes.append((last.launch, written + real, last.room))
    if not (order or keepdims):
        return ReductionPlan(passes, (), ())
    itemsize = reducer.dtype.itemsize
    strides = dict(zip(order, dense_strides(tuple([shape[axis] for axis in order]), itemsize), strict=True))
    shown = [strides.get(axis, itemsize) for axis in range(len(shape)) if keepdims or axis not in over]
    return ReductionPlan(passes, reduced_shape(shape, over, keepdims), tuple(shown))
