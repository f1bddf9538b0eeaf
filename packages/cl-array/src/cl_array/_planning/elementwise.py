"""Choosing the element-wise kernel and its launch size for an expression."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cl_core as cl
from cl_array._base import tuning
from cl_array._base.language import compiler
from cl_array._base.layout import Ints, Layout, broadcast, pieces
from cl_array._base.order import iteration_order, order_of_copy, strides_descend, strides_in
from cl_array._base.tuning import BATCH, GROUP, THIN, group_size, is_cpu, vectorises_items
from cl_array._planning import elementwise_kernels as kernels
from cl_array._planning.arrangement import (
    Arrangement,
    Axis,
    arrange,
    collapse,
    iteration,
    volume,
    with_any_length,
)
from cl_array._planning.expression import (
    FusedExpression,
    Outline,
    calls_functions,
    cost_of,
    needs_own_vectors,
    parse_outline,
)
from cl_core.extend import GroupSizeError

_Launch = Callable[[tuple[Any, ...]], Any]
_Choice = tuple[Any, Ints, Ints, Ints | None]
"""A kernel, its first arguments, and its global and local size."""


class ElementwisePlan(NamedTuple):
    launch: _Launch
    arrangement: Arrangement
    extents: tuple[int, ...]
    """The kernel's first arguments."""
    target_strides: tuple[Ints, ...]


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


def _choose(expression: FusedExpression, sizes: Ints, device: cl.Device, crosses: Sequence[bool]) -> _Choice:
    """The kernel for a launch. `crosses` is empty, or is `_crosses` of the last two axes."""
    is_large = math.prod(sizes) >= tuning.GPU_TUNED_FROM
    is_tuned = is_large and not is_cpu(device) and group_size(device) == GROUP
    has_room = device.local_memory_size >= tuning.TRANSPOSE_LOCAL_BYTES
    if crosses and is_tuned and has_room and len(expression.results) == 1 and all(crosses[:-1]):
        slabs, rows, columns = sizes
        group = (1, kernels.TILE_ROWS, kernels.TILE)
        tiles = (slabs, pieces(rows, kernels.TILE) * group[1], pieces(columns, kernels.TILE) * group[2])
        return kernels.transposing_kernel(expression), (rows, columns), tiles, group
    if crosses:
        tile = tuning.CPU_TILE if is_cpu(device) else tuning.GPU_TILE
        fits = math.prod(tile) <= device.max_work_group_size
        return kernels.plain_kernel(expression), (), sizes, tile if fits else None
    if is_cpu(device) and needs_own_vectors(expression):
        runs = (*sizes[:-1], pieces(sizes[-1], tuning.CPU_RUN))
        return kernels.run_kernel(expression), (sizes[-1], tuning.CPU_RUN), runs, (1,) * len(sizes)
    has_short_rows = len(sizes) > 1 and sizes[-1] < tuning.VECTOR
    if has_short_rows and vectorises_items(device) and calls_functions(expression.steps):
        return kernels.row_kernel(expression), sizes[-1:], sizes[:-1], None
    if len(sizes) > 1 and is_cpu(device) and not vectorises_items(device) and _has_long_rows(sizes, device):
        return kernels.row_kernel(expression), sizes[-1:], sizes[:-1], (1,) * (len(sizes) - 1)
    if is_tuned and cost_of(expression.steps) <= tuning.BATCH_COST:
        along = max(len(sizes) - 2, 0)
        if sizes[along] < THIN:
            along = sizes.index(max(sizes))
        spacing = GROUP if along == len(sizes) - 1 or sizes[-1] < THIN else 1
        items = (*sizes[:along], pieces(sizes[along], BATCH * spacing) * spacing, *sizes[along + 1 :])
        return kernels.batch_kernel(expression, along, BATCH, spacing), (sizes[along],), items, None
    return kernels.plain_kernel(expression), (), sizes, None


def _or_plainly(launch: _Launch, expression: FusedExpression, sizes: Ints, extents: int) -> _Launch:
    """A launch in tiles, which gives way to the plain kernel if its driver allows it no such group."""

    def either(arguments: tuple[Any, ...]) -> Any:
        try:
            return launch(arguments)
        except GroupSizeError:
            return kernels.plain_kernel(expression)(*arguments[extents:], global_size=sizes)

    return either


@functools.lru_cache(4096)
def result_layouts(outline: Outline) -> tuple[Layout, ...]:
    """The shape and strides that NumPy would give each result, computing one step at a time."""
    declared: dict[int, Layout] = {}
    steps, results, inputs = parse_outline(outline, declared)
    remaining = iter(inputs)
    layouts: list[Any] = []
    is_c_order: list[bool] = []
    for number, step in enumerate(steps):
        if step is None or number in declared:
            given = next(remaining) if step is None else None
            layouts.append(layout := declared.get(number, given))
            is_c_order.append(layout is None or strides_descend(*layout))
            continue
        operation, operands = step
        arrays = [layouts[operand] for operand in operands if layouts[operand] is not None]
        shape: Any = functools.reduce(broadcast, [shape for shape, _ in arrays], ())  # type: ignore[arg-type]
        is_c_order.append(all(is_c_order[operand] for operand in operands))
        if is_c_order[-1]:
            order = None
        elif operation.converts is not None:
            order = order_of_copy(shape, arrays[0][1], operation.converts.itemsize)
        else:
            order = iteration_order(*dict.fromkeys(arrays))
        layouts.append((shape, strides_in(order, shape, operation.dtype.itemsize)))
    return tuple(layouts[result] for result in results)


@functools.lru_cache(4096)
def plan_elementwise(
    outline: Outline, shape: Ints, targets: tuple[Layout, ...], device: cl.Device
) -> ElementwisePlan:
    """The launch that writes an expression's results into targets of some layouts, or else to new memory."""
    targets = targets or tuple(
        [(shape, strides) for _, strides in result_layouts(with_any_length(outline, shape))]
    )
    steps, results, layouts, axes = iteration(outline, shape, targets)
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
    arrangement = arrange(layouts, groups)
    expression = FusedExpression(steps, results, arrangement.patterns, arrangement.ranks)
    sizes = tuple(map(volume, groups))
    kernel, extents, global_size, local_size = _choose(expression, sizes, device, crosses)
    launch = compiler.launch_site(kernel, global_size, local_size)
    if crosses and local_size is not None:
        launch = _or_plainly(launch, expression, sizes, len(extents))
    return ElementwisePlan(launch, arrangement, extents, tuple(strides for _, strides in targets))
