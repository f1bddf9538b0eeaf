"""The NumPy functions that give the shape of an array, or a view of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cl_compiler import _intrinsics
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements, lazy_arrays, small_arrays
from cl_compiler._front.arrays.elements import ZERO
from cl_compiler._front.arrays.lazy_arrays import as_any_array
from cl_compiler._front.arrays.small_arrays import as_array
from cl_compiler._front.objects import iteration
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.structure import describe, is_known
from cl_compiler._typing.values import AnyArray, Array, PyValue, as_tuple, is_number

meanings = Meanings()


def known_axis(context: Context, axis: PyValue, ndim: int) -> int:
    """An axis, which must be a constant, counted from the front."""
    if not is_known(axis):
        raise Refusal("an axis must be known at compile time", "Use a constant, or `unroll` the loop.")
    return int(context.on_host(np.lib.array_utils.normalize_axis_index, axis, ndim))


@meanings.lowers(np.shape)
def _shape(context: Context, a: PyValue) -> PyValue:
    return () if is_number(a) else context.attribute(as_any_array(context, a), "shape")


@meanings.lowers(np.ndim)
def _ndim(context: Context, a: PyValue) -> int:
    return len(as_tuple(_shape(context, a)))


@meanings.lowers(np.size)
def _size(context: Context, a: PyValue) -> PyValue:
    return context.attribute(as_any_array(context, a), "size")


def _permute(context: Context, array: AnyArray, order: list[int]) -> AnyArray:
    def view(each: Array) -> Array:
        return replace(
            each, shape=tuple(each.shape[k] for k in order), strides=tuple(each.strides[k] for k in order)
        )

    return lazy_arrays.viewed(context, array, view)


@meanings.lowers(np.transpose)
def transpose(context: Context, a: PyValue, axes: PyValue = None) -> AnyArray:
    """A view with its axes in another order, by default reversed."""
    array = as_any_array(context, a)
    ndim = len(array.shape)
    order = [
        known_axis(context, axis, ndim)
        for axis in iteration.unpack(context, range(ndim)[::-1] if axes is None else axes)
    ]
    if sorted(order) != list(range(ndim)):
        raise Refusal(f"axes {tuple(order)} do not match {describe(array)}")
    return _permute(context, array, order)


@meanings.lowers(np.ndarray.transpose)
def _transpose_method(context: Context, array: Array, *axes: PyValue) -> AnyArray:
    return transpose(context, array, axes[0] if len(axes) == 1 and not is_number(axes[0]) else axes or None)


@meanings.lowers(np.swapaxes)
def _swapaxes(context: Context, a: PyValue, axis1: PyValue, axis2: PyValue) -> AnyArray:
    array = as_any_array(context, a)
    order = list(range(len(array.shape)))
    one, other = (known_axis(context, axis, len(order)) for axis in (axis1, axis2))
    order[one], order[other] = other, one
    return _permute(context, array, order)


@meanings.lowers(np.diagonal)
def diagonal(context: Context, a: PyValue) -> Array:
    """The main diagonal of a matrix, as a view."""
    array = as_array(context, a)
    if len(array.shape) != 2:
        raise Refusal(f"a diagonal needs two dimensions, not {describe(array)}")
    extent, stride = context.compute(Op.MIN, *array.shape), context.compute(Op.ADD, *array.strides)
    return replace(array, shape=(extent,), strides=(stride,), read_only=True)


@meanings.lowers(np.reshape)
def _reshape(context: Context, a: PyValue, shape: PyValue) -> Array:
    array = as_array(context, a)
    extents: Sequence[Any] = [shape] if is_number(shape) else iteration.unpack(context, shape)
    if len(array.shape) == 1 and all(isinstance(extent, int) and extent >= 0 for extent in extents):
        size = integer(math.prod(extents))
        small_arrays.require_extent(context, array.shape[0], size, "cannot reshape {} elements to {}".format)
        array = replace(array, shape=(size,))
    old = small_arrays.fixed_shape(context, array.shape)
    wanted = small_arrays.fixed_shape(
        context, [elements.as_integer(context, n, "an extent") for n in extents]
    )
    new = context.on_host(np.broadcast_to(0, old).reshape, wanted).shape
    step = array.strides[-1] if old else ZERO
    if len(old) > 1 and not (
        isinstance(step, Constant) and array.strides == elements.contiguous_strides(old, int(step.value))
    ):
        raise Refusal(
            "NumPy would return a view or a copy here, depending on the strides", "Reshape a `.copy()`."
        )
    strides = [context.compute(Op.MUL, step, integer(math.prod(new[axis + 1 :]))) for axis in range(len(new))]
    return replace(array, shape=tuple(map(integer, new)), strides=tuple(strides))


@meanings.lowers(np.ndarray.reshape)
def _reshape_method(context: Context, array: Array, *shape: PyValue) -> Array:
    return _reshape(context, array, shape[0] if len(shape) == 1 else shape)


@meanings.lowers(np.ravel)
def _ravel(context: Context, a: PyValue) -> Array:
    array = as_array(context, a)
    unit = integer(array.dtype.itemsize // array.memory.element.size)
    if array.shape and array.strides[-1] != unit:
        raise Refusal(
            "NumPy would return a view or a copy here, depending on the strides", "Use `.flatten()`."
        )
    return array if len(array.shape) == 1 else _reshape(context, array, -1)


@meanings.lowers(np.ndarray.flatten)
def flatten(context: Context, array: AnyArray) -> Array:
    """A copy with one dimension."""
    return _reshape(context, small_arrays.copy(context, array), -1)


@meanings.lowers(np.ndarray.tolist)
def _tolist(context: Context, array: PyValue) -> PyValue:
    array = elements.unwrap(context, array)
    if isinstance(array, AnyArray):
        return context.call(list, tuple(_tolist(context, row) for row in iteration.unpack(context, array)))
    return context.call(context.attribute(array, "item"))


@meanings.lowers(_intrinsics.read_only)
def _read_only(context: Context, array: PyValue) -> PyValue:
    if not isinstance(array, Array):
        raise Refusal(f"only an array can be read-only, not {describe(array)}")
    return replace(array, read_only=True)
