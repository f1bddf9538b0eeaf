"""NumPy's less common numerical functions, each a short formula of common ones."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array.arguments import ArrayLike
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array, as_arrays, asarray, ones
from cl_array._array.inspection import result_type
from cl_array._array.views import along, broadcast_shapes, ravel
from cl_array._base.dtypes import COMPLEX64, COMPLEX128, fitted
from cl_array._functions import sorting
from cl_array._functions.analysis.sampled import diff
from cl_array._functions.construction.joining import concatenate
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.elementwise.choosing import where
from cl_array._functions.elementwise.composites import conjugated
from cl_array._functions.linalg.products import matmul


def fix(x: ArrayLike, out: CLArray | None = None) -> Any:
    """The values rounded towards zero."""
    return ufuncs.trunc(x, out=out)


def ediff1d(ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None) -> CLArray:
    """The differences of neighbours in the flattened array, with some values before and after them."""
    flat = ravel(ary)
    parts = as_arrays(*(part for part in (to_begin, flat[1:] - flat[:-1], to_end) if part is not None))
    return parts[0] if len(parts) == 1 else concatenate(parts, None, dtype=flat.dtype)


def unwrap(
    p: ArrayLike, discont: float | None = None, axis: int = -1, *, period: float = 2 * np.pi
) -> CLArray:
    """Phases with whole periods added, so that neighbours differ by at most half a period, or `discont`."""
    phases = as_array(p)
    steps = diff(phases, axis=axis)
    dtype = result_type(steps, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = (steps + half) % period - half
    if half * 2 == period:  # A step of exactly half a period keeps its sign.
        wrapped = where((wrapped == -half) & (steps > 0), half, wrapped)
    shifts = where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    result, later = asarray(phases, dtype, copy=True), along(axis % phases.ndim, slice(1, None))
    result[later] = phases[later] + shifts.cumsum(axis)
    return result


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> CLArray:
    """The matrix whose columns are the first `N` powers of a vector, the highest first by default."""
    base = as_array(x)
    if base.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    dtype = fitted(np.promote_types(base.dtype, int), base.device)
    factors = ones((base.size, base.size if N is None else N), dtype, device=base.device)
    factors[:, 1:] = base[:, None]
    return factors.cumprod(1) if increasing else factors.cumprod(1)[:, ::-1].copy()


def real_if_close(a: ArrayLike, tol: float = 100) -> CLArray:
    """The real parts, if all imaginary ones are below `tol`. Above 1, that counts in epsilons. It waits."""
    array = asarray(a)
    if array.dtype.kind != "c":
        return array
    limit = tol * np.finfo(array.dtype).eps if tol > 1 else tol
    return array.real if (abs(array.imag) < limit).all() else array


def sort_complex(a: ArrayLike) -> CLArray:
    """The values as complex numbers, sorted by their real and then their imaginary parts."""
    ordered = sorting.sort(a)
    if ordered.dtype.kind == "c":
        return ordered
    return ordered.astype(COMPLEX64 if ordered.dtype.char in "bhBH" else fitted(COMPLEX128, ordered.device))


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> Any:
    """Whether two arrays broadcast together and are then equal."""
    first, second = as_arrays(a1, a2)
    try:
        broadcast_shapes(first.shape, second.shape)
    except ValueError:
        return False
    return bool((first == second).all())


def matvec(
    x1: ArrayLike, x2: ArrayLike, /, out: CLArray | None = None, *, dtype: DTypeLike | None = None
) -> CLArray:
    """The product of each matrix and each vector, broadcast over the leading axes."""
    matrices, vectors = _with_ranks("matvec", x1, x2, 2, 1)
    return deliver(matmul(matrices, vectors[..., None], dtype=dtype)[..., 0], out)


def vecmat(
    x1: ArrayLike, x2: ArrayLike, /, out: CLArray | None = None, *, dtype: DTypeLike | None = None
) -> CLArray:
    """The product of each conjugated vector and each matrix, broadcast over the leading axes."""
    vectors, matrices = _with_ranks("vecmat", x1, x2, 1, 2)
    return deliver(matmul(conjugated(vectors)[..., None, :], matrices, dtype=dtype)[..., 0, :], out)


def _with_ranks(name: str, x1: ArrayLike, x2: ArrayLike, first: int, second: int) -> tuple[CLArray, CLArray]:
    left, right = as_arrays(x1, x2)
    if left.ndim < first or right.ndim < second:
        raise ValueError(f"{name} needs operands with at least {first} and {second} dimensions")
    return left, right
