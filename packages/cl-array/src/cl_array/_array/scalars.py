"""What lets a 0-d result pass for a number, as NumPy's scalars do."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any

# These tell devices apart by an array's class. Dask, for one, would move a reduction's result to NumPy.
_ARRAY_LIBRARIES = frozenset(
    {"cl_core", "cl_compiler", "cl_array", "cl_ka_ext"}
    | {"array_api_compat", "array_api_extra", "dask", "distributed", "scipy", "sklearn", "xarray"}
    | {"json"}  # It would fail all the same, with a message that blames NumPy's type.
)
_TESTS = frozenset({"isscalar", "__instancecheck__"})


@functools.cache
def _is_array_library(module: str | None) -> bool:
    """Code with no module is taken for our generated code."""
    return module is None or module.partition(".")[0] in _ARRAY_LIBRARIES


class ScalarProtocols:
    """The base of CLArray that has the members which only a scalar can use."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self: Any) -> Any:
        # `isinstance` asks this besides the real type, so `isinstance(a.sum(), float)` holds as in NumPy.
        if not self._is_scalar:
            return type(self)
        asker = sys._getframe(1)
        while asker.f_code.co_name in _TESTS and asker.f_back is not None:
            asker = asker.f_back
        return type(self) if _is_array_library(asker.f_globals.get("__name__")) else self.dtype.type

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
