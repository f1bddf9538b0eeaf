"""The table of everything that kernels can call. It may import `_collective`, `_library` and below."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from cl_compiler import _numbers
from cl_compiler._collective import atomics, groups, lanes, streams, sub_groups, vectors
from cl_compiler._collective.tiles import accesses, tensor_cores
from cl_compiler._front.objects import text
from cl_compiler._library import (
    array_creation,
    array_library,
    array_reductions,
    array_views,
    builtins,
    iterators,
    work_items,
)
from cl_compiler._library.factorisations import functions as factorisations
from cl_compiler._typing.meanings import Meanings

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MODULES = (
    *(_numbers, text, builtins, iterators, work_items),
    *(array_creation, array_library, array_reductions, array_views, factorisations),
    *(atomics, groups, lanes, streams, sub_groups, vectors, accesses, tensor_cores),
)
MEANINGS = Meanings(*(module.meanings for module in _MODULES))


def overload(host_function: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Make kernels call the decorated function wherever they call `host_function`.

    Use it for a function that kernels cannot compile, such as one written in C. The host is not affected.
    """
    if not callable(host_function):
        raise TypeError(f"overload() takes the function to replace, not {type(host_function).__name__}")
    return MEANINGS.overload(host_function)


def has_overload(host_function: Callable[..., Any]) -> bool:
    """Whether a function has a meaning in kernels other than its own code."""
    return host_function in MEANINGS.entries or _numbers.special_function(host_function) is not None


def alias(host_function: Callable[..., Any], original: Callable[..., Any]) -> None:
    """Give a function the meaning that another now has in kernels, if that has one."""
    if original in MEANINGS.entries:
        MEANINGS.entries[host_function] = MEANINGS.entries[original]
