"""Checking that indices are in range. That waits for the device, so an array remembers a check it passed."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import cl_core as cl
from cl_array._array.arguments import MAX_RANK, out_of_bounds
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray
from cl_array._base.dtypes import INT64
from cl_array._base.language import clc
from cl_array._base.layout import new_view
from cl_array._functions.kernels import FusedInput, element, fused, kernel
from cl_core import extend
from cl_core.extend import HOST, View

_zeros: dict[cl.Device, list[View]] = collections.defaultdict(list)
"""Vectors that are still zero, since the kernels that were given them found no stray index."""


class Indices(NamedTuple):
    """Integers, on the host or a device, that index an axis."""

    array: Any
    axis: int
    extent: int


class _Passed:
    """Says that a stored array's indices fit an extent, until its memory is written."""

    __slots__ = ("__weakref__", "extent", "is_current")

    def __init__(self, extent: int) -> None:
        self.extent, self.is_current = extent, True

    def evaluate(self) -> None:
        self.is_current = False


def is_stray(index: Any, extent: Any) -> Any:
    """Whether an index is out of range."""
    return (index < -extent) | (index >= extent)


def surely_fit(array: Any, extent: int) -> bool:
    """Whether some indices are known to be in range, with no wait."""
    if type(array) is CLArray:
        host, usage = array._host, array._usage
        if usage.queue is not HOST:
            known = array._node.tally
            return not array.size or (known is not None and known.is_current and known.extent <= extent)
        array = host
    return not array.size or (-extent <= int(array.min()) and int(array.max()) < extent)


@kernel
def _find_stray(indices: FusedInput, extent: Any, strays: Any, place: int) -> None:
    index = element(indices, clc.global_id(0))
    if is_stray(index, extent):
        strays[place] = index.astype(np.int64)


def _search(all_indices: Sequence[Indices], strays: View) -> None:
    for place, (array, _, extent) in enumerate(all_indices):
        _find_stray(fused(array), np.int64(extent), strays, place, global_size=array.size)


def check_on_device(
    all_indices: Sequence[Indices], search: Callable[[Sequence[Indices], View], None] = _search
) -> None:
    """Raise IndexError for the first of some arrays that has a stray index. This waits once.

    `search` launches kernels that write any stray index of each array to that array's place in a vector.
    """
    device, passes = all_indices[0].array._device, []
    for array, _, extent in all_indices:
        passes.append(_Passed(extent))
        array.__cl_view__().allocation.defer(passes[-1])
    try:
        strays = _zeros[device].pop()
    except IndexError:
        extend.fill(strays := new_view((MAX_RANK,), INT64, device), 0)
    search(all_indices, strays)
    for (array, axis, extent), stray in zip(all_indices, extend.read(strays), strict=False):
        if stray or not extent:  # Zero is out of range only on an empty axis, where every index is.
            raise out_of_bounds(int(stray.astype(array.dtype)), axis, extent)
    _zeros[device].append(strays)
    for (array, _, _), passed in zip(all_indices, passes, strict=True):
        array._node.tally = passed


def checked(all_indices: Sequence[Indices], device: cl.Device) -> list[CLArray]:
    """Some indices as stored arrays, or an IndexError for the first that has one out of range."""
    unknown: list[Indices] = []
    for indices in all_indices:
        array, axis, extent = indices
        if surely_fit(array, extent):
            continue
        if type(array) is CLArray:
            unknown.append(indices)
            continue
        if unknown:
            check_on_device(unknown)
        raise out_of_bounds(int(array[is_stray(array, extent)][0]), axis, extent)
    if unknown:
        check_on_device(unknown)
    return [
        CLArray(array.__cl_view__()) if type(array) is CLArray else asarray(array, INT64, device=device)
        for array, _, _ in all_indices
    ]


def checked_indices(indices: Any, axis: int, extent: int, device: cl.Device) -> CLArray:
    """`checked` for one array."""
    return checked([Indices(indices, axis, extent)], device)[0]
