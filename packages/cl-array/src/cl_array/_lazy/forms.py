"""Structural keys. Nodes that were built by the same operations, from the same dtypes, share one `Form`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._base import tuning
from cl_array._planning.expression import Operation, identity
from cl_core.extend import parameter_limit

_MOST_FORMS = 1 << 15

known: dict[tuple[Any, ...], Any] = {}
"""The form that an operation, or a ufunc, gives. Its operands follow it in the key; see `form_of`."""


class Form:
    """An expression's operations and dtypes, without its shapes or data.

    A node's form does not change when one of its operands is materialised, and does not say which operands
    are the same node. So it only proposes `tracers`, each of which tests the graph.
    """

    __slots__ = (
        "depth",
        "device",
        "dtype",
        "heaviest",
        "is_in_c_order",
        "is_write_only",
        "largest",
        "number",
        "operation",
        "stored",
        "tracers",
        "weight",
    )

    def __init__(self, dtype: np.dtype[Any], device: cl.Device, operation: Operation | None = None) -> None:
        self.dtype, self.device = dtype, device
        self.operation: Any = operation
        self.stored: Form = self
        self.largest = device.max_allocation_size // 16  # So many elements can be allocated in any dtype.
        self.depth = 0
        self.weight = 1  # That of the last step and of its numbers.
        self.number: Any = None  # The type of the last step's number, if it has one.
        self.heaviest = tuning.MAX_WEIGHT  # A node that weighs more is split.
        self.is_write_only = False
        self.is_in_c_order = False  # If so, the strides descend. If not, they may.
        self.tracers: tuple[Any, ...] = ()


@functools.cache
def stored_form(dtype: np.dtype[Any], device: cl.Device, is_in_c_order: bool, is_write_only: bool) -> Form:
    """The form of stored nodes."""
    form = Form(dtype, device)
    form.is_in_c_order, form.is_write_only = is_in_c_order, is_write_only
    return form


@functools.cache
def parameter_words(device: cl.Device) -> int:
    """How many 4-byte words of parameters a kernel may have."""
    return max(min(device.max_parameter_size // 4, 2 * parameter_limit(device)), 256)


def remember(key: tuple[Any, ...], form: Any) -> Any:
    """Add an entry to `known`, and return it. Forgetting the others costs only time."""
    if len(known) >= _MOST_FORMS:
        known.clear()
    known[key] = form
    return form


def _weight_of(operation: Operation) -> int:
    """About a twelfth of a step's instructions, so that no kernel is too long for a driver."""
    if operation.cost > tuning.FUNCTION_COST or operation.function is np.power:
        return 48
    if operation.cost == tuning.FUNCTION_COST:
        return 10
    return 5 if operation.cost >= 1 or operation.dtype == np.float16 else 1


def form_of(key: tuple[Any, ...], device: cl.Device) -> Form:
    """The form for a key: an operation, and then for each operand its form, or its type if it is no node.

    For a node with an indexing, the key ends with whether its strides descend.
    """
    form: Form | None = known.get(key)
    if form is not None:
        return form
    operation, *operands = key
    form = Form(operation.dtype, device, operation)
    form.weight, form.is_in_c_order = _weight_of(operation), True
    for operand in operands:
        if type(operand) is bool:
            form.is_in_c_order = operand
        elif type(operand) is not Form:
            form.number = operand
            form.weight += 4 if issubclass(operand, complex) else 2
        elif operand.is_write_only and operation.function is not identity:
            raise ValueError("an array that was made with access='w' cannot be computed on")
        else:
            form.depth = max(form.depth, operand.depth + 1)
            form.is_in_c_order &= operand.is_in_c_order
    form.stored = stored_form(form.dtype, device, form.is_in_c_order, False)
    # What a loop keeps extending is deep, and a longer kernel for that would only take longer to compile.
    if form.depth <= tuning.FORMULA_DEPTH:
        form.heaviest = min(tuning.FORMULA_WEIGHT, parameter_words(device))
    remember(key, form)
    return form
