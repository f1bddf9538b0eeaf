"""A result has the same bits whatever was fused or copied, and whoever computed it."""

import itertools

import numpy as np
import pytest

import cl_array as xp
from array_checks import bits, evaluated, fitted
from cl_array._base import exact, tuning

INPUTS = [
    "a[1:, 1:]",
    "a[1:, 1:] * b[0, 1:]",
    "np.roll(a[1:, 1:], (3, -2), (0, 1))",
    "(a + b)[:0:-1, 1:]",
    "a.T[1:, 1:] * b[0, 1:, None]",
]


def cancelling(shape, seed):
    """Numbers of which a compensated sum depends on the order: huge ones cancel, and leave their errors."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape) * 2.0 ** rng.integers(-4, 4, shape)
    for axis in (0, 1):
        lines = np.moveaxis(values, axis, 0)
        count = (len(lines) - 1) // 4
        lines[1 : 1 + count] *= 2.0 ** rng.integers(0, 60, (count, 1))
        lines[len(lines) - count :] = -lines[1 : 1 + count]
    return values.astype(fitted("f8"))


def check_sums(source, shape):
    a, b = xp.asarray(cancelling(shape, 0)), xp.ones(shape)
    copy = evaluated(source)(xp, a, b).copy("K")
    xp.evaluate(copy)
    for axis in (None, 0, 1):
        assert bits(evaluated(source)(xp, a, b).sum(axis).get()) == bits(copy.sum(axis).get()), axis


@pytest.mark.parametrize("source", INPUTS[1:3])
def test_a_sum_of_a_pending_array_is_that_of_its_copy(device, source):
    check_sums(source, (70, 90))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(9, 9), (70, 90), (900, 4), (4, 900), (800, 700), (200_000, 4)], ids=str)
@pytest.mark.parametrize("source", INPUTS)
def test_a_sum_of_any_shape_of_input_is_that_of_its_copy(device, source, shape):
    check_sums(source, shape)


def test_the_order_of_these_sums_matters(device):
    a = xp.asarray(cancelling((70, 90), 0)[1:, 1:])
    assert bits(a.sum().get()) != bits(a.T.copy().sum().get())


def test_a_sum_of_a_large_selection_is_that_of_its_copy(device):
    mask, order_matters = xp.asarray(np.tile(np.arange(399) % 3 > 0, (209, 1))), []
    for seed in range(6):
        a = xp.asarray(cancelling((210, 400), seed)[1:, 1:])
        copy = xp.asarray(a[mask].get())
        order_matters.append(bits(copy.sum().get()) != bits(xp.where(mask, a, 0).sum().get()))
        assert [bits(x.get()) for x in (a[mask].sum(), a[mask].mean())] == [
            bits(x.get()) for x in (copy.sum(), copy.mean())
        ]
    assert any(order_matters)


INEXACT = [
    "exp log sin arctan power",
    "exp2 expm1 log2 log10 log1p cos tan",
    "arcsin arccos arctan2 hypot cbrt",
]
INEXACT += ["sinh cosh tanh arcsinh arctanh sqrt divide"]


@pytest.mark.parametrize(
    ("names", "dtype"),
    [
        pytest.param(names, dtype, marks=[pytest.mark.slow] * (number > 0))
        for number, (names, dtype) in enumerate(itertools.product(INEXACT, ["f8", "f4"]))
    ],
)
def test_a_function_has_the_same_bits_in_vector_code_and_outside_it(device, names, dtype):
    def results(x):
        x = x * 1  # A step in common puts them into one kernel.
        found = [f(*(x, x + 1)[: f.nin]) for f in (getattr(xp, name) for name in names.split())]
        xp.evaluate(*found)
        return np.stack([each.get() for each in found])

    a = xp.asarray(np.random.default_rng(0).random(1 << 14).astype(fitted(dtype)))
    in_pieces = np.hstack([results(a[start : start + 7]) for start in range(0, 210, 7)])
    assert bits(in_pieces) == bits(results(a)[:, :210])


def relax(np, function, a, b):
    for k in range(1, len(a) - 1):
        a[k] = getattr(np, function)(-abs(a[k - 1] / 3)) + np.roll(b[k], 1) * (a[k, :k] @ b[:k, 0]) / 7
        b[k, k] = np.tanh(a[k].mean()) + a[a > 0.5].sum() / a.size + np.roll(b, k).sum() / 50
        b[1:] -= 0.01 * (b[:-1] @ a[k])[:, None] * a[0]
    return a, b


@pytest.mark.mirrored
@pytest.mark.parametrize("function", ["square", "exp"])
def test_a_program_gives_the_same_bits_at_every_threshold_and_with_any_waits(device, function, monkeypatch):
    if not exact.matches_numpy(device):
        pytest.skip("this device has no direct path")

    class Waiting:
        """The namespace, with a wait before each function."""

        def __getattr__(self, name):
            xp.synchronize()
            return getattr(xp, name)

    found = []
    for limit, namespace in itertools.product([0, 1, 9, 81], [xp, Waiting()]):
        monkeypatch.setattr(tuning, "DIRECT_UP_TO", limit)
        arrays = map(xp.asarray, np.random.default_rng(0).random((2, 9, 9)))
        found.append([bits(each.get()) for each in relax(namespace, function, *arrays)])
    assert all(each == found[0] for each in found)
