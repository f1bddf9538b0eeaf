"""Stand-ins for the functions that Mesa's library gets wrong."""

from __future__ import annotations

import math
from collections.abc import Callable

from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._passes.functions.exact_results import factorials
from cl_compiler._passes.functions.terms import Term

_SHIFT = 8
"""From here on, Stirling's series with these terms is exact to float64."""
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156, -3617 / 122400)
_BEYOND_RANGE = {32: 50, 64: 200}
"""Gamma of this is infinite, and gamma near its negative is zero."""


def _gamma(x: Term) -> Term:
    """Mesa's takes the exponential of `lgamma`, which loses digits and can give infinity for 0."""
    size = abs(x).at_most(_BEYOND_RANGE[x.type.bits])
    is_shifted, one = size < _SHIFT, x.like(1)
    z = size.replaced(is_shifted, size + _SHIFT)
    lost = size - z.replaced(is_shifted, z - _SHIFT)
    steps = one.replaced(is_shifted, math.prod((size + step for step in range(1, _SHIFT)), start=one))
    series = (1 / (z * z)).polynomial(_STIRLING) / z + lost * (z - 0.5).apply(Builtin.LOG)
    # The power comes in two halves, since the whole overflows before the result does.
    half = z.apply(Builtin.POW, z * 0.5 - 0.25)
    rest = half * (-z).apply(Builtin.EXP) * series.apply(Builtin.EXP) * math.sqrt(math.tau) / steps
    positive = rest * half / one.replaced(is_shifted, x)
    sine = x.apply(Builtin.SINPI)
    negative = (math.pi / (sine * size) / rest / half).replaced(is_shifted, math.pi / (rest * half) / sine)
    return factorials(x, positive).replaced(
        x < 0, negative.replaced(x.apply(Builtin.TRUNC).equals(x), math.nan)
    )


def _log_gamma(x: Term) -> Term:
    """Mesa's is negative at minus infinity."""
    return x.apply(Builtin.LGAMMA).replaced(x.equals(-math.inf), math.inf)


def _fma(x: Term, y: Term, addend: Term) -> Term:
    """Mesa's emulation can give a zero the wrong sign."""
    fused, plain = x.fma(y, addend), x * y + addend
    return fused.replaced(x.equals(0) | y.equals(0), plain)


REPLACED: dict[Op | Builtin, Callable[..., Term]] = {
    Builtin.TGAMMA: _gamma,
    Builtin.LGAMMA: _log_gamma,
    Builtin.FMA: _fma,
}
