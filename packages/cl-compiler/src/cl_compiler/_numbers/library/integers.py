"""Functions of integers that need a loop."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from cl_compiler._numbers.scalars.extras import clz, mul_hi

Integer: TypeAlias = Any


def power(base: Integer, exponent: Integer) -> Integer:
    """A power with an exponent that is not negative. It wraps."""
    result = base.dtype.type(1)
    while exponent > 0:
        result = np.where(exponent & 1, result * base, result)
        base = base * base
        exponent = exponent >> 1
    return result


def gcd(a: Integer, b: Integer) -> Integer:
    """The greatest common divisor of unsigned integers."""
    while b != 0:
        a, b = b, a % b
    return a


def lcm(a: Integer, b: Integer) -> Integer:
    """The least common multiple of unsigned integers. It wraps."""
    return a // gcd(a, b) * b


def _multiply_modulo(a: Integer, b: Integer, modulus: Integer) -> Integer:
    """The modular product of two uint64. The modulus is at most 2**63, so doubling cannot overflow."""
    if mul_hi(a, b) == 0:
        return a * b % modulus
    result = np.uint64(0)
    while b != 0:
        if b & 1:
            result = result + a
            result = np.minimum(result, result - modulus)
        a = a + a
        a = np.minimum(a, a - modulus)
        b = b >> 1
    return result


def _inverse_modulo(number: Integer, modulus: Integer) -> Integer:
    """The modular inverse of a uint64, by the extended Euclidean algorithm."""
    a, b = modulus, number
    previous, factor = 0, 1
    while b != 0:
        previous, factor = factor, previous - int(a // b) * factor
        a, b = b, a % b
    if a != 1:
        raise ValueError("base is not invertible for the given modulus")
    return np.uint64(previous) + modulus if previous < 0 else np.uint64(previous)


def modular_power(base: int, exponent: int, modulus: int) -> int:
    """Python's pow() of three ints."""
    if modulus == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    size = np.uint64(abs(modulus))
    factor = np.uint64(abs(base)) % size
    if base < 0:
        factor = (size - factor) % size
    if exponent < 0:
        factor = _inverse_modulo(factor, size)
    count = np.uint64(abs(exponent))
    result = 1 % size
    while count != 0:
        if count & 1:
            result = _multiply_modulo(result, factor, size)
        factor = _multiply_modulo(factor, factor, size)
        count = count >> 1
    return int(result) + modulus if modulus < 0 and result != 0 else int(result)


def isqrt(number: Integer) -> int:
    """Of a uint64."""
    # The estimate has 20 good bits on any device; a step of Newton's method leaves it at most one too high.
    estimate = np.uint64(math.sqrt(np.float32(number))) + 1
    root = np.minimum((estimate + number // estimate) >> 1, 0xFFFFFFFF)
    return int(root) - int(root * root > number)


def bit_length(number: Integer) -> int:
    """Of a uint64."""
    return 64 - int(clz(number))
