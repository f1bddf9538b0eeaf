"""Clear the private arrays that a path can leave unwritten on its way to a load.

The path may be one that no item takes, as when an idle item skips both the stores and the load. Intel's
runtime moves such a load, and the arithmetic on it, out of a loop and so ahead of its guard. It then takes
the uninitialised operand as proof that the path is impossible, and deletes it with any check that led there.
"""

from __future__ import annotations

from collections import defaultdict
from typing import TypeAlias

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.types import Constant, Label, Memory, Space, zero

_Place: TypeAlias = tuple[Memory, int | None]
"""An element, or with None one that a run-time index chooses."""
_Written: TypeAlias = frozenset[_Place] | None
"""What every path to a point has stored, or None if no path leads there."""


def clear_private_arrays(kernel: nodes.KernelIR) -> None:
    for body in kernel.bodies:
        search, builder = _Search(), Builder()
        search.visit(body, frozenset())
        for memory, indices in search.unwritten.items():
            if None in indices:
                with builder.counting(integer(memory.length or 0)) as counter:
                    builder.store(memory, counter, zero(memory.element))
            else:
                for index in sorted(index for index in indices if index is not None):
                    builder.store(memory, integer(index), zero(memory.element))
        body[:0] = builder.body


def _places(step: nodes.Load | nodes.Store) -> list[_Place]:
    if not isinstance(step.index, Constant):
        return [(step.memory, None)]
    moved = step.values if isinstance(step, nodes.Store) else step.results
    count = max(sum(one.type.size for one in moved) // step.memory.element.size, 1)
    first = int(step.index.value)
    return [(step.memory, index) for index in range(first, min(first + count, step.memory.length or 0))]


def _meet(*paths: _Written) -> _Written:
    reached = [path for path in paths if path is not None]
    return frozenset.intersection(*reached) if reached else None


def _always_runs(loop: nodes.For) -> bool:
    bounds = [int(one.value) for one in walk.operands(loop) if isinstance(one, Constant)]
    return len(bounds) == 3 and bool(range(*bounds))


class _Search:
    """Finds the loads that may come before a store.

    Every array is filled whole where it is made, so a store at a run-time index counts for all its elements.
    """

    def __init__(self) -> None:
        self.unwritten: defaultdict[Memory, set[int | None]] = defaultdict(set)
        self._jumps: defaultdict[tuple[type[nodes.Statement], Label], list[_Written]] = defaultdict(list)

    def visit(self, body: nodes.Body, written: _Written) -> _Written:
        for step in body:
            if written is None:
                break
            match step:
                case nodes.Store() if step.memory.space is Space.PRIVATE:
                    written = written.union(_places(step))
                case nodes.Load() if step.memory.space is Space.PRIVATE:
                    self._load(step, written)
                case nodes.If():
                    written = _meet(self.visit(step.then, written), self.visit(step.otherwise, written))
                case nodes.Block() | nodes.Loop() | nodes.For():
                    written = self._after(step, written)
                case nodes.Break() | nodes.Continue():
                    self._jumps[type(step), step.label].append(written)
                    written = None
                case nodes.Return():
                    written = None
        return written

    def _after(self, step: nodes.Block | nodes.Loop | nodes.For, before: _Written) -> _Written:
        """One visit is enough for a loop, since a later iteration starts with more stored."""
        end = _meet(self.visit(step.body, before), *self._jumps.pop((nodes.Continue, step.label), ()))
        if isinstance(step, nodes.Loop):
            end = None
        elif isinstance(step, nodes.For) and not _always_runs(step):
            end = before
        return _meet(end, *self._jumps.pop((nodes.Break, step.label), ()))

    def _load(self, step: nodes.Load, written: frozenset[_Place]) -> None:
        if (step.memory, None) in written:
            return
        for memory, index in _places(step):
            needed = range(memory.length or 0) if index is None else [index]
            if not all((memory, one) in written for one in needed):
                self.unwritten[memory].add(index)
