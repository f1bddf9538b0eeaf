"""Division, roots, exponentials and logarithms of x + yi, with the special values of C99's Annex G."""

from __future__ import annotations

import math

import numpy as np

from cl_compiler._numbers.library.limits import Pair, Real, limits_of, where
from cl_compiler._numbers.scalars.extras import fma

UFUNCS = ("divide", "reciprocal", "sign", "sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p")

with np.errstate(all="ignore"):
    _OVER_ZERO = float(np.reciprocal(0j).real)  # NaN before NumPy 2.6, and infinity since.

LOG_2 = math.log(2)
LOG_10 = math.log(10)


def divide(a: Real, b: Real, c: Real, d: Real) -> Pair:
    """(a + bi) / (c + di) by Smith's method, as in NumPy, which squares nothing."""
    wide = abs(c) >= abs(d)
    major, minor = where(wide, c, d), where(wide, d, c)
    ratio = where(major == 0, 0, minor / major)
    size = where(major == 0, abs(minor), major + minor * ratio)
    real = where(wide, a + b * ratio, a * ratio + b)
    imaginary = where(wide, b - a * ratio, b * ratio - a)
    by_zero = (c == 0) & (d == 0)
    return where(by_zero, a, real) / size, where(by_zero, b, imaginary) / size


def reciprocal(x: Real, y: Real) -> Pair:
    """1 / (x + yi)."""
    wide = abs(y) <= abs(x)
    major, minor = where(wide, x, y), where(wide, y, x)
    ratio = minor / major
    size = major + minor * ratio
    real = where((x == 0) & (y == 0), _OVER_ZERO, where(wide, 1, ratio) / size)
    return real, -where(wide, ratio, 1) / size


def sign(x: Real, y: Real) -> Pair:
    """The point of the unit circle in the same direction, or zero."""
    if np.isinf(x):
        return where(np.isinf(y), math.nan, np.sign(x)), where(np.isinf(y), y - y, 0)
    if np.isinf(y):
        return 0, np.sign(y)
    scale = _safe_scale(x, y)
    size = np.hypot(x * scale, y * scale)
    return where(size == 0, 0, x * scale / size), where(size == 0, 0, y * scale / size)


def _safe_scale(x: Real, y: Real) -> Real:
    """An even power of two that keeps the modulus clear of overflow and of denormals."""
    limits = limits_of(x)
    larger = np.fmax(abs(x), abs(y))
    scale = where(larger > limits.largest / 4, x.dtype.type(0.25), 1)
    return where(larger < 4 * limits.smallest, 2.0**54, scale)


def sqrt(x: Real, y: Real) -> Pair:
    """The root in the right half-plane."""
    scale = _safe_scale(x, y)
    major = np.sqrt((abs(x * scale) + np.hypot(x * scale, y * scale)) * 0.5)
    major = major * where(scale < 1, 2, where(scale > 1, 2.0**-27, scale))
    minor = where(major == 0, 0, abs(y) / (2 * major))
    major, minor = where(np.isinf(y), math.inf, major), where(np.isinf(y), math.inf, minor)
    return where(x < 0, minor, major), np.copysign(where(x < 0, major, minor), y)


def scaled_exp(x: Real, a: Real, b: Real) -> Pair:
    """exp(x) times each of two factors of at most 1, where exp(x) alone may overflow."""
    limit = limits_of(x).largest_exponent
    if x > limit:
        step = math.exp(limit)
        a, b, x = a * step, b * step, x - limit
        if x > limit:
            a, b, x = a * step, b * step, np.minimum(x - limit, limit)
    size = np.exp(x)
    return a * size, b * size


def exp(x: Real, y: Real) -> Pair:
    real, imaginary = scaled_exp(x, np.cos(y), np.sin(y))
    lost = np.isinf(x) & ~np.isfinite(y)
    real = where(lost, np.maximum(x, 0), real)
    return real, where(y == 0, y, where(lost & (x < 0), np.copysign(0, y), imaginary))


def exp2(x: Real, y: Real) -> Pair:
    return exp(x * LOG_2, y * LOG_2)


def expm1(x: Real, y: Real) -> Pair:
    """exp(z) - 1, accurate near zero."""
    real, imaginary = exp(x, y)
    if abs(x) < 1:
        half = np.sin(y * 0.5)
        return np.expm1(x + 0) * np.cos(y) - 2 * half * half, imaginary
    return real - 1, imaginary


def log_modulus(x: Real, y: Real) -> Real:
    """log(abs(x + yi)), accurate near the unit circle."""
    major, minor = np.maximum(abs(x), abs(y)), np.minimum(abs(x), abs(y))
    if 0.5 < major < 1.5:
        square = fma(major, major, 0)  # A plain product could be contracted into the subtraction.
        return 0.5 * np.log1p(fma(minor, minor, square - 1) + fma(major, major, -square))
    scale = _safe_scale(x, y)
    shift = where(scale < 1, 2 * LOG_2, where(scale > 1, -54 * LOG_2, scale - 1))
    return np.log(np.hypot(x * scale, y * scale)) + shift


def log(x: Real, y: Real) -> Pair:
    return log_modulus(x, y), np.arctan2(y, x)


def log2(x: Real, y: Real) -> Pair:
    real, imaginary = log(x, y)
    return real * (1 / LOG_2), imaginary * (1 / LOG_2)


def log10(x: Real, y: Real) -> Pair:
    real, imaginary = log(x, y)
    return real * (1 / LOG_10), imaginary * (1 / LOG_10)


def log1p(x: Real, y: Real) -> Pair:
    """log(1 + z), accurate near zero."""
    angle = np.arctan2(y, x + 1)
    if (abs(x) < 0.5) & (abs(y) < 0.5):
        return 0.5 * np.log1p(x * (x + 2) + y * y), angle
    return log_modulus(x + 1, y), angle


def _whole_power(x: Real, y: Real, count: Real) -> Pair:
    real, imaginary = x, y
    started = False
    while count > 0:
        if count & 1:
            if started:
                real, imaginary = real * x - imaginary * y, real * y + imaginary * x
            else:
                real, imaginary, started = x, y, True
        x, y = x * x - y * y, x * y + x * y
        count = count >> 1
    return real, imaginary


def power(x: Real, y: Real, a: Real, b: Real) -> Pair:
    """(x + yi) ** (a + bi). As in NumPy, a whole exponent below 100 multiplies."""
    if (a == 0) & (b == 0):
        return 1, 0
    if (x == 0) & (y == 0):
        result = where(a > 0, abs(x), math.nan)
        return result, result
    if (b == 0) & (abs(a) < 100) & (a == np.rint(a)):
        real, imaginary = _whole_power(x, y, np.int32(abs(a)))
        return divide(a.dtype.type(1), a.dtype.type(0), real, imaginary) if a < 0 else (real, imaginary)
    size, angle = log(x, y)
    return exp(a * size - b * angle, a * angle + b * size)
