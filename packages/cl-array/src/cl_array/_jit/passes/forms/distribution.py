"""Split the body of a loop among several loops, with arrays for what each iteration passes between them."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterable, Iterator, Sequence

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.bounds import Bounds
from cl_array._jit.ir.costs import FUNCTION, cost
from cl_array._jit.ir.expressions import (
    COMPARISONS,
    FALSE,
    ONE,
    TRUE,
    Buffer,
    Call,
    Const,
    Expr,
    Load,
    Var,
    converted,
    load,
    negated,
    nodes,
    product,
    rewrite,
)
from cl_array._jit.ir.facts import Facts, at_least_zero
from cl_array._jit.ir.kinds import BOOL, INT
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Bind,
    Body,
    Check,
    If,
    Loop,
    Product,
    Statement,
    Store,
    While,
    body_values,
    effects,
    expressions,
    has_loops,
    jumps,
    walk,
    with_bodies,
    with_expressions,
)
from cl_array._jit.passes.context import guards
from cl_array._jit.passes.forms.reshaping import around, nest_of, parallel_outside, with_own_names
from cl_array._jit.passes.merging import redirected

_serial = operator.attrgetter("serial")


def _has(body: Iterable[Statement], *kinds: type) -> bool:
    return any(isinstance(each, kinds) for each in walk(body))


def _without_products(body: Body) -> Body:
    made: Body = []
    for each in body:
        made += each.body if isinstance(each, Product) else [with_bodies(each, _without_products)]
    return made


class _Between:
    """The arrays between the stages of a nest. Each has a row for each iteration."""

    def __init__(self, loops: Sequence[Loop]) -> None:
        self._loop, counts = loops[0], tuple(at_least_zero(each.count) for each in loops)
        self._rows = product(counts)
        self._row = Buffer(INT.dtype, counts).flat([each.counter - each.start for each in loops])
        self._arrays: dict[Var | Buffer, Buffer] = {}

    def allocations(self) -> Body:
        return [Allocate(self._loop.origin, each) for each in self._arrays.values()]

    def save(self, variable: Var) -> Statement:
        array = self._arrays.setdefault(variable, Buffer(variable.kind.dtype, (self._rows,)))
        return Store(self._loop.origin, array, (self._row,), variable)

    def restore(self, variable: Var) -> Statement:
        value = converted(load(self._arrays[variable], [self._row]), variable.kind)
        return Assign(self._loop.origin, variable, value)

    def hold(self, buffers: Iterable[Buffer]) -> bool:
        """Make room for arrays that the iterations allocate, unless the size of one has no bound."""
        for buffer in sorted(buffers, key=_serial):
            bounds = Bounds([self._loop])
            extents = [found for each in buffer.shape if (found := bounds.bound(each, True)) is not None]
            if len(extents) < len(buffer.shape):
                return False
            shape = self._rows, product(map(at_least_zero, extents))
            self._arrays[buffer] = Buffer(buffer.dtype, shape, buffer.name)
        return True

    def in_rows(self, body: Body) -> Body:
        """Statements that use those rows in place of the arrays."""
        targets = {
            old: lambda at, old=old, new=new: (new, (self._row, old.flat(at)))
            for old, new in self._arrays.items()
            if isinstance(old, Buffer)
        }
        kept = [each for each in body if not (isinstance(each, Allocate) and each.buffer in targets)]
        return redirected(kept, targets) if targets else kept


def _formulas(loop: Loop, body: Body) -> list[Assign]:
    """The assignments of integers that follow from the counters alone. Any stage can repeat them."""
    assigned = [each.variable for each in walk(body) if isinstance(each, Assign)]
    unknown, found = {*assigned, *loop.carried}, []
    for each in body:
        if not isinstance(each, Assign) or each.value.kind != INT or each.value.buffers:
            continue
        is_only = assigned.count(each.variable) == 1 and each.variable not in loop.carried
        if is_only and unknown.isdisjoint(each.value.variables):
            unknown.remove(each.variable)
            found.append(each)
    return found


class _Waiting:
    """Which statements of a serial loop wait for an earlier iteration."""

    def __init__(self, loop: Loop, with_arrays: bool) -> None:
        self._loop = loop
        self.variables = {each for each in loop.carried if isinstance(each, Var)}
        self.arrays = set(loop.effects.writes | loop.effects.defines)
        self.arrays -= loop.effects.defines if with_arrays else set()
        self.end, size = len(loop.body), -1
        """Where the first check that waits is. What follows may rely on it."""
        while size < (size := len(self.variables) + len(self.arrays)):
            for place, each in enumerate(loop.body):
                if place >= self.end or not self.is_free(each):
                    self.variables |= each.effects.assigns
                    self.arrays |= each.effects.writes | each.effects.defines
                    self.end = min(self.end, place) if _has([each], Check) else self.end

    def _touches(self, buffers: frozenset[Buffer]) -> bool:
        return any(may_alias(one, other) for one in buffers for other in self.arrays)

    def is_free(self, statement: Statement) -> bool:
        """Whether a statement needs no earlier iteration."""
        used = statement.effects
        waits = not self.variables.isdisjoint(used.uses | used.assigns) or self._touches(used.buffers)
        return not waits and not _has([statement], While)

    def pinned(self, body: Body) -> Body:
        """Give a variable to each costly operand that need not wait, in an assignment that must."""
        made: Body = []

        def rule(node: Expr) -> Expr | None:
            if not node.variables.isdisjoint(self.variables) or self._touches(node.buffers):
                return None
            if cost([node]) < FUNCTION:
                return node
            made.append(pin := Assign(self._loop.origin, Var(node.kind), node))
            return pin.variable

        for each in body:
            is_plain = isinstance(each, Assign | Store) and not self.is_free(each)
            changed = with_expressions(each, lambda value: rewrite(value, rule)) if is_plain else each
            made.append(changed)
        return made


def _is_set_before_use(thing: Var | Buffer, body: Body, free: Body, rest: Body) -> bool:
    """Whether the free statements have finished with a variable or an array before the rest read it."""
    first = next(
        place
        for place, each in enumerate(body)
        if each in rest and (thing in each.effects.uses or thing in each.effects.reads)
    )
    later = effects(body[first:])
    is_set = any(thing in (getattr(each, "variable", None), *each.effects.defines) for each in free)
    return is_set and thing not in later.assigns and thing not in later.writes


def _serial_nest(loop: Loop) -> list[Loop]:
    """A serial loop, and those that are all of its body, carry nothing and always have the same bounds."""
    match loop.body:
        case [Loop(independent=False, carried=()) as inner] if inner.step is ONE and not loop.carried:
            loops = [loop, *_serial_nest(inner)]
            if effects(around(loops[1:], [])).uses.isdisjoint(loop.effects.assigns):
                return loops
    return [loop]


def _terms_first(loops: list[Loop], facts: Facts, with_arrays: bool) -> Body | None:
    loop = loops[-1]
    if (
        jumps(loop.body)
        or loops[0].step is not ONE
        or not all(isinstance(each, Var) for each in loop.carried)
    ):
        return None
    waiting, between = _Waiting(loop, with_arrays), _Between(loops)
    body = waiting.pinned(loop.body[: waiting.end])
    free = [each for each in body if waiting.is_free(each)]
    body += loop.body[waiting.end :]
    # The second stage runs even if the first fails, so it repeats the checks of the subscripts that it forms.
    repeated: Body = [*_formulas(loop, free)]
    early = effects(each for each in free if each not in repeated)
    repeated += [
        each
        for each in free
        if guards(each) and early.assigns.isdisjoint(each.effects.uses)
        if early.defines.isdisjoint(each.effects.buffers)
    ]
    rest = [each for each in body if each not in free or each in repeated]
    variables = sorted(early.assigns & effects(rest).uses, key=_serial)
    arrays = early.defines & effects(rest).reads
    if not (arrays if with_arrays else variables) or not between.hold(arrays):
        return None
    # After a failure the terms are garbage, which must not pass for an index that was checked.
    is_trusted = _has(free, Check) and any(each.kind.family in "ib" for each in variables)
    passed: list[Var | Buffer] = [*variables, *arrays]
    if is_trusted or not all(_is_set_before_use(each, body, free, rest) for each in passed):
        return None
    if not has_loops(free) and cost(body_values(free)) < FUNCTION:
        return None
    first = with_own_names([*between.in_rows(_without_products(free)), *map(between.save, variables)])
    second = [*map(between.restore, variables), *between.in_rows(_without_products(rest) if arrays else rest)]
    stages = around(loops, second)
    at_once = [dataclasses.replace(each, independent=True, carried=(), reason="") for each in loops]
    return [
        *between.allocations(),
        *around(at_once, first),
        *(parallel_outside(stages, facts) if arrays else stages),
    ]


def numbers_first(loop: Loop, facts: Facts) -> Body | None:
    """A serial loop after an independent one, which computes the numbers that need no earlier iteration."""
    return _terms_first([loop], facts, with_arrays=False)


def arrays_first(loop: Loop, facts: Facts) -> Body | None:
    """The same for arrays, as in a loop that adds each of its results to one array, in order."""
    is_plain = loop.effects.defines and not _has(loop.body, Bind)
    return _terms_first(_serial_nest(loop), facts, with_arrays=True) if is_plain else None


def _with_conditions(body: Body, condition: Expr) -> Iterator[tuple[Expr, Statement]]:
    """The statements of a body and of its branches with loops, each with the flag under which it runs."""
    for each in body:
        if not isinstance(each, If) or not has_loops([each]):
            yield condition, each
            continue
        sides = [(Var(BOOL), each.then, each.condition), (Var(BOOL), each.otherwise, negated(each.condition))]
        sides = [side for side in sides if side[1]]
        yield from ((TRUE, Assign(each.origin, flag, FALSE)) for flag, _, _ in sides if condition is not TRUE)
        yield from ((condition, Assign(each.origin, flag, test)) for flag, _, test in sides)
        for flag, side, _ in sides:
            yield from _with_conditions(side, flag)


def _is_wide(statement: Statement) -> bool:
    """Whether a statement is a loop that can become part of the nest around it."""
    return isinstance(statement, Loop) and statement.independent and not statement.reductions


def _stages(statements: Iterable[tuple[Expr, Statement]]) -> list[tuple[Expr, Body]]:
    """Runs of statements under one flag. A loop begins one, with its totals, and one with none ends it."""
    found: list[tuple[Expr, Body]] = []
    for condition, each in statements:
        body = found[-1][1] if found and found[-1][0] is condition else []
        if body and not has_loops([each]) and not _is_wide(body[-1]):
            body.append(each)
            continue
        starts: Body = [
            other
            for other in body
            if isinstance(other, Assign) and type(other.value) is Const
            if other.variable in getattr(each, "carried", ())
        ]
        body[:] = [other for other in body if other not in starts]
        found.append((condition, [*starts, each]))
    return [each for each in found if each[1]]


def _survives_garbage(body: Body, formulas: list[Assign]) -> bool:
    """Whether statements end, and stay within their arrays, whatever a stage that failed has left to them."""
    every = list(walk(body))
    data = {each.variable for each in every if isinstance(each, Assign) and each not in formulas}
    places = [at for node in nodes(body_values(body)) if type(node) is Load for at in node.operands]
    places += [value for each in every if isinstance(each, Loop) for value in expressions(each)]
    places += [extent for buffer in effects(body).defines for extent in buffer.shape]
    tests = [each.condition for each in every if isinstance(each, If | Check)]
    # A comparison of the counters may be what keeps a subscript in bounds.
    compared = [n for n in nodes(tests) if type(n) is Call and n.head in COMPARISONS]
    return (
        not _has(body, While)
        and all(not each.buffers and data.isdisjoint(each.variables) for each in places)
        and all(each.operands[0].kind != INT or not data.isdisjoint(each.variables) for each in compared)
    )


def one_by_one(loop: Loop) -> Body | None:
    """An independent nest as one for each loop in its body, so that a few iterations can fill a GPU."""
    loops, body = nest_of(loop)
    if loop.reductions or jumps(body) or _has(body, Bind) or any(each.step is not ONE for each in loops):
        return None
    between, formulas = _Between(loops), _formulas(loop, body)
    if _has(body, Check) and not _survives_garbage(body, formulas):
        return None
    listed = list(_with_conditions(_without_products(body), TRUE))
    if not between.hold(each.buffer for _, each in listed if isinstance(each, Allocate)):
        return None
    stages = _stages(
        (condition, made)
        for condition, each in listed
        for made in between.in_rows([each] * (each not in formulas))
    )
    if sum(has_loops(part) for _, part in stages) < 2:
        return None
    needs = [
        effects(part).uses | condition.variables | {v for each in part for v in getattr(each, "carried", ())}
        for condition, part in stages
    ]
    made: Body = []
    saved: set[Var] = set()
    for place, (condition, part) in enumerate(stages):
        restored = sorted(saved & needs[place] - condition.variables, key=_serial)
        assigned = {each.variable for each in walk(part) if isinstance(each, Assign)}
        given = sorted(assigned & frozenset().union(*needs[place + 1 :]), key=_serial)
        saved.update(given)
        inner: list[Loop] = []
        if condition is not TRUE and isinstance(first := part[0], Loop) and _is_wide(first):
            wide = nest_of(first)  # The flag is tested inside it, so that it joins the nest.
            if effects(around(wide.loops, [])).uses.isdisjoint(loop.effects.assigns):
                inner, part = wide
        part = [*map(between.restore, restored), *part, *map(between.save, given)]
        if isinstance(condition, Var):
            part = [between.restore(condition), If(part[0].origin, condition, part, [], is_likely=True)]
        made += around([*loops, *inner], with_own_names([*formulas, *part]))
    return [*between.allocations(), *made]
