"""Find the syntax tree of a function, wherever it was defined. It may import only `_errors` and `_ir`."""

from __future__ import annotations

import ast
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from cl_compiler._errors import Refusal
from cl_compiler._source import mangling, matching, texts


@dataclass(frozen=True, eq=False)
class Definition:
    """A function's syntax. Only the names of its parameters and its body are meaningful.

    Columns count UTF-8 bytes, as everywhere in `ast`. The tree is shared, so nobody may change it.
    """

    node: ast.FunctionDef | ast.Lambda
    file: str
    lines: Sequence[str] = ()

    def line(self, number: int) -> str:
        """The text of a line without its line end, or "" if it is unknown."""
        return self.lines[number - 1].rstrip("\r\n") if 0 < number <= len(self.lines) else ""


# By identity, since code objects from different files can be equal.
_known: dict[int, Definition] = {}


def definition(function: FunctionType) -> Definition:
    """The syntax of the code that `function` runs, even if its file has changed since."""
    return _known.get(id(function.__code__)) or _remember(function.__code__, find(function))


def generated(node: ast.FunctionDef, namespace: dict[str, Any]) -> FunctionType:
    """The function that some generated syntax defines, with the given globals. A kernel can be made of it."""
    # The simulator tells local arrays, barriers and loops apart by their positions.
    for line, statement in enumerate((each for each in ast.walk(node) if isinstance(each, ast.stmt)), 1):
        statement.lineno = statement.end_lineno = line
        for part in ast.iter_child_nodes(statement):
            for each in () if isinstance(part, ast.stmt) else ast.walk(part):
                ast.copy_location(each, statement)
    defined: dict[str, Any] = {}
    exec(compile(ast.Module([node], []), "<generated>", "exec"), namespace, defined)
    function: FunctionType = defined[node.name]
    _remember(function.__code__, Definition(node, "<generated>"))
    return function


def _remember(code: CodeType, found: Definition) -> Definition:
    _known[id(code)] = found
    weakref.finalize(code, _known.pop, id(code), None).atexit = False
    return found


def find(function: FunctionType) -> Definition:
    """Take the first text that compiles to the function's code, and else rebuild the syntax."""
    code = function.__code__
    if code.co_flags & matching.ASYNC_FLAGS:
        raise Refusal(f"a kernel cannot use the async function {code.co_name}", "Define it with a plain def.")
    for lines in texts.candidates(function):
        if node := matching.find(function, lines):
            return Definition(mangling.mangled(node, code), code.co_filename, lines)
    from cl_compiler._source import bytecode  # Few programs need it, so the others do not load it.

    return Definition(bytecode.rebuild(code), code.co_filename)
