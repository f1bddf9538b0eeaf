"""Which modules are library code rather than the user's.

The compiler takes a library's globals as constants, and leaves its lines out of error messages.
"""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType

_REGISTERED = {"cl_compiler": True}


def register_library(package: str, *, exclude: Iterable[str] = ()) -> None:
    """Treat a package and its submodules, apart from those excluded, as library code.

    Call it before any of the package's functions is compiled.
    """
    _REGISTERED.update({package: True, **dict.fromkeys(exclude, False)})


def is_library(module: str) -> bool:
    """Whether the module with this name is library code."""
    while module and module not in _REGISTERED:
        module = module.rpartition(".")[0]
    return _REGISTERED.get(module, False)


def module_of(function: FunctionType) -> str:
    """The name of the module that defines a function. `functools.wraps` overwrites `__module__`."""
    return function.__globals__.get("__name__") or ""


def is_library_function(function: FunctionType) -> bool:
    """Whether a library defines a function."""
    return is_library(module_of(function))
