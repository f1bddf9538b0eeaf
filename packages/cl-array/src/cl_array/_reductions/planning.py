"""Planning one pass of a reduction: which kernel it takes, and how that cuts up the work."""

from __future__ import annotations

from typing import Any, NamedTuple

import cl_core as cl
from cl_array._fusion.arrangement import Arrangement, Axis, Geometry, arrange, collapse, volume
from cl_array._fusion.program import Program, calls_functions, cost_of
from cl_array._language import is_cpu, vectorises_items
from cl_array._layout import pieces
from cl_array._reductions.kernels import Stage, column_kernel, line_kernel
from cl_array._reductions.reducers import Reducer
from cl_array._reductions.strips import STRIP, column_strip_kernel, line_strip_kernel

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
_CPU_ROWS = 8
# The fewest elements that are worth a core of their own, and a second launch.
_CPU_SHARE = 1 << 15
_CPU_SECOND_PASS = 1 << 19
_BATCH = 4
_BATCH_FROM = 1 << 17
_BATCH_COST = 12


class Pass(NamedTuple):
    """One launch."""

    kernel: Any
    arrangement: Arrangement
    extents: _Ints
    """The kernel's first arguments."""
    global_size: _Ints
    local_size: _Ints | None
    written: tuple[int, int, int]
    """The output's shape, of which the middle axis is still to be reduced."""


class Work(NamedTuple):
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
        """The number of elements."""
        return volume(self.kept) * volume(self.reduced)

    @property
    def takes_strips(self) -> bool:
        """Whether inner loops are the way to vectors. Intel's driver leaves those that call `exp` scalar."""
        return is_cpu(self.device) and not (vectorises_items(self.device) and calls_functions(self.steps))

    def stage(self, arrangement: Arrangement, is_last: bool) -> Stage:
        """The key of the kernel. Repeating the expression's code pays only for large work."""
        program = Program(self.steps, self.results, arrangement.patterns, arrangement.ranks)
        batch = 0
        if self.size >= _BATCH_FROM and not self.reducer.ordered:
            is_light = cost_of(self.steps) <= _BATCH_COST and not (
                is_cpu(self.device) and calls_functions(self.steps)
            )
            batch = min(_BATCH, volume(self.reduced)) if is_light else 1
        return Stage(program, self.reducer, self.is_first, is_last, batch)

    def cpu_chunks(self, independent: int) -> int:
        """Into how many chunks to cut each of some independent tasks, so that every core has work."""
        cores = self.device.compute_units
        if independent >= cores or self.size < _CPU_SECOND_PASS:
            return 1
        return max(min(4 * cores, self.size // _CPU_SHARE) // independent, 2)


def _by_columns(work: Work) -> Pass:
    slabs, columns = work.kept[:-1], work.kept[-1:]
    length, outputs, device = volume(work.reduced), volume(work.kept), work.device
    arrangement = arrange(work.geometry, [slabs, work.reduced, columns])
    count, width = volume(slabs), volume(columns)
    is_across = width >= _THIN and columns[0].pitch <= min([axis.pitch for axis in work.reduced], default=0)
    # Intel's driver runs an inner loop as vectors only from four of them on.
    is_across &= width >= _SHORT or not vectorises_items(device)
    if work.takes_strips and is_across and not work.reducer.ordered:
        strips = max(pieces(width, STRIP), min(device.compute_units // count, width // 256))
        strip = pieces(width, strips * _THIN) * _THIN
        chunk = pieces(length, work.cpu_chunks(count * strips))
        chunks = pieces(length, chunk)
        kernel = column_strip_kernel(work.stage(arrangement, chunks == 1))
        sizes = (chunks, count, pieces(width, strip))
        return Pass(
            kernel, arrangement, (length, chunk, width, strip), sizes, (1, 1, 1), (1, chunks, outputs)
        )

    if length <= _SHORT or (is_cpu(device) and work.size <= _CPU_SHARE):
        chunk = length
    elif is_cpu(device):
        chunk = max(_CPU_ROWS, _CPU_CACHED // max(work.reduced[-1].pitch, 8))
    else:
        chunk = max(_SHORT, pieces(length, pieces(_GPU_ITEMS_PER_UNIT * device.compute_units, outputs)))
    chunks = pieces(length, chunk)
    kernel = column_kernel(work.stage(arrangement, chunks == 1))
    return Pass(kernel, arrangement, (length, chunk), (chunks, count, width), None, (1, chunks, outputs))


def _power_of_two(limit: int) -> int:
    return 1 << max(limit, 1).bit_length() - 1


def _by_lines(work: Work, kept: list[Axis], others: list[Axis], line: list[Axis], width: int) -> Pass:
    """`others` are reduced axes that are left to the next pass."""
    length, count, device = volume(line), volume(kept) * volume(others), work.device
    arrangement = arrange(work.geometry, [kept + others, line])
    if work.takes_strips:
        lanes = width * _power_of_two(max(32 // width, 8))
        lines = max(min(_CPU_SHARE // length, count // device.compute_units), 1)
        chunk = pieces(length, work.cpu_chunks(count))
    elif is_cpu(device):
        lanes = _CPU_LANES * width
        lines = 1 if count == 1 or length > 1024 else 8
        chunk = length if work.size <= _CPU_SHARE else _CPU_SHARE // 4
    else:
        wanted = (
            _GPU_GROUP if length >= 8192 or (count < 1024 and length > 256) else 32 if length > 256 else 8
        )
        lanes = width * _power_of_two(min(wanted, length // _BATCH) // width)
        lines = _GPU_GROUP // lanes
        chunk = max(
            pieces(length, pieces(_GPU_ITEMS_PER_UNIT * device.compute_units, count * lanes)), _SHORT * lanes
        )
    chunk = pieces(chunk, _BATCH * lanes) * _BATCH * lanes
    chunks = pieces(length, chunk)
    written = (volume(kept), volume(others) * chunks, width)
    stage = work.stage(arrangement, written[1] == 1)
    if work.takes_strips:
        extents = (length, chunk, count, lines, lanes)
        sizes: _Ints = (chunks, pieces(count, lines))
        return Pass(line_strip_kernel(stage, width), arrangement, extents, sizes, (1, 1), written)
    sizes = (chunks, pieces(count, lines) * lines, lanes)
    kernel = line_kernel(stage, lines, lanes, width)
    return Pass(kernel, arrangement, (length, chunk, count), sizes, (1, lines, lanes), written)


def kept_order(axes: list[Axis], over: _Ints) -> list[int]:
    """The axes that a reduction keeps, in the order in which its result lies in memory."""
    order = [number for number in range(len(axes)) if number not in over and axes[number].extent > 1]
    by_pitch = sorted(order, key=lambda number: -axes[number].pitch)
    # Where an item is broadcast, strides say little about the order of memory, but vectors must be full.
    is_plain = all(all(axes[number].strides) for number in order)
    if is_plain or axes[order[-1]].extent < _THIN <= axes[by_pitch[-1]].extent:
        order = by_pitch
    return [number for number in range(len(axes)) if number not in over and number not in order] + order


def next_pass(work: Work) -> Pass:
    """The pass that follows memory best."""
    kept, reduced = work.kept, work.reduced
    # On a GPU, neighbouring work-items should not read more than a memory transaction apart.
    short = _SHORT if is_cpu(work.device) or work.size < _BATCH_FROM else _THIN - 1
    if work.reducer.ordered or volume(reduced) <= short or work.device.max_work_group_size < _GPU_GROUP:
        return _by_columns(work)
    if kept and kept[-1].pitch <= reduced[-1].pitch:
        if kept[-1].extent >= _THIN:
            return _by_columns(work)
        if len(reduced) == 1 and len(joined := collapse([*reduced, kept[-1]])) == 1:
            return _by_lines(work, kept[:-1], [], joined, kept[-1].extent)
    # Splitting an index takes divisions, so a pass reduces one axis if that is long enough.
    line = reduced[-1] if reduced[-1].extent > _SHORT else max(reduced, key=lambda axis: axis.extent)
    if work.reducer.follow or line.extent <= _SHORT:
        return _by_lines(work, kept, [], reduced, 1)
    return _by_lines(work, kept, [axis for axis in reduced if axis is not line], [line], 1)
