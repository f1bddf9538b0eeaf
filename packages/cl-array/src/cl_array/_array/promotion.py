"""Promotion and the limits of dtypes, for arguments that may be arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array.clarray import CLArray
from cl_array._base.dtypes import NUMBER_DTYPES, DType, check_computable, fitted, sum_dtype


def carried_dtype(ufunc: np.ufunc, array: CLArray, out: Any) -> DType | None:
    """The dtype in which NumPy reduces or accumulates an array into `out`, if that is an array of numbers."""
    (target,) = out if isinstance(out, tuple) and len(out) == 1 else (out,)
    if not isinstance(target, CLArray) or target.dtype not in NUMBER_DTYPES:
        return None
    dtype = ufunc.resolve_dtypes((target.dtype, array.dtype, None))[2]
    if fitted(dtype, array.device) != dtype and {target.dtype.kind, array.dtype.kind} == {"i", "u"}:
        return sum_dtype(array.dtype)  # float32 would round what float64 holds.
    return fitted(dtype, array.device)


def _without_arrays(value: Any) -> Any:
    return value.dtype if isinstance(value, CLArray) else value


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype of an operation on arrays, dtypes and Python numbers: NumPy's, fitted to the device."""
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


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating dtype or array."""
    info = np.finfo(_without_arrays(type))
    limits = {name: getattr(info, name) for name in FloatInfo._fields}
    return FloatInfo._make(
        value.item() if isinstance(value, np.generic) else value for value in limits.values()
    )


def iinfo(type: Any, /) -> np.iinfo[Any]:
    """The limits of an integer dtype or array."""
    return np.iinfo(_without_arrays(type))
