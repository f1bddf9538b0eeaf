"""Histograms, quantiles, interpolation, differences and convolution."""

import numpy as np
import pytest

import cl_array as xp
from array_checks import agree, both_refuse, whole_numbers

NOISE = np.random.default_rng(0).standard_normal(50_000).astype("f4")
METHODS = (
    "linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf closest_observation "
    "interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"
)


@pytest.mark.parametrize(("size", "bins"), [(0, 1), (5, 3), (100_000, 200), (20_000, 9000)])
def test_bincount_with_few_and_many_bins(device, size, bins):
    values = whole_numbers(size, "i4", 0, bins)
    agree(lambda np, x: (np.bincount(x), np.bincount(x, minlength=250)), values)
    if size:
        agree(lambda np, x, w: np.bincount(x, w), values, whole_numbers(size))


def test_histogram_puts_every_value_in_numpys_bin(device):
    agree(lambda np, a: np.histogram(a, 97), NOISE)
    agree(lambda np, a: np.histogram(a, 10, (0, 1)), np.r_[np.linspace(-1, 2, 61), np.nan].astype("f4"))
    agree(lambda np, a, edges: np.histogram(a, edges), whole_numbers(999), np.array([-20, 0, 0, 3, 40], "f4"))
    agree(lambda np, a: (*np.histogram(a[:0]), *np.histogram(a[:1])), NOISE)


@pytest.mark.parametrize("rule", ["auto", "fd", "rice", "scott", "sqrt", "sturges"])
def test_histogram_estimates_the_number_of_bins(device, rule):
    agree(lambda np, a: (*np.histogram(a, rule), *np.histogram(a, rule, (-1, 5))), NOISE[:900])


def test_histogram_with_weights_and_as_a_density(device):
    agree(lambda np, a, w: np.histogram(a, 8, weights=w), NOISE, whole_numbers(NOISE.size))
    agree(lambda np, a: np.histogram(a, 8, density=True), NOISE, rtol=1e-5)


@pytest.mark.parametrize("axis", [None, 0, (0, 2)])
def test_median(device, axis):
    values = whole_numbers((5, 3, 7))
    values[1, 1, 1] = np.nan
    agree(lambda np, a: (np.median(a, axis), np.nanmedian(a, axis, keepdims=True)), values)


def test_the_median_of_integers_and_of_nothing(device):
    agree(lambda np, a: (np.median(a), np.median(a[:0])), whole_numbers(10, "i4"))


@pytest.mark.parametrize("method", METHODS.split())
def test_every_method_of_quantiles(device, method):
    shares = np.array([0, 0.1, 0.25, 0.5, 0.62, 0.75, 1])
    agree(lambda np, a: np.quantile(a, shares, 1, method=method), NOISE[:60].reshape(3, 20), rtol=1e-5)


def test_percentiles(device):
    values = NOISE[:60].reshape(3, 20).copy()
    agree(lambda np, a: np.percentile(a, 37), values, rtol=1e-5)
    values[0, :5] = values[2] = np.nan
    agree(lambda np, a: (np.percentile(a, [5, 90], 1), np.nanpercentile(a, [5, 90], 1)), values, rtol=1e-5)


def test_interp(device):
    points = np.r_[NOISE[:200] * 3, -2, 0.5, 4, np.nan, np.inf].astype("f4")
    table = np.array([-2, -1, 0.5, 4], "f4"), np.array([3, -1, 2, 7], "f4")
    agree(lambda np, *a: (np.interp(*a), np.interp(*a, left=-9, right=9)), points, *table, rtol=1e-5)
    agree(lambda np, *a: np.interp(*a, period=7), points[:200], *table, rtol=1e-4)
    agree(lambda np, *a: np.interp(*a), points[:200], table[0], table[1] * (1 + 2j), rtol=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda np, a: (np.diff(a), np.diff(a, 2, 0), np.diff(a, 9), np.diff(a > 0)),
        lambda np, a: np.diff(a, prepend=a[0, 0], append=a[:, :2]),
        lambda np, a: np.gradient(a, 0.5),
        lambda np, a: np.gradient(a, np.asarray([0, 1, 1.5, 4, 4.25], "f4"), axis=1, edge_order=2),
        lambda np, a: (np.trapezoid(a, dx=0.5), np.trapezoid(a, a[0])),
        lambda np, a: (np.cov(a), np.corrcoef(a, rowvar=False)),
    ],
)
def test_differences_and_covariances_follow_numpy(device, call):
    agree(call, whole_numbers((4, 5)), rtol=1e-4)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("lengths", [(1000, 7), (4, 9), (7, 10), (900, 600), (1, 1)])
def test_convolve_and_correlate(device, mode, lengths):
    signals = whole_numbers(lengths[0]), whole_numbers(lengths[1], seed=1)
    agree(lambda np, a, v: (np.convolve(a, v, mode), np.correlate(a, v, mode)), *signals)


def test_correlate_conjugates_the_second(device):
    agree(lambda np, a, v: np.correlate(a, v, "full"), whole_numbers(4, "c8"), whole_numbers(9, "c8"))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda np, a: np.bincount(a),
        lambda np, a: np.bincount(np.asarray([1, -1], "i4")),
        lambda np, a: np.bincount(np.asarray([1], "i4"), a),
        lambda np, a: np.bincount(np.asarray([1], "i4"), minlength=-1),
        lambda np, a: np.histogram(a, 0),
        lambda np, a: np.histogram(a, 2.5),
        lambda np, a: np.histogram(a, 3, (1, 0)),
        lambda np, a: np.histogram(np.asarray([1, np.nan], "f4")),
        lambda np, a: np.histogram(a, [0, 2, 1]),
        lambda np, a: np.histogram(a, weights=a[1:]),
        lambda np, a: np.median(a, 1),
        lambda np, a: np.percentile(a, 101),
        lambda np, a: np.quantile(a, np.nan),
        lambda np, a: np.quantile(a, 0.5, method="guess"),
        lambda np, a: np.interp(a, a, a[1:]),
        lambda np, a: np.interp(a, a[:0], a[:0]),
        lambda np, a: np.diff(a, -1),
        lambda np, a: np.diff(a[0]),
        lambda np, a: np.gradient(a[:1]),
        lambda np, a: np.gradient(a, a[1:]),
        lambda np, a: np.gradient(a, 1, 2),
        lambda np, a: np.convolve(a, a[:0]),
        lambda np, a: np.convolve(a, a, "circular"),
    ],
)
def test_mistakes_raise_numpys_errors(device, mistake):
    both_refuse(mistake, whole_numbers(6))


def test_numpys_functions_stay_on_the_device(device):
    with xp.strict_transfers():
        assert isinstance(np.median(xp.asarray(whole_numbers(6))), xp.CLArray)
