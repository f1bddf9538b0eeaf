"""Transforms of arrays along their axes: arguments, dtypes and the choice between NumPy and kernels."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cl_array._array.arguments import ArrayLike, as_axis, as_integers
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_array, as_numbers, copy, zeros
from cl_array._array.views import keeping_order
from cl_array._base.dtypes import COMPLEX64, COMPLEX128, FLOAT16, FLOAT32, fitted, real_dtype
from cl_array._base.layout import dense_strides, reshaped_strides, restrided
from cl_array._functions.fft.passes import new_lines, transform
from cl_array._functions.host import on_host, uses_numpy
from cl_core.extend import View


class TransformKind(NamedTuple):
    """One of NumPy's one-dimensional transforms."""

    name: str
    inverse: bool
    takes_real: bool = False
    gives_real: bool = False


FFT = TransformKind("fft", inverse=False)

IFFT = TransformKind("ifft", inverse=True)

RFFT = TransformKind("rfft", inverse=False, takes_real=True)

IRFFT = TransformKind("irfft", inverse=True, gives_real=True)

HFFT = TransformKind("hfft", inverse=False, gives_real=True)

IHFFT = TransformKind("ihfft", inverse=True, takes_real=True)


def _scale(norm: str | None, inverse: bool, length: int) -> float:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'norm must be "backward", "ortho" or "forward", not {norm!r}')
    if norm == "ortho":
        return 1 / math.sqrt(length)
    return 1 / length if inverse != (norm == "forward") else 1.0


def _with_numpy(kind: TransformKind, x: CLArray, result: CLArray, length: int, axis: int, norm: Any) -> None:
    with on_host("fft", x, outputs=[result]) as (values, out):
        if kind is HFFT:  # NumPy's ignores `out`.
            out[...] = np.fft.hfft(values, length, axis, norm)
        else:
            getattr(np.fft, kind.name)(values, length, axis, norm, out)


def _lines(x: CLArray, outer: int, length: int, inner: int) -> View:
    """The axes before and after the transformed one, each merged into one, and then that axis."""
    view = x.__cl_view__()
    strides = reshaped_strides(view, (outer, length, inner))
    if strides is None:
        return _lines(x.copy(), outer, length, inner)
    return restrided(view, (outer, inner, length), (strides[0], strides[2], strides[1]))


def along_axis(
    kind: TransformKind, a: ArrayLike, n: int | None, axis: int, norm: str | None, out: Any
) -> CLArray:
    """One transform of each line along an axis."""
    x = as_numbers(a, kind.name)
    axis = as_axis(axis, x.ndim)
    if kind.takes_real and x.dtype.kind == "c":
        raise TypeError(f"{kind.name} takes real numbers, not {x.dtype}; use fft, or the real part")
    given = x.shape[axis]
    length = (2 * given - 2 if kind.gives_real else given) if n is None else operator.index(n)
    if length < 1:
        raise ValueError(f"Invalid number of FFT data points ({length}) specified.")
    return deliver(keeping_order(functools.partial(_transformed, kind, length, norm), x, axis), out)


def _transformed(kind: TransformKind, length: int, norm: str | None, x: CLArray, axis: int) -> CLArray:
    given, device, scale = x.shape[axis], x.device, _scale(norm, kind.inverse, length)
    if x.dtype == FLOAT16:
        result = _transformed(kind, length, norm, x.astype(FLOAT32), axis)
        return result.astype(FLOAT16) if kind.gives_real else result

    precision = fitted(COMPLEX64 if x.dtype in (COMPLEX64, FLOAT32) else COMPLEX128, device)
    if x.dtype.kind not in "fc":
        x = x.astype(real_dtype(precision))
    kept = length // 2 + 1 if kind.takes_real else length
    shape = (*x.shape[:axis], kept, *x.shape[axis + 1 :])
    dtype = real_dtype(precision) if kind.gives_real else precision
    if not x.size:
        return zeros(shape, dtype, device=device)
    if uses_numpy(device):
        result = allocate(shape, dtype, device)
        _with_numpy(kind, x, result, length, axis, norm)
    else:
        outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        target = new_lines(outer, inner, kept, dtype, device)
        source = _lines(x, outer, given, inner)
        transform(source, target, length, precision, kind.inverse, scale, kind.gives_real)
        result = CLArray(restrided(target, shape, dense_strides(shape, dtype.itemsize)))
    return result


def over_axes(
    kind: TransformKind,
    a: ArrayLike,
    s: Sequence[int] | None,
    axes: Sequence[int] | None,
    norm: str | None,
    out: Any,
) -> CLArray:
    """A transform of this kind along the last of some axes, and complex ones along the others."""
    x = as_array(a)
    if axes is None:
        axes = range(x.ndim) if s is None else range(-len(s), 0)
    axes = [as_axis(axis, x.ndim) for axis in as_integers(axes)]
    lengths: list[int | None] = [x.shape[axis] for axis in axes]
    if s is not None:
        if len(s) != len(axes):
            raise ValueError("Shape and axes have different lengths.")
        lengths = [whole if length == -1 else length for length, whole in zip(s, lengths, strict=True)]
    elif kind.gives_real and axes:
        lengths[-1] = 2 * x.shape[axes[-1]] - 2
    if not axes:
        if kind.takes_real or kind.gives_real:
            raise IndexError(f"{kind.name}n needs at least one axis")
        return deliver(copy(x), out)
    kinds = [IFFT if kind.inverse else FFT] * (len(axes) - 1) + [kind]
    steps = list(zip(kinds, lengths, axes, strict=True))
    for each, length, axis in steps if kind.gives_real else reversed(steps):
        x = along_axis(each, x, length, axis, norm, None)
    return deliver(x, out)
