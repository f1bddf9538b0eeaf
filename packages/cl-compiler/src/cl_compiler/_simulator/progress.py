"""How far a work-item has come, in the order in which a device takes a whole group through the kernel.

That is the order of evaluation, iteration by iteration. A branch's side that ends in a jump comes first.
"""

from __future__ import annotations

import ast
import itertools
import weakref
from collections.abc import Collection, Iterable
from types import CodeType, FrameType, FunctionType
from typing import Any, TypeAlias

from cl_compiler import _source
from cl_compiler._ir.types import Position
from cl_compiler._simulator import counting, frames
from cl_compiler._source.matching import family

Place: TypeAlias = tuple[tuple[int, bool, int], ...]
"""The loops and branches that an item is in and the calls that it is making, outermost first.

Each entry is a rank in its function, whether that is a branch, and the side or the iteration.
"""

_Spot: TypeAlias = tuple[tuple[int, bool, int | str], ...]
"""One frame's part of a place, with the names of counter variables in place of iteration numbers."""

_JUMPS = (ast.Return, ast.Break, ast.Continue, ast.Raise)
_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp)


def are_opposite(first: Place, second: Place) -> bool:
    """Whether two places lie on the two sides of one run of a branch."""
    for one, other in zip(first, second, strict=False):
        if one != other:
            return one[1] and one[:2] == other[:2]
    return False


class _Outline:
    """The `_Spot` of each expression and statement of one function, by its span in the source."""

    def __init__(self, source: _source.Definition, code: CodeType) -> None:
        self._ranks = itertools.count()
        self._spots: dict[object, _Spot] = {}
        self._visit(source.node, ())
        has_loops = any(map(counting.may_repeat, ast.walk(source.node)))
        self.counting = counting.with_counters(source, code) if has_loops else None

    def spot(self, code: CodeType, offset: int) -> _Spot:
        """The spot of an instruction. CPython moves the start of some spans, and may leave columns out."""
        line, end_line, column, end_column = next(itertools.islice(code.co_positions(), offset // 2, None))
        keys = (line, end_line, column, end_column), (end_line, end_column), line
        return next((self._spots[key] for key in keys if key in self._spots), ())

    def _open(self, around: _Spot, loop: counting.Loop) -> _Spot:
        return (*around, (next(self._ranks), False, counting.counter(loop)))

    def _block(self, body: list[ast.stmt], around: _Spot) -> None:
        for place, statement in enumerate(body):
            if not isinstance(statement, ast.If):
                self._visit(statement, around)
                continue
            self._visit(statement.test, around)
            first, second = sorted((statement.body, statement.orelse), key=_leaves, reverse=True)
            rank = next(self._ranks)
            self._block(first, (*around, (rank, True, 0)))
            if _leaves(first):
                self._block(second + body[place + 1 :], (*around, (rank, True, 1)))
                return
            self._block(second, (*around, (rank, True, 1)))

    def _sides(self, sides: Iterable[list[Any]], around: _Spot) -> None:
        rank = next(self._ranks)
        for number, side in enumerate(sides):
            self._block(side, (*around, (rank, True, number)))

    def _visit(self, node: Any, around: _Spot) -> None:
        if isinstance(node, ast.For | ast.While):
            # The loop's test counts as the end of each iteration, and of an otherwise empty iteration 0.
            inside = self._open(around, node)
            self._block(node.body, inside)
            self._visit(node.iter if isinstance(node, ast.For) else node.test, inside)
            self._note(node, inside)
            self._block(node.orelse, around)
            return
        if isinstance(node, _COMPREHENSIONS):
            inside = around
            for loop in node.generators:
                self._visit(loop.iter, inside)
                inside = self._open(inside, loop)
                self._block(loop.ifs, inside)  # type: ignore[arg-type]
            self._visit(node.elt, inside)
        elif isinstance(node, ast.IfExp):
            self._visit(node.test, around)
            self._sides(([node.body], [node.orelse]), around)
        elif isinstance(node, ast.Match):
            self._visit(node.subject, around)
            self._sides(([*filter(None, [case.guard]), *case.body] for case in node.cases), around)
        elif isinstance(node, ast.FunctionDef):
            self._block(node.body, ())
        else:
            children = (
                [node.value, *node.targets] if isinstance(node, ast.Assign) else ast.iter_child_nodes(node)
            )
            for child in children:
                self._visit(child, around)
        if isinstance(node, ast.expr | ast.stmt):
            self._note(node, around)

    def _note(self, node: ast.expr | ast.stmt, around: _Spot) -> None:
        spot = (*around, (next(self._ranks), False, 0))
        span = node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
        for key in (span, (node.end_lineno, node.end_col_offset), node.lineno):
            self._spots.setdefault(key, spot)


def _leaves(body: list[ast.stmt]) -> bool:
    last = body[-1] if body else None
    return (
        _leaves(last.body) and _leaves(last.orelse) if isinstance(last, ast.If) else isinstance(last, _JUMPS)
    )


_outlines: weakref.WeakKeyDictionary[_source.Definition, _Outline] = weakref.WeakKeyDictionary()


class Progress:
    """Finds the places of the items of one launch."""

    def __init__(self, functions: Iterable[FunctionType], meetings: Collection[Position | None]) -> None:
        """`meetings` are the positions of the kernel's barriers. Other functions need no outline."""
        self.codes: dict[FunctionType, CodeType] = {}
        """The code that functions with loops must run in place of their own."""
        self._outlines: dict[int, _Outline] = {}
        self._spots: dict[tuple[int, int], _Spot] = {}
        lines: set[tuple[str, int]] = set()
        for position in meetings:
            while position is not None:
                lines.add((position.file, position.line))
                position = position.caller
        for function in functions:
            code = function.__code__
            if not any(
                (code.co_filename, line) in lines for each in family(code) for *_, line in each.co_lines()
            ):
                continue
            source = _source.definition(function)
            if source not in _outlines:
                _outlines[source] = _Outline(source, code)
            outline = _outlines[source]
            if outline.counting:
                code = self.codes[function] = outline.counting
            self._outlines |= dict.fromkeys(map(id, family(code)), outline)

    def of(self, frame: FrameType, root: FrameType | None) -> Place:
        """The place of an item whose innermost frame this is."""
        place: list[tuple[int, bool, int]] = []
        for each in frames.callers(frame, root):
            key = id(each.f_code), each.f_lasti
            if key not in self._spots:
                outline = self._outlines.get(key[0])
                counter = "iteration" if each.f_code is counting.NUMBERED else 0
                self._spots[key] = (
                    outline.spot(each.f_code, key[1]) if outline else ((key[1], False, counter),)
                )
            for rank, is_branch, number in self._spots[key]:
                place.append(
                    (rank, is_branch, each.f_locals.get(number, 0) if isinstance(number, str) else number)
                )
        return tuple(place)
