"""The nodes of the expression graph, and walks over it."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable
from operator import call
from typing import Any, NamedTuple

import numpy as np

import cl_core as cl
from cl_array._base.layout import Ints
from cl_array._base.order import strides_descend
from cl_array._lazy.forms import Form, form_of, known, stored_form
from cl_array._lazy.indexings import Packing, Placement, Window
from cl_array._planning.expression import Operation, conversion, identity
from cl_core.extend import View

POSITION_WEIGHT = 4

PRUNE_EVERY = 32

_new = object.__new__


def nobody() -> None:
    """The `owner` of a node that no array refers to."""


class _NoWatch(NamedTuple):
    spent: bool


UNWATCHED, NEEDS_NO_WATCH = _NoWatch(True), _NoWatch(False)


class Node:
    """The value of an array. It is stored if it has a `view`, and else pending: an operation on operands.

    An operand is a node or a NumPy scalar. Links to consumers and owners are weak, so a graph is freed with
    its last array. The class makes a pending node; `alias` and `recording` set the same fields without it.
    """

    __slots__ = (
        "__weakref__",
        "consumers",
        "device",
        "drop_notice",
        "dtype",
        "form",
        "indexing",
        "operands",
        "operation",
        "owner",
        "recompute_cost",
        "root",
        "shape",
        "size",
        "strides",
        "tally",
        "view",
        "watch",
        "weight",
    )

    view: View | None
    operation: Operation | None
    form: Form
    # In the graph, an upper bound on this value's steps plus the 4-byte words of parameters that it needs.
    weight: int
    # Gives the array that has this value, or None. For a view, that is the array that it is a view of.
    owner: Callable[[], object]
    # The pending nodes that have this one as an operand. Entries that are since stored or freed are skipped.
    consumers: list[weakref.ref[Node]]
    # The `schedule.Watch` that materialises the consumers before this memory is written, unless it is spent.
    watch: Any
    root: Node | None  # For a view, the base array's node, whose consumers and watch it shares.
    drop_notice: Any  # Tells `dropped` when the owner is freed.
    recompute_cost: float  # What `reuse` has charged for recomputing this value in other kernels.
    indexing: Window | Placement | Packing | None  # None if the operation is element-wise.
    strides: Ints  # Only a pending node with an indexing has these: those that NumPy would give it.
    tally: Any  # For a stored mask, what `compaction` has counted; for indices, what `bounds` has found.

    def __init__(
        self,
        shape: Ints,
        size: int,
        device: cl.Device,
        operation: Operation,
        operands: tuple[Any, ...],
        form: Form | None = None,
    ) -> None:
        self.shape, self.size, self.dtype = shape, size, operation.dtype
        self.device, self.operation, self.operands = device, operation, operands
        self.form = form or form_for(operation, operands, device)
        self.view = self.root = self.drop_notice = self.indexing = self.tally = None
        self.weight = self.recompute_cost = 0
        self.owner, self.consumers, self.watch = nobody, [], NEEDS_NO_WATCH


def form_for(operation: Operation, operands: tuple[Any, ...], device: cl.Device, *order: bool) -> Form:
    """The form of an operation on some operands, of which one at least is a node. See `form_of`."""
    key: tuple[Any, ...] = (operation,)
    for operand in operands:
        key += (operand.form if type(operand) is Node else type(operand),)
    key += order
    return known.get(key) or form_of(key, device)


def indexed(
    shape: Ints, strides: Ints, operation: Operation, operands: tuple[Any, ...], indexing: Any
) -> Node:
    """A pending node with an indexing. Its first operand is a node."""
    device = operands[0].device
    form = form_for(operation, operands, device, strides_descend(shape, strides))
    node = Node(shape, math.prod(shape), device, operation, operands, form)
    node.indexing, node.strides = indexing, strides
    if type(indexing) is Window:
        node.watch = UNWATCHED  # So that a consumer looks at the watch of the base.
    elif type(indexing) is Placement:
        node.weight = POSITION_WEIGHT * len(shape)
    return node


def stored(view: View) -> Node:
    """A stored node for a view."""
    node, allocation, shape = _new(Node), view.allocation, view.shape
    node.view, node.shape, node.size = view, shape, math.prod(shape)
    node.dtype, node.device, node.operands = view.dtype, allocation.device, ()
    is_in_c_order = len(shape) < 2 or strides_descend(shape, view.strides)
    node.form = stored_form(view.dtype, allocation.device, is_in_c_order, allocation.access == "w")
    node.operation = node.root = node.drop_notice = node.indexing = node.tally = None
    node.weight, node.recompute_cost = 4 + 2 * len(shape), 0
    node.owner, node.consumers, node.watch = nobody, [], UNWATCHED
    return node


def alias(base: Node, view: View, size: int) -> Node:
    """A stored node for a view of `size` elements of a stored node's memory."""
    node, shape = _new(Node), view.shape
    node.view, node.shape, node.size = view, shape, size
    node.dtype = dtype = view.dtype
    is_in_c_order = len(shape) < 2 or strides_descend(shape, view.strides)
    node.form = form = base.form
    if dtype is not base.dtype or is_in_c_order is not form.is_in_c_order:
        node.form = stored_form(dtype, base.device, is_in_c_order, form.is_write_only)
    node.root = root = base.root or base
    node.device, node.operands = root.device, ()
    node.operation = node.drop_notice = node.indexing = node.tally = None
    node.weight, node.recompute_cost = 4 + 2 * len(shape), 0
    node.owner, node.consumers, node.watch = root.owner, root.consumers, root.watch
    return node


def cast(node: Node, dtype: np.dtype[Any]) -> Node:
    """A pending cast or copy of a node. Compute it at once or postpone it, to have its operand watched."""
    return Node(node.shape, node.size, node.device, conversion(node.dtype, dtype), (node,))


def converted(node: Node, dtype: np.dtype[Any]) -> Node:
    """A node itself if it has a dtype, and else its `cast`."""
    return node if node.dtype == dtype else cast(node, dtype)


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


def still_pending(references: Iterable[weakref.ref[Node]]) -> list[Node]:
    """The nodes that are alive and not stored yet."""
    return [node for node in filter(None, map(call, references)) if node.view is None]


def nearest_owned(queue: list[Node]) -> list[Node]:
    """The nearest nodes that a live array refers to: in a list of pending ones, or among their consumers."""
    seen = set()
    owned = []
    for node in queue:
        if node not in seen and node.view is None:
            seen.add(node)
            if node.owner() is None:
                queue += filter(None, map(call, node.consumers))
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
