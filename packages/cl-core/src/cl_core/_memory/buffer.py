"""Buffer: a typed, contiguous array in device memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self, SupportsIndex

import numpy as np
import pyopencl
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._devices import selection
from .._devices.device import Device
from .._devices.selection import Selector
from .._runtime.allocation import Allocation
from .._runtime.command import WaitFor
from .._runtime.event import Event, report
from .._runtime.queue import Queue
from . import host, interop, transfer
from .view import View, byte_count, check_dtype, dense_view


def layout(shape: SupportsIndex | Iterable[SupportsIndex], dtype: DTypeLike) -> tuple[tuple[int, ...], Any]:
    """A shape as a tuple, and a dtype that a device can hold."""
    axes: Any = shape
    extents = (
        (axes,) if type(axes) is int else tuple(map(operator.index, axes if np.iterable(axes) else [axes]))
    )
    if extents and min(extents) < 0:
        raise ValueError("negative dimensions are not allowed")
    element = np.dtype(dtype)
    check_dtype(element)
    if not element.isnative:
        element = element.newbyteorder("=")
    return extents + element.shape, element.base


class Buffer:
    """An uninitialised array in C order on a device.

    `access` ("rw", "r" or "w") restricts kernels, never the host. `unified=True` asks for shared virtual
    memory. Indexing the first axis gives a Buffer on the same memory.
    """

    __module__ = "cl_core"
    __slots__ = ("__weakref__", "_view")

    def __init__(
        self,
        shape: SupportsIndex | Iterable[SupportsIndex],
        dtype: DTypeLike,
        *,
        access: str = "rw",
        device: Selector | None = None,
        unified: bool = False,
    ) -> None:
        extents, element = layout(shape, dtype)
        nbytes = math.prod(extents) * element.itemsize
        allocation = Allocation(selection.device(device), nbytes, access, unified=unified)
        self._view = dense_view(allocation, extents, element)

    @classmethod
    def _on(cls, allocation: Allocation, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Self:
        self = cls.__new__(cls)
        self._view = dense_view(allocation, shape, dtype, offset)
        return self

    @classmethod
    def from_host(
        cls,
        array: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        access: str = "rw",
        device: Selector | None = None,
        unified: bool = False,
    ) -> Self:
        """A copy of host values, which may have any strides and byte order."""
        values = np.asarray(array, dtype)
        self = cls(values.shape, values.dtype, access=access, device=device, unified=unified)
        transfer.write(self._view, values)
        return self

    @classmethod
    def from_pyopencl(
        cls,
        raw: pyopencl.MemoryObjectHolder,
        shape: SupportsIndex | Iterable[SupportsIndex],
        dtype: DTypeLike,
        *,
        offset: int = 0,
        queue: Queue | pyopencl.CommandQueue | None = None,
    ) -> Self:
        """Another library's buffer from byte `offset` on, with no copy.

        Give the `queue` on which that library uses it, and its commands and ours stay in order.
        """
        extents, element = layout(shape, dtype)
        allocation, start = interop.adopt(raw, queue.raw if isinstance(queue, Queue) else queue, None)
        self = cls._on(allocation, start + operator.index(offset), extents, element)
        if offset < 0 or offset + self.nbytes > raw.size:
            raise ValueError(f"{self.nbytes:,} bytes at offset {offset:,} do not fit in {raw.size:,} bytes")
        return self

    def __cl_view__(self) -> View:
        return self._view

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self._view.dtype

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._view.shape)

    @property
    def nbytes(self) -> int:
        """The number of bytes."""
        return byte_count(self._view)

    @property
    def device(self) -> Device:
        """The device that holds the memory."""
        return self._view.allocation.device

    @property
    def access(self) -> str:
        """What kernels may do: "rw", "r" or "w"."""
        return self._view.allocation.access

    @property
    def unified(self) -> bool:
        """Whether this is shared virtual memory."""
        return self._view.allocation.unified

    @property
    def address(self) -> int:
        """The address of unified memory, which is the same for the host and for kernels."""
        storage = self._view.allocation._storage
        storage.check()
        if not self.unified:
            raise ValueError("only a buffer made with unified=True has an address")
        interop.export_raw(self._view)
        return int(storage.block.owner.svm_ptr) + self._view.offset

    @property
    def raw(self) -> pyopencl.Buffer:
        """A pyopencl buffer of exactly these bytes, for `queue().raw`. It never returns to the pool."""
        view, alignment = self._view, self.device._state.base_alignment
        if view.offset % alignment:
            raise ValueError(
                f"a pyopencl buffer on {self.device} must start at a multiple of {alignment} bytes, "
                f"and this slice starts at {view.offset}"
            )
        whole = interop.export_raw(view)
        if self.nbytes in (0, whole.size):
            return whole
        return self.device._state.sub_buffers.cut(whole, view.offset, self.nbytes)

    def to_host(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """The contents as a new NumPy array, or in `out`. Waits for them."""
        if out is None:
            return transfer.read(self._view)
        if not isinstance(out, np.ndarray) or out.dtype != self.dtype:
            raise TypeError(
                f"out must be a NumPy array of {self.dtype}, not {getattr(out, 'dtype', type(out))}"
            )
        if out.shape != self.shape:
            raise ValueError(f"out has shape {out.shape}, and the buffer has shape {self.shape}")
        if not out.flags.writeable:
            raise ValueError("out is read-only")
        report(transfer.fetch(self._view, out))
        return out

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            return np.asarray(host.export_host(self._view), dtype, copy=False)
        return np.asarray(self.to_host(), dtype)

    def copy_from(self, source: object, *, wait_for: WaitFor = None) -> Event:
        """Copy from a host array, or from memory on any device, of the same shape and dtype."""
        view = interop.view_of(source)
        if view is not None:
            return transfer.copy(self._view, view, wait_for)
        values = np.asarray(source, None if isinstance(source, np.ndarray) else self.dtype)
        if values.shape != self.shape:
            raise ValueError(f"cannot copy shape {values.shape} into shape {self.shape}")
        if not np.can_cast(values.dtype, self.dtype, "equiv"):
            raise TypeError(f"cannot copy {values.dtype} into {self.dtype}: a copy does not convert")
        if wait_for is not None:
            return self.copy_from(Buffer.from_host(values, self.dtype, device=self.device), wait_for=wait_for)
        transfer.write(self._view, values)
        return transfer.mark(self._view)

    def copy(self, device: Selector | None = None) -> Buffer:
        """A new buffer with the same contents, on the same device or on another."""
        target = self.device if device is None else selection.device(device)
        unified = self.unified and target is self.device
        result = Buffer(self.shape, self.dtype, access=self.access, device=target, unified=unified)
        transfer.copy(result._view, self._view)
        return result

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Buffer:
        return self.copy()

    def __reduce__(self) -> Any:
        raise TypeError("a Buffer cannot be pickled; pickle buffer.to_host() instead")

    def fill(self, value: object, *, wait_for: WaitFor = None) -> Event:
        """Set every element to one value."""
        return transfer.fill(self._view, value, wait_for)

    @contextmanager
    def map(self, mode: str = "rw") -> Iterator[NDArray[Any]]:
        """`with buffer.map() as array:` gives the contents to the host; with mode "r", only to read.

        There is no copy where the host can reach the memory. Commands on it are refused inside the block.
        With mode "w" the initial contents are undefined, so every element must be assigned.
        """
        if mode not in ("rw", "r", "w"):
            raise ValueError(f"mode must be 'rw', 'r' or 'w', not {mode!r}")
        view, storage = self._view, self._view.allocation._storage
        in_place = storage.on_host
        if in_place:
            array = host.export_host(view)
        else:
            storage.check()
            storage.before_write()
            array = np.zeros(self.shape, self.dtype) if mode == "w" else self.to_host()
        array.setflags(write=mode != "r")
        is_mapped = False
        try:
            with self.device._state.lock:
                storage.check()
                storage.is_mapped = is_mapped = True
                storage.queue = None
            yield array
        finally:
            if is_mapped:
                storage.is_mapped = False
            array.setflags(write=False)
            if is_mapped and mode != "r" and not in_place:
                transfer.write(view, array)

    def free(self) -> None:
        """Give the memory back now. Later use of it, through any slice too, raises ValueError."""
        self._view.allocation.free()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __getitem__(self, index: SupportsIndex | slice) -> Buffer:
        view, length = self._view, len(self)
        if isinstance(index, slice):
            rows = range(length)[index]
            if rows.step != 1 and len(rows) > 1:
                raise ValueError("a Buffer is contiguous, so a slice of it cannot have a step")
            first, shape = rows.start if rows else 0, (len(rows), *view.shape[1:])
        elif isinstance(index, SupportsIndex) and not isinstance(index, bool):
            first, shape = operator.index(index), view.shape[1:]
            if not -length <= first < length:
                raise IndexError(f"index {first} is out of bounds for axis 0 with size {length}")
            first %= length
        else:
            raise TypeError(f"a Buffer is indexed by one integer or slice, not {type(index).__name__}")
        offset = view.offset + (0 if 0 in shape else first * view.strides[0])
        return Buffer._on(view.allocation, offset, shape, view.dtype)

    def view(self, dtype: DTypeLike, shape: SupportsIndex | Iterable[SupportsIndex] | None = None) -> Buffer:
        """The same bytes as another dtype and shape; one-dimensional if no shape is given."""
        if shape is None:
            shape = self.nbytes // (np.dtype(dtype).itemsize or 1)
        result = Buffer._on(self._view.allocation, self._view.offset, *layout(shape, dtype))
        if result.nbytes != self.nbytes:
            raise ValueError(f"cannot view {self.nbytes:,} bytes as shape {result.shape} of {result.dtype}")
        return result

    def __repr__(self) -> str:
        return f"<Buffer {self.shape} {self.dtype} on {self.device.name!r}>"
