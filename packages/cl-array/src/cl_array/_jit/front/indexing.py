"""Subscripts of arrays: integers, slices, masks and index arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cl_array._jit.front import arrays, by_type, mixed, numbers
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Items, Masked, Mixed, Unsupported, Value, require_packed
from cl_array._jit.ir.arrays import AXES, View
from cl_array._jit.ir.expressions import (
    ONE,
    ZERO,
    Const,
    Expr,
    both,
    call,
    checked,
    compare,
    const,
    either,
    load,
    magnitude,
    product,
    quotient,
    retag,
    select,
    within,
    wrap,
)
from cl_array._jit.ir.kinds import INT, DType, Kind
from cl_array._jit.ir.statements import If, Map, Store

_FEW = 256
_Combine = Callable[[Expr, Expr], Expr]


@functools.cache
def _out_of_bounds(axis: int) -> Callable[..., object]:
    def failure(index: int, extent: int) -> None:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")

    return failure


def _unmatched(*extents: int) -> None:
    raise IndexError("shape mismatch: indexing arrays could not be broadcast together")


def position_of(t: Tracer, index: Expr, extent: Expr, axis: int) -> Expr:
    """An integer subscript, checked and counted from the start."""
    facts = t.facts
    if facts.holds(index):
        place, tests = index, [compare(operator.lt, index, extent)]
    elif facts.holds(-index - 1):
        place, tests = index + extent, [compare(operator.ge, index, -extent)]
    else:
        place = call(wrap, INT, index, extent)
        tests = [compare(operator.ge, index, -extent), compare(operator.lt, index, extent)]
    if t.options.boundscheck:
        t.require(tests, _out_of_bounds(axis), index, extent)
    return place


def direction(t: Tracer, step: Expr) -> bool | None:
    """Whether a step is positive, or None if only the run decides that. A step of zero fails."""
    if type(step) is not Const and t.facts.assume(compare(operator.ne, step, 0)):
        return bool(t.facts.assume(compare(operator.gt, step, 0)))
    t.require([compare(operator.ne, step, 0)], functools.partial(range, 0, 1), step)
    if t.facts.holds(step):
        t.facts = t.facts.given(compare(operator.gt, step, 0))
        return True
    return False if t.facts.holds(-step - 1) else None


def _by_direction(step: Expr, ascending: bool | None, forwards: Expr, backwards: Expr) -> Expr:
    is_positive = compare(operator.gt, step, 0) if ascending is None else const(ascending)
    return call(select, INT, is_positive, forwards, backwards)


def length(t: Tracer, start: Expr, stop: Expr, step: Expr, ascending: bool | None) -> Expr:
    """`len(range(start, stop, step))`."""
    span = t.facts.greatest(_by_direction(step, ascending, stop - start, start - stop), ZERO)
    size = call(max, INT, call(abs, INT, step), ONE) if ascending is None else step if ascending else -step
    return span if size is ONE else quotient(span + size - 1, size)


def _slice(t: Tracer, part: slice, extent: Expr) -> tuple[Expr, Expr, Expr]:
    """The start, step and length of a slice."""
    step = ONE if part.step is None else numbers.as_integer(t, part.step)
    ascending = direction(t, step)
    facts, low = t.facts, _by_direction(step, ascending, ZERO, ZERO - 1)
    high = extent + low

    def clipped(value: Value, default: Expr) -> Expr:
        if value is None:
            return default
        bound = numbers.as_integer(t, value)
        if facts.holds(bound):
            return facts.least(bound, high)
        if facts.holds(-bound - 1):
            return facts.greatest(bound + extent, low)
        return call(min, INT, call(max, INT, call(_from_end, INT, bound, extent), low), high)

    start = clipped(part.start, _by_direction(step, ascending, low, high))
    stop = clipped(part.stop, _by_direction(step, ascending, high, low))
    return start, step, length(t, start, stop, step, ascending)


def _from_end(bound: int, extent: int) -> int:
    return bound + extent if bound < 0 else bound


@dataclass(frozen=True)
class _Key:
    """A subscript, with its integers and slices applied."""

    view: View
    arrays: dict[int, View]
    """The index array or mask for an axis of the view."""
    adjacent: bool
    """Whether the index arrays and integers stand side by side, so that their axes stay in place."""
    is_element: bool
    sources: dict[int, int]
    """For each axis with an index array, its number in the array that was subscripted."""
    found: frozenset[int] = frozenset()
    """The axes whose index arrays are the positions that a mask selects, and so need no check."""


def _parts(t: Tracer, key: Value) -> list[Value]:
    parts = list(key) if isinstance(key, tuple) and not isinstance(key, Items) else [key]
    for place, part in enumerate(parts):
        if not (part is None or part is ... or isinstance(part, Expr | slice)):
            parts[place] = part = arrays.as_array(t, part)
            if part.dtype.kind not in "ib" and part.dtype not in (np.uint8, np.uint16, np.uint32):
                raise Unsupported(f"an array of {part.dtype} is used as an index", library=True)
            if not part.ndim:
                raise Unsupported("a 0-d array is used as an index")
    return parts


def _apply(t: Tracer, view: View, key: Value) -> _Key:
    parts = _parts(t, mixed.replaced(key, numbers.as_index))
    t.spend(2 * len(parts))
    width = [
        p.ndim if isinstance(p, View) and p.dtype.kind == "b" else p is not None and p is not ...
        for p in parts
    ]
    dots = [place for place, part in enumerate(parts) if part is ...]
    if sum(width) > view.ndim or len(dots) > 1:
        raise Unsupported("it raises IndexError: too many indices")
    advanced = [place for place, part in enumerate(parts) if isinstance(part, View | Expr)]
    shape: list[Expr] = []
    position: list[Expr] = []
    found: dict[int, View] = {}
    sources: dict[int, int] = {}

    def keep(count: int) -> None:
        for extent in view.shape[len(position) : len(position) + count]:
            position.append(_axis(len(shape)))
            shape.append(extent)

    for part, count in zip(parts, width, strict=True):
        if part is None:
            shape.append(ONE)
        elif part is ...:
            keep(view.ndim - sum(width))
        elif isinstance(part, View):
            found[len(shape)], sources[len(shape)] = part, len(position)
            keep(count)
        elif isinstance(part, slice):
            start, step, extent = _slice(t, part, view.shape[len(position)])
            position.append(start if extent is ONE else start + step * _axis(len(shape)))
            shape.append(extent)
        else:
            axis = len(position)
            position.append(position_of(t, numbers.as_integer(t, part), view.shape[axis], axis))
    keep(view.ndim)
    adjacent = not advanced or advanced[-1] - advanced[0] == len(advanced) - 1
    return _Key(view.remapped(shape, position), found, adjacent, not shape and not dots, sources)


def _axis(number: int) -> Expr:
    if number >= len(AXES):
        raise Unsupported(f"an array has over {len(AXES)} axes")
    return AXES[number]


def _snapshot(t: Tracer, mask: View) -> View:
    """A mask as it is now. Equal masks give one object, until one of them may have changed."""
    content = arrays.formula(t, mask.at(AXES))
    if (name := (content, mask.shape)) not in t.available:
        t.available[name] = arrays.copy(t, mask), content.buffers
    snapshot: View = t.available[name][0]
    return snapshot


def _leading_mask(t: Tracer, key: _Key) -> View | None:
    """The subscript's only array, if that is a mask over the leading axes."""
    mask = key.arrays.get(0)
    if mask is None or mask.dtype.kind != "b" or len(key.arrays) > 1:
        return None
    return _snapshot(t, mask) if all(map(t.facts.equal, mask.shape, key.view.shape)) else None


@functools.cache
def _other_extent(axis: int) -> Callable[..., object]:
    def failure(extent: int, masked: int) -> None:
        raise IndexError(
            f"boolean index did not match indexed array along axis {axis}; size of axis is {extent} "
            f"but size of corresponding boolean axis is {masked}"
        )

    return failure


def _without_masks(t: Tracer, key: _Key) -> _Key:
    """A subscript with the positions that each mask selects in its place."""
    indices, sources, found = {}, dict(key.sources), set()
    for first, part in key.arrays.items():
        if part.dtype.kind != "b":
            indices[first] = part
            continue
        for axis, extent in enumerate(part.shape, first):
            sources[axis], own = key.sources[first] + axis - first, key.view.shape[axis]
            # NumPy lets an empty mask stand for an axis of any length.
            fits = either(compare(operator.eq, own, extent), compare(operator.eq, extent, 0))
            t.require([fits], _other_extent(sources[axis]), own, extent)
            found.add(axis)
        if (mask := _snapshot(t, part)) not in t.available:
            t.available[mask] = t.call(np.nonzero, mask), frozenset()
        indices.update(enumerate(t.available[mask][0], first))
    return replace(key, arrays=indices, sources=sources, found=frozenset(found))


def _checked(axis: int, index: Expr, extent: Expr, value: Expr) -> Expr:
    inside = both(compare(operator.ge, index, -extent), compare(operator.lt, index, extent))
    return checked(value, inside, _out_of_bounds(axis), index, extent)


def _check_if_empty(t: Tracer, key: _Key, shape: arrays.Shape, stretched: Sequence[View], size: Expr) -> None:
    """NumPy checks index arrays even if each index selects no element."""

    def check(position: Sequence[Expr]) -> Expr:
        found: Expr = const(np.False_)
        for axis, indices in zip(key.arrays, stretched, strict=True):
            index = call(retag, INT, indices.at(position))
            found = _checked(key.sources[axis], index, key.view.shape[axis], found)
        return found

    choice = If(t.origin, compare(operator.eq, size, 0), [], [])
    with t.into(choice.then, t.facts):
        arrays.define(t, shape, np.dtype(bool), check)
    t.emit(choice)


def _gathered(t: Tracer, key: _Key) -> tuple[arrays.Shape, Callable[[Sequence[Expr]], tuple[Expr, ...]]]:
    """The shape that index arrays select, and the buffer's indices at each position of it."""
    view = key.view
    common, stretched = arrays.broadcast(t, list(key.arrays.values()), failure=_unmatched)
    plain = [axis for axis in range(view.ndim) if axis not in key.arrays]
    first = min(key.arrays) if key.adjacent else 0
    extents = [view.shape[axis] for axis in plain]

    if t.options.boundscheck and not all(t.facts.holds(extent - 1) for extent in extents):
        _check_if_empty(t, key, common, stretched, product(extents))

    def place(position: Sequence[Expr]) -> tuple[Expr, ...]:
        inner = dict(zip(plain, [*position[:first], *position[first + len(common) :]], strict=True))
        unused: list[Callable[[Expr], Expr]] = []
        for axis, indices in zip(key.arrays, stretched, strict=True):
            index, extent = call(retag, INT, indices.at(position[first:])), view.shape[axis]
            if axis in key.found:
                inner[axis] = call(within, INT, index, const(magnitude(extent)))
                continue
            inner[axis] = call(wrap, INT, index, extent)
            if t.options.boundscheck:
                check = functools.partial(_checked, key.sources[axis], index, extent)
                inner[axis] = check(inner[axis])
                if all(AXES[axis] not in each.variables for each in view.indices):
                    unused.append(check)
        found = list(view.place([inner[axis] for axis in range(view.ndim)]))
        for guard in unused:  # An axis of one element, or a broadcast one, has no part in the address.
            if not found:
                raise Unsupported("it indexes a view of a 0-d array with an array", library=True)
            found[0] = guard(found[0])
        return tuple(found)

    return (*extents[:first], *common, *extents[first:]), place


def read(t: Tracer, view: View, key: Value) -> Value:
    """`view[key]`."""
    applied = _apply(t, view, key)
    if not applied.arrays:
        return t.pin(applied.view.at(())) if applied.is_element else applied.view
    if t.origin not in t.packed and (mask := _leading_mask(t, applied)) is not None:
        t.selections.setdefault(mask, set()).add(t.origin)
        return Masked(mask, arrays.copy(t, applied.view))
    shape, place = _gathered(t, _without_masks(t, applied))
    return arrays.define(t, shape, view.dtype, lambda position: load(view.buffer, place(position)))


def is_basic(key: Value) -> bool:
    """Whether a subscript has no index array or mask."""
    parts = key if isinstance(key, tuple) and not isinstance(key, Items) else [key]
    return all(part is None or part is ... or isinstance(part, Expr | Mixed | slice) for part in parts)


def write(t: Tracer, view: View, key: Value, value: Value) -> None:
    """`view[key] = value`."""
    if isinstance(value, Mixed) and view.dtype.kind in "fc":
        value = mixed.as_kind(value, Kind(view.dtype))
    by_type.resolved(t, functools.partial(_write, t, view, key), value)


def _write(t: Tracer, view: View, key: Value, value: Value) -> None:
    applied = _apply(t, view, key)
    if applied.is_element:
        require_packed(value)
        if isinstance(value, View) and not value.ndim:
            value = t.pin(numbers.as_type(value.at(()), view.dtype))
        element = numbers.stored(t, numbers.number(value), view.dtype)
        t.emit(Store(t.origin, view.buffer, applied.view.place(()), element))
        t.note_write(view)
        return
    if isinstance(value, Expr) and applied.arrays:
        value = numbers.coerced(t, value, view.dtype)
    if not applied.arrays:
        arrays.assign(t, applied.view, value)
        return
    if not isinstance(value, Expr | Masked):
        value = arrays.as_array(t, value, None if isinstance(value, View) else view.dtype)
    mask, axes = _leading_mask(t, applied), getattr(value, "ndim", 0)
    if mask is not None and axes <= applied.view.ndim - mask.ndim:
        arrays.assign(t, applied.view, value, mask)
    elif axes > 1 and any(
        each.dtype.kind == "b" and each.ndim == view.ndim for each in applied.arrays.values()
    ):
        raise Unsupported("it assigns an array of several axes through a mask", library=True)
    else:
        _scatter(t, _without_masks(t, applied), value, view.dtype, lambda old, new: new)


def update(t: Tracer, view: View, key: Value, value: View, combine: _Combine | None) -> None:
    """Combine values into the elements that index arrays select, in turn. Or else add them in any order."""
    applied = _apply(t, view, key)
    if not applied.arrays or any(each.dtype.kind == "b" for each in applied.arrays.values()):
        raise Unsupported("it updates elements that no index array selects", library=True)
    is_serial = t.device.type != "cpu" and combine is not None
    if is_serial and not t.facts.holds(*[_FEW - each.size for each in applied.arrays.values()]):
        raise Unsupported("it updates many elements in turn, which a GPU's library does faster", library=True)
    _scatter(t, applied, value, value.dtype, combine)


def _scatter(t: Tracer, key: _Key, value: Value, dtype: DType, combine: _Combine | None) -> None:
    copies = {axis: arrays.copy(t, indices) for axis, indices in key.arrays.items()}
    shape, place = _gathered(t, replace(key, arrays=copies))
    source, position = arrays.source_for(t, value, shape, dtype), arrays.positions(shape)
    counters: Any = tuple(each for each in position if each is not ZERO)
    extents = tuple(each for each in shape if each is not ONE)
    buffer, indices = key.view.buffer, place(position)
    element = source(position) if combine is None else combine(load(buffer, indices), source(position))
    # Positions from a mask are distinct, and one number may be written to an element in any order.
    has_order = key.found != key.arrays.keys() and not isinstance(value, Expr)
    t.emit(
        Map(
            t.origin,
            buffer,
            indices,
            element,
            counters,
            extents,
            ordered=has_order or not combine,
            adds=not combine,
        )
    )
    t.note_write(key.view)
