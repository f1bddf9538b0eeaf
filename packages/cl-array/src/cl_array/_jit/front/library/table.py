"""The table from a library's callable to its meaning."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from cl_array._jit.front import appending, by_type, numbers
from cl_array._jit.front.inputs import package_of
from cl_array._jit.front.library import (
    builtins,
    creation,
    elementwise,
    inlined,
    iteration,
    products,
    reductions,
    shaping,
    windows,
)
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Unsupported, Value, describe
from cl_array._jit.ir.arrays import View, roots
from cl_array._jit.ir.kinds import NUMBER_DTYPES
from cl_array._jit.markers import prange

LIBRARIES = ("numpy", "scipy", "cl_array", "numba")

_MODULES = builtins, creation, elementwise, inlined, iteration, products, reductions, shaping, windows
_MEANINGS: dict[Any, Any] = {
    function: meaning for module in _MODULES for function, meaning in module.MEANINGS.items()
}
_MEANINGS |= {dtype.type: functools.partial(builtins.scalar_type, cls=dtype.type) for dtype in NUMBER_DTYPES}
_UFUNC_METHODS: dict[str, Any] = {
    "outer": elementwise.ufunc_outer,
    "reduce": reductions.ufunc_reduce,
    "accumulate": reductions.ufunc_accumulate,
    "at": inlined.ufunc_at,
}
_PASSING_ON = (len, min, max, sum, pow, divmod, slice, tuple, list, zip, enumerate, reversed, range, prange)
_TAKE_MIXED = {*appending.METHODS.values(), *(_MEANINGS[each] for each in (*_PASSING_ON, *numbers.UFUNCS))}
"""The meanings that take numbers whose type only the run decides."""
_PURE = (np.finfo, np.iinfo, np.dtype, np.issubdtype, np.promote_types)
"""What is called while tracing, on constants."""


def numpy_twin(function: Any) -> Any:
    """NumPy's function for one of cl_array, or else the function itself."""
    name = getattr(function, "__name__", "")
    if package_of(function) != "cl_array" or function is prange:
        return function
    owner = np.linalg if "linalg" in getattr(function, "__module__", "") and hasattr(np.linalg, name) else np
    return getattr(owner, name, function) if "random" not in getattr(function, "__module__", "") else function


def meaning_of(function: Any) -> Callable[..., Value] | None:
    """What traces a call of a library's function."""
    if package_of(function) == "numba" and getattr(function, "__name__", "") == "prange":
        function = prange
    if isinstance(function, Hashable) and function in _MEANINGS:
        meaning: Callable[..., Value] = _MEANINGS[function]
        return meaning
    if isinstance(function, np.ufunc):
        return functools.partial(elementwise.ufunc_call, ufunc=function)
    if (
        isinstance(owner := getattr(function, "__self__", None), np.ufunc)
        and function.__name__ in _UFUNC_METHODS
    ):
        return functools.partial(_UFUNC_METHODS[function.__name__], ufunc=owner)
    return None


def is_library(function: Any) -> bool:
    """Whether a function or method belongs to an array library."""
    owner = getattr(function, "__self__", None)
    is_lapack = type(function).__name__ == "fortran"
    return is_lapack or package_of(function if owner is None else owner) in LIBRARIES


def is_known(function: Any) -> bool:
    """Whether a region can contain a call of a library's function outside loops, given suitable arguments."""
    twin = numpy_twin(function)
    if any(twin is each for each in (*inlined.MEANINGS, *windows.MEANINGS)):
        return False
    return meaning_of(twin) is not None or any(twin is each for each in (*_PURE, np.errstate))


def invoke(
    t: Tracer, meaning: Callable[..., Value], arguments: tuple[Value, ...], keywords: dict[str, Value]
) -> Value:
    """Apply a meaning, if it takes these arguments."""
    try:
        if not keywords.keys().isdisjoint(getattr(meaning, "keywords", ())):
            raise TypeError
        inspect.signature(meaning).bind(t, *arguments, **keywords)
    except TypeError:
        raise Unsupported("a function is given arguments that only NumPy's own takes", library=True) from None
    if meaning in _TAKE_MIXED:
        return meaning(t, *arguments, **keywords)

    def apply(given: tuple[Value, ...], *named: Value) -> Value:
        return meaning(t, *given, **dict(zip(keywords, named, strict=True)))

    return by_type.resolved(t, apply, arguments, *keywords.values())


def call(t: Tracer, function: Any, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    """Trace a call of a library's function."""
    if not callable(function):
        raise Unsupported(f"it calls {describe(function)}")
    twin = numpy_twin(function)
    if any(twin is each for each in _PURE) and not keywords:
        return numbers.lift(t, numbers.on_host(twin, *t.constant(arguments, "an argument")))
    if (meaning := meaning_of(twin)) is None:
        name = getattr(function, "__name__", type(function).__name__)
        raise Unsupported(f"it calls {name}()", library=is_library(function))
    t.names_device |= twin is not function
    found = invoke(t, meaning, arguments, keywords)
    if twin is not function and isinstance(found, View) and any(map(t.inputs.is_host, roots(found.buffer))):
        raise Unsupported("it copies one of NumPy's arrays to the device", library=True)
    return found
