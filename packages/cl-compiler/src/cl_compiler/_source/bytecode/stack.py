"""A stack of syntax in place of CPython's stack of values.

An expression on the stack has not been evaluated yet, and those below it must be evaluated first. So before a
statement is written, whatever waits on the stack is put into temporary variables, in order.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any, Protocol, TypeVar

from cl_compiler._source.bytecode.decoding import Instruction, Span, Unreadable
from cl_compiler._source.bytecode.graph import Block

_Node = TypeVar("_Node", bound=ast.AST)

PLACEHOLDER = object()
"""Stands for the NULL beside a callable, and for a variable that an inlined comprehension saved."""


class Scope(Protocol):
    """What the machine needs from the function around it."""

    cautious: bool

    def fresh_name(self) -> str:
        """A name that nothing else has."""

    def nested(self, code: CodeType) -> ast.FunctionDef | ast.Lambda | Comprehension:
        """The syntax of a nested code object, without defaults."""

    def inlined(self, kind: str, loop: Instruction) -> Comprehension:
        """The syntax of a comprehension whose first loop is `loop`."""


@dataclass(frozen=True)
class Comprehension:
    """A comprehension that lacks its first iterable."""

    node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

    def over(self, iterable: ast.expr) -> ast.expr:
        """The whole expression."""
        node = copy.copy(self.node)
        first, *rest = node.generators
        node.generators = [ast.comprehension(first.target, iterable, first.ifs, 0), *rest]
        return node


@dataclass(frozen=True, eq=False)
class Temporary:
    """A value that was evaluated, and that a variable holds."""

    name: str


@dataclass(frozen=True, eq=False)
class Slot:
    """An item of a loop or of an unpacking. Storing it names its target."""

    fill: Callable[[ast.expr], None]


def negated(test: ast.expr) -> ast.expr:
    """A test with the opposite truth."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return test.operand
    if isinstance(test, ast.BoolOp) and isinstance(getattr(test.values[0], "op", None), ast.Not):
        operator = ast.Or() if isinstance(test.op, ast.And) else ast.And()
        return ast.copy_location(ast.BoolOp(operator, [negated(value) for value in test.values]), test)
    return ast.copy_location(ast.UnaryOp(ast.Not(), test), test)


def located(node: _Node, span: Span) -> _Node:
    """Give a node a position."""
    node.lineno, node.col_offset, node.end_lineno, node.end_col_offset = span  # type: ignore[attr-defined]
    return node


class Stack:
    """The state of a block being run. Each instruction is the method `do_` and its name."""

    def __init__(self, scope: Scope, stack: list[Any], span: Span) -> None:
        self.scope = scope
        self.stack = stack
        self.span = span
        self.statements: list[ast.stmt] = []
        self.keyword_names: tuple[str, ...] = ()

    def step(self, instruction: Instruction) -> None:
        """Run an instruction."""
        self.span = instruction.span
        method = getattr(self, "do_" + instruction.name.lower(), None)
        if method is None:
            raise Unreadable(f"the instruction {instruction.name}", self.span.lineno)
        method(instruction.argument)

    def at(self, node: _Node) -> _Node:
        """Give a node the position of the running instruction."""
        return located(node, self.span)

    def unreadable(self) -> Exception:
        """What to raise when the stack is not as any source would leave it."""
        return Unreadable("this expression", self.span.lineno)

    def push(self, node: ast.expr) -> None:
        """Push an expression made by the running instruction."""
        self.stack.append(self.at(node))

    def take(self, kind: type[Any] = object) -> Any:
        """Pop an entry of some class, as it is."""
        if not self.stack or not isinstance(self.stack[-1], kind):
            raise self.unreadable()
        return self.stack.pop()

    def expression(self, entry: object) -> ast.expr:
        """The syntax that gives the value of an entry."""
        if isinstance(entry, Temporary):
            return self.at(ast.Name(entry.name, ast.Load()))
        if not isinstance(entry, ast.expr):
            raise self.unreadable()
        return entry

    def pop(self) -> ast.expr:
        """Pop a value."""
        return self.expression(self.take())

    def pop_many(self, count: int) -> list[ast.expr]:
        """Pop values, and give them lowest first."""
        return [self.pop() for _ in range(count)][::-1]

    def settle(self) -> None:
        """Evaluate all that waits on the stack."""
        for index, entry in enumerate(self.stack):
            if isinstance(entry, ast.expr) and not isinstance(entry, ast.FormattedValue):
                self.stack[index] = temporary = Temporary(self.scope.fresh_name())
                target = ast.copy_location(ast.Name(temporary.name, ast.Store()), entry)
                self.statements.append(ast.copy_location(ast.Assign([target], entry), entry))
            elif not isinstance(entry, Temporary | Block) and entry is not PLACEHOLDER:
                raise self.unreadable()

    def emit(self, statement: ast.stmt) -> None:
        """Write a statement, after all that must be evaluated before it."""
        self.settle()
        self.statements.append(self.at(statement))

    def do_placeholder(self, _: object) -> None:
        self.stack.append(PLACEHOLDER)

    def do_push(self, node: ast.expr) -> None:
        self.stack.append(node)

    def do_pop(self, _: object) -> None:
        entry = self.take()
        if isinstance(entry, Slot):  # The first of `x, x = ...`.
            entry.fill(self.at(ast.Name(self.scope.fresh_name(), ast.Store())))
        elif not isinstance(entry, Temporary | Block | ast.Constant) and entry is not PLACEHOLDER:
            self.emit(ast.Expr(self.expression(entry)))

    def do_copy(self, depth: int) -> None:
        self.settle()
        self.stack.append(self.stack[-depth])

    def do_swap(self, depth: int) -> None:
        if len(self.stack) < depth:
            raise self.unreadable()
        waiting = [not isinstance(e, Temporary | Block) and e is not PLACEHOLDER for e in self.stack[-depth:]]
        if sum(waiting) > 1 and (waiting[0] or waiting[-1]):
            self.settle()
        self.stack[-1], self.stack[-depth] = self.stack[-depth], self.stack[-1]
