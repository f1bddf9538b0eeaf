"""`csr_array` and its transpose `csc_array`. SciPy builds and checks each new pattern, on the host."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from copy import copy as shallow_copy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

import cl_core as cl
from cl_array._array import direct
from cl_array._array.arguments import ArrayLike, as_axis, check_numbers, common_device, two_devices
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray, ones, zeros
from cl_array._array.inspection import result_type
from cl_array._array.operators import is_foreign
from cl_array._array.views import broadcast_to
from cl_array._base.dtypes import FLOAT16, FLOAT32, DType, fitted, sum_dtype
from cl_array._base.language import clc
from cl_array._functions.host import host_form
from cl_array._functions.kernels import generate, kernel
from cl_array._functions.sparse.rows import Rows
from cl_core.extend import Selector


def _scipy() -> Any:
    try:
        import scipy.sparse  # type: ignore[import-untyped]
    except ModuleNotFoundError as error:
        raise ImportError(
            'sparse matrices need SciPy; install it with: pip install "cl-array[sparse]"'
        ) from error
    return scipy.sparse


def is_sparse_matrix(value: object) -> bool:
    """Whether a value is one of our sparse matrices or of SciPy's."""
    scipy = sys.modules.get("scipy.sparse")
    return isinstance(value, Compressed) or (scipy is not None and scipy.issparse(value))


def _on_diagonal(place: Any, indptr: Any, indices: Any, data: Any, row: Any, column: Any) -> Any:
    total = data.dtype.type(0)
    for entry in range(indptr[row + place], indptr[row + place + 1]):
        if indices[entry] == column + place:
            total += data[entry]
    return total


@kernel
def _spread(indptr: Any, indices: Any, data: Any, out: Any) -> None:
    row = clc.global_id(0)
    for entry in range(indptr[row], indptr[row + 1]):
        out[row, indices[entry]] += data[entry]


class Compressed:
    """A sparse matrix on a device. A CSC matrix keeps the rows of its transpose."""

    format: ClassVar[str]
    ndim = 2
    __array_ufunc__ = None  # NumPy's arrays then leave their operators to this class.
    __hash__ = None  # type: ignore[assignment]

    # These are plain attributes, so that `jit` can read them.
    data: CLArray
    """The values of the entries. It can be changed, or replaced by as many others."""
    indices: CLArray
    indptr: CLArray
    shape: tuple[int, int]
    dtype: DType
    device: cl.Device
    nnz: int
    _rows: Rows
    _on_host: Any = None
    """SciPy's matrix on the memory of `data`, once a small product has needed it."""

    def __init__(
        self,
        arg1: Any,
        shape: tuple[int, int] | None = None,
        dtype: DTypeLike | None = None,
        copy: bool = False,
        *,
        device: Selector | None = None,
    ) -> None:
        parts = arg1 if type(arg1) is tuple else (arg1.data if isinstance(arg1, Compressed) else arg1,)
        place = common_device(parts) if device is None else cl.device(device)
        if type(arg1) is type(self) and arg1.device is place and shape in (None, arg1.shape):
            self._adopt(arg1._rows, asarray(arg1.data, dtype, copy=copy or None))
            return
        given = arg1.get() if isinstance(arg1, Compressed) else host_form(arg1)
        host = getattr(_scipy(), f"{self.format}_array")(given, shape=shape, dtype=dtype, copy=True)
        if host.ndim != 2:
            raise ValueError(f"a sparse matrix has two axes, not the shape {host.shape}")
        host.check_format(full_check=True)
        if np.any(np.diff(host.indptr) < 0):  # SciPy does not test this of a matrix without entries.
            raise ValueError("indptr must be a non-decreasing sequence")
        if len(parts) == 3 and isinstance(parts[0], CLArray):
            data = asarray(parts[0][: host.nnz], dtype, device=place, copy=copy or None)
        else:
            is_typed = dtype is not None or hasattr(parts[0], "dtype")
            data = asarray(host.data, host.dtype if is_typed else fitted(host.dtype, place), device=place)
        self._adopt(Rows(host if self.format == "csr" else host.T, place), data)

    def _adopt(self, rows: Rows, data: CLArray) -> Self:
        vars(self).update(
            _rows=rows,
            _has_long_rows=rows.has_long_rows,
            indices=rows.indices,
            indptr=rows.indptr,
            shape=rows.shape if self.format == "csr" else rows.shape[::-1],
            device=rows.device,
            nnz=rows.indices.size,
        )
        self.data = data
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "data":
            raise AttributeError(f"`{name}` of a sparse matrix cannot be assigned; only `data` can")
        data = self._dense(value)
        if data.shape != (self.nnz,):
            raise ValueError(f"data needs one value for each of {self.nnz} entries, not shape {data.shape}")
        if data.dtype == FLOAT16:
            raise ValueError("a sparse matrix cannot hold float16; use float32")
        vars(self).update(data=data, dtype=data.dtype)

    def _with(self, data: CLArray) -> Self:
        return object.__new__(type(self))._adopt(self._rows, data)

    def _dense(self, value: ArrayLike) -> CLArray:
        if not isinstance(value, CLArray):
            value = asarray(value, device=self.device)
        elif value.device is not self.device:
            raise two_devices(self.device, value.device)
        check_numbers("a sparse matrix", value)
        return value  # type: ignore[no-any-return]

    def _by_rows(self) -> Rows:
        return self._rows if self.format == "csr" else self._rows.transposed

    @property
    def T(self) -> Compressed:
        """The transpose, in the other format. It shares this matrix's arrays."""
        return object.__new__(csc_array if self.format == "csr" else csr_array)._adopt(self._rows, self.data)

    def transpose(self) -> Compressed:
        """The same as `T`."""
        return self.T

    def get(self) -> Any:
        """Wait for the values, and return them as a new sparse array of SciPy's."""
        parts = self.data.get(), self.indices.get(), self.indptr.get()
        return getattr(_scipy(), f"{self.format}_array")(parts, shape=self.shape)

    def tocsr(self) -> csr_array:
        """The matrix by compressed rows."""
        return self if isinstance(self, csr_array) else csr_array(self)

    def tocsc(self) -> csc_array:
        """The matrix by compressed columns."""
        return self if isinstance(self, csc_array) else csc_array(self)

    def toarray(self) -> CLArray:
        """The dense matrix."""
        dense = zeros(self._rows.shape, self.dtype, device=self.device)
        if self.nnz:
            _spread(self.indptr, self.indices, self.data, dense, global_size=len(dense))
        return dense if self.format == "csr" else dense.T

    def diagonal(self, k: int = 0) -> CLArray:
        """The elements `a[i, i + k]`."""
        offset = operator.index(k) if self.format == "csr" else -operator.index(k)
        row, column = max(-offset, 0), max(offset, 0)
        length = max(min(self._rows.shape[0] - row, self._rows.shape[1] - column), 0)
        parts = self.indptr, self.indices, self.data
        return generate(_on_diagonal, (length,), self.dtype, self.device, *parts, row, column)

    def sum(self, axis: int | None = None) -> CLArray:
        """The sum of all elements, or of each column (axis 0) or row (axis 1)."""
        if axis is None:
            return self.data.sum()
        matrix = self if as_axis(axis, 2) else self.T
        return matrix._product(ones(matrix.shape[1], sum_dtype(self.dtype), device=self.device))

    def astype(self, dtype: DTypeLike) -> Self:
        """A copy with another dtype."""
        return self._with(self.data.astype(dtype))

    def copy(self) -> Self:
        """A matrix with its own copy of the values."""
        return self._with(self.data.copy())

    def conj(self) -> Self:
        """The complex conjugate."""
        return self._with(self.data.conj()) if self.dtype.kind == "c" else self.copy()

    def _small_product(self, x: CLArray) -> CLArray | None:
        """The direct path: SciPy multiplies on a CPU's own memory, where a launch would take longer."""
        data, host = self.data, self._rows.on_host
        if host is None or self.format != "csr" or x._device is not data._device:
            return None
        vector = None if self.dtype.kind == "c" else direct.readable(x)
        if vector is None or vector.dtype != self.dtype or vector.shape != self.shape[1:]:
            return None
        if (values := direct.claimed(data, write=False)) is None:
            return None
        matrix = self._on_host
        if matrix is None or matrix.data is not values:
            matrix = shallow_copy(host)
            matrix.data = values
            vars(self)["_on_host"] = matrix
        return direct.value_array(matrix @ vector, data._device)

    def _product(self, other: ArrayLike) -> CLArray:
        x = self._dense(other)
        if not 1 <= x.ndim <= 2 or len(x) != self.shape[1]:
            raise ValueError(
                f"matmul: a sparse matrix with {self.shape[1]} elements on the summed axis needs a vector or "
                f"matrix with as many, not the shape {x.shape}"
            )
        if x.dtype != self.dtype:
            x = x.astype(result_type(self.dtype, FLOAT32 if x.dtype == FLOAT16 else x.dtype), copy=False)
        return self._by_rows().multiply(self.data, x)

    def _by_scipy(self, function: Callable[..., Any], other: Any) -> Self:
        """An operation of two sparse matrices, whose result has a new pattern."""
        if isinstance(other, Compressed):
            common_device((self.data, other.data))
            other = other.get()
        host = function(self.get(), other)
        return type(self)(host, dtype=fitted(host.dtype, self.device), device=self.device)

    def __matmul__(self, other: Any) -> Any:
        if type(other) is CLArray:
            result = self._small_product(other)
            return self._product(other) if result is None else result
        if is_sparse_matrix(other):
            return self._by_scipy(operator.matmul, other)
        return NotImplemented if is_foreign(other) else self._product(other)

    def __rmatmul__(self, other: Any) -> Any:
        return NotImplemented if is_foreign(other) else self.T._product(self._dense(other).T).T

    def dot(self, other: Any) -> Any:
        """`self @ other`, or `self * other` for a number."""
        return self * other if np.isscalar(other) else self @ other

    def _factors(self, other: ArrayLike) -> Any:
        """For each entry, the element of a number or array that broadcasts to the matrix."""
        if isinstance(other, int | float | complex | np.generic):
            return other
        dense = self._dense(other)
        whole = broadcast_to(dense, self.shape)
        if dense.size == 1:
            return dense.reshape(())
        return (whole if self.format == "csr" else whole.T)[self._rows.numbers, self.indices]

    def multiply(self, other: Any) -> Self:
        """`self * other`: element by element, with a number, a sparse matrix, or an array that broadcasts."""
        if is_sparse_matrix(other):
            return self._by_scipy(lambda left, right: left.multiply(right), other)
        return self._with(self.data * self._factors(other))

    def __mul__(self, other: Any) -> Self:
        return self.multiply(other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Self:
        return NotImplemented if is_foreign(other) else self._with(self.data / self._factors(other))

    def __imul__(self, other: Any) -> Self:
        if is_foreign(other) or np.ndim(other):
            return NotImplemented
        self.data *= other
        return self

    def __itruediv__(self, other: Any) -> Self:
        if is_foreign(other) or np.ndim(other):
            return NotImplemented
        self.data /= other
        return self

    def __neg__(self) -> Self:
        return self._with(-self.data)

    def _added(self, function: Callable[..., Any], other: Any) -> Any:
        if is_sparse_matrix(other):
            return self._by_scipy(function, other)
        if type(other) is int and not other:  # `sum` starts from 0.
            return self._with(function(self.data, 0))
        if not np.ndim(other):
            raise TypeError("adding a number would fill a sparse matrix; add it to toarray()")
        return function(self.toarray(), other)

    def __add__(self, other: Any) -> Any:
        return self._added(operator.add, other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self._added(operator.sub, other)

    def __rsub__(self, other: Any) -> Any:
        return self._added(lambda right, left: left - right, other)

    def __eq__(self, other: object) -> bool:
        raise TypeError("sparse matrices on a device cannot be compared; compare their toarray() or get()")

    def __bool__(self) -> bool:
        raise ValueError("the truth value of a sparse matrix is ambiguous; test `nnz`, or `is None`")

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("a sparse matrix is no dense array; use toarray(), or get() for SciPy's functions")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ((self.data, self.indices, self.indptr), self.shape)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.dtype} with shape {self.shape} and {self.nnz} entries>"


class csr_array(Compressed):
    """A sparse matrix by compressed rows, on a device. It takes the arguments of SciPy's `csr_array`."""

    __module__ = "cl_array.sparse"
    format = "csr"


class csc_array(Compressed):
    """A sparse matrix by compressed columns, such as the transpose of a `csr_array`."""

    __module__ = "cl_array.sparse"
    format = "csc"
