"""Arrays as text, in NumPy's manner. Only the elements that are shown are downloaded."""

from __future__ import annotations

import itertools
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_array._array.clarray import CLArray

_PREFIX = "CLArray("

_IMPLIED = (np.bool_, np.int64, np.float64, np.complex128)


def _is_summarised(array: CLArray) -> bool:
    return bool(array.size > np.get_printoptions()["threshold"])


def _edges(array: CLArray) -> NDArray[Any]:
    """A small array that NumPy summarises just as it would the whole one."""
    count = np.get_printoptions()["edgeitems"]
    ends = [slice(count), slice(-count, None)] if count else [slice(-1, None)]
    result = np.zeros([min(extent, 2 * count + 1) for extent in array.shape], array.dtype)
    for corner in itertools.product(*(ends if n > 2 * count else [slice(None)] for n in array.shape)):
        result[corner] = array[corner].get()
    return result


def _text(array: CLArray, **style: Any) -> str:
    if array.shape and _is_summarised(array):
        return np.array2string(_edges(array), threshold=0, **style)
    return np.array2string(array.get(), threshold=sys.maxsize, **style)


def describe(array: CLArray) -> str:
    """`str(array)`."""
    return _text(array) if array.shape else str(array.get())


def represent(array: CLArray) -> str:
    """`repr(array)`."""
    extras = []
    if _is_summarised(array) or (not array.size and array.shape != (0,)):
        extras.append(f"shape={array.shape}")
    if not array.size or array.dtype not in _IMPLIED:
        extras.append(f"dtype={array.dtype}")
    text = _PREFIX + _text(array, separator=", ", prefix=_PREFIX, suffix=")")
    if not extras:
        return text + ")"
    tail = ", ".join(extras) + ")"
    fits = len(text.rpartition("\n")[2]) + len(tail) + 2 <= np.get_printoptions()["linewidth"]
    return text + (", " if fits else ",\n" + " " * len(_PREFIX)) + tail
