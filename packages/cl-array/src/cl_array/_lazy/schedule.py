"""When pending nodes are materialised: on demand, before their inputs change, or when they grow too large.

The graph changes only under `lock`. A launch holds it from reading the graph until the kernel is enqueued.
KeyboardInterrupt can come at any call, so each watch is installed before anything relies on it.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Container, Sequence

import numpy as np

from cl_array._base.tuning import LARGE
from cl_array._lazy import dropped, graph
from cl_array._lazy.graph import PRUNE_EVERY, Node, gather, number_weight, prune, still_pending, weigh
from cl_array._lazy.indexings import Packing, Window
from cl_array._lazy.launch import compute_anew
from cl_array._lazy.reuse import is_first_use, is_simple, worth_materialising
from cl_array._lazy.tracing import Trace, trace
from cl_core.extend import UNAFFECTED, Allocation, View, track

# A unit of weight is at most 4 bytes of kernel parameters, and every device allows 1024 bytes.
MAX_WEIGHT = 216

_MAX_KERNEL_WEIGHT = 244

lock = threading.RLock()


class Watch:
    """Materialises a node's consumers just before its allocation is written. It fires once."""

    __slots__ = ("__weakref__", "consumers", "is_writing", "spent")

    def __init__(self, node: Node, allocation: Allocation) -> None:
        self.consumers = node.consumers
        self.spent = False
        # Whether the holder of the lock is writing, and has released the readers that the write affects.
        self.is_writing = False
        allocation.defer(self)
        if allocation.nbytes >= LARGE and not self.spent:
            dropped.follow(node)

    def release(self, spared: Container[Node] = ()) -> bool:
        """Materialise the nearest readers that have an owner, and return whether any were. Hold the lock."""
        if not (pending := still_pending(self.consumers)):
            self.consumers.clear()
            return False
        readers = [node for node in graph.nearest_owned(pending) if node not in spared]
        materialise_all(readers)
        return bool(readers)

    def evaluate(self) -> object:
        with lock:
            if self.is_writing:
                return UNAFFECTED
            if not self.spent:
                self.release()
                self.spent = True
        return None


class _Unfinished:
    """Materialises every pending node that an array refers to, at the next `synchronize`. It fires once."""

    __slots__ = ("__weakref__", "nodes")

    def __init__(self) -> None:
        self.nodes: list[weakref.ref[Node]] = []
        track(self)

    def evaluate(self) -> None:
        global _unfinished
        with lock:
            if _unfinished is self:
                _unfinished = None
                materialise_all([node for node in still_pending(self.nodes) if node.owner() is not None])


_unfinished: _Unfinished | None = None


def watch(node: Node) -> None:
    """Have a stored node's consumers materialised before it is written, or now if its memory is exported."""
    root = node.root or node
    if root.watch is None or root.watch.spent:
        assert root.view is not None
        root.watch = Watch(root, root.view.allocation)
    node.watch = root.watch


def postpone(node: Node) -> None:
    """Add a new pending node to the graph. Its owner, and any weight of its indexing, must be set already."""
    global _unfinished
    reference = weakref.ref(node)
    with lock:
        try:
            weight = 1 + node.weight
            unwatched = False
            for operand in node.operands:
                if type(operand) is Node:
                    weight += operand.weight
                    consumers = operand.consumers
                    consumers.append(reference)
                    if not len(consumers) % PRUNE_EVERY:
                        prune(consumers)
                    if (view := operand.view) is not None:
                        if operand.watch is None or operand.watch.spent:
                            unwatched = True
                        if view.allocation.access == "w" and graph.copied(node) is None:
                            raise ValueError("an array that was made with access='w' cannot be computed on")
                    elif operand.indexing is not None:
                        unwatched = True
                else:
                    weight += 2 if type(operand) is np.float64 else number_weight(operand)
            node.weight = weight
            if _unfinished is None:
                _unfinished = _Unfinished()
            nodes = _unfinished.nodes
            nodes.append(reference)
            if not len(nodes) % PRUNE_EVERY:
                prune(nodes)
            if weight > MAX_WEIGHT:
                split_to_fit(node)
            if unwatched:
                for operand in node.operands:
                    if type(operand) is Node:
                        # A window has no owner, so its operand's watch may have fired since it was made.
                        read = operand.operands[0] if type(operand.indexing) is Window else operand
                        if read.view is not None:
                            watch(read)
        except BaseException:  # The traceback keeps the array alive, but it must never be computed.
            node.owner = graph.nobody
            raise


def split_to_fit(node: Node) -> None:
    """Materialise parts of a pending node until the rest fits in one kernel."""
    while True:
        parts = gather((node,), {})
        node.weight = weigh(parts)
        direct = [operand for operand in node.operands if type(operand) is Node and operand.view is None]
        if node.weight <= MAX_WEIGHT or not direct:
            return
        # Splitting at the user's variables, rather than inside a statement, makes a loop reuse its kernels.
        inner = [part for part in parts if part.view is None and part is not node and part not in direct]
        named = [part for part in inner if part.owner() is not None]
        materialise_all(named or [max(direct, key=lambda operand: operand.weight)])


def release_dropped(spared: Sequence[Node] = ()) -> None:
    """Materialise the pending nodes that keep more memory of dropped arrays alive than they would take."""
    if dropped.candidates:
        with lock:
            materialise_all(dropped.take_wasteful(spared), release=False)


def materialise_all(nodes: Sequence[Node], release: bool = True) -> None:
    """Materialise some nodes. Those of one shape that have steps in common share a kernel."""
    if len(nodes) < 2:
        if nodes:
            materialise(nodes, release)
        return
    with lock:
        kernels: list[tuple[list[Node], dict[Node, None]]] = []
        kernel_of: dict[Node, int] = {}
        for node in dict.fromkeys(nodes):
            if node.view is not None:
                continue
            parts = gather((node,), {})
            for number in sorted({kernel_of[part] for part in parts if part in kernel_of}):
                members, shared = kernels[number]
                weight = weigh(shared | parts) + (len(members) + 1) * (4 + 2 * len(node.shape))
                if members[0].shape == node.shape and weight <= _MAX_KERNEL_WEIGHT:
                    members.append(node)
                    shared |= parts
                    break
            else:
                number = len(kernels)
                kernels.append(([node], parts))
            kernel_of.update((part, number) for part in parts if part.view is None)
        # Holding on to the parts would keep their memory until the last kernel.
        waiting = [members for members, _ in reversed(kernels)]
        kernels, kernel_of, parts, shared = [], {}, {}, {}
        while waiting:
            materialise(waiting.pop(), release)


def _is_packed(node: Node) -> bool:
    return type(node.indexing) is Packing


def _with_reused(roots: Sequence[Node]) -> list[Node]:
    """Materialise the reused parts of other shapes, and return all nodes that the roots' kernel writes."""
    shape = roots[0].shape
    chosen = worth_materialising(roots, roots[0].size, kept=True)
    if chosen:
        room = (_MAX_KERNEL_WEIGHT - weigh(gather(roots, {}))) // (4 + 2 * len(shape)) - len(roots)
        extra = [node for node in chosen if node.shape == shape and not _is_packed(node)][: max(room, 0)]
        materialise_all([node for node in chosen if node not in extra], release=False)
        roots = [*roots, *extra]
    return [node for node in roots if node.view is None]


def materialise(roots: Sequence[Node], release: bool = True) -> None:
    """Materialise some nodes of one shape with one kernel. `release` allows `release_dropped` first."""
    with lock:
        first = roots[0]
        if release and first.size * first.dtype.itemsize >= LARGE:
            release_dropped(roots)
        for root in roots:
            if type(root.indexing) is Packing:
                root.indexing.pack(root)
        if len(roots) == 1 and first.size and first.view is None:
            traced = trace(roots)
            if is_simple(traced[2], roots, first.size):
                settle(first, *compute_anew(roots, traced))
                return
            del traced
        if nodes := _with_reused(roots) if first.size else [node for node in roots if node.view is None]:
            for node, view in zip(nodes, compute_anew(nodes), strict=True):
                settle(node, view)


def traced_for_reading(node: Node, size: int) -> Trace:
    """Materialise the reused parts of a node for a kernel of `size` elements, and trace it. Hold the lock."""
    traced = trace((node,))
    is_usual = node.view is not None or is_first_use(traced[2], node, size)
    if is_usual or not (reused := worth_materialising((node,), size, kept=False)):
        return traced
    del traced  # It would keep memory alive.
    materialise_all(reused, release=False)
    return trace((node,))


def settle(node: Node, view: View) -> None:
    """Turn a pending node into a stored one, whose value is in some new memory."""
    if node.view is None:
        # Another thread may write the memory as soon as it sees the view, so the watch comes first.
        node.watch = Watch(node, view.allocation) if node.consumers else None
        node.view = view
        node.weight = 4 + 2 * len(node.shape)
        node.operands = ()
        node.operation = node.indexing = None


def view_of(node: Node) -> View:
    """The memory of a node, which is materialised first if it is pending."""
    if node.view is None:
        materialise((node,))
        assert node.view is not None
    return node.view
