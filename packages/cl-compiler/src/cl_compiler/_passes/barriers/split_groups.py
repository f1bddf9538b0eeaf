"""Raise RaceError if a group splits at a branch and waits at a barrier on both sides.

The author expects the two barriers to meet. They do not, since the sides run one after the other, so the
first side would read what the second has yet to write.
"""

from __future__ import annotations

from collections.abc import Callable

from cl_compiler._analysis.agreement import Agreement
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Memory, Position, Space, Type

_CLEAR, _WAITED = Constant(Type.I32, 0), Constant(Type.I32, 1)


def check_split_groups(body: nodes.Body, add_site: Callable[[Position | None], int]) -> None:
    """Add the checks to a kernel in place. `add_site` numbers the report of each."""
    _Checker(Agreement(body).divergent, add_site).visit(body)


class _Checker:
    def __init__(self, divergent: set[nodes.Statement], add_site: Callable[[Position | None], int]) -> None:
        self._divergent = divergent
        self._add_site = add_site
        self._added: set[nodes.Statement] = set()

    def visit(self, body: nodes.Body) -> None:
        for place in reversed(range(len(body))):
            step = body[place]
            if step in self._divergent and isinstance(step, nodes.If):
                self._check(body, place, step)
            if not isinstance(step, nodes.Everyone):
                for inner in walk.bodies(step):
                    self.visit(inner)

    def _check(self, body: nodes.Body, place: int, branch: nodes.If) -> None:
        # If the first side jumps away, the statements after the branch are the second side.
        leaves = bool(branch.then) and type(branch.then[-1]) in walk.JUMPS
        first = self._barriers(branch.then, 0)
        second = self._barriers(body, place + 1) if leaves else self._barriers(branch.otherwise, 0)
        if not (first and second):
            return
        cell = Memory(Space.LOCAL, Type.I32, "waited", 1)

        def test(builder: Builder) -> None:
            alone = builder.compute(Op.EQ, builder.load(cell, integer(0)), _CLEAR)
            builder.emit(
                nodes.Require(builder.position, alone, nodes.Report(self._add_site(builder.position)))
            )

        _precede(first, lambda builder: builder.store(cell, integer(0), _WAITED))
        _precede(second, test)
        cleared = nodes.Barrier(branch.position)
        self._added.add(cleared)
        body[place:place] = nodes.Store(branch.position, cell, integer(0), (_CLEAR,)), cleared

    def _barriers(self, body: nodes.Body, start: int) -> list[tuple[nodes.Body, nodes.Statement]]:
        """The user's barriers that an item may reach first from a place, each with its body."""
        found: list[tuple[nodes.Body, nodes.Statement]] = []
        for step in body[start:]:
            if isinstance(step, nodes.Barrier) and step not in self._added:
                return [*found, (body, step)]
            if not isinstance(step, nodes.Everyone):
                for inner in walk.bodies(step):
                    found += self._barriers(inner, 0)
        return found


def _precede(barriers: list[tuple[nodes.Body, nodes.Statement]], write: Callable[[Builder], None]) -> None:
    for body, barrier in barriers:
        builder = Builder()
        builder.position = barrier.position
        write(builder)
        place = body.index(barrier)
        body[place:place] = builder.body
