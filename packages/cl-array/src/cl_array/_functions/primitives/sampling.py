"""Arrays of random numbers. Each work-item turns one 128-bit Philox block into one to four values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray
from cl_array._array.scalars import as_result
from cl_array._array.views import broadcast_to
from cl_array._base.dtypes import UINT64, DType
from cl_array._base.language import clc, compiler, require_compiler
from cl_array._base.layout import Shape, dense_strides, new_view, pieces, restrided
from cl_array._functions.kernels import FusedInput, elements, fused, generate, kernel

_NARROW_SPAN = 1 << 32


class Draw(NamedTuple):
    """Identifies the random bits of one array: a generator's key, and the number of its earlier draws."""

    key: tuple[np.uint32, ...]
    number: int


def _block(draw: Draw, block: Any) -> Any:
    return clc.random.philox((block, block >> 32, draw.number, draw.number >> 32), draw.key)


@kernel
def _fill(convert: Any, draw: Draw, out: Any, *arguments: Any) -> None:
    """The values of a block go down a column, so that neighbouring work-items write side by side."""
    block = clc.global_id(0)
    for row, value in enumerate(convert(_block(draw, block), out.dtype, *arguments)):
        out[row, block] = value


def _filled(
    convert: Callable[..., Any],
    each: int,
    draw: Draw,
    shape: Shape,
    dtype: DType,
    device: cl.Device,
    *extras: Any,
) -> CLArray:
    blocks = pieces(math.prod(shape), each)
    memory = new_view((each, blocks), dtype, device)
    if blocks:
        _fill(convert, draw, memory, *extras, global_size=blocks)
    return as_result(CLArray(restrided(memory, shape, dense_strides(shape, dtype.itemsize))))


def _uniforms(words: Any, dtype: Any) -> Any:
    if dtype.itemsize == 8:
        return compiler.uniform_from_bits(words[:2], dtype), compiler.uniform_from_bits(words[2:], dtype)
    return (*[compiler.uniform_from_bits((word,), dtype) for word in words],)


def _normals(words: Any, dtype: Any) -> Any:
    if dtype.itemsize == 8:
        return compiler.normals_from_bits(words, dtype)
    return (*compiler.normals_from_bits(words[:2], dtype), *compiler.normals_from_bits(words[2:], dtype))


def uniforms(draw: Draw, shape: Shape, dtype: DType, device: cl.Device) -> CLArray:
    """Floats of 32 or 64 bits in [0, 1)."""
    return _filled(_uniforms, 16 // dtype.itemsize, draw, shape, dtype, device)


def normals(draw: Draw, shape: Shape, dtype: DType, device: cl.Device) -> CLArray:
    """Standard normal floats of 32 or 64 bits."""
    return _filled(_normals, 16 // dtype.itemsize, draw, shape, dtype, device)


def _narrow_integers(words: Any, dtype: Any, start: Any, last: Any) -> Any:
    """Two 64-bit fractions, each scaled to a span of at most 2**32."""
    scaled = [words[at] * last + words[at] + ((words[at + 1] * last + words[at + 1]) >> 32) for at in (0, 2)]
    return (*[dtype.type(start + (value >> 32)) for value in scaled],)


def _wide_integer(index: Any, draw: Draw, bounds: FusedInput) -> Any:
    start, last = elements(bounds, index)
    return start + compiler.integer_from_bits(_block(draw, index), last + 1)


def integers(draw: Draw, shape: Shape, dtype: DType, device: cl.Device, low: Any, last: Any) -> CLArray:
    """Integers from `low` to `low + last`. Both are uint64, as scalars or as arrays that broadcast."""
    if not isinstance(last, CLArray) and last < _NARROW_SPAN:
        return _filled(_narrow_integers, 2, draw, shape, dtype, device, low, last)
    bounds = [broadcast_to(asarray(bound, UINT64, device=device), shape) for bound in (low, last)]
    return as_result(generate(_wide_integer, shape, dtype, device, draw, fused(bounds)))


def _keys(words: Any, dtype: Any) -> Any:
    return (*[np.uint64(words[at]) << 32 | words[at + 1] for at in (0, 2)],)


def keys(draw: Draw, count: int, device: cl.Device) -> CLArray:
    """Integers of 64 random bits."""
    return _filled(_keys, 2, draw, (count,), UINT64, device)


def _variate(index: Any, sample: Any, seed: Any, parameters: FusedInput, *options: Any) -> Any:
    clc.random.seed(seed)
    return sample(*elements(parameters, index), *options)


def seeds_of(draw: Draw) -> np.random.SeedSequence:
    """The seeds of a draw that takes its bits from another generator."""
    return np.random.SeedSequence([int(word) for word in draw.key], spawn_key=(draw.number,))


def variates(name: str, draw: Draw, shape: Shape, dtype: DType, *parameters: CLArray) -> CLArray:
    """One variate of a function of `cl_compiler.random` for each element, from its work-item's stream."""
    require_compiler()
    (seed,) = seeds_of(draw).generate_state(1, np.uint64)
    source = fused([broadcast_to(parameter, shape) for parameter in parameters])
    sample, options = getattr(clc.random, name), (dtype.type,) if dtype.kind == "f" else ()
    return as_result(generate(_variate, shape, dtype, parameters[0].device, sample, seed, source, *options))
