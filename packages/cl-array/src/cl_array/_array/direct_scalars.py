"""The direct path for scalars alone: lists of them, complex ones, and functions that are not exact."""

from __future__ import annotations

from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._array.direct import value_array
from cl_array._array.operators import COMPLEX, VALUE
from cl_array._base import exact
from cl_array._base.errstate import quiet
from cl_array._base.exact import COMPLEX_NUMBERS, MISTAKES, NUMBERS, matches_numpy


def _numbers_in(data: Any, devices: set[cl.Device]) -> list[Any] | None:
    numbers = []
    for each in data:
        if type(each) is CLArray:
            if not each._is_scalar or (each._usage is not VALUE and each._usage is not COMPLEX):
                return None
            devices.add(each._device)
            each = each._host
        elif type(each) in (list, tuple):
            if (each := _numbers_in(each, devices)) is None:
                return None
        elif type(each) not in NUMBERS and type(each) not in COMPLEX_NUMBERS:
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

    On a CPU that is always NumPy's work, so this waits for the operands rather than let timing choose.
    """
    device, is_complex = None, False
    for each in operands:
        if type(each) is CLArray:
            if not each._is_scalar or (device or each._device) is not each._device:
                return None
            device, kind = each._device, (each._made or each._host).dtype.type
        else:
            kind = type(each)
        if kind in COMPLEX_NUMBERS:
            is_complex = True
        elif kind not in NUMBERS:
            return None
    if device is None or not matches_numpy(device) or not (is_complex or exact.is_open(ufunc, operands[-1])):
        return None
    numbers = [_number(each) if type(each) is CLArray else each for each in operands]
    try:
        result = quiet().run(ufunc, *numbers)
    except MISTAKES:
        return None
    return scalar_array(result, device)


def _number(scalar: CLArray) -> Any:
    return scalar._host if isinstance(scalar._host, np.generic) else scalar.get()[()]


def scalar_array(number: Any, device: cl.Device) -> CLArray | None:
    """The array for a NumPy scalar, if it is of `DTYPES` or complex."""
    if type(number) not in NUMBERS and type(number) not in COMPLEX_NUMBERS:
        return None
    array = value_array(number, device)
    if type(number) in COMPLEX_NUMBERS:
        array._usage = COMPLEX
    return array
