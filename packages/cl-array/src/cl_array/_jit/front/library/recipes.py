"""NumPy's functions written as plain Python, for the tracer to inline. `inlined` says when each applies."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_array._jit.markers import prange


def bincount(x: Any, keep: Any, weights: Any, minlength: Any, fits: bool, dtype: Any) -> Any:
    """For integers on one axis, of which a mask may `keep` some. If it `fits`, they are below `minlength`."""
    if minlength < 0 or (weights is not None and len(weights) != len(x)):
        raise ValueError("minlength is negative, or the weights and the list do not have the same length")
    length, kept = int(minlength), x if keep is None else x[keep]
    if np.any(kept < 0):
        raise ValueError("'list' argument must have no negative elements")
    if not fits and len(x):
        length = max(length, int((x if keep is None else np.where(keep, x, -1)).max()) + 1)
    counts = np.zeros(length, dtype)
    for place in prange(len(x)):  # So that a GPU may add the weights in any order.
        # This loop may be launched before the host knows that a check above has failed.
        if (keep is None or keep[place]) and (x[place] >= 0) & (x[place] < length):
            counts[x[place]] += 1 if weights is None else weights[place]
    return counts


def bin_edges(x: Any, count: int, ends: Any) -> Any:
    """Those of `np.histogram`, for a vector of float64."""
    low, high = 0.0, 1.0
    if ends is not None:
        low, high = ends
    elif len(x):
        least, most = x.min(), x.max()
        low, high = float(least), float(most)
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if not (low <= high and np.isfinite(low) and np.isfinite(high)):
        raise ValueError(f"the range [{low}, {high}] is not finite, or its max is smaller than its min")
    if low == high:
        low, high = low - 0.5, high + 0.5
    edges = np.linspace(low, high, count + 1)
    if not (edges[:-1] < edges[1:]).all():
        raise ValueError(f"Too many bins for data range. Cannot create {count} finite-sized bins.")
    return edges


def histogram(x: Any, weights: Any, edges: Any, parts: int, tile: int, dtype: Any) -> Any:
    """The counts of `np.histogram`. Each part of the data has its own, and a last one for values outside.

    The bins of a tile of values are found first, so that the additions do not wait for the divisions.
    """
    count, low, high = len(edges) - 1, edges[0], edges[-1]
    counts = np.zeros((parts, count + 1), dtype)
    for part in range(parts):
        bins, stop = np.empty(tile, np.int32), (part + 1) * len(x) // parts
        for start in range(part * len(x) // parts, stop, tile):
            for place in range(min(tile, stop - start)):
                value = x[start + place]
                guess = min(max(int(((value - low) / (high - low) * count).astype(np.int32)), 0), count - 1)
                guess += int(value >= edges[guess + 1]) - int(value < edges[guess])  # It can miss by one bin.
                bins[place] = min(guess, count - 1) if (low <= value) & (value <= high) else count
            for place in prange(min(tile, stop - start)):
                counts[part, bins[place]] += 1 if weights is None else weights[start + place]
    return counts[:, :count].sum(axis=0)


def block_starts(flags: Any, block: int) -> Any:
    """How many flags are set before each block of a vector, and then how many in all."""
    starts = np.empty((len(flags) + block - 1) // block + 1, np.int64)
    for number in range(len(starts) - 1):
        starts[number + 1] = np.count_nonzero(flags[number * block : (number + 1) * block])
    starts[0] = 0
    for number in range(1, len(starts)):
        starts[number] += starts[number - 1]
    return starts


def fill_positions(found: Any, flags: Any, starts: Any, block: int) -> None:
    """List the positions of the flags that are set. No branch depends on a flag."""
    for number in prange(len(starts) - 1):
        # The mask changes nothing, but spares a check for overflow.
        following, stop = int(starts[number]) & (1 << 60) - 1, min(int(starts[number + 1]), len(found))
        for place in range(number * block, min((number + 1) * block, len(flags))):
            if following >= stop:
                break
            found[following] = place
            following += int(flags[place])


def _precedes(one: Any, other: Any) -> Any:
    return one < other or (other != other and one == one)  # NaN sorts last.


def search(a: Any, key: Any, is_right: bool) -> Any:
    """`np.searchsorted` for one key, of the array's dtype."""
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        if not _precedes(key, a[middle]) if is_right else _precedes(a[middle], key):
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


def interpolate(xp: Any, x: Any, fp: Any) -> Any:
    """`np.interp` at one point. All three have one dtype."""
    if len(xp) == 0 or len(xp) != len(fp):
        raise ValueError("the array of sample points is empty, or fp and xp are not of the same length")
    if x != x and len(xp) > 1:
        return x
    left = max(int(search(xp, x, True)) - 1, 0)
    if left >= len(xp) - 1 or x <= xp[left]:
        return fp[left]
    slope = (fp[left + 1] - fp[left]) / (xp[left + 1] - xp[left])
    found = slope * (x - xp[left]) + fp[left]
    if found != found:  # An infinite value at one end may leave the other usable.
        found = slope * (x - xp[left + 1]) + fp[left + 1]
    return fp[left] if found != found and fp[left] == fp[left + 1] else found


def for_each(function: Any, table: Any, keys: Any, detail: Any, dtype: Any) -> Any:
    """`function(table, key, detail)` for each element of an array of keys."""
    flat = keys.flatten()
    found = np.empty(len(flat), dtype)
    for place in range(len(flat)):
        found[place] = function(table, flat[place], detail)
    return found.reshape(keys.shape)


def _eliminate(work: Any) -> Any:
    """Make the leading square upper triangular, with partial pivoting. Gives the sign of the permutation."""
    sign, count = 1, len(work)
    for step in range(count):
        pivot = step
        for row in range(step + 1, count):
            if abs(work[row, step]) > abs(work[pivot, step]):
                pivot = row
        if pivot != step:
            sign = -sign
            for column in range(work.shape[1]):
                work[step, column], work[pivot, column] = work[pivot, column], work[step, column]
        if work[step, step] != 0:
            for row in range(step + 1, count):
                factor = work[row, step] / work[step, step]
                for column in range(step + 1, work.shape[1]):
                    work[row, column] -= factor * work[step, column]
    return sign


def determinant(a: Any) -> Any:
    """`np.linalg.det`."""
    work = a.copy()
    found = a.dtype.type(_eliminate(work))
    for step in range(len(a)):
        found *= work[step, step]
    return found


def solve(a: Any, b: Any) -> Any:
    """`np.linalg.solve` for two matrices of one dtype."""
    work, count = np.concatenate((a, b), axis=1), len(a)
    _eliminate(work)
    for row in range(count - 1, -1, -1):
        if work[row, row] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        for column in range(count, work.shape[1]):
            for later in range(row + 1, count):
                work[row, column] -= work[row, later] * work[later, column]
            work[row, column] /= work[row, row]
    return work[:, count:].copy()


def cholesky(a: Any) -> Any:
    """`np.linalg.cholesky`."""
    lower = np.zeros(a.shape, a.dtype)
    for row in range(len(a)):
        for column in range(row + 1):
            rest = a[row, column]
            for earlier in range(column):
                rest -= lower[row, earlier] * lower[column, earlier]
            if row == column and rest <= 0:
                raise np.linalg.LinAlgError("Matrix is not positive definite")
            lower[row, column] = np.sqrt(rest) if row == column else rest / lower[column, column]
    return lower


def sparse_product(indptr: Any, indices: Any, data: Any, shape: Any, x: Any) -> Any:
    """`A @ x` for compressed rows and a vector of the result's dtype."""
    if len(x) != shape[1]:
        raise ValueError("matmul: dimension mismatch between a sparse matrix and a vector")
    y = np.empty(shape[0], x.dtype)
    for row in range(shape[0]):
        total = x.dtype.type(0)
        for entry in range(indptr[row], indptr[row + 1]):
            total += x.dtype.type(data[entry]) * x[indices[entry]]
        y[row] = total
    return y


def is_close(a: Any, b: Any, rtol: Any, atol: Any) -> Any:
    """`np.isclose`, where `b` holds floats."""
    return (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)


def order_of(line: Any, values: Any) -> Any:
    """Some values in the stable order of a short vector. Counting what comes first takes no branch."""
    found, places = np.empty_like(values), np.arange(len(line))
    for place in prange(len(line)):
        own = line[place]
        before = (line < own) | ((own != own) & (line == line))  # NaN sorts last.
        after = (line > own) | ((line != line) & (own == own))
        found[np.count_nonzero(before | (~after & (places < place)))] = values[place]
    return found


def median(ordered: Any) -> Any:
    """That of a sorted vector."""
    found = np.mean(ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1])
    return found.dtype.type(np.nan) if len(ordered) and ordered[-1] != ordered[-1] else found


def convolve(long: Any, short: Any, first: int, count: int) -> Any:
    """Some elements of the full convolution of two vectors of one dtype."""
    found = np.zeros(count, long.dtype)
    for shift in range(len(short)):
        weight, offset = short[shift], first - shift
        for place in range(max(0, -offset), min(count, len(long) - offset)):
            found[place] += weight * long[place + offset]
    return found


def slopes(f: Any, spacing: Any) -> Any:
    """`np.gradient` of floats along their first axis, which has two elements or more."""
    found = np.empty_like(f)
    found[1:-1] = (f[2:] - f[:-2]) / (2.0 * spacing)
    found[0] = (f[1] - f[0]) / spacing
    found[-1] = (f[-1] - f[-2]) / spacing
    return found


def nan_position(a: Any, function: Any, worst: float) -> Any:
    """`np.nanargmax` or `np.nanargmin` of all of an array of floats."""
    if np.isnan(a).all():
        raise ValueError("All-NaN slice encountered")
    return function(np.where(np.isnan(a), worst, a))


def nan_extreme(a: Any, function: Any, worst: float) -> Any:
    """The same for `np.nanmax` or `np.nanmin`."""
    found = function(np.where(np.isnan(a), worst, a))
    return a.dtype.type(np.nan) if np.isnan(a).all() else found


def nan_sum(a: Any, is_mean: bool) -> Any:
    """The same for `np.nansum` or `np.nanmean`."""
    total = np.where(np.isnan(a), 0, a).sum()
    return a.dtype.type(total / np.count_nonzero(~np.isnan(a))) if is_mean else total
