"""Choosing and launching the element-wise kernel for a program and the geometry of its views."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import cl_core as cl
from cl_array._fusion import kernels
from cl_array._fusion.arrangement import (
    Arrangement,
    Axis,
    arrange,
    axes_of,
    bind,
    collapse,
    volume,
)
from cl_array._fusion.graph import Node, Operation, copied
from cl_array._fusion.program import Program, calls_functions, cost_of
from cl_array._fusion.tracing import Outline, spelled_out, trace
from cl_array._language import HAS_COMPILER, compiler, is_cpu, vectorises_items
from cl_array._layout import broadcast_strides, is_contiguous, pieces, restrided
from cl_core import extend

_COPY_KERNEL_FROM = 1 << 15
_FILL_KERNEL_FROM = 1 << 17
_GROUP = 256
# Below this many elements a GPU has too little work for the kernel's shape to matter.
_TUNED_FROM = 1 << 20
_BATCH = 4
# A costlier element keeps a GPU busy by itself, and its code is not worth repeating.
_BATCH_COST = 12
_THIN = 16
_VECTOR = 8
_CPU_TILE = (1, 256, 8)
_GPU_TILE = (1, 8, 32)


_Ints = tuple[int, ...]
_Choice = tuple[Any, _Ints, _Ints, _Ints | None]
"""A kernel, its first arguments, and its global and local size."""


class _Plan(NamedTuple):
    launch: Callable[[tuple[Any, ...]], Any]
    arrangement: Arrangement
    extents: tuple[int, ...]
    """The kernel's first arguments."""


def _crosses(axis: Axis, last: Axis) -> list[bool]:
    """For each item that moves along both axes, whether it lies along the first rather than the last."""
    pairs = zip(axis.strides, last.strides, strict=True)
    return [abs(one) * _THIN <= abs(other) for one, other in pairs if one and other]


def _crossing(axes: Sequence[Axis]) -> Axis | None:
    """An axis along which an input lies, if that is not the last, along which the targets lie."""
    if volume(axes) < _COPY_KERNEL_FROM or axes[-1].extent < _THIN:
        return None
    found = [axis for axis in axes[:-1] if axis.extent >= _THIN and any(_crosses(axis, axes[-1]))]
    return min(found, key=lambda axis: axis.pitch, default=None)


def _has_long_rows(sizes: _Ints, device: cl.Device) -> bool:
    """Whether there are rows for every core, each worth a loop. PoCL leaves a padded group scalar."""
    return sizes[-1] >= 4 * _VECTOR and math.prod(sizes[:-1]) >= 4 * device.compute_units


def _choose(program: Program, sizes: _Ints, device: cl.Device, crosses: Sequence[bool]) -> _Choice:
    """`crosses` says for each item whether it lies along the last axis but one, if any does."""
    is_tuned = math.prod(sizes) >= _TUNED_FROM and not is_cpu(device) and device.max_work_group_size >= _GROUP
    if crosses and is_tuned and len(program.results) == 1 and all(crosses[:-1]):
        slabs, rows, columns = sizes
        group = (1, kernels.TILE_ROWS, kernels.TILE)
        tiles = (slabs, pieces(rows, kernels.TILE) * group[1], pieces(columns, kernels.TILE) * group[2])
        return kernels.transposing_kernel(program), (rows, columns), tiles, group
    if crosses:
        tile = _CPU_TILE if is_cpu(device) else _GPU_TILE
        return (
            kernels.plain_kernel(program),
            (),
            sizes,
            tile if math.prod(tile) <= device.max_work_group_size else None,
        )
    if len(sizes) > 1 and sizes[-1] < _VECTOR and vectorises_items(device) and calls_functions(program.steps):
        return kernels.row_kernel(program), sizes[-1:], sizes[:-1], None
    if len(sizes) > 1 and is_cpu(device) and not vectorises_items(device) and _has_long_rows(sizes, device):
        return kernels.row_kernel(program), sizes[-1:], sizes[:-1], (1,) * (len(sizes) - 1)
    if is_tuned and cost_of(program.steps) <= _BATCH_COST:
        along = max(len(sizes) - 2, 0)
        if sizes[along] < _THIN:
            along = sizes.index(max(sizes))
        spacing = _GROUP if along == len(sizes) - 1 or sizes[-1] < _THIN else 1
        items = (*sizes[:along], pieces(sizes[along], _BATCH * spacing) * spacing, *sizes[along + 1 :])
        return kernels.batch_kernel(program, along, _BATCH, spacing), (sizes[along],), items, None
    return kernels.plain_kernel(program), (), sizes, None


@functools.lru_cache(4096)
def _plan(outline: Outline, targets: int, device: cl.Device) -> _Plan:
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


def _copy(source: Node, target: Node) -> bool:
    """Copy without compiling anything, unless a kernel made for the layout would be much faster."""
    origin, destination = source.view, target.view
    assert origin is not None and destination is not None
    if origin.shape != destination.shape:
        origin = restrided(origin, destination.shape, broadcast_strides(origin, destination.shape))
    if HAS_COMPILER and target.size >= _COPY_KERNEL_FROM and target.dtype.names is None:
        is_plain = is_contiguous(origin) and is_contiguous(destination)
        is_open = origin.allocation.access != "w" and destination.allocation.access != "r"
        if is_open and (is_cpu(target.device) or not is_plain):
            return False
    extend.copy(destination, origin)
    return True


@functools.cache
def _constant(dtype: np.dtype[Any]) -> Operation:
    return Operation(dtype.type, (None,), dtype, 0)


def fill(target: Node, value: Any) -> None:
    """Set every element of a stored node to one value, converted as NumPy would."""
    view, dtype = target.view, target.dtype
    assert view is not None
    # Intel's CPU runtime and NVIDIA's driver fill a buffer six to nine times slower than a kernel does.
    if (
        target.size >= (_FILL_KERNEL_FROM if is_cpu(target.device) else 4 * _TUNED_FROM)
        and HAS_COMPILER
        and dtype.names is None
        and view.allocation.access != "r"
    ):
        element = np.zeros((), dtype)
        element[()] = value
        compute((Node((), 1, dtype, target.device, None, _constant(dtype), (element[()],)),), (target,))
    else:
        extend.fill(view, value)


def compute(roots: Sequence[Node], targets: Sequence[Node]) -> None:
    """Write each root into a stored target of its dtype. The targets have one shape, which is not empty."""
    marks: list[Any] = []
    items: list[Any] = []
    trace(roots, marks, items, {})
    if len(items) == len(roots) == 1 and (source := copied(roots[0])) and _copy(source, targets[0]):
        return
    for target in targets:
        view: Any = target.view
        items.append(target)
        marks.append((view.shape, view.strides))
    launch, arrangement, extents = _plan(tuple(marks), len(targets), target.device)
    launch(bind(items, arrangement, *extents))
