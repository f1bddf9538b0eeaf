"""Fused expressions as data, and the kernel-language functions that evaluate them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cl_array._base.layout import Ints, Layout
from cl_array._base.tuning import FUNCTION_COST


@dataclass(frozen=True, slots=True, eq=False)
class Operation:
    """A scalar function at fixed dtypes. Cache keys compare it by identity, so create each only once."""

    function: Callable[..., Any]
    casts: tuple[type | None, ...]
    """The type that each operand is first cast to, or None."""
    dtype: np.dtype[Any]
    cost: float
    """The time for one element, as the number of bytes that memory would move meanwhile."""
    converts: np.dtype[Any] | None = None
    """For a cast or a copy, the dtype of the operand."""
    is_opaque: bool = False
    """Whether it may fail, loop or have effects, so that it may run only for the elements asked for."""
    original: Callable[..., Any] | None = None
    """For a ufunc, the function of NumPy's arrays that has the same floating-point errors."""


def identity(value: Any) -> Any:
    return value


@functools.cache
def conversion(source: np.dtype[Any], target: np.dtype[Any]) -> Operation:
    """The operation that casts between two dtypes, or copies if they are the same."""
    function, cost = (identity, 0) if source == target else (target.type, 0.25)
    return Operation(function, (None,), target, cost, source)


@functools.cache
def choice(dtype: np.dtype[Any]) -> Operation:
    """`where`, for a boolean and two operands of one dtype."""
    return Operation(np.where, (None, None, None), dtype, 0.25)


class Counter(NamedTuple):
    """The layout of an input whose elements are positions along the one axis that has a stride.

    Its argument is the first position, or a tuple of that and the step.
    """

    shape: Ints
    strides: Ints


OperandLayouts = tuple[Layout | None, ...]
"""The layout of each operand of a kernel, or None for a number."""

Pattern = Ints | int | None
"""The axes of the iteration that index an array, the axis of a counter, or None for any other argument."""

Outline = tuple[Any, ...]
"""An expression in prefix order, with one mark for each value: the operation of a pending node, the strides
of a stored node, or None for a number. A repeated node is marked by the position of its first mark.

An outline has no extents, since each is 1 or that of the iteration. The stride of an extent of 1 is None.
The strides of a `Counter` have the tag `COUNTER` in front. Those with the tag `DECLARED` precede a value
whose shape and memory order do not follow from its operands."""

COUNTER, DECLARED = "counter", "declared"


@functools.lru_cache(4096)
def mark_of(shape: Ints, strides: Ints) -> tuple[int | None, ...]:
    """The mark of an array in an outline."""
    if 1 not in shape:
        return strides
    return tuple([None if extent == 1 else stride for extent, stride in zip(shape, strides, strict=True)])


def layout_of(mark: Sequence[int | None], shape: Ints) -> Layout:
    """The layout of an array that has some mark and broadcasts to a shape."""
    pairs = zip(shape[len(shape) - len(mark) :], mark, strict=True)
    return tuple([1 if step is None else extent for extent, step in pairs]), tuple(
        [step or 0 for step in mark]
    )


def parse_outline(
    outline: Outline, shape: Ints, declared: dict[int, Layout] | None = None
) -> tuple[tuple[Any, ...], Ints, OperandLayouts]:
    """The `steps` and `results` of a `FusedExpression`, and the layouts of its inputs in traced order.

    The declared layouts are added to `declared`, by step.
    """
    steps: list[Any] = []
    layouts: list[Any] = []
    step_of: dict[int, int] = {}
    remaining = enumerate(outline)

    def take(position: int, mark: Any) -> int:
        if isinstance(mark, int):
            return step_of[mark]
        if isinstance(mark, Operation):
            operands = tuple([take(*next(remaining)) for _ in mark.casts])
            steps.append((mark, operands))
        elif mark and mark[0] == DECLARED:
            step_of[position] = step = take(*next(remaining))
            if declared is not None:
                declared[step] = layout_of(mark[1:], shape)
            return step
        else:
            steps.append(None)
            if mark and mark[0] == COUNTER:
                layouts.append(Counter(*layout_of(mark[1:], shape)))
            else:
                layouts.append(None if mark is None else layout_of(mark, shape))
        step_of[position] = len(steps) - 1
        return len(steps) - 1

    results = tuple([take(position, mark) for position, mark in remaining])
    return tuple(steps), results, tuple(layouts)


class FusedExpression(NamedTuple):
    """Everything that determines an expression's code. It is the cache key of its kernel."""

    steps: tuple[Any, ...]
    """For each value, None if it is the next input, else an operation and the positions of its operands."""
    results: Ints
    patterns: tuple[Pattern, ...]
    """One for each input, then one for each target."""
    ranks: Ints
    """For each index of the kernel, how many axes of the iteration are flattened into it."""


def cost_of(steps: Sequence[Any]) -> float:
    """The cost of the arithmetic for one element, in the unit of `Operation.cost`."""
    return sum(step[0].cost for step in steps if step)


@functools.lru_cache(4096)
def work_of(outline: Outline) -> float:
    """The time for one element, where a copy's is 1. It is infinite if a user's function might loop."""
    operations = [mark for mark in outline if type(mark) is Operation]
    if any(operation.is_opaque for operation in operations):
        return math.inf
    return 1 + sum(operation.cost for operation in operations) / FUNCTION_COST


def calls_functions(steps: Sequence[Any]) -> bool:
    """Whether any step is a function such as `exp`, rather than a few instructions."""
    return any(step[0].cost >= FUNCTION_COST for step in steps if step)


def needs_own_vectors(expression: FusedExpression) -> bool:
    """Whether a CPU should run it in an independent loop. Drivers would gather what it reads by counters."""
    has_counters = any(type(pattern) is int for pattern in expression.patterns)
    return has_counters and not any(step[0].is_opaque for step in expression.steps if step)


def locator(expression: FusedExpression) -> Callable[..., Any]:
    """A device function that turns the kernel's indices into one index for each axis of the iteration."""
    first = len(expression.patterns)
    splits = []
    for number, rank in enumerate(expression.ranks):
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


def _counted(start: Any, position: Any) -> Any:
    return start[0] + start[1] * int(position) if isinstance(start, tuple) else start + int(position)


def evaluator(expression: FusedExpression) -> Callable[..., Any]:
    """A device function that computes the tuple of results at an index for each axis."""
    count = expression.steps.count(None)
    loads = tuple(enumerate(expression.patterns[:count]))
    # On the device the inputs come first, and each cast is a step of its own.
    inputs = iter(range(count))
    places: list[int] = []
    calls: list[tuple[Any, Ints]] = []
    for step in expression.steps:
        if step is None:
            places.append(next(inputs))
            continue
        operation, operands = step
        arguments = []
        for cast, operand in zip(operation.casts, operands, strict=True):
            if cast is not None:
                calls.append((cast, (places[operand],)))
            arguments.append(places[operand] if cast is None else count + len(calls) - 1)
        calls.append((operation.function, tuple(arguments)))
        places.append(count + len(calls) - 1)
    steps = tuple(calls)
    results = tuple(places[result] for result in expression.results)

    def evaluate(arguments: Any, position: Any) -> Any:
        values: Any = ()
        for slot, axes in loads:
            if axes is None:
                values = (*values, arguments[slot])
            elif isinstance(axes, int):
                values = (*values, _counted(arguments[slot], position[axes]))
            else:
                values = (*values, arguments[slot][(*[position[axis] for axis in axes],)])
        for function, operands in steps:
            values = (*values, function(*[values[operand] for operand in operands]))
        return (*[values[result] for result in results],)

    return evaluate


@functools.lru_cache(4096)
def reader(expression: FusedExpression) -> Callable[..., Any]:
    """A device function that computes the tuple of results at the kernel's indices."""
    locate, evaluate = locator(expression), evaluator(expression)

    def read(arguments: Any, index: Any) -> Any:
        return evaluate(arguments, locate(arguments, index))

    return read
