"""Counting, or adding up weights, in bins."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_array._array import direct
from cl_array._array.arguments import ArrayLike, check_numbers
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_arrays, asarray, ones, zeros
from cl_array._array.inspection import result_type
from cl_array._array.transfer import host_data
from cl_array._base import tuning
from cl_array._base.dtypes import INT64, DType, default_float, fitted, has_atomics, lacks_double, sum_dtype
from cl_array._base.groups import launch_groups
from cl_array._base.language import clc
from cl_array._base.layout import pieces
from cl_array._base.tuning import GROUP, HISTOGRAM_LOCAL_BYTES, cpu_chunk, is_cpu
from cl_array._functions.analysis import quantiles, sampled
from cl_array._functions.construction import joining
from cl_array._functions.indexing.advanced import update
from cl_array._functions.indexing.selection import Selection
from cl_array._functions.kernels import FusedInput, element, fused, generate, kernel
from cl_array._functions.primitives.searching import insertion_point
from cl_array._functions.reductions import folds, means

_Bin = Callable[..., Any]
"""A device function from a position and some arguments to a bin. One past the last bin means none."""

_RULES = ("auto", "fd", "rice", "scott", "sqrt", "sturges")

_LONGEST_CHUNK = 1 << 30

_UINT32 = np.dtype(np.uint32)


def _weight(weights: FusedInput | None, position: Any) -> Any:
    return 1 if weights is None else element(weights, position)


@kernel
def _tally_chunks(
    bin_of: _Bin, arguments: Any, weights: FusedInput | None, rows: Any, size: int, chunk: int
) -> None:
    number = clc.global_id(0)
    for place in range(rows.shape[1]):
        rows[number, place] = 0
    for position in range(number * chunk, min((number + 1) * chunk, size)):
        rows[number, bin_of(position, *arguments)] += _weight(weights, position)


@kernel
def _tally_groups(
    bin_of: _Bin, arguments: Any, weights: FusedInput | None, rows: Any, size: int, chunk: int
) -> None:
    number, item, items, width = clc.group_id(0), clc.local_id(0), clc.local_size(0), rows.shape[1]
    tally = clc.local_array(width, rows.dtype)
    for place in range(item, width, items):
        tally[place] = 0
    clc.barrier()
    for position in range(number * chunk + item, min((number + 1) * chunk, size), items):
        clc.atomic_add(tally, bin_of(position, *arguments), _weight(weights, position))
    clc.barrier()
    for place in range(item, width, items):
        rows[number, place] = tally[place]


def _tally(
    bin_of: _Bin, arguments: tuple[Any, ...], x: CLArray, weights: CLArray | None, bins: int
) -> CLArray:
    """The count or total weight in each bin. Each core or group fills a row, and the rows are added up."""
    device, size, width = x.device, x.size, bins + 1
    dtype = INT64 if weights is None else weights.dtype
    partial = _UINT32 if weights is None else dtype
    if not size:
        return zeros(bins, dtype=dtype, device=device)
    # Drivers count a few bytes of their own against a kernel's local memory.
    room = min(HISTOGRAM_LOCAL_BYTES, device.local_memory_size // 2)
    if is_cpu(device):
        launch, group, chunk = _tally_chunks, 1, max(cpu_chunk(size, device), 4 * width)
    elif width * partial.itemsize <= room and has_atomics(partial, device):
        chunk = pieces(max(pieces(size, 32 * device.compute_units), 4 * width), GROUP) * GROUP
        launch, group = _tally_groups, GROUP
    else:
        totals = zeros(width, dtype=partial if size < 2**32 else dtype, device=device)
        places = generate(bin_of, (size,), INT64, device, *arguments)
        axis = (width, totals.dtype.itemsize)
        amounts = ones((), dtype=totals.dtype, device=device) if weights is None else weights.reshape(-1)
        update(Selection(totals.__cl_view__(), (), [axis], (), [places], (size,), False), amounts, np.add)
        return totals[:bins].astype(dtype, copy=False)
    chunk = min(chunk, _LONGEST_CHUNK)
    rows = allocate((pieces(size, chunk), width), partial, device)
    source = None if weights is None else fused(weights)
    launch_groups(launch, device, len(rows), group, bin_of, arguments, source, rows, size, chunk)
    return folds.sum(rows[:, :bins], axis=0, dtype=dtype)


def _own_bin(position: Any, values: FusedInput, bins: Any) -> Any:
    return min(max(int(element(values, position)), 0), bins)


def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> CLArray:
    """How often each non-negative integer occurs, or the total of its weights."""
    values, *amounts = as_arrays(x) if weights is None else as_arrays(x, weights)
    if values.ndim != 1:
        raise ValueError(f"bincount takes a 1-d array, not one of shape {values.shape}")
    if values.dtype.kind not in "biu" and (values.size or hasattr(x, "dtype")):
        raise TypeError(f"bincount counts integers, not {values.dtype}")
    bins = operator.index(minlength)
    if bins < 0:
        raise ValueError("'minlength' must not be negative")
    if amounts and amounts[0].shape != values.shape:
        raise ValueError("the weights and list don't have the same length")
    if amounts and amounts[0].dtype.kind not in "biuf":
        raise TypeError(f"bincount takes real weights, not {amounts[0].dtype}")
    if values.size:
        low, high = folds.min(values), folds.max(values)
        if int(low) < 0:
            raise ValueError("bincount takes no negative values")
        bins = max(bins, int(high) + 1)
    is_small = not amounts and bins <= tuning.DIRECT_UP_TO
    if is_small and (counts := direct.apply(lambda x: np.bincount(x, minlength=bins), values)) is not None:
        return counts
    summed = amounts[0].astype(default_float(values.device), copy=False) if amounts else None
    return _tally(_own_bin, (fused(values), bins), values, summed, bins)


def _even_bin(position: Any, values: FusedInput, edges: Any, scale: Any) -> Any:
    x, bins = element(values, position), len(edges) - 1
    if not edges[0] <= x <= edges[bins]:
        return bins
    # Rounding can make this estimate wrong, so correct it against the edges.
    place = min(max(int(np.int64((x - edges[0]) * scale)), 0), bins - 1)
    while x < edges[place]:
        place -= 1
    while place < bins - 1 and x >= edges[place + 1]:
        place += 1
    return place


def _searched_bin(position: Any, values: FusedInput, edges: Any) -> Any:
    x, bins = element(values, position), len(edges) - 1
    place = min(insertion_point(edges, x, True), bins) - 1
    return place if edges[0] <= x <= edges[bins] else bins


def _integer_bin(position: Any, values: FusedInput, starts: Any, last: Any) -> Any:
    x, bins = element(values, position), len(starts)
    return insertion_point(starts, x, True) - 1 if starts[0] <= x <= last else bins


def _integer_bounds(edges: Any, dtype: DType) -> tuple[Any, Any]:
    """The least integer in each bin that a dtype reaches, and the greatest integer in the last of them."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    *fronts, end = edges.tolist()
    starts = [math.ceil(max(front, least)) for front in fronts if front <= most]
    return np.array(starts, dtype), None if end < least else dtype.type(math.floor(min(end, most)))


def _tally_integers(values: CLArray, edges: Any, weights: CLArray | None) -> CLArray:
    """The histogram of integers for edges on the host. It uses no floats on the device, so it is exact."""
    starts, last = _integer_bounds(edges, values.dtype)
    bins = edges.size - 1
    if last is None or not starts.size:
        return zeros(bins, INT64 if weights is None else weights.dtype, device=values.device)
    arguments = (fused(values), asarray(starts, device=values.device), last)
    counts = _tally(_integer_bin, arguments, values, weights, starts.size)
    unreached = np.zeros(bins - starts.size, counts.dtype)
    return joining.append(counts, unreached) if unreached.size else counts


def _even_edges(values: CLArray, bins: int, limits: Any) -> Any:
    """NumPy's own edges, which depend on the values only through their dtype and extremes."""
    extremes = np.empty(0, values.dtype)
    if limits is not None:
        limits = [limit.get()[()] if isinstance(limit, CLArray) else limit for limit in limits]
    elif values.size:
        extremes = joining.stack([folds.min(values), folds.max(values)]).get()
    return np.histogram_bin_edges(extremes, bins, limits)


def _bin_width(values: CLArray, rule: str) -> float:
    count = values.size
    if rule == "auto":
        quartiles, root, sturges = (_bin_width(values, each) for each in ("fd", "sqrt", "sturges"))
        return min(max(quartiles, root / 2), sturges)
    if rule == "fd":
        lower, upper = quantiles.percentile(values, [25, 75]).tolist()
        return float(2 * (upper - lower) * count ** (-1 / 3))
    if rule == "scott":
        return math.cbrt(24 * math.sqrt(math.pi) / count) * float(means.std(values))
    bins = {"sqrt": math.sqrt(count), "sturges": math.log2(count) + 1, "rice": 2 * count ** (1 / 3)}[rule]
    return float(folds.max(values).item() - folds.min(values).item()) / float(bins)


def _estimated_bins(values: CLArray, rule: str, limits: Any) -> int:
    """The number of equal bins that one of NumPy's rules gives."""
    if rule not in _RULES:
        raise ValueError(f"{rule!r} is not a valid estimator for `bins`; use one of {', '.join(_RULES)}")
    first, last = _even_edges(values, 1, limits).tolist()
    is_rounded = values.dtype.kind != "f" and lacks_double(values.device)
    if limits is not None:
        low, high = (math.ceil(first), math.floor(last)) if is_rounded else (first, last)
        values = values[(values >= low) & (values <= high)]
    if is_rounded and values.size:
        # The rules need only the spread, which float32 rounds less. The unsigned view undoes any overflow.
        values = (values - values.min()).view(f"u{values.itemsize}")
    width = _bin_width(values, rule) if values.size else 0
    if not width:
        return 1
    return math.ceil(float(last - first) / (width if values.dtype.kind == "f" else max(width, 1)))


def _weights_dtype(weights: CLArray) -> DType:
    """Sums are made in a wider dtype, as NumPy's are."""
    if weights.dtype.kind in "fc":
        return fitted(np.result_type(weights.dtype, np.float64), weights.device)
    return sum_dtype(weights.dtype)


def _on_host(edges: ArrayLike) -> Any:
    host = None if isinstance(edges, CLArray) else host_data(edges)
    return asarray(edges).get() if host is None else host


def _check_edges(edges: Any) -> None:
    if edges.ndim != 1 or edges.size < 2:
        raise ValueError("`bins` must be 1-d with two edges at least, when an array")
    if (edges[:-1] > edges[1:]).any():
        raise ValueError("`bins` must increase monotonically, when an array")


def _tally_evenly(
    values: CLArray, bins: Any, limits: Any, weights: CLArray | None
) -> tuple[CLArray, CLArray]:
    """The edges of equal bins, and the histogram."""
    device, host = values.device, _even_edges(values, operator.index(bins), limits)
    host = host.astype(fitted(host.dtype, device))
    edges = asarray(host, device=device)
    dtype = np.result_type(result_type(values, edges), np.float32)
    with np.errstate(over="ignore"):
        scale = dtype.type((edges.size - 1) / (float(host[-1]) - float(host[0])))
    arguments = (fused(values.astype(dtype, copy=False)), edges.astype(dtype, copy=False), scale)
    return edges, _tally(_even_bin, arguments, values, weights, edges.size - 1)


def _tally_between(values: CLArray, bins: ArrayLike, weights: CLArray | None) -> tuple[CLArray, CLArray]:
    """Some given edges as an array, and the histogram."""
    edges = as_arrays(values, bins)[1]
    _check_edges(edges)
    dtype = result_type(values, edges)
    arguments = (fused(values.astype(dtype, copy=False)), edges.astype(dtype, copy=False))
    return edges, _tally(_searched_bin, arguments, values, weights, edges.size - 1)


def histogram(
    a: ArrayLike,
    bins: ArrayLike = 10,
    range: tuple[Any, Any] | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[CLArray, CLArray]:
    """The count in each bin, and the edges. `bins` is a number of equal bins, a rule for that, or edges."""
    values, *amounts = as_arrays(a) if weights is None else as_arrays(a, weights)
    check_numbers("histogram", values, *amounts)
    if values.dtype.kind == "c":
        raise TypeError("histogram takes real numbers, not complex ones")
    if amounts and amounts[0].shape != values.shape:
        raise ValueError("weights should have the same shape as a")
    if values.dtype.kind == "b":
        values = values.astype(np.uint8)
    summed = amounts[0].astype(_weights_dtype(amounts[0]), copy=False) if amounts else None

    if isinstance(bins, str):
        if amounts:
            raise TypeError("the number of bins cannot be estimated for weighted data")
        bins = _estimated_bins(values, bins, range)
    device, is_even = values.device, np.ndim(bins) == 0
    if values.dtype.kind != "f" and lacks_double(device):
        host = _even_edges(values, operator.index(bins), range) if is_even else _on_host(bins)
        _check_edges(host)
        edges = asarray(host, fitted(host.dtype, device), device=device)
        widths: Any
        counts, widths = _tally_integers(values, host, summed), np.diff(host)
    else:
        edges, counts = (
            _tally_evenly(values, bins, range, summed) if is_even else _tally_between(values, bins, summed)
        )
        widths = sampled.diff(edges) if density else None
    if amounts:
        counts = counts.astype(amounts[0].dtype, copy=False)
    if density:
        counts = counts / asarray(widths, default_float(device), device=device) / folds.sum(counts)
    return counts, edges
