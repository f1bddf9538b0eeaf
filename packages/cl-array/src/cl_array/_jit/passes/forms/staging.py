"""Forms of a loop in stages, with an array between them, so that more of its work can fill a GPU."""

from __future__ import annotations

import dataclasses
import operator
from typing import Any

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.bounds import Bounds
from cl_array._jit.ir.combiners import combined, neutral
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
)
from cl_array._jit.ir.facts import at_least_zero
from cl_array._jit.ir.kinds import INT, Kind
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Body,
    If,
    Loop,
    Store,
    effects,
    renamed,
    walk,
)
from cl_array._jit.passes.accumulation import can_share, running_total
from cl_array._jit.passes.forms.reshaping import around, fastest_last, flattened, nest_of, with_own_names
from cl_array._jit.passes.lowering import nest
from cl_array._jit.passes.merging import moved, redirected

_PARTS = 1 << 17
"""About how many partial totals fill a GPU."""
_SHORTEST_PART = 8
_RUNS, _SHORTEST_RUN, _RUN_UNIT = 8192, 256, 32
"""For running totals: the parts in all, their least length, and what their lengths are multiples of."""
_COPIES = 128

_serial = operator.attrgetter("serial")


def _reduction_in(body: Body) -> Loop | None:
    """The reduction with which a body begins, after its assignments and under any condition."""
    first = next((each for each in body if not isinstance(each, Assign)), None)
    if isinstance(first, If) and not first.otherwise:
        return _reduction_in(first.then)
    return first if isinstance(first, Loop) and first.reductions and can_share(first) else None


def _in_place_of(body: Body, made: Body, ends: bool) -> Body:
    """A body with statements in place of that reduction. If it `ends` there, what follows is left out."""
    place, first = next(each for each in enumerate(body) if not isinstance(each[1], Assign))
    if isinstance(first, If):
        made = [dataclasses.replace(first, then=_in_place_of(first.then, made, ends))]
    return [*body[:place], *made, *([] if ends else body[place + 1 :])]


def _parts_of(loops: list[Loop], inner: Loop, shortest: int, in_all: int) -> Expr | None:
    """Into how many parts to cut a loop inside a nest."""
    count = Bounds([*loops[:1]]).bound(inner.count, True)
    if count is None or any(each.step is not ONE for each in loops):
        return None
    most = quotient(const(in_all), call(max, INT, product(at_least_zero(each.count) for each in loops), ONE))
    return call(max, INT, call(min, INT, quotient(count, shortest), most), ONE)


def in_parts(loop: Loop) -> Body | None:
    """A nest of a few long reductions as one that sums interleaved parts of them, and one that adds those."""
    loops, body = nest_of(loop)
    if loop.reductions or (given := _reduction_in(body)) is None or given.effects.defines:
        return None
    inner, origin = flattened(given), given.origin
    # Each part repeats what precedes the reduction, while other parts write.
    before = _in_place_of(body, [], ends=True)
    if any(may_alias(one, other) for one in effects(before).reads for other in given.effects.writes):
        return None
    wanted, shape = _parts_of(loops, inner, _SHORTEST_PART, _PARTS), [at_least_zero(e.count) for e in loops]
    parts, part = Var(INT, limit=_PARTS, is_extent=True), counter(limit=_PARTS)
    step = counter(limit=magnitude(inner.count))
    if wanted is None or (terms := moved(inner, part + parts * step)) is None:
        return None
    place = (part, *(each.counter - each.start for each in loops))
    arrays = {variable: Buffer(variable.kind.dtype, (parts, *shape)) for variable, _ in inner.reductions}
    steps = quotient(inner.count - part + parts - 1, parts)
    first: Body = [
        *(Assign(origin, each, neutral(function, each.kind)) for each, function in inner.reductions),
        dataclasses.replace(inner, counter=step, start=ZERO, stop=steps, body=terms),
        *(Store(origin, array, place, variable) for variable, array in arrays.items()),
    ]
    totals: Body = [
        Assign(origin, each, combined(function, each, converted(load(arrays[each], place), each.kind)))
        for each, function in inner.reductions
    ]
    second = dataclasses.replace(inner, counter=part, start=ZERO, stop=parts, body=totals)
    first = with_own_names(_in_place_of(body, first, ends=True))
    return [
        Assign(origin, parts, wanted),
        *(Allocate(origin, array) for array in arrays.values()),
        *nest(origin, [part], [parts], around(loops, first)),
        *around(loops, _in_place_of(body, [second], ends=False)),
    ]


def running_in_parts(loop: Loop) -> Body | None:
    """A few long running totals as the totals of their parts, and then each part after the earlier ones."""
    loops, body = nest_of(loop) if loop.independent else ([], [loop])
    *before, inner = body or [loop]
    if not isinstance(inner, Loop) or (running := running_total(inner)) is None or loop.reductions:
        return None
    is_across = bool(loops) and fastest_last([*loops, inner], inner.body)[-1] is not inner
    wanted = _parts_of(loops, inner, _SHORTEST_RUN, _PARTS if is_across else _RUNS)
    if wanted is None or not all(isinstance(each, Assign) for each in before):
        return None
    origin, function, total = inner.origin, running.function, running.total
    parts, part, other = Var(INT, limit=_RUNS, is_extent=True), counter(limit=_RUNS), counter(limit=_RUNS)
    length = quotient(inner.count + _RUN_UNIT * parts - 1, _RUN_UNIT * parts) * _RUN_UNIT
    start = inner.start + part * length
    inner = dataclasses.replace(inner, start=start, stop=call(min, INT, start + length, inner.stop))
    row, own = tuple(each.counter - each.start for each in loops), Var(total.kind)
    sums = Buffer(total.kind.dtype, (*(at_least_zero(each.count) for each in loops), parts))
    options: dict[str, Any] = {"carried": (own,), "reductions": ((own, function),), "independent": True}
    adding: Body = [*running.before, Assign(origin, own, combined(function, own, running.term))]
    first: Body = [
        Assign(origin, own, neutral(function, own.kind)),
        dataclasses.replace(inner, body=adding, is_running=False, **options),
        Store(origin, sums, (*row, part), own),
    ]
    earlier: Body = [Assign(origin, own, combined(function, own, load(sums, (*row, other))))]
    second: Body = [
        Assign(origin, own, total),
        *nest(origin, [other], [part], earlier, **options),
        *renamed([inner], {total: own}),
    ]
    stages = [nest(origin, [part], [parts], with_own_names([*before, *each])) for each in (first, second)]
    return [
        Assign(origin, parts, call(min, INT, wanted, const(_RUNS))),
        Allocate(origin, sums),
        *(each for stage in stages for each in around(loops, stage)),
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
