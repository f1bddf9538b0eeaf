"""Statements, and what each reads and writes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from cl_array._jit.ir.arrays import AXES, View
from cl_array._jit.ir.expressions import ONE, TRUE, Buffer, Expr, Var, load, quotient, substitute


class Origin(NamedTuple):
    """A line of the user's source."""

    file: str
    function: str
    line: int
    text: str
    caller: Origin | None = None


class Effects(NamedTuple):
    """What a statement does, with all that is nested in it."""

    reads: frozenset[Buffer]
    writes: frozenset[Buffer]
    defines: frozenset[Buffer]
    """The buffers that it allocates or binds."""
    uses: frozenset[Var]
    assigns: frozenset[Var]

    @property
    def buffers(self) -> frozenset[Buffer]:
        """Every buffer that it names."""
        return self.reads | self.writes | self.defines


@dataclass(frozen=True, eq=False)
class Statement:
    """One step of a region."""

    origin: Origin

    @functools.cached_property
    def has_loops(self) -> bool:
        """Whether it is a loop, or has one in it. Ask only once its bodies are complete."""
        return isinstance(self, Loop | While) or any(map(has_loops, bodies(self)))

    @functools.cached_property
    def effects(self) -> Effects:
        """Ask only once the statement's bodies are complete."""
        values = expressions(self)
        reads = frozenset[Buffer]().union(*[value.buffers for value in values])
        writes: frozenset[Buffer] = frozenset()
        defines: frozenset[Buffer] = frozenset()
        assigns: frozenset[Var] = frozenset()
        match self:
            case Assign():
                assigns = frozenset((self.variable,))
            case Loop():
                assigns = frozenset((self.counter,))
            case Store() | Map():
                writes = frozenset((self.buffer,))
                defines = writes if isinstance(self, Map) and self.fresh else defines
            case Allocate():
                defines = frozenset((self.buffer,))
            case Bind():
                reads, defines = frozenset(view.buffer for view in self.views), frozenset(self.handles)
        reads |= {view.buffer for view in getattr(self, "factors", None) or ()}
        shapes = [extent for buffer in reads | writes | defines for extent in buffer.shape]
        uses = frozenset[Var]().union(*[value.variables for value in (*values, *shapes)]).difference(AXES)
        own = Effects(reads, writes, defines, uses.difference(getattr(self, "counters", ())), assigns)
        return _combined([own, *(inner.effects for body in bodies(self) for inner in body)])


Body: TypeAlias = list[Statement]


@dataclass(frozen=True, eq=False)
class Assign(Statement):
    """Set a variable."""

    variable: Var
    value: Expr


@dataclass(frozen=True, eq=False)
class Store(Statement):
    """Write an element. The value has the buffer's dtype."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    atomic: bool = False
    """Whether it adds the value to the element instead, in one indivisible step."""


@dataclass(frozen=True, eq=False)
class Check(Statement):
    """Unless the condition holds, stop, and call `failure` on the host. It raises Python's exception."""

    condition: Expr
    failure: Callable[..., object]
    shown: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Allocate(Statement):
    """Give a buffer new, uninitialised memory."""

    buffer: Buffer


@dataclass(frozen=True, eq=False)
class Bind(Statement):
    """Make handles refer to views, all at once."""

    handles: tuple[Buffer, ...]
    views: tuple[View, ...]


@dataclass(frozen=True, eq=False)
class Map(Statement):
    """An array statement: a Store for each position of the counters at which the condition holds."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    counters: tuple[Var, ...]
    extents: tuple[Expr, ...]
    condition: Expr = TRUE
    fresh: bool = False
    """Whether it allocates the buffer first, and fills all of it."""
    ordered: bool = False
    """Whether two positions may write one element, as with an index array, so that the last must win."""
    factors: tuple[View, View] | None = None
    """For a matrix product, its operands, which a library may multiply instead."""
    adds: bool = False
    """Whether it adds the value to the element instead, in any order."""


@dataclass(frozen=True, eq=False)
class Product(Statement):
    """A matrix product into an allocated buffer. A library call has the same effect as the body."""

    buffer: Buffer
    factors: tuple[View, View]
    body: Body


@dataclass(frozen=True, eq=False)
class If(Statement):
    """Run one of two bodies."""

    condition: Expr
    then: Body
    otherwise: Body
    is_likely: bool = False

    @property
    def odds(self) -> tuple[float, float]:
        """How much of each body's time an estimate counts."""
        return (1, 0.01) if self.is_likely else (0.75, 0.75)


@dataclass(frozen=True, eq=False)
class Loop(Statement):
    """`for counter in range(start, stop, step)`."""

    counter: Var
    start: Expr
    stop: Expr
    step: Expr
    body: Body
    ascending: bool = True
    carried: tuple[Var | Buffer, ...] = ()
    """The variables and handles that take a value into the next iteration, or out of the loop."""
    claimed: bool = False
    """Whether the user wrote `prange`."""
    independent: bool = False
    """Whether the iterations may run at the same time, apart from the reductions."""
    reductions: tuple[tuple[Var, Any], ...] = ()
    """For an independent loop, each carried variable with the operation that accumulates it."""
    reason: str = ""
    """Why it is not independent."""
    in_library: bool = False
    """Whether it stands for a part of a library's function, and so costs CPython little."""
    is_running: bool = False
    """Whether it stores a running total, as `cumsum` does, whose terms may be grouped in any way."""
    column_sums: tuple[Buffer, Any] | None = None
    """If it only combines each row into a vector, which it may do in any order: that, and the operation."""

    @functools.cached_property
    def count(self) -> Expr:
        """The number of iterations, or zero or less if there is none."""
        span, step = self.stop - self.start, self.step
        if not self.ascending:
            span, step = -span, -step
        return span if step is ONE else quotient(span + step - 1, step)


@dataclass(frozen=True, eq=False)
class While(Statement):
    """Repeat a body until it breaks."""

    body: Body
    carried: tuple[Var | Buffer, ...] = ()
    ends: bool = False
    """Whether it is known to end."""


@dataclass(frozen=True, eq=False)
class Break(Statement):
    """Leave the innermost loop."""


@dataclass(frozen=True, eq=False)
class Continue(Statement):
    """Start the next iteration of the innermost loop."""


_EXPRESSIONS: dict[type, tuple[str, ...]] = {
    Assign: ("value",),
    Store: ("indices", "value"),
    Check: ("condition", "shown"),
    Map: ("indices", "value", "extents", "condition", "factors"),
    Product: ("factors",),
    Bind: ("views",),
    If: ("condition",),
    Loop: ("start", "stop", "step"),
}
_BODIES: dict[type, tuple[str, ...]] = {
    If: ("then", "otherwise"),
    Loop: ("body",),
    While: ("body",),
    Product: ("body",),
}


def _mapped(field: Any, change: Callable[[Expr], Expr]) -> Any:
    if isinstance(field, tuple):
        return tuple([_mapped(each, change) for each in field])
    if isinstance(field, View):
        return View(
            field.buffer, _mapped(field.shape, change), _mapped(field.indices, change), field.writable
        )
    return None if field is None else change(field)


def expressions(statement: Statement) -> list[Expr]:
    """The expressions of a statement itself, without those of its bodies."""
    found: list[Expr] = []

    def note(value: Expr) -> Expr:
        found.append(value)
        return value

    for name in _EXPRESSIONS.get(type(statement), ()):
        _mapped(getattr(statement, name), note)
    return found


def bodies(statement: Statement) -> list[Body]:
    """The bodies that are nested directly in a statement."""
    return [getattr(statement, name) for name in _BODIES.get(type(statement), ())]


def with_bodies(statement: Statement, change: Callable[[Body], Body]) -> Statement:
    """A statement with each of its bodies changed."""
    changed: dict[str, Any] = {
        name: change(getattr(statement, name)) for name in _BODIES.get(type(statement), ())
    }
    if all(body == getattr(statement, name) for name, body in changed.items()):
        return statement
    return dataclasses.replace(statement, **changed)


def own_effects(statement: Statement) -> Effects:
    """What a statement does without its bodies."""
    return with_bodies(statement, lambda body: []).effects


def with_expressions(statement: Statement, change: Callable[[Expr], Expr]) -> Statement:
    """A statement with each expression of its own changed."""
    names = _EXPRESSIONS.get(type(statement), ())
    return dataclasses.replace(
        statement, **{name: _mapped(getattr(statement, name), change) for name in names}
    )


def rewritten(body: Body, change: Callable[[Expr], Expr]) -> Body:
    """A body with every expression changed, at any depth."""
    return [
        with_bodies(with_expressions(each, change), lambda inner: rewritten(inner, change)) for each in body
    ]


def substituted(body: Body, mapping: Mapping[Var, Expr]) -> Body:
    """A body with variables replaced. None of them may be part of a buffer's shape."""
    return rewritten(body, lambda value: substitute(value, mapping))


def renamed(body: Body, names: Mapping[Var, Var]) -> Body:
    """A body with variables replaced, also where they are assigned."""

    def rename(statement: Statement) -> Statement:
        statement = with_bodies(statement, lambda inner: list(map(rename, inner)))
        if isinstance(statement, Assign):
            return Assign(
                statement.origin, names.get(statement.variable, statement.variable), statement.value
            )
        if isinstance(statement, Loop):
            reductions = tuple((names.get(each, each), function) for each, function in statement.reductions)
            carried = tuple(
                names.get(each, each) if isinstance(each, Var) else each for each in statement.carried
            )
            return dataclasses.replace(statement, reductions=reductions, carried=carried)
        return statement

    return list(map(rename, substituted(body, names)))


def walk(body: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement, each before those nested in it."""
    for statement in body:
        yield statement
        for inner in bodies(statement):
            yield from walk(inner)


def own_values(statement: Statement) -> list[Expr]:
    """What a statement evaluates, with a store counted as a load."""
    values = expressions(statement)
    if isinstance(statement, Store):
        values.append(load(statement.buffer, statement.indices))
    return [] if isinstance(statement, Product) else values[:1] if isinstance(statement, Check) else values


def body_values(body: Body) -> list[Expr]:
    """What some statements evaluate, at any depth."""
    return [value for statement in walk(body) for value in own_values(statement)]


def _combined(parts: Sequence[Effects]) -> Effects:
    if len(parts) == 1:
        return parts[0]
    fields: list[Any] = [frozenset().union(*[part[field] for part in parts]) for field in range(5)]
    return Effects(*fields)


def effects(body: Iterable[Statement]) -> Effects:
    """What some statements do together."""
    return _combined([statement.effects for statement in body])


def jumps(body: Iterable[Statement]) -> set[type]:
    """The kinds of jump by which statements leave the loop around them."""
    found: set[type] = set()
    for statement in body:
        if isinstance(statement, Break | Continue):
            found.add(type(statement))
        elif isinstance(statement, If):
            found |= jumps(statement.then + statement.otherwise)
    return found


def has_loops(body: Iterable[Statement]) -> bool:
    """Whether there is a loop among some statements, at any depth."""
    return any(statement.has_loops for statement in body)
