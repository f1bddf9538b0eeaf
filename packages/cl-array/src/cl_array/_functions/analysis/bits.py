"""Packing booleans into the bits of bytes, and back."""

from __future__ import annotations

import numpy as np

from cl_array._array.arguments import ArrayLike, with_axis
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array, asarray, zeros
from cl_array._array.views import moveaxis
from cl_array._base.layout import pieces


def _bit_values(bitorder: str, like: CLArray) -> CLArray:
    if bitorder not in ("big", "little"):
        raise ValueError(f"bitorder must be 'little' or 'big', not {bitorder!r}")
    values = 1 << np.arange(8, dtype=np.uint8)
    return asarray(values[::-1] if bitorder == "big" else values, device=like.device)


def _padded(lines: CLArray, length: int) -> CLArray:
    """The lines along the last axis, with zeros after them if they are shorter than a length."""
    if length <= lines.shape[-1]:
        return lines
    result = zeros((*lines.shape[:-1], length), lines.dtype, device=lines.device)
    result[..., : lines.shape[-1]] = lines
    return result


def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> CLArray:
    """Bytes whose bits say which elements along an axis are not zero. The last byte is padded with zeros."""
    array, axis = with_axis(as_array(a), axis)
    if array.dtype.kind not in "biu":
        raise TypeError(f"packbits takes integers or booleans, not {array.dtype}")
    count = pieces(array.shape[axis], 8)
    bits = _padded(moveaxis(array, axis, -1), 8 * count)
    weighted = (bits.reshape(*bits.shape[:-1], count, 8) != 0) * _bit_values(bitorder, array)
    return moveaxis(weighted.sum(-1, np.uint8), -1, axis)


def unpackbits(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> CLArray:
    """The bits of bytes along an axis, as 0 and 1. `count` keeps that many, or drops them if negative."""
    array, axis = with_axis(as_array(a), axis)
    if array.dtype != np.uint8:
        raise TypeError(f"unpackbits takes uint8, not {array.dtype}")
    lines, length = moveaxis(array, axis, -1), 8 * array.shape[axis]
    if count is not None and count < -length:
        raise ValueError("-count larger than number of elements")
    bits = ((lines[..., None] & _bit_values(bitorder, array)) != 0).astype(np.uint8)
    return moveaxis(_padded(bits.reshape(*lines.shape[:-1], length), count or 0)[..., :count], -1, axis)
