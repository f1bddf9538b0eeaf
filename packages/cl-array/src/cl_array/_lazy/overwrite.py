"""Writing an expression into memory that it may itself read."""

from __future__ import annotations

import weakref
from collections.abc import Callable

from cl_array._base.layout import same_elements
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, converted, gather, nobody, remember
from cl_array._lazy.launch import compute
from cl_array._lazy.reuse import worth_materialising
from cl_array._planning.expression import conversion
from cl_core.extend import View, overlap


def overwrite(target: Node, value: Node) -> None:
    """Write a value into a stored node that is not empty and that the value broadcasts to."""
    view = target.view
    assert view is not None
    allocation = view.allocation
    with schedule.lock:
        if value.view is None:
            is_new = value.owner() is None
            if is_new and sum([getattr(each, "weight", 4) for each in value.operands]) >= schedule.MAX_WEIGHT:
                schedule.split_to_fit(value)
            if reused := worth_materialising((value,), target.size, kept=False):
                schedule.materialise_all(reused, release=False)
        parts = gather((value,), {})

        exported = allocation.exported
        aliases = []
        for part in parts:
            if part.indexing is not None and _reads(part, view):
                _through_a_copy(target, value)
                return
            if part.view is not None and (exported or part.view.allocation is allocation):
                if not same_elements(view, part.view) and overlap(view, part.view):
                    _through_a_copy(target, value)
                    return
                if part.view.allocation is allocation:
                    aliases.append(part)

        if value.view is not None:
            if not (aliases and value.dtype == target.dtype and same_elements(view, value.view)):
                compute((converted(value, target.dtype),), (target,))
        elif not aliases or value.owner() is None:
            _release(aliases)
            compute((converted(value, target.dtype),), (target,))
        elif value.shape == target.shape and value.dtype == target.dtype:

            def write() -> None:
                _release(aliases)
                compute((value,), (target,))

            hand_over(target, value, write, _become_copy)
        else:
            _through_a_copy(target, value)


def _reads(node: Node, view: View) -> bool:
    """Whether any memory that a node depends on overlaps a view."""
    return any(part.view is not None and overlap(view, part.view) for part in gather((node,), {}))


def _release(aliases: list[Node]) -> None:
    """Materialise the target's other readers first, so that the kernel reads them instead of recomputing."""
    for alias in aliases:
        watch = (alias.root or alias).watch
        if watch is not None and not watch.spent:
            watch.evaluate()


def _through_a_copy(target: Node, value: Node) -> None:
    if value.view is not None:
        copy = conversion(value.dtype, value.dtype)
        value = Node(value.shape, value.size, value.dtype, value.device, None, copy, (value,))
    schedule.materialise((value,))
    compute((converted(value, target.dtype),), (target,))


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
