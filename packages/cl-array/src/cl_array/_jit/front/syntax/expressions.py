"""The value of each kind of expression."""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cl_array._jit.front import arrays, by_type, numbers, overlaps
from cl_array._jit.front.inputs import LONGEST_SEQUENCE
from cl_array._jit.front.library import sparse
from cl_array._jit.front.library.iteration import as_stream, unpacked
from cl_array._jit.front.syntax import consumers, lists, objects
from cl_array._jit.front.syntax.branches import branch, truth
from cl_array._jit.front.syntax.liveness import assigned
from cl_array._jit.front.syntax.scopes import Closure, Interpreter
from cl_array._jit.front.values import (
    Instance,
    Items,
    Masked,
    Number,
    PathEnded,
    Record,
    Unsupported,
    Value,
    describe,
)
from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import (
    FALSE,
    TRUE,
    ZERO,
    Buffer,
    Const,
    Expr,
    both,
    const,
    counter,
    either,
    magnitude,
    negated,
)
from cl_array._jit.ir.kinds import BOOL
from cl_array._jit.ir.statements import Body, effects

OPERATORS: dict[type, Any] = {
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
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_CONVERTING = (np.array, np.asarray, np.sum, np.prod, np.mean, np.min, np.max, np.argmin, np.argmax)
"""The functions that only make an array of a list that is their first argument."""
_CONSTANTS = (str, type, np.dtype, enum.Enum, type(None))


def _is_short(count: Value) -> bool:
    return type(count) is Const and count.kind.family in "bi" and count.head < LONGEST_SEQUENCE


def operate(t: Interpreter, function: Any, *operands: Value) -> Value:
    """One of Python's operators."""
    first, last = operands[0], operands[-1]
    name = f"__{function.__name__.rstrip('_')}__"
    if isinstance(first, Instance | Record) and inspect.isfunction(getattr(first.owner, name, None)):
        return t.call(objects.attribute(t, first, name), *operands[1:])
    if any(map(sparse.is_sparse, operands)):
        return by_type.resolved(t, lambda *given: sparse.operate(t, function, given), *operands)
    if function is operator.matmul:
        return t.call(np.matmul, *operands)
    if all(isinstance(each, Number) for each in operands):
        return by_type.operate(t, function, operands)
    if any(isinstance(each, View | Masked) for each in operands) and not any(
        each is None for each in operands
    ):
        return by_type.resolved(t, lambda *given: arrays.operate(t, function, given), *operands)
    if function is operator.add and type(first) is type(last) and type(first) in (tuple, Items):
        return type(first)((*first, *last))
    if function is operator.mul and type(first) in (tuple, Items) and _is_short(last):
        return type(first)(numbers.on_host(operator.mul, tuple(first), last.head))
    if function is operator.eq or function is operator.ne:
        if type(first) is type(last) is tuple:
            pairs = [truth(t, operate(t, operator.eq, *pair)) for pair in zip(first, last, strict=False)]
            equal = both(const(len(first) == len(last)), *pairs)
            return equal if function is operator.eq else negated(equal)
        if {type(first), type(last)} in ({str, tuple}, {str, Items}):
            return const(function is operator.ne)
        if all(isinstance(each, _CONSTANTS) for each in operands):
            return const(bool(numbers.on_host(function, first, last)))
    raise Unsupported(f"it applies `{function.__name__}` to {' and '.join(map(describe, operands))}")


def _identical(left: Value, right: Value) -> Expr:
    if all(isinstance(each, _CONSTANTS) and not isinstance(each, str | np.dtype) for each in (left, right)):
        return const(left is right)
    if left is None or right is None:
        return FALSE
    raise Unsupported(f"it asks whether {describe(left)} is {describe(right)}")


def _compared(t: Interpreter, op: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(op, ast.Is | ast.IsNot):
        found = _identical(left, right)
    elif isinstance(op, ast.In | ast.NotIn):
        if (items := arrays.sequence(t, right)) is None:
            raise Unsupported(f"it searches {describe(right)}")
        found = either(*[truth(t, operate(t, operator.eq, left, each)) for each in items])
    else:
        return operate(t, OPERATORS[type(op)], left, right)
    return negated(found) if isinstance(op, ast.IsNot | ast.NotIn) else found


def _short_circuit(t: Interpreter, first: Value, is_and: bool, rest: Callable[[], Value]) -> Value:
    condition = truth(t, first)
    kept = (FALSE if is_and else TRUE) if isinstance(first, Expr) and first.kind == BOOL else first
    return branch(t, condition, rest, lambda: kept) if is_and else branch(t, condition, lambda: kept, rest)


def _comparison(t: Interpreter, node: ast.Compare, tested: bool = False) -> Value:
    def chain(left: Value, place: int) -> Value:
        right = t.evaluate(node.comparators[place])
        found = _compared(t, node.ops[place], left, right)
        found = truth(t, found) if tested else found
        return (
            found
            if place + 1 == len(node.ops)
            else _short_circuit(t, found, True, lambda: chain(right, place + 1))
        )

    return chain(t.evaluate(node.left), 0)


def _boolean(t: Interpreter, node: ast.BoolOp, tested: bool = False) -> Value:
    def chain(place: int) -> Value:
        found = condition(t, node.values[place]) if tested else t.evaluate(node.values[place])
        if place + 1 == len(node.values):
            return found
        return _short_circuit(t, found, isinstance(node.op, ast.And), lambda: chain(place + 1))

    return chain(0)


def condition(t: Interpreter, node: ast.expr) -> Expr:
    """The truth of an expression, whose parts need no common type."""
    if isinstance(node, ast.BoolOp):
        return truth(t, _boolean(t, node, tested=True))
    return truth(t, _comparison(t, node, tested=True) if isinstance(node, ast.Compare) else t.evaluate(node))


def _unary(t: Interpreter, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return negated(condition(t, node.operand))
    return operate(t, OPERATORS[type(node.op)], t.evaluate(node.operand))


def _constant(t: Interpreter, node: ast.Constant) -> Value:
    return numbers.lift(t, node.value)


def _items(t: Interpreter, parts: Sequence[ast.expr]) -> tuple[Value, ...]:
    found: list[Value] = []
    for part in parts:
        found += unpacked(t, t.evaluate(part.value)) if isinstance(part, ast.Starred) else [t.evaluate(part)]
    return tuple(found)


def define(t: Interpreter, node: ast.FunctionDef | ast.Lambda) -> Closure:
    """The function that a `def` or `lambda` makes."""
    listed = node.args
    named = zip([*listed.posonlyargs, *listed.args][::-1], listed.defaults[::-1], strict=False)
    pairs = [*reversed(list(named)), *zip(listed.kwonlyargs, listed.kw_defaults, strict=True)]
    if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node)):
        raise Unsupported("it defines a generator")
    return Closure(node, t.scope, {name.arg: t.evaluate(value) for name, value in pairs if value is not None})


def comprehension(t: Interpreter, node: ast.ListComp | ast.GeneratorExp, first: Value = None) -> Items:
    """All the items of a comprehension, whose number must be known now. Its `first` iterable may be given."""
    outer, found = t.scope, []
    if any(isinstance(each, ast.NamedExpr | ast.Lambda) for each in ast.walk(node)):
        raise Unsupported("a comprehension has `:=` or `lambda`")
    first = t.evaluate(node.generators[0].iter) if first is None else first
    names = frozenset(assigned(clause.target for clause in node.generators))

    def run(place: int, source: Value) -> None:
        clause = node.generators[place]
        for value in unpacked(t, source):
            t.bind(clause.target, value)
            if all(t.constant(condition(t, test), "the condition of a comprehension") for test in clause.ifs):
                if place + 1 == len(node.generators):
                    found.append(t.evaluate(node.elt))
                else:
                    run(place + 1, t.evaluate(node.generators[place + 1].iter))

    t.scope = dataclasses.replace(outer, names=names, parent=outer, variables={}, cells=None, loops=[])
    try:
        run(0, first)
    finally:
        t.scope = outer
    return Items(found)


def _memory_of(t: Interpreter, item: Value) -> list[Buffer]:
    """The arrays that an item of a list refers to, until NumPy converts the list."""
    if isinstance(item, View):
        return [t.stand_ins.get(item.buffer, item.buffer)]
    return [buffer for part in arrays.sequence(t, item) or () for buffer in _memory_of(t, part)]


def _as_array(t: Interpreter, node: ast.ListComp) -> Value:
    """A list comprehension that NumPy will convert: as a loop that fills an array, unless it is short."""
    source, functions = t.evaluate(node.generators[0].iter), consumers.as_array_functions(node)
    stream = as_stream(t, source)
    if functions is None or stream.unrolled or _is_short(stream.count - 1):
        return comprehension(t, node, source)
    probe, fill = (Closure(each, t.scope, {}) for each in functions)
    place = counter(limit=magnitude(stream.count))
    body: Body = []
    with t.into(body, t.facts.inside(place, ZERO, stream.count)), t.repeatedly():
        try:
            item = t.call(probe, stream.item(place))
            model = by_type.resolved(t, functools.partial(arrays.as_array, t), item)
        except PathEnded:
            raise Unsupported("it raises an exception in a comprehension") from None
    used = effects(body)
    own = {each for each in used.defines if each.sources is None}
    pairs = itertools.product(used.writes - own, set(_memory_of(t, item)) - own)
    if any(overlaps.may_share(*pair) for pair in pairs):
        raise Unsupported("a comprehension changes an array that its earlier items may refer to")
    is_even = all(
        each.sample is not None or each.serial < place.serial for n in model.shape for each in n.variables
    )
    is_empty_too = model.dtype == np.float64 and not model.ndim  # That is what an empty list gives.
    if not is_even or not (is_empty_too or t.facts.holds(stream.count - 1)):
        raise Unsupported("the items of a comprehension may differ in shape, or there may be none")
    made = arrays.allocate(t, (stream.count, *model.shape), model.dtype)
    t.call(fill, t.call(enumerate, stream), made)
    return made


def _call(t: Interpreter, node: ast.Call) -> Value:
    function = t.evaluate(node.func)
    if node.args and not node.keywords and isinstance(first := node.args[0], ast.GeneratorExp | ast.ListComp):
        if (loop := consumers.as_function(function, first, len(node.args))) is not None:
            source = t.evaluate(first.generators[0].iter)
            start = _items(t, node.args[1:]) or (const(0),)
            return t.call(Closure(loop, t.scope, {}), source, *start)
        if len(node.args) == 1 and (function is tuple or function is list):
            return t.call(function, comprehension(t, first))
    if node.args and isinstance(node.args[0], ast.ListComp) and any(function is each for each in _CONVERTING):
        arguments = (made := _as_array(t, node.args[0]), *_items(t, node.args[1:]))
    else:
        arguments, made = _items(t, node.args), None
    if any(keyword.arg is None for keyword in node.keywords):
        raise Unsupported("it passes arguments with `**`")
    found = t.call(function, *arguments, **{str(each.arg): t.evaluate(each.value) for each in node.keywords})
    is_cast = isinstance(made, View) and function in (np.array, np.asarray) and found.dtype != made.dtype
    if is_cast and found.dtype.kind in "iu":  # NumPy checks that a list's items fit, and not an array's.
        raise Unsupported("a comprehension is converted to another type of integer")
    return found


def _named(t: Interpreter, node: ast.NamedExpr) -> Value:
    t.bind(node.target, t.evaluate(node.value))
    return t.look_up(node.target.id)


def _subscript(t: Interpreter, node: ast.Subscript) -> Value:
    return objects.item(t, lists.own(t, node.value) or t.evaluate(node.value), t.evaluate(node.slice))


def _slice(t: Interpreter, node: ast.Slice) -> slice:
    return slice(
        *[None if part is None else t.evaluate(part) for part in (node.lower, node.upper, node.step)]
    )


RULES: dict[type, Callable[[Interpreter, Any], Value]] = {
    ast.Constant: _constant,
    ast.Name: lambda t, node: t.look_up(node.id),
    ast.Attribute: lambda t, node: objects.attribute(t, t.evaluate(node.value), node.attr),
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Tuple: lambda t, node: _items(t, node.elts),
    ast.List: lambda t, node: Items(_items(t, node.elts)),
    ast.ListComp: comprehension,
    ast.BinOp: lambda t, node: operate(
        t, OPERATORS[type(node.op)], t.evaluate(node.left), t.evaluate(node.right)
    ),
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _comparison,
    ast.IfExp: lambda t, node: branch(
        t, condition(t, node.test), lambda: t.evaluate(node.body), lambda: t.evaluate(node.orelse)
    ),
    ast.Call: _call,
    ast.Lambda: define,
    ast.NamedExpr: _named,
}
