"""Whether two arrays have a byte in common, whether they are views, NumPy's or pyopencl's."""

import functools
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .interop import view_of
from .view import View

# How long NumPy may search for a common byte, unless the answer must be exact.
_EFFORT = 10_000

_Layout: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], int]


def _without_memory(start: int, layout: _Layout) -> NDArray[Any]:
    """A NumPy array with a layout and a false address. Its elements must never be touched."""
    shape, strides, itemsize = layout
    interface = {
        "version": 3,
        "data": (start + (1 << 60), True),
        "shape": shape,
        "strides": strides,
        "typestr": f"|S{itemsize}",  # NumPy 2.1 crashes on "V".
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _span(start: int, layout: _Layout, period: int) -> tuple[int, int]:
    """The first byte of an array and its length, leaving out the axes that step by multiples of a period."""
    shape, strides, length = layout
    for extent, stride in zip(shape, strides, strict=True):
        if not period or stride % period:
            start += (extent - 1) * min(stride, 0)
            length += (extent - 1) * abs(stride)
    return start, length


def _are_apart(first: _Layout, second: _Layout, distance: int) -> bool:
    """Whether two arrays are in different rows, or columns, of one matrix. That is quick to find out."""
    (one, length), (other, other_length) = _span(0, first, 0), _span(distance, second, 0)
    if one + length <= other or other + other_length <= one:
        return True
    if not (period := max(map(abs, first[1] + second[1]), default=0)):
        return False
    (one, length), (other, other_length) = _span(0, first, period), _span(distance, second, period)
    return length <= (other - one) % period <= period - other_length


@functools.lru_cache(1024)
def _intersect(first: _Layout, second: _Layout, distance: int, effort: Any) -> bool:
    if 0 in first[0] or 0 in second[0] or _are_apart(first, second, distance):
        return False
    if first[1] == (first[2],) and second[1] == (second[2],):  # Two runs of bytes that are not apart.
        return True
    try:
        return np.shares_memory(_without_memory(0, first), _without_memory(distance, second), effort)
    except np.exceptions.TooHardError:
        return True


def _locate(array: View | NDArray[Any]) -> tuple[object, int]:
    """The address space of an array (None for the host's), and the address of its first element there."""
    if not isinstance(array, View):
        return None, array.ctypes.data
    # A block has no host address until one is needed, so no NumPy array can be on it before.
    host = array.allocation._storage.block.host
    return (array.allocation, array.offset) if host is None else (None, host.ctypes.data + array.offset)


def overlap(first: Any, second: Any, *, exact: bool = False) -> bool:
    """Whether two arrays, each a NumPy array or anything that `view_of` takes, may share a byte.

    False is certain. Interleaved arrays, such as `a[::2]` and `a[1::2]`, do not overlap. With `exact`, True
    is certain too, which can take long for unusual strides.
    """
    one = first if type(first) is View else view_of(first) or first
    other = second if type(second) is View else view_of(second) or second
    are_views = type(one) is type(other) is View
    if are_views and one.allocation is other.allocation:
        distance = other.offset - one.offset
    elif are_views and not (one.allocation.exported and other.allocation.exported):
        return False
    else:
        (space, start), (other_space, other_start) = _locate(one), _locate(other)
        if space is not other_space:
            return False
        distance = other_start - start
    layout = one.shape, one.strides, one.dtype.itemsize
    other_layout = other.shape, other.strides, other.dtype.itemsize
    return _intersect(layout, other_layout, distance, -1 if exact else _EFFORT)
