"""Pass a region's arrays to the device, and make Python's objects from its results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._jit.front.values import UNBOUND, Instance, Items, MaybeBound, Outside, Range, Record, Value
from cl_array._jit.ir import arrays
from cl_array._jit.ir.expressions import Expr
from cl_core import extend
from cl_core.extend import Allocation, View

_COPIED_BYTES = 1 << 16
"""A result up to this size gets memory of NumPy's own, rather than keep the device's."""


class _Interface:
    """Some of the bytes of other arrays, which it keeps alive."""

    def __init__(self, owners: object, address: int, view: View, writable: bool) -> None:
        self.owners = owners
        self.__array_interface__ = {
            "version": 3,
            "data": (address + view.offset, not writable),
            "shape": view.shape,
            "strides": view.strides,
            "typestr": view.dtype.str,
        }


def _describes(view: View, other: View) -> bool:
    pairs = zip(view.shape, view.strides, other.strides, strict=False)
    return (view.offset, view.shape) == (other.offset, other.shape) and all(
        n < 2 or a == b for n, a, b in pairs
    )


class Exchange:
    """The arrays of one run of a region."""

    def __init__(self, device: cl.Device, given: Sequence[Any], on_device: bool) -> None:
        self.given, self.on_device = given, on_device
        self._hosts = [each for each in given if type(each) is np.ndarray]
        self._staging = extend.stage(device, self._hosts) if self._hosts else None
        staged = iter(self._staging.views if self._staging else ())
        self.views: list[View] = [
            next(staged) if type(each) is np.ndarray else each.__cl_view__() for each in given
        ]
        self._wholes: dict[Allocation, Any] = {}

    def finish(self, written: Sequence[bool]) -> None:
        """Wait for the work on NumPy's arrays, and bring back those that were written."""
        if self._staging is not None:
            self._staging.finish(
                [w for w, each in zip(written, self.given, strict=True) if type(each) is np.ndarray]
            )

    def array(self, view: View, writable: bool) -> Any:
        """The array for a view. It shares memory with the inputs and the other results as it should."""
        allocation = view.allocation
        sharers = [
            pair for pair in zip(self.given, self.views, strict=True) if pair[1].allocation is allocation
        ]
        for array, own in sharers:
            if _describes(view, own) and writable == own.writable and view.dtype == own.dtype:
                return array
        view = View(allocation, view.offset, view.shape, view.strides, view.dtype, writable)
        if sharers and type(array := sharers[0][0]) is np.ndarray:
            address = array.ctypes.data - sharers[0][1].offset
            return np.asarray(_Interface([each for each, _ in sharers], address, view, writable))
        if sharers or (self.on_device and allocation in self._wholes):
            return (sharers[0][0] if sharers else self._wholes[allocation])._viewed(view)
        if self.on_device:
            return self._wholes.setdefault(allocation, CLArray(view))
        if allocation not in self._wholes:
            count, dtype = allocation.nbytes // view.dtype.itemsize, view.dtype
            everything = View(allocation, 0, (count,), (dtype.itemsize,), dtype)
            is_lent = allocation.on_host and allocation.nbytes > _COPIED_BYTES
            self._wholes[allocation] = extend.export_host(everything) if is_lent else extend.read(everything)
        if 0 in view.shape:
            return np.empty(view.shape, view.dtype)
        made = np.ndarray(view.shape, view.dtype, self._wholes[allocation], view.offset, view.strides)
        made.flags.writeable = writable
        return made


class Results:
    """Makes the objects for a region's values, from the numbers and views that its program gave."""

    def __init__(
        self, exchange: Exchange, computed: dict[Any, Any], outside: dict[str, Any], known: dict[Any, Outside]
    ) -> None:
        self._exchange, self._computed, self._outside, self._known = exchange, computed, outside, known
        self._made: dict[int, Any] = {}

    def make(self, value: Value) -> Any:
        """The object for a value, or UNBOUND. One value gives one object."""
        if isinstance(value, Expr):
            return self._computed[value]
        if isinstance(source := self._known.get(id(value), value), Outside):
            return self._outside[source.path]
        if id(value) not in self._made:
            self._made[id(value)] = self._make(value)
        return self._made[id(value)]

    def _all(self, values: Any) -> Iterator[Any]:
        return map(self.make, values)

    def _make(self, value: Value) -> Any:
        if isinstance(value, arrays.View):
            return self._exchange.array(self._computed[value], value.writable)
        if isinstance(value, MaybeBound):
            return self.make(value.value) if self.make(value.is_bound) else UNBOUND
        if isinstance(value, Record):
            return value.owner._make(self._all(value))
        if isinstance(value, tuple):
            return (list if isinstance(value, Items) else tuple)(self._all(value))
        if isinstance(value, slice | Range):
            return (slice if isinstance(value, slice) else range)(
                *self._all((value.start, value.stop, value.step))
            )
        if isinstance(value, Instance):
            made: Any = object.__new__(value.owner)
            for name, field in value.fields.items():
                object.__setattr__(made, name, self.make(field))
            return made
        return value
