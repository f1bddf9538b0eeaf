"""Find or compile the region that begins at a place, for the values that the variables have now."""

from __future__ import annotations

import ast
import types
from collections import Counter
from dataclasses import dataclass
from typing import Any

import cl_core as cl
from cl_array._jit.front import appending
from cl_array._jit.front.inputs import Inputs
from cl_array._jit.front.region import Surroundings, trace
from cl_array._jit.front.syntax import exits
from cl_array._jit.front.tracer import Options
from cl_array._jit.front.values import Range, TooLarge, Unsupported
from cl_array._jit.host.entry import Entry, entry_function
from cl_array._jit.host.regions import CompiledRegion, compiling
from cl_array._jit.host.rewriting import Place, Rewritten
from cl_array._jit.ir.expressions import ONE, ZERO, const
from cl_array._jit.ir.facts import Preconditions
from cl_array._jit.ir.statements import Origin

_MOST_WITH_PRECONDITIONS = 12
_MOST_VARIANTS = 64
_LONGEST_REGION = 256
_ROUNDS = 1024, 16
"""A `while` loop that appends runs so many iterations at a time: the first number whose items have room."""


@dataclass(frozen=True)
class Variant:
    """What to do at a place, for the calls that `enter` accepts."""

    enter: Entry
    count: int
    """The statements that the region has, or 0 if CPython must run the first."""
    region: CompiledRegion | None = None
    problem: Unsupported | None = None
    is_whole: bool = False
    """Whether the region is the whole function, and sets none of its closure's variables."""


def _as_refusal(error: Exception) -> Unsupported:
    """Whatever stops a compilation, nothing has run yet, so CPython can still give the answer."""
    if isinstance(error, Unsupported):
        return error
    if isinstance(error, RecursionError):
        return TooLarge("it is nested too deeply")
    return Unsupported(f"the compiler failed with {type(error).__name__}: {error}")


class Site:
    """The variants of one place, for one device and set of options."""

    def __init__(
        self, function: Rewritten, place: Place, device: cl.Device, options: Options, on_device: bool
    ) -> None:
        self._function, self._place = function, place
        self._device, self._options, self._on_device = device, options, on_device
        self._variants: list[Variant] = []
        self._alike: Counter[object] = Counter()
        """For each set of input types, the variants that differ only in their preconditions."""

    def find(self, function: types.FunctionType, cells: tuple[types.CellType, ...]) -> tuple[Variant, Any]:
        """The variant for a call, and its inputs."""
        for variant in self._variants:
            if (entered := variant.enter(function, cells)) is not None:
                return variant, entered
        if len(self._variants) < _MOST_VARIANTS:
            with compiling:
                variant, types_met = self._compile(function, cells, True)
                self._alike[types_met] += 1
                if self._alike[types_met] > _MOST_WITH_PRECONDITIONS:
                    variant, _ = self._compile(function, cells, False)
                self._variants = [*self._variants, variant]
            if (entered := variant.enter(function, cells)) is not None or variant.region is None:
                return variant, entered
        return self._refusal(Unsupported("the types or constants that it uses keep changing")), None

    def _refusal(self, problem: Unsupported, inputs: Inputs | None = None, *conditions: Any) -> Variant:
        source, node = self._function.source, self._place.statements[0]
        problem.origin = problem.origin or Origin(
            source.file, self._function.code.co_name, node.lineno, source.line(node.lineno)
        )
        problem.__traceback__ = problem.__context__ = None
        return Variant(entry_function(inputs, conditions) if inputs else lambda *call: (), 0, None, problem)

    def _compile(
        self, function: types.FunctionType, cells: tuple[types.CellType, ...], assuming: bool
    ) -> tuple[Variant, object]:
        """The longest run of statements from this place that can be one region, and its inputs' signature."""
        rewritten, statements = self._function, self._place.statements[:_LONGEST_REGION]
        liveness = rewritten.liveness
        around = Surroundings(function, rewritten.source, rewritten.names, cells, liveness.always)
        jumps = [place for place, node in enumerate(statements) if isinstance(node, ast.Return)]
        count = jumps[0] + 1 if jumps else len(statements)
        chunks: list[int] = []
        while True:
            inputs = Inputs(self._device)
            preconditions = Preconditions(assuming)
            try:
                live = (
                    frozenset()
                    if isinstance(statements[count - 1], ast.Return)
                    else liveness.after[statements[count - 1]]
                )
                body = statements[:count]
                if chunks:
                    assert isinstance(body[0], ast.While)
                    live |= liveness.at_top[body[0]] | {exits.LEFT}
                    body = exits.in_rounds(body[0], Range(ZERO, const(chunks[0]), ONE, True))
                region = trace(body, live | liveness.always, around, inputs, self._options, preconditions)
                compiled = CompiledRegion(region, inputs, self._options, preconditions, self._on_device)
                is_last = count == len(self._place.statements) or isinstance(
                    statements[count - 1], ast.Return
                )
                is_whole = is_last and not self._place.number and not chunks
                is_whole &= region.results.keys().isdisjoint(function.__code__.co_freevars)
                return Variant(compiled.enter, count, compiled, None, is_whole), inputs.signature()
            except Exception as error:
                problem = _as_refusal(error)
                is_loop = count == 1 and isinstance(statements[0], ast.While) and not statements[0].orelse
                is_endless = is_loop and isinstance(problem, appending.Unbounded)
                if chunks := chunks[1:] if chunks else [*_ROUNDS] * is_endless:
                    continue
                count = min(count // 2 if problem.place is None else problem.place, count - 1)
                if not count:
                    conditions = *preconditions.assumed, *preconditions.unchanged()
                    return self._refusal(problem, inputs, *conditions), inputs.signature()
            finally:
                inputs.forget()
