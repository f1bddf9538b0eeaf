"""What goes through the host's LAPACK on every device: SVD, QR, eigenvalues, and what is made of them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cl_array._array.arguments import ArrayLike
from cl_array._array.clarray import CLArray
from cl_array._array.transfer import downloaded
from cl_array._functions.linalg.operands import inexact, lapack_result, with_lapack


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


def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """The singular value decomposition of each matrix; without `compute_uv`, only the values."""
    options = {"full_matrices": full_matrices, "compute_uv": compute_uv, "hermitian": hermitian}
    result = with_lapack(np.linalg.svd, *inexact(a), **options)
    return SVDResult(*result) if compute_uv else result


def svdvals(x: ArrayLike, /) -> CLArray:
    """The singular values of each matrix, largest first."""
    return lapack_result(np.linalg.svdvals, *inexact(x))


def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """The QR decomposition of each matrix. `mode` is "reduced", "complete", "r" or "raw"."""
    result = with_lapack(np.linalg.qr, *inexact(a), mode=mode)
    return QRResult(*result) if mode in ("reduced", "complete") else result


def eigh(a: ArrayLike, UPLO: str = "L") -> EigResult:
    """The eigenvalues, in rising order, and eigenvectors of each Hermitian matrix."""
    return EigResult(*with_lapack(np.linalg.eigh, *inexact(a), UPLO=UPLO))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> CLArray:
    """The eigenvalues of each Hermitian matrix, in rising order."""
    return lapack_result(np.linalg.eigvalsh, *inexact(a), UPLO=UPLO)


def eig(a: ArrayLike) -> EigResult:
    """The eigenvalues and eigenvectors of each matrix. They are complex whatever their values."""
    return EigResult(*map(_complex, with_lapack(np.linalg.eig, *inexact(a))))


def eigvals(a: ArrayLike) -> CLArray:
    """The eigenvalues of each matrix. They are complex whatever their values."""
    return _complex(lapack_result(np.linalg.eigvals, *inexact(a)))


def pinv(a: ArrayLike, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> CLArray:
    """The pseudo-inverse of each matrix, without the singular values up to `rtol` times the largest.

    `rtol`, or `rcond`, defaults to the longer side times the dtype's epsilon.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    cutoff = downloaded(rtol if rcond is None else rcond)
    return lapack_result(np.linalg.pinv, *inexact(a), hermitian=hermitian, rtol=cutoff)


def matrix_rank(A: ArrayLike, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> CLArray:
    """How many singular values of each matrix exceed `tol`, or `rtol` times the largest."""
    tol, rtol = downloaded(tol), downloaded(rtol)
    return lapack_result(np.linalg.matrix_rank, *inexact(A), tol=tol, hermitian=hermitian, rtol=rtol)


def cond(x: ArrayLike, p: Any = None) -> CLArray:
    """The condition number of each matrix in the norm of order `p`."""
    return lapack_result(np.linalg.cond, *inexact(x), p=p)


def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[CLArray, ...]:
    """The least-squares solution of `a @ x == b`, the residuals, the rank and the singular values."""
    results: tuple[CLArray, ...] = with_lapack(np.linalg.lstsq, *inexact(a, b), rcond=downloaded(rcond))
    return results
