"""SVD, QR and eigenvalues: the checks of their arguments, and the choice between kernels and LAPACK."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from cl_array._array.arguments import ArrayLike
from cl_array._array.clarray import CLArray
from cl_array._functions.construction import ranges
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.elementwise.choosing import where
from cl_array._functions.elementwise.composites import conjugated
from cl_array._functions.host import uses_numpy
from cl_array._functions.linalg import bidiagonal, stacks
from cl_array._functions.linalg.operands import (
    as_stack,
    check_matrices,
    check_square,
    clear_flag,
    inexact,
    lapack_result,
    with_lapack,
)
from cl_array._functions.linalg.products import matmul
from cl_array._functions.linalg.reflections import reflected
from cl_array._functions.reductions import folds

_OLD_MODES = {"f": "reduced", "full": "reduced", "e": "economic", "economic": "economic"}


class SVDResult(NamedTuple):
    """The matrix is `U * S @ Vh`."""

    U: CLArray
    S: CLArray
    Vh: CLArray


class QRResult(NamedTuple):
    """The matrix is `Q @ R`."""

    Q: CLArray
    R: CLArray


class EigResult(NamedTuple):
    """Column i of the eigenvectors belongs to eigenvalue i."""

    eigenvalues: CLArray
    eigenvectors: CLArray


def _complex(a: CLArray) -> CLArray:
    return a.astype(np.result_type(a.dtype, np.complex64), copy=False)


def _unstacked(parts: list[CLArray], like: CLArray) -> list[CLArray]:
    return [part.reshape(like.shape[:-2] + part.shape[1:]) for part in parts]


def has_svd_kernels(a: CLArray, has_vectors: bool, is_full: bool = False) -> bool:
    """Whether kernels decompose some matrices, rather than LAPACK."""
    if uses_numpy(a.device):
        return stacks.suits(a, stacks.svd_job(a.shape[-2], a.shape[-1], has_vectors, is_full))
    return a.size > 0 and (not has_vectors or min(a.shape[-2:]) <= stacks.LARGEST)


def _svd_of_stack(a: CLArray, has_vectors: bool, is_full: bool, failed: CLArray) -> list[CLArray]:
    """The values, and then any U and Vh. Those of a tall matrix come from those of its R."""
    _, height, width = a.shape
    if max(height, width) <= stacks.LARGEST:
        return stacks.factor(a, stacks.svd_job(height, width, has_vectors, is_full), failed)
    if height == width:
        return [bidiagonal.singular_values(a, failed)]
    if height < width:
        values, *vectors = _svd_of_stack(a.mT, has_vectors, is_full, failed)
        return [values, *(each.mT.copy() for each in vectors[::-1])]
    state = reflected(a, width)
    parts = _svd_of_stack(state.upper(width), has_vectors, False, failed)
    if has_vectors:
        q = state.unitary(height if is_full else width)
        parts[1] = matmul(q[..., :width], parts[1])
        if is_full:
            q[..., :width], parts[1] = parts[1], q
    return parts


def _from_lower_triangle(a: CLArray) -> CLArray:
    is_lower = ranges.tri(a.shape[-1], k=-1, dtype=bool, device=a.device)
    whole: CLArray = where(is_lower, a, where(is_lower.T, conjugated(a.mT), a.real))
    return whole


def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """The singular value decomposition of each matrix; without `compute_uv`, only the values."""
    (a,) = inexact(a)
    (check_square if hermitian else check_matrices)(a)
    has_vectors, is_full = bool(compute_uv), bool(full_matrices)
    if not has_svd_kernels(a, has_vectors, is_full):
        result = with_lapack(
            np.linalg.svd, a, full_matrices=is_full, compute_uv=has_vectors, hermitian=hermitian
        )
        return SVDResult(*result) if has_vectors else result
    a, failed = _from_lower_triangle(a) if hermitian else a, clear_flag(a)
    parts = _unstacked(_svd_of_stack(as_stack(a), has_vectors, is_full, failed), a)
    # As in NumPy, an infinity gives NaN and no error, though it puts a NaN in a tall matrix's R.
    if failed.get() and (folds.any(ufuncs.isnan(a)) or not folds.any(ufuncs.isinf(a))):
        raise LinAlgError("SVD did not converge")
    return SVDResult(parts[1], parts[0], parts[2]) if has_vectors else parts[0]


def svdvals(x: ArrayLike, /) -> CLArray:
    """The singular values of each matrix, largest first."""
    values: CLArray = svd(x, compute_uv=False)
    return values


def _qr_by_blocks(a: CLArray, mode: str) -> list[CLArray]:
    height, steps = a.shape[-2], min(a.shape[-2:])
    state, inner = reflected(as_stack(a), steps), height if mode == "complete" else steps
    if mode == "raw":
        return _unstacked([state.upper(height, with_vectors=True), state.taus], a)
    return _unstacked([state.upper(inner)] if mode == "r" else [state.upper(inner), state.unitary(inner)], a)


def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """The QR decomposition of each matrix. `mode` is "reduced", "complete", "r" or "raw"."""
    if mode not in ("reduced", "complete", "r", "raw", *_OLD_MODES):
        raise ValueError(f"Unrecognized mode '{mode}'")
    if mode in _OLD_MODES:
        warnings.warn(f"NumPy has deprecated the mode {mode!r} of qr", DeprecationWarning, stacklevel=2)
        return qr(a) if _OLD_MODES[mode] == "reduced" else qr(a, "raw")[0].mT
    (a,) = inexact(a)
    check_matrices(a)
    job = stacks.qr_job(a.shape[-2], a.shape[-1], mode)
    if stacks.suits(a, job):
        parts = stacks.factor(a, job)
    elif a.size and not uses_numpy(a.device):
        parts = _qr_by_blocks(a, mode)
    else:
        result = with_lapack(np.linalg.qr, a, mode=mode)
        return QRResult(*result) if mode in ("reduced", "complete") else result
    if mode == "raw":
        return parts[0].mT, parts[1]
    return parts[0] if mode == "r" else QRResult(parts[1], parts[0])


def _eigenpairs(x: ArrayLike, triangle: str, has_vectors: bool) -> list[CLArray]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    (a,) = inexact(x)
    check_square(a)
    job = stacks.eigh_job(a.shape[-1], triangle.upper() == "U", has_vectors)
    if not stacks.suits(a, job):
        if has_vectors:
            return list(with_lapack(np.linalg.eigh, a, UPLO=triangle))
        return [lapack_result(np.linalg.eigvalsh, a, UPLO=triangle)]
    failed = clear_flag(a)
    parts = stacks.factor(a, job, failed)
    if failed.get():
        raise LinAlgError("Eigenvalues did not converge")
    return parts


def eigh(a: ArrayLike, UPLO: str = "L") -> EigResult:
    """The eigenvalues, in rising order, and eigenvectors of each Hermitian matrix."""
    return EigResult(*_eigenpairs(a, UPLO, True))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> CLArray:
    """The eigenvalues of each Hermitian matrix, in rising order."""
    return _eigenpairs(a, UPLO, False)[0]


def eig(a: ArrayLike) -> EigResult:
    """The eigenvalues and eigenvectors of each matrix. They are complex whatever their values."""
    return EigResult(*map(_complex, with_lapack(np.linalg.eig, *inexact(a))))


def eigvals(a: ArrayLike) -> CLArray:
    """The eigenvalues of each matrix. They are complex whatever their values."""
    return _complex(lapack_result(np.linalg.eigvals, *inexact(a)))
