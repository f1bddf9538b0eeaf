"""Distributions that are drawn from a work-item's stream. They are plain kernel language."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cl_compiler._collective.streams import drawn_dtype, normal, uniform

# Below this mean, a count is found by adding up probabilities.
_SMALL_MEAN = 16


def _working(dtype: DTypeLike | None) -> Any:
    """The scalar type in which floats of a dtype are computed."""
    drawn = drawn_dtype(dtype, "f")
    return np.float32 if drawn.itemsize == 2 else drawn.type


def _result(value: Any, dtype: DTypeLike | None) -> Any:
    return float(value) if dtype is None else drawn_dtype(dtype, "f").type(value)


def _log_uniform(real: Any) -> Any:
    return np.log1p(-uniform(dtype=real))


def _gamma_from_one(shape: Any, real: Any) -> Any:
    """Marsaglia and Tsang's method, for a shape of at least 1: the cube of a shifted normal, by rejection."""
    centre = real(shape) - real(1 / 3)
    while True:
        z = normal(dtype=real)
        t = z / (3 * np.sqrt(centre))
        if t <= -1:
            continue
        # The chance of acceptance is `exp(3 * centre * tail)`. The direct form cancels for a small t.
        if abs(t) < 0.01:
            tail = t * t * t * t * (t * (0.2 - t * (1 / 6 - t / 7)) - 0.25)
        else:
            tail = np.log1p(t) - t * (1 - t * (0.5 - t / 3))
        if not _log_uniform(real) > centre * (3 * tail):  # A NaN is accepted.
            return centre * (1 + t) * (1 + t) * (1 + t)


def _gamma_factors(shape: Any, real: Any) -> tuple[Any, Any]:
    """`g` and `e` such that `g * exp(e / shape)` is a standard gamma variate."""
    is_small = shape < 1
    return _gamma_from_one(shape + is_small, real), _log_uniform(real) if is_small else real(0)


def _standard_gamma(shape: Any, real: Any) -> Any:
    if shape == 0:
        return real(0)
    factor, exponent = _gamma_factors(shape, real)
    return factor * np.exp(exponent / shape)


def gamma(shape: Any, scale: Any = 1.0, dtype: DTypeLike | None = None) -> Any:
    """The next gamma variate: a Python float unless a dtype is given."""
    if shape < 0 or scale < 0:
        raise ValueError("the shape and the scale of a gamma distribution must not be negative")
    real = _working(dtype)
    return _result(_standard_gamma(real(shape), real) * scale, dtype)


def chisquare(df: Any, dtype: DTypeLike | None = None) -> Any:
    """The next chi-square variate with `df` degrees of freedom."""
    if df <= 0:
        raise ValueError("df <= 0")
    return gamma(df / 2, 2, dtype)


def standard_t(df: Any, dtype: DTypeLike | None = None) -> Any:
    """The next variate of Student's t with `df` degrees of freedom."""
    if df <= 0:
        raise ValueError("df <= 0")
    real = _working(dtype)
    half = real(df) / 2
    factor, exponent = _gamma_factors(half, real)
    return _result(normal(dtype=real) * np.sqrt(half / factor) * np.exp(-exponent / real(df)), dtype)


def lognormal(mean: Any = 0.0, sigma: Any = 1.0, dtype: DTypeLike | None = None) -> Any:
    """The exponential of the next normal variate."""
    if sigma < 0:
        raise ValueError("sigma < 0")
    return _result(np.exp(normal(mean, sigma, _working(dtype))), dtype)


def beta(a: Any, b: Any, dtype: DTypeLike | None = None) -> Any:
    """The next beta variate."""
    if a <= 0 or b <= 0:
        raise ValueError("the parameters of a beta distribution must be positive")
    real = _working(dtype)
    x, x_exponent = _gamma_factors(real(a), real)
    y, y_exponent = _gamma_factors(real(b), real)
    # With tiny parameters both gamma variates underflow, so only the ratio of their small factors is formed.
    least = np.minimum(real(a), real(b))
    gap = (x_exponent * (least / real(a)) - y_exponent * (least / real(b))) / least
    x, y = x * np.exp(np.minimum(gap, 0)), y * np.exp(np.minimum(-gap, 0))
    return _result(x / (x + y), dtype)


def _small_count(first: Any, ratio: Any, trials: Any, step: int, real: Any) -> int:
    """A count k by inversion. P(0) is `first`, and P(k+1) / P(k) is `ratio * (trials - step*k) / (k+1)`."""
    while True:
        rest, chance, count = uniform(dtype=real), first, 0
        while rest >= chance > 1e-30:
            rest -= chance
            chance *= ratio * real(trials - step * count) / real(count + 1)
            count += 1
        if rest < chance:  # Otherwise rounding left the probabilities short of 1.
            return count


def _binomial(n: int, p: Any, real: Any) -> int:
    """How many of n uniform numbers are below p.

    The one of a given rank has a beta distribution. Drawing the one that is expected next to p leaves a
    problem whose mean is about the square root of this one's.
    """
    count, sign = 0, 1
    while True:
        if p > 0.5:
            count, sign, p = count + sign * n, -sign, 1 - p
        if real(n) * p < _SMALL_MEAN:
            return count + sign * _small_count(np.exp(real(n) * np.log1p(-p)), p / (1 - p), n, 1, real)
        rank = int(real(n) * p)
        below, above = _gamma_from_one(rank, real), _gamma_from_one(n - rank + 1, real)
        split = below / (below + above)
        if split < p:
            count, n, p = count + sign * rank, n - rank, (p - split) / (1 - split)
        else:
            n, p = rank - 1, p / split


def _largest_count(real: Any) -> int:
    return 2**63 - 2**35 if np.dtype(real).itemsize == 8 else 2**24


def binomial(n: Any, p: Any) -> int:
    """The next number of successes in `n` trials of probability `p`."""
    real, trials = _working(None), int(operator.index(n))
    if not (0 <= p <= 1 and 0 <= trials <= _largest_count(real)):
        raise ValueError("binomial needs 0 <= p <= 1, and n from 0 to about 2**63, or 2**24 without fp64")
    return _binomial(trials, real(p), real)


def poisson(lam: Any = 1.0) -> int:
    """The next Poisson count of mean `lam`."""
    real = _working(None)
    if not 0 <= real(lam) <= _largest_count(real):
        raise ValueError("poisson needs lam from 0 to about 2**63, or 2**24 without fp64")
    count, time = 0, real(lam)
    # Count the events in a time. The event that is expected at its end comes after a gamma variate.
    while time >= _SMALL_MEAN:
        events = int(time)
        arrival = _gamma_from_one(events, real)
        if arrival > time:
            return count + _binomial(events - 1, time / arrival, real)
        count, time = count + events, time - arrival
    return count + _small_count(np.exp(-time), time, 1, 0, real)
