"""What stands for Python's objects while a region is traced.

A number is an `Expr` or a `Mixed`, and an array is a `View`. Tuples and slices hold such values. None,
strings, dtypes and the objects of NumPy and the standard library stand for themselves.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import Expr
from cl_array._jit.ir.kinds import Kind
from cl_array._jit.ir.statements import Origin

Value: TypeAlias = Any


class Unsupported(Exception):
    """The code cannot be compiled with its meaning, or is certain to fail. CPython runs it instead."""

    def __init__(self, reason: str, library: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.library = library
        """Whether CPython does it well, as it does a call of a library's function of whole arrays."""
        self.origin: Origin | None = None
        self.place: int | None = None
        """Which of the region's own statements holds the code."""


class Mismatch(Unsupported):
    """A variable has values of different types where paths join."""


class TooLarge(Unsupported):
    """The code is past a limit, so no other way to compile it is worth trying."""


class NeedsPacking(Exception):
    """What a mask selects cannot stay in place. The region is traced again, with those elements packed."""

    def __init__(self, mask: View) -> None:
        self.mask = mask


class PathEnded(Exception):
    """The path that is being traced has jumped or raised."""


class Inexact(Exception):
    """Compiled code met a number that it cannot treat as Python would.

    CPython runs the region instead. If it is too late for that, the argument is raised.
    """


UNBOUND = object()


@dataclass(frozen=True, eq=False)
class MaybeBound:
    """The value of a variable that only some paths have assigned."""

    is_bound: Expr
    value: Value


class Lead(NamedTuple):
    """A number is still `start`, or else has some kind and `beats` it, as a running maximum does."""

    beats: Any
    kind: Kind
    start: Number


@dataclass(frozen=True, eq=False)
class Mixed:
    """A number that has one of several kinds. `mixed` has its functions."""

    kinds: tuple[Kind, ...]
    tag: Expr
    common: Expr
    """The number, converted to a kind that suits them all."""
    apart: dict[Kind, Expr]
    """For each kind that this conversion would round, the number itself."""
    limit: int
    """A bound on its magnitude while it is a Python int."""
    lead: Lead | None = None


Number: TypeAlias = Expr | Mixed


@dataclass(eq=False)
class Outside:
    """An object from outside the region. Only its type is known to be the same at each call."""

    object: Any
    path: str
    """The variable that holds it in the region's entry function."""
    label: str


class Items(tuple[Any, ...]):
    """A list that the region made. A change makes another, which its one variable then holds."""

    home: object = None
    """While only one variable can reach it, the body in which that was bound."""
    is_named = False
    """Whether it has been read from a variable."""


class Record(tuple[Any, ...]):
    """A NamedTuple."""

    owner: Any


def like(model: tuple[Any, ...], items: Any) -> tuple[Any, ...]:
    """A tuple, list or NamedTuple of the same sort as another."""
    made = type(model)(items)
    if isinstance(made, Record) and isinstance(model, Record):
        made.owner = model.owner
    return made


@dataclass(frozen=True, eq=False)
class Instance:
    """A dataclass instance that the region made."""

    owner: type
    fields: dict[str, Value]


@dataclass(frozen=True, eq=False)
class Range:
    """A `range` or `prange`."""

    start: Expr
    stop: Expr
    step: Expr
    ascending: bool | None
    """None if only the run decides the sign of the step."""
    claimed: bool = False


@dataclass(frozen=True, eq=False)
class Stream:
    """An iterator of known length, such as `enumerate(a)`. It must be used where it is made."""

    count: Expr
    item: Callable[[Expr], Value]
    unrolled: bool = False


@dataclass(frozen=True, eq=False)
class Method:
    """A callable with its first argument. If `native`, it is the compiler's own, and takes the tracer."""

    function: Any
    owner: Value
    native: bool = False


@dataclass(frozen=True, eq=False)
class Flat:
    """`a.flat`. It must be used where it is made."""

    line: View


@dataclass(frozen=True, eq=False)
class Masked:
    """`a[mask]`, left in place: the elements of `data` where `mask`, over its leading axes, is true."""

    mask: View
    data: View


def require_packed(*values: Value) -> None:
    """Have the region traced again if one of some values is a selection that was left in place."""
    for value in values:
        if isinstance(value, Masked):
            raise NeedsPacking(value.mask)


def describe(value: Value) -> str:
    """What a message calls a value."""
    if isinstance(value, Outside):
        return f"`{value.label}`, a {type(value.object).__name__}"
    if isinstance(value, Expr):
        return f"a number of type {value.kind.type.__name__}"
    if isinstance(value, Mixed):
        return f"a number that may be {' or '.join(kind.type.__name__ for kind in value.kinds)}"
    if isinstance(value, View):
        return f"a {value.ndim}-d array of {value.dtype}"
    if isinstance(value, MaybeBound):
        return describe(value.value)
    names: dict[type, str] = {Masked: "an array selected by a mask", Items: "a list", Stream: "an iterator"}
    return "None" if value is None else names.get(type(value), f"a {type(value).__name__.lower()}")
