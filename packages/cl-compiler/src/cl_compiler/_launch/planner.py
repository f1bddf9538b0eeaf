"""Check the sizes of a launch, choose its group size, and pad it to whole groups."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from cl_compiler._ir.types import MAX_EXTENT
from cl_core import Device, Program
from cl_core.extend import GroupSizeError, group_limit, prepare_launch

Size: TypeAlias = int | Sequence[int]
Sizes: TypeAlias = tuple[int, ...]
Plan: TypeAlias = tuple[Sizes, Sizes | None, Sizes]
"""`global_size`; then in OpenCL's order the padded size, or None if there is no item, and the group."""
Shape: TypeAlias = tuple[Size, Size | None]
"""`global_size` and `local_size`, as they were given."""

_MOST_GROUPS = 2**32 - 1  # PoCL counts work-groups in 32 bits, and aborts the process past that.
_GPU_GROUP = 256
_GPU_WARP = 32
_CPU_GROUP = 4096
_CPU_VECTOR = 16
_GROUPS_PER_CORE = 8
_KEPT_PLANS = 1024
"""Enough for a loop over the rows of a triangle, in which each launch has another size."""


def sizes(value: Any, name: str) -> Sizes:
    """A size as a tuple of integers."""
    if type(value) is int:
        return (value,)
    is_sequence = type(value) is tuple or isinstance(value, Sequence)  # The first test is ten times as fast.
    try:
        return tuple(map(operator.index, value)) if is_sequence else (operator.index(value),)
    except TypeError:
        raise TypeError(f"{name} must be an integer or a tuple of integers, not {value!r}") from None


def check_rank(rank: int) -> int:
    """Refuse a number of axes that OpenCL does not have."""
    if not 1 <= rank <= 3:
        raise ValueError(f"a launch has one to three axes, not {rank}")
    return rank


def smallest(rank: int) -> tuple[Sizes, Sizes]:
    """The shape of a launch of one item."""
    return (1,) * rank, (1,) * rank


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


class Planner:
    """Plans the sizes of each launch of one compiled kernel. Sizes are in NumPy's order."""

    def __init__(
        self,
        name: str,
        device: Device,
        rank: int,
        cooperative: bool,
        largest_group: int,
        program: Program | None = None,
        whole_groups: bool = False,
    ) -> None:
        self._name = name
        self._device = device
        self._program = program
        self._whole_groups = whole_groups
        self._rank = rank
        self._cooperative = cooperative
        self._largest_group = largest_group
        self._limits = tuple(device.max_work_item_sizes[:rank][::-1])
        self._plan = functools.lru_cache(_KEPT_PLANS)(self._make_plan)
        self.last: tuple[object, object, Plan | None] = (self, self, None)
        """The last immutable arguments of `plan`, and its result. Launches compare them by identity."""

    def plan(self, global_size: Size, local_size: Size | None) -> Plan | None:
        """How to launch, or None if this is another rank than the kernel was compiled for."""
        items = sizes(global_size, "global_size")
        if len(items) != self._rank:
            return None
        plan = self._plan(items, None if local_size is None else sizes(local_size, "local_size"))
        if type(global_size) in (int, tuple) and (local_size is None or type(local_size) in (int, tuple)):
            self.last = global_size, local_size, plan
        return plan

    def _make_plan(self, items: Sizes, group: Sizes | None) -> Plan:
        if min(items) < 0:
            raise ValueError(f"global_size must not be negative: {items}")
        if max(*items, math.prod(items)) >= MAX_EXTENT:
            raise ValueError(f"global_size {items} is too large: a launch has fewer than 2**48 work-items")
        if group is not None:
            self._check_group(items, group)
        elif self._cooperative:
            raise ValueError(f"{self._cooperation} so it needs a local_size that divides global_size")
        if 0 in items:
            return items, None, ()
        group = group or self._choose_group(items)
        padded = tuple(map(_round_up, items, group))
        if math.prod(padded) // math.prod(group) > _MOST_GROUPS:
            raise ValueError(f"global_size {items} in groups of {group} makes over {_MOST_GROUPS:,} groups")
        if self._program is not None and self._whole_groups:
            prepare_launch(
                self._program, tuple(map(operator.floordiv, padded, group))[::-1], (1,) * len(group)
            )
        elif self._program is not None:
            prepare_launch(self._program, padded[::-1], group[::-1])
        return items, padded[::-1], group[::-1]

    @property
    def _cooperation(self) -> str:
        return f"{self._name}() uses barriers, local arrays or group operations,"

    def _check_group(self, items: Sizes, group: Sizes) -> None:
        if len(group) != len(items):
            raise ValueError(f"local_size {group} and global_size {items} differ in their number of axes")
        limit = group_limit(self._device, self._largest_group)
        if min(group) < 1 or math.prod(group) > limit:
            room = f"1 to {limit} work-items for {self._name}() on {self._device.name}"
            raise GroupSizeError(f"local_size {group} must have {room}")
        if any(map(operator.gt, group, self._limits)):
            raise GroupSizeError(
                f"local_size {group} exceeds {self._limits}, the limits of {self._device.name}"
            )
        if self._cooperative and any(map(operator.mod, items, group)):
            raise ValueError(f"{self._cooperation} so local_size {group} must divide global_size {items}")

    def _choose_group(self, items: Sizes) -> Sizes:
        """Powers of two, since PoCL compiles again for each size, and longest on the fastest axis."""
        # Few items go in small groups, so that they reach many compute units.
        room = min(max(math.prod(items) // self._device.compute_units, _GPU_WARP), _GPU_GROUP)
        if self._device.type == "cpu":
            share = math.prod(items) // (_GROUPS_PER_CORE * self._device.compute_units)
            room = min(max(share, _CPU_VECTOR), _CPU_GROUP)
        room = 1 << min(room, self._largest_group).bit_length() - 1
        group: list[int] = []
        for extent, limit in zip(items[::-1], self._limits[::-1], strict=True):
            size = min(room, 1 << limit.bit_length() - 1, 1 << (extent - 1).bit_length())
            while size > 2 * _CPU_VECTOR and _round_up(extent, size) > 1.125 * extent:
                size //= 2
            group.insert(0, size)
            room //= size
        return tuple(group)
