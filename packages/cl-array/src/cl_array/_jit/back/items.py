"""Write what one work-item of a GPU does, so that it starts many loads before it waits for one."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

from cl_array._jit.back.kernels import KernelWriter, iterations
from cl_array._jit.back.syntax import applied, assign, name
from cl_array._jit.ir.expressions import Expr, Var, quotient
from cl_array._jit.ir.facts import at_least_zero
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import Body, Loop
from cl_array._jit.passes.forms.batching import Loaded, batch_of, loads_first


class ItemWriter(KernelWriter):
    """Its `vectors` are the loops that an item runs in batches."""

    def _loaded(self, body: Body, serial: Loop | None = None) -> Loaded:
        found = loads_first(body, serial)
        self.own.update(each.variable for each in found.loads)
        return found

    def named(self, value: Expr | ast.expr) -> Var:
        """Compute an integer here."""
        self.own.add(variable := Var(INT))
        self.lines.append(
            assign(self.name_of(variable), self.value(value) if isinstance(value, Expr) else value)
        )
        return variable

    def iteration(self, body: Body) -> None:
        loads, rest = self._loaded(body)
        super().iteration([*loads, *rest])

    def _batch(self, loaded: Loaded, counters: Sequence[Var], starts: Sequence[Callable[[], object]]) -> None:
        """Write the loads of some iterations, and then the rest of each. `starts` set their counters."""
        variables = [*map(self.name_of, (*counters, *(each.variable for each in loaded.loads)))]
        copies = [[self.name_of(object()) for _ in variables] for _ in starts]
        for start, own in zip(starts, copies, strict=True):
            start()
            self.body([*loaded.loads])
            self.lines += map(assign, own, map(name, variables))
        for own in copies:
            self.lines += map(assign, variables, map(name, own))
            self.body(loaded.rest)

    def serial_loop(self, loop: Loop) -> None:
        if loop in self.vectors:
            loaded = self._loaded(loop.body, None if loop.independent else loop)
            stride = loop.step * (batch := batch_of(len(loaded.loads)))
            end = self.named(loop.start + stride * quotient(at_least_zero(loop.count), batch))
            self.own.add(first := Var(INT))

            def start(offset: int) -> None:
                self.lines.append(assign(self.name_of(loop.counter), self.value(first + loop.step * offset)))

            starts = [functools.partial(start, offset) for offset in range(batch)]
            items = self.bounds(replace(loop, stop=end, step=stride))
            self.loop(first, items, lambda: self._batch(loaded, [loop.counter], starts))
            loop = replace(loop, start=end)
        loads, rest = self._loaded(loop.body)
        self.loop(loop.counter, self.bounds(loop), lambda: self.body([*loads, *rest]))

    def deal_items(self, loops: Sequence[Loop], body: Body, first: Expr, step: Expr, batch: int) -> None:
        """Write a loop over every so many of a nest's iterations, in batches for as long as they are full."""
        loaded = self._loaded(body)
        if batch > 1:
            place, last = self.named(first), self.named(iterations(loops) - step * (batch - 1))

            def start(offset: int) -> None:
                self.position(loops, self.named(place + step * offset))

            def write() -> None:
                starts = [functools.partial(start, offset) for offset in range(batch)]
                self._batch(loaded, [each.counter for each in loops], starts)
                self.lines.append(assign(self.name_of(place), self.value(place + step * batch)))

            self.lines.append(
                ast.While(applied(operator.lt, *self.values(place, last)), self.block(write), [])
            )
            first = place
        self.deal(loops, first, step, lambda: self.body([*loaded.loads, *loaded.rest]))
