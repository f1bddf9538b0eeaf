"""Give the passes this launch's sizes, and write the host's tests of the preconditions that they choose."""

from __future__ import annotations

from collections.abc import Callable

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.polynomials import Polynomial
from cl_compiler._analysis.preconditions import FUNCTIONS, Derived, Preconditions, Sample
from cl_compiler._front.entry import Translation
from cl_compiler._ir.operations import LaunchSize, QueryOp
from cl_compiler._ir.types import Parameter
from cl_compiler._launch.planner import Planner, Shape, smallest
from cl_compiler._typing.inputs import GlobalSize


def sample(translation: Translation, shape: Shape) -> Sample:
    """The integer arguments and sizes of this launch. An empty or invalid size counts as one work-item."""
    device, inputs, rank = translation.device, translation.inputs, translation.kernel.rank
    planner = Planner("", device, rank, translation.cooperative, device.max_work_group_size)
    try:
        plan = planner.plan(*shape)
    except (TypeError, ValueError):  # The launch raises it again, with the limits of the built kernel.
        plan = None
    items, padded, group = plan if plan and plan[1] else (*smallest(rank), smallest(rank)[0])
    assert padded is not None

    def value(leaf: Parameter | LaunchSize) -> int | None:
        if isinstance(leaf, LaunchSize):
            size = group[leaf.axis]
            return size if leaf.op is QueryOp.LOCAL_SIZE else padded[leaf.axis] // size
        source = inputs.sources[leaf]
        if isinstance(source, GlobalSize):
            return items[source.axis]
        return int(inputs.integers[leaf]) if leaf in inputs.integers else None

    return value


def misses(
    translation: Translation,
    preconditions: Preconditions,
    leaf: Callable[[Parameter | LaunchSize], str],
    constant: Callable[[object], str],
) -> list[str]:
    """Python tests for a launch that breaks a precondition, or that meets those of a faster variant."""

    def atom(number: int) -> str:
        symbol = preconditions.symbols[number]
        if isinstance(symbol, Derived):
            return f"{constant(FUNCTIONS[symbol.op])}({total(symbol.left)}, {total(symbol.right)})"
        if isinstance(symbol, LaunchSize):
            return f"({leaf(symbol)})"
        # NumPy's integers would wrap.
        return (
            leaf(symbol)
            if type(translation.inputs.integers.get(symbol, 0)) is int
            else f"int({leaf(symbol)})"
        )

    def factors(monomial: tuple[int, ...]) -> list[str]:
        match [preconditions.symbols[number] for number in monomial]:
            case [LaunchSize() as one, LaunchSize() as other] if one.axis == other.axis and one != other:
                return [f"padded[{one.axis}]"]
        return [*map(atom, monomial)]

    def total(polynomial: Polynomial) -> str:
        terms = (
            " * ".join([*[str(factor)] * (factor != 1 or not monomial), *factors(monomial)])
            for monomial, factor in polynomial.items()
        )
        return " + ".join(terms) or "0"

    def hold(goals: list[Polynomial]) -> str:
        return " and ".join(" <= ".join(map(total, polynomials.sides(goal))) for goal in goals)

    conditions = [f"not ({hold(preconditions.required)})"] if preconditions.required else []
    return [*conditions, hold(preconditions.unmet)] if preconditions.unmet else conditions
