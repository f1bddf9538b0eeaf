"""Slices and transposes of pending arrays, which an expression can read without materialising their base.

Such a view has no node, and its `_host` is a `PendingView`. Asking for its `_node` materialises the base and
makes it an ordinary view, so code that may write or keep it needs no care. Only `_operand` gives a `Window`.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from cl_array._array.clarray import CLArray
from cl_array._array.usages import UNSEEN
from cl_array._base import tuning
from cl_array._base.dtypes import NUMBER_DTYPES, DType, fitted
from cl_array._base.exact import matches_numpy
from cl_array._base.language import HAS_COMPILER
from cl_array._base.layout import Ints, restrided
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, gather, indexed
from cl_array._lazy.indexings import Packing, Window, through
from cl_array._lazy.tracing import pending_strides
from cl_array._planning.expression import Operation
from cl_core.extend import is_worth_waiting


class PendingView(NamedTuple):
    shape: Ints
    size: int
    dtype: DType
    window: Window


def is_pending(array: CLArray) -> bool:
    """Whether an array has axes, and is pending or a view of a pending one."""
    node = array._made
    return array._usage is UNSEEN if node is None else node.view is None and bool(node.shape)


def postponed(array: CLArray, window: Window) -> CLArray | None:
    """The view that a window shows of an array that `is_pending`, unless an ordinary view is better."""
    size, device, inner = math.prod(window.shape), array._device, array._host
    is_for_numpy = tuning.is_small(size, device) and matches_numpy(device) and is_worth_waiting(device)
    if not (window.shape and size and HAS_COMPILER) or is_for_numpy:
        return None
    if type(inner) is PendingView:
        window = _composed(inner.window, window)
    elif array._base is not None:
        return None
    view = object.__new__(CLArray)
    view._host, view._usage, view._device = (
        PendingView(window.shape, size, array.dtype, window),
        UNSEEN,
        device,
    )
    view._made, view._base, view._is_scalar = None, array if array._base is None else array._base, False
    return view


@functools.lru_cache(1024)
def _composed(inner: Window, outer: Window) -> Window:
    moved = [through(outer, steps) for steps in inner.steps]
    starts = [start + shift for start, (_, shift) in zip(inner.starts, moved, strict=True)]
    return Window(outer.shape, tuple(steps for steps, _ in moved), tuple(starts))


def _base_node(array: Any) -> Node:
    """The node of a view's base, in the shape that it had before any assignment to its `shape`."""
    node: Node = array._base._made
    return node.root or node


def make_ordinary(array: Any) -> None:
    """Materialise a pending view's base, and give the view a node. Hold the graph's lock."""
    whole, window = schedule.view_of(_base_node(array)), array._host.window
    node = array._base._alias_node(restrided(whole, window.shape, *through(window, whole.strides)))
    array._made, array._host = node, None


def strides_of(array: CLArray) -> Ints:
    """The strides of a pending view. Hold the graph's lock."""
    base = _base_node(array)
    return through(array._host.window, pending_strides(base) if base.view is None else base.view.strides)[0]


def _is_cheap(node: Node) -> bool:
    """Whether a pending node costs less to compute again for each of its views than to write and read."""
    if node.weight > tuning.SLICED_WEIGHT or node.dtype not in NUMBER_DTYPES:
        return False
    cost = 0.0
    for part in gather((node,), {}):
        # A loop that slices its last result must not nest windows, or each iteration would compile.
        if type(part.indexing) in (Window, Packing) or fitted(part.dtype, node.device) != part.dtype:
            return False
        if part.operation is not None:
            cost += part.operation.cost
        elif part.view is not None and part.view.allocation.access == "w":
            return False
    return cost <= tuning.FREE_ARITHMETIC


def _shown(value: Any) -> Any:
    return value


@functools.cache
def _viewing(dtype: DType) -> Operation:
    return Operation(_shown, (None,), dtype, 0)


def operand_of(array: CLArray) -> Node:
    """A node for the present elements of an array that has no node, to be read at once."""
    if array._usage is UNSEEN:
        with schedule.lock:
            if array._made is None and (base := _base_node(array)).view is None and _is_cheap(base):
                shape, _, dtype, window = array._host
                node = indexed(shape, strides_of(array), _viewing(dtype), (base,), window)
                schedule.postpone(node)
                return node
    return array._node
