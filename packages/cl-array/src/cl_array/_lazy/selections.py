"""Computing on `x[mask]` where its elements lie in `x`, so that it is neither packed nor unpacked."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_array._base import tuning
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, gather
from cl_array._lazy.indexings import Packing
from cl_array._lazy.overwrite import become_copy, hand_over, overwrite, redefine
from cl_array._lazy.tracing import trace
from cl_array._planning.expression import choice
from cl_core.extend import overlap


def _spread(node: Node, found: dict[Node, Node], selections: list[Node]) -> Node | None:
    """The same expression on the arrays that its selections come from. Watches do not cover it."""
    if node.size == 1 or node in found:
        return found.get(node, node)
    if type(node.indexing) is Packing:
        selections.append(node)
        found[node] = node.operands[0]
        return found[node] if node.operands[1] is selections[0].operands[1] else None
    if node.operation is None or node.operation.is_opaque or node.indexing is not None:
        return None
    operands = []
    for operand in node.operands:
        if type(operand) is Node and (operand := _spread(operand, found, selections)) is None:
            return None
        operands.append(operand)
    mask = selections[0].operands[1]
    found[node] = Node(mask.shape, mask.size, node.device, node.operation, tuple(operands))
    found[node].weight = node.weight
    return found[node]


def _in_place(node: Node, others: Any, mask: Node | None = None) -> tuple[Node, Node] | None:
    """A node with the elements of an expression of selections by one mask, and `others` in between.

    It comes with one of the selections. Hold the graph's lock until it is computed.
    """
    found: dict[Node, Node] = {}
    selections: list[Any] = []
    if len(node.shape) != 1 or node.size < 2 or (spread := _spread(node, found, selections)) is None:
        return None
    own = selections[0].operands[1]
    if (mask or own) is not own or any(
        each.indexing.uses >= tuning.MOST_UNPACKED_USES for each in selections
    ):
        return None
    arithmetic = sum(part.operation.cost for part in found if part.operation is not None)
    packings = len(selections) + (mask is not None)
    if arithmetic * (own.size - node.size) > packings * (
        tuning.PACK_COST * own.size + tuning.launch_cost(node.device)
    ):
        return None
    for each in selections:
        each.indexing.uses += 1
    whole = Node(own.shape, own.size, node.device, choice(node.dtype), (own, spread, others))
    return whole, selections[0]


def among_neutrals(node: Node, neutral: Any) -> Node | None:
    """A node to reduce in place of an expression of selections. Hold the graph's lock until that is done."""
    found = _in_place(node, neutral)
    return None if found is None else found[0]


def condition_of(mask: Node, values: Node) -> Any:
    """A key for how a pending mask follows from one stored node, or None if it depends on anything else."""
    with schedule.lock:
        if mask.view is not None:
            return None
        outline, operands, _, read, moved, _ = trace(mask, packs=False)
    numbers = [each for each in operands if each is not values.view]
    if read != (values,) or moved or not all(isinstance(each, np.generic) for each in numbers):
        return None
    return outline, [each.tobytes() for each in numbers]


def _stored_equal(mask: Node, value: Node) -> Node:
    """The mask, or else an equal one that a value has selected by, as in `x[x > 0] = f(x[x > 0])`.

    While a selection is pending, neither its array nor its mask has been written. Hold the graph's lock.
    """
    if mask.view is None:
        for part in gather((value,), {}):
            condition = part.indexing.condition if type(part.indexing) is Packing else None
            if condition is not None and condition == condition_of(mask, part.operands[0]):
                become_copy(mask, part.operands[1])  # Or else the write would have to compute it first.
                return part.operands[1]  # type: ignore[no-any-return]
    return mask


def write_in_place(target: Node, mask: Node, value: Node) -> bool:
    """Do `target[mask] = value` in one kernel, if the value is an expression of selections by that mask.

    The target is stored, and has the mask's shape and the value's dtype.
    """
    assert target.view is not None
    allocation = target.view.allocation
    with schedule.lock:
        mask = _stored_equal(mask, value)
        if mask.view is None or mask.view.allocation is allocation or overlap(mask.view, target.view):
            return False
        if (found := _in_place(value, target, mask)) is None:
            return False
        whole, selection = found
        operation, (_, _, ends), indexing = selection.operation, selection.operands, selection.indexing
        assert type(indexing) is Packing

        def become_selection(value: Node, target: Node) -> None:
            assert operation is not None
            redefine(value, operation, (target, mask, ends), Packing(indexing.pack))

        if any(part.view is not None and part.view.allocation is allocation for part in gather((value,), {})):
            hand_over(target, value, lambda: overwrite(target, whole), become_selection)
        else:
            overwrite(target, whole)
    return True
