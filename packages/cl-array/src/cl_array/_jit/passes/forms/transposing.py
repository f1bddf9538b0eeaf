"""Work on transposed copies of the matrices whose columns a nest's innermost loops go down many times."""

from __future__ import annotations

from collections import Counter

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.expressions import Buffer, Expr, Load, counter, load, nodes, rewrite
from cl_array._jit.ir.statements import (
    Allocate,
    Body,
    Loop,
    Origin,
    Statement,
    Store,
    bodies,
    body_values,
    has_loops,
    rewritten,
    walk,
    with_bodies,
)
from cl_array._jit.passes import dependence, merging
from cl_array._jit.passes.fusion import needed_whole
from cl_array._jit.passes.lowering import nest

_SHALLOWEST = 3


def _depth(statement: Statement) -> int:
    inner = [_depth(each) for body in bodies(statement) for each in body]
    return isinstance(statement, Loop) + max(inner, default=0)


def _directions(loop: Loop) -> dict[Expr, int]:
    """For each access of an innermost loop to a matrix: 1 if it goes down a column, and -1 if along a row."""
    return {
        node: (loop.counter in node.operands[0].variables) - (loop.counter in node.operands[1].variables)
        for node in nodes(body_values(loop.body))
        if type(node) is Load and node.head.dense and len(node.operands) == len(node.head.shape) == 2
        if not node.operands[0].buffers
    }


def _transposed(matrix: Buffer) -> Buffer:
    return Buffer(matrix.dtype, matrix.shape[::-1], matrix.name)


def _copy(origin: Origin, target: Buffer, source: Buffer) -> Body:
    place = counter(), counter()
    return nest(origin, place, target.shape, [Store(origin, target, place, load(source, place[::-1]))])


def _to_replace(outer: Loop) -> list[Buffer]:
    """The matrices that a nest writes, mostly down columns, and reaches only by two subscripts."""
    votes = Counter[Buffer]()
    for loop in walk([outer]):
        if isinstance(loop, Loop) and not has_loops(loop.body):
            for node, direction in _directions(loop).items():
                votes[node.head] += direction
    own, flat = (
        outer.effects,
        {each.buffer for each in dependence.accesses([outer]) if len(each.indices or ()) != 2},
    )
    return [
        matrix
        for matrix, count in votes.items()
        if count > 0 and matrix in own.writes - own.defines - flat - needed_whole([outer])
        if not any(may_alias(matrix, other) for other in own.buffers - {matrix})
    ]


def with_transposes(outer: Loop) -> Body | None:
    """The copies, the loop that uses them, and then the copying back of those that it writes."""
    if _depth(outer) < _SHALLOWEST:
        return None
    written = {matrix: _transposed(matrix) for matrix in _to_replace(outer)}
    copies, changing = dict(written), outer.effects.writes | outer.effects.defines

    def changed(statement: Statement) -> Statement:
        if not isinstance(statement, Loop) or has_loops(statement.body):
            return with_bodies(statement, lambda body: list(map(changed, body)))
        found = {}
        for node, direction in _directions(statement).items() if statement.independent else ():
            if direction > 0 and not any(may_alias(node.head, each) for each in changing):
                found[node] = load(copies.setdefault(node.head, _transposed(node.head)), node.operands[::-1])
        if not found:
            return statement
        return with_bodies(statement, lambda body: rewritten(body, lambda value: rewrite(value, found.get)))

    body, origin = [changed(outer)], outer.origin
    if written:
        targets = {matrix: lambda at, copy=copy: (copy, at[::-1]) for matrix, copy in written.items()}
        body = merging.redirected(body, targets)
    for matrix, copy in copies.items():
        body = [Allocate(origin, copy), *_copy(origin, copy, matrix), *body]
        body += _copy(origin, matrix, copy) if matrix in written else []
    return body if copies else None
