"""The products that loops are made of, of vectors and small matrices. Dispatch is most of their cost."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_array._array import direct
from cl_array._array.clarray import CLArray
from cl_array._array.float_errors import check_sums
from cl_array._base import exact, exact_sums, tuning
from cl_array._base.dtypes import FLOAT64, DType, fitted
from cl_array._base.errstate import is_acting
from cl_array._base.language import HAS_COMPILER
from cl_array._base.layout import new_view, restrided
from cl_array._functions.elementwise.application import product_node
from cl_array._functions.host import uses_numpy
from cl_array._functions.linalg.tiled_product import multiply_in_order
from cl_array._functions.reductions import folds
from cl_array._lazy.graph import Node, stored
from cl_array._planning import reducers
from cl_core.extend import HOST, View


def _directly(function: exact.Exact, left: CLArray, right: CLArray, *options: Any) -> CLArray | None:
    if not tuning.is_small(right.size, right._device) or (x := direct.readable(left)) is None:
        return None
    y = direct.readable(right)
    return None if y is None else direct.attempt(function, left._device, *options, x, y)


def _summed(first: Node, second: Node, axis: int) -> CLArray:
    """The sums of the products of two nodes along an axis, in one fused reduction."""
    dtype = first.dtype
    reducer = reducers.folding(np.add, dtype, first.device)
    return folds.run_reduction(
        product_node(first, second), (axis,), reducer, False, (), folds.ignored(np.add, dtype)
    )


def _as_matrix(view: View, axis: int) -> View:
    """A matrix as it is, or a vector with a new axis of extent 1 at some position."""
    if len(view.shape) == 2:
        return view
    return restrided(view, (*view.shape, 1) if axis else (1, *view.shape), view.strides * 2)


def _in_order(left: CLArray, right: CLArray, dtype: DType) -> CLArray:
    first, second = left.__cl_view__(), right.__cl_view__()
    result = new_view(first.shape[:-1] + second.shape[1:], dtype, left._device)
    out = _as_matrix(result, len(first.shape) - 1)
    multiply_in_order()(_as_matrix(first, 0), _as_matrix(second, 1), out, global_size=(1, *out.shape))
    return CLArray(result)


def short_product(left: CLArray, right: CLArray) -> CLArray | None:
    """`left @ right` on one device, for vectors or small matrices of one dtype. A mistake gives None too."""
    device = left._device
    first, second = left._host, right._host
    if left._usage.queue is HOST is right._usage.queue and first.dtype is FLOAT64 is second.dtype:
        # The commonest cases of what follows, written out.
        if first.ndim == 1 and first.shape == second.shape and 0 < first.size <= tuning.DIRECT_UP_TO:
            if (result := direct.attempt(exact_sums.dot, device, True, first, second)) is not None:
                return result
        elif (
            0 < second.ndim <= first.ndim == 2
            and second.size < len(first) * second.size <= tuning.DIRECT_UP_TO
            and uses_numpy(device)
        ):
            return direct.attempt(exact_sums.product_by_blas, device, first, second)
    first, second = left._made or first, right._made or second
    dtype, ranks = first.dtype, (len(first.shape), len(second.shape))
    if dtype != second.dtype or dtype not in exact.DTYPES or not (0 < ranks[0] < 3 and 0 < ranks[1] < 3):
        return None
    if (length := first.shape[-1]) != second.shape[0] or not (first.size and second.size):
        return None
    is_plain = HAS_COMPILER and dtype.kind != "b" and fitted(dtype, device) is dtype
    if ranks == (1, 1):
        if (
            result := _directly(exact_sums.dot, left, right, device.type == "cpu")
        ) is not None or not is_plain:
            return result
        return None if is_acting() else _summed(left._operand, right._operand, 0)
    size = first.size // length * second.size // length
    if uses_numpy(device):
        return _directly(exact_sums.product_by_blas, left, right) if 1 < size <= tuning.DIRECT_UP_TO else None
    if not is_plain:
        return None
    is_tiny = length <= tuning.SHORT_PRODUCT and size * length <= tuning.TINY_PRODUCT
    if not is_tiny and (ranks == (2, 2) or size * length > tuning.SMALL_PRODUCT):
        return None
    if (
        result := _directly(
            exact_sums.product_in_order if is_tiny else exact_sums.product_by_sums, left, right
        )
    ) is not None:
        return result
    if is_acting():
        check_sums(np.matmul, dtype, left, right)
    if is_tiny:
        return _in_order(left, right, dtype)
    if ranks == (2, 1):
        return _summed(left._operand, right._operand, 1)
    return _summed(stored(_as_matrix(left.__cl_view__(), 1)), right._operand, 0)
