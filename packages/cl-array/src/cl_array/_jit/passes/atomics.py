"""Turn updates such as `counts[bin] += 1` into atomic additions, so that a GPU can make them in any order."""

from __future__ import annotations

import dataclasses
import operator
from collections import Counter
from collections.abc import Collection

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.expressions import Call, Expr, Var, call, load
from cl_array._jit.ir.kinds import DType
from cl_array._jit.ir.statements import Assign, Body, Loop, Statement, Store, expressions, walk, with_bodies


def _addend(store: Store, old: Expr) -> Expr | None:
    """What a store adds to the element's old value."""
    value = store.value
    if type(value) is not Call or value.head not in (operator.add, operator.sub):
        return None
    left, right = value.operands
    if right is old and value.head is operator.add:
        left, right = right, left
    if left is not old or store.buffer in right.buffers or old in right.variables:
        return None
    return right if value.head is operator.add else call(operator.neg, right.kind, right)


def with_atomics(loop: Loop, dtypes: Collection[DType]) -> Statement:
    """A loop whose additions to elements of these dtypes are atomic, where data choose the element."""
    uses = Counter(v for each in walk(loop.body) for value in expressions(each) for v in value.variables)
    counters = {each.counter for each in walk([loop]) if isinstance(each, Loop)}
    from_data = loop.effects.assigns - counters

    def rewrite(body: Body) -> Body:
        made: Body = []
        loaded: dict[Expr, Assign] = {}
        for statement in body:
            if isinstance(statement, Store) and statement.buffer.dtype in dtypes and not statement.atomic:
                element = load(statement.buffer, statement.indices)
                reader = loaded.get(element)
                old: Expr | Var = element if reader is None else reader.variable
                is_chosen = any(
                    index.buffers or not from_data.isdisjoint(index.variables) for index in statement.indices
                )
                if is_chosen and uses[old] <= 1 and (addend := _addend(statement, old)) is not None:  # type: ignore[index]
                    made = [each for each in made if each is not reader]
                    statement = dataclasses.replace(statement, value=addend, atomic=True)
            written = statement.effects.writes
            loaded = {
                key: each
                for key, each in loaded.items()
                if not any(may_alias(w, b) for w in written for b in key.buffers)
            }
            if isinstance(statement, Assign):
                loaded[statement.value] = statement
            made.append(with_bodies(statement, rewrite))
        return made

    return with_bodies(loop, rewrite)
