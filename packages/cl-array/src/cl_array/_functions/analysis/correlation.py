"""Convolution, correlation and covariance."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array.arguments import ArrayLike, check_numbers
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_arrays, asarray, ascontiguousarray, ones
from cl_array._array.views import diagonal, real, sliding_window_view, squeeze
from cl_array._base import tuning
from cl_array._base.dtypes import FLOAT16, FLOAT32, FLOAT64, checked_dtype, fitted
from cl_array._functions.construction.joining import concatenate
from cl_array._functions.elementwise import composites, ufuncs
from cl_array._functions.elementwise.composites import conjugated
from cl_array._functions.kernels import generate
from cl_array._functions.linalg.products import matmul, promoted
from cl_array._functions.reductions import means

# Summing in blocks keeps the rounding error of a long filter near that of a short one.
_BLOCK = 256


def _slide(index: Any, signal: Any, taps: Any, shift: Any) -> Any:
    """One result. Every work-item runs over all the taps, so that neighbours stay in step."""
    total = signal.dtype.type(0)
    for start in range(0, len(taps), _BLOCK):
        part = signal.dtype.type(0)
        for tap in range(start, min(start + _BLOCK, len(taps))):
            position = index + shift + tap
            if 0 <= position < len(signal):
                part += signal[position] * taps[tap]
        total += part
    return total


def _signals(name: str, a: ArrayLike, v: ArrayLike) -> list[CLArray]:
    arrays = promoted(name, a, v)
    if any(array.ndim > 1 or not array.size for array in arrays):
        raise ValueError(f"{name} takes non-empty 1-d arrays, not {arrays[0].shape} and {arrays[1].shape}")
    return [array.reshape(-1) for array in arrays]


def _correlate(signal: CLArray, taps: CLArray, mode: str) -> CLArray:
    """The sliding sums of products with taps that are no longer than the signal."""
    overhangs = {
        "valid": (0, 0),
        "same": (taps.size // 2, (taps.size - 1) // 2),
        "full": (taps.size - 1,) * 2,
    }
    if mode not in overhangs:
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full', not {mode!r}")
    if signal.dtype == FLOAT16:
        return _correlate(signal.astype(FLOAT32), taps.astype(FLOAT32), mode).astype(FLOAT16)
    left, right = overhangs[mode]
    length = signal.size - taps.size + 1 + left + right
    if mode == "valid" and length < min(taps.size, tuning.FEW_CORRELATION_RESULTS):
        return matmul(sliding_window_view(signal, taps.size)[:, None], taps)[:, 0]
    signal, taps = ascontiguousarray(signal), ascontiguousarray(taps)
    return generate(_slide, (length,), signal.dtype, signal.device, signal, taps, -left)


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> CLArray:
    """The discrete convolution of two 1-d arrays, by direct sums."""
    longer, shorter = sorted(_signals("convolve", a, v), key=len, reverse=True)
    return _correlate(longer, shorter[::-1], mode)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> CLArray:
    """The cross-correlation of two 1-d arrays, the second conjugated, by direct sums."""
    first, second = _signals("correlate", a, v)
    if first.size >= second.size:
        return _correlate(first, conjugated(second), mode)
    return _correlate(conjugated(second), first, mode)[::-1].copy()


def _observation_weights(name: str, given: ArrayLike | None, data: CLArray) -> CLArray:
    if given is None:
        return ones(data.shape[1], float, device=data.device)
    weights = asarray(given, float, device=data.device)
    if weights.shape != data.shape[1:]:
        raise RuntimeError(f"{name} of shape {weights.shape} do not match {data.shape[1]} observations")
    if (weights < 0).any():
        raise ValueError(f"{name} cannot be negative")
    return weights


def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> CLArray:
    """The covariance matrix of variables that are the rows of `m` and `y`, or with `rowvar=False` columns."""
    arrays = as_arrays(m) if y is None else as_arrays(m, y)
    check_numbers("cov", *arrays)
    if any(array.ndim > 2 for array in arrays):
        raise ValueError("cov takes arrays of at most 2 dimensions")
    device = arrays[0].device
    if dtype is None:
        dtype = fitted(np.result_type(*(array.dtype for array in arrays), FLOAT64), device)
    elif np.dtype(dtype).kind not in "fc":
        raise TypeError(f"a covariance cannot have the dtype {np.dtype(dtype)}")
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    rows = [array.reshape(1, -1) if array.ndim < 2 else array if rowvar else array.T for array in arrays]
    data = (rows[0] if y is None else concatenate(rows)).astype(checked_dtype(dtype, device), copy=False)
    lost = int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        centred = data - means.mean(data, axis=1, keepdims=True)
        return squeeze(matmul(centred, conjugated(centred).T) / max(data.shape[1] - lost, 0))
    counts, trust = (
        _observation_weights("fweights", fweights, data),
        _observation_weights("aweights", aweights, data),
    )
    if (counts != ufuncs.rint(counts)).any():
        raise TypeError("fweights must be integer")
    weights = counts * trust
    total = weights.sum()
    centred = data - (data * weights).sum(axis=1, keepdims=True) / total
    freedom = ufuncs.maximum(total - lost * (weights * trust).sum() / total, 0)
    return squeeze((matmul(centred, conjugated(centred * weights).T) / freedom).astype(data.dtype))


def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> CLArray:
    """Pearson's correlation coefficients of variables that are laid out as for `cov`."""
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviations = ufuncs.sqrt(real(diagonal(covariance)))
    ratios = covariance / deviations[:, None] / deviations
    clipped: CLArray = composites.clip(ratios.real, -1, 1)
    return clipped + 1j * composites.clip(ratios.imag, -1, 1) if ratios.dtype.kind == "c" else clipped
