"""The device functions of both interfaces, and how a call finds the back end that runs the kernel."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

_T = TypeVar("_T")
Index: TypeAlias = int | np.integer[Any] | tuple[int | np.integer[Any], ...]

running_item: ContextVar[Any] = ContextVar("cl_ka_ext.running_item")
"""The work-item that this thread runs. A back end that calls kernels in CPython sets it."""

item_finders: list[Callable[[], Any]] = []
"""For runtimes that track the running item themselves: functions that give it, or None."""


def current_item() -> Any:
    """The work-item whose methods the device functions call. A compiler replaces this one function."""
    item = running_item.get(None)
    if item is not None:
        return item
    for find in item_finders:
        if (item := find()) is not None:
            return item
    raise RuntimeError("the device functions of ka and ki can only be called inside a kernel")


class Item(abc.ABC):
    """What a work-item does under either interface."""

    @abc.abstractmethod
    def local_memory(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """The group's array for this call site and chain of callers."""

    @abc.abstractmethod
    def barrier(self) -> None:
        """Wait for the work-group."""

    def atomic(self, operation: str, array: NDArray[Any], index: Index, *values: Any) -> Any:
        """Do `atomic_<operation>`, and return the old value. Needed for `supports_atomics`."""
        raise NotImplementedError("this back end has no atomics; test `backend.supports_atomics`")


def local_memory(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array that the work-group shares, one for each call site and chain of callers."""
    array: NDArray[Any] = current_item().local_memory(shape, dtype)
    return array


def barrier() -> None:
    """Wait for the whole work-group, and make its writes to local and global memory visible within it."""
    current_item().barrier()


def unroll(iterable: Iterable[_T]) -> Iterable[_T]:
    """Mark a loop to be unrolled at compile time, so that its variable is a constant in each iteration."""
    return iterable


def atomic_add(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Add to `array[index]` atomically, and return the old value."""
    return current_item().atomic("add", array, index, value)


def atomic_sub(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Subtract from `array[index]` atomically, and return the old value."""
    return current_item().atomic("sub", array, index, value)


def atomic_min(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Lower `array[index]` to at most `value` atomically, and return the old value."""
    return current_item().atomic("min", array, index, value)


def atomic_max(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Raise `array[index]` to at least `value` atomically, and return the old value."""
    return current_item().atomic("max", array, index, value)


def atomic_and(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Apply `&=` to the integer `array[index]` atomically, and return the old value."""
    return current_item().atomic("and", array, index, value)


def atomic_or(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Apply `|=` to the integer `array[index]` atomically, and return the old value."""
    return current_item().atomic("or", array, index, value)


def atomic_xor(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Apply `^=` to the integer `array[index]` atomically, and return the old value."""
    return current_item().atomic("xor", array, index, value)


def atomic_exchange(array: NDArray[Any], index: Index, value: Any) -> Any:
    """Replace `array[index]` atomically, and return the old value."""
    return current_item().atomic("exchange", array, index, value)


def atomic_cas(array: NDArray[Any], index: Index, expected: Any, value: Any) -> Any:
    """Replace `array[index]` if it has the same bits as `expected`, and return the old value."""
    return current_item().atomic("cas", array, index, expected, value)
