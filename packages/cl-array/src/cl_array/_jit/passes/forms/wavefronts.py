"""Run two nested serial loops by diagonals, along which the iterations are independent.

That makes Gauss-Seidel sweeps and dynamic programming over a table parallel, with the same results.
"""

from __future__ import annotations

import dataclasses
import itertools
import operator
from typing import cast

from cl_array._jit.ir.bounds import Bounds
from cl_array._jit.ir.expressions import ONE, Var, both, compare, magnitude
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import Assign, Body, Break, If, Loop, Statement, effects, jumps
from cl_array._jit.passes import dependence, merging
from cl_array._jit.passes.accumulation import can_share, reduction_of
from cl_array._jit.passes.context import guards, inside

_SLOPES = (1, 2)


def _parts(body: Body) -> list[Body]:
    """Each of the user's loops by itself, and the runs of statements between them."""
    parts: list[Body] = [[]]
    for each in body:
        if isinstance(each, Loop) and each.counter.head and not each.carried and each.step is ONE:
            parts += [[each], []]
        else:
            parts[-1].append(each)
    return parts


def _as_one_loop(body: Body, facts: Facts) -> Body:
    """One loop for several whose ranges follow each other, as along a row of a factorisation.

    What stands between them runs at the position where the earlier one stops.
    """
    parts = _parts(body)
    loops = [cast(Loop, each) for (each,) in parts[1::2]]
    # A later diagonal may be launched before the host knows that a check on an earlier one failed.
    if all(each.independent for each in loops) or jumps(body) or any(map(guards, body)):
        return body
    used = [effects(part) for part in parts]
    for one, other in itertools.permutations(used, 2):
        if not one.assigns.isdisjoint(other.uses) or not one.defines.isdisjoint(other.buffers):
            return body
    ends = [end for each in loops for end in (each.start, each.stop)]
    if any(end.buffers for end in ends) or not facts.holds(*(b - a for a, b in itertools.pairwise(ends))):
        return body
    first = loops[0]
    position, made = Var(INT, first.counter.head, max(map(magnitude, ends)) + 1), list[Statement]()
    for place, part in enumerate(parts):
        if place % 2:
            loop = loops[place // 2]
            if (moved := merging.moved(loop, position - loop.start)) is None:
                return body
            start, stop, part = loop.start, loop.stop, moved
        else:
            stop = (start := ends[max(place - 1, 0)]) + 1
        is_inside = both(compare(operator.ge, position, start), compare(operator.lt, position, stop))
        made += [If(part[0].origin, is_inside, part, [])] if part else []
    stop = ends[-1] + int(any(parts[::2]))  # The loops after any such statements may be empty.
    return [Loop(first.origin, position, first.start, stop, ONE, made)]


def by_diagonals(outer: Loop, facts: Facts) -> Loop | None:
    """A serial loop over diagonals around an independent one, if that keeps every dependence."""
    if len(outer.body) > 1:
        outer = dataclasses.replace(outer, body=_as_one_loop(outer.body, inside(outer, facts)))
    if len(outer.body) != 1 or not isinstance(inner := outer.body[0], Loop) or inner.independent:
        return None
    signs = [1 if each.ascending else -1 for each in (outer, inner)]
    if any(each.step * sign is not ONE for each, sign in zip((outer, inner), signs, strict=True)):
        return None
    carried = [each for each in outer.carried if each in outer.effects.assigns | outer.effects.defines]
    if (
        Break in jumps(inner.body)
        or set(inner.carried) - set(carried)
        or not all(isinstance(e, Var) for e in carried)
    ):
        return None
    reductions = tuple(
        (each, reduction_of(inner, each, False, facts)[0]) for each in carried if isinstance(each, Var)
    )
    across = dataclasses.replace(outer, independent=True, reductions=reductions, reason="")
    if any(function is None for _, function in reductions) or not can_share(across):
        return None
    for slope in _SLOPES:
        level = outer.counter * signs[0] * slope + inner.counter * signs[1]
        bounds = Bounds([outer])
        first, last = bounds.bound(level, False), bounds.bound(level, True)
        if first is None or last is None or dependence.conflict(outer, facts, level=level):
            continue
        diagonal = Var(INT, inner.counter.head and "the diagonals", magnitude(level))
        position = (diagonal - outer.counter * signs[0] * slope) * signs[1]
        is_inside = both(
            compare(operator.ge, (inner.counter - inner.start) * signs[1], 0),
            compare(operator.gt, (inner.stop - inner.counter) * signs[1], 0),
        )
        body = [Assign(inner.origin, inner.counter, position), If(inner.origin, is_inside, inner.body, [])]
        across = dataclasses.replace(across, body=body)
        return dataclasses.replace(
            outer, counter=diagonal, start=first, stop=last + 1, step=ONE, ascending=True, body=[across]
        )
    return None
