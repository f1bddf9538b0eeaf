"""The variables of a function that is being traced, and the lookup of names."""

from __future__ import annotations

import abc
import ast
import builtins
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cl_array._jit.front.syntax.liveness import Liveness
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import UNBOUND, Items, MaybeBound, Outside, Unsupported, Value
from cl_array._jit.ir.expressions import FALSE
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.statements import Body, Origin


@dataclass
class Edge:
    """A path that has reached a join. Its statements for that go at the end of its body, before any jump."""

    body: Body
    variables: dict[str, Value]
    facts: Facts
    leaves: bool = False
    """Whether it breaks out of a loop."""


@dataclass(eq=False)
class Scope:
    """One call of a function, or one comprehension."""

    name: str
    source: Any
    """The compiler's `Definition`, which has the file and its lines."""
    function: Outside
    """The Python function whose closure and globals are in scope."""
    names: frozenset[str]
    liveness: Liveness
    caller: Origin | None = None
    parent: Scope | None = None
    variables: dict[str, Value] = field(default_factory=dict)
    cells: dict[str, int] | None = None
    """For the region's own function, the place of each variable among the cells that hold them."""
    loops: list[list[Edge]] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Closure:
    """A function that the traced code defines."""

    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Value]


class Interpreter(Tracer):
    """A tracer that follows syntax."""

    scope: Scope
    region: Scope
    cells: Outside
    active: list[object]
    """The functions that are being inlined."""

    @abc.abstractmethod
    def evaluate(self, node: ast.expr) -> Value:
        """The value of an expression."""

    @abc.abstractmethod
    def run(self, body: Sequence[ast.stmt]) -> None:
        """Trace statements."""

    @abc.abstractmethod
    def bind(self, target: ast.expr, value: Value) -> None:
        """Assign a value to a target."""

    def held(self, scope: Scope, variables: dict[str, Value], name: str) -> Value:
        """What a local variable holds, bound or not."""
        if name in variables or scope.cells is None or name not in scope.cells:
            return variables.get(name, UNBOUND)
        return self.inputs.variable(self.inputs.item(self.cells, scope.cells[name]), name)

    def look_up(self, name: str) -> Value:
        """The value of a name, by Python's rules of scope."""
        scope: Scope | None = self.scope
        while scope is not None and name not in scope.names:
            scope = scope.parent
        value = self._outer(name) if scope is None else self.held(scope, scope.variables, name)
        if value is UNBOUND and scope is None:
            raise Unsupported(f"it raises NameError: `{name}` is not defined")
        if value is UNBOUND or isinstance(value, MaybeBound):

            def failure() -> None:
                raise UnboundLocalError(
                    f"cannot access local variable {name!r} where it is not associated with a value"
                )

            maybe = value if isinstance(value, MaybeBound) else MaybeBound(FALSE, None)
            self.require([maybe.is_bound], failure)
            value = maybe.value
        if isinstance(value, Items):
            value.home, value.is_named = None, True
        return value

    def _outer(self, name: str) -> Value:
        inputs, function = self.inputs, self.scope.function
        free = function.object.__code__.co_freevars
        if name in free:
            cell = inputs.item(inputs.attribute(function, "__closure__"), free.index(name))
            if self.region.cells and name in self.region.cells and name in self.region.names:
                # It may be a variable of the region's own function, which the region has changed.
                own = inputs.item(self.cells, self.region.cells[name])
                inputs.expect(f"({cell.path} is {own.path}) is {cell.object is own.object}")
                if cell.object is own.object:
                    return self.held(self.region, self.region.variables, name)
            return inputs.variable(cell, name)
        namespace = inputs.attribute(function, "__globals__")
        if name in namespace.object:
            return inputs.take(inputs.item(namespace, name, name))
        inputs.expect(f"{inputs.constant(sys.intern(name))} not in {namespace.path}")
        return getattr(builtins, name, UNBOUND)
