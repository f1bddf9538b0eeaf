"""Draws written as plain Python, for the tracer to inline. `words` and `spare` are those of a State."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def _word(words: Any) -> Any:
    """The next 32 bits of MT19937."""
    place = int(words[624])
    if place >= 624:
        place = 0
        while place < 624:  # A `for` would make the planner take this rare path for a long one.
            joined = words[place] & 0x80000000 | words[(place + 1) % 624] & 0x7FFFFFFF
            words[place] = words[(place + 397) % 624] ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF
            place += 1
        place = 0
    words[624] = place + 1
    bits = words[place]
    bits ^= bits >> 11
    bits ^= bits << 7 & 0x9D2C5680
    bits ^= bits << 15 & 0xEFC60000
    return bits ^ bits >> 18


def _wide_product(left: Any, right: Any) -> Any:
    """The high and the low 64 bits."""
    low, other = left & 0xFFFFFFFF, right & 0xFFFFFFFF
    first = (left >> 32) * other + (low * other >> 32)
    second = low * (right >> 32) + (first & 0xFFFFFFFF)
    return (left >> 32) * (right >> 32) + (first >> 32) + (second >> 32), left * right


def _long_word(words: Any) -> Any:
    """The next 64 bits of PCG64."""
    above, below = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
    high, low = _wide_product(words[1], below)
    high += words[0] * below + words[1] * above + words[2]
    low += words[3]
    high += np.uint64(low < words[3])
    words[0], words[1] = high, low
    bits, turn = high ^ low, high >> 58
    return bits >> turn | bits << (64 - turn & 63)


def _half_word(words: Any) -> Any:
    if words[4]:
        words[4] = 0
        return words[5]
    bits = _long_word(words)
    words[4], words[5] = 1, bits >> 32
    return bits & 0xFFFFFFFF


def unit(words: Any) -> Any:
    """A multiple of 2 ** -53 from 0 up to 1."""
    if words.dtype == np.uint64:
        return np.float64(_long_word(words) >> 11) * 2.0**-53
    return (np.float64(_word(words) >> 5) * 2.0**26 + np.float64(_word(words) >> 6)) * 2.0**-53


def uniform(words: Any, low: Any, high: Any, is_ordered: bool) -> Any:
    """NumPy's. Only a Generator requires the ends to be in order."""
    span = np.float64(high) - np.float64(low)
    if not np.isfinite(span):
        raise OverflowError("Range exceeds valid bounds")
    if is_ordered and span < 0:
        raise ValueError("high - low < 0")
    return np.float64(low) + span * unit(words)


def exponential(words: Any, scale: Any) -> Any:
    """RandomState's."""
    if scale < 0:
        raise ValueError("scale < 0")
    return np.float64(scale) * -np.log(1 - unit(words))


def normal(words: Any, spare: Any, loc: Any, scale: Any) -> Any:
    """RandomState's, by the polar method."""
    if scale < 0:
        raise ValueError("scale < 0")
    if spare[0]:
        deviate = spare[1]
        spare[0] = spare[1] = 0
    else:
        first = second = square = np.float64(0)
        while square >= 1 or square == 0:
            first, second = 2 * unit(words) - 1, 2 * unit(words) - 1
            square = first * first + second * second
        factor = np.sqrt(-2 * np.log(square) / square)
        spare[0], spare[1], deviate = 1, factor * first, factor * second
    return np.float64(loc) + np.float64(scale) * deviate


def _smeared(bits: Any) -> Any:
    """The number with every bit set up to the highest of some."""
    for shift in (1, 2, 4, 8, 16, 32):
        bits |= bits >> shift
    return bits


def masked_integer(words: Any, low: int, high: int) -> Any:
    """RandomState's `randint`."""
    if low >= high:
        raise ValueError("low >= high")
    most = (np.int64(high) - np.int64(low) - 1).astype(np.uint64)
    mask, found = _smeared(most), np.uint64(0)
    while most:
        found = np.uint64(_word(words))
        if most > 0xFFFFFFFF:
            found = found << 32 | np.uint64(_word(words))
        found &= mask
        if found <= most:
            break
    return np.int64(low) + found.astype(np.int64)


def scaled_integer(words: Any, low: int, high: int) -> Any:
    """Generator's `integers`, by Lemire's method."""
    if low >= high:
        raise ValueError("low >= high")
    count, found = (np.int64(high) - np.int64(low)).astype(np.uint64), np.uint64(0)
    while count > 1:
        if count > 1 << 32:
            found, rest = _wide_product(_long_word(words), count)
            spent = ~count + 1
        else:
            found = _half_word(words) * count
            found, rest, spent = found >> 32, found & 0xFFFFFFFF, (1 << 32) - count
        if rest >= count or rest >= spent % count:
            break
    return np.int64(low) + found.astype(np.int64)


def python_uniform(words: Any, a: Any, b: Any) -> Any:
    """`random.uniform`."""
    return a + (b - a) * float(unit(words))


def python_exponential(words: Any, lambd: Any) -> Any:
    """`random.expovariate`."""
    return float(-np.log(1 - unit(words))) / lambd


def python_normal(words: Any, spare: Any, mu: Any, sigma: Any) -> Any:
    """`random.gauss`, by the Box-Muller method."""
    if spare[0]:
        spare[0], deviate = 0, spare[1]
    else:
        angle, radius = unit(words) * math.tau, np.sqrt(-2 * np.log(1 - unit(words)))
        spare[0], spare[1], deviate = 1, np.sin(angle) * radius, np.cos(angle) * radius
    return mu + float(deviate) * sigma


def python_integer(words: Any, start: int, stop: int) -> Any:
    """`random.randrange`."""
    count, width = stop - start, 0
    if count <= 0:
        raise ValueError("empty range for randrange()")
    while count >> width:
        width += 1
    while True:
        found = np.int64(_word(words))
        found = found >> 32 - width if width <= 32 else np.int64(_word(words)) >> 64 - width << 32 | found
        if found < count:
            return start + int(found)


def filled(draw: Any, arguments: Any, shape: Any, count: int, dtype: Any) -> Any:
    """An array of draws."""
    found = np.empty(count, dtype)
    for place in range(count):
        found[place] = draw(*arguments)
    return found.reshape(shape)
