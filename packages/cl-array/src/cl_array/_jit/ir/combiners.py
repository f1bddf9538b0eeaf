"""The associative operations that reductions combine values with."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from cl_array._jit.ir.expressions import EXACT, Expr, call, const
from cl_array._jit.ir.kinds import INT, Kind, integer_range


def larger(best: Any, other: Any) -> Any:
    """Python's `max(best, other)`, which passes over a NaN that comes second."""
    return other if other > best else best


def smaller(best: Any, other: Any) -> Any:
    """Python's `min(best, other)`."""
    return other if other < best else best


def last(earlier: Any, later: Any) -> Any:
    """What a variable that every iteration sets holds after the loop."""
    return later


IN_ORDER = (last, *EXACT.values())
"""The operations that only consecutive iterations may be combined with, one after another."""
LEAST = (np.minimum, min, smaller)
GREATEST = (np.maximum, max, larger)


def neutral(function: Any, kind: Kind) -> Expr:
    """The value that an operation leaves its other operand unchanged with."""
    if function in LEAST or function in GREATEST:
        ends = (-np.inf, np.inf) if kind.family == "f" else integer_range(kind.dtype)
        return const(kind.type(ends[function in LEAST]))
    if function is operator.and_ and kind.family == "i":
        return const(kind.type(integer_range(kind.dtype)[1] if kind.dtype.kind == "u" else -1))
    return const(kind.type(function in (operator.mul, operator.and_, EXACT[operator.mul])))


def combined(function: Any, left: Expr, right: Expr) -> Expr:
    """Apply such an operation."""
    return (
        left + right
        if function is operator.add and left.kind == INT
        else call(function, left.kind, left, right)
    )
