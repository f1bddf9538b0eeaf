"""The variables of a function that is being compiled, and the lookup of names."""

from __future__ import annotations

import ast
import builtins
from dataclasses import dataclass, field

from cl_compiler._errors import Refusal
from cl_compiler._front.control.junctions import Junction
from cl_compiler._ir.types import next_serial
from cl_compiler._source import Definition
from cl_compiler._typing.importer import Importer
from cl_compiler._typing.paths import Step, Test
from cl_compiler._typing.values import Host, PyValue, Transient

_SCOPES = (ast.FunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp)


@dataclass(eq=False, slots=True)
class Frame:
    """One call of a function, or one comprehension."""

    name: str
    source: Definition
    function: Host
    """The Python function whose closure and globals are in scope."""
    in_library: bool
    names: frozenset[str]
    """Every name that is local here, bound yet or not."""
    variables: dict[str, PyValue] = field(default_factory=dict)
    parent: Frame | None = None
    """The enclosing function, if the kernel defined this one."""
    returns: Junction | None = None
    loops: list[tuple[Junction, Junction]] = field(default_factory=list)
    """Where `break` and `continue` go."""
    has_closures: bool = False
    for_user: bool = False
    """Whether a library is calling a built-in that its user passed, which gets the user's checks."""


@dataclass(frozen=True, slots=True, eq=False)
class Closure(Transient):
    """A function that the kernel defines."""

    node: ast.FunctionDef | ast.Lambda
    frame: Frame
    defaults: dict[str, PyValue]
    serial: int = field(default_factory=next_serial)
    noun = "a function"

    def predates(self, serial: int) -> bool:
        """Whether the function was defined before a serial number."""
        return self.serial < serial


def assigned_names(node: ast.AST) -> tuple[str, ...]:
    """The names that running a statement or expression may bind in its own scope, in a fixed order."""
    names: tuple[str, ...] | None = node.__dict__.get("assigned_names")
    if names is not None:
        return names
    found: dict[str, None] = {}
    pending = [node]
    while pending:
        part = pending.pop()
        if type(part) is ast.Name:
            if type(part.ctx) is not ast.Load:
                found[part.id] = None
        elif isinstance(part, _SCOPES) and part is not node:
            found[getattr(part, "name", "")] = None
        elif isinstance(part, (ast.If, ast.For, ast.While)) and part is not node:
            found.update(dict.fromkeys(assigned_names(part)))
        elif not isinstance(part, (ast.Constant, *_COMPREHENSIONS)):
            if isinstance(part, ast.MatchAs):
                found[part.name or ""] = None
            pending.extend(ast.iter_child_nodes(part))
    found.pop("", None)
    names = node.__dict__["assigned_names"] = tuple(found)
    return names


def look_up(importer: Importer, innermost: Frame, name: str) -> PyValue:
    """The value of a name, by Python's rules of scope."""
    frame: Frame | None = innermost
    while frame is not None:
        if name in frame.names:
            if name not in frame.variables:
                raise Refusal(f"`{name}` is used before it is assigned", "Assign it first.")
            return frame.variables[name]
        frame = frame.parent
    host = innermost.function
    function = host.object
    if name in function.__code__.co_freevars:
        cells = importer.follow(host, Step.ATTRIBUTE, "__closure__")
        cell = importer.follow(cells, Step.ITEM, function.__code__.co_freevars.index(name))
        try:
            content = importer.follow(cell, Step.ATTRIBUTE, "cell_contents", name)
        except ValueError:
            raise Refusal(f"`{name}` has no value yet", "Assign it before the launch.") from None
        return importer.take(content)
    namespace = function.__globals__
    path = None if innermost.in_library else importer.root(namespace)
    if name in namespace:
        return importer.take(importer.follow(Host(namespace, path), Step.ITEM, name, name))
    if not hasattr(builtins, name):
        raise Refusal(f"name `{name}` is not defined", "Define or import it before the launch.")
    importer.precondition(path, Test.LACKS, name)
    return importer.take(Host(getattr(builtins, name), None))
