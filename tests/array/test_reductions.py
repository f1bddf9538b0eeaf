"""Reductions over any axes: values, types, accuracy, NaNs and empty input."""

import math

import numpy as np
import pytest

import cl_array as xp
from array_checks import agree, both_refuse, evaluated, fitted, same, sample

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize(
    ("shape", "source"),
    [
        ((), "a.sum(), a.sum(0)"),
        ((5, 7), "a.sum(), a.sum(0), a.sum(-1, keepdims=True), a.sum(())"),
        ((300_007,), "a.sum(), a[:40].sum(), a[:1025].sum(), a[:70_001].sum()"),
        ((517, 1031), "a.sum(0), a.sum(1), a.T.sum(0), a[1:, 1:].sum()"),
        ((50_021, 3), "a.sum(0), a.sum(1), a[:, :2].sum(0), a[:, :2].sum()"),
        ((300, 20), "(a[:, :, None] * a[:, None, :3]).sum(0)"),
        ((8009, 19), "a.sum(1), a.reshape(19, -1).sum(0)"),
        ((3, 50_021), "a.sum(0), a.sum(1)"),
        ((6, 35, 4, 37), "a.sum((0, 2)), a.sum((3, 1), keepdims=True), a.transpose(2, 0, 3, 1).sum(1)"),
        (
            (40, 50),
            "(a[:, None] * a).sum(2), (a[:, :1] + a[0]).sum(0), np.broadcast_to(a[0, 0], (9, 99)).sum()",
        ),
    ],
)
def test_sums_over_every_layout(shape, source):
    agree(evaluated(source), sample(shape))


@pytest.mark.parametrize(
    "source",
    [
        "a.max(), a.min(1), np.ptp(a)",
        "a.argmax(), a.argmin(0), a.T.argmax(keepdims=True)",
        "(a > 1).any(0), a.all(), np.count_nonzero(a)",
        "(1 + a / 64).prod(1)",
        "a.mean(0), a.var(0), a.std(0, ddof=1)",
        "a.sum(1, where=a[0] > 0, initial=2), a.max(initial=9, where=a < 0), a.mean(where=a[0] > 0)",
        "a.sum(0, out=np.zeros(70, dtype=np.int32))",
        "np.average(a, 1, weights=abs(a[0]), returned=True)",
        "np.bitwise_xor.reduce(a.view(np.int32))",
    ],
)
def test_reduction_is_numpys(source):
    agree(evaluated(source), sample((9, 70)), rtol=1e-5)


@pytest.mark.parametrize(
    "source",
    [
        "np.nansum(a), np.nanprod(a, 0)",
        "np.nanmax(a, 1), np.nanmin(a, 1)",
        "np.nanmean(a, 1)",
        "np.nanstd(a, 1, ddof=1)",
        "np.nanargmax(a[:2], 1)",
        "a.max(1), a.argmax(1), a.sum(1)",
    ],
)
def test_nans_are_skipped_or_spread(source):
    agree(evaluated(source), np.float32([[2, np.nan, 7], [1, np.inf, 3], [np.nan] * 3]), rtol=1e-6)


@pytest.mark.parametrize(
    "dtype",
    [
        "i1",
        "f2",
        "c8",
        *(pytest.param(d, marks=pytest.mark.slow) for d in ("?", "u2", "i4", "u8", "f8", "c16")),
    ],
)
def test_other_dtypes(dtype):
    agree(evaluated("a.sum(), a.argmax(), a.var()"), sample(999, fitted(dtype)), rtol=2e-3)


def test_first_of_equal_extremes_and_first_nan_win():
    host = np.zeros(300_007, "f4")
    host[[70_001, 200_000]] = 1
    assert int(xp.asarray(host).argmax()) == 70_001
    host[[250_001, 299_999]] = np.nan
    assert int(xp.asarray(host).argmax()) == 250_001
    assert int(xp.full(300_007, -np.inf, dtype=xp.float32).argmax()) == 0


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_are_at_least_as_accurate_as_pairwise_ones(dtype):
    rng = np.random.default_rng(1)
    for values in (np.full(1 << 20, 0.1), rng.random(1_000_003), rng.standard_normal(1_000_003) * 1e6):
        host = values.astype(fitted(dtype))
        exact = math.fsum(host.tolist())
        assert abs(float(xp.asarray(host).sum()) - exact) <= abs(float(host.sum()) - exact)


def test_variance_survives_a_large_mean():
    agree(evaluated("a.var()"), sample(999) + np.float32(10_000), rtol=1e-4)


def test_empty_input():
    nothing = np.zeros((0, 3), "f4")
    agree(
        evaluated("a.sum(0), a.prod(), a.max(1), a.max(initial=2), a.all(0), a.argmax(1), a.mean(0)"), nothing
    )


@pytest.mark.parametrize(
    "source",
    [
        "a[:0].max()",
        "a[:0].argmin(0)",
        "a.sum(2)",
        "a.sum((0, 0))",
        "a.sum(0.5)",
        "a.argmax((0, 1))",
        "a.max(where=a > 0)",
        "a.sum(0, out=np.zeros(9))",
        "np.nanargmax(a * np.nan)",
        "a.sum(where=a.T > 0)",
        "np.average(a, weights=a * 0)",
        "np.sin.reduce(a)",
    ],
)
def test_mistake_raises_numpys_exception(source):
    both_refuse(evaluated(source), sample((2, 3)))


@pytest.mark.slow
def test_past_two_to_the_31_elements(device):
    size = 2**31 + 1001
    if device.max_allocation_size < size or device.global_memory_size < 4 * size:
        pytest.skip("the device has too little memory")
    a = xp.ones(size, dtype=xp.uint8)
    a[size - 7] = 3
    assert int(a.sum()) == size + 2
    assert int(a.argmax()) == size - 7
    assert int((a * 2)[size - 7]) == 6
    running = xp.cumulative_sum(a, dtype=xp.uint8)
    same(running[-9:], ((np.arange(size - 8, size + 1) + 2 * (np.arange(9) >= 2)) % 256).astype("u1"))
    del a, running
    device.trim_pool()
