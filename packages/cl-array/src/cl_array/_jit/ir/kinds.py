"""The types of scalars."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

import cl_core as cl

DType: TypeAlias = np.dtype[Any]

NUMBER_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefdFD"))
_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}
_SINGLE = {np.dtype(np.float64): np.dtype(np.float32), np.dtype(np.complex128): np.dtype(np.complex64)}


class Kind(NamedTuple):
    """A NumPy scalar type, or one of Python's number types if `weak`."""

    dtype: DType
    weak: bool = False

    @property
    def type(self) -> Any:
        """The class of such numbers."""
        return _PYTHON_TYPES[self.dtype.kind] if self.weak else self.dtype.type

    @property
    def family(self) -> str:
        """NumPy's letter for the kind of dtype, with "i" for unsigned integers too."""
        return self.dtype.kind.replace("u", "i")


BOOL = Kind(np.dtype(np.bool_), True)
INT = Kind(np.dtype(np.int64), True)
FLOAT = Kind(np.dtype(np.float64), True)
COMPLEX = Kind(np.dtype(np.complex128), True)
INT64 = Kind(np.dtype(np.int64))

_WEAK = {kind.type: kind for kind in (BOOL, INT, FLOAT, COMPLEX)}


def kind_of(value: object) -> Kind | None:
    """The kind of a number, or None for anything else."""
    if isinstance(value, np.generic):
        return Kind(value.dtype) if value.dtype in NUMBER_DTYPES and type(value) is value.dtype.type else None
    return _WEAK.get(type(value))


def single(dtype: DType) -> DType:
    """The dtype that stands in for one on a device without fp64."""
    return _SINGLE.get(dtype, dtype)


def integer_range(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of an integer or boolean dtype."""
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def atomic_dtypes(device: cl.Device) -> frozenset[DType]:
    """Those for which atomic additions are worth having on a device."""
    widest = 0 if device.type == "cpu" else 8 if "int64_atomics" in device.features else 4
    return frozenset(each for each in map(np.dtype, "iIfqQd") if each.itemsize <= widest)
