"""Attributes and methods."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import types
from typing import Any, cast

import numpy as np

from cl_compiler import _numbers
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import array_attributes, elements, small_arrays
from cl_compiler._front.objects import containers, iteration, mutation
from cl_compiler._front.objects.methods import class_host, from_class
from cl_compiler._typing.context import Context
from cl_compiler._typing.libraries import is_library
from cl_compiler._typing.meanings import Lowering
from cl_compiler._typing.paths import Step
from cl_compiler._typing.structure import class_of, describe, is_known
from cl_compiler._typing.values import (
    Array,
    Fields,
    Host,
    Instance,
    LazyArray,
    List,
    Member,
    Partial,
    PyValue,
    Range,
    Record,
    Slice,
    is_number,
    weak_integer,
)

_STABLE_MODULES = frozenset({"numpy", "math", "cmath", "operator", "functools", "dataclasses"})
"""Packages whose attributes count as constants, as those of registered libraries do."""


def _replace(context: Context, value: Any, /, **changes: PyValue) -> Any:
    if unknown := changes.keys() - set(value._fields):
        raise Refusal(f"{describe(value)} has no field `{min(unknown)}`")
    return tuple.__new__(type(value), [changes.get(*pair) for pair in zip(value._fields, value, strict=True)])


def _from_host(context: Context, host: Host, name: str) -> PyValue:
    target = host.object
    if isinstance(target, types.ModuleType) and (
        target.__name__.partition(".")[0] in _STABLE_MODULES or is_library(target.__name__)
    ):
        host = Host(target, None)
    return context.importer.take(context.on_host(context.importer.follow, host, Step.ATTRIBUTE, name))


def _is_property(instance: object, name: str) -> bool:
    return isinstance(inspect.getattr_static(type(instance), name, None), property)


def get(context: Context, value: PyValue, name: str) -> PyValue:
    """`value.name`."""
    match value:
        case Array() | LazyArray():
            return array_attributes.attribute(context, value, name)
        case Host(target) if dataclasses.is_dataclass(target) and _is_property(target, name):
            return from_class(context, value, name)  # Compiled, since it may read what the kernel writes.
        case Host(dict()) if name in ("get", "items", "keys", "values"):
            return Partial(Lowering(containers.call_dict_method), (value, name))
        case List() if name in ("append", "extend"):
            return Partial(Lowering(_append if name == "append" else _extend), (value,))
        case Host():
            return _from_host(context, value, name)
        case Instance(_, fields) | Fields(fields) if name in fields:
            return fields[name]
        case tuple() if name in getattr(value, "_fields", ()):
            return cast(PyValue, getattr(value, name))
        case tuple() if name == "_replace" and hasattr(value, name):
            return Partial(Lowering(_replace), (value,))
        case Record(place) if name in (place.dtype.names or ()):
            return elements.subscript(context, place, name)
        case Record(place) if name in ("dtype", "copy"):
            return place.dtype if name == "dtype" else Partial(Lowering(_copy_record), (place,))
        case Member(cls, ordinal) if name == "value" or name in vars(next(iter(cls))):
            return containers.pick(context, tuple(get(context, member, name) for member in cls), ordinal)
        case Range() if name in ("start", "stop", "step"):
            return weak_integer(getattr(value, name))
        case Slice() if name in ("start", "stop", "step"):
            return cast(PyValue, getattr(value, name))
        case Instance() | Member():
            return from_class(context, value, name)
        case tuple() if type(value) is not tuple:
            return from_class(context, value, name)
        case type() if not issubclass(value, (np.generic, enum.Enum)):
            return _from_host(context, class_host(context, value), name)
    if is_number(value) and not isinstance(value, enum.Enum):
        return cast(PyValue, _numbers.attribute(context, value, name))
    if is_known(value):
        return _from_host(context, Host(value, None), name)
    raise Refusal(f"{describe(value)} has no attribute `{name}` in a kernel")


def _append(context: Context, target: List, item: PyValue, /) -> None:
    mutation.extend(context, target, (item,))


def _extend(context: Context, target: List, items: PyValue, /) -> None:
    mutation.extend(context, target, iteration.unpack(context, items))


def _copy_record(context: Context, place: Array) -> Record:
    return Record(small_arrays.copy(context, place))


def assign(context: Context, owner: PyValue, name: str, value: PyValue) -> None:
    """`owner.name = value`."""
    if isinstance(owner, Record):
        containers.set_item(context, owner, name, value)
    elif isinstance(owner, Instance) and owner.birth is not None:
        mutation.allow(context, owner)
        owner.fields[name] = value
    else:
        remedy = "Store the value in an array."
        if dataclasses.is_dataclass(class_of(owner)):
            remedy = f"Make a new one with `dataclasses.replace(old, {name}=...)`."
        raise Refusal(f"a kernel cannot set an attribute of {describe(owner)}", remedy)
