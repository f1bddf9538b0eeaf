"""An expression as a compile-time program, and the device function that unrolls one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cl_array._fusion.graph import Node
from cl_array._layout import broadcast_strides, is_contiguous, restrided
from cl_core.extend import View

_Ints = tuple[int, ...]
Pattern = _Ints | None
"""Which axes of the iteration index an argument, or None for a number."""

_ALONG: Pattern = (0,)
_SINGLE: Pattern = ()


class Program(NamedTuple):
    """All that decides the code of an expression, and nothing else: the key of its kernel."""

    steps: tuple[Any, ...]
    """For each value, None if it is the next input, else an operation and the positions of its operands."""
    results: _Ints
    patterns: tuple[Pattern, ...]
    """One for each input, then one for each target."""
    ranks: _Ints
    """How many axes of the iteration each index of the kernel stands for."""


def trace(roots: Sequence[Node]) -> tuple[tuple[Any, ...], _Ints, list[Any]]:
    """The steps and results of a program, and its inputs: stored nodes and numbers."""
    steps: list[Any] = []
    inputs: list[Any] = []
    positions: dict[Node, int] = {}
    results = _trace(roots, steps, inputs, positions)
    return tuple(steps), tuple(results), inputs


def _trace(operands: Sequence[Any], steps: list[Any], inputs: list[Any], seen: dict[Node, int]) -> list[int]:
    positions = []
    for operand in operands:
        if type(operand) is not Node:
            position = len(steps)
            steps.append(None)
            inputs.append(operand)
        elif operand in seen:
            position = seen[operand]
        else:
            if operand.view is None:
                steps.append((operand.operation, *_trace(operand.operands, steps, inputs, seen)))
            else:
                steps.append(None)
                inputs.append(operand)
            position = seen[operand] = len(steps) - 1
        positions.append(position)
    return positions


def arrange_flat(items: Sequence[Any], size: int) -> tuple[list[Any], tuple[Pattern, ...]] | None:
    """The arguments and patterns for one flat index, if no item is strided or partly broadcast."""
    arguments = []
    patterns: list[Pattern] = []
    for item in items:
        if type(item) is not Node:
            arguments.append(item)
            patterns.append(None)
        elif item.size == size:
            flat = item.flat or _flatten(item)
            if flat is None:
                return None
            arguments.append(flat)
            patterns.append(_ALONG)
        elif item.size == 1:
            assert item.view is not None
            arguments.append(restrided(item.view, (), ()) if item.shape else item.view)
            patterns.append(_SINGLE)
        else:
            return None
    return arguments, tuple(patterns)


def _flatten(node: Node) -> View | None:
    view = node.view
    assert view is not None
    strides = (view.dtype.itemsize,)
    if view.strides == strides:
        node.flat = view
    elif is_contiguous(view):
        node.flat = restrided(view, (node.size,), strides)
    return node.flat


Axis = tuple[int, _Ints]
"""An axis of the iteration: its extent, and the stride of each stored item along it."""


def axes_of(items: Sequence[Any], shape: _Ints) -> list[Axis]:
    """The axes of a shape that all items broadcast to."""
    strides = [broadcast_strides(item.view, shape) for item in items if type(item) is Node]  # type: ignore[arg-type]
    return [(extent, tuple(each[axis] for each in strides)) for axis, extent in enumerate(shape)]


def collapse(axes: Sequence[Axis]) -> list[Axis]:
    """The fewest axes that visit the same elements in the same order."""
    merged: list[Axis] = []
    for extent, strides in axes:
        if extent == 1:
            continue
        if merged and merged[-1][1] == tuple([extent * stride for stride in strides]):
            merged[-1] = (merged[-1][0] * extent, strides)
        else:
            merged.append((extent, strides))
    return merged


def arrange(items: Sequence[Any], groups: Sequence[Sequence[Axis]]) -> tuple[list[Any], tuple[Pattern, ...]]:
    """The arguments and patterns for one index for each group of axes.

    A view loses the axes that it is broadcast along, so the compiler knows them. The extents that split
    the index of a group of several axes come last.
    """
    axes = [axis for group in groups for axis in group]
    arguments: list[Any] = []
    patterns: list[Pattern] = []
    column = 0
    for item in items:
        if type(item) is not Node:
            arguments.append(item)
            patterns.append(None)
            continue
        assert item.view is not None
        used = tuple([number for number, axis in enumerate(axes) if axis[1][column]])
        shape = tuple([axes[number][0] for number in used])
        arguments.append(restrided(item.view, shape, tuple([axes[number][1][column] for number in used])))
        patterns.append(used)
        column += 1
    for group in groups:
        if len(group) > 1:
            size = 1
            for extent, _ in group:
                size *= extent
            # Division is several times faster in 32 bits.
            word = np.uint32 if size < 2**32 else np.uint64
            arguments.extend(word(extent) for extent, _ in reversed(group[1:]))
    return arguments, tuple(patterns)


def locator(program: Program) -> Callable[..., Any]:
    """The device function from the arguments and the kernel's indices to an index for each axis."""
    first = len(program.patterns)
    splits = []
    for number, rank in enumerate(program.ranks):
        if rank:
            splits.append((number, tuple(range(first, first + rank - 1))))
            first += rank - 1
    groups = tuple(splits)

    def locate(arguments: Any, index: Any) -> Any:
        position: Any = ()
        for number, slots in groups:
            rest = index[number]
            digits: Any = ()
            for slot in slots:
                extent = arguments[slot]
                whole = extent.dtype.type(rest)
                rest = whole // extent
                digits = (whole - rest * extent, *digits)
            position = (*position, rest, *digits)
        return position

    return locate


def evaluator(program: Program) -> Callable[..., Any]:
    """The device function from the arguments and an index for each axis to the tuple of results."""
    count = program.steps.count(None)
    loads = tuple(enumerate(program.patterns[:count]))
    # On the device the inputs come first, and each cast is a step of its own.
    inputs = iter(range(count))
    places: list[int] = []
    calls: list[tuple[Any, _Ints]] = []
    for step in program.steps:
        if step is None:
            places.append(next(inputs))
            continue
        operation, *operands = step
        arguments = []
        for cast, operand in zip(operation.casts, operands, strict=True):
            if cast is not None:
                calls.append((cast, (places[operand],)))
            arguments.append(places[operand] if cast is None else count + len(calls) - 1)
        calls.append((operation.function, tuple(arguments)))
        places.append(count + len(calls) - 1)
    steps = tuple(calls)
    results = tuple(places[result] for result in program.results)

    def evaluate(arguments: Any, position: Any) -> Any:
        values: Any = ()
        for slot, axes in loads:
            if axes is None:
                values = (*values, arguments[slot])
            else:
                values = (*values, arguments[slot][(*[position[axis] for axis in axes],)])
        for function, operands in steps:
            values = (*values, function(*[values[operand] for operand in operands]))
        return (*[values[result] for result in results],)

    return evaluate
