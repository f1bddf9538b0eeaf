"""NumPy's element-wise functions that are not ufuncs."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant
from cl_compiler._numbers.functions.attributes import imaginary_part, real_part
from cl_compiler._numbers.functions.casts import cast
from cl_compiler._numbers.functions.operators import extreme, operate
from cl_compiler._numbers.functions.ufuncs import apply
from cl_compiler._numbers.scalars.conversion import convert, parts_as, refuse_complex, truth
from cl_compiler._numbers.scalars.fitting import require_python_fit
from cl_compiler._numbers.scalars.kinds import PART, check_promotion, join, kind_of
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import INT64, REGISTER_TYPES, DType, Scalar

meanings = Meanings(numeric=True)

meanings.lowers(np.real, elementwise=True)(lambda context, val: real_part(context, val))
meanings.lowers(np.imag, elementwise=True)(lambda context, val: imaginary_part(context, val))


def _typed(context: Context, number: Any) -> Any:
    """A number as a NumPy scalar, as `np.asarray` would make it."""
    return cast(kind_of(context, number)[0], context, number)


@meanings.lowers(np.where, elementwise=True)
def where(context: Context, condition: Any, x: Any = None, y: Any = None, /) -> Any:
    """np.where() of three numbers."""
    if x is None or y is None:
        raise Refusal("in a kernel, np.where() needs a condition and two choices")
    kinds = kind_of(context, x), kind_of(context, y)
    dtype = join(context, kinds)[0]
    test = truth(context, condition)
    if isinstance(test, Constant):
        return cast(dtype, context, x if test.value else y)
    check_promotion(context, "np.where()", kinds, dtype)
    require_python_fit(context, x, dtype, context.compute(Op.NOT, test))
    require_python_fit(context, y, dtype, test)
    pairs = zip(parts_as(context, x, dtype), parts_as(context, y, dtype), strict=True)
    return Scalar(dtype, tuple([context.compute(Op.SELECT, test, *pair) for pair in pairs]))


def _within(context: Context, bound: Any, dtype: DType, is_lower: bool) -> Any:
    """Clamp a Python int bound to the dtype. NumPy accepts one that is out of range if it clips nothing."""
    if dtype.kind not in "iu" or kind_of(context, bound) != (INT64, True):
        return bound
    type = REGISTER_TYPES[dtype]
    if isinstance(bound, Scalar):
        bound = convert(context, bound, INT64, True)
    if is_lower:
        return extreme(context, "max", bound, type.lowest)
    return (
        bound
        if type.bits == 64 and isinstance(bound, Scalar)
        else extreme(context, "min", bound, type.highest)
    )


@meanings.lowers(np.clip, elementwise=True)
def _clip(
    context: Context, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    lower, upper = min if a_min is None else a_min, max if a_max is None else a_max
    result = _typed(context, a)
    if kind_of(context, a)[1] and all(each is None or kind_of(context, each)[1] for each in (lower, upper)):
        result = a
    kinds = [kind_of(context, each) for each in (result, lower, upper) if each is not None]
    dtype = join(context, kinds)[0]
    if Scalar in map(type, (a, lower, upper)):
        check_promotion(context, "np.clip()", kinds, dtype)
    result = cast(dtype, context, result)
    if lower is not None:
        result = apply(context, np.maximum, result, _within(context, lower, dtype, True))
    if upper is not None:
        result = apply(context, np.minimum, result, _within(context, upper, dtype, False))
    return result


@meanings.lowers(np.angle, elementwise=True)
def _angle(context: Context, z: Any, deg: Any = False) -> Any:
    is_complex = kind_of(context, z)[0].kind == "c"
    angle = apply(context, np.arctan2, imaginary_part(context, z) if is_complex else 0, real_part(context, z))
    return where(context, deg, apply(context, np.multiply, angle, 180 / math.pi), angle)


@meanings.lowers(np.sinc, elementwise=True)
def _sinc(context: Context, x: Any) -> Any:
    angle = apply(context, np.multiply, math.pi, x)
    return where(context, angle, apply(context, np.divide, apply(context, np.sin, angle), angle), 1)


@meanings.lowers(np.fix, elementwise=True)
def _fix(context: Context, x: Any) -> Any:
    return apply(context, np.trunc, x)


@meanings.lowers(np.isposinf, elementwise=True)
def _isposinf(context: Context, x: Any) -> Any:
    refuse_complex(context, x, "np.isposinf()")
    return apply(context, np.logical_and, apply(context, np.isinf, x), apply(context, np.greater, x, 0))


@meanings.lowers(np.isneginf, elementwise=True)
def _isneginf(context: Context, x: Any) -> Any:
    refuse_complex(context, x, "np.isneginf()")
    return apply(context, np.logical_and, apply(context, np.isinf, x), apply(context, np.less, x, 0))


@meanings.lowers(np.isreal, elementwise=True)
def _isreal(context: Context, x: Any) -> Any:
    return operate(context, operator.eq, imaginary_part(context, x), 0)


@meanings.lowers(np.iscomplex, elementwise=True)
def _iscomplex(context: Context, x: Any) -> Any:
    return apply(context, np.not_equal, imaginary_part(context, x), 0)


def _is_close(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any) -> Any:
    near = (np.abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)
    return near | (a == b) | (np.isnan(a) & np.isnan(b) & bool(equal_nan))


@meanings.lowers(np.isclose, elementwise=True)
def _isclose(
    context: Context, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False
) -> Any:
    kind = kind_of(context, b)
    dtype, weak = join(context, [kind, (context.weak_float, True)])
    if (dtype, weak) != kind:
        b = convert(context, b, dtype, weak) if type(b) is Scalar or not weak else float(b)
    return context.call(_is_close, a, b, rtol, atol, equal_nan)


@meanings.lowers(np.nan_to_num, elementwise=True)
def _nan_to_num(
    context: Context, x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if copy is not True:
        raise Refusal("in a kernel, np.nan_to_num() cannot work in place", "Assign its result.")
    dtype = kind_of(context, x)[0]
    x = _typed(context, x)
    if dtype.kind == "c":
        parts = real_part(context, x), imaginary_part(context, x)
        cleaned = [_nan_to_num(context, part, True, nan, posinf, neginf) for part in parts]
        return Scalar(dtype, tuple(convert(context, part, PART[dtype]).operand for part in cleaned))
    if dtype.kind != "f":
        return x
    largest = np.finfo(dtype).max
    result = where(context, apply(context, np.isnan, x), cast(dtype, context, nan), x)
    for infinity, given, default in ((math.inf, posinf, largest), (-math.inf, neginf, -largest)):
        replacement = default if given is None else cast(dtype, context, given)
        result = where(context, apply(context, np.equal, x, infinity), replacement, result)
    return result
