"""The class of the element-wise functions, with the options and methods of NumPy's ufuncs."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array import direct, direct_scalars, recording, upcalls
from cl_array._array.arguments import ArrayLike, Axes, are_numbers, common_device
from cl_array._array.assignment import checked_output
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_arrays, asarray
from cl_array._array.direct_kernels import round_trip
from cl_array._array.float_errors import check_whole
from cl_array._array.operators import binary_directly, unary_directly
from cl_array._array.pending import pending_array
from cl_array._array.scalars import as_result
from cl_array._base import exact
from cl_array._base.errstate import is_acting
from cl_array._base.exact import NUMBERS
from cl_array._functions.elementwise import choosing
from cl_array._functions.elementwise.application import build, build_binary, build_unary, put_result
from cl_array._functions.elementwise.choosing import masked


class Ufunc:
    """NumPy's ufunc of the same name, for CLArrays."""

    __module__ = "cl_array"

    def __init__(self, name: str, _original: np.ufunc | None = None) -> None:
        self._original: np.ufunc = _original or getattr(np, name)
        self._exact = exact.UFUNCS.get(self._original)
        self.__name__ = self.__qualname__ = name
        self.__doc__ = f"`numpy.{name}` on the device. It takes `out`, `where`, `dtype` and `casting`."
        self.nin, self.nout, self.identity = self._original.nin, self._original.nout, self._original.identity
        # The call with no options, if the first operand is a CLArray.
        self._plain: Any = self._without_options
        self._plain_count = self.nin if self.nout == 1 else -1
        if self.nin == self.nout == 1:
            self._plain = unary_directly(
                self._original, recording.unary(self._original, self._small, self._plain)
            )
        elif self.nout == 1:
            self._plain = recording.binary(self._original, lambda x, y, _: self._small(x, y), self._plain)
            if self._exact:
                self._plain = binary_directly(self._original, self._plain)

    def _small(self, *operands: Any) -> CLArray | None:
        first = operands[0]
        result = None
        if type(first) is not CLArray or first._is_scalar:
            result = direct_scalars.of_scalars(self._original, *operands)
        if result is None and self._exact:
            result = direct.apply(self._exact, *operands)
        return round_trip(self._original, *operands) if result is None else result

    def _without_options(self, *operands: Any) -> CLArray:
        if (result := self._small(*operands)) is not None:
            return result
        first = operands[0]
        if self.nin == 2:
            return pending_array(build_binary(self._original, *operands))
        is_array = type(first) is CLArray
        return pending_array(
            build_unary(self._original, first) if is_array else build(self._original, operands)
        )

    @property
    def __signature__(self) -> inspect.Signature:
        _, out, *options = inspect.signature(self._call).parameters.values()
        names = ["x"] if self.nin == 1 else ["x1", "x2"]
        operands = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
        return inspect.Signature([*operands, out.replace(kind=out.POSITIONAL_OR_KEYWORD), *options])

    def __call__(self, *operands: ArrayLike, **options: Any) -> Any:
        if not options and len(operands) == self._plain_count:
            if type(operands[0]) is CLArray:
                return self._plain(*operands)
            if type(operands[0]) in NUMBERS and type(operands[-1]) in NUMBERS:
                return self._original(*operands)
        return self._call(*operands, **options)

    def _call(
        self,
        *operands: ArrayLike,
        out: Any = None,
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
        casting: Any = "same_kind",
    ) -> Any:
        if len(operands) != self.nin:
            if out is not None or not self.nin < len(operands) <= self.nin + self.nout:
                raise TypeError(f"{self.__name__}() takes {self.nin} operands, but was given {len(operands)}")
            operands, out = operands[: self.nin], (*operands[self.nin :], None)[: self.nout]
        is_plain = where is True and dtype is None and casting == "same_kind"
        if out is None and where is True:
            if type(operands[0]) is CLArray:
                if is_plain and self.nout == 1:
                    return self._plain(*operands)
            elif are_numbers(*operands):
                return self._original(*operands, dtype=dtype, casting=casting)
            elif is_plain and self.nout == 1:
                return self._without_options(*operands)
            if self.nout == 1:
                return pending_array(build(self._original, operands, dtype, casting))
        elif is_plain and self._exact and (result := direct.apply(self._exact, *operands)) is not None:
            return _write_where(out, result, True, casting)
        outs = out if isinstance(out, tuple) else (out,) * (self.nout if out is None else 1)
        if len(outs) != self.nout:
            raise ValueError(f"`out` needs one entry for each of the {self.nout} outputs of {self.__name__}")
        if self.nout == 1 and where is True and outs[0] is not None:
            return put_result(outs[0], build(self._original, operands, dtype, casting), casting)
        if where is not True and is_acting():
            operands = tuple(_harmless_unless(where, each) for each in operands)
        if self._original is np.power and where is not True:
            operands = _with_unused_exponents_zero(operands[0], operands[1], where)
        results = [
            pending_array(build(self._original, operands, dtype, casting, k)) for k in range(self.nout)
        ]
        for number, target in enumerate(outs):
            if target is not None:
                results[number] = _write_where(target, results[number], where, casting)
            elif where is not True:
                zero = results[number].dtype.type(0)
                results[number] = as_result(choosing.where(where, results[number], zero))
        return results[0] if self.nout == 1 else tuple(results)

    def reduce(
        self,
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: ArrayLike = True,
    ) -> CLArray:
        """Combine the elements over some axes."""
        return upcalls.folds.fold(self._original, array, axis, dtype, out, keepdims, initial, where)

    def accumulate(
        self, array: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
    ) -> CLArray:
        """The running results along an axis."""
        return upcalls.cumulative.ufunc_accumulate(self._original, array, axis, dtype, out)

    def reduceat(
        self,
        array: ArrayLike,
        indices: ArrayLike,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
    ) -> CLArray:
        """Combine the elements from each index up to the next, along an axis."""
        if is_acting():
            check_whole(self._original.reduceat, array, indices, axis, dtype)
        return upcalls.segments.ufunc_reduceat(self._original, array, indices, axis, dtype, out)

    def outer(self, a: ArrayLike, b: ArrayLike, /, **options: Any) -> Any:
        """The result for every pair of an element of `a` and one of `b`."""
        a, b = as_arrays(a, b)
        return self(a[(..., *(None,) * b.ndim)], b, **options)

    def at(self, a: CLArray, indices: Any, b: ArrayLike | None = None, /) -> None:
        """Update in place, once for each time that an element is selected."""
        if is_acting() and type(a) is CLArray:
            check_whole(self._original.at, a, indices, *(() if b is None else (b,)))
        upcalls.advanced.ufunc_at(self._original, a._as_target() if isinstance(a, CLArray) else a, indices, b)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<cl_array ufunc {self.__name__!r}>"


def numpy_ufunc(function: object) -> np.ufunc | None:
    """NumPy's ufunc, if a function is that or cl_array's counterpart of it."""
    ufunc = getattr(np, getattr(function, "__name__", ""), None)
    return ufunc if isinstance(ufunc, np.ufunc) and (function is ufunc or type(function) is Ufunc) else None


def _with_unused_exponents_zero(base: ArrayLike, exponent: ArrayLike, where: ArrayLike) -> tuple[Any, ...]:
    """The operands of a power, with masked-out exponents set to 0 so that negative ones do not raise."""
    if type(exponent) in (int, float, complex) or isinstance(exponent, np.generic):
        return base, exponent
    exponent = asarray(exponent, device=common_device((base, exponent, where)))
    return base, choosing.where(where, exponent, 0) if exponent.dtype.kind == "i" else exponent


def _harmless_unless(where: ArrayLike, operand: ArrayLike) -> Any:
    """An operand whose masked-out elements cause no floating-point error."""
    if are_numbers(operand):
        return operand
    array = asarray(operand, device=common_device((operand, where)))
    return choosing.where(where, array, array.dtype.type(np.nan if array.dtype.kind in "fc" else 1))


def _write_where(out: Any, result: CLArray, where: ArrayLike, casting: Any) -> CLArray:
    target = checked_output(out, result.shape, result.dtype, casting)
    if where is not True:
        # Selecting from the target first gives the whole shape, against which the mask is checked.
        result = masked(choosing.where(False, target, result.astype(target.dtype, copy=False)), where, target)
    target[...] = result
    return target
