"""Rounding to integers and to decimal places, in Python's way and in NumPy's."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._ir.operations import Op
from cl_compiler._numbers.functions.casts import cast, to_int
from cl_compiler._numbers.functions.ufuncs import apply, fold
from cl_compiler._numbers.library import python_integers, reals
from cl_compiler._numbers.scalars.conversion import convert, refuse_complex
from cl_compiler._numbers.scalars.kinds import FLOAT32, PART, UINT64, kind_of
from cl_compiler._numbers.scalars.mixing import of_same_class
from cl_compiler._numbers.ufunc_loops import overflow
from cl_compiler._numbers.ufunc_loops.integers import magnitude
from cl_compiler._numbers.ufunc_loops.loops import compute
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import INT64, REGISTER_TYPES, Scalar

meanings = Meanings(numeric=True)

_MOST_PLACES = 22
"""The greatest power of ten that a float64 holds exactly."""


def _to_integer(name: str, ufunc: np.ufunc, context: Context, number: Any, /) -> Any:
    refuse_complex(context, number, f"{name}()")
    if kind_of(context, number)[0].kind == "f":
        # A constant keeps all its digits on a device whose Python floats are narrower.
        number = apply(context, ufunc, number) if type(number) is Scalar else ufunc(number).item()
    return to_int(context, number)


for _function, _ufunc in ((math.floor, np.floor), (math.ceil, np.ceil), (math.trunc, np.trunc)):
    meanings.lowers(_function)(functools.partial(_to_integer, _function.__name__, _ufunc))


def _places(places: Any) -> int:
    if not isinstance(places, int | np.integer):
        raise Refusal(
            "the number of decimal places must be an integer that is known at compile time",
            "Write it out, or annotate the parameter with Const.",
        )
    if abs(int(places)) > _MOST_PLACES:
        raise Refusal(f"a kernel rounds to at most {_MOST_PLACES} places on either side of the point")
    return int(places)


def _round_integer(context: Context, number: Any, places: int) -> Any:
    dtype, weak = kind_of(context, number)
    if places < 0:
        wide = UINT64 if dtype == UINT64 else INT64
        unit = 10**-places
        if unit > REGISTER_TYPES[wide].highest:
            if weak and unit // 2 < REGISTER_TYPES[wide].highest and context.checks_numbers:
                to_zero = compute(context, Op.LE, magnitude(context, number.operand), unit // 2)
                context.require(to_zero, OverflowError, overflow.MESSAGE)
            return convert(context, 0, dtype, weak)
        number = context.call(python_integers.round_to_multiple, convert(context, number, wide, weak), unit)
    return convert(context, number, dtype, weak)


@meanings.lowers(round)
def _round(context: Context, number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _to_integer("round", np.rint, context, number)
    refuse_complex(context, number, "round()")
    result = _round_to_places(context, number, ndigits)
    return of_same_class(result, number) if type(number) is Scalar else result


def _round_to_places(context: Context, number: Any, ndigits: Any) -> Any:
    dtype, weak = kind_of(context, number)
    if not weak:
        return numpy_round(context, number, ndigits)
    places = _places(ndigits)
    if type(number) is not Scalar:
        return round(number, places)
    if dtype.kind != "f":
        return _round_integer(context, convert(context, number, INT64, True), places)
    exact_below = 2.0 ** (24 if dtype == FLOAT32 else 53)
    arguments = convert(context, number, dtype), 10.0 ** abs(places), places >= 0, exact_below
    return convert(context, context.call(reals.round_decimal, *arguments), dtype, True)


@meanings.lowers(np.round, np.around, elementwise=True)
def numpy_round(context: Context, a: Any, decimals: Any = 0) -> Any:
    """np.round(), which scales, rounds and scales back in the number's own dtype."""
    places = _places(decimals)
    dtype = kind_of(context, a)[0]
    if (folded := fold(np.round, (a, places))) is not None:
        return folded if dtype.kind == "b" else cast(dtype, context, folded)
    a = convert(context, a, dtype)
    if dtype.kind in "iu":
        return _round_integer(context, a, places)
    if not places:
        return apply(context, np.rint, a)
    if dtype.kind == "b":
        raise Refusal("NumPy cannot round a bool to decimal places")
    if dtype.kind == "c":
        parts = (numpy_round(context, Scalar(PART[dtype], (part,)), places) for part in a.parts)
        return Scalar(dtype, tuple(part.operand for part in parts))
    scale = 10.0 ** abs(places)
    there, back = (np.multiply, np.divide) if places > 0 else (np.divide, np.multiply)
    return apply(context, back, apply(context, np.rint, apply(context, there, a, scale)), scale)
