"""Correct the driver's functions where the true result is a number that a float can hold.

OpenCL allows a few ulp of error even there. NVIDIA's `pow(2.0, 11.0)` is 2047.9999999999998, which `int()`
would make 2047.
"""

from __future__ import annotations

from collections.abc import Callable

from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Type
from cl_compiler._passes.functions.formulas import BIAS, FRACTION_BITS
from cl_compiler._passes.functions.terms import Term

_ROOTS = 3
"""Exponents that are multiples of 1/8 need up to this many square roots."""
_COUNT_BITS = {32: 5, 64: 6}
"""3 to the largest power of this many bits has more digits than a float."""


def _is_whole(x: Term) -> Term:
    return x.apply(Builtin.TRUNC).equals(x)


def _exponent(x: Term) -> Term:
    """The unbiased exponent of a positive float, as a float."""
    bits = x.type.bits
    return (x.as_bits() >> FRACTION_BITS[bits]).to(Type.I32).to(x.type.element) - BIAS[bits]


def _two_to(exponent: Term) -> Term:
    """For a whole exponent of a normal float."""
    bits = exponent.type.bits
    return (
        (exponent + (2.0 ** FRACTION_BITS[bits] + BIAS[bits])).as_bits() << FRACTION_BITS[bits]
    ).as_float()


def _is_power_of_two(x: Term) -> Term:
    return (x.as_bits() & (1 << FRACTION_BITS[x.type.bits]) - 1).equals(0)


def _product(base: Term, count: Term) -> Term:
    """A power by squaring, with a large count cut down to one whose result is still too long to be exact."""
    places, product = _COUNT_BITS[base.type.bits], base.like(1)
    digits = (count.at_most(2**places - 1) + 2.0 ** FRACTION_BITS[base.type.bits]).as_bits()
    for place in range(places):
        product, base = (product * base).replaced((digits & 1 << place).equals(0), product), base * base
    return product


def _short_power(x: Term, y: Term, estimate: Term) -> Term:
    """With x = odd * 2**e, a power of the odd part is exact if it has no more digits than a float."""
    bits, size, count = x.type.bits, abs(x), abs(y)
    lowest_bit = (size - (size.as_bits() & size.as_bits() - 1).as_float()).replaced(
        _is_power_of_two(size), size
    )
    exponent = _exponent(lowest_bit)
    odd, shift = size * _two_to(-exponent), exponent * y
    for _ in range(_ROOTS):
        root = odd.apply(Builtin.SQRT).apply(Builtin.RINT)
        helps = ~_is_whole(count) & (root * root).equals(odd)
        odd, count = odd.replaced(helps, root), count.replaced(helps, count * 2)
    product = _product(odd, count)
    is_exact = _is_whole(count) & _is_whole(shift) & (product < 2.0 ** (FRACTION_BITS[bits] + 1))
    is_usual = (abs(exponent) < BIAS[bits]) & (abs(shift) < BIAS[bits]) & estimate.equals(estimate)
    result = product.replaced(y < 0, 1 / product) * _two_to(shift)
    return estimate.replaced(is_exact & is_usual, result.flipped(estimate.sign_bit()))


def power(x: Term, y: Term) -> Term:
    """Also a negative power is rounded correctly if its reciprocal is exact, so `10.0 ** -1.0` is 0.1."""
    estimate = x.apply(Builtin.POW, y)
    if isinstance(y.operand, Constant) and y.operand.value % 2**-_ROOTS:
        return estimate
    # Intel's runtime does not see that `trunc` is the same for all items, and would run both sides.
    large = 1.5 * 2.0 ** (FRACTION_BITS[x.type.bits] - _ROOTS)
    return estimate.unless(~((y + large) - large).equals(y), lambda: _short_power(x, y, estimate))


def _log2(x: Term) -> Term:
    estimate = x.apply(Builtin.LOG2)
    return estimate.replaced(_is_power_of_two(x), estimate.apply(Builtin.RINT))


def _log10(x: Term) -> Term:
    estimate = x.apply(Builtin.LOG10)
    whole = estimate.apply(Builtin.RINT)

    def near_whole() -> Term:
        product = _product(x.like(10), abs(whole))
        return estimate.replaced(product.replaced(whole < 0, 1 / product).equals(x), whole)

    return estimate.unless(~(abs(estimate - whole) < 2.0**-12), near_whole)


def _hypot(x: Term, y: Term) -> Term:
    """The plain formula is exact for whole sides, and within 2 ulp if the squares are in range."""
    squares, limit = x * x + y * y, 2.0 ** (BIAS[x.type.bits] - 2 * FRACTION_BITS[x.type.bits])
    is_usual = (squares > 1 / limit) & (squares < limit)
    return squares.apply(Builtin.SQRT).unless(is_usual, lambda: x.apply(Builtin.HYPOT, y))


def factorials(x: Term, estimate: Term) -> Term:
    """Correct an estimate of gamma at whole numbers."""
    return estimate.replaced(_is_whole(x), estimate.apply(Builtin.RINT))


CORRECTED: dict[Op | Builtin, Callable[..., Term]] = {
    Builtin.POW: power,
    Builtin.LOG2: _log2,
    Builtin.LOG10: _log10,
    Builtin.HYPOT: _hypot,
    Builtin.TGAMMA: lambda x: factorials(x, x.apply(Builtin.TGAMMA)),
}
