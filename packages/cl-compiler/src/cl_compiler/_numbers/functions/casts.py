"""Calls of the classes of numbers, Python's and NumPy's."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Type
from cl_compiler._numbers.functions.ufuncs import fold
from cl_compiler._numbers.scalars.conversion import cast_constant, convert, refuse_complex, truth
from cl_compiler._numbers.scalars.fitting import fit, require_fit
from cl_compiler._numbers.scalars.kinds import PART, UINT64, check_dtype, kind_of
from cl_compiler._numbers.ufunc_loops.overflow import require_exact
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import INT64, REGISTER_TYPES, DType, Scalar, weak_boolean

meanings = Meanings(numeric=True)


def cast(dtype: DType, context: Context, number: Any = 0, /) -> Any:
    """A number as a NumPy scalar. A constant stays one, and so needs nothing of the device yet."""
    if isinstance(number, str):
        return context.on_host(dtype.type, number)
    if type(number) is Scalar or dtype not in REGISTER_TYPES:
        if type(number) is Scalar and number.weak and dtype.kind in "iu":
            context.kernel.cast_numbers.append(number.operand)
        return fit(context, number, dtype)
    if kind_of(context, number)[1] and dtype.kind not in "bc":
        refuse_complex(context, number, dtype.name)
    return cast_constant(number, dtype)


def _from_parts(context: Context, dtype: DType, real: Any, imag: Any, weak: bool) -> Scalar:
    first = convert(context, real, dtype if kind_of(context, real)[0].kind == "c" else PART[dtype]).parts
    second = convert(context, imag, dtype if kind_of(context, imag)[0].kind == "c" else PART[dtype]).parts
    x = context.compute(Op.SUB, first[0], second[1]) if len(second) == 2 else first[0]
    y = context.compute(Op.ADD, second[0], first[1]) if len(first) == 2 else second[0]
    return Scalar(dtype, (x, y), weak)


def _complex_cast(dtype: DType, context: Context, real: Any = 0, imag: Any = None, /) -> Any:
    if imag is None:
        return cast(dtype, context, real)
    for part in (real, imag):
        refuse_complex(context, part, f"each part of a {dtype}")
    if (folded := fold(dtype.type, (real, imag))) is not None:
        return folded
    check_dtype(context, dtype)
    return _from_parts(context, dtype, real, imag, False)


for _class in {np.dtype(code).type for code in "?bhilqBHILQefdFD"}:
    _cast = _complex_cast if np.dtype(_class).kind == "c" else cast
    meanings.lowers(_class, elementwise=True)(functools.partial(_cast, np.dtype(_class)))


@meanings.lowers(bool, operator.truth)
def _bool(context: Context, number: Any = False, /) -> Any:
    return weak_boolean(truth(context, number))


@meanings.lowers(int)
def to_int(context: Context, number: Any = 0, /, base: Any = 10) -> Any:
    if isinstance(number, str):
        return context.on_host(int, number, base)
    refuse_complex(context, number, "int()")
    if (folded := fold(int, (number,))) is not None:
        return folded
    result = convert(context, number, INT64, True)
    if kind_of(context, number)[0] == UINT64:
        require_exact(context, result.operand, Op.LE, number.operand, Constant(Type.U64, Type.I64.highest))
    else:
        require_fit(context, number, INT64, weak=True)
    return result


@meanings.lowers(float)
def to_float(context: Context, number: Any = 0.0, /) -> Any:
    if isinstance(number, str):
        return context.on_host(float, number)
    refuse_complex(context, number, "float()")
    folded = fold(float, (number,))
    return convert(context, number, context.weak_float, True) if folded is None else folded


@meanings.lowers(complex)
def to_complex(context: Context, real: Any = 0, imag: Any = None) -> Any:
    if isinstance(real, str):
        return context.on_host(complex, real)
    numbers = (real,) if imag is None else (real, imag)
    if (folded := fold(complex, numbers)) is not None:
        return folded
    if imag is None:
        return convert(context, real, context.weak_complex, True)
    return _from_parts(context, context.weak_complex, real, imag, True)
