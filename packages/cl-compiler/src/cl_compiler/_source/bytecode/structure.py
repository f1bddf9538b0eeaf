"""Turn the jumps between blocks of statements into `if`, loops, `break` and `continue`.

Every block is written once, and no flag variable is added, so the same paths meet as in the source.
"""

from __future__ import annotations

import ast
import copy
import heapq
from collections.abc import Callable
from dataclasses import dataclass

from cl_compiler._source.bytecode.decoding import Unreadable
from cl_compiler._source.bytecode.graph import Block, postorder
from cl_compiler._source.bytecode.stack import located, negated

_MOST_NESTING = 12
"""Past this depth an arm ends with a jump where it can, so that a long run of early exits stays flat."""


@dataclass(frozen=True)
class _Loop:
    header: Block | None
    after: Block | None


class _Unreachable(Unreadable):
    """No statement leads from here to a block."""

    def __init__(self, target: Block) -> None:
        super().__init__("this control flow", target.span.lineno)
        self.target = target


def statements_of(entry: Block, test_of: Callable[[Block], ast.expr]) -> list[ast.stmt]:
    """The body of a function, or of a comprehension."""
    structure = _Structure(entry, test_of)
    end = next(filter(_is_end, structure.order), None)
    structure.reserve(end)
    return structure.sequence(entry, end, _Loop(None, None), 0)[0]


def _is_end(block: Block) -> bool:
    return block.end == "STOP" and not block.statements


class _Structure:
    def __init__(self, entry: Block, test_of: Callable[[Block], ast.expr]) -> None:
        self.test_of = test_of
        self.order = postorder(entry)[::-1]
        self.rank = {block: rank for rank, block in enumerate(self.order)}
        self.sources: dict[Block, list[Block]] = {block: [] for block in self.order}
        self.latches: dict[Block, list[Block]] = {}
        """For the header of each loop, the blocks that lead back to it."""
        for block in self.order:
            for successor in block.successors:
                back = self.rank[successor] <= self.rank[block]
                (self.latches.setdefault(successor, []) if back else self.sources[successor]).append(block)
        self.joins = self.find_joins()
        self.claimed: dict[Block, None] = {}
        """The blocks that have their place, in the order in which they got it."""

    def find_joins(self) -> dict[Block, list[Block]]:
        """For each block, those where the paths that part there meet again."""
        dominator: dict[Block, Block] = {}
        joins: dict[Block, list[Block]] = {}
        for block in self.order[1:]:
            common, *others = self.sources[block]
            passed: set[Block] = set()
            for other in others:
                while other is not common and other not in passed:
                    if self.rank[other] > self.rank[common]:
                        passed.add(other)
                        other = dominator[other]
                    else:
                        passed.add(common)
                        common = dominator[common]
            dominator[block] = common
            if others:
                joins.setdefault(common, []).append(block)
        return joins

    def jump(self, block: Block | None, loop: _Loop) -> ast.stmt | None:
        """The one statement that leads to a block from anywhere in the loop, if there is one."""
        if block is None:
            return None
        if block is loop.header:
            return located(ast.Continue(), block.span)
        if block is loop.after:
            return located(ast.Break(), block.span)
        return None

    def sequence(
        self, block: Block | None, follow: Block | None, loop: _Loop, depth: int, entered: bool = False
    ) -> tuple[list[ast.stmt], bool]:
        """The statements from a block up to `follow`, and whether they can run into it.

        `entered` says that the block heads the loop being written, so that this is no jump to it.
        """
        written: list[ast.stmt] = []
        while block is not None:
            if not entered:
                if block is follow:
                    return written, True
                if jump := self.jump(block, loop):
                    return [*written, jump], False
                if _is_end(block):
                    return [*written, located(ast.Return(), block.span)], False
                if block in self.claimed:
                    raise _Unreachable(block)
                self.claimed[block] = None
                if block.end == "FOR" or block in self.latches:
                    block = self.write_loop(block, loop, depth, written)
                    continue
            entered = False
            written += block.statements
            if block.end == "BRANCH":
                block = self.write_branch(block, follow, loop, depth, written)
            else:
                block = block.successors[0] if block.successors else None
        return written, False

    def reserve(self, block: Block | None) -> bool:
        """Keep what is written next from taking a block, and say whether it was free."""
        if block is None or block in self.claimed:
            return False
        self.claimed[block] = None
        return True

    def write_branch(
        self, block: Block, follow: Block | None, loop: _Loop, depth: int, written: list[ast.stmt]
    ) -> Block | None:
        """Write an `if`, and give the block that comes after it."""
        joins = [join for join in self.joins.get(block, ()) if join not in self.claimed]
        if not joins:
            return self.write_if(block, follow, loop, depth, written)
        join = joins[-1]
        self.reserve(join)
        mark = len(self.claimed)
        try:
            statements = self.arms_up_to(block, join, joins[:-1], loop, depth)
        except _Unreachable as error:
            if error.target is not join:
                raise
            # The source had a `while` that never repeats, of which only the breaks are left.
            while len(self.claimed) > mark:
                self.claimed.popitem()
            body = self.sequence(block, None, _Loop(None, join), depth + 1, entered=True)[0]
            endless = located(ast.Constant(True), block.span)
            statements = [located(ast.While(endless, body[len(block.statements) :], []), block.span)]
        written += statements
        del self.claimed[join]
        return join

    def arms_up_to(
        self, block: Block, join: Block, earlier: list[Block], loop: _Loop, depth: int
    ) -> list[ast.stmt]:
        if earlier:
            raise _Unreachable(join)
        statements: list[ast.stmt] = []
        rest = self.write_if(block, join, loop, depth, statements)
        return statements + self.sequence(rest, join, loop, depth)[0]

    def write_if(
        self, block: Block, follow: Block | None, loop: _Loop, depth: int, written: list[ast.stmt]
    ) -> Block | None:
        """Write an `if` whose arms end at `follow`. If the first never gets there, the second comes after."""
        test = self.test_of(block)
        first, second = block.successors
        flat = depth > _MOST_NESTING and self.jump(follow, loop) is not None
        end = None if flat else follow

        def precedence(arm: Block) -> tuple[int, tuple[int, ...]]:
            return 2 if arm is end else 0 if self.jump(arm, loop) else 1, arm.span

        if precedence(second) < precedence(first):
            test, first, second = negated(test), second, first
        body, arrives = self.sequence(first, end, loop, depth + 1)
        match body:
            case [ast.Assert(test=ast.Constant(value=False), msg=message) as failure]:
                written.append(ast.copy_location(ast.Assert(negated(test), message), failure))
                return second
        orelse = self.sequence(second, end, loop, depth + 1)[0] if arrives else []
        written.append(
            ast.copy_location(ast.If(test, body or [ast.copy_location(ast.Pass(), test)], orelse), test)
        )
        return end if arrives else second

    def write_loop(self, header: Block, outer: _Loop, depth: int, written: list[ast.stmt]) -> Block | None:
        """Write a loop, and give the block that comes after it."""
        statement: ast.For | ast.While
        done: Block | None
        after: Block | None
        if header.loop is not None:
            statement, start, done = copy.copy(header.loop), header.successors[0], header.successors[1]
            after = self.after_for(header) or done
        else:
            start, done, after = self.shape_of_while(header, outer)
            test = self.test_of(header) if done else located(ast.Constant(True), header.span)
            statement = ast.While(negated(test) if done is header.successors[0] else test, [], [])
            located(statement, header.span)
        reserved = self.reserve(after)
        body = self.sequence(start, header, _Loop(header, after), depth + 1, entered=done is None)[0]
        statement.body = body or [located(ast.Pass(), header.span)]
        statement.orelse = self.sequence(done, after, outer, depth + 1)[0]
        written.append(statement)
        if reserved and after is not None:
            del self.claimed[after]
        return after

    def after_for(self, header: Block) -> Block | None:
        """Where the breaks of a `for` lead: its body is all that runs with its iterator on the stack."""
        seen = {header}
        waiting = [header.successors[0]]
        while waiting:
            block = waiting.pop()
            if block not in seen:
                if header not in block.inside:
                    return block
                seen.add(block)
                waiting += block.successors
        return None

    def shape_of_while(self, header: Block, outer: _Loop) -> tuple[Block, Block | None, Block | None]:
        """The start of the body, where a false test leads (None for `while True`), and where breaks lead."""
        repeating = {header}
        waiting = list(self.latches[header])
        while waiting:
            block = waiting.pop()
            if block not in repeating:
                repeating.add(block)
                waiting += self.sources[block] + self.latches.get(block, [])
        leaving = [successor for successor in header.successors if successor not in repeating]
        if header.end == "BRANCH" and not header.statements and leaving:
            (done,) = leaving
            jumps = self.jump(done, outer) is not None
            if jumps or done in self.claimed or done.span.lineno >= max(b.span.lineno for b in repeating):
                exits = self.exits(repeating, header, 0 if jumps else done.span.lineno)
                if len(exits) < 2:
                    start = header.successors[header.successors[0] is done]
                    return start, done, exits[0] if exits else done
        exits = self.exits(repeating, None, 0)
        if len(exits) > 1:
            raise _Unreachable(max(exits, key=self.rank.__getitem__))
        return header, None, exits[0] if exits else None

    def exits(self, repeating: set[Block], tested: Block | None, end_line: int) -> list[Block]:
        """Where a `while` is left, other than by the test of `tested`.

        Statements that run into a break or return belong to the body, though they do not repeat. They are
        taken in, in the order of the source, until one way out is left and it is not above `end_line`.
        """
        arrivals: dict[Block, int] = {}
        ready: list[tuple[int, int]] = []
        body = set(repeating)

        def leave(block: Block) -> None:
            for successor in block.successors:
                if successor not in body:
                    arrivals[successor] = arrivals.get(successor, 0) + 1
                    if successor not in self.claimed and arrivals[successor] == len(self.sources[successor]):
                        heapq.heappush(ready, (successor.span.lineno, self.rank[successor]))

        for block in repeating - {tested}:
            leave(block)
        while ready and (len(arrivals) > 1 or ready[0][0] < end_line):
            block = self.order[heapq.heappop(ready)[1]]
            del arrivals[block]
            body.add(block)
            leave(block)
        return list(arrivals)
