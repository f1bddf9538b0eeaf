"""Fitting the size of a group to a device, and to kernels whose limits only their drivers know."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import cl_core as cl
from cl_array._base.tuning import GROUP, SMALLEST_GROUP, group_size
from cl_core.extend import GroupSizeError

_T = TypeVar("_T")


def in_groups(device: cl.Device, work: Callable[[int], _T], wanted: int = GROUP) -> _T:
    """`work(group)` for the largest size of group that its kernels take, halving from the wanted one.

    A kernel that needs many registers may allow fewer work-items than its device. `work` then starts again,
    so until its last launch it must write only new memory.
    """
    group = group_size(device, wanted)
    while True:
        try:
            return work(group)
        except GroupSizeError:
            if group <= SMALLEST_GROUP:
                raise
        group //= 2


def launch_groups(
    kernel: Callable[..., object], device: cl.Device, count: int, wanted: int, *arguments: object
) -> None:
    """Launch `count` groups of a kernel that works with groups of any size."""
    in_groups(device, lambda group: kernel(*arguments, global_size=count * group, local_size=group), wanted)
