"""The instructions that build expressions."""

from __future__ import annotations

import ast
import copy
from dataclasses import dataclass
from types import CodeType
from typing import Any

from cl_compiler._source.bytecode.decoding import Instruction
from cl_compiler._source.bytecode.stack import PLACEHOLDER, Comprehension, Stack, negated

BINARY: dict[str, type[ast.operator]] = {
    "+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "//": ast.FloorDiv, "%": ast.Mod, "**": ast.Pow,
    "@": ast.MatMult, "<<": ast.LShift, ">>": ast.RShift, "&": ast.BitAnd, "|": ast.BitOr, "^": ast.BitXor,
}  # fmt: skip
_UNARY: dict[str, type[ast.unaryop]] = {"+": ast.UAdd, "-": ast.USub, "~": ast.Invert, "not": ast.Not}
_COMPARISONS: dict[str, type[ast.cmpop]] = {
    "<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE, "==": ast.Eq, "!=": ast.NotEq,
    "is": ast.Is, "is not": ast.IsNot, "in": ast.In, "not in": ast.NotIn,
}  # fmt: skip
ASSERTION = object()


@dataclass(frozen=True)
class _Chain:
    """The start of a chained comparison, up to an operand that the next link compares again."""

    node: ast.Compare


@dataclass(frozen=True)
class Failure:
    """The exception of a failed assert that has a message."""

    message: ast.expr


class Operations(Stack):
    """A stack that runs the instructions of expressions."""

    # Operands and operators

    def do_constant(self, value: object) -> None:
        if isinstance(value, CodeType) and value.co_name == "__annotate__":
            self.do_build_tuple(0)  # Annotations are dropped, as in the versions that make a tuple of them.
        elif isinstance(value, CodeType):
            self.stack.append(self.scope.nested(value))
        else:
            self.do_push(self.literal(value))

    def literal(self, value: Any) -> ast.expr:
        """The display that CPython folded into a constant."""
        if isinstance(value, tuple):
            return self.at(ast.Tuple([self.literal(item) for item in value], ast.Load()))
        if isinstance(value, slice):
            parts = value.start, value.stop, value.step
            return self.at(ast.Slice(*(None if part is None else self.literal(part) for part in parts)))
        if isinstance(value, frozenset):
            return self.at(ast.Set([self.literal(item) for item in value]))
        return self.at(ast.Constant(value))

    def do_load(self, name: str) -> None:
        self.do_push(self.at(ast.Name(name, ast.Load())))

    do_global = do_load

    def do_attribute(self, name: str) -> None:
        self.push(ast.Attribute(self.pop(), name, ast.Load()))

    def do_binary_subscr(self, _: object) -> None:
        container, index = self.pop_many(2)
        self.push(ast.Subscript(container, index, ast.Load()))

    def do_build_slice(self, count: int) -> None:
        parts = [None if isinstance(p, ast.Constant) and p.value is None else p for p in self.pop_many(count)]
        self.push(ast.Slice(*parts))

    def do_unary(self, symbol: str) -> None:
        self.push(ast.UnaryOp(_UNARY[symbol](), self.pop()))

    def do_binary(self, symbol: str) -> None:
        left, right = self.pop_many(2)
        self.push(ast.BinOp(left, BINARY[symbol](), right))

    def do_compare(self, symbol: str) -> None:
        right, left, operator = self.pop(), self.take(), _COMPARISONS[symbol]()
        if isinstance(left, _Chain):
            self.push(
                ast.Compare(left.node.left, [*left.node.ops, operator], [*left.node.comparators, right])
            )
        else:
            self.push(ast.Compare(self.expression(left), [operator], [right]))

    def do_is_none(self, _: object) -> None:
        self.push(ast.Compare(self.pop(), [ast.Is()], [self.literal(None)]))

    def do_chain(self, symbol: str) -> None:
        self.do_compare(symbol)
        self.stack.append(_Chain(self.take()))

    def do_negate(self, _: object) -> None:
        self.stack.append(negated(self.pop()))

    def do_boolean(self, argument: tuple[bool, ast.expr]) -> None:
        either, right = argument
        operator = ast.Or if either else ast.And
        values: list[ast.expr] = []
        for side in (self.pop(), right):
            values += (
                side.values if isinstance(side, ast.BoolOp) and isinstance(side.op, operator) else [side]
            )
        self.push(ast.BoolOp(operator(), values))

    def do_choose(self, arms: tuple[ast.expr, ast.expr]) -> None:
        self.push(ast.IfExp(self.pop(), *arms))

    def do_yield_value(self, _: object) -> None:
        self.push(ast.Yield(self.pop()))

    # Displays and comprehensions

    def do_build_tuple(self, count: int) -> None:
        self.push(ast.Tuple(self.pop_many(count), ast.Load()))

    def do_build_list(self, count: int) -> None:
        self.push(ast.List(self.pop_many(count), ast.Load()))

    def do_build_set(self, count: int) -> None:
        self.push(ast.Set(self.pop_many(count)))

    def do_build_map(self, count: int) -> None:
        items = self.pop_many(2 * count)
        self.push(ast.Dict(list(items[::2]), items[1::2]))

    def do_build_const_key_map(self, count: int) -> None:
        self.push(ast.Dict(self.take(ast.Tuple).elts, self.pop_many(count)))

    def do_list_to_tuple(self, _: object) -> None:
        self.push(ast.Tuple(self.take(ast.List).elts, ast.Load()))

    def add_items(self, items: list[ast.expr]) -> None:
        """Lengthen the list or set on top. Nodes never change, since a block may be run again."""
        display = self.take()
        if not isinstance(display, ast.List | ast.Set):
            raise self.unreadable()
        display = copy.copy(display)
        display.elts = display.elts + items
        self.stack.append(display)

    def add_entries(self, keys: list[ast.expr | None], values: list[ast.expr]) -> None:
        """Lengthen the dict on top."""
        display = self.take(ast.Dict)
        self.push(ast.Dict(display.keys + keys, display.values + values))

    def do_append(self, depth: int) -> None:
        if depth == 1:
            self.add_items([self.pop()])
        else:
            self.emit(ast.Expr(self.at(ast.Yield(self.pop()))))

    def do_map_add(self, depth: int) -> None:
        if depth == 1:
            key, value = self.pop_many(2)
            self.add_entries([key], [value])
        else:
            self.do_build_tuple(2)
            self.do_append(depth)

    def do_extend(self, _: object) -> None:
        items = self.pop()
        in_set = bool(self.stack) and isinstance(self.stack[-1], ast.Set)
        if isinstance(items, ast.Tuple) or (in_set and isinstance(items, ast.Set)):
            self.add_items(items.elts)
        else:
            self.add_items([self.at(ast.Starred(items, ast.Load()))])

    def do_merge(self, _: object) -> None:
        entries = self.pop()
        if isinstance(entries, ast.Dict):
            self.add_entries(entries.keys, entries.values)
        else:
            self.add_entries([None], [entries])

    def do_comprehension(self, argument: tuple[str, Instruction]) -> None:
        self.stack.append(self.scope.inlined(*argument).over(self.pop()))

    # f-strings

    def do_convert(self, conversion: int) -> None:
        self.push(ast.FormattedValue(self.pop(), conversion, None))

    def do_format(self, argument: tuple[int, bool]) -> None:
        conversion, has_specification = argument
        specification = self.joined([self.pop()]) if has_specification else None
        value = self.pop()
        if isinstance(value, ast.FormattedValue):
            conversion, value = value.conversion, value.value
        self.push(ast.JoinedStr([self.at(ast.FormattedValue(value, conversion, specification))]))

    def do_build_string(self, count: int) -> None:
        self.push(self.joined(self.pop_many(count)))

    def joined(self, strings: list[ast.expr]) -> ast.JoinedStr:
        """The f-string of some strings in a row."""
        parts: list[ast.expr] = []
        for string in strings:
            if isinstance(string, ast.JoinedStr):
                parts += string.values
            elif not isinstance(string, ast.Constant):
                parts.append(self.at(ast.FormattedValue(string, -1, None)))
            elif string.value:
                parts.append(string)
        return self.at(ast.JoinedStr(parts))

    # Calls and definitions

    def do_keywords(self, names: tuple[str, ...]) -> None:
        self.keyword_names = names

    def do_pop_keywords(self, _: object) -> None:
        self.keyword_names = tuple(name.value for name in self.take(ast.Tuple).elts)

    def callee(self) -> list[Any]:
        """Pop the two entries under a call's arguments: the callable, and a placeholder or an argument."""
        return [entry for entry in (self.take(), self.take()) if entry is not PLACEHOLDER][::-1]

    def do_call(self, count: int) -> None:
        names, self.keyword_names = self.keyword_names, ()
        values = self.pop_many(len(names))
        arguments = self.pop_many(count - len(names))
        function, *first = self.callee()
        if function is ASSERTION:
            self.stack.append(Failure(self.expression(first[0])))
        elif isinstance(function, Comprehension):
            self.stack.append(function.over(self.expression(first[0])))
        elif first and isinstance(first[0], ast.FunctionDef):
            decorated = copy.copy(first[0])
            decorated.decorator_list = [self.expression(function), *decorated.decorator_list]
            self.stack.append(decorated)
        else:
            keywords = [self.at(ast.keyword(name, value)) for name, value in zip(names, values, strict=True)]
            self.push(
                ast.Call(self.expression(function), [*map(self.expression, first), *arguments], keywords)
            )

    def do_call_function_ex(self, has_keywords: bool) -> None:
        keywords = []
        if has_keywords and self.stack and self.stack[-1] is PLACEHOLDER:
            self.stack.pop()
        elif has_keywords:
            given = self.pop()
            entries = (
                zip(given.keys, given.values, strict=True) if isinstance(given, ast.Dict) else [(None, given)]
            )
            for key, value in entries:
                if isinstance(key, ast.Constant) and isinstance(key.value, str):
                    keywords.append(self.at(ast.keyword(key.value, value)))
                else:
                    mapping = value if key is None else self.at(ast.Dict([key], [value]))
                    keywords.append(self.at(ast.keyword(None, mapping)))
        items = self.pop()
        starred: list[ast.expr] = [self.at(ast.Starred(items, ast.Load()))]
        arguments = items.elts if isinstance(items, ast.Tuple) else starred
        self.push(ast.Call(self.expression(self.callee()[0]), arguments, keywords))

    def do_super(self, explicit: bool) -> None:
        function, *arguments = self.pop_many(3)
        self.push(ast.Call(function, arguments if explicit else [], []))

    def do_set_function_attribute(self, flag: int) -> None:
        function = self.take()
        given = self.take(ast.Dict if flag == 2 else ast.Tuple)
        if flag == 8 and not all(isinstance(cell, ast.Name) for cell in given.elts):
            raise self.unreadable()
        if flag in (1, 2):  # The others are annotations, and the closure that the names imply.
            function = copy.copy(function)
            function.args = parameters = copy.copy(function.args)
            if flag == 1:
                parameters.defaults = given.elts
            else:
                defaults = {key.value: value for key, value in zip(given.keys, given.values, strict=True)}
                parameters.kw_defaults = [defaults.get(parameter.arg) for parameter in parameters.kwonlyargs]
        self.stack.append(function)
