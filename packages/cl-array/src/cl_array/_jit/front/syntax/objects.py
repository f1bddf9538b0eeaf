"""Attributes and subscripts of everything but arrays' elements."""

from __future__ import annotations

import functools
import inspect
import operator
import types

import numpy as np

from cl_array._jit.front import appending, arrays, flat, indexing, mixed, numbers
from cl_array._jit.front.inputs import is_settled
from cl_array._jit.front.library import creation, members, table
from cl_array._jit.front.library.random import draws
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import (
    Flat,
    Instance,
    Items,
    Masked,
    Method,
    Number,
    Outside,
    Record,
    Unsupported,
    Value,
    describe,
    require_packed,
)
from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import Const, compare, const
from cl_array._jit.ir.kinds import INT, kind_of

_MISSING = object()
_UNCHANGING = (str, type, np.dtype, type(None))
_PLAIN_LOOKUPS = [cls.__getattribute__ for cls in (object, types.ModuleType, types.SimpleNamespace)]


def _class_member(t: Tracer, owner: Value, cls: Outside, name: str) -> Value:
    """An attribute that an instance gets from its class."""
    inputs = t.inputs
    if (found := inspect.getattr_static(cls.object, name, _MISSING)) is _MISSING:
        raise Unsupported(f"{describe(owner)} has no plain attribute `{name}`")
    if isinstance(found, property | staticmethod):
        member = inputs.reach(f"getattr_static({cls.path}, {inputs.constant(name)})", found, name)
        inputs.expect(f"type({member.path}) is {inputs.constant(type(found))}")
        function = inputs.take(
            inputs.attribute(member, "fget" if isinstance(found, property) else "__func__")
        )
        return t.call(function, owner) if isinstance(found, property) else function
    if isinstance(found, types.FunctionType) or hasattr(type(found), "explain"):
        return Method(inputs.take(inputs.attribute(cls, name)), owner)
    if hasattr(type(found), "__get__"):
        raise Unsupported(f"`{name}` is a {type(found).__name__}")
    return inputs.take(inputs.attribute(cls, name))


def class_of(t: Tracer, cls: type) -> Outside:
    """A class, as an object whose attributes may change."""
    return t.inputs.reach(t.inputs.constant(cls), cls, cls.__name__)


def _of_outside(t: Tracer, owner: Outside, name: str) -> Value:
    inputs, found = t.inputs, owner.object
    cls = type(found)
    if inspect.getattr_static(cls, "__getattribute__") not in _PLAIN_LOOKUPS:
        raise Unsupported(f"it uses `{owner.label}.{name}`, of a {cls.__name__}")
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, types.MemberDescriptorType) and hasattr(found, name):
        return inputs.take(inputs.attribute(owner, name))
    if hasattr(found, "__dict__") and not hasattr(type(member), "__set__"):
        fields = inputs.attribute(owner, "__dict__")
        if name in fields.object:
            return inputs.take(inputs.item(fields, name, f"{owner.label}.{name}"))
        inputs.expect(f"{inputs.constant(name)} not in {fields.path}")
    return _class_member(t, owner, class_of(t, cls), name)


def attribute(t: Tracer, owner: Value, name: str) -> Value:
    """`owner.name`."""
    if isinstance(owner, View | Number | Masked):
        return members.member(t, owner, name)
    if isinstance(owner, Outside) and draws.is_generator(owner.object):
        return draws.method(t, owner, name)
    if isinstance(owner, Outside) and type(owner.object) is list and name in appending.METHODS:
        return Method(appending.METHODS[name], owner, native=True)
    if isinstance(owner, Outside):
        return _of_outside(t, owner, name)
    if isinstance(owner, Record) and name in owner.owner._fields:
        return owner[owner.owner._fields.index(name)]
    if isinstance(owner, Instance) and name in owner.fields:
        return owner.fields[name]
    if isinstance(owner, Record | Instance):
        return _class_member(t, owner, class_of(t, owner.owner), name)
    if isinstance(owner, type) and owner.__module__ not in ("builtins", "numpy"):
        return t.inputs.take(numbers.on_host(t.inputs.attribute, class_of(t, owner), name))
    if isinstance(owner, types.ModuleType | np.dtype | np.finfo | np.iinfo | np.ufunc) or callable(owner):
        found = numbers.on_host(getattr, owner, name)
        if kind_of(found) is not None or isinstance(found, _UNCHANGING) or is_settled(found):
            return numbers.lift(t, found)
        holder = t.inputs.reach(t.inputs.constant(owner), owner, getattr(owner, "__name__", ""))
        return t.inputs.take(t.inputs.attribute(holder, name))  # Such as `sys.stdout`, which may be replaced.
    raise Unsupported(f"it uses `{name}` of {describe(owner)}")


def _out_of_range(noun: str) -> None:
    raise IndexError(f"{noun} index out of range")


def item(t: Tracer, owner: Value, key: Value) -> Value:
    """`owner[key]`."""
    if isinstance(owner, View):
        return indexing.read(t, owner, key)
    if isinstance(owner, Flat):
        return flat.read(t, owner, key)
    is_key = isinstance(key, str) or getattr(key, "kind", None) == INT
    if isinstance(owner, Outside) and type(owner.object) is dict and is_key:
        key = t.constant(key, "the key of a dict")
        return t.inputs.take(numbers.on_host(t.inputs.item, owner, key))
    if isinstance(owner, Outside) and (owner.object is np.mgrid or owner.object is np.ogrid):
        return creation.grid(t, key, t.inputs.exactly(owner) is np.ogrid)
    if (items := arrays.sequence(t, owner)) is None:
        require_packed(owner)
        is_library = not isinstance(owner, Outside) or table.is_library(owner.object)
        raise Unsupported(f"it takes an item of {describe(owner)}", library=is_library)
    is_list = isinstance(owner, Outside | Items)
    if isinstance(key, slice):
        part = items[slice(*t.constant((key.start, key.stop, key.step), "a slice of a tuple or list"))]
        return Items(part) if is_list else part
    index = numbers.as_integer(t, key)
    if type(index) is Const or not items or not all(isinstance(each, Number) for each in items):
        return numbers.on_host(operator.getitem, items, t.constant(index, "an index of a tuple or list"))
    count = len(items)
    inside = [compare(operator.ge, index, -count), compare(operator.lt, index, count)]
    t.require(inside, functools.partial(_out_of_range, "list" if is_list else "tuple"))
    place, chosen = indexing.position_of(t, index, const(count), 0), items[-1]
    for number, each in enumerate(items[:-1]):
        chosen = mixed.choose(t, compare(operator.eq, place, number), each, chosen)
    return chosen
