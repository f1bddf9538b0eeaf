"""What library functions need to know about the float type that they were given."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import DType

meanings = Meanings(numeric=True)

Real: TypeAlias = Any
"""A float32 or a float64. The arguments of one function have the same type."""
Pair: TypeAlias = tuple[Real, Real]

where: Callable[[Any, Real, Real], Real] = np.where
"""NumPy's own annotations do not fit numbers."""


class Limits(NamedTuple):
    """Thresholds, as Python floats."""

    epsilon: float
    smallest: float
    """The least normal number."""
    largest: float
    largest_exponent: float
    """The greatest whole number whose exponential is finite."""


@functools.cache
def _limits(dtype: DType) -> Limits:
    info = np.finfo(dtype)
    largest = float(info.max)
    return Limits(float(info.eps), float(info.tiny), largest, math.log(largest) // 1)


def limits_of(number: Real) -> Limits:
    """The limits of a number's type, which are compile-time constants."""
    return _limits(number.dtype)


meanings.lowers(limits_of)(lambda context, number: _limits(number.dtype))
