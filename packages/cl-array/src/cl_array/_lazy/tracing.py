"""Reading the graph for a launch: an expression's outline, which keys its plan, and its operands.

Every launch runs this, so whatever can be derived from the outline belongs in the cached plan instead.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from cl_array._base.layout import Ints, dense_strides, restrided, stretched
from cl_array._lazy.graph import Node, stored
from cl_array._lazy.indexings import Packing, Window, through_all
from cl_array._planning.arrangement import Arrangement
from cl_array._planning.elementwise import result_layouts
from cl_array._planning.expression import COUNTER, DECLARED, Outline
from cl_core.extend import View


def trace(roots: Sequence[Node]) -> tuple[Outline, list[Any]]:
    """The outline of some nodes, and the stored nodes and numbers that they read."""
    marks: list[Any] = []
    operands: list[Any] = []
    _walk(roots, marks, operands, {}, ())
    return tuple(marks), operands


def _walk(
    values: Sequence[Any],
    marks: list[Any],
    operands: list[Any],
    seen: dict[Node, int],
    windows: tuple[Window, ...],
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
                    value = stored(view := _seen_through(windows, view))
                marks.append((view.shape, view.strides))
                operands.append(value)
            elif value.indexing is None:
                marks.append(value.operation)
                _walk(value.operands, marks, operands, seen, windows)
            else:
                _walk_indexed(value, marks, operands, windows)


def _seen_through(windows: tuple[Window, ...], view: View) -> View:
    strides, shift = through_all(windows, view.shape, view.strides)
    return restrided(view, windows[-1].shape, strides, shift)


def _walk_indexed(node: Node, marks: list[Any], operands: list[Any], windows: tuple[Window, ...]) -> None:
    indexing: Any = node.indexing
    if type(indexing) is Packing:
        assert not windows
        marks.append((node.shape, node.strides))  # `bind` makes it a stored node.
        operands.append(node)
        return
    if not windows:  # Below a window, every value has the window's shape.
        marks.append((DECLARED, node.shape, node.strides))
    if type(indexing) is Window:
        _walk(node.operands, marks, operands, {}, (indexing, *windows))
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
    return (COUNTER, shape, tuple(step * pitch for step in steps)), sum(steps), shift


def pending_strides(node: Node) -> Ints:
    """The strides that a pending node will have once it is materialised: those of NumPy's result."""
    if len(node.shape) < 2:
        return dense_strides(node.shape, node.dtype.itemsize)
    return result_layouts(trace((node,))[0])[0][1]


def bind(operands: Sequence[Any], arrangement: Arrangement, *first: Any) -> tuple[Any, ...]:
    """A kernel's arguments: `first`, then the operands in their arranged layouts, then the divisors."""
    arguments = [*first]
    for operand, wanted in zip(operands, arrangement.layouts):  # noqa: B905
        if wanted is None:
            arguments.append(operand)
            continue
        view = operand.view or operand.indexing.pack(operand)
        shape, strides = wanted
        if view.strides != strides or view.shape != shape:
            last = operand.arranged
            if last is None or last.strides != strides or last.shape != shape:
                last = View(view.allocation, view.offset, shape, strides, view.dtype, view.writable)
                operand.arranged = last
            view = last
        arguments.append(view)
    return tuple(arguments) + arrangement.divisors
