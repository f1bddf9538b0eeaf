"""Transforms of up to 16 values in registers, in the kernel language. A value is a (real, imaginary) pair."""

from __future__ import annotations

from typing import Any

from cl_array._base.language import clc, compiler
from cl_array._functions.fft.roots import roots

RADICES = range(2, 17)


def _root(power: int, order: int) -> tuple[float, float]:
    root = complex(roots(power, order))
    return root.real, root.imag


def _inner_radix(radix: int) -> int:
    """The length of the first of two rounds, or the whole for a radix that takes one."""
    return next((part for part in (4, 3, 2) if radix % part == 0), radix)


def times(z: Any, w: Any) -> Any:
    """The complex product."""
    return z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]


def _plus(z: Any, w: Any) -> Any:
    return z[0] + w[0], z[1] + w[1]


def _minus(z: Any, w: Any) -> Any:
    return z[0] - w[0], z[1] - w[1]


def _turned(z: Any, power: Any, order: Any) -> Any:
    if power == 0:
        return z
    if 4 * power == order:
        return z[1], -z[0]
    if 2 * power == order:
        return -z[0], -z[1]
    return times(z, compiler.constant_call(_root, power, order))


def _four(values: Any) -> Any:
    even, odd = _plus(values[0], values[2]), _plus(values[1], values[3])
    gap, turned = _minus(values[0], values[2]), _turned(_minus(values[1], values[3]), 1, 4)
    return _plus(even, odd), _plus(gap, turned), _minus(even, odd), _minus(gap, turned)


def _odd(values: Any) -> Any:
    """Outputs k and n - k share their sums of cosines and of sines."""
    count = len(values)
    sums = [_plus(values[j], values[count - j]) for j in range(1, count // 2 + 1)]
    gaps = [_minus(values[j], values[count - j]) for j in range(1, count // 2 + 1)]
    total = values[0]
    rising: Any = ()
    falling: Any = ()
    for k in clc.unroll(range(1, count // 2 + 1)):
        total = _plus(total, sums[k - 1])
        even = values[0]
        odd: Any = ()
        for j in clc.unroll(range(count // 2)):
            cosine, sine = compiler.constant_call(_root, k * (j + 1), count)
            even = _plus(even, (cosine * sums[j][0], cosine * sums[j][1]))
            term = -sine * gaps[j][1], sine * gaps[j][0]
            odd = _plus(odd, term) if j else term
        rising, falling = (*rising, _plus(even, odd)), (_minus(even, odd), *falling)
    return (total, *rising, *falling)


def _simple(values: Any) -> Any:
    if len(values) == 1:
        return values
    if len(values) == 2:
        return _plus(values[0], values[1]), _minus(values[0], values[1])
    return _four(values) if len(values) == 4 else _odd(values)


def butterfly(values: Any) -> Any:
    """The forward transform of a tuple."""
    radix = len(values)
    inner = compiler.constant_call(_inner_radix, radix)
    outer = radix // inner
    first = [_simple(values[j::outer]) for j in range(outer)]
    second = [_simple([_turned(first[j][k], j * k, radix) for j in range(outer)]) for k in range(inner)]
    return (*[second[k % inner][k // inner] for k in range(radix)],)
