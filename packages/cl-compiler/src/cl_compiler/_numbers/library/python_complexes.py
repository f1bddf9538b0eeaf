"""Arithmetic on Python's own complex numbers since Python 3.14, which follows C99's Annex G.

A real operand has no imaginary part, not even a zero, and an infinite result is not lost as two NaNs.
Each function takes the parts of its operands in order.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from cl_compiler._numbers.library import complex_arithmetic
from cl_compiler._numbers.library.limits import Pair, Real, where


def _direction(x: Real, y: Real) -> Pair:
    """Ones for the infinite parts and zeros for the others, with their signs."""
    one, zero = x.dtype.type(1), x.dtype.type(0)
    return np.copysign(where(np.isinf(x), one, zero), x), np.copysign(where(np.isinf(y), one, zero), y)


def _factor(x: Real, y: Real) -> Pair:
    """What a number contributes to the direction of an infinite product."""
    is_infinite = np.isinf(x) | np.isinf(y)
    across, up = _direction(x, y)
    return where(is_infinite | np.isnan(x), across, x), where(is_infinite | np.isnan(y), up, y)


def _multiply(a: Real, b: Real, c: Real, d: Real) -> Pair:
    real, imaginary = a * c - b * d, a * d + b * c
    if np.isnan(real) & np.isnan(imaginary):
        overflows = np.isinf(a * c) | np.isinf(b * d) | np.isinf(a * d) | np.isinf(b * c)
        if overflows | np.isinf(a) | np.isinf(b) | np.isinf(c) | np.isinf(d):
            (a, b), (c, d) = _factor(a, b), _factor(c, d)
            real, imaginary = math.inf * (a * c - b * d), math.inf * (a * d + b * c)
    return real, imaginary


def _divide(a: Real, b: Real, c: Real, d: Real) -> Pair:
    real, imaginary = complex_arithmetic.divide(a, b, c, d)
    if np.isnan(real) & np.isnan(imaginary):
        if (np.isinf(a) | np.isinf(b)) & np.isfinite(c) & np.isfinite(d):
            a, b = _direction(a, b)
            real, imaginary = math.inf * (a * c + b * d), math.inf * (b * c - a * d)
        elif (np.isinf(c) | np.isinf(d)) & np.isfinite(a) & np.isfinite(b):
            c, d = _direction(c, d)
            real, imaginary = 0 * (a * c + b * d), 0 * (b * c - a * d)
    return real, imaginary


def _divide_real(a: Real, c: Real, d: Real) -> Pair:
    wide = abs(c) >= abs(d)
    major, minor = where(wide, c, d), where(wide, d, c)
    ratio = where(major == 0, 0, minor / major)
    size = where(major == 0, abs(minor), major + minor * ratio)
    real, imaginary = where(wide, a, a * ratio) / size, -where(wide, a * ratio, a) / size
    if np.isnan(real) & np.isnan(imaginary) & np.isfinite(a) & (np.isinf(c) | np.isinf(d)):
        c, d = _direction(c, d)
        real, imaginary = 0 * (a * c), 0 * (-a * d)
    return real, imaginary


OPERATIONS: dict[tuple[np.ufunc, bool, bool], Callable[..., Pair]] = {
    (np.add, True, False): lambda a, b, c: (a + c, b),
    (np.add, False, True): lambda a, c, d: (a + c, d),
    (np.subtract, True, False): lambda a, b, c: (a - c, b),
    (np.subtract, False, True): lambda a, c, d: (a - c, -d),
    (np.multiply, True, False): lambda a, b, c: (a * c, b * c),
    (np.multiply, False, True): lambda a, c, d: (a * c, a * d),
    (np.multiply, True, True): _multiply,
    (np.divide, True, False): lambda a, b, c: (a / c, b / c),
    (np.divide, False, True): _divide_real,
    (np.divide, True, True): _divide,
}
"""Those that differ from NumPy's, by the operation and whether each operand is complex."""
