"""Frozen copies of users' functions, which keep the globals and closure values of the moment of a call.

A fused function is launched later, when the user may have rebound those. The compiler notices such a change,
but cannot recover the old values.
"""

from __future__ import annotations

import dis
import functools
import types
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._base.language import compiler

_LIBRARIES = frozenset({"builtins", "math", "cmath", "operator", "numpy", "scipy", "cl_compiler", "cl_array"})

_CONSTANTS = (int, float, complex, str, bool, types.NoneType)

_MAX_DEPTH = 8


class _Changeable(Exception):
    """A function captures something that cannot be frozen, such as an object."""


@dataclass(slots=True, unsafe_hash=True)
class _Frozen:
    """A value with a key that, unlike ==, tells 1 from 1.0 and 0.0 from -0.0."""

    value: Any = field(compare=False)
    key: Any


@functools.lru_cache(1024)
def _global_names(code: types.CodeType) -> tuple[str, ...]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    inner = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return tuple(dict.fromkeys([*names, *(name for each in inner for name in _global_names(each))]))


def _is_library(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        return value.__name__.partition(".")[0] in _LIBRARIES
    if isinstance(value, np.ufunc | np.dtype):
        return True
    module = getattr(value, "__module__", None) or ""
    if isinstance(value, types.FunctionType):  # `functools.wraps` copies `__module__`.
        module = value.__globals__.get("__name__") or ""
    package = module.lstrip("_").partition(".")[0]
    return callable(value) and hasattr(value, "__name__") and package in _LIBRARIES


def _freeze(value: Any, depth: int, arrays: list[Any]) -> _Frozen:
    if type(value) in _CONSTANTS:
        return _Frozen(value, (type(value), repr(value)))
    if isinstance(value, np.number | np.bool_):
        return _Frozen(value, (type(value), value.tobytes()))
    if isinstance(value, CLArray | np.ndarray):
        arrays.append(value)
        return _Frozen(None, (CLArray, value.dtype, value.ndim))
    if _is_library(value):
        return _Frozen(value, value)
    if depth < _MAX_DEPTH and type(value) is tuple:
        parts = [_freeze(part, depth + 1, arrays) for part in value]
        return _Frozen(tuple(part.value for part in parts), tuple(parts))
    if depth >= _MAX_DEPTH or type(value) is not types.FunctionType or compiler.has_overload(value):
        raise _Changeable
    if value.__dict__:  # A clone would lose the function's attributes.
        raise _Changeable
    space, code = value.__globals__, value.__code__
    names = (*(name for name in _global_names(code) if name in space), "__name__")
    try:
        cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
    except ValueError:
        raise _Changeable from None
    options = tuple((value.__kwdefaults__ or {}).items())
    captured = (tuple(map(space.get, names)), cells, value.__defaults__, options)
    parts = [_freeze(part, depth, arrays) for part in captured]
    clone = _clone(code, code.co_filename, names, *parts)
    return _Frozen(clone, clone)


@functools.lru_cache(1024)
def _clone(code: types.CodeType, file: str, names: tuple[str, ...], *captured: _Frozen) -> types.FunctionType:
    """The file is part of the key, because equal code objects may come from two."""
    values, cells, defaults, options = (part.value for part in captured)
    space = dict(zip(names, values, strict=True))
    clone = types.FunctionType(code, space, None, defaults, tuple(map(types.CellType, cells)))
    clone.__kwdefaults__ = dict(options) or None
    return clone


def frozen_copy(function: Any) -> tuple[Any, bool]:
    """A frozen copy of a function, or None if there is none, and whether the copy is complete.

    A copy leaves out captured arrays. It then serves only as a cache key for the function's result types.
    """
    arrays: list[Any] = []
    try:
        return _freeze(function, 0, arrays).value, not arrays
    except _Changeable:
        return None, False
