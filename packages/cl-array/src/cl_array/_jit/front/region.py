"""Trace a run of statements into a region: IR, with its inputs and its results."""

from __future__ import annotations

import ast
import copy
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cl_array._jit.front import appending, mixed, overlaps
from cl_array._jit.front.inputs import Inputs
from cl_array._jit.front.syntax import branches, calls, exits, expressions, raising, statements
from cl_array._jit.front.syntax.liveness import Liveness, Names, assigned
from cl_array._jit.front.syntax.scopes import Closure, Interpreter, Scope
from cl_array._jit.front.tracer import Options
from cl_array._jit.front.values import (
    Flat,
    Instance,
    Masked,
    MaybeBound,
    Method,
    Mixed,
    NeedsPacking,
    PathEnded,
    Range,
    Stream,
    TooLarge,
    Unsupported,
    Value,
    describe,
    require_packed,
)
from cl_array._jit.ir.arrays import View, may_alias, roots
from cl_array._jit.ir.expressions import Expr
from cl_array._jit.ir.facts import Preconditions
from cl_array._jit.ir.statements import Body, Origin

_NOUNS: dict[type, str] = {
    ast.Dict: "a dict",
    ast.DictComp: "a dict",
    ast.Set: "a set",
    ast.SetComp: "a set",
    ast.JoinedStr: "an f-string",
    ast.GeneratorExp: "a generator expression",
    ast.Try: "a `try` statement",
    ast.ImportFrom: "an `import`",
}


@dataclass(frozen=True)
class Surroundings:
    """The call of a function in which a region stands."""

    function: types.FunctionType
    source: Any
    names: Sequence[str]
    """The variables that `cells` hold."""
    cells: tuple[types.CellType, ...]
    always_live: Names


@dataclass(frozen=True)
class Region:
    """Traced statements."""

    body: Body
    results: dict[str, Value]
    """The value of each variable that the statements assign. It is None if it is never read again."""
    names_device: bool
    """Whether it uses a CLArray or a function of cl_array, so that the arrays it makes are CLArrays."""
    writes_inputs: bool


class _Syntax(Interpreter):
    def evaluate(self, node: ast.expr) -> Value:
        self.spend()
        rule = expressions.RULES.get(type(node)) or _refuse
        return rule(self, node)

    def run(self, body: Sequence[ast.stmt]) -> None:
        scope, part = self.scope, self.body
        for place, node in enumerate(body):
            origin = Origin(
                scope.source.file, scope.name, node.lineno, scope.source.line(node.lineno), scope.caller
            )
            self.origin = origin = (
                scope.caller if scope.caller and calls.is_recipe(scope.function.object) else origin
            )
            before = raising.Before(scope, scope.variables, len(part), self.facts, self.origin)
            try:
                self.spend()
                (statements.RULES.get(type(node)) or _refuse)(self, node)
            except Unsupported as problem:
                if self.body is part and not isinstance(problem, TooLarge):
                    raising.on_host(self, body[place:], before)
                problem.origin = problem.origin or origin
                if problem.place is None and scope is self.region:
                    problem.place = getattr(node, "place", None)
                raise

    def bind(self, target: ast.expr, value: Value) -> None:
        statements.bind(self, target, value)

    def call(self, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
        return calls.call(self, function, arguments, keywords)

    def jumps_so_far(self) -> int:
        return len(self.scope.loops[-1]) if self.scope.loops else -1

    def branch(self, condition: Expr, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        return branches.branch(self, condition, then, otherwise)


def _refuse(t: Interpreter, node: ast.AST) -> Value:
    noun = _NOUNS.get(type(node), f"`{type(node).__name__.lower()}`")
    raise Unsupported(f"it has {noun}", library=isinstance(node, ast.Import | ast.ImportFrom))


def leaves(value: Value) -> Iterator[Expr | View]:
    """The numbers and arrays in a value that outlives its region."""
    if isinstance(value, Expr | View):
        yield value
    elif isinstance(value, Closure | Method | Stream | Flat | Masked):
        require_packed(value)
        raise Unsupported(
            f"{describe(value)} is kept for later statements", library=isinstance(value, Closure)
        )
    elif isinstance(value, Mixed):
        yield from mixed.parts(value)
    elif isinstance(value, MaybeBound):
        yield from leaves((value.is_bound, value.value))
    elif isinstance(value, slice | Range):
        yield from leaves((value.start, value.stop, value.step))
    elif isinstance(value, tuple | Instance):
        for each in value.fields.values() if isinstance(value, Instance) else value:
            yield from leaves(each)


def trace(
    body: Sequence[ast.stmt],
    live: Names,
    around: Surroundings,
    inputs: Inputs,
    options: Options,
    preconditions: Preconditions,
) -> Region:
    """Trace statements after which some variables are live. If that fails, the exception says at which."""
    placed = [copy.copy(node) for node in body]
    for place, node in enumerate(placed):
        vars(node)["place"] = place
    flat = exits.flatten(placed)
    live |= {exits.RESULT, exits.RETURNED}
    packed, steps = frozenset[Origin](), 0
    while True:
        t = _Syntax(inputs, options, preconditions)
        t.packed, t.steps = packed, steps
        try:
            return _traced(t, body, flat, live, around)
        except NeedsPacking as need:
            packed, steps = packed | t.selections[need.mask], t.steps


def _traced(
    t: _Syntax, body: Sequence[ast.stmt], flat: list[ast.stmt], live: Names, around: Surroundings
) -> Region:
    inputs = t.inputs
    t.cells, t.active = inputs.reach("cells", around.cells, ""), []
    function = inputs.reach("function", around.function, around.function.__name__)
    code, changed = around.function.__code__, assigned(flat)
    names = {*around.names, *(name for name in changed if name[0] == "<")}
    places = {name: place for place, name in enumerate(around.names)}
    liveness = Liveness(flat, live, around.always_live)
    t.scope = t.region = Scope(
        code.co_name, around.source, function, frozenset(names), liveness, cells=places
    )
    try:
        t.run(flat)
    except PathEnded:
        problem = Unsupported("it always raises an exception")
        problem.origin, problem.place = t.origin, len(body) - 1
        raise problem from None
    variables = t.scope.variables
    results = {name: variables[name] if name in live else None for name in changed if name in variables}
    written = {root for buffer in t.written for root in roots(buffer)}
    try:
        inputs.protect(written)
        if any(may_alias(*pair) for pair in t.apart):
            raise Unsupported(overlaps.REASON, library=True)
        kept = _check_results(t, results, body)
        results |= appending.finish(t, written, kept)
    except Unsupported as problem:
        problem.place = len(body) - 1 if problem.place is None else problem.place
        raise
    on_device = t.names_device or not all(map(inputs.is_host, inputs.arrays))
    return Region(t.body, results, on_device, any(buffer.is_input for buffer in written - inputs.hidden))


def _check_results(t: Interpreter, results: dict[str, Value], body: Sequence[ast.stmt]) -> list[View]:
    """Refuse a result that cannot outlive the region. Gives the arrays among the results."""
    kept: dict[str, list[View]] = {}
    name = ""
    try:
        for name, value in results.items():
            kept[name] = [each for each in leaves(value) if isinstance(each, View)]
        reachable = {root for views in kept.values() for view in views for root in roots(view.buffer)}
        for name, views in kept.items():  # noqa: B007
            for source in (t.stand_ins[view.buffer] for view in views if view.buffer in t.stand_ins):
                is_stale = any(view.buffer in t.stale for view in views)
                if is_stale or any(root.is_input or root in reachable for root in roots(source)):
                    raise Unsupported("a reshaped or real view is kept for later statements", library=True)
    except Unsupported as problem:
        places = [place for place, node in enumerate(body) if name in assigned([node])]
        problem.place = max(places, default=len(body) - 1)
        raise
    return [view for views in kept.values() for view in views]
