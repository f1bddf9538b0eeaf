"""The direct path for scalars alone: lists of them, complex ones, and functions that are not exact."""

from __future__ import annotations

from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._array.direct import apply, readable, value_array
from cl_array._array.direct_kernels import round_trip
from cl_array._array.usages import VALUE
from cl_array._base import exact, tuning
from cl_array._base.errstate import quiet
from cl_array._base.exact import MISTAKES, NUMBERS, OF_SCALARS, REAL_NUMBERS, matches_numpy
from cl_core.extend import has_user_events


def _numbers_in(data: Any, devices: set[cl.Device]) -> list[Any] | None:
    numbers = []
    for each in data:
        if type(each) is CLArray:
            if not each._is_scalar or each._usage is not VALUE:
                return None
            devices.add(each._device)
            each = each._host
        elif type(each) in (list, tuple):
            if (each := _numbers_in(each, devices)) is None:
                return None
        elif type(each) not in NUMBERS:
            return None
        numbers.append(each)
    return numbers


def from_scalars(data: Any) -> tuple[Any, cl.Device] | None:
    """NumPy's array of nested lists of numbers and of scalars that are values, and the device of those."""
    devices: set[cl.Device] = set()
    if (numbers := _numbers_in(data, devices)) is None or len(devices) != 1:
        return None
    try:
        return np.array(numbers), devices.pop()
    except MISTAKES:
        return None


def of_scalars(ufunc: np.ufunc, *operands: Any) -> CLArray | None:
    """A ufunc of scalars alone for which NumPy and a kernel may give different bits.

    That is NumPy's work wherever the operands are, so this waits for them, unless a user event might hang it.
    """
    device, is_complex = None, False
    for each in operands:
        if type(each) is CLArray:
            if not each._is_scalar or (device or each._device) is not each._device:
                return None
            device, kind = each._device, (each._made or each._host).dtype.type
        else:
            kind = type(each)
        if kind not in NUMBERS:
            return None
        is_complex |= kind not in REAL_NUMBERS
    if device is None or not matches_numpy(device) or not (is_complex or exact.is_open(ufunc, operands[-1])):
        return None
    if has_user_events() and not all(type(getattr(each, "_host", each)) in NUMBERS for each in operands):
        return None
    numbers = exact.typed([_number(each) if type(each) is CLArray else each for each in operands])
    try:
        result = quiet().run(OF_SCALARS.get(ufunc, ufunc), *numbers)
    except MISTAKES:
        return None
    return value_array(result, device) if isinstance(result, np.generic) and type(result) in NUMBERS else None


def small_binary(
    ufunc: np.ufunc, function: exact.Exact, array: CLArray, left: Any, right: Any, size: int
) -> CLArray | None:
    """An operator of `exact`, for operands of at most `size` elements. One of them is `array`."""
    if array._is_scalar and size == 1:
        other = right if left is array else left
        kind = (other._made or other._host).dtype.type if type(other) is CLArray else type(other)
        is_real = kind in REAL_NUMBERS and (array._made or array._host).dtype.type in REAL_NUMBERS
        if (ufunc is np.power or not is_real) and (result := of_scalars(ufunc, left, right)) is not None:
            return result
    if not tuning.is_small(size, array._device) or readable(array) is None:
        return None
    return round_trip(ufunc, left, right) if (result := apply(function, left, right)) is None else result


def _number(scalar: CLArray) -> Any:
    return scalar._host if isinstance(scalar._host, np.generic) else scalar.get()[()]
