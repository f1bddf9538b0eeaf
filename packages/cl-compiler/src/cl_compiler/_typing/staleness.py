"""Reject kernels that use a lazy array after what it reads may have changed.

NumPy computes an array expression where it is written, and a kernel where its elements are used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from cl_compiler._errors import Refusal
from cl_compiler._ir.positions import user_position
from cl_compiler._ir.types import Memory, Position, Space
from cl_compiler._typing.aliasing import Access, Copies, Deferral, Event, Repeat, Synchronisation, Use

_REMEDY = "Use the expression before that, or assign it to a row of a work array, as in `work[i] = ...`."


def flat(events: list[Event]) -> Iterator[Event]:
    """Some events, with those of loops in line."""
    for event in events:
        yield from flat(event.events) if isinstance(event, Repeat) else (event,)


def _line(position: Position | None) -> str:
    found = user_position(position)
    return f"line {found.line}" if found else "another line"


def too_early(deferral: Deferral, changed: str, position: Position | None) -> Refusal:
    """The refusal of a generator whose input changes between its items."""
    problem = (
        f"the clauses of the generator of {_line(deferral.position)} run at once, but {changed} changes later"
    )
    return Refusal(
        problem, "Write plain loops, or a list comprehension if the old values are meant.", position
    )


class _Replay:
    def __init__(self, events: list[Event], overlap: Callable[[Memory, Memory], bool]) -> None:
        self._overlap = overlap
        self._shared = dict.fromkeys(
            event.memory
            for event in flat(events)
            if isinstance(event, Access) and event.write and event.memory.space is not Space.PRIVATE
        )
        self._clock = 0
        self._made: dict[Deferral, int] = {}
        self._changed: dict[Memory, tuple[int, Event]] = {}
        """When each memory was last written, and by what."""

    def run(self, events: list[Event]) -> None:
        for event in events:
            match event:
                case Deferral():
                    self._made[event] = self._clock
                case Use():
                    self._use(event)
                case Repeat(body):
                    for later in flat(body):  # The iteration before has done all that the body does.
                        self._note_changes(later)
                    self.run(body)
                case _:
                    self._note_changes(event)

    def _note_changes(self, event: Event) -> None:
        self._clock += 1
        match event:
            case Access(memory, True):
                self._changed[memory] = self._clock, event
            case Copies(sources):
                self._changed.update(dict.fromkeys(sources, (self._clock, event)))
            case Synchronisation():
                self._changed.update(dict.fromkeys(self._shared, (self._clock, event)))

    def _use(self, use: Use) -> None:
        deferral = use.deferral
        for written, (time, event) in self._changed.items():
            if time > self._made[deferral] and any(
                read is written or self._overlap(read, written) for read in deferral.memories
            ):
                if deferral.is_early:
                    raise too_early(deferral, f"`{written.name or 'an array'}`", use.position)
                cause = _line(None if isinstance(event, Copies) else getattr(event, "position", None))
                if isinstance(event, Synchronisation):
                    cause = f"other work-items, which synchronise at {cause},"
                problem = (
                    f"the array expression of {_line(deferral.position)} has a run-time length, so it is "
                    f"computed here, after {cause} may have changed `{written.name or 'an array'}`"
                )
                raise Refusal(problem, _REMEDY, use.position)


def check(events: list[Event], overlap: Callable[[Memory, Memory], bool]) -> None:
    """Replay a kernel's events as if every branch ran. `overlap` says if two memories may share bytes."""
    if any(isinstance(event, Use) for event in flat(events)):
        _Replay(events, overlap).run(events)
