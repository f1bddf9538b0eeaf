"""Which launches a result depends on, so that a kernel's failure reaches those reads and no others.

A command's cause refers to its own launch, if that can fail, and to the causes of the memory that it uses.
Most commands have none. A cause closes once nothing that it refers to can still raise.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from . import reports
from .reports import Failure, Log

# So few that the causes of a loop of launches do not set off the garbage collector.
_FEWEST_TO_SWEEP = 256

# Oldest first, so that one pass closes a whole chain.
_open: deque[Cause] = deque()
_sweep_at = _FEWEST_TO_SWEEP


class Cause:
    """The launches `first` to `last` of a `log`, if there is one, and the causes of their inputs."""

    __slots__ = ("first", "is_open", "last", "log", "parents")

    def __init__(self, parents: Sequence[Cause], log: Log | None = None, first: int = 0, last: int = 0):
        self.parents = parents
        self.log = log
        self.first = first
        self.last = last
        self.is_open = True
        _open.append(self)


def join(causes: Sequence[Cause]) -> Cause:
    """The cause of a command that cannot fail itself, from those of its inputs."""
    return causes[0] if len(causes) == 1 else Cause(causes)


def _ancestry(causes: Iterable[Cause]) -> list[Cause]:
    found = list(causes)
    seen = set(found)
    for cause in found:
        for parent in cause.parents:
            if parent.is_open and parent not in seen:
                seen.add(parent)
                found.append(parent)
    return found


def deliver(causes: Iterable[Cause]) -> None:
    """Raise the failures among the causes of finished commands."""
    ancestry = _ancestry(causes)
    launches: defaultdict[Log, list[tuple[int, int]]] = defaultdict(list)
    for cause in ancestry:
        if (log := cause.log) is not None:
            launches[log].append((cause.first, cause.last))
    failures: list[Failure] = []
    for log, spans in launches.items():
        log.collect(max(last for _, last in spans))
        if log.failures:
            failures += log.failures_among(spans)
    reports.raise_first(failures)
    for cause in ancestry:
        cause.is_open, cause.parents, cause.log = False, (), None


def sweep() -> None:
    """Close the causes of launches that went well, or a loop that never reads would keep them all."""
    global _sweep_at
    if len(_open) < _sweep_at:
        return
    for log in reports.logs[:]:
        log.catch_up()
    for _ in range(len(_open)):
        try:
            cause = _open.popleft()
        except IndexError:
            break
        if cause.log is not None and cause.log.is_settled(cause.first, cause.last):
            cause.log = None
        for parent in cause.parents:
            if parent.is_open:
                break
        else:
            cause.parents = ()
            cause.is_open = cause.log is not None
        if cause.is_open:
            _open.append(cause)
    _sweep_at = max(2 * len(_open), _FEWEST_TO_SWEEP)
