"""Arithmetic on shapes and strides: contiguity, broadcasting and reshaping."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

import cl_core as cl
from cl_core.extend import Allocation, View

Ints = tuple[int, ...]
Shape: TypeAlias = tuple[int, ...]
Layout = tuple[Ints, Ints]
"""A shape and its strides."""
StridedAxis = tuple[int, int]
"""An extent and its stride."""


@functools.lru_cache(1024)
def dense_strides(shape: Ints, itemsize: int) -> Ints:
    """The strides of an array in C order."""
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= extent or 1
    return tuple(reversed(strides))


def new_view(shape: Ints, dtype: np.dtype[Any], device: cl.Device, access: str = "rw") -> View:
    """Uninitialised memory in C order."""
    allocation = Allocation(device, math.prod(shape) * dtype.itemsize, access)
    return View(allocation, 0, shape, dense_strides(shape, dtype.itemsize), dtype)


def is_dense(shape: Ints, strides: Ints, itemsize: int) -> bool:
    """Whether a shape and strides are C-contiguous."""
    dense = dense_strides(shape, itemsize)
    return (
        strides == dense
        or 0 in shape
        or all(extent == 1 or one == other for extent, one, other in zip(shape, strides, dense, strict=True))
    )


def is_contiguous(view: View) -> bool:
    """Whether a view is C-contiguous."""
    return is_dense(view.shape, view.strides, view.dtype.itemsize)


def restrided(view: View, shape: Ints, strides: Ints, shift: int = 0) -> View:
    """A view of the same memory with another shape and strides, starting `shift` bytes later."""
    return View(view.allocation, view.offset + shift, shape, strides, view.dtype, view.writable)


def broadcast_strides(view: View, shape: Ints) -> Ints:
    """The strides of a view after broadcasting it to a shape."""
    return view.strides if view.shape == shape else stretched(view.shape, view.strides, len(shape))


def stretched(shape: Ints, strides: Ints, rank: int) -> Ints:
    """The strides after broadcasting to a rank: zero for new leading axes and for axes of extent 1."""
    own = [0 if extent == 1 else stride for extent, stride in zip(shape, strides, strict=True)]
    return (0,) * (rank - len(own)) + tuple(own)


@functools.lru_cache(1024)
def broadcast(first: Ints, second: Ints) -> Ints | None:
    """The shape that two shapes broadcast to, if there is one."""
    rank = max(len(first), len(second))
    shape = []
    for one, other in zip(padded(first, rank), padded(second, rank), strict=True):
        if one != other and one != 1 and other != 1:
            return None
        shape.append(other if one == 1 else one)
    return tuple(shape)


def padded(shape: Ints, rank: int) -> Ints:
    """A shape with ones put in front until it has `rank` axes."""
    return (1,) * (rank - len(shape)) + shape


def merged_axes(axes: Iterable[StridedAxis]) -> tuple[StridedAxis, ...]:
    """The fewest axes that visit the same elements in the same order."""
    merged: list[StridedAxis] = []
    for extent, stride in axes:
        if merged and merged[-1][1] == extent * stride:
            merged[-1] = (merged[-1][0] * extent, stride)
        elif extent != 1:
            merged.append((extent, stride))
    return tuple(merged)


def reshaped_strides(view: View, shape: Ints) -> Ints | None:
    """The strides that give a view's elements, in C order, another shape; None if that takes a copy."""
    if is_contiguous(view):
        return dense_strides(shape, view.dtype.itemsize)
    runs = list(merged_axes(zip(view.shape, view.strides, strict=True)))
    strides = []
    left, stride = 1, 0
    for extent in reversed(shape):
        if left == 1 and extent != 1:
            left, stride = runs.pop()
        if left % extent:
            return None
        strides.append(stride)
        left, stride = left // extent, stride * extent
    return tuple(reversed(strides))


def same_elements(target: View, source: View) -> bool:
    """Whether a source, broadcast to a target, has every element at the same address as the target has."""
    if source.allocation is not target.allocation or source.offset != target.offset:
        return False
    if source.strides == target.strides and source.shape == target.shape and source.dtype is target.dtype:
        return True
    pairs = zip(target.shape, target.strides, broadcast_strides(source, target.shape), strict=True)
    return source.dtype.itemsize == target.dtype.itemsize and all(n == 1 or a == b for n, a, b in pairs)


def pieces(total: int, size: int) -> int:
    """`total / size`, rounded up."""
    return -(-total // size)


def reduced_shape(shape: Ints, over: Ints, keepdims: bool) -> Ints:
    """A shape after a reduction over some axes."""
    return tuple(1 if axis in over else n for axis, n in enumerate(shape) if keepdims or axis not in over)


def repeats_elements(shape: Ints, strides: Ints, itemsize: int) -> bool:
    """Whether two positions of a strided array may be one element."""
    reach = itemsize
    for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and stride < reach:
            return True
        reach += stride * max(extent - 1, 0)
    return False
