"""Basic indexing, by integers, slices and field names. Index arrays go to `_functions/indexing`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from cl_array._array import direct, direct_indexing, pending_views, upcalls
from cl_array._array.arguments import MAX_RANK, check_rank, invalid_index, out_of_bounds, too_many_indices
from cl_array._array.assignment import assign
from cl_array._array.clarray import CLArray, derive
from cl_array._base.layout import Ints, dense_strides
from cl_array._lazy.indexings import Window
from cl_array._planning.expression import conversion
from cl_core.extend import View

_ARRAY_INDICES = (CLArray, np.ndarray, list, tuple, range, bool, np.bool_)
_PLAIN_BOUNDS = frozenset({int, type(None)})


def _names_fields(array: CLArray, key: Any) -> bool:
    if array.dtype.names is None:
        return False
    return isinstance(key, str) or (isinstance(key, list) and bool(key) and isinstance(key[0], str))


def _fields(array: CLArray, key: str | list[str]) -> CLArray:
    view = array.__cl_view__()
    if isinstance(key, list):
        dtype, offset = view.dtype[key], 0
    elif view.dtype.fields is not None and key in view.dtype.fields:
        dtype, offset, *_ = view.dtype.fields[key]
    else:
        raise ValueError(f"no field of name {key}")
    shape = view.shape + dtype.shape
    strides = view.strides + dense_strides(dtype.shape, dtype.base.itemsize)
    field = View(view.allocation, view.offset + offset, shape, strides, dtype.base, view.writable)
    return array._viewed(field)


def _is_integer_scalar(entry: Any) -> bool:
    """Whether an entry is an integer scalar, such as a result of `argmax`, which indexes as an int does."""
    return isinstance(entry, CLArray) and entry._is_scalar and entry.dtype.kind in "iu"


def _selected(extents: Ints, steps: Ints, key: Sequence[Any]) -> tuple[Ints, Ints, int]:
    """The shape, strides and added offset that a key with no array selects from a shape and strides."""
    unnamed = len(extents)
    ellipses = 0
    for entry in key:
        if type(entry) is slice:
            unnamed -= 1
        elif entry is Ellipsis:
            ellipses += 1
        elif entry is not None:
            unnamed -= 1
    if ellipses > 1 or unnamed < 0:
        raise too_many_indices(len(extents), len(extents) - unnamed, ellipses)

    shape: list[int] = []
    strides: list[int] = []
    shift = axis = 0
    for entry in key:
        if type(entry) is slice:
            start, stop, step = entry.indices(extents[axis])
            count = len(range(start, stop, step))
            shape.append(count)
            strides.append(steps[axis] * (step if count > 1 else 1))
            shift += steps[axis] * start if count else 0
            axis += 1
        elif entry is None:
            shape.append(1)
            strides.append(0)
        elif entry is Ellipsis:
            shape += extents[axis : axis + unnamed]
            strides += steps[axis : axis + unnamed]
            axis += unnamed
        else:
            shift += steps[axis] * _position(entry, axis, extents[axis])
            axis += 1
    shape += extents[axis:]
    strides += steps[axis:]
    if len(shape) > MAX_RANK:
        check_rank(len(shape))
    return tuple(shape), tuple(strides), shift


@functools.lru_cache(1024)
def _selected_before(extents: Ints, steps: Ints, *parts: Any) -> tuple[Ints, Ints, int]:
    """`_selected` for a key of slices, given as their starts, stops and steps. Slices cannot be hashed."""
    return _selected(extents, steps, [slice(*parts[at : at + 3]) for at in range(0, len(parts), 3)])


def _select(array: CLArray, key: tuple[Any, ...]) -> CLArray | None:
    """The view that a key selects, or None if there is an array in it."""
    parts: tuple[Any, ...] = ()
    for entry in key:
        if type(entry) is slice:
            parts += entry.start, entry.stop, entry.step
        elif isinstance(entry, _ARRAY_INDICES) and not _is_integer_scalar(entry):
            return None
    view = array.__cl_view__()
    if len(parts) == 3 * len(key) and _PLAIN_BOUNDS.issuperset(map(type, parts)):
        shape, strides, shift = _selected_before(view.shape, view.strides, *parts)
    else:
        shape, strides, shift = _selected(view.shape, view.strides, key)
    view = View(view.allocation, view.offset + shift, shape, strides, view.dtype, view.writable)
    return array._viewed(view) if array._is_scalar else array._aliased(view)


@functools.lru_cache(1024)
def _window(shape: Ints, *entries: Any) -> Window:
    """The window of a key whose slices are given as tuples."""
    key = [slice(*entry) if type(entry) is tuple else entry for entry in entries]
    units = [tuple(int(axis == each) for each in range(len(shape))) for axis in range(len(shape))]
    shapes, steps, starts = zip(*[_selected(shape, unit, key) for unit in units], strict=True)
    return Window(shapes[0], steps, starts)


def _pending_view(array: CLArray, key: Any) -> CLArray | None:
    """The view that a key of Python's ints and slices selects of a pending array, if it can be pending."""
    entries = []
    for entry in key if type(key) is tuple else (key,):
        if type(entry) is slice:
            entry = entry.start, entry.stop, entry.step
            if not _PLAIN_BOUNDS.issuperset(map(type, entry)):
                return None
        elif type(entry) not in _PLAIN_BOUNDS and entry is not ...:
            return None
        entries.append(entry)
    return pending_views.postponed(array, _window(array.shape, *entries))


def _position(entry: Any, axis: int, extent: int) -> int:
    try:
        index = operator.index(entry)
    except TypeError:
        raise invalid_index(type(entry).__name__) from None
    if not -extent <= index < extent:
        raise out_of_bounds(index, axis, extent)
    return index % extent


def read(array: CLArray, key: Any) -> CLArray:
    """`array[key]`."""
    if pending_views.is_pending(array) and (result := _pending_view(array, key)) is not None:
        return result
    if direct.serves(array._device) and (result := direct_indexing.read(array, key)) is not None:
        return result
    if type(key) is not tuple and type(key) is not slice and _names_fields(array, key):
        return _fields(array, key)
    entries = key if isinstance(key, tuple) else (key,)
    selected = _select(array, entries)
    if selected is None:
        return upcalls.advanced.read_indexed(array, entries)
    if selected.shape or selected.dtype.names is not None or any(each is ... for each in entries):
        return selected
    # One number is a snapshot, as NumPy's scalar is. It is copied only if the array changes while it lives.
    return derive(selected, conversion(selected.dtype, selected.dtype))


def write(array: CLArray, key: Any, value: Any) -> None:
    """`array[key] = value`."""
    if direct_indexing.write(array, key, value):
        return
    if key is Ellipsis:
        assign(array, value)
        return
    entries = key if isinstance(key, tuple) else (key,)
    selected = _fields(array, key) if _names_fields(array, key) else _select(array, entries)
    if selected is None:
        upcalls.advanced.write_indexed(array, entries, value)
    else:
        assign(selected, value)
