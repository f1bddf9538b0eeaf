"""The one table from Python callables to their meaning on a device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Lowering:
    """Compiler code that stands for a callable: it takes the Context, then the call's values."""

    function: Callable[..., Any]
    elementwise: bool = False
    """Whether it takes numbers alone, and the front end maps it over arrays."""


MEANINGS: dict[object, Lowering | Callable[..., Any]] = {}
"""Each callable's Lowering, or the kernel-language function that replaces it."""


def lowers(*callables: object, elementwise: bool = False) -> Callable[[_Function], _Function]:
    """Register the decorated function as the Lowering of some callables."""

    def register(function: _Function) -> _Function:
        MEANINGS.update(dict.fromkeys(callables, Lowering(function, elementwise)))
        return function

    return register


def overload(host_function: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Make kernels call the decorated function wherever they call `host_function`.

    Use it for a function that kernels cannot compile, such as one written in C. The host is not affected.
    """
    if not callable(host_function):
        raise TypeError(f"overload() takes the function to replace, not {type(host_function).__name__}")

    def register(function: _Function) -> _Function:
        MEANINGS[host_function] = function
        return function

    return register


def has_overload(host_function: Callable[..., Any]) -> bool:
    """Whether a function has a meaning in kernels other than its own code."""
    return host_function in MEANINGS


def alias(host_function: Callable[..., Any], original: Callable[..., Any]) -> None:
    """Give a function the meaning that another now has in kernels, if that has one."""
    if original in MEANINGS:
        MEANINGS[host_function] = MEANINGS[original]
