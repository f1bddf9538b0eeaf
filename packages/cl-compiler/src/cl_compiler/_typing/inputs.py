"""What a launch must check and pass: the preconditions and the parameters of a compiled kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_compiler._ir.types import Memory, Parameter
from cl_compiler._typing import formulas
from cl_compiler._typing.layout import Layout
from cl_compiler._typing.paths import Path, Precondition
from cl_compiler._typing.values import REGISTER_TYPES, Array, DType


class ArgumentError(Exception):
    """Wraps a TypeError or ValueError about a launch's arguments, so that it is not made a CompileError."""


@dataclass(eq=False, slots=True)
class ArrayInput:
    """An array that launches pass."""

    path: Path
    layout: Layout
    array: Array
    on_host: bool
    viewer: type | None
    """The class of the object that was compiled for, if that has `__cl_view__`."""


@dataclass(frozen=True, slots=True)
class Word:
    """A parameter that holds an array's offset, an extent or a stride: one entry of its digest."""

    array: ArrayInput
    place: int


@dataclass(frozen=True, slots=True)
class GlobalSize:
    """The parameter that holds `global_size` on one of NumPy's axes."""

    axis: int


@dataclass(frozen=True, slots=True)
class Seed:
    """The parameter that differs for every launch."""


class Inputs:
    """What launches must check and pass. It holds no array of the user's."""

    def __init__(self) -> None:
        self.preconditions: list[Precondition] = []
        self.arrays: dict[Path, ArrayInput] = {}
        self.sources: dict[Parameter, Path | Word | GlobalSize | Seed] = {}
        self.integers: dict[Parameter, int | np.integer[Any]] = {}
        """What the integer parameters were in the arguments that were compiled for."""
        self.required_extents: dict[formulas.Formula, int] = {}
        """Preconditions on shapes: the value of each extent that the code is specialised on."""
        self.required_disjoint: set[tuple[Path, Path]] = set()
        """Preconditions on memory: pairs of arrays that must not overlap."""
        self.local_bytes: dict[Memory, tuple[tuple[formulas.Formula, ...], int]] = {}
        """The extents and item size of each local array that a launch sizes."""


def has_other_arithmetic(array: Any) -> bool:
    """Whether it is a subclass of ndarray with other arithmetic, such as a masked array or a matrix."""
    cls = type(array)
    if cls is np.ndarray or not isinstance(array, np.ndarray):
        return False
    return cls.__mul__ is not np.ndarray.__mul__ or cls.__array_ufunc__ is not np.ndarray.__array_ufunc__


def is_supported(dtype: DType) -> bool:
    """Whether kernels can handle elements of a dtype."""
    if dtype.names is not None:
        return all(is_supported(dtype[name].base) for name in dtype.names)
    return dtype in REGISTER_TYPES
