"""The dtypes that a device supports, and those that NumPy computes in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

import cl_core as cl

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
"""Each numeric dtype, mapped to its canonical object (`longlong` equals `int64`, but is distinct)."""

_SINGLE = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}


class UnsupportedDType(TypeError):
    """Data that no CLArray can hold, such as text."""


def fitted(dtype: DType, device: cl.Device) -> DType:
    """The dtype itself, or its single-precision counterpart on a device without fp64."""
    return dtype if "fp64" in device.features else _SINGLE.get(dtype, dtype)


def default_float(device: cl.Device) -> DType:
    """The dtype of a Python float on a device."""
    return fitted(FLOAT64, device)


def checked_dtype(wanted: Any, device: cl.Device) -> DType:
    """The dtype that a user asked for; a TypeError if the device cannot hold it."""
    if wanted is None or wanted is float or wanted is complex:
        return fitted(np.dtype(wanted), device)
    dtype: np.dtype[Any] = np.dtype(wanted)
    if not dtype.isnative:
        raise TypeError(
            f"a CLArray cannot have the byte order of {dtype}; use dtype.newbyteorder('='), "
            "and for a file convert on the host, as in a.get().astype(dtype)"
        )
    if dtype.names is not None:
        for name in dtype.names:
            checked_dtype(dtype[name].base, device)
        return dtype
    if dtype not in NUMBER_DTYPES:
        raise UnsupportedDType(
            f"a CLArray holds booleans, numbers up to complex128 or records of them, not {dtype}"
        )
    if fitted(dtype, device) != dtype:
        raise TypeError(
            f"{device.name} has no {dtype}, since it lacks fp64; ask for dtype={fitted(dtype, device)}"
        )
    return NUMBER_DTYPES[dtype]


def check_computable(dtypes: Iterable[DType | None], device: cl.Device) -> None:
    """Refuse a dtype that a device can only store, such as an unpickled float64 on one without fp64."""
    for dtype in dtypes:
        if dtype is not None and fitted(dtype, device) != dtype:
            raise TypeError(
                f"{device.name} cannot compute in {dtype}, since it lacks fp64; "
                f"convert the array with astype({fitted(dtype, device)}), or move it with to_device()"
            )


def sum_dtype(dtype: DType) -> DType:
    """The dtype of NumPy's sum or product of an array."""
    return {"b": INT64, "i": INT64, "u": UINT64}.get(dtype.kind, dtype)


def real_dtype(dtype: DType) -> DType:
    """The dtype of the real part."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def lacks_double(device: cl.Device) -> bool:
    """Whether a device has no fp64, so that float32 replaces float64."""
    return "fp64" not in device.features


def working_dtype(dtype: DType) -> DType:
    """The dtype in which a sum or product is accumulated."""
    return FLOAT32 if dtype == FLOAT16 else dtype


def has_atomics(dtype: DType, device: cl.Device) -> bool:
    """Whether a device can add to an element of a dtype atomically."""
    word = real_dtype(dtype).itemsize
    return dtype.kind in "iufc" and (word == 4 or (word == 8 and "int64_atomics" in device.features))


def bits_dtype(dtype: DType) -> DType:
    """The unsigned dtype of a real dtype's size, so that one kernel moves every dtype of that size."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind in "bif" else dtype
