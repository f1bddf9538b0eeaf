"""Dispatch each kind of syntax, and each call, to the rule that compiles it."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from cl_compiler._errors import Refusal
from cl_compiler._front.control import flow
from cl_compiler._front.control.interpreter import Interpreter
from cl_compiler._front.control.junctions import Junction
from cl_compiler._front.control.merging import UNBOUND
from cl_compiler._front.objects import attributes
from cl_compiler._front.syntax import calls, expressions, statements
from cl_compiler._ir import nodes
from cl_compiler._ir.types import Type, Value
from cl_compiler._typing.values import Host, PyValue, Unusable, weak_boolean


def _raises_for_floats(function: PyValue) -> bool:
    target = function.object if isinstance(function, Host) else function
    return target is int or target is round or getattr(target, "__module__", "") in ("math", "cmath")


class Translator(Interpreter):
    """Compiles one kernel, by running its syntax on values that stand for the real ones."""

    attribute = attributes.get
    bind = statements.bind
    choose = flow.branch
    condition = expressions.condition

    def evaluate(self, node: ast.expr, discard: bool = False) -> PyValue:
        if type(node) is ast.Constant:
            return node.value
        if type(node) is ast.Name:
            value = self.frame.variables.get(node.id, UNBOUND)
            if type(value) is not Unusable:
                return value
        outer = self.point_at(node)
        rule = expressions.RULES.get(type(node))
        if rule is None:
            raise statements.unsupported(node)
        self.kernel.steps += 1
        value = rule(self, node)
        if type(value) is Unusable and not discard:
            raise Refusal(value.problem, value.remedy)
        self.position = outer
        return value

    def run(self, body: Sequence[ast.stmt]) -> None:
        outer = self.position
        for statement in body:
            self.point_at(statement)
            rule = statements.RULES.get(type(statement))
            if rule is None:
                raise statements.unsupported(statement)
            self.kernel.spend(1)
            rule(self, statement)
        self.position = outer

    def call(self, function: PyValue, /, *arguments: PyValue, **keywords: PyValue) -> PyValue:
        self.ending = False
        result = calls.call(self, function, arguments, keywords)
        if type(result) is Unusable:
            raise Refusal(result.problem, result.remedy)
        return result

    def call_from(
        self, node: ast.Call, function: PyValue, arguments: tuple[PyValue, ...], keywords: dict[str, PyValue]
    ) -> PyValue:
        self.ending = node is self.last_call and self.frame.returns is None
        self.call_chain.append(node)
        frame = self.frame
        is_variable = type(node.func) is ast.Name and node.func.id in frame.names
        frame.for_user = frame.in_library and is_variable and _raises_for_floats(function)
        try:
            return calls.call(self, function, arguments, keywords)
        finally:
            frame.for_user = False
            self.call_chain.pop()

    def everyone(self, function: PyValue, *arguments: PyValue) -> PyValue:
        statement = nodes.Everyone(self.position, Value(Type.BOOL, "live"), [])
        junction = Junction(self.frame.variables, ())
        junction.follow(
            self, statement.body, lambda: self.call(function, weak_boolean(statement.live), *arguments)
        )
        self.emit(statement)
        return junction.merge(self)
