"""Each problem's random data and right result. Every tool has a function of the name `kernel` for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

f32 = np.float32
TILE, TILE_ROWS = 32, 8
BINS = 256
SOFTENING = 1e-3
_CHECKED_PARTICLES = 64


@dataclass
class Problem:
    """A launch. The last array among the arguments gets the result. Sizes are in NumPy's order."""

    kernel: str
    arguments: tuple[Any, ...]
    global_size: tuple[int, ...]
    is_right: Callable[[np.ndarray], bool]
    local_size: tuple[int, ...] | None = None

    @property
    def output(self) -> int:
        """The place of the result among the arguments."""
        return max(place for place, value in enumerate(self.arguments) if isinstance(value, np.ndarray))


def _random(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).random(shape, f32)


def _near(expected: np.ndarray, rtol: float, rows: Any = slice(None)) -> Callable[[np.ndarray], bool]:
    return lambda found: bool(np.abs(found[rows] - expected).max() <= rtol * np.abs(expected).max())


def saxpy(n: int, kernel: str = "saxpy") -> Problem:
    """y = a*x + y."""
    x, y = _random(n), _random(n, seed=1)
    return Problem(kernel, (f32(2.5), x, y), (n,), _near(f32(2.5) * x + y, 1e-6))


def wave(n: int) -> Problem:
    """exp(-x*x)*sin(x)+sqrt(x)."""
    x = 4 * _random(n)
    return Problem("wave", (x, np.zeros_like(x)), (n,), _near(np.exp(-x * x) * np.sin(x) + np.sqrt(x), 1e-4))


def _forces(
    positions: np.ndarray, weight: Callable[[np.ndarray], np.ndarray]
) -> Callable[[np.ndarray], bool]:
    rows = np.linspace(0, len(positions) - 1, _CHECKED_PARTICLES).astype(int)
    gaps = (positions - positions[row].astype(float) for row in rows)
    return _near(np.array([weight((gap**2).sum(axis=1)) @ gap for gap in gaps]), 2e-3, rows)


def all_pairs(n: int) -> Problem:
    """Softened gravity among points."""
    positions = _random(n, 3)
    is_right = _forces(positions, lambda square: (square + SOFTENING) ** -1.5)
    return Problem("all_pairs", (positions, np.zeros_like(positions)), (n,), is_right)


def mandelbrot(n: int, limit: int = 256) -> Problem:
    """Escape counts. FMA moves some of those on the set's edge, so 98% of a sample of rows must agree."""
    step, rows = f32(3 / n), slice(None, None, max(n // 32, 1))
    real = f32(-2) + np.arange(n, dtype=f32) * step
    imaginary = (f32(-1.5) + np.arange(n, dtype=f32) * step)[rows, None]
    x = y = np.zeros((len(imaginary), n), f32)
    counts, inside = np.zeros(x.shape, np.int32), np.ones(x.shape, bool)
    with np.errstate(all="ignore"):
        for _ in range(limit):
            inside &= x * x + y * y <= 4
            counts += inside
            x, y = x * x - y * y + real, 2 * x * y + imaginary
    arguments = step, limit, np.zeros((n, n), np.int32)
    return Problem("mandelbrot", arguments, (n, n), lambda found: bool((found[rows] == counts).mean() > 0.98))


def stencil(n: int) -> Problem:
    """The five-point Laplacian of the interior."""
    u, expected = _random(n, n), np.zeros((n, n), f32)
    expected[1:-1, 1:-1] = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
    return Problem("stencil", (u, np.zeros_like(u)), (n, n), _near(expected, 1e-6))


def transpose(n: int) -> Problem:
    """A transposed copy, by tiles."""
    a = _random(n, n)
    size = n * TILE_ROWS // TILE, n
    return Problem("transpose", (a, np.zeros_like(a)), size, partial(np.array_equal, a.T), (TILE_ROWS, TILE))


def histogram(n: int, on_gpu: bool) -> Problem:
    """Counts of values in [0, 1): in local memory on a GPU, in a private array for each chunk on a CPU."""
    x = _random(n)
    is_right = partial(np.array_equal, np.bincount((x * BINS).astype(int), minlength=BINS))
    arguments = x, np.zeros(BINS, np.int32)
    if on_gpu:
        return Problem("histogram_shared", arguments, (min(n, 1024 * BINS),), is_right, (BINS,))
    return Problem("histogram", arguments, (64,), is_right, (1,))


def sparse(n: int) -> Problem:
    """A CSR matrix times a vector, with 4 to 28 entries in a row, near the diagonal."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(4, 29, n)
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    columns = ((np.repeat(np.arange(n), lengths) + rng.integers(-1000, 1000, starts[-1])) % n).astype(
        np.int32
    )
    values, x = _random(len(columns)), _random(n, seed=1)
    is_right = _near(np.add.reduceat(values * x[columns], starts[:-1]), 1e-5)
    return Problem("sparse", (starts, columns, values, x, np.zeros_like(x)), (n,), is_right)


def cell_lists(side: int) -> Problem:
    """Soft repulsion within a distance of 1, among particles sorted by their unit cell, eight to a cell."""
    positions = _random(8 * side**3, 3) * f32(side * 0.9999)
    cells = np.ravel_multi_index(tuple(positions.astype(int).T), (side,) * 3)
    positions = positions[np.argsort(cells)]
    starts = np.concatenate([[0], np.cumsum(np.bincount(cells, minlength=side**3))]).astype(np.int32)
    is_right = _forces(
        positions, lambda square: -np.maximum(1 - np.sqrt(square), 0) / np.sqrt(square + 1e-30)
    )
    return Problem(
        "cell_lists", (positions, starts, side, np.zeros_like(positions)), (len(positions),), is_right
    )


def listed(on_gpu: bool, quick: bool) -> Iterator[tuple[str, bool, Callable[[], Problem]]]:
    """Each problem's name, whether arithmetic rather than memory bounds it, and how to make it."""

    def size(small: int, cpu: int, gpu: int) -> int:
        return small if quick else gpu if on_gpu else cpu

    for power in (size(10, 20, 20), size(12, 24, 24), *[27] * (on_gpu and not quick)):
        yield f"saxpy 2^{power}", False, partial(saxpy, 2**power)
    n = size(1021, 2**24 - 3, 2**26 - 5)
    yield f"saxpy {n} (a prime)", False, partial(saxpy, n, "saxpy_masked")
    power = size(12, 24, 26)
    yield f"exp(-x*x)*sin(x)+sqrt(x) 2^{power}", True, partial(wave, 2**power)
    n = size(256, 8192, 2**17)
    yield f"all-pairs forces {n}", True, partial(all_pairs, n)
    n = size(64, 1024, 8192)
    yield f"Mandelbrot {n}x{n}", True, partial(mandelbrot, n)
    n = size(64, 4096, 8192)
    yield f"five-point stencil {n}x{n}", False, partial(stencil, n)
    yield f"tiled transpose {n}x{n}", False, partial(transpose, n)
    power = size(12, 24, 26)
    yield f"histogram 2^{power}", False, partial(histogram, 2**power, on_gpu)
    power = size(11, 19, 22)
    yield f"CSR sparse product 2^{power} rows", False, partial(sparse, 2**power)
    n = size(4, 24, 64)
    yield f"cell-list forces {8 * n**3}", False, partial(cell_lists, n)
