"""The NumPy functions that make small arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cl_compiler import _numbers
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements, lazy_arrays, small_arrays
from cl_compiler._front.arrays.small_arrays import as_array
from cl_compiler._front.objects import iteration
from cl_compiler._ir.types import Operand
from cl_compiler._library import array_views
from cl_compiler._typing import limits
from cl_compiler._typing.context import Context
from cl_compiler._typing.inputs import is_supported
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.structure import describe, is_known
from cl_compiler._typing.values import (
    AnyArray,
    Array,
    DType,
    LazyArray,
    PyValue,
    Range,
    Slice,
    as_tuple,
    is_number,
)

meanings = Meanings()


@meanings.lowers(np.dtype)
def as_dtype(context: Context, dtype: PyValue) -> DType:
    """What a `dtype=` argument means. Python's `float` is the kernel's default float."""
    if dtype is None or dtype is float or dtype is complex:
        return context.weak_complex if dtype is complex else context.weak_float
    if not is_known(dtype):
        raise Refusal(f"a dtype must be known at compile time, and this is {describe(dtype)}")
    result: DType = context.on_host(np.dtype, dtype)
    if not is_supported(result):
        raise Refusal(f"kernels have no dtype {result}", "Use numbers, or records of them.")
    return result


@meanings.lowers(np.result_type)
def _result_type(context: Context, *parts: PyValue) -> DType:
    kinds = [
        _numbers.kind_of(context, part)
        if is_number(part)
        else (part.dtype if isinstance(part, AnyArray) else as_dtype(context, part), False)
        for part in parts
    ]
    return _numbers.join(context, kinds)[0]


def as_shape(context: Context, shape: PyValue) -> tuple[Operand, ...]:
    """What a `shape` argument means."""
    extents = [shape] if is_number(shape) else iteration.unpack(context, shape)
    return tuple(elements.as_integer(context, extent, "an extent") for extent in extents)


@meanings.lowers(np.array)
def _array(context: Context, object: PyValue, dtype: PyValue = None) -> Array:
    if isinstance(object, (range, Range)):
        object = iteration.unpack(context, object)
    return small_arrays.from_nested(context, object, None if dtype is None else as_dtype(context, dtype))


@meanings.lowers(np.asarray, np.asanyarray)
def _asarray(context: Context, a: PyValue, dtype: PyValue = None) -> AnyArray:
    if isinstance(a, AnyArray) and (dtype is None or as_dtype(context, dtype) == a.dtype):
        return a
    return _array(context, a, dtype)


@meanings.lowers(np.copy)
def _copy(context: Context, a: PyValue) -> Array:
    return _array(context, a)


@meanings.lowers(np.ndarray.astype, np.astype)
def _astype(context: Context, array: PyValue, dtype: PyValue) -> PyValue:
    target = as_dtype(context, dtype)
    if not isinstance(array, AnyArray):
        return context.call(target.type, array)

    def element(at: small_arrays.Indices) -> PyValue:
        return context.call(target.type, small_arrays.item(context, array, at))

    return lazy_arrays.make(context, array.shape, element, [array], pointwise=True)


@meanings.lowers(np.ndarray.fill)
def _fill(context: Context, array: AnyArray, value: PyValue) -> None:
    if isinstance(array, LazyArray):
        raise lazy_arrays.unchangeable()
    small_arrays.assign(context, array, value)


@meanings.lowers(np.ndarray.item)
def _item(context: Context, array: Array) -> PyValue:
    return context.call(
        context.attribute(elements.load(context, elements.locate(context, array, ())), "item")
    )


@meanings.lowers(np.full)
def _full(context: Context, shape: PyValue, fill_value: PyValue, dtype: PyValue = None) -> Array:
    extents = small_arrays.fixed_shape(context, as_shape(context, shape))
    if any(extent < 0 for extent in extents):
        raise Refusal(f"an array cannot have the negative shape {extents}")
    kind = as_array(context, fill_value).dtype if dtype is None else as_dtype(context, dtype)
    result = small_arrays.allocate(context, extents, kind)
    small_arrays.assign(context, result, fill_value)
    return result


@meanings.lowers(np.full_like)
def _full_like(context: Context, a: PyValue, fill_value: PyValue, dtype: PyValue = None) -> Array:
    model = as_array(context, a)
    return _full(
        context, context.attribute(model, "shape"), fill_value, model.dtype if dtype is None else dtype
    )


# `empty` is filled too: a driver may assume that nothing reads unset memory, and so drop a check on it.
@meanings.lowers(np.zeros, np.empty)
def _zeros(context: Context, shape: PyValue, dtype: PyValue = None) -> Array:
    return _full(context, shape, 0, as_dtype(context, dtype))


@meanings.lowers(np.ones)
def _ones(context: Context, shape: PyValue, dtype: PyValue = None) -> Array:
    return _full(context, shape, 1, as_dtype(context, dtype))


@meanings.lowers(np.zeros_like, np.empty_like)
def _zeros_like(context: Context, a: PyValue, dtype: PyValue = None) -> Array:
    return _full_like(context, a, 0, dtype)


@meanings.lowers(np.ones_like)
def _ones_like(context: Context, a: PyValue, dtype: PyValue = None) -> Array:
    return _full_like(context, a, 1, dtype)


@meanings.lowers(np.eye, np.identity)
def _eye(context: Context, size: PyValue, /, *, dtype: PyValue = None) -> Array:
    return _diag(context, _ones(context, size, dtype))


@meanings.lowers(np.diag)
def _diag(context: Context, v: PyValue) -> Array:
    source = as_array(context, v)
    if len(source.shape) != 1:
        return array_views.diagonal(context, source)
    result = _zeros(context, as_tuple(context.attribute(source, "shape")) * 2, source.dtype)
    small_arrays.assign(context, replace(array_views.diagonal(context, result), read_only=False), source)
    return result


def _tabulated(function: Callable[..., Any], context: Context, *arguments: Any, **keywords: Any) -> Array:
    dtype = keywords.pop("dtype", None)
    if not is_known((*arguments, *keywords.values())):
        raise Refusal(f"a kernel can call np.{function.__name__}() only on constants", "Use `range`.")
    if function is np.arange and arguments and all(isinstance(one, (int, float)) for one in arguments):
        start, stop, step = (0, arguments[0], 1) if len(arguments) == 1 else (*arguments, 1)[:3]
        count = (stop - start) / step if step else 0
    else:
        count = keywords.get("num", arguments[2] if len(arguments) > 2 else 0)
    if count > limits.UNROLL:
        raise Refusal(f"this makes more than {limits.UNROLL} elements", "Use `range`, or pass an array.")
    return _array(context, tuple(context.on_host(function, *arguments, **keywords).tolist()), dtype)


for _function in (np.arange, np.linspace):
    meanings.lowers(_function)(functools.partial(_tabulated, _function))


def _join(context: Context, arrays: Sequence[Array], axis: PyValue) -> Array:
    if not arrays or not arrays[0].shape:
        raise Refusal("joining needs at least one array, of at least one dimension")
    axis = array_views.known_axis(context, axis, len(arrays[0].shape))
    shapes = [small_arrays.fixed_shape(context, array.shape) for array in arrays]
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise Refusal(f"cannot join arrays of shapes {' and '.join(map(str, shapes))} along axis {axis}")
    shape = (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])
    result = small_arrays.allocate(context, shape, np.result_type(*(array.dtype for array in arrays)))
    start = 0
    for array, own in zip(arrays, shapes, strict=True):
        index = (*[Slice(None, None, None)] * axis, Slice(start, start + own[axis], None))
        small_arrays.assign(context, elements.view(context, result, index), array)
        start += own[axis]
    return result


@meanings.lowers(np.concatenate)
def _concatenate(context: Context, arrays: PyValue, axis: PyValue = 0) -> Array:
    return _join(context, [as_array(context, part) for part in iteration.unpack(context, arrays)], axis)


@meanings.lowers(np.hstack)
def _hstack(context: Context, arrays: PyValue) -> Array:
    parts = [as_array(context, part) for part in iteration.unpack(context, arrays)]
    parts = [part if part.shape else elements.view(context, part, None) for part in parts]
    return _join(context, parts, int(bool(parts) and len(parts[0].shape) > 1))


@meanings.lowers(np.stack)
def _stack(context: Context, arrays: PyValue, axis: PyValue = 0) -> Array:
    parts = [as_array(context, part) for part in iteration.unpack(context, arrays)]
    axis = array_views.known_axis(context, axis, len(parts[0].shape) + 1 if parts else 1)
    return _join(
        context,
        [elements.view(context, part, (*[Slice(None, None, None)] * axis, None)) for part in parts],
        axis,
    )
