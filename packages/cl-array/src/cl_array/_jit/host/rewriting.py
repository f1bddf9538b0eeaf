"""Rewrite a function so that it asks, before each statement, whether a region has run that statement already.

Everything else about it stays CPython's own: its scopes, its exceptions and the lines in their tracebacks.
"""

from __future__ import annotations
import __future__

import ast
import copy
import itertools
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from cl_array._jit.front.library import table
from cl_array._jit.front.syntax import calls, exits
from cl_array._jit.front.syntax.liveness import Liveness, assigned, mentioned
from cl_array._jit.front.syntax.statements import is_quiet
from cl_array._jit.front.values import Unsupported

ENTER, _FRAME, _PLAIN = "<enter>", "<frame>", "<plain>"
"""A call begins with `frame, plain = enter(variables)`. If `plain` is None, `frame` is already its result."""
MOST_STATEMENTS = 2_000
_INSPECTING = frozenset({"locals", "vars", "eval", "exec", "dir"})
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


@dataclass(eq=False)
class Place:
    """A statement at which a region may begin. Places are numbered in the order of the source."""

    number: int
    statements: list[ast.stmt]
    """It, and those after it in its block."""
    ends: list[int] = field(default_factory=list)
    """For each of those, the number of the first place past it."""
    in_loop: bool = False


@dataclass(frozen=True)
class Rewritten:
    """A function's new code, and what regions need to know of it."""

    code: types.CodeType
    source: Any
    names: tuple[str, ...]
    """Its variables, in the order of their cells."""
    places: list[Place]
    liveness: Liveness
    downloaded: frozenset[str]
    """The variables whose `get` it calls, which a CLArray has and a NumPy scalar has not."""


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _at(model: ast.AST, node: Any) -> Any:
    return ast.fix_missing_locations(ast.copy_location(node, model))


def _frame(method: str, *arguments: Any) -> ast.expr:
    given = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    return ast.Call(ast.Attribute(_load(_FRAME), method, ast.Load()), given, [])


def _blocks(node: ast.stmt) -> list[str]:
    """The fields of a statement that hold blocks in which regions may run.

    A handler or a context manager could see the variables that a failed region had not set yet.
    """
    if isinstance(node, ast.If | ast.For | ast.While):
        return ["body", "orelse"]
    return ["body"] if isinstance(node, ast.With) and is_quiet(node) else []


class _Splitter:
    """Gives parts of a statement variables of their own, so that a region can compute them."""

    def __init__(self, function: types.FunctionType, local: set[str]) -> None:
        self._namespace, self._local = function.__globals__, local
        self._numbers = itertools.count()
        self._before: list[ast.stmt] = []

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        made: list[ast.stmt] = []
        for node in body:
            for name in _blocks(node):
                setattr(node, name, self.block(getattr(node, name)))
            self._before = []
            self._statement(node)
            made += [*self._before, node]
        return made

    def _statement(self, node: Any) -> None:
        name = "test" if isinstance(node, ast.If) else "value"
        if not isinstance(node, ast.If | ast.Assign | ast.AugAssign | ast.Return | ast.Expr) or not getattr(
            node, name
        ):
            return
        value = getattr(node, name)
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(value)):
            return
        if isinstance(node, ast.AugAssign) and not self._may_overtake(node):
            return
        value = self._library_calls(value, isinstance(node, ast.Assign | ast.Expr))
        targets = [each for target in getattr(node, "targets", ()) for each in ast.walk(target)]
        sets_attribute = any(
            isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store) for each in targets
        )
        is_exit = isinstance(node, ast.If) and any(isinstance(each, ast.Call) for each in ast.walk(value))
        setattr(
            node,
            name,
            self._named(value)
            if sets_attribute or (is_exit and not isinstance(value, ast.BoolOp))
            else value,
        )

    def _may_overtake(self, node: ast.AugAssign) -> bool:
        """Whether the value may be computed before the target is read, which libraries leave alone."""
        callees = [each.func for each in ast.walk(node.value) if isinstance(each, ast.Call)]
        return not any(isinstance(each, ast.Call) for each in ast.walk(node.target)) and (
            isinstance(node.target, ast.Name) or all(table.is_library(self._global(each)) for each in callees)
        )

    def _named(self, value: ast.expr) -> ast.expr:
        if isinstance(value, ast.Name | ast.Constant):
            return value
        name = f"<part {next(self._numbers)}>"
        self._before.append(_at(value, ast.Assign([ast.Name(name, ast.Store())], value)))
        return _at(value, _load(name))  # type: ignore[no-any-return]

    def _is_library(self, callee: ast.expr) -> bool:
        """Whether a name such as `np.fft.fft` is now a library's function that no region can contain."""
        found = self._global(callee)
        return callable(found) and table.is_library(found) and not table.is_known(found)

    def _global(self, callee: ast.expr) -> Any:
        """What a global name, or an attribute of a module, now stands for."""
        path: list[str] = []
        while isinstance(callee, ast.Attribute):
            path, callee = [callee.attr, *path], callee.value
        if not isinstance(callee, ast.Name) or callee.id in self._local:
            return None
        found = self._namespace.get(callee.id)
        for part in path:
            found = getattr(found, part, None) if isinstance(found, types.ModuleType) else None
        return found

    def _has_library_call(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call) and self._is_library(node.func):
            return True
        return isinstance(node, ast.Call | ast.BinOp | ast.UnaryOp | ast.Attribute | ast.Tuple) and any(
            map(self._has_library_call, ast.iter_child_nodes(node))
        )

    def _library_calls(self, node: Any, is_whole: bool = False) -> ast.expr:
        """Hoist each library call and its operands, after everything that is evaluated before them."""
        if not self._has_library_call(node) or any(
            isinstance(each, ast.Starred) for each in ast.iter_child_nodes(node)
        ):
            return node  # type: ignore[no-any-return]
        is_library = isinstance(node, ast.Call) and self._is_library(node.func)
        fields = [
            name
            for name in ("func", "value", "operand", "left", "right", "args", "elts")
            if hasattr(node, name)
        ]
        slots: list[tuple[Any, Any]] = []
        for name in fields[is_library:]:
            part = getattr(node, name)
            slots += (
                [(part, place) for place in range(len(part))]
                if isinstance(part, list)
                else [(vars(node), name)]
            )
        final = max(
            (n for n, (owner, key) in enumerate(slots) if self._has_library_call(owner[key])), default=-1
        )
        for number, (owner, key) in enumerate(slots):
            owner[key] = self._library_calls(owner[key])
            is_method = key == "func" and not any(isinstance(e, ast.Call) for e in ast.walk(owner[key]))
            if (is_library or number < final) and not is_method:
                owner[key] = self._named(owner[key])
        return self._named(node) if is_library and not is_whole else node


class _Calls(ast.NodeTransformer):
    """Lets the frame choose what each call runs: a helper gets regions of its own."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _at(node.func, _frame("callee", node.func))
        return node

    def visit(self, node: ast.AST) -> Any:
        return (
            node if isinstance(node, (*_SCOPES, ast.GeneratorExp, ast.Try, ast.With)) else super().visit(node)
        )


class _Instrumenter:
    def __init__(self) -> None:
        self.places: list[Place] = []

    def block(self, body: list[ast.stmt], in_loop: bool) -> list[ast.stmt]:
        made: list[ast.stmt] = []
        own, ends = [], []
        for position, node in enumerate(body):
            place = Place(len(self.places), body[position:], in_loop=in_loop)
            self.places.append(place)
            statement = self._statement(node, place)
            leaves: list[ast.stmt] = [ast.If(_frame("has_returned"), [ast.Return(_frame("result"))], [])]
            made.append(
                _at(
                    node,
                    ast.If(
                        _frame("is_due", place.number),
                        [statement],
                        leaves * exits.contains([node], ast.Return),
                    ),
                )
            )
            own.append(place)
            ends.append(len(self.places))
        for position, place in enumerate(own):
            place.ends = ends[position:]
        return made

    def _statement(self, node: ast.stmt, place: Place) -> ast.stmt:
        shell = copy.copy(node)
        vars(shell).update({name: [] for name in _blocks(node)})
        made: Any = _Calls().visit(copy.deepcopy(shell))
        is_loop = isinstance(node, ast.For | ast.While)
        for name in _blocks(node):
            inner = self.block(getattr(node, name), place.in_loop or is_loop)
            if is_loop and name == "body":
                # A loop that gains nothing from regions runs as it was written.
                known = ast.Subscript(_load(_PLAIN), ast.Constant(place.number), ast.Load())
                test = ast.BoolOp(ast.Or(), [known, _frame("is_plain", place.number)])
                inner = [_at(node, ast.If(test, getattr(node, name), inner))]
            setattr(made, name, inner)
        return made  # type: ignore[no-any-return]


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from _own_nodes(child)


def _without_declarations(body: list[ast.stmt]) -> list[ast.stmt]:
    """Take a function's `global` and `nonlocal` statements out, since they must come first and only once."""
    found: list[ast.stmt] = []
    for owner in [
        ast.Module(body, []),
        *(each for node in body if not isinstance(node, _SCOPES) for each in (node, *_own_nodes(node))),
    ]:
        for name in () if isinstance(owner, _SCOPES) else ("body", "orelse", "finalbody"):
            block = getattr(owner, name, None)
            for place, node in enumerate(block if isinstance(block, list) else ()):
                if isinstance(node, ast.Global | ast.Nonlocal):
                    found.append(node)
                    block[place] = _at(node, ast.Pass())  # type: ignore[index]
    return found


def rewrite(function: types.FunctionType) -> Rewritten:
    """Rewrite a function whose syntax can be found."""
    code, source = function.__code__, calls.definition(function)
    everything = list(ast.walk(source.node))
    if sum(isinstance(each, ast.stmt) for each in everything) > MOST_STATEMENTS:
        raise Unsupported(f"it has over {MOST_STATEMENTS:,} statements")
    bare = [each.func for each in everything if isinstance(each, ast.Call) and not each.args]
    if any(getattr(each, "id", "") in _INSPECTING for each in bare):
        raise Unsupported("it lists its own variables")
    body = copy.deepcopy(calls.statements_of(source.node))
    declarations = _without_declarations(body)
    local = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    body = _Splitter(function, local).block(body)
    # From Python 3.12 on, a function's code lists the variables of its comprehensions too.
    comprehensions = [each for node in body for each in ast.walk(node) if isinstance(each, ast.comprehension)]
    own = {*assigned(body), *calls.parameters(source.node), *code.co_freevars}
    local = {name for name in local if name.isidentifier()}
    names = sorted(
        (local - (set(assigned(each.target for each in comprehensions)) - own))
        | {n for n in own if n[0] == "<"}
    )
    always = frozenset(names) if mentioned(*body) & _INSPECTING else frozenset(code.co_freevars)
    instrumenter = _Instrumenter()
    steps = instrumenter.block(body, False)

    nothing = ast.arguments([], [], None, [], [], None, [])
    cells = ast.Lambda(nothing, ast.Tuple(list(map(_load, names)), ast.Load()))
    targets = ast.Tuple([ast.Name(_FRAME, ast.Store()), ast.Name(_PLAIN, ast.Store())], ast.Store())
    start = _at(body[0], ast.Assign([targets], ast.Call(_load(ENTER), [cells], [])))
    is_over = ast.Compare(_load(_PLAIN), [ast.Is()], [ast.Constant(None)])
    steps.insert(0, _at(body[0], ast.If(is_over, [ast.Return(_load(_FRAME))], [])))
    listed = copy.deepcopy(source.node.args)
    listed.defaults, listed.kw_defaults = [], [None] * len(listed.kwonlyargs)
    for each in ast.walk(listed):
        if isinstance(each, ast.arg):
            each.annotation = None
    inner = _at(source.node, ast.FunctionDef("<function>", listed, [*declarations, start, *steps], []))
    outer = ast.arguments([], [ast.arg(name) for name in (*code.co_freevars, ENTER)], None, [], [], None, [])
    module = ast.Module([_at(source.node, ast.FunctionDef("<outer>", outer, [inner], []))], [])
    made = compile(
        module,
        code.co_filename,
        "exec",
        code.co_flags & __future__.annotations.compiler_flag,
        dont_inherit=True,
    )
    for _ in range(2):
        made = next(each for each in made.co_consts if isinstance(each, types.CodeType))
    made = made.replace(co_name=code.co_name, co_qualname=code.co_qualname)
    owners = [each.value for each in everything if isinstance(each, ast.Attribute) and each.attr == "get"]
    downloaded = frozenset(each.id for each in owners if isinstance(each, ast.Name))
    return Rewritten(
        made, source, tuple(names), instrumenter.places, Liveness(body, always=always), downloaded
    )
