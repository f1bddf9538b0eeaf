"""f-strings, `print` and exceptions: the device sends numbers, and the host makes the text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import small_arrays
from cl_compiler._front.objects import iteration
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import TRUE
from cl_compiler._ir.types import Operand
from cl_compiler._typing import structure
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.structure import describe, is_known
from cl_compiler._typing.values import (
    INT64,
    Array,
    Fields,
    Instance,
    List,
    Member,
    PyValue,
    Record,
    Scalar,
    Transient,
)

meanings = Meanings()


_MOST_NUMBERS = 256

Restore: TypeAlias = Callable[[Iterator[Any]], Any]
"""Rebuilds an object on the host, from an iterator over the numbers that the device sent."""


@dataclass(frozen=True, slots=True)
class Text(Transient):
    """A string that holds run-time numbers."""

    numbers: tuple[Scalar, ...]
    restore: Restore
    noun = "a formatted string"


@dataclass(frozen=True, slots=True)
class Raised(Transient):
    """An exception object."""

    cls: type[BaseException]
    arguments: tuple[Any, ...]
    noun = "an exception"


def _capture(context: Context, value: PyValue, numbers: list[Scalar]) -> Restore:
    if len(numbers) > _MOST_NUMBERS:
        raise Refusal(f"a message can hold {_MOST_NUMBERS} numbers at most", "Print in a loop.")
    value = structure.expand(context, value)
    match value:
        case Scalar():
            numbers.append(value)
            return next
        case Text():
            numbers += value.numbers
            return value.restore
        case Member(_, ordinal):
            numbers.append(Scalar(INT64, (ordinal,), True))
            members = list(value.cls)
            return lambda sent: members[next(sent)]
        case Array(dtype=dtype):
            rows = (
                List(iteration.unpack(context, value))
                if value.shape
                else small_arrays.item(context, value, ())
            )
            content = _capture(context, rows, numbers)
            return lambda sent: np.array(content(sent), dtype)
        case Record(place):
            dtype, content = place.dtype, _capture(context, iteration.unpack(context, value), numbers)
            return lambda sent: np.array(content(sent), dtype)[()]
        case Fields(fields):
            return _capture(context, tuple(fields.values()), numbers)
        case List(items):
            content = _capture(context, items, numbers)
            return lambda sent: list(content(sent))
        case Instance(cls, fields):
            names, content = tuple(fields), _capture(context, tuple(fields.values()), numbers)
            return lambda sent: _instance(cls, names, content(sent))
        case tuple():
            kind, parts = type(value), [_capture(context, item, numbers) for item in value]
            return lambda sent: tuple.__new__(kind, [part(sent) for part in parts])
    if not is_known(value):
        raise Refusal(
            f"a kernel cannot format {describe(value)}", "Format numbers, or tuples and arrays of them."
        )
    return lambda sent: value


def _instance(cls: type, names: tuple[str, ...], values: tuple[Any, ...]) -> object:
    instance: object = object.__new__(cls)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(instance, name, value)
    return instance


def make_text(context: Context, function: Callable[..., str], *values: PyValue) -> Text | str:
    """The string that a host function makes of some values."""
    numbers: list[Scalar] = []
    restore = _capture(context, values, numbers)
    # Formatting zeros now makes a bad format a compile error at its own line.
    zeros = (structure.class_of(number)(0) for number in numbers)
    trial: str = context.on_host(lambda: function(*restore(zeros)))
    return Text(tuple(numbers), lambda sent: function(*restore(sent))) if numbers else trial


@meanings.lowers(str)
def _str(context: Context, value: PyValue = "", /) -> Text | str:
    return make_text(context, str, value)


@meanings.lowers(repr)
def _repr(context: Context, value: PyValue, /) -> Text | str:
    return make_text(context, repr, value)


@meanings.lowers(format)
def _format(context: Context, value: PyValue, specification: PyValue = "", /) -> Text | str:
    return make_text(context, format, value, specification)


def _line(values: tuple[Any, ...], separator: str | None, end: str | None) -> str:
    return (" " if separator is None else separator).join(map(str, values)) + ("\n" if end is None else end)


@meanings.lowers(print)
def _print(
    context: Context, *values: PyValue, sep: PyValue = None, end: PyValue = None, flush: PyValue = False
) -> None:
    line = make_text(context, _line, values, sep, end)
    numbers: list[Scalar] = []
    restore = _capture(context, line, numbers)
    context.emit(
        nodes.Print(context.position, context.report(None, lambda *sent: restore(iter(sent)), numbers))
    )


def fail_unless(context: Context, condition: Operand, exception: PyValue) -> None:
    """Raise an exception, or a class of them, unless a condition holds."""
    if isinstance(exception, type) and issubclass(exception, BaseException):
        exception = Raised(exception, ())
    if not isinstance(exception, Raised):
        raise Refusal(f"a kernel cannot raise {describe(exception)}", 'Write `raise ValueError("...")`.')
    if condition != TRUE:
        numbers: list[Scalar] = []
        cls, restore = exception.cls, _capture(context, exception.arguments, numbers)
        report = context.report(cls, lambda *sent: cls(*restore(iter(sent))), numbers)
        context.emit(nodes.Require(context.position, condition, report))
