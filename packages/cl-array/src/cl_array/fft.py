"""Discrete Fourier transforms: the Array API's `fft` extension, with NumPy's arguments."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

import cl_core as cl
from cl_array._array.arguments import ArrayLike, Axes, as_axis, as_integers
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array
from cl_array._array.inspection import result_type
from cl_array._base.dtypes import FLOAT32, checked_dtype
from cl_array._functions.construction import joining
from cl_array._functions.construction.ranges import arange
from cl_array._functions.elementwise.choosing import where
from cl_array._functions.fft.axes import FFT, HFFT, IFFT, IHFFT, IRFFT, RFFT, along_axis, over_axes
from cl_core.extend import Selector

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_Ints: TypeAlias = Sequence[int] | None

_Norm: TypeAlias = str | None


def fft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The discrete Fourier transform along an axis, cut or padded with zeros to length `n`."""
    return along_axis(FFT, a, n, axis, norm, out)


def ifft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The inverse of `fft`."""
    return along_axis(IFFT, a, n, axis, norm, out)


def rfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The first `n // 2 + 1` values of the transform of real input."""
    return along_axis(RFFT, a, n, axis, norm, out)


def irfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The inverse of `rfft`. Give `n` if the real length is odd."""
    return along_axis(IRFFT, a, n, axis, norm, out)


def hfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The real transform of a Hermitian signal, given its first half."""
    return along_axis(HFFT, a, n, axis, norm, out)


def ihfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The inverse of `hfft`."""
    return along_axis(IHFFT, a, n, axis, norm, out)


def fftn(
    a: ArrayLike, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The discrete Fourier transform over some axes, cut or padded to lengths `s`."""
    return over_axes(FFT, a, s, axes, norm, out)


def ifftn(
    a: ArrayLike, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The inverse of `fftn`."""
    return over_axes(IFFT, a, s, axes, norm, out)


def rfftn(
    a: ArrayLike, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The transform of real input over some axes, with half of the last."""
    return over_axes(RFFT, a, s, axes, norm, out)


def irfftn(
    a: ArrayLike, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The inverse of `rfftn`. Give `s` if the last real length is odd."""
    return over_axes(IRFFT, a, s, axes, norm, out)


def fft2(
    a: ArrayLike, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The discrete Fourier transform over two axes, cut or padded to lengths `s`."""
    return over_axes(FFT, a, s, axes, norm, out)


def ifft2(
    a: ArrayLike, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The inverse of `fft2`."""
    return over_axes(IFFT, a, s, axes, norm, out)


def rfft2(
    a: ArrayLike, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The transform of real input over two axes, with half of the last."""
    return over_axes(RFFT, a, s, axes, norm, out)


def irfft2(
    a: ArrayLike, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = "backward", out: Any = None
) -> CLArray:
    """The inverse of `rfft2`. Give `s` if the last real length is odd."""
    return over_axes(IRFFT, a, s, axes, norm, out)


def _frequencies(n: int, d: float, dtype: DTypeLike | None, device: Selector | None, half: bool) -> CLArray:
    place = cl.device(device)
    wanted = checked_dtype(float if dtype is None else dtype, place)
    if not hasattr(n, "__index__") or n < 0:
        raise ValueError(f"n must be a positive integer, not {n!r}")
    if wanted.kind != "f":
        raise TypeError(f"frequencies are real floats, not {wanted}")
    count = operator.index(n)
    step = 1 / (count * float(d))
    cycles = arange(count // 2 + 1 if half else count, device=place)
    if not half:
        cycles = where(cycles < (count + 1) // 2, cycles, cycles - count)
    return (cycles.astype(result_type(wanted, FLOAT32)) * step).astype(wanted, copy=False)


def fftfreq(
    n: int, d: float = 1.0, device: Selector | None = None, *, dtype: DTypeLike | None = None
) -> CLArray:
    """The frequency of each value of `fft`, for `n` samples that are `d` apart."""
    return _frequencies(n, d, dtype, device, half=False)


def rfftfreq(
    n: int, d: float = 1.0, device: Selector | None = None, *, dtype: DTypeLike | None = None
) -> CLArray:
    """The frequency of each value of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies(n, d, dtype, device, half=True)


def _shift(x: CLArray, axes: Axes, direction: int) -> CLArray:
    chosen = range(x.ndim) if axes is None else [as_axis(axis, x.ndim) for axis in as_integers(axes)]
    if not chosen:
        return x.copy()
    return joining.roll(x, tuple(direction * (x.shape[axis] // 2) for axis in chosen), tuple(chosen))


def fftshift(x: ArrayLike, axes: Axes = None) -> CLArray:
    """Move frequency zero to the middle of some axes."""
    return _shift(as_array(x), axes, 1)


def ifftshift(x: ArrayLike, axes: Axes = None) -> CLArray:
    """The inverse of `fftshift`."""
    return _shift(as_array(x), axes, -1)
