"""What an array library or a kernel interface builds on. See docs/extending-compiler.md."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from cl_compiler import _pipeline, _source
from cl_compiler._collective.atomics import acquire, add_and_release
from cl_compiler._collective.philox import integer_from_bits, normals_from_bits, uniform_from_bits
from cl_compiler._intrinsics import (
    constant_call,
    independent,
    launch_argument,
    launch_rank,
    read_only,
    stop_unless,
)
from cl_compiler._kernels.inference import infer
from cl_compiler._kernels.kernel import Kernel, launch_site, make_options, resizable_site
from cl_compiler._kernels.template_site import TemplateSite
from cl_compiler._language import alias, has_overload
from cl_compiler._launch.templates import Count, Operand, Restrided, fill
from cl_compiler._library.factorisations.householder import factor_qr, reflector
from cl_compiler._library.factorisations.jacobi import factor_eigh, factor_svd
from cl_compiler._library.factorisations.scaling import scale_for, times
from cl_compiler._library.factorisations.teams import Team
from cl_compiler._settings import simulates
from cl_compiler._source import Definition, generated
from cl_compiler._source.annotated import signature_of
from cl_compiler._typing.libraries import is_library, register_library

__all__ = [
    "Count",
    "Definition",
    "Operand",
    "Restrided",
    "Team",
    "TemplateSite",
    "acquire",
    "add_and_release",
    "alias",
    "constant_call",
    "definition",
    "factor_eigh",
    "factor_qr",
    "factor_svd",
    "fill",
    "generated",
    "has_overload",
    "independent",
    "infer",
    "integer_from_bits",
    "is_library",
    "launch_argument",
    "launch_rank",
    "launch_site",
    "library_kernel",
    "normals_from_bits",
    "read_only",
    "reflector",
    "register_library",
    "resizable_site",
    "scale_for",
    "signature_of",
    "simulates",
    "stop_unless",
    "times",
    "uniform_from_bits",
]


def definition(function: FunctionType) -> Definition:
    """The syntax of the code that a function runs, from its source or its bytecode. Raises CompileError."""
    return _pipeline.stage(_source.definition)(function)


def library_kernel(**options: Any) -> Callable[[Callable[..., Any]], Kernel]:
    """Like `kernel(**options)`, for the kernels of a package that has called `register_library`.

    With `boundscheck=False`, the library's own indices are neither checked nor counted from the end, unless
    they are negative constants. The user's functions that the kernel calls keep their checks.
    """
    return functools.partial(Kernel, options=make_options(**options, library=True))
