"""The element-wise kernel, which writes the values of some expressions into memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from cl_array._fusion.graph import Node, copied
from cl_array._fusion.program import (
    Program,
    arrange,
    arrange_flat,
    axes_of,
    collapse,
    evaluator,
    locator,
    trace,
)
from cl_array._language import HAS_COMPILER, build_kernel, clc, is_cpu
from cl_array._layout import broadcast_strides, is_contiguous, restrided
from cl_core.extend import copy

# A GPU reaches its memory's speed only with several loads in flight for each work-item.
_BATCH = 4
_BATCH_GROUP = 256
_BATCH_FROM = 1 << 21
_COPY_KERNEL_FROM = 1 << 15
_ONE_AXIS = (1,)


def _writer(program: Program) -> Callable[..., Any]:
    count = program.steps.count(None)
    targets = tuple((count + number, axes) for number, axes in enumerate(program.patterns[count:]))

    def write(arguments: Any, position: Any, values: Any) -> None:
        for slot, axes in targets:
            arguments[slot][(*[position[axis] for axis in axes],)] = values[slot - count]  # type: ignore[union-attr]

    return write


def _build(program: Program, function: Callable[..., None]) -> Callable[..., Any]:
    return build_kernel(function, boundscheck=any(step and step[0].checked for step in program.steps))


@functools.lru_cache(4096)
def _plain_kernel(*key: Any) -> Callable[..., Any]:
    program = Program(*key)
    locate, evaluate, write = locator(program), evaluator(program), _writer(program)
    axes = tuple(range(len(program.ranks)))

    def elementwise(*arguments: Any) -> None:
        position = locate(arguments, (*[clc.global_id(axis) for axis in axes],))
        write(arguments, position, evaluate(arguments, position))

    return _build(program, elementwise)


@functools.lru_cache(1024)
def _batch_kernel(*key: Any) -> Callable[..., Any]:
    program = Program(*key)
    evaluate, write = evaluator(program), _writer(program)
    offsets = tuple(range(0, _BATCH * _BATCH_GROUP, _BATCH_GROUP))

    def elementwise(size: int, *arguments: Any) -> None:
        first = clc.group_id(0) * (_BATCH * _BATCH_GROUP) + clc.local_id(0)
        batch = (*[evaluate(arguments, (min(first + offset, size - 1),)) for offset in offsets],)
        for offset, values in zip(offsets, batch):  # noqa: B905
            if first + offset < size:
                write(arguments, (first + offset,), values)

    return _build(program, elementwise)


def _copy(source: Node, target: Node) -> bool:
    """Copy without compiling anything, unless a kernel made for the layout would be much faster."""
    origin, destination = source.view, target.view
    assert origin is not None and destination is not None
    if origin.shape != destination.shape:
        origin = restrided(origin, destination.shape, broadcast_strides(origin, destination.shape))
    worth_a_kernel = HAS_COMPILER and target.size >= _COPY_KERNEL_FROM and target.dtype.names is None
    if worth_a_kernel and (
        is_cpu(target.device) or not (is_contiguous(origin) and is_contiguous(destination))
    ):
        return False
    copy(destination, origin)
    return True


def compute(roots: Sequence[Node], targets: Sequence[Node]) -> None:
    """Write each root into a stored target of its dtype. The targets have one shape, which is not empty."""
    if len(roots) == 1 and (source := copied(roots[0])) is not None and _copy(source, targets[0]):
        return
    steps, results, items = trace(roots)
    items += targets
    first = targets[0]
    size = first.size
    flat = arrange_flat(items, size)
    if flat is not None:
        arguments, patterns = flat
        device = first.device
        if size < _BATCH_FROM or is_cpu(device) or device.max_work_group_size < _BATCH_GROUP:
            _plain_kernel(steps, results, patterns, _ONE_AXIS)(*arguments, global_size=size)
        else:
            groups = -(-size // (_BATCH * _BATCH_GROUP))
            _batch_kernel(steps, results, patterns, _ONE_AXIS)(
                size, *arguments, global_size=groups * _BATCH_GROUP, local_size=_BATCH_GROUP
            )
        return

    # Follow the target's memory, so that the work-items of a group write side by side.
    axes = collapse(sorted(axes_of(items, first.shape), key=lambda axis: -abs(axis[1][-1])))
    parts = [[axis] for axis in axes] if len(axes) <= 3 else [axes[:-2], axes[-2:-1], axes[-1:]]
    arguments, patterns = arrange(items, parts)
    launch = _plain_kernel(steps, results, patterns, tuple(map(len, parts)))
    launch(*arguments, global_size=tuple([math.prod([extent for extent, _ in part]) for part in parts]))
