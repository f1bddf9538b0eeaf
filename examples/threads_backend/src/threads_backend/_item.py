"""The device functions, as one thread answers them."""

from __future__ import annotations

import inspect
import math
import threading
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cl_ka_ext import ki

_UPDATES: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "exchange": lambda old, new: new,
    "cas": lambda old, expected, new: new if old.tobytes() == expected.tobytes() else old,
}
_atomic_lock = threading.Lock()


class Team:
    """What the threads of a launch share. They run one work-group at a time."""

    def __init__(self, geometry: ki.Geometry) -> None:
        self.geometry = geometry
        self.local_arrays: dict[object, NDArray[Any]] = {}
        self._ended: list[bool] = []
        self._barrier = threading.Barrier(math.prod(geometry.workgroup_size), self._all_arrived)

    def _all_arrived(self) -> None:
        if len(set(self._ended)) > 1:
            raise RuntimeError("some work-items of a group ended, while others wait at a barrier")
        if self._ended[0]:
            self.local_arrays.clear()
        self._ended.clear()

    def meet(self, ended: bool) -> None:
        """Wait for the whole group: at a barrier, or at the kernel's end."""
        self._ended.append(ended)
        self._barrier.wait()

    def abort(self) -> None:
        """Make every wait, now or later, raise BrokenBarrierError."""
        self._barrier.abort()


def _on_axis(sizes: tuple[int, ...], axis: int | None) -> int:
    if axis is None and len(sizes) > 1:
        raise TypeError(f"an axis is needed, since the launch has {len(sizes)}")
    return sizes[axis or 0]


class ThreadItem(ki.WorkItem):
    """One work-item."""

    def __init__(self, team: Team, group: tuple[int, ...], local: tuple[int, ...]) -> None:
        self._team = team
        self._group = group
        self._local = local

    def local_id(self, axis: int | None) -> int:
        return _on_axis(self._local, axis)

    def group_id(self, axis: int | None) -> int:
        return _on_axis(self._group, axis)

    def local_size(self, axis: int | None) -> int:
        return _on_axis(self._team.geometry.workgroup_size, axis)

    def num_groups(self, axis: int | None) -> int:
        return _on_axis(self._team.geometry.num_groups, axis)

    def local_memory(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        # Columns rather than bytecode offsets, which shift as CPython specialises a call.
        frames = traceback.walk_stack(inspect.currentframe())
        site = tuple((frame.f_code, inspect.getframeinfo(frame, 0).positions) for frame, _ in frames)
        return self._team.local_arrays.setdefault(site, np.empty(shape, dtype))

    def barrier(self) -> None:
        self._team.meet(ended=False)

    def atomic(self, operation: str, array: NDArray[Any], index: Any, *values: Any) -> Any:
        with _atomic_lock:
            old = array[index]
            array[index] = _UPDATES[operation](
                old, *(np.asarray(value).astype(old.dtype) for value in values)
            )
        return old
