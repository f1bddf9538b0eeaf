"""The `jit` decorator."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from cl_array._jit.host.function import JitFunction


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    boundscheck: bool = True,
    fma: bool = False,
    fastmath: bool = False,
    default_float: DTypeLike | None = None,
    strict: bool = False,
) -> JitFunction: ...
@overload
def jit(
    *,
    boundscheck: bool = True,
    fma: bool = False,
    fastmath: bool = False,
    default_float: DTypeLike | None = None,
    strict: bool = False,
) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    boundscheck: bool = True,
    fma: bool = False,
    fastmath: bool = False,
    default_float: DTypeLike | None = None,
    strict: bool = False,
) -> JitFunction | Callable[[Callable[..., Any]], JitFunction]:
    """Compile a NumPy function, loops and all. It means what it means in CPython.

    Args:
        boundscheck: Whether a bad index raises IndexError. Without the check it may corrupt memory.
        fma: Whether `a * b + c` may round once.
        fastmath: Whether float arithmetic may also be reordered, and be assumed to stay finite.
        default_float: What a Python float is in kernels: float32 or float64. By default, the device's widest.
        strict: Whether a statement that only CPython can run is a CompileError.
    """
    # Programs that do not use `jit` should not pay for loading it.
    from cl_array._jit.front.tracer import Options
    from cl_array._jit.host.function import JitFunction

    weak = None if default_float is None else np.dtype(default_float)
    if weak is not None and weak not in (np.float32, np.float64):
        raise ValueError(f"default_float must be float32 or float64, not {weak}")
    options = Options(bool(boundscheck), bool(fma), bool(fastmath), weak, bool(strict))
    return (
        functools.partial(JitFunction, options=options)
        if function is None
        else JitFunction(function, options)
    )
