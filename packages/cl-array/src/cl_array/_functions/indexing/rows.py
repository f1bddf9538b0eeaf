"""`a[indices]` for a vector of indices into a vector or matrix, in one kernel that also checks them."""

from __future__ import annotations

from typing import Any

from cl_array._array.clarray import CLArray
from cl_array._base.dtypes import NUMBER_DTYPES, UINT64, fitted
from cl_array._base.language import clc
from cl_array._base.layout import new_view
from cl_array._functions.indexing.bounds import Indices, check_on_device, surely_fit
from cl_array._functions.kernels import kernel


@kernel
def _take(source: Any, indices: Any, out: Any, stray: Any) -> None:
    pick, extent = clc.global_id(0), source.shape[0]
    index = int(indices[pick])
    if not -extent <= index < extent:
        if stray is not None:
            stray[0] = index
    elif source.ndim == 1:
        out[pick] = source[index + (extent if index < 0 else 0)]
    else:
        out[pick, clc.global_id(1)] = source[index + (extent if index < 0 else 0), clc.global_id(1)]


def rows_at(a: CLArray, indices: CLArray) -> CLArray | None:
    """`a[indices]`, if it is of this simple kind. It waits, unless the same indices have passed before."""
    dtype, device = a.dtype, a.device
    if (
        indices.ndim != 1
        or indices.dtype.kind not in "iu"
        or indices.dtype == UINT64
        or indices.device is not device
    ):
        return None
    if not (
        0 < a.ndim < 3
        and a.size
        and indices.size
        and dtype in NUMBER_DTYPES
        and fitted(dtype, device) == dtype
    ):
        return None
    is_checked = surely_fit(indices, len(a))
    source, picks = a.__cl_view__(), indices.__cl_view__()
    result = new_view(picks.shape + source.shape[1:], dtype, device)
    if is_checked:
        _take(source, picks, result, None, global_size=result.shape)
    else:
        check_on_device(
            [Indices(indices, 0, len(a))],
            lambda _, strays: _take(source, picks, result, strays, global_size=result.shape),
        )
    return CLArray(result)
