"""The kernel language, which is optional: without cl-compiler only launching a kernel fails."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import cl_array as xp
import cl_core as cl
from cl_core.extend import quirks

__all__ = ["HAS_COMPILER", "clc", "compiler", "is_cpu", "kernel", "require_compiler", "vectorises_items"]

HAS_COMPILER = importlib.util.find_spec("cl_compiler") is not None

if TYPE_CHECKING or HAS_COMPILER:
    import cl_compiler as clc
    from cl_compiler import extend as compiler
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
    """The kernel of a function of this library, whose indices are unchecked unless the options say so."""
    require_compiler()
    return compiler.library_kernel(**{"boundscheck": False, **options})(function)


def kernel(function: Callable[..., None] | None = None, /, **options: Any) -> Callable[..., Any]:
    """Decorate a kernel of this library. It is made at its first launch, so importing needs no compiler."""
    if function is None:
        return lambda function: kernel(function, **options)
    built = None

    def launch(*arguments: Any, **sizes: Any) -> Any:
        nonlocal built
        if built is None:
            built = build_kernel(function, **options)
        return xp._fusion.source.launch_with_sources(built, arguments, sizes)

    return launch


def is_cpu(device: cl.Device) -> bool:
    """Whether algorithms should take their CPU shape on a device."""
    return device.type == "cpu"


def vectorises_items(device: cl.Device) -> bool:
    """Whether a CPU's driver runs neighbouring work-items as one vector even if they have loops."""
    return is_cpu(device) and quirks(device).driver == "intel-cpu"
