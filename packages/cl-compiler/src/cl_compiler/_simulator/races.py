"""Who touched each element of shared memory, and which accesses conflict.

Two accesses are ordered if one item made both, or if a barrier of their group or sub-group lies between them.
Nothing orders different groups. All others are concurrent, and conflict unless both read, both are atomic, or
both write the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cl_compiler._errors import RaceError
from cl_compiler._simulator import frames
from cl_compiler._simulator.groups import Runner
from cl_compiler._simulator.progress import Place

READ, WRITE, ATOMIC = "reads", "writes", "atomically updates"
_RIVALS = {READ: (WRITE, ATOMIC), WRITE: (WRITE, ATOMIC, READ), ATOMIC: (WRITE, READ)}


def address_of(array: NDArray[Any]) -> int:
    """The address of an array's first element."""
    address: int = array.__array_interface__["data"][0]
    return address


def numbers_in(array: NDArray[Any], suffix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    """An array of numbers, or each field of an array of records, with the subscripts that select it."""
    if array.dtype.names is None:
        yield suffix, array
    for name in array.dtype.names or ():
        yield from numbers_in(array[name], f"{suffix}[{name!r}]")


def addresses_in(array: NDArray[Any]) -> NDArray[np.int64]:
    """The address of each element."""
    addresses = np.full(array.shape, address_of(array), np.int64)
    for axis, (extent, stride) in enumerate(zip(array.shape, array.strides, strict=True)):
        addresses.swapaxes(axis, -1)[...] += np.arange(extent) * stride
    return addresses


def granule(arrays: list[NDArray[Any]]) -> int:
    """The largest block of bytes that every access to these arrays touches wholly or not at all."""
    start, size = address_of(arrays[0]), 0
    for array in arrays:
        for _, numbers in numbers_in(array):
            part = numbers.itemsize // (2 if numbers.dtype.kind == "c" else 1)
            size = math.gcd(size, part, address_of(numbers) - start, *numbers.strides)
    return size or 1


class Access(NamedTuple):
    """A read or a write by an item, at a time on its group's clock."""

    kind: str
    item: Runner
    time: int
    origin: Origin
    line: frames.Line
    place: Place

    def is_concurrent(self, item: Runner) -> bool:
        """Whether nothing orders this before what an item does now."""
        other = self.item
        if other.group is not item.group:
            return True
        if other is item or item.group.fence.follows(other, self.time, self.place):
            return False
        return other.sub_group is not item.sub_group or not item.sub_group.fence.follows(
            other, self.time, self.place
        )


History: TypeAlias = dict[str, dict[int, tuple[Access, ...]]]
"""For each kind of access and each address: the newest access, after the oldest one concurrent with it.

Groups run one after another, and so do sub-groups between barriers. Hence whatever conflicts with an access
that was dropped also conflicts with one of these.
"""


def new_history() -> History:
    return {kind: {} for kind in _RIVALS}


@dataclass(eq=False, slots=True)
class Origin:
    """An argument, captured array or local array, of which a kernel may hold many views."""

    name: str
    array: NDArray[Any]
    history: History | None = None
    """None if the kernel only reads this memory."""
    granule: int = 1
    is_local: bool = False
    written: bool = False
    escaped: bool = False
    """Whether the kernel holds a plain NumPy view of it, whose accesses go unseen."""
    holder: Any = None
    """For a local array, the object that `local_array` returns."""
    unwritten_reads: list[tuple[int, Access]] = field(default_factory=list)

    def note(self, item: Runner, kind: str, address: int, size: int, changed: bool = True) -> None:
        """Record an access to one number, and raise RaceError if it conflicts with an earlier one."""
        self.note_all(item, kind, (address,), size, (changed,))

    def note_all(
        self, item: Runner, kind: str, addresses: Iterable[int], size: int, changes: Iterable[bool]
    ) -> None:
        """Like `note`, for several numbers. `changes` tells for each whether a write gave it other bits."""
        history, frame = self.history, frames.user_frame(item.launch.library)
        # A kernel's code is always in a function, so this is an expression typed into a debugger.
        if history is None or frame.f_code.co_name == "<module>":
            return
        place = item.launch.progress.of(frame, item.root) if item.group.cooperative else ()
        access = Access(kind, item, item.group.clock, self, frames.Line(frame.f_code, frame.f_lineno), place)
        own = history[kind]
        for address, changed in zip(addresses, changes, strict=False):
            for cell in range(address, address + size, self.granule):
                self._check(history, access, cell, changed)
                for earlier in own.get(cell, ()):
                    if earlier.is_concurrent(item):
                        own[cell] = earlier, access
                        break
                else:
                    own[cell] = (access,)

    def _check(self, history: History, access: Access, cell: int, changed: bool) -> None:
        kind, item = access.kind, access.item
        writes = history[WRITE].get(cell, ())
        if self.is_local and not writes and kind is not WRITE and not self.unwritten_reads:
            # Report this at the next barrier: if another item writes it first, the race is a better report.
            self.find_name(item)
            self.unwritten_reads.append((cell, access))
        for rival in _RIVALS[kind]:
            earlier = history[rival].get(cell, ())
            concurrent = [other for other in earlier if other.is_concurrent(item)] if earlier else earlier
            if not concurrent:
                continue
            if rival is WRITE and kind is WRITE and not changed:
                return
            # Concurrent writes stored the same bits, so a read is safe if any of them is ordered before it.
            if rival is not WRITE or kind is not READ or len(concurrent) == len(earlier):
                self.find_name(item)
                raise _race(concurrent[0], access, cell)

    def find_name(self, item: Runner) -> None:
        """Name a local array after the outermost variable of a running item that holds it."""
        if not self.name:
            for frame in frames.callers(frames.user_frame(item.launch.library), item.root):
                for name, value in frame.f_locals.items():
                    if value is self.holder:
                        self.name = self.name or name

    def element(self, address: int) -> str:
        """How the user would write the element that holds a byte."""
        name = self.name or "local_array(...)"
        for suffix, numbers in numbers_in(self.array):
            distances = address - addresses_in(numbers)
            for place in np.argwhere((distances >= 0) & (distances < numbers.itemsize)):
                outer, inner = (", ".join(map(str, part)) for part in np.split(place, [self.array.ndim]))
                return f"`{name}[{outer or '()'}]{suffix}{f'[{inner}]' if inner else ''}`"
        return f"`{name}`"

    def check_reads(self) -> None:
        """Raise RaceError if an item has read an element of this local array that nothing had written."""
        for cell, read in () if self.escaped else self.unwritten_reads:
            raise RaceError(
                f"{self.element(cell)} in local memory is read before anything writes it\n"
                f"{_account(read, cell)}\n"
                "A local array starts with arbitrary contents. Write the element first, then call barrier()."
            )


def _account(access: Access, cell: int) -> str:
    return f"Work-item {access.item} {access.kind} {access.origin.element(cell)}:\n{access.line}"


def _race(first: Access, second: Access, cell: int) -> RaceError:
    group = second.item.group
    if not group.cooperative:
        remedy = "Work-items run in any order. Write to another array or element, or use an atomic function."
    elif first.item.group is group:
        remedy = "Put a barrier() between the two, or use atomic functions for both."
    else:
        remedy = (
            "They are in different work-groups, which no barrier orders. "
            "Use atomic functions for both, or two launches."
        )
    space = "local" if second.origin.is_local else "global"
    return RaceError(
        f"data race on {second.origin.element(cell)} in {space} memory\n"
        f"{_account(first, cell)}\n{_account(second, cell)}\n{remedy}"
    )
