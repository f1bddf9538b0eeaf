"""The ensemble solver of examples/ensemble_ode on 100,000 Lorenz problems, against Numba in parallel.

Both take host arrays and give host arrays, compute in the same precision, and may contract to FMA.
"""

from __future__ import annotations

import argparse
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Absent, Case, main, optional

import cl_core as cl
from cl_ka_ext import ki

sys.path.append(str(Path(__file__).parents[1] / "examples" / "ensemble_ode" / "src"))
from ensemble_ode import RK4, DormandPrince, Problem, solve

STEPS = 1000
TOLERANCE = 1e-6


def lorenz(t: Any, u: Any, p: Any) -> Any:
    x, y, z = u
    return np.array([p["sigma"] * (y - x), x * (p["forcing"]["rho"] - z) - y, x * y - p["beta"] * z])


def numba_solvers(numba: Any, real: Any) -> dict[str, Callable[..., Any]]:
    """The same two methods on tuples of scalars, since small arrays would cost Numba an allocation each."""
    helper = numba.njit(fastmath={"contract"}, error_model="numpy")
    parallel = numba.njit(parallel=True, fastmath={"contract"}, error_model="numpy")

    @helper
    def rhs(u: Any, p: Any) -> Any:
        return p[0] * (u[1] - u[0]), u[0] * (p[1] - u[2]) - u[1], u[0] * u[1] - p[2] * u[2]

    @helper
    def times(a: Any, k: Any) -> Any:
        return real(a) * k[0], real(a) * k[1], real(a) * k[2]

    @helper
    def plus(u: Any, a: Any, k: Any) -> Any:
        return u[0] + real(a) * k[0], u[1] + real(a) * k[1], u[2] + real(a) * k[2]

    @parallel
    def rk4(u0: Any, params: Any) -> Any:
        out, h = np.empty_like(u0), real(1 / STEPS)
        for i in numba.prange(len(u0)):
            u, p = (u0[i, 0], u0[i, 1], u0[i, 2]), (params[i, 0], params[i, 1], params[i, 2])
            for _ in range(STEPS):
                k1 = rhs(u, p)
                k2 = rhs(plus(u, h / real(2), k1), p)
                k3 = rhs(plus(u, h / real(2), k2), p)
                k4 = rhs(plus(u, h, k3), p)
                u = plus(u, h / real(6), plus(plus(k1, 2, plus(k2, 1, k3)), 1, k4))
            out[i, 0], out[i, 1], out[i, 2] = u
        return out

    @numba.njit(fastmath={"contract"}, error_model="numpy")
    def adapt(u: Any, p: Any) -> Any:
        t, end, step, k1, tolerance = real(0), real(1), real(1 / 1024), rhs(u, p), real(TOLERANCE)
        while t != end:
            last = step >= end - t
            h = end - t if last else step
            k2 = rhs(plus(u, h / real(5), k1), p)
            k3 = rhs(plus(u, h, plus(times(3 / 40, k1), 9 / 40, k2)), p)
            k4 = rhs(plus(u, h, plus(plus(times(44 / 45, k1), -56 / 15, k2), 32 / 9, k3)), p)
            slope = plus(plus(times(19372 / 6561, k1), -25360 / 2187, k2), 64448 / 6561, k3)
            k5 = rhs(plus(u, h, plus(slope, -212 / 729, k4)), p)
            slope = plus(plus(times(9017 / 3168, k1), -355 / 33, k2), 46732 / 5247, k3)
            k6 = rhs(plus(u, h, plus(plus(slope, 49 / 176, k4), -5103 / 18656, k5)), p)
            slope = plus(plus(times(35 / 384, k1), 500 / 1113, k3), 125 / 192, k4)
            new = plus(u, h, plus(plus(slope, -2187 / 6784, k5), 11 / 84, k6))
            k7 = rhs(new, p)
            slope = plus(plus(times(71 / 57600, k1), -71 / 16695, k3), 71 / 1920, k4)
            error = times(h, plus(plus(plus(slope, -17253 / 339200, k5), 22 / 525, k6), -1 / 40, k7))
            x = error[0] / (tolerance + tolerance * max(abs(u[0]), abs(new[0])))
            y = error[1] / (tolerance + tolerance * max(abs(u[1]), abs(new[1])))
            z = error[2] / (tolerance + tolerance * max(abs(u[2]), abs(new[2])))
            square = (x * x + y * y + z * z) / real(3)
            factor = real(0.9) * max(square, real(1e-10)) ** real(-0.1) if square < 1e6 else real(0.2)
            if square <= 1:
                t, u, k1 = end if last else t + h, new, k7
            step = h * factor
        return u

    @parallel
    def dormand_prince(u0: Any, params: Any) -> Any:
        out = np.empty_like(u0)
        for i in numba.prange(len(u0)):
            u, p = (u0[i, 0], u0[i, 1], u0[i, 2]), (params[i, 0], params[i, 1], params[i, 2])
            out[i, 0], out[i, 1], out[i, 2] = adapt(u, p)
        return out

    return {"RK4": rk4, "DormandPrince": dormand_prince}


def reference(u0: Any, params: Any) -> Any:
    """The states at time 1, from NumPy in float64."""
    u, (sigma, rho, beta), h = u0.T.astype(float), params.T.astype(float), 1 / 2000
    p = {"sigma": sigma, "forcing": {"rho": rho}, "beta": beta}
    for _ in range(2000):
        k1 = lorenz(0, u, p)
        k2 = lorenz(0, u + h / 2 * k1, p)
        k3 = lorenz(0, u + h / 2 * k2, p)
        u = u + h / 6 * (k1 + 2 * (k2 + k3) + lorenz(0, u + h * k3, p))
    return u.T


def case(name: str, method: RK4 | DormandPrince, real: Any, count: int) -> Case:
    params = np.column_stack(np.broadcast_arrays(10, np.linspace(0, 28, count), 8 / 3)).astype(real)
    records = params.view([("sigma", real), ("forcing", [("rho", real)]), ("beta", real)])[:, 0]
    u0 = np.random.default_rng(0).uniform(1, 2, (count, 3)).astype(real)
    problem, sample = Problem(lorenz, u0, records), slice(None, None, count // 100)
    backend = ki.backend("cpu" if "shared_memory" in cl.device().features else "opencl")
    expected = reference(u0[sample], params[sample])

    def ours() -> Any:
        return backend.adapt(solve(problem, [0, 1], method, backend).u[:, 1], to_host=True)

    numba = optional("numba")
    solver = numba and numba_solvers(numba, real)[type(method).__name__]
    peers = {"ensemble_ode": ours, "numba parallel": (lambda: solver(u0, params)) if solver else Absent()}
    return Case(
        name,
        peers,
        lambda found: found.dtype == real and np.allclose(found[sample], expected, rtol=0, atol=1e-3),
        rounds=7,
        targets={"numba parallel": 1 / 3},
    )


def cases(options: argparse.Namespace) -> Iterator[Case]:
    count = 1000 if options.quick else 100_000
    reals = [np.float32, *[np.float64] * ("fp64" in cl.device().features)]
    for method, real in itertools.product([RK4(1 / STEPS), DormandPrince(TOLERANCE, TOLERANCE)], reals):
        if options.wanted(name := f"{count:,} Lorenz problems, {type(method).__name__}, {real.__name__}"):
            yield case(name, method, real, count)


if __name__ == "__main__":
    main(cases, __doc__)
