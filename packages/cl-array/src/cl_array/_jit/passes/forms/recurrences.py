"""Turn a triangular recurrence that sums down columns into one that updates along rows.

In `for c in range(n): x[c] -= x[:c] @ a[:c, c]`, each sum goes down a column of `a`. Once `x[c - 1]` is
known, its term can be added to all the later sums instead, which goes along a row. Each sum keeps
its order.
"""

from __future__ import annotations

import dataclasses
import operator

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.combiners import neutral
from cl_array._jit.ir.expressions import ONE, ZERO, Buffer, Expr, Load, Var, compare, load, nodes, substitute
from cl_array._jit.ir.facts import Facts, at_least_zero
from cl_array._jit.ir.statements import Allocate, Assign, Body, If, Loop, Store, jumps
from cl_array._jit.passes import dependence
from cl_array._jit.passes.context import descend, inside, with_facts
from cl_array._jit.passes.lowering import adjacency, nest


def _stays(outer: Loop, term: Expr, facts: Facts) -> bool:
    """Whether no iteration, from the one that `facts` describe on, writes what a term reads."""
    writer = Var(outer.counter.kind, "", outer.counter.limit)
    facts = facts.inside(writer, outer.counter, outer.stop)
    changing = outer.effects.assigns - {outer.counter}
    reads = [
        dependence.Access(n.head, n.operands, False, (), outer.origin)
        for n in nodes([term])
        if type(n) is Load
    ]
    for write in (each for each in dependence.accesses(outer.body) if each.writes):
        for read in (each for each in reads if may_alias(each.buffer, write.buffer)):
            pairs = [
                pair for pair in dependence.subscripts(write, read) if changing.isdisjoint(pair[0].variables)
            ]
            if not any(
                facts.differs(substitute(one, {outer.counter: writer}) - other) for one, other in pairs
            ):
                return False
    return True


def _along_rows(outer: Loop, facts: Facts) -> Body | None:
    if outer.independent or outer.step is not ONE or jumps(outer.body):
        return None
    # A check before the sum could be what keeps its subscripts in bounds.
    place = next((k for k, each in enumerate(outer.body) if not isinstance(each, Assign)), 0)
    match outer.body[place - 1 : place + 1]:
        case [Assign(variable=total, value=first), Loop(body=[Assign(value=update)]) as inner]:
            pass
        case _:
            return None
    if len(inner.reductions) != 1 or inner.reductions[0][0] is not total or inner.start is not ZERO:
        return None
    done, origin = outer.counter - outer.start, inner.origin
    if (
        first is not neutral(inner.reductions[0][1], total.kind)
        or inner.count is not done
        or inner.step is not ONE
    ):
        return None
    if not update.variables.isdisjoint(outer.effects.assigns - {outer.counter, inner.counter, total}):
        return None
    if adjacency([update], outer.counter) <= max(adjacency([update], inner.counter), 0):
        return None
    later = Var(outer.counter.kind, "", outer.counter.limit)
    sums = Buffer(total.kind.dtype, (at_least_zero(outer.count),))
    own = (later - outer.start,)
    known = inside(outer, facts).given(compare(operator.gt, done, 0)).inside(later, outer.counter, outer.stop)
    term = substitute(update, {inner.counter: done - 1, outer.counter: later})
    if (
        total.kind.weak
        or not outer.effects.defines.isdisjoint(term.buffers)
        or not _stays(outer, term, known)
    ):
        return None
    step = Store(origin, sums, own, substitute(term, {total: load(sums, own)}))
    row = Loop(origin, later, outer.counter, outer.stop, ONE, [step], independent=True)
    middle = [If(origin, compare(operator.gt, done, 0), [row], [], is_likely=True)]
    body = [
        *outer.body[: place - 1],
        *middle,
        Assign(origin, total, load(sums, [done])),
        *outer.body[place + 1 :],
    ]
    position = Var(outer.counter.kind, "", 2 * outer.counter.limit)
    clear = nest(origin, [position], sums.shape, [Store(origin, sums, (position,), first)])
    return [Allocate(origin, sums), *clear, dataclasses.replace(outer, body=body)]


def along_rows(body: Body, facts: Facts) -> Body:
    """Rewrite every such recurrence."""
    made: Body = []
    for statement, known in with_facts(body, facts):
        statement = descend(statement, known, along_rows)
        made += (_along_rows(statement, known) if isinstance(statement, Loop) else None) or [statement]
    return made
