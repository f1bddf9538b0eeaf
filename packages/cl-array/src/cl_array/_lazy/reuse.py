"""Choosing the parts of an expression to materialise because they may be used again.

If you keep `b = a * 2` and use it several times, it is recomputed at first. Once that has cost as much as
writing it to memory, it is materialised. Costs are in bytes of memory traffic for each element.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

from cl_array._base import tuning
from cl_array._lazy.graph import Node, gather
from cl_array._lazy.indexings import Window

_LEAST_COST = 0.125


def _parts(node: Node, chosen: Container[Node], found: dict[Node, None]) -> dict[Node, None]:
    """The nodes that computing a node would involve once the `chosen` ones are materialised."""
    for operand in node.operands:
        if type(operand) is Node and operand not in found:
            found[operand] = None
            if operand.view is None and operand not in chosen:
                _parts(operand, chosen, found)
    return found


def is_simple(parts: Iterable[Node], roots: Container[Node], size: int) -> bool:
    """Whether all pending parts but some roots are single-use temporaries, and cheap if they are broadcast.

    `parts` are the nodes of a trace, for a kernel that computes `size` elements.
    """
    repeated = 0.0
    for part in parts:
        if part.view is None:
            if type(part.indexing) is Window or len(part.consumers) > 1 or part.recompute_cost:
                return False
            if part.owner() is not None and part not in roots:
                return False
            if part.size != size:
                repeated += part.operation.cost  # type: ignore[union-attr]
    return repeated <= tuning.FREE_ARITHMETIC


def is_first_use(parts: Iterable[Node], root: Node, size: int) -> bool:
    """Whether nothing is worth materialising for a kernel that reads a pending root. The use is counted."""
    # The operands of a node that is not in the graph, as in `a += b * c`, are what the caller was given.
    given = (root,) if root.weight else [each for each in root.operands if type(each) is Node]
    for node in given:
        if node.view is None and node.consumers:
            return False
    if not is_simple(parts, given, size):
        return False
    # Most expressions are used once, so the cost of this use is left until there is another.
    for node in given:
        if node.view is None and node.owner() is not None:
            node.recompute_cost, node.uncharged = _LEAST_COST, 1
    return True


def worth_materialising(roots: Sequence[Node], size: int, kept: bool) -> list[Node]:
    """The pending nodes to materialise, operands first, for a kernel that computes `size` elements of roots.

    `kept` says that the kernel writes the roots themselves to their own memory.
    """
    root = roots[0]
    nodes = gather(roots, {})
    chosen: dict[Node, None] = {}
    viewed = [node.operands[0] for node in nodes if type(node.indexing) is Window]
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
        # A view keeps its base alive, so the base of a root may have an owner only for the current call.
        if wanted and node in viewed and (shared or node.recompute_cost or type(root.indexing) is not Window):
            chosen[node] = None
            continue

        assert node.operation is not None
        arithmetic, growing = node.operation.cost, False
        # Shifted views of one array are read from the cache.
        read: dict[Node, int] = {}
        for part in _parts(node, chosen, {}):
            if part.view is None and part not in chosen:
                assert part.operation is not None
                arithmetic += part.operation.cost
                growing |= part.recompute_cost > 0 and part.owner() is None
            else:
                read[part.root or part] = part.dtype.itemsize * part.size
        traffic = sum(read.values()) / node.size

        if arithmetic > tuning.FREE_ARITHMETIC and arithmetic * (size - node.size) > tuning.LAUNCH_COST:
            chosen[node] = None
        elif wanted and growing:
            # A loop keeps extending an expression that it also uses. Each iteration would compile anew.
            chosen[node] = None
        elif wanted and node.size == 1 and arithmetic <= tuning.FREE_ARITHMETIC:
            node.recompute_cost = 1.0
        elif wanted:
            itemsize = node.dtype.itemsize
            recompute_cost = node.recompute_cost + (1 + node.uncharged) * max(
                arithmetic + traffic - itemsize, _LEAST_COST
            )
            node.uncharged = 0
            # A root always has an owner, but that may only be a temporary passed to the current call.
            if recompute_cost > 2 * itemsize and (shared or node.recompute_cost or node not in roots):
                chosen[node] = None
            else:
                node.recompute_cost = recompute_cost
    return list(chosen)
