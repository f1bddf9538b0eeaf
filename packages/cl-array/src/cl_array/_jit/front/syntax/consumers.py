"""`sum`, `min`, `max`, `any`, `all` and the array of a comprehension, as functions with a loop."""

from __future__ import annotations

import ast
from typing import Any

_SUM = """
def consume(ITEMS, START):
    for _ in ITEMS:
        START = START + ELEMENT
    return START
"""
_EXTREME = """
def consume(ITEMS, START):
    EMPTY = True
    for _ in ITEMS:
        NEXT = ELEMENT
        if EMPTY or NEXT {} BEST:
            BEST = NEXT
        EMPTY = False
    if EMPTY:
        raise ValueError("the iterable is empty")
    return BEST
"""
_SEARCH = """
def consume(ITEMS, START):
    FOUND = False
    for _ in ITEMS:
        if not FOUND and {0} ELEMENT:
            FOUND = True
    return {0} FOUND
"""
_FILL = """
def consume(ITEMS, START):
    for PLACE, _ in ITEMS:
        START[PLACE] = ELEMENT
"""
_PROBE = """
def consume(ITEMS):
    _ = ITEMS
    return ELEMENT
"""
_TEMPLATES: dict[Any, str] = {
    sum: _SUM,
    min: _EXTREME.format("<"),
    max: _EXTREME.format(">"),
    any: _SEARCH.format(""),
    all: _SEARCH.format("not"),
}
_Comprehension = ast.GeneratorExp | ast.ListComp


class _Filler(ast.NodeTransformer):
    """Puts a comprehension's parts into a template, whose variables get names that no user's can have."""

    def __init__(self, node: _Comprehension) -> None:
        self._node = node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(f"<{node.arg}>")

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id == "ELEMENT":
            return self._node.elt
        if node.id == "_":
            return self._node.generators[0].target
        return ast.Name(f"<{node.id}>", node.ctx) if node.id.isupper() else node

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        body, clauses = node.body, self._node.generators
        for clause in reversed(clauses):
            for test in reversed(clause.ifs):
                body = [ast.If(test, body, [])]
            target, items = (node.target, node.iter) if clause is clauses[0] else (clause.target, clause.iter)
            body = [ast.For(target, items, body, [])]
        return body[0]


def as_function(consumer: Any, node: _Comprehension, count: int) -> ast.FunctionDef | None:
    """The function of the first iterable and a start that does what a call with `count` arguments does."""
    if not any(consumer is each for each in _TEMPLATES) or count > 1 + (consumer is sum):
        return None
    is_eager = isinstance(node, ast.ListComp) and consumer in (any, all)  # It does not stop at a match.
    return None if is_eager or _has_scope(node) else _filled(_TEMPLATES[consumer], node)


def as_array_functions(node: ast.ListComp) -> tuple[ast.FunctionDef, ast.FunctionDef] | None:
    """For a plain comprehension: the function of one item, and the one that fills an array from all."""
    if len(node.generators) > 1 or node.generators[0].ifs or _has_scope(node):
        return None
    return _filled(_PROBE, node), _filled(_FILL, node)


def _has_scope(node: _Comprehension) -> bool:
    return any(isinstance(each, ast.NamedExpr | ast.Lambda) for each in ast.walk(node))


def _filled(text: str, node: _Comprehension) -> ast.FunctionDef:
    made: dict[str, ast.FunctionDef] = vars(node).setdefault("functions", {})
    if text not in made:
        template: Any = ast.parse(text).body[0]
        for each in ast.walk(template):
            ast.copy_location(each, node)
        template.name = "<genexpr>"
        made[text] = ast.fix_missing_locations(_Filler(node).visit(template))
    return made[text]
