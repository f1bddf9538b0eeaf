"""Deferred work, such as a lazy array expression, which must be done before its inputs change."""

import threading
import weakref
from typing import Protocol, TypeAlias


class Pending(Protocol):
    """Deferred work that will read device memory."""

    def evaluate(self) -> object:
        """Enqueue the work. Must do nothing the second time, and be safe to call from two threads.

        It may instead return `UNAFFECTED`, if it knows that the coming write spares what it reads.
        """


UNAFFECTED = object()


# Keyed by id, since the objects may be arrays, whose == is element-wise.
Registry: TypeAlias = "dict[int, weakref.ref[Pending]]"

tracked: Registry = {}
# The (thread, pending) pairs being evaluated, since evaluating writes memory and so comes back here.
_active: set[tuple[int, int]] = set()


def register(registry: Registry, pending: Pending) -> None:
    """Register pending work for as long as something else refers to it."""
    key = id(pending)
    registry[key] = weakref.ref(pending, lambda _: registry.pop(key, None))


def evaluate_all(registry: Registry, *, keep_failed: bool) -> None:
    """Evaluate, oldest first. An entry stays until it is done, so another thread cannot write ahead of it."""
    thread = threading.get_ident()
    for key in list(registry):
        reference = registry.get(key)
        pending = None if reference is None else reference()
        if pending is None or (thread, key) in _active:
            continue
        try:
            _active.add((thread, key))
            if pending.evaluate() is UNAFFECTED:
                continue
        except Exception:
            if not keep_failed:
                registry.pop(key, None)
            raise
        finally:
            _active.discard((thread, key))
        registry.pop(key, None)


def evaluate_tracked() -> None:
    """Evaluate all that `track` was given."""
    evaluate_all(tracked, keep_failed=False)


def track(pending: Pending) -> None:
    """Have `synchronize` evaluate pending work, if it is still referenced then."""
    register(tracked, pending)


def untrack(pending: Pending) -> None:
    """Undo `track`. Does nothing if the work is not tracked."""
    tracked.pop(id(pending), None)
