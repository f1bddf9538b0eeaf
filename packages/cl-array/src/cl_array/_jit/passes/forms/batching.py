"""Move loads ahead of the stores that cannot change them, which a driver cannot prove safe.

A GPU's work-item waits hundreds of cycles for a load, and no longer for many that it starts together.
"""

from __future__ import annotations

from typing import NamedTuple

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.expressions import (
    EXACT,
    Buffer,
    Const,
    Expr,
    Load,
    Var,
    nodes,
    rewrite,
    substitute,
)
from cl_array._jit.ir.statements import (
    Assign,
    Body,
    Check,
    Loop,
    Statement,
    Store,
    effects,
    has_loops,
    jumps,
    walk,
    with_expressions,
)

_MOST_LOADS = 32
LOADS_IN_FLIGHT = 24
_LARGEST_BATCH = 8
_MAY_FAIL = frozenset(EXACT.values())

_Element = tuple[Buffer, tuple[Expr, ...]]


class Loaded(NamedTuple):
    """A body as the loads that may come first, and the rest."""

    loads: list[Assign]
    rest: Body


def batch_of(loads: int, in_flight: int = LOADS_IN_FLIGHT) -> int:
    """For how many iterations the registers hold the loads."""
    most = min(in_flight // loads, _LARGEST_BATCH) if loads else 1
    return 1 << max(most, 1).bit_length() - 1


def _differ(one: _Element, other: _Element) -> bool:
    if one[0] is not other[0] or len(one[1]) != len(other[1]):
        return not may_alias(one[0], other[0])
    gaps = (left - right for left, right in zip(one[1], other[1], strict=True))
    return any(type(gap) is Const and gap.head for gap in gaps)


class _Hoisting:
    def __init__(self, body: Body, serial: Loop | None) -> None:
        found = effects(body)
        self.changing, self.own = found.assigns, found.defines
        self.loads: dict[Expr, Assign] = {}
        self.values: dict[Var, Expr] = {}
        """What the body's variables hold, where that follows from what is known at its start."""
        self.stored: list[_Element] = []
        self.earlier: list[_Element] = []
        """What the earlier iterations of a batch write. An index that the body computes proves nothing."""
        for store in walk(body) if serial else ():
            for distance in range(1, _LARGEST_BATCH) if isinstance(store, Store) else ():
                assert serial is not None and isinstance(store, Store)
                back = {serial.counter: serial.counter - serial.step * distance}
                self.earlier.append((store.buffer, tuple(substitute(each, back) for each in store.indices)))

    def _early(self, value: Expr) -> Expr | None:
        """A value as the start of the body can compute it."""
        value = substitute(value, self.values)
        is_known = not value.buffers and value.variables.isdisjoint(self.changing)
        return value if is_known and not any(node.head in _MAY_FAIL for node in nodes([value])) else None

    def _replace(self, statement: Statement, node: Expr) -> Expr | None:
        if type(node) is not Load:
            return None if node.buffers else node
        indices = [
            self._early(rewrite(at, lambda part: self._replace(statement, part))) for at in node.operands
        ]
        element = node.head, tuple(each for each in indices if each is not None)
        if not indices or None in indices or node.head in self.own:
            return None
        if not all(_differ(element, other) for other in (*self.stored, *self.earlier)):
            return None
        early = node.rebuilt(element[1])
        if early not in self.loads and len(self.loads) < _MOST_LOADS:
            self.loads[early] = Assign(statement.origin, Var(node.kind), early)
        return self.loads[early].variable if early in self.loads else None

    def statement(self, statement: Statement) -> Statement:
        made = with_expressions(
            statement, lambda value: rewrite(value, lambda n: self._replace(statement, n))
        )
        for store in walk([made]):
            if isinstance(store, Store):
                self.stored.append((store.buffer, tuple(self._early(at) or at for at in store.indices)))
        is_index = isinstance(made, Assign) and made.variable.kind.family == "i"
        early = self._early(made.value) if is_index and isinstance(made, Assign) else None
        for variable in made.effects.assigns:
            self.values.pop(variable, None)
        if early is not None and isinstance(made, Assign):
            self.values[made.variable] = early
        return made


def loads_first(body: Body, serial: Loop | None = None) -> Loaded:
    """Split the body of an independent loop, or that of a `serial` one, whose loads precede a batch."""
    hoisting, rest = _Hoisting(body, serial), list(body)
    for place, statement in enumerate(body):
        if has_loops([statement]):
            break
        rest[place] = hoisting.statement(statement)
        if jumps([statement]) or any(isinstance(each, Check) for each in walk([statement])):
            break  # A later load may be in bounds only if the iteration goes on.
    return Loaded(list(hoisting.loads.values()), rest)
