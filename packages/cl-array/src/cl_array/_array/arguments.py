"""Checking users' axes, shapes and arrays, with NumPy's errors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._base.dtypes import DType
from cl_array._base.layout import Shape

ArrayLike: TypeAlias = Any
"""A CLArray, or anything that `asarray` takes."""

Axes: TypeAlias = int | Sequence[int] | None

ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

_NUMBERS = (float, int, complex, np.number, np.bool_)

MAX_RANK = 64


def two_devices(first: cl.Device, second: cl.Device) -> ValueError:
    """The error for an operation on arrays of different devices."""
    return ValueError(f"the arrays are on two devices, {first} and {second}; move one with to_device()")


def are_numbers(*values: Any) -> bool:
    """Whether some arguments are all Python's or NumPy's numbers. A function of those stays on the host."""
    return all(isinstance(value, _NUMBERS) for value in values)


def common_device(values: Iterable[Any]) -> cl.Device:
    """The one device of the CLArrays among some values; the current device if there are none."""
    found = None
    for value in values:
        if isinstance(value, CLArray):
            if found is None:
                found = value.device
            elif value.device is not found:
                raise two_devices(found, value.device)
    return cl.device() if found is None else found


def as_axis(axis: SupportsIndex, ndim: int) -> int:
    """An axis as a non-negative number; an AxisError if there is no such axis."""
    return normalize_axis_index(operator.index(axis), ndim)


def as_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    """Distinct axes as non-negative numbers, in the order given. None means all."""
    if axis is None:
        return tuple(range(ndim))
    return _normalised(as_integers(axis), ndim)


@functools.lru_cache(256)
def _normalised(axes: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    return tuple(normalize_axis_tuple(axes, ndim))


def as_integers(values: Any) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    if type(values) is int:
        return (values,)
    if type(values) is tuple:
        return tuple(map(operator.index, values))
    if isinstance(values, CLArray | np.ndarray):
        values = values.tolist()
    if isinstance(values, Iterable):
        return tuple(map(operator.index, values))
    return (operator.index(values),)


def as_shape(shape: ShapeLike) -> Shape:
    """A `shape` argument as a tuple of extents."""
    extents = as_integers(shape)
    if extents and min(extents) < 0:
        raise ValueError("negative dimensions are not allowed")
    check_rank(len(extents))
    return extents


def check_rank(ndim: int) -> None:
    """Refuse more axes than NumPy allows."""
    if ndim > MAX_RANK:
        raise ValueError(f"an array has at most {MAX_RANK} dimensions, not {ndim}")


def check_numbers(name: str, *arrays: CLArray) -> None:
    """Refuse structured arrays as arguments of the function `name`."""
    for array in arrays:
        if array.dtype.names is not None:
            raise TypeError(f"{name} takes numbers, not records of dtype {array.dtype}; select a field")


def with_axis(array: CLArray, axis: int | None) -> tuple[CLArray, int]:
    """An array and a checked axis of it. If the axis is None or the array is 0-d, the array is flattened."""
    if (axis is None or not array.ndim) and array.ndim != 1:
        array = array.reshape(-1)
    return array, as_axis(0 if axis is None else axis, array.ndim)


def check_target(name: str, a: object) -> None:
    """Refuse anything but a CLArray as the array that a function changes in place."""
    if not isinstance(a, CLArray):
        raise TypeError(f"{name} changes a CLArray in place, not a {type(a).__name__}")


def check_cast(source: DType, target: DTypeLike, casting: Any) -> None:
    """Refuse a conversion that a casting rule of NumPy's forbids."""
    if not np.can_cast(source, np.dtype(target), casting):
        raise TypeError(f"Cannot cast array data from {source} to {target} by the rule {casting!r}")


def out_of_bounds(index: int, axis: int, extent: int) -> IndexError:
    """NumPy's error for an index past the end of an axis."""
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")


def too_many_indices(ndim: int, count: int, ellipses: int) -> IndexError:
    """NumPy's error for an index with several ellipses, or with more entries than the array has axes."""
    if ellipses > 1:
        return IndexError("an index can only have a single ellipsis ('...')")
    return IndexError(f"too many indices for array: array is {ndim}-dimensional, but {count} were indexed")


def invalid_index(kind: object) -> IndexError:
    """The error for an index of the wrong type."""
    valid = "integers, slices (`:`), ellipsis (`...`), newaxis (`None`) and integer or boolean arrays"
    return IndexError(f"only {valid} are valid indices, not {kind}")
