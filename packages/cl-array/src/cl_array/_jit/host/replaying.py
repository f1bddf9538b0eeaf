"""Replay a short run on a CPU, when a region is called again with the same sizes and numbers.

Finding buffers, testing variants and ordering commands take several times as long as a short kernel. A replay
only binds the new arrays and enqueues. The host program then runs without its launches, to give the results.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from cl_array._base.language import compiler
from cl_array._jit.back import runtime
from cl_array._jit.back.program import Program
from cl_array._jit.ir.kinds import DType
from cl_core import extend
from cl_core.extend import View

_LONGEST_SECONDS = 0.002
"""A longer run gains too little."""
_MOST_BYTES, _MOST_BYTES_IN_ALL, _MOST_COPIED = 1 << 20, 1 << 24, 1 << 18
_LEAST_BYTES = 1 << 15
"""What a recording counts as, for its log and its kernel objects."""
_MOST_REPLAYS, _MOST_COUNTED = 4, 32

_held: dict[int, int] = {}
"""The bytes of each replay, by its id. Unlike a weak dictionary, it can be summed while other threads add."""


def _zeros(numbers: Sequence[Any]) -> list[tuple[int, str]]:
    """The numbers that may have a zero whose sign equality overlooks."""
    return [
        (place, repr(each))
        for place, each in enumerate(numbers)
        if isinstance(each, complex | np.complexfloating)
        or (not each and isinstance(each, float | np.floating))
    ]


class Replay(runtime.HostRun):
    """A run that keeps its memory and its launches, and can then be repeated."""

    __slots__ = ("__weakref__", "_is_sealed", "_zeros", "is_spent", "program", "recording")

    def __init__(self, program: Program, numbers: Sequence[Any], arrays: Sequence[Any]) -> None:
        super().__init__(program.device)
        self.program = program
        """The one that is recorded. The plan for the same numbers may later have another."""
        self.recording, self._zeros = extend.Recording(program.device, arrays), _zeros(numbers)
        self._is_sealed = self.is_spent = False
        self._room = _MOST_BYTES

    def allocate(self, count: int, dtype: DType) -> View:
        if not self._is_sealed:
            self._room -= count * dtype.itemsize
            if self._room < 0:
                return runtime.Run.allocate(self, count, dtype)
            self._kept.append(self._twinned(count, dtype))
        self._next += 1
        return self._kept[self._next - 1]

    def _wait(self, number: int) -> None:
        self.recording.pause(self.endless)
        super()._wait(number)

    def settle(self, number: int) -> None:
        if not self._is_sealed:
            super().settle(number)

    def fetch(self, slots: View, number: int) -> Any:
        return self.twins[slots.allocation] if self._is_sealed else super().fetch(slots, number)

    def seal(self, results: Sequence[Any]) -> bool:
        """End the first run, and say whether it is worth repeating."""
        copied = {each.allocation for each in results if type(each) is View} & self.twins.keys()
        is_small = self._room >= 0 and sum(each.nbytes for each in copied) <= _MOST_COPIED
        self._is_sealed = True
        _held[id(self)] = _MOST_BYTES - self._room + _LEAST_BYTES
        weakref.finalize(self, _held.pop, id(self)).atexit = False
        return is_small and self.recording.seal(self.twins.keys())

    def again(self, numbers: Sequence[Any], arrays: Sequence[Any]) -> Sequence[Any] | None:
        """What the program gives for other arrays, or None if they need an ordinary run."""
        for place, text in self._zeros:
            if repr(numbers[place]) != text:
                return None
        start = perf_counter()
        if compiler.simulates(True) or not self.recording.replay(arrays, self.stop):
            return None
        self.is_spent = perf_counter() - start > runtime.BRIEF_SECONDS  # Its wait may be deaf to Ctrl-C.
        self.end()
        assert self.program.rehearsal is not None
        return self.program.rehearsal(self, *numbers, *self.recording.views)


class Replays:
    """The replays of a region, by its numbers. A thread takes one out while it uses it."""

    def __init__(self) -> None:
        self.ready: dict[tuple[Any, ...], Replay] = {}
        self._runs: dict[tuple[Any, ...], float] = {}
        self._recorded = 0

    def record(
        self, program: Program, waits: dict[int, float], numbers: tuple[Any, ...], arrays: Sequence[Any]
    ) -> Replay | None:
        """Count an ordinary run, and give what records it if that is due.

        Each recording makes the next wait longer, so numbers that keep changing waste little.
        """
        if len(self._runs) >= _MOST_COUNTED:
            self._runs.clear()
        runs = self._runs[numbers] = self._runs.get(numbers, 0) + 1
        if runs <= 1 << self._recorded // _MOST_REPLAYS or not 0 < sum(waits.values()) < _LONGEST_SECONDS:
            return None
        if not extend.Recording.suits(program.device, arrays) or compiler.simulates(True):
            return None
        if sum(_held.values()) > _MOST_BYTES_IN_ALL - _MOST_BYTES:
            return None
        self._recorded += 1
        self._runs[numbers] = 0
        if len(self.ready) >= _MOST_REPLAYS:
            self.ready.clear()
        return Replay(program, numbers, arrays)

    def give_up(self, numbers: tuple[Any, ...]) -> None:
        """Record no more runs with some numbers."""
        self._runs[numbers] = -float("inf")
