"""Arrays that are written as an index or a nested list: `mgrid`, `ogrid`, `r_`, `c_` and `block`."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_array._array import creation
from cl_array._array.arguments import common_device
from cl_array._array.clarray import CLArray
from cl_array._array.inspection import ndim, result_type
from cl_array._array.views import broadcast_arrays, moveaxis
from cl_array._functions.construction.joining import concatenate, stack
from cl_array._functions.host import host_form, uploaded


class _Grid:
    """Index it with a slice for each axis. An imaginary step counts the points, the stop included."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        slices = host_form(key if isinstance(key, tuple) else (key,))
        if not self._sparse and any(np.ndim(each.start) or np.ndim(each.stop) for each in slices):
            return uploaded(np.mgrid[host_form(key)], common_device(()))
        # NumPy computes only the coordinates along each axis.
        lines = uploaded(np.ogrid[host_form(key)], common_device(()))
        return lines if self._sparse or isinstance(key, slice) else stack(broadcast_arrays(*lines))


mgrid = _Grid(sparse=False)
"""The coordinates of every point of a grid, as in `mgrid[0:3, 0:1:5j]`."""

ogrid = _Grid(sparse=True)
"""The coordinates along each axis of a grid, shaped so that they broadcast."""


def _directive(text: str, defaults: tuple[int, int, int]) -> tuple[int, ...]:
    try:
        given = tuple(map(int, text.split(",")))
    except ValueError:
        raise ValueError(f"unknown directive {text!r}; give up to three integers, as in '0,2'") from None
    return (*given, *defaults[len(given) :])[:3]


class _Concatenator:
    """Index it with arrays, numbers and slices. A first entry such as "0,2" sets the axis and the rank."""

    def __init__(self, axis: int, rank: int, first_axis: int) -> None:
        self._defaults = axis, rank, first_axis

    def __getitem__(self, key: Any) -> CLArray:
        items = list(key) if isinstance(key, tuple) else [key]
        has_directive = bool(items) and isinstance(items[0], str)
        axis, rank, first_axis = _directive(items.pop(0), self._defaults) if has_directive else self._defaults
        device = common_device(items)
        items = [uploaded(np.r_[host_form(x)], device) if isinstance(x, slice) else x for x in items]
        items = [x if type(x) in (int, float, complex) else creation.asarray(x, device=device) for x in items]
        # The boolean array changes no promotion, and tells `result_type` the device.
        dtype = result_type(creation.empty(0, bool, device=device), *items)
        parts = []
        for item in items:
            own = ndim(item)
            part = creation.array(item, dtype, copy=None, ndmin=rank, device=device)
            if 0 < own < rank:
                start = first_axis if first_axis >= 0 else first_axis + rank - own + 1
                part = moveaxis(part, range(rank - own, rank), range(start, start + own))
            parts.append(part)
        return concatenate(parts, axis)


r_ = _Concatenator(0, 1, -1)
"""Arrays, numbers and ranges joined along the first axis, as in `r_[0, a, 1:4]`."""

c_ = _Concatenator(-1, 2, 0)
"""Arrays joined along the last axis, where a vector is a column, as in `c_[a, b]`."""


def _blocks(nest: Any, depth: int) -> list[tuple[Any, int]]:
    """Each array in some nested lists, with its depth."""
    if isinstance(nest, tuple):
        raise TypeError("block arranges arrays in lists, not in tuples")
    if not isinstance(nest, list):
        return [(nest, depth)]
    if not nest:
        raise ValueError("a list of blocks cannot be empty")
    return [found for part in nest for found in _blocks(part, depth + 1)]


def block(arrays: Any) -> CLArray:
    """Nested lists of arrays as one array. The innermost lists are joined along the last axis."""
    leaves, depths = zip(*_blocks(arrays, 0), strict=True)
    if len(set(depths)) > 1:
        raise ValueError(f"the lists of blocks are nested to different depths: {sorted(set(depths))}")
    device, rank = common_device(leaves), max(depths[0], *map(ndim, leaves))

    def joined(nest: Any, depth: int) -> CLArray:
        if not depth:
            return creation.array(nest, copy=None if depths[0] else True, ndmin=rank, device=device)
        return concatenate([joined(part, depth - 1) for part in nest], -depth)

    return joined(arrays, depths[0])
