"""Exact scaling by powers of two, which keeps squares from overflowing or vanishing."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cl_compiler._library.factorisations.teams import Team


def size_of(x: Any) -> Any:
    """The size of a number's larger part."""
    return np.maximum(abs(x.real), abs(x.imag)) if x.dtype.kind == "c" else abs(x)


def squared(x: Any) -> Any:
    """`abs(x) ** 2`."""
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def times(x: Any, real: Any) -> Any:
    """`x * real`, in two multiplications for a complex number rather than NumPy's four."""
    return x.dtype.type(complex(x.real * real, x.imag * real)) if x.dtype.kind == "c" else x * real


def headroom(real: Any) -> int:
    """The exponent of the largest numbers of which 2 ** 40 squares can be added."""
    return 40 if real.dtype == np.float32 else 488


class Scale(NamedTuple):
    """A power of two, as its square root and that root's inverse, since it may itself be out of range."""

    root: Any
    inverse: Any

    def apply(self, x: Any) -> Any:
        """`x` times the power."""
        return times(times(x, self.root), self.root)

    def undo(self, x: Any) -> Any:
        """`x` over the power."""
        return times(times(x, self.inverse), self.inverse)


def scale_for(largest: Any) -> Scale:
    """What brings a size to just below `2 ** headroom`. Zero, infinity and NaN stay as they are."""
    one = largest.dtype.type(1)
    half = (headroom(largest) - np.frexp(largest)[1]) >> 1 if 0 < largest < math.inf else np.int32(0)
    return Scale(np.ldexp(one, half), np.ldexp(one, -half))


def load_scaled(team: Team, element: Callable[[Any, Any], Any], a: Any) -> tuple[Scale, Any]:
    """Fill `a` with a scaled matrix. Gives the scale, and the largest part of an element before it."""
    largest = a.real.dtype.type(0)
    for row in team.down(a.shape[0]):
        for column in team.across(a.shape[1]):
            a[row, column] = element(row, column)
            largest = np.maximum(largest, size_of(a[row, column]))
    largest = team.largest(largest)
    scale = scale_for(largest)
    for row in team.down(a.shape[0]):
        for column in team.across(a.shape[1]):
            a[row, column] = scale.apply(a[row, column])
    team.wait()
    return scale, largest


def scale_of_vector(team: Team, vector: Any, start: Any) -> Scale:
    """The scale for the elements from `start` on. Each member that calls it does all the work."""
    largest = vector.real.dtype.type(0)
    for place in team.serial(start, len(vector)):
        largest = np.maximum(largest, size_of(vector[place]))
    return scale_for(largest)


def sum_of_squares(team: Team, vector: Any, start: Any, scale: Scale) -> Any:
    """The squared length of the scaled elements from `start` on."""
    return team.total(
        start, len(vector), lambda at: squared(scale.apply(vector[at])), scale.root.dtype.type(0)
    )
