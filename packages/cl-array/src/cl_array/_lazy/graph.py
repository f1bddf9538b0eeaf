"""The nodes of the expression graph, and walks over it."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._base.layout import Ints
from cl_array._lazy.indexings import Packing, Placement, Window
from cl_array._planning.expression import Operation, conversion, identity
from cl_core.extend import View


def nobody() -> None:
    """The `owner` of a node that no array refers to."""


@dataclass(slots=True, weakref_slot=True, eq=False, repr=False)
class Node:
    """The value of an array. It is stored if it has a `view`, and else pending: an operation on operands.

    An operand is a node or a NumPy scalar. Links to consumers and owners are weak, so a graph is freed with
    its last array.
    """

    shape: tuple[int, ...]
    size: int
    dtype: np.dtype[Any]
    device: cl.Device
    view: View | None
    operation: Operation | None = None
    operands: tuple[Any, ...] = ()
    # An upper bound on this value's steps plus the 4-byte words of kernel parameters that it needs.
    weight: int = 0
    # Gives the array that has this value, or None. For a view, that is the array that it is a view of.
    owner: Callable[[], object] = nobody
    # The pending nodes that have this one as an operand. Entries that are since stored or freed are skipped.
    consumers: list[weakref.ref[Node]] = field(default_factory=list)
    watch: Any = None  # The `schedule.Watch` that materialises the consumers before this memory is written.
    root: Node | None = None  # For a view, the base array's node, whose consumers and watch it shares.
    drop_notice: Any = None  # Tells `dropped` when the owner is freed.
    recompute_cost: float = 0.0  # What `reuse` has charged for recomputing this value in other kernels.
    uncharged: int = 0  # The uses whose cost `reuse` has not worked out yet.
    indexing: Window | Placement | Packing | None = None  # None if the operation is element-wise.
    strides: Ints = ()  # For a pending node with an indexing, those that NumPy would give it.
    tally: Any = None  # For a stored mask, what `compaction` has counted; for indices, what `rows` has found.


def stored(view: View) -> Node:
    """A stored node for a view."""
    shape, device = view.shape, view.allocation.device
    return Node(shape, math.prod(shape), view.dtype, device, view, None, (), 4 + 2 * len(shape))


def alias(node: Node, view: View, size: int) -> Node:
    """A stored node for a view of `size` elements of a stored node's memory."""
    root, shape = node.root or node, view.shape
    weight = 4 + 2 * len(shape)
    return Node(
        shape,
        size,
        view.dtype,
        root.device,
        view,
        None,
        (),
        weight,
        root.owner,
        root.consumers,
        root.watch,
        root,
    )


def converted(node: Node, dtype: np.dtype[Any]) -> Node:
    """A node cast to a dtype. Compute it at once, because its operand is not watched."""
    if node.dtype == dtype:
        return node
    return Node(node.shape, node.size, dtype, node.device, None, conversion(node.dtype, dtype), (node,))


def copied(node: Node) -> Node | None:
    """The stored node that this one is, or is a pending copy of; else None."""
    while node.operation is not None and node.operation.function is identity:
        node = node.operands[0]
    return None if node.view is None else node


def gather(roots: Iterable[Any], found: dict[Node, None]) -> dict[Node, None]:
    """Add to `found` the nodes among `roots` and all that they depend on, operands first."""
    for node in roots:
        if type(node) is Node and node not in found:
            if node.view is None:
                gather(node.operands, found)
            found[node] = None
    return found


def number_weight(number: Any) -> int:
    """The weight of an operand that is not a node."""
    return 4 if isinstance(number, complex) else 2


POSITION_WEIGHT = 4

PRUNE_EVERY = 32


def weigh(nodes: Iterable[Node]) -> int:
    """The total weight of some distinct nodes."""
    total = 0
    for node in nodes:
        if node.view is None:
            total += 1 + sum([number_weight(each) for each in node.operands if type(each) is not Node])
            if type(node.indexing) is Window:  # Each window computes its operand anew.
                total += node.operands[0].weight
            elif type(node.indexing) is Placement:
                total += POSITION_WEIGHT * len(node.shape)
        else:
            total += node.weight
    return total


def still_pending(references: Iterable[weakref.ref[Node]]) -> list[Node]:
    """The nodes that are alive and not stored yet."""
    return [node for reference in references if (node := reference()) is not None and node.view is None]


def nearest_owned(queue: list[Node]) -> list[Node]:
    """The nearest nodes that a live array refers to: in a list of pending ones, or among their consumers."""
    seen = set()
    owned = []
    for node in queue:
        if node not in seen:
            seen.add(node)
            if node.owner() is None:
                queue += still_pending(node.consumers)
            else:
                owned.append(node)
    return owned


def prune(references: list[weakref.ref[Node]]) -> None:
    """Drop stale references. Call it whenever the list's length is a multiple of `PRUNE_EVERY`."""
    count = len(references)
    if not count & (count - 1):
        alive = still_pending(references)
        if 2 * len(alive) <= count:
            references[:] = map(weakref.ref, alive)


def remember(references: list[weakref.ref[Node]], reference: weakref.ref[Node]) -> None:
    """Append a reference, and prune stale ones often enough that the list stays near its live length."""
    references.append(reference)
    if not len(references) % PRUNE_EVERY:
        prune(references)
