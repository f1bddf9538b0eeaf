"""The dtypes and shapes that linear algebra takes, and calls to the host's LAPACK."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.linalg import LinAlgError

from cl_array._array import direct
from cl_array._array.arguments import ArrayLike, check_numbers
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_arrays, zeros
from cl_array._array.views import broadcast_to
from cl_array._base.dtypes import FLOAT16, FLOAT64, fitted
from cl_array._base.errstate import quiet
from cl_array._base.language import require_compiler
from cl_array._functions.host import on_host, uploaded, uses_numpy, with_numpy


def inexact(*values: ArrayLike) -> list[CLArray]:
    """Arrays in the one floating dtype that NumPy would give their result."""
    require_compiler()
    arrays = as_arrays(*values)
    check_numbers("linalg", *arrays)
    if any(x.dtype == FLOAT16 for x in arrays):
        raise TypeError("array type float16 is unsupported in linalg")
    dtype = np.result_type(*(x.dtype if x.dtype.kind in "fc" else FLOAT64 for x in arrays))
    dtype = fitted(dtype, arrays[0].device)
    return [x if x.dtype == dtype else x.astype(dtype) for x in arrays]


def working_dtype(a: CLArray) -> np.dtype[Any]:
    """What kernels compute in. On a CPU that is double precision, as in the LAPACK that they replace."""
    return fitted(np.promote_types(a.dtype, FLOAT64), a.device) if uses_numpy(a.device) else a.dtype


def as_stack(a: CLArray, batch: tuple[int, ...] | None = None) -> CLArray:
    """Matrices with one leading axis, after any broadcast over the axes of a batch."""
    if batch is not None and a.shape[:-2] != batch:
        a = broadcast_to(a, batch + a.shape[-2:])
    return a if a.ndim == 3 else a[None] if a.ndim == 2 else a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:])


def clear_flag(like: CLArray) -> CLArray:
    """One zero, which a kernel sets to report a bad matrix."""
    return zeros(1, np.int32, device=like.device)


def check_matrices(a: CLArray) -> None:
    """Refuse what is not a stack of matrices."""
    if a.ndim < 2:
        raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")


def check_square(a: CLArray) -> None:
    """Refuse what is not a stack of square matrices."""
    check_matrices(a)
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"Last 2 dimensions of the array must be square, and its shape is {a.shape}")


def with_lapack(function: Callable[..., Any], *arrays: CLArray, **options: Any) -> Any:
    """Call NumPy on the arrays' own bytes if the host shares them, else on copies, and upload its results."""
    device = arrays[0].device
    if "shared_memory" not in device.features:
        return with_numpy(function, device, *arrays, **options)
    small = [direct.readable(array, is_needed=True) for array in arrays]
    if not any(each is None for each in small):
        return uploaded(quiet().run(function, *small, **options), device)
    with on_host(function.__name__, *arrays) as operands:
        results = function(*operands, **options)
    return uploaded(results, device)


def lapack_result(function: Callable[..., Any], *arrays: CLArray, **options: Any) -> CLArray:
    """`with_lapack` for a function that has one result."""
    return cast(CLArray, with_lapack(function, *arrays, **options))
