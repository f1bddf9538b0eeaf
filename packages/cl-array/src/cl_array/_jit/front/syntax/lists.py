"""Changes to a list that the region made, while one variable alone can reach it.

The change makes another list and binds the variable to that. Nothing could tell, if the variable has only
been subscripted since it was bound, and no loop or branch has begun.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable

from cl_array._jit.front import numbers
from cl_array._jit.front.inputs import LONGEST_SEQUENCE
from cl_array._jit.front.syntax.scopes import Interpreter
from cl_array._jit.front.values import Items, Unsupported, Value

_MAKERS = (ast.List, ast.ListComp, ast.BinOp)


def note_new(t: Interpreter, node: ast.Assign, value: Value) -> None:
    """Record an assignment that gives a new list its first and only variable."""
    is_copy = isinstance(node.value, ast.Call) and getattr(node.value.func, "id", "") == "list"
    is_single = isinstance(value, Items) and len(node.targets) == 1 and isinstance(node.targets[0], ast.Name)
    if is_single and (isinstance(node.value, _MAKERS) or (is_copy and t.look_up("list") is list)):
        value.home = t.body


def own(t: Interpreter, node: ast.expr) -> Items | None:
    """The list that an expression names, if it may be changed here. Unlike a lookup, this keeps it so."""
    found = t.scope.variables.get(node.id) if isinstance(node, ast.Name) else None
    return found if isinstance(found, Items) and found.home is t.body else None


def change(t: Interpreter, node: ast.expr, action: Callable[[list[Value]], object]) -> None:
    """Do something to the list that an expression names."""
    if (items := own(t, node)) is None or len(items) >= LONGEST_SEQUENCE:
        raise Unsupported("it changes a list that is long, or that something else may refer to")
    assert isinstance(node, ast.Name)
    numbers.on_host(action, changed := list(items))
    made = Items(changed)
    made.home = t.body
    t.scope.variables = {**t.scope.variables, node.id: made}


def set_item(t: Interpreter, node: ast.expr, key: Value, value: Value) -> None:
    """`node[key] = value`."""
    index = t.constant(numbers.as_integer(t, key), "an index of a list that is changed")
    change(t, node, lambda items: operator.setitem(items, index, value))
