"""Matrix products and the other sums of products."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array.arguments import ArrayLike, as_axes, as_axis, as_integers, check_numbers
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_array, as_arrays, zeros
from cl_array._array.float_errors import check_sums
from cl_array._array.inspection import result_type
from cl_array._array.scalars import as_result
from cl_array._array.views import broadcast_to, diagonal, moveaxis
from cl_array._base import tuning
from cl_array._base.dtypes import FLOAT16, FLOAT32, fitted
from cl_array._base.errstate import is_acting
from cl_array._base.layout import padded
from cl_array._base.tuning import is_cpu
from cl_array._functions.elementwise.composites import conjugated
from cl_array._functions.host import on_host, uses_numpy
from cl_array._functions.linalg.product_operands import accumulator_dtype
from cl_array._functions.linalg.short_products import short_product
from cl_array._functions.linalg.tall_products import tall_product
from cl_array._functions.linalg.tiled_product import multiply_into
from cl_array._functions.reductions import folds

_PLAIN_RANKS = frozenset({(2, 2), (2, 1), (1, 2), (3, 3)})


def promoted(name: str, first: ArrayLike, second: ArrayLike) -> tuple[CLArray, CLArray]:
    """The two operands of the function `name`, as arrays of their common dtype."""
    left, right = as_arrays(first, second)
    check_numbers(name, left, right)
    if left.dtype is right.dtype and fitted(left.dtype, left.device) is left.dtype:
        return left, right
    dtype = result_type(left, right)
    return left.astype(dtype, copy=False), right.astype(dtype, copy=False)


def sum_of_products(left: CLArray, right: CLArray, axis: int | None) -> CLArray:
    """One fused reduction, in the dtype of two arrays that broadcast. It does not wait."""
    if left.dtype.kind == "b":
        return folds.any(left & right, axis=axis)
    if left.dtype == FLOAT16:
        return folds.sum(left.astype(FLOAT32) * right, axis=axis).astype(FLOAT16)
    return folds.sum(left * right, axis=axis, dtype=left.dtype)


def _product_of_stacks(left: CLArray, right: CLArray, batch: tuple[int, ...]) -> CLArray:
    (rows, length), columns, dtype = left.shape[-2:], right.shape[-1], left.dtype
    shape = (*batch, rows, columns)
    work = math.prod(shape) * length
    if not work:
        return zeros(shape, dtype=dtype, device=left.device)
    if uses_numpy(left.device) and rows * columns > 1:
        if dtype == FLOAT16:
            return _product_of_stacks(left.astype(FLOAT32), right.astype(FLOAT32), batch).astype(FLOAT16)
        if (tall := tall_product(left, right)) is not None:
            return tall
        if dtype.kind in "fc" or work < tuning.INTEGER_PRODUCT_KERNEL_FROM:
            result = allocate(shape, dtype, left.device)
            with on_host("matmul", left, right, outputs=[result]) as operands:
                np.matmul(*operands)
            return result
    if math.prod(right.shape[:-2]) == 1 < math.prod(batch):
        # One matrix for the whole stack: the stack is one tall matrix.
        tall = _product_of_stacks(left.reshape(-1, length), right.reshape(length, columns), ())
        return tall.reshape(shape)
    if is_cpu(left.device):
        # The array of all products is never materialised, but must pass the check on allocation size.
        fits = work * max(dtype.itemsize, 4) <= left.device.max_allocation_size
        if min(rows, columns) <= tuning.CPU_THIN_PRODUCT and length > tuning.SHORT_PRODUCT and fits:
            return sum_of_products(left[..., None], right[..., None, :, :], -2)
    # Booleans are counted, and a CPU's kernel has no narrow types.
    working = accumulator_dtype(dtype) if dtype.kind == "b" or is_cpu(left.device) else dtype
    left, right = (
        broadcast_to(x.astype(working, copy=False), batch + x.shape[-2:]).reshape(-1, *x.shape[-2:])
        for x in (left, right)
    )
    result = allocate((len(left), rows, columns), working, left.device)
    multiply_into(result, left, right)
    return result.reshape(shape).astype(dtype, copy=False)


def _as_they_are(left: Any, right: Any) -> CLArray | None:
    """The product, if two operands need no preparation: they are small, or a GPU's kernels take them."""
    if type(left) is not CLArray or type(right) is not CLArray or left._device is not right._device:
        return None
    if (small := short_product(left, right)) is not None:
        return small
    device = left._device
    first, second, dtype = left.shape, right.shape, left.dtype
    ranks = len(first), len(second)
    if is_cpu(device) or dtype is not right.dtype or ranks not in _PLAIN_RANKS or first[:-2] != second[:-2]:
        return None
    if not 0 < first[-1] == second[-min(ranks[1], 2)]:
        return None
    if dtype.kind not in "iufc" or fitted(dtype, device) is not dtype or is_acting():
        return None
    result = allocate(first[:-1] + second[1:][-1:], dtype, device)
    multiply_into(result, left, right)
    return result


def _product_over(x1: ArrayLike, x2: ArrayLike, axes: Sequence[Any]) -> CLArray:
    left, right = as_arrays(x1, x2)
    named = [as_integers(each) for each in axes]
    counts = [min(left.ndim, 2), min(right.ndim, 2), (left.ndim > 1) + (right.ndim > 1)]
    if list(map(len, named)) != counts:
        raise ValueError(f"matmul: `axes` needs three entries, which here name {counts} axes")
    first, second, own = (range(-count, 0) for count in counts)
    result = matmul(moveaxis(left, named[0], first), moveaxis(right, named[1], second))
    return moveaxis(result, own, named[2])


def matmul(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: CLArray | None = None,
    *,
    axes: Sequence[Any] | None = None,
    casting: Any = "same_kind",
    dtype: DTypeLike | None = None,
) -> CLArray:
    """The matrix product over the last two axes, broadcast over the others. A vector counts as one line.

    `axes` names other axes: those of each operand, and then those of the result.
    """
    if dtype is not None:
        x1, x2 = (x.astype(dtype, casting=casting, copy=False) for x in as_arrays(x1, x2))
    if axes is not None:
        return deliver(_product_over(x1, x2, axes), out, casting)
    if casting != "same_kind":
        return deliver(matmul(x1, x2), out, casting)
    if (result := _as_they_are(x1, x2)) is not None:
        return result if out is None else deliver(result, out)
    left, right = promoted("matmul", x1, x2)
    if not (left.ndim and right.ndim):
        raise ValueError("matmul: an operand is a scalar; use * to scale an array")
    if left.shape[-1] != right.shape[-min(right.ndim, 2)]:
        raise ValueError(f"matmul: shapes {left.shape} and {right.shape} have a mismatch in the summed axis")
    if left.ndim == right.ndim == 1:
        return deliver(sum_of_products(left, right, None), out)
    if is_acting():
        check_sums(np.matmul, left.dtype, left, right)
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shape = batch + left.shape[-2:-1] + (right.shape[-1:] if right.ndim > 1 else ())
    left, right = left if left.ndim > 1 else left[None], right if right.ndim > 1 else right[:, None]
    result = _product_of_stacks(left, right, batch)
    return deliver(result if result.shape == shape else result.reshape(shape), out)


def vecdot(x1: ArrayLike, x2: ArrayLike, /, out: CLArray | None = None, *, axis: int = -1) -> CLArray:
    """The dot products of vectors along an axis, the first conjugated, broadcast over the other axes."""
    left, right = promoted("vecdot", x1, x2)
    if not (left.ndim and right.ndim):
        raise ValueError("vecdot: an operand is a scalar")
    left, right = (x if as_axis(axis, x.ndim) == x.ndim - 1 else moveaxis(x, axis, -1) for x in (left, right))
    if left.shape[-1] != right.shape[-1]:
        raise ValueError(f"vecdot: vectors of {left.shape[-1]} and {right.shape[-1]} elements do not match")
    return deliver(sum_of_products(conjugated(left), right, -1), out)


def vdot(a: ArrayLike, b: ArrayLike, /) -> CLArray:
    """The dot product of two flattened arrays, the first conjugated."""
    left, right = promoted("vdot", a, b)
    if left.size != right.size:
        raise ValueError(f"vdot: arrays of {left.size} and {right.size} elements do not match")
    if left.shape != right.shape:
        left, right = left.reshape(-1), right.reshape(-1)
    return sum_of_products(conjugated(left), right, None)


def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> CLArray:
    """The sums of products over pairs of axes: two lists, or a number of last and first ones."""
    left, right = promoted("tensordot", a, b)
    if not isinstance(axes, Iterable):
        (count,) = as_integers(axes)
        axes = range(-count, 0), range(count)
    first, second = map(as_integers, axes)
    if len(set(first)) < len(first) or len(set(second)) < len(second):
        raise ValueError("duplicate axes are not allowed in tensordot")
    if len(first) != len(second):
        raise ValueError(f"shape-mismatch for sum: {len(first)} axes against {len(second)}")
    for one, other in zip(first, second, strict=True):
        if not (-left.ndim <= one < left.ndim and -right.ndim <= other < right.ndim):
            raise IndexError(
                f"tensordot: axes {one} and {other} are not both in {left.shape} and {right.shape}"
            )
        if left.shape[one] != right.shape[other]:
            raise ValueError(f"shape-mismatch for sum: lengths {left.shape[one]} and {right.shape[other]}")
    summed = as_axes(first, left.ndim), as_axes(second, right.ndim)
    length = math.prod([left.shape[axis] for axis in first])
    left = moveaxis(left, summed[0], range(left.ndim - len(summed[0]), left.ndim))
    right = moveaxis(right, summed[1], range(len(summed[1])))
    rows, columns = left.shape[: left.ndim - len(summed[0])], right.shape[len(summed[1]) :]
    product = matmul(left.reshape(math.prod(rows), length), right.reshape(length, math.prod(columns)))
    return product.reshape(rows + columns)


def dot(a: ArrayLike, b: ArrayLike, out: CLArray | None = None) -> CLArray:
    """The sums of products over the last axis of `a` and the last but one (or only) axis of `b`."""
    if type(b) is CLArray and len(b.shape) < 3 and (result := _as_they_are(a, b)) is not None:
        return result if out is None else deliver(result, out)
    left, right = promoted("dot", a, b)
    if not (left.ndim and right.ndim):
        return deliver(left * right, out)
    if right.ndim <= 2:
        return matmul(left, right, out)
    return deliver(tensordot(left, right, (-1, -2)), out)


def inner(a: ArrayLike, b: ArrayLike, /) -> CLArray:
    """The sums of products over the last axes."""
    left, right = promoted("inner", a, b)
    return as_result(tensordot(left, right, (-1, -1))) if left.ndim and right.ndim else left * right


def outer(a: ArrayLike, b: ArrayLike, out: CLArray | None = None) -> CLArray:
    """The matrix of the products of every pair of elements of two flattened arrays."""
    left, right = as_arrays(a, b)
    column = left[:, None] if left.ndim == 1 else left.reshape(-1, 1)
    return deliver(column * (right if right.ndim == 1 else right.reshape(-1)), out)


def kron(a: ArrayLike, b: ArrayLike) -> CLArray:
    """The Kronecker product: blocks of `b`, each scaled by an element of `a`."""
    left, right = as_arrays(a, b)
    rank = max(left.ndim, right.ndim)
    blocks, cells = (padded(x.shape, rank) for x in (left, right))
    left = left.reshape([extent for count in blocks for extent in (count, 1)])
    right = right.reshape([extent for count in cells for extent in (1, count)])
    return (left * right).reshape([one * other for one, other in zip(blocks, cells, strict=True)])


def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> CLArray:
    """The cross products of vectors, broadcast over the other axes. Older NumPy also takes two elements."""
    left, right = promoted("cross", a, b)
    if axis is not None:
        axisa = axisb = axisc = axis
    left, right = moveaxis(left, axisa, -1), moveaxis(right, axisb, -1)
    lengths = left.shape[-1], right.shape[-1]
    if not {2, 3}.issuperset(lengths):
        raise ValueError(f"cross takes vectors of 3 elements, not {lengths[0]} and {lengths[1]}")
    if 2 in lengths:
        np.cross(np.zeros(lengths[0]), np.zeros(lengths[1]))  # This warns or raises, by NumPy's release.

    def component(j: int, k: int) -> CLArray:
        if j == lengths[0] or k == lengths[1]:
            return -(left[..., k] * right[..., j])
        first = left[..., j] * right[..., k]
        return first if k == lengths[0] or j == lengths[1] else first - left[..., k] * right[..., j]

    if lengths == (2, 2):
        return component(0, 1)[...]  # NumPy gives no scalar here.
    result = allocate((*np.broadcast_shapes(left.shape[:-1], right.shape[:-1]), 3), left.dtype, left.device)
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        result[..., i] = component(j, k)
    return moveaxis(result, -1, axisc)


def trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: CLArray | None = None,
) -> CLArray:
    """The sum along a diagonal of two axes."""
    return folds.sum(diagonal(as_array(a), offset, axis1, axis2), axis=-1, dtype=dtype, out=out)
