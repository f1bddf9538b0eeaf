"""Which work-items form each team of a GPU's kernel, and which of its arrays they have in common."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias, cast

import cl_core as cl
from cl_array._base.language import clc
from cl_array._jit.back.kernels import KernelWriter
from cl_array._jit.back.scratch import is_private
from cl_array._jit.back.steps import Share, Team
from cl_array._jit.back.syntax import assign
from cl_array._jit.ir.expressions import ONE, ZERO, Buffer, Expr, Var, call, const, quotient
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import (
    Allocate,
    Body,
    If,
    Loop,
    Product,
    Statement,
    bodies,
    effects,
    jumps,
    walk,
)
from cl_array._jit.passes.context import established
from cl_array._jit.passes.forms.reshaping import nest_of

WARP = 32
"""The items that a GPU is taken to run in step. A column has as many."""
Shares: TypeAlias = Mapping[tuple[Statement, Team], Share]
"""What a team does with each statement that it hands on."""


def has_warps(device: cl.Device) -> bool:
    """Whether sub-groups can be teams. That takes a driver whose sub-groups have a fixed size."""
    return device.sub_group_size == WARP


def teams_in_group(team: Team, width: int) -> int:
    """The most teams of a kind in a group of some width, or in a narrower one."""
    return width if team is Team.ITEM else 1 if team is Team.GROUP else max(width // WARP, 1)


class Layout:
    """The ids of a work-item. Each is computed at the start of the kernel, if it is asked for."""

    def __init__(self, writer: KernelWriter) -> None:
        self._writer = writer
        self._known: dict[object, Var] = {}
        self.group: Expr = ZERO
        self.groups: Expr = ONE
        self.spreads = False
        """Whether consecutive warps lie in different groups, so that a short loop reaches them all."""

    def _once(self, value: Expr | Callable[..., int], *axis: int) -> Var:
        if value not in self._known:
            writer = self._writer
            writer.own.add(variable := Var(INT))
            lines, writer.lines = writer.lines, writer.prologue
            made = (
                writer.value(value)
                if isinstance(value, Expr)
                else writer.call(value, *map(ast.Constant, axis))
            )
            writer.lines.append(assign(writer.name_of(variable), made))
            writer.lines, self._known[value] = lines, variable
        return self._known[value]

    def _apply(self, function: Callable[..., int], left: Expr, right: Expr | int) -> Var:
        return self._once(call(function, INT, left, const(right) if isinstance(right, int) else right))

    def place(self, team: Team, within: Team) -> tuple[Expr, Expr]:
        """The number of this item's team within a larger one, and how many such teams that has."""
        if within is Team.DEVICE:
            index, count = self.place(team, Team.GROUP)
            if not self.spreads or team > Team.WARP:
                return self._once(self.group * count + index), self._once(self.groups * count)
            run = self._apply(min, count, WARP) if team is Team.ITEM else ONE
            whole = self._once(quotient(index, WARP)) if team is Team.ITEM else index
            rest = index - whole * WARP if team is Team.ITEM else ZERO
            return self._once((whole * self.groups + self.group) * run + rest), self._once(
                self.groups * count
            )
        if team is Team.GROUP:
            return ZERO, ONE
        item, width = self._once(clc.local_id, 0), self._once(clc.local_size, 0)
        if within is Team.WARP:
            return self._once(clc.sub_group_local_id), self._apply(min, self._once(clc.sub_group_size), width)
        if team is Team.WARP:
            return self._once(clc.sub_group_id), self._once(clc.num_sub_groups)
        if Team.COLUMN not in (team, within):
            return item, width
        columns = self._apply(max, quotient(width, WARP), 1)
        if team is Team.COLUMN:
            return self._apply(operator.and_, item, columns - 1), columns  # Widths are powers of two.
        return self._apply(operator.floordiv, item, columns), self._apply(min, width, WARP)


def must_follow(statement: Statement) -> bool:
    """Whether a statement decides for every item what comes after it, or only stands for its body."""
    ends = isinstance(statement, If) and established(statement) is not None
    return ends or bool(jumps([statement])) or isinstance(statement, Product)


def is_followed(statement: Statement, team: Team, shared: Shares) -> bool:
    """Whether all the items of a team run a statement's own control flow together."""
    if (statement, team) in shared:
        return False
    is_nested = any((each, team) in shared for each in walk([statement]))
    return is_nested or must_follow(statement)


def _parts(body: Body, team: Team, shared: Shares) -> Iterator[tuple[Statement, Share | None]]:
    """The statements that a team, or any within it, does not follow."""
    for statement in () if team is Team.ITEM else body:
        if is_followed(statement, team, shared):
            for inner in bodies(statement):
                yield from _parts(inner, team, shared)
            continue
        yield statement, (share := shared.get((statement, team)))
        if share is not None:
            inner = nest_of(cast(Loop, statement), share.depth).body if share.depth else [statement]
            yield from _parts(inner, share.team, shared)


def own_arrays(body: Body, team: Team, shared: Shares) -> set[Buffer]:
    """The small arrays that a team allocates, and of which each of its items can keep a copy."""
    own = {each.buffer for each in walk(body) if isinstance(each, Allocate) and is_private(each.buffer)}
    parts = [(effects([each]), share) for each, share in _parts(body, team, shared)]
    while lost := {
        buffer
        for used, share in parts
        if (share is not None and share.depth) or not used.writes <= own
        for buffer in (used.writes - used.defines) & own
        if buffer.shape
    }:
        own -= lost
    return own
