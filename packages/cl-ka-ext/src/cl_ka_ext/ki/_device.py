"""The functions that a ki kernel calls."""

from __future__ import annotations

import abc
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .._common.items import Item, current_item

_T = TypeVar("_T")


class WorkItem(Item):
    """A running work-item, as a back end implements it: four queries, `local_memory` and `barrier`.

    An axis is in NumPy's order and may be negative. It is None where the kernel gave none, which only a
    launch with one axis allows.
    """

    __module__ = "cl_ka_ext.ki"

    @abc.abstractmethod
    def local_id(self, axis: int | None) -> int:
        """The item's position in its group."""

    @abc.abstractmethod
    def group_id(self, axis: int | None) -> int:
        """The group's position in the launch."""

    @abc.abstractmethod
    def local_size(self, axis: int | None) -> int:
        """The size of a group."""

    @abc.abstractmethod
    def num_groups(self, axis: int | None) -> int:
        """The number of groups."""

    def global_id(self, axis: int | None) -> int:
        """The item's position in the launch."""
        return self.group_id(axis) * self.local_size(axis) + self.local_id(axis)

    def global_size(self, axis: int | None) -> int:
        """The number of items, padding included."""
        return self.num_groups(axis) * self.local_size(axis)

    def sub_group_size(self) -> int:
        """The width of a sub-group. This and the other sub-group methods are for `supports_subgroups`."""
        _no_sub_groups()

    def sub_group_id(self) -> int:
        """The sub-group's position in its group."""
        _no_sub_groups()

    def num_sub_groups(self) -> int:
        """The number of sub-groups in a group."""
        _no_sub_groups()

    def sub_group_local_id(self) -> int:
        """The item's lane."""
        _no_sub_groups()

    def sub_group_barrier(self) -> None:
        """Wait for the sub-group."""
        _no_sub_groups()

    def shuffle_down(self, value: _T, delta: int) -> _T:
        """The value of a higher lane."""
        _no_sub_groups()


def _no_sub_groups() -> NoReturn:
    raise NotImplementedError("this back end has no sub-groups; test `backend.supports_subgroups`")


def _typed(number: int, dtype: DTypeLike) -> Any:
    # `astype` wraps, where a constructor such as `np.int8(300)` raises.
    return number if dtype is int else np.int64(number).astype(dtype)


def local_id(axis: int | None = None, dtype: DTypeLike = int) -> Any:
    """This work-item's position in its work-group."""
    return _typed(current_item().local_id(axis), dtype)


def group_id(axis: int | None = None, dtype: DTypeLike = int) -> Any:
    """The position of this work-group in the launch."""
    return _typed(current_item().group_id(axis), dtype)


def local_size(axis: int | None = None, dtype: DTypeLike = int) -> Any:
    """The size of a work-group."""
    return _typed(current_item().local_size(axis), dtype)


def num_groups(axis: int | None = None, dtype: DTypeLike = int) -> Any:
    """The number of work-groups."""
    return _typed(current_item().num_groups(axis), dtype)


def global_id(axis: int | None = None, dtype: DTypeLike = int) -> Any:
    """This work-item's position in the launch. The last axis varies fastest."""
    return _typed(current_item().global_id(axis), dtype)


def global_size(axis: int | None = None, dtype: DTypeLike = int) -> Any:
    """The number of work-items, which is the ndrange rounded up to whole groups."""
    return _typed(current_item().global_size(axis), dtype)


def sub_group_size(dtype: DTypeLike = int) -> Any:
    """The width of a sub-group. The last one of a work-group may have fewer items."""
    return _typed(current_item().sub_group_size(), dtype)


def sub_group_id(dtype: DTypeLike = int) -> Any:
    """The position of this sub-group in its work-group."""
    return _typed(current_item().sub_group_id(), dtype)


def num_sub_groups(dtype: DTypeLike = int) -> Any:
    """The number of sub-groups in a work-group."""
    return _typed(current_item().num_sub_groups(), dtype)


def sub_group_local_id(dtype: DTypeLike = int) -> Any:
    """This work-item's lane: its position in its sub-group."""
    return _typed(current_item().sub_group_local_id(), dtype)


def sub_group_barrier() -> None:
    """Wait for the sub-group, and make its writes to local and global memory visible within it."""
    current_item().sub_group_barrier()


def shuffle_down(value: _T, delta: int) -> _T:
    """The `value` of the lane `delta` above this one, or this item's own if there is none."""
    shuffled: _T = current_item().shuffle_down(value, delta)
    return shuffled
