"""`ufunc.reduceat`: a reduction of each segment of an axis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array.arguments import ArrayLike, as_axis, common_device
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray
from cl_array._base.dtypes import INT64, working_dtype
from cl_array._functions.kernels import divided, generate
from cl_array._functions.primitives.cumulative import ASSOCIATIVE, carrying_dtype
from cl_array._functions.reductions import folds

_SHORTEST_BLOCK = 256


def _segment(index: Any, op: Any, values: Any, starts: Any, totals: Any, block: Any) -> Any:
    """One result. It takes whole blocks from their totals, so a long segment is quick and rounds little."""
    line, inner = divided(index, values.shape[2])
    outer, number = divided(line, len(starts))
    position = int(starts[number])
    stop = int(starts[number + 1]) if number + 1 < len(starts) else values.shape[1]
    total = values[outer, position, inner]
    position += 1
    while position < stop:
        if position + block <= stop and position % block == 0:
            total = op(total, totals[outer, position // block, inner])
            position += block
        else:
            total = op(total, values[outer, position, inner])
            position += 1
    return total


def ufunc_reduceat(
    ufunc: np.ufunc, a: ArrayLike, indices: ArrayLike, axis: int, dtype: DTypeLike | None, out: Any
) -> CLArray:
    """What `ufunc.reduceat` does, for an associative ufunc."""
    name = f"{ufunc.__name__}.reduceat"
    if ufunc not in ASSOCIATIVE:
        raise TypeError(f"{name} needs an associative function, and {ufunc.__name__} is not one")
    device = common_device((a, indices))
    array = asarray(a, device=device)
    axis = as_axis(axis, array.ndim)
    before, extent, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    starts = indices if isinstance(indices, CLArray) else np.asarray(indices)
    if starts.ndim != 1 or (starts.size and starts.dtype.kind not in "iu"):
        raise TypeError(f"{name} takes 1-d integer indices, not {starts.dtype} of shape {starts.shape}")
    for index in (int(starts.min()), int(starts.max())) if starts.size else ():
        if not 0 <= index < extent:
            raise IndexError(f"index {index} out-of-bounds in {name} [0, {extent})")

    wanted = carrying_dtype(ufunc, array, dtype, out)
    outer, inner = math.prod(before), math.prod(after)
    values = array.astype(wanted, copy=False).astype(working_dtype(wanted), copy=False)
    values = totals = values.reshape(outer, extent, inner)
    block = max(_SHORTEST_BLOCK, math.isqrt(extent))
    if count := extent // block:
        blocks = values[:, : count * block].reshape(outer, count, block, inner)
        totals = folds.fold(ufunc, blocks, 2, values.dtype)
    shape, starts = (*before, starts.size, *after), asarray(starts, INT64, device=device)
    result = generate(_segment, shape, values.dtype, device, ufunc, values, starts, totals, block)
    return deliver(result.astype(wanted, copy=False), out, "unsafe")
