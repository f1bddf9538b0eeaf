"""Views: the same memory under another shape, order of axes or dtype."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array import arguments, direct, pending_views
from cl_array._array.arguments import ArrayLike, Axes, ShapeLike, as_axes, as_axis, as_integers, as_shape
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array, as_arrays, asarray, empty, zeros
from cl_array._array.scalars import as_result, as_result_if
from cl_array._base.dtypes import bits_dtype, checked_dtype, real_dtype
from cl_array._base.layout import (
    Shape,
    broadcast,
    broadcast_strides,
    dense_strides,
    repeats_elements,
    reshaped_strides,
)
from cl_array._base.order import fortran, iteration_order, order_letter, order_like, strides_in
from cl_array._lazy.indexings import Window
from cl_core.extend import View


def _strided(x: CLArray, shape: Sequence[int], strides: Sequence[int], writable: bool = True) -> CLArray:
    view = x.__cl_view__()
    arguments.check_rank(len(shape))
    writable = writable and view.writable
    return x._viewed(View(view.allocation, view.offset, tuple(shape), tuple(strides), view.dtype, writable))


def _with_axes(x: CLArray, axes: Sequence[int]) -> CLArray:
    if pending_views.is_pending(x):
        steps = tuple(tuple(int(axis == each) for each in axes) for axis in range(x.ndim))
        window = Window(tuple(x.shape[axis] for axis in axes), steps, (0,) * x.ndim)
        if (pending := pending_views.postponed(x, window)) is not None:
            return pending
    view = x.__cl_view__()
    shape, strides = [view.shape[axis] for axis in axes], [view.strides[axis] for axis in axes]
    return as_result_if(x, _strided(x, shape, strides))


@functools.lru_cache(1024)
def _completed(extents: Shape, size: int) -> Shape:
    unknown = sum(extent < 0 for extent in extents)
    if unknown > 1:
        raise ValueError("can only specify one unknown dimension")
    known = math.prod(extent for extent in extents if extent >= 0)
    if (not known or size % known) if unknown else known != size:
        raise ValueError(f"cannot reshape array of size {size} into shape {extents}")
    return tuple(size // known if extent < 0 else extent for extent in extents)


def reshape(x: ArrayLike, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> CLArray:
    """The elements in another shape, in which one extent may be -1. A view if that is possible."""
    x = as_array(x)
    extents = _completed(as_integers(shape), x.size)
    if order != "C" and order_like(x, order_letter(order, "C", "CFA"), max(x.ndim, len(extents))):
        return transpose(reshape(transpose(x), extents[::-1], copy=copy))
    if not copy and (small := direct.reshaped(x, extents)) is not None:
        return small
    strides = None if copy else reshaped_strides(x.__cl_view__(), extents)
    if strides is not None:
        return as_result_if(x, _strided(x, extents, strides))
    if copy is False:
        raise ValueError("Unable to avoid creating a copy while reshaping")
    return reshape(x.copy(), extents)


def ravel(a: ArrayLike, order: str = "C") -> CLArray:
    """The elements along one contiguous axis. A view if that is possible."""
    a, letter = as_array(a), order_letter(order, "C")
    if letter == "C" and (small := direct.reshaped(a, -1)) is not None:
        return small
    if axes := iteration_order((a.shape, a.strides)) if letter == "K" else order_like(a, letter):
        a = _with_axes(a, axes)
    return reshape(a, a.size, copy=None if a.flags.c_contiguous else True)


def flatten(a: CLArray, order: str) -> CLArray:
    """`ravel`, but always a copy."""
    flat = ravel(a, order)
    return flat.copy() if flat.__cl_view__().allocation is a.__cl_view__().allocation else flat


def transpose(a: ArrayLike, axes: Axes = None) -> CLArray:
    """A view with the axes in a given order, or reversed."""
    a = as_array(a)
    if axes is None:
        return _with_axes(a, range(a.ndim)[::-1])
    if len(as_integers(axes)) != a.ndim:
        raise ValueError("axes don't match array")
    return _with_axes(a, as_axes(axes, a.ndim))


def permute_dims(a: ArrayLike, axes: Axes = None) -> CLArray:
    """A view with the axes in a given order."""
    return transpose(a, axes)


def matrix_transpose(x: ArrayLike, /) -> CLArray:
    """A view with the last two axes swapped."""
    x = as_array(x)
    if x.ndim < 2:
        raise ValueError(f"a matrix transpose needs at least 2 dimensions, not {x.ndim}")
    return swapaxes(x, -1, -2)


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> CLArray:
    """A view with two axes swapped."""
    a = as_array(a)
    first, second = as_axis(axis1, a.ndim), as_axis(axis2, a.ndim)
    return _with_axes(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


def moveaxis(a: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]) -> CLArray:
    """A view with some axes moved to new positions."""
    a = as_array(a)
    origins, places = as_axes(source, a.ndim), as_axes(destination, a.ndim)
    if len(origins) != len(places):
        raise ValueError("`source` and `destination` arguments must have the same number of elements")
    moved = dict(zip(places, origins, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in origins)
    return _with_axes(a, [moved[place] if place in moved else next(others) for place in range(a.ndim)])


def expand_dims(a: ArrayLike, axis: int | Sequence[int] = 0) -> CLArray:
    """A view with new axes of extent 1, at positions in the result."""
    a = as_array(a)
    rank = a.ndim + len(as_integers(axis))
    added = as_axes(axis, rank)
    key = (*(None if place in added else slice(None) for place in range(rank)), ...)
    return cast(CLArray, a[key])


def squeeze(a: ArrayLike, axis: Axes = None) -> CLArray:
    """A view without some axes of extent 1, or without all of them."""
    a = as_array(a)
    if not a.ndim and axis in (0, -1):
        axis = None  # NumPy allows these for a 0-d array.
    named = as_axes(axis, a.ndim)
    if axis is not None and any(a.shape[each] != 1 for each in named):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return _with_axes(a, [each for each in range(a.ndim) if each not in named or a.shape[each] != 1])


def flip(m: ArrayLike, axis: Axes = None) -> CLArray:
    """A view with the order along some axes reversed, or along all."""
    m = as_array(m)
    axes = as_axes(axis, m.ndim)
    key = tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))
    return cast(CLArray, m[key])


def flipud(m: ArrayLike) -> CLArray:
    """A view with the first axis reversed."""
    return flip(m, 0)


def fliplr(m: ArrayLike) -> CLArray:
    """A view with the second axis reversed."""
    return flip(m, 1)


def rot90(m: ArrayLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> CLArray:
    """A view turned `k` quarter turns from the first of two axes towards the second."""
    m = as_array(m)
    first, second = as_axes(axes, m.ndim)
    turns = operator.index(k) % 4
    flipped = flip(m, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that some shapes broadcast to."""
    given = [as_shape(shape) for shape in shapes]
    result: Shape = ()
    for shape in given:
        merged = broadcast(result, shape)
        if merged is None:
            listed = " ".join(str(shape).replace(" ", "") for shape in given)
            raise ValueError(f"operands could not be broadcast together with shapes {listed}")
        result = merged
    return result


def broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> CLArray:
    """A read-only view that repeats an array to fill a shape."""
    array, extents = as_array(array), as_shape(shape)
    if broadcast(array.shape, extents) != extents:
        raise ValueError(f"cannot broadcast an array of shape {array.shape} to shape {extents}")
    return _strided(array, extents, broadcast_strides(array.__cl_view__(), extents), writable=False)


def broadcast_arrays(*arrays: ArrayLike, subok: bool = False) -> tuple[CLArray, ...]:
    """Views of some arrays in their common shape. Those that had to be stretched are read-only."""
    ours = [asarray(array) for array in as_arrays(*arrays)]
    shape = broadcast_shapes(*(array.shape for array in ours))
    return tuple(array if array.shape == shape else broadcast_to(array, shape) for array in ours)


def _at_least(arrays: Sequence[ArrayLike], additions: Sequence[tuple[int, ...]]) -> Any:
    ours = [as_array(array) for array in arrays]
    results = [expand_dims(x, additions[x.ndim]) if x.ndim < len(additions) else x for x in ours]
    return results[0] if len(results) == 1 else tuple(results)


def atleast_1d(*arrays: ArrayLike) -> Any:
    """Each array with at least one axis."""
    return _at_least(arrays, [(0,)])


def atleast_2d(*arrays: ArrayLike) -> Any:
    """Each array with at least two axes; a vector becomes a row."""
    return _at_least(arrays, [(0, 1), (0,)])


def atleast_3d(*arrays: ArrayLike) -> Any:
    """Each array with at least three axes."""
    return _at_least(arrays, [(0, 1, 2), (0, 2), (2,)])


def along(axis: int, entry: Any) -> tuple[Any, ...]:
    """An index that applies `entry` to one axis, and gives a view even if the result is 0-d."""
    return (*(slice(None),) * axis, entry, ...)


def keeping_order(function: Callable[[CLArray, int], CLArray], x: CLArray, axis: int) -> CLArray:
    """Apply a function along an axis so that its result has the memory order of `x`, not C order."""
    order = order_like(x)
    if order is None:
        return function(x, axis)
    return moveaxis(function(transpose(x, order), order.index(axis)), range(x.ndim), order)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[CLArray, ...]:
    """A view for each position along an axis, or a scalar for each element of a vector."""
    x = as_array(x)
    axis = as_axis(axis, x.ndim)
    return tuple(x[(*(slice(None),) * axis, position)] for position in range(x.shape[axis]))


def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[CLArray]:
    """Views of the pieces between some positions along an axis, or of a number of nearly equal pieces."""
    x = as_array(ary)
    axis = as_axis(axis, x.ndim)
    cuts = as_integers(indices_or_sections)
    if np.ndim(indices_or_sections) == 0:
        (count,) = cuts
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        length, longer = divmod(x.shape[axis], count)
        cuts = tuple(piece * length + min(piece, longer) for piece in range(1, count))
    return [x[along(axis, slice(start, stop))] for start, stop in zip((0, *cuts), (*cuts, None), strict=True)]


def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[CLArray]:
    """Like `array_split`, but a number of pieces must divide the axis."""
    pieces = array_split(ary, indices_or_sections, axis)
    if np.ndim(indices_or_sections) == 0 and pieces[0].shape != pieces[-1].shape:
        raise ValueError("array split does not result in an equal division")
    return pieces


def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[CLArray]:
    """`split` along the second axis, or a vector along its only one."""
    x = as_array(ary)
    return split(x, indices_or_sections, int(x.ndim > 1))


def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[CLArray]:
    """`split` along the first of at least two axes."""
    x = as_array(ary)
    if x.ndim < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(x, indices_or_sections)


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> CLArray:
    """A read-only view of a diagonal of two axes, as the last axis."""
    return diagonal_view(as_array(a), offset, axis1, axis2, writable=False)


def diagonal_view(a: CLArray, offset: int, axis1: int, axis2: int, writable: bool) -> CLArray:
    """`diagonal`, optionally writable."""
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    offset = operator.index(offset)
    corner = moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides = corner.shape, corner.strides
    return _strided(corner, (*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])), writable)


def sliding_window_view(x: ArrayLike, /, window_shape: ShapeLike, axis: Axes = None) -> CLArray:
    """A read-only view of every window of a shape. The axes within a window come last."""
    x, window = as_array(x), as_shape(window_shape)
    axes = range(x.ndim) if axis is None else [as_axis(each, x.ndim) for each in as_integers(axis)]
    if len(window) != len(axes):
        raise ValueError(f"window_shape has {len(window)} extents for {len(axes)} axes")
    shape = list(x.shape)
    for each, extent in zip(axes, window, strict=True):
        if extent > shape[each]:
            raise ValueError("window shape cannot be larger than input array shape")
        shape[each] -= extent - 1
    return _strided(x, (*shape, *window), (*x.strides, *(x.strides[each] for each in axes)), writable=False)


def as_strided(
    x: ArrayLike, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> CLArray:
    """A view with any shape and strides in bytes, which must stay within the memory of `x` and its base."""
    x = as_array(x)
    view = x.__cl_view__()
    extents = view.shape if shape is None else as_shape(shape)
    if strides is not None:
        steps = as_integers(strides)
    else:
        steps = view.strides if not x.flags.c_contiguous else dense_strides(extents, x.itemsize)
    if len(steps) != len(extents):
        raise ValueError("mismatch in length of strides and shape")
    if any(step % x.dtype.alignment for step in steps):
        raise ValueError(f"on a device, the strides of {x.dtype} must be multiples of {x.dtype.alignment}")
    spans = [(extent - 1) * step for extent, step in zip(extents, steps, strict=True)]
    low, high = (view.offset + sum(bound(span, 0) for span in spans) for bound in (min, max))
    if 0 not in extents and (low < 0 or high + x.itemsize > view.allocation.nbytes):
        raise ValueError(f"shape {extents} with strides {steps} reaches outside the array's memory")
    # The order of parallel writes to one element is undefined, so a view that repeats any is read-only.
    return _strided(
        x, extents, steps, writable=writeable and not repeats_elements(extents, steps, x.itemsize)
    )


def laid_over(buffer: Any, shape: Any, dtype: Any, offset: Any, strides: Any, order: str | None) -> CLArray:
    """What `ndarray` makes of its arguments: a view of a contiguous array's bytes, or of new memory."""
    if buffer is None:
        buffer, offset = empty(shape, dtype, order or "C"), 0
        if strides is None:
            return cast(CLArray, buffer)
    if not isinstance(buffer, CLArray):
        raise TypeError(
            "the buffer must be a CLArray; for the host's memory, use asarray(numpy.ndarray(...))"
        )
    if not (buffer.flags.c_contiguous or buffer.flags.f_contiguous):
        raise ValueError("ndarray is not contiguous")
    extents, start = as_shape(shape), operator.index(offset)
    kind = empty(0, dtype, device=buffer.device).dtype
    axes = fortran(len(extents)) if order_letter(order, "C") == "F" else None
    steps = strides_in(axes, extents, kind.itemsize) if strides is None else as_integers(strides)
    if len(steps) != len(extents):
        raise ValueError("strides, if given, must be the same length as shape")
    spans = [(extent - 1) * step for extent, step in zip(extents, steps, strict=True)]
    low, high = (start + sum(bound(span, 0) for span in spans) for bound in (min, max))
    if not 0 <= start <= buffer.nbytes or (
        0 not in extents and (low < 0 or high + kind.itemsize > buffer.nbytes)
    ):
        raise (TypeError if strides is None else ValueError)("buffer is too small for requested array")
    view = buffer.__cl_view__()
    if (view.offset + start) % kind.alignment:
        raise ValueError(f"on a device, the offset of {kind} must be a multiple of {kind.alignment}")
    first = View(view.allocation, view.offset + start, (0,), (kind.itemsize,), kind, view.writable)
    return as_strided(buffer._aliased(first), extents, steps)


def reinterpret(x: CLArray, dtype: DTypeLike | None) -> CLArray:
    """`x.view(dtype)`."""
    new = x.dtype if dtype is None else checked_dtype(dtype, x.device)
    view = x.__cl_view__()
    shape, strides = view.shape, view.strides
    if new.itemsize != x.itemsize:
        if not shape:
            raise ValueError("Changing the dtype of a 0d array needs a dtype of the same itemsize")
        if x.size and shape[-1] != 1 and strides[-1] != x.itemsize:
            raise ValueError("To change to a dtype of a different size, the last axis must be contiguous")
        count, left = divmod(shape[-1] * x.itemsize, new.itemsize)
        if left:
            raise ValueError(f"the {shape[-1] * x.itemsize} bytes of the last axis do not divide into {new}")
        shape, strides = (*shape[:-1], count), (*strides[:-1], new.itemsize)
    return as_result_if(x, x._viewed(View(view.allocation, view.offset, shape, strides, new, view.writable)))


def _part(x: CLArray, number: int) -> CLArray:
    if isinstance(z := x._host, np.complexfloating):
        return direct.value_array(z.imag if number else z.real, x.device)
    if (small := direct.viewed(x, np.imag if number else np.real)) is not None:
        return small
    view = x.__cl_view__()
    offset = view.offset + number * x.itemsize // 2
    part = View(view.allocation, offset, x.shape, x.strides, real_dtype(x.dtype), view.writable)
    return as_result_if(x, x._viewed(part))


def real(val: ArrayLike) -> CLArray:
    """A view of the real parts; the array itself if it is not complex."""
    val = as_array(val)
    return _part(val, 0) if val.dtype.kind == "c" else val


def imag(val: ArrayLike) -> CLArray:
    """A view of the imaginary parts; read-only zeros if the array is not complex."""
    val = as_array(val)
    if val.dtype.kind == "c":
        return _part(val, 1)
    zero = zeros((), val.dtype, device=val.device)
    return as_result(zero) if val._is_scalar else broadcast_to(zero, val.shape)


def as_bits(a: CLArray) -> CLArray:
    """A view of an array in its `bits_dtype`."""
    return a.view(bits_dtype(a.dtype))
