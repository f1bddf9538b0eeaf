"""Calls of classes: exceptions, enums, NamedTuples and dataclasses."""

from __future__ import annotations

import dataclasses
import enum
import types
from typing import Any

from cl_compiler._errors import Refusal
from cl_compiler._front.objects import attributes, text
from cl_compiler._front.objects.methods import special_method
from cl_compiler._source.annotated import signature_of
from cl_compiler._typing.context import Context
from cl_compiler._typing.structure import is_known
from cl_compiler._typing.values import Host, Instance, PyValue


def _is_handwritten(method: object) -> bool:
    """Whether a method is Python code that neither `dataclass` nor `namedtuple` generated."""
    if not isinstance(method, types.FunctionType):
        return False
    return "__create_fn__" not in method.__code__.co_qualname and "_tuple_new" not in method.__globals__


def construct(
    context: Context, cls: type, arguments: tuple[PyValue, ...], keywords: dict[str, PyValue]
) -> PyValue:
    if issubclass(cls, BaseException) and not keywords:
        return text.Raised(cls, arguments)
    if issubclass(cls, enum.Enum) and len(arguments) == 1 and not keywords:
        if is_known(arguments):
            return context.on_host(cls, *arguments)
        return context.call(_find_member, tuple(cls), *arguments)
    named = issubclass(cls, tuple) and hasattr(cls, "_fields")
    if not named and not dataclasses.is_dataclass(cls):
        raise Refusal(
            f"a kernel cannot make {'an' if cls.__name__[0] in 'aeiouAEIOU' else 'a'} {cls.__name__}",
            "Use a tuple, a NamedTuple or a dataclass.",
        )
    for hook in ("__new__", "__setattr__", "__getattribute__", *["__init__"] * named):
        if _is_handwritten(getattr(cls, hook)):
            raise Refusal(f"a kernel cannot make a {cls.__name__}, which defines `{hook}`", "Use a function.")
    instance = Instance(cls, {}, context.branching.now())
    if _is_handwritten(cls.__init__):  # type: ignore[misc]
        context.call(attributes.get(context, instance, "__init__"), *arguments, **keywords)
        instance.birth = None
        return instance
    signature = signature_of(cls)
    given = dict(context.on_host(signature.bind, *arguments, **keywords).arguments)

    def default(value: PyValue) -> PyValue:
        return context.importer.take(Host(value, context.importer.root(value, cls.__name__)))

    if named:
        values = [given[n] if n in given else default(p.default) for n, p in signature.parameters.items()]
        return tuple.__new__(cls, values)
    for field in dataclasses.fields(cls):
        if field.name in given:
            instance.fields[field.name] = given.pop(field.name)
        elif field.default is not dataclasses.MISSING:
            instance.fields[field.name] = default(field.default)
        elif field.default_factory is not dataclasses.MISSING:
            instance.fields[field.name] = context.call(default(field.default_factory))
    if method := special_method(context, instance, "__post_init__"):
        extra = [p for n, p in signature.parameters.items() if n not in instance.fields]
        context.call(method, *[given[p.name] if p.name in given else default(p.default) for p in extra])
    instance.birth = None
    return instance


def _find_member(members: tuple[enum.Enum, ...], value: Any) -> enum.Enum:
    for member in members:
        if member.value == value:
            return member
    raise ValueError(f"{value} is not a valid {type(members[0]).__name__}")
