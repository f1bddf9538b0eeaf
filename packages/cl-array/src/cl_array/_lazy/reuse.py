"""Which parts of an expression are worth storing, because they will be used again.

Nobody knows whether a named value has another use ahead. So it is computed within other kernels until that
has cost what storing it would, and stored then. Costs are in bytes of memory traffic for each element.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from cl_array._base import tuning
from cl_array._lazy.graph import Node, gather


def _parts(node: Node, chosen: Container[Node], found: dict[Node, None]) -> dict[Node, None]:
    """The nodes that computing a node involves, if the chosen ones are stored."""
    for operand in node.operands:
        if type(operand) is Node and operand not in found:
            found[operand] = None
            if operand.view is None and operand not in chosen:
                _parts(operand, chosen, found)
    return found


def is_simple(node: Node, size: int) -> bool:
    """Whether a pending node is made of temporaries of a size alone, so that no part is worth storing."""
    for operand in node.operands:
        if type(operand) is Node and operand.view is None:
            is_temporary = operand.size == size and len(operand.consumers) <= 1 and operand.owner() is None
            if not (is_temporary and is_simple(operand, size)):
                return False
    return True


def worth_storing(roots: Sequence[Node], size: int, kept: bool) -> list[Node]:
    """The pending nodes to store when a kernel of `size` elements computes some roots, operands first.

    `kept` says that this kernel stores the roots themselves.
    """
    nodes = gather(roots, {})
    chosen: dict[Node, None] = {}
    for node in nodes:
        if node.view is not None or (kept and node in roots):
            continue
        shared = False
        for reference in node.consumers:
            if (consumer := reference()) is not None and consumer.view is None and consumer not in nodes:
                shared = True
                break
        wanted = shared or node.owner() is not None
        if not wanted and node.size == size:
            continue

        assert node.operation is not None
        arithmetic, growing = node.operation.cost, False
        # Shifted views of one array are read from the cache.
        read: dict[Node, int] = {}
        for part in _parts(node, chosen, {}):
            if part.view is None and part not in chosen:
                assert part.operation is not None
                arithmetic += part.operation.cost
                growing |= part.debt > 0 and part.owner() is None
            else:
                read[part.root or part] = part.dtype.itemsize * part.size
        traffic = sum(read.values()) / node.size

        if arithmetic > tuning.FREE_ARITHMETIC and arithmetic * (size - node.size) > tuning.LAUNCH_COST:
            chosen[node] = None
        elif wanted and growing:
            # A loop is adding to an expression that it has used before; each round would be a new kernel.
            chosen[node] = None
        elif wanted and node.size == 1 and arithmetic <= tuning.FREE_ARITHMETIC:
            node.debt = 1.0
        elif wanted:
            itemsize = node.dtype.itemsize
            debt = node.debt + max(arithmetic + traffic - itemsize, 0.125)
            # A root always has an owner, though that may just be the argument of the present call.
            if debt > 2 * itemsize and (shared or node.debt or node not in roots):
                chosen[node] = None
            else:
                node.debt = debt
    return list(chosen)
