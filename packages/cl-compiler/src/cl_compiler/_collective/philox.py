"""The Philox generator, and numbers made from its bits. It is kernel language that the host can run too."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cl_compiler._intrinsics import unroll
from cl_compiler._numbers.scalars.extras import mul_hi

_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)
_ROUNDS = 10


def _word(number: Any) -> Any:
    return np.uint32(np.int64(number))  # By way of int64, which the host wraps as a device does.


def holder_of_words() -> Any:
    """The type whose low 32 bits hold a word between rounds. A CPU's kernels use another."""
    return np.uint32


def philox(counter: tuple[Any, ...], key: tuple[Any, ...]) -> tuple[Any, Any, Any, Any]:
    """Philox4x32-10: four random uint32 words, fixed by a counter of four words and a key of two."""
    held = holder_of_words()
    a, b, c, d = [held(_word(word)) for word in counter]
    low, high = [_word(word) for word in key]
    for _ in unroll(range(_ROUNDS)):
        left, right = _MULTIPLIERS[0] * np.uint32(a), _MULTIPLIERS[1] * np.uint32(c)
        a, b, c, d = held(right >> 32) ^ b ^ low, held(right), held(left >> 32) ^ d ^ high, held(left)
        low, high = np.add(low, _KEY_STEPS[0]), np.add(high, _KEY_STEPS[1])
    return np.uint32(a), np.uint32(b), np.uint32(c), np.uint32(d)


def _joined(high: Any, low: Any) -> Any:
    return np.uint64(high) << 32 | low


def uniform_from_bits(words: tuple[Any, ...], dtype: Any) -> Any:
    """A float in [0, 1) from uint32 words: two for float64, one for float32 or float16."""
    size = np.dtype(dtype).itemsize
    if size == 8:
        return np.float64(np.int64(_joined(words[0], words[1]) >> 11)) * 2.0**-53
    if size == 4:
        return np.float32(np.int32(words[0] >> 8)) * 2.0**-24
    return np.float16(np.int32(words[0] >> 21)) * 2.0**-11


def normals_from_bits(words: tuple[Any, ...], dtype: Any) -> tuple[Any, Any]:
    """Two independent standard normal floats from uint32 words: four for float64, else two."""
    if np.dtype(dtype).itemsize == 8:
        depth = uniform_from_bits((words[0], words[2]), np.float64) + 2.0**-53
        turn = uniform_from_bits((words[1], words[3]), np.float64)
    else:
        depth = (np.float32(words[0]) + 0.5) * 2.0**-32
        turn = uniform_from_bits((words[1],), np.float32)
    radius, angle = np.sqrt(-2 * np.log(depth)), math.tau * turn
    number = np.dtype(dtype).type
    return number(radius * np.cos(angle)), number(radius * np.sin(angle))


def integer_from_bits(words: tuple[Any, ...], span: Any) -> Any:
    """A uint64 in [0, span) from four uint32 words, with a bias below 2**-64. A span of 0 means 2**64."""
    span = np.uint64(span)
    high, low = _joined(words[0], words[1]), _joined(words[2], words[3])
    middle = np.multiply(high, span)
    carry = np.add(middle, mul_hi(low, span)) < middle
    return mul_hi(high, span) + carry if span else high
