"""The functions that a ka kernel calls."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._common.items import Item, current_item
from .._common.sizes import Sizes

_T = TypeVar("_T")


class WorkItem(Item):
    """A running work-item, as a back end implements it. Each tuple has the rank of the ndrange."""

    __module__ = "cl_ka_ext.ka"

    @abc.abstractmethod
    def ndrange(self) -> Sizes:
        """The ndrange, without padding."""

    @abc.abstractmethod
    def group_size(self) -> Sizes:
        """The size of a group."""

    @abc.abstractmethod
    def local_indices(self) -> Sizes:
        """The item's position in its group."""

    @abc.abstractmethod
    def group_indices(self) -> Sizes:
        """The group's position in the launch."""

    @abc.abstractmethod
    def group_reduce(self, op: Callable[[_T, _T], _T], value: _T) -> _T:
        """Combine the values of the group's items in order, without those of padding items."""

    def global_indices(self) -> Sizes:
        """The item's position in the ndrange."""
        parts = zip(self.group_indices(), self.group_size(), self.local_indices(), strict=True)
        return tuple([group * size + local for group, size, local in parts])

    def group_counts(self) -> Sizes:
        """The number of groups on each axis."""
        return tuple(
            [-(-extent // size) for extent, size in zip(self.ndrange(), self.group_size(), strict=True)]
        )


def _linear(indices: Sizes, extents: Sizes) -> int:
    linear = 0
    for index, extent in zip(indices, extents, strict=True):
        linear = linear * extent + index
    return linear


def ndrange() -> Sizes:
    """The ndrange of the launch, without padding."""
    sizes: Sizes = current_item().ndrange()
    return sizes


def group_size() -> Sizes:
    """The size of a work-group on each axis."""
    sizes: Sizes = current_item().group_size()
    return sizes


def global_indices() -> Sizes:
    """This work-item's position in the ndrange. The last axis varies fastest."""
    indices: Sizes = current_item().global_indices()
    return indices


def local_indices() -> Sizes:
    """This work-item's position in its work-group."""
    indices: Sizes = current_item().local_indices()
    return indices


def group_indices() -> Sizes:
    """The position of this work-group in the launch."""
    indices: Sizes = current_item().group_indices()
    return indices


def global_index() -> int:
    """This work-item's position in the unpadded ndrange, counted in C order."""
    return _linear(global_indices(), ndrange())


def local_index() -> int:
    """This work-item's position in its work-group, counted in C order."""
    return _linear(local_indices(), group_size())


def group_index() -> int:
    """The position of this work-group in the launch, counted in C order."""
    return _linear(group_indices(), current_item().group_counts())


def private_memory(shape: int | Sizes, dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array of this work-item's own, whose shape is known at compile time."""
    return np.empty(shape, dtype)


def group_reduce(op: Callable[[_T, _T], _T], value: _T) -> _T:
    """Combine the values of the work-group with an associative function. Every item gets the result.

    The order is that of `local_index`, so `op` need not commute. Padding items are left out.
    """
    result: _T = current_item().group_reduce(op, value)
    return result
