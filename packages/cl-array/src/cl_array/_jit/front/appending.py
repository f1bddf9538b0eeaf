"""`append` and `insert(0, ...)` in a loop, to a list from outside the region.

The items go into arrays, with a row for each time that the call may run. The host extends the list when the
region ends, so the region itself must not look at the list.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_array._jit.front import arrays, mixed, numbers
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Items, Mixed, Outside, Unsupported, Value, describe
from cl_array._jit.ir.arrays import AXES, View, roots, whole
from cl_array._jit.ir.bounds import Bounds
from cl_array._jit.ir.expressions import ONE, ZERO, Buffer, Expr, Var, is_fixed, load, product, total
from cl_array._jit.ir.facts import at_least_zero
from cl_array._jit.ir.kinds import INT, INT64, Kind
from cl_array._jit.ir.statements import Allocate, Assign, Body, Loop, Map, Statement, Store, While, bodies

PREFIX = "<appended "
"""What the names of the results begin with that are a function and its arguments, for the host to call."""
_MOST_BYTES = 1 << 28
_EXPOSED = "an array that it appends is also written, or kept for later statements"


@dataclass(frozen=True)
class Log:
    """The items for one list. An item that is a tuple or a list has a column for each of its parts."""

    owner: Outside
    at_front: bool
    container: type | None
    kinds: tuple[Kind, ...]
    makers: Sequence[tuple[int, Callable[..., Any] | None]]
    """For each part, its number of columns, and what makes a number from several."""
    capacity: Var
    count: Buffer
    columns: list[View]


def _allocates(statement: Statement, buffer: Buffer) -> bool:
    # A branch that jumps is not complete until its loop is, so its effects must not be asked for.
    return isinstance(statement, Allocate | Map) and buffer in statement.effects.defines


def _form(t: Tracer, part: Value) -> tuple[Any, ...]:
    """For a number or an array: the dtype of its column, its own kind, and its shape."""
    if isinstance(part, Expr):
        return t.limited(part.kind.dtype), part.kind, ()
    if isinstance(part, View) and part.ndim and part.is_whole and all(map(is_fixed, part.shape)):
        # A copy is as good as the array itself if this is the only time that it is appended.
        is_new = part.buffer.sources is None and any(_allocates(each, part.buffer) for each in t.body)
        if is_new and part.buffer not in t.appended and part.buffer not in t.stand_ins:
            return part.dtype, Kind(part.dtype), part.shape
    raise Unsupported(f"it appends {describe(part)}, which is not a number or a new array of a fixed shape")


def _log(t: Tracer, owner: Outside, item: Value, at_front: bool) -> None:
    container = {tuple: tuple, Items: list}.get(type(item))
    if container is list and item.is_named:
        raise Unsupported("it appends a list that a variable holds, for which a copy cannot stand")
    given, forms = item if container else (item,), []
    parts = [part for each in given for part in (mixed.parts(each) if isinstance(each, Mixed) else [each])]
    for part in parts:
        forms.append(_form(t, part))
        if isinstance(part, View):
            t.appended[part.buffer] = part, -1
    if not t.loop_depth or not parts:
        raise Unsupported(f"it appends to `{owner.label}`")
    layouts = [tuple(each.apart) if isinstance(each, Mixed) else None for each in given]
    if (key := (owner.path, at_front, container, *forms, *layouts)) not in t.logs:
        makers = [(len(mixed.parts(e)), mixed.maker(e)) if isinstance(e, Mixed) else (1, None) for e in given]
        capacity = Var(INT, "", _MOST_BYTES, is_extent=True)
        columns = [whole(Buffer(dtype, (capacity, *shape), owner.label)) for dtype, _, shape in forms]
        count, kinds = Buffer(INT64.dtype, (ONE,), owner.label), tuple(each[1] for each in forms)
        t.logs[key] = Log(owner, at_front, container, kinds, makers, capacity, count, columns)
    log = t.logs[key]
    t.emit(
        Assign(t.origin, place := Var(INT, "", _MOST_BYTES, True), numbers.to_int(t, load(log.count, [ZERO])))
    )
    for part, column in zip(parts, log.columns, strict=True):
        row = column.remapped(column.shape[1:], [place, *AXES])
        arrays.assign(t, row, part)
        if isinstance(part, View):
            t.appended[part.buffer] = column, t.jumps_so_far()
    t.emit(Store(t.origin, log.count, (ZERO,), numbers.as_type(place + 1, INT64.dtype)))


def _insert(t: Tracer, owner: Outside, index: Value, item: Value, /) -> None:
    if index is not ZERO:
        raise Unsupported(f"it inserts into `{owner.label}`, and not at its front")
    _log(t, owner, item, True)


METHODS: dict[str, Any] = {"append": lambda t, owner, item, /: _log(t, owner, item, False), "insert": _insert}


class Unbounded(Unsupported):
    """Nothing bounds the number of items."""


def _times(body: Body, log: Log, bounds: Bounds) -> Iterator[Expr]:
    """For each call among some statements, the most times that it runs."""
    for statement in (each for each in body if log.count in each.effects.writes):
        rounds = bounds.bound(statement.count, True) if isinstance(statement, Loop) else ONE
        if rounds is None or isinstance(statement, While) or not is_fixed(rounds):
            raise Unbounded(f"it appends to `{log.owner.label}` in a loop of unknown length")
        yield from [ONE] * isinstance(statement, Store)
        for inner in bodies(statement):
            yield from (at_least_zero(rounds) * each for each in _times(inner, log, bounds))


def _extend(log: Log, owner: list[Any], count: int, columns: Any, latest: Any) -> None:
    items = []
    for column, kind, last in zip(columns, log.kinds, latest, strict=True):
        rows = column[:count].copy()
        if rows.ndim == 1 and not isinstance(rows, np.ndarray):
            rows = rows.get()
        items.append(rows.tolist() if kind.weak else list(rows.astype(kind.dtype, copy=False)))
        if count and last is not None:
            items[-1][-1] = last
    remaining = iter(items)
    parts = [
        map(make, *itertools.islice(remaining, number)) if make else next(remaining)
        for number, make in log.makers
    ]
    added = list(map(log.container, zip(*parts, strict=True)) if log.container else parts[0])
    if log.at_front:
        owner[:0] = added[::-1]
    else:
        owner += added


def _is_latest(view: View, made: Buffer, jumps: int) -> bool:
    """Whether a variable that a loop carries ends as the last array that the loop appended, if it did any."""
    handle = view.buffer
    if not view.is_whole or not view.writable or jumps < 0 or not getattr(handle.join, "in_loop", False):
        return False
    (_, first), *edges = (handle.sources or {}).items()  # The entry is the first edge.
    return made not in roots(first) and all(
        each is (handle if edge - 2 < jumps else made) for edge, each in edges
    )


def finish(t: Tracer, written: set[Buffer], kept: Sequence[View]) -> dict[str, Value]:
    """Give the logs their memory, and make them results. Other results refer to the `kept` arrays."""
    if not t.logs:
        return {}
    latest: dict[View, View] = {}
    for made, (column, jumps) in t.appended.items():
        holders = list({view: None for view in kept if made in roots(view.buffer)})
        if made in written or len(holders) > 1 or (holders and not _is_latest(holders[0], made, jumps)):
            raise Unsupported(_EXPOSED)
        if holders:
            latest[column] = holders[0]
    bounds, origin, results = Bounds(t.body), t.origin, {}
    for log in t.logs.values():
        if (capacity := total(times := list(_times(t.body, log, bounds)))) is ZERO:
            continue  # It belongs to a trace of a loop that was given up.
        if len(times) > 1 and any(each in latest for each in log.columns):
            raise Unsupported(_EXPOSED)
        nbytes = total(product(each.shape[1:]) * each.dtype.itemsize for each in log.columns)
        name = f"{PREFIX}{log.owner.path}>"
        if name in results or not t.inputs.is_unread(log.owner):
            raise Unsupported(f"it reads `{log.owner.label}`, or appends items of several types to it")
        if not t.facts.holds(_MOST_BYTES - capacity * nbytes, _MOST_BYTES - capacity):
            raise Unsupported(f"it may append over {_MOST_BYTES >> 20} MiB to `{log.owner.label}`")
        t.body[:0] = [
            Assign(origin, log.capacity, capacity),
            *(Allocate(origin, each) for each in (log.count, *(column.buffer for column in log.columns))),
            Store(origin, log.count, (ZERO,), numbers.as_type(ZERO, INT64.dtype)),
        ]
        count = t.pin(numbers.to_int(t, load(log.count, [ZERO])))
        lasts = tuple(map(latest.get, log.columns))
        results[name] = functools.partial(_extend, log), log.owner, count, tuple(log.columns), lasts
    return results
