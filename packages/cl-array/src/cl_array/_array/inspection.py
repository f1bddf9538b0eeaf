"""Questions about arrays and devices that need no computing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array.arguments import MAX_RANK, ArrayLike, Axes, as_axes
from cl_array._array.clarray import CLArray
from cl_array._base.dtypes import COMPLEX128, FLOAT16, FLOAT64, INT64, NUMBER_DTYPES, DType, fitted
from cl_array._base.layout import Shape
from cl_core.extend import Selector, overlap, view_of


class NamespaceInfo:
    """The Array API's inspection functions."""

    def capabilities(self) -> dict[str, Any]:
        """Which optional parts of the standard there are."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> cl.Device:
        """The current device, where new arrays go."""
        return cl.device()

    def devices(self) -> tuple[cl.Device, ...]:
        """The devices of this machine, and the current one if it is a restricted form of one."""
        return tuple(dict.fromkeys([*cl.devices(), cl.device()]))

    def default_dtypes(self, *, device: Selector | None = None) -> dict[str, DType]:
        """The dtype that each kind of Python number gets on a device."""
        place = cl.device(device)
        return {
            "real floating": fitted(FLOAT64, place),
            "complex floating": fitted(COMPLEX128, place),
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(self, *, device: Selector | None = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes that a device has, by name. Every device has float16 as well."""
        place = cl.device(device)
        return {
            dtype.name: dtype
            for dtype in NUMBER_DTYPES
            if dtype != FLOAT16
            and fitted(dtype, place) == dtype
            and (kind is None or np.isdtype(dtype, kind))
        }


def __array_namespace_info__() -> NamespaceInfo:
    """The Array API's inspection functions."""
    return NamespaceInfo()


def shape(a: ArrayLike, /) -> Shape:
    """The shape of an array or of other data."""
    return a.shape if isinstance(a, CLArray) else np.shape(a)


def ndim(a: ArrayLike, /) -> int:
    """The number of axes of an array or of other data."""
    return len(shape(a))


def size(a: ArrayLike, /, axis: Axes = None) -> int:
    """The number of elements in all, or along some axes."""
    extents = shape(a)
    return math.prod(extents[each] for each in as_axes(axis, len(extents)))


def iscomplexobj(x: ArrayLike, /) -> bool:
    """Whether the dtype is complex."""
    return x.dtype.kind == "c" if isinstance(x, CLArray) else np.iscomplexobj(x)


def isrealobj(x: ArrayLike, /) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def _is_array(a: ArrayLike) -> bool:
    return isinstance(a, np.ndarray) or view_of(a) is not None


def may_share_memory(a: ArrayLike, b: ArrayLike, /) -> bool:
    """Whether two arrays, on a device or on the host, may have a byte in common. False is certain."""
    return _is_array(a) and _is_array(b) and overlap(a, b)


def shares_memory(a: ArrayLike, b: ArrayLike, /) -> bool:
    """Whether two arrays, on a device or on the host, have a byte in common."""
    return _is_array(a) and _is_array(b) and overlap(a, b, exact=True)
