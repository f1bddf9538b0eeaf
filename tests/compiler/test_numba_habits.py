"""Code that was written for Numba, inside kernels."""

import random

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc


@pytest.mark.parametrize("simulated", [False, True])
def test_njit_helpers_and_prange_mean_their_python(simulated):
    numba = pytest.importorskip("numba")
    weights = np.arange(6, dtype=np.float32)

    @numba.njit(fastmath=True)
    def weighted(row, start=1):
        total = 0
        for k in numba.prange(start, len(row)):
            total += weights[k] * row[k]
        return total

    @clc.kernel
    def use(f, a, out):
        for k in xp.prange(len(a)):
            out[k] = weighted(a[k]) + f(a[k], start=4)

    a, out = np.arange(12, dtype=np.float32).reshape(2, 6), np.zeros(2, np.float32)
    with clc.simulate(simulated):
        use(weighted, a, out, global_size=1)
    assert out.tolist() == [weighted.py_func(row) + weighted.py_func(row, 4) for row in a]
    assert not weighted.signatures


generator = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("draw", "line"),
    [
        (lambda: np.random.rand(), "x = clc.random.uniform()"),
        (lambda: np.random.normal(0, 2), "x = clc.random.normal(loc, scale)"),
        (lambda: np.random.randint(0, 2), "k = clc.random.integers(low, high)"),
        (lambda: np.random.seed(0), "clc.random.seed(number)"),
        (lambda: np.random.default_rng(0), "clc.random.seed(number)"),
        (lambda: np.random.poisson(3), "x = clc.random.uniform()"),
        (lambda: generator.uniform(0, 2), "x = clc.random.uniform(low, high)"),
        (lambda: random.random(), "x = clc.random.uniform()"),
        (lambda: random.gauss(0, 2), "x = clc.random.normal(loc, scale)"),
        (lambda: random.randint(0, 2), "k = clc.random.integers(low, high + 1)"),
    ],
)
def test_the_hosts_random_numbers_are_refused_with_the_line_to_write(draw, line):
    @clc.kernel
    def use(out):
        out[0] = draw()

    with pytest.raises(clc.CompileError) as refusal:
        use(np.zeros(1, np.float32), global_size=1)
    assert f"`{line}`" in str(refusal.value)
