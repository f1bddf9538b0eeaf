"""Remove the statements on which no result, input array or failure depends."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from cl_array._jit.ir.arrays import View, roots
from cl_array._jit.ir.expressions import Buffer, Checked, Expr, Var, nodes
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Bind,
    Body,
    Check,
    If,
    Loop,
    Map,
    Product,
    Statement,
    Store,
    While,
    bodies,
    expressions,
    walk,
    with_bodies,
)


def can_fail(statement: Statement) -> bool:
    """Whether a statement's own expressions may raise one of Python's exceptions."""
    return isinstance(statement, Check) or any(
        type(node) is Checked for node in nodes(expressions(statement))
    )


class _Needs:
    """The variables and buffers whose contents matter."""

    def __init__(self, body: Body, results: Iterable[Expr | View]) -> None:
        self.needed: set[Var | Buffer] = set()
        for result in results:
            if isinstance(result, View):
                self._buffer(result.buffer)
            self._values([*result.shape, *result.indices] if isinstance(result, View) else [result])
        self.kept: set[Statement] = {each for each in walk(body) if can_fail(each)}
        size = -1
        while size != (size := len(self.needed) + len(self.kept)):
            self._visit(body, False)

    def _values(self, values: Iterable[Expr]) -> None:
        for value in values:
            self.needed |= value.variables
            for buffer in value.buffers:
                self._buffer(buffer)

    def _buffer(self, buffer: Buffer) -> None:
        if buffer not in self.needed:
            self.needed.add(buffer)
            self._values(buffer.shape)
            for source in (buffer.sources or {}).values():
                self._buffer(source)

    def _visit(self, body: Body, loop_is_kept: bool) -> bool:
        found = False
        for statement in reversed(body):
            is_kept = statement in self.kept
            match statement:
                case Assign():
                    is_kept |= statement.variable in self.needed
                case Store() | Map() | Product():
                    is_kept |= any(root.is_input or root in self.needed for root in roots(statement.buffer))
                case Allocate():
                    is_kept = statement.buffer in self.needed
                case Bind():
                    is_kept = not self.needed.isdisjoint(statement.handles)
                case If():
                    is_kept |= any([self._visit(inner, loop_is_kept) for inner in bodies(statement)])  # noqa: C419
                case Loop() | While():
                    is_kept |= self._visit(statement.body, is_kept)
                case Check():
                    pass
                case _:
                    is_kept = loop_is_kept
            if is_kept:
                found = True
                self.kept.add(statement)
                self._values(expressions(self.trimmed(statement)))
                if isinstance(statement, Store | Map | Product):
                    self._buffer(statement.buffer)
        return found

    def trimmed(self, statement: Statement) -> Statement:
        if isinstance(statement, Bind):
            pairs = [
                pair
                for pair in zip(statement.handles, statement.views, strict=True)
                if pair[0] in self.needed
            ]
            return Bind(statement.origin, *map(tuple, zip(*pairs, strict=True)))
        return statement

    def pruned(self, body: Body) -> Body:
        made: Body = []
        for statement in body:
            if statement in self.kept:
                kept = (
                    statement
                    if isinstance(statement, Product)
                    else with_bodies(self.trimmed(statement), self.pruned)
                )
                if isinstance(kept, Loop | While):
                    kept = dataclasses.replace(
                        kept, carried=tuple(each for each in kept.carried if each in self.needed)
                    )
                made.append(kept)
        return made


def prune(body: Body, results: Iterable[Expr | View]) -> Body:
    """A body without what the results do not need."""
    return _Needs(body, results).pruned(body)
