"""Writing an expression into memory that it may itself read."""

from __future__ import annotations

import weakref
from collections.abc import Callable

from cl_array._base.layout import same_elements
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, converted, gather, nobody, remember
from cl_array._lazy.launch import compute
from cl_array._lazy.tracing import Trace, trace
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
        is_read = False
        for part in traced[2]:
            if (read := part.view) is not None:
                if read.allocation is allocation:
                    is_read = True
                    is_in_the_way = read is not view and not same_elements(view, read) and overlap(view, read)
                else:
                    is_in_the_way = exported and overlap(view, read)
            elif part.indexing is not None:
                below = [each.view for each in gather((part,), {}) if each.view is not None]
                is_read = is_read or any(each.allocation is allocation for each in below)
                is_in_the_way = any(overlap(view, each) for each in below)
            else:
                continue
            if is_in_the_way:
                _through_a_copy(target, value)
                return

        if value.view is not None:
            if not (is_read and value.dtype == target.dtype and same_elements(view, value.view)):
                _write(target, value, traced)
        elif not is_read or value.owner() is None:
            _write(target, value, traced)
        elif value.shape == target.shape and value.dtype == target.dtype:
            hand_over(target, value, lambda: _write(target, value, traced), _become_copy)
        else:
            _through_a_copy(target, value)


def release(target: Node) -> bool:
    """Materialise the readers of a stored node that is about to be written, and say whether it had any.

    cl-core would do that as well, but more slowly, and too late for the writing kernel to read their results.
    """
    watch = (target.root or target).watch
    if watch is None or watch.spent:
        return False
    had_readers: bool = watch.evaluate()
    target.view.allocation.forget(watch)  # type: ignore[union-attr]
    return had_readers


def _write(target: Node, value: Node, traced: Trace) -> None:
    if release(target) or value.dtype != target.dtype:
        compute(converted(value, target.dtype), target)
    else:
        compute(value, target, traced)


def _through_a_copy(target: Node, value: Node) -> None:
    if value.view is not None:
        copy = conversion(value.dtype, value.dtype)
        value = Node(value.shape, value.size, value.dtype, value.device, None, copy, (value,))
    schedule.materialise((value,))
    _write(target, value, trace((value,)))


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
