"""Which dtypes a device holds, and how they promote."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

import cl_core as cl
from cl_array._array import CLArray

DType: TypeAlias = np.dtype[Any]

BOOL = np.dtype(np.bool_)
INT64 = np.dtype(np.int64)
UINT64 = np.dtype(np.uint64)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
COMPLEX64 = np.dtype(np.complex64)
COMPLEX128 = np.dtype(np.complex128)

NUMBER_DTYPES: dict[DType, DType] = {
    np.dtype(code): np.dtype(code)
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
}
"""Each supported dtype of numbers, mapped to its one spelling (`longlong` equals `int64` but is another)."""

_SINGLE = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}


def fitted(dtype: DType, device: cl.Device) -> DType:
    """A dtype that promotion gave, in single precision if the device has no double."""
    return dtype if "fp64" in device.features else _SINGLE.get(dtype, dtype)


def default_float(device: cl.Device) -> DType:
    """The dtype of a Python float on a device."""
    return fitted(FLOAT64, device)


def checked_dtype(wanted: Any, device: cl.Device) -> DType:
    """The dtype that a user asked for, in native byte order; a TypeError if the device cannot hold it."""
    if wanted is None or wanted is float or wanted is complex:
        return fitted(np.dtype(wanted), device)
    dtype: np.dtype[Any] = np.dtype(wanted)
    if not dtype.isnative:
        dtype = dtype.newbyteorder("=")
    if dtype.names is not None:
        for name in dtype.names:
            checked_dtype(dtype[name].base, device)
        return dtype
    if dtype not in NUMBER_DTYPES:
        raise TypeError(f"a CLArray holds booleans, numbers up to complex128 or records of them, not {dtype}")
    if fitted(dtype, device) != dtype:
        raise TypeError(
            f"{device.name} has no {dtype}, since it lacks fp64; ask for dtype={fitted(dtype, device)}"
        )
    return NUMBER_DTYPES[dtype]


def check_computable(dtypes: Iterable[DType | None], device: cl.Device) -> None:
    """Refuse arrays that a device only stores, as it does the float64 of a pickle without fp64."""
    for dtype in dtypes:
        if dtype is not None and fitted(dtype, device) != dtype:
            raise TypeError(
                f"{device.name} cannot compute in {dtype}, since it lacks fp64; "
                f"convert the array with astype({fitted(dtype, device)}), or move it with to_device()"
            )


def sum_dtype(dtype: DType) -> DType:
    """The dtype in which NumPy adds up or multiplies out an array."""
    return {"b": INT64, "i": INT64, "u": UINT64}.get(dtype.kind, dtype)


def carried_dtype(ufunc: np.ufunc, array: CLArray, out: Any) -> DType | None:
    """The dtype in which NumPy reduces or accumulates an array into `out`, if that is an array of numbers."""
    (target,) = out if isinstance(out, tuple) and len(out) == 1 else (out,)
    if not isinstance(target, CLArray) or target.dtype not in NUMBER_DTYPES:
        return None
    dtype = ufunc.resolve_dtypes((target.dtype, array.dtype, None))[2]
    if fitted(dtype, array.device) != dtype and {target.dtype.kind, array.dtype.kind} == {"i", "u"}:
        return sum_dtype(array.dtype)  # float32 would round what float64 holds.
    return fitted(dtype, array.device)


def real_dtype(dtype: DType) -> DType:
    """The dtype of the real part."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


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
