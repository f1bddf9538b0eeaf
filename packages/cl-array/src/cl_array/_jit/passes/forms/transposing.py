"""Read a transposed copy of a matrix whose columns the innermost loops of a nest go down many times."""

from __future__ import annotations

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.expressions import Buffer, Expr, Load, counter, load, nodes, rewrite
from cl_array._jit.ir.statements import (
    Allocate,
    Body,
    Loop,
    Statement,
    Store,
    bodies,
    body_values,
    has_loops,
    rewritten,
    with_bodies,
)
from cl_array._jit.passes.lowering import nest

_SHALLOWEST = 3


def _depth(statement: Statement) -> int:
    return max(
        (isinstance(statement, Loop) + _depth(each) for body in bodies(statement) for each in body), default=0
    )


def _goes_down(node: Expr, loop: Loop) -> bool:
    if type(node) is not Load or not node.head.dense or not len(node.operands) == len(node.head.shape) == 2:
        return False
    row, column = node.operands
    return loop.counter in row.variables and loop.counter not in column.variables and not row.buffers


def with_transposes(outer: Loop) -> Body | None:
    """The copies, and then the loop that reads them. Only matrices that the loop leaves alone are copied."""
    if _depth(outer) < _SHALLOWEST:
        return None
    copies: dict[Buffer, Buffer] = {}
    changing = outer.effects.writes | outer.effects.defines

    def changed(statement: Statement) -> Statement:
        if not isinstance(statement, Loop) or has_loops(statement.body):
            return with_bodies(statement, lambda body: list(map(changed, body)))
        found = {}
        for node in nodes(body_values(statement.body)) if statement.independent else ():
            if _goes_down(node, statement) and not any(may_alias(node.head, each) for each in changing):
                matrix = node.head
                copy = copies.setdefault(matrix, Buffer(matrix.dtype, matrix.shape[::-1], matrix.name))
                found[node] = load(copy, node.operands[::-1])
        if not found:
            return statement
        return with_bodies(statement, lambda body: rewritten(body, lambda value: rewrite(value, found.get)))

    loop, before = changed(outer), list[Statement]()
    for matrix, copy in copies.items():
        place = counter(), counter()
        store = Store(outer.origin, copy, place, load(matrix, place[::-1]))
        before += [Allocate(outer.origin, copy), *nest(outer.origin, place, copy.shape, [store])]
    return [*before, loop] if copies else None
