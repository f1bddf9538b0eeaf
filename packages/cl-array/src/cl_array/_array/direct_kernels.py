"""The direct path for functions whose bits only a kernel gives, such as `exp`.

On a device that shares the host's memory, the operands are copied to a scratch area, and the host waits for
the kernel and copies its result back. So one such function does not take a loop's arrays to the device.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array import upcalls
from cl_array._array.clarray import CLArray
from cl_array._array.direct import readable, value_array
from cl_array._array.recording import CONSTANT_EXPONENTS
from cl_array._base import tuning
from cl_array._base.dtypes import DType
from cl_array._base.errstate import is_acting
from cl_array._base.exact import DTYPES, NUMBERS
from cl_array._lazy.forms import Form, known, stored_form
from cl_array._planning.elementwise import plan_elementwise
from cl_core.extend import Allocation, View, claim, host_twin, is_worth_waiting

_ROOM = 16 * tuning.ROUND_TRIP_UP_TO


class _Scratch:
    """Room for two operands and a result."""

    def __init__(self, device: cl.Device) -> None:
        self.allocation = Allocation(device, 3 * _ROOM)
        self.places: dict[tuple[int, DType], tuple[View, Any]] = {}

    def place(self, number: int, dtype: DType) -> tuple[View, Any]:
        """One of the three, as a view and its twin. The memory must have been claimed."""
        view = View(self.allocation, number * _ROOM, (_ROOM // 16,), (dtype.itemsize,), dtype)
        found = self.places[number, dtype] = view, host_twin(view)
        return found


# A call takes its scratch area from here, and one that is interrupted does not give it back.
_idle: defaultdict[cl.Device, list[_Scratch]] = defaultdict(list)


@functools.lru_cache(1024)
def _plan(form: Form, dtypes: tuple[DType | None, ...], size: int) -> tuple[Any, Any]:
    marks = [None if dtype is None else (dtype.itemsize,) for dtype in dtypes]
    return plan_elementwise(
        (form.operation, *marks), ((form.dtype.itemsize,),), (size,), form.dtype, form.device
    )


def round_trip(ufunc: np.ufunc, *operands: Any) -> CLArray | None:
    """A ufunc of numbers and of tiny arrays of one shape, if the host has those and need not wait long."""
    device = shape = None
    given: list[Any] = []
    entry: list[Any] = [ufunc]
    for operand in operands:
        if type(operand) is CLArray:
            device = device or operand._device
            if operand._device is not device or operand.size > tuning.ROUND_TRIP_UP_TO:
                return None
            if "shared_memory" not in device.features or (operand := readable(operand)) is None:
                return None
        elif type(operand) not in NUMBERS:
            return None
        if type(operand) is np.ndarray:
            if operand.shape != (shape or operand.shape) or not (
                operand.ndim == 1 or operand.flags.c_contiguous
            ):
                return None
            if (size := operand.size) < 2:
                return None
            shape = operand.shape
        given.append(operand)
        entry.append(
            stored_form(operand.dtype, device, True, False) if type(operand) is np.ndarray else type(operand)
        )
    if device is None or shape is None or is_acting():
        return None
    if ufunc is np.power and type(operands[1]) in (int, float) and operands[1] in CONSTANT_EXPONENTS:
        form = known.get((ufunc, entry[1], given[1])) or upcalls.application.power_form(entry[1], given[1])
        del given[1]
    else:
        form = known.get(key := tuple(entry)) or upcalls.application.result_form(key)
    if form is None or form.dtype not in DTYPES or not is_worth_waiting(device):
        return None
    values = _compute(form, given, shape, size)
    return None if values is None else value_array(values, device)


def _compute(form: Form, given: list[Any], shape: tuple[int, ...], size: int) -> Any:
    idle = _idle[form.device]
    try:
        scratch = idle.pop()
    except IndexError:
        scratch = _Scratch(form.device)
        if not claim(scratch.allocation, True):
            return None
    places, operands, dtypes = scratch.places, [], []
    for number, operand in enumerate(given):
        if type(operand) is np.ndarray:
            view, twin = places.get((number, operand.dtype)) or scratch.place(number, operand.dtype)
            twin[:size] = operand.ravel()
            operands.append(view)
            dtypes.append(operand.dtype)
        else:
            try:
                operands.append(form.number(operand))
            except OverflowError:
                return None
            dtypes.append(None)
    view, twin = places.get((2, form.dtype)) or scratch.place(2, form.dtype)
    launch, sizes = _plan(form, tuple(dtypes), size)
    launch((*operands, view), sizes)
    if not claim(scratch.allocation, True):
        return None
    values = twin[:size].reshape(shape).copy()
    idle.append(scratch)
    return values
