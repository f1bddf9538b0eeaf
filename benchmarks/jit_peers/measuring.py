"""Check and time one program on one peer."""

from __future__ import annotations

import _thread
import argparse
import contextlib
import gc
import importlib
import pickle
import runpy
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import whole_programs
from whole_programs import Outcome, Program
from whole_programs.program import define

from .libraries import NumPy


def tiny_function(a, x, y):
    return a * x + y


TINY_FUNCTION = define(tiny_function, lambda rng, n: (2.0, rng.random(n), rng.random(n)), 16, 16, 16)
_TINY_BATCH = 500


@dataclass
class Measurement:
    """A peer's seconds for each warm call, or the `bound` that a call outlasted, or why it has neither."""

    program: str
    size: str
    peer: str
    seconds: list[float] = field(default_factory=list)
    bound: float | None = None
    first_call: float | None = None
    peak_bytes: int | None = None
    error: str | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.program, self.size, self.peer

    @property
    def time(self) -> float | None:
        """The median, or the bound."""
        return statistics.median(self.seconds) if self.seconds else self.bound


def _port(library: str, name: str) -> Any:
    return importlib.import_module(f"{__package__}.{library}_ports").PORTS.get(name)


def load_programs(path: Path | None) -> SimpleNamespace:
    """`PROGRAMS` and `port` of a file, or by default of whole_programs."""
    if path is None:
        return SimpleNamespace(PROGRAMS=whole_programs.PROGRAMS, port=_port)
    return SimpleNamespace(**{"port": lambda library, name: None, **runpy.run_path(str(path))})


class _CutOff(Exception):
    """A call outlasted its limit."""


@contextlib.contextmanager
def _limited(seconds: float) -> Iterator[None]:
    timer = threading.Timer(seconds, _thread.interrupt_main)
    timer.start()
    try:
        yield
    except KeyboardInterrupt:
        raise _CutOff from None
    finally:
        timer.cancel()


class Trial:
    """One program on one peer. Peers share NumPy's answers through files in `folder`."""

    def __init__(self, program: Program, library: NumPy, options: argparse.Namespace, folder: Path) -> None:
        self.program, self.library, self.options, self.folder = program, library, options, folder
        self.function: Callable[..., Any] | None = None

    def measure(self, measurement: Measurement) -> None:
        """Fill in a measurement. The tiny size must come first: it compiles."""
        inputs = self.program.make(measurement.size, self.options.dtype)
        limited = self.library.eager and measurement.size != "tiny"
        try:
            self._first_call(measurement, inputs, limited)
            while measurement.size in self.options.sizes and len(measurement.seconds) < self.options.rounds:
                calls = _TINY_BATCH if self.program is TINY_FUNCTION else 1
                measurement.seconds.append(self._call(self._upload(inputs), calls=calls)[0])
                if sum(measurement.seconds) > self.options.seconds:
                    break
        except _CutOff:
            measurement.bound = self.options.limit
            self.library.wait(())

    def _first_call(self, measurement: Measurement, inputs: Sequence[Any], limited: bool) -> None:
        if self.function is None:
            self.function = self.library.prepare(self.program)
        calls = []

        def call() -> None:
            calls.append(self._call(arguments, limited))

        arguments = self._upload(inputs)
        with_memory = measurement.size == "large"
        if with_memory and not self.library.compiles:
            measurement.peak_bytes, with_memory = self.library.peak_bytes(call), False
        else:
            try:
                call()
            except _CutOff:  # It may have been compiling, so only a second failure gives a bound.
                arguments = self._upload(inputs)
                call()
        measurement.first_call, result = calls.pop()
        self._check(measurement.size, self.library.outcome(result, arguments))
        if with_memory:
            del result
            arguments = self._upload(inputs)
            gc.collect()
            measurement.peak_bytes = self.library.peak_bytes(lambda: self._call(arguments))

    def _upload(self, inputs: Sequence[Any]) -> list[Any]:
        arguments = [self.library.upload(each) if isinstance(each, np.ndarray) else each for each in inputs]
        self.library.wait(arguments)
        return arguments

    def _call(self, arguments: Sequence[Any], limited: bool = False, calls: int = 1) -> tuple[float, Any]:
        function, wait = self.function, self.library.wait
        with _limited(self.options.limit) if limited else contextlib.nullcontext():
            start = time.perf_counter()
            for _ in range(calls):
                result = function(*arguments)
                wait(result, arguments)
            return (time.perf_counter() - start) / calls, result

    def _check(self, size: str, outcome: Outcome) -> None:
        path = self.folder / f"{size}.pickle"
        if path.exists():
            expected = pickle.loads(path.read_bytes())
        else:
            is_numpy = type(self.library) is NumPy
            expected = outcome if is_numpy else self.program.expected(size, self.options.dtype)
            if len(self.options.peers) > 1:
                path.write_bytes(pickle.dumps(expected, pickle.HIGHEST_PROTOCOL))
        self.program.check(*outcome, expected, self.options.dtype)
