"""Decide where the items of a team need a barrier, and how large a team must wait at it."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

from cl_array._jit.back.steps import Team
from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.expressions import Buffer
from cl_array._jit.ir.statements import Statement


class Access(NamedTuple):
    """Reads or writes of an array. `scope` is the whole team, or the first of the smaller ones in it."""

    buffer: Buffer
    writes: bool
    scope: Team
    source: Statement | None = None
    """The statement that makes them, for as long as the loops around it stay in that iteration."""


Pending: TypeAlias = dict[Access, Team]
"""The accesses since the team's last barrier, each with the largest team that has waited after it."""


def accesses(
    reads: Iterable[Buffer], writes: Iterable[Buffer], scope: Team, source: Statement | None = None
) -> list[Access]:
    """The accesses of a statement."""
    return [
        Access(each, bool(kind), scope, source) for kind, part in enumerate((reads, writes)) for each in part
    ]


def _from_anywhere(state: Pending) -> Pending:
    return joined(*({access._replace(source=None): waited} for access, waited in state.items()))


def joined(*states: Pending) -> Pending:
    """What is pending where paths join."""
    found: Pending = {}
    for state in states:
        for access, waited in state.items():
            found[access] = min(waited, found.get(access, waited))
    return found


class Hazards:
    """Follows the accesses of one team in the order in which its statements are written."""

    def __init__(
        self, team: Team, write_barrier: Callable[[Team], None], are_apart: Callable[[Access, Access], bool]
    ) -> None:
        self.team, self._write_barrier, self._are_apart = team, write_barrier, are_apart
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
        needed = Team.ITEM
        for one, (other, waited) in itertools.product(following, self.pending.items()):
            scope = max(one.scope, other.scope)
            is_rival = (one.writes or other.writes) and may_alias(one.buffer, other.buffer)
            if is_rival and scope > max(waited, needed) and not self._are_apart(other, one):
                needed = scope
        if needed is not Team.ITEM:
            self.barrier(needed)

    def add(self, made: list[Access]) -> None:
        """Prepare for some accesses."""
        self.separate(made)
        for mark, head in self._heads.items():
            head += made if mark in self.pending else []
        self.pending = self.pending | dict.fromkeys(made, Team.ITEM)

    @contextlib.contextmanager
    def iteration(self) -> Iterator[None]:
        """Around a loop's body. It ends with any barrier that the next iteration needs."""
        mark, before = Access(Buffer(None, ()), False, Team.ITEM), _from_anywhere(self.pending)  # type: ignore[arg-type]
        self._heads[mark], self.pending = [], before | {mark: Team.ITEM}
        self._exits.append([])
        yield
        self.separate(each._replace(source=None) for each in self._heads.pop(mark))
        ends = [self.pending, *self._exits.pop()]
        # A later iteration that leaves before any barrier leaves what the one before it left pending, too.
        self.pending = _from_anywhere(joined(before, *ends))
        self.pending.pop(mark, None)

    def leave(self) -> None:
        """Note a `break`."""
        self._exits[-1].append(self.pending)
