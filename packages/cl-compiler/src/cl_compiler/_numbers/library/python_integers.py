"""Functions of Python's ints whose arithmetic is checked for overflow as their caller's is."""

from __future__ import annotations

import math


def power(base: int, exponent: int) -> int:
    """A power with an exponent that is not negative."""
    result = base if exponent & 1 else 1
    while exponent > 1:
        base *= base
        exponent >>= 1
        if exponent & 1:
            result *= base
    return result


def permutations(n: int, k: int) -> int:
    """Python's math.perm() of ints that are not negative."""
    if k > n:
        return 0
    result = 1
    for step in range(min(k, 66)):  # Any 66 factors in a row make a multiple of 2**64.
        result *= n - step
    return result


def combinations(n: int, k: int) -> int:
    """Python's math.comb() of ints that are not negative."""
    if k > n:
        return 0
    result = 1
    for step in range(1, min(k, n - k) + 1):
        common = math.gcd(result, step)
        result = result // common * ((n - step + 1) // (step // common))
    return result


def lcm(a: int, b: int) -> int:
    """Python's math.lcm() of two ints."""
    return abs(a) // math.gcd(a, b) * abs(b) if a != 0 and b != 0 else 0


def round_to_multiple(number: int, unit: int) -> int:
    """The nearest multiple of an even unit, with ties to the even multiple."""
    quotient, rest = divmod(number, unit)
    up = (rest > unit // 2) | ((rest == unit // 2) & (quotient & 1 == 1))
    return (quotient + up) * unit
