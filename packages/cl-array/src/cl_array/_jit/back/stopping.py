"""Let Ctrl-C stop a CPU's kernel in a `while` loop that may never end.

Now and then such a loop compares a slot with a random token, which the host writes when it gives up a run.
"""

from __future__ import annotations

import ast
import operator

from cl_array._base.language import clc
from cl_array._jit.back.kernels import KernelWriter
from cl_array._jit.back.runtime import STOP, TOKEN
from cl_array._jit.back.syntax import applied, assign, name
from cl_array._jit.ir.statements import Statement, While, has_loops

_INNERMOST_ROUNDS, _OUTER_ROUNDS = 1 << 16, 1 << 6


class StoppableWriter(KernelWriter):
    """Writes what a CPU's work-item does. It has the parameter `TOKEN` if it can be stopped."""

    def statement(self, statement: Statement) -> None:
        if not isinstance(statement, While) or statement.ends:
            super().statement(statement)
            return
        left = self.name_of(object())
        rounds = _OUTER_ROUNDS if has_loops(statement.body) else _INNERMOST_ROUNDS

        def look() -> None:
            dtype, place = self.slots.place(STOP)
            found = self.call(clc.atomic_or, self.parameter(dtype), ast.Constant(place), ast.Constant(0))
            self.when(
                applied(operator.eq, found, self.parameter(TOKEN)),
                lambda: self.lines.append(ast.Return(None)),
            )
            self.lines.append(assign(left, ast.Constant(rounds)))

        def write() -> None:
            self.lines.append(assign(left, applied(operator.sub, name(left), ast.Constant(1))))
            self.when(applied(operator.eq, name(left), ast.Constant(0)), look)
            self.body(statement.body)

        self.lines.append(assign(left, ast.Constant(rounds)))
        self.lines.append(ast.While(ast.Constant(True), self.block(write), []))
