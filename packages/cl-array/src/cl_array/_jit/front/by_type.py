"""Operations on numbers whose type only the run decides: once for all types that agree, or else for each."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cl_array._jit.front import mixed, numbers
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Mismatch, Mixed, Number, PathEnded, TooLarge, Unsupported, Value
from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import (
    COMPARISONS,
    EXACT,
    ZERO,
    Call,
    Const,
    Expr,
    Var,
    both,
    call,
    cast,
    converted,
    either,
    magnitude,
    nodes,
    retag,
    select,
)
from cl_array._jit.ir.kinds import INT, INT64, Kind
from cl_array._jit.ir.statements import Body, Check, If, body_values, expressions, walk

_MOST_CASES = 16


class _Case(NamedTuple):
    """An operation on operands of some kinds, traced aside."""

    kinds: tuple[Kind, ...]
    guard: Expr
    body: Body
    result: Expr


def operate(t: Tracer, function: Any, operands: Sequence[Number]) -> Number:
    """One of Python's operators, or `abs`, on scalars."""
    if not any(isinstance(each, Mixed) for each in operands):
        return numbers.operate(t, function, *map(mixed.common_of, operands))
    groups: dict[object, list[_Case]] = {}
    for kinds in itertools.product(*map(mixed.kinds_of, operands)):
        if operands[0] is operands[-1] and kinds[0] != kinds[-1]:
            continue
        guard, body = both(*map(mixed.has, operands, kinds)), list[Any]()
        try:
            with t.into(body, t.facts):
                found = _Case(
                    kinds, guard, body, numbers.operate(t, function, *map(mixed.case, operands, kinds))
                )
        except PathEnded:
            t.emit(If(t.origin, guard, body, []))
        else:
            groups.setdefault(_computation(t, function, operands, found), []).append(found)
    if not groups:
        raise PathEnded
    promotes = all(_promotes(each) for group in groups.values() for each in group)
    sides = [
        (
            either(*[each.guard for each in group]),
            functools.partial(_at_once, t, function, operands, key, group, promotes),
        )
        for key, group in groups.items()
    ]
    found_number: Number = _one_of(t, sides)
    return found_number


def _promotes(case: _Case) -> bool:
    """Whether the result's tag is at least each operand's. That of `abs` of a complex number is not."""
    return case.result.kind == max(*case.kinds, case.result.kind, key=mixed.KINDS.index)


def _one_of(t: Tracer, sides: Sequence[tuple[Expr, Callable[[], Value]]]) -> Value:
    (guard, first), *others = sides
    return t.branch(guard, first, lambda: _one_of(t, others)) if others else first()


def _computation(t: Tracer, function: Any, operands: Sequence[Number], case: _Case) -> object:
    """The dtypes in which a case computes, or else the case's own kinds if no other can share its value."""
    kinds, result = case.kinds, case.result
    overflows = any(each.head in EXACT.values() for each in nodes(body_values(case.body)))
    if overflows or any(kind.dtype == np.uint64 for kind in kinds):
        return kinds
    if all(kind.weak for kind in kinds):
        dtypes = [t.limited(np.result_type(result.kind.dtype, *[kind.dtype for kind in kinds]))] * len(kinds)
    else:
        dtypes = numbers.scalar_types(t, numbers.UFUNCS[function], kinds)[:-1]
    if function not in COMPARISONS:
        return tuple(dtypes)

    def is_exact(holder: Kind) -> bool:
        return all(map(functools.partial(mixed.holds, t, holder), operands, kinds))

    if not is_exact(Kind(dtypes[0])):
        return kinds if result.kind.weak else tuple(dtypes)
    widest = Kind(mixed.common_kind(mixed.kinds_of(*operands)).dtype)
    return (
        (widest.dtype,) * 2
        if is_exact(widest)
        else (INT64.dtype if dtypes[0].kind in "biu" else dtypes[0],) * 2
    )


def _at_once(
    t: Tracer, function: Any, operands: Sequence[Number], dtypes: Any, group: list[_Case], promotes: bool
) -> Number:
    """An operation for several cases that compute alike, and differ at most in their failures and types."""
    if len(group) == 1:
        return numbers.operate(t, function, *map(mixed.case, operands, group[0].kinds))
    are_pythons = all(kind.weak for each in group for kind in each.kinds)
    given = []
    for place, (value, dtype) in enumerate(zip(operands, dtypes, strict=True)):
        kind = Kind(np.dtype(Kind(dtype, True).type), True) if are_pythons else Kind(dtype)
        if isinstance(value, Mixed):
            value = mixed.as_kind(mixed.narrowed(value, [each.kinds[place] for each in group]), kind)
        given.append(value)
    for each in () if are_pythons else group:
        is_checked = any(
            kind.weak and isinstance(v, Mixed) for kind, v in zip(each.kinds, operands, strict=True)
        )
        if is_checked and any(isinstance(statement, Check) for statement in each.body):
            t.emit(If(t.origin, each.guard, each.body, []))
    value, results = numbers.operate(t, function, *given), [each.result for each in group]
    if len(kinds := mixed.kinds_of(*results)) == 1:
        return converted(value, kinds[0])
    limit = max(map(magnitude, mixed.cases(results, INT)), default=0)
    return Mixed(
        kinds, _tag(operands, group, promotes), converted(value, mixed.common_kind(kinds)), {}, limit
    )


def _tag(operands: Sequence[Number], group: list[_Case], promotes: bool) -> Expr:
    """Another group's tag may accumulate it, so outside this group it must not exceed the true one."""
    if promotes and all(each.result.kind == max(each.kinds, key=mixed.KINDS.index) for each in group):
        return functools.reduce(functools.partial(call, max, INT), dict.fromkeys(map(mixed.tag_of, operands)))
    tag = mixed.code(group[-1].result.kind)
    for each in group[:-1]:
        tag = call(select, INT, each.guard, mixed.code(each.result.kind), tag)
    return tag


def truth(t: Tracer, value: Number) -> Expr:
    """`bool(value)`."""
    if isinstance(value, Mixed) and value.apart:
        value = operate(t, operator.ne, [value, ZERO])
    return numbers.truth(mixed.common_of(value))


def in_each(t: Tracer, value: Mixed, function: Callable[[Expr], Value]) -> Value:
    """Trace a function of a number for each of its kinds, in branches."""
    return _one_of(
        t,
        [
            (mixed.has(value, kind), functools.partial(function, mixed.case(value, kind)))
            for kind in value.kinds
        ],
    )


def resolved(t: Tracer, function: Callable[..., Value], *values: Value) -> Value:
    """Apply a function that takes no mixed numbers, to values that may contain some."""
    found: dict[Mixed, Mixed] = {}
    mixed.replaced(values, lambda each: found.setdefault(each, each))
    if not found:
        return function(*values)
    if _is_indifferent(t, lambda given: function(*mixed.replaced(values, given.__getitem__)), list(found)):
        return function(*mixed.replaced(values, mixed.common_of))
    if math.prod(len(each.kinds) for each in found) > _MOST_CASES:
        raise Mismatch("the result depends on the types of many numbers, which only the run decides")
    first = next(iter(found))
    return in_each(
        t,
        first,
        lambda case: resolved(t, function, *mixed.replaced(values, lambda v: case if v is first else v)),
    )


def _is_indifferent(t: Tracer, function: Callable[[dict[Mixed, Expr]], Value], given: list[Mixed]) -> bool:
    """Whether a function does with the common values of some numbers what it does with their own.

    Promotion is monotonic, so each kind of each number is tried beside the others' lowest and common kinds.
    """
    lowest, commons = tuple(each.kinds[0] for each in given), tuple(each.common.kind for each in given)
    trials = {commons: None} | {
        (*others[:place], kind, *others[place + 1 :]): None
        for others in (lowest, commons)
        for place, each in enumerate(given)
        for kind in each.kinds
    }
    seen = set()
    for kinds in trials:
        body: Body = []
        try:
            with t.into(body, t.facts):
                result = function(dict(zip(given, map(Var, kinds), strict=True)))
        except TooLarge:
            raise
        except (Unsupported, PathEnded):
            return False
        seen.add(_outline(body, result))
        if len(seen) > 1:
            return False
    # A value that the common kind has rounded serves only where it would be converted to that kind anyway.
    dtypes = {each for entry in seen.pop() for each in entry if isinstance(each, np.dtype)} - {np.dtype(bool)}
    dtypes = {each for each in dtypes if each.kind in "fc"} or dtypes
    return all(dtypes == {each.common.kind.dtype} for each in given if each.apart)


def _outline(body: Body, result: Value) -> frozenset[tuple[Any, ...]]:
    """The operations of some statements and their result, with their dtypes, but for plain conversions."""
    found: set[tuple[Any, ...]] = {(Check, sum(isinstance(each, Check) for each in walk(body)))}
    values = [value for each in walk(body) for value in expressions(each)]
    found.update((each.dtype,) for statement in body for each in statement.effects.writes)
    pending = [result]
    for place, each in enumerate(pending):
        if isinstance(each, Expr):
            found.add((place, each.kind.dtype, each.kind.weak, each.head if type(each) is Const else None))
            values.append(each)
        else:
            sort = repr(each) if isinstance(each, type | np.dtype) else type(each)
            found.add((place, each.dtype, each.ndim) if isinstance(each, View) else (place, sort))
            pending += each if isinstance(each, tuple) else ()
    for node in nodes(values):
        truncates = node.head is cast and node.kind.family == "i" and node.operands[0].kind.family == "f"
        if type(node) is Call and (truncates or node.head not in (cast, retag)):
            found.add((node.head, *(each.kind.dtype for each in (node, *node.operands))))
    return frozenset(found)
