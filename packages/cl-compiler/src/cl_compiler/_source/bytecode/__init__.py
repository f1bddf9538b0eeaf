"""Rebuild an equivalent syntax tree from a function's bytecode, where Python kept no source.

Nothing outside this package knows CPython's bytecode. The stages, in order:

    decoding      each version's instructions -> a graph of version-free ones
    graph         undoes the copying that CPython does, names its idioms, and forms blocks
    expressions   folds the branches inside expressions: `and`, `or`, `x if c else y`
    machine       runs a block, which gives its statements (it builds on `operations` and `stack`)
    structure     turns the remaining jumps into `if`, loops, `break` and `continue`
    functions     drives these for a function and for all that is nested in it
"""

from __future__ import annotations

import ast
import platform
import sys
import warnings
from types import CodeType

from cl_compiler._errors import Refusal
from cl_compiler._ir.types import Position
from cl_compiler._source import matching
from cl_compiler._source.bytecode import decoding, functions
from cl_compiler._source.bytecode.decoding import Unreadable


def rebuild(code: CodeType) -> ast.FunctionDef | ast.Lambda:
    """A definition that means what `code` means, with its line numbers, or a Refusal."""
    cause = f"the source of {code.co_name} is missing or has changed since it was loaded"
    remedy = "Define the function in a file, or reload its module if you have edited that."
    line = code.co_firstlineno
    if sys.implementation.name != "cpython" or sys.version_info[:2] not in decoding.VERSIONS:
        python = f"{platform.python_implementation()} {platform.python_version()}"
        problem = f"{cause}, and this release cannot read the bytecode of {python}"
    else:
        try:
            node = functions.rebuild(code)
            _check_scopes(node, code)
        except RecursionError:
            problem = f"{cause}, and its bytecode nests too deeply to be read"
        except Unreadable as error:
            line = error.line or line
            problem = f"{cause}, and {error.what} cannot be rebuilt from bytecode"
            if error.advice:
                problem, remedy = f"a kernel cannot {error.what}", error.advice
        else:
            return node
    raise Refusal(problem, remedy, Position(code.co_filename, code.co_name, line, ""))


def _check_scopes(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> None:
    """Bytecode has no trace of a declaration or a dead assignment, though both decide what a name means."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = compile(matching.enclose(node, code), code.co_filename, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise Unreadable("this statement", error.lineno) from None
    original = _reads(code)
    for line, name, is_global in _reads(matching.defined_in(compiled)) - original:
        if (line, name, not is_global) in original:
            raise Unreadable(f"the scope of the name {name!r}", line)


def _reads(code: CodeType) -> set[tuple[int, str, bool]]:
    """The line and name of each variable that is read, and whether it is global."""
    return {
        (instruction.span.lineno, instruction.argument, instruction.name == "GLOBAL")
        for member in matching.family(code)
        for instruction in decoding.decode(member)
        if instruction.name in ("LOAD", "GLOBAL")
    }
