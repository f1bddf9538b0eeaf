"""An expression's outline, by which its launch is looked up, and the steps that an outline stands for.

Each launch traces its expression, so that walk does as little as it can. The rest is done once for a plan.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from cl_array._fusion.arrangement import Geometry
from cl_array._fusion.graph import Node, Operation

Outline = tuple[Any, ...]
"""A mark for each value, followed by those of its operands. A pending node's is its operation, a stored
node's its shape and strides, and a number's None. A node met before has the position of its first mark."""


class Expression(NamedTuple):
    """The `steps` and `results` of a Program, and the geometry of its inputs."""

    steps: tuple[Any, ...]
    results: tuple[int, ...]
    geometry: Geometry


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


def spelled_out(outline: Outline) -> Expression:
    """The expression that has an outline. Its inputs are in the order of the traced items."""
    steps: list[Any] = []
    geometry: list[Any] = []
    step_of: dict[int, int] = {}
    remaining = enumerate(outline)

    def take(position: int, mark: Any) -> int:
        if isinstance(mark, int):
            return step_of[mark]
        if isinstance(mark, Operation):
            operands = tuple([take(*next(remaining)) for _ in mark.casts])
            steps.append((mark, operands))
        else:
            steps.append(None)
            geometry.append(mark)
        step_of[position] = len(steps) - 1
        return len(steps) - 1

    results = tuple([take(position, mark) for position, mark in remaining])
    return Expression(tuple(steps), results, tuple(geometry))
