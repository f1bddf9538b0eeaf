"""The Bessel functions of order 0 and 1: a power series near zero, and a Chebyshev series in 1/x beyond.

The coefficients are computed when a kernel is compiled, to the precision of its float type.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_compiler._intrinsics import constant_call
from cl_compiler._numbers.library.limits import Pair, Real, limits_of, where

# Where each power series ends. The terms of all but I's cancel more and more as x grows.
_WAVE_FROM, _I_FROM, _K_FROM = 3.0, 8.0, 1.5
_NODES = 48

_Coefficients = tuple[float, ...]


@functools.cache
def _power_series(order: int, end: float, epsilon: float, is_second_kind: bool) -> _Coefficients:
    """The coefficients of the powers of x**2 / 4, highest first. The second kind's have digamma factors."""

    def digamma(k: int) -> float:
        return math.fsum([-np.euler_gamma, *(1 / j for j in range(1, k))])

    found: list[float] = []
    while True:
        k = len(found)
        term = 1 / (math.factorial(k) * math.factorial(k + order))
        if term * (end * end / 4) ** k < epsilon / 8:
            return tuple(found[::-1])
        found.append(term * (digamma(k + 1) + digamma(k + order + 1)) / 2 if is_second_kind else term)


def _hankel_integral(order: int, z: Any) -> Any:
    """K(z) * exp(z) * sqrt(2 * z / pi) - 1. At z = -ix, its parts are the P - 1 and Q of J and Y."""
    squares = (np.arange(-56, 57) / 8) ** 2
    weights = np.exp(-squares) * squares**order
    ratio = squares / (2 * z[:, None])
    root = np.sqrt(1 + ratio)
    return ratio / (root + 1) / (1 if order else -root) @ weights / weights.sum()


def _circle_integral(order: int, x: Any) -> Any:
    """I(x) * exp(-x) * sqrt(2 * pi * x) - 1. The integrand is negligible past the last angle."""
    step = np.minimum(np.pi, 16 / np.sqrt(x))[:, None] / 64
    angles = (np.arange(64) + 0.5) * step
    heights = np.exp(-2 * x[:, None] * np.sin(angles / 2) ** 2) * np.cos(order * angles)
    return (heights * step).sum(axis=1) * np.sqrt(2 * x / np.pi) - 1


# Each is a smooth function of t in (0, 1], where t = 0 stands for an infinite x.
_TAILS: dict[str, Callable[[int, Any], Any]] = {
    "P": lambda order, t: _hankel_integral(order, -1j * _WAVE_FROM / np.sqrt(t)).real,
    "Q": lambda order, t: _hankel_integral(order, -1j * _WAVE_FROM / np.sqrt(t)).imag / np.sqrt(t),
    "I": lambda order, t: _circle_integral(order, _I_FROM / t),
    "K": lambda order, t: _hankel_integral(order, _K_FROM / t),
}


@functools.cache
def _chebyshev_series(name: str, order: int, epsilon: float) -> _Coefficients:
    """The Chebyshev coefficients of one of `_TAILS`, highest first."""
    angles = (np.arange(_NODES) + 0.5) * np.pi / _NODES
    values = _TAILS[name](order, np.cos(angles / 2) ** 2)
    found = np.cos(np.arange(_NODES)[:, None] * angles) @ values * 2 / _NODES
    found[0] /= 2
    count = next((k for k in range(_NODES) if abs(found[k : k + 2]).sum() < epsilon / 2), _NODES)
    return tuple(found[:count][::-1].tolist())


def _tail(name: str, order: int, t: Real) -> Real:
    """One of `_TAILS`, by Clenshaw's recurrence."""
    coefficients = constant_call(_chebyshev_series, name, order, limits_of(t).epsilon)
    u = 2 * t - 1
    last = before = t.dtype.type(0)
    for coefficient in coefficients[:-1]:
        last, before = 2 * u * last + (coefficient - before), last
    return u * last + (coefficients[-1] - before)


def _near(order: int, sign: int, end: float, x: Real, is_second_kind: bool = False) -> Real:
    """The power series of J (sign -1) or I (sign 1)."""
    square, total = sign * 0.25 * x * x, x.dtype.type(0)
    for coefficient in constant_call(_power_series, order, end, limits_of(x).epsilon, is_second_kind):
        total = total * square + coefficient
    return total * x * 0.5 if order else total


def _near_second_kind(order: int, sign: int, end: float, x: Real) -> Real:
    """What the series of Y (sign -1) and K (sign 1) have in common."""
    found = (np.log(x) - math.log(2)) * _near(order, sign, end, x) - _near(order, sign, end, x, True)
    return where(x == 0, 0, found) + sign / abs(x) if order else found


def _waves(order: int, x: Real) -> Pair:
    """J and Y of a large positive number. Subtracting the phase from x would round it."""
    ratio = _WAVE_FROM / x
    p, q = 1 + _tail("P", order, ratio * ratio), ratio * _tail("Q", order, ratio * ratio)
    sine, cosine = np.sin(x), np.cos(x)
    real, imaginary = cosine + sine, sine - cosine
    if order:
        real, imaginary = imaginary, -real
    scale = (1 / math.sqrt(math.pi)) / np.sqrt(x)
    return scale * (p * real - q * imaginary), scale * (p * imaginary + q * real)


def _with_parity(order: int, x: Real, of_size: Real) -> Real:
    return where(x < 0, -of_size, of_size) if order else of_size


def j(x: Real, order: int) -> Real:
    if abs(x) <= _WAVE_FROM:
        return _near(order, -1, _WAVE_FROM, x)
    return _with_parity(order, x, _waves(order, abs(x))[0])


def y(x: Real, order: int) -> Real:
    if x <= _WAVE_FROM:
        return 2 / math.pi * _near_second_kind(order, -1, _WAVE_FROM, x)
    return _waves(order, x)[1]


def i(x: Real, order: int, is_scaled: bool = False) -> Real:
    """I, or with `is_scaled` its product with exp(-abs(x))."""
    size = abs(x)
    if size <= _I_FROM:
        near = _near(order, 1, _I_FROM, x)
        return near * np.exp(-size) if is_scaled else near
    scaled = (1 + _tail("I", order, _I_FROM / size)) * (1 / math.sqrt(math.tau)) / np.sqrt(size)
    if is_scaled:
        return _with_parity(order, x, scaled)
    root = np.exp(0.5 * size)  # The whole exponential overflows before the result does.
    return _with_parity(order, x, scaled * root * root)


def k(x: Real, order: int, is_scaled: bool = False) -> Real:
    """K, or with `is_scaled` its product with exp(x)."""
    if x <= _K_FROM:
        near = (2 * order - 1) * _near_second_kind(order, 1, _K_FROM, x)
        return near * np.exp(x) if is_scaled else near
    scaled = (1 + _tail("K", order, _K_FROM / x)) * math.sqrt(math.pi / 2) / np.sqrt(x)
    return scaled if is_scaled else scaled * np.exp(-x)
