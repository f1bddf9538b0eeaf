"""Finding the pending values that keep more memory alive than they would take if they were stored.

That can only become true when an array is dropped, so only the consumers of dropped arrays are examined.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from cl_array._base.tuning import LARGE
from cl_array._lazy.graph import Node, gather, nearest_owned
from cl_core.extend import Allocation

_Nodes = Sequence[weakref.ref[Node]]


class _Alarm(weakref.ref[object]):
    """Joins `suspects` when an array is dropped."""

    consumers: _Nodes = ()


class _Suspect(NamedTuple):
    consumers: _Nodes


suspects: deque[_Alarm | _Suspect] = deque()


def follow(node: Node) -> None:
    """Have the consumers of a node examined once no array has its value."""
    # A program that allocates nothing large never examines the list, which must not grow for ever.
    for _ in range(min(len(suspects), 2)):
        oldest = suspects.popleft()
        if any((consumer := reference()) and consumer.view is None for reference in oldest.consumers):
            suspects.append(oldest)
    owner = node.owner()
    if owner is None:
        suspects.append(_Suspect(node.consumers))
    elif node.alarm is None:
        node.alarm = _Alarm(owner, suspects.append)
        node.alarm.consumers = node.consumers


def _held_bytes(node: Node) -> int:
    """The large allocations that a pending node reads through values that no array has."""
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


def take_hoarders(spared: Sequence[Node]) -> list[Node]:
    """The values worth storing now, apart from those that the `spared` are made of. Call under the lock."""
    references = [each for _ in range(len(suspects)) for each in suspects.popleft().consumers]
    inside = gather(spared, {})
    hoarders = []
    for node in nearest_owned(references):
        if node in inside:
            suspects.append(_Suspect([weakref.ref(node)]))
        elif (held := _held_bytes(node)) > node.size * node.dtype.itemsize:
            hoarders.append(node)
        elif held:
            follow(node)
    return hoarders
