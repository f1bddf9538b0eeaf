"""An expression's outline, by which its launch is looked up, and the steps that an outline stands for.

Each launch traces its expression, so that walk does as little as it can. The rest is done once for a plan.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cl_array._base.layout import Ints, dense_strides
from cl_array._base.order import iteration_order, order_of_copy, strides_descend, strides_in
from cl_array._lazy.graph import Node, gather
from cl_array._planning.arrangement import Arrangement
from cl_array._planning.operations import conversion
from cl_core.extend import View


def trace(values: Sequence[Any], marks: list[Any], items: list[Any], seen: dict[Node, int]) -> None:
    """Add the outline of some values to `marks`, and their inputs, stored nodes and numbers, to `items`."""
    for value in values:
        if type(value) is not Node:
            marks.append(None)
            items.append(value)
        elif value in seen:
            marks.append(seen[value])
        else:
            seen[value] = len(marks)
            view = value.view
            if view is None:
                marks.append(value.operation)
                trace(value.operands, marks, items, seen)
            else:
                marks.append((view.shape, view.strides))
                items.append(value)


def _reads_c_order(node: Node) -> bool:
    """Whether all the memory that a pending value reads is in C order. This is the usual case."""
    waiting, seen = [node], set()
    for each in waiting:
        for operand in each.operands:
            if type(operand) is Node:
                if (view := operand.view) is not None:
                    if not strides_descend(view.shape, view.strides):
                        return False
                elif operand not in seen:
                    seen.add(operand)
                    waiting.append(operand)
    return True


def pending_strides(node: Node) -> Ints:
    """The strides that a pending value gets when it is stored: those of NumPy's result."""
    if len(node.shape) < 2 or _reads_c_order(node):
        return dense_strides(node.shape, node.dtype.itemsize)
    strides: dict[Node, Ints] = {}
    for part in gather((node,), {}):
        if part.view is not None:
            strides[part] = part.view.strides
            continue
        arrays = [operand for operand in part.operands if type(operand) is Node]
        if not arrays:
            order = None
        elif part.operation is conversion(arrays[0].dtype, part.dtype):
            order = order_of_copy(part.shape, strides[arrays[0]], arrays[0].dtype.itemsize)
        else:
            order = iteration_order(*dict.fromkeys((each.shape, strides[each]) for each in arrays))
        strides[part] = strides_in(order, part.shape, part.dtype.itemsize)
    return strides[node]


def bind(items: Sequence[Any], arrangement: Arrangement, *first: Any) -> tuple[Any, ...]:
    """A kernel's arguments: some first ones, then those for some stored nodes and numbers."""
    arguments = [*first]
    for item, wanted in zip(items, arrangement.geometry):  # noqa: B905
        if wanted is None:
            arguments.append(item)
            continue
        view = item.view
        shape, strides = wanted
        if view.strides != strides or view.shape != shape:
            last = item.arranged
            if last is None or last.strides != strides or last.shape != shape:
                last = View(view.allocation, view.offset, shape, strides, view.dtype, view.writable)
                item.arranged = last
            view = last
        arguments.append(view)
    return tuple(arguments) + arrangement.divisors
