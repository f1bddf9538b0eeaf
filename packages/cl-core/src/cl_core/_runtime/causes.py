"""Which launches a result depends on, so that a kernel's failure reaches those reads and no others.

After `k(a); b = a + 1`, reading `b` must raise a failure of `k`. So each command has a cause: a graph node
for its own launch, if that can fail, whose parents are the causes of the memory that it uses. Most commands
have none. A cause is closed, and dropped, once none of its launches can still raise.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from .._base.locks import new_lock
from . import reports
from .reports import Failure, Log

# So few that the causes of a loop of launches do not set off the garbage collector.
_FEWEST_TO_SWEEP = 256

# Oldest first, so that one pass closes a whole chain. Call `sweep` when there are `sweep_at` of them.
unswept: list[Cause] = []
sweep_at = _FEWEST_TO_SWEEP
_sweeping = new_lock()


class Cause:
    """The launches `first` to `last` of a `log`, if there is one, and the causes of their inputs."""

    __slots__ = ("first", "is_open", "last", "log", "parents")

    def __init__(self, parents: Sequence[Cause], log: Log | None = None, first: int = 0, last: int = 0):
        self.parents = parents
        self.log = log
        self.first = first
        self.last = last
        self.is_open = True
        unswept.append(self)


def _ancestry(causes: Iterable[Cause]) -> list[Cause]:
    found = list(causes)
    seen = set(found)
    for cause in found:
        for parent in cause.parents:
            if parent.is_open and parent not in seen:
                seen.add(parent)
                found.append(parent)
    return found


def _failures(ancestry: Sequence[Cause]) -> list[Failure]:
    launches: defaultdict[Log, list[tuple[int, int]]] = defaultdict(list)
    for cause in ancestry:
        if (log := cause.log) is not None:
            launches[log].append((cause.first, cause.last))
    failures: list[Failure] = []
    for log, spans in launches.items():
        log.collect(max(last for _, last in spans))
        if log.failures:
            failures += log.failures_among(spans)
    return failures


def failures_of(causes: Iterable[Cause]) -> list[Failure]:
    """The failures among the causes of finished commands, which stay to be raised."""
    return _failures(_ancestry(causes))


def deliver(causes: Iterable[Cause]) -> None:
    """Raise the failures among the causes of finished commands."""
    ancestry = _ancestry(causes)
    reports.raise_first(_failures(ancestry))
    for cause in ancestry:
        cause.is_open, cause.parents, cause.log = False, (), None


def sweep() -> None:
    """Close the causes of launches that succeeded. A loop that never reads would otherwise keep them all."""
    global sweep_at
    for each in reports.logs[:]:
        each.catch_up()
    with _sweeping:
        batch, still_open = unswept[:], []
        for cause in batch:
            log = cause.log
            # This is `is_settled`, without the cost of a call in the usual case.
            if (
                log
                and cause.last <= log.checked
                and (not log.failures or log.is_settled(cause.first, cause.last))
            ):
                log = cause.log = None
            for parent in cause.parents:
                if parent.is_open:
                    still_open.append(cause)
                    break
            else:
                cause.parents = ()
                if log:
                    still_open.append(cause)
                else:
                    cause.is_open = False
        unswept[: len(batch)] = still_open
        sweep_at = max(2 * len(unswept), _FEWEST_TO_SWEEP)
