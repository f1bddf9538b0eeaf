"""Private names in methods: `self.__x` in the class `C` is `self._C__x`."""

from __future__ import annotations

import ast
import copy
import re
from types import CodeType
from typing import TypeVar

_Node = TypeVar("_Node", bound=ast.AST)
_FIELDS: dict[type, str] = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.FunctionDef: "name"}


def _private(node: ast.AST) -> list[tuple[ast.AST, str]]:
    named = [(each, _FIELDS[type(each)]) for each in ast.walk(node) if type(each) in _FIELDS]
    return [(each, field) for each, field in named if re.fullmatch(r"__.*(?<!__)", getattr(each, field))]


def mangled(node: _Node, code: CodeType) -> _Node:
    """A function's syntax with the names that its code has."""
    *classes, _ = re.sub(r"[^.]+\.<locals>\.", "", code.co_qualname).split(".")
    if not classes or not (owner := classes[-1].lstrip("_")) or not _private(node):
        return node
    node = copy.deepcopy(node)
    for each, field in _private(node):
        setattr(each, field, f"_{owner}{getattr(each, field)}")
    return node
