"""Python's operators on arrays, each of which calls a ufunc."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from cl_array._array import upcalls

if TYPE_CHECKING:
    from cl_array._array.clarray import CLArray

_Binary = Callable[[Any, Any], "CLArray"]

_OWN_PRODUCT = (list, tuple, np.matrix)


def is_foreign(other: object) -> bool:
    """Whether an operand has a type that cl_array does not convert, so that its own operator is tried."""
    if isinstance(other, (Operators, float, int, complex, np.generic, np.ndarray, list, tuple, range)):
        return False
    return not hasattr(other, "__cl_view__") and not type(other).__module__.startswith("pyopencl")


def _forward(ufunc: np.ufunc) -> _Binary:
    def forward(self: Any, other: Any) -> Any:
        if type(other) is not type(self) and is_foreign(other):
            return NotImplemented
        return upcalls.clarray.pending_array(upcalls.application.build_binary(ufunc, self, other))

    return forward


def _equality(ufunc: np.ufunc) -> _Binary:
    forward = _forward(ufunc)

    def equality(self: Any, other: Any) -> Any:
        # Python's fallback would compare identities, and give one bool for the whole array.
        if other is None or isinstance(other, str | bytes):
            return upcalls.creation.full(self.shape, ufunc is np.not_equal, device=self.device)
        return forward(self, other)

    return equality


def _reflected(ufunc: np.ufunc) -> _Binary:
    def reflected(self: Any, other: Any) -> Any:
        if is_foreign(other):
            return NotImplemented
        return upcalls.clarray.pending_array(upcalls.application.build_binary(ufunc, other, self))

    return reflected


def _product(elementwise: _Binary) -> _Binary:
    """`*`, which for a list or a `np.matrix` is not always element-wise."""

    def product(self: Any, other: Any) -> Any:
        if isinstance(other, _OWN_PRODUCT):
            if isinstance(other, np.matrix):
                raise TypeError("`*` with a np.matrix is ambiguous; use `@`, or np.asarray(matrix) for `*`")
            if self._is_scalar and self.dtype.kind in "iu":
                return NotImplemented  # Python then repeats the sequence.
        return elementwise(self, other)

    return product


def _in_place(ufunc: np.ufunc) -> _Binary:
    def in_place(self: Any, other: Any) -> Any:
        if self._is_scalar or is_foreign(other):
            return NotImplemented
        return upcalls.application.put_result(self, upcalls.application.build_binary(ufunc, self, other))

    return in_place


def _unary(ufunc: np.ufunc) -> Callable[[Any], CLArray]:
    return lambda self: upcalls.clarray.pending_array(upcalls.application.build_unary(ufunc, self))


class Operators:
    """The base of CLArray that has its operators."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    __add__, __radd__, __iadd__ = _forward(np.add), _reflected(np.add), _in_place(np.add)
    __sub__, __rsub__, __isub__ = _forward(np.subtract), _reflected(np.subtract), _in_place(np.subtract)
    __mul__, __rmul__ = _product(_forward(np.multiply)), _product(_reflected(np.multiply))
    __imul__ = _in_place(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _forward(np.divide), _reflected(np.divide), _in_place(np.divide)
    __floordiv__, __rfloordiv__ = _forward(np.floor_divide), _reflected(np.floor_divide)
    __ifloordiv__ = _in_place(np.floor_divide)
    __mod__, __rmod__, __imod__ = _forward(np.remainder), _reflected(np.remainder), _in_place(np.remainder)
    __pow__, __rpow__, __ipow__ = _forward(np.power), _reflected(np.power), _in_place(np.power)
    __and__, __rand__ = _forward(np.bitwise_and), _reflected(np.bitwise_and)
    __iand__ = _in_place(np.bitwise_and)
    __or__, __ror__, __ior__ = _forward(np.bitwise_or), _reflected(np.bitwise_or), _in_place(np.bitwise_or)
    __xor__, __rxor__ = _forward(np.bitwise_xor), _reflected(np.bitwise_xor)
    __ixor__ = _in_place(np.bitwise_xor)
    __lshift__, __rlshift__ = _forward(np.left_shift), _reflected(np.left_shift)
    __ilshift__ = _in_place(np.left_shift)
    __rshift__, __rrshift__ = _forward(np.right_shift), _reflected(np.right_shift)
    __irshift__ = _in_place(np.right_shift)
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)  # type: ignore[assignment]
    __lt__, __le__ = _forward(np.less), _forward(np.less_equal)
    __gt__, __ge__ = _forward(np.greater), _forward(np.greater_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    def __divmod__(self, other: Any) -> tuple[CLArray, CLArray]:
        return NotImplemented if is_foreign(other) else (self // other, self % other)

    def __rdivmod__(self, other: Any) -> tuple[CLArray, CLArray]:
        return NotImplemented if is_foreign(other) else (self.__rfloordiv__(other), self.__rmod__(other))

    def __matmul__(self: Any, other: Any) -> CLArray:
        return NotImplemented if is_foreign(other) else upcalls.products.matmul(self, other)

    def __rmatmul__(self: Any, other: Any) -> CLArray:
        return NotImplemented if is_foreign(other) else upcalls.products.matmul(other, self)

    def __imatmul__(self: Any, other: Any) -> CLArray:
        return NotImplemented if is_foreign(other) else upcalls.products.matmul(self, other, out=self)
