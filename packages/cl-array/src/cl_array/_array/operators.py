"""Python's operators on arrays, each of which calls a ufunc."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from cl_array._array import recording, upcalls
from cl_array._array.usages import VALUE
from cl_array._base import exact, tuning
from cl_array._base.dtypes import FLOAT64
from cl_array._base.errstate import DEFAULT, is_acting, quiet, run_ignoring, settings
from cl_array._base.exact import MISTAKES, NUMBERS, PLAIN_SCALARS
from cl_array._base.layout import broadcast
from cl_core.extend import HOST

if TYPE_CHECKING:
    from cl_array._array.clarray import CLArray

_Binary = Callable[[Any, Any], "CLArray"]
_Unary = Callable[[Any], "CLArray"]

_OWN_PRODUCT = (list, tuple, np.matrix)

_IN_PLACE: dict[np.ufunc, _Binary] = {
    np.add: operator.iadd, np.subtract: operator.isub,
    np.multiply: operator.imul, np.divide: operator.itruediv,
    np.bitwise_and: operator.iand, np.bitwise_or: operator.ior, np.bitwise_xor: operator.ixor,
}  # fmt: skip

_DECLINED = (*MISTAKES, RuntimeError)

_new = object.__new__
_ndarray = np.ndarray


def is_foreign(other: object) -> bool:
    """Whether an operand has a type that cl_array does not convert, so that its own operator is tried."""
    if isinstance(other, (Operators, float, int, complex, np.generic, np.ndarray, list, tuple, range)):
        return False
    return not hasattr(other, "__cl_view__") and not type(other).__module__.startswith("pyopencl")


def _stay_small(x: Any, y: Any) -> bool:
    shape = broadcast(x.shape, y.shape)
    return shape is not None and math.prod(shape) <= tuning.DIRECT_UP_TO


def binary_directly(ufunc: np.ufunc, otherwise: _Binary, is_reflected: bool = False) -> _Binary:
    """An operator that starts with the usual case of `direct.apply` written out: operands that are ready."""
    is_product = ufunc is np.multiply
    function = operator.mul if is_product else exact.UFUNCS[ufunc]

    of_scalars: Any = exact.OF_PLAIN_SCALARS.get(ufunc)
    scalars = PLAIN_SCALARS if of_scalars else frozenset()

    def directly(self: Any, other: Any) -> Any:
        x = self._host
        if type(x) in scalars:  # Then it is a value.
            device = self._device
            y = other._host if type(other) is type(self) and other._device is device else other
            if type(y) in scalars and settings() is DEFAULT:
                result = _new(type(self))
                try:
                    result._host = (
                        run_ignoring(of_scalars, y, x) if is_reflected else run_ignoring(of_scalars, x, y)
                    )
                except _DECLINED:
                    return otherwise(self, other)
                result._usage = VALUE
                result._device = device
                result._made = result._base = None
                result._is_scalar = True
                return result
        if self._usage.queue is not HOST or (settings() is not DEFAULT and is_acting()):
            return otherwise(self, other)
        if type(other) is type(self):
            if other._usage.queue is not HOST or other._device is not self._device:
                return otherwise(self, other)
            y = other._host
            if (size := x.size * y.size) > tuning.DIRECT_UP_TO and not (self._is_scalar and other._is_scalar):
                size = x.size if x.shape == y.shape else 0 if _stay_small(x, y) else size
                if size > tuning.DIRECT_UP_TO:
                    return otherwise(self, other)
        elif type(other) in NUMBERS and (x.size <= tuning.DIRECT_UP_TO or self._is_scalar):
            y = exact.typed([other, x])[0] if type(other) is complex else other
        else:
            return otherwise(self, other)
        try:
            values = run_ignoring(function, y, x) if is_reflected else run_ignoring(function, x, y)
            is_complex_product = is_product and values.dtype is not FLOAT64 and values.dtype.kind == "c"
            if is_complex_product and (type(x) is _ndarray or type(y) is _ndarray):
                values = run_ignoring(exact.complex_product, x, y, values)
        except _DECLINED:
            return otherwise(self, other)
        if values is None:
            return otherwise(self, other)
        result = _new(type(self))
        result._host = values
        result._usage = VALUE
        result._device = self._device
        result._made = result._base = None
        result._is_scalar = type(values) is not _ndarray
        return result

    return directly


def _small(ufunc: np.ufunc, is_reflected: bool) -> Callable[[Any, Any, int], CLArray | None]:
    function = exact.UFUNCS[ufunc]

    def small(self: Any, other: Any, size: int) -> CLArray | None:
        left, right = (other, self) if is_reflected else (self, other)
        return upcalls.direct_scalars.small_binary(ufunc, function, self, left, right, size)

    return small


def _general(ufunc: np.ufunc, is_reflected: bool = False) -> _Binary:
    small = _small(ufunc, is_reflected)

    def general(self: Any, other: Any) -> Any:
        size = (self._made or self._host).size
        if type(other) is type(self):
            size = max(size, (other._made or other._host).size)
        elif type(other) not in NUMBERS and is_foreign(other):
            return NotImplemented
        if (size <= tuning.DIRECT_UP_TO or self._is_scalar) and (
            result := small(self, other, size)
        ) is not None:
            return result
        pending_binary = upcalls.application.pending_binary
        return pending_binary(ufunc, other, self) if is_reflected else pending_binary(ufunc, self, other)

    return general


def _operator(ufunc: np.ufunc, general: _Binary, is_reflected: bool = False) -> _Binary:
    """An operator that tries the usual cases of the direct path, and then those of the kernels' path."""
    recorded = recording.binary(ufunc, _small(ufunc, is_reflected), general, is_reflected)
    # A product is the same either way round, and a NaN's payload is left open.
    return binary_directly(ufunc, recorded, is_reflected and ufunc is not np.multiply)


def _forward(ufunc: np.ufunc) -> _Binary:
    return _operator(ufunc, _general(ufunc))


def _equality(ufunc: np.ufunc) -> _Binary:
    general = _general(ufunc)

    def equality(self: Any, other: Any) -> Any:
        # Python's fallback would compare identities, and give one bool for the whole array.
        if other is None or isinstance(other, str | bytes):
            return upcalls.creation.full(self.shape, ufunc is np.not_equal, device=self.device)
        result = general(self, other)
        if result is NotImplemented:
            result = getattr(type(other), "__eq__" if ufunc is np.equal else "__ne__")(other, self)
        if result is NotImplemented:
            compared = ufunc(np.asarray(self), other)
            result = upcalls.creation.asarray(compared, device=self.device)
            return result if result.ndim else result[()]
        return result

    return _operator(ufunc, equality)


def _reflected(ufunc: np.ufunc) -> _Binary:
    return _operator(ufunc, _general(ufunc, is_reflected=True), is_reflected=True)


def _product(is_reflected: bool) -> _Binary:
    """`*`, which for a list or a `np.matrix` is not always element-wise."""
    elementwise = _general(np.multiply, is_reflected)

    def product(self: Any, other: Any) -> Any:
        if isinstance(other, _OWN_PRODUCT):
            if isinstance(other, np.matrix):
                raise TypeError("`*` with a np.matrix is ambiguous; use `@`, or np.asarray(matrix) for `*`")
            if self._is_scalar and self.dtype.kind in "iu":
                return NotImplemented  # Python then repeats the sequence.
        return elementwise(self, other)

    return _operator(np.multiply, product, is_reflected)


def _in_place(ufunc: np.ufunc) -> _Binary:
    function = _IN_PLACE.get(ufunc)
    inexact = "c" if ufunc is np.multiply else "fc" if ufunc is np.divide else ""  # Kinds, but for float64.

    def in_place(self: Any, other: Any) -> Any:
        if self._is_scalar:
            return NotImplemented
        x, usage = self._host, self._usage
        if function and usage.queue is HOST and not usage.readers and x.size <= tuning.DIRECT_UP_TO:
            y = other if type(other) in NUMBERS else None
            if type(other) is type(self) and other._device is self._device:
                y = other._host if other._usage.queue is HOST else None
            if y is not None and (x.dtype is FLOAT64 or x.dtype.kind not in inexact):
                with usage.lock:
                    if self._usage is usage and usage.queue is HOST:
                        usage.is_dirty = True
                        try:
                            quiet().run(function, x, y)
                            return self
                        except FloatingPointError:  # NumPy has written the result already.
                            raise
                        except MISTAKES:
                            pass
        if type(other) is not type(self) and is_foreign(other):
            return NotImplemented
        is_small = (self._made or self._host).size <= tuning.DIRECT_UP_TO
        if not (is_small and upcalls.direct_indexing.update(exact.UFUNCS[ufunc], self, other)):
            upcalls.application.update(ufunc, self, other)
        return self

    return in_place


def unary_directly(ufunc: np.ufunc, otherwise: _Unary) -> _Unary:
    """`binary_directly` for one operand. A function that is not exact is only for scalars."""
    function = exact.UFUNCS.get(ufunc, ufunc)
    is_exact = function is not ufunc

    def directly(self: Any) -> Any:
        x = self._host
        is_ready = self._usage.queue is HOST and (settings() is DEFAULT or not is_acting())
        if is_ready and (self._is_scalar or (is_exact and x.size <= tuning.DIRECT_UP_TO)):
            try:
                values = run_ignoring(function, x)
            except _DECLINED:
                values = None
            if values is not None and (is_exact or type(values) in NUMBERS):
                result = _new(type(self))
                result._host, result._usage, result._device = values, VALUE, self._device
                result._made = result._base = None
                result._is_scalar = type(values) is not np.ndarray
                return result
        return otherwise(self)

    return directly


def _unary(ufunc: np.ufunc) -> _Unary:
    function = exact.UFUNCS[ufunc]

    def small(self: Any) -> CLArray | None:
        result = upcalls.direct_scalars.of_scalars(ufunc, self) if self._is_scalar else None
        if result is None and (result := upcalls.direct.apply(function, self)) is None:
            return upcalls.direct_kernels.round_trip(ufunc, self)
        return result

    def general(self: Any) -> CLArray:
        return upcalls.application.pending_unary(ufunc, self) if (result := small(self)) is None else result

    return unary_directly(ufunc, recording.unary(ufunc, small, general))


class Operators:
    """The base of CLArray that has its operators."""

    __slots__ = ()

    __add__, __radd__, __iadd__ = _forward(np.add), _reflected(np.add), _in_place(np.add)
    __sub__, __rsub__, __isub__ = _forward(np.subtract), _reflected(np.subtract), _in_place(np.subtract)
    __mul__, __rmul__ = _product(False), _product(True)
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
        is_known = type(other) is type(self) or not is_foreign(other)
        return upcalls.products.matmul(self, other) if is_known else NotImplemented

    def __rmatmul__(self: Any, other: Any) -> CLArray:
        return NotImplemented if is_foreign(other) else upcalls.products.matmul(other, self)

    def __imatmul__(self: Any, other: Any) -> CLArray:
        return NotImplemented if is_foreign(other) else upcalls.products.matmul(self, other, out=self)
