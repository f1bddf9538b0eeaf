"""What `np.errstate` asks for beyond warnings. Call these functions only if `errstate.is_acting()`.

A device has no flags for floating-point errors. So it finds the elements whose results are suspect, and NumPy
computes those again, and raises or reports as it would for its own arrays.
"""

from __future__ import annotations

import functools
import math
import operator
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


def _array_of(node: Node) -> CLArray:
    return pending_array(graph.cast(node, node.dtype))


def _suspects(node: Node, function: Any, operands: list[Any], minds_underflow: bool) -> Any:
    """A mask that holds wherever NumPy could flag an error, or None if it cannot anywhere."""
    xp, first = upcalls.namespace, operands[0]
    if node.dtype.kind in "fc":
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
    minds_underflow = np.geterr()["under"] not in ("ignore", "warn")
    with np.errstate(all="ignore"):
        operands = [_array_of(each) if type(each) is Node else each for each in node.operands]
        if not node.shape and function in exact.OPERATORS and node.dtype.kind in "iu":
            # Of NumPy's integers, only the scalars flag an overflow.
            function, mask = exact.OPERATORS[function], True
        elif (mask := _suspects(node, function, operands, minds_underflow)) is None or not mask.any():
            return
        numbers = [_picked(each, mask, node.shape) if type(each) is CLArray else each for each in operands]
    casts = zip(operation.casts, numbers, strict=True)
    quiet().run(function, *[number if cast is None else number.astype(cast) for cast, number in casts])


def check_results(function: Callable[..., Any], results: Sequence[CLArray], operands: Sequence[Any]) -> None:
    """Act on the errors that have left a NaN or an infinity in the results of an element-wise function."""
    with np.errstate(all="ignore"):
        masks = [~upcalls.namespace.isfinite(each) for each in results if each.dtype.kind in "fc"]
        if not masks or not (mask := functools.reduce(operator.or_, masks)).any():
            return
        arrays = [_array_of(each) if type(each) is Node else each for each in operands]
        numbers = [_picked(each, mask, mask.shape) if type(each) is CLArray else each for each in arrays]
    quiet().run(function, *numbers)


def _picked(array: CLArray, mask: Any, shape: tuple[int, ...]) -> Any:
    if not shape:
        return array.get()[()]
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
    with np.errstate(all="ignore"):
        bound = math.prod([2 * float(abs(array).max()) for array in arrays]) * arrays[0].size
    if can_grow or not bound < float(np.finfo(dtype).max):
        quiet().run(function, *[array.get() for array in arrays])
