"""The meaning of each kind of statement."""

from __future__ import annotations

import ast
import functools
import inspect
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cl_array._jit.front import arrays, by_type, flat, indexing
from cl_array._jit.front.library.iteration import unpacked
from cl_array._jit.front.syntax import expressions, lists, loops, objects, raising
from cl_array._jit.front.syntax.branches import branch
from cl_array._jit.front.syntax.liveness import mentioned
from cl_array._jit.front.syntax.scopes import Interpreter
from cl_array._jit.front.syntax.versions import versioned
from cl_array._jit.front.values import (
    UNBOUND,
    Flat,
    Instance,
    Items,
    Masked,
    Mismatch,
    Mixed,
    Number,
    Outside,
    Stream,
    Unsupported,
    Value,
    describe,
    require_packed,
)
from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import FALSE, Expr, nodes
from cl_array._jit.ir.kinds import INT

_LARGEST_UNPINNED = 12
_MOST_MIXED = 3


def _settled(t: Interpreter, value: Expr, name: str = "") -> Expr:
    """What a variable holds: a small formula of integers, which proofs can use, or else its value."""
    if value.kind.family not in "fc" and len(list(nodes([value]))) <= _LARGEST_UNPINNED:
        return value
    return value if value.kind == INT and len(value.variables) > 3 and name else t.pin(value, name)


def bind(t: Interpreter, target: ast.expr, value: Value) -> None:
    """Assign a value to a target."""
    if isinstance(target, ast.Name):
        if target.id not in t.scope.names or isinstance(value, Stream | Flat):
            raise Unsupported(f"`{target.id}` is a global or nonlocal variable, or holds an iterator")
        if isinstance(value, Mixed):
            value = replace(value, tag=_settled(t, value.tag), common=_settled(t, value.common, target.id))
        elif isinstance(value, Expr):
            value = _settled(t, value, target.id)
        if isinstance(value, View) and not value.buffer.name:
            value.buffer.name = target.id
        t.scope.variables = {**t.scope.variables, target.id: value}
    elif isinstance(target, ast.Subscript) and lists.own(t, target.value) is not None:
        lists.set_item(t, target.value, t.evaluate(target.slice), value)
    elif isinstance(target, ast.Subscript):
        owner = t.evaluate(target.value)
        key = t.evaluate(target.slice)
        if isinstance(owner, Flat):
            owner = flat.target(t, owner, key, value)
        indexing.write(t, _array(owner), key, value)
    elif isinstance(target, ast.Tuple | ast.List) and not any(
        isinstance(e, ast.Starred) for e in target.elts
    ):
        for part, item in zip(target.elts, unpacked(t, value, len(target.elts)), strict=True):
            bind(t, part, item)
    else:
        if not isinstance(target, ast.Attribute):
            raise Unsupported("it unpacks with `*`")
        is_reshape = target.attr == "shape" and isinstance(t.evaluate(target.value), View)
        raise Unsupported("it sets an attribute", library=is_reshape)


def _array(owner: Value) -> View:
    if not isinstance(owner, View):
        require_packed(owner)
        raise Unsupported(f"it sets an item of {describe(owner)}")
    return owner


def _assign(t: Interpreter, node: ast.Assign) -> None:
    is_unpacked = len(node.targets) == 1 and isinstance(node.targets[0], ast.Tuple | ast.List)
    if is_unpacked and isinstance(node.value, ast.GeneratorExp):
        value = expressions.comprehension(t, node.value)
    else:
        value = t.evaluate(node.value)
    for target in node.targets:
        bind(t, target, value)
    lists.note_new(t, node, value)


def _expression(t: Interpreter, node: ast.Expr) -> None:
    match node.value:
        case ast.Call(ast.Attribute(owner, "append"), [item], []) if lists.own(t, owner) is not None:
            value = t.evaluate(item)
            lists.change(t, owner, lambda items: items.append(value))
        case _:
            t.evaluate(node.value)


def _annotated(t: Interpreter, node: ast.AnnAssign) -> None:
    if node.value is not None:
        bind(t, node.target, t.evaluate(node.value))


def _updated(t: Interpreter, function: Any, current: Value, operand: Value) -> Value:
    """What an in-place operator gives."""
    if isinstance(current, Items | Outside | Instance) or function is operator.matmul:
        raise Unsupported(f"it changes {describe(current)} in place")
    value = expressions.operate(t, function, current, operand)
    if isinstance(current, View | Masked):
        data = _require_in_place(current, value)
        arrays.assign(t, data, value, current.mask if isinstance(current, Masked) else None)
        return current
    return value


def _require_in_place(current: View | Masked, value: Value) -> View:
    """Refuse a result that cannot replace an array's elements, and give those."""
    data, new = (each.data if isinstance(each, Masked) else each for each in (current, value))
    arrays.require_same_kind(value, data.dtype)
    if isinstance(new, View) and new.ndim > data.ndim:
        raise Unsupported("it raises ValueError: the operand has more axes than the array")
    return data


def _augmented(t: Interpreter, node: ast.AugAssign) -> None:
    function, target = expressions.OPERATORS[type(node.op)], node.target
    if (
        function is operator.add
        and lists.own(t, target) is not None
        and isinstance(node.value, ast.List | ast.Tuple)
    ):
        more = t.evaluate(node.value)
        lists.change(t, target, lambda items: items.extend(more))
        return
    if isinstance(target, ast.Name):
        bind(t, target, _updated(t, function, t.look_up(target.id), t.evaluate(node.value)))
        return
    assert isinstance(target, ast.Subscript | ast.Attribute)
    if isinstance(target, ast.Subscript) and (items := lists.own(t, target.value)) is not None:
        key = t.evaluate(target.slice)
        value = _updated(t, function, objects.item(t, items, key), t.evaluate(node.value))
        lists.set_item(t, target.value, key, value)
        return
    owner = t.evaluate(target.value)
    if isinstance(target, ast.Attribute):
        is_plain = isinstance(owner, Outside) and not inspect.isfunction(type(owner.object).__setattr__)
        if not is_plain or hasattr(type(owner.object), target.attr):
            raise Unsupported("it sets an attribute")
        current = objects.attribute(t, owner, target.attr)
        if not isinstance(current, View):
            raise Unsupported("it sets an attribute")
        _updated(t, function, current, t.evaluate(node.value))
        return
    key = t.evaluate(target.slice)
    if isinstance(owner, Flat):
        value = _updated(t, function, flat.read(t, owner, key), t.evaluate(node.value))
        indexing.write(t, flat.target(t, owner, key, value), key, value)
        return
    current = indexing.read(t, _array(owner), key)
    operand = t.evaluate(node.value)
    if indexing.is_basic(key):
        value = _updated(t, function, current, operand)
        if not isinstance(current, View):
            indexing.write(t, owner, key, value)
    else:
        value = expressions.operate(t, function, current, operand)
        _require_in_place(current, value)
        indexing.write(t, owner, key, value)


def _statement(rule: Callable[[Interpreter, Any], None], t: Interpreter, node: Any) -> None:
    """Trace an assignment. If its arrays' dtypes depend on a variable's type, trace it for each of those."""
    variables, facts, available, size = t.scope.variables, t.facts, dict(t.available), len(t.body)
    try:
        if t.loop_depth and all(isinstance(each, ast.Subscript) for each in getattr(node, "targets", ())):
            versioned(t, lambda: rule(t, node))
        else:
            rule(t, node)
    except Mismatch:
        names = sorted(name for name in mentioned(node) if isinstance(variables.get(name), Mixed))
        if not 0 < len(names) <= _MOST_MIXED:
            raise
        t.scope.variables, t.facts, t.available = variables, facts, available
        del t.body[size:]

        def again(value: Expr) -> None:
            t.scope.variables = {**t.scope.variables, names[0]: value}
            _statement(rule, t, node)

        by_type.in_each(t, variables[names[0]], again)


def _if(t: Interpreter, node: ast.If) -> None:
    test = expressions.condition(t, node.test)
    branch(t, test, lambda: t.run(node.body), lambda: t.run(node.orelse), t.scope.liveness.after[node])


def _fail(t: Interpreter, exception: Value, arguments: list[ast.expr]) -> None:
    """Raise an exception whose arguments are constants, numbers and f-strings of those."""
    if not isinstance(exception, type) or not issubclass(exception, BaseException):
        raise Unsupported(f"it raises {describe(exception)}")
    shown: list[Expr] = []

    def later(node: ast.expr) -> Callable[[tuple[Any, ...]], Any]:
        if isinstance(node, ast.JoinedStr):
            parts = list(map(later, node.values))
            return lambda values: "".join(part(values) for part in parts)
        if isinstance(node, ast.FormattedValue):
            inner, form = later(node.value), later(node.format_spec or ast.Constant(""))
            convert: Any = {-1: lambda value: value, ord("r"): repr, ord("s"): str, ord("a"): ascii}[
                node.conversion
            ]
            return lambda values: format(convert(inner(values)), form(values))
        value = node.value if isinstance(node, ast.Constant) else t.evaluate(node)
        if isinstance(value, Number):
            return raising.maker(value, shown)
        if isinstance(node, ast.Constant) or isinstance(value, str):
            return lambda values: value
        raise Unsupported(f"an exception is given {describe(value)}")

    makers = list(map(later, arguments))

    def failure(*values: Any) -> None:
        raise exception(*[make(values) for make in makers])

    t.require([FALSE], failure, *shown)


def _raise(t: Interpreter, node: ast.Raise) -> None:
    if node.exc is None or node.cause is not None or getattr(node.exc, "keywords", None):
        raise Unsupported("it raises an exception again, with a cause, or with keywords")
    if isinstance(node.exc, ast.Call):
        _fail(t, t.evaluate(node.exc.func), node.exc.args)
    _fail(t, t.evaluate(node.exc), [])


def _assert(t: Interpreter, node: ast.Assert) -> None:
    if __debug__:
        test = expressions.condition(t, node.test)
        branch(t, test, lambda: None, lambda: _fail(t, AssertionError, [node.msg] if node.msg else []))


def is_quiet(node: ast.With) -> bool:
    """Whether a `with` has the form of one that only silences NumPy's warnings."""
    return all(
        isinstance(made := item.context_expr, ast.Call)
        and getattr(made.func, "attr", getattr(made.func, "id", "")) == "errstate"
        and item.optional_vars is None
        and all(getattr(keyword.value, "value", None) == "ignore" for keyword in made.keywords)
        for item in node.items
    )


def _with(t: Interpreter, node: ast.With) -> None:
    makers: list[Any] = [item.context_expr for item in node.items]
    if not is_quiet(node) or any(
        getattr(t.evaluate(each.func), "__name__", "") != np.errstate.__name__ for each in makers
    ):
        raise Unsupported("it has a `with` statement")
    t.run(node.body)


def _define(t: Interpreter, node: ast.FunctionDef) -> None:
    if node.decorator_list:
        raise Unsupported("it defines a decorated function")
    bind(t, ast.Name(node.name), expressions.define(t, node))


def _delete(t: Interpreter, node: ast.Delete) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Name):
            raise Unsupported("it deletes an item or attribute")
        t.look_up(target.id)
        bind(t, target, UNBOUND)


RULES: dict[type, Callable[[Interpreter, Any], object]] = {
    ast.Expr: _expression,
    ast.Pass: lambda t, node: None,
    ast.Assign: functools.partial(_statement, _assign),
    ast.AnnAssign: _annotated,
    ast.AugAssign: functools.partial(_statement, _augmented),
    ast.If: _if,
    ast.For: loops.run_for,
    ast.While: loops.run_while,
    ast.Break: lambda t, node: loops.jump(t, leaves=True),
    ast.Continue: lambda t, node: loops.jump(t, leaves=False),
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.With: _with,
    ast.FunctionDef: _define,
    ast.Delete: _delete,
}
