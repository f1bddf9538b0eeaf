"""The attributes of arrays, and the NumPy functions that give views."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cl_compiler import _intrinsics
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements, small_arrays
from cl_compiler._front.arrays.elements import ONE, ZERO
from cl_compiler._front.arrays.small_arrays import as_array
from cl_compiler._front.objects import iteration
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand
from cl_compiler._typing.meanings import MEANINGS, lowers
from cl_compiler._typing.structure import describe, is_known
from cl_compiler._typing.values import Array, Partial, is_number, weak_integer

if TYPE_CHECKING:
    from cl_compiler._front.translator import Translator

_SAME_AS_FUNCTION = frozenset(
    "all any argmax argmin clip conj conjugate copy cumsum diagonal dot max mean "  # noqa: SIM905
    "min prod ravel round std sum swapaxes trace var".split()
)


def size_of(context: Translator, shape: tuple[Operand, ...]) -> Operand:
    """The number of elements in a shape."""
    return functools.reduce(functools.partial(context.compute, Op.MUL), (ONE, *shape))


def known_axis(context: Translator, axis: Any, ndim: int) -> int:
    """An axis, which must be a constant, counted from the front."""
    if not is_known(axis):
        raise Refusal("an axis must be known at compile time", "Use a constant, or `unroll` the loop.")
    return int(context.on_host(np.lib.array_utils.normalize_axis_index, axis, ndim))


def _part(context: Translator, array: Array, imaginary: bool) -> Array:
    if array.dtype.kind != "c":
        return context.call(np.zeros_like, array) if imaginary else array
    dtype = np.finfo(array.dtype).dtype
    shift = integer(imaginary * dtype.itemsize // array.memory.element.size)
    offset = context.compute(Op.ADD, array.offset, shift, exact=True)
    return replace(array, dtype=dtype, offset=offset, alignment=min(array.alignment, dtype.itemsize))


_ATTRIBUTES: dict[str, Callable[[Translator, Array], Any]] = {
    "shape": lambda context, array: tuple(map(weak_integer, array.shape)),
    "ndim": lambda context, array: len(array.shape),
    "size": lambda context, array: weak_integer(size_of(context, array.shape)),
    "dtype": lambda context, array: array.dtype,
    "itemsize": lambda context, array: array.dtype.itemsize,
    "T": lambda context, array: context.call(np.transpose, array),
    "mT": lambda context, array: context.call(np.swapaxes, array, -1, -2),
    "real": lambda context, array: _part(context, array, False),
    "imag": lambda context, array: _part(context, array, True),
}


def attribute(context: Translator, array: Array, name: str) -> Any:
    """`array.name`."""
    if name in _ATTRIBUTES:
        return _ATTRIBUTES[name](context, array)
    if name in (array.dtype.names or ()):
        return elements.field(context, array, name)
    function = getattr(np if name in _SAME_AS_FUNCTION else np.ndarray, name, None)
    if not callable(function) or function not in MEANINGS:
        raise Refusal(f"an array has no attribute `{name}` in a kernel", "Index it in a loop instead.")
    return Partial(function, (array,))


@lowers(np.shape)
def _shape(context: Translator, a: Any) -> Any:
    return () if is_number(a) else attribute(context, as_array(context, a), "shape")


@lowers(np.ndim)
def _ndim(context: Translator, a: Any) -> int:
    return len(_shape(context, a))


@lowers(np.size)
def _size(context: Translator, a: Any) -> Any:
    return attribute(context, as_array(context, a), "size")


def _permute(array: Array, order: list[int]) -> Array:
    return replace(
        array, shape=tuple(array.shape[k] for k in order), strides=tuple(array.strides[k] for k in order)
    )


@lowers(np.transpose)
def _transpose(context: Translator, a: Any, axes: Any = None) -> Array:
    array = as_array(context, a)
    ndim = len(array.shape)
    order = [
        known_axis(context, axis, ndim)
        for axis in iteration.unpack(context, range(ndim)[::-1] if axes is None else axes)
    ]
    if sorted(order) != list(range(ndim)):
        raise Refusal(f"axes {tuple(order)} do not match {describe(array)}")
    return _permute(array, order)


@lowers(np.ndarray.transpose)
def _transpose_method(context: Translator, array: Array, *axes: Any) -> Array:
    return _transpose(context, array, axes[0] if len(axes) == 1 and not is_number(axes[0]) else axes or None)


@lowers(np.swapaxes)
def _swapaxes(context: Translator, a: Any, axis1: Any, axis2: Any) -> Array:
    array = as_array(context, a)
    order = list(range(len(array.shape)))
    one, other = (known_axis(context, axis, len(order)) for axis in (axis1, axis2))
    order[one], order[other] = other, one
    return _permute(array, order)


@lowers(np.diagonal)
def diagonal(context: Translator, a: Any) -> Array:
    """The main diagonal of a matrix, as a view."""
    array = as_array(context, a)
    if len(array.shape) != 2:
        raise Refusal(f"a diagonal needs two dimensions, not {describe(array)}")
    extent, stride = context.compute(Op.MIN, *array.shape), context.compute(Op.ADD, *array.strides)
    return replace(array, shape=(extent,), strides=(stride,), read_only=True)


@lowers(np.reshape)
def _reshape(context: Translator, a: Any, shape: Any) -> Array:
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
        raise Refusal("whether this gives a view or a copy depends on the strides", "Reshape a `.copy()`.")
    strides = [context.compute(Op.MUL, step, integer(math.prod(new[axis + 1 :]))) for axis in range(len(new))]
    return replace(array, shape=tuple(map(integer, new)), strides=tuple(strides))


@lowers(np.ndarray.reshape)
def _reshape_method(context: Translator, array: Array, *shape: Any) -> Array:
    return _reshape(context, array, shape[0] if len(shape) == 1 else shape)


@lowers(np.ravel)
def _ravel(context: Translator, a: Any) -> Array:
    array = as_array(context, a)
    unit = integer(array.dtype.itemsize // array.memory.element.size)
    if array.shape and array.strides[-1] != unit:
        raise Refusal("whether this gives a view or a copy depends on the strides", "Use `.flatten()`.")
    return array if len(array.shape) == 1 else _reshape(context, array, -1)


@lowers(np.ndarray.flatten)
def flatten(context: Translator, array: Array) -> Array:
    """A copy with one dimension."""
    return _reshape(context, small_arrays.copy(context, array), -1)


@lowers(np.ndarray.tolist)
def _tolist(context: Translator, array: Any) -> Any:
    array = elements.unwrap(context, array)
    if isinstance(array, Array):
        return context.call(list, tuple(_tolist(context, row) for row in iteration.unpack(context, array)))
    return context.call(context.attribute(array, "item"))


@lowers(_intrinsics.read_only)
def _read_only(context: Translator, array: Any) -> Any:
    if not isinstance(array, Array):
        raise Refusal(f"only an array can be read-only, not {describe(array)}")
    return replace(array, read_only=True)
