"""Adding the product of two panels to an item's sums, with tensor cores or with plain arithmetic.

Sums and panels come as one part for real numbers and two for complex ones. On either path, the order in
which an element's products are added does not depend on the tiling.
"""

from __future__ import annotations

from typing import Any

from cl_compiler._collective.tiles import accesses, tensor_cores
from cl_compiler._collective.tiles.layout import Layout, Side, first_line, place
from cl_compiler._intrinsics import has_feature, unroll
from cl_compiler._numbers.scalars.extras import fma

Parts = tuple[tuple[Any, ...], ...]


def own_view(panels: Any, layout: Layout, item: int, is_left: bool) -> Any:
    """Some panels from the depth and the line on at which an item begins to read."""
    y, x = place(layout, item)
    if not layout.tensor:
        return tensor_cores.shifted(panels, 0, y * layout.rows.run if is_left else x * layout.columns.run)
    first = (y // 8 if is_left else x // 4) * 8
    if not layout.halves:
        # Any depth may stand for any of the instruction's. A lane takes neighbours, to avoid bank conflicts.
        return tensor_cores.shifted(panels, x % 4 * 2, (first + y % 8) * (layout.rows.run if is_left else 1))
    # Four matrices give two lines at two depths, in the order in which the instruction takes them.
    row, low, high = item & 7, item >> 3 & 1, item >> 4 & 1
    depth, line = (
        (8 * high, low * layout.rows.items) if is_left else (8 * low, high * 2 * layout.columns.items)
    )
    if accesses.is_by_columns(accesses.entry(panels, 0)):
        return tensor_cores.shifted(panels, depth, first + line + row)
    return tensor_cores.shifted(panels, depth + row, first + line)


def _lines(panel: Any, side: Side, depth: int) -> tuple[Any, ...]:
    """The cells of an item's lines at one depth."""
    cells: tuple[Any, ...] = ()
    for run in unroll(range(side.runs)):
        cells = (*cells, *accesses.read(panel, (depth, first_line(side, 0, run)), side.run))
    return cells


def _lines_of_halves(panel: Any, side: Side, depth: int, is_left: bool) -> Any:
    """The cells of an item's lines at its two depths."""
    shallow: tuple[Any, ...] = ()
    deep: tuple[Any, ...] = ()
    for run in unroll(range(0, side.runs, 2)):
        line = first_line(side, 0, run)
        if accesses.is_by_columns(panel):
            a, b, c, d = tensor_cores.load_matrices(panel.T, (line, depth), False)
        else:
            a, b, c, d = tensor_cores.load_matrices(panel, (depth, line), True)
        shallow, deep = ((*shallow, a, b), (*deep, c, d)) if is_left else ((*shallow, a, c), (*deep, b, d))
    return shallow, deep


def _add_outer(sums: Any, lefts: Any, rights: Any) -> Any:
    width = len(rights)
    if sums[0].dtype.kind == "f" and has_feature("fma"):
        return (*[fma(lefts[at // width], rights[at % width], sums[at]) for at in range(len(sums))],)
    return (*[lefts[at // width] * rights[at % width] + sums[at] for at in range(len(sums))],)


def _negated(values: Any) -> Any:
    return (*[-value for value in values],)


def _negated_pair(depths: Any) -> Any:
    return _negated(depths[0]), _negated(depths[1])


def _add(add: Any, sums: Parts, lefts: Any, rights: Any, negated: Any) -> Parts:
    """`add` for each product of a part with a part."""
    real = add(sums[0], lefts[0], rights[0])
    if len(sums) == 1:
        return (real,)
    imaginary = add(sums[1], lefts[0], rights[1])
    return add(real, lefts[1], negated(rights[1])), add(imaginary, lefts[1], rights[0])


def _add_level(sums: Parts, layout: Layout, lefts: Any, rights: Any, depth: int) -> Parts:
    rows = [_lines(panel, layout.rows, depth) for panel in lefts]
    return _add(_add_outer, sums, rows, [_lines(panel, layout.columns, depth) for panel in rights], _negated)


def _cells(panels: Any, layout: Layout, side: Side, depth: int, is_left: bool) -> Any:
    if layout.halves:
        return [_lines_of_halves(panel, side, depth, is_left) for panel in panels]
    return [(_lines(panel, side, depth), _lines(panel, side, depth + 1)) for panel in panels]


def add_panels(sums: Parts, layout: Layout, lefts: Any, rights: Any) -> Parts:
    """The sums after one more panel of each part of each operand, as `own_view` gives them."""
    if layout.tensor:
        # Of the right operand, a lane holds one column for each two of its sums.
        columns = Side(layout.columns.lines, 2 * layout.columns.items, 1, layout.columns.runs)
        for depth in unroll(range(0, layout.depth, 16 if layout.halves else 8)):
            left = _cells(lefts, layout, layout.rows, depth, True)
            right = _cells(rights, layout, columns, depth, False)
            sums = _add(tensor_cores.multiply, sums, left, right, _negated_pair)
    elif has_feature("ptx"):
        for depth in unroll(range(layout.depth)):
            sums = _add_level(sums, layout, lefts, rights, depth)
    else:
        for depth in range(layout.depth):
            sums = _add_level(sums, layout, lefts, rights, depth)
    return sums
