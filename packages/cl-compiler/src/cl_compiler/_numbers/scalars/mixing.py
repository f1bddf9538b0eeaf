"""Numbers that are Python's on some paths and NumPy's on others, as in `k if c else a[i]`.

A flag says which class such a number has. An integer keeps its value and its arithmetic, and a float raises
only where it is Python's. Only arithmetic with Python's numbers reads the flag, since only there do the
classes give different answers, so in most kernels the flag is dead code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from cl_compiler._ir.builder import FALSE, TRUE
from cl_compiler._ir.types import Constant, Operand
from cl_compiler._numbers.scalars.conversion import convert
from cl_compiler._numbers.scalars.fitting import fit, require_same_value
from cl_compiler._numbers.scalars.kinds import UINT64, Kind, join, kind_of
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import INT64, REGISTER_TYPES, DType, Mixed, Scalar


def mixed_of(number: Any) -> Mixed | None:
    """What is known of an integer's two classes, if it has two."""
    return number.mixed if type(number) is Scalar and number.dtype.kind in "iu" else None


def is_python(context: Context, number: Any) -> Operand:
    """Whether a number is one of Python's on the path that a work-item took."""
    if type(number) is Scalar and number.mixed:
        return TRUE if number.mixed.always else number.mixed.is_python
    return TRUE if kind_of(context, number)[1] else FALSE


def python_if(number: Scalar, flag: Operand) -> Scalar:
    """A float or complex number that is one of Python's where a flag holds."""
    if flag == (TRUE if number.weak else FALSE):
        return number
    return Scalar(number.dtype, number.parts, number.weak, Mixed(number.dtype, flag, always=flag == TRUE))


def of_same_class(result: Scalar, number: Scalar) -> Scalar:
    """A part or a rounding of a number, which is Python's on the paths where a float or complex one is."""
    if number.mixed is None or number.dtype.kind not in "fc":
        return result
    return python_if(result, TRUE if number.mixed.always else number.mixed.is_python)


def numpy_kind(context: Context, number: Any) -> Kind:
    """A number's kind, which for a mixed one is that of its NumPy class."""
    mixed = mixed_of(number)
    return kind_of(context, number) if mixed is None else (mixed.dtype, False)


def as_numpy(context: Context, number: Any) -> Any:
    """A mixed number as its NumPy class, which it must fit. Others stay as they are."""
    mixed = number.mixed if type(number) is Scalar else None
    return number if mixed is None else fit(context, number, mixed.dtype)


def _is_python_int(context: Context, number: Any) -> bool:
    # A constant past 64 bits can only be meant for the uint64 that it meets.
    return kind_of(context, number) == (INT64, True) and (type(number) is Scalar or number < 1 << 63)


def _fits(number: Any, dtype: DType) -> bool:
    if type(number) is Scalar:
        return not number.weak
    return bool(REGISTER_TYPES[dtype].lowest <= number <= REGISTER_TYPES[dtype].highest)


def _constant(number: Any) -> int | None:
    if type(number) is not Scalar:
        return int(number)
    return number.mixed.constant if number.mixed else None


def _classes(context: Context, number: Any) -> tuple[bool, ...]:
    """The values that `is_python` can have."""
    if type(number) is Scalar and number.mixed:
        return (True,) if number.mixed.always else (True, False)
    return (kind_of(context, number)[1],)


def meet(context: Context, numbers: Sequence[Any]) -> Scalar:
    """A placeholder Scalar whose type is the join of some numbers' types. Its operands mean nothing."""
    dtype, weak = join(context, [numpy_kind(context, number) for number in numbers])
    mixed = None
    if dtype.kind in "iu" and not weak and (context.checks_numbers or any(map(mixed_of, numbers))):
        ints = [number for number in numbers if mixed_of(number) or _is_python_int(context, number)]
        # No type holds both a uint64 and a negative number, so there the Python int must fit.
        if ints and (dtype in (INT64, UINT64) or all(_fits(number, dtype) for number in ints)):
            constants = set(map(_constant, ints))
            mixed = Mixed(dtype, FALSE, constants.pop() if len(constants) == 1 else None)
        elif ints:
            mixed, dtype, weak = Mixed(dtype, FALSE), INT64, True
    elif dtype.kind in "fc" and context.checks_floats:
        sides = {side for number in numbers for side in _classes(context, number)}
        mixed = None if sides == {weak} else Mixed(dtype, FALSE, always=sides == {True})
    return Scalar(dtype, (Constant(REGISTER_TYPES[dtype], 0),) * (1 + (dtype.kind == "c")), weak, mixed)


def operands_as(context: Context, number: Any, sample: Scalar) -> tuple[Operand, ...]:
    """The parts of a number in the type of a sample from `meet`, and then its flag if that type has one."""
    parts = fit(context, number, sample.dtype, sample.weak).parts
    if sample.dtype.kind == "f":
        require_same_value(context, number, Scalar(sample.dtype, parts))
    if sample.mixed is None:
        return parts
    if sample.dtype.kind in "fc":
        return *parts, is_python(context, number)
    mixed = mixed_of(number)
    return *parts, mixed.is_python if mixed else TRUE if _is_python_int(context, number) else FALSE


def as_python(context: Context, number: Scalar) -> Any:
    """A mixed number on a path where it is a Python int."""
    assert number.mixed is not None
    return convert(context, number, INT64, True) if number.mixed.constant is None else number.mixed.constant


def by_class(context: Context, numbers: Sequence[Any], place: int, function: Callable[..., Any]) -> Any:
    """Apply a function to numbers, once for each class of the mixed one at a place."""
    number = numbers[place]

    def given(value: Any) -> Any:
        return function(*numbers[:place], value, *numbers[place + 1 :])

    return context.choose(
        number.mixed.is_python,
        lambda: given(as_python(context, number)),
        lambda: given(convert(context, number, number.mixed.dtype)),
    )
