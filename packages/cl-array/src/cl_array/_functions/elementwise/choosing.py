"""Choosing between values by a mask."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array import direct
from cl_array._array.arguments import ArrayLike
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array, asarray
from cl_array._array.pending import pending_array
from cl_array._array.views import broadcast_shapes
from cl_array._base import exact
from cl_array._base.dtypes import BOOL, NUMBER_DTYPES, DType, check_computable, fitted
from cl_array._base.language import require_compiler
from cl_array._functions.elementwise.application import OperandType, array_kinds, casts, classify, combine
from cl_array._lazy.graph import Node
from cl_array._planning.expression import Operation


def _common_dtype(kinds: Sequence[OperandType], device: cl.Device) -> DType:
    examples = [kind() if isinstance(kind, type) else kind for kind in kinds]
    return NUMBER_DTYPES[fitted(np.result_type(*examples), device)]


@functools.cache
def _selection(
    kinds: tuple[OperandType, ...], arrays: tuple[DType | None, ...], device: cl.Device
) -> Operation:
    require_compiler()
    if any(isinstance(kind, np.dtype) and kind not in NUMBER_DTYPES for kind in kinds):
        raise TypeError("where takes numbers, not records; select a field")
    check_computable(arrays, device)
    dtype = _common_dtype(kinds[1:], device)
    return Operation(np.where, casts(arrays, (BOOL, dtype, dtype)), dtype, 0.25)


def where(condition: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, /) -> Any:
    """`x1` where a condition holds and `x2` elsewhere. With the condition alone, its `nonzero`."""
    if x1 is None or x2 is None:
        if x1 is not x2:
            raise ValueError("either both or neither of x and y should be given")
        return as_array(condition).nonzero()
    if (chosen := direct.apply(exact.where, condition, x1, x2)) is not None:
        return chosen
    result = pending_array(choice_node(condition, x1, x2))
    result._is_scalar = False
    return result


def choice_node(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike) -> Node:
    """The node for `where`. Pass it at once to `pending_array` or `assign_node`."""
    values, kinds, device = classify((condition, x1, x2))
    arrays = array_kinds(values)
    operation = _selection(kinds, arrays, device)
    for number, dtype in enumerate((BOOL, operation.dtype, operation.dtype)):
        if arrays[number] is None:
            values[number] = dtype.type(values[number])
    return combine(operation, values, device)


def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> CLArray:
    """For each element, the choice of the first condition that holds."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs as many choices as conditions, and at least one")
    # The dtype is that of all choices together: two Python floats must not make a float64 between them.
    arrays = [each for each in condlist if isinstance(each, CLArray)]
    _, kinds, device = classify((*choicelist, default, *arrays))
    dtype = _common_dtype(kinds[: len(choicelist) + 1], device)
    result: CLArray = dtype.type(default) if np.isscalar(default) else asarray(default, dtype, device=device)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(condition, choice, result)
    return result


def masked(x: CLArray, condition: ArrayLike, fill: Any) -> CLArray:
    """An array with a value in place of the elements that a `where` argument leaves out."""
    mask = asarray(condition, device=None if isinstance(condition, CLArray) else x.device)
    if mask.dtype != BOOL:
        raise TypeError(f"`where` must be boolean, not {mask.dtype}")
    if broadcast_shapes(mask.shape, x.shape) != x.shape:
        raise ValueError(f"`where` of shape {mask.shape} does not broadcast to shape {x.shape}")
    result: CLArray = where(mask, x, fill)
    return result
