"""When pending values are stored: on demand, before their inputs change, and before they grow too large.

The graph changes only under `lock`, which a launch that computes pending values holds from reading the graph
until it is enqueued. An interrupt can come at any call, so a watch is in place before anything relies on it.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence

from cl_array._base.tuning import LARGE
from cl_array._lazy import orphans
from cl_array._lazy.graph import (
    Node,
    copied,
    gather,
    nearest_owned,
    nobody,
    number_weight,
    remember,
    still_pending,
    weigh,
)
from cl_array._lazy.launch import compute
from cl_array._lazy.reuse import is_simple, worth_storing
from cl_array._lazy.tracing import pending_strides
from cl_core.extend import Allocation, View, track

# A unit of weight is at most 4 bytes of kernel parameters, of which every device takes 1024.
MAX_WEIGHT = 216

_MAX_KERNEL_WEIGHT = 244

lock = threading.RLock()


class Watch:
    """Stores the expressions that read a view, when its allocation is about to change. Serves once."""

    __slots__ = ("__weakref__", "consumers", "spent")

    def __init__(self, node: Node, allocation: Allocation) -> None:
        self.consumers = node.consumers
        self.spent = False
        allocation.defer(self)
        if allocation.nbytes >= LARGE and not self.spent:
            orphans.follow(node)

    def evaluate(self) -> None:
        with lock:
            if not self.spent:
                if readers := nearest_owned(self.consumers):
                    store_all(readers)
                self.spent = True


class _Unfinished:
    """Stores every value that is still referenced, when the user synchronizes. Serves once."""

    __slots__ = ("__weakref__", "nodes")

    def __init__(self) -> None:
        self.nodes: list[weakref.ref[Node]] = []
        track(self)

    def evaluate(self) -> None:
        global _unfinished
        with lock:
            if _unfinished is self:
                _unfinished = None
                store_all([node for node in still_pending(self.nodes) if node.owner() is not None])


_unfinished: _Unfinished | None = None


def watch(node: Node) -> None:
    """Make sure that a stored node's consumers are stored before its memory changes, or now if it can
    change unseen."""
    root = node.root or node
    if root.watch is None or root.watch.spent:
        assert root.view is not None
        root.watch = Watch(root, root.view.allocation)
    node.watch = root.watch


def postpone(node: Node) -> None:
    """Enter a new pending node, which has its owner, into the graph."""
    global _unfinished
    reference = weakref.ref(node)
    with lock:
        try:
            weight = 1
            unwatched = False
            for operand in node.operands:
                if type(operand) is Node:
                    weight += operand.weight
                    consumers = operand.consumers
                    if not consumers:
                        consumers.append(reference)
                    elif consumers[-1]() is None:
                        consumers[-1] = reference
                    else:
                        remember(consumers, reference)
                    if operand.view is not None:
                        if operand.watch is None or operand.watch.spent:
                            unwatched = True
                        if operand.view.allocation.access == "w" and copied(node) is None:
                            raise ValueError("an array that was made with access='w' cannot be computed on")
                else:
                    weight += number_weight(operand)
            node.weight = weight
            if _unfinished is None:
                _unfinished = _Unfinished()
            remember(_unfinished.nodes, reference)
            if weight > MAX_WEIGHT:
                lighten(node)
            if unwatched:
                for operand in node.operands:
                    if type(operand) is Node and operand.view is not None:
                        watch(operand)
        except BaseException:  # The traceback keeps its array alive, and nothing must try to compute it.
            node.owner = nobody
            raise


def lighten(node: Node) -> None:
    """Store parts of a pending node until one kernel can compute it."""
    while True:
        parts = gather((node,), {})
        node.weight = weigh(parts)
        direct = [operand for operand in node.operands if type(operand) is Node and operand.view is None]
        if node.weight <= MAX_WEIGHT or not direct:
            return
        # Cutting at the user's variables, rather than within a statement, gives a loop the same few kernels.
        named = [
            part
            for part in parts
            if part.view is None and part.owner() is not None and part is not node and part not in direct
        ]
        store_all(named or [max(direct, key=lambda operand: operand.weight)])


def release_orphans(spared: Sequence[Node] = ()) -> None:
    """Store the values that alone keep more memory alive than they would take."""
    if orphans.suspects:
        with lock:
            store_all(orphans.take_hoarders(spared), tidy=False)


def store_all(nodes: Sequence[Node], tidy: bool = True) -> None:
    """Store some nodes. Those of one shape that have steps in common share a kernel."""
    if len(nodes) < 2:
        if nodes:
            store(nodes, tidy)
        return
    with lock:
        teams: list[tuple[list[Node], dict[Node, None]]] = []
        team_of: dict[Node, int] = {}
        for node in dict.fromkeys(nodes):
            if node.view is not None:
                continue
            parts = gather((node,), {})
            for number in sorted({team_of[part] for part in parts if part in team_of}):
                members, shared = teams[number]
                weight = weigh(shared | parts) + (len(members) + 1) * (4 + 2 * len(node.shape))
                if members[0].shape == node.shape and weight <= _MAX_KERNEL_WEIGHT:
                    members.append(node)
                    shared |= parts
                    break
            else:
                number = len(teams)
                teams.append(([node], parts))
            team_of.update((part, number) for part in parts if part.view is None)
        # Holding on to the parts would keep their memory until the last kernel.
        waiting = [members for members, _ in reversed(teams)]
        teams, team_of, parts, shared = [], {}, {}, {}
        while waiting:
            store(waiting.pop(), tidy)


def _with_reused(roots: Sequence[Node]) -> list[Node]:
    """Store what an element-wise kernel should read, and give all the nodes that it should store."""
    shape = roots[0].shape
    chosen = worth_storing(roots, roots[0].size, kept=True)
    if chosen:
        room = (_MAX_KERNEL_WEIGHT - weigh(gather(roots, {}))) // (4 + 2 * len(shape)) - len(roots)
        extra = [node for node in chosen if node.shape == shape][: max(room, 0)]
        store_all([node for node in chosen if node not in extra], tidy=False)
        roots = [*roots, *extra]
    return [node for node in roots if node.view is None]


def store(roots: Sequence[Node], tidy: bool = True) -> None:
    """Store some nodes of one shape with one kernel."""
    with lock:
        first = roots[0]
        if tidy and first.size * first.dtype.itemsize >= LARGE:
            release_orphans(roots)
        if len(roots) == 1 and first.size and first.view is None and is_simple(first, first.size):
            home = home_for(first)
            compute(roots, (home,))
            _settle(first, home)
        elif nodes := _with_reused(roots) if first.size else [node for node in roots if node.view is None]:
            homes = [home_for(node) for node in nodes]
            if first.size:
                compute(nodes, homes)
            for node, home in zip(nodes, homes, strict=True):
                _settle(node, home)


def home_for(node: Node) -> Node:
    """New memory for the value of a node."""
    shape, dtype = node.shape, node.dtype
    allocation = Allocation(node.device, node.size * dtype.itemsize)
    view = View(allocation, 0, shape, pending_strides(node), dtype)
    return Node(shape, node.size, dtype, node.device, view)


def _settle(node: Node, home: Node) -> None:
    """Record that the value of a node is now in memory."""
    if node.view is None:
        assert home.view is not None
        # Another thread may write the memory as soon as it sees the view, so the watch comes first.
        node.watch = Watch(node, home.view.allocation) if node.consumers else None
        node.view = home.view
        node.arranged = home.arranged
        node.weight = home.weight
        node.operands = ()
        node.operation = None


def view_of(node: Node) -> View:
    """The memory of a node, which is stored first if it is pending."""
    if node.view is None:
        store((node,))
        assert node.view is not None
    return node.view


def rewatch(roots: Sequence[Node]) -> None:
    """Watch again all that some nodes read, after a time in which no array had them."""
    for node in gather(roots, {}):
        if node.view is not None:
            watch(node)
