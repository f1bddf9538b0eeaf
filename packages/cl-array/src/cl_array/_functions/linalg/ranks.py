"""What is made of singular values: ranks, condition numbers, pseudo-inverses and least squares."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from cl_array._array.arguments import ArrayLike
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, asarray
from cl_array._array.scalars import as_result
from cl_array._array.transfer import downloaded
from cl_array._base.dtypes import real_dtype
from cl_array._functions.construction.joining import concatenate
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.elementwise.choosing import where
from cl_array._functions.elementwise.composites import conjugated
from cl_array._functions.host import uploaded, uses_numpy
from cl_array._functions.linalg.decompositions import has_svd_kernels, svd, svdvals
from cl_array._functions.linalg.norms import norm
from cl_array._functions.linalg.operands import as_stack, check_square, inexact, lapack_result, with_lapack
from cl_array._functions.linalg.products import matmul
from cl_array._functions.linalg.reflections import reflected
from cl_array._functions.linalg.solving import solve_stack
from cl_array._functions.linalg.strips import back_substitute, substitute
from cl_array._functions.reductions import folds

_NOISE = 32
"""A singular value of up to this many epsilons of the largest may be nothing but rounding errors."""


def _for_each_matrix(tolerance: Any, like: CLArray) -> Any:
    """A tolerance that broadcasts against rows of singular values."""
    if isinstance(tolerance, int | float):
        return tolerance
    return asarray(tolerance, real_dtype(like.dtype), device=like.device)[..., None]


def _cutoff(a: CLArray, values: CLArray, rtol: Any) -> Any:
    default = max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)
    return values[..., :1] * _for_each_matrix(default if rtol is None else rtol, a)


def pinv(a: ArrayLike, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> CLArray:
    """The pseudo-inverse of each matrix, without the singular values up to `rtol` times the largest.

    `rtol`, or `rcond`, defaults to the longer side times the dtype's epsilon.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    (a,), rtol = inexact(a), rtol if rcond is None else rcond
    if a.ndim < 2 or not has_svd_kernels(a, True):
        return lapack_result(np.linalg.pinv, a, hermitian=hermitian, rtol=downloaded(rtol))
    u, values, vh = svd(a, full_matrices=False, hermitian=hermitian)
    inverses = 1 / where(values > _cutoff(a, values, rtol), values, math.inf)
    return matmul(conjugated(vh.mT), inverses[..., None] * conjugated(u.mT))


def matrix_rank(A: ArrayLike, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> CLArray:
    """How many singular values of each matrix exceed `tol`, or `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    (a,) = inexact(A)
    if a.ndim < 2 or not has_svd_kernels(a, False):
        options = {"tol": downloaded(tol), "hermitian": hermitian, "rtol": downloaded(rtol)}
        return lapack_result(np.linalg.matrix_rank, a, **options)
    values = svd(a, compute_uv=False, hermitian=hermitian)
    cutoff = _cutoff(a, values, rtol) if tol is None else _for_each_matrix(tol, a)
    return folds.count_nonzero(values > cutoff, axis=-1)


def cond(x: ArrayLike, p: Any = None) -> CLArray:
    """The condition number of each matrix in the norm of order `p`."""
    (a,) = inexact(x)
    is_spectral = p is None or p in {2, -2}
    if a.ndim < 2 or not has_svd_kernels(a, False) or (uses_numpy(a.device) and not is_spectral):
        return lapack_result(np.linalg.cond, a, p=p)
    if is_spectral:
        values = svdvals(a)
        with np.errstate(all="ignore"):
            ratios = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        check_square(a)
        inverses = solve_stack(as_stack(a), None)[0].reshape(a.shape)
        is_regular = folds.all(ufuncs.isfinite(inverses), axis=(-2, -1), keepdims=True)
        with np.errstate(all="ignore"):
            ratios = norm(a, p, (-2, -1)) * norm(where(is_regular, inverses, math.nan), p, (-2, -1))
    has_nan = folds.any(ufuncs.isnan(a), axis=(-2, -1))
    return as_result(where(ufuncs.isnan(ratios) & ~has_nan, math.inf, ratios))


def _solve_full_rank(a: CLArray, b: CLArray, rcond: float) -> tuple[CLArray, CLArray, CLArray] | None:
    """By QR: the solutions, residuals and singular values. None unless the rank is clearly full."""
    height, width = a.shape
    rank = min(height, width)
    state = reflected((concatenate([a, b], axis=1) if height >= width else conjugated(a.T))[None], rank)
    upper = state.upper(rank)
    values = svdvals(upper[0, :, :rank])
    found = values.get()
    if not found[-1] > found[0] * max(rcond, _NOISE * float(np.finfo(a.dtype).eps)):
        return None
    residuals = allocate((0,), values.dtype, a.device)
    if height < width:
        sides = b[None].mT.copy()
        substitute(conjugated(upper), sides)
        return matmul(state.unitary(rank)[0], sides[0].T), residuals, values
    x = allocate((1, width, b.shape[1]), a.dtype, a.device)
    back_substitute(upper.mT, x)
    if height > width:
        residuals = folds.sum(ufuncs.square(ufuncs.abs(state.rest()[0])), axis=0)
    return x[0], residuals, values


def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[CLArray, ...]:
    """The least-squares solution of `a @ x == b`, the residuals, the rank and the singular values."""
    (a, b), rcond = inexact(a, b), downloaded(rcond)
    for each in (a, b[:, None] if b.ndim == 1 else b):
        if each.ndim != 2:
            raise LinAlgError(f"{each.ndim}-dimensional array given. Array must be two-dimensional")
    if len(a) != len(b):
        raise LinAlgError(f"Incompatible dimensions: `a` has {len(a)} rows, and `b` has {len(b)}")
    if a.size and b.size and not uses_numpy(a.device):
        # NumPy computes in double precision, and takes its default from that.
        limit = max(a.shape) * float(np.finfo(float).eps) if rcond is None else float(rcond)
        if found := _solve_full_rank(a, b.reshape(len(b), -1), limit):
            x, residuals, values = found
            rank = uploaded(np.int32(len(values)), a.device)
            return x.reshape(a.shape[1:] + b.shape[1:]), residuals, rank, values
    results: tuple[CLArray, ...] = with_lapack(np.linalg.lstsq, a, b, rcond=rcond)
    return results
