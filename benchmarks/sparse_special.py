"""Sparse products, conjugate gradients and special functions, against SciPy on a CPU and CuPy on a GPU."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import scipy.special
from harness import Absent, Case, Peer, main, optional

import cl_array as xp
import cl_core as cl

ITERATIONS = 100


def poisson(side: int, dtype: Any) -> scipy.sparse.csr_array:
    """The five-point Laplacian of a square grid."""
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.csr_array(scipy.sparse.kronsum(line, line), dtype=dtype)


def scattered(lengths: np.ndarray, dtype: Any) -> scipy.sparse.csr_array:
    """A square matrix with rows of these lengths, in random columns."""
    rng, count = np.random.default_rng(0), len(lengths)
    indptr = np.r_[0, np.cumsum(lengths)].astype(np.int32)
    parts = rng.random(indptr[-1]).astype(dtype), rng.integers(0, count, indptr[-1], np.int32), indptr
    matrix = scipy.sparse.csr_array(parts, shape=(count, count))
    matrix.sum_duplicates()
    return matrix


def waiting(job: Callable[[], Any], wait: Callable[[], Any]) -> Callable[[], Any]:
    """A job that has finished when it returns."""

    def run() -> Any:
        result = job()
        wait()
        return result

    return run


def case(
    name: str, jobs: dict[str, Callable[..., Any]], operands: list[Any], gpu_target: float | None
) -> Case:
    """Each library's job, on its own copies of some of SciPy's matrices and NumPy's arrays."""
    expected = jobs["scipy"](*operands)
    tolerance = np.finfo(expected.dtype).eps ** 0.4 * np.abs(expected).max()

    def is_right(result: Any) -> bool:
        return bool(
            np.abs((result if type(result) is np.ndarray else result.get()) - expected).max() <= tolerance
        )

    def moved(dense: Any, sparse: Any) -> list[Any]:
        return [(sparse if scipy.sparse.issparse(each) else dense)(each) for each in operands]

    ours = moved(xp.asarray, xp.sparse.csr_array)
    peers: dict[str, Any] = {"cl_array": waiting(lambda: jobs["cl_array"](*ours), xp.synchronize)}
    peers["scipy"], targets = lambda: jobs["scipy"](*operands), {"scipy": 1.0}
    if cl.device().type != "cpu":
        peers["cupy"] = Absent()
        targets |= {"cupy": gpu_target} if gpu_target else {}
        if (cupy := optional("cupy")) and (sparse := optional("cupyx.scipy.sparse")):
            theirs = moved(cupy.asarray, sparse.csr_matrix)
            peers["cupy"] = waiting(lambda: jobs["cupy"](*theirs), cupy.cuda.Device().synchronize)
    if "cg" in name:
        # After its turn, a library's threads spin for a while, and would take a core from the next peer.
        for peer in ("cl_array", "scipy"):
            peers[peer] = Peer(peers[peer], setup=lambda: time.sleep(0.2))
    return Case(name, peers, is_right, rounds=5, targets=targets)


def cases(options: argparse.Namespace) -> Iterator[Case]:
    """Every case, in order."""
    dtype = np.float64 if "fp64" in cl.device().features else np.float32
    side = 32 if options.quick else 1024 if cl.device().type == "cpu" else 2048
    count, rng = side * side // 4, np.random.default_rng(1)
    products = dict.fromkeys(("cl_array", "scipy", "cupy"), lambda matrix, x: matrix @ x)
    matrices: dict[str, Callable[[], Any]] = {
        "five-point stencil, 4096 rows": lambda: poisson(64, dtype),
        "five-point stencil, 65536 rows": lambda: poisson(256, dtype),
        f"five-point stencil, {side * side} rows": lambda: poisson(side, dtype),
        f"16 random columns, {count} rows": lambda: scattered(np.full(count, 16), dtype),
        f"power-law lengths, {count} rows": lambda: scattered(np.minimum(rng.zipf(1.8, count), count), dtype),
        f"4 long rows among {count} of 2": lambda: scattered(
            np.r_[[2 * count] * 4, [2] * (count - 4)], dtype
        ),
    }
    for label, make in matrices.items():
        if options.wanted(name := f"product with a vector: {label}"):
            matrix = make()
            yield case(name, products, [matrix, rng.random(matrix.shape[1]).astype(dtype)], 1.2)
    if options.wanted(name := f"product with 16 columns: five-point stencil, {count} rows"):
        yield case(name, products, [poisson(side // 2, dtype), rng.random((count, 16)).astype(dtype)], None)

    # No library reaches a tolerance of 0, so each does the same number of iterations.
    solvers = {
        "cl_array": lambda *system: xp.sparse.cg(*system, rtol=0, maxiter=ITERATIONS)[0],
        "scipy": lambda *system: scipy.sparse.linalg.cg(*system, rtol=0, maxiter=ITERATIONS)[0],
        # The name of CuPy's tolerance differs between versions. Its default is not reached either.
        "cupy": lambda *system: optional("cupyx.scipy.sparse.linalg").cg(*system, maxiter=ITERATIONS)[0],
    }
    for width in (64,) if options.quick else (64, 128, 181, 215, 256, side // 2):
        if options.wanted(name := f"{ITERATIONS} iterations of cg, {width * width} unknowns"):
            yield case(name, solvers, [poisson(width, dtype), rng.random(width * width).astype(dtype)], None)

    for function in ("erf", "j0", "k1"):
        if options.wanted(name := f"special.{function} of {side * side} numbers"):
            jobs = dict.fromkeys(("cl_array", "scipy"), getattr(scipy.special, function))
            jobs["cupy"] = getattr(optional("cupyx.scipy.special"), function, None)
            yield case(name, jobs, [rng.uniform(0.1, 20, side * side).astype(dtype)], None)


if __name__ == "__main__":
    main(cases, __doc__)
