"""Fourier transforms and linear algebra, against NumPy on a CPU and CuPy on a GPU."""

from __future__ import annotations

import argparse
import itertools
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
    return (a + a.mT.conj()) / (4 * shape[-1] ** 0.5) + 2 * np.eye(shape[-1], dtype=dtype)


def on_host(result: Any) -> Any:
    """Any library's array as NumPy's."""
    return result if isinstance(result, np.ndarray | np.generic) else result.get()


def case(
    name: str, job: Job, arrays: list[np.ndarray], gpu_target: float | None, rebuild: Job | None = None
) -> Case:
    """`job(namespace, *arrays)` for each library. Each makes a new result at each call, and waits for it.

    With `rebuild`, the result is a tuple of factors, from which it must give the first array.
    """
    wide = (each.astype(np.promote_types(each.dtype, "f8")) for each in arrays)
    expected = arrays[0] if rebuild else job(np, *wide)
    ours = [xp.asarray(each) for each in arrays]

    def run() -> Any:
        result = job(xp, *ours)
        xp.synchronize()
        return result

    def is_right(result: Any) -> bool:
        values = rebuild(*map(on_host, result)) if rebuild else on_host(result)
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


REBUILD: dict[str, Job] = {
    "eigh": lambda values, vectors: vectors * values[..., None, :] @ vectors.mT,
    "svd": lambda u, values, vh: u * values[..., None, :] @ vh,
    "qr": np.matmul,
}


def factorisation(function: str, shape: tuple[int, ...], dtype: str, name: str, target: float | None) -> Case:
    """One function of `linalg`, on matrices that suit it."""
    a = noise(shape, dtype) if function in ("svd", "qr", "lstsq") else positive(shape, dtype)
    arrays = [a, noise((*shape[:-1], 1), dtype)] if function in ("solve", "lstsq") else [a]

    def job(m: Any, *operands: Any) -> Any:
        result = getattr(m.linalg, function)(*operands)
        return result[0] if function == "lstsq" else result[1] if function == "slogdet" else result

    return case(name, job, arrays, target, REBUILD.get(function))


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
            yield factorisation(function, shape, dtype, name, target)

    for power in (8,) if options.quick else (4, 6, 8, 10, 12, 13, 14, 16, 20):
        yield from transform("fft", (total >> power, 1 << power), "c8", 2)
    yield from transform("fft2", (side, side), "c8", 2)
    yield from algebra("solve", (count, 8, 8), "f4", 1)
    yield from algebra("solve", (large, large), "f4", 1.5)
    if options.quick:
        return
    yield from transform("fft", (total >> 11, 1024), "c16", 2)
    yield from transform("rfft", (total >> 10, 1024), "f4", 2)
    yield from transform("fft2", (side, side), "c16", 2)
    yield from transform("rfft2", (side, side), "f4", 2)
    for length in (1000, 1009):
        yield from transform("fft", (total >> 10, length), "c8", None)
    yield from algebra("solve", (count, 8, 8), "f8", 1)
    for function in ("inv", "det", "cholesky"):
        yield from algebra(function, (count, 4, 4), "f4", None)
    yield from algebra("cholesky", (large, large), "f4", 1.5)
    for function in ("solve", "cholesky", "inv", "slogdet"):
        yield from algebra(function, (large, large), "f8", 1.5)
        for dtype in ("f4", "f8"):
            yield from algebra(function, (count // 10, 32, 32), dtype, 1.5)
    yield from algebra("solve", (large, large), "c16", 1.5)
    for function, n, dtype in itertools.product(("solve", "cholesky", "inv"), (64, 512), ("f8", "c16")):
        yield from algebra(function, (n, n), dtype, 1.5)
    for dtype in ("f4", "f8"):
        yield from algebra("eigh", (50_000, 3, 3), dtype, 0.5)
        yield from algebra("svd", (20_000, 3, 3), dtype, 0.5)
        yield from algebra("qr", (large, large), dtype, 3)
    for function in ("eigh", "svd"):
        yield from algebra(function, (2000, 32, 32), "f8", None)
    for function, shape in itertools.product(("qr", "lstsq"), [(100_000, 32), (10_000, 256)]):
        yield from algebra(function, shape, "f8", None)
    if options.wanted("norm"):
        yield case(f"norm of {total} float32", lambda m, x: m.linalg.norm(x), [noise((total,), "f4")], None)


if __name__ == "__main__":
    main(cases, __doc__)
