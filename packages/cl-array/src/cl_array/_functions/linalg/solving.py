"""Solutions, inverses, determinants and Cholesky factors."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from cl_array._array.arguments import ArrayLike, as_axes
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_array, as_arrays
from cl_array._array.scalars import as_result
from cl_array._array.views import broadcast_shapes, moveaxis
from cl_array._base import tuning
from cl_array._base.dtypes import real_dtype
from cl_array._base.groups import launch_groups
from cl_array._base.language import clc
from cl_array._functions.host import uses_numpy
from cl_array._functions.kernels import kernel
from cl_array._functions.linalg import elimination, small
from cl_array._functions.linalg.cholesky import lower_factors
from cl_array._functions.linalg.operands import (
    as_stack,
    check_square,
    clear_flag,
    inexact,
    lapack_result,
    with_lapack,
    working_dtype,
)

_LOG_2 = math.log(2)


class SlogdetResult(NamedTuple):
    """The determinant is `sign * exp(logabsdet)`."""

    sign: CLArray
    logabsdet: CLArray


def _uses_lapack(a: CLArray, sides: int = 1) -> bool:
    """On a CPU, kernels win only for a long stack of small matrices with few right-hand sides."""
    if not uses_numpy(a.device):
        return False
    return a.size < tuning.CPU_FACTOR_KERNEL_FROM or not small.is_small(a) or sides > 8


def _widened(a: CLArray) -> CLArray:
    return a if (dtype := working_dtype(a)) == a.dtype else a.astype(dtype)


def _narrowed(result: CLArray, dtype: np.dtype[Any]) -> CLArray:
    return result if result.dtype == dtype else result.astype(dtype)


def solve_stack(a: CLArray, b: CLArray | None) -> tuple[CLArray, CLArray]:
    """By kernels: the solutions, or for None the inverses, and a flag that is set if a matrix is singular."""
    if not small.is_small(a):
        return elimination.solutions(a, b)
    count, n, width = shape = a.shape if b is None else b.shape
    result, failed = allocate(shape, a.dtype, a.device), clear_flag(a)
    small.solve_each(a, b, result, failed, n, global_size=count * width)
    return result, failed


def _solve_stack(a: CLArray, b: CLArray | None) -> CLArray:
    result, failed = solve_stack(_widened(a), None if b is None else _widened(b))
    if failed.get():
        raise LinAlgError("Singular matrix")
    return _narrowed(result, a.dtype)


def solve(a: ArrayLike, b: ArrayLike) -> CLArray:
    """The x of `a @ x == b`, for stacks that broadcast. `b` is a vector only if it has one axis."""
    a, b = inexact(a, b)
    check_square(a)
    if not b.ndim or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise ValueError(f"solve: matrices of shape {a.shape} do not match a `b` of shape {b.shape}")
    if _uses_lapack(a, b.shape[-1] if b.ndim > 1 else 1):
        return lapack_result(np.linalg.solve, a, b)
    sides = b if b.ndim > 1 else b[:, None]
    batch = broadcast_shapes(a.shape[:-2], sides.shape[:-2]) if a.ndim + sides.ndim > 4 else ()
    shape = batch + b.shape[-2:]
    if 0 in shape:
        return allocate(shape, a.dtype, a.device)
    if math.prod(a.shape[:-2]) == 1 < math.prod(batch) and not small.is_small(a):
        # One matrix for all: it is factored once, with the right-hand sides side by side.
        wide = moveaxis(sides, -2, 0)
        result = _solve_stack(as_stack(a), wide.reshape(1, len(wide), -1))
        return moveaxis(result.reshape(wide.shape), 0, -2).reshape(shape)
    return _solve_stack(as_stack(a, batch), as_stack(sides, batch)).reshape(shape)


def inv(a: ArrayLike) -> CLArray:
    """The inverse of each matrix."""
    (a,) = inexact(a)
    check_square(a)
    if _uses_lapack(a):
        return lapack_result(np.linalg.inv, a)
    return _solve_stack(as_stack(a), None).reshape(a.shape) if a.size else a.copy()


def _scaled(z: Any, exponent: Any) -> Any:
    if z.dtype.kind == "c":
        return z.dtype.type(complex(np.ldexp(z.real, exponent), np.ldexp(z.imag, exponent)))
    return np.ldexp(z, exponent)


def _normalised(z: Any) -> Any:
    """A number near 1 in size, and the power of two that was taken out of it."""
    exponent = np.frexp(max(abs(z.real), abs(z.imag)))[1]
    return _scaled(z, -exponent), exponent


def _times(one: Any, other: Any) -> Any:
    product, carried = _normalised(one[0] * other[0])
    return product, one[1] + other[1] + carried


@kernel
def _multiply_out(pivots: Any, determinants: Any, signs: Any, logarithms: Any, by_groups: clc.Const) -> None:
    """The exponent is kept apart, so that only a determinant that is itself out of range overflows."""
    i, total = clc.group_id(0) if by_groups else clc.global_id(0), (pivots.dtype.type(1), np.int32(0))
    for pivot in pivots[i, clc.local_id(0) :: clc.local_size(0)] if by_groups else pivots[i]:
        total = _times(total, _normalised(pivot))
    product, exponent = clc.group_reduce(_times, total) if by_groups else total
    if by_groups and clc.local_id(0):
        return
    size = abs(product)
    determinants[i] = 0 if size == 0 else _scaled(product, exponent)
    signs[i] = np.sign(product)
    logarithms[i] = np.log(2 * size) + size.dtype.type(exponent - 1) * _LOG_2


def _determinants(a: CLArray) -> list[CLArray]:
    """The determinants, their signs and the logarithms of their sizes."""
    stack = _widened(as_stack(a))
    count, n, _ = stack.shape
    if stack.size and not small.is_small(a):
        pivots = elimination.pivots_of(stack)
    else:
        pivots = allocate((count, n), stack.dtype, a.device)
        if stack.size:
            small.pivots_of_each(stack, pivots, n, global_size=count)
    results = [allocate((count,), dtype, a.device) for dtype in (a.dtype, a.dtype, real_dtype(a.dtype))]
    if n > tuning.SHORT_LINE:
        launch_groups(_multiply_out, a.device, count, tuning.SMALL_GROUP, pivots, *results, True)
    else:
        _multiply_out(pivots, *results, False, global_size=count)
    return [as_result(each.reshape(a.shape[:-2])) for each in results]


def det(a: ArrayLike) -> CLArray:
    """The determinant of each matrix."""
    (a,) = inexact(a)
    check_square(a)
    return lapack_result(np.linalg.det, a) if _uses_lapack(a) else _determinants(a)[0]


def slogdet(a: ArrayLike) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its size, which does not overflow."""
    (a,) = inexact(a)
    check_square(a)
    parts = with_lapack(np.linalg.slogdet, a) if _uses_lapack(a) else _determinants(a)[1:]
    return SlogdetResult(*parts)


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> CLArray:
    """The lower triangular L of `L @ conj(L.mT) == x`, or the upper factor. Reads that triangle only."""
    (a,) = inexact(x)
    check_square(a)
    if _uses_lapack(a):
        return lapack_result(np.linalg.cholesky, a, upper=upper)
    if not a.size:
        return a.copy()
    # The transpose of a Hermitian matrix is its conjugate, whose lower factor is the upper one's transpose.
    stack = _widened(as_stack(a.mT if upper else a))
    if small.is_small(a):
        result, failed = allocate(stack.shape, stack.dtype, a.device), clear_flag(a)
        small.cholesky_of_each(stack, result, failed, a.shape[-1], global_size=len(stack))
    else:
        result, failed = lower_factors(stack)
    if np.count_nonzero(failed.get()):
        raise LinAlgError("Matrix is not positive definite")
    result = _narrowed(result, a.dtype).reshape(a.shape)
    return result.mT if upper else result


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
