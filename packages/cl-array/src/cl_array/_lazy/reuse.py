"""Choosing the parts of an expression to materialise because they may be used again.

If you keep `b = a * 2` and use it several times, it is recomputed at first. Once that has cost as much as
writing it to memory, it is materialised. Costs are in bytes of memory traffic for each element.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Sequence
from operator import call

from cl_array._base import tuning
from cl_array._lazy.graph import Node
from cl_array._lazy.indexings import Window
from cl_array._lazy.tracers import Trace

_LEAST_COST = 0.125
# Most expressions are used once, so the cost of a first use is left until there is another.
_UNCHARGED = 2.0**-10


def _costs(node: Node, chosen: Container[Node], enough: float) -> tuple[float, float]:
    """A node's arithmetic and traffic once the `chosen` nodes are stored, counted until they are `enough`.

    If a loop keeps extending an expression that it also uses, each iteration would compile anew. The traffic
    is then infinite.
    """
    arithmetic = traffic = 0.0
    parts, seen = [node], {node}
    for part in parts:
        arithmetic += part.operation.cost  # type: ignore[union-attr]
        for operand in part.operands:
            # Shifted views of one array are read from the cache.
            if type(operand) is Node and (whole := operand.root or operand) not in seen:
                seen.add(whole)
                if operand.view is not None or operand in chosen:
                    traffic += operand.dtype.itemsize * operand.size / node.size
                else:
                    parts.append(operand)
                    if operand.recompute_cost and operand.owner() is None:
                        traffic = math.inf
        if arithmetic + traffic > enough:
            break
    return arithmetic, traffic


def worth_materialising(
    candidates: Iterable[Node], parts: Container[Node], size: int, given: Sequence[object] = ()
) -> list[Node]:
    """Those of a trace's candidates to materialise, for a kernel that computes `size` elements.

    The `given` nodes are the arguments of the current call, so their owners may be mere temporaries.
    """
    chosen: dict[Node, None] = {}
    for node in candidates:
        is_shared = is_viewed = False
        for consumer in filter(None, map(call, node.consumers)):
            if consumer.view is None:
                if consumer not in parts:
                    is_shared = True
                    break
                if type(consumer.indexing) is Window:
                    is_viewed = True
        is_wanted = is_shared or node.owner() is not None
        if is_wanted and not (is_shared or node.recompute_cost) and id(node) in map(id, given):
            node.recompute_cost, is_wanted = _UNCHARGED, False
        if not is_wanted and node.size >= size:
            continue
        if is_wanted and is_viewed:
            chosen[node] = None
            continue

        itemsize = node.dtype.itemsize
        enough = 3 * itemsize if is_wanted and node.size > 1 else math.inf
        arithmetic, traffic = _costs(node, chosen, enough)
        if arithmetic > tuning.FREE_ARITHMETIC and arithmetic * (size - node.size) > tuning.LAUNCH_COST:
            chosen[node] = None
        elif not is_wanted:
            continue
        elif node.size == 1 and arithmetic <= tuning.FREE_ARITHMETIC and traffic < math.inf:
            node.recompute_cost = 1.0
        else:
            uses = 2 if node.recompute_cost == _UNCHARGED else 1
            recompute_cost = node.recompute_cost + uses * max(arithmetic + traffic - itemsize, _LEAST_COST)
            if recompute_cost > 2 * itemsize:
                chosen[node] = None
            else:
                node.recompute_cost = recompute_cost
    return list(chosen)


def reused_by_reader(root: Node, traced: Trace, size: int) -> Sequence[Node]:
    """`worth_materialising` for a kernel that reads a root, which it does not write to its own memory."""
    candidates = traced[5]
    if not root.weight:  # It is not in the graph. As in `a += b * c`, the caller was given its operands.
        given = root.operands
    elif root.view is not None:
        return ()
    else:
        # A view keeps its base alive.
        given = (root, *root.operands) if type(root.indexing) is Window else (root,)
        if root.consumers or root.recompute_cost or root.size < size:
            candidates[root] = 0
        else:
            root.recompute_cost = _UNCHARGED
    return worth_materialising(candidates, traced[2], size, given) if candidates else ()
