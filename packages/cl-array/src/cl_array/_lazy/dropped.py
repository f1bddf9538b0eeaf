"""Finding pending results that would free memory if they were materialised.

After `b = a > 0; del a`, the pending `b` keeps all of `a` allocated. Such a case arises only when an array is
dropped, so only the consumers of dropped arrays are examined.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Sequence
from types import SimpleNamespace

from cl_array._base.tuning import LARGE
from cl_array._lazy.graph import Node, gather, nearest_owned, still_pending
from cl_core.extend import Allocation

_Nodes = Sequence[weakref.ref[Node]]


class _DropNotice(weakref.ref[object]):
    """A weak reference to an array, which adds itself to `candidates` when the array is freed."""

    consumers: _Nodes = ()


candidates: deque[_DropNotice | SimpleNamespace] = deque()


def follow(node: Node) -> None:
    """Arrange for a node's consumers to be examined once no array refers to the node."""
    # Only large allocations empty the list, so prune it here too, or it could grow without limit.
    for _ in range(min(len(candidates), 2)):
        oldest = candidates.popleft()
        if any((consumer := reference()) and consumer.view is None for reference in oldest.consumers):
            candidates.append(oldest)
    owner = node.owner()
    if owner is None:
        candidates.append(SimpleNamespace(consumers=node.consumers))
    elif node.drop_notice is None:
        node.drop_notice = _DropNotice(owner, candidates.append)
        node.drop_notice.consumers = node.consumers


def _held_bytes(node: Node) -> int:
    """The size of the large allocations that a pending node reads and that no array refers to."""
    held: set[Allocation] = set()
    parts, seen = [node], {node}
    for part in parts:
        for operand in part.operands:
            if type(operand) is Node and operand not in seen and operand.owner() is None:
                seen.add(operand)
                if operand.view is None:
                    parts.append(operand)
                elif operand.view.allocation.nbytes >= LARGE:
                    held.add(operand.view.allocation)
    return sum(allocation.nbytes for allocation in held)


def take_wasteful(spared: Sequence[Node]) -> list[Node]:
    """The candidates worth materialising, except those that `spared` depends on. Hold the graph's lock."""
    references = [each for _ in range(len(candidates)) for each in candidates.popleft().consumers]
    inside = gather(spared, {})
    wasteful = []
    for node in nearest_owned(still_pending(references)):
        if node in inside:
            candidates.append(SimpleNamespace(consumers=[weakref.ref(node)]))
        elif (held := _held_bytes(node)) > node.size * node.dtype.itemsize:
            wasteful.append(node)
        elif held:
            follow(node)
    return wasteful
