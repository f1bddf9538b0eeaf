"""CLArray: its attributes, methods and protocols. The work is done by the functions they call."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Callable, Iterator
from types import GenericAlias, ModuleType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

import cl_core as cl
from cl_array._array import upcalls
from cl_array._array.callers import is_called_by
from cl_array._array.flags import Flags
from cl_array._array.operators import Operators, is_foreign
from cl_array._array.scalars import ScalarProtocols, as_result
from cl_array._array.subscripts import INDICES, Subscripts
from cl_array._array.usages import UNSEEN, VALUE
from cl_array._base.exact import NUMBERS, REAL_NUMBERS
from cl_array._base.layout import is_dense
from cl_array._base.order import order_letter, order_like
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, alias, stored
from cl_array._lazy.tracing import pending_strides
from cl_core.extend import Selector, Usage, View

if TYPE_CHECKING:
    import pyopencl.array

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_REFLECTED: dict[np.ufunc, Callable[[Any, Any], Any]] = {
    np.add: Operators.__radd__, np.subtract: Operators.__rsub__, np.multiply: Operators.__rmul__,
    np.divide: Operators.__rtruediv__,
}  # fmt: skip


def _method(name: str) -> Callable[..., CLArray]:
    """The method that calls the function of the same name."""

    def method(self: CLArray, *arguments: Any, **options: Any) -> Any:
        return getattr(upcalls.namespace, name)(self, *arguments, **options)

    method.__name__, method.__qualname__ = name, f"CLArray.{name}"
    method.__doc__ = f"`cl_array.{name}` of this array."
    return method


class CLArray(ScalarProtocols, Subscripts, Operators):
    """An n-dimensional array on an OpenCL device, which behaves as NumPy's does.

    Make one with `asarray`, `zeros` and the like. Like NumPy's `ndarray`, the class itself takes a shape and
    gives an uninitialised array, or a view of a `buffer`. Given a `cl_core.extend.View`, it wraps that.
    """

    __module__ = "cl_array"
    __slots__ = ("__weakref__", "_base", "_device", "_host", "_is_scalar", "_made", "_parts", "_usage")
    __array_priority__ = 100.0
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    # An array has a node, or NumPy's form of its elements, or both. `direct` describes the states.
    _made: Node | None
    _host: Any
    _usage: Usage
    _device: cl.Device
    _base: CLArray | None
    # Whether NumPy would have given a scalar. Then `+=` makes a new array, and no view can write to this one.
    _is_scalar: bool
    _parts: Any  # The cache of `geometry.part_of`. It is not set until then.

    def __init__(
        self,
        shape: Any,
        dtype: DTypeLike | None = None,
        buffer: CLArray | None = None,
        offset: int = 0,
        strides: Any = None,
        order: str | None = None,
    ) -> None:
        if not isinstance(view := shape, View):
            array = upcalls.views.laid_over(buffer, shape, dtype, offset, strides, order)
            if buffer is not None:
                self._made, self._base = array._node, array._base
                self._host, self._usage, self._device, self._is_scalar = None, UNSEEN, array._device, False
                return
            view = array.__cl_view__()
        self._made = node = stored(view)
        node.owner = weakref.ref(self)
        self._base = self._host = None
        self._usage, self._device, self._is_scalar = UNSEEN, node.device, False

    @property
    def _node(self) -> Node:
        return self._made or upcalls.direct.node_of(self)

    @property
    def _operand(self) -> Node:
        """`_node`, or for a view of a pending array maybe a node that only an expression can read."""
        return self._made or upcalls.pending_views.operand_of(self)

    def __cl_view__(self) -> View:
        node = self._made or self._node
        return node.view or schedule.view_of(node)

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        return (self._made or self._host).shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        if self._is_scalar:
            raise AttributeError("the shape of a scalar cannot be assigned")
        reshaped = self.reshape(shape)
        if reshaped.__cl_view__().allocation is not self.__cl_view__().allocation:
            raise AttributeError("this shape needs a copy, so it cannot be assigned; use reshape()")
        self._made, self._host, self._usage = reshaped._node, None, UNSEEN

    @property
    def flat(self) -> upcalls.flat.flatiter:
        """The elements in C order, to iterate over, index or assign."""
        return upcalls.flat.flatiter(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return (self._made or self._host).dtype

    @property
    def device(self) -> cl.Device:
        """The device that holds the elements."""
        return self._device

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len((self._made or self._host).shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return (self._made or self._host).size

    @property
    def itemsize(self) -> int:
        """The size of one element in bytes."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of all elements in bytes."""
        return self.size * self.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """The step in bytes along each axis."""
        view = self._made.view if self._made else None if self._usage is UNSEEN else self._host
        if view is not None:
            return view.strides
        with schedule.lock:
            if (node := self._made) is None:
                return upcalls.pending_views.strides_of(self)
            return pending_strides(node) if node.view is None else node.view.strides

    @property
    def base(self) -> CLArray | None:
        """The array that this one is a view of, if any."""
        return self._base

    @property
    def flags(self) -> Flags:
        """`c_contiguous`, `f_contiguous`, `writeable` and `owndata`."""
        shape, strides, view = self.shape, self.strides, self._node.view
        return Flags(
            is_dense(shape, strides, self.itemsize),
            is_dense(shape[::-1], strides[::-1], self.itemsize),
            view is None or view.writable,
            self._base is None,
        )

    @property
    def T(self) -> CLArray:
        """A view with the axes reversed."""
        view = upcalls.direct.viewed(self, np.ndarray.transpose)
        return upcalls.views.transpose(self) if view is None else view

    @property
    def mT(self) -> CLArray:
        """A view with the last two axes swapped."""
        return upcalls.views.matrix_transpose(self)

    @property
    def real(self) -> CLArray:
        """A view of the real parts."""
        return upcalls.views.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        self._as_target().real[...] = value

    @property
    def imag(self) -> CLArray:
        """A view of the imaginary parts; read-only zeros if the array is not complex."""
        return upcalls.views.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        self._as_target().imag[...] = value

    def get(self) -> NDArray[Any]:
        """Wait for the values, and return them as a new NumPy array."""
        return upcalls.transfer.download(self)

    def item(self, *index: Any) -> Any:
        """One element as a Python number."""
        if not index:
            if self.size != 1:
                raise ValueError("can only convert an array of size 1 to a Python scalar")
            return self.get().item()
        position = index[0] if len(index) == 1 else index
        if not isinstance(position, tuple):
            position = np.unravel_index(range(self.size)[position], self.shape)
        return self[position].item()

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self.get().tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """The bytes of the elements."""
        is_fortran = order_letter(order, "C") != "K" and order_like(self, order_letter(order, "C"))
        return self.get().tobytes("F" if is_fortran else "C")

    def tofile(self, file: Any, /, sep: str = "", format: str = "%s") -> None:
        """Download the elements, and write them as NumPy's `tofile` does."""
        self.get().tofile(file, sep, format)

    def to_device(self, device: Selector, /, *, stream: None = None) -> CLArray:
        """A copy on another device, or this array if it is there already."""
        if stream is not None:
            raise ValueError("stream must be None; choose a queue with `with cl_core.Queue(device):`")
        return upcalls.creation.astype(self, self.dtype, copy=False, device=device)

    def to_pyopencl(self) -> pyopencl.array.Array:
        """A pyopencl array on the same memory and on the current queue."""
        return upcalls.interchange.to_pyopencl(self)

    def fill(self, value: Any) -> None:
        """Set every element to one value."""
        if np.ndim(value) and self.dtype.names is None:
            raise ValueError("fill takes one value, not a sequence")
        self[...] = value

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> CLArray:
        """The elements in another shape: a view if that is possible."""
        if not shape:
            raise TypeError("reshape() needs a shape")
        return upcalls.views.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def transpose(self, *axes: Any) -> CLArray:
        """A view with the axes reordered, or reversed if none are given."""
        return upcalls.views.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> CLArray:
        """A copy with one axis."""
        return upcalls.views.flatten(self, order)

    def view(self, dtype: DTypeLike | None = None) -> CLArray:
        """The same bytes as another dtype, which may change the last extent."""
        return upcalls.views.reinterpret(self, dtype)

    def copy(self, order: str = "C") -> CLArray:
        """A copy of the array."""
        if order == "C" and (values := upcalls.direct.readable(self)) is not None:
            copy = upcalls.direct.value_array(np.array(values, order="C"), self._device)
        else:
            copy = upcalls.creation.duplicate_here(self, order_letter(order, "C"))
        return as_result(copy) if self._is_scalar else copy

    def sort(self, axis: int = -1, *arguments: Any, **options: Any) -> None:
        """Sort in place."""
        self[...] = _method("sort")(self, operator.index(axis), *arguments, **options)

    def partition(self, kth: Any, axis: int = -1, *arguments: Any, **options: Any) -> None:
        """Partition in place."""
        self[...] = _method("partition")(self, kth, operator.index(axis), *arguments, **options)

    def compress(self, condition: Any, axis: int | None = None, out: CLArray | None = None) -> CLArray:
        """The slices along an axis for which a condition holds."""
        return _method("compress")(condition, self, axis, out)

    all = _method("all")
    any = _method("any")
    argmax = _method("argmax")
    argmin = _method("argmin")
    argpartition = _method("argpartition")
    argsort = _method("argsort")
    astype = _method("astype")
    choose = _method("choose")
    clip = _method("clip")
    conj = _method("conj")
    conjugate = _method("conjugate")
    cumprod = _method("cumprod")
    cumsum = _method("cumsum")
    diagonal = _method("diagonal")
    dot = _method("dot")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    nonzero: Callable[..., Any] = _method("nonzero")
    prod = _method("prod")
    put = _method("put")
    ravel = _method("ravel")
    repeat = _method("repeat")
    round = _method("round")
    searchsorted = _method("searchsorted")
    squeeze = _method("squeeze")
    std = _method("std")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    take = _method("take")
    trace = _method("trace")
    var = _method("var")

    def __len__(self) -> int:
        if not (shape := (self._made or self._host).shape):
            raise TypeError("len() of unsized object")
        return shape[0]

    def __iter__(self) -> Iterator[CLArray]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(self.shape[0]))

    def __contains__(self, value: Any) -> bool:
        return bool(upcalls.folds.any(self == value))

    def __bool__(self) -> bool:
        if type(self._host) in NUMBERS:
            return bool(self._host)
        if (self._made or self._host).size != 1:
            which = "with more than one element" if self.size else "that is empty"
            raise ValueError(f"The truth value of an array {which} is ambiguous. Use a.any() or a.all()")
        return bool(self.get())

    def _number(self) -> Any:
        if self._is_scalar and self._usage is VALUE:
            return self._host.item()
        if self.shape:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return self.get().item()

    def __int__(self) -> int:
        if type(self._host) in REAL_NUMBERS:
            return int(self._host)
        return int(self._real_number())

    def __float__(self) -> float:
        if type(self._host) in REAL_NUMBERS:
            return float(self._host)
        if self._is_scalar and self.dtype.kind != "c":
            return float(upcalls.transfer.download(self))
        return float(self._real_number())

    def _real_number(self) -> Any:
        number = self._number()
        # NumPy's complex scalars give their real part, with a warning.
        return np.complex128(number) if type(number) is complex and self._is_scalar else number

    def __complex__(self) -> complex:
        return complex(self._number())

    def __index__(self) -> int:
        if type(self._host) in INDICES:
            return int(self._host)
        if self.shape or self.dtype.kind not in "iu":
            if self.itemsize > 1 and is_called_by(
                "bytearray"
            ):  # It would go on to take each element as a byte.
                raise BufferError("a CLArray has no buffer on the host; use bytearray(a.tobytes())")
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self._number())

    def __bytes__(self) -> bytes:
        return bytes(self.get())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._number()) if digits is None else self.round(digits)

    def __repr__(self) -> str:
        return upcalls.printing.represent(self)

    def __str__(self) -> str:
        return upcalls.printing.describe(self)

    def __format__(self, specification: str) -> str:
        return super().__format__(specification) if self.shape else format(self.get(), specification)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in _API_VERSIONS:
            raise ValueError(f"version {api_version!r} of the Array API standard is not supported")
        return upcalls.namespace

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return upcalls.transfer.download_implicitly(self, dtype, copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # `np.float64(2) * a` comes here too, and so is as common as an operator.
        if not options and method == "__call__" and (reflected := _REFLECTED.get(ufunc)) is not None:
            first, second = inputs
            if type(first) in NUMBERS:
                return reflected(second, first)
        if any(map(is_foreign, inputs)):
            return NotImplemented
        return upcalls.interchange.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if not all(issubclass(each, CLArray | np.ndarray) for each in types):
            return NotImplemented
        if self.device is cl.device():
            return upcalls.interchange.call_function(function, arguments, options)
        with cl.use_device(self.device):  # So that `np.zeros(3, like=self)` allocates on this device.
            return upcalls.interchange.call_function(function, arguments, options)

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[Any, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return upcalls.interchange.to_capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return upcalls.interchange.dlpack_device(self)

    def __sizeof__(self) -> int:
        # Dask uses this size to decide which chunks to spill and where to run tasks.
        return super().__sizeof__() + self.nbytes

    def __copy__(self) -> CLArray:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> CLArray:
        return self.copy("K")

    def __getstate__(self) -> dict[str, Any]:
        return upcalls.pickling.state_of(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        upcalls.pickling.restore(self, state)

    def _as_target(self) -> CLArray:
        """This array as the target of an assignment. Unlike `+=`, that writes even to a scalar's memory."""
        return self._aliased(self.__cl_view__()) if self._is_scalar else self

    def _viewed(self, view: View) -> CLArray:
        """An array for a view of this one's memory. A writable view of a scalar is a view of a copy."""
        if not (self._is_scalar and view.writable):
            return self._aliased(view)
        copy = upcalls.creation.copy(self)
        own, offset = copy.__cl_view__(), view.offset - self.__cl_view__().offset
        return copy._aliased(View(own.allocation, own.offset + offset, view.shape, view.strides, view.dtype))

    def _aliased(self, view: View) -> Self:
        array = object.__new__(type(self))
        array._base = base = self if self._base is None else self._base
        array._made = base._alias_node(view)
        array._host, array._usage, array._device, array._is_scalar = None, UNSEEN, self._device, False
        return array

    def _alias_node(self, view: View) -> Node:
        """The node for a view of this array's memory."""
        return alias(self._made or self._node, view, math.prod(view.shape))
