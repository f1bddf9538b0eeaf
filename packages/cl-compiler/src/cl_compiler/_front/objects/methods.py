"""Look up methods and properties in the user's classes."""

from __future__ import annotations

import inspect
import types

from cl_compiler._errors import Refusal
from cl_compiler._typing.context import Context
from cl_compiler._typing.paths import Step
from cl_compiler._typing.structure import class_of, describe
from cl_compiler._typing.values import Host, Instance, Member, Partial, PyValue


def class_host(context: Context, cls: type) -> Host:
    return Host(cls, context.importer.root(cls, cls.__name__))


def from_class(context: Context, value: PyValue, name: str) -> PyValue:
    cls = class_of(value)
    found = inspect.getattr_static(cls, name, from_class)
    if found is from_class:
        raise Refusal(f"{describe(value)} has no attribute `{name}` in a kernel")
    member = context.importer.follow(class_host(context, cls), Step.ATTRIBUTE, name)
    if isinstance(found, property):
        return context.call(context.importer.attribute(member, "fget"), value)
    taken = context.importer.take(member)
    return Partial(taken, (value,)) if isinstance(found, types.FunctionType) else taken


def special_method(context: Context, value: PyValue, name: str) -> Partial | None:
    """A bound method such as `__add__`, if the user's class defines it."""
    if not isinstance(value, (Instance, Host, tuple, Member)) or type(value) is tuple:
        return None
    found = inspect.getattr_static(class_of(value), name, None)
    if not isinstance(found, types.FunctionType) or found.__module__ in (
        "enum",
        "collections",
        "collections.abc",
    ):
        return None
    if name == "__eq__" and "__create_fn__" in found.__code__.co_qualname:
        return None
    method = from_class(context, value, name)
    assert isinstance(method, Partial)
    return method
