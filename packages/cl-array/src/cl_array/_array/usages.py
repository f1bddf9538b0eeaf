"""The `_usage` of arrays whose NumPy form is not on a device's memory. `direct` describes the states."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cl_array._lazy import schedule
from cl_core.extend import HOST


@dataclass(slots=True, eq=False)
class OwnUsage:
    """Like cl-core's `Usage`. Writers hold the graph's lock, under which a value moves to the device."""

    queue: Any
    origin: Any = None
    """If a value shares this with its views, its NumPy array. Once the value has moved, `queue` is None."""
    readers: Any = None
    lock: Any = schedule.lock
    is_dirty: bool = False


UNSEEN, VALUE = OwnUsage(None), OwnUsage(HOST)


def lend(array: Any, values: Any) -> Any:
    """The usage for a view of a value's NumPy array, or `VALUE` if another thread has just changed it."""
    lent = OwnUsage(HOST, values)
    # No call comes between the test and the store.
    if array._usage is VALUE and array._host is values:
        array._usage = lent
        return lent
    return VALUE


def is_lent(usage: Any) -> bool:
    """Whether a usage is that of a value and its views."""
    return type(usage) is OwnUsage and usage.origin is not None
