"""Pending rolls, pads and joins, which an expression reads from their sources without a copy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from cl_array._array.clarray import CLArray
from cl_array._array.pending import pending_array
from cl_array._base import tuning
from cl_array._base.dtypes import NUMBER_DTYPES, fitted
from cl_array._base.language import HAS_COMPILER
from cl_array._base.layout import Ints, restrided
from cl_array._base.order import Order, strides_in
from cl_array._lazy.graph import Node, indexed
from cl_array._lazy.indexings import Placement
from cl_array._planning.expression import Operation


def can_place(sources: Sequence[CLArray], shape: Ints, order: Order) -> bool:
    """Whether a result of some shape and memory order that is made of some arrays should stay pending."""
    dtype, device, size = sources[0].dtype, sources[0]._device, math.prod(shape)
    if not (HAS_COMPILER and 0 < len(shape) <= tuning.FUSED_RANK and len(sources) <= tuning.FUSED_PARTS):
        return False
    if dtype not in NUMBER_DTYPES or fitted(dtype, device) != dtype:
        return False
    # A kernel that counts along each axis cannot merge short rows into long ones, as a copy does.
    has_short_rows = shape[order[-1] if order else -1] < tuning.SHORT_LINE and size >= tuning.COPY_KERNEL_FROM
    if has_short_rows or size * dtype.itemsize > device.max_allocation_size:
        return False
    for source in sources:
        if not source.size or (view := source.__cl_view__()).dtype != dtype or view.allocation.access == "w":
            return False
    return True


def by_order(values: Sequence[Any], order: Order) -> tuple[Any, ...]:
    """A value for each axis, from the axis with the longest stride to that with the shortest."""
    return tuple(values) if order is None else tuple([values[axis] for axis in order])


def placed(
    operation: Operation, operands: Sequence[Any], shape: Ints, order: Order, starts: Sequence[int]
) -> CLArray:
    """The pending result of one of the `placements`, whose positions have `starts` at its first element.

    The operation sees the arrays among its operands with their axes `by_order`.
    """
    nodes = [_transposed(each, order) if type(each) is CLArray else each for each in operands]
    placement = Placement(by_order(range(len(shape)), order), by_order(starts, order))
    strides = strides_in(order, shape, operation.dtype.itemsize)
    return pending_array(indexed(shape, strides, operation, tuple(nodes), placement))


def _transposed(array: CLArray, order: Order) -> Node:
    view = array.__cl_view__()
    if order is None:
        return array._node
    return array._alias_node(restrided(view, by_order(view.shape, order), by_order(view.strides, order)))
