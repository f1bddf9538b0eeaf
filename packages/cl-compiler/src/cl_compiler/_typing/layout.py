"""Split a view of device memory into what compiled code specialises on and what a launch passes."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

from cl_compiler._ir.types import MAX_EXTENT, Type
from cl_compiler._typing.values import STORAGE_TYPES, DType
from cl_core import Device
from cl_core.extend import View

Digest: TypeAlias = tuple[Any, ...]
"""A view's Layout, its allocation, then its offset, extents and strides in units of the Layout's element."""
FIRST_WORD = 2


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """What compiled code is specialised on for an array. Layouts are interned, so compare them with `is`."""

    device: Device
    dtype: DType
    ndim: int
    element: Type
    alignment: int
    unit_axis: int | None
    """The axis along which elements are adjacent."""
    writable: bool
    access: str


_layout = functools.cache(Layout)


def digest(view: View) -> Digest:
    """Compute a view's digest, and cache it on the view."""
    allocation, offset = view.allocation, view.offset
    layout, unit, words = _describe(
        allocation.device, allocation.access, view.dtype, view.shape, view.strides, offset & 15, view.writable
    )
    view.memo = result = (layout, allocation, offset // unit) + words  # noqa: RUF005  # Faster than unpacking.
    return result


@functools.lru_cache(4096)
def _describe(
    device: Device,
    access: str,
    dtype: DType,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    offset: int,
    writable: bool,
) -> tuple[Layout, int, tuple[int, ...]]:
    """The Layout, the size of its element, and the extents and strides. Only an offset's low bits matter."""
    if shape and max(shape) >= MAX_EXTENT:
        raise ValueError(f"a kernel cannot take an array of shape {shape}: extents must be below 2**48")
    if 1 in shape or 0 in shape:
        # The stride of such an axis is never used, so it must not cause another specialisation.
        strides = tuple(
            step if extent > 1 else dtype.itemsize for extent, step in zip(shape, strides, strict=True)
        )
    alignment = math.gcd(8, offset, *strides)
    element = STORAGE_TYPES.get(dtype, Type.U8)
    if alignment < element.size:
        element = Type.U8
    elif dtype.kind == "c" and math.gcd(offset, *strides) % dtype.itemsize == 0:
        alignment = dtype.itemsize
    elif dtype.names is None:
        alignment = element.size
    unit_axis = None
    if strides and strides[-1] == dtype.itemsize:
        unit_axis = len(strides) - 1
    elif strides and strides[0] == dtype.itemsize and shape[0] > 1:
        unit_axis = 0
    elif len(strides) > 2 and strides[-2] == dtype.itemsize and shape[-2] > 1:
        unit_axis = len(strides) - 2  # A stack of transposed matrices.
    layout = _layout(device, dtype, len(shape), element, alignment, unit_axis, writable, access)
    return layout, element.size, (*shape, *[step // element.size for step in strides])
