"""Writing an expression into memory that it may itself read."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence

from cl_array._base.layout import same_elements
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, converted, gather, nobody, remember
from cl_array._lazy.launch import compute
from cl_array._lazy.tracing import Trace
from cl_array._planning.expression import conversion
from cl_core.extend import overlap


def overwrite(target: Node, value: Node) -> None:
    """Write a value into a stored node that is not empty and that the value broadcasts to."""
    view = target.view
    assert view is not None
    allocation = view.allocation
    with schedule.lock:
        if value.view is None and not value.weight:  # It is not in the graph, so its size is not yet limited.
            weight = 0
            for operand in value.operands:
                weight += operand.weight if type(operand) is Node else 4
            if weight >= schedule.MAX_WEIGHT:
                schedule.split_to_fit(value)
        traced = schedule.traced_for_reading(value, target.size)

        exported = allocation.exported
        is_read = is_read_in_place = False
        for part in traced[2]:
            if (read := part.view) is not None:
                if read.allocation is allocation:
                    is_read = True
                    if read is view:
                        continue
                    is_same = same_elements(view, read)
                    is_read_in_place |= is_same
                    is_in_the_way = not is_same and overlap(view, read)
                else:
                    is_in_the_way = exported and overlap(view, read)
            elif part.indexing is not None:
                below = [each.view for each in gather((part,), {}) if each.view is not None]
                is_read = is_read or any(each.allocation is allocation for each in below)
                is_in_the_way = any(overlap(view, each) for each in below)
            else:
                continue
            if is_in_the_way:
                del traced
                # Materialising the target's readers, as the write must, often removes the overlap too.
                watch = (target.root or target).watch
                is_changed = watch is not None and not watch.spent and watch.release()
                (overwrite if is_changed else _through_a_copy)(target, value)
                return

        if value.view is not None:
            if not (is_read and value.dtype == target.dtype and same_elements(view, value.view)):
                _write(target, value, traced)
        elif not is_read:
            _write(target, value, traced)
        elif value.owner() is None:
            _write_over_input(target, value, traced, () if is_read_in_place else _unaffected(value, target))
        elif value.shape == target.shape and value.dtype == target.dtype:
            hand_over(target, value, lambda: _write_over_input(target, value, traced, ()), _become_copy)
        else:
            _through_a_copy(target, value)


def _unaffected(value: Node, target: Node) -> list[Node]:
    """The pending operands that a write leaves right, if the value reads its elements through no other node.

    In `a[1:] -= a[0] * b`, the product reads the memory of `a` and has an owner, but can stay pending.
    """
    pending = [each for each in value.operands if type(each) is Node and each.view is None]
    return [each for each in pending if all(part.view is not target.view for part in gather((each,), {}))]


def release(target: Node) -> bool:
    """Materialise the readers of a stored node that is about to be written, and say whether it had any.

    cl-core would do that as well, but more slowly, and too late for the writing kernel to read their results.
    """
    watch = (target.root or target).watch
    if watch is None or watch.spent:
        return False
    with schedule.lock:
        had_readers: bool = watch.release()
        watch.spent = True
    target.view.allocation.forget(watch)  # type: ignore[union-attr]
    return had_readers


def _write(target: Node, value: Node, traced: Trace | None) -> None:
    """Write a value that does not read the target's memory through a pending node."""
    is_stale = release(target) or value.dtype != target.dtype
    compute(converted(value, target.dtype), target, None if is_stale else traced)


def _write_over_input(target: Node, value: Node, traced: Trace, spared: Sequence[Node]) -> None:
    """Write a value that reads the target's memory. The watch stays, so other threads' writes must wait."""
    watch = (target.root or target).watch
    if watch is None or watch.spent:
        _write(target, value, traced)
        return
    is_stale = watch.release(spared) or value.dtype != target.dtype
    try:
        watch.is_writing = True
        compute(converted(value, target.dtype), target, None if is_stale else traced)
    finally:
        watch.is_writing = False


def _through_a_copy(target: Node, value: Node) -> None:
    if value.view is not None:
        copy = conversion(value.dtype, value.dtype)
        value = Node(value.shape, value.size, value.dtype, value.device, None, copy, (value,))
    schedule.materialise((value,))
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


def _become_copy(value: Node, target: Node) -> None:
    if value.view is None:
        value.operation, value.operands = conversion(value.dtype, value.dtype), (target,)
        value.indexing, value.weight = None, target.weight + 1
        remember(target.consumers, weakref.ref(value))
        schedule.watch(target)
