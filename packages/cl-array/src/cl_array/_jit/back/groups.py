"""Write statements for a work-group.

All its items follow the same control flow and compute the same scalars. They share the iterations of the
loops that the plan chose, the first item makes the other stores, and barriers separate conflicting accesses.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Collection, Iterable
from typing import Any

from cl_array._base.language import clc
from cl_array._jit.back.kernels import KernelWriter
from cl_array._jit.back.runtime import Slots
from cl_array._jit.back.syntax import applied, assign, item, name
from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.combiners import combined, neutral
from cl_array._jit.ir.expressions import Buffer, Var
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Body,
    Break,
    Continue,
    If,
    Loop,
    Product,
    Statement,
    While,
    expressions,
    jumps,
    renamed,
    walk,
)
from cl_array._jit.passes.forms.reshaping import fastest_last, nest_of


class GroupWriter(KernelWriter):
    """Writes what the items of a work-group do together."""

    def __init__(
        self,
        body: Body,
        slots: Slots,
        on_device: Collection[Var],
        shared: Iterable[tuple[Loop, int]],
    ) -> None:
        super().__init__(body, slots, on_device, ())
        self.shared, self.width = dict(shared), self.geometry(clc.local_size)
        self.lane = self.geometry(clc.local_id)
        self.kept: set[Var] = set()
        """The variables that outlive the kernel."""
        self._statements = set(walk(body))
        self.alone = False
        """Whether the statements being written are for one item by itself."""
        self._read: set[Buffer] = set()
        self._written: set[Buffer] = set()
        """The accesses since the last barrier."""

    def common(self, body: Body) -> set[Buffer]:
        """The arrays that statements allocate for the whole group, and not inside a shared loop."""
        inner = {buffer for loop in self.shared for buffer in loop.effects.defines}
        return {
            each.buffer for each in walk(body) if isinstance(each, Allocate) and each.buffer.shape
        } - inner

    def barrier(self) -> None:
        """Order all accesses so far before all that follow."""
        if self._read or self._written:
            self.lines.append(ast.Expr(self.call(clc.barrier)))
            self._read, self._written = set(), set()

    def _access(self, reads: Iterable[Buffer], writes: Iterable[Buffer] = ()) -> None:
        reads, writes = set(reads) - self.cells, set(writes) - self.cells
        pairs = [(one, other) for one in reads | writes for other in self._written]
        if any(
            may_alias(*pair) for pair in [*pairs, *((one, other) for one in writes for other in self._read)]
        ):
            self.barrier()
        self._read |= reads
        self._written |= writes

    def first_item(self, write: Callable[[], object]) -> None:
        """Write statements for the first item alone."""
        self.when(
            applied(operator.eq, self.value(self.lane), ast.Constant(0)), lambda: self._by_itself(write)
        )

    def _by_itself(self, write: Callable[[], object]) -> None:
        self.alone = True
        write()
        self.alone = False

    def statement(self, statement: Statement) -> None:
        if self.alone or isinstance(statement, Allocate | Product):
            super().statement(statement)
            return
        effects = statement.effects
        cells = self.cells | {each for each in effects.defines if not each.shape}
        is_nested = any(each in self.shared for each in walk([statement]))
        if isinstance(statement, Break | Continue):
            self.barrier()
            super().statement(statement)
        elif isinstance(statement, Loop) and statement in self.shared:
            self._access(effects.reads - effects.defines, effects.writes - effects.defines)
            self._share(statement)
        elif is_nested or jumps([statement]):
            self._together(statement)
        elif effects.writes <= cells:
            self._access(effects.reads)
            self._by_itself(lambda: self.statement(statement))
        else:
            self._access(effects.reads, effects.writes)
            self._delegate(statement)

    def _together(self, statement: Statement) -> None:
        """A branch or loop that all items follow."""
        self._access(buffer for value in expressions(statement) for buffer in value.buffers)
        if isinstance(statement, If):
            before, after = (self._read, self._written), (set[Buffer](), set[Buffer]())

            def side(body: Body) -> None:
                self._read, self._written = map(set, before)
                self.body(body)
                after[0].update(self._read)
                after[1].update(self._written)

            self.when(
                self.value(statement.condition),
                lambda: side(statement.then),
                lambda: side(statement.otherwise),
            )
            self._read, self._written = after
            return
        assert isinstance(statement, Loop | While)
        self.barrier()

        def rounds() -> None:
            self.body(statement.body)
            self.barrier()

        if isinstance(statement, Loop):
            self.loop(statement.counter, self.bounds(statement), rounds)
        else:
            self.lines.append(ast.While(ast.Constant(True), self.block(rounds), []))

    def _delegate(self, statement: Statement) -> None:
        """The first item runs a statement, and tells the others the variables that it sets for later ones."""
        inner = list(walk([statement]))
        others = [each for each in self._statements.difference(inner) if not isinstance(each, Product)]
        needed = self.kept.union(*[value.variables for each in others for value in expressions(each)])
        needed = needed.union(
            *[extent.variables for each in others for b in each.effects.buffers for extent in b.shape]
        )
        targets = [
            each.variable if isinstance(each, Assign) else getattr(each, "buffer", None) for each in inner
        ]
        results: list[Any] = [
            each
            for each in dict.fromkeys(targets)
            if each in needed or (each in self.cells and each not in statement.effects.defines)
        ]
        boxes = [self.name_of(object()) for _ in results]
        for result, box in zip(results, boxes, strict=True):
            dtype = self.slots.limited(result.dtype if isinstance(result, Buffer) else result.kind.dtype)
            self.prologue.append(
                assign(box, self.call(clc.local_array, ast.Constant(1), self.outside(dtype.type)))
            )

        def write() -> None:
            self.statement(statement)
            for result, box in zip(results, boxes, strict=True):
                self.lines.append(assign(item(name(box), ast.Constant(0)), name(self.name_of(result))))

        self.first_item(write)
        if results:
            self.barrier()
            for result, box in zip(results, boxes, strict=True):
                found = item(name(box), ast.Constant(0))
                found = found if isinstance(result, Buffer) else self.call(result.kind.type, found)
                self.lines.append(assign(self.name_of(result), found))
            self.lines.append(ast.Expr(self.call(clc.barrier)))

    def _share(self, loop: Loop) -> None:
        loops, body = nest_of(loop, self.shared[loop])
        own = {variable: Var(variable.kind) for variable, _ in loop.reductions}
        self.own.update(own.values())
        for variable, function in loop.reductions:
            self.lines.append(
                assign(self.name_of(own[variable]), self.value(neutral(function, variable.kind)))
            )
        body = renamed(body, own) if own else body
        self._by_itself(
            lambda: self.deal(fastest_last(loops, body), self.lane, self.width, lambda: self.body(body))
        )
        for variable, function in loop.reductions:
            part = name(self.name_of(own[variable]))
            self.lines.append(
                assign(self.name_of(own[variable]), self.call(clc.group_reduce, self.outside(function), part))
            )
            self.lines.append(
                assign(self.name_of(variable), self.value(combined(function, variable, own[variable])))
            )
