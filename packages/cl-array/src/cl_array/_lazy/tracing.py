"""Reading the graph for a launch: an expression's outline, which keys its plan, and its operands.

Every launch runs this, so whatever can be derived from the outline belongs in the cached plan instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cl_array._base.layout import Ints, dense_strides
from cl_array._lazy.graph import Node
from cl_array._planning.arrangement import Arrangement
from cl_array._planning.elementwise import result_layouts
from cl_array._planning.expression import Outline
from cl_core.extend import View


def trace(roots: Sequence[Node]) -> tuple[Outline, list[Any]]:
    """The outline of some nodes, and the stored nodes and numbers that they read."""
    marks: list[Any] = []
    operands: list[Any] = []
    _walk(roots, marks, operands, {})
    return tuple(marks), operands


def _walk(values: Sequence[Any], marks: list[Any], operands: list[Any], seen: dict[Node, int]) -> None:
    for value in values:
        if type(value) is not Node:
            marks.append(None)
            operands.append(value)
        elif value in seen:
            marks.append(seen[value])
        else:
            seen[value] = len(marks)
            view = value.view
            if view is None:
                marks.append(value.operation)
                _walk(value.operands, marks, operands, seen)
            else:
                marks.append((view.shape, view.strides))
                operands.append(value)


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
        view = operand.view
        shape, strides = wanted
        if view.strides != strides or view.shape != shape:
            last = operand.arranged
            if last is None or last.strides != strides or last.shape != shape:
                last = View(view.allocation, view.offset, shape, strides, view.dtype, view.writable)
                operand.arranged = last
            view = last
        arguments.append(view)
    return tuple(arguments) + arrangement.divisors
