"""Memory order: what an `order` argument means, and how a new array follows its operands."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cl_array._base.layout import Ints, Layout, dense_strides, is_dense

Order: TypeAlias = Ints | None
"""The axes, from the one with the longest stride to the one with the shortest. None is C order."""


def order_letter(order: str | None, default: str, allowed: str = "CFAK") -> str:
    """An `order` argument in upper case."""
    if order is None:
        return default
    if not isinstance(order, str):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    if len(order) != 1 or order.upper() not in allowed:
        raise ValueError(f"order must be one of {', '.join(map(repr, allowed))} (got {order!r})")
    return order.upper()


def _order(axes: Sequence[int]) -> Order:
    return None if list(axes) == sorted(axes) else tuple(axes)


def fortran(ndim: int) -> Order:
    """The order in which the first axis has the shortest stride."""
    return _order(range(ndim)[::-1])


@functools.lru_cache(1024)
def order_of_copy(shape: Ints, strides: Ints, itemsize: int) -> Order:
    """The order of a copy made with `order="K"`."""
    if is_dense(shape, strides, itemsize):
        return None
    if is_dense(shape[::-1], strides[::-1], itemsize):
        return fortran(len(shape))
    return _order(sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])))


def order_like(array: Any, letter: str = "K", ndim: int | None = None) -> Order:
    """The order of a new array like `array`, for the `order` argument "C", "F", "A" or "K"."""
    ndim = array.ndim if ndim is None else ndim
    if letter == "C" or ndim < 2:
        return None
    if letter == "K":
        return order_of_copy(array.shape, array.strides, array.itemsize) if ndim == array.ndim else None
    flags = array.flags
    return fortran(ndim) if letter == "F" or (flags.f_contiguous and not flags.c_contiguous) else None


@functools.lru_cache(1024)
def iteration_order(*operands: Layout) -> Order:
    """The order in which NumPy visits arrays of these shapes and strides, and lays out their result."""
    # Ask NumPy's iterator, with dummy arrays whose elements are never read.
    byte = np.zeros(1, np.uint8)
    stand_ins = [as_strided(byte, [min(n, 2) for n in shape], strides) for shape, strides in operands]
    result = np.nditer([*stand_ins, None], ["zerosize_ok"]).operands[-1]
    return order_of_copy(result.shape, result.strides, 1)


def joined_order(join: Callable[..., Any], parts: Sequence[Any], axis: int) -> Order:
    """The order of `np.concatenate` or `np.stack` of some arrays, found by running it on tiny arrays."""
    if parts[0].ndim < 2 or all(strides_descend(part.shape, part.strides) for part in parts):
        return None
    layouts = dict.fromkeys((tuple([min(n, 2) for n in part.shape]), order_like(part)) for part in parts)
    stand_ins = [np.ndarray(shape, np.uint8, strides=strides_in(order, shape, 1)) for shape, order in layouts]
    return order_like(join(stand_ins * 2, axis))


def strides_in(order: Order, shape: Ints, itemsize: int) -> Ints:
    """The strides of a contiguous array in a memory order."""
    if order is None:
        return dense_strides(shape, itemsize)
    dense = dense_strides(tuple([shape[axis] for axis in order]), itemsize)
    return tuple([dense[order.index(axis)] for axis in range(len(shape))])


@functools.lru_cache(1024)
def strides_descend(shape: Ints, strides: Ints) -> bool:
    """Whether strides shrink from the first axis to the last, as in C order. Gaps are allowed."""
    steps = [abs(stride) for extent, stride in zip(shape, strides, strict=True) if extent > 1]
    return steps == sorted(steps, reverse=True)
