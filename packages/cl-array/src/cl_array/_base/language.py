"""The optional compiler. Without cl-compiler, cl_array imports and fails only when it needs a kernel."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

__all__ = ["HAS_COMPILER", "clc", "compiler", "require_compiler"]

HAS_COMPILER = importlib.util.find_spec("cl_compiler") is not None

if TYPE_CHECKING or HAS_COMPILER:
    import cl_compiler as clc
    from cl_compiler import extend as compiler

    compiler.register_library("cl_array")
else:
    clc = compiler = None


def require_compiler() -> None:
    """Raise the error that names the missing extra, unless cl-compiler is installed."""
    if not HAS_COMPILER:
        raise ImportError(
            'computing on a CLArray needs cl-compiler; install it with: pip install "cl-array[compiler]"',
            name="cl_compiler",
        )


def build_kernel(function: Callable[..., None], **options: Any) -> Any:
    """A library kernel for a function. It has no bounds checks unless the options ask for them."""
    require_compiler()
    return compiler.library_kernel(**{"boundscheck": False, **options})(function)
