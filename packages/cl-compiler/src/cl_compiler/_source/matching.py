"""Find, in a text, the definition that compiles to exactly a function's code."""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import inspect
import re
import symtable
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType

Node = ast.FunctionDef | ast.Lambda

ASYNC_FLAGS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_KIND_FLAGS = ASYNC_FLAGS | inspect.CO_GENERATOR | inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_CONTINUES = re.compile(r"\s*($|[#)\]}])")
# The lines of a lambda are usually a statement, some arguments of a call, or some entries of a dict.
_LAMBDA_SURROUNDINGS = (("f(", ")"), ("{", "}"))


def find(function: FunctionType, lines: list[str]) -> Node | None:
    """The node in `lines` that the function was compiled from, if there is one."""
    code = function.__code__
    if not 0 < code.co_firstlineno <= len(lines):
        return None
    with warnings.catch_warnings(action="ignore"):  # Python gave them when it compiled the text.
        for node in _nodes(code, lines):
            if any(_compiles_to(node, function, names, lines) for names in _import_guesses(function, lines)):
                return node
    return None


def family(code: CodeType) -> Iterator[CodeType]:
    """A code object and all that are nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from family(constant)


def _nodes(code: CodeType, lines: list[str]) -> Iterator[Node]:
    """Definitions with the code's name and first line: from its own lines if they parse, else the file's."""
    key = (code.co_name, code.co_firstlineno)
    for text in _excerpts(code, lines):
        tree = _parse(text)
        if tree is None:
            continue
        if code.co_name == "<lambda>":
            yield from _index(ast.walk(tree)).get(key, ())
        else:
            outer = tree.body[0] if tree.body else None
            yield from _index(outer.body if isinstance(outer, ast.If) else tree.body).get(key, ())
        break
    yield from _whole_index("".join(lines)).get(key, ())


def _excerpts(code: CodeType, lines: list[str]) -> Iterator[str]:
    """Small programs that may hold the definition, at its own line and columns."""
    first = code.co_firstlineno
    last = max([first, *(end for _, end, _, _ in code.co_positions() if end)])
    indent = _indent(lines[first - 1])
    if code.co_name != "<lambda>":
        while last < len(lines) and (_CONTINUES.match(lines[last]) or _indent(lines[last]) > indent):
            last += 1
    text = "".join(lines[first - 1 : last])
    gap = "\n" * (first - 1)
    yield ("if 1:" if indent else "") + gap + text
    if code.co_name == "<lambda>" and gap:
        for opening, closing in _LAMBDA_SURROUNDINGS:
            yield f"{opening}{gap}{text}\n{closing}"


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _parse(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


def _index(nodes: Iterable[ast.AST]) -> dict[tuple[str, int], list[Node]]:
    """The definitions among `nodes`, by the name and the first line that their code would have."""
    index: dict[tuple[str, int], list[Node]] = {}
    for node in nodes:
        if isinstance(node, ast.Lambda):
            index.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            index.setdefault((node.name, first), []).append(node)
    return index


@functools.lru_cache(maxsize=32)
def _whole_index(text: str) -> dict[tuple[str, int], list[Node]]:
    tree = _parse(text)
    return _index(ast.walk(tree)) if tree else {}


def _import_guesses(function: FunctionType, lines: list[str]) -> Iterator[frozenset[str]]:
    """Which names the module imported, cheapest guess first: `name.f()` compiles differently for those."""
    names = {name for code in family(function.__code__) for name in code.co_names}
    modules = frozenset(name for name in names if isinstance(function.__globals__.get(name), ModuleType))
    yield modules
    if modules:
        yield frozenset()  # A notebook compiles each statement alone.
    yield _imported("".join(lines))


@functools.lru_cache(maxsize=32)
def _imported(text: str) -> frozenset[str]:
    try:
        table = symtable.symtable(text, "<text>", "exec")
    except (SyntaxError, ValueError):
        return frozenset()
    return frozenset(symbol.get_name() for symbol in table.get_symbols() if symbol.is_imported())


def enclose(node: Node, code: CodeType, imported: Iterable[str] = ()) -> ast.Module:
    """A module in which the names in `node` have the scopes that they have in `code`."""
    module = ast.parse("def enclosing(): pass")
    outer = module.body[0]
    assert isinstance(outer, ast.FunctionDef)
    outer.name = "<enclosing>"
    outer.args.args = [ast.arg(name) for name in code.co_freevars]
    if isinstance(node, ast.FunctionDef) and node.name not in code.co_freevars:
        outer.body.append(ast.Global([node.name]))
    if aliases := [ast.alias(name) for name in imported]:
        module.body.insert(0, ast.Import(aliases))
    ast.fix_missing_locations(module)
    outer.body.append(node if isinstance(node, ast.FunctionDef) else ast.copy_location(ast.Expr(node), node))
    return module


def _compiles_to(node: Node, function: FunctionType, imported: frozenset[str], lines: list[str]) -> bool:
    code = function.__code__
    module = enclose(node, code, imported)
    rewriter = function.__globals__.get("@pytest_ar")
    if rewriter and any("@pytest_ar" in member.co_names for member in family(code)):
        # pytest expanded the asserts before it compiled the module, so ours must go the same way.
        module = copy.deepcopy(module)
        config = getattr(function.__globals__.get("__loader__"), "config", None)
        rewriter.rewrite_asserts(module, "".join(lines).encode(), code.co_filename, config)
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        compiled = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    except SyntaxError:
        return False
    return _same(defined_in(compiled), code)


def defined_in(compiled: CodeType) -> CodeType:
    """The code of the node that `enclose` wrapped. Lambdas in its defaults or decorators come before it."""
    found = compiled
    while found is compiled or found.co_name == "<enclosing>" or found.co_name.startswith("<generic"):
        found = [constant for constant in found.co_consts if isinstance(constant, CodeType)][-1]
    return found


def _same(candidate: CodeType, code: CodeType) -> bool:
    """Whether instructions, constants, names and positions agree. Other flags depend only on the context."""
    if (candidate.co_flags ^ code.co_flags) & _KIND_FLAGS:
        return False
    return candidate.replace(co_flags=code.co_flags) == code
