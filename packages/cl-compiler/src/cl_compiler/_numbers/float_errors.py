"""CPython's exceptions for operations on its floats, in kernels with the option `python_errors`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from cl_compiler._front.context import Context
from cl_compiler._front.values import Scalar
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Operand
from cl_compiler._numbers.conversion import truth
from cl_compiler._numbers.floats import is_finite, is_nan

_NEVER_RAISE = frozenset({"degrees", "hypot", "nextafter", "ulp"})


def raises_as_python(context: Context) -> bool:
    """Whether the code being compiled has these exceptions."""
    return context.options.python_errors and context.checks_numbers


def _require(
    context: Context, passes: Operand, function: Callable[..., Any], numbers: Sequence[Scalar]
) -> None:
    """Fail with the exception that CPython raises when the host repeats the operation."""

    def repeat(*values: Any) -> Exception:
        if isinstance(function(*values), complex) and not any(isinstance(each, complex) for each in values):
            return ValueError("a negative float to a fractional power is complex. Write complex(x) ** y.")
        return OverflowError("the result is too large for this kernel's floats")

    context.require(passes, OverflowError, repeat, *(Scalar(n.dtype, n.parts, True) for n in numbers))


def require_nonzero(context: Context, function: Callable[..., Any], numbers: Sequence[Scalar]) -> None:
    """Fail if the divisor of one of Python's divisions is zero."""
    if raises_as_python(context):
        _require(context, truth(context, numbers[-1]), function, numbers)


def require_defined(
    context: Context, function: Callable[..., Any], numbers: Sequence[Scalar], result: Any
) -> None:
    """Fail where CPython does: if finite numbers gave a result that is not, or real numbers made a NaN."""
    if not raises_as_python(context) or type(result) is not Scalar or result.dtype.kind not in "fc":
        return
    if function.__name__ in _NEVER_RAISE:
        return
    both, either = (functools.partial(context.compute, op) for op in (Op.AND, Op.OR))
    given = [part for number in numbers for part in number.parts if part.type.is_float]
    all_finite = functools.reduce(both, [is_finite(context, part) for part in given])
    passes = functools.reduce(both, [is_finite(context, part) for part in result.parts])
    passes = either(passes, context.compute(Op.NOT, all_finite))
    is_quotient = function.__name__ == "log" and len(numbers) == 2  # Infinity over infinity is a quiet NaN.
    if not is_quotient and all(number.dtype.kind != "c" for number in numbers):
        any_nan = functools.reduce(either, [is_nan(context, part) for part in given])
        passes = both(passes, either(any_nan, context.compute(Op.NOT, is_nan(context, result.operand))))
    _require(context, passes, function, numbers)
