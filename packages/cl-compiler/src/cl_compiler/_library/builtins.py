"""Python's built-in functions on things other than single numbers."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np

from cl_compiler import _intrinsics, _numbers
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements
from cl_compiler._front.objects import attributes, containers, iteration, mutation, operators
from cl_compiler._front.objects.methods import special_method
from cl_compiler._ir.operations import Op
from cl_compiler._typing import structure
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Lowering, Meanings
from cl_compiler._typing.structure import class_of, describe, is_known
from cl_compiler._typing.values import (
    Array,
    Host,
    Instance,
    LazyArray,
    List,
    Partial,
    PyValue,
    Slice,
    Transient,
    is_number,
    weak_boolean,
    weak_integer,
)

meanings = Meanings()


@meanings.lowers(len)
def _len(context: Context, value: PyValue, /) -> PyValue:
    if method := special_method(context, value, "__len__"):
        return context.call(method)
    if isinstance(value, List):
        return len(value.items)
    if (
        (isinstance(value, (Transient, Host)) and not isinstance(value, LazyArray))
        or is_number(value)
        or (isinstance(value, Array) and not value.shape)
    ):
        raise Refusal(f"{describe(value)} has no len() in a kernel")
    return weak_integer(iteration.sequence_of(context, value).length())


@meanings.lowers(tuple)
def _tuple(context: Context, iterable: PyValue = (), /) -> tuple[PyValue, ...]:
    return tuple(iteration.unpack(context, iterable))


@meanings.lowers(list)
def _list(context: Context, iterable: PyValue = (), /) -> List:
    return mutation.new_list(context, _tuple(context, iterable))


@meanings.lowers(slice)
def _slice(context: Context, first: PyValue, /, *rest: PyValue) -> Slice:
    return Slice(*(first, *rest, None)[:3]) if rest else Slice(None, first, None)


@meanings.overload(sum)
def _sum(iterable: Iterable[Any], start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


@meanings.overload(math.prod)
def _prod(iterable: Iterable[Any], *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


@meanings.overload(math.dist)
def _dist(p: Any, q: Any) -> float:
    # `copysign` makes each coordinate a float, since a difference of NumPy's integers could wrap.
    return math.hypot(*[math.copysign(x, x) - math.copysign(y, y) for x, y in zip(p, q, strict=True)])


@meanings.overload(any)
def _any(iterable: Iterable[Any]) -> bool:
    for item in iterable:  # noqa: SIM110 - this is what any() means in a kernel
        if item:
            return True
    return False


@meanings.overload(all)
def _all(iterable: Iterable[Any]) -> bool:
    for item in iterable:  # noqa: SIM110 - this is what all() means in a kernel
        if not item:
            return False
    return True


@meanings.overload(sorted)
def _sorted(iterable: Iterable[Any], /, *, reverse: bool = False) -> list[Any]:
    items = list(iterable)
    for last in _intrinsics.unroll(range(1, len(items))):
        for place in _intrinsics.unroll(range(last, 0, -1)):
            left, right = items[place - 1], items[place]
            swap = left < right if reverse else right < left
            items[place - 1], items[place] = (right, left) if swap else (left, right)
    return items


def _first(items: Iterable[Any], *default: Any) -> Any:
    for item in items:
        return item
    if not default:
        raise StopIteration
    return default[0]


@meanings.lowers(next)
def _next(context: Context, iterator: PyValue, /, *default: PyValue) -> PyValue:
    if not isinstance(iterator, (iteration.Sequence, iteration.Generator)):
        raise Refusal(f"{describe(iterator)} is not an iterator")
    return context.call(_first, iterator, *default)


def _fold(function: Callable[[Any, Any], Any], iterable: Iterable[Any], total: Any) -> Any:
    for item in iterable:
        total = function(total, item)
    return total


def _fold_from_first(function: Callable[[Any, Any], Any], iterable: Iterable[Any], name: str) -> Any:
    # A Python bool joins with any number and leaves its type as it is.
    total, started = False, False
    for item in iterable:
        total, started = function(total, item) if started else item, True
    if not started:
        raise ValueError(f"{name}() iterable argument is empty")
    return total


def _reduce_items(context: Context, name: str, function: PyValue, iterable: PyValue) -> PyValue:
    items = iteration.items_of(context, iterable)
    if isinstance(items, iteration.Sequence) and items.unrolled:
        values = iteration.unpack(context, items)
        if not values:
            raise Refusal(f"{name}() iterable argument is empty")
        return functools.reduce(functools.partial(context.call, function), values)
    return context.call(_fold_from_first, function, items, name)


@meanings.lowers(functools.reduce)
def _reduce(context: Context, function: PyValue, iterable: PyValue, /, *initial: PyValue) -> PyValue:
    if initial:
        return context.call(_fold, function, iterable, *initial)
    return _reduce_items(context, "reduce", function, iterable)


def _best(better: Any, key: Any, iterable: Iterable[Any], name: str, best: Any, rank: Any) -> Any:
    started = False
    for item in iterable:
        own = key(item)
        if not started or better(own, rank):
            best, rank = item, own
        started = True
    if not started:
        raise ValueError(f"{name}() iterable argument is empty")
    return best


def _better_pair(better: Any, key: Any, best: tuple[Any, Any], item: Any) -> tuple[Any, Any]:
    own = key(item)
    return (item, own) if better(own, best[1]) else best


def _blank(value: PyValue) -> PyValue:
    """What joins with a number or a tuple of them, and leaves its type as it is."""
    return tuple(map(_blank, value)) if isinstance(value, tuple) else False


def _by_key(name: str, context: Context, iterable: PyValue, key: PyValue) -> PyValue:
    """`key` is called once for each item, since it may draw a random number or meet other work-items."""
    better, items = operator.lt if name == "min" else operator.gt, iteration.items_of(context, iterable)
    if isinstance(items, iteration.Sequence) and items.unrolled:
        if not (values := iteration.unpack(context, items)):
            raise Refusal(f"{name}() iterable argument is empty")
        best: Any = values[0], context.call(key, values[0])
        for item in values[1:]:
            best = context.call(_better_pair, better, key, best, item)
        return cast(PyValue, best[0])
    checkpoint = context.kernel.checkpoint()
    with context.inside([]):  # Only the forms of these are kept.
        item = context.call(_first, items)
        blanks = _blank(item), _blank(context.call(key, item))
    context.kernel.rollback(checkpoint)
    return context.call(_best, better, key, items, name, *blanks)


def _pair(name: str, context: Context, one: PyValue, other: PyValue) -> PyValue:
    one, other = (operators.numeric(context, elements.unwrap(context, side)) for side in (one, other))
    if not (is_number(one) and is_number(other)):
        problem = f"a kernel takes the {name}() of numbers, not of {describe(one)} and {describe(other)}"
        raise Refusal(problem, f"For arrays, use np.{name}imum.")
    return cast(PyValue, _numbers.extreme(context, name, one, other))


def _extreme(name: str, context: Context, first: PyValue, /, *rest: PyValue, key: PyValue = None) -> PyValue:
    iterable = (first, *rest) if rest else first
    if key is not None:
        return _by_key(name, context, iterable, key)
    return _reduce_items(context, name, Lowering(functools.partial(_pair, name)), iterable)


for _builtin in (min, max):
    meanings.lowers(_builtin)(functools.partial(_extreme, _builtin.__name__))


@meanings.lowers(type)
def _type(context: Context, value: PyValue, /) -> type:
    if isinstance(value, (Transient, Partial)):
        raise Refusal(f"a kernel cannot take the type of {describe(value)}")
    return class_of(value)


@meanings.lowers(isinstance)
def _isinstance(context: Context, value: PyValue, classes: PyValue, /) -> bool:
    return bool(context.on_host(issubclass, class_of(value), context.importer.exact(classes)))


@meanings.lowers(np.isscalar)
def _isscalar(context: Context, element: PyValue) -> bool:
    return is_number(element)


@meanings.lowers(getattr)
def _getattr(context: Context, value: PyValue, name: PyValue, /) -> PyValue:
    if not isinstance(name, str):
        raise Refusal("the name of an attribute must be known at compile time")
    return attributes.get(context, value, name)


@meanings.lowers(object.__setattr__)
def _set_attribute(context: Context, owner: PyValue, name: str, value: PyValue, /) -> None:
    attributes.assign(context, owner, name, value)


@meanings.lowers(operator.getitem)
def _getitem(context: Context, container: PyValue, index: PyValue, /) -> PyValue:
    return containers.get_item(context, container, index)


@meanings.lowers(operator.setitem)
def _setitem(context: Context, container: PyValue, index: PyValue, value: PyValue, /) -> None:
    containers.set_item(context, container, index, value)


@meanings.lowers(operator.not_)
def _not(context: Context, value: PyValue, /) -> PyValue:
    return weak_boolean(context.compute(Op.NOT, operators.truth(context, value)))


@meanings.lowers(functools.partial)
def _partial(context: Context, function: PyValue, /, *arguments: PyValue, **keywords: PyValue) -> Partial:
    return Partial(function, arguments, keywords)


@meanings.lowers(dataclasses.replace)
def _replace(context: Context, value: PyValue, /, **changes: PyValue) -> PyValue:
    instance = structure.expand(context, value)
    if not isinstance(instance, Instance):
        raise Refusal(f"replace() takes a dataclass, not {describe(value)}")
    kept = {
        field.name: instance.fields[field.name] for field in dataclasses.fields(instance.cls) if field.init
    }
    return context.call(instance.cls, **{**kept, **changes})


@meanings.lowers(_intrinsics.constant_call)
def _constant_call(context: Context, function: PyValue, /, *arguments: PyValue) -> PyValue:
    function, *values = (context.importer.exact(value) for value in (function, *arguments))
    if not is_known((function, *values)):
        raise Refusal(
            "this call needs values that are known at compile time",
            "Annotate the parameter with `Const`.",
        )
    return context.importer.take(Host(context.on_host(function, *values), None))
