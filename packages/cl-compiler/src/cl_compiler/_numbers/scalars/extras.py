"""OpenCL's functions that Python lacks, on the host and in kernels."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._ir.operations import Builtin
from cl_compiler._numbers.scalars.conversion import cast_constant
from cl_compiler._numbers.scalars.fitting import fit
from cl_compiler._numbers.scalars.halves import round_to_half
from cl_compiler._numbers.scalars.kinds import FLOAT16, check_promotion, join, kind_name, kind_of
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import REGISTER_TYPES, DType, Scalar

meanings = Meanings(numeric=True)


def _on_host(name: str, kinds: str, function: Callable[..., Any], *numbers: Any) -> Any:
    """Map `function(dtype, *elements)` over the operands in their common dtype, as a ufunc would."""
    weak = not any(isinstance(number, np.generic | np.ndarray) for number in numbers)
    dtype = np.result_type(*numbers, *[0.0] * (kinds == "f"))
    if dtype.kind not in kinds:
        raise TypeError(f"{name}() takes {'real numbers' if kinds == 'f' else 'integers'}, not {dtype}")
    with np.errstate(all="ignore"):
        each = np.vectorize(lambda *elements: function(dtype, *map(dtype.type, elements)), [dtype])
        result = each(*(np.asarray(number, dtype) for number in numbers))[()]
    return result.item() if weak else result


def _fma(dtype: DType, a: Any, b: Any, c: Any) -> Any:
    if not (np.isfinite(a) and np.isfinite(b) and a and b):
        return a * b + c
    if not np.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    try:
        nearest = np.float64(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    # Round to odd in float64, so that the second rounding to a narrower type is still correct.
    if dtype.itemsize < 8 and Fraction(nearest) != exact and not nearest.view(np.int64) & 1:
        nearest = np.nextafter(nearest, math.inf if exact > Fraction(nearest) else -math.inf)
    return dtype.type(nearest)


def _bits(dtype: DType, number: Any) -> int:
    return int(number) % (1 << 8 * dtype.itemsize)


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` with one rounding."""
    return _on_host("fma", "f", _fma, a, b, c)


def rsqrt(x: Any) -> Any:
    """`1 / sqrt(x)`, which GPUs compute in one step."""
    return _on_host("rsqrt", "f", lambda dtype, x: 1 / np.sqrt(np.float64(x)), x)


def popcount(x: Any) -> Any:
    """The number of set bits of an integer in two's complement, in the same type."""
    return _on_host("popcount", "iu", lambda dtype, x: _bits(dtype, x).bit_count(), x)


def clz(x: Any) -> Any:
    """The number of leading zero bits of an integer, in the same type."""
    return _on_host("clz", "iu", lambda dtype, x: 8 * dtype.itemsize - _bits(dtype, x).bit_length(), x)


def mul_hi(a: Any, b: Any) -> Any:
    """The upper half of the full product of two integers."""
    return _on_host("mul_hi", "iu", lambda dtype, a, b: int(a) * int(b) >> 8 * dtype.itemsize, a, b)


def _register(function: Callable[..., Any], builtin: Builtin, letters: str) -> None:
    name, count = function.__name__, function.__code__.co_argcount
    function.__module__ = "cl_compiler"

    @meanings.lowers(function, elementwise=True)
    def lower(context: Context, *numbers: Any) -> Any:
        if len(numbers) != count:
            raise Refusal(f"{name}() takes {count} operand{'s' * (count > 1)}, not {len(numbers)}")
        kinds = [kind_of(context, number) for number in numbers]
        dtype, weak = join(context, [*kinds, (context.weak_float, True)] if letters == "f" else kinds)
        if dtype.kind not in letters:
            wanted = "real numbers" if letters == "f" else "integers of one signedness"
            raise Refusal(f"{name}() takes {wanted}, not {' and '.join(map(kind_name, kinds))}")
        if Scalar not in map(type, numbers) and dtype in REGISTER_TYPES:
            result = function(*(cast_constant(number, dtype) for number in numbers))
            return result.item() if weak else result
        check_promotion(context, f"{name}()", kinds, dtype)
        operand = context.compute(builtin, *(fit(context, number, dtype).operand for number in numbers))
        return Scalar(dtype, (round_to_half(context, operand) if dtype == FLOAT16 else operand,), weak)


_register(fma, Builtin.FMA, "f")
_register(rsqrt, Builtin.RSQRT, "f")
_register(popcount, Builtin.POPCOUNT, "iu")
_register(clz, Builtin.CLZ, "iu")
_register(mul_hi, Builtin.MUL_HI, "iu")
