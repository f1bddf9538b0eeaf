"""Subscripts, of arrays and of everything else that has items."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements, lazy_arrays, small_arrays
from cl_compiler._front.objects import iteration, mutation
from cl_compiler._front.objects.methods import special_method
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand
from cl_compiler._typing import limits
from cl_compiler._typing.context import Context
from cl_compiler._typing.paths import Step, Test
from cl_compiler._typing.structure import describe, is_known
from cl_compiler._typing.values import (
    Array,
    Fields,
    Host,
    LazyArray,
    List,
    PyValue,
    Range,
    Record,
    Slice,
    Transient,
    as_tuple,
    is_number,
)


@dataclass(frozen=True, slots=True)
class Choices(Transient):
    """A set display, which only `in` may use."""

    items: tuple[Any, ...]
    noun = "a set"


def combine(context: Context, function: Callable[..., Any], left: PyValue, right: PyValue) -> PyValue:
    """`+` and `*` on tuples and lists, or None if that is not what these are."""
    if function is operator.mul and isinstance(left, int):
        left, right = right, left
    if isinstance(left, List) and not isinstance(right, tuple):
        items = combine(context, function, left.items, right.items if isinstance(right, List) else right)
        return None if items is None else mutation.new_list(context, as_tuple(items))
    if not isinstance(left, tuple) or not isinstance(right, tuple if function is operator.add else int):
        return None
    if isinstance(right, int) and len(left) * right > limits.UNROLL:
        raise Refusal(f"a tuple or list can have {limits.UNROLL} items at most", "Use `np.zeros`.")
    return mutation.gathered(context, function(left, right))


def _field_name(record: Record | Fields, index: Any) -> str:
    names = list(record.fields if isinstance(record, Fields) else record.place.dtype.names or ())
    if isinstance(index, int) and -len(names) <= index < len(names):
        return names[index]
    if not isinstance(index, str) or index not in names:
        shown = repr(index) if is_known(index) else "chosen at run time"
        raise Refusal(f"the record has no field {shown}", f"Its fields are {', '.join(names)}.")
    return index


def pick(context: Context, items: tuple[PyValue, ...], index: Operand, first: int = 0) -> PyValue:
    """The item at a run-time index that is in range, by binary search."""
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return context.choose(
        context.compute(Op.LT, index, integer(first + half)),
        lambda: pick(context, items[:half], index, first),
        lambda: pick(context, items[half:], index, first + half),
    )


def _sequence_item(
    context: Context, container: tuple[PyValue, ...] | List | Range, index: PyValue
) -> PyValue:
    if isinstance(index, Slice) and not isinstance(container, Range):
        parts = (index.start, index.stop, index.step)
        if not is_known(parts):
            raise Refusal("a tuple or list can only be sliced with constants", "Use a small NumPy array.")
        items = container.items if isinstance(container, List) else container
        items = context.on_host(operator.getitem, items, slice(*parts))
        return mutation.new_list(context, items) if isinstance(container, List) else items
    kind = "range" if isinstance(container, Range) else "list" if isinstance(container, List) else "tuple"
    container = container.items if isinstance(container, List) else container
    sequence = iteration.sequence_of(context, container)
    place, length = elements.as_integer(context, index, f"a {kind}'s index"), sequence.length()
    if isinstance(length, Constant) and isinstance(place, Constant):
        if not -length.value <= place.value < length.value:
            raise Refusal(f"index {place.value} is out of range for a {kind} of length {length.value}")
    elif length == elements.ZERO:
        raise Refusal(f"an empty {kind} has no items")
    message = f"index {{}} is out of range for a {kind} of length {{}}".format
    place = elements.resolve_index(context, place, length, message)
    if isinstance(place, Constant) or not sequence.unrolled:
        return sequence.item(place)
    return pick(context, iteration.unpack(context, container), place)


def _gather(context: Context, array: Array, indices: List) -> Array:
    if not all(map(is_number, indices.items)):
        raise Refusal("a list that indexes an array must hold integers", "Use integers and slices.")
    rows = [elements.view(context, array, index) for index in indices.items]
    return small_arrays.from_nested(context, tuple(rows))


def call_dict_method(context: Context, host: PyValue, name: str, *arguments: PyValue) -> PyValue:
    """`get`, `items`, `keys` or `values` of a captured dict. The last three give tuples."""
    if not isinstance(host, Host) or type(host.object) is not dict:
        raise Refusal(f"a kernel supports this only for a captured dict, not for {describe(host)}")
    keys = tuple(host.object)
    if len(keys) > limits.UNROLL or not is_known(arguments[:1]):
        raise Refusal(
            f"a dict in a kernel needs a constant key, and can have {limits.UNROLL} items at most",
            "Use an array.",
        )
    context.importer.precondition(
        host.path and host.path.child(Step.CALL, tuple, host.path.label), Test.VALUE, keys
    )
    if name == "get":
        key, default = (*arguments, None)[:2]
        return get_item(context, host, key) if key in host.object else default
    if name == "keys":
        return keys
    values = tuple(get_item(context, host, key) for key in keys)
    return values if name == "values" else tuple(zip(keys, values, strict=True))


def get_item(context: Context, container: PyValue, index: PyValue) -> PyValue:
    """`container[index]`."""
    if isinstance(container, Array) and isinstance(index, List) and index.items:
        return _gather(context, container, index)
    if isinstance(container, Array):
        return elements.subscript(context, container, index)
    if isinstance(container, LazyArray):
        return lazy_arrays.subscript(context, container, index)
    if isinstance(container, Record):
        return elements.subscript(context, container.place, _field_name(container, index))
    if isinstance(container, Fields):
        return container.fields[_field_name(container, index)]
    if method := special_method(context, container, "__getitem__"):
        return context.call(method, index)
    if isinstance(container := iteration.as_range(container), (tuple, List, Range)):
        return _sequence_item(context, container, index)
    if not isinstance(container, Host) and not is_known(container):
        raise Refusal(f"{describe(container)} cannot be indexed")
    if not is_known(index):
        problem = f"{describe(container)} can only be indexed with a constant"
        raise Refusal(problem, "Use an array or a tuple.")
    host = container if isinstance(container, Host) else Host(container, None)
    return context.importer.take(context.on_host(context.importer.follow, host, Step.ITEM, index))


def _target(context: Context, container: PyValue, index: PyValue) -> Array:
    if isinstance(container, Array):
        return elements.view(context, container, index)
    if isinstance(container, Record):
        return elements.field(context, container.place, _field_name(container, index))
    if isinstance(container, LazyArray):
        raise lazy_arrays.unchangeable()
    raise Refusal(
        f"a kernel cannot change {describe(container)}", "Use an array; `np.zeros(3)` makes a small one."
    )


def set_item(context: Context, container: PyValue, index: PyValue, value: PyValue) -> None:
    """`container[index] = value`."""
    if not isinstance(container, Array) and (method := special_method(context, container, "__setitem__")):
        context.call(method, index, value)
    elif isinstance(container, List):
        mutation.allow(context, container)
        if not isinstance(index, (int, np.integer)):
            raise Refusal("a list's item can only be set at a constant index", "Use a small NumPy array.")
        items = list(container.items)
        context.on_host(operator.setitem, items, index, value)
        container.items = mutation.gathered(context, items)
    else:
        lazy_arrays.assign(context, _target(context, container, index), value)


def update_item(
    context: Context, container: PyValue, index: PyValue, update: Callable[[PyValue], PyValue]
) -> None:
    """An augmented assignment to `container[index]`, which locates an array's element once."""
    if not isinstance(container, (Array, Record)):
        set_item(context, container, index, update(get_item(context, container, index)))
        return
    target = _target(context, container, index)
    if (new := update(elements.unwrap(context, target))) is not target:
        lazy_arrays.assign(context, target, new)
