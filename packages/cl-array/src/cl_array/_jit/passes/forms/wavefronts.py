"""Run two nested serial loops by diagonals, along which the iterations are independent.

That makes Gauss-Seidel sweeps and dynamic programming over a table parallel, with the same results.
"""

from __future__ import annotations

import dataclasses
import operator

from cl_array._jit.ir.bounds import Bounds
from cl_array._jit.ir.expressions import ONE, Var, both, compare, magnitude
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import Assign, Break, If, Loop, jumps
from cl_array._jit.passes import dependence
from cl_array._jit.passes.accumulation import can_share, reduction_of

_SLOPES = (1, 2)


def by_diagonals(outer: Loop, facts: Facts) -> Loop | None:
    """A serial loop over diagonals around an independent one, if that keeps every dependence."""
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
        (each, reduction_of(inner, each, False)[0]) for each in carried if isinstance(each, Var)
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
