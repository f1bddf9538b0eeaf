"""Pass a region's arrays to the device, and make Python's objects from its results."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._jit.back.runtime import COPIED_BYTES
from cl_array._jit.front import mixed
from cl_array._jit.front.values import (
    UNBOUND,
    Instance,
    Items,
    MaybeBound,
    Mixed,
    Outside,
    Range,
    Record,
    Value,
)
from cl_array._jit.ir import arrays
from cl_core import extend
from cl_core.extend import Allocation, View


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


def _everything(allocation: Allocation, dtype: np.dtype[Any]) -> View:
    return View(allocation, 0, (allocation.nbytes // dtype.itemsize,), (dtype.itemsize,), dtype)


def _describes(view: View, other: View) -> bool:
    pairs = zip(view.shape, view.strides, other.strides, strict=False)
    return (view.offset, view.shape) == (other.offset, other.shape) and all(
        n < 2 or a == b for n, a, b in pairs
    )


def _laid_over(memory: Any, view: View, writable: bool) -> Any:
    if 0 in view.shape:
        return np.empty(view.shape, view.dtype)
    made = np.ndarray(view.shape, view.dtype, memory, view.offset, view.strides)
    if not writable:
        made.flags.writeable = False
    return made


class Exchange:
    """The arrays of one run of a region."""

    __slots__ = ("_staging", "_twins", "_wholes", "given", "on_device", "views")

    def __init__(
        self, device: cl.Device, given: Sequence[Any], on_device: bool, twins: dict[Allocation, Any]
    ) -> None:
        self.given, self.on_device = given, on_device
        self._twins = twins
        hosts = [each for each in given if type(each) is np.ndarray] if on_device else given
        self._staging = extend.stage(device, hosts) if hosts else None
        self.views: list[View]
        if self._staging is not None and len(hosts) == len(given):
            self.views = self._staging.views
        else:
            staged = iter(self._staging.views if self._staging else ())
            self.views = [next(staged) if type(each) is np.ndarray else each.__cl_view__() for each in given]
        self._wholes: dict[Allocation, Any] = {}

    def finish(self, written: Sequence[bool]) -> None:
        """Wait for the work on NumPy's arrays, and bring back those that were written."""
        if self._staging is not None:
            if self._staging.views is not self.views:
                written = [w for w, each in zip(written, self.given, strict=True) if type(each) is np.ndarray]
            self._staging.finish(written)

    def array(self, view: View, writable: bool) -> Any:
        """The array for a view. It shares memory with the inputs and the other results as it should."""
        allocation = view.allocation
        if allocation in self._twins:
            if allocation not in self._wholes:
                self._wholes[allocation] = self._twins[allocation].copy()
            return _laid_over(self._wholes[allocation], view, writable)
        sharers = [(self.given[k], own) for k, own in enumerate(self.views) if own.allocation is allocation]
        for array, own in sharers:
            if _describes(view, own) and writable == own.writable and view.dtype == own.dtype:
                return array
        if view.writable != writable:
            view = View(allocation, view.offset, view.shape, view.strides, view.dtype, writable)
        if sharers and type(array := sharers[0][0]) is np.ndarray:
            address = array.ctypes.data - sharers[0][1].offset
            return np.asarray(_Interface([each for each, _ in sharers], address, view, writable))
        if sharers or (self.on_device and allocation in self._wholes):
            return (sharers[0][0] if sharers else self._wholes[allocation])._viewed(view)
        if self.on_device:
            return self._wholes.setdefault(allocation, CLArray(view))
        if allocation not in self._wholes:
            everything = _everything(allocation, view.dtype)
            is_lent = allocation.on_host and allocation.nbytes > COPIED_BYTES
            self._wholes[allocation] = extend.export_host(everything) if is_lent else extend.read(everything)
        return _laid_over(self._wholes[allocation], view, writable)


class Replayed(Exchange):
    """The arrays of a run that is recorded or replayed, with the recording's views of them."""

    __slots__ = ()

    def __init__(self, given: Sequence[Any], views: list[View], twins: dict[Allocation, Any]) -> None:
        self.given, self.views, self._twins = given, views, twins
        self.on_device, self._staging, self._wholes = False, None, {}


class Detour(Exchange):
    """The arrays of a region that runs on a CPU, though its CLArrays are on another device."""

    def __init__(self, device: cl.Device, given: Sequence[Any], home: cl.Device) -> None:
        self._originals, self._home = given, home
        hosts = [each if type(each) is np.ndarray else _downloaded(each) for each in given]
        super().__init__(device, hosts, True, {})
        self._moved: dict[Allocation, Allocation] = {}

    def finish(self, written: Sequence[bool]) -> None:
        super().finish(written)
        for original, copy, is_written in zip(self._originals, self.given, written, strict=True):
            if is_written and original is not copy:
                extend.write(original.__cl_view__(), copy)

    def array(self, view: View, writable: bool) -> Any:
        if (allocation := self._moved.get(view.allocation)) is None:
            allocation = self._moved[view.allocation] = Allocation(self._home, view.allocation.nbytes)
            extend.copy(_everything(allocation, view.dtype), _everything(view.allocation, view.dtype))
        return super().array(View(allocation, view.offset, view.shape, view.strides, view.dtype), writable)


def _downloaded(array: CLArray) -> Any:
    """A copy with the layout that the region was compiled for."""
    flags = array.flags
    return array.T.get().T if flags.f_contiguous and not flags.c_contiguous else array.get()


_Make = Callable[[Sequence[Any]], Any]


def maker(
    results: dict[str, Value], leaves: Sequence[Any], paths: Sequence[str], known: dict[Any, Outside]
) -> Callable[[Exchange, Sequence[Any], Sequence[Any]], dict[str, Any]]:
    """The function that makes the objects for a region's results, from its leaves and the objects at `paths`.

    It fills a list with those, and then with each container after its items, so one value gives one object.
    """
    places = {id(leaf): place for place, leaf in enumerate(leaves)}
    views = [(place, leaf.writable) for place, leaf in enumerate(leaves) if isinstance(leaf, arrays.View)]
    steps: list[_Make] = []

    def place_of(value: Value) -> int:
        if isinstance(source := known.get(id(value), value), Outside):
            return len(leaves) + paths.index(source.path)
        if id(value) not in places:
            parts, build = _construction(value)
            found = list(map(place_of, parts))
            steps.append(lambda made: build(*[made[each] for each in found]))
            places[id(value)] = len(leaves) + len(paths) + len(steps) - 1
        return places[id(value)]

    dead = dict.fromkeys(name for name, value in results.items() if value is None)
    named = [(name, place_of(value)) for name, value in results.items() if value is not None]

    def make(exchange: Exchange, computed: Sequence[Any], objects: Sequence[Any]) -> dict[str, Any]:
        made = [*computed, *objects]
        for place, writable in views:
            if made[place] is not None:
                made[place] = exchange.array(made[place], writable)
        for step in steps:
            made.append(step(made))
        variables = dead.copy()
        for name, place in named:
            variables[name] = made[place]
        return variables

    return make


def _construction(value: Value) -> tuple[Sequence[Value], Callable[..., Any]]:
    """The parts of a value, and what makes its object from theirs."""
    if isinstance(value, MaybeBound):
        return (value.is_bound, value.value), lambda is_bound, content: content if is_bound else UNBOUND
    if isinstance(value, Mixed):
        return mixed.parts(value), mixed.maker(value)
    if isinstance(value, tuple):
        cls: Any = (
            value.owner._make if isinstance(value, Record) else list if isinstance(value, Items) else tuple
        )
        return value, lambda *items: cls(items)
    if isinstance(value, slice | Range):
        return (value.start, value.stop, value.step), slice if isinstance(value, slice) else range
    if isinstance(value, Instance):
        return list(value.fields.values()), functools.partial(_instance, value)
    return (), lambda: value


def _instance(model: Instance, *fields: Any) -> Any:
    made: Any = object.__new__(model.owner)
    for name, field in zip(model.fields, fields, strict=True):
        object.__setattr__(made, name, field)
    return made
