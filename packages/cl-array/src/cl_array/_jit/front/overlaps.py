"""Assignments between overlapping vectors, in which NumPy can read an element that it has just written.

It copies the right side first for arrays of more axes, and for vectors that run in opposite directions. Other
vectors it copies element by element, from the end if the target begins inside the source.
"""

from __future__ import annotations

import functools
import operator

import numpy as np

from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Unsupported
from cl_array._jit.ir.arrays import AXES, View, may_alias
from cl_array._jit.ir.expressions import ZERO, Buffer, Expr, both, call, compare, counter, select, split
from cl_array._jit.ir.kinds import INT

REASON = "it assigns a vector to another that may overlap it with a different stride"


@functools.cache
def _numpy_reads_what_it_wrote() -> bool:
    square = np.arange(9).reshape(3, 3)
    square[:, 2] = square[1]
    return bool(square[2, 2] != 5)


def may_share(one: Buffer, other: Buffer) -> bool:
    """Whether two buffers could share memory, while a handle's sources are not known yet."""
    return one.sources is not None or other.sources is not None or may_alias(one, other)


def may_meet(target: Buffer, source: Buffer) -> bool:
    """Whether such an assignment could depend on its order."""
    return may_share(target, source) and _numpy_reads_what_it_wrote()


def _line(view: View) -> list[tuple[Expr, Expr]]:
    """The step and the start of a vector: in a dense buffer's elements, or else along each of its axes."""
    indices = [view.buffer.flat(view.indices)] if view.buffer.dense else view.indices
    return [split(index, AXES[0]) for index in indices]


def _meet_only_in_step(t: Tracer, target: View, source: View) -> bool:
    """Whether two vectors of one buffer have no common element, but at the same position in each."""
    if len(target.indices) != len(source.indices):
        return False
    one, other, (count,) = counter(), counter(), target.shape
    facts = t.facts.inside(one, ZERO, count).inside(other, ZERO, count)
    pairs = list(zip(target.place([one]), source.place([other]), strict=True))
    if any(facts.differs(left - right) for left, right in pairs):
        return True
    return facts.given(both(*[compare(operator.eq, *pair) for pair in pairs])).equal(one, other)


def order_of_copy(t: Tracer, target: View, source: View) -> Expr | None:
    """The position that NumPy copies at step `AXES[0]`, or None if it is as if it read them all first."""
    mine, theirs = _line(target), _line(source)
    is_one, are_dense = target.buffer is source.buffer, target.buffer.dense and source.buffer.dense
    is_comparable = is_one or (are_dense and target.dtype == source.dtype)
    if all(step is ZERO for step, _ in theirs):
        return None
    if is_comparable and all(t.facts.equal(a, b) for (a, _), (b, _) in zip(mine, theirs, strict=True)):
        return None
    if is_one and _meet_only_in_step(t, target, source):
        return None
    if not is_one and not may_alias(target.buffer, source.buffer):
        t.apart.append((target.buffer, source.buffer))
        return None
    if are_dense:
        signs = [1 if t.facts.holds(s) else -1 if t.facts.holds(-s) else 0 for s, _ in (*mine, *theirs)]
        if signs[0] * signs[1] < 0:
            return None
        if is_one and 0 not in signs:
            return _order(t, target.shape[0], mine[0], theirs[0], signs[0] > 0)
    raise Unsupported(REASON, library=True)


def _order(t: Tracer, count: Expr, target: tuple[Expr, Expr], source: tuple[Expr, Expr], rises: bool) -> Expr:
    lowest, first = (start if rises else start + step * (count - 1) for step, start in (target, source))
    end = first + count * (source[0] if rises else -source[0])
    is_downward = t.pin(both(compare(operator.lt, first, lowest), compare(operator.gt, end, lowest)))
    orders = count - 1 - AXES[0], AXES[0]
    return call(select, INT, is_downward, *(orders if rises else orders[::-1]))
