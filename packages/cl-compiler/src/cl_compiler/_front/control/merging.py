"""Give a variable one representation where paths meet.

A slot is the storage for one variable at a join. Each path stores into it, and the code after them reads it.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from cl_compiler import _numbers
from cl_compiler._front.arrays import elements, small_arrays
from cl_compiler._ir.types import Constant, Memory, Parameter, Type, Value, Variable
from cl_compiler._typing import aliasing, structure
from cl_compiler._typing.context import Context
from cl_compiler._typing.paths import same
from cl_compiler._typing.values import (
    Array,
    Host,
    Instance,
    LazyArray,
    List,
    Member,
    PyValue,
    Scalar,
    Transient,
    Unusable,
    is_number,
)

UNBOUND = Unusable("", "")
"""Stands for a variable that a path has not assigned."""


@dataclass(frozen=True, slots=True)
class Fixed:
    """The same value on every path."""

    value: PyValue


@dataclass(frozen=True, slots=True)
class NumberSlot:
    """A number, converted to the type of the join."""

    sample: Scalar
    variables: tuple[Variable, ...]


@dataclass(frozen=True, slots=True)
class CompoundSlot:
    """Values of one structure, merged part by part."""

    model: Any
    form: Any
    parts: tuple[Slot, ...]


@dataclass(frozen=True, slots=True)
class CopySlot:
    """Small arrays in different memories, copied into one."""

    array: Array


Slot: TypeAlias = Fixed | NumberSlot | CompoundSlot | CopySlot | Variable


def _unbound(name: str) -> Unusable:
    """What a variable holds if some path has not assigned it."""
    return Unusable(
        f"`{name}` may be unbound here", "Give it a value on every path, before the branch or loop."
    )


def _identical(left: Any, right: Any) -> bool:
    if left is right:
        return True
    if isinstance(left, Host) and isinstance(right, Host):
        return left.object is right.object and left.path is right.path
    if isinstance(left, tuple) or not (structure.is_known(left) and structure.is_known(right)):
        return False
    return not isinstance(left, Value) and same(left, right)


def _visible(value: Any, horizon: int) -> bool:
    if isinstance(value, Value):
        return value.serial < horizon or isinstance(value, Parameter)
    if isinstance(value, Transient):
        return value.predates(horizon)
    compound = structure.split(value)
    return compound is None or all(_visible(part, horizon) for part in compound[1])


def number_slot(context: Context, name: str, numbers: Sequence[Any]) -> NumberSlot:
    """A slot that can hold each of some numbers."""
    sample = _numbers.meet(context, numbers)
    flag = [Variable(Type.BOOL, f"{name}_is_python")] if sample.mixed else []
    return NumberSlot(sample, (*(Variable(part.type, name) for part in sample.parts), *flag))


def _form(slot: NumberSlot) -> Any:
    compound = structure.split(slot.sample)
    return compound and compound[0]


def plan(context: Context, name: str, values: Sequence[Any], horizon: int) -> Slot:
    """Choose the slot for one value from each path. IR older than the serial `horizon` is still in scope."""
    first = values[0]
    for value in values:
        if isinstance(value, Unusable):
            return Fixed(_unbound(name) if value is UNBOUND else value)
    if all(_identical(first, value) for value in values[1:]) and _visible(first, horizon):
        return Fixed(first)
    if isinstance(first, (Value, Constant)):
        return Variable(first.type, name)
    if all(isinstance(value, (enum.Enum, Member)) for value in values):
        values = [structure.as_member(value) for value in values]
    with context.inside([]):
        if any(map(is_number, values)):
            values = [elements.unwrap(context, value) for value in values]
        if all(map(is_number, values)):
            return number_slot(context, name, values)
        values = [structure.expand(context, value) for value in values]
    compounds = [compound for value in values if (compound := structure.split(value))]
    if len(compounds) == len(values) and all(form == compounds[0][0] for form, _ in compounds):
        for value in values:
            if isinstance(value, (List, Instance)):
                value.birth = None  # The merged copy would miss a later change.
        columns = zip(*(parts for _, parts in compounds), strict=True)
        slots = tuple(plan(context, name, column, horizon) for column in columns)
        broken = [slot for slot in slots if isinstance(slot, Fixed) and isinstance(slot.value, Unusable)]
        return broken[0] if broken else CompoundSlot(values[0], compounds[0][0], slots)
    subject = f"`{name}`" if name else "the result"
    if all(isinstance(value, Array) for value in values):
        return _plan_copy(context, name, subject, values)
    if any(isinstance(value, LazyArray) for value in values):
        problem = f"{subject} is {LazyArray.noun} that depends on a branch or a loop"
        return Fixed(Unusable(problem, "Assign it to a row of a work array, or choose with `np.where`."))
    kinds = list(dict.fromkeys(map(structure.describe, values)))
    problem = " on one path and ".join(kinds[:2]) + " on another" if kinds[1:] else f"{kinds[0]} that differs"
    return Fixed(Unusable(f"{subject} is {problem}", "Give it one type on every path, or use two variables."))


def _plan_copy(context: Context, name: str, subject: str, arrays: Sequence[Array]) -> Slot:
    shape = small_arrays.common_shape(context, arrays)
    if shape is None or any(array.dtype.names for array in arrays):
        problem = f"{subject} is a different array on each path, and they are not small arrays of one shape"
        return Fixed(
            Unusable(problem, "Index each array in its own branch, or use one array with an extra axis.")
        )
    dtype = np.result_type(*(array.dtype for array in arrays))
    return CopySlot(small_arrays.allocate(context, shape, dtype, name))


def alike(left: Slot, right: Slot) -> bool:
    """Whether two slots can hold the same values."""
    match left, right:
        case Fixed(Unusable()), Fixed(Unusable()):
            return True
        case Fixed(one), Fixed(other):
            return _identical(one, other)
        case NumberSlot(), NumberSlot():
            return bool(_form(left) == _form(right))
        case CompoundSlot(), CompoundSlot():
            return bool(left.form == right.form) and all(map(alike, left.parts, right.parts))
        case CopySlot(one), CopySlot(other):
            return (one.dtype, one.shape) == (other.dtype, other.shape)
    return isinstance(left, Variable) and isinstance(right, Variable)


def read(context: Context, slot: Slot) -> PyValue:
    """The value in a slot."""
    match slot:
        case Fixed(value) | CopySlot(value):
            return value
        case NumberSlot(sample, variables):
            return structure.rebuild(sample, [*map(context.read, variables)])
        case CompoundSlot(model, _, parts):
            return structure.rebuild(model, [read(context, part) for part in parts])
    return cast(PyValue, context.read(slot))  # An operand, which only `rebuild` above receives.


def _leaves(context: Context, slot: Slot, value: Any) -> Iterator[tuple[Slot, Any]]:
    if isinstance(slot, CompoundSlot):
        compound = structure.split(structure.expand(context, structure.as_member(value)))
        assert compound is not None
        for part, inner in zip(slot.parts, compound[1], strict=True):
            yield from _leaves(context, part, inner)
    elif not isinstance(slot, Fixed):
        yield slot, value


class Transfer:
    """Writes each path's stores into the slots of one join."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sources: dict[Memory, list[Memory]] = {}

    def store(self, pairs: Sequence[tuple[Slot, Any]]) -> None:
        """Store one path's values, all at once: a value may be the array in another of the slots."""
        with self._context.kernel.recording([]):  # `finish` records these accesses, as copies.
            self._store(self._context, pairs)

    def _store(self, context: Context, pairs: Sequence[tuple[Slot, Any]]) -> None:
        copies: list[tuple[Array, Array]] = []
        for slot, value in [leaf for pair in pairs for leaf in _leaves(context, *pair)]:
            if isinstance(slot, Variable):
                context.assign(slot, value)
            elif isinstance(slot, NumberSlot):
                parts = _numbers.operands_as(context, elements.unwrap(context, value), slot.sample)
                for variable, part in zip(slot.variables, parts, strict=True):
                    context.assign(variable, part)
            elif isinstance(slot, CopySlot):
                self._sources.setdefault(slot.array.memory, []).append(value.memory)
                if value is not slot.array:
                    copies.append((slot.array, small_arrays.with_shape(context, value, slot.array.shape)))
        changing = {target.memory for target, _ in copies}
        saved = [small_arrays.copy(context, one) if one.memory in changing else one for _, one in copies]
        for (target, _), source in zip(copies, saved, strict=True):
            small_arrays.assign(context, target, source)

    def finish(self) -> None:
        """Record the copies that were made."""
        if self._sources:
            self._context.kernel.events.append(aliasing.Copies(self._sources))
