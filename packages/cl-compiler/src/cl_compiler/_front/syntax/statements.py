"""The syntax of statements, apart from loops."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable
from typing import Any

from cl_compiler._errors import Refusal
from cl_compiler._front.control import flow
from cl_compiler._front.control.interpreter import Interpreter
from cl_compiler._front.control.junctions import PathEnded
from cl_compiler._front.control.scope import assigned_names
from cl_compiler._front.objects import attributes, containers, iteration, mutation, operators, text
from cl_compiler._front.syntax import expressions, loops
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import FALSE
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Value
from cl_compiler._typing.structure import describe
from cl_compiler._typing.values import Array, PyValue, Scalar

_SUBJECT = "match subject"
_STRUCTURES = "Use a tuple, a NamedTuple or a dataclass."
UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.Dict: ("build a dict", _STRUCTURES),
    ast.DictComp: ("build a dict", _STRUCTURES),
    ast.SetComp: ("build a set", "Use a tuple."),
    ast.Yield: ("yield", "Write the loop where the values are used."),
    ast.YieldFrom: ("yield", "Write the loop where the values are used."),
    ast.Try: ("catch exceptions", "Test for the condition with `if`."),
    ast.TryStar: ("catch exceptions", "Test for the condition with `if`."),
    ast.With: ("use `with`", "Enter the context on the host, around the launch."),
    ast.Delete: ("use `del`", "Leave the statement out."),
    ast.Global: ("assign a global variable", "Store the value in an array."),
    ast.Nonlocal: ("assign an enclosing function's variable", "Return the value, or store it in an array."),
    ast.Import: ("import", "Import at the top of the module."),
    ast.ImportFrom: ("import", "Import at the top of the module."),
    ast.ClassDef: ("define a class", "Define it outside the kernel."),
}


def unsupported(node: ast.AST) -> Refusal:
    """The refusal of a kind of syntax."""
    action, remedy = UNSUPPORTED.get(type(node), (f"use {type(node).__name__}", "Do this on the host."))
    return Refusal(f"a kernel cannot {action}", remedy)


def _name(name: str, value: Any) -> None:
    """Carry the user's name to the IR, for the generated code."""
    if isinstance(value, Scalar):
        for part in value.parts:
            if isinstance(part, Value) and not part.name:
                part.name = name
    elif isinstance(value, Array) and not value.memory.name:
        value.memory.name = name


def bind(context: Interpreter, target: ast.expr, value: PyValue) -> None:
    """Assign a value to a name, an element, an attribute, or a pattern of those."""
    if isinstance(target, ast.Name):
        if not context.frame.in_library:
            iteration.refuse_storing(value)
            _name(target.id, value)
        context.frame.variables[target.id] = value
        return
    outer = context.point_at(target)
    match target:
        case ast.Subscript(container, index):
            containers.set_item(context, context.evaluate(container), context.evaluate(index), value)
        case ast.Attribute(owner, name):
            attributes.assign(context, context.evaluate(owner), name, value)
        case ast.Tuple(targets) | ast.List(targets):
            _unpack(context, targets, value)
    context.position = outer


def _unpack(context: Interpreter, targets: list[ast.expr], value: PyValue) -> None:
    stars = [place for place, target in enumerate(targets) if isinstance(target, ast.Starred)]
    items = iteration.unpack(context, value, None if stars else len(targets))
    for star in stars:
        end = len(items) - (len(targets) - star - 1)
        if end < star:
            raise Refusal(f"cannot unpack {len(items)} values into {len(targets) - 1} names or more")
        items = (*items[:star], mutation.new_list(context, items[star:end]), *items[end:])
    for target, item in zip(targets, items, strict=True):
        bind(context, target.value if isinstance(target, ast.Starred) else target, item)


def _assign(context: Interpreter, node: ast.Assign) -> None:
    value = context.evaluate(node.value)
    for target in node.targets:
        bind(context, target, value)


def _annotated(context: Interpreter, node: ast.AnnAssign) -> None:
    if node.value is not None:
        bind(context, node.target, context.evaluate(node.value))


def _augmented(context: Interpreter, node: ast.AugAssign) -> None:
    def update(old: PyValue) -> PyValue:
        return operators.apply_in_place(
            context, expressions.OPERATORS[type(node.op)], old, context.evaluate(node.value)
        )

    match node.target:
        case ast.Subscript(container, index):
            containers.update_item(context, context.evaluate(container), context.evaluate(index), update)
        case ast.Attribute(owner_node, name):
            owner = context.evaluate(owner_node)
            old = attributes.get(context, owner, name)
            if (new := update(old)) is not old or not isinstance(old, Array):
                attributes.assign(context, owner, name, new)
        case ast.Name():
            bind(context, node.target, update(context.evaluate(node.target)))


def _if(context: Interpreter, node: ast.If) -> None:
    tests = [node.test]
    if not node.orelse and isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And):
        # Nested branches let the passes use each test to prove the bounds checks that follow it.
        tests = node.test.values if any(isinstance(n, ast.Subscript) for n in ast.walk(node.test)) else tests

    def from_test(place: int) -> None:
        if place == len(tests):
            context.run(node.body)
            return
        condition = context.condition(tests[place])
        flow.branch(
            context,
            condition,
            lambda: from_test(place + 1),
            lambda: context.run(node.orelse),
            assigned_names(node),
        )

    from_test(0)


def _pattern(context: Interpreter, pattern: ast.pattern, subject: ast.expr) -> ast.expr:
    test: ast.expr
    match pattern:
        case ast.MatchValue(value):
            test = ast.Compare(subject, [ast.Eq()], [value])
        case ast.MatchSingleton(constant):
            test = ast.Compare(subject, [ast.Is()], [ast.Constant(constant)])
        case ast.MatchOr(options):
            test = ast.BoolOp(ast.Or(), [_pattern(context, option, subject) for option in options])
        case ast.MatchAs(None, name):
            test = ast.Constant(True)
            if name:
                captured = ast.NamedExpr(ast.Name(name, ast.Store()), subject)
                test = ast.Subscript(ast.Tuple([captured, test], ast.Load()), ast.Constant(1), ast.Load())
        case _:
            context.point_at(pattern)
            raise Refusal("a kernel's `match` takes only values, `|`, a name and `_`", "Use `if`.")
    return ast.fix_missing_locations(ast.copy_location(test, pattern))


def _match(context: Interpreter, node: ast.Match) -> None:
    subject = ast.copy_location(ast.Name(_SUBJECT, ast.Load()), node.subject)
    context.frame.names |= {_SUBJECT}
    context.frame.variables[_SUBJECT] = context.evaluate(node.subject)
    chain: list[ast.stmt] = []
    for case in reversed(node.cases):
        test = _pattern(context, case.pattern, copy.copy(subject))
        if case.guard is not None:
            test = ast.copy_location(ast.BoolOp(ast.And(), [test, case.guard]), case.pattern)
        chain = [ast.copy_location(ast.If(test, case.body, chain), case.pattern)]
    context.run(chain)


def leave(context: Interpreter, value: PyValue) -> PathEnded:
    """Compile a return from the present function. The caller raises the result."""
    frame = context.frame
    if frame.returns is not None:
        return frame.returns.jump(context, value)
    if value is not None and frame is context.entry:
        raise Refusal(f"a kernel cannot return {describe(value)}", "Store the result in an array argument.")
    context.emit(nodes.Return(context.position))
    return PathEnded()


def _return(context: Interpreter, node: ast.Return) -> None:
    raise leave(context, None if node.value is None else context.evaluate(node.value))


def _break(context: Interpreter, node: ast.Break | ast.Continue) -> None:
    raise context.frame.loops[-1][isinstance(node, ast.Continue)].jump(context)


def _raise(context: Interpreter, node: ast.Raise) -> None:
    if node.exc is None or node.cause is not None:
        raise Refusal("a kernel can only raise a new exception", 'Write `raise ValueError("...")`.')
    text.fail_unless(context, FALSE, context.evaluate(node.exc))
    raise PathEnded


def _assert(context: Interpreter, node: ast.Assert) -> None:
    if not __debug__:
        return
    holds = context.condition(node.test)
    if node.msg is None or isinstance(node.msg, ast.Constant):
        message = f"assert {ast.unparse(node.test)}" if node.msg is None else node.msg.value
        text.fail_unless(context, holds, text.Raised(AssertionError, (message,)))
        if holds == FALSE:
            raise PathEnded
        return
    message_node = node.msg

    def fail() -> None:
        text.fail_unless(context, FALSE, text.Raised(AssertionError, (context.evaluate(message_node),)))
        raise PathEnded

    flow.branch(context, context.compute(Op.NOT, holds), fail, lambda: None)


def _define(context: Interpreter, node: ast.FunctionDef) -> None:
    decorators = [context.evaluate(decorator) for decorator in node.decorator_list]
    function: PyValue = expressions.define(context, node)
    for decorator in reversed(decorators):
        function = context.call(decorator, function)
    context.frame.variables[node.name] = function


RULES: dict[type, Callable[[Interpreter, Any], object]] = {
    ast.Expr: lambda context, node: context.evaluate(node.value, discard=True),
    ast.Pass: lambda context, node: None,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.If: _if,
    ast.Match: _match,
    ast.While: loops.run_while,
    ast.For: loops.run_for,
    ast.Return: _return,
    ast.Break: _break,
    ast.Continue: _break,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.FunctionDef: _define,
}
