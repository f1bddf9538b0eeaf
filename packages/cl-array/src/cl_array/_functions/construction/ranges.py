"""Arrays whose elements follow from their positions: ranges, grids, diagonals and triangles."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import cl_core as cl
from cl_array._array import direct
from cl_array._array.arguments import ArrayLike, ShapeLike, as_shape, common_device
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array, as_arrays, asarray, from_result, upload, zeros
from cl_array._array.inspection import ndim, result_type
from cl_array._array.transfer import downloaded
from cl_array._array.views import broadcast_to, diagonal, diagonal_view, moveaxis, reshape
from cl_array._base import tuning
from cl_array._base.dtypes import BOOL, FLOAT16, INT64, checked_dtype, fitted, lacks_double
from cl_array._base.language import HAS_COMPILER
from cl_array._base.layout import pieces
from cl_array._functions.construction import joining
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.elementwise.choosing import where
from cl_array._functions.host import with_numpy
from cl_array._functions.kernels import generate
from cl_core.extend import Selector


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, CLArray) else value


def _progression(index: int, first: Any, step: Any) -> Any:
    return first + first.dtype.type(index) * step


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Selector | None = None,
) -> CLArray:
    """The values from `start` up to but without `stop`, a step apart. With one argument, that is `stop`."""
    place = common_device((start, stop, step)) if device is None else cl.device(device)
    if start is None and stop is None:
        raise TypeError("arange() requires stop to be specified.")
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    start, stop, step = map(_number, (start, stop, step))
    step = 1 if step is None else step
    if dtype is None:
        dtype = fitted(np.result_type(INT64, *map(np.asarray, (start, stop, step))), place)
    wanted = checked_dtype(dtype, place)
    count = 0.0 if wanted.kind == "c" else (stop - start) / step
    if not (HAS_COMPILER and tuning.RANGE_KERNEL_FROM <= count < math.inf) or wanted in (BOOL, FLOAT16):
        values = np.arange(start, stop, step, dtype=wanted)
        return from_result(values, place)
    # As in NumPy, the step is the difference of the first two values in the dtype.
    ends = np.array([start, start + step], wanted)
    return generate(_progression, (math.ceil(count),), wanted, place, ends[0], np.diff(ends)[0])


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Selector | None = None,
) -> Any:
    """`num` evenly spaced values, and with `retstep` their spacing too. The ends may be arrays."""
    place = common_device((start, stop)) if device is None else cl.device(device)
    wanted = None if dtype is None else checked_dtype(dtype, place)
    num = operator.index(num)
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    on_device = isinstance(start, CLArray) or isinstance(stop, CLArray)
    if on_device and wanted is not None and wanted.kind in "iu" and lacks_double(place):
        start, stop = downloaded(start), downloaded(stop)
        on_device = False
    if not on_device and (not HAS_COMPILER or num < tuning.RANGE_KERNEL_FROM or lacks_double(place)):
        host, step = np.linspace(start, stop, num, endpoint, retstep=True, dtype=wanted, axis=axis)
        result = upload(host, checked_dtype(fitted(host.dtype, place), place), place)
        return (result, step) if retstep else result

    start, stop = (end if np.isscalar(end) else asarray(end, device=place) for end in (start, stop))
    working = fitted(result_type(start, stop, 1.0), place)
    start, stop = (asarray(end, working, device=place) for end in (start, stop))
    intervals = num - endpoint
    step = (stop - start) / (intervals if intervals > 0 else np.nan)
    positions = reshape(arange(num, dtype=working, device=place), (num, *(1,) * step.ndim))
    result = positions * (step if intervals > 0 else stop - start) + start
    if endpoint and num > 1:
        result[-1] = stop
    if wanted is not None:
        result = (ufuncs.floor(result) if wanted.kind in "iu" else result).astype(wanted, copy=False)
    result = moveaxis(result, 0, axis) if axis else result
    return (result, step) if retstep else result


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Selector | None = None,
) -> CLArray:
    """The powers of a base to evenly spaced exponents."""
    place = common_device((start, stop, base)) if device is None else cl.device(device)
    if dtype is not None and np.dtype(dtype).kind in "iu" and lacks_double(place):
        return with_numpy(np.logspace, place, start, stop, num, endpoint, base, dtype, axis)
    exponents = linspace(start, stop, num, endpoint, device=place)
    # The samples lie along the first axis, which the bases must not be broadcast against.
    missing = max(ndim(base) + 1 - exponents.ndim, 0)
    powers: CLArray = ufuncs.power(
        base, exponents[(slice(None), *(None,) * missing)] if missing else exponents
    )
    powers = moveaxis(powers, 0, axis) if axis else powers
    return powers if dtype is None else powers.astype(dtype, copy=False)


def meshgrid(*arrays: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    """The coordinates of a grid, from those along each axis. With "xy", the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    lines = as_arrays(*arrays)
    axes = list(range(len(lines)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = [
        reshape(x, [x.size if n == axis else 1 for n in sorted(axes)])
        for x, axis in zip(lines, axes, strict=True)
    ]
    if not sparse:
        grids = [broadcast_to(grid, [lines[axis].size for axis in axes]) for grid in grids]
    return tuple(grid.copy() if copy else grid for grid in grids)


def indices(
    dimensions: ShapeLike, dtype: DTypeLike = int, sparse: bool = False, *, device: Selector | None = None
) -> Any:
    """Each element's index along each axis of a shape."""
    lines = [arange(extent, dtype=dtype, device=device) for extent in as_shape(dimensions)]
    grids = meshgrid(*lines, copy=False, sparse=sparse, indexing="ij")
    return grids if sparse else joining.stack(grids)


def fromfunction(
    function: Callable[..., Any], shape: ShapeLike, *, dtype: DTypeLike = float, **options: Any
) -> Any:
    """What a function of arrays gives for the `indices` of a shape."""
    lines = [arange(extent, dtype=dtype) for extent in as_shape(shape)]
    return function(*meshgrid(*lines, indexing="ij"), **options)


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: Selector | None = None,
) -> CLArray:
    """Ones on the `k`-th diagonal, and zeros elsewhere."""
    shape, place = as_shape((N, N if M is None else M)), cl.device(device)
    if order == "C" and tuning.is_small(math.prod(shape), place) and direct.serves(place):
        return from_result(np.eye(shape[0], shape[1], operator.index(k), checked_dtype(dtype, place)), place)
    result = zeros(shape, dtype, order, device=place)
    diagonal_view(result, k, 0, 1, writable=True)[...] = 1
    return result


def identity(n: int, dtype: DTypeLike | None = None, *, device: Selector | None = None) -> CLArray:
    """The identity matrix."""
    return eye(n, dtype=dtype, device=device)


def diag(v: ArrayLike, k: int = 0) -> CLArray:
    """A view of a matrix's `k`-th diagonal, or the matrix that has a vector there."""
    v = as_array(v)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    result = zeros((v.size + abs(k),) * 2, v.dtype, device=v.device)
    diagonal_view(result, k, 0, 1, writable=True)[...] = v
    return result


def fill_diagonal(a: CLArray, val: ArrayLike, wrap: bool = False) -> None:
    """Assign values, repeated as needed, to the main diagonal. `wrap` starts it again in a tall matrix."""
    if not isinstance(a, CLArray) or a.ndim < 2:
        raise ValueError("fill_diagonal takes a CLArray with at least two axes")
    if a.ndim > 2 and len(set(a.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    if wrap and a.ndim == 2 and a.shape[0] > a.shape[1]:
        a.put(np.arange(0, a.size, a.shape[1] + 1), val)
        return
    while a.ndim > 1:
        a = diagonal_view(a, 0, 0, 1, writable=True)
    if ndim(val):
        val = asarray(val, a.dtype, device=common_device((a, val))).reshape(-1)
        if not val.size:
            return
        val = val[: a.size] if val.size >= a.size else joining.tile(val, pieces(a.size, val.size))[: a.size]
    a[...] = val


def _below(rows: int, columns: int, k: int, device: cl.Device) -> CLArray:
    """Whether each element is on or below the `k`-th diagonal."""
    k = max(-rows, min(operator.index(k), columns))
    return arange(k, rows + k, device=device)[:, None] >= arange(columns, device=device)


def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: Selector | None = None,
) -> CLArray:
    """Ones on and below the `k`-th diagonal, and zeros above."""
    place = cl.device(device)
    return _below(N, N if M is None else M, k, place).astype(checked_dtype(dtype, place))


def _triangle(x: CLArray, k: int, lower: bool) -> CLArray:
    if not x.ndim:
        raise TypeError("a triangle needs an array with at least one axis")
    mask, zero = _below(x.shape[-2:][0], x.shape[-1], k, x.device), x.dtype.type(0)
    result: CLArray = where(mask, x, zero) if lower else where(mask, zero, x)
    return result


def tril(m: ArrayLike, k: int = 0) -> CLArray:
    """Matrices with zeros above the `k`-th diagonal."""
    return _triangle(as_array(m), k, lower=True)


def triu(m: ArrayLike, k: int = 0) -> CLArray:
    """Matrices with zeros below the `k`-th diagonal."""
    return _triangle(as_array(m), k - 1, lower=False)
