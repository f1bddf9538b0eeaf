"""The type of a number, and the type in which several numbers meet."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import BOOL, INT64, REGISTER_TYPES, AnyArray, DType, Host, Scalar

Kind: TypeAlias = tuple[DType, bool]
"""A dtype, and whether the number is a weak one: Python's rather than NumPy's."""

UINT64 = np.dtype(np.uint64)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
COMPLEX64 = np.dtype(np.complex64)
COMPLEX128 = np.dtype(np.complex128)

SINGLE: dict[DType, DType] = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}
"""The dtypes that need fp64, and their counterparts that do not."""
PART: dict[DType, DType] = {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}
PYTHON_CLASSES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def kind_of(context: Context, number: object) -> Kind:
    """The dtype and weakness of a number. Anything else is refused."""
    if type(number) is Scalar:
        return number.dtype, number.weak
    if isinstance(number, np.number | np.bool_):
        return number.dtype, False
    if isinstance(number, int):
        return BOOL if isinstance(number, bool) else INT64, True
    if isinstance(number, float):
        return context.weak_float, True
    if isinstance(number, complex):
        return context.weak_complex, True
    if isinstance(number, AnyArray):
        raise Refusal("a number is needed here, not an array", "Index the array to get one element.")
    found = number.object if isinstance(number, Host) else number
    name = "None" if found is None else f"a {type(found).__name__.lower()}"
    raise Refusal(f"a number is needed here, not {name}")


def kind_name(kind: Kind) -> str:
    """What messages call a kind."""
    dtype, weak = kind
    return PYTHON_CLASSES[dtype.kind].__name__ if weak else f"np.{dtype.name}"


def default_dtype(context: Context, letter: str) -> DType:
    """The dtype of Python's numbers of one of NumPy's kinds."""
    if letter in "iu":
        return INT64
    return BOOL if letter == "b" else context.weak_float if letter == "f" else context.weak_complex


def follows_default_float(kinds: tuple[Kind, ...]) -> bool:
    """Whether no operand is a NumPy float or forces one, so that a float result has the default width."""
    inexact = [weak for dtype, weak in kinds if dtype.kind in "fc"]
    return all(inexact) if inexact else all(weak for _, weak in kinds)


@functools.cache
def _join(kinds: tuple[Kind, ...], single: bool) -> Kind:
    dtype = np.result_type(*(PYTHON_CLASSES[dtype.kind]() if weak else dtype for dtype, weak in kinds))
    if single and follows_default_float(kinds):
        dtype = SINGLE.get(dtype, dtype)
    return dtype, all(weak for _, weak in kinds)


def join(context: Context, kinds: Iterable[Kind]) -> Kind:
    """NumPy's `result_type`, which stays weak if every kind is."""
    return _join(tuple(dict.fromkeys(kinds)), context.weak_float == FLOAT32)


def check_dtype(context: Context, dtype: DType) -> None:
    """Refuse a dtype of numbers that the device cannot hold."""
    if dtype not in REGISTER_TYPES:
        raise Refusal(
            f"a kernel has no numbers of dtype {dtype}",
            "Use bool, an integer, float16, float32, float64, complex64 or complex128, in native byte order.",
        )
    if dtype in SINGLE:
        context.need_feature(
            "fp64", dtype.name, f"Use {SINGLE[dtype]} or Python's numbers, or choose a device with fp64."
        )


def check_promotion(context: Context, what: str, kinds: Iterable[Kind], dtype: DType) -> None:
    """As `check_dtype`, for a dtype that NumPy's rules chose: the message says what led to it."""
    if dtype in SINGLE and "fp64" not in context.device.features:
        context.need_feature(
            "fp64",
            f"{what} of {' and '.join(map(kind_name, kinds))} is {dtype} in NumPy, and so",
            f"Convert the operands first, as in np.{SINGLE[dtype]}(x), or choose a device with fp64.",
        )
    check_dtype(context, dtype)


def as_dtype(context: Context, value: Any) -> DType:
    """The dtype that an argument names. Python's `float` and `complex` name the default ones."""
    named = value.object if isinstance(value, Host) else value
    if named is float or named is complex:
        return context.weak_float if named is float else context.weak_complex
    if not isinstance(named, np.dtype | type | str):
        raise Refusal("a dtype is needed here", "Name one, such as np.float32 or x.dtype.")
    try:
        return np.dtype(named)
    except TypeError as error:
        raise Refusal(str(error)) from None
