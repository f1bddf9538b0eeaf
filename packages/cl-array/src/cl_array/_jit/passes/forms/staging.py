"""Forms of a loop in stages, with an array between them, so that more of its work can fill a GPU."""

from __future__ import annotations

import dataclasses
import operator

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.combiners import combined, neutral
from cl_array._jit.ir.costs import FUNCTION, cost
from cl_array._jit.ir.expressions import (
    ONE,
    ZERO,
    Buffer,
    Expr,
    Var,
    call,
    const,
    converted,
    counter,
    load,
    magnitude,
    product,
    quotient,
    rewrite,
)
from cl_array._jit.ir.facts import at_least_zero
from cl_array._jit.ir.kinds import INT, Kind
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Body,
    Check,
    Loop,
    Statement,
    Store,
    While,
    body_values,
    effects,
    has_loops,
    jumps,
    renamed,
    walk,
    with_expressions,
)
from cl_array._jit.passes.accumulation import can_share
from cl_array._jit.passes.context import guards
from cl_array._jit.passes.forms.reshaping import flattened, nest_of
from cl_array._jit.passes.lowering import nest
from cl_array._jit.passes.merging import moved, redirected

_PARTS = 1 << 17
"""About how many partial totals fill a GPU."""
_SHORTEST_PART = 8
_COPIES = 128

_serial = operator.attrgetter("serial")


def _around(loops: list[Loop], body: Body) -> Body:
    for loop in reversed(loops):
        body = [dataclasses.replace(loop, body=body)]
    return body


def _with_own_variables(body: Body) -> Body:
    """A first stage. A variable that the second one sets too would seem to pass from one to the other."""
    assigned = dict.fromkeys(each.variable for each in walk(body) if isinstance(each, Assign))
    return renamed(body, {each: Var(each.kind, each.head, each.limit, each.is_extent) for each in assigned})


def long_reduction(loop: Loop) -> Loop | None:
    """The reduction with which each iteration of an independent nest begins, if it writes nothing."""
    first = next((each for each in nest_of(loop).body if not isinstance(each, Assign)), None)
    if not (isinstance(first, Loop) and first.reductions and can_share(first)) or loop.reductions:
        return None
    count = flattened(first).count
    is_plain = not first.effects.writes and count.variables.isdisjoint(loop.effects.assigns)
    return first if is_plain and not count.buffers else None


def in_parts(loop: Loop) -> Body | None:
    """A nest of a few long reductions as one that sums interleaved parts of them, and one that adds those."""
    if (given := long_reduction(loop)) is None:
        return None
    loops, body = nest_of(loop)
    before, after = body[: body.index(given)], body[body.index(given) + 1 :]
    inner, origin = flattened(given), given.origin
    shape = [at_least_zero(each.count) for each in loops]
    most = quotient(const(_PARTS), call(max, INT, product(shape), ONE))
    parts, part, step = (
        Var(INT, limit=_PARTS, is_extent=True),
        counter(limit=_PARTS),
        counter(limit=magnitude(inner.count)),
    )
    wanted = call(max, INT, call(min, INT, quotient(inner.count, _SHORTEST_PART), most), ONE)
    if any(each.step is not ONE for each in loops) or (terms := moved(inner, part + parts * step)) is None:
        return None
    place = (part, *(each.counter - each.start for each in loops))
    arrays = {variable: Buffer(variable.kind.dtype, (parts, *shape)) for variable, _ in inner.reductions}
    steps = quotient(inner.count - part + parts - 1, parts)
    first: Body = [
        *before,
        *(
            Assign(origin, variable, neutral(function, variable.kind))
            for variable, function in inner.reductions
        ),
        dataclasses.replace(inner, counter=step, start=ZERO, stop=steps, body=terms),
        *(Store(origin, array, place, variable) for variable, array in arrays.items()),
    ]
    totals: Body = [
        Assign(
            origin,
            variable,
            combined(function, variable, converted(load(arrays[variable], place), variable.kind)),
        )
        for variable, function in inner.reductions
    ]
    second = [*before, dataclasses.replace(inner, counter=part, start=ZERO, stop=parts, body=totals), *after]
    return [
        Assign(origin, parts, wanted),
        *(Allocate(origin, array) for array in arrays.values()),
        *nest(origin, [part], [parts], _around(loops, _with_own_variables(first))),
        *_around(loops, second),
    ]


def counted_into(loop: Loop) -> list[Buffer]:
    """The arrays from outside a loop that it only adds to, atomically."""
    stores = [each for each in walk(loop.body) if isinstance(each, Store)]
    used = loop.effects
    others = used.reads | {each.buffer for each in stores if not each.atomic}
    found = {each.buffer for each in stores if each.atomic and len(each.indices) == len(each.buffer.shape)}
    others |= {each.buffer for each in stores if len(each.indices) != len(each.buffer.shape)}
    others |= {each for each in found if each.sources is not None}  # A vector may have shrunk from its shape.
    return sorted(
        (e for e in found - used.defines if not any(may_alias(e, b) for b in others | found - {e})),
        key=_serial,
    )


def with_copies(loop: Loop) -> Body:
    """A loop whose atomic additions go to many copies of each array, so that few of them wait for another."""
    origin, copy = loop.origin, call(operator.and_, INT, loop.counter, const(_COPIES - 1))
    copies = {each: Buffer(each.dtype, (const(_COPIES), *each.shape)) for each in counted_into(loop)}
    before: Body = []
    after: Body = []
    for array, spread in copies.items():
        which, at, total = counter(), [counter() for _ in array.shape], Var(Kind(array.dtype))
        zero = const(array.dtype.type(-0.0))  # Adding it changes no float.
        before += [Allocate(origin, spread)]
        before += nest(origin, [which, *at], spread.shape, [Store(origin, spread, (which, *at), zero)])
        step: Body = [Assign(origin, total, combined(operator.add, total, load(spread, (which, *at))))]
        options = {"carried": (total,), "reductions": ((total, operator.add),)}
        adding = [Assign(origin, total, zero), *nest(origin, [which], spread.shape[:1], step, **options)]
        adding.append(Store(origin, array, tuple(at), combined(operator.add, load(array, at), total)))
        after += nest(origin, at, array.shape, adding)
    targets = {array: lambda at, to=spread: (to, (copy, *at)) for array, spread in copies.items()}
    return [*before, *redirected([loop], targets), *after]


def _pinned(body: Body, loop: Loop, bound: set[Var]) -> Body:
    """Give a variable to each costly operand that needs no earlier iteration, in an assignment that does."""
    made: Body = []

    def rule(node: Expr) -> Expr | None:
        if not node.variables.isdisjoint(bound) or _reads_written(node.buffers, loop):
            return None
        if cost([node]) < FUNCTION:
            return node
        made.append(pin := Assign(loop.origin, Var(node.kind), node))
        return pin.variable

    for each in body:
        is_plain = isinstance(each, Assign | Store) and not _is_free(each, loop, bound)
        changed = with_expressions(each, lambda value: rewrite(value, rule)) if is_plain else each
        made.append(changed)
    return made


def _reads_written(reads: frozenset[Buffer], loop: Loop) -> bool:
    return any(may_alias(one, other) for one in reads for other in loop.effects.writes | loop.effects.defines)


def _is_free(statement: Statement, loop: Loop, bound: set[Var]) -> bool:
    used = statement.effects
    if used.writes or used.defines or not bound.isdisjoint(used.uses | used.assigns):
        return False
    return not _reads_written(used.reads, loop) and not any(isinstance(e, While) for e in walk([statement]))


def _checks(body: Body) -> bool:
    return any(isinstance(each, Check) for each in walk(body))


def _waiting(loop: Loop) -> tuple[set[Var], int]:
    """The variables that wait for an earlier iteration, and where the first check of one is."""
    bound, size, end = {each for each in loop.carried if isinstance(each, Var)}, -1, len(loop.body)
    while size < (size := len(bound)):
        for place, each in enumerate(loop.body):
            if place >= end or not _is_free(each, loop, bound):
                bound |= each.effects.assigns
                end = min(end, place) if _checks([each]) else end  # What follows may rely on it.
    return bound, end


def terms_first(loop: Loop) -> Body | None:
    """A serial loop after an independent one, which computes the terms that need no earlier iteration."""
    if jumps(loop.body) or loop.step is not ONE or not all(isinstance(each, Var) for each in loop.carried):
        return None
    bound, end = _waiting(loop)
    body = _pinned(loop.body[:end], loop, bound)
    free = [each for each in body if _is_free(each, loop, bound)]
    body += loop.body[end:]
    # The second stage runs even if the first fails, so it repeats the checks of the subscripts that it forms.
    early = effects(free).assigns
    rest = [e for e in body if e not in free or (guards(e) and early.isdisjoint(e.effects.uses))]
    needed = sorted(early & effects(rest).uses, key=_serial)
    if not needed or (not has_loops(free) and cost(body_values(free)) < FUNCTION):
        return None
    for variable in needed:
        first_use = next(
            place for place, each in enumerate(body) if each in rest and variable in each.effects.uses
        )
        is_set = any(isinstance(each, Assign) and each.variable is variable for each in free)
        # After a failure the terms are garbage, which must not pass for an index that was checked.
        is_trusted = variable.kind.family in "ib" and _checks(free)
        if not is_set or is_trusted or variable in effects(body[first_use:]).assigns:
            return None
    origin, place = loop.origin, (loop.counter - loop.start,)
    arrays = {each: Buffer(each.kind.dtype, (at_least_zero(loop.count),)) for each in needed}
    stores = [Store(origin, array, place, variable) for variable, array in arrays.items()]
    loads = [Assign(origin, each, converted(load(array, place), each.kind)) for each, array in arrays.items()]
    return [
        *(Allocate(origin, array) for array in arrays.values()),
        dataclasses.replace(
            loop, body=_with_own_variables([*free, *stores]), independent=True, carried=(), reason=""
        ),
        dataclasses.replace(loop, body=[*loads, *rest]),
    ]
