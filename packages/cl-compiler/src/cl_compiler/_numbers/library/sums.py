"""The exact sum of floats, kept as one long fixed-point number."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings

meanings = Meanings(numeric=True)


_LIMBS = 70
_MASK = 0xFFFFFFFF
_POINT = 1127
"""The bits below the point: 53 for a mantissa, under the 1074 of the least float64."""


def _add(limbs: Any, x: float) -> None:
    """Each limb counts units of 32 bits more than the one before, and has room for carries."""
    mantissa, exponent = math.frexp(x)
    whole = int(mantissa * 2**53)
    place, shift = divmod(exponent - 53 + _POINT, 32)
    low = int(limbs[place]) + ((whole & _MASK) << shift & _MASK)
    middle = int(limbs[place + 1]) + (low >> 32) + (whole >> 32 - shift)
    limbs[place], limbs[place + 1] = low & _MASK, middle & _MASK
    limbs[place + 2] += middle >> 32


def _carry(limbs: Any, sign: int) -> int:
    """Multiply by 1 or -1, and leave 32 bits in each limb. The result is -1 for a negative number."""
    carry = 0
    for place in range(_LIMBS):
        carry += sign * int(limbs[place])
        limbs[place] = carry & _MASK
        carry >>= 32
    return carry


def _rounded(limbs: Any) -> float:
    """The float nearest to a number that is not negative."""
    leading, exponent, inexact = 0, -_POINT, False
    for place in range(_LIMBS - 1, -1, -1):
        limb = int(limbs[place])
        taken = min(62 - leading.bit_length(), 32)
        leading = leading << taken | limb >> 32 - taken
        exponent += 32 - taken
        inexact |= limb & _MASK >> taken != 0
    return math.ldexp(float(leading | inexact), exponent)


def _fsum(seq: Iterable[Any], raises: bool) -> float:
    """Python's math.fsum(), except that no partial sum overflows."""
    limbs = np.zeros(_LIMBS, np.int64)
    special, above, below = 0.0, False, False
    for item in seq:
        x = float(item)
        if math.isfinite(x):
            _add(limbs, x)
        else:
            special, above, below = special + x, above | (x > 0), below | (x < 0)
    if raises and above and below:
        raise ValueError("-inf + inf in fsum")
    if special != 0:
        return special
    sign = _carry(limbs, 1) | 1
    _carry(limbs, sign)
    total = _rounded(limbs)
    if raises and math.isinf(total):
        raise OverflowError("intermediate overflow in fsum")
    return sign * total


@meanings.lowers(math.fsum)
def _lower_fsum(context: Context, seq: Any, /) -> Any:
    return context.call(_fsum, seq, context.checks_floats)
