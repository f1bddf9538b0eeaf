"""cl_array.random: its distributions, and what a seed fixes."""

import copy
import math
import pickle

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from array_checks import fitted, whole_numbers

COUNT = 100_003


def assert_distributed(values, cdf):
    """Kolmogorov and Smirnov's test, at a level of about one in a million."""
    shares = cdf(np.sort(values.get().astype("f8").ravel()))
    assert np.abs(shares - np.linspace(0, 1, shares.size)).max() < 2.7 / math.sqrt(shares.size)


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def assert_shares(values, shares):
    expected = np.array(shares) * values.size
    counts = np.bincount(values.get().ravel(), minlength=len(shares))
    assert np.all(abs(counts - expected) <= 5 * np.sqrt(expected))


@pytest.mark.parametrize("dtype", [None, "f4"])
def test_floats_have_their_distributions(device, dtype):
    rng = xp.random.default_rng(1)
    fractions = rng.random(COUNT, dtype)
    assert (fractions.shape, fractions.dtype) == ((COUNT,), fitted(dtype))
    assert 0 <= fractions.get().min() < fractions.get().max() < 1
    assert_distributed(fractions, lambda x: x)
    assert_distributed(rng.uniform(-3, 5, COUNT, dtype=dtype), lambda x: (x + 3) / 8)
    assert_distributed(rng.standard_normal((7, 9001), dtype), normal_cdf)
    assert_distributed(rng.normal(4, 0.5, COUNT, dtype=dtype), lambda x: normal_cdf((x - 4) * 2))
    assert_distributed(rng.exponential(2, COUNT, dtype=dtype), lambda x: 1 - np.exp(-x / 2))


def test_values_and_calls_are_uncorrelated(device):
    rng = xp.random.default_rng(2)
    rows = np.concatenate([draw((4, COUNT), "f4").get() for draw in (rng.random, rng.standard_normal) * 2])
    for values in (rows, rows**2):
        assert abs(np.corrcoef(values) - np.eye(16)).max() < 5 / math.sqrt(COUNT)


def test_integers_fill_their_range_evenly(device):
    rng = xp.random.default_rng(3)
    assert_shares(rng.integers(7, size=COUNT), [1 / 7] * 7)
    assert set(rng.integers(-128, 127, 9000, "i1", endpoint=True).tolist()) == set(range(-128, 128))
    assert set(rng.integers(2, size=99, dtype=bool).tolist()) == {False, True}
    assert_distributed(rng.integers(2**32, size=COUNT), lambda x: x / 2**32)
    assert_distributed(rng.integers(-(2**63), 2**62, COUNT), lambda x: (x / 2**62 + 2) / 3)
    assert_distributed(rng.integers(2**64, size=COUNT, dtype="u8"), lambda x: x / 2**64)


def test_parameters_broadcast(device):
    rng = xp.random.default_rng(4)
    values = rng.integers(xp.asarray([-2, 10]), [1, 12], (500, 2)).get()
    assert (set(values[:, 0]), set(values[:, 1])) == ({-2, -1, 0}, {10, 11})
    assert rng.normal(xp.asarray([[0], [100]]), [0, 0, 0]).tolist() == [[0] * 3, [100] * 3]
    assert (rng.random().shape, rng.integers(5).shape, rng.random((0, 3)).shape) == ((), (), (0, 3))


def test_a_permutation_moves_everything_evenly(device):
    rng = xp.random.default_rng(5)
    order = rng.permutation(200).get()
    assert sorted(order) == list(range(200)) != list(order)
    assert_shares(xp.asarray([int(rng.permutation(3).get()[0]) for _ in range(200)]), [1 / 3] * 3)
    rows = whole_numbers((30, 2))
    shuffled = xp.asarray(rows)
    rng.shuffle(shuffled)
    assert sorted(shuffled.tolist()) == sorted(rows.tolist())
    assert shuffled.tolist() != rows.tolist()


def test_choice(device):
    rng = xp.random.default_rng(6)
    shares = [0, 0.5, 0, 0.125, 0.375, 0]
    assert_shares(rng.choice(6, COUNT, p=shares), shares)
    assert sorted(rng.choice(6, 3, replace=False, p=shares).tolist()) == [1, 3, 4]
    assert len(set(rng.choice(50, 40, replace=False).tolist())) == 40
    assert set(rng.choice([3, 9], 50).tolist()) == {3, 9}


def draws(rng):
    return rng.random(9, "f4").tolist(), rng.integers(1000, size=9).tolist(), rng.permutation(9).tolist()


def test_a_seed_gives_the_same_numbers_on_every_device(device):
    expected = draws(xp.random.default_rng(7, device=cl.devices()[0]))
    rng = xp.random.default_rng(7)
    assert draws(rng) == expected != draws(rng)
    others = [xp.random.default_rng(seed) for seed in (8, None, None, [7, 1])] + rng.spawn(2)
    assert len({str(numbers) for numbers in (expected, *map(draws, others))}) == 7


def test_a_copy_or_a_pickle_goes_on_from_the_same_place(device):
    rng = xp.random.default_rng()
    draws(rng)
    twins = copy.deepcopy(rng), pickle.loads(pickle.dumps(rng))
    assert draws(twins[0]) == draws(twins[1]) == draws(rng)
    assert xp.random.default_rng(rng) is rng


def test_the_stream_is_philox_of_the_call_and_the_position(device):
    rng = object.__new__(xp.random.Generator)
    rng.__setstate__({"format": 1, "seeds": {"entropy": 11}, "draws": 2**32 + 5})
    key = tuple(np.random.SeedSequence(11).generate_state(2))
    words = np.array([clc.random.philox((block, 0, 5, 1), key) for block in range(3)])
    assert rng.random(12, "f4").tolist() == list((words.T.ravel() >> 8) / 2**24)
    with pytest.raises(ValueError, match="upgrade"):
        rng.__setstate__({"format": 2})


def test_the_older_functions_share_one_generator(device):
    rng = xp.random.default_rng(10)
    xp.random.seed(10)
    assert xp.random.rand(2, 3).tolist() == rng.random((2, 3)).tolist()
    assert xp.random.randn(4).tolist() == rng.standard_normal(4).tolist()
    assert xp.random.randint(3, 90, 5).tolist() == rng.integers(3, 90, 5).tolist()


def test_out_is_filled(device):
    out = xp.zeros((2, 50), dtype="f4")
    xp.random.default_rng(9).random(out=out[1])
    assert out[1].tolist() == xp.random.default_rng(9).random(50, "f4").tolist()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda rng: rng.random(-1),
        lambda rng: rng.random(2.5),
        lambda rng: rng.random(3, "i4"),
        lambda rng: rng.uniform(0, math.inf),
        lambda rng: rng.uniform(1, 0),
        lambda rng: rng.normal(0, -1),
        lambda rng: rng.normal([0, 1], 1, 3),
        lambda rng: rng.normal([[0], [1]], 1, 3),
        lambda rng: rng.integers(3, 3),
        lambda rng: rng.integers([0, 5], 5),
        lambda rng: rng.integers(257, dtype="u1"),
        lambda rng: rng.integers(-1, 3, dtype="u1"),
        lambda rng: rng.integers(3, dtype="f4"),
        lambda rng: rng.permutation([1, 2], axis=1),
        lambda rng: rng.choice(0),
        lambda rng: rng.choice(3, 4, replace=False),
        lambda rng: rng.choice(2, p=[0.5, 0.6]),
        lambda rng: rng.choice(2, p=[1.5, -0.5]),
        lambda rng: rng.choice(3, p=[0.5, 0.5]),
        lambda rng: rng.choice(2, 2, replace=False, p=[1, 0]),
    ],
)
def test_mistakes_raise_numpys_errors(device, mistake):
    with pytest.raises((ValueError, TypeError, OverflowError)) as expected:
        mistake(np.random.default_rng(0))
    with pytest.raises(expected.type):
        mistake(xp.random.default_rng(0))
