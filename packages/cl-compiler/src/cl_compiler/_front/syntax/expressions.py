"""The syntax of expressions."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

from cl_compiler import _numbers
from cl_compiler._errors import Refusal
from cl_compiler._front.control import flow
from cl_compiler._front.control.interpreter import Interpreter
from cl_compiler._front.control.scope import Closure, assigned_names, look_up
from cl_compiler._front.objects import attributes, containers, iteration, mutation, operators, text
from cl_compiler._front.syntax.comprehensions import comprehend
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import FALSE, TRUE
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand
from cl_compiler._typing.values import Keywords, PyValue, Scalar, Slice, is_number, weak_boolean

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {
    -1: lambda value: value,
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}
_CHEAP = 12
"""The most operations that it pays to run unconditionally, in place of a branch."""


def _items(context: Interpreter, elements: Sequence[ast.expr]) -> tuple[PyValue, ...]:
    items: list[PyValue] = []
    for element in elements:
        if isinstance(element, ast.Starred):
            items += iteration.unpack(context, context.evaluate(element.value))
        else:
            items.append(context.evaluate(element))
    return tuple(items)


def _binary(context: Interpreter, node: ast.BinOp) -> PyValue:
    # A long sum is a deep tree, so walk down its left side without recursion.
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    value = context.evaluate(chain[-1].left)
    for link in reversed(chain):
        right = context.evaluate(link.right)
        context.point_at(link)
        value = operators.apply(context, OPERATORS[type(link.op)], value, right)
    return value


def _unary(context: Interpreter, node: ast.UnaryOp) -> PyValue:
    if isinstance(node.op, ast.Not):
        return weak_boolean(condition(context, node))
    return operators.apply(context, OPERATORS[type(node.op)], context.evaluate(node.operand))


def choose(
    context: Interpreter,
    test: Operand,
    then: Callable[[], PyValue],
    otherwise: Callable[[], PyValue],
    names: Sequence[str] = (),
) -> PyValue:
    """A conditional expression. If both sides are cheap and cannot fail, it becomes a select."""
    body, start = context.body, len(context.body)
    result = flow.branch(context, test, then, otherwise, names)
    if len(body) != start + 2 or not isinstance(result, Scalar):
        return result
    statement, read = body[start:]
    if (
        not isinstance(statement, nodes.If)
        or not isinstance(read, nodes.Read)
        or result.operand is not read.result
    ):
        return result
    work = statement.then[:-1] + statement.otherwise[:-1]
    one, other = (side[-1] if side else None for side in (statement.then, statement.otherwise))
    if len(work) > _CHEAP or not all(map(_is_harmless, work)):
        return result
    if not isinstance(one, nodes.Assign) or not isinstance(other, nodes.Assign):
        return result
    body[start:] = work
    if other.value == FALSE or other.value is test:
        chosen = context.compute(Op.AND, test, one.value)
    elif one.value == TRUE or one.value is test:
        chosen = context.compute(Op.OR, test, other.value)
    else:
        chosen = context.compute(Op.SELECT, test, one.value, other.value)
    return Scalar(result.dtype, (chosen,), result.weak)


def _is_harmless(statement: nodes.Statement) -> bool:
    if isinstance(statement, nodes.Compute):
        return isinstance(statement.op, Op) and statement.op not in (
            Op.DIV,
            Op.REM,
            Op.FLOOR_DIV,
            Op.FLOOR_MOD,
        )
    return isinstance(statement, nodes.Query)


def _short_circuit(
    context: Interpreter, node: ast.BoolOp, evaluate: Callable[[ast.expr], PyValue]
) -> PyValue:
    value = evaluate(node.values[0])
    for following in node.values[1:]:
        sides = (lambda: evaluate(following), lambda: value)  # noqa: B023 - both are called at once
        then, otherwise = sides if isinstance(node.op, ast.And) else sides[::-1]
        value = choose(context, operators.truth(context, value), then, otherwise, assigned_names(following))
    return value


def condition(context: Interpreter, node: ast.expr) -> Operand:
    """An expression's truth. The operands of `and` and `or` need no common type here."""
    if isinstance(node, ast.BoolOp):
        value = _short_circuit(context, node, lambda part: weak_boolean(condition(context, part)))
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return context.compute(Op.NOT, condition(context, node.operand))
    else:
        value = context.evaluate(node)
    if is_number(value):
        return _numbers.truth(context, value)
    outer = context.point_at(node)
    verdict = operators.truth(context, value)
    context.position = outer
    return verdict


def _compare_pair(context: Interpreter, comparison: ast.cmpop, left: PyValue, right: PyValue) -> PyValue:
    if type(comparison) in OPERATORS:
        return operators.apply(context, OPERATORS[type(comparison)], left, right)
    if isinstance(comparison, (ast.Is, ast.IsNot)):
        verdict = operators.identical(context, left, right)
    else:
        verdict = operators.contains(context, right, left)
    negated = isinstance(comparison, (ast.IsNot, ast.NotIn))
    return weak_boolean(context.compute(Op.NOT, verdict) if negated else verdict)


def _compare(context: Interpreter, node: ast.Compare) -> PyValue:
    def from_link(link: int, left: PyValue) -> PyValue:
        right = context.evaluate(node.comparators[link])
        value = _compare_pair(context, node.ops[link], left, right)
        if link + 1 == len(node.ops):
            return value
        verdict = operators.truth(context, value)
        return choose(
            context, verdict, lambda: from_link(link + 1, right), lambda: value, assigned_names(node)
        )

    return from_link(0, context.evaluate(node.left))


def _conditional(context: Interpreter, node: ast.IfExp) -> PyValue:
    test = condition(context, node.test)
    names = () if isinstance(test, Constant) else assigned_names(node)
    return choose(
        context, test, lambda: context.evaluate(node.body), lambda: context.evaluate(node.orelse), names
    )


def _call(context: Interpreter, node: ast.Call) -> PyValue:
    function = context.evaluate(node.func)
    arguments = _items(context, node.args)
    keywords: dict[str, PyValue] = {}
    for keyword in node.keywords:
        value = context.evaluate(keyword.value)
        if keyword.arg is not None:
            given = {keyword.arg: value}
        elif isinstance(value, Keywords):
            given = value.values
        else:
            given = dict(cast(Any, containers.call_dict_method(context, value, "items")))
        if repeated := given.keys() & keywords.keys():
            raise Refusal(f"the call has two values for `{min(repeated)}`")
        keywords.update(given)
    return context.call_from(node, function, arguments, keywords)


def _slice(context: Interpreter, node: ast.Slice) -> Slice:
    return Slice(
        *(None if part is None else context.evaluate(part) for part in (node.lower, node.upper, node.step))
    )


def _assignment(context: Interpreter, node: ast.NamedExpr) -> PyValue:
    value = context.evaluate(node.value)
    context.bind(node.target, value)
    return value


def _format_string(context: Interpreter, node: ast.JoinedStr) -> text.Text | str:
    pieces: list[PyValue] = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value, convert = context.evaluate(part.value), _CONVERSIONS[part.conversion]
            specification = context.evaluate(part.format_spec) if part.format_spec else ""
            pieces.append(
                text.make_text(
                    context, lambda v, s, convert=convert: format(convert(v), s), value, specification
                )
            )
        else:
            pieces.append(context.evaluate(part))
    return text.make_text(context, lambda *texts: "".join(texts), *pieces)


def define(context: Interpreter, node: ast.FunctionDef | ast.Lambda) -> Closure:
    """The function that a `def` or `lambda` makes."""
    parameters = node.args
    positional = [*parameters.posonlyargs, *parameters.args]
    pairs = [
        *zip(positional[len(positional) - len(parameters.defaults) :], parameters.defaults, strict=True),
        *zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True),
    ]
    context.frame.has_closures = True
    return Closure(node, context.frame, {name.arg: context.evaluate(value) for name, value in pairs if value})


RULES: dict[type, Callable[[Interpreter, Any], PyValue]] = {
    ast.Name: lambda context, node: look_up(context.importer, context.frame, node.id),
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: lambda context, node: _short_circuit(context, node, context.evaluate),
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Call: _call,
    ast.Attribute: lambda context, node: attributes.get(context, context.evaluate(node.value), node.attr),
    ast.Subscript: lambda context, node: containers.get_item(
        context, context.evaluate(node.value), context.evaluate(node.slice)
    ),
    ast.Slice: _slice,
    ast.Tuple: lambda context, node: _items(context, node.elts),
    ast.List: lambda context, node: mutation.new_list(context, _items(context, node.elts)),
    ast.Set: lambda context, node: containers.Choices(_items(context, node.elts)),
    ast.ListComp: comprehend,
    ast.GeneratorExp: comprehend,
    ast.Lambda: define,
    ast.NamedExpr: _assignment,
    ast.JoinedStr: _format_string,
}
