"""Histograms of points in several dimensions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cl_array._array.arguments import ArrayLike, common_device
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_arrays, asarray, zeros
from cl_array._base.dtypes import INT64, default_float
from cl_array._functions.analysis.histograms import bincount
from cl_array._functions.construction.joining import stack
from cl_array._functions.elementwise.choosing import where
from cl_array._functions.host import host_form, uploaded
from cl_array._functions.primitives.searching import searchsorted


def _columns(sample: Any, weights: ArrayLike | None) -> list[CLArray]:
    """The coordinates along each axis: the columns of an array, or the items of any other sequence."""
    if getattr(sample, "ndim", 0) == 2:
        return list(asarray(sample, device=common_device((sample, weights))).T)
    is_line = not len(sample) or np.ndim(sample[0]) == 0
    columns = [sample] if is_line else list(sample)
    device = common_device((*columns, weights))
    parts = [asarray(column, device=device) for column in columns]
    return list(stack(parts))


def histogramdd(
    sample: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[CLArray, list[CLArray]]:
    """The count of points in each cell of a grid, as floats, and the edges along each axis."""
    columns = _columns(sample, weights)
    device, size = columns[0].device, columns[0].size
    bins, limits = host_form(bins), host_form(range)
    # NumPy's edges depend on the points only through their extremes. Each axis is asked for alone.
    each_bins: Any = bins if np.iterable(bins) else [bins] * len(columns)
    each_limits: Any = [None] * len(columns) if limits is None else limits
    if not len(each_bins) == len(each_limits) == len(columns):
        raise ValueError(f"`bins` and `range` need one entry for each of the {len(columns)} dimensions")
    edges = []
    cell, inside = zeros((), INT64, device=device), asarray(True, device=device)
    for column, count, ends in zip(columns, each_bins, each_limits, strict=True):
        needs_extremes = size and ends is None and not np.ndim(count)
        extremes = stack([column.min(), column.max()]).get() if needs_extremes else np.empty(0, column.dtype)
        edges.append(line := np.histogramdd(extremes[:, None], [count], [ends])[1][0])
        marks = uploaded(line, device)
        place = searchsorted(marks, column, "right") - 1 - (column == marks[-1])
        cell, inside = cell * (line.size - 1) + place, inside & (place >= 0) & (place < line.size - 1)
    shape = tuple(line.size - 1 for line in edges)
    cells = math.prod(shape)
    amounts = None if weights is None else as_arrays(cell, weights)[1]
    counts = bincount(where(inside, cell, cells), amounts, cells + 1)[:cells].reshape(shape)
    counts = counts.astype(default_float(device))
    if density:
        counts = counts / counts.sum()
        for widths in np.ix_(*map(np.diff, edges)):
            counts = counts / asarray(widths, float, device=device)
    return counts, [uploaded(line, device) for line in edges]


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[CLArray, CLArray, CLArray]:
    """The count of points in each cell of a grid, with `x` along the first axis, and the edges of both."""
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    bins = host_form(bins)
    is_shared = hasattr(bins, "__len__") and len(bins) > 2
    counts, (across, down) = histogramdd([x, y], [bins, bins] if is_shared else bins, range, density, weights)
    return counts, across, down
