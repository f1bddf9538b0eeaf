"""Functions of real floats that OpenCL's library lacks, or gives another meaning."""

from __future__ import annotations

import math

import numpy as np

from cl_compiler._numbers.library.limits import Pair, Real, where
from cl_compiler._numbers.scalars.extras import fma

LOG_2 = math.log(2)


def remainder(a: Real, b: Real) -> Real:
    """`a % b`, which has the sign of the divisor."""
    rest = np.fmod(a, b)
    return where(rest == 0, np.copysign(0, b), where((b < 0) != (rest < 0), rest + b, rest))


def floor_divmod(a: Real, b: Real) -> Pair:
    """`divmod(a, b)`. The quotient comes from the exact remainder, so that `1 // 0.1` is 9."""
    rest = np.fmod(a, b)
    crossed = (rest != 0) & ((b < 0) != (rest < 0))
    near = (a - rest) / b
    near = where(crossed, near - 1, near)
    whole = np.floor(near)
    whole = where(near - whole > 0.5, whole + 1, whole)
    ratio = a / b
    quotient = where(b == 0, ratio, where(near == 0, np.copysign(0, ratio), whole))
    return quotient, where(rest == 0, np.copysign(0, b), where(crossed, rest + b, rest))


def modf(x: Real) -> Pair:
    """The fractional and the whole part."""
    whole = np.trunc(x)
    return np.copysign(where(np.isinf(x), 0, x - whole), x), whole


def logaddexp(a: Real, b: Real) -> Real:
    """log(exp(a) + exp(b))."""
    gap = where(a == b, 0, abs(a - b))
    return np.maximum(a, b) + np.log1p(np.exp(-gap))


def logaddexp2(a: Real, b: Real) -> Real:
    """log2(2**a + 2**b)."""
    return where(a == b, a + 1, np.maximum(a, b) + np.log1p(np.exp2(-abs(a - b))) * (1 / LOG_2))


def heaviside(x: Real, at_zero: Real) -> Real:
    return where(x == 0, at_zero, where(x < 0, 0, where(x > 0, 1, x)))


def spacing(x: Real) -> Real:
    """The step to the next float away from zero."""
    infinity = x.dtype.type(math.inf)
    return np.nextafter(x, where(x < 0, -infinity, infinity)) - x


def ulp(x: Real) -> Real:
    size = abs(x)
    above = np.nextafter(size, math.inf)
    return where(np.isinf(size), size, where(np.isinf(above), size - np.nextafter(size, 0), above - size))


def half_nextafter(x: Real, toward: Real) -> Real:
    """The next float16, of float32 that hold float16 values."""
    bits = np.float16(x).view(np.uint16)
    moved = np.float32(np.uint16(where((x < toward) == (x > 0), bits + 1, bits - 1)).view(np.float16))
    moved = where(x == 0, np.copysign(2.0**-24, toward), moved)
    return where(x == toward, toward, where(np.isnan(x) | np.isnan(toward), math.nan, moved))


def half_spacing(x: Real) -> Real:
    """For float16 alone, NumPy steps towards positive infinity."""
    return where(np.isinf(x), math.nan, half_nextafter(x, np.float32(math.inf)) - x)


def round_decimal(x: Real, scale: float, fractional: bool, exact_below: float) -> Real:
    """Python's round() to a power of ten, where the rounding error of scaling settles apparent ties."""
    scaled = fma(x, scale, 0) if fractional else x / scale
    error = fma(x, scale, -scaled) if fractional else fma(-scaled, scale, x)
    nearest = np.rint(scaled)
    nearest = where((abs(scaled - nearest) == 0.5) & (error != 0), scaled + np.copysign(0.5, error), nearest)
    result = np.copysign(nearest / scale if fractional else nearest * scale, x)
    return where(abs(scaled) < exact_below, result, x)


def expit(x: Real) -> Real:
    """The logistic function."""
    return 1 / (1 + np.exp(-x))


def logit(p: Real) -> Real:
    """The inverse of the logistic function, in a form that keeps its digits around one half."""
    if 0.3 < p < 0.65:
        return 2 * np.arctanh(2 * p - 1)
    return np.log(p / (1 - p))


def xlogy(x: Real, y: Real) -> Real:
    """x * log(y), and zero where x is."""
    return where((x == 0) & (y == y), 0, x * np.log(y))


def rectangular(radius: Real, angle: Real) -> Pair:
    """The parts of cmath.rect()."""
    lost = ~np.isfinite(angle) & ((radius == 0) | np.isinf(radius))
    x = where(lost, abs(radius), radius * np.cos(angle))
    y = where(lost & (radius == 0), 0, radius * np.sin(angle))
    return x, where(angle == 0, where(np.signbit(radius), -angle, angle), y)
