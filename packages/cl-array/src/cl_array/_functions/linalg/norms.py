"""Norms of vectors and matrices, as reductions that fuse with their operands."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cl_array._array.arguments import ArrayLike, Axes, as_axes
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_numbers
from cl_array._array.views import expand_dims, moveaxis
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.linalg.decompositions import svdvals
from cl_array._functions.reductions import folds


def _floating(x: ArrayLike) -> CLArray:
    a = as_numbers(x, "norm")
    return a if a.dtype.kind in "fc" else a.astype(float)


def _euclidean(a: CLArray, axes: tuple[int, ...], keepdims: bool) -> CLArray:
    if a.dtype == np.float16:
        return _euclidean(a.astype(np.float32), axes, keepdims).astype(np.float16)
    squares = a.real * a.real + a.imag * a.imag if a.dtype.kind == "c" else a * a
    total = folds.sum(squares, None if len(axes) == a.ndim else axes, keepdims=keepdims)
    result: CLArray = ufuncs.sqrt(total)
    return result


def _of_vectors(a: CLArray, order: Any, axes: tuple[int, ...], keepdims: bool) -> CLArray:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    order = 2 if order is None else float(order)
    if order == 2:
        return _euclidean(a, axes, keepdims)
    sizes = ufuncs.abs(a)
    if order == math.inf:
        return folds.max(sizes, axis=axes, keepdims=keepdims, initial=0)
    if order == -math.inf:
        return folds.min(sizes, axis=axes, keepdims=keepdims)
    if order == 0:
        return folds.count_nonzero(a, axis=axes, keepdims=keepdims).astype(sizes.dtype)
    if order == 1:
        return folds.sum(sizes, axis=axes, keepdims=keepdims)
    result: CLArray = folds.sum(sizes**order, axis=axes, keepdims=keepdims) ** (1 / order)
    return result


def _of_matrices(a: CLArray, order: Any, axes: tuple[int, ...], keepdims: bool) -> CLArray:
    if order in (None, "fro", "f"):
        return _euclidean(a, axes, keepdims)
    matrices = moveaxis(a, axes, (-2, -1))
    if order in (2, -2, "nuc"):
        values = svdvals(matrices)
    elif order in (1, -1, math.inf, -math.inf):
        values = folds.sum(ufuncs.abs(matrices), axis=-2 if abs(order) == 1 else -1)
    else:
        raise ValueError(f"Invalid norm order {order!r} for matrices")
    result = _of_vectors(values, 1 if order == "nuc" else order * math.inf, (values.ndim - 1,), False)
    return expand_dims(result, axes) if keepdims else result


def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> CLArray:
    """The norm of each vector that some axes span together."""
    a = _floating(x)
    return _of_vectors(a, ord, as_axes(axis, a.ndim), keepdims)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> CLArray:
    """The norm of each matrix in the last two axes."""
    return norm(x, ord, (-2, -1), keepdims)


def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> CLArray:
    """A vector norm over one axis, or a matrix norm over two. By default, the 2-norm of all elements."""
    a = _floating(x)
    axes = as_axes(axis, a.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return _of_vectors(a, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError(f"norm takes one axis or two, not {len(axes)}; vector_norm takes any number")
    return _of_matrices(a, ord, axes, keepdims)
