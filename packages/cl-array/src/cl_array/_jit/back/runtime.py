"""What a region's host program calls as it runs: memory, views, scalars on the device, and failures."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NoReturn

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._array.scalars import as_result
from cl_array._base.language import compiler
from cl_array._functions.linalg.products import matmul
from cl_array._jit.ir.expressions import WIDE, Var
from cl_array._jit.ir.kinds import DType, single
from cl_array._jit.ir.statements import Origin
from cl_core import extend
from cl_core.extend import Allocation, GroupSizeError, View

STATUS = np.dtype(np.int64)
"""Every kernel that can fail writes the first slot of this dtype, so its last write waits for them all."""
_SCRATCH_BYTES = 1 << 28
_SCRATCH_PER_CORE = 1 << 16
_SPARE_BYTES = 1 << 22
_BRIEF_SECONDS = 0.01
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


def scalar(slots: View, place: int) -> CLArray:
    """A variable on the device, as the array that stands for a NumPy scalar."""
    return as_result(CLArray(select(slots, (place,), (), ())))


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
    """One run of a region.

    A wait that Ctrl-C can end costs a CPU more than a short kernel does. So `brief` has the numbers of the
    waits that were short the last time at these sizes, or is None if a kernel might never end.
    """

    __slots__ = ("_brief", "_spares", "device", "slots", "unsettled")

    def __init__(self, device: cl.Device, brief: set[int] | None, slots: tuple[View, ...] = ()) -> None:
        self.device = device
        self._brief = brief if brief is not None and extend.is_nearly_idle(device) else None
        self._spares: dict[int, View] = {}
        self.slots = slots
        """The arrays of slots: those of an earlier run that has ended, or else none until `new_slots`."""
        self.unsettled: View | None = None
        """The status slots, while a kernel that can fail has not been waited for."""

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
        if (brief := self._brief) is not None:
            start = perf_counter()
            extend.drain(self.device, number in brief)
            (brief.add if perf_counter() - start < _BRIEF_SECONDS else brief.discard)(number)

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
        return flat(matmul(CLArray(left), CLArray(right)).__cl_view__())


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
        raise error.with_traceback(None) from None
    raise AssertionError("a check failed on the device, and holds on the host")
