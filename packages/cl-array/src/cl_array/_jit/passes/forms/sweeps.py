"""Go through a matrix once for a sum down its columns and a neighbouring loop over its rows.

That is the shape of `A.T @ (A @ x)`, whose time is that of reading `A`. The rows are dealt out in chunks,
each with sums of its own, and both loops take a few rows of a chunk while those are in the cache.
"""

from __future__ import annotations

import dataclasses
import functools

from cl_array._jit.ir.combiners import combined, neutral
from cl_array._jit.ir.expressions import ONE, ZERO, Buffer, call, const, counter, load, magnitude, quotient
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.kinds import INT, Kind
from cl_array._jit.ir.statements import Allocate, Assign, Body, Loop, Statement, Store, has_loops, walk
from cl_array._jit.passes import dependence, merging
from cl_array._jit.passes.context import descend, with_facts
from cl_array._jit.passes.lowering import nest

_ROWS = 4
_FEWEST_ROWS = 16
"""In a chunk. With fewer, its sums would take more time and memory than they save."""
_FARTHEST = 8


def _can_move(statement: Statement) -> bool:
    return all(isinstance(each, Allocate | Assign | Store | Loop) for each in walk([statement]))


def _in_one_pass(first: Loop, second: Loop, facts: Facts, chunks: int) -> Body | None:
    summing, other = (first, second) if first.column_sums else (second, first)
    if not summing.column_sums or not other.independent or other.carried or not has_loops(other.body):
        return None
    (totals, function), rows, origin = summing.column_sums, first.count, summing.origin
    matrices = {each for each in summing.effects.reads & other.effects.buffers if len(each.shape) > 1}
    if not matrices or totals in other.effects.buffers or other.start is not ZERO or other.step is not ONE:
        return None
    if not facts.equal(rows, second.count) or not facts.holds(rows - chunks * _FEWEST_ROWS):
        return None
    if (moved := merging.moved(second, first.counter)) is None:
        return None
    together = dataclasses.replace(first, body=[Allocate(origin, totals), *first.body, *moved], claimed=False)
    if dependence.conflict(together, facts):
        return None
    chunk, block, column = (
        counter(limit=chunks),
        counter(limit=magnitude(rows)),
        counter(limit=magnitude(totals.shape[0])),
    )
    parts, blocks = Buffer(totals.dtype, (const(chunks), *totals.shape)), quotient(rows + _ROWS - 1, _ROWS)
    ends = {"start": block * _ROWS, "stop": call(min, INT, block * _ROWS + _ROWS, rows), "column_sums": None}
    pair = merging.redirected(
        [dataclasses.replace(each, **ends) for each in (first, second)],  # type: ignore[arg-type]
        {totals: lambda at: (parts, (chunk, *at))},
    )
    own = [
        *nest(
            origin,
            [column],
            totals.shape,
            [Store(origin, parts, (chunk, column), neutral(function, Kind(totals.dtype)))],
        ),
        Loop(
            origin, block, quotient(blocks * chunk, chunks), quotient(blocks * (chunk + 1), chunks), ONE, pair
        ),
    ]
    chunk_again, place = counter(limit=chunks), counter(limit=column.limit)
    total = combined(function, load(totals, [place]), load(parts, [chunk_again, place]))
    gather = nest(origin, [place], totals.shape, [Store(origin, totals, (place,), total)])
    return [
        Allocate(origin, parts),
        *nest(origin, [chunk], [const(chunks)], own),
        *nest(origin, [chunk_again], [const(chunks)], gather, independent=False),
    ]


def _joined(body: Body, facts: Facts, chunks: int) -> tuple[Body, int] | None:
    """Statements for the first of some, a later loop and those between; and how many they replace."""
    first, before, after = body[0], list[Statement](), list[Statement]()
    if not isinstance(first, Loop) or not _can_move(first):
        return None
    for count, statement in enumerate(body[1:], 2):
        if not _can_move(statement):
            break
        passes = all(merging.commute(statement, each) for each in after)
        if passes and isinstance(statement, Loop) and (made := _in_one_pass(first, statement, facts, chunks)):
            return [*before, *made, *after], count
        (before if passes and merging.commute(statement, first) else after).append(statement)
    return None


def in_one_pass(body: Body, facts: Facts, cores: int) -> Body:
    """Join every such pair of loops."""
    pairs = list(with_facts(body, facts))
    inner = functools.partial(in_one_pass, cores=cores)
    body = [descend(each, known, inner) for each, known in pairs]
    if not any(isinstance(each, Loop) and each.column_sums for each in body):
        return body
    made: Body = []
    place = 0
    while place < len(body):
        found, count = _joined(body[place : place + _FARTHEST], pairs[place][1], 2 * cores) or (
            body[place : place + 1],
            1,
        )
        made += found
        place += count
    return made
