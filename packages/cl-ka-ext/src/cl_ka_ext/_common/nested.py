"""Walk arguments that are nested tuples and dataclasses, with the path to each part."""

import copy
import dataclasses
import enum
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .parameters import name_arguments

MAX_DEPTH = 32
_PORTABLE = (int, float, complex, np.number, np.bool_, np.void, np.dtype, str, bytes, range, enum.Enum)


def is_array(value: object) -> bool:
    """Whether a value is an array of any library."""
    return hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, (np.generic, type))


def is_storable(dtype: np.dtype[Any]) -> bool:
    """Whether elements are numbers, or records of them."""
    if dtype.names is None:
        return dtype.kind in "biufc"
    return all(is_storable(dtype[name].base) for name in dtype.names)


def map_leaves(function: Callable[[Any, str], Any], value: Any, path: str, depth: int = 0) -> Any:
    """A copy of nested tuples and dataclasses, in which `function(part, path)` replaces every other part."""
    if depth > MAX_DEPTH:
        raise TypeError(f"`{path[:80]}` is nested more than {MAX_DEPTH} deep")
    if isinstance(value, tuple):
        names = [f".{name}" for name in getattr(value, "_fields", ())]
        steps = zip(value, names or [f"[{index}]" for index in range(len(value))], strict=True)
        parts = [map_leaves(function, part, path + step, depth + 1) for part, step in steps]
        return value if all(map(operator.is_, parts, value)) else tuple.__new__(type(value), parts)
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return function(value, path)
    result = value
    for field in dataclasses.fields(value):
        old = getattr(value, field.name)
        if (new := map_leaves(function, old, f"{path}.{field.name}", depth + 1)) is not old:
            # A copy rather than `dataclasses.replace`, which would run `__post_init__` a second time.
            result = copy.copy(value) if result is value else result
            object.__setattr__(result, field.name, new)
    return result


def check_leaf(value: Any, path: str) -> Any:
    """Refuse a value that no device could take."""
    if is_array(value):
        if np.ma.isMaskedArray(value):
            raise TypeError(f"`{path}` is a masked array; pass its data and mask separately")
        if not is_storable(np.dtype(value.dtype)):
            raise TypeError(f"`{path}` has dtype {value.dtype}, which kernels do not have")
    elif not (value is None or callable(value) or isinstance(value, (*_PORTABLE, types.ModuleType))):
        raise TypeError(
            f"argument `{path}` is a {type(value).__name__}, which cannot live on a device. "
            "Pass arrays, numbers, functions, dtypes, enums, or tuples and dataclasses of them."
        )
    return value


def check_arguments(function: types.FunctionType, arguments: Sequence[Any]) -> None:
    """Raise a TypeError, as a compiling back end would, for arguments that a device could not take.

    A back end that interprets kernels calls this at each launch, so that programs stay portable.
    """
    for (name, parameter), value in zip(name_arguments(function, arguments), arguments, strict=True):
        if not parameter.constant:
            map_leaves(check_leaf, value, name)
