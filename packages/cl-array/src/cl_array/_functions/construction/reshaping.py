"""NumPy's less common ways to rearrange or convert an array, built from the common ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array.arguments import ArrayLike, ShapeLike, as_axis, as_integers, as_shape
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array, as_arrays, asarray, empty, zeros
from cl_array._array.views import expand_dims, moveaxis, ravel, split
from cl_array._base.layout import pieces
from cl_array._functions.construction.joining import tile
from cl_array._functions.construction.ranges import diag
from cl_array._functions.elementwise import ufuncs


def dsplit(ary: ArrayLike, indices_or_sections: Any) -> Any:
    """Views of the parts of an array along its third axis."""
    if (array := as_array(ary)).ndim < 3:
        raise ValueError("dsplit only works on arrays of 3 or more dimensions")
    return split(array, indices_or_sections, 2)


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> CLArray:
    """A view with an axis moved to just before the axis `start`."""
    array = as_array(a)
    axis = as_axis(axis, array.ndim)
    start = start if start == array.ndim else as_axis(start, array.ndim)
    return moveaxis(array, axis, start - (axis < start))


def resize(a: ArrayLike, new_shape: ShapeLike) -> CLArray:
    """A new array of a shape, filled with the elements in C order, repeated as often as needed."""
    flat, shape = ravel(a), as_shape(new_shape)
    size = math.prod(shape)
    if not (flat.size and size):
        return zeros(shape, flat.dtype, device=flat.device)
    return tile(flat[:size], pieces(size, flat.size))[:size].reshape(shape)


def diagflat(v: ArrayLike, k: int = 0) -> CLArray:
    """The matrix that has the flattened array on its `k`-th diagonal."""
    return diag(ravel(v), k)


def require(a: ArrayLike, dtype: DTypeLike | None = None, requirements: Any = None) -> CLArray:
    """The array with a dtype and some flags, such as "C", "F", "W" or "O". It is copied only if need be."""
    np.require(np.empty(0), None, requirements)  # This refuses unknown and conflicting requirements.
    letters = {name[0].upper() for name in requirements or ()}
    order = next(iter(letters & {"C", "F"}), "A")
    array = asarray(a, dtype, order)
    return array if all(array.flags[letter] for letter in letters & {"W", "O"}) else array.copy(order)


def asarray_chkfinite(a: ArrayLike, dtype: DTypeLike | None = None, order: str | None = None) -> CLArray:
    """`asarray`, but a ValueError if there is an infinity or a NaN. It waits for the values."""
    array = asarray(a, dtype, order)
    if array.dtype.kind in "fc" and not ufuncs.isfinite(array).all():
        raise ValueError("array must not contain infs or NaNs")
    return array


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any
) -> CLArray:
    """The results of a function of each line along an axis. It is a loop in Python."""
    array = as_array(arr)
    axis = as_axis(axis, array.ndim)
    lines, result = moveaxis(array, axis, -1), None
    for index in np.ndindex(lines.shape[:-1]):
        _, value = as_arrays(array, func1d(lines[index], *args, **kwargs))
        if result is None:
            result = empty(lines.shape[:-1] + value.shape, value.dtype, device=array.device)
        result[(*index, ...)] = value
    if result is None:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    own = range(array.ndim - 1, result.ndim)
    return moveaxis(result, own, range(axis, axis + len(own)))


def apply_over_axes(func: Callable[..., Any], a: ArrayLike, axes: Any) -> CLArray:
    """`func(a, axis)` for each axis in turn. An axis that it removes is put back with extent 1."""
    array = as_array(a)
    for axis in as_integers(axes):
        axis = as_axis(axis, rank := array.ndim)
        array = func(array, axis)
        array = array if array.ndim == rank else expand_dims(array, axis)
        if array.ndim != rank:
            raise ValueError("function is not returning an array of the correct shape")
    return array
