"""Give an assignment a fast version for when two extents are equal, if only the run can tell that.

Otherwise it would read each operand with a stride that may be zero, which no driver vectorises.
"""

from __future__ import annotations

import dataclasses
import itertools
import operator
from collections.abc import Callable

from cl_array._jit.front.syntax.branches import branch
from cl_array._jit.front.syntax.scopes import Interpreter
from cl_array._jit.ir.expressions import compare
from cl_array._jit.ir.statements import Assign, Check, If, effects

_MOST_TESTS = 3


def versioned(t: Interpreter, write: Callable[[], None], tests: int = _MOST_TESTS) -> None:
    """Trace a statement that binds no array to a name."""
    body, size, facts, available, variables = (
        t.body,
        len(t.body),
        t.facts,
        dict(t.available),
        t.scope.variables,
    )
    known = len(t.doubts)
    write()
    if not tests or len(t.doubts) == known:
        return
    one, other = t.doubts[known]
    is_equal = compare(operator.eq, one, other)
    leading = list(itertools.takewhile(lambda each: isinstance(each, Assign | Check), body[size:]))
    later = effects(body[size + len(leading) :]).assigns
    if not is_equal.variables.isdisjoint(later) or not facts.given(is_equal).equal(one, other):
        return
    del body[size + len(leading) :], t.doubts[known:]
    for each in leading:  # So that tracing the statement again gives the same extents.
        if isinstance(each, Assign) and t.stand_ins.keys().isdisjoint(each.value.buffers):
            available[each.value] = each.variable, each.value.buffers
    t.facts, t.available, t.scope.variables = facts, available, variables
    branch(t, is_equal, lambda: versioned(t, write, tests - 1), write)
    if isinstance(choice := body[-1], If) and choice.condition is is_equal:
        body[-1] = dataclasses.replace(choice, is_likely=True)
    del t.doubts[known:]
