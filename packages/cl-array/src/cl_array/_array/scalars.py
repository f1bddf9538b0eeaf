"""What lets a 0-d result pass for a number, as NumPy's scalars do."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from cl_array._array.callers import is_asked_by_array_library

if TYPE_CHECKING:
    from cl_array._array.clarray import CLArray


def as_result(array: CLArray) -> CLArray:
    """Mark a new 0-d array as a scalar, for a function whose NumPy counterpart returns one."""
    array._is_scalar = not array.shape and array.dtype.names is None
    return array


def as_result_if(source: CLArray, array: CLArray) -> CLArray:
    """`as_result`, but only if the array that the result was made from is a scalar."""
    return as_result(array) if source._is_scalar else array


class ScalarProtocols:
    """The base of CLArray that has the members which only a scalar can use."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self: Any) -> Any:
        # `isinstance` asks this besides the real type, so `isinstance(a.sum(), float)` holds as in NumPy.
        return self.dtype.type if self._is_scalar and not is_asked_by_array_library() else type(self)

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        if self._is_scalar:  # Pickle's default refuses an object whose `__class__` is not its type.
            return object.__new__, (type(self),), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __hash__(self: Any) -> int:
        if not self._is_scalar:
            raise TypeError("unhashable type: 'CLArray'")
        number = self._number()
        return hash(number) if number == number else object.__hash__(self)

    def __trunc__(self: Any) -> int:
        return math.trunc(self._number())  # type: ignore[no-any-return]

    def __floor__(self: Any) -> int:
        return math.floor(self._number())  # type: ignore[no-any-return]

    def __ceil__(self: Any) -> int:
        return math.ceil(self._number())  # type: ignore[no-any-return]

    def _of_number(self: Any, name: str) -> Any:
        if not self._is_scalar:
            raise AttributeError(f"only a scalar has `{name}`, not an array")
        return getattr(self._number(), name)

    @property
    def numerator(self) -> Any:
        """Of an integer scalar, its value."""
        return self._of_number("numerator")

    @property
    def denominator(self) -> Any:
        """Of an integer scalar, 1."""
        return self._of_number("denominator")

    def is_integer(self: Any) -> bool:
        """Whether a real scalar is a whole number."""
        return float(self).is_integer()
