"""The expression graph: what each array is, stored or still to be computed."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._planning.operations import Operation, conversion, identity
from cl_core.extend import View


class Node:
    """The value of an array: a `view` of memory, or, while that is None, an operation on operands.

    An operand is a node or a NumPy scalar. All other links are weak, so a graph dies with its last array.
    """

    __slots__ = (
        "__weakref__",
        "alarm",
        "arranged",
        "consumers",
        "debt",
        "device",
        "dtype",
        "operands",
        "operation",
        "owner",
        "root",
        "shape",
        "size",
        "view",
        "watch",
        "weight",
    )

    def __init__(
        self,
        shape: tuple[int, ...],
        size: int,
        dtype: np.dtype[Any],
        device: cl.Device,
        view: View | None,
        operation: Operation | None = None,
        operands: tuple[Any, ...] = (),
    ) -> None:
        self.shape = shape
        self.size = size
        self.dtype = dtype
        self.device = device
        self.view = view
        self.operation = operation
        self.operands = operands
        # An upper bound on the steps, and the 4-byte words of kernel parameters, that this value takes.
        self.weight = 4 + 2 * len(shape)
        # The array that has this value; for a view of memory, the array that the memory was made for.
        self.owner: Callable[[], object] = nobody
        # The pending nodes that have this one as an operand, among others that are stored or gone by now.
        self.consumers: list[weakref.ref[Node]] = []
        self.watch: Any = None
        self.alarm: Any = None
        # For a view of another array, that one's node, with which it shares its consumers and watch.
        self.root: Node | None = None
        # The view with the axes that a kernel last wanted, kept since the compiler remembers views.
        self.arranged: View | None = None
        # What computing this value within other kernels has cost, beyond what reading it would have.
        self.debt = 0.0


def nobody() -> None:
    """The owner of a value that no array has."""


def stored(view: View) -> Node:
    """The node for a view of memory."""
    return Node(view.shape, math.prod(view.shape), view.dtype, view.allocation.device, view)


def converted(node: Node, dtype: np.dtype[Any]) -> Node:
    """A node in another dtype, for use at once: nothing watches its operand."""
    if node.dtype == dtype:
        return node
    return Node(node.shape, node.size, dtype, node.device, None, conversion(node.dtype, dtype), (node,))


def copied(node: Node) -> Node | None:
    """The stored node whose elements a node has: itself, or the one it is a late copy of."""
    while node.operation is not None and node.operation.function is identity:
        node = node.operands[0]
    return None if node.view is None else node


def gather(roots: Iterable[Any], found: dict[Node, None]) -> dict[Node, None]:
    """Add to `found` every node that some operands are made of, each after its own operands."""
    for node in roots:
        if type(node) is Node and node not in found:
            if node.view is None:
                gather(node.operands, found)
            found[node] = None
    return found


def number_weight(number: Any) -> int:
    """The weight of an operand that is not a node."""
    return 4 if isinstance(number, complex) else 2


def weigh(nodes: Iterable[Node]) -> int:
    """The weight of some distinct nodes together."""
    total = 0
    for node in nodes:
        if node.view is None:
            total += 1 + sum([number_weight(each) for each in node.operands if type(each) is not Node])
        else:
            total += node.weight
    return total


def still_pending(references: Iterable[weakref.ref[Node]]) -> list[Node]:
    """The nodes that are alive and not stored yet."""
    return [node for reference in references if (node := reference()) is not None and node.view is None]


def nearest_owned(references: Iterable[weakref.ref[Node]]) -> list[Node]:
    """The nearest pending nodes that a live array refers to: among some nodes, or among their consumers."""
    queue = still_pending(references)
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


def remember(references: list[weakref.ref[Node]], reference: weakref.ref[Node]) -> None:
    """Add a pending node to a list, which stays within a small multiple of those that are still pending."""
    if references:
        last = references[-1]()
        if last is None or last.view is not None:
            references[-1] = reference
            return
        count = len(references)
        if count >= 16 and not count & (count - 1):
            alive = still_pending(references)
            if 2 * len(alive) <= count:
                references[:] = map(weakref.ref, alive)
    references.append(reference)
