"""Trace both sides of a condition, and join their values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from cl_array._jit.front import by_type, joins, mixed
from cl_array._jit.front.syntax.scopes import Edge, Interpreter
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import (
    Mixed,
    Number,
    Outside,
    PathEnded,
    TooLarge,
    Unsupported,
    Value,
    describe,
)
from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import (
    COMPARISONS,
    ONE,
    ZERO,
    Call,
    Const,
    Expr,
    cast,
    const,
    is_fixed,
    nodes,
    retag,
    select,
)
from cl_array._jit.ir.statements import Body, If

_VALUE = "<value>"
_HARMLESS = frozenset(
    {
        select,
        retag,
        cast,
        abs,
        min,
        max,
        operator.not_,
        operator.and_,
        operator.or_,
        operator.neg,
        *COMPARISONS,
    }
    | {operator.add, operator.sub, operator.mul, np.minimum, np.maximum}
)


def truth(t: Tracer, value: Value) -> Expr:
    """`bool(value)`."""
    if isinstance(value, View) and all(extent is ONE for extent in value.shape):
        value = t.pin(value.at([ZERO] * value.ndim))
    if isinstance(value, Number):
        return by_type.truth(t, value)
    if isinstance(value, Outside) and type(value.object) is list:
        value = tuple(t.inputs.items(value))
    if value is None or isinstance(value, tuple | str):
        return const(bool(value))
    raise Unsupported(f"it takes the truth of {describe(value)}")


def is_harmless(value: Value) -> bool:
    """Whether a value is a number that may be computed on a path that does not need it."""
    if isinstance(value, Mixed):
        return all(map(is_harmless, mixed.parts(value)))
    return isinstance(value, Expr) and all(
        each.head in _HARMLESS for each in nodes([value]) if type(each) is Call
    )


def branch(
    t: Interpreter,
    condition: Expr,
    then: Callable[[], Value],
    otherwise: Callable[[], Value],
    live: Any = None,
) -> Value:
    """The value of one of two sides. Of the variables that they assign, those in `live` are kept, or all."""
    if type(condition) is Const:
        return (then if condition.head else otherwise)()
    before = t.scope.variables, t.facts, len(t.body), [len(edges) for edges in t.scope.loops]
    try:
        return _both(t, condition, (then, otherwise), live)
    except TooLarge:
        raise
    except Unsupported:
        # Only one side may be beyond us, as with `if verbose: print(...)`.
        if not is_fixed(condition) or (taken := t.facts.assume(condition)) is None:
            raise
    t.scope.variables, t.facts = before[:2]
    del t.body[before[2] :]
    for edges, count in zip(t.scope.loops, before[3], strict=True):
        del edges[count:]
    t.facts = t.facts.given(condition, taken)
    return (then if taken else otherwise)()


def _both(t: Interpreter, condition: Expr, sides: Iterable[Callable[[], Value]], live: Any) -> Value:
    scope, origin, before = t.scope, t.origin, t.scope.variables
    join = joins.Join(t, in_loop=False)
    bodies: tuple[Body, Body] = [], []
    edges: list[Edge] = []
    for side, body in zip(sides, bodies, strict=True):
        scope.variables = dict(before)
        with t.into(body, t.facts.given(condition, body is bodies[0])):
            try:
                value = side()
            except PathEnded:
                continue
            edges.append(Edge(body, {**scope.variables, _VALUE: value}, t.facts))
    t.origin = origin
    if len(edges) < 2:
        # What follows runs only after the side that goes on, so that side's statements need no branch.
        rest = edges[0].body if edges else []
        then, otherwise = ([] if body is rest else body for body in bodies)
        t.emit(If(origin, condition, then, otherwise))
        t.body += rest
        if not edges:
            raise PathEnded
        scope.variables, t.facts = edges[0].variables, edges[0].facts
        return scope.variables.pop(_VALUE)
    merged, pairs = dict(before), {}
    for name in dict.fromkeys([*edges[0].variables, *edges[1].variables]):
        if all(name in before and edge.variables[name] is before[name] for edge in edges):
            continue
        if live is not None and name not in live and name != _VALUE:
            merged[name] = None
            continue
        values = [t.held(scope, edge.variables, name) for edge in edges]
        if not any(bodies) and all(map(is_harmless, values)):
            merged[name] = mixed.choose(t, condition, *values)
        else:
            merged[name], pairs[name] = join.merge(values, name), values
    for place, body in enumerate(bodies):
        body += join.transfer([(merged[name], values[place]) for name, values in pairs.items()])
    if any(bodies):
        t.emit(If(origin, condition, *bodies))
    scope.variables = merged
    return merged.pop(_VALUE)
