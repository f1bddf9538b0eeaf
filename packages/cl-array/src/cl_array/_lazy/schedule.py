"""When pending nodes are materialised: on demand, before their inputs change, or when they grow too large.

The graph changes only under `lock`. A launch holds it from reading the graph until the kernel is enqueued.
KeyboardInterrupt can come at any call, so each watch is installed before anything relies on it.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from cl_array._base.tuning import LARGE
from cl_array._lazy import dropped, graph, weights
from cl_array._lazy.graph import PRUNE_EVERY, UNWATCHED, Node, gather, prune, still_pending
from cl_array._lazy.indexings import Packing, Window
from cl_array._lazy.launch import compute_anew
from cl_array._lazy.reuse import reused_by_reader, worth_materialising
from cl_array._lazy.tracers import Trace
from cl_array._lazy.tracing import trace, trace_all
from cl_array._lazy.weights import SURELY_FIT, fits, weigh
from cl_core.extend import UNAFFECTED, Allocation, View, new_lock, track

_MAX_KERNEL_WEIGHT = 244

lock = new_lock()


class Watch:
    """Materialises a node's consumers just before its allocation is written. It fires once."""

    __slots__ = ("__weakref__", "consumers", "is_writing", "spent")

    def __init__(self, node: Node, allocation: Allocation) -> None:
        self.consumers = node.consumers
        self.spent = False
        # Whether the holder of the lock is writing, and has released the readers that the write affects.
        self.is_writing = False
        allocation.defer(self)
        if allocation.nbytes >= LARGE and not self.spent and node.drop_notice is None:
            dropped.follow(node)

    def release(self) -> None:
        """Materialise the nearest readers that have an owner. Hold the lock."""
        if self.consumers and (pending := still_pending(self.consumers)):
            materialise_all(graph.nearest_owned(pending))
        else:
            self.consumers.clear()

    def retire(self, allocation: Allocation) -> None:
        """Stop watching, once no array's value depends on this memory. Hold the lock."""
        self.spent = True
        allocation.forget(self)

    def evaluate(self) -> object:
        with lock:
            if self.is_writing:
                return UNAFFECTED
            if not self.spent:
                self.release()
                self.spent = True
        return None


unfinished: list[weakref.ref[Node]] = []
"""The nodes that may be pending. Unless it is empty, the next `synchronize` knows of it."""


class _Finisher:
    """Materialises every pending node that an array refers to, at the next `synchronize`. It fires once."""

    __slots__ = ("__weakref__",)

    def evaluate(self) -> None:
        global _finisher
        with lock:
            if _finisher is self:
                nodes = [node for node in still_pending(unfinished) if node.owner() is not None]
                _finisher, unfinished[:] = None, ()
                materialise_all(nodes)


_finisher: _Finisher | None = None


def watch(node: Node) -> None:
    """Have a stored node's consumers materialised before it is written, or now if its memory is exported."""
    root = node.root or node
    if root.watch.spent:
        assert root.view is not None
        root.watch = Watch(root, root.view.allocation)
    node.watch = root.watch


def postpone(node: Node) -> None:
    """Add a new pending node to the graph. Its owner, and any weight of its indexing, must be set already."""
    global _finisher
    reference, weight, is_watched = weakref.ref(node), node.weight + node.form.weight, True
    with lock:
        try:
            for operand in node.operands:
                if type(operand) is Node:
                    weight += operand.weight
                    consumers = operand.consumers
                    consumers.append(reference)
                    if not len(consumers) % PRUNE_EVERY:
                        prune(consumers)
                    if operand.watch.spent:
                        is_watched = False
            node.weight = weight
            if _finisher is None:
                track(finisher := _Finisher())
                _finisher = finisher
            if unfinished and not len(unfinished) % PRUNE_EVERY:
                prune(unfinished)
            unfinished.append(reference)
            if weight > node.form.heaviest and not weights.is_light(node):
                _split(node)
                is_watched = False
            if not is_watched:
                for operand in node.operands:
                    if type(operand) is Node:
                        # A window has no owner, so its operand's watch may have fired since it was made.
                        read = operand.operands[0] if type(operand.indexing) is Window else operand
                        if read.view is not None and read.watch.spent:
                            watch(read)
        except BaseException:  # The traceback keeps the array alive, but it must never be computed.
            node.owner = graph.nobody
            raise


def _pending_operands(node: Node) -> list[Node]:
    return [operand for operand in node.operands if type(operand) is Node and operand.view is None]


def _split(node: Node) -> None:
    """Materialise parts of a pending node until the rest is not too much for one kernel."""
    while True:
        parts = gather((node,), {})
        weights.refresh(parts)
        node.weight, direct = weigh(parts), _pending_operands(node)
        if node.weight <= node.form.heaviest or not direct:
            return
        # Splitting at the user's variables, rather than inside a statement, makes a loop reuse its kernels.
        inner = [part for part in parts if part.view is None and part is not node and part not in direct]
        named = [part for part in inner if part.owner() is not None]
        materialise_all(named or [max(direct, key=lambda operand: operand.weight)])


def fitted(node: Node, traced: Trace, like: Node) -> Trace:
    """A node's trace, after materialising parts if its operands exceed a kernel with a result like `like`."""
    while not fits(traced[1], 1, like) and (direct := _pending_operands(node)):
        materialise((max(direct, key=lambda operand: operand.weight),))
        traced = trace(node, like.size)
    return traced


def release_dropped(spared: Sequence[Node] = ()) -> bool:
    """Materialise any pending nodes that keep more memory of dropped arrays alive than they would take."""
    if not dropped.candidates:
        return False
    with lock:
        materialise_all(wasteful := dropped.take_wasteful(spared), release=False)
    return bool(wasteful)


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


def materialise(roots: Sequence[Node], release: bool = True) -> None:
    """Materialise some nodes of one shape with one kernel. `release` allows `release_dropped` first."""
    with lock:
        first = roots[0]
        size = first.size
        if dropped.candidates and release and size * first.dtype.itemsize >= LARGE:
            release_dropped(roots)
        for root in roots:
            if type(root.indexing) is Packing:
                root.indexing.pack(root)
        if len(roots) > 1:
            roots = [root for root in roots if root.view is None]
        if not roots or roots[0].view is not None:
            return
        if not size:
            _compute(roots, None)
            return
        traced = trace_all(roots, size)
        if traced[5] and (reused := worth_materialising(traced[5], traced[2], size)):
            beside = [node for node in reused if node.shape == first.shape and traced[5][node] is not None]
            if len(beside) == len(reused):
                outline = (*traced[0], *map(traced[5].get, beside))
                _compute([*roots, *beside], (outline, *traced[1:]))
                return
            del traced  # It would keep memory alive.
            materialise_all([node for node in reused if node not in beside], release=False)
            _compute([node for node in (*roots, *beside) if node.view is None], None)
        else:
            _compute(roots, traced)


def _compute(roots: Sequence[Node], traced: Trace | None) -> None:
    """Materialise pending nodes of one shape, in as few kernels as have room for them."""
    if not roots:
        return
    first = roots[0]
    if first.size:
        traced = traced or trace_all(roots)
        if len(roots) == 1:
            if len(traced[1]) * (2 + len(first.shape)) > SURELY_FIT:
                traced = fitted(first, traced, first)
            settle(first, compute_anew(roots, traced)[0])
            return
        if not fits(traced[1], len(roots), first):
            del traced
            # The parts that are stored for reuse come last, and make the others lighter.
            for half in (roots[len(roots) // 2 :], roots[: len(roots) // 2]):
                _compute([node for node in half if node.view is None], None)
            return
    for node, view in zip(roots, compute_anew(roots, traced), strict=True):
        settle(node, view)


def traced_for_reading(node: Node) -> Trace:
    """Materialise the reused parts of a node that a kernel is to read, and trace it. Hold the lock."""
    traced = trace(node, node.size)
    if node.view is not None:
        return traced
    if reused := reused_by_reader(node, traced, node.size):
        del traced  # It would keep memory alive.
        materialise_all(reused, release=False)
        traced = trace(node)
    return fitted(node, traced, node) if len(traced[1]) * (2 + len(node.shape)) > SURELY_FIT else traced


def settle(node: Node, view: View) -> None:
    """Turn a pending node into a stored one, whose value is in some new memory."""
    if node.view is None:
        weight = 4 + 2 * len(node.shape)
        # Another thread may write the memory as soon as it sees the view, so the watch comes first.
        node.watch = Watch(node, view.allocation) if node.consumers else UNWATCHED
        # No call comes between these stores. The last one may run destructors.
        node.form, node.weight = node.form.stored, weight
        node.view = view
        node.operation = node.indexing = None
        node.operands = ()


def view_of(node: Node) -> View:
    """The memory of a node, which is materialised first if it is pending."""
    if node.view is None:
        materialise((node,))
        assert node.view is not None
    return node.view
