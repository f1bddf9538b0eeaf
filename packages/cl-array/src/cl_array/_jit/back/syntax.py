"""Write expressions and simple statements as Python syntax."""

from __future__ import annotations

import ast
import functools
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cl_array._jit.ir.expressions import (
    EXACT,
    ONE,
    Call,
    Const,
    Expr,
    Load,
    Poly,
    Var,
    cast,
    nodes,
    retag,
    terms,
    within,
)
from cl_array._jit.ir.kinds import INT, Kind
from cl_array._jit.ir.statements import Loop

_BINARY: dict[Any, ast.operator] = {
    operator.add: ast.Add(),
    operator.sub: ast.Sub(),
    operator.mul: ast.Mult(),
    operator.truediv: ast.Div(),
    operator.floordiv: ast.FloorDiv(),
    operator.mod: ast.Mod(),
    operator.pow: ast.Pow(),
    operator.lshift: ast.LShift(),
    operator.rshift: ast.RShift(),
    operator.and_: ast.BitAnd(),
    operator.or_: ast.BitOr(),
    operator.xor: ast.BitXor(),
}
_UNARY: dict[Any, ast.unaryop] = {
    operator.neg: ast.USub(),
    operator.pos: ast.UAdd(),
    operator.invert: ast.Invert(),
    operator.not_: ast.Not(),
}
_COMPARISONS: dict[Any, ast.cmpop] = {
    operator.lt: ast.Lt(),
    operator.le: ast.LtE(),
    operator.gt: ast.Gt(),
    operator.ge: ast.GtE(),
    operator.eq: ast.Eq(),
    operator.ne: ast.NotEq(),
}
UNCHECKED = {exact: function for function, exact in EXACT.items()}
_DEEPEST = 24


def name(text: str) -> ast.expr:
    """Read a variable."""
    return ast.Name(text, ast.Load())


def assign(target: str | ast.expr, value: ast.expr) -> ast.stmt:
    """Set a variable, an element or a tuple of variables."""
    place: Any = ast.Name(target) if isinstance(target, str) else target
    for each in (place, *getattr(place, "elts", ())):
        each.ctx = ast.Store()
    return ast.Assign([place], value)


def pack(items: Sequence[ast.expr]) -> ast.expr:
    """A tuple."""
    return ast.Tuple(list(items), ast.Load())


def item(owner: ast.expr, *indices: ast.expr) -> ast.expr:
    """A subscript."""
    return ast.Subscript(owner, indices[0] if len(indices) == 1 else pack(indices), ast.Load())


def method(owner: str, attribute: str, *arguments: ast.expr) -> ast.expr:
    """Call a method of a variable."""
    return ast.Call(ast.Attribute(name(owner), attribute, ast.Load()), list(arguments), [])


def applied(function: Any, *operands: ast.expr) -> ast.expr:
    """One of Python's operators."""
    if function in _COMPARISONS:
        return ast.Compare(operands[0], [_COMPARISONS[function]], [operands[1]])
    if function in _UNARY:
        return ast.UnaryOp(_UNARY[function], operands[0])
    return ast.BinOp(operands[0], _BINARY[function], operands[1])


def function(title: str, parameters: Sequence[str], body: list[ast.stmt]) -> ast.FunctionDef:
    """A function definition."""
    listed = ast.arguments([], [ast.arg(each) for each in parameters], None, [], [], None, [])
    return ast.fix_missing_locations(ast.FunctionDef(title, listed, body or [ast.Pass()], []))


class Writer:
    """Writes one function. Names are numbered in order of use, so that equal code gives equal syntax."""

    def __init__(self) -> None:
        self.lines: list[ast.stmt] = []
        self.namespace: dict[str, Any] = {"__name__": __name__}
        self.names: dict[object, str] = {}
        self._shared: set[Expr] = set()
        self._computed: dict[Expr, str] = {}

    def name_of(self, thing: object, prefix: str = "v") -> str:
        """The variable for a Var, a buffer or any other key."""
        return self.names.setdefault(thing, f"{prefix}{len(self.names)}")

    def outside(self, value: Any) -> ast.expr:
        """A global variable that holds an object."""
        text = self.name_of(("global", id(value)), "g")
        self.namespace[text] = value
        return name(text)

    def call(self, callee: Any, *arguments: ast.expr) -> ast.expr:
        """Call an object."""
        return ast.Call(self.outside(callee), list(arguments), [])

    def block(self, write: Callable[[], object]) -> list[ast.stmt]:
        """The statements that a function writes."""
        outer, self.lines = self.lines, []
        write()
        made, self.lines = self.lines, outer
        return made or [ast.Pass()]

    def keep(self, value: ast.expr) -> ast.expr:
        """Compute a value now."""
        if isinstance(value, ast.Name | ast.Constant):
            return value
        self.lines.append(assign(text := self.name_of(object(), "t"), value))
        return name(text)

    def values(self, *values: Expr) -> list[ast.expr]:
        """The syntax of a statement's expressions. What they share is computed first, once."""
        order = list(nodes(values))
        uses = Counter(operand for node in order for operand in node.operands)
        depths: dict[Expr, int] = {}
        outer, self._shared, self._computed = (self._shared, self._computed), set(), {}
        for node in order:
            depths[node] = 1 + max(map(depths.__getitem__, node.operands), default=0)
            if (node.operands or type(node) is Load) and (uses[node] > 1 or depths[node] > _DEEPEST):
                self._shared.add(node)
                depths[node] = 0
        made = list(map(self.expression, values))
        self._shared, self._computed = outer
        return made

    def value(self, value: Expr) -> ast.expr:
        """The syntax of one expression."""
        return self.values(value)[0]

    def expression(self, node: Expr) -> ast.expr:
        """The syntax of a node of the expressions that `values` was given."""
        if node in self._computed:
            return name(self._computed[node])
        made = self._node(node)
        if node in self._shared and isinstance(made := self.keep(made), ast.Name):
            self._computed[node] = made.id
        return made

    def _node(self, node: Expr) -> ast.expr:
        if type(node) is Var:
            return self.variable(node)
        if type(node) is Const:
            literal = ast.Constant(node.head if node.kind.weak else node.head.item())
            return literal if node.kind.weak else self.call(self.type_of(node.kind), literal)
        if type(node) is Load:
            return self.element(node.head, node.operands)
        if type(node) is Poly:
            return self._polynomial(node)
        assert type(node) is Call
        return self.operation(node, list(map(self.expression, node.operands)))

    def _polynomial(self, node: Expr) -> ast.expr:
        made: ast.expr | None = None
        for monomial, coefficient in terms(node).items():
            size = coefficient if made is None else abs(coefficient)
            factors = [*map(self.expression, monomial), *[ast.Constant(size)] * (size != 1 or not monomial)]
            first = functools.reduce(functools.partial(applied, operator.mul), factors)
            made = (
                first
                if made is None
                else applied(operator.add if coefficient > 0 else operator.sub, made, first)
            )
        assert made is not None
        return made

    def operation(self, node: Expr, operands: list[ast.expr]) -> ast.expr:
        """The syntax of a Call."""
        head = node.head
        if head is within:
            return operands[0]
        if head is cast and node.kind.family == "i" and node.operands[0].kind == INT:
            operands = [
                self.call(np.int64, *operands)
            ]  # From there a narrower type wraps, and does not raise.
        if head is cast or head is retag:
            return self.call(self.type_of(node.kind), *operands)
        is_operator = head in _BINARY or head in _UNARY or head in _COMPARISONS
        return applied(head, *operands) if is_operator else self.call(head, *operands)

    def type_of(self, kind: Kind) -> Any:
        """The class for numbers of a kind."""
        return kind.type

    def variable(self, variable: Var) -> ast.expr:
        """Read a variable."""
        return name(self.name_of(variable))

    def element(self, buffer: Any, indices: Sequence[Expr]) -> ast.expr:
        """An element of a buffer. Only kernels have these."""
        raise NotImplementedError

    def bounds(self, loop: Loop) -> ast.expr:
        """The `range` of a loop."""
        return self.call(range, *self.values(loop.start, loop.stop, *[loop.step] * (loop.step is not ONE)))

    def loop(self, counter: Var, items: ast.expr, write: Callable[[], object]) -> None:
        """Write a `for` statement."""
        target = ast.Name(self.name_of(counter), ast.Store())
        self.lines.append(ast.For(target, items, self.block(write), []))

    def when(
        self, test: ast.expr, then: Callable[[], object], otherwise: Callable[[], object] | None = None
    ) -> None:
        """Write an `if` statement."""
        made = ast.If(test, self.block(then), [] if otherwise is None else self.block(otherwise))
        self.lines.append(made)
