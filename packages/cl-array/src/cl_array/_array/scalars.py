"""What lets a 0-d result pass for a number, as NumPy's scalars do."""

from __future__ import annotations

import abc
import functools
import math
import numbers
import sys
from typing import Any

import numpy as np

_ABSTRACT_TEST = abc.ABCMeta.__instancecheck__.__code__
_KINDS = {"i": numbers.Integral, "u": numbers.Integral, "f": numbers.Real, "c": numbers.Complex}


def _is_dasks(test: Any) -> bool:
    """Dask would take a scalar for NumPy's, and forget that a reduction's chunk is on a device."""
    caller = test.f_back
    if caller.f_code is np.isscalar.__code__:
        caller = caller.f_back
    return caller is not None and str(caller.f_globals.get("__name__")).startswith("dask.array")


@functools.cache
def _number_class(array_class: type, kind: str) -> type:
    """A subclass that has no instances, and is registered as a kind of number."""
    members = {"__slots__": (), "__module__": array_class.__module__}
    return _KINDS.get(kind, numbers.Number).register(type(array_class.__name__, (array_class,), members))


class ScalarProtocols:
    """The base of CLArray that has the members which only a scalar can use."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self: Any) -> type:
        # `isinstance` asks this besides the real type, which must stay CLArray for the fast paths.
        cls: type = type(self)
        if self._is_scalar and (asker := sys._getframe(1)).f_code is _ABSTRACT_TEST and not _is_dasks(asker):
            return _number_class(cls, self.dtype.kind)
        return cls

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
