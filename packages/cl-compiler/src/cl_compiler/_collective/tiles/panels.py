"""Copying panels of an operand to local memory, so that arithmetic can hide the wait.

GPUs with tensor cores copy in the background. On others `fetch` loads into registers, and `stage` stores
them later. An operand is given as `[summed axis, line]`, and so is its panel, except that tensor cores take
float16 in the operand's own order. Neighbouring items fetch neighbouring memory, whichever way it runs.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cl_compiler._collective.tiles import accesses, tensor_cores
from cl_compiler._collective.tiles.layout import Layout, Side
from cl_compiler._intrinsics import constant_call, has_feature, local_array, unroll

_CACHE_LINE = 128


class Cut(NamedTuple):
    """How the items share a panel, whose rows and columns are in the order of the operand's memory."""

    by_depth: bool
    """Whether that memory runs along the summed axis."""
    rows: int
    columns: int
    width: int
    """The elements that one copy moves."""
    across: int
    """The items that share a row."""
    steps: tuple[tuple[int, int], ...]
    """From an item's first copy to each of its copies."""
    busy: int
    """The items that have any."""


def _cut(layout: Layout, side: Side, by_depth: bool) -> Cut:
    rows, columns = (side.lines, layout.depth) if by_depth else (layout.depth, side.lines)
    width = layout.vector if layout.halves else 1
    across = min(columns // width, max(_CACHE_LINE // width // layout.dtype.itemsize, layout.items // rows))
    across = min(across, layout.items)
    down = min(rows, layout.items // across)
    steps = tuple(
        (row, column) for row in range(0, rows, down) for column in range(0, columns, across * width)
    )
    return Cut(by_depth, rows, columns, width, across, steps, down * across)


class Source(NamedTuple):
    """A real operand, or one part of a complex one, and this item's share in copying it."""

    cut: Cut
    matrix: Any
    """The operand, in the order of its memory."""
    panels: Any
    """As `[slot, summed axis, line]`."""
    item: int
    corner: tuple[int, int]
    """Where the item's first copy lies in a panel."""
    origin: Any
    target: Any
    """The matrix and the panels from that corner on, both in the order of the operand's memory."""
    lines: Any
    """How many lines exist from that corner on."""
    in_background: bool


def has_vectors(source: Source, layout: Layout) -> bool:
    """Whether the operand consists of whole aligned vectors, as copies of float16 in the background need."""
    return accesses.has_vectors(source.matrix, layout.vector) and source.matrix.shape[1] % layout.vector == 0


def _source(part: Any, layout: Layout, side: Side, cut: Cut, item: int) -> Source:
    # The padding avoids bank conflicts.
    if layout.halves and cut.by_depth:
        panels = local_array((layout.stages, side.lines, layout.depth + layout.vector), layout.cells).mT
    else:
        panels = local_array((layout.stages, layout.depth, side.lines + layout.vector), layout.cells)
    row, column = item % cut.busy // cut.across, item % cut.across * cut.width
    matrix = part.T if cut.by_depth else part
    origin = tensor_cores.shifted(matrix, row, column)
    target = tensor_cores.shifted(panels.mT if cut.by_depth else panels, row, column)
    lines = np.int32(part.shape[1] - (row if cut.by_depth else column))
    in_background = has_feature("tensor_cores") and layout.cells == part.dtype and tensor_cores.can_copy(part)
    return Source(cut, matrix, panels, item, (row, column), origin, target, lines, in_background)


def sources(operand: Any, layout: Layout, side: Side, item: int) -> tuple[Source, ...]:
    """Prepare to fetch each part of an operand."""
    cut = constant_call(_cut, layout, side, accesses.is_by_columns(operand))
    if operand.dtype.kind != "c":
        return (_source(operand, layout, side, cut, item),)
    real = _source(operand.real, layout, side, cut, item)
    return real, _source(operand.imag, layout, side, cut, item)


def _copy_by_elements(source: Source, layout: Layout, slot: int, start: int) -> None:
    cut, matrix, panel = source.cut, source.matrix, accesses.entry(source.panels, slot)
    top, left = (0, start) if cut.by_depth else (start, 0)
    for number in range(source.item, cut.rows * cut.columns, layout.items):
        row, column = number // cut.columns, number % cut.columns
        value = layout.cells.type(0)
        if top + row < matrix.shape[0] and left + column < matrix.shape[1]:
            value = accesses.read(matrix, (top + row, left + column), 1)[0]
        accesses.write(panel.T if cut.by_depth else panel, (row, column), (value,))


def _is_busy(source: Source, layout: Layout) -> bool:
    return source.cut.busy == layout.items or source.item < source.cut.busy


def _depth_from_corner(source: Source, depth: Any) -> Any:
    return depth - np.int32(source.corner[1 if source.cut.by_depth else 0])


def fetch(source: Source, layout: Layout, slot: int, start: int, depth: Any) -> tuple[Any, ...]:
    """Start to fill a slot with the panel from `start` on the summed axis, and with zeros past `depth`."""
    cut, matrix = source.cut, source.matrix
    top, left = (0, start) if cut.by_depth else (start, 0)
    if source.in_background:
        room = source.lines, _depth_from_corner(source, depth)
        rows, columns = room if cut.by_depth else room[::-1]
        if _is_busy(source, layout):
            target = accesses.entry(source.target, slot)
            for down, across in cut.steps:
                exists, at = (rows > down) & (columns > across), (top + down, left + across)
                tensor_cores.copy(target, (down, across), source.origin, at, cut.width, exists)
        return ()
    if layout.halves:
        _copy_by_elements(source, layout, slot, start)
        return ()
    top, left = top + source.corner[0], left + source.corner[1]
    rows, columns = matrix.shape
    places = [(min(top + down, rows - 1), min(left + across, columns - 1)) for down, across in cut.steps]
    return (*[accesses.read(matrix, place, 1)[0] for place in places],)


def stage(source: Source, layout: Layout, slot: int, depth: Any, fetched: tuple[Any, ...]) -> None:
    """Finish what `fetch` began, apart from waiting for copies."""
    if len(fetched) > 0 and _is_busy(source, layout):
        target, room = accesses.entry(source.target, slot), _depth_from_corner(source, depth)
        for at in unroll(range(len(fetched))):
            down, across = source.cut.steps[at]
            # Lines past the edge may hold anything, since their sums are never stored.
            exists = room > (across if source.cut.by_depth else down)
            value = layout.cells.type(fetched[at]) if exists else layout.cells.type(0)
            accesses.write(target, (down, across), (value,))
