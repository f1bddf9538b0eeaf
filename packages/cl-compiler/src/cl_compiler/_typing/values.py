"""What a Python expression stands for while a kernel is compiled.

A value that is known at compile time is simply the Python object: a number (Python's or NumPy's), None, a
string, a dtype, a class. A tuple or NamedTuple is a real one that holds values. These classes are the rest.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from cl_compiler._ir.types import Constant, Memory, Operand, Type, next_serial
from cl_compiler._typing.meanings import Lowering
from cl_compiler._typing.paths import Path

DType: TypeAlias = np.dtype[Any]
INT64 = np.dtype(np.int64)
BOOL = np.dtype(np.bool_)

REGISTER_TYPES: dict[DType, Type] = {
    BOOL: Type.BOOL,
    **{np.dtype(f"{type.kind}{type.size}"): type for type in Type if type is not Type.BOOL},
    np.dtype(np.float16): Type.F32,
    np.dtype(np.complex64): Type.F32,
    np.dtype(np.complex128): Type.F64,
}
"""The IR type of each part of a number. A float16 is held as the float32 of the same value."""

STORAGE_TYPES: dict[DType, Type] = {**REGISTER_TYPES, BOOL: Type.U8, np.dtype(np.float16): Type.U16}
"""The IR type of each part of a number in memory."""


@dataclass(frozen=True, slots=True, eq=False)
class Mixed:
    """The two classes of a number that is one of Python's on some paths, and one of NumPy's on others."""

    dtype: DType
    is_python: Operand
    constant: int | None = None
    """The Python int, if it can only be one."""
    always: bool = False
    """Whether it is always Python's, and only held in a NumPy type, as `math.sqrt(float32)` is."""


@dataclass(frozen=True, slots=True, eq=False)
class Scalar:
    """A number that is known only at run time.

    A weak one is a Python number: its dtype is bool, int64, or the kernel's default float or complex.
    """

    dtype: DType
    parts: tuple[Operand, ...]
    """One operand, or the real and the imaginary."""
    weak: bool = False
    mixed: Mixed | None = None
    """Then an integer's `dtype` is the NumPy class if the Python int is sure to fit, else a weak int64."""

    @property
    def operand(self) -> Operand:
        """The one part of a number that is not complex."""
        return self.parts[0]


Number: TypeAlias = "Scalar | bool | int | float | complex | np.number[Any] | np.bool_"
_NUMBER_CLASSES = (Scalar, int, float, complex, np.number, np.bool_)


def is_number(value: object) -> TypeGuard[Number]:
    """Whether a value is a number, known or not."""
    return isinstance(value, _NUMBER_CLASSES)


def weak_integer(operand: Operand) -> Scalar | int:
    """The Python int that an I64 operand holds."""
    return int(operand.value) if isinstance(operand, Constant) else Scalar(INT64, (operand,), True)


def weak_boolean(operand: Operand) -> Scalar | bool:
    """The Python bool that a BOOL operand holds."""
    return bool(operand.value) if isinstance(operand, Constant) else Scalar(BOOL, (operand,), True)


@dataclass(frozen=True, slots=True, eq=False)
class Array:
    """A strided view of a memory. A small array that the kernel makes is a view of a private one.

    Offset, extents and strides are I64; offset and strides count the memory's elements.
    """

    memory: Memory
    dtype: DType
    offset: Operand
    shape: tuple[Operand, ...]
    strides: tuple[Operand, ...]
    name: str = ""
    """What messages call it."""
    alignment: int = 16
    """In a memory of bytes, a power of two that divides the offset and every stride."""
    read_only: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Record:
    """An element of a structured array, which refers to the array's memory as in NumPy."""

    place: Array


@dataclass(frozen=True, slots=True)
class Birth:
    """Where a mutable object was made. It may change only in the same branch, with no jump in between."""

    branch: object
    jumps: int
    serial: int


@dataclass(slots=True, eq=False)
class List:
    """A list, whose length is known at compile time. Without a birth, nothing may change it."""

    items: tuple[PyValue, ...]
    birth: Birth | None = None
    iterated: bool = False


@dataclass(slots=True, eq=False)
class Instance:
    """An instance of a dataclass that the kernel made. Only its construction may set its fields."""

    cls: type
    fields: dict[str, PyValue]
    birth: Birth | None = None
    """None once it is constructed."""


@dataclass(frozen=True, slots=True, eq=False)
class Member:
    """A member of an enum that is known only at run time."""

    cls: type[enum.Enum]
    ordinal: Operand


@dataclass(frozen=True, slots=True, eq=False)
class Host:
    """An object that stays on the host, such as a module, function or dataclass, and how launches find it."""

    object: Any
    path: Path | None
    """None for an object that cannot change, such as a part of our own library."""
    variable: bool = False
    """Whether its numbers are passed at each launch. Otherwise they are compiled in as constants."""


class Wrapper:
    """Base of `Kernel`. A kernel that calls one inlines the function that it wraps."""

    __wrapped__: Callable[..., Any]


@dataclass(frozen=True, slots=True, eq=False)
class Partial:
    """A callable with some of its arguments given, such as a bound method."""

    function: PyValue
    arguments: tuple[PyValue, ...]
    keywords: dict[str, PyValue] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class Fields:
    """A NumPy record that the host passes by value."""

    fields: dict[str, PyValue]


@dataclass(frozen=True, slots=True, eq=False)
class Range:
    """A `range`, with I64 operands and a nonzero step."""

    start: Operand
    stop: Operand
    step: Operand


@dataclass(frozen=True, slots=True, eq=False)
class Slice:
    """A `slice`, whose parts are integers or None."""

    start: PyValue
    stop: PyValue
    step: PyValue


class Transient:
    """Base of values with no run-time form, such as closures. Two different ones cannot share a variable."""

    __slots__ = ()
    noun = ""

    def predates(self, serial: int) -> bool:
        """Whether the value refers only to IR that is older than a serial number, so can outlive a branch."""
        return False


@dataclass(frozen=True, slots=True, eq=False)
class LazyArray(Transient):
    """An array expression whose shape only the run knows. Each element is computed where it is used."""

    dtype: DType
    shape: tuple[Operand, ...]
    element: Callable[[tuple[Operand, ...]], PyValue]
    """Writes the IR for the element at indices that are in range."""
    pointwise: tuple[Array, ...]
    """The views that an element reads only at its own place, after broadcasting."""
    scattered: frozenset[Memory]
    """The memories that an element may read anywhere."""
    has_loop: bool
    """Whether an element is itself a reduction or a product."""
    serial: int = field(default_factory=next_serial)
    noun = "an array expression of run-time length"

    def predates(self, serial: int) -> bool:
        """Whether the expression was made before a serial number."""
        return self.serial < serial


AnyArray: TypeAlias = Array | LazyArray


@dataclass(frozen=True, slots=True, eq=False)
class Keywords(Transient):
    """What a `**` parameter holds. It can only be passed on."""

    values: dict[str, PyValue]
    noun = "a dict of keyword arguments"


@dataclass(frozen=True, slots=True)
class Unusable:
    """A value whose use is a compile error, such as a variable with incompatible types on two paths."""

    problem: str
    remedy: str


Known: TypeAlias = (
    bool
    | int
    | float
    | complex
    | np.generic
    | str
    | bytes
    | EllipsisType
    | range
    | frozenset[Any]
    | enum.Enum
    | DType
    | Callable[..., Any]
    | None
)
"""An object that is known at compile time, and stands for itself. Classes and functions are callables."""
Compound: TypeAlias = "tuple[PyValue, ...] | List | Instance | Fields | Record | Partial | Range | Slice"
PyValue: TypeAlias = "Known | Compound | Scalar | Array | Member | Host | Lowering | Transient | Unusable"
"""Whatever a Python expression can stand for. Its parts in the IR are operands: `Value` and `Constant`."""


def as_tuple(value: PyValue) -> tuple[PyValue, ...]:
    """A value that the caller knows to be a tuple."""
    assert isinstance(value, tuple)
    return value
