"""The functions, as range reductions and polynomials.

A product whose rounding error is recovered is never an operand of a sum, so contraction does no harm.
"""

from __future__ import annotations

import math

from cl_compiler._ir.operations import Builtin
from cl_compiler._ir.types import Type
from cl_compiler._passes.functions import polynomials
from cl_compiler._passes.functions.terms import Term

FRACTION_BITS = {32: 23, 64: 52}
BIAS = {32: 127, 64: 1023}
_HALF_PI = {
    32: (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
    64: (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
}
"""Each part is the nearest float to what the earlier ones leave."""
_LARGEST_ANGLE = {32: 2.0**17, 64: 2.0**44}
_LOG_2 = {32: (0.693145751953125, 1.4286068203094173e-06), 64: (0.6931471805592082, 7.371002565167799e-13)}
"""The first part is so short that its product with an exponent is exact."""
_TWO_THIRDS = 2 / 3, 2.0**-53 / 3


def _nearest(x: Term, factor: float) -> tuple[Term, Term]:
    """The integer nearest to a product: as a float, and in the low bits of an unsigned integer."""
    large = 1.5 * 2.0 ** FRACTION_BITS[x.type.bits]
    if x.builder.fast_math:  # It could cancel the large numbers. PoCL's `rint` is far slower.
        whole = (x * factor).apply(Builtin.RINT)
        return whole, (whole + large).as_bits()
    shifted = x.fma(factor, large)
    return shifted - large, shifted.as_bits()


def periodic(function: Builtin, x: Term) -> Term:
    """`sin`, `cos` or `tan`."""
    bits, size = x.type.bits, abs(x)
    quarters, quadrant = _nearest(size, 2 / math.pi)
    rest = size
    for part in _HALF_PI[bits]:
        rest = quarters.fma(-part, rest)
    square = rest * rest
    sine = (rest * square).fma(square.polynomial(polynomials.SIN[bits]), rest)
    cosine = square.fma(square.polynomial(polynomials.COS[bits]), 1)
    if function is Builtin.COS:
        quadrant += 1
    is_even = (quadrant & 1).equals(0)
    result = cosine.replaced(is_even, sine)
    if function is Builtin.TAN:
        result /= (-sine).replaced(is_even, cosine)
    else:
        result = result.flipped((quadrant & 2) << bits - 2)
    if function is not Builtin.COS:
        result = result.flipped(x.sign_bit())
    is_usual = ~(size > _LARGEST_ANGLE[bits])
    if bits == 32:
        return result.unless(is_usual, lambda: periodic(function, x.to(Type.F64)).to(Type.F32))
    # The driver's vector form would take it half a second to build.
    return result.unless(is_usual, lambda: x.lane_by_lane(function))


def drivers_periodic(function: Builtin, x: Term) -> Term:
    """Give large angles a call of their own. If one float32 lane is large, PoCL gets the small ones wrong."""
    if x.type.bits == 64 or x.type.lanes == 1:
        return x.apply(function)
    is_small = abs(x) < 2.0**23
    return x.replaced(~is_small, 0).apply(function).unless(is_small, lambda: x.apply(function))


def _split(x: Term, has_subnormals: bool = True) -> tuple[Term, Term]:
    """For a positive, finite x, the e and f such that x = 2**e * (1 + f), with 1 + f within sqrt(2) of 1."""
    digits, bias = FRACTION_BITS[x.type.bits], BIAS[x.type.bits]
    offset = x.like(bias)
    if has_subnormals:
        is_tiny = x < 2.0 ** (1 - bias)
        x, offset = x.replaced(is_tiny, x * 2.0**digits), offset.replaced(is_tiny, bias + digits)
    gap = round((2 - math.sqrt(2)) * 2**digits)  # From the bits of sqrt(0.5) to those of 1.
    shifted = x.as_bits() + gap
    fraction = ((shifted & (1 << digits) - 1) + ((bias << digits) - gap)).as_float()
    return (shifted >> digits).to(Type.I32).to(x.type.element) - offset, fraction - 1


def _is_regular(x: Term) -> Term:
    return (x > 0) & (x < math.inf)


def _irregular_log(x: Term) -> Term:
    return x.replaced(x < 0, math.nan).replaced(x.equals(0), -math.inf)


def logarithm(function: Builtin, x: Term) -> Term:
    """`log` or `log2`."""
    exponent, f = _split(x)
    s = f / (f + 2)
    square = s * s
    # 2 * s is f - s * f, in which the error of the quotient counts for less.
    rest = s.fma(square.fma(square.polynomial(polynomials.LOG[x.type.bits]), -f), f)
    if function is Builtin.LOG2:
        result = rest.fma(1 / math.log(2), exponent)
    else:
        high, low = _LOG_2[x.type.bits]
        result = exponent.fma(high, exponent.fma(low, rest))
    return result.unless(_is_regular(x), lambda: _irregular_log(x))


def _long_log(x: Term) -> tuple[Term, Term]:
    """The logarithm of a float64 to about 64 bits, as a sum of two."""
    exponent, f = _split(x)
    divisor = f + 2
    inverse = 1 / divisor
    s = f * inverse
    s_low = (-s).fma(f - (divisor - 2), (-s).fma(divisor, f)) * inverse
    square = s * s
    square_low = s.fma(s, -square)
    cube = square * s
    cube_low = square_low.fma(s, square.fma(s, -cube))
    series = square.polynomial(polynomials.POWER_LOG[64])
    factor = square.fma(series, _TWO_THIRDS[0])
    factor_low = square_low.fma(series, square.fma(series, _TWO_THIRDS[0] - factor) + _TWO_THIRDS[1])
    twice = s * 2
    rest = cube.fma(factor, twice)
    low = cube_low.fma(factor, cube.fma(factor_low, cube.fma(factor, twice - rest)))
    low = s_low.fma(square.polynomial((2, 2, 2)), low)
    high = exponent.fma(_LOG_2[64][0], rest)
    return high, exponent.fma(_LOG_2[64][1], low + (exponent.fma(_LOG_2[64][0], -high) + rest))


def _clamped(x: Term, limit: float) -> Term:
    return x.at_most(limit).replaced(x < -limit, -limit)


def _double_power(size: Term, y: Term) -> Term:
    log, log_low = _long_log(size)
    product = y * log
    low = y.fma(log_low, y.fma(log, -product)).replaced(abs(product) > 800, 0)
    product = _clamped(product, 800)
    whole, bits = _nearest(product, 1 / math.log(2))
    high, low = whole.fma(-_LOG_2[64][0], product), whole.fma(-_LOG_2[64][1], low)
    rest = high + low
    first = rest + 1
    low = ((high - rest) + low).fma(first, (1 - first) + rest)
    result = first + (rest * rest).fma(rest.polynomial(polynomials.POWER_EXP[64]), low)
    # Two factors, since one could overflow where the result does not.
    half = bits >> 1
    return result * (half + 1023 << 52).as_float() * (bits - half + 1023 << 52).as_float()


def _single_power(size: Term, y: Term) -> Term:
    exponent, f = _split(size.to(Type.F64), has_subnormals=False)
    s = f / (f + 2)
    log = exponent.fma(math.log(2), s * (s * s).polynomial((2, 2 / 3, *polynomials.POWER_LOG[32])))
    product = _clamped(y.to(Type.F64) * log, 200)
    whole, bits = _nearest(product, 1 / math.log(2))
    result = whole.fma(-math.log(2), product).polynomial((1, 1, *polynomials.POWER_EXP[32]))
    return (result * (bits + 1023 << 52).as_float()).to(Type.F32)


def power(x: Term, y: Term) -> Term:
    """`pow`. Its error before the last rounding is so small that a result that fits a float is exact."""
    size = abs(x)
    usual = _single_power(size, y) if x.type.bits == 32 else _double_power(size, y)

    def special() -> Term:
        is_extreme = ~_is_regular(size) | abs(y).equals(math.inf)
        extreme = x.like(0).replaced((size > 1).equals(y > 0), math.inf).replaced(size.equals(1), 1)
        result = usual.replaced(is_extreme, extreme)
        half = y * 0.5
        is_whole = y.apply(Builtin.TRUNC).equals(y)
        is_odd = is_whole & ~half.apply(Builtin.TRUNC).equals(half)
        result = result.replaced(is_odd, result.flipped(x.sign_bit()))
        has_none = (_is_regular(-x) & ~is_whole) | ~x.equals(x) | ~y.equals(y)
        return result.replaced(has_none, math.nan).replaced(x.equals(1) | y.equals(0), 1)

    return usual.unless(_is_regular(x) & (abs(y) < math.inf), special)


def erf(x: Term) -> Term:
    bits, size = x.type.bits, abs(x)
    near = size.fma((x * x).polynomial(polynomials.ERF[bits]), size)
    tail = (size.at_most(4 if bits == 32 else 6) - 1).polynomial(polynomials.ERF_TAIL[bits])
    return near.replaced(size >= 1, 1 - tail.apply(Builtin.EXP)).flipped(x.sign_bit())


def erfc(x: Term) -> Term:
    size = abs(x).at_most(11 if x.type.bits == 32 else 28)
    u, square = size / (size + 4), size * size
    scaled = u.fma((u - 0.5).polynomial(polynomials.ERFC[x.type.bits]), 1) / size.fma(2, 1)
    scaled, bell = scaled.fma((-size).fma(size, square), scaled), (-square).apply(Builtin.EXP)
    return (scaled * bell).replaced(x < 0, (-scaled).fma(bell, 2))
