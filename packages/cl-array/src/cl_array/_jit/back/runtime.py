"""What a region's host program calls as it runs: memory, views, scalars on the device, and failures."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NoReturn

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._array.scalars import as_result
from cl_array._base.language import compiler
from cl_array._functions.linalg.products import matmul
from cl_array._functions.linalg.tiled_product import multiply_views
from cl_array._jit.ir.expressions import WIDE, Var
from cl_array._jit.ir.kinds import INT64, DType, single
from cl_array._jit.ir.statements import Origin
from cl_core import extend
from cl_core.extend import Allocation, GroupSizeError, View

STATUS = np.dtype(np.int64)
"""Every kernel that can fail writes the first slot of this dtype, so its last write waits for them all."""
STOP, TOKEN = Var(INT64), object()
"""The slot that stops a kernel when it holds a token, and the parameter for that token."""
ZERO_BITS = 18
"""So many of a token's lowest bits are zero."""
COPIED_BYTES = 1 << 16
"""A result up to this size gets memory of NumPy's own, rather than keep the device's."""
_KEPT_BYTES, _LEAST_CHARGE = 1 << 18, 1 << 13
_SCRATCH_BYTES = 1 << 28
_SCRATCH_PER_CORE = 1 << 16
_SPARE_BYTES = 1 << 22
BRIEF_SECONDS, _SPIN_SECONDS = 0.01, 0.005
LAST_WAIT = 0


class Failed(Exception):
    """A check failed. The arguments are its number, and the values that its exception shows."""


class Slots:
    """The places of the variables that live on the device between kernels: an array for each dtype."""

    def __init__(self, device: cl.Device) -> None:
        self._has_doubles = "fp64" in device.features
        self.counts: dict[DType, int] = {}
        self._places: dict[Var, tuple[DType, int]] = {}

    def limited(self, dtype: DType) -> DType:
        """The dtype in which the device keeps such numbers."""
        return dtype if self._has_doubles else single(dtype)

    def place(self, variable: Var) -> tuple[DType, int]:
        """The array and the index of a variable."""
        if variable not in self._places:
            dtype = self.limited(variable.kind.dtype)
            self._places[variable] = dtype, self.counts.get(dtype, 1)
            self.counts[dtype] = self._places[variable][1] + 1
        return self._places[variable]


def checked(number: int, check: int) -> int:
    """An integer that the host computed, which compiled code must be able to hold."""
    if not -WIDE <= number < WIDE:
        raise Failed(check)
    return number


def select(
    base: View | None, starts: Sequence[int], steps: Sequence[Sequence[int]], shape: tuple[int, ...]
) -> Any:
    """The view that begins at some indices of another, and moves by `steps[k]` of them along its axis `k`."""
    if base is None:  # The variable is unbound.
        return None
    strides = tuple([sum(map(int.__mul__, step, base.strides)) for step in steps])
    offset = base.offset + (0 if 0 in shape else sum(map(int.__mul__, starts, base.strides)))
    return View(base.allocation, offset, shape, strides, base.dtype, base.writable)


def part(base: View | None, start: int, steps: Sequence[int], shape: tuple[int, ...]) -> Any:
    """The same for a dense array, with `start` and `steps` in bytes."""
    if base is None:
        return None
    offset = base.offset if 0 in shape else base.offset + start
    return View(base.allocation, offset, shape, tuple(steps), base.dtype, base.writable)


def scalar(slots: View, place: int) -> CLArray:
    """A variable on the device, as the array that stands for a NumPy scalar."""
    return as_result(CLArray(part(slots, place * slots.dtype.itemsize, (), ())))


def flat(view: View) -> View:
    """A dense array as one axis."""
    if view.flat is None:
        shape, strides = (math.prod(view.shape),), (view.dtype.itemsize,)
        view.flat = View(view.allocation, view.offset, shape, strides, view.dtype, view.writable)
    return view.flat


class GroupLaunch:
    """Launches a kernel in groups as wide as wanted, or as its registers allow."""

    def __init__(self, kernel: Any, width: int) -> None:
        self.site, self.width = compiler.resizable_site(kernel), width

    def __call__(self, groups: tuple[int], arguments: tuple[Any, ...]) -> None:
        """Launch so many groups."""
        while True:
            try:
                self.site(groups[0] * self.width, self.width, None, arguments)
            except GroupSizeError:
                if self.width == 1:
                    raise
                self.width //= 2
            else:
                return


class Run:
    """The state of a region's run. If none of its results stays on the device, it serves later runs too.

    A wait that Ctrl-C can end costs a CPU more than a short kernel does. So `waits` has the seconds that each
    wait took the last time at these sizes, or is None where that says nothing of this time.
    """

    __slots__ = ("_spares", "_stop", "device", "endless", "slots", "token", "twins", "unsettled", "waits")

    def __init__(self, device: cl.Device) -> None:
        self.device = device
        self.waits: dict[int, float] | None = None
        self._spares: dict[int, View] = {}
        self.slots: tuple[View, ...] = ()
        """The arrays of slots, from the first call of `new_slots` on."""
        self.unsettled: View | None = None
        """The status slots, while a kernel that can fail or be stopped has not been waited for."""
        self.endless = 0
        """The work-items of the kernels since the last wait that might never end: none, one, or more."""
        self.twins: dict[Allocation, Any] = {}
        """A NumPy array on each allocation that the host may read in place, and that later runs use again."""
        self.token = 0
        self._stop: tuple[Any, int] | None = None

    def let_stop(self, slots: View, place: int) -> None:
        """Prepare for kernels that look at a slot for `token`."""
        if self._stop is None:
            extend.finish(slots.allocation)  # Its memory may have served work that is still under way.
            self.token = (int.from_bytes(os.urandom(8)) >> ZERO_BITS + 2 << ZERO_BITS) | 1 << 62
            self._stop = extend.host_twin(slots), place

    def stop(self) -> None:
        """Make the kernels leave their `while` loops."""
        if self._stop is not None:
            self._stop[0][self._stop[1]] = self.token

    def end(self) -> None:
        """Let go of what a later run cannot use."""
        self._spares.clear()

    def new_slots(self, sizes: Sequence[tuple[int, DType]]) -> tuple[View, ...]:
        """Allocate the arrays of slots."""
        self.slots = tuple([self.allocate(*each) for each in sizes])
        return self.slots

    def allocate(self, count: int, dtype: DType) -> View:
        """New memory."""
        return View(Allocation(self.device, count * dtype.itemsize), 0, (count,), (dtype.itemsize,), dtype)

    def reuse(self, place: int, count: int, dtype: DType) -> View:
        """Memory for a temporary array in a loop. If it is small, it serves the next iteration too."""
        view = self._spares.get(place)
        if view is None or view.shape[0] < count:
            view = self.allocate(
                2 * count if view and count * dtype.itemsize < _SPARE_BYTES else count, dtype
            )
            if view.allocation.nbytes <= 2 * _SPARE_BYTES:
                self._spares[place] = view
        return view

    def workers(self, wanted: int, nbytes: int) -> int:
        """How many work-items or groups may each have so much scratch memory."""
        if not nbytes:
            return wanted or 1
        if self.device.type == "cpu":  # More workers than cores only even out the load.
            wanted = min(wanted, self.device.compute_units * max(_SCRATCH_PER_CORE // nbytes, 1))
        return max(min(wanted, min(_SCRATCH_BYTES, self.device.max_allocation_size) // nbytes), 1)

    def _wait(self, number: int) -> None:
        if (waits := self.waits) is not None:
            last, start = waits.get(number, math.inf), perf_counter()
            if not self.endless:
                extend.drain(self.device, last < BRIEF_SECONDS)
            else:
                spins = self.endless == 1 < self.device.compute_units and last < _SPIN_SECONDS
                extend.drain(self.device, False, _SPIN_SECONDS * spins)
            waits[number], self.endless = perf_counter() - start, 0

    def settle(self, number: int) -> None:
        """Raise the failure of any kernel so far."""
        if self.unsettled is not None:
            self._wait(number)
            event, self.unsettled = self.unsettled.allocation.last_write, None
            if event is not None:
                event.wait()

    def finish(self, number: int) -> None:
        """Like `settle`, ahead of a read that would wait even if no kernel can fail."""
        (self._wait if self.unsettled is None else self.settle)(number)

    def fetch(self, slots: View, number: int) -> Any:
        """The values of the variables in an array of slots."""
        self.finish(number)
        return extend.read(slots)

    def product(self, left: View, right: View) -> View:
        """A matrix product, in new dense memory."""
        if len(left.shape) == len(right.shape) == 2 and left.allocation.on_host and right.allocation.on_host:
            rows, columns = left.shape[0], right.shape[1]
            result = self.allocate(rows * columns, left.dtype)
            with (
                extend.host_work("matmul", (left, right), (result,)) as (one, other, out),
                np.errstate(all="ignore"),
            ):
                np.matmul(one, other, out.reshape(rows, columns))
            return result
        if len(left.shape) == len(right.shape) == 2 and left.shape[1] and self.device.type != "cpu":
            shape, size = (left.shape[0], right.shape[1]), left.dtype.itemsize
            result = self.allocate(shape[0] * shape[1], left.dtype)
            multiply_views(
                View(result.allocation, 0, shape, (shape[1] * size, size), left.dtype), left, right
            )
            return result
        return flat(matmul(CLArray(left), CLArray(right)).__cl_view__())


class HostRun(Run):
    """For NumPy's arrays, on a device that shares the host's memory.

    Its first small allocations serve the same ones of the next run, and the host reads them in place.
    """

    __slots__ = ("_kept", "_next", "_room")

    def __init__(self, device: cl.Device) -> None:
        super().__init__(device)
        self._kept: list[View] = []
        self._next, self._room = 0, _KEPT_BYTES

    def _twinned(self, count: int, dtype: DType) -> View:
        view = Run.allocate(self, count, dtype)
        self.twins[view.allocation] = extend.host_twin(view)
        return view

    def new_slots(self, sizes: Sequence[tuple[int, DType]]) -> tuple[View, ...]:
        self.slots = tuple([self._twinned(*each) for each in sizes])
        return self.slots

    def allocate(self, count: int, dtype: DType) -> View:
        kept, place, nbytes = self._kept, self._next, count * dtype.itemsize
        if not 0 < nbytes <= COPIED_BYTES:
            return Run.allocate(self, count, dtype)
        if place == len(kept) or kept[place].shape[0] != count or kept[place].dtype != dtype:
            for view in kept[place:]:
                self._room += max(self.twins.pop(view.allocation).nbytes, _LEAST_CHARGE)
            del kept[place:]
            if max(nbytes, _LEAST_CHARGE) > self._room:
                return Run.allocate(self, count, dtype)
            kept.append(self._twinned(count, dtype))
            self._room -= max(nbytes, _LEAST_CHARGE)
        self._next = place + 1
        return kept[place]

    def end(self) -> None:
        self._spares.clear()
        self._next = 0

    def _wait(self, number: int) -> None:
        if self.waits is None:
            extend.drain(self.device)
        else:
            Run._wait(self, number)

    def fetch(self, slots: View, number: int) -> Any:
        self.finish(number)
        return self.twins[slots.allocation]


def fail(failure: Callable[..., object], values: Sequence[Any], origin: Origin) -> NoReturn:
    """Raise the exception of a failed check, with the lines that led there."""
    try:
        failure(*values)
    except Exception as error:
        lines: list[str] = []
        place: Origin | None = origin
        while place is not None:
            lines[:0] = [
                f'  File "{place.file}", line {place.line}, in {place.function}',
                f"    {place.text.strip()}",
            ]
            place = place.caller
        error.add_note("\n".join(["It was raised in compiled code:", *lines]))
        raise error.with_traceback(None) from error.__cause__
    raise AssertionError("a check failed on the device, and holds on the host")
