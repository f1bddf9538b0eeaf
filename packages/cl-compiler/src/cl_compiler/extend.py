"""What an array library or a kernel interface builds on. See docs/extending-compiler.md."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from cl_compiler._collective.philox import integer_from_bits, normals_from_bits, uniform_from_bits
from cl_compiler._front.table import alias, has_overload
from cl_compiler._inference import infer
from cl_compiler._intrinsics import constant_call, launch_argument, launch_rank, read_only, stop_unless
from cl_compiler._kernel import Kernel, make_options
from cl_compiler._launch_site import launch_site

__all__ = [
    "alias",
    "constant_call",
    "has_overload",
    "infer",
    "integer_from_bits",
    "launch_argument",
    "launch_rank",
    "launch_site",
    "library_kernel",
    "normals_from_bits",
    "read_only",
    "stop_unless",
    "uniform_from_bits",
]


def library_kernel(**options: Any) -> Callable[[Callable[..., Any]], Kernel]:
    """Like `kernel(**options)`, for the kernels of cl-array.

    With `boundscheck=False`, the library's own indices are neither checked nor counted from the end, unless
    they are negative constants. The user's functions that the kernel calls keep their checks.
    """
    return functools.partial(Kernel, options=make_options(**options, library=True))
