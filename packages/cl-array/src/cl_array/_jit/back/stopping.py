"""Let Ctrl-C stop a CPU's kernel in a `while` loop that may never end.

Now and then such a loop compares a slot with a random token, which the host writes when it gives up a run.
"""

from __future__ import annotations

import ast
import operator

from cl_array._jit.back.cores import CoreWriter
from cl_array._jit.back.runtime import STATUS, STOP, TOKEN, ZERO_BITS
from cl_array._jit.back.syntax import applied, assign, item, name
from cl_array._jit.ir.statements import Statement, While, has_loops

_INNERMOST_ROUNDS, _OUTER_ROUNDS = 1 << 16, 1 << 6


def _zero(count: int, token: int) -> int:
    return count & token & (1 << ZERO_BITS) - 1


class StoppableWriter(CoreWriter):
    """Its kernel has the parameter `TOKEN` if it can be stopped."""

    def statement(self, statement: Statement) -> None:
        if not isinstance(statement, While) or statement.ends:
            super().statement(statement)
            return
        count = self.name_of(object())
        period = _OUTER_ROUNDS if has_loops(statement.body) else _INNERMOST_ROUNDS

        def stop() -> None:
            self.lines += [
                assign(item(self.parameter(STATUS), ast.Constant(0)), ast.Constant(1)),
                ast.Return(None),
            ]

        def look() -> None:
            # The place seems to change, so the load stays in the loop. An atomic one would prevent vectors.
            token, place = self.parameter(TOKEN), ast.Constant(self.slots.place(STOP)[1])
            slot = item(
                self.parameter(STATUS), applied(operator.add, place, self.call(_zero, name(count), token))
            )
            self.when(applied(operator.eq, slot, token), stop)

        def write() -> None:
            self.lines.append(assign(count, applied(operator.add, name(count), ast.Constant(1))))
            self.when(
                applied(operator.not_, applied(operator.and_, name(count), ast.Constant(period - 1))), look
            )
            self.body(statement.body)

        self.lines.append(assign(count, ast.Constant(0)))
        self.lines.append(ast.While(ast.Constant(True), self.block(write), []))
