"""The integrators. Their `advance` methods are kernel code, and plain NumPy code too."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Rhs = Callable[[Any, Any, Any], Any]
"""`rhs(t, u, params)` gives du/dt as a NumPy array."""


@dataclass(frozen=True)
class RK4:
    """The classical Runge-Kutta method, with equal steps of at most `dt` between saved times."""

    dt: float

    def __post_init__(self) -> None:
        if not 0 < self.dt < math.inf:
            raise ValueError(f"dt must be a positive number, not {self.dt}")

    def advance(self, rhs: Rhs, params: Any, u: Any, start: Any, end: Any, step: Any) -> tuple[Any, Any]:
        """Go from `start` to `end`. Give the state, not finite after a failure, and the step to try next."""
        # The allowance keeps rounding from adding a step where `dt` divides the interval.
        count = max(math.ceil(abs(end - start) / self.dt * (1 - 1e-6)), 1)
        h = (end - start) / count
        for number in range(count):
            t = start + number * h
            k1 = rhs(t, u, params)
            k2 = rhs(t + h / 2, u + h / 2 * k1, params)
            k3 = rhs(t + h / 2, u + h / 2 * k2, params)
            k4 = rhs(t + h, u + h * k3, params)
            u = u + h / 6 * (k1 + 2 * (k2 + k3) + k4)
        return u, step


@dataclass(frozen=True)
class DormandPrince:
    """The adaptive pair of orders 5 and 4, with SciPy's meaning of `rtol` and `atol`.

    A problem fails if it needs more than `max_steps` tries between two saved times.
    """

    rtol: float = 1e-3
    atol: float = 1e-6
    max_steps: int = 100_000

    def __post_init__(self) -> None:
        if not (self.rtol >= 0 and self.atol > 0 and operator.index(self.max_steps) > 0):
            raise ValueError(f"{self} needs a positive atol and max_steps, and an rtol that is not negative")

    def advance(self, rhs: Rhs, params: Any, u: Any, start: Any, end: Any, step: Any) -> tuple[Any, Any]:
        """Go from `start` to `end`. Give the state, not finite after a failure, and the step to try next."""
        real = u.dtype.type
        rtol, atol = real(self.rtol), real(self.atol)
        t, k1 = start, rhs(start, u, params)
        tries = self.max_steps if np.isfinite(u).all() else 0
        while t != end and tries > 0:
            last = abs(step) >= abs(end - t)
            h = end - t if last else step
            k2 = rhs(t + h / 5, u + h / 5 * k1, params)
            k3 = rhs(t + 0.3 * h, u + h * (3 / 40 * k1 + 9 / 40 * k2), params)
            k4 = rhs(t + 0.8 * h, u + h * (44 / 45 * k1 - 56 / 15 * k2 + 32 / 9 * k3), params)
            slope = 19372 / 6561 * k1 - 25360 / 2187 * k2 + 64448 / 6561 * k3 - 212 / 729 * k4
            k5 = rhs(t + 8 / 9 * h, u + h * slope, params)
            slope = 9017 / 3168 * k1 - 355 / 33 * k2 + 46732 / 5247 * k3 + 49 / 176 * k4 - 5103 / 18656 * k5
            k6 = rhs(t + h, u + h * slope, params)
            new = u + h * (35 / 384 * k1 + 500 / 1113 * k3 + 125 / 192 * k4 - 2187 / 6784 * k5 + 11 / 84 * k6)
            k7 = rhs(t + h, new, params)
            slope = 71 / 57600 * k1 - 71 / 16695 * k3 + 71 / 1920 * k4 - 17253 / 339200 * k5 + 22 / 525 * k6
            error = h * (slope - 1 / 40 * k7) / (atol + rtol * np.maximum(np.abs(u), np.abs(new)))
            square = (error * error).sum() / len(u)
            # A NaN fails both comparisons, and so counts as a large error.
            factor = 0.9 * max(square, 1e-10) ** -0.1 if square < 1e6 else real(0.2)
            if square <= 1:
                t, u, k1 = end if last else t + h, new, k7
            if not (last and square <= 1):  # A step cut short says little about the next.
                step = h * factor
            tries -= 1
        return u if t == end else np.full_like(u, np.nan), step
