"""`Recording`: short launches that run again on other NumPy arrays, at little more than the driver's cost.

Each launch gets a kernel object of its own, whose arguments stay set. A replay needs no ordering and leaves
no record, since it begins on an idle queue, uses memory that nothing else does, and ends before it returns.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyopencl
from numpy.typing import NDArray

from .._base import fork
from .._devices.device import Device, quirks
from .._devices.pool import Block, bytes_at
from .._memory.host import address_of
from .._memory.view import View
from .._runtime import profile, reports, waiting
from .._runtime.allocation import Allocation, wrap_block
from .._runtime.queue import current
from .._runtime.reports import Log, LogLayout

_SHARED = pyopencl.mem_flags.READ_WRITE | pyopencl.mem_flags.USE_HOST_PTR
_MOST_LAUNCHES, _MOST_KERNELS, _MOST_BUFFERS = 256, 64, 32
_SPIN_SECONDS = 0.005
_enqueue = pyopencl.enqueue_nd_range_kernel


class _Binding:
    """Stands for a stream while arguments are set, so that failures go to a log of the recording's own."""

    def __init__(self, device: Device, raw: pyopencl.CommandQueue) -> None:
        self.device, self.raw, self.work, self.streak = device, raw, 0.0, 0
        itself: Any = self
        self.log = Log(itself, LogLayout.MESSAGE_START)


class Recording:
    """The launches on some contiguous NumPy `arrays`, and on memory that the caller keeps for it alone.

    Launch on `views` inside `with recording.capturing():`, and wait for them there. Kernels must not print.
    """

    @staticmethod
    def suits(device: Device, arrays: Sequence[NDArray[Any]]) -> bool:
        """Whether the arrays begin at whole elements, and the device is known to use any address in place."""
        is_known = device._state.shares_memory and quirks(device).driver in ("intel-cpu", "pocl")
        return is_known and all(each.size and not address_of(each) % each.itemsize for each in arrays)

    def __init__(self, device: Device, arrays: Sequence[NDArray[Any]]) -> None:
        self._device, self._stream = device, current(device)._stream
        self._binding = _Binding(device, self._stream.raw)
        self._addresses = list(map(address_of, arrays))
        self._buffers: dict[tuple[int, int], pyopencl.Buffer] = {}
        """By address and size. They own no memory, and serve the arrays that later lie in the same place."""
        self._bound_buffers = list(map(self._buffer, arrays))
        self.views: list[View] = []
        for each, buffer in zip(arrays, self._bound_buffers, strict=True):
            allocation = wrap_block(device, Block(buffer, each.nbytes, None, each))
            self.views.append(View(allocation, 0, each.shape, each.strides, each.dtype, each.flags.writeable))
        self._captured: list[tuple[Any, ...]] = []
        self._pauses: dict[int, int] = {}
        self._stages: list[tuple[list[tuple[Any, ...]], int]] = []
        self._slots: list[list[tuple[Any, int]]] = [[] for _ in arrays]
        """For each array, the kernels that take it, and where."""
        self._failures: Any = (0, 0)

    def _buffer(self, array: NDArray[Any]) -> pyopencl.Buffer:
        if (key := (address_of(array), array.nbytes)) not in self._buffers:
            if len(self._buffers) >= _MOST_BUFFERS:
                self._buffers.clear()
            self._buffers[key] = pyopencl.Buffer(self._device.context, _SHARED, 0, bytes_at(*key, None))
        return self._buffers[key]

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        """Note the commands on the current queue."""
        self._stream.captured = self._captured
        try:
            yield
        finally:
            if self._stream.captured is not self._captured:  # Another recording on the queue took some.
                self._pauses.clear()
            self._stream.captured = None

    def pause(self, endless_items: int = 0) -> None:
        """Note that the host waits here, and goes no further after a failure.

        If the launches since the last pause might never end, give their work-items: one, or more.
        """
        self._pauses.setdefault(len(self._captured), endless_items)

    def seal(self, kept: Iterable[Allocation]) -> bool:
        """Let go of the arrays, and say whether the commands can be replayed.

        They cannot if one uses any memory but the arrays and the `kept` allocations, as a stray one would.
        """
        captured, inputs = self._captured, [view.allocation._storage for view in self.views]
        is_fit = 0 < len(captured) <= _MOST_LAUNCHES and len(captured) in self._pauses
        is_fit = is_fit and all(command.twin and not waits for command, _, waits in captured)
        own = {*inputs, *(each._storage for each in kept)}
        is_fit = is_fit and all(operands[0] and own.issuperset(operands[0]) for _, operands, _ in captured)
        # Equal floats can differ, in the sign of a zero.
        keys = [(id(command), operands[0], repr(operands[1:])) for command, operands, _ in captured if is_fit]
        if is_fit := is_fit and len(set(keys)) <= _MOST_KERNELS:
            distinct = dict(zip(keys, captured, strict=True))
            bound = {key: self._bound(each[0], each[1], inputs) for key, each in distinct.items()}
            ends = sorted(self._pauses)
            self._stages = [
                ([bound[key] for key in keys[start:end]], self._pauses[end])
                for start, end in zip([0, *ends], ends, strict=False)
                if start < end
            ]
        self._captured = []
        for view in self.views:
            view.allocation.free()
        return is_fit

    def _bound(self, command: Any, operands: tuple[Any, ...], inputs: list[Any]) -> tuple[Any, ...]:
        """The driver's arguments for a launch, on a new kernel object."""
        twin, slots = command.twin()
        call: tuple[Any, ...] = twin.arguments(self._binding, None, operands)
        if (log := self._binding.log).page is not None:
            log.serial += twin.reports
            self._failures = log.page.words
            if log in reports.logs:
                reports.logs.remove(log)
        for slot, storage in zip(slots, operands[0], strict=False):
            if storage in inputs:
                self._slots[inputs.index(storage)].append((call[1], slot))
        return call

    def _rebind(self, arrays: Sequence[NDArray[Any]], addresses: list[int]) -> bool:
        for place, array in enumerate(arrays):
            if (address := addresses[place]) != self._addresses[place]:
                if address % array.itemsize:
                    return False
                self._addresses[place] = 0
                buffer = self._bound_buffers[place] = self._buffer(array)
                for kernel, slot in self._slots[place]:
                    kernel.set_arg(slot, buffer)
                self._addresses[place] = address
        return True

    def replay(self, arrays: Sequence[NDArray[Any]], stop: Callable[[], object]) -> bool:
        """Run the launches on arrays of the same layouts, and wait. After a failure, drop the recording.

        It does nothing and gives False if the queue is busy or another, in a profile, or for unsuited arrays.
        If the wait is interrupted, `stop` must make the kernels end.
        """
        stream = self._stream
        if stream.last is not stream.finished or stream.raw is not self._binding.raw or stream.exposed:
            return False
        if fork.inherited or profile.active or current(self._device)._stream is not stream:
            return False
        if (addresses := list(map(address_of, arrays))) != self._addresses and not self._rebind(
            arrays, addresses
        ):
            return False
        try:
            for calls, endless_items in self._stages:
                for call in calls:
                    event = _enqueue(*call)
                if endless_items:
                    self._wait_for_endless(event, endless_items)
                else:
                    event.wait()
                if self._failures[LogLayout.FAILURE_CURSOR]:
                    break
            else:
                return True
        except BaseException as error:
            stop()
            with contextlib.suppress(pyopencl.Error):
                stream.raw.finish()
            if isinstance(error, pyopencl.Error):
                raise waiting.failure(error.code) from None
            raise
        log = self._binding.log
        log.collect(log.serial)
        raise next(iter(log.failures)).error

    def _wait_for_endless(self, event: pyopencl.Event, items: int) -> None:
        """Wait so that Ctrl-C gets through. Spinning is the faster way, if the kernels leave a core free."""
        self._stream.flush()
        is_spinning = items == 1 < self._device.compute_units
        waiting.wait(event, _SPIN_SECONDS if is_spinning else waiting.CPU_SPIN_SECONDS)
