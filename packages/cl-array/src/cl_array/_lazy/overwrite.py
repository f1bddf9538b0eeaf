"""Writing an expression into memory that it may itself read."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Iterable, Sequence

from cl_array._base.layout import same_elements
from cl_array._base.tuning import LARGE
from cl_array._lazy import dropped, schedule
from cl_array._lazy.graph import (
    NEEDS_NO_WATCH,
    Node,
    cast,
    converted,
    copied,
    form_for,
    gather,
    nearest_owned,
    nobody,
    remember,
    still_pending,
)
from cl_array._lazy.indexings import Packing
from cl_array._lazy.launch import compute, prepare_beside
from cl_array._lazy.reuse import reused_by_reader
from cl_array._lazy.tracers import Trace
from cl_array._lazy.tracing import pending_strides, trace, trace_all
from cl_array._lazy.weights import SURELY_FIT, fits
from cl_array._planning.expression import Operation, conversion
from cl_core.extend import overlap


def overwrite(target: Node, value: Node, is_retry: bool = False) -> None:
    """Write a value into a stored node that is not empty and that the value broadcasts to."""
    view, size = target.view, target.size
    assert view is not None
    allocation = view.allocation
    with schedule.lock:
        traced = trace(value, size)
        if len(traced[1]) * (2 + len(view.shape)) > SURELY_FIT:
            traced = schedule.fitted(value, traced, target)
        reused = () if is_retry else reused_by_reader(value, traced, size)

        exported = allocation.exported
        is_read = is_in_the_way = False
        in_place: tuple[Node, ...] = ()
        for part in traced[3]:
            read = part.view
            assert read is not None
            if read.allocation is allocation:
                is_read = True
                if read is view or (read.offset == view.offset and same_elements(view, read)):
                    in_place += (part,)
                elif not is_in_the_way:
                    is_in_the_way = overlap(view, read)
            elif exported and not is_in_the_way:
                is_in_the_way = overlap(view, read)
        for part in traced[4]:
            if exported or part.view.allocation is allocation:  # type: ignore[union-attr]
                is_read, is_in_the_way = True, is_in_the_way or overlap(view, part.view)
        if in_place and value.view is not None and value.dtype == target.dtype:
            return

        watch = (target.root or target).watch
        pending = None
        if not watch.spent and watch.consumers and not (pending := still_pending(watch.consumers)):
            watch.consumers.clear()
        readers = nearest_owned(pending) if pending else ()
        if is_in_the_way:
            # Materialising the target's readers, as the write must, often removes the overlap too.
            groups = _in_groups([*reused, *readers], traced[2])
            del traced, pending
            if _materialise(groups):
                overwrite(target, value, True)
            else:
                _through_a_copy(target, value)
        elif reused or readers:
            _write_among(target, value, traced, reused, readers, in_place, is_read)
        elif pending and is_read:
            _write_watched(target, value, traced)
        else:
            if not watch.spent:
                watch.retire(allocation)
            _write(target, value, traced)


def _in_groups(nodes: Iterable[Node], parts: Container[Node]) -> dict[object, list[Node]]:
    """Those of some nodes that are parts of one expression, by shape. The others come last, under None."""
    groups: dict[object, list[Node]] = {}
    others = []
    for node in dict.fromkeys(nodes):
        if node in parts:
            groups.setdefault(node.shape, []).append(node)
        else:
            others.append(node)
    if others:
        groups[None] = others
    return groups


def _materialise(groups: dict[object, list[Node]]) -> bool:
    for shape, nodes in groups.items():
        (schedule.materialise_all if shape is None else schedule.materialise)(nodes)
    return bool(groups)


def _is_like_a_copy(value: Node, target: Node) -> bool:
    """Whether a pending node has the shape, dtype and memory order that a copy of a stored one would."""
    if value.shape != target.shape or value.dtype != target.dtype:
        return False
    is_in_c_order = value.form.is_in_c_order and target.form.is_in_c_order
    return is_in_c_order or pending_strides(value) == target.view.strides  # type: ignore[union-attr]


def _write_among(
    target: Node,
    value: Node,
    traced: Trace | None,
    reused: Sequence[Node],
    readers: Sequence[Node],
    in_place: Sequence[Node],
    is_read: bool,
) -> None:
    """Write a value that is not in its own way, and materialise what must outlast that.

    The value's own parts are further results of its kernel. In `a[1:] -= a[0] * b`, the product reads the
    memory of `a` and has an owner, but no element that changes, so it stays pending.
    """
    assert traced is not None
    parts, needed, is_handed_over = traced[2], list(reused), False
    for reader in readers:
        if reader not in parts:
            needed.append(reader)
        elif in_place and not gather((reader,), {}).keys().isdisjoint(in_place):
            if reader is value and _is_like_a_copy(value, target):
                is_handed_over = True
            elif reader not in reused:
                needed.append(reader)
    places = traced[5]
    places[value] = 0
    beside = [node for node in needed if node.shape == target.shape and places.get(node) is not None]
    # The driver may have to make a copy, as into memory that kernels cannot write.
    if beside and (copied(value) or not fits(traced[1], len(beside) + 1, target)):
        beside = []
    if len(beside) < len(needed):
        _materialise(_in_groups([node for node in needed if node not in beside], parts))
        traced = None
    if beside and dropped.candidates and target.size * target.dtype.itemsize >= LARGE:
        traced = None if schedule.release_dropped((value,)) else traced
    if traced is None:
        beside = [node for node in beside if node.view is None]
    if beside:
        _write_beside(target, value, traced, beside, is_handed_over)
    elif is_handed_over:
        hand_over(target, value, lambda: _write_watched(target, value, traced), become_copy)
    elif is_read:
        _write_watched(target, value, traced)
    else:
        release(target)
        _write(target, value, traced)


def release(target: Node) -> None:
    """Materialise the readers of a stored node that is about to be written.

    cl-core would do that as well, but more slowly.
    """
    watch = (target.root or target).watch
    if not watch.spent:
        with schedule.lock:
            watch.release()
            watch.retire(target.view.allocation)  # type: ignore[union-attr]


def _write(target: Node, value: Node, traced: Trace | None) -> None:
    if value.dtype is target.dtype or value.dtype == target.dtype:
        compute(value, target, traced)
    else:
        compute(cast(value, target.dtype), target)


def _write_watched(target: Node, value: Node, traced: Trace | None) -> None:
    """Write a value that reads the target's memory. The watch stays, so other threads' writes must wait."""
    watch = (target.root or target).watch
    if watch.spent:
        _write(target, value, traced)
        return
    try:
        watch.is_writing = True
        _write(target, value, traced)
    finally:
        watch.is_writing = False


def _write_beside(
    target: Node, value: Node, traced: Trace | None, others: Sequence[Node], is_handed_over: bool
) -> None:
    """Write a value and materialise some of its parts, in one kernel."""
    watch = (target.root or target).watch
    is_watched = not watch.spent
    if traced is None or value.dtype != target.dtype:
        outline, operands = trace_all((converted(value, target.dtype), *others))[:2]
    else:
        outline, operands = (*traced[0], *map(traced[5].get, others)), traced[1]
    launch, views = prepare_beside(outline, operands, target, others)

    def finish() -> None:
        for node, view in zip(others, views, strict=True):
            schedule.settle(node, view)
        if is_handed_over:
            become_copy(value, target)

    try:
        if is_watched:
            watch.is_writing = True
        launch()
        finish()
    except BaseException:
        if views[0].allocation.last_write is not None:  # Their inputs have changed.
            finish()
        raise
    finally:
        if is_watched:
            watch.is_writing = False


def _through_a_copy(target: Node, value: Node) -> None:
    if value.view is not None:
        value = cast(value, value.dtype)
    schedule.materialise((value,))
    release(target)
    _write(target, value, None)


def hand_over(
    target: Node, value: Node, write: Callable[[], None], become: Callable[[Node, Node], None]
) -> None:
    """Write a value that reads the target and that an array still refers to: `t = a + 1; a[...] = t`.

    `become(value, target)` then makes the value a pending read of the target, which costs nothing if its
    array is dropped unread.
    """
    assert target.view is not None
    allocation, owner = target.view.allocation, value.owner
    before = allocation.last_write
    try:
        value.owner = nobody
        write()
        value.owner = owner
        become(value, target)
    except BaseException:
        value.owner = owner
        if allocation.last_write is before:
            for part in gather((value,), {}):  # Its watches may have fired while it had no owner.
                if part.view is not None:
                    schedule.watch(part)
        else:
            become(value, target)
        raise


def redefine(value: Node, operation: Operation, operands: tuple[Node, ...], packing: Packing | None) -> None:
    """Make a node that is still pending into another operation, on stored nodes, with the same result."""
    if value.view is None:
        form = form_for(operation, operands, value.device)
        weight = form.weight + sum([operand.weight for operand in operands])
        value.operation, value.operands, value.indexing = operation, operands, packing
        value.form, value.weight, value.watch = form, weight, NEEDS_NO_WATCH
        value.strides = (value.dtype.itemsize,)
        for operand in operands:
            remember(operand.consumers, weakref.ref(value))
        for operand in operands:
            schedule.watch(operand)


def become_copy(value: Node, target: Node) -> None:
    """Make a pending node into a copy of a stored one that has the same elements."""
    redefine(value, conversion(value.dtype, value.dtype), (target,), None)
