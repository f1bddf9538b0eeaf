"""Rewrite `return`, and the `else` of a loop, as assignments to flags. The IR has no such jumps."""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import Any, cast

from cl_array._jit.front.syntax.liveness import assigned

RESULT, RETURNED, LEFT = "<result>", "<returned>", "<left>"
_LOOPS = (ast.For, ast.While)
_numbers = itertools.count()


def _beside(model: ast.stmt, node: Any) -> Any:
    """Give a new statement the place of another."""
    for each in ast.walk(node):
        if not hasattr(each, "lineno"):
            ast.copy_location(each, model)
    node.place = getattr(model, "place", None)
    return node


def _changed(node: ast.stmt, **fields: Any) -> Any:
    made = copy.copy(node)
    vars(made).update(fields)
    return made


def _set(model: ast.stmt, name: str, value: ast.expr | bool) -> Any:
    given = ast.Constant(value) if isinstance(value, bool) else value
    return _beside(model, ast.Assign([ast.Name(name, ast.Store())], given))


def _on_flag(model: ast.stmt, name: str, then: list[ast.stmt], otherwise: list[ast.stmt]) -> list[ast.stmt]:
    branch = _beside(model, ast.If(ast.Name(name, ast.Load()), [], []))
    return [_changed(branch, body=then, orelse=otherwise)] if then or otherwise else []


def contains(body: Iterable[ast.stmt], *kinds: type) -> bool:
    """Whether statements hold such a jump. A `break` or `continue` of an inner loop does not count."""
    for node in body:
        if isinstance(node, kinds):
            return True
        if isinstance(node, ast.If | ast.With | ast.For | ast.While):
            inner = [kind for kind in kinds if kind is ast.Return or not isinstance(node, _LOOPS)]
            if contains(node.body, *inner) or contains(getattr(node, "orelse", ()), *kinds):
                return True
    return False


def _flag_breaks(body: Sequence[ast.stmt], flag: str) -> list[ast.stmt]:
    made: list[ast.stmt] = []
    for node in body:
        if isinstance(node, ast.Break):
            made.append(_set(node, flag, True))
        elif isinstance(node, ast.If | ast.With):
            names = ("body", "orelse") if isinstance(node, ast.If) else ("body",)
            node = _changed(node, **{name: _flag_breaks(getattr(node, name), flag) for name in names})
        made.append(node)
    return made


def _without_else(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    made: list[ast.stmt] = []
    for node in body:
        if isinstance(node, ast.If | ast.With | ast.For | ast.While):
            names = ("body",) if isinstance(node, ast.With) else ("body", "orelse")
            node = _changed(node, **{name: _without_else(getattr(node, name)) for name in names})
        if isinstance(node, _LOOPS) and node.orelse:
            flag = f"<broke {next(_numbers)}>"
            loop = _changed(node, body=_flag_breaks(node.body, flag), orelse=[])
            made += [_set(node, flag, False), loop, *_on_flag(node, flag, [], node.orelse)]
        else:
            made.append(node)
    return made


def in_rounds(node: ast.While, rounds: object) -> list[ast.stmt]:
    """Some iterations of a loop with no `else`, one for each of `rounds`. They set `LEFT` if it has ended."""
    leave = _beside(node, ast.If(node.test, [ast.Pass()], [ast.Break()]))
    target, items = ast.Name("<round>", ast.Store()), ast.Constant(cast(Any, rounds))
    loop = _changed(
        _beside(node, ast.For(target, items, [], [])), body=_flag_breaks([leave, *node.body], LEFT)
    )
    return [_set(node, LEFT, False), loop]


def _is_part_of_fixed(value: ast.expr | None, changed: Collection[str]) -> bool:
    """Whether an expression gives a part of an array that a loop does not rebind, and calls nothing."""
    inner = list(ast.walk(value)) if value else []
    owners = [each.value for each in inner if isinstance(each, ast.Subscript)]
    is_part = any(isinstance(each, ast.Name) and each.id not in changed for each in owners)
    return is_part and not any(isinstance(each, ast.Call | ast.NamedExpr) for each in inner)


def _returns_after(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Move a loop's `return a[k]` behind it. A kernel can hand `k` on, but not a view."""
    made: list[ast.stmt] = []
    for node in body:
        if not isinstance(node, _LOOPS) or node.orelse or not contains(node.body, ast.Return):
            made.append(node)
            continue
        moved: dict[str, ast.Return] = {}
        loop = _changed(node, body=_breaking(node.body, assigned([node]), moved))
        made += [*(_set(node, flag, False) for flag in moved), loop]
        made += [
            _beside(node, ast.If(ast.Name(flag, ast.Load()), [each], [])) for flag, each in moved.items()
        ]
    return made


def _breaking(
    body: Sequence[ast.stmt], changed: Collection[str], moved: dict[str, ast.Return]
) -> list[ast.stmt]:
    made: list[ast.stmt] = []
    for node in body:
        if isinstance(node, ast.Return) and _is_part_of_fixed(node.value, changed):
            moved[flag := f"<returns {next(_numbers)}>"] = node
            made += [_set(node, flag, True), _beside(node, ast.Break())]
        elif isinstance(node, ast.If):
            sides = {name: _breaking(getattr(node, name), changed, moved) for name in ("body", "orelse")}
            made.append(_changed(node, **sides))
        else:
            made.append(node)
    return made


def _always_returns(body: Sequence[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Return | ast.Raise)
        or (isinstance(node, ast.If) and _always_returns(node.body) and _always_returns(node.orelse))
        for node in body
    )


def _without_returns(body: Sequence[ast.stmt], in_loop: bool) -> list[ast.stmt]:
    made: list[ast.stmt] = []
    for place, node in enumerate(body):
        rest = list(body[place + 1 :])
        leave = [_beside(node, ast.Break())] if in_loop else []
        if isinstance(node, ast.Return):
            return [
                *made,
                _set(node, RESULT, node.value or ast.Constant(None)),
                _set(node, RETURNED, True),
                *leave,
            ]
        if not isinstance(node, ast.If | ast.With | ast.For | ast.While) or not contains([node], ast.Return):
            made.append(node)
            continue
        if isinstance(node, ast.If):
            then, otherwise = node.body, node.orelse
            if not in_loop and _always_returns(then):
                otherwise, rest = otherwise + rest, []
            elif not in_loop and _always_returns(otherwise):
                then, rest = then + rest, []
            then, otherwise = _without_returns(then, in_loop), _without_returns(otherwise, in_loop)
            made.append(_changed(node, body=then, orelse=otherwise))
        else:
            made.append(_changed(node, body=_without_returns(node.body, in_loop or isinstance(node, _LOOPS))))
        if not in_loop:
            return made + _on_flag(rest[0] if rest else node, RETURNED, [], _without_returns(rest, False))
        if isinstance(node, _LOOPS):
            made += _on_flag(node, RETURNED, leave, [])
    return made


def flatten(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Statements that set `RESULT` and `RETURNED` in place of returning."""
    return [_set(body[0], RETURNED, False), *_without_returns(_without_else(_returns_after(body)), False)]
