"""Recompile a function with a local variable that counts the iterations of each loop.

The alternative is `sys.settrace`, but debuggers and coverage tools need that hook for themselves.
"""

from __future__ import annotations
import __future__

import ast
import copy
from types import CodeType
from typing import TypeAlias

from cl_compiler._source import Definition, matching

_ENUMERATE = "<enumerate>"
GLOBALS = {_ENUMERATE: enumerate}
"""What the new code needs besides the function's own globals."""

Loop: TypeAlias = ast.For | ast.While | ast.comprehension


def counter(loop: Loop) -> str:
    """The name of the local variable that counts a loop's iterations. No program can spell it."""
    start = loop.iter if isinstance(loop, ast.comprehension) else loop
    return f"<iteration {start.lineno}:{start.col_offset}>"


def with_counters(source: Definition, code: CodeType) -> CodeType:
    """Code that has the same lines and free variables, and does the same."""
    module = matching.enclose(_Counting().visit(copy.deepcopy(source.node)), code)
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled = compile(ast.fix_missing_locations(module), code.co_filename, "exec", flags, dont_inherit=True)
    return matching.defined_in(compiled).replace(co_qualname=code.co_qualname)


class _Counting(ast.NodeTransformer):
    def visit_For(self, loop: ast.For | ast.While) -> list[ast.stmt]:
        self.generic_visit(loop)
        target = ast.Name(counter(loop), ast.Store())
        # On the lines of their neighbours, so that a debugger makes no stop for them.
        loop.body.insert(0, _at(loop.body[0], ast.AugAssign(target, ast.Add(), ast.Constant(1))))
        return [_at(loop, ast.Assign([copy.copy(target)], ast.Constant(0))), loop]

    def visit_While(self, loop: ast.While) -> list[ast.stmt]:
        return self.visit_For(loop)

    def visit_comprehension(self, loop: ast.comprehension) -> ast.comprehension:
        self.generic_visit(loop)
        loop.target = ast.Tuple([ast.Name(counter(loop), ast.Store()), loop.target], ast.Store())
        loop.iter = ast.copy_location(ast.Call(ast.Name(_ENUMERATE, ast.Load()), [loop.iter], []), loop.iter)
        return loop


def _at(neighbour: ast.stmt, statement: ast.stmt) -> ast.stmt:
    statement.lineno = statement.end_lineno = neighbour.lineno
    statement.col_offset = statement.end_col_offset = neighbour.col_offset
    return statement
