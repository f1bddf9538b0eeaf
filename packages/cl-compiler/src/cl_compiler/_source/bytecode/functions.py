"""Take a function, and the functions and comprehensions in it, through the stages."""

from __future__ import annotations

import ast
import dis
import inspect
import itertools
import sys
from types import CodeType
from typing import Any

from cl_compiler._source import matching
from cl_compiler._source.bytecode import expressions, graph, structure
from cl_compiler._source.bytecode.decoding import ITERATOR_ENTRIES, Instruction, Span, Unreadable, span_of
from cl_compiler._source.bytecode.graph import Block
from cl_compiler._source.bytecode.machine import Machine, value_of
from cl_compiler._source.bytecode.stack import Comprehension, Slot, located, negated

_COMPREHENSIONS: dict[str, Any] = {
    "<listcomp>": ast.ListComp,
    "<setcomp>": ast.SetComp,
    "<dictcomp>": ast.DictComp,
    "<genexpr>": ast.GeneratorExp,
}


def rebuild(code: CodeType) -> ast.FunctionDef | ast.Lambda:
    """The definition of a def or a lambda."""
    try:
        return _Rebuilder(code, cautious=True).function(code)
    except Unreadable:
        return _Rebuilder(code, cautious=False).function(code)


class _Rebuilder:
    """Rebuilds one outermost function. If `cautious`, it does not merge tests that may be two statements."""

    def __init__(self, code: CodeType, cautious: bool) -> None:
        self.cautious = cautious
        taken = {
            name
            for member in matching.family(code)
            for name in (*member.co_names, *member.co_varnames, *member.co_cellvars, *member.co_freevars)
        }
        self._names = (name for number in itertools.count(1) if (name := f"_t{number}") not in taken)
        self._rebuilt: dict[int | Instruction, Any] = {}

    def fresh_name(self) -> str:
        """A name that nothing else has."""
        return next(self._names)

    def function(self, code: CodeType) -> ast.FunctionDef | ast.Lambda:
        """The definition of a def or a lambda, without defaults."""
        span = Span(code.co_firstlineno, 0, code.co_firstlineno, 0)
        if code.co_flags & matching.ASYNC_FLAGS:
            raise Unreadable("use an async function", span.lineno, "Define it with a plain def.")
        body = self._statements(graph.instructions_of(code), [])
        parameters = _parameters(code, span)
        if code.co_name == "<lambda>":
            match body:
                case [ast.Return(value=ast.expr() as value)]:
                    return located(ast.Lambda(parameters, value), span)
            raise Unreadable("this lambda", span.lineno)
        body = _declarations(code) + body
        node = ast.FunctionDef(code.co_name, parameters, body or [located(ast.Pass(), span)], [])
        if sys.version_info >= (3, 12):
            node.type_params = []
        return located(node, span)

    def nested(self, code: CodeType) -> Any:
        """The syntax of a nested code object, without defaults."""
        if id(code) not in self._rebuilt:
            if code.co_name in _COMPREHENSIONS:
                loop = graph.instructions_of(code)
                while loop is not None and loop.name != "FOR":
                    loop = loop.next
                if loop is None:
                    raise Unreadable("this comprehension", code.co_firstlineno)
                loop.other = None
                self._rebuilt[id(code)] = self._comprehension(code.co_name, loop)
            else:
                self._rebuilt[id(code)] = self.function(code)
        return self._rebuilt[id(code)]

    def inlined(self, kind: str, loop: Instruction) -> Any:
        """The syntax of a comprehension whose first loop is `loop`."""
        if loop not in self._rebuilt:
            self._rebuilt[loop] = self._comprehension(kind, loop)
        return self._rebuilt[loop]

    def _comprehension(self, kind: str, loop: Instruction) -> Comprehension:
        """Read the loops as statements, which yield each element, and fold those into clauses."""
        body = self._statements(loop, [located(ast.Constant(None), loop.span)])
        clauses: list[ast.comprehension] = []
        while True:
            match body:
                case [ast.For(target=target, iter=iterable, body=body, orelse=[])]:
                    clauses.append(ast.comprehension(target, iterable, [], 0))
                case [ast.Assign(targets=[target], value=value), *body]:  # `for y in [x]`
                    single = ast.copy_location(ast.Tuple([value], ast.Load()), value)
                    clauses.append(ast.comprehension(target, single, [], 0))
                case [ast.If(test=test, body=[ast.Continue()], orelse=[]), *body]:
                    clauses[-1].ifs.append(negated(test))
                case [ast.If(test=test, body=[ast.Pass()], orelse=[]), *body]:
                    clauses[-1].ifs.append(located(ast.BoolOp(ast.Or(), [test, _true(loop.span)]), loop.span))
                case [ast.If(test=test, body=body, orelse=[])]:
                    clauses[-1].ifs.append(test)
                case [ast.Expr(value=ast.Yield(value=element))]:
                    parts = (
                        element.elts if kind == "<dictcomp>" and isinstance(element, ast.Tuple) else [element]
                    )
                    break
                case [] | [ast.Pass()]:  # A condition is always false, so CPython dropped the element.
                    clauses[-1].ifs.append(negated(_true(loop.span)))
                    parts = [_true(loop.span)] * (2 if kind == "<dictcomp>" else 1)
                    break
                case _:
                    raise Unreadable("this comprehension", loop.span.lineno)
        return Comprehension(located(_COMPREHENSIONS[kind](*parts, clauses), loop.span))

    def _statements(self, first: Instruction, stack: list[Any]) -> list[ast.stmt]:
        entry = graph.blocks_of(first)
        expressions.fold_expressions(entry, self)
        self._run(entry, stack)
        _bypass_empty_blocks(entry)
        expressions.fold_tests(entry, self)
        return structure.statements_of(entry, self._test_of)

    def _test_of(self, block: Block) -> ast.expr:
        test = value_of(block.code, self)
        assert test is not None
        return test

    def _run(self, entry: Block, stack: list[Any]) -> None:
        """Replace each block's instructions by statements, and by one that pushes its test."""
        stacks = {entry: stack}
        waiting = [entry]
        while waiting:
            block = waiting.pop()
            for successor, leaving in self._run_block(block, list(stacks[block])):
                if successor not in stacks:
                    stacks[successor] = leaving
                    waiting.append(successor)
                elif stacks[successor] != leaving:
                    raise Unreadable("this expression", successor.span.lineno)

    def _run_block(self, block: Block, stack: list[Any]) -> list[tuple[Block, list[Any]]]:
        """Run a block, and give each successor with its stack. A FOR block stands for its own iterator."""
        block.inside = tuple(entry for entry in stack if isinstance(entry, Block))
        machine = Machine(self, stack, block.span)
        code, block.code, block.statements = block.code, [], machine.statements
        for index, instruction in enumerate(code):
            breaks = instruction.name == "POP" and all(isinstance(entry, Block) for entry in stack)
            machine.step(instruction)
            if (
                breaks and len(stack) % ITERATOR_ENTRIES == 0 and not _returns_from(code, index)
            ):  # What follows lies outside the loop.
                span = code[min(index + 1, len(code) - 1)].span
                rest = Block(span, code[index + 1 :], keeps=block.keeps)
                rest.leave(block.end, block.successors)
                block.leave("GOTO", [rest])
                break
        if block.end == "STOP":
            return []
        first, last = block.successors[0], block.successors[-1]
        if block.end == "FOR":
            item = Slot(lambda target: setattr(block.loop, "target", target))
            return [(first, [*stack, item]), (last, stack[:-ITERATOR_ENTRIES])]
        if block.end == "GOTO":
            if first.end == "FOR" and first.loop is None:
                iterable = machine.pop()
                first.loop = located(ast.For(iterable, iterable, [], []), first.span)
                block.code = [
                    Instruction("PUSH", iterable, block.span)
                ]  # The edge into a loop is not a back edge.
                stack += [first] * ITERATOR_ENTRIES
            machine.settle()
            return [(first, stack)]
        if block.end == "KEEP":
            machine.do_copy(1)
        block.code = [Instruction("PUSH", machine.pop(), block.span)]
        machine.settle()
        if block.end == "BRANCH":
            return [(first, stack), (last, stack)]
        block.leave("BRANCH", [last, first] if block.keeps else [first, last])
        return [(first, stack[:-1]), (last, stack)]


def _returns_from(code: list[Instruction], index: int) -> bool:
    """Whether the iterator that is dropped here is dropped by `return` of a constant, not by `break`."""
    return code[-1].name == "RETURN" and code[-1].span.lineno <= code[index].span.end_lineno


def _true(span: Span) -> ast.expr:
    return located(ast.Constant(True), span)


def _bypass_empty_blocks(entry: Block) -> None:
    """Skip the blocks that only rearranged the stack, and recount each block's incoming edges."""
    for block in graph.postorder(entry):
        for index, successor in enumerate(block.successors):
            seen = set()
            while successor.end == "GOTO" and not (
                successor.statements or successor.code or successor in seen
            ):
                seen.add(successor)
                successor = successor.successors[0]
            block.successors[index] = successor
    blocks = graph.postorder(entry)
    for block in blocks:
        block.entries = int(block is entry)
    for block in blocks:
        for successor in block.successors:
            successor.entries += 1


def _parameters(code: CodeType, span: Span) -> ast.arguments:
    names = (located(ast.arg(name), span) for name in code.co_varnames)
    positional_only = list(itertools.islice(names, code.co_posonlyargcount))
    positional = list(itertools.islice(names, code.co_argcount - code.co_posonlyargcount))
    keyword_only = list(itertools.islice(names, code.co_kwonlyargcount))
    rest = next(names) if code.co_flags & inspect.CO_VARARGS else None
    keywords = next(names) if code.co_flags & inspect.CO_VARKEYWORDS else None
    return ast.arguments(
        positional_only, positional, rest, keyword_only, [None] * len(keyword_only), keywords, []
    )


def _declarations(code: CodeType) -> list[ast.stmt]:
    """The `global` and `nonlocal` statements that the function's stores need, each at its first store."""
    declared: dict[str, ast.stmt] = {}
    scopes = [code]
    for scope in scopes:
        scopes += [c for c in scope.co_consts if isinstance(c, CodeType) and c.co_name in _COMPREHENSIONS]
        for instruction in dis.get_instructions(scope):
            name = instruction.argval
            is_global = instruction.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")
            is_cell = instruction.opname in ("STORE_DEREF", "DELETE_DEREF") and name not in scope.co_cellvars
            if is_global or (is_cell and name in code.co_freevars):
                span = span_of(instruction, Span(code.co_firstlineno, 0, code.co_firstlineno, 0))
                declared.setdefault(
                    name, located(ast.Global([name]) if is_global else ast.Nonlocal([name]), span)
                )
    return list(declared.values())
