"""Fitting the size of a group to a device, and to kernels whose limits only their drivers know."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import cl_core as cl
from cl_array._base.tuning import GROUP, SMALLEST_GROUP, group_size
from cl_core.extend import GroupSizeError, set_work_bound, work_bound

_T = TypeVar("_T")

_WORK_OF_AN_ELEMENT = 2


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


def with_work_of(size: float, device: cl.Device, launch: Callable[..., _T], *arguments: object) -> _T:
    """`launch(*arguments)`, for kernels that loop over `size` elements in all.

    cl-core takes any loop for endless. It would then wait in a slow way, and refuse claims on the results.
    """
    before = work_bound(device)
    result = launch(*arguments)
    set_work_bound(device, before + _WORK_OF_AN_ELEMENT * size)
    return result


def launch_groups(
    kernel: Callable[..., object], device: cl.Device, count: int, wanted: int, *arguments: object
) -> None:
    """Launch `count` groups of a kernel that works with groups of any size."""
    in_groups(device, lambda group: kernel(*arguments, global_size=count * group, local_size=group), wanted)
