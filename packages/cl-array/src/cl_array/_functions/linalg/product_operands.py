"""What the GPU's product kernels share: their operands, and adding up a sum that was cut into parts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cl_array._base.dtypes import DType
from cl_array._base.language import clc
from cl_array._base.layout import restrided
from cl_array._functions.kernels import divided, view_kernel
from cl_core.extend import View

_CHAINS = 16


def matrix_of(stack: Any, batch: Any, transposed: bool = False) -> Any:
    """In a kernel: one matrix of a stack. A matrix stands for all of them, and a vector is one column."""
    if stack.ndim == 1:
        return stack[:, None]
    matrix = stack if stack.ndim == 2 else stack[batch]
    return matrix.T if transposed else matrix


def transposes(view: View) -> View:
    """A view with its last two axes swapped."""
    shape, strides = view.shape, view.strides
    return restrided(view, shape[:-2] + shape[:-3:-1], strides[:-2] + strides[:-3:-1])


def accumulator_dtype(dtype: DType) -> DType:
    """The dtype in which products are added. Narrow integers wrap to the same result."""
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32 if dtype.kind == "f" else np.int32)


@view_kernel()
def _add_parts(partial: Any, out: Any, parts: Any, subtract: clc.Const) -> None:
    rest, column = divided(clc.global_id(0), matrix_of(out, 0).shape[1])
    batch, row = divided(rest, len(matrix_of(out, 0)))
    sums = (*[partial.dtype.type(0) for _ in range(_CHAINS)],)
    for first in range(0, parts, _CHAINS):
        places = [batch * parts + min(first + at, parts - 1) for at in range(_CHAINS)]
        values = [partial[place, row, column] for place in places]
        sums = (*[sums[at] + values[at] if first + at < parts else sums[at] for at in range(_CHAINS)],)
    target, total = matrix_of(out, batch), sum(sums[1:], sums[0])
    target[row, column] = out.dtype.type(target[row, column] - total if subtract else total)


def add_parts(out: View, partial: View, parts: int, subtract: bool = False) -> None:
    """Write the sum of each `parts` neighbouring matrices to `out`, or subtract it."""
    _add_parts()(partial, out, parts, subtract, global_size=math.prod(out.shape))
