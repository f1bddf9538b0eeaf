"""`array.flat`."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_array._array.arguments import ArrayLike
from cl_array._array.clarray import CLArray
from cl_array._array.operators import Operators
from cl_array._array.views import broadcast_to, ravel
from cl_array._functions.construction.ranges import arange
from cl_array._functions.indexing.taking import put
from cl_core.extend import View


def _comparison(name: str) -> Any:
    return lambda self, other: getattr(Operators, name)(ravel(self.base), other)


class flatiter:
    """An array's elements in C order, whatever its strides. It is an iterator, and takes a 1-d index."""

    __module__ = "cl_array"

    def __init__(self, base: CLArray) -> None:
        self.base = base
        self.index = 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> flatiter:
        return self

    def __next__(self) -> CLArray:
        if self.index == len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def _position(self, index: Any) -> tuple[Any, ...]:
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of bounds for size {len(self)}")
        return np.unravel_index(int(index) % len(self), self.base.shape)

    def __getitem__(self, key: Any) -> CLArray:
        if isinstance(key, int | np.integer):
            return self.base[self._position(key)]
        return ravel(self.base)[key].copy()

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        base = self.base
        if isinstance(key, int | np.integer):
            base[self._position(key)] = value
        elif base.flags.c_contiguous and np.ndim(value) == 0:
            ravel(base._as_target())[key] = value
        elif isinstance(key, slice):
            put(base, arange(*key.indices(base.size), device=base.device), value)
        else:
            put(base, arange(base.size, device=base.device)[key], value)

    def copy(self) -> CLArray:
        """The elements as a new 1-d array."""
        return self.base.flatten()

    def __cl_view__(self) -> View:
        # It is read-only because it may be a copy, in which a write would be lost.
        return broadcast_to(ravel(self.base), len(self)).__cl_view__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return ravel(self.base).__array__(dtype, copy)

    __eq__, __ne__, __lt__ = _comparison("__eq__"), _comparison("__ne__"), _comparison("__lt__")
    __le__, __gt__, __ge__ = _comparison("__le__"), _comparison("__gt__"), _comparison("__ge__")
