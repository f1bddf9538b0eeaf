"""cl-array's part of `python -m cl_core --check`: calls that reach each of its kernels.

Each takes a namespace, has just enough elements for several work-groups, and is checked against NumPy.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import cl_array as xp
from cl_array._base import tuning
from cl_array._base.language import HAS_COMPILER


def integers(ns: Any, *shape: int, below: int = 100, dtype: Any = np.int32) -> Any:
    return ns.asarray(np.random.default_rng(shape).integers(below, size=shape, dtype=dtype))


def floats(ns: Any, *shape: int) -> Any:
    return ns.asarray(np.random.default_rng(shape).random(shape, np.float32))


def matrices(ns: Any, count: int, size: int) -> Any:
    """Symmetric and positive definite."""
    a = floats(np, count, size, size)
    return ns.asarray(a + a.mT + size * np.eye(size, dtype=np.float32))


def overwritten(ns: Any) -> Any:
    a, square = integers(ns, 3000), integers(ns, 40, 40)
    a[1:] += a[:-1]
    square -= square.T
    return a, square


def assigned(ns: Any) -> Any:
    a, table, places = integers(ns, 900), integers(ns, 20_000), integers(ns, 700, below=300)
    a[places] = table[places] = ns.arange(700, dtype=np.int32)
    a[a > 50] = -1
    a[a == 7] = a[a == 7] * 2
    return a, table


def updated(ns: Any) -> Any:
    sums, products, places = floats(ns, 50), floats(ns, 50), integers(ns, 600, below=50)
    ns.add.at(sums, places, floats(ns, 600))
    ns.multiply.at(products, places, floats(ns, 600) + 0.5)
    return sums, products


def drawn(ns: Any) -> Any:
    rng = ns.random.default_rng(1)
    uniform, normal, whole = (
        rng.random(601, np.float32),
        rng.standard_normal(601, np.float32),
        rng.integers(9, size=601),
    )
    return ns.all(uniform < 1), ns.all(abs(normal) < 7), whole.max(), ns.sort(rng.permutation(100))


def relaxed(u: Any, steps: int) -> Any:
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u, np.abs(u).max(axis=0)


def recurrence(a: Any) -> Any:
    for i in range(1, a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] = (a[i - 1, j] * 3 + a[i, j]) % 101
    return a


def compiled(ns: Any, function: Callable[..., Any]) -> Any:
    return xp.jit(strict=True)(function) if ns is xp else function


TOUR: dict[str, Callable[[Any], Any]] = {
    "element-wise": lambda ns: (ns.exp(-floats(ns, 1001)) + 1, integers(ns, 33, 20).T * integers(ns, 33)),
    "overlapping assignment": overwritten,
    "transposed copy": lambda ns: ns.ascontiguousarray(floats(ns, 70, 45).T),
    "joining": lambda ns: ns.roll(ns.concatenate([integers(ns, 300), integers(ns, 401)]), 5),
    "full reduction": lambda ns: (
        floats(ns, 20_001).sum(),
        floats(ns, 5001).argmax(),
        floats(ns, 3001).var(),
    ),
    "reduction of rows": lambda ns: (integers(ns, 3, 1500).max(1), integers(ns, 300, 5).sum(1)),
    "reduction of columns": lambda ns: (floats(ns, 1500, 3).sum(0), integers(ns, 70, 100).min(0)),
    "long scan": lambda ns: ns.cumsum(integers(ns, 5001), dtype=np.int32),
    "scans along axes": lambda ns: [ns.cumsum(floats(ns, 70, 90), axis) for axis in (0, 1)],
    "radix sort": lambda ns: ns.argsort(integers(ns, 4500, below=200, dtype=np.uint8), stable=True),
    "sort of floats": lambda ns: ns.sort(floats(ns, 2, 300) - 0.5),
    "sort of short rows": lambda ns: ns.sort(integers(ns, 9, 40)),
    "sets": lambda ns: (*ns.unique_counts(integers(ns, 200)), ns.isin(integers(ns, 300), integers(ns, 40))),
    "searching": lambda ns: ns.searchsorted(ns.arange(0, 100, 3), integers(ns, 600)),
    "mask": lambda ns: (floats(ns, 4500)[floats(ns, 4500) < 0.3], *ns.nonzero(integers(ns, 30, 30, below=2))),
    "gather": lambda ns: (
        floats(ns, 100, 3)[integers(ns, 300)],
        ns.repeat(floats(ns, 99), integers(ns, 99, below=4)),
    ),
    "scatter": assigned,
    "ufunc.at": updated,
    "histogram": lambda ns: ns.histogram(floats(ns, 9000), 16, (0, 1))[0],
    "many bins": lambda ns: ns.bincount(integers(ns, 900, below=5000)),
    "tiled product": lambda ns: floats(ns, 70, 20) @ floats(ns, 20, 35),
    "large tiles": lambda ns: floats(ns, 130, 17) @ floats(ns, 17, 129),
    "thin and small products": lambda ns: (
        floats(ns, 3, 600) @ floats(ns, 600),
        floats(ns, 40, 3, 3) @ floats(ns, 3, 3),
    ),
    "convolution": lambda ns: ns.convolve(floats(ns, 600), floats(ns, 9)),
    "random numbers": drawn,
    "Fourier transform": lambda ns: [ns.fft.fft(floats(ns, 2, size)) for size in (256, 60, 37)],
    "long Fourier transform": lambda ns: ns.fft.irfft(ns.fft.rfft(floats(ns, 8192))),
    "small systems": lambda ns: [
        f(matrices(ns, 70, 3)) for f in (ns.linalg.inv, ns.linalg.det, ns.linalg.cholesky)
    ],
    "large system": lambda ns: ns.linalg.solve(
        floats(ns, 70, 70) + matrices(ns, 1, 70)[0, ::-1], floats(ns, 70, 2)
    ),
    "large Cholesky factor": lambda ns: ns.linalg.cholesky(matrices(ns, 1, 70)),
}
_WHOLE_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "jit of array statements": lambda ns: compiled(ns, relaxed)(floats(ns, 300, 200), 5),
    "jit of loops": lambda ns: compiled(ns, recurrence)(integers(ns, 40, 2000)),
}


def check(name: str) -> None:
    """Run one of the calls on the current device, and compare it with NumPy."""
    call = (TOUR | _WHOLE_FUNCTIONS)[name]
    found, expected = (r if isinstance(r := call(ns), tuple | list) else [r] for ns in (xp, np))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.get(), theirs, rtol=1e-4, atol=1e-4, err_msg=name)


def checks() -> dict[str, Callable[[], None]]:
    """The checks by name. From here on, this process leaves no small operation to NumPy."""
    tuning.DIRECT_UP_TO = 0
    return {name: functools.partial(check, name) for name in TOUR | _WHOLE_FUNCTIONS if HAS_COMPILER}
