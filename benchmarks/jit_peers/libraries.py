"""How each peer prepares a program, holds its arguments, waits for it and counts its memory."""

from __future__ import annotations

import argparse
import ctypes
import importlib
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from whole_programs import Outcome, Program

from .rebinding import rebind


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


class NumPy:
    """The reference, and what other peers do unless they say otherwise.

    A peer that is `eager` runs statement by statement, so it can be hopeless, and can be interrupted.
    `port` is the programs' function of that name, if they have one.
    """

    compiles = False
    eager = False

    def __init__(self, options: argparse.Namespace, port: Callable[[str, str], Any]) -> None:
        self.options, self.port = options, port
        self.start()

    def start(self) -> None:
        """Import the library and start its threads or device, so that no first call pays for that."""

    def prepare(self, program: Program) -> Callable[..., Any]:
        return program.function

    def upload(self, array: np.ndarray) -> Any:
        return array.copy("K")

    def wait(self, *values: Any) -> None:
        """Return when the values have been computed."""

    def outcome(self, result: Any, arguments: Sequence[Any]) -> Outcome:
        return Outcome(result, arguments)

    def peak_bytes(self, call: Callable[[], Any]) -> int | None:
        """How far a call raises the memory that the peer holds: here, the process's resident memory."""
        if sys.platform != "linux":
            call()
            return None
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before = _resident("VmRSS")
        call()
        return max(0, _resident("VmHWM") - before)


class Eager(NumPy):
    compiles = eager = True

    def start(self) -> None:
        import cl_array
        import cl_core

        self.xp, self.device = cl_array, cl_core.set_device(self.options.device)
        cl_array.arange(3).get()

    def prepare(self, program: Program) -> Callable[..., Any]:
        return rebind(program.function, self.xp)

    def upload(self, array: np.ndarray) -> Any:
        return self.xp.array(array)

    def wait(self, *values: Any) -> None:
        self.xp.evaluate(*(each for each in _leaves(values) if isinstance(each, self.xp.CLArray)))
        self.xp.synchronize()

    def peak_bytes(self, call: Callable[[], Any]) -> int | None:
        self.device.trim_pool()
        if not self.options.on_gpu:
            return super().peak_bytes(call)
        before = self.device.pool_statistics().used_bytes
        call()
        after = self.device.pool_statistics()
        return after.used_bytes + after.held_bytes - before


class Jit(Eager):
    """On a CPU it takes NumPy's arrays, and on a GPU it takes ours."""

    eager = False

    def start(self) -> None:
        os.environ["CL_CORE_CACHE_SIZE"] = "0"
        os.environ["POCL_KERNEL_CACHE"] = "0"
        os.environ["CUDA_CACHE_DISABLE"] = "1"
        super().start()

    def prepare(self, program: Program) -> Callable[..., Any]:
        return (self.xp.jit(strict=True) if self.options.strict else self.xp.jit)(program.function)

    def upload(self, array: np.ndarray) -> Any:
        return super().upload(array) if self.options.on_gpu else array.copy("K")

    def wait(self, *values: Any) -> None:
        if self.options.on_gpu:
            super().wait(*values)


class Numba(NumPy):
    compiles = True
    parallel = False

    def start(self) -> None:
        import numba

        warnings.simplefilter("ignore", numba.NumbaWarning)
        numba.njit(parallel=self.parallel)(lambda x: x + 1)(np.ones(3))

    def prepare(self, program: Program) -> Callable[..., Any]:
        from .numba_compiling import compile_with_numba

        return compile_with_numba(self.port("numba", program.name) or program.function, self.parallel)


class ParallelNumba(Numba):
    parallel = True


class CuPy(NumPy):
    compiles = eager = True

    def start(self) -> None:
        self.cupy = importlib.import_module("cupy")
        self.cupy.arange(3).get()

    def prepare(self, program: Program) -> Callable[..., Any]:
        return rebind(program.function, self.cupy)

    def upload(self, array: np.ndarray) -> Any:
        return self.cupy.array(array)

    def wait(self, *values: Any) -> None:
        self.cupy.cuda.get_current_stream().synchronize()

    def peak_bytes(self, call: Callable[[], Any]) -> int | None:
        pool = self.cupy.get_default_memory_pool()
        pool.free_all_blocks()
        before = pool.total_bytes()
        call()
        return pool.total_bytes() - before


class Jax(NumPy):
    """Integers are static. A port with `updates` returns its result, then those arguments."""

    compiles = True

    def start(self) -> None:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        os.environ["JAX_PLATFORMS"] = "cuda" if self.options.on_gpu else "cpu"
        self.jax = importlib.import_module("jax")
        self.jax.config.update("jax_enable_x64", True)
        self.jax.numpy.arange(3).block_until_ready()

    def prepare(self, program: Program) -> Callable[..., Any]:
        function = self.port("jax", program.name) or rebind(program.function, self.jax.numpy)
        self.updates = getattr(function, "updates", ())
        static = [place for place, each in enumerate(program.make("tiny")) if isinstance(each, int)]
        return self.jax.jit(function, static_argnums=static, donate_argnums=self.updates)

    def upload(self, array: np.ndarray) -> Any:
        return self.jax.numpy.array(array)

    def wait(self, *values: Any) -> None:
        self.jax.block_until_ready(values[0])

    def outcome(self, result: Any, arguments: Sequence[Any]) -> Outcome:
        if not self.updates:
            return Outcome(result, arguments)
        updated = dict(enumerate(arguments)) | dict(zip(self.updates, result[1:], strict=True))
        return Outcome(result[0], list(updated.values()))

    def peak_bytes(self, call: Callable[[], Any]) -> int | None:
        return None if self.options.on_gpu else super().peak_bytes(call)


LIBRARIES = {
    "numpy": NumPy,
    "jit": Jit,
    "eager": Eager,
    "numba": Numba,
    "numba-parallel": ParallelNumba,
    "cupy": CuPy,
    "jax": Jax,
}
