"""The attributes and methods of numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._ir.builder import TRUE
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._numbers.functions import casts, rounding
from cl_compiler._numbers.functions.ufuncs import apply
from cl_compiler._numbers.library import integers
from cl_compiler._numbers.scalars.conversion import convert, from_storage, to_bits
from cl_compiler._numbers.scalars.kinds import (
    PART,
    PYTHON_CLASSES,
    UINT64,
    as_dtype,
    check_dtype,
    default_dtype,
    kind_name,
    kind_of,
)
from cl_compiler._numbers.scalars.mixing import as_numpy, of_same_class
from cl_compiler._numbers.ufunc_loops.floats import is_finite
from cl_compiler._numbers.ufunc_loops.integers import magnitude
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Lowering
from cl_compiler._typing.values import INT64, STORAGE_TYPES, Partial, Scalar, weak_boolean


def real_part(context: Context, number: Any) -> Any:
    dtype, weak = kind_of(context, number)
    if type(number) is not Scalar:
        return number.real
    if weak and dtype.kind == "b":
        return convert(context, number, INT64, True)
    return of_same_class(Scalar(PART.get(dtype, dtype), number.parts[:1], weak), number)


def imaginary_part(context: Context, number: Any) -> Any:
    dtype, weak = kind_of(context, number)
    if type(number) is not Scalar:
        return number.imag
    if dtype.kind == "c":
        return of_same_class(Scalar(PART[dtype], number.parts[1:], weak), number)
    return (PYTHON_CLASSES[dtype.kind] if weak else dtype.type)(0).imag


def _conjugate(context: Context, number: Any) -> Any:
    dtype, weak = kind_of(context, number)
    if dtype.kind != "c":
        return real_part(context, number)
    if type(number) is not Scalar:
        return number.conjugate()
    return of_same_class(Scalar(dtype, apply(context, np.conjugate, number).parts, weak), number)


def _item(context: Context, number: Any) -> Any:
    if type(number) is not Scalar:
        return number.item()
    if number.dtype.kind in "iu":
        return casts.to_int(context, number)
    return convert(context, number, default_dtype(context, number.dtype.kind), True)


def _astype(context: Context, number: Any, dtype: Any) -> Any:
    return casts.cast(as_dtype(context, dtype), context, number)


def _view(context: Context, number: Any, dtype: Any) -> Any:
    source, target = kind_of(context, number)[0], as_dtype(context, dtype)
    if source.itemsize != target.itemsize:
        raise Refusal(f"{source} cannot be viewed as {target}, which has another size")
    if type(number) is not Scalar:
        return number.view(target)
    check_dtype(context, target)
    if source == target:
        return number
    if "c" in (source.kind, target.kind):
        raise Refusal("a kernel cannot view a complex number as another type", "View .real and .imag.")
    (stored,) = to_bits(context, number, source)
    return from_storage(context, (context.compute(Op.BITCAST, stored, type=STORAGE_TYPES[target]),), target)


def _bit_length(context: Context, number: Any) -> Any:
    if type(number) is not Scalar:
        return number.bit_length()
    size = magnitude(context, convert(context, number, INT64).operand)
    return context.call(integers.bit_length, Scalar(UINT64, (size,)))


def _bit_count(context: Context, number: Any) -> Any:
    if type(number) is not Scalar:
        return number.bit_count()
    return casts.to_int(context, apply(context, np.bitwise_count, number))


def _is_integer(context: Context, number: Any) -> Any:
    if type(number) is not Scalar:
        return not isinstance(number, float | np.floating) or (math.isfinite(number) and number % 1 == 0)
    if number.dtype.kind != "f":
        return weak_boolean(TRUE)
    whole = context.compute(Op.EQ, context.compute(Builtin.TRUNC, number.operand), number.operand)
    return weak_boolean(context.compute(Op.AND, whole, is_finite(context, number.operand)))


def _clip(context: Context, number: Any, min: Any = None, max: Any = None) -> Any:
    return context.call(np.clip, number, min, max)


PROPERTIES: dict[str, Callable[[Context, Any], Any]] = {
    "real": real_part,
    "imag": imaginary_part,
    "dtype": lambda context, number: number.dtype,
    "itemsize": lambda context, number: number.dtype.itemsize,
    "ndim": lambda context, number: 0,
    "shape": lambda context, number: (),
    "size": lambda context, number: 1,
}
METHODS: dict[str, Callable[..., Any]] = {
    "conjugate": _conjugate,
    "conj": _conjugate,
    "item": _item,
    "astype": _astype,
    "view": _view,
    "copy": lambda context, number: number,
    "round": rounding.numpy_round,
    "clip": _clip,
    "bit_length": _bit_length,
    "bit_count": _bit_count,
    "is_integer": _is_integer,
}


def attribute(context: Context, number: Any, name: str) -> Any:
    """`number.name`, where the number's class on the host has it."""
    if not hasattr(int, name):
        number = as_numpy(context, number)
    kind = dtype, weak = kind_of(context, number)
    if not hasattr(PYTHON_CLASSES[dtype.kind] if weak else dtype.type, name):
        typed = weak and hasattr(dtype.type, name)
        remedy = (
            f"Only NumPy's numbers have it: convert this one first, as in np.{dtype}(x)." if typed else ""
        )
        raise Refusal(f"{kind_name(kind)} has no attribute {name!r}", remedy)
    if name in PROPERTIES:
        return PROPERTIES[name](context, number)
    if name in METHODS:
        return Partial(Lowering(METHODS[name]), (number,))
    raise Refusal(f"a kernel cannot use .{name} of a number")
