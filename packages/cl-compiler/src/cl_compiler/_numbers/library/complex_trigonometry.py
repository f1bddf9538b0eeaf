"""Circular and hyperbolic functions of x + yi and their inverses, with the special values of C99's Annex G.

The inverses use the formulas of W. Kahan, "Branch Cuts for Complex Elementary Functions" (1987).
"""

from __future__ import annotations

import math

import numpy as np

from cl_compiler._numbers.library.complex_arithmetic import LOG_2, log_modulus, scaled_exp, sqrt
from cl_compiler._numbers.library.limits import Pair, Real, limits_of, where

UFUNCS = (
    *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
)

_SATURATED = 20
"""Beyond this, exp(x) + exp(-x) rounds to exp(x) in float64."""


def _hyperbolic(x: Real, a: Real, b: Real) -> Pair:
    """cosh(x) * a and sinh(x) * b, where the first factors alone may overflow."""
    if abs(x) > _SATURATED:
        return scaled_exp(abs(x), 0.5 * a, np.copysign(0.5, x) * b)
    return np.cosh(x) * a, np.sinh(x) * b


def sinh(x: Real, y: Real) -> Pair:
    imaginary, real = _hyperbolic(x, np.sin(y), np.cos(y))
    real = where(~np.isfinite(y) & ((x == 0) | np.isinf(x)), x, real)
    return real, where(y == 0, y, imaginary)


def cosh(x: Real, y: Real) -> Pair:
    real, imaginary = _hyperbolic(x, np.cos(y), np.sin(y))
    real = where(np.isinf(x) & ~np.isfinite(y), math.inf, real)
    return real, where(np.isnan(imaginary) & ((x == 0) | (y == 0)), 0, imaginary)


def tanh(x: Real, y: Real) -> Pair:
    sine, cosine = np.sin(y), np.cos(y)
    if np.isinf(x) | ((abs(x) > _SATURATED) & np.isfinite(y)):
        imaginary = 4 * sine * cosine * np.exp(-2 * abs(x))
        return np.copysign(1, x), where(np.isfinite(y), imaginary, np.copysign(0, y))
    stretch = np.sinh(x)
    size = stretch * stretch + cosine * cosine
    return where(x == 0, x, stretch * np.cosh(x) / size), where(y == 0, y, sine * cosine / size)


def sin(x: Real, y: Real) -> Pair:
    imaginary, real = sinh(y, x)
    return real, imaginary


def cos(x: Real, y: Real) -> Pair:
    return cosh(-y, x)


def tan(x: Real, y: Real) -> Pair:
    imaginary, real = tanh(y, x)
    return real, imaginary


def _is_far(x: Real, y: Real) -> Real:
    """Whether z is so large that 1 + z**2 rounds to z**2. An infinite part suffices, even with a NaN."""
    limit = 1 / limits_of(x).epsilon
    return (abs(x) > limit) | (abs(y) > limit)


def arcsin(x: Real, y: Real) -> Pair:
    if _is_far(x, y):
        return np.arctan2(x, abs(y)), np.copysign(log_modulus(x, y) + LOG_2, y)
    a, b = sqrt(1 - x, -y)
    c, d = sqrt(1 + x, y)
    return where(x == 0, x, np.arctan2(x, a * c - b * d)), np.arcsinh(a * d - b * c)


def arccos(x: Real, y: Real) -> Pair:
    if _is_far(x, y):
        return np.arctan2(abs(y), x), -np.copysign(log_modulus(x, y) + LOG_2, y)
    a, b = sqrt(1 - x, -y)
    c, d = sqrt(1 + x, y)
    return where(x == 0, math.pi / 2, 2 * np.arctan2(a, c)), np.arcsinh(c * b - d * a)


def arcsinh(x: Real, y: Real) -> Pair:
    imaginary, real = arcsin(y, x)
    return real, imaginary


def arccosh(x: Real, y: Real) -> Pair:
    angle, size = arccos(x, y)
    return abs(size), np.copysign(angle, y)


def arctanh(x: Real, y: Real) -> Pair:
    a, b = abs(x), abs(y)
    if _is_far(x, y):
        size = np.hypot(0.5 * a, 0.5 * b)
        real = where(np.isinf(size), 0, 0.25 * (a / size) / size)
        angle = where(np.isnan(y) | (np.isnan(x) & np.isfinite(y)), x + y, math.pi / 2)
    elif (a == 1) & (b < limits_of(x).epsilon):
        real = 0.5 * (LOG_2 - np.log(b))
        angle = where(b == 0, b, math.pi / 4)
    else:
        real = where(a == 0, a, 0.25 * np.log1p(4 * a / ((1 - a) * (1 - a) + b * b)))
        angle = 0.5 * np.arctan2(2 * b, (1 - a) * (1 + a) - b * b)
    return np.copysign(real, x), np.copysign(angle, y)


def arctan(x: Real, y: Real) -> Pair:
    imaginary, real = arctanh(y, x)
    return real, imaginary
