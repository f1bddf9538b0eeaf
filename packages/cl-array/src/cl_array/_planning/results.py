"""The memory order that NumPy would give the results of an expression."""

from __future__ import annotations

import functools
from typing import Any

from cl_array._base.layout import Ints, Layout, broadcast, dense_strides
from cl_array._base.order import Order, iteration_order, order_of_copy, strides_descend, strides_in
from cl_array._planning.expression import DECLARED, Outline, parse_outline


@functools.lru_cache(4096)
def _sizes_if_in_c_order(outline: Outline, rank: int) -> Ints | None:
    """The item size of each result, if all are in C order whatever the shape."""
    steps, results, inputs = parse_outline(outline, (2,) * rank)
    if any(type(mark) is tuple and DECLARED in mark for mark in outline):
        return None
    is_plain = all(steps[result] for result in results)
    if not (is_plain and all(layout is None or strides_descend(*layout) for layout in inputs)):
        return None
    return tuple([steps[result][0].dtype.itemsize for result in results])


@functools.lru_cache(4096)
def result_strides(outline: Outline, shape: Ints) -> tuple[Ints, ...]:
    """The strides that NumPy would give each result of some shape, computing one step at a time."""
    if (itemsizes := _sizes_if_in_c_order(outline, len(shape))) is not None:
        return tuple([dense_strides(shape, itemsize) for itemsize in itemsizes])
    declared: dict[int, Layout] = {}
    steps, results, inputs = parse_outline(outline, shape, declared)
    remaining = iter(inputs)
    layouts: list[Any] = []
    is_c_order: list[bool] = []
    for number, step in enumerate(steps):
        if step is None or number in declared:
            given = next(remaining) if step is None else None
            layouts.append(layout := declared.get(number, given))
            is_c_order.append(layout is None or strides_descend(*layout))
            continue
        operation, operands = step
        arrays = [layouts[operand] for operand in operands if layouts[operand] is not None]
        own: Any = functools.reduce(broadcast, [extents for extents, _ in arrays], ())  # type: ignore[arg-type]
        is_c_order.append(all(is_c_order[operand] for operand in operands))
        if is_c_order[-1]:
            order = None
        elif operation.converts is not None:
            order = order_of_copy(own, arrays[0][1], operation.converts.itemsize)
        else:
            order = iteration_order(*dict.fromkeys(arrays))
        layouts.append((own, strides_in(order, own, operation.dtype.itemsize)))
    return tuple(layouts[result][1] for result in results)


def result_order(outline: Outline, shape: Ints) -> Order:
    """The memory order of an expression's one result, in which NumPy would visit its elements."""
    if len(shape) < 2 or 0 in shape:
        return None
    (strides,) = result_strides(outline, shape)
    return None if strides_descend(shape, strides) else iteration_order((shape, strides))
