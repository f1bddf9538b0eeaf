"""The memory order that NumPy would give the results of an expression."""

from __future__ import annotations

import functools
from typing import Any

from cl_array._base.layout import Ints, Layout, broadcast
from cl_array._base.order import Order, iteration_order, order_of_copy, strides_descend, strides_in
from cl_array._planning.expression import Outline, parse_outline
from cl_array._planning.shapes import class_of


@functools.lru_cache(4096)
def _orders(outline: Outline, shape: Ints) -> tuple[tuple[Order, int], ...]:
    """The memory order and item size of each result of a class, computed one step at a time."""
    declared: dict[int, Layout] = {}
    steps, results, inputs = parse_outline(outline, shape, declared)
    remaining = iter(inputs)
    layouts: list[Any] = []
    orders: list[Order] = []
    is_c_order: list[bool] = []
    for number, step in enumerate(steps):
        order = None
        if step is None or number in declared:
            given = next(remaining) if step is None else None
            layouts.append(layout := declared.get(number, given))
            is_c_order.append(layout is None or strides_descend(*layout))
            orders.append(None if layout is None or is_c_order[-1] else iteration_order(layout))
            continue
        operation, operands = step
        arrays = [layouts[operand] for operand in operands if layouts[operand] is not None]
        own: Any = functools.reduce(broadcast, [extents for extents, _ in arrays], ())  # type: ignore[arg-type]
        is_c_order.append(all(is_c_order[operand] for operand in operands))
        if not is_c_order[-1] and operation.converts is not None:
            order = order_of_copy(own, arrays[0][1], operation.converts.itemsize)
        elif not is_c_order[-1]:
            order = iteration_order(*dict.fromkeys(arrays))
        orders.append(order)
        layouts.append((own, strides_in(order, own, operation.dtype.itemsize)))
    return tuple(
        (orders[result], steps[result][0].dtype.itemsize if steps[result] else 0) for result in results
    )


@functools.lru_cache(4096)
def result_strides(outline: Outline, shape: Ints, skipped: int = 0) -> tuple[Ints, ...]:
    """The strides that NumPy would give each pending result of some shape, after the first `skipped`."""
    outline, largest, _ = class_of(outline, shape)
    return tuple(
        [strides_in(order, shape, itemsize) for order, itemsize in _orders(outline, largest)[skipped:]]
    )


def result_order(outline: Outline, largest: Ints) -> Order:
    """The order in which NumPy would visit the elements of the one result of a class."""
    if len(largest) < 2 or 0 in largest:
        return None
    strides = strides_in(_orders(outline, largest)[0][0], largest, 1)
    return None if strides_descend(largest, strides) else iteration_order((largest, strides))
