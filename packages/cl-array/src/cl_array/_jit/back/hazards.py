"""Decide where the items of a team need a barrier, and how large a team must wait at it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

from cl_array._jit.back.steps import Team
from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.expressions import Buffer


class Access(NamedTuple):
    """Reads or writes of an array. `scope` is the whole team, or the first of the smaller ones in it."""

    buffer: Buffer
    writes: bool
    scope: Team


Pending: TypeAlias = dict[Access, Team]
"""The accesses since the team's last barrier, each with the largest team that has waited after it."""


def accesses(reads: Iterable[Buffer], writes: Iterable[Buffer], scope: Team) -> list[Access]:
    """The accesses of a statement."""
    return [*(Access(each, False, scope) for each in reads), *(Access(each, True, scope) for each in writes)]


def joined(*states: Pending) -> Pending:
    """What is pending where paths join."""
    found: Pending = {}
    for state in states:
        for access, waited in state.items():
            found[access] = min(waited, found.get(access, waited))
    return found


class Hazards:
    """Follows the accesses of one team in the order in which its statements are written."""

    def __init__(self, team: Team, write_barrier: Callable[[Team], None]) -> None:
        self.team, self._write_barrier = team, write_barrier
        self.pending: Pending = {}
        self._heads: dict[Access, list[Access]] = {}
        """For each open loop, a mark of its start, and the accesses that no barrier separates from it."""
        self._exits: list[list[Pending]] = []

    def barrier(self, team: Team) -> None:
        """Have each team of some size wait."""
        self._write_barrier(team)
        waited = {access: max(before, team) for access, before in self.pending.items()}
        self.pending = {} if team is self.team else waited

    def separate(self, following: Iterable[Access]) -> None:
        """Write the smallest barrier, if any, that orders what is pending before some accesses."""
        needed = [
            max(one.scope, other.scope)
            for one in following
            for other, waited in self.pending.items()
            if (one.writes or other.writes)
            and max(one.scope, other.scope) > waited
            and may_alias(one.buffer, other.buffer)
        ]
        if needed:
            self.barrier(max(needed))

    def add(self, made: list[Access]) -> None:
        """Prepare for some accesses."""
        self.separate(made)
        for mark, head in self._heads.items():
            head += made if mark in self.pending else []
        self.pending = self.pending | dict.fromkeys(made, Team.ITEM)

    @contextlib.contextmanager
    def iteration(self) -> Iterator[None]:
        """Around a loop's body. It ends with any barrier that the next iteration needs."""
        mark, before = Access(Buffer(None, ()), False, Team.ITEM), self.pending  # type: ignore[arg-type]
        self._heads[mark], self.pending = [], before | {mark: Team.ITEM}
        self._exits.append([])
        yield
        self.separate(self._heads.pop(mark))
        ends = [self.pending, *self._exits.pop()]
        # A later iteration that leaves before any barrier leaves what the one before it left pending, too.
        self.pending = joined(before, *ends)
        self.pending.pop(mark, None)

    def leave(self) -> None:
        """Note a `break`."""
        self._exits[-1].append(self.pending)
