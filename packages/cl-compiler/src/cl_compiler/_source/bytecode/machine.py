"""The instructions that write statements, and the test of whether a block is only a value."""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from typing import Any

from cl_compiler._source.bytecode.decoding import Instruction, Span
from cl_compiler._source.bytecode.operations import ASSERTION, BINARY, Failure, Operations
from cl_compiler._source.bytecode.stack import PLACEHOLDER, Scope, Slot, Temporary


class _NotAValue(Exception):
    """The instructions do more than compute a value from nothing."""


def value_of(code: Sequence[Instruction], scope: Scope) -> ast.expr | None:
    """The expression that some instructions compute, if that is all they do."""
    if not code:
        return None
    machine = _ValueMachine(scope, [], code[0].span)
    try:
        for instruction in code:
            machine.step(instruction)
    except _NotAValue:
        return None
    if len(machine.stack) == 1 and isinstance(machine.stack[0], ast.expr) and not machine.idle_tests:
        return machine.stack[0]
    return None


class Machine(Operations):
    """A stack that runs every instruction."""

    def assign(self, target: ast.expr) -> None:
        """Store the top entry."""
        entry = self.take()
        if isinstance(entry, Slot):
            entry.fill(self.at(target))
        else:
            self.emit(ast.Assign([self.at(target)], self.expression(entry)))

    def do_store(self, name: str) -> None:
        if self.stack and self.stack[-1] is PLACEHOLDER:
            self.stack.pop()
        elif self.stack and isinstance(self.stack[-1], ast.FunctionDef):
            definition = copy.copy(self.take())
            definition.name = name
            self.emit(definition)
        else:
            self.assign(ast.Name(name, ast.Store()))

    def do_name(self, name: str) -> None:
        if self.stack and isinstance(self.stack[-1], Temporary):  # A `case` captures its subject.
            self.do_copy(1)
            self.do_store(name)
        else:
            self.push(ast.NamedExpr(self.at(ast.Name(name, ast.Store())), self.pop()))

    def do_store_attr(self, name: str) -> None:
        self.assign(ast.Attribute(self.pop(), name, ast.Store()))

    def do_store_subscr(self, _: object) -> None:
        container, index = self.pop_many(2)
        self.assign(ast.Subscript(container, index, ast.Store()))

    def do_unpack_sequence(self, count: int, starred: int | None = None) -> None:
        targets: list[Any] = [None] * count

        def slot(index: int) -> Slot:
            def fill(target: ast.expr) -> None:
                targets[index] = self.at(ast.Starred(target, ast.Store())) if index == starred else target

            return Slot(fill)

        self.assign(ast.Tuple(targets, ast.Store()))
        self.stack += map(slot, reversed(range(count)))

    def do_unpack_ex(self, counts: int) -> None:
        after, before = divmod(counts, 256)
        self.do_unpack_sequence(before + 1 + after, before)

    def do_update(self, symbol: str) -> None:
        value, target = self.pop(), copy.copy(self.take())
        if not isinstance(target, ast.Name | ast.Attribute | ast.Subscript):
            raise self.unreadable()
        target.ctx = ast.Store()
        self.emit(ast.AugAssign(target, BINARY[symbol](), value))

    def do_delete(self, name: str) -> None:
        self.emit(ast.Delete([self.at(ast.Name(name, ast.Del()))]))

    def do_delete_attr(self, name: str) -> None:
        self.emit(ast.Delete([self.at(ast.Attribute(self.pop(), name, ast.Del()))]))

    def do_delete_subscr(self, _: object) -> None:
        container, index = self.pop_many(2)
        self.emit(ast.Delete([self.at(ast.Subscript(container, index, ast.Del()))]))

    def do_pass(self, _: object) -> None:
        self.emit(ast.Pass())

    def do_idle_test(self, _: object) -> None:
        self.emit(ast.If(self.pop(), [self.at(ast.Pass())], []))

    def do_return(self, _: object) -> None:
        self.emit(ast.Return(self.pop()))

    def do_end(self, _: object) -> None:
        self.settle()

    def do_load_assertion_error(self, _: object) -> None:
        self.stack.append(ASSERTION)

    def do_raise(self, count: int) -> None:
        if count == 1 and self.stack and (self.stack[-1] is ASSERTION or isinstance(self.stack[-1], Failure)):
            self.emit(ast.Assert(self.literal(False), getattr(self.take(), "message", None)))
        else:
            self.emit(ast.Raise(*self.pop_many(count)))


class _ValueMachine(Machine):
    """Gives up at the first statement, and at the first use of an entry that it did not push."""

    def __init__(self, scope: Scope, stack: list[Any], span: Span) -> None:
        super().__init__(scope, stack, span)
        self.idle_tests: list[ast.expr] = []

    def unreadable(self) -> Exception:
        return _NotAValue()

    def settle(self) -> None:
        raise _NotAValue

    def do_idle_test(self, _: object) -> None:
        self.idle_tests.append(self.at(ast.UnaryOp(ast.Not(), self.pop())))

    def do_push(self, node: ast.expr) -> None:
        if self.idle_tests:  # They run just before the next operand: `(not test, operand)[-1]`.
            sequence = self.at(ast.Tuple([*self.idle_tests, node], ast.Load()))
            node, self.idle_tests = self.at(ast.Subscript(sequence, self.literal(-1), ast.Load())), []
        self.stack.append(node)
