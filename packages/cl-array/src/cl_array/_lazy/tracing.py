"""Reading the graph for a launch: an expression's outline, which keys its plan, and its operands.

Every launch runs this, so whatever can be derived from the outline belongs in the cached plan instead.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from cl_array._base.layout import Ints, dense_strides, restrided, stretched
from cl_array._lazy.graph import Node
from cl_array._lazy.indexings import Packing, Window, through_all
from cl_array._planning.expression import COUNTER, DECLARED, Outline, mark_of
from cl_array._planning.results import result_strides
from cl_core.extend import View

Trace = tuple[Outline, list[Any], dict[Node, int]]
"""An outline; the views and numbers that it reads; and its nodes, except below one with an indexing."""


def trace(roots: Sequence[Node], packs: bool = True) -> Trace:
    """The trace of some nodes. Unless `packs` is false, which leaves out operands, selections are packed."""
    marks: list[Any] = []
    operands: list[Any] = []
    seen: dict[Node, int] = {}
    _walk(roots, marks, operands, seen, (), packs)
    return tuple(marks), operands, seen


def _walk(
    values: Sequence[Any],
    marks: list[Any],
    operands: list[Any],
    seen: dict[Node, int],
    windows: tuple[Window, ...],
    packs: bool,
) -> None:
    """Trace some values, of which the kernel needs what the `windows` show, innermost first."""
    for value in values:
        if type(value) is not Node:
            marks.append(None)
            operands.append(value)
        elif value in seen:
            marks.append(seen[value])
        else:
            seen[value] = len(marks)
            view = value.view
            if view is not None:
                if windows:
                    view = _seen_through(windows, view)
                marks.append(mark_of(view.shape, view.strides) if 1 in view.shape else view.strides)
                operands.append(view)
            elif value.indexing is None:
                marks.append(value.operation)
                _walk(value.operands, marks, operands, seen, windows, packs)
            else:
                _walk_indexed(value, marks, operands, windows, packs)


def _seen_through(windows: tuple[Window, ...], view: View) -> View:
    strides, shift = through_all(windows, view.shape, view.strides)
    return restrided(view, windows[-1].shape, strides, shift)


def _walk_indexed(
    node: Node, marks: list[Any], operands: list[Any], windows: tuple[Window, ...], packs: bool
) -> None:
    indexing: Any = node.indexing
    if type(indexing) is Packing:
        assert not windows
        marks.append(mark_of(node.shape, node.strides))
        if packs:
            operands.append(indexing.pack(node))
        return
    if not windows:  # Below a window, every value has the window's shape.
        marks.append((DECLARED, *mark_of(node.shape, node.strides)))
    if type(indexing) is Window:
        _walk(node.operands, marks, operands, {}, (indexing, *windows), packs)
        return
    marks += node.operation, *(None,) * len(node.operands)
    operands += [each.view if type(each) is Node else each for each in node.operands]
    for axis, start in zip(indexing.axes, indexing.starts, strict=True):
        mark, step, shift = _counter(node.shape, axis, node.strides[axis], windows)
        marks.append(mark)
        operands.append(start + shift if step in (0, 1) else (start + shift, step))


@functools.lru_cache(4096)
def _counter(shape: Ints, axis: int, pitch: int, windows: tuple[Window, ...]) -> tuple[Any, int, int]:
    """The mark, step and first value of the positions along an axis, as some windows show them."""
    steps, shift = through_all(windows, shape, tuple(int(each == axis) for each in range(len(shape))))
    shape = windows[-1].shape if windows else shape
    steps = stretched(shape, steps, len(shape))
    # With the strides of the memory that it indexes, a counter guides the order of the iteration.
    return (COUNTER, *mark_of(shape, tuple(step * pitch for step in steps))), sum(steps), shift


def pending_strides(node: Node) -> Ints:
    """The strides that a pending node will have once it is materialised: those of NumPy's result."""
    if len(node.shape) < 2:
        return dense_strides(node.shape, node.dtype.itemsize)
    return result_strides(trace((node,), packs=False)[0], node.shape)[0]
