"""`a[indices]` for a vector of indices into a vector or matrix, in one kernel that also checks them."""

from __future__ import annotations

import collections
from typing import Any

import cl_core as cl
from cl_array._array.arguments import out_of_bounds
from cl_array._array.clarray import CLArray
from cl_array._base.dtypes import INT64, NUMBER_DTYPES, UINT64, fitted
from cl_array._base.language import clc
from cl_array._base.layout import new_view
from cl_array._functions.kernels import kernel
from cl_core import extend
from cl_core.extend import View

_zeros: dict[cl.Device, list[View]] = collections.defaultdict(list)
"""Numbers that are still zero, since the kernels that were given them found no stray index."""


class _Checked:
    """Says that a stored array's indices fit an extent, until its memory is written."""

    __slots__ = ("__weakref__", "extent", "is_current")

    def __init__(self, extent: int) -> None:
        self.extent, self.is_current = extent, True

    def evaluate(self) -> None:
        self.is_current = False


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
    source, picks, node, extent = a.__cl_view__(), indices.__cl_view__(), indices._node, len(a)
    result = new_view(picks.shape + source.shape[1:], dtype, device)
    if (known := node.tally) is not None and known.is_current and known.extent <= extent:
        _take(source, picks, result, None, global_size=result.shape)
        return CLArray(result)
    picks.allocation.defer(known := _Checked(extent))
    try:
        stray = _zeros[device].pop()
    except IndexError:
        extend.fill(stray := new_view((1,), INT64, device), 0)
    _take(source, picks, result, stray, global_size=result.shape)
    if index := int(extend.read(stray)[0]):  # Zero fits every extent.
        raise out_of_bounds(index, 0, extent)
    _zeros[device].append(stray)
    node.tally = known
    return CLArray(result)
