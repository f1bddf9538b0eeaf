"""Seeded goodness-of-fit tests of the distributions, and their agreement with NumPy's interface."""

import pickle

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
from array_checks import same

COUNT = 20_000
# The chance that two samples of one distribution are further apart than this is 2 * exp(-2 * 2.5**2) < 1e-5.
LIMIT = 2.5 * np.sqrt(2 / COUNT)


def distance(ours, theirs):
    """The two-sample Kolmogorov-Smirnov statistic, after rounding NumPy's sample to our dtype."""
    ours, theirs = np.sort(ours, None), np.sort(theirs.astype(ours.dtype), None)
    if ours.dtype.kind == "f":  # A device may flush subnormal numbers to zero.
        ours, theirs = (np.where(abs(x) < np.finfo(x.dtype).tiny, 0, x) for x in (ours, theirs))
    points = np.concatenate([ours, theirs])
    below = [np.searchsorted(x, points, "right") / x.size for x in (ours, theirs)]
    return abs(below[0] - below[1]).max()


ON_DEVICE = {
    "gamma": [(0.0, 1), (1e-3, 1), (0.5, 2), (1, 1), (1.01, 3), (7.5, 0.1), (1e4, 1), (1e7, 1)],
    "standard_gamma": [(2.5,)],
    "standard_exponential": [()],
    "chisquare": [(0.1,), (3,), (1e5,)],
    "standard_t": [(0.3,), (1,), (5,), (1e9,)],
    "beta": [(1e-30, 3e-30), (0.01, 0.02), (0.5, 0.5), (0.3, 40), (2, 5), (1e6, 1e6)],
    "lognormal": [(0.5, 2)],
    "poisson": [(0,), (1e-3,), (3,), (15.9,), (16,), (100.5,), (1e6,), (1e12,)],
    "binomial": [
        (0, 0.5),
        (9, 0),
        (9, 1),
        (1, 0.3),
        (31, 0.5),
        (40, 0.6),
        (1000, 0.99),
        (10**6, 0.3),
        (10**12, 1e-11),
    ],
}
ON_HOST = {
    "dirichlet": [([1, 2],)],
    "f": [(3, 7)],
    "geometric": [(0.2,)],
    "gumbel": [(1, 2)],
    "hypergeometric": [(9, 5, 4)],
    "laplace": [(1, 2)],
    "logistic": [(1, 2)],
    "logseries": [(0.6,)],
    "multinomial": [(9, [0.3, 0.7])],
    "multivariate_hypergeometric": [([3, 6], 4)],
    "negative_binomial": [(3, 0.4)],
    "noncentral_chisquare": [(3, 2)],
    "noncentral_f": [(3, 7, 2)],
    "pareto": [(3,)],
    "power": [(3,)],
    "rayleigh": [(2,)],
    "standard_cauchy": [()],
    "triangular": [(0, 1, 4)],
    "vonmises": [(1, 2)],
    "wald": [(1, 2)],
    "weibull": [(3,)],
    "zipf": [(3,)],
}


@pytest.mark.parametrize("name", ON_DEVICE | ON_HOST)
def test_a_sample_is_distributed_as_numpys(device, name):
    rng, peer = xp.random.default_rng(1), np.random.default_rng(2)
    for parameters in (ON_DEVICE | ON_HOST)[name]:
        ours, theirs = (getattr(each, name)(*parameters, size=COUNT) for each in (rng, peer))
        assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind)
        assert distance(ours.get(), theirs) < LIMIT, parameters


def test_the_statistic_notices_a_slightly_wrong_distribution():
    rng = np.random.default_rng(0)
    assert distance(rng.gamma(7.5, size=COUNT), rng.gamma(7.8, size=COUNT)) > LIMIT


def test_huge_counts_are_normal(device):
    """NumPy's own samplers lose accuracy at these sizes, so the limit law is the reference."""
    if "fp64" not in device.features:
        pytest.skip("NumPy draws the counts on this device")
    rng, normal = xp.random.default_rng(3), np.random.default_rng(4).standard_normal(COUNT)
    mean = 10**18
    assert distance((rng.poisson(mean, COUNT).get() - mean) / mean**0.5, normal) < LIMIT
    assert distance((rng.binomial(4 * mean, 0.25, COUNT).get() - mean) / (0.75 * mean) ** 0.5, normal) < LIMIT
    assert distance((rng.gamma(mean, 1, COUNT).get() - mean) / mean**0.5, normal) < LIMIT


def test_parameters_broadcast_and_a_seed_repeats(device):
    means = xp.asarray([[2], [500]])
    with xp.strict_transfers():
        first, second = (xp.random.default_rng(5) for _ in range(2))
        drawn, again, later = (rng.gamma(means, 1, (2, COUNT)).get() for rng in (first, second, first))
        np.testing.assert_allclose(drawn.mean(1), [2, 500], rtol=0.03)
        assert (drawn == again).all() and (drawn != later).any()
        assert first.binomial([0, 7], 1.0).tolist() == [0, 7] and first.poisson(1, 0).shape == (0,)
        assert xp.isscalar(first.zipf(2)) and xp.isscalar(first.gamma(1))
        assert np.isnan(first.gamma(np.nan).get()) and len(first.bytes(3)) == 3
        assert xp.sort(first.permuted(xp.arange(6).reshape(2, 3), axis=1)).tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    "call",
    [
        "gamma(-1)",
        "gamma(1, [1, -1])",
        "beta(0, 1)",
        "chisquare(0)",
        "standard_t(-1)",
        "lognormal(0, -1)",
        "poisson(np.nan)",
        "poisson(1e19)",
        "binomial(-1, 0.5)",
        "binomial(3, [0.5, 1.5])",
        "gamma([1, 2], 1, 3)",
        "zipf(1)",
        "multivariate_normal([0], [[1, 0], [0, 1]])",
        "multivariate_normal([0, 0], [[1, 2], [2, 1]], check_valid='raise')",
    ],
)
def test_what_numpy_refuses(device, call):
    for module in (np, xp):
        with pytest.raises(ValueError):
            eval(f"rng.{call}", {"rng": module.random.default_rng(0), "np": np})


def test_a_multivariate_normal_has_its_mean_and_covariance_even_if_that_is_singular(device):
    mean, cov = [1, -2, 3], [[2, 1, 3], [1, 2, 3], [3, 3, 6]]
    drawn = (
        xp.random.default_rng(6).multivariate_normal(xp.asarray(mean), cov, (2, COUNT)).get().reshape(-1, 3)
    )
    np.testing.assert_allclose(drawn.mean(0), mean, atol=0.06)
    np.testing.assert_allclose(np.cov(drawn.T), cov, atol=0.2)
    np.testing.assert_allclose(drawn @ [1, 1, -1], -4, atol=1e-4)


@clc.kernel
def counts(parameters, out):
    i = clc.global_id(0)
    out[0, i] = clc.random.poisson(parameters[0])
    out[1, i] = clc.random.binomial(int(parameters[0]), parameters[1])
    out[2, i] = clc.random.chisquare(parameters[0], np.float32)
    out[3, i] = clc.random.lognormal(0, parameters[1])


def test_kernels_draw_them_too_and_the_modules_seed_fixes_them(device):
    def drawn(*parameters):
        xp.random.seed(7)
        counts(np.float32(parameters), out := np.empty((4, COUNT), np.float32), global_size=COUNT)
        return out

    peer = np.random.default_rng(8)
    for n, p in ((5, 0.75), (300, 0.25), (2**24, 0.5)):
        expected = peer.poisson(n, COUNT), peer.binomial(n, p, COUNT), peer.chisquare(n, COUNT)
        for ours, theirs in zip(drawn(n, p), (*expected, peer.lognormal(0, p, COUNT)), strict=True):
            assert distance(ours, theirs) < LIMIT
    np.testing.assert_array_equal(drawn(5, 0.5), drawn(5, 0.5))
    with pytest.raises(ValueError, match="0 <= p <= 1"):
        drawn(5, 2)
    xp.random.seed()


def test_the_module_has_numpys_names_and_restores_its_state(device):
    assert set(np.random.__all__) - set(xp.random.__all__) <= {"random_integers"}  # NumPy deprecates it.
    state = xp.random.get_state()
    first = xp.random.laplace(size=3).tolist()
    xp.random.set_state(state)
    assert xp.random.laplace(size=3).tolist() == first != xp.random.laplace(size=3).tolist()
    draws = [xp.random.Generator(xp.random.PCG64(seed)).bytes(8) for seed in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]


def test_a_random_state_gives_exactly_numpys_numbers(device):
    def history(module):
        state, rows, items = module.random.RandomState(9), module.arange(12).reshape(6, 2), list(range(5))
        state.shuffle(rows)
        state.shuffle(items)
        arrays = [rows, state.rand(2, 3), state.randint(0, 9, 4), state.choice(rows[:, 0], 3), state.randn(3)]
        saved, twin = state.get_state(), pickle.loads(pickle.dumps(state))
        numbers = [items, state.normal(), state.randint(5), twin.normal()]
        state.set_state(saved)
        return arrays, [*numbers, state.normal()]

    with xp.strict_transfers():
        (arrays, numbers), (expected_arrays, expected_numbers) = history(xp), history(np)
    same(arrays, expected_arrays)
    assert numbers == expected_numbers


def test_one_seed_also_serves_jit():
    @xp.jit
    def draw():
        return np.random.random() + float(xp.random.random())

    found = []
    for seed in (7, 7, 2**40, 2**40):
        xp.random.seed(seed)
        found.append(draw())
    assert found[0] == found[1] != found[2] == found[3]
    xp.random.seed(7)
    assert np.random.random() == np.random.RandomState(7).random()


def test_a_variance_far_below_another_is_kept(device):
    x = xp.random.default_rng(0).multivariate_normal([0, 0], [[1e10, 9], [9, 1e-8]], 4000).get()
    assert abs(x[:, 1].std() / 1e-4 - 1) < 0.05 and abs(np.corrcoef(x.T)[0, 1] - 0.9) < 0.02


def test_lists_text_and_reversed_bounds_work_as_in_numpys_module():
    xp.random.seed(0)
    xp.random.shuffle(cards := list(range(20)))
    assert cards != sorted(cards) == list(range(20))
    assert xp.random.choice(["a", "b"], p=xp.asarray([0, 1], "f4")) == "b"
    assert sorted(xp.random.permutation(["a", "b"])) == ["a", "b"]
    x = xp.random.uniform(5, 1, 500)
    assert 1 < x.min() < 1.1 and 4.9 < x.max() <= 5
