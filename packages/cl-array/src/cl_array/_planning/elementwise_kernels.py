"""The element-wise kernels, which write the results of an expression to memory."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from cl_array._base.language import build_kernel, clc, compiler
from cl_array._planning.expression import FusedExpression, evaluator, locator

TILE = 32

TILE_ROWS = 4


def _writer(expression: FusedExpression) -> Callable[..., Any]:
    count = expression.steps.count(None)
    patterns: Any = enumerate(expression.patterns[count:])
    targets = tuple((count + number, axes or ()) for number, axes in patterns)

    def write(arguments: Any, position: Any, values: Any) -> None:
        for slot, axes in targets:
            arguments[slot][(*[position[axis] for axis in axes],)] = values[slot - count]

    return write


@functools.lru_cache(4096)
def plain_kernel(expression: FusedExpression, is_scalar: bool = False) -> Any:
    """One element for each work-item. With `is_scalar`, a CPU does not run several as one vector."""
    locate, evaluate, write = locator(expression), evaluator(expression), _writer(expression)
    axes = tuple(range(len(expression.ranks)))

    def elementwise(*arguments: Any) -> None:
        position = locate(arguments, (*[clc.global_id(axis) for axis in axes],))
        write(arguments, position, evaluate(arguments, position))

    return build_kernel(elementwise, across_items=not is_scalar)


@functools.lru_cache(1024)
def row_kernel(expression: FusedExpression) -> Any:
    """A whole row for each work-item, so that a CPU's driver vectorises across rows or along the loop."""
    locate, evaluate, write = locator(expression), evaluator(expression), _writer(expression)
    axes = tuple(range(len(expression.ranks) - 1))

    def elementwise(length: int, *arguments: Any) -> None:
        for column in range(length):
            position = locate(arguments, (*[clc.global_id(axis) for axis in axes], column))
            write(arguments, position, evaluate(arguments, position))

    return build_kernel(elementwise)


@functools.lru_cache(1024)
def run_kernel(expression: FusedExpression) -> Any:
    """A run of elements of one row for each work-item, in a loop that the compiler itself vectorises."""
    locate, evaluate, write = locator(expression), evaluator(expression), _writer(expression)
    last = len(expression.ranks) - 1
    axes = tuple(range(last))

    def elementwise(length: int, run: int, *arguments: Any) -> None:
        first = clc.global_id(last) * run
        for column in compiler.independent(range(first, min(first + run, length))):
            position = locate(arguments, (*[clc.global_id(axis) for axis in axes], column))
            write(arguments, position, evaluate(arguments, position))

    return build_kernel(elementwise)


@functools.lru_cache(1024)
def batch_kernel(expression: FusedExpression, along: int, count: int, spacing: int) -> Any:
    """`count` elements for each work-item, `spacing` apart along one axis, all read before any is written.

    A GPU reaches its memory's speed only with several loads in flight for each work-item.
    """
    locate, evaluate, write = locator(expression), evaluator(expression), _writer(expression)
    axes = tuple(range(len(expression.ranks)))
    offsets = tuple(range(0, count * spacing, spacing))
    last = offsets[-1]

    def place(arguments: Any, index: int) -> Any:
        return locate(arguments, (*[index if axis == along else clc.global_id(axis) for axis in axes],))

    def elementwise(extent: int, *arguments: Any) -> None:
        item = clc.global_id(along)
        first = item + item // spacing * last
        if first + last < extent:
            positions = (*[place(arguments, first + offset) for offset in offsets],)
            batch = (*[evaluate(arguments, position) for position in positions],)
            for number in clc.unroll(range(count)):
                write(arguments, positions[number], batch[number])
        else:
            for number in range((extent - first + spacing - 1) // spacing):
                position = place(arguments, first + number * spacing)
                write(arguments, position, evaluate(arguments, position))

    return build_kernel(elementwise)


@functools.lru_cache(1024)
def transposing_kernel(expression: FusedExpression) -> Any:
    """Transpose tiles through local memory, so that both the reads and the writes are coalesced.

    The indices are (slab, row, column), and there is one target.
    """
    locate, evaluate, write = locator(expression), evaluator(expression), _writer(expression)
    target = expression.steps.count(None)
    offsets = tuple(range(0, TILE, TILE_ROWS))

    def elementwise(rows: int, columns: int, *arguments: Any) -> None:
        # The odd row length avoids bank conflicts in both directions.
        tile = clc.local_array((TILE, TILE + 1), arguments[target].dtype)
        slab, top, left = clc.group_id(0), clc.group_id(1) * TILE, clc.group_id(2) * TILE
        slow, fast = clc.local_id(1), clc.local_id(2)
        row = min(top + fast, rows - 1)
        for offset in offsets:
            position = locate(arguments, (slab, row, min(left + slow + offset, columns - 1)))
            tile[slow + offset, fast] = evaluate(arguments, position)[0]
        clc.barrier()
        for offset in offsets:
            if top + slow + offset < rows and left + fast < columns:
                position = locate(arguments, (slab, top + slow + offset, left + fast))
                write(arguments, position, (tile[fast, slow + offset],))

    return build_kernel(elementwise)
