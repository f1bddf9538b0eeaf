"""Locks that Ctrl-C cannot leave held."""

from __future__ import annotations

import sys
import threading
from typing import Any


def new_lock() -> threading.RLock:
    """A re-entrant lock, for `with`."""
    lock = threading.RLock()
    if sys.version_info[:2] != (3, 14):
        return lock
    # CPython 3.14 handles signals when a built-in `__enter__` returns, before the block is protected.
    # It handles none when a loop takes an item, or when a Python function returns.
    acquisitions = iter(lock.acquire, False)

    def take_lock(self: object) -> None:
        for _ in acquisitions:
            return

    methods: dict[str, Any] = {name: getattr(lock, name) for name in ("__exit__", "acquire", "release")}
    made: threading.RLock = type("RLock", (), {"__enter__": take_lock, **methods})()
    return made
