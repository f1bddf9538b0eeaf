"""What `np.errstate` asks for beyond warnings. Call these functions only if `errstate.is_acting()`.

A device has no flags for floating-point errors. So it finds the elements whose results are suspect, and NumPy
computes those again, and raises or reports as it would for its own arrays.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cl_array._array import upcalls
from cl_array._array.clarray import CLArray
from cl_array._array.pending import pending_array
from cl_array._base import exact
from cl_array._base.errstate import quiet
from cl_array._lazy import graph
from cl_array._lazy.graph import Node

_DIVISIONS = (np.floor_divide, np.remainder, np.fmod, np.divmod, np.reciprocal)
_ONE_ROUNDING = frozenset({*exact.OPERATORS, *exact.EXTREMES, np.divide, np.reciprocal, np.square, np.sqrt})


def _array_of(node: Node) -> CLArray:
    return pending_array(graph.cast(node, node.dtype))


def _minds_underflow() -> bool:
    return np.geterr()["under"] not in ("ignore", "warn")


def _suspects(node: Node, function: Any, operands: list[Any], minds_underflow: bool) -> Any:
    """A mask that holds wherever NumPy could flag an error; True for everywhere, and None for nowhere."""
    xp, first = upcalls.namespace, operands[0]
    if node.dtype.kind in "fc":
        is_plain = function in _ONE_ROUNDING and "c" not in [x.dtype.kind for x in (node, *operands)]
        if not is_plain and (minds_underflow or node.dtype.kind == "c"):
            return True  # A step inside it may fail and leave no trace.
        result = _array_of(node)
        mask = ~xp.isfinite(result)
        return mask | (abs(result) < np.finfo(node.dtype).tiny) if minds_underflow else mask
    if node.dtype.kind == "b":
        return None
    if function in _DIVISIONS:
        return xp.logical_or(operands[-1] == 0, operands[-1] == -1)
    return ~(abs(first.astype(np.float32)) < 2.0**31) if first.dtype.kind == "f" else None


def check_elements(node: Node) -> None:
    """Act on the errors of a pending ufunc or cast."""
    operation = node.operation
    assert operation is not None
    function: Any = operation.original
    if operation.converts is not None and operation.converts != node.dtype and node.dtype.names is None:
        function = lambda values: values.astype(node.dtype)  # noqa: E731
    if function is None or not node.size:
        return
    minds_underflow = _minds_underflow()
    mask: Any
    with np.errstate(all="ignore"):
        operands = [_array_of(each) if type(each) is Node else each for each in node.operands]
        if not node.shape and function in exact.OPERATORS and node.dtype.kind in "iu":
            # Of NumPy's integers, only the scalars flag an overflow.
            function, mask = exact.OPERATORS[function], True
        else:
            mask = _suspects(node, function, operands, minds_underflow)
        if mask is None or not (mask is True or mask.any()):
            return
        numbers = [_picked(each, mask, node.shape) if type(each) is CLArray else each for each in operands]
    casts = zip(operation.casts, numbers, strict=True)
    quiet().run(function, *[number if cast is None else number.astype(cast) for cast, number in casts])


def check_calls(
    function: Callable[..., Any], results: Sequence[CLArray], operands: Sequence[Any], types: Sequence[type]
) -> None:
    """Act on the errors of a function of numbers of some types, by calling it again for every element.

    Its results need not show an error. They are read first, so that a kernel's failure is raised only once.
    """

    def call(*numbers: Any) -> None:
        function(*[kind(number) for kind, number in zip(types, numbers, strict=True)])

    with np.errstate(all="ignore"):
        for result in results:
            result.get()
        numbers = [_array_of(each).get() if type(each) is Node else each for each in operands]
    call.__name__ = getattr(function, "__name__", "function")  # NumPy's message names it.
    quiet().run(np.frompyfunc(call, len(numbers), 1), *numbers)


def check_whole(function: Callable[..., Any], *arguments: Any) -> None:
    """Act on the errors of a NumPy function, by calling it on copies of its arguments."""

    def download(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(download, value))
        return value.get() if type(value) is CLArray else value

    quiet().run(function, *download(arguments))


def _picked(array: CLArray, mask: Any, shape: tuple[int, ...]) -> Any:
    if not shape:
        return array.get()[()]
    if mask is True:
        return array.get()
    spread = upcalls.namespace.broadcast_to
    return spread(array, shape)[spread(mask, shape)].get()


def check_sums(
    function: Callable[..., Any], dtype: np.dtype[Any], *arrays: CLArray, can_grow: bool = False
) -> None:
    """Act on the errors of a NumPy function that adds up products with one factor from each array.

    If it `can_grow` faster than that, as `prod` does, NumPy always computes it.
    """
    if dtype.kind not in "fc" or not all(array.size for array in arrays):
        return
    limits, can_underflow = np.finfo(dtype), len(arrays) > 1 and _minds_underflow()
    with np.errstate(all="ignore"):
        bound = math.prod([2 * float(abs(array).max()) for array in arrays]) * arrays[0].size
        # A fused multiply-add keeps a product's low digits, which are then all that a cancellation leaves.
        least = math.prod(map(_least_part, arrays)) * float(limits.eps) ** 2 if can_underflow else math.inf
    if can_grow or not bound < float(limits.max) or least < float(limits.tiny):
        check_whole(function, *arrays)


def _least_part(array: CLArray) -> float:
    """The least magnitude of a real or imaginary part that is not zero."""
    parts = (array.real, array.imag) if array.dtype.kind == "c" else (array,)
    return min(float(abs(part).min(where=part != 0, initial=np.inf)) for part in parts)
