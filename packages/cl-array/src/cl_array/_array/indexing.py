"""Basic indexing, by integers, slices and field names. Index arrays go to `_functions/indexing`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from cl_array._array import direct, direct_indexing, pending_views, upcalls
from cl_array._array.assignment import assign
from cl_array._array.clarray import CLArray
from cl_array._array.geometry import part_of, selected
from cl_array._array.pending import pending_array
from cl_array._array.usages import UNSEEN
from cl_array._base import tuning
from cl_array._base.exact import REAL_NUMBERS
from cl_array._base.layout import Ints, dense_strides, same_elements
from cl_array._lazy.graph import Node, cast
from cl_array._lazy.indexings import Window
from cl_array._lazy.launch import fill
from cl_array._lazy.overwrite import overwrite, release
from cl_core.extend import HOST, View, is_claimable, usage_of

_ARRAY_INDICES = (CLArray, np.ndarray, list, tuple, range, bool, np.bool_)
_PLAIN_BOUNDS = frozenset({int, type(None)})

_new = object.__new__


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


def _select(array: CLArray, key: tuple[Any, ...]) -> CLArray | None:
    """The view that a key selects, or None if there is an array in it."""
    for entry in key:
        if isinstance(entry, _ARRAY_INDICES) and not _is_integer_scalar(entry):
            return None
    view = array.__cl_view__()
    shape, strides, shift = selected(view.shape, view.strides, key)
    return array._viewed(
        View(view.allocation, view.offset + shift, shape, strides, view.dtype, view.writable)
    )


@functools.lru_cache(1024)
def _window(shape: Ints, *entries: Any) -> Window:
    """The window of a key whose slices are given as tuples."""
    key = [slice(*entry) if type(entry) is tuple else entry for entry in entries]
    units = [tuple(int(axis == each) for each in range(len(shape))) for axis in range(len(shape))]
    shapes, steps, starts = zip(*[selected(shape, unit, key) for unit in units], strict=True)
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


def _is_for_numpy(node: Node, part: Node) -> bool:
    """Whether a part of a stored node is small, and its memory is the host's already or might become so."""
    if part.size > tuning.DIRECT_UP_TO:
        return False
    usage = usage_of(node.view.allocation)  # type: ignore[union-attr]
    return usage.queue is HOST or (tuning.is_small(part.size, node.device) and is_claimable(usage))


def read(array: CLArray, key: Any) -> CLArray:
    """`array[key]`."""
    node = array._made
    if node is not None and node.view is not None and not array._is_scalar and (part := part_of(array, key)):
        # Slicing alone claims nothing, since the slice may be for a kernel.
        if part.size <= tuning.DIRECT_UP_TO and (
            not part.shape or usage_of(node.view.allocation).queue is HOST
        ):
            is_direct = _is_for_numpy(node, part) and direct.serves(array._device)
            if is_direct and (result := direct_indexing.read(array, key)) is not None:
                return result
        if not (part.shape or part.dtype.names or key is ... or (type(key) is tuple and ... in key)):
            return _snapshot(part)
        view = _new(type(array))
        view._made, view._host, view._usage, view._device = part, None, UNSEEN, array._device
        view._base, view._is_scalar = array if array._base is None else array._base, False
        return view
    if pending_views.is_pending(array) and (result := _pending_view(array, key)) is not None:
        return result
    if direct.serves(array._device) and (result := direct_indexing.read(array, key)) is not None:
        return result
    if type(key) is not tuple and type(key) is not slice and _names_fields(array, key):
        return _fields(array, key)
    entries = key if isinstance(key, tuple) else (key,)
    chosen = _select(array, entries)
    if chosen is None:
        return upcalls.advanced.read_indexed(array, entries)
    if chosen.shape or chosen.dtype.names is not None or any(each is ... for each in entries):
        return chosen
    return _snapshot(chosen._node)


def _snapshot(element: Node) -> CLArray:
    """One number, which sees no later write. It is copied only if a write comes while it lives."""
    return pending_array(cast(element, element.dtype))


def _write_part(part: Node, value: Any) -> bool:
    """Write a number, or an array that needs no cast or broadcast, into a stored node."""
    view: Any = part.view
    if not (view.writable and part.size and part.dtype.names is None):
        return False
    if type(value) is CLArray:
        form = value._made or value._host
        if form.dtype != part.dtype or value._device is not part.device:
            return False
        if value._made is None and value._is_scalar:
            value = value._host
        elif form.shape == part.shape or not form.shape:
            source = value._made or value._node
            given = source.view
            # `a[key] += b` ends by assigning the view to itself.
            if not (given and given.offset == view.offset and same_elements(view, given)):
                overwrite(part, source)
            return True
    if type(value) not in REAL_NUMBERS:
        return False
    release(part)
    fill(view, part.size, value)
    return True


def write(array: CLArray, key: Any, value: Any) -> None:
    """`array[key] = value`."""
    if type(value) is CLArray and value._is_scalar and array.dtype.kind == "i":
        # NumPy raises if a scalar does not fit, so this waits.
        if value.dtype.kind == "f":
            value = float(value)
        elif (
            value.dtype.kind in "iu"
            and value.dtype != array.dtype
            and not np.can_cast(value.dtype, array.dtype)
        ):
            value = value.get()[()]
    node = array._made
    if node is not None and node.view is not None and (part := part_of(array, key)):
        if _is_for_numpy(node, part) and direct_indexing.write(array, key, value):
            return
        if _write_part(part, value):
            return
    elif direct_indexing.write(array, key, value):
        return
    if key is Ellipsis:
        assign(array, value)
        return
    entries = key if isinstance(key, tuple) else (key,)
    chosen = _fields(array, key) if _names_fields(array, key) else _select(array, entries)
    if chosen is None:
        upcalls.advanced.write_indexed(array, entries, value)
    else:
        assign(chosen, value)
