"""Strided views of device memory, and the bytes that they cover."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._runtime.allocation import Allocation


class View:
    """Elements of an allocation. `offset` and `strides` are in bytes; a stride may be negative or zero.

    Never change a view, except for two caches: `memo` is the compiler's, and `flat` may hold a view of the
    same elements as one axis.
    """

    __slots__ = ("allocation", "dtype", "flat", "memo", "offset", "shape", "strides", "writable")

    def __init__(
        self,
        allocation: Allocation,
        offset: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: np.dtype[Any],
        writable: bool = True,
    ) -> None:
        self.allocation = allocation
        self.offset = offset
        self.shape = shape
        self.strides = strides
        self.dtype = dtype
        self.writable = writable
        self.memo: Any = None
        self.flat: View | None = None

    def __cl_view__(self) -> View:
        return self

    def __repr__(self) -> str:
        return (
            f"View({self.allocation!r}, offset={self.offset}, shape={self.shape}, strides={self.strides}, "
            f"dtype={self.dtype}, writable={self.writable})"
        )


def dense_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """The strides of an array in C order."""
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= extent or 1
    return tuple(reversed(strides))


def dense_view(allocation: Allocation, shape: tuple[int, ...], dtype: np.dtype[Any], offset: int = 0) -> View:
    """A view of contiguous elements in C order."""
    return View(allocation, offset, shape, dense_strides(shape, dtype.itemsize), dtype)


def byte_count(view: View) -> int:
    """The size of the elements, without any gaps between them."""
    return math.prod(view.shape) * view.dtype.itemsize


def is_contiguous(view: View) -> bool:
    """Whether the elements lie side by side in C order."""
    expected = view.dtype.itemsize
    if len(view.strides) == 1 and view.strides[0] == expected:
        return True
    for extent, stride in zip(reversed(view.shape), reversed(view.strides), strict=True):
        if extent != 1 and stride != expected:
            return 0 in view.shape
        expected *= extent
    return True


def reach(start: int, shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """The first byte of a strided array that is not empty, and the byte after its last."""
    low, high = start, start + itemsize
    for extent, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (extent - 1) * stride
        else:
            high += (extent - 1) * stride
    return low, high


def bounds(view: View) -> tuple[int, int]:
    """The `reach` of a view, checked against its allocation."""
    low, high = reach(view.offset, view.shape, view.strides, view.dtype.itemsize)
    if low < 0 or high > view.allocation.nbytes:
        raise ValueError(f"{view} reaches outside its allocation")
    return low, high


def lay_over(view: View, memory: NDArray[np.uint8], start: int = 0) -> NDArray[Any]:
    """A view's elements in host memory that holds its allocation's bytes from `start` on."""
    if 0 in view.shape:
        return np.empty(view.shape, view.dtype)
    return np.ndarray(view.shape, view.dtype, memory, view.offset - start, view.strides)


def check_dtype(dtype: np.dtype[Any]) -> None:
    """Refuse elements that mean nothing on a device."""
    if dtype.hasobject:
        raise TypeError(f"dtype {dtype} holds Python objects, which cannot live on a device")
