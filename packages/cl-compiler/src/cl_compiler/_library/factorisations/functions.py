"""What `np.linalg.eigh`, `svd` and `qr`, and their relatives, mean in a kernel."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cl_compiler._intrinsics import constant_call
from cl_compiler._library.array_library import inexact, one_matrix, refuse, square_matrix
from cl_compiler._library.factorisations.householder import factor_qr
from cl_compiler._library.factorisations.jacobi import factor_eigh, factor_svd
from cl_compiler._library.factorisations.teams import Team
from cl_compiler._typing.meanings import Meanings

meanings = Meanings()


class EighResult(NamedTuple):
    """Column i of the eigenvectors belongs to eigenvalue i."""

    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    """The matrix is `U * S @ Vh`."""

    U: Any
    S: Any
    Vh: Any


class QRResult(NamedTuple):
    """The matrix is `Q @ R`."""

    Q: Any
    R: Any


def _floating(matrix: Any) -> Any:
    """A copy, whose shape is known at compile time."""
    if matrix.dtype == np.float16:
        refuse("array type float16 is unsupported in linalg", "Convert the matrix to float32.")
    return np.array(matrix, inexact(matrix))


def _alone(matrix: Any, count: Any, width: Any, has_singular_vectors: Any = False) -> tuple[Team, Any]:
    """This work-item as a team, and its work array."""
    team = constant_call(Team.alone, len(matrix) * width, matrix.dtype.kind == "c", has_singular_vectors)
    return team, np.empty((count, len(matrix), width), matrix.dtype)


def _eigenpairs(a: Any, triangle: Any, has_vectors: Any) -> Any:
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    matrix = _floating(square_matrix(a))
    values, vectors = np.empty(len(matrix), matrix.real.dtype), np.empty_like(matrix) if has_vectors else None
    team, work = _alone(matrix, 1 + has_vectors, len(matrix))
    if not factor_eigh(team, matrix, triangle in ("U", "u"), work, values, vectors):
        raise np.linalg.LinAlgError("Eigenvalues did not converge")
    return EighResult(values, vectors)


@meanings.overload(np.linalg.eigh)
def _eigh(a: Any, UPLO: str = "L") -> Any:
    return _eigenpairs(a, UPLO, True)


@meanings.overload(np.linalg.eigvalsh)
def _eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return _eigenpairs(a, UPLO, False).eigenvalues


@meanings.overload(np.linalg.svd)
def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    matrix = _floating(square_matrix(a) if hermitian else one_matrix(a))
    if hermitian:  # Only the lower triangle counts.
        alone = constant_call(Team.alone, matrix.size, matrix.dtype.kind == "c")
        for row in alone.serial(0, len(matrix)):
            matrix[row, row] = matrix[row, row].real
            for column in alone.serial(0, row):
                matrix[column, row] = matrix[row, column].conjugate()
    is_wide = len(matrix) < matrix.shape[1]
    tall = matrix.T if is_wide else matrix
    height, n = tall.shape
    width = height if full_matrices and compute_uv else n
    values = np.empty(n, matrix.real.dtype)
    u, vh = (
        (np.empty((height, width), tall.dtype), np.empty((n, n), tall.dtype)) if compute_uv else (None, None)
    )
    team, work = _alone(tall, 2 if compute_uv else 1, width, compute_uv)
    if not factor_svd(team, tall, work, u, values, vh):
        raise np.linalg.LinAlgError("SVD did not converge")
    if u is None or vh is None:
        return values
    return SVDResult(vh.T.copy(), values, u.T.copy()) if is_wide else SVDResult(u, values, vh)


@meanings.overload(np.linalg.svdvals)
def _svdvals(x: Any, /) -> Any:
    return _svd(x, compute_uv=False)


@meanings.overload(np.linalg.qr)
def _qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"Unrecognized mode '{mode}'")
    matrix = _floating(one_matrix(a))
    height, width = matrix.shape
    inner = height if mode in ("complete", "raw") else min(height, width)
    r = np.empty((inner, width), matrix.dtype)
    q = np.empty((height, inner), matrix.dtype) if mode in ("reduced", "complete") else None
    taus = np.empty(min(height, width), matrix.dtype) if mode == "raw" else None
    team, work = _alone(matrix, 1, width) if q is None else _alone(matrix, 2, max(width, inner))
    factor_qr(team, matrix, work, q, r, taus)
    if mode == "raw":
        return r.T, taus
    return r if q is None else QRResult(q, r)
