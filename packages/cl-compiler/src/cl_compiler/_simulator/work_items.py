"""A simulated work-item, whose methods are the intrinsics, and the launch and group that it belongs to."""

from __future__ import annotations

import copy
import itertools
import math
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

import greenlet  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from cl_compiler._simulator import frames
from cl_compiler._simulator.arrays import Watched
from cl_compiler._simulator.progress import Place, Progress
from cl_compiler._simulator.races import Access, Origin, granule, new_history
from cl_core import Device

Sizes = tuple[int, ...]

_SUB_GROUP_SIZE = 16
"""Where the driver chooses a width for each kernel."""


class Stopped(BaseException):
    """Ends a padding item."""


@dataclass(eq=False, slots=True)
class Launch:
    """What all items have in common. Sizes are in NumPy's order."""

    name: str
    body: Callable[[], object]
    arguments: tuple[Any, ...]
    device: Device
    global_size: Sizes
    local_size: Sizes
    cooperative: bool
    seed: int
    progress: Progress
    sites: frames.Sites = field(default_factory=frames.Sites)

    @property
    def num_groups(self) -> Sizes:
        """The groups along each axis."""
        return tuple(-(-n // size) for n, size in zip(self.global_size, self.local_size, strict=True))

    @property
    def sub_group_size(self) -> int:
        """The width of a sub-group."""
        return self.device.sub_group_size or _SUB_GROUP_SIZE


class Fence(NamedTuple):
    """A barrier that has been passed, and the items that waited at it."""

    time: int = 0
    place: Place = ()
    items: frozenset[Item] = frozenset()

    def follows(self, access: Access) -> bool:
        """Whether an access comes first on a device too. Here, an item that skips a barrier runs ahead."""
        return access.time < self.time and (access.item in self.items or access.place < self.place)


@dataclass(eq=False, slots=True)
class SubGroup:
    """Items that may wait for each other without the rest of their group."""

    fence: Fence = field(default_factory=Fence)
    """Its last barrier."""


@dataclass(eq=False, slots=True)
class Group:
    """A work-group."""

    position: Sizes
    cooperative: bool
    clock: int = 0
    """Advances at each barrier of the group or of a sub-group."""
    fence: Fence = field(default_factory=Fence)
    """Its last barrier."""
    local_arrays: dict[object, tuple[Origin, Watched]] = field(default_factory=dict)
    scanned: int = 0
    """The time of its last scan, which gave `prefixes` for the items at `places`."""
    prefixes: list[Any] = field(default_factory=list)
    places: dict[Item, int] = field(default_factory=dict)

    def holder_of(self, origin: Origin) -> Watched:
        """The object that `local_array` returns for a local array."""
        return next(array for each, array in self.local_arrays.values() if each is origin)

    def check_reads(self) -> None:
        """Raise RaceError if an item has read local memory that nothing had written."""
        for origin, _ in self.local_arrays.values():
            origin.check_reads()


class Wait(NamedTuple):
    """Where an item waits for others, and the value that it brings them."""

    whole_group: bool
    place: Place
    line: frames.Line
    value: Any
    """None at a plain barrier."""

    def joins(self, other: Wait) -> bool:
        """Whether two items meet."""
        return self.place == other.place and self.whole_group is other.whole_group


class Item:
    """One run of the kernel's function."""

    __slots__ = ("_state", "group", "launch", "local", "position", "root", "sub_group")

    def __init__(self, launch: Launch, group: Group, sub_group: SubGroup, local: Sizes) -> None:
        self.launch = launch
        self.group = group
        self.sub_group = sub_group
        self.local = local
        self.position: Sizes = tuple(
            map(operator.add, map(operator.mul, group.position, launch.local_size), local)
        )
        self.root: FrameType | None = None
        """While the item runs, the frame that called the kernel."""
        self._state: dict[str, Any] | None = None

    def __str__(self) -> str:
        return str(self.position[0] if len(self.position) == 1 else self.position)

    def global_id(self, axis: int | None) -> int:
        return self.position[axis or 0]

    def local_id(self, axis: int | None) -> int:
        return self.local[axis or 0]

    def group_id(self, axis: int | None) -> int:
        return self.group.position[axis or 0]

    def global_size(self, axis: int | None) -> int:
        return self.launch.global_size[axis or 0]

    def local_size(self, axis: int | None) -> int:
        return self.launch.local_size[axis or 0]

    def num_groups(self, axis: int | None) -> int:
        return self.launch.num_groups[axis or 0]

    def sub_group_size(self) -> int:
        return self.launch.sub_group_size

    def has_feature(self, name: str) -> bool:
        return name in self.launch.device.features

    def launch_rank(self) -> int:
        return len(self.position)

    def launch_argument(self, position: int) -> Any:
        return self.launch.arguments[position]

    def launch_seed(self) -> int:
        return self.launch.seed

    def private_state(self) -> dict[str, Any]:
        if self._state is None:
            self._state = {}
        return self._state

    def stop_unless(self, condition: object) -> None:
        if not condition:
            raise Stopped

    def read_only(self, array: Any) -> Any:
        return array  # The type check has refused any write.

    def atomic(self, array: Any, index: Any, update: Callable[[Any], Any]) -> Any:
        watched = array if type(array) is Watched else Watched(array, Origin("", array))
        return watched.update_atomically(index, update)

    def local_array(self, shape: Any, dtype: Any) -> Watched:
        extents = tuple(map(operator.index, shape if isinstance(shape, (tuple, list)) else (shape,)))
        key = self.launch.sites.of(sys._getframe(1), self.root), extents, np.dtype(dtype)
        arrays, device = self.group.local_arrays, self.launch.device
        if key not in arrays:
            if min(extents, default=0) < 0:
                raise ValueError(f"the local array has the negative shape {extents}")
            size = math.prod(extents) * key[2].itemsize + sum(
                each.array.nbytes for each, _ in arrays.values()
            )
            if size > device.local_memory_size:
                problem = f"kernel {self.launch.name!r} needs {size:,} bytes of local memory"
                raise ValueError(f"{problem}, and {device} has {device.local_memory_size:,}")
            array = np.zeros(extents, dtype)
            origin = Origin("", array, new_history(), granule([array]), is_local=True)
            arrays[key] = origin, Watched(array, origin)
        return arrays[key][1]

    def barrier(self) -> None:
        self._wait(True, None)

    def group_prefixes(self, op: Callable[[Any, Any], Any], value: Any) -> tuple[list[Any], int]:
        """Wait at a barrier, and give the inclusive scan of the live items' values, and this one's place."""
        own, group = copy.deepcopy(value), self.group
        pairs = self._wait(True, (self, own))
        if group.scanned != group.fence.time:  # The first item to go on does the work for all.
            items, values = zip(*(pair for _, pair in pairs), strict=True)
            group.prefixes = [*itertools.accumulate(values, lambda total, new: op(copy.deepcopy(total), new))]
            group.scanned, group.places = group.fence.time, {item: place for place, item in enumerate(items)}
        return group.prefixes, group.places.pop(self)

    def sub_group_exchange(self, value: Any) -> list[tuple[int, Any]]:
        """Give each live item's lane with its value. An exchange of None is the sub-group's barrier."""
        return self._wait(False, value)

    def _wait(self, whole_group: bool, value: Any) -> list[tuple[int, Any]]:
        place = self.launch.progress.of(sys._getframe(2), self.root)
        scheduler = greenlet.getcurrent().parent
        if scheduler is None:
            raise RuntimeError("a work-item cannot wait here, since the compiled kernel has no barrier")
        values: list[tuple[int, Any]] = scheduler.switch(Wait(whole_group, place, frames.user_line(), value))
        return values
