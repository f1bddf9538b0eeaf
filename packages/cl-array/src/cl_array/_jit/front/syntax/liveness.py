"""Which variables of a function may still be read at each place."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

Names = frozenset[str]
_BINDERS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_CONSUMERS = ("sum", "min", "max", "any", "all")


def mentioned(*trees: ast.AST) -> Names:
    """The names that some syntax reads or deletes, in inner scopes too."""
    found = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
    return frozenset(found)


def assigned(body: Iterable[ast.AST]) -> list[str]:
    """The names that some syntax may bind in its own scope."""
    found: dict[str, None] = {}
    pending = list(body)
    for node in pending:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found[node.id] = None
        elif isinstance(node, _BINDERS):
            found[node.name] = None
        elif isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, ast.Lambda):
            pending.extend(ast.iter_child_nodes(node))
    return list(found)


def captured(body: Iterable[ast.stmt]) -> Names:
    """The names that inner functions and stored generators mention, and so may read at any time."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    summed = {
        id(node.args[0])
        for node in nodes
        if isinstance(node, ast.Call) and node.args and getattr(node.func, "id", "") in _CONSUMERS
    }
    scopes = (*_BINDERS, ast.Lambda, ast.GeneratorExp)
    inner = [node for node in nodes if isinstance(node, scopes) and id(node) not in summed]
    return frozenset[str]().union(*map(_free, inner))


def _free(scope: ast.AST) -> Names:
    """The names that an inner scope mentions, without a function's parameters."""
    if not isinstance(scope, ast.FunctionDef | ast.Lambda):
        return mentioned(scope)
    parameters = {each.arg for each in ast.walk(scope.args) if isinstance(each, ast.arg)}
    is_plain = not any(isinstance(each, ast.Lambda) for each in ast.walk(scope.args))
    return mentioned(scope) - parameters if is_plain else mentioned(scope)


def _killed(targets: Sequence[ast.expr]) -> Names:
    names = {target.id for target in targets if isinstance(target, ast.Name)}
    return frozenset(names).union(*[_killed(t.elts) for t in targets if isinstance(t, ast.Tuple | ast.List)])


class Liveness:
    """The live names after each statement of a body, and at the top of each loop."""

    def __init__(
        self, body: Sequence[ast.stmt], at_end: Names = frozenset(), always: Names = frozenset()
    ) -> None:
        self.always = always | captured(body)
        self.after: dict[ast.stmt, Names] = {}
        self.at_top: dict[ast.stmt, Names] = {}
        self._mentioned: dict[ast.AST, Names] = {}
        self._body(body, at_end, (frozenset(), frozenset()))

    def _reads(self, node: ast.AST) -> Names:
        if node not in self._mentioned:
            self._mentioned[node] = mentioned(node)
        return self._mentioned[node]

    def _body(self, body: Sequence[ast.stmt], live: Names, jumps: tuple[Names, Names]) -> Names:
        for node in reversed(body):
            self.after[node] = live = live | self.always
            live = self._before(node, live, jumps)
        return live

    def _before(self, node: ast.stmt, live: Names, jumps: tuple[Names, Names]) -> Names:
        match node:
            case ast.Break() | ast.Continue():
                return jumps[isinstance(node, ast.Continue)]
            case ast.Return():
                return self._reads(node)
            case ast.Assign():
                return live - _killed(node.targets) | self._reads(node)
            case ast.If():
                branches = [self._body(body, live, jumps) for body in (node.body, node.orelse)]
                return self._reads(node.test).union(*branches)
            case ast.With():
                return live.union(self._body(node.body, live, jumps), *map(self._reads, node.items))
            case ast.For() | ast.While():
                header = self._reads(node.test if isinstance(node, ast.While) else node.target)
                top = self.at_top.get(node, header) | self._body(node.orelse, live, jumps) | self.always
                killed = _killed([node.target]) if isinstance(node, ast.For) else frozenset()
                while not (entering := self._body(node.body, top, (live, top)) - killed) <= top:
                    top |= entering
                self.at_top[node] = top
                return top | self._reads(node.iter) if isinstance(node, ast.For) else top
        is_compound = hasattr(node, "body") or isinstance(node, ast.Match)
        return live.union(self._reads(node), *(jumps if is_compound else ()))
