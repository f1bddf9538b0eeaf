"""Take compound values apart, put them together again, and name them in messages."""

from __future__ import annotations

import dataclasses
import enum
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._ir.builder import integer
from cl_compiler._ir.types import Constant, Operand, Value
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import (
    Array,
    Fields,
    Host,
    Instance,
    LazyArray,
    List,
    Member,
    Mixed,
    Partial,
    PyValue,
    Range,
    Record,
    Scalar,
    Slice,
    Transient,
    Unusable,
    is_number,
)

_WEAK_CLASSES = {"b": bool, "i": int, "f": float, "c": complex}
_CLASSES: dict[type, type] = {
    Array: np.ndarray,
    LazyArray: np.ndarray,
    Record: np.void,
    Fields: np.void,
    List: list,
    Range: range,
    Slice: slice,
}
_OURS = (Scalar, Instance, Member, Host, Partial, Transient, Unusable, *_CLASSES)


def split(value: Any) -> tuple[Any, tuple[Any, ...]] | None:
    """Split a compound value into a key that identifies its structure, and its parts. None for a leaf."""
    match value:
        case tuple():
            return (type(value), len(value)), value
        case List(items):
            return (List, len(items)), items
        case Instance(cls, fields):
            return (Instance, cls, *fields), tuple(fields.values())
        case Fields(fields):
            return (Fields, *fields), tuple(fields.values())
        case Partial(function, arguments, keywords):
            return (Partial, len(arguments), *keywords), (function, *arguments, *keywords.values())
        case Scalar(dtype, parts, weak, None):
            return (Scalar, dtype, weak), parts
        case Scalar(dtype, parts, weak, Mixed() as mixed):
            return (Mixed, dtype, weak, mixed.dtype, mixed.constant, mixed.always), (*parts, mixed.is_python)
        case Array():
            form = (Array, value.memory, value.dtype, len(value.shape), value.read_only, value.alignment)
            return form, (value.offset, *value.shape, *value.strides)
        case Record(place):
            return (Record,), (place,)
        case Member(cls, ordinal):
            return (Member, cls), (ordinal,)
        case Range(start, stop, step) | Slice(start, stop, step):
            return (type(value),), (start, stop, step)
    return None


def rebuild(model: Any, parts: Sequence[Any]) -> PyValue:
    """The inverse of `split`: a value with the model's structure and other parts."""
    match model:
        case tuple():
            return tuple.__new__(type(model), parts)
        case List():
            return List(tuple(parts))
        case Instance() | Fields():
            return dataclasses.replace(model, fields=dict(zip(model.fields, parts, strict=True)))
        case Partial(_, arguments, keywords):
            end = 1 + len(arguments)
            return Partial(parts[0], tuple(parts[1:end]), dict(zip(keywords, parts[end:], strict=True)))
        case Scalar(dtype, _, weak, None):
            return Scalar(dtype, tuple(parts), weak)
        case Scalar(dtype, _, weak, Mixed() as mixed):
            return Scalar(dtype, tuple(parts[:-1]), weak, dataclasses.replace(mixed, is_python=parts[-1]))
        case Array():
            end = 1 + len(model.shape)
            return dataclasses.replace(
                model, offset=parts[0], shape=tuple(parts[1:end]), strides=tuple(parts[end:])
            )
        case Member(cls):
            return Member(cls, parts[0])
    rebuilt: Record | Range | Slice = type(model)(*parts)
    return rebuilt


def map_operands(value: Any, function: Callable[[Operand], Operand]) -> Any:
    """A value with each operand in it replaced."""
    if isinstance(value, (Value, Constant)):
        return function(value)
    compound = split(value)
    return value if compound is None else rebuild(value, [map_operands(p, function) for p in compound[1]])


def map_numbers(context: Context, value: PyValue, function: Callable[[PyValue], PyValue]) -> PyValue:
    """A number, or a tuple, dataclass or small array of them, with each number replaced."""
    value = expand(context, value)
    if is_number(value):
        return function(value)
    if isinstance(value, Array):
        if not value.shape:
            return function(context.call(operator.getitem, value, ()))
        return context.call(np.array, map_numbers(context, context.call(list, value), function))
    compound = split(value) if isinstance(value, (tuple, List, Instance)) else None
    if compound is None:
        raise Refusal(
            f"expected numbers, not {describe(value)}", "Use a number, or a tuple or dataclass of them."
        )
    return rebuild(value, [map_numbers(context, part, function) for part in compound[1]])


def expand(context: Context, value: PyValue) -> PyValue:
    """Turn a host dataclass into an Instance by importing every field. Other values are unchanged."""
    if isinstance(value, Host) and dataclasses.is_dataclass(value.object):
        names = [field.name for field in dataclasses.fields(value.object)]
        return Instance(type(value.object), {name: context.importer.attribute(value, name) for name in names})
    return value


def is_known(value: Any) -> bool:
    """Whether a value is a compile-time constant, with no part that is known only at run time."""
    return all(map(is_known, value)) if isinstance(value, tuple) else not isinstance(value, _OURS)


def class_of(value: PyValue) -> type:
    """The class of the object that a value stands for."""
    match value:
        case Scalar(dtype, _, weak):
            return _WEAK_CLASSES[dtype.kind] if weak else dtype.type
        case Instance(cls) | Member(cls):
            return cls
        case Host(target):
            return type(target)
    return _CLASSES.get(type(value), type(value))


def describe(value: PyValue) -> str:
    """What a message calls a value, with its article."""
    match value:
        case None:
            return "None"
        case Array(dtype=dtype, shape=shape):
            extents = [str(extent.value) if isinstance(extent, Constant) else "?" for extent in shape]
            return f"an array of {dtype} with shape ({', '.join(extents)}{',' if len(shape) == 1 else ''})"
        case Record() | Fields():
            return "a record"
        case Partial():
            return "a function"
        case Transient():
            return value.noun
    name = class_of(value).__name__
    article = "an" if name[0] in "aeioAEIO" else "a"
    length = len(value) if type(value) is tuple else len(value.items) if isinstance(value, List) else None
    return f"{article} {name}" + ("" if length is None else f" of {length} item{'s' * (length != 1)}")


def as_member(value: PyValue) -> PyValue:
    """The run-time form of an enum's member. Other values are unchanged."""
    if isinstance(value, enum.Enum) and value in (members := list(type(value))):
        return Member(type(value), integer(members.index(value)))
    return value
