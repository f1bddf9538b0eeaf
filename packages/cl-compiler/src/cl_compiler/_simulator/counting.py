"""Recompile a function with variables that count the iterations of each loop, and of `map` and its kin.

The alternative is `sys.settrace`, but debuggers and coverage tools need that hook for themselves.
"""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import itertools
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeAlias

from cl_compiler._source import Definition, matching


def _numbered(function: Any, iterations: Any, *arguments: Any) -> Any:
    iteration = next(iterations)  # noqa: F841  # It is read from this frame.
    return function(*arguments)


NUMBERED = _numbered.__code__
"""The code through which a built-in calls a function. Its variable `iteration` counts the calls."""


def _numbering(built_in: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        if options.get("key"):
            options["key"] = functools.partial(_numbered, options["key"], itertools.count())
        elif built_in in (map, functools.reduce):
            arguments = functools.partial(_numbered, arguments[0], itertools.count()), *arguments[1:]
        return built_in(*arguments, **options)

    return call


_ENUMERATE, _ID, _MAPPING, _KEYED = "<enumerate>", "<id>", "<mapping>", "<keyed>"
GLOBALS = {
    _ENUMERATE: enumerate,
    _ID: id,
    _MAPPING: {id(each): _numbering(each) for each in (map, functools.reduce)}.get,
    _KEYED: {id(each): _numbering(each) for each in (min, max, sorted)}.get,
}
"""What the new code needs besides the function's own globals."""

Loop: TypeAlias = ast.For | ast.While | ast.comprehension


def counter(loop: Loop) -> str:
    """The name of the local variable that counts a loop's iterations. No program can spell it."""
    start = loop.iter if isinstance(loop, ast.comprehension) else loop
    return f"<iteration {start.lineno}:{start.col_offset}>"


def _table_for(call: ast.AST) -> str | None:
    """The global that has the built-ins which a call may be of, if it can be handing them a function."""
    if not isinstance(call, ast.Call):
        return None
    callee = call.func
    while isinstance(callee, ast.Attribute):
        callee = callee.value
    if not isinstance(callee, ast.Name):
        return None
    if any(each.arg == "key" for each in call.keywords):
        return _KEYED
    return _MAPPING if call.args[1:] and not isinstance(call.args[0], ast.Constant) else None


def may_repeat(node: ast.AST) -> bool:
    """Whether a node is a loop, or may be a call of a built-in that loops."""
    return isinstance(node, Loop) or _table_for(node) is not None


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

    def visit_Call(self, call: ast.Call) -> ast.Call:
        self.generic_visit(call)
        if table := _table_for(call):  # The look-up runs no Python, so a debugger makes no stop for it.
            key = ast.Call(ast.Name(_ID, ast.Load()), [call.func], [])
            call.func = ast.copy_location(
                ast.Call(ast.Name(table, ast.Load()), [key, call.func], []), call.func
            )
        return call

    def visit_comprehension(self, loop: ast.comprehension) -> ast.comprehension:
        self.generic_visit(loop)
        loop.target = ast.Tuple([ast.Name(counter(loop), ast.Store()), loop.target], ast.Store())
        loop.iter = ast.copy_location(ast.Call(ast.Name(_ENUMERATE, ast.Load()), [loop.iter], []), loop.iter)
        return loop


def _at(neighbour: ast.stmt, statement: ast.stmt) -> ast.stmt:
    statement.lineno = statement.end_lineno = neighbour.lineno
    statement.col_offset = statement.end_col_offset = neighbour.col_offset
    return statement
