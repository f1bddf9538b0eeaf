"""Checking a value against a parameter of an OpenCL C kernel, and converting it."""

import functools
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np
import pyopencl
from numpy.typing import DTypeLike

from .._memory.buffer import layout
from .._memory.interop import view_of
from .._memory.transfer import read
from .._programs.dispatch import OPAQUE, PACKED
from .._programs.signature import SAMPLE_VALUES, SCALARS, Parameter

_FORMATS = dict(zip(SCALARS.values(), [*"bBhHiIqQ", PACKED, *"fd"], strict=False))


class LocalMemory:
    """The argument for a `local` pointer: an uninitialised array for each work-group."""

    __module__ = "cl_core"
    __slots__ = ("dtype", "nbytes", "shape")

    def __init__(self, shape: SupportsIndex | Iterable[SupportsIndex], dtype: DTypeLike) -> None:
        self.shape, self.dtype = layout(shape, dtype)
        self.nbytes: int = math.prod(self.shape) * self.dtype.itemsize

    def __repr__(self) -> str:
        return f"LocalMemory({self.shape}, {self.dtype})"


def describe(value: object) -> str:
    """A value's type, for a message."""
    if isinstance(value, np.ndarray):
        return f"a NumPy array of {value.dtype}"
    return type(value).__name__


def format_of(parameter: Parameter) -> str:
    """The launcher's format for a parameter that is not a pointer."""
    if parameter.space == "opaque":
        return OPAQUE
    return _FORMATS.get(parameter.scalar or "", PACKED) if parameter.lanes == 1 else PACKED


def stored_lanes(parameter: Parameter) -> int:
    """The lanes that a vector has in memory: one of three is stored as four."""
    return 4 if parameter.lanes == 3 else parameter.lanes


def _leaves(
    dtype: np.dtype[Any], offset: int = 0, path: str = ""
) -> Iterator[tuple[np.dtype[Any], int, str]]:
    """The type, offset and field name of each real number in an element. Long arrays are cut short."""
    if dtype.subdtype is not None:
        for index in range(min(math.prod(dtype.shape), SAMPLE_VALUES)):
            yield from _leaves(dtype.base, offset + index * dtype.base.itemsize, path)
    elif dtype.fields is not None:
        for name in dtype.names or ():
            yield from _leaves(dtype[name], offset + dtype.fields[name][1], f"{path}.{name}".lstrip("."))
    elif dtype.kind == "c":
        part = np.finfo(dtype).dtype
        yield from [(part, offset, path), (part, offset + part.itemsize, path)]
    elif dtype.kind in "biuf":
        yield dtype.newbyteorder("="), offset, path


def _struct_mismatch(parameter: Parameter, dtype: np.dtype[Any]) -> str | None:
    hint = "list the same members in order, with np.dtype(..., align=True)"
    if parameter.size is not None and dtype.itemsize != parameter.size:
        return f"{parameter.type_name} has {parameter.size} bytes and {dtype} has {dtype.itemsize}; {hint}"
    # The sample's members are 1, 2, 3... Reading one with a wrong type or offset gives another number.
    sample = bytes.fromhex(parameter.sample or "")
    for leaf, offset, path in _leaves(dtype):
        if offset + leaf.itemsize <= len(sample):
            value = np.frombuffer(sample, leaf, 1, offset).item()
            if not 0 <= value <= SAMPLE_VALUES or value % 1:
                field = f" (field {path!r})" if path else ""
                return f"{parameter.type_name} has no {leaf} at byte {offset}{field}; {hint}"
    return None


def _same_scalar(parameter: Parameter, dtype: np.dtype[Any]) -> bool:
    expected = np.dtype(parameter.scalar)
    if dtype.kind == "b" or (parameter.any_sign and dtype.kind in "iu"):
        return dtype.itemsize == expected.itemsize
    return dtype == expected


@functools.lru_cache(1024)
def _element_mismatch(parameter: Parameter, dtype: np.dtype[Any]) -> str | None:
    if dtype.hasobject:
        return "Python objects cannot live on a device"
    if parameter.scalar is None:
        return _struct_mismatch(parameter, dtype)
    if dtype.kind == "S" and parameter.scalar in ("int8", "uint8"):
        return None
    leaves = [leaf for leaf, _, _ in _leaves(dtype)]
    size = stored_lanes(parameter) * np.dtype(parameter.scalar).itemsize
    whole = len(leaves) == 1 or parameter.lanes == 1 or dtype.itemsize == size
    if leaves and whole and all(_same_scalar(parameter, leaf) for leaf in leaves):
        return None
    vector = f" in groups of {stored_lanes(parameter)}" if parameter.lanes > 1 else ""
    return f"it needs elements of {parameter.scalar}{vector}, not {dtype}"


def check_elements(parameter: Parameter, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Refuse an array whose elements are not what a pointer points to."""
    if mismatch := _element_mismatch(parameter, dtype):
        raise TypeError(mismatch)
    lanes = stored_lanes(parameter)
    if lanes > 1 and dtype.kind in "biuf" and (shape[-1] if shape else 1) % lanes:
        raise ValueError(
            f"{parameter.type_name} takes the room of {lanes} numbers, "
            f"which does not divide the last axis of shape {shape}"
        )


def local_bytes(parameter: Parameter, value: object) -> int:
    """The size that a `local` pointer's argument asks for."""
    if isinstance(value, LocalMemory):
        check_elements(parameter, value.shape, value.dtype)
        return value.nbytes
    if isinstance(value, pyopencl.LocalMemory):
        return value.size
    raise TypeError(f"it needs cl_core.LocalMemory(shape, dtype), not {describe(value)}")


def _number(parameter: Parameter, value: Any) -> int | float:
    dtype: np.dtype[Any] = np.dtype(parameter.scalar)
    if dtype.kind == "f":
        if not isinstance(value, numbers.Real | np.bool_):
            raise TypeError(f"it needs a real number, not {describe(value)}")
        return float(value)
    if not isinstance(value, numbers.Integral | np.bool_):
        raise TypeError(f"it needs an integer, not {describe(value)}")
    integer, limits = int(value), np.iinfo(dtype)
    if parameter.any_sign and limits.max < integer < 2**limits.bits:
        return integer - (1 << limits.bits)
    if not limits.min <= integer <= limits.max:
        raise OverflowError(f"{integer} is out of bounds for {dtype}")
    return integer


def _vector(parameter: Parameter, value: Any) -> bytes:
    lanes = parameter.lanes
    if isinstance(value, np.void) and value.dtype.names:
        items = list(value.item())[: lanes if len(value.dtype.names) == stored_lanes(parameter) else None]
    elif isinstance(value, complex | np.complexfloating):
        items = [value.real, value.imag]
    elif isinstance(value, Sequence | np.ndarray) and not isinstance(value, str | bytes):
        items = list(value)
    else:
        raise TypeError(f"it needs a sequence of {lanes} numbers, not {describe(value)}")
    if len(items) != lanes:
        raise TypeError(f"it needs {lanes} numbers, not {len(items)}")
    padding = [0] * (stored_lanes(parameter) - lanes)
    return np.array([_number(parameter, item) for item in items] + padding, parameter.scalar).tobytes()


def by_value(parameter: Parameter, value: Any) -> Any:
    """An argument that is passed by value, converted to the format that `format_of` names."""
    if parameter.space == "opaque":
        if not isinstance(value, pyopencl.Image | pyopencl.Sampler | pyopencl.CommandQueue):
            raise TypeError(f"it needs a pyopencl image or sampler, not {describe(value)}")
        return value
    if (view := view_of(value)) is not None:
        if view.shape:
            raise TypeError(f"it is passed by value, so it cannot take an array of shape {view.shape}")
        value = read(view)
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if parameter.scalar is None:
        if not isinstance(value, np.generic):
            raise TypeError(f"it needs a NumPy record or scalar of its exact type, not {describe(value)}")
        check_elements(parameter, (), value.dtype)
        return np.asarray(value, value.dtype.newbyteorder("=")).tobytes()
    if parameter.lanes > 1:
        return _vector(parameter, value)
    number = _number(parameter, value)
    return np.array(number, parameter.scalar).tobytes() if format_of(parameter) == PACKED else number


def space_of(value: object) -> str:
    """The kind of parameter that a value must be meant for, when the program does not say."""
    if isinstance(value, LocalMemory | pyopencl.LocalMemory):
        return "local"
    if isinstance(value, pyopencl.Image | pyopencl.Sampler):
        return "opaque"
    is_array = isinstance(value, np.ndarray) and value.ndim > 0
    return "global" if is_array or value is None or view_of(value) is not None else "private"
