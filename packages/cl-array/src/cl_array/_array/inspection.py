"""Questions about arrays, dtypes and devices that need no kernel."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

import cl_core as cl
from cl_array._array.arguments import MAX_RANK, ArrayLike, Axes, as_axes
from cl_array._array.clarray import CLArray
from cl_array._base.dtypes import FLOAT16, INT64, NUMBER_DTYPES, DType, check_computable, fitted, sum_dtype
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
            "real floating": fitted(np.dtype(float), place),
            "complex floating": fitted(np.dtype(complex), place),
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


def shape(a: ArrayLike) -> Shape:
    """The shape of an array or of other data."""
    return a.shape if isinstance(a, CLArray) else np.shape(a)


def ndim(a: ArrayLike) -> int:
    """The number of axes of an array or of other data."""
    return len(shape(a))


def size(a: ArrayLike, axis: Axes = None) -> int:
    """The number of elements in all, or along some axes."""
    extents = shape(a)
    return math.prod(extents[each] for each in as_axes(axis, len(extents)))


def iscomplexobj(x: ArrayLike) -> bool:
    """Whether the dtype is complex."""
    return x.dtype.kind == "c" if isinstance(x, CLArray) else np.iscomplexobj(x)


def isrealobj(x: ArrayLike) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def _is_array(a: ArrayLike) -> bool:
    return isinstance(a, np.ndarray) or view_of(a) is not None


def may_share_memory(a: ArrayLike, b: ArrayLike, /) -> bool:
    """Whether two arrays, on a device or on the host, may overlap. If False, they certainly do not."""
    return _is_array(a) and _is_array(b) and overlap(a, b)


def shares_memory(a: ArrayLike, b: ArrayLike, /) -> bool:
    """Whether two arrays, on a device or on the host, have a byte in common."""
    return _is_array(a) and _is_array(b) and overlap(a, b, exact=True)


def carried_dtype(ufunc: np.ufunc, array: CLArray, out: Any) -> DType | None:
    """The dtype in which NumPy reduces or accumulates into `out`; None unless that is a numeric array."""
    (target,) = out if isinstance(out, tuple) and len(out) == 1 else (out,)
    if not isinstance(target, CLArray) or target.dtype not in NUMBER_DTYPES:
        return None
    dtype = ufunc.resolve_dtypes((target.dtype, array.dtype, None))[2]
    if fitted(dtype, array.device) != dtype and {target.dtype.kind, array.dtype.kind} == {"i", "u"}:
        return sum_dtype(array.dtype)  # NumPy would use float64, and float32 would round the integers.
    return fitted(dtype, array.device)


def _without_arrays(value: Any) -> Any:
    return value.dtype if isinstance(value, CLArray) else value


def result_type(*arrays_and_dtypes: Any) -> DType:
    """NumPy's promoted dtype, in single precision if the arrays' device has no fp64."""
    dtype = np.result_type(*map(_without_arrays, arrays_and_dtypes))
    arrays = [value for value in arrays_and_dtypes if isinstance(value, CLArray)]
    if not arrays or (single := fitted(dtype, arrays[0].device)) == dtype:
        return dtype
    for array in arrays:
        check_computable([array.dtype], array.device)
    return single


def can_cast(from_: Any, to: DTypeLike, casting: Any = "safe") -> bool:
    """Whether an array or dtype converts to another dtype under a casting rule of NumPy."""
    return np.can_cast(_without_arrays(from_), np.dtype(to), casting)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether a dtype is of a kind, such as "integral" or "real floating", or one of a tuple of them."""
    return np.isdtype(dtype, kind)


class FloatInfo(NamedTuple):
    """The limits of a floating dtype, as Python numbers."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType
    tiny: float
    smallest_subnormal: float
    resolution: float
    precision: int
    nmant: int
    minexp: int
    maxexp: int


def finfo(dtype: Any) -> FloatInfo:
    """The limits of a floating dtype or array."""
    info = np.finfo(_without_arrays(dtype))
    limits = [getattr(info, name) for name in FloatInfo._fields]
    return FloatInfo._make(value.item() if isinstance(value, np.generic) else value for value in limits)


def iinfo(int_type: Any) -> np.iinfo[Any]:
    """The limits of an integer dtype or array."""
    return np.iinfo(_without_arrays(int_type))
