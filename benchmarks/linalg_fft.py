"""Fourier transforms and linear algebra, against NumPy on a CPU and CuPy on a GPU."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness import Absent, Case, Peer, main, optional

import cl_array as xp
import cl_core as cl

Job = Callable[..., Any]


def noise(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Normal random numbers."""
    parts = np.random.default_rng(0).standard_normal((*shape, 1 + (dtype[0] == "c")), np.float32)
    return (parts.view("c8") if dtype[0] == "c" else parts)[..., 0].astype(dtype)


def positive(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Well-conditioned, positive definite matrices."""
    a = noise(shape, dtype)
    return (a + a.mT) / (4 * shape[-1] ** 0.5) + 2 * np.eye(shape[-1], dtype=dtype)


def case(name: str, job: Job, arrays: list[np.ndarray], gpu_target: float | None) -> Case:
    """`job(namespace, *arrays)` for each library. Each makes a new result at each call, and waits for it."""
    expected = job(np, *(each.astype(np.promote_types(each.dtype, "f8")) for each in arrays))
    ours = [xp.asarray(each) for each in arrays]

    def run() -> Any:
        result = job(xp, *ours)
        xp.synchronize()
        return result

    def is_right(result: Any) -> bool:
        values = result if isinstance(result, np.ndarray | np.generic) else result.get()
        return bool(np.abs(values - expected).max() <= 1e-4 * np.abs(expected).max())

    peers: dict[str, Any] = {"cl_array": run}
    if cl.device().type == "cpu":
        peers["numpy"] = lambda: job(np, *arrays)
        return Case(name, peers, is_right, rounds=7, targets={"numpy": 1.1})
    peers["cupy"] = Absent()
    if cupy := optional("cupy"):
        theirs = [cupy.asarray(each) for each in arrays]

        def run_cupy() -> Any:
            result = job(cupy, *theirs)
            cupy.cuda.Device().synchronize()
            return result

        peers["cupy"] = Peer(run_cupy)
    return Case(name, peers, is_right, rounds=7, targets={"cupy": gpu_target} if gpu_target else {})


def cases(options: argparse.Namespace) -> Iterator[Case]:
    """Every case, in order."""
    on_cpu = cl.device().type == "cpu"
    total = 2**12 if options.quick else 2**22 if on_cpu else 2**25
    side, large, count = (64, 40, 100) if options.quick else (4096, 1024 if on_cpu else 2048, 100_000)
    double = "fp64" in cl.device().features

    def transform(function: str, shape: tuple[int, ...], dtype: str, target: float | None) -> Iterator[Case]:
        name = f"{function} of {' x '.join(map(str, shape))} {np.dtype(dtype)}"
        if options.wanted(name) and min(shape) and (double or dtype in ("f4", "c8")):
            yield case(name, lambda m, x: getattr(m.fft, function)(x), [noise(shape, dtype)], target)

    def algebra(function: str, shape: tuple[int, ...], dtype: str, target: float | None) -> Iterator[Case]:
        name = f"{function} of {' x '.join(map(str, shape))} {np.dtype(dtype)}"
        if options.wanted(name) and (double or dtype == "f4"):
            arrays = [positive(shape, dtype)] + [noise((*shape[:-1], 1), dtype)] * (function == "solve")
            yield case(name, lambda m, *operands: getattr(m.linalg, function)(*operands), arrays, target)

    for power in (8,) if options.quick else (4, 6, 8, 10, 12, 13, 14, 16, 20):
        yield from transform("fft", (total >> power, 1 << power), "c8", 2)
    yield from transform("fft2", (side, side), "c8", 2)
    yield from algebra("solve", (count, 8, 8), "f4", 1)
    yield from algebra("solve", (large, large), "f4", None)
    if options.quick:
        return
    yield from transform("fft", (total >> 11, 1024), "c16", 2)
    yield from transform("rfft", (total >> 10, 1024), "f4", 2)
    yield from transform("fft2", (side, side), "c16", 2)
    yield from transform("rfft2", (side, side), "f4", 2)
    for length in (1000, 1009):
        yield from transform("fft", (total >> 10, length), "c8", None)
    yield from algebra("solve", (count, 8, 8), "f8", 1)
    yield from algebra("solve", (count // 10, 32, 32), "f4", None)
    for function in ("inv", "det", "cholesky"):
        yield from algebra(function, (count, 4, 4), "f4", None)
    yield from algebra("cholesky", (large, large), "f4", None)
    if options.wanted("norm"):
        yield case(f"norm of {total} float32", lambda m, x: m.linalg.norm(x), [noise((total,), "f4")], None)


if __name__ == "__main__":
    main(cases, __doc__)
