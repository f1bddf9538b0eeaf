"""Choosing the element-wise kernel and its launch size for an expression."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cl_core as cl
from cl_array._base import tuning
from cl_array._base.language import compiler
from cl_array._base.layout import Ints, pieces
from cl_array._base.tuning import BATCH, GROUP, THIN, is_cpu, vectorises_items
from cl_array._planning import elementwise_kernels as kernels
from cl_array._planning.arrangement import Arrangement, Axis, arrange, axes_of, collapse, volume
from cl_array._planning.expression import Outline, Program, calls_functions, cost_of, spelled_out

_Choice = tuple[Any, Ints, Ints, Ints | None]
"""A kernel, its first arguments, and its global and local size."""


class _Plan(NamedTuple):
    launch: Callable[[tuple[Any, ...]], Any]
    arrangement: Arrangement
    extents: tuple[int, ...]
    """The kernel's first arguments."""


def _crosses(axis: Axis, last: Axis) -> list[bool]:
    """For each item that moves along both axes, whether it lies along the first rather than the last."""
    pairs = zip(axis.strides, last.strides, strict=True)
    return [abs(one) * THIN <= abs(other) for one, other in pairs if one and other]


def _crossing(axes: Sequence[Axis]) -> Axis | None:
    """An axis along which an input lies, if that is not the last, along which the targets lie."""
    if volume(axes) < tuning.COPY_KERNEL_FROM or axes[-1].extent < THIN:
        return None
    found = [axis for axis in axes[:-1] if axis.extent >= THIN and any(_crosses(axis, axes[-1]))]
    return min(found, key=lambda axis: axis.pitch, default=None)


def _has_long_rows(sizes: Ints, device: cl.Device) -> bool:
    """Whether there are rows for every core, each worth a loop. PoCL leaves a padded group scalar."""
    return sizes[-1] >= 4 * tuning.VECTOR and math.prod(sizes[:-1]) >= 4 * device.compute_units


def _choose(program: Program, sizes: Ints, device: cl.Device, crosses: Sequence[bool]) -> _Choice:
    """`crosses` says for each item whether it lies along the last axis but one, if any does."""
    is_tuned = (
        math.prod(sizes) >= tuning.GPU_TUNED_FROM
        and not is_cpu(device)
        and device.max_work_group_size >= GROUP
    )
    if crosses and is_tuned and len(program.results) == 1 and all(crosses[:-1]):
        slabs, rows, columns = sizes
        group = (1, kernels.TILE_ROWS, kernels.TILE)
        tiles = (slabs, pieces(rows, kernels.TILE) * group[1], pieces(columns, kernels.TILE) * group[2])
        return kernels.transposing_kernel(program), (rows, columns), tiles, group
    if crosses:
        tile = tuning.CPU_TILE if is_cpu(device) else tuning.GPU_TILE
        return (
            kernels.plain_kernel(program),
            (),
            sizes,
            tile if math.prod(tile) <= device.max_work_group_size else None,
        )
    if (
        len(sizes) > 1
        and sizes[-1] < tuning.VECTOR
        and vectorises_items(device)
        and calls_functions(program.steps)
    ):
        return kernels.row_kernel(program), sizes[-1:], sizes[:-1], None
    if len(sizes) > 1 and is_cpu(device) and not vectorises_items(device) and _has_long_rows(sizes, device):
        return kernels.row_kernel(program), sizes[-1:], sizes[:-1], (1,) * (len(sizes) - 1)
    if is_tuned and cost_of(program.steps) <= tuning.BATCH_COST:
        along = max(len(sizes) - 2, 0)
        if sizes[along] < THIN:
            along = sizes.index(max(sizes))
        spacing = GROUP if along == len(sizes) - 1 or sizes[-1] < THIN else 1
        items = (*sizes[:along], pieces(sizes[along], BATCH * spacing) * spacing, *sizes[along + 1 :])
        return kernels.batch_kernel(program, along, BATCH, spacing), (sizes[along],), items, None
    return kernels.plain_kernel(program), (), sizes, None


@functools.lru_cache(4096)
def plan_elementwise(outline: Outline, targets: int, device: cl.Device) -> _Plan:
    """The outline ends with the shape and strides of each target."""
    steps, results, inputs = spelled_out(outline[:-targets])
    geometry = inputs + outline[-targets:]
    target = geometry[-1]
    assert target is not None
    # Follow the target's memory, so that the work-items of a group write side by side.
    axes = collapse(sorted(axes_of(geometry, target[0]), key=lambda axis: -abs(axis.strides[-1])))
    crosses: list[bool] = []
    if (crossing := _crossing(axes)) is not None:
        groups = [[axis for axis in axes[:-1] if axis is not crossing], [crossing], axes[-1:]]
        crosses = _crosses(crossing, axes[-1])
    elif len(axes) > 3:
        groups = [axes[:-2], axes[-2:-1], axes[-1:]]
    else:
        groups = [[axis] for axis in axes] or [[]]
    arrangement = arrange(geometry, groups)
    program = Program(steps, results, arrangement.patterns, arrangement.ranks)
    kernel, extents, global_size, local_size = _choose(program, tuple(map(volume, groups)), device, crosses)
    return _Plan(compiler.launch_site(kernel, global_size, local_size), arrangement, extents)
