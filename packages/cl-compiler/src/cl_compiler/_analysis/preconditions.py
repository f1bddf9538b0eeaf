"""Preconditions: what the generated code may rely on, because the host tests it before each launch.

The host uses Python's integers, so nothing in a precondition can overflow.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.polynomials import Polynomial
from cl_compiler._ir.operations import LaunchSize, Op
from cl_compiler._ir.types import Parameter

Sample: TypeAlias = Callable[[Parameter | LaunchSize], int | None]
"""The values in the launch being compiled for. None stands for a value that the host cannot test."""

FUNCTIONS: dict[Op, Callable[[int, int], int]] = {
    Op.FLOOR_DIV: lambda left, right: left // right if right else 0,
    Op.FLOOR_MOD: lambda left, right: left % right if right else 0,
    Op.MIN: min,
    Op.MAX: max,
}
_MOST_PRECONDITIONS = 400
_LARGEST_SYMBOL = 40


@dataclass(frozen=True, slots=True)
class Derived:
    """One of `FUNCTIONS`, applied to polynomials in earlier symbols."""

    op: Op
    left: Polynomial
    right: Polynomial


Symbol: TypeAlias = Parameter | LaunchSize | Derived


class Preconditions:
    """A launch's symbols, which are the lowest atoms, and the polynomials in them that must be `>= 0`.

    Only what the sample launch meets is required, so that launch passes. Without a sample, nothing is.
    """

    def __init__(self, sample: Sample | None) -> None:
        self.symbols: dict[int, Symbol] = {}
        self.required: list[Polynomial] = []
        self.unmet: list[Polynomial] = []
        """Preconditions that would have removed a check. A launch that meets them all gets new code."""
        self.has_sample = sample is not None
        self._sample = sample
        self._atoms: dict[object, int] = {}
        self._values: dict[int, int] = {}
        self._sizes: dict[int, int] = {}
        self._floors: dict[frozenset[tuple[tuple[int, ...], int]], None] = {}

    def atom(self, symbol: Parameter | LaunchSize) -> int:
        if symbol not in self._atoms:
            self._add(symbol, symbol, self._sample(symbol) if self._sample else None, 1)
        return self._atoms[symbol]

    def derive(self, op: Op, left: Polynomial, right: Polynomial) -> int | None:
        """The atom of a function of symbols, or None if it costs too much to evaluate at each launch."""
        key = op, frozenset(left.items()), frozenset(right.items())
        if key not in self._atoms:
            size = 1 + sum(self._sizes[atom] for monomial in (*left, *right) for atom in monomial)
            if size > _LARGEST_SYMBOL:
                return None
            first, second = self.evaluate(left), self.evaluate(right)
            value = None if first is None or second is None else FUNCTIONS[op](first, second)
            self._add(key, Derived(op, left, right), value, size)
        return self._atoms[key]

    def _add(self, key: object, symbol: Symbol, value: int | None, size: int) -> None:
        atom = self._atoms[key] = len(self._atoms) + 1
        self.symbols[atom], self._sizes[atom] = symbol, size
        if value is not None:
            self._values[atom] = value

    def evaluate(self, polynomial: Polynomial) -> int | None:
        """A polynomial's value in the sample, if that has all of its atoms."""
        value = self._values.__getitem__
        try:
            return sum([factor * math.prod(map(value, monomial)) for monomial, factor in polynomial.items()])
        except KeyError:
            return None

    def allows(self, goal: Polynomial) -> bool:
        """Whether `goal >= 0` can become a precondition."""
        value = self.evaluate(goal)
        return value is not None and value >= 0 and len(self._floors) < _MOST_PRECONDITIONS

    def require(self, goals: list[Polynomial]) -> None:
        """Add goals that `allows` accepted."""
        for goal in goals:
            self._floors[frozenset(term for term in goal.items() if term[0])] = None
        self.required += goals

    def finish(self) -> None:
        """Drop the preconditions that others imply."""
        self.required, self.unmet = polynomials.strongest(self.required), polynomials.strongest(self.unmet)
