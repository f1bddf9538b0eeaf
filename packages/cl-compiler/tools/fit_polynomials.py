"""Print cl_compiler/_passes/functions/polynomials.py. It needs mpmath.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which comes close to the minimax one.
It has the fewest terms that keep the weighted error below a bound.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp

mp.mp.dps = 80
NODES = 90


class Fit(NamedTuple):
    meaning: str
    function: Callable[[Any], Any]
    weight: Callable[[Any], Any]
    """Turns an error of the polynomial into the relative error of the result."""
    low: float
    high: float
    bits: int


def coefficients(fit: Fit) -> list[float]:
    nodes = [
        fit.low + (fit.high - fit.low) * (1 + mp.cospi(mp.mpf(2 * k + 1) / (2 * NODES))) / 2
        for k in range(NODES)
    ]
    weights = [fit.weight(x) for x in nodes]
    wanted = mp.matrix([weight * fit.function(x) for x, weight in zip(nodes, weights, strict=True)])
    for terms in itertools.count(2):
        powers = mp.matrix([[w * x**k for k in range(terms)] for x, w in zip(nodes, weights, strict=True)])
        found = mp.lu_solve(powers, wanted)
        if mp.norm(powers * found - wanted, mp.inf) < 2.0**-fit.bits:
            break
    return [float(each) for each in found]


def atanh_rest(z: Any) -> Any:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def erfc_rest(v: Any) -> Any:
    u = v + 0.5
    x = 4 * u / (1 - u)
    return ((1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1) / u


def fits(bits: int, erf_end: int, erfc_end: int) -> dict[str, Fit]:
    """The fits for one precision. Beyond the ends, `erf` rounds to one and `erfc` to zero."""
    angle, ratio = 0.8**2, 0.1716**2
    return {
        "SIN": Fit(
            "sin(x) = x + x**3 * P(x**2), for abs(x) <= 0.8.",
            lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
            *(abs, 0, angle, bits),
        ),
        "COS": Fit(
            "cos(x) = 1 + x**2 * P(x**2), for abs(x) <= 0.8.",
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            *(abs, 0, angle, bits + 1),
        ),
        "LOG": Fit(
            "log((1 + s) / (1 - s)) = 2 * s + s**3 * P(s**2), for abs(s) <= 0.1716.",
            *(atanh_rest, abs, 0, ratio, bits),
        ),
        "ERF": Fit(
            "erf(x) = x + x * P(x**2), for abs(x) <= 1.",
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            *(lambda z: 1, 0, 1, bits),
        ),
        "ERF_TAIL": Fit(
            "erf(x) = 1 - exp(P(x - 1)), from 1 to where it rounds to 1.",
            lambda t: mp.log(mp.erfc(t + 1)),
            *(lambda t: max(mp.erfc(t + 1), 2.0 ** (8 - bits)), 0, erf_end - 1, bits),
        ),
        "ERFC": Fit(
            "erfc(x) = exp(-x**2) * (1 + u * P(u - 0.5)) / (1 + 2 * x), where u = x / (x + 4) and x >= 0.",
            *(erfc_rest, lambda v: v + 0.5, -0.5, erfc_end / (erfc_end + 4) - 0.5, bits - 1),
        ),
    }


def power_fits(log_bits: int, exp_bits: int) -> dict[str, Fit]:
    return {
        "POWER_LOG": Fit(
            "log((1 + s) / (1 - s)) = 2 * s + s**3 * (2 / 3 + s**2 * P(s**2)), for abs(s) <= 0.1716.",
            lambda z: (atanh_rest(z) - mp.mpf(2) / 3) / z,
            *(lambda z: z * z / 2, 0, 0.1716**2, log_bits),
        ),
        "POWER_EXP": Fit(
            "exp(x) = 1 + x + x**2 * P(x), for abs(x) <= 0.35.",
            lambda x: (mp.expm1(x) - x) / x**2,
            *(lambda x: x * x, -0.35, 0.35, exp_bits),
        ),
    }


def main() -> None:
    single, double = fits(26, 4, 11) | power_fits(37, 32), fits(55, 6, 28) | power_fits(66, 57)
    print('"""Coefficients, from the constant term up, by the bits of the result.\n')
    print('packages/cl-compiler/tools/fit_polynomials.py writes this file.\n"""\n\n# fmt: off')
    for name, fit in single.items():
        print(f"{name} = {{")
        for bits, each in ((32, fit), (64, double[name])):
            found = coefficients(each)
            rows = [", ".join(map(repr, found[first : first + 4])) for first in range(0, len(found), 4)]
            print(f"    {bits}: (", *(f"        {row}," for row in rows), "    ),", sep="\n")
        print(f'}}\n"""{fit.meaning}"""')


if __name__ == "__main__":
    main()
