"""A simulated work-item, whose methods are the intrinsics."""

from __future__ import annotations

import copy
import itertools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import greenlet  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from cl_compiler._simulator import frames
from cl_compiler._simulator.arrays import Watched
from cl_compiler._simulator.groups import Runner
from cl_compiler._simulator.progress import Place
from cl_compiler._simulator.races import Origin, granule, new_history


class Stopped(BaseException):
    """Ends a padding item."""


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


class Item(Runner):
    """A work-item, with a method for each intrinsic."""

    __slots__ = ()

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

    def stop_unless(self, condition: object) -> None:
        if not condition:
            raise Stopped

    def read_only(self, array: Any) -> Any:
        return array  # The compiler has already rejected any write.

    def atomic(self, array: Any, index: Any, update: Callable[[Any], Any]) -> Any:
        watched = array if type(array) is Watched else Watched(array, Origin("", array))
        return watched.update_atomically(index, update)

    def local_array(self, shape: Any, dtype: Any) -> Watched:
        extents = tuple(map(operator.index, shape if isinstance(shape, (tuple, list)) else (shape,)))
        key = self.launch.call_chains.of(sys._getframe(1), self.root), extents, np.dtype(dtype)
        arrays, device = self.group.local_arrays, self.launch.device
        if key not in arrays:
            if min(extents, default=0) < 0:
                raise ValueError(f"the local array has the negative shape {extents}")
            size = math.prod(extents) * key[2].itemsize + sum(each.array.nbytes for each in arrays.values())
            if size > device.local_memory_size:
                problem = f"kernel {self.launch.name!r} needs {size:,} bytes of local memory"
                raise ValueError(f"{problem}, and {device} has {device.local_memory_size:,}")
            array = np.zeros(extents, dtype)
            arrays[key] = origin = Origin("", array, new_history(), granule([array]), is_local=True)
            origin.holder = Watched(array, origin)
        holder: Watched = arrays[key].holder
        return holder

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
        frame = frames.user_frame(self.launch.library)
        values: list[tuple[int, Any]] = scheduler.switch(
            Wait(whole_group, place, frames.Line(frame.f_code, frame.f_lineno), value)
        )
        return values
