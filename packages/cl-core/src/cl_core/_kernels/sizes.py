"""Checking the sizes of a launch against a kernel's and a device's limits."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .._base.errors import GroupSizeError
from .._devices.device import Device
from .._programs.dispatch import group_limit

Size: TypeAlias = int | Sequence[int]
Sizes: TypeAlias = tuple[int, ...]

_MOST_ITEMS = 2**63
# PoCL counts work-groups in 32 bits, and aborts the process past that.
_MOST_GROUPS = 2**32 - 1


def _sizes(value: Any, what: str) -> Sizes:
    try:
        result = tuple(map(operator.index, value if np.iterable(value) else [value]))
    except TypeError:
        raise TypeError(f"{what} must be an integer or a tuple of integers, not {value!r}") from None
    if not 1 <= len(result) <= 3:
        raise ValueError(f"{what} must have one to three axes, not {len(result)}")
    if min(result) < 0:
        raise ValueError(f"{what} must not be negative: {result}")
    if max(math.prod(result), *result) >= _MOST_ITEMS:
        raise ValueError(f"{what} {result} is too large: a launch must have fewer than 2**63 work-items")
    return result


def offset(global_offset: Size, items: Sizes) -> Sizes:
    """A checked `global_offset`."""
    result = _sizes(global_offset, "global_offset")
    if len(result) != len(items):
        raise ValueError(f"global_offset {result} and global_size {items} differ in their number of axes")
    return result


def _is_same(size: Any, checked: Any) -> bool:
    """Whether a size is one that passed the checks. Equality is not enough: lists change, and 4.0 == 4."""
    kind = type(size)
    if kind is not type(checked):
        return False
    if kind is tuple:
        return size is checked or (set(map(type, size)) == {int} and size == checked)
    return size is None or (kind is int and size == checked)


class SizeChecker:
    """Checks one kernel's sizes. Up to `driver_chooses` items, the driver may pick the group size."""

    def __init__(self, name: str, device: Device, largest_group: int, required: Sequence[int]) -> None:
        self._name = name
        self._device = device
        self._largest_group = largest_group
        self._required = tuple(required) if any(required) else None
        # On a restricted device the driver would choose a group by the hardware's limit.
        free = (
            self._required is None
            and device.max_work_group_size == device._state.hardware.max_work_group_size
        )
        self.driver_chooses = _MOST_GROUPS if free else 0
        self._last: tuple[object, object, tuple[Sizes, Sizes | None]] = (self, self, ((), None))

    def check(self, global_size: Size, local_size: Size | None) -> tuple[Sizes, Sizes | None]:
        """Both sizes as the driver takes them."""
        last_global, last_local, result = self._last
        if not (_is_same(global_size, last_global) and _is_same(local_size, last_local)):
            items = _sizes(global_size, "global_size")
            result = items, self._group(items, local_size)
            self._last = global_size, local_size, result
        return result

    def _group(self, items: Sizes, local_size: Size | None) -> Sizes | None:
        name, device = self._name, self._device
        if local_size is not None:
            group = _sizes(local_size, "local_size")
        elif self._required is not None:
            group = self._required[: len(items)]
        elif math.prod(items) < self.driver_chooses:
            return None
        else:
            group = self._largest_divisor(items)
        if len(group) != len(items):
            raise ValueError(f"local_size {group} and global_size {items} differ in their number of axes")
        if self._required is not None and (*group, 1, 1)[:3] != self._required:
            raise ValueError(f"{name} requires a local_size of {self._required}, not {group}")
        limit = group_limit(device, self._largest_group)
        if not 0 < math.prod(group) <= limit:
            raise GroupSizeError(
                f"local_size {group} must have 1 to {limit} work-items for {name} on {device}"
            )
        if any(map(operator.gt, group, device.max_work_item_sizes)):
            raise GroupSizeError(f"local_size {group} exceeds {device.max_work_item_sizes} on {device}")
        if any(map(operator.mod, items, group)):
            raise ValueError(f"local_size {group} does not divide global_size {items}")
        if math.prod(items) // math.prod(group) > _MOST_GROUPS:
            raise ValueError(f"global_size {items} in groups of {group} makes over {_MOST_GROUPS:,} groups")
        return group

    def _largest_divisor(self, items: Sizes) -> Sizes:
        room, group = self._largest_group, []
        for extent, most in zip(items, self._device.max_work_item_sizes, strict=False):
            group.append(next(size for size in range(min(room, most), 0, -1) if extent % size == 0))
            room //= group[-1]
        return tuple(group)
