"""An expression as a compile-time program, and the device function that unrolls one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cl_array._base.layout import Ints
from cl_array._base.tuning import FUNCTION_COST
from cl_array._planning.operations import Operation

Geometry = tuple[tuple[Ints, Ints] | None, ...]
"""The shape and strides of each item of a kernel, or None for a number."""

Pattern = Ints | None
"""Which axes of the iteration index an argument, or None for a number."""

Outline = tuple[Any, ...]
"""A mark for each value, followed by those of its operands. A pending node's is its operation, a stored
node's its shape and strides, and a number's None. A node met before has the position of its first mark."""


class Expression(NamedTuple):
    """The `steps` and `results` of a Program, and the geometry of its inputs."""

    steps: tuple[Any, ...]
    results: tuple[int, ...]
    geometry: Geometry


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


class Program(NamedTuple):
    """All that decides the code of an expression, and nothing else: the key of its kernel."""

    steps: tuple[Any, ...]
    """For each value, None if it is the next input, else an operation and the positions of its operands."""
    results: Ints
    patterns: tuple[Pattern, ...]
    """One for each input, then one for each target."""
    ranks: Ints
    """How many axes of the iteration each index of the kernel stands for."""


def cost_of(steps: Sequence[Any]) -> float:
    """The arithmetic of one element, in the unit of `Operation.cost`."""
    return sum(step[0].cost for step in steps if step)


def calls_functions(steps: Sequence[Any]) -> bool:
    """Whether a step may be more than a few instructions."""
    return any(step[0].cost >= FUNCTION_COST for step in steps if step)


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
    calls: list[tuple[Any, Ints]] = []
    for step in program.steps:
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


def reader(program: Program) -> Callable[..., Any]:
    """The device function from the arguments and the kernel's indices to the tuple of results."""
    locate, evaluate = locator(program), evaluator(program)

    def read(arguments: Any, index: Any) -> Any:
        return evaluate(arguments, locate(arguments, index))

    return read
