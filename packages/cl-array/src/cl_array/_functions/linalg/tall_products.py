"""A CPU's products with one very tall matrix of a few columns, such as of points, on which BLAS is slow."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._base import tuning
from cl_array._base.language import clc
from cl_array._base.layout import pieces
from cl_array._functions.kernels import kernel
from cl_array._functions.reductions import folds

_RUN = 2048


@kernel(fma=True, across_items=False)
def _transform(left: Any, right: Any, out: Any, length: clc.Const, columns: clc.Const) -> None:
    levels: Any = length
    width: Any = columns
    first = clc.global_id(0) * _RUN
    for row in range(first, min(first + _RUN, len(left))):
        values = (*[left[row, level] for level in range(levels)],)
        for column in clc.unroll(range(width)):
            total = out.dtype.type(0)
            for level in clc.unroll(range(levels)):
                total += values[level] * right[level, column]
            out[row, column] = total


@kernel(fma=True, across_items=False)
def _correlate(left: Any, right: Any, out: Any, rows: clc.Const, columns: clc.Const) -> None:
    height: Any = rows
    width: Any = columns
    number = clc.global_id(0)
    totals = np.zeros((height, width), out.dtype)
    for level in range(number * _RUN, min(number * _RUN + _RUN, len(right))):
        for row in clc.unroll(range(height)):
            for column in clc.unroll(range(width)):
                totals[row, column] += left[row, level] * right[level, column]
    for row in clc.unroll(range(height)):
        for column in clc.unroll(range(width)):
            out[number, row, column] = totals[row, column]


def tall_product(left: CLArray, right: CLArray) -> CLArray | None:
    """The product of two matrices of one dtype, if one extent is long and the other two are tiny."""
    if left.ndim != 2 or right.ndim != 2 or left.dtype.kind != "f" or left.itemsize < 4:
        return None
    (rows, length), columns = left.shape, right.shape[1]
    if rows >= tuning.TALL_PRODUCT_FROM and length * columns <= tuning.TALL_PRODUCT_AREA:
        result = allocate((rows, columns), left.dtype, left.device)
        _transform(left, right, result, length, columns, global_size=pieces(rows, _RUN), local_size=1)
        return result
    if (
        length >= tuning.TALL_PRODUCT_FROM
        and min(rows, columns) > 1
        and rows * columns <= tuning.TALL_PRODUCT_AREA
    ):
        parts = allocate((pieces(length, _RUN), rows, columns), left.dtype, left.device)
        _correlate(left, right, parts, rows, columns, global_size=len(parts), local_size=1)
        return folds.sum(parts, 0)
    return None
