"""The attributes and methods of arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements
from cl_compiler._front.arrays.elements import ONE
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Operand
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import AnyArray, Array, LazyArray, Partial, PyValue, weak_integer

_SAME_AS_FUNCTION = frozenset(
    "all any argmax argmin clip conj conjugate copy cumsum diagonal dot max mean "  # noqa: SIM905
    "min prod ravel round std sum swapaxes trace var".split()
)


def size_of(context: Context, shape: tuple[Operand, ...]) -> Operand:
    """The number of elements in a shape."""
    return functools.reduce(functools.partial(context.compute, Op.MUL), (ONE, *shape))


def _part(context: Context, array: AnyArray, imaginary: bool) -> PyValue:
    if array.dtype.kind != "c":
        return context.call(np.zeros_like, array) if imaginary else array
    if isinstance(array, LazyArray):
        name = "imag" if imaginary else "real"
        return replace(
            array,
            dtype=np.finfo(array.dtype).dtype,
            element=lambda at: context.attribute(array.element(at), name),
        )
    dtype = np.finfo(array.dtype).dtype
    shift = integer(imaginary * dtype.itemsize // array.memory.element.size)
    offset = context.compute(Op.ADD, array.offset, shift, exact=True)
    return replace(array, dtype=dtype, offset=offset, alignment=min(array.alignment, dtype.itemsize))


_ATTRIBUTES: dict[str, Callable[[Context, AnyArray], PyValue]] = {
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


def attribute(context: Context, array: AnyArray, name: str) -> PyValue:
    """`array.name`."""
    if name in _ATTRIBUTES:
        return _ATTRIBUTES[name](context, array)
    if isinstance(array, Array) and name in (array.dtype.names or ()):
        return elements.field(context, array, name)
    if name in ("conj", "conjugate") and array.dtype.kind != "c":
        return Partial(np.asarray, (array,))  # Unlike the function, the method gives a real array itself.
    function = getattr(np if name in _SAME_AS_FUNCTION else np.ndarray, name, None)
    if not callable(function) or context.meanings.layer_of(function) is None:
        raise Refusal(f"an array has no attribute `{name}` in a kernel", "Index it in a loop instead.")
    return Partial(function, (array,))
