"""The sine and cosine of a float32 of any size, in float64 arithmetic with no branch and no table."""

from __future__ import annotations

import math

import numpy as np

from cl_compiler._numbers.library.limits import Real, where

_INVERSE_TURN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107F
"""2**200 / (2 * pi)."""
_PIECES = (
    *(np.float64(math.ldexp(_INVERSE_TURN >> low & (1 << 29) - 1, low - 200)) for low in range(169, 52, -29)),
    np.float64(math.ldexp(_INVERSE_TURN & (1 << 53) - 1, -200)),
)
"""The same in pieces of 29 bits, whose products with a float32 are exact, and a rest."""
_WHOLE = np.float64(2**52)
"""From here up, a float64 has no fraction, so adding it rounds."""
_SERIES = tuple(
    np.float64((-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1)) for k in reversed(range(7))
)


def _fraction(size: Real) -> Real:
    """A positive number minus the nearest integer. PoCL's `rint` takes a dozen instructions."""
    size = np.minimum(size, _WHOLE)
    return size - (size + _WHOLE - _WHOLE)


def _shifted_sine(x: Real, quarters: int) -> Real:
    """The sine of `abs(x)` plus some quarter turns."""
    turns = [np.float64(abs(x)) * piece for piece in _PIECES]
    parts = [_fraction(turn) for turn in turns[:-1]] + [turns[-1]]
    rounded = 2 * sum(parts) + quarters / 2 + 1.5 * _WHOLE
    zero = (rounded - 1.5 * _WHOLE) * 0.5
    # Subtracting the nearest zero of the sine from the largest part first keeps small results accurate.
    rest = parts[0] - (zero - quarters / 4)
    for part in parts[1:]:
        rest += part
    series = _SERIES[0]
    for coefficient in _SERIES[1:]:
        series = series * (rest * rest) + coefficient
    return np.float32(where(rounded.view(np.int64) & 1 == 0, rest, -rest) * series)


def sin(x: Real) -> Real:
    return np.copysign(1, x) * _shifted_sine(x, 0)


def cos(x: Real) -> Real:
    return _shifted_sine(x, 1)
