"""Linear algebra: the Array API's `linalg` extension, and the other functions of NumPy's."""

from __future__ import annotations

from numpy.linalg import LinAlgError
from numpy.typing import DTypeLike

from cl_array._array import views as _views
from cl_array._array.arguments import ArrayLike
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_arrays
from cl_array._array.views import matrix_transpose
from cl_array._functions.linalg import products
from cl_array._functions.linalg.chains import matrix_power, multi_dot
from cl_array._functions.linalg.decompositions import (
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    svd,
    svdvals,
)
from cl_array._functions.linalg.norms import matrix_norm, norm, vector_norm
from cl_array._functions.linalg.products import matmul, tensordot, vecdot
from cl_array._functions.linalg.ranks import cond, lstsq, matrix_rank, pinv
from cl_array._functions.linalg.solving import cholesky, det, inv, slogdet, solve, tensorinv, tensorsolve

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> CLArray:
    """The cross products of vectors of three elements along an axis."""
    left, right = products.promoted("cross", x1, x2)
    if (lengths := (left.shape[axis], right.shape[axis])) != (3, 3):
        raise ValueError(f"cross takes vectors of 3 elements, not {lengths[0]} and {lengths[1]}")
    return products.cross(left, right, axis=axis)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> CLArray:
    """A diagonal of each matrix in the last two axes."""
    return _views.diagonal(x, offset, -2, -1)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> CLArray:
    """The outer product of two vectors."""
    left, right = as_arrays(x1, x2)
    if left.ndim != 1 or right.ndim != 1:
        raise ValueError(f"linalg.outer takes two vectors, not shapes {left.shape} and {right.shape}")
    return products.outer(left, right)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> CLArray:
    """The sum along a diagonal of each matrix in the last two axes."""
    return products.trace(x, offset, -2, -1, dtype)
