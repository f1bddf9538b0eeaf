"""The parts of a simulated launch: its groups, sub-groups and items, and the barriers that they pass."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from cl_compiler._simulator import frames
from cl_compiler._simulator.progress import Place, Progress
from cl_core import Device

Sizes = tuple[int, ...]
_SUB_GROUP_SIZE = 16
"""Where the driver chooses a width for each kernel."""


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
    library: bool
    call_chains: frames.CallChains = field(default_factory=frames.CallChains)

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
    items: frozenset[Runner] = frozenset()

    def follows(self, item: Runner, time: int, place: Place) -> bool:
        """Whether an access precedes this barrier on a device too, where no item runs ahead of its group."""
        return time < self.time and (item in self.items or place < self.place)


@dataclass(eq=False, slots=True)
class SubGroup:
    """Items that may wait for each other without the rest of their group."""

    fence: Fence = field(default_factory=Fence)
    """Its last barrier."""


@dataclass(eq=False, slots=True)
class Group:
    position: Sizes
    cooperative: bool
    clock: int = 0
    """Advances at each barrier of the group or of a sub-group."""
    fence: Fence = field(default_factory=Fence)
    """Its last barrier."""
    local_arrays: dict[object, Any] = field(default_factory=dict)
    """The `races.Origin` of each local array."""
    scanned: int = 0
    """The time of its last scan, which gave `prefixes` for the items at `places`."""
    prefixes: list[Any] = field(default_factory=list)
    places: dict[Runner, int] = field(default_factory=dict)


class Runner:
    """One run of the kernel's function, and its place in the launch."""

    __slots__ = ("group", "launch", "local", "position", "root", "state", "sub_group")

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
        self.state: dict[str, Any] = {}

    def __str__(self) -> str:
        return str(self.position[0] if len(self.position) == 1 else self.position)
