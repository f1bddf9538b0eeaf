"""Python's operators on values of any type. Those on numbers are passed on to `_numbers`."""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_compiler import _numbers
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements, lazy_arrays, small_arrays
from cl_compiler._front.objects import attributes, containers, iteration, mutation
from cl_compiler._front.objects.methods import special_method
from cl_compiler._ir.builder import FALSE, TRUE
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand
from cl_compiler._typing import structure
from cl_compiler._typing.context import Context
from cl_compiler._typing.structure import as_member, class_of, describe, is_known
from cl_compiler._typing.values import (
    AnyArray,
    Array,
    Host,
    Instance,
    LazyArray,
    List,
    Member,
    PyValue,
    Range,
    Scalar,
    Transient,
    is_number,
    weak_boolean,
)

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_SINGLETONS = (type(None), type(Ellipsis), type, enum.Enum, np.ufunc, np.dtype)


def numeric(context: Context, value: PyValue) -> PyValue:
    """The value of a run-time member of an IntEnum. Other values are unchanged."""
    is_integer = isinstance(value, Member) and issubclass(value.cls, int)
    return attributes.get(context, value, "value") if is_integer else value


def apply(context: Context, function: Callable[..., Any], *operands: PyValue) -> PyValue:
    """Apply a function of the `operator` module."""
    if is_number(operands[0]) and is_number(operands[-1]) and function is not operator.matmul:
        result: PyValue = _numbers.meanings.entries[function].function(context, *operands)  # type: ignore[union-attr]
        return result
    name = function.__name__.strip("_")
    if method := special_method(context, operands[0], f"__{name}__"):
        return context.call(method, *operands[1:])
    mirrored = f"__{_MIRRORED.get(name, 'r' + name)}__"
    if len(operands) == 2 and (method := special_method(context, operands[1], mirrored)):
        return context.call(method, operands[0])
    if name == "ne" and special_method(context, operands[0], "__eq__"):
        return weak_boolean(context.compute(Op.NOT, truth(context, apply(context, operator.eq, *operands))))
    if function is operator.matmul:
        return context.call(np.matmul, *operands)
    operands = tuple(numeric(context, operand) for operand in operands)
    arrays = any(
        isinstance(one, AnyArray) or (is_number(one) and not _is_weak(context, one)) for one in operands
    )
    if all(
        is_number(one) or (arrays and isinstance(one, (Array, LazyArray, tuple, List))) for one in operands
    ):
        return lazy_arrays.elementwise(context, functools.partial(apply, context, function), operands)
    if name in ("eq", "ne"):
        verdict = _equal(context, *operands)
        return weak_boolean(verdict if name == "eq" else context.compute(Op.NOT, verdict))
    if name in _MIRRORED and all(isinstance(one, tuple) for one in operands):
        return context.call(_order, function, *operands)
    if name in ("add", "mul") and (joined := containers.combine(context, function, *operands)) is not None:
        return joined
    if is_known(operands):
        return context.importer.take(Host(context.on_host(function, *operands), None))
    raise Refusal(f"unsupported operands for {name}: {' and '.join(map(describe, operands))}")


def _order(compare: Callable[[Any, Any], Any], left: tuple[Any, ...], right: tuple[Any, ...]) -> Any:
    for one, other in zip(left, right, strict=False):
        if one != other:
            return compare(one, other)
    return compare(len(left), len(right))


def _is_weak(context: Context, number: PyValue) -> bool:
    return bool(_numbers.kind_of(context, number)[1])


def apply_in_place(context: Context, function: Callable[..., Any], left: PyValue, right: PyValue) -> PyValue:
    """The new value of `left` after an augmented assignment. An array is updated, and stays itself."""
    if isinstance(left, List):
        if function is not operator.add or isinstance(right, AnyArray):
            raise Refusal("a kernel can only add a sequence to a list in place", "Use a small NumPy array.")
        mutation.extend(context, left, iteration.unpack(context, right))
        return left
    if not is_number(left):
        name = f"__i{function.__name__.strip('_')}__"
        if method := special_method(context, left, name):
            return context.call(method, right)
    if isinstance(left, LazyArray):
        raise lazy_arrays.unchangeable()
    if not isinstance(left, Array):
        return apply(context, function, left, right)

    def checked(result: PyValue) -> PyValue:
        dtype = result.dtype if isinstance(result, AnyArray) else _numbers.kind_of(context, result)[0]
        if not np.can_cast(dtype, left.dtype, "same_kind"):
            problem = f"cannot store the {dtype} result of an in-place operation in an array of {left.dtype}"
            raise Refusal(problem, "Assign the result to a new name, or convert it with `astype`.")
        return result

    right = elements.unwrap(context, right)
    if (
        isinstance(right, Array)
        and function is not operator.matmul
        and small_arrays.can_stream(context, left, right)
    ):
        right = small_arrays.broadcast(context, right, left.shape)
    elif not is_number(right):
        lazy_arrays.assign(context, left, checked(apply(context, function, left, right)))
        return left

    # No element depends on another that changes, so the view may have any length.
    def update(indices: small_arrays.Indices) -> None:
        place = elements.select(context, left, indices)
        old = elements.load(context, place)
        other = small_arrays.item(context, right, indices) if isinstance(right, Array) else right
        elements.store(context, place, checked(apply(context, function, old, other)), cast=True)

    small_arrays.for_each(context, left.shape, update)
    return left


def _equal(context: Context, left: PyValue, right: PyValue) -> Operand:
    if is_known((left, right)):
        return TRUE if context.on_host(operator.eq, left, right) else FALSE
    left, right = (as_member(structure.expand(context, side)) for side in (left, right))
    if isinstance(left, Member) and isinstance(right, Member) and left.cls is right.cls:
        return context.compute(Op.EQ, left.ordinal, right.ordinal)
    if isinstance(left, Instance) and isinstance(right, Instance) and left.cls is right.cls:
        if not left.cls.__dataclass_params__.eq:  # type: ignore[attr-defined]
            raise Refusal(f"{describe(left)} compares by identity, which a kernel does not keep")
        names = [field.name for field in dataclasses.fields(left.cls) if field.compare]
        left, right = (tuple(side.fields[name] for name in names) for side in (left, right))
    if isinstance(left, List) and isinstance(right, List):
        left, right = left.items, right.items
    if isinstance(left, tuple) and isinstance(right, tuple):
        if len(left) != len(right):
            return FALSE
        verdicts = [
            truth(context, apply(context, operator.eq, *pair)) for pair in zip(left, right, strict=True)
        ]
        return functools.reduce(functools.partial(context.compute, Op.AND), [TRUE, *verdicts])
    comparable = (Scalar, Member, Instance, List, tuple)
    if class_of(left) is not class_of(right) and all(
        isinstance(s, comparable) or is_known(s) for s in (left, right)
    ):
        if isinstance(left, np.dtype) or isinstance(right, np.dtype):
            raise Refusal("a dtype can only be compared with a dtype")
        return FALSE
    return identical(context, left, right)


def identical(context: Context, left: PyValue, right: PyValue) -> Operand:
    """`left is right`."""
    if isinstance(left, Member) or isinstance(right, Member):
        return _equal(context, left, right) if class_of(left) is class_of(right) else FALSE
    if isinstance(left, bool) or isinstance(right, bool):
        same_class = class_of(left) is class_of(right)
        return truth(context, apply(context, operator.eq, left, right)) if same_class else FALSE
    left, right = (context.importer.exact(side) for side in (left, right))
    if any(isinstance(side, _SINGLETONS) or (callable(side) and is_known(side)) for side in (left, right)):
        return TRUE if left is right else FALSE
    raise Refusal(
        f"a kernel cannot tell whether {describe(left)} is {describe(right)}", "Compare their values instead."
    )


def contains(context: Context, container: PyValue, value: PyValue) -> Operand:
    """`value in container`."""
    if is_known((container, value)):
        return TRUE if context.on_host(operator.contains, container, value) else FALSE
    if isinstance(container, List):
        container = container.items
    if isinstance(container, AnyArray):
        if len(container.shape) != 1:
            raise Refusal("`in` needs an array of one dimension", "Use `(array == value).any()`.")
        return truth(context, context.call(_search, container, value))
    if isinstance(container := iteration.as_range(container), Range):
        return truth(context, context.call(_in_range, container, value))
    options = (
        container.items if isinstance(container, containers.Choices) else iteration.unpack(context, container)
    )
    verdicts = [truth(context, apply(context, operator.eq, option, value)) for option in options]
    return functools.reduce(functools.partial(context.compute, Op.OR), [FALSE, *verdicts])


def _search(items: Any, value: Any) -> bool:
    return any(item == value for item in items)


def _in_range(span: range, value: Any) -> bool:
    inside = span.start <= value < span.stop if span.step > 0 else span.stop < value <= span.start
    return bool(inside and value % span.step == span.start % span.step)


def truth(context: Context, value: PyValue) -> Operand:
    """`bool(value)`."""
    value = numeric(context, elements.unwrap(context, value))
    if is_number(value):
        return _numbers.truth(context, value)
    if isinstance(value, AnyArray):
        if any(small_arrays.known_extent(context, extent) != 1 for extent in value.shape):
            raise Refusal("the truth value of an array is ambiguous", "Use `.any()` or `.all()`.")
        return truth(context, small_arrays.item(context, value, (elements.ZERO,) * len(value.shape)))
    for name in ("__bool__", "__len__"):
        if method := special_method(context, value, name):
            return truth(context, context.call(method))
    if isinstance(value, (tuple, List, Range)):
        return truth(context, context.call(len, value))
    if is_known(value):
        return Constant(TRUE.type, bool(value))
    plain = not any(hasattr(class_of(value), name) for name in ("__bool__", "__len__"))
    if plain and not (isinstance(value, Transient) and value.noun != "a function"):
        return TRUE
    raise Refusal(f"a kernel cannot use {describe(value)} as a condition")
