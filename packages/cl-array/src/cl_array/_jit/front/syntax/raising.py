"""Statements that only report an error, as in `print(k); sys.exit()` or `raise ValueError("%d" % k)`.

They must not keep the loop around them in CPython. A kernel that reaches them fails, and the host runs them.
"""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cl_array._jit.front import mixed
from cl_array._jit.front.syntax.liveness import mentioned
from cl_array._jit.front.syntax.scopes import Interpreter, Scope
from cl_array._jit.front.values import Items, Mixed, PathEnded, Unsupported, Value
from cl_array._jit.ir.expressions import FALSE, Expr
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.statements import Origin

_Make = Callable[[Sequence[Any]], Any]


class Before(NamedTuple):
    """The tracer's state as a statement began."""

    scope: Scope
    variables: dict[str, Value]
    size: int
    facts: Facts
    origin: Origin


def maker(value: Value, shown: list[Expr]) -> _Make:
    """What makes a value's object from the numbers that a failure shows. It adds those that it needs."""
    if isinstance(value, Expr | Mixed):
        own = slice(len(shown), len(shown) + len(mixed.parts(value)))
        shown.extend(mixed.parts(value))
        make = mixed.maker(value) if isinstance(value, Mixed) else value.kind.type
        return lambda values: make(*values[own])
    if type(value) in (tuple, Items):
        cls, items = tuple if type(value) is tuple else list, [maker(each, shown) for each in value]
        return lambda values: cls([each(values) for each in items])
    if value is None or isinstance(value, str | type | np.dtype):
        return lambda values: value
    raise Unsupported("the host cannot be given this value")


def _ending(t: Interpreter, body: Sequence[ast.stmt]) -> Sequence[ast.stmt] | None:
    """The expression statements at the start of a body, and the one after them that always raises."""
    for count, node in enumerate(body, 1):
        if isinstance(node, ast.Raise):
            return body[:count] if node.exc is not None else None
        if not isinstance(node, ast.Expr):
            return None
        callee = getattr(node.value, "func", None)
        if isinstance(callee, ast.Name) or isinstance(getattr(callee, "value", None), ast.Name):
            with contextlib.suppress(Unsupported):
                if t.evaluate(callee) is sys.exit:  # type: ignore[arg-type]
                    return body[:count]
    return None


def _local(t: Interpreter, name: str) -> bool:
    scope: Scope | None = t.scope
    while scope is not None and name not in scope.names:
        scope = scope.parent
    return scope is not None or name in t.scope.function.object.__code__.co_freevars


def on_host(t: Interpreter, body: Sequence[ast.stmt], before: Before) -> None:
    """If statements that cannot be compiled only report an error, end the path with a failure to do so."""
    if not t.loop_depth or t.scope is not before.scope:
        return
    t.scope.variables, t.facts, t.origin = before.variables, before.facts, before.origin
    del t.body[before.size :]
    t.available = {}
    if (ending := _ending(t, body)) is None:
        return
    shown: list[Expr] = []
    try:
        makers = {name: maker(t.look_up(name), shown) for name in mentioned(*ending) if _local(t, name)}
    except (Unsupported, PathEnded):
        return
    if len(t.body) > before.size:  # That is a check for an unbound variable, which Python might never read.
        return
    namespace = t.inputs.exactly(t.inputs.attribute(t.scope.function, "__globals__"))
    listed = ast.arguments([], list(map(ast.arg, makers)), None, [], [], None, [])
    definition = ast.copy_location(ast.FunctionDef(t.scope.name, listed, list(ending), []), ending[0])
    code = compile(ast.fix_missing_locations(ast.Module([definition], [])), t.scope.source.file, "exec")
    made: dict[str, Any] = {}
    exec(code, namespace, made)
    (report,) = made.values()
    t.require([FALSE], lambda *values: report(*[make(values) for make in makers.values()]), *shown)
