"""The IR's types, and what statements refer to: values, variables, memories and labels."""

from __future__ import annotations

import enum
import itertools
from dataclasses import dataclass, field
from typing import TypeAlias

MAX_EXTENT = 1 << 48
"""No array extent, offset or launch size reaches this, so sums of a few of them cannot overflow."""


class Type(enum.Enum):
    """A scalar type. The front end splits complex numbers, tuples and records into these.

    Only the vectoriser makes vector types, with `times`. Their other attributes describe one lane.
    """

    BOOL = "b", 1
    I8 = "i", 8
    I16 = "i", 16
    I32 = "i", 32
    I64 = "i", 64
    U8 = "u", 8
    U16 = "u", 16
    U32 = "u", 32
    U64 = "u", 64
    F32 = "f", 32
    F64 = "f", 64

    __hash__ = object.__hash__  # Enum's own is written in Python, and types key many tables.

    def __init__(self, kind: str, bits: int) -> None:
        self.kind = kind
        self.bits = bits
        self.size = (bits + 7) // 8
        self.is_integer = kind in "iu"
        self.is_signed = kind == "i"
        self.is_float = kind == "f"
        self.lowest = -(1 << bits - 1) if kind == "i" else 0
        self.highest = self.lowest + (1 << bits) - 1
        self.lanes = 1
        self.element: Type = self
        self._vectors: dict[int, Type] = {1: self}

    def times(self, lanes: int) -> Type:
        """The type with this element and so many lanes. Like a flag's combinations, it is not a member."""
        if lanes not in self._vectors:
            vector = object.__new__(Type)
            vars(vector).update(vars(self), lanes=lanes, _name_=f"{self.element.name}x{lanes}")
            self._vectors.setdefault(lanes, vector)
        return self._vectors[lanes]

    def wrap(self, number: int) -> int:
        """Reduce a number to this integer type's range, as two's complement hardware does."""
        return (number - self.lowest) % (1 << self.bits) + self.lowest


@dataclass(frozen=True, slots=True)
class Position:
    """A span of source text, and the call that led there."""

    file: str
    function: str
    line: int
    text: str
    start: int = 0
    """Characters of `text` before the span."""
    end: int = 0
    caller: Position | None = None
    internal: bool = False
    """Whether the text is our own library's, which messages leave out."""


next_serial = itertools.count().__next__


@dataclass(eq=False, slots=True)
class Value:
    """A result that one statement defines and none changes.

    It is visible to the statements after that one in the same body, and to the bodies nested in them.
    """

    type: Type
    name: str = ""
    """The user's name for it, if any: arbitrary text, not unique."""
    serial: int = field(default_factory=next_serial)


@dataclass(eq=False, slots=True)
class Parameter(Value):
    """A scalar argument of the kernel, visible in every function."""

    bounds: tuple[int, int] | None = None
    """Inclusive limits that the launcher guarantees."""


@dataclass(frozen=True, slots=True)
class Constant:
    """A literal, already wrapped or rounded to its type, in every lane. Beware that 0.0 == -0.0 here too."""

    type: Type
    value: bool | int | float


def zero(type: Type) -> Constant:
    return Constant(type, False if type.element is Type.BOOL else 0.0 if type.is_float else 0)


Operand: TypeAlias = Value | Constant


@dataclass(eq=False, slots=True)
class Variable:
    """A mutable scalar of the one function that uses it. It starts as zero."""

    type: Type
    name: str = ""


class Space(enum.Enum):
    """An OpenCL address space."""

    GLOBAL = "global"
    LOCAL = "local"
    PRIVATE = "private"


@dataclass(eq=False, slots=True)
class Memory:
    """A block of memory, indexed in units of `element`, which is never BOOL.

    Global and local memories are visible in every function; a private one belongs to the one function that
    uses it. Any two global memories may overlap. A declared memory of U8 is aligned to 16 bytes.
    """

    space: Space
    element: Type
    name: str = ""
    length: int | None = None
    """The elements to declare, or None for a pointer that the launch passes."""


@dataclass(eq=False, slots=True)
class Label:
    """What a Break or Continue names."""

    name: str = ""
    independent: bool = False
    """For a For loop, a promise that its iterations may run at once, and its reductions in any order."""
