"""Fold the branches that lie inside an expression into the block where it starts."""

from __future__ import annotations

import ast

from cl_compiler._source.bytecode.decoding import Instruction
from cl_compiler._source.bytecode.graph import Block, postorder
from cl_compiler._source.bytecode.machine import value_of
from cl_compiler._source.bytecode.stack import Scope, negated


def fold_expressions(entry: Block, scope: Scope) -> None:
    """Fold `and`, `or` and conditional expressions, until only the branches of statements are left."""
    _Folder(scope, values=True).run(entry)


def fold_tests(entry: Block, scope: Scope) -> None:
    """Fold tests once more, after the blocks have run: only now are the cases of a `match` plain tests."""
    _Folder(scope, values=False).run(entry)


def _may_be_own_statement(before: Block, test: ast.expr) -> bool:
    """Whether a test binds a name on a later line. Merged with the one before, the name might be unbound."""
    last = before.code[-1].span if before.code else before.span
    return test.lineno > last.end_lineno and any(isinstance(part, ast.NamedExpr) for part in ast.walk(test))


class _Folder:
    def __init__(self, scope: Scope, values: bool) -> None:
        self.scope = scope
        self.rules = {"BRANCH": [self.short_circuit, self.conditional]}
        if values:
            self.rules["BRANCH"] += [self.idle_test, self.threaded_operand]
            self.rules |= {"GOTO": [self.sequence], "KEEP": [self.operand]}

    def run(self, entry: Block) -> None:
        changed = True
        while changed:
            changed = False
            for block in postorder(entry):
                while any(rule(block) for rule in self.rules.get(block.end, ())):
                    changed = True

    def value(self, block: Block) -> ast.expr | None:
        """The one value that a block computes, if it does nothing else and has one way in."""
        if block.entries != 1 or block.statements or block.end in ("FOR", "STOP"):
            return None
        value = value_of(block.code, self.scope)
        if value is not None:
            block.code = [Instruction("PUSH", value, block.span)]
        return value

    @staticmethod
    def absorb(block: Block, parts: list[Block], end: str, successors: list[Block]) -> bool:
        block.leave(end, successors)
        for part in parts:
            part.leave("STOP", [])
        return True

    @staticmethod
    def append(block: Block, name: str, argument: object = None) -> None:
        block.code.append(Instruction(name, argument, block.code[-1].span if block.code else block.span))

    def sequence(self, block: Block) -> bool:
        (after,) = block.successors
        if after.entries != 1 or after.end == "FOR" or (after.code and after.code[0].name == "END"):
            return False
        block.code += after.code
        block.keeps = after.keeps
        return self.absorb(block, [after], after.end, after.successors)

    def idle_test(self, block: Block) -> bool:
        """A test that decides nothing, as in `if x: pass` or `x and False`."""
        if block.successors[0] is not block.successors[1]:
            return False
        self.append(block, "IDLE_TEST")
        return self.absorb(block, [], "GOTO", block.successors[:1])

    def short_circuit(self, block: Block) -> bool:
        """Two tests with an outcome in common."""
        for side, second in enumerate(block.successors):
            shared = block.successors[1 - side]
            if second.end == "BRANCH" and shared in second.successors and (test := self.value(second)):
                if self.scope.cautious and _may_be_own_statement(block, test):
                    continue
                either = second.successors[0] is shared
                if either == (side == 0):
                    self.append(block, "NEGATE")
                self.append(block, "BOOLEAN", (either, test))
                return self.absorb(block, [second], "BRANCH", second.successors)
        return False

    def conditional(self, block: Block) -> bool:
        """`x if c else y`, as a value or as a test."""
        first, second = block.successors
        if first.end != second.end or first.end == "KEEP" or set(first.successors) != set(second.successors):
            return False
        if (body := self.value(first)) is None or (orelse := self.value(second)) is None:
            return False
        successors = first.successors
        if first.end == "BRANCH":
            if successors != second.successors:
                orelse = negated(orelse)
            # Join only their truth values, since the values themselves may have no common type.
            body, orelse = (ast.copy_location(ast.UnaryOp(ast.Not(), arm), arm) for arm in (body, orelse))
            successors = successors[::-1]
        self.append(block, "CHOOSE", (body, orelse))
        return self.absorb(block, [first, second], first.end, successors)

    def operand(self, block: Block) -> bool:
        """`x and y` or `x or y`, as a value."""
        right, end = block.successors
        if right.end != "GOTO":
            return False
        (after,) = right.successors
        # In `((x or y) if c else z) or w`, Python 3.11 takes a true x straight past the second `or`.
        passed = (
            after.end == "KEEP"
            and not after.code
            and (after.keeps, after.successors[1]) == (block.keeps, end)
        )
        if not (after is end or passed) or (value := self.value(right)) is None:
            return False
        self.append(block, "BOOLEAN", (block.keeps, value))
        return self.absorb(block, [right], "GOTO", [after])

    def threaded_operand(self, block: Block) -> bool:
        """In `(x and y) or z`, Python 3.11 and 3.14 take a false x straight to z."""
        for side, right in enumerate(block.successors):
            outer = right.successors[0] if right.end == "GOTO" else right
            if outer.end != "KEEP" or (outer is not right and outer.code):
                continue
            if outer.successors[0] is block.successors[1 - side] and (value := self.value(right)):
                if outer.keeps != (side == 0):
                    self.append(block, "UNARY", "not")
                self.append(block, "BOOLEAN", (not outer.keeps, value))
                block.keeps = outer.keeps
                return self.absorb(block, [right], right.end, right.successors)
        return False
