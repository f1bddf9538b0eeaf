"""Solutions, inverses, determinants and Cholesky factors."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from cl_array._array import views
from cl_array._array.arguments import ArrayLike, as_axes
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_array, as_arrays, zeros
from cl_array._array.scalars import as_result
from cl_array._array.views import broadcast_shapes, broadcast_to, moveaxis
from cl_array._base.dtypes import real_dtype
from cl_array._base.language import clc
from cl_array._functions.construction import ranges
from cl_array._functions.elementwise.choosing import where
from cl_array._functions.host import uses_numpy
from cl_array._functions.kernels import kernel
from cl_array._functions.linalg import blocked, small
from cl_array._functions.linalg.operands import check_square, inexact, lapack_result, with_lapack
from cl_array._functions.reductions import folds

_LOG_2 = math.log(2)


class SlogdetResult(NamedTuple):
    """The determinant is `sign * exp(logabsdet)`."""

    sign: CLArray
    logabsdet: CLArray


def _stack(a: CLArray, batch: tuple[int, ...]) -> CLArray:
    """Matrices broadcast over some axes, which become one."""
    if a.shape[:-2] != batch:
        a = broadcast_to(a, batch + a.shape[-2:])
    return a if a.ndim == 3 else a.reshape(math.prod(batch), *a.shape[-2:])


def _flag(like: CLArray) -> CLArray:
    return zeros(1, np.int32, device=like.device)


def _solve_stack(a: CLArray, b: CLArray | None) -> CLArray:
    """With no right-hand sides, the inverses."""
    count, n, width = shape = a.shape if b is None else b.shape
    if small.is_small(a):
        result, failed = allocate(shape, a.dtype, a.device), _flag(a)
        small.solve_each(a, b, result, failed, n, global_size=count * width)
    else:
        sides = ranges.eye(n, dtype=a.dtype, device=a.device)[None] if b is None else b
        columns, _ = blocked.eliminate(a, sides)
        result = blocked.back_substitute(columns)
        failed = folds.any(views.diagonal(columns, 0, 1, 2) == 0)
    if failed.get():
        raise LinAlgError("Singular matrix")
    return result


def solve(a: ArrayLike, b: ArrayLike) -> CLArray:
    """The x of `a @ x == b`, for stacks that broadcast. `b` is a vector only if it has one axis."""
    a, b = inexact(a, b)
    check_square(a)
    if not b.ndim or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise ValueError(f"solve: matrices of shape {a.shape} do not match a `b` of shape {b.shape}")
    if uses_numpy(a.device):
        return lapack_result(np.linalg.solve, a, b)
    sides = b if b.ndim > 1 else b[:, None]
    batch = broadcast_shapes(a.shape[:-2], sides.shape[:-2])
    shape = batch + b.shape[-2:]
    if 0 in shape:
        return allocate(shape, a.dtype, a.device)
    if math.prod(a.shape[:-2]) == 1 < math.prod(batch) and not small.is_small(a):
        # One matrix for all: it is factored once, with the right-hand sides side by side.
        wide = moveaxis(sides, -2, 0)
        result = _solve_stack(_stack(a, a.shape[:-2]), wide.reshape(1, len(wide), -1))
        return moveaxis(result.reshape(wide.shape), 0, -2).reshape(shape)
    return _solve_stack(_stack(a, batch), _stack(sides, batch)).reshape(shape)


def inv(a: ArrayLike) -> CLArray:
    """The inverse of each matrix."""
    (a,) = inexact(a)
    check_square(a)
    if uses_numpy(a.device):
        return lapack_result(np.linalg.inv, a)
    return _solve_stack(_stack(a, a.shape[:-2]), None).reshape(a.shape) if a.size else a.copy()


def _scaled(z: Any, exponent: Any) -> Any:
    if z.dtype.kind == "c":
        return z.dtype.type(complex(np.ldexp(z.real, exponent), np.ldexp(z.imag, exponent)))
    return np.ldexp(z, exponent)


def _normalised(z: Any) -> Any:
    """A number near 1 in size, and the power of two that was taken out of it."""
    exponent = np.frexp(max(abs(z.real), abs(z.imag)))[1]
    return _scaled(z, -exponent), exponent


@kernel
def _multiply_out(pivots: Any, determinants: Any, signs: Any, logarithms: Any) -> None:
    """The exponent is kept apart, so that only a determinant that is itself out of range overflows."""
    i = clc.global_id(0)
    product, exponent = pivots.dtype.type(1), np.int32(0)
    for pivot in pivots[i]:
        factor, own = _normalised(pivot)
        product, carried = _normalised(product * factor)
        exponent += own + carried
    size = abs(product)
    determinants[i] = 0 if size == 0 else _scaled(product, exponent)
    signs[i] = np.sign(product)
    logarithms[i] = np.log(2 * size) + size.dtype.type(exponent - 1) * _LOG_2


def _determinants(a: CLArray) -> list[CLArray]:
    """The determinants, their signs and the logarithms of their sizes."""
    stack = _stack(a, a.shape[:-2])
    count, n, _ = stack.shape
    if stack.size and not small.is_small(a):
        columns, swaps = blocked.eliminate(stack)
        diagonal = views.diagonal(columns, 0, 1, 2)
        pivots = where(swaps != 0, -diagonal, diagonal)
    else:
        pivots = allocate((count, n), a.dtype, a.device)
        if stack.size:
            small.pivots_of_each(stack, pivots, n, global_size=count)
    results = [allocate((count,), dtype, a.device) for dtype in (a.dtype, a.dtype, real_dtype(a.dtype))]
    _multiply_out(pivots, *results, global_size=count)
    return [as_result(each.reshape(a.shape[:-2])) for each in results]


def det(a: ArrayLike) -> CLArray:
    """The determinant of each matrix."""
    (a,) = inexact(a)
    check_square(a)
    return lapack_result(np.linalg.det, a) if uses_numpy(a.device) else _determinants(a)[0]


def slogdet(a: ArrayLike) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its size, which does not overflow."""
    (a,) = inexact(a)
    check_square(a)
    parts = with_lapack(np.linalg.slogdet, a) if uses_numpy(a.device) else _determinants(a)[1:]
    return SlogdetResult(*parts)


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> CLArray:
    """The lower triangular L of `L @ conj(L.mT) == x`, or the upper factor. Reads that triangle only."""
    (a,) = inexact(x)
    check_square(a)
    if uses_numpy(a.device):
        return lapack_result(np.linalg.cholesky, a, upper=upper)
    if not a.size:
        return a.copy()
    # The transpose of a Hermitian matrix is its conjugate, whose lower factor is the upper one's transpose.
    stack, failed = _stack(a.mT if upper else a, a.shape[:-2]), _flag(a)
    if small.is_small(a):
        result = allocate(stack.shape, a.dtype, a.device)
        small.cholesky_of_each(stack, result, failed, a.shape[-1], global_size=len(stack))
    else:
        result = blocked.cholesky(stack, failed)
    if failed.get():
        raise LinAlgError("Matrix is not positive definite")
    return result.reshape(a.shape).mT if upper else result.reshape(a.shape)


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Any = None) -> CLArray:
    """The x of `tensordot(a, x, x.ndim) == b`, after some `axes` of `a` are moved to the end."""
    left, right = as_arrays(a, b)
    if axes is not None:
        moved = as_axes(axes, left.ndim)
        left = moveaxis(left, moved, range(left.ndim - len(moved), left.ndim))
    shape = left.shape[right.ndim :]
    n = math.prod(shape)
    if left.size != n * n:
        raise LinAlgError(f"tensorsolve: shape {left.shape} is not square after its first {right.ndim} axes")
    return solve(left.reshape(n, n), right.reshape(-1)).reshape(shape)


def tensorinv(a: ArrayLike, ind: int = 2) -> CLArray:
    """The inverse with respect to `tensordot` over `ind` axes."""
    x = as_array(a)
    if ind < 1:
        raise ValueError(f"ind must be positive, not {ind}")
    return inv(x.reshape(math.prod(x.shape[:ind]), -1)).reshape(x.shape[ind:] + x.shape[:ind])
