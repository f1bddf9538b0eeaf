"""The shape, strides and offset that a key of integers and slices selects."""

from __future__ import annotations

import ctypes
import functools
import operator
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from cl_array._array.arguments import MAX_RANK, check_rank, invalid_index, out_of_bounds, too_many_indices
from cl_array._array.subscripts import BASIC_ENTRIES, raise_if_from_key
from cl_array._base.exact import MISTAKES
from cl_array._base.layout import Ints, restrided
from cl_array._lazy.graph import Node, alias
from cl_core.extend import View

_ORIGIN = 1 << (8 * ctypes.sizeof(ctypes.c_size_t) - 2)
# NumPy's ABI puts an array's address first in the object, and `ctypes.data` takes five times as long.
_word_at, _HEADER = ctypes.c_size_t.from_address, object.__basicsize__
_MOST_PARTS = 32

_ndarray = np.ndarray


def _position(entry: Any, axis: int, extent: int) -> int:
    try:
        index = operator.index(entry)
    except TypeError:
        raise invalid_index(type(entry).__name__) from None
    if not -extent <= index < extent:
        raise out_of_bounds(index, axis, extent)
    return index % extent


def selected(extents: Ints, steps: Ints, key: Sequence[Any]) -> tuple[Ints, Ints, int]:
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


@functools.lru_cache(4096)
def _stand_in(shape: Ints, strides: Ints) -> Any:
    """A NumPy array with a layout and no memory. Its elements have no bytes, so nothing can touch any."""
    interface = {"version": 3, "data": (_ORIGIN, True), "shape": shape, "strides": strides, "typestr": "|V0"}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def part_of(array: Any, key: Any) -> Node | None:
    """The node for the view that a valid key of `BASIC_ENTRIES` selects of a stored array; else None.

    Loops take the same slices again and again, so an array keeps its latest parts.
    """
    node = array._made
    cache: Any = getattr(array, "_parts", None)
    if type(key) is tuple:
        for entry in key:
            if type(entry) not in BASIC_ENTRIES:
                return None
    elif type(key) is int and len(node.shape) == 1 and 0 <= key < node.size:
        view = node.view
        return alias(node, restrided(view, (), (), key * view.strides[0]), 1)
    elif type(key) not in BASIC_ENTRIES:
        return None
    if cache is None or cache[0] is not node:
        cache = array._parts = node, _stand_in(node.shape, node.view.strides), dict[Any, Node]()
    _, whole, parts = cache
    try:
        if type(part := whole[key]) is not _ndarray:
            part = whole[(*key, ...) if type(key) is tuple else (key, ...)]
    except MISTAKES as error:
        raise_if_from_key(error)
        return None
    place = _word_at(id(part) + _HEADER).value, part.shape, part.strides
    if (found := parts.get(place)) is None:
        if len(parts) >= _MOST_PARTS:
            parts.clear()
        view = node.view
        view = View(
            view.allocation, view.offset + place[0] - _ORIGIN, place[1], place[2], view.dtype, view.writable
        )
        found = parts[place] = alias(node, view, part.size)
    else:
        found.watch = node.watch
    return found  # type: ignore[no-any-return]
