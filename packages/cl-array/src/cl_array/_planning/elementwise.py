"""Choosing the element-wise kernel and its launch size for an expression."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import cl_core as cl
from cl_array._base import tuning
from cl_array._base.dtypes import DType
from cl_array._base.groups import with_work_of
from cl_array._base.language import compiler
from cl_array._base.layout import Ints
from cl_array._base.tuning import BATCH, GROUP, THIN, group_size, is_cpu, vectorises_items
from cl_array._planning import elementwise_kernels as kernels
from cl_array._planning.arrangement import Axis, arrange, axes_of, collapse, counted, largest_of, volume
from cl_array._planning.expression import (
    FusedExpression,
    Outline,
    calls_functions,
    cost_of,
    layout_of,
    mark_of,
    needs_own_vectors,
    parse_outline,
    work_of,
)
from cl_array._planning.results import result_strides
from cl_array._planning.shapes import class_of
from cl_core.extend import GroupSizeError

Launch = Callable[[Sequence[Any], Ints], Any]
"""Takes the traced operands with the targets' views after them, and the shape with the strides after it."""

_Choice = tuple[Any, tuple[Any, ...], tuple[Any, ...], Ints | None]
"""A kernel, the template of its first arguments, and its global and local size."""


def _crosses(axis: Axis, last: Axis) -> list[bool]:
    """For each operand that varies along both axes, whether its stride along `axis` is much the shorter."""
    pairs = zip(axis.strides, last.strides, strict=True)
    return [abs(one) * THIN <= abs(other) for one, other in pairs if one and other]


def _crossing(axes: Sequence[Axis]) -> Axis | None:
    """An axis along which an input is contiguous although the targets are so along the last, if any."""
    if volume(axes) < tuning.COPY_KERNEL_FROM or axes[-1].extent < THIN:
        return None
    found = [axis for axis in axes[:-1] if axis.extent >= THIN and any(_crosses(axis, axes[-1]))]
    return min(found, key=lambda axis: axis.pitch, default=None)


def _has_long_rows(sizes: Ints, device: cl.Device) -> bool:
    """Whether every core gets rows that are worth a loop. PoCL 3 does not vectorise a padded group."""
    return sizes[-1] >= 4 * tuning.VECTOR and math.prod(sizes[:-1]) >= 4 * device.compute_units


def _is_scattered(expression: FusedExpression, last: Sequence[Axis]) -> bool:
    """Whether a CPU's vectors would cost more to gather and scatter than they save, as for a field."""
    if not last or cost_of(expression.steps) > tuning.FREE_ARITHMETIC:
        return False
    itemsizes = [step[0].dtype.itemsize for step in expression.steps if step] or [16]
    *inputs, target = map(abs, last[-1].strides)
    return target > itemsizes[-1] or max(inputs, default=0) > max(8, *itemsizes)


def _choose(
    expression: FusedExpression, groups: Sequence[Sequence[Axis]], device: cl.Device, crosses: Sequence[bool]
) -> _Choice:
    """The kernel for a launch. `crosses` is empty, or is `_crosses` of the last two axes."""
    sizes, counts = tuple(map(volume, groups)), tuple(map(counted, groups))
    is_large = math.prod(sizes) >= tuning.GPU_TUNED_FROM
    is_tuned = is_large and not is_cpu(device) and group_size(device) == GROUP
    has_room = device.local_memory_size >= tuning.TRANSPOSE_LOCAL_BYTES
    if crosses and is_tuned and has_room and len(expression.results) == 1 and all(crosses[:-1]):
        group = (1, kernels.TILE_ROWS, kernels.TILE)
        tiles = (counts[0], *[counted(groups[axis], kernels.TILE, group[axis]) for axis in (1, 2)])
        return kernels.transposing_kernel(expression), counts[1:], tiles, group
    if crosses:
        tile = tuning.CPU_TILE if is_cpu(device) else tuning.GPU_TILE
        fits = math.prod(tile) <= device.max_work_group_size
        return kernels.plain_kernel(expression), (), counts, tile if fits else None
    if is_cpu(device) and needs_own_vectors(expression):
        runs = (*counts[:-1], counted(groups[-1], tuning.CPU_RUN))
        return kernels.run_kernel(expression), (counts[-1], tuning.CPU_RUN), runs, (1,) * len(sizes)
    if is_cpu(device) and _is_scattered(expression, groups[-1]) and math.prod(sizes) >= tuning.CPU_SHARE:
        return kernels.plain_kernel(expression, is_scalar=True), (), counts, None
    has_short_rows = len(sizes) > 1 and sizes[-1] < tuning.VECTOR
    if has_short_rows and vectorises_items(device) and calls_functions(expression.steps):
        return kernels.row_kernel(expression), counts[-1:], counts[:-1], None
    if len(sizes) > 1 and is_cpu(device) and not vectorises_items(device) and _has_long_rows(sizes, device):
        return kernels.row_kernel(expression), counts[-1:], counts[:-1], (1,) * (len(sizes) - 1)
    if is_tuned and cost_of(expression.steps) <= tuning.BATCH_COST:
        along = max(len(sizes) - 2, 0)
        if sizes[along] < THIN:
            along = sizes.index(max(sizes))
        spacing = GROUP if along == len(sizes) - 1 or sizes[-1] < THIN else 1
        items = (*counts[:along], counted(groups[along], BATCH * spacing, spacing), *counts[along + 1 :])
        return kernels.batch_kernel(expression, along, BATCH, spacing), (counts[along],), items, None
    return kernels.plain_kernel(expression), (), counts, None


def _or_plainly(in_tiles: Launch, plainly: Launch) -> Launch:
    """A launch in tiles, which gives way to the plain kernel if its driver allows it no such group."""

    def either(operands: Sequence[Any], shape: Ints) -> Any:
        try:
            return in_tiles(operands, shape)
        except GroupSizeError:
            return plainly(operands, shape)

    return either


@functools.lru_cache(4096)
def _plan(marks: Outline, count: int, largest: Ints, dtype: DType, device: cl.Device) -> Launch:
    """The launch for the marks of a class: an outline, and then those of `count` targets."""
    outline, rank = marks[:-count], len(largest)
    steps, results, layouts = parse_outline(outline, largest)
    layouts += tuple(layout_of(mark, largest) for mark in marks[-count:])
    axes = axes_of(layouts, largest)
    largest = largest_of(axes)
    # Iterate in the target's memory order, so that neighbouring work-items write neighbouring elements.
    axes = collapse(sorted(axes, key=lambda axis: -abs(axis.strides[-1])))
    crosses: list[bool] = []
    if (crossing := _crossing(axes)) is not None:
        groups = [[axis for axis in axes[:-1] if axis is not crossing], [crossing], axes[-1:]]
        crosses = _crosses(crossing, axes[-1])
    elif len(axes) > 3:
        groups = [axes[:-2], axes[-2:-1], axes[-1:]]
    else:
        groups = [[axis] for axis in axes] or [[]]
    template, patterns, ranks = arrange(layouts, groups, rank)
    expression = FusedExpression(steps, results, patterns, ranks)
    kernel, extents, *sizes = _choose(expression, groups, device, crosses)
    site = compiler.TemplateSite(kernel, extents + template, largest, *sizes)  # type: ignore[arg-type]
    if is_cpu(device) and extents:  # Its work-items loop.
        return functools.partial(with_work_of, volume(axes) * work_of(outline), device, site.launch)
    if not crosses or sizes[1] is None:
        return site.launch
    counts = tuple(map(counted, groups))
    plain = compiler.TemplateSite(kernels.plain_kernel(expression), template, largest, counts)
    return _or_plainly(site.launch, plain.launch)


@functools.lru_cache(4096)
def plan_elementwise(
    outline: Outline, targets: Outline, shape: Ints, dtype: DType, device: cl.Device
) -> tuple[Launch, Ints]:
    """The launch that writes an expression's results into targets with some marks, and the shape to give it.

    The first target has `dtype`.
    """
    marks, largest, strides = class_of(outline + targets, shape)
    return _plan(marks, len(targets), largest, dtype, device), shape + strides


@functools.lru_cache(4096)
def plan_anew(
    outline: Outline, given: Outline, shape: Ints, dtype: DType, device: cl.Device
) -> tuple[Launch, Ints, tuple[Ints, ...]]:
    """`plan_elementwise` where the results after the `given` targets go to new memory, and its strides."""
    strides = result_strides(outline, shape, len(given))
    targets = given + tuple([mark_of(shape, each) for each in strides])
    return *plan_elementwise.__wrapped__(outline, targets, shape, dtype, device), strides
