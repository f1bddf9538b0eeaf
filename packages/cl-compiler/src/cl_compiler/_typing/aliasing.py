"""Reject kernels whose result would change because a small array is copied where paths join.

In Python, a variable that holds one of two arrays refers to that array. In a kernel it gets a copy, which
differs only if one of them is then written and the other read.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from cl_compiler._errors import Refusal
from cl_compiler._ir.positions import user_position
from cl_compiler._ir.types import Memory, Position, Space

_REMEDY = "Use `.copy()` where the variable is assigned, or update one array in place with `x[:] = ...`."
_ITERATIONS = 3
"""Enough for any conflict: one iteration makes the copies, the next writes one, the third reads another."""


@dataclass(frozen=True, slots=True)
class Access:
    """A read or write of a memory."""

    memory: Memory
    write: bool
    position: Position | None


@dataclass(frozen=True, slots=True)
class Copies:
    """Private memories that are overwritten together, each with the memories that it may be copied from."""

    sources: dict[Memory, list[Memory]]


@dataclass(frozen=True, slots=True)
class Repeat:
    """The events of a loop's body."""

    events: list[Event]


@dataclass(frozen=True, slots=True, eq=False)
class Deferral:
    """The making of a lazy array, which is where NumPy would read its memories."""

    memories: frozenset[Memory]
    position: Position | None
    is_early: bool = False
    """The opposite case: a generator whose clauses run here, where Python would wait for each use."""


@dataclass(frozen=True, slots=True)
class Use:
    """The computing of an element of a lazy array."""

    deferral: Deferral
    position: Position | None


@dataclass(frozen=True, slots=True)
class Synchronisation:
    """A barrier or an atomic, after which other work-items may write what this one has read."""

    position: Position | None


Event: TypeAlias = Access | Copies | Repeat | Deferral | Use | Synchronisation


@dataclass(slots=True)
class _State:
    overlap: Callable[[Memory, Memory], bool]
    holds: dict[Memory, frozenset[object]] = field(default_factory=dict)
    """The Python arrays that each private memory may stand for: shared memories, and tokens for new ones."""
    stale: dict[Memory, Position | None] = field(default_factory=dict)

    def run(self, events: list[Event]) -> None:
        for event in events:
            match event:
                case Access(memory, True, position):
                    self._write(memory, position)
                case Access(memory, False, position) if memory in self.stale:
                    written = user_position(self.stale[memory])
                    where = f"line {written.line}" if written else "an earlier line"
                    problem = f"this array is read here, and {where} may have changed it under another name"
                    raise Refusal(problem, _REMEDY, position)
                case Copies(sources):
                    self._copy(sources)
                case Repeat(body):
                    self._repeat(body)

    def _held(self, memory: Memory) -> frozenset[object]:
        return self.holds.get(memory, frozenset({memory}))

    def _write(self, memory: Memory, position: Position | None) -> None:
        held = self._held(memory)
        shared = [one for one in held if isinstance(one, Memory) and one.space is not Space.PRIVATE]
        if shared and memory.space is Space.PRIVATE:
            problem = f"this array may or may not be a view of `{shared[0].name}`, so it cannot be written"
            raise Refusal(problem, _REMEDY, position)
        for other, theirs in self.holds.items():
            if other is not memory and (
                held & theirs or any(isinstance(one, Memory) and self.overlap(one, memory) for one in theirs)
            ):
                self.stale[other] = position

    def _copy(self, sources: dict[Memory, list[Memory]]) -> None:
        holds = {copy: frozenset().union(*map(self._held, each)) for copy, each in sources.items()}
        stale = {copy: self.stale[one] for copy, each in sources.items() for one in each if one in self.stale}
        for copy, held in holds.items():
            self.holds[copy] = held or frozenset({object()})
            self.stale.pop(copy, None)
        self.stale.update(stale)

    def _repeat(self, body: list[Event]) -> None:
        seen = []
        for _ in range(_ITERATIONS):
            seen.append((dict(self.holds), dict(self.stale)))
            self.run(body)
        for holds, stale in seen:
            self.stale.update(stale)
            self.holds.update({memory: held | self.holds[memory] for memory, held in holds.items()})


def _copied(events: list[Event]) -> set[Memory]:
    found: set[Memory] = set()
    for event in events:
        if isinstance(event, Repeat):
            found |= _copied(event.events)
        elif isinstance(event, Copies):
            found.update(one for copy, each in event.sources.items() if each for one in (copy, *each))
    return found


def _relevant(events: list[Event], copied: set[Memory]) -> list[Event]:
    kept: list[Event] = []
    for event in events:
        match event:
            case Access(memory, write) if memory in copied or (write and memory.space is Space.GLOBAL):
                kept.append(event)
            case Copies(sources) if not copied.isdisjoint(sources):
                kept.append(event)
            case Repeat(body) if inner := _relevant(body, copied):
                kept.append(Repeat(inner))
    return kept


def check(events: list[Event], overlap: Callable[[Memory, Memory], bool]) -> None:
    """Replay a kernel's accesses as if every branch ran. `overlap` says if two memories may share bytes."""
    if copied := _copied(events):
        _State(overlap).run(_relevant(events, copied))
