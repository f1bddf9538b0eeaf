"""Loops that draw random numbers compile, and get the numbers that CPython would."""

import random
import threading

import numpy as np
import pytest

import cl_array as xp
from cl_array._jit.host import regions
from jit_checks import assert_same, compiled


@pytest.fixture
def doubles(device):
    if "fp64" not in device.features:
        pytest.skip("without fp64, CPython draws the numbers")


def legacy(rng, out):
    for i in range(len(out)):
        out[i, 0] = np.random.rand() + np.random.uniform(-1, i) + np.random.exponential(2)
        out[i, 1] = np.random.normal(i, 2) if np.random.random() < 0.5 else rng.randn()
        out[i, 2] = np.random.randint(-3, (1 << i % 40) - 2)
        out[i, 3:] = np.random.rand(2) + rng.randint(5, size=2)
    return np.random.randn(), rng.randn()


def standard(rng, out):
    for i in range(len(out)):
        out[i, 0] = random.random() + random.uniform(-1, i) + rng.expovariate(2)
        out[i, 1] = random.gauss(i, 2)
        out[i, 2] = rng.randint(-3, (1 << i % 40) - 4)
    return random.gauss(0, 1), rng.random()


def permuted(rng, out):
    for i in range(len(out)):
        out[i, 0] = rng.random() + rng.uniform(-1, i)
        out[i, 1] = rng.integers(-3, (1 << i % 40) - 2)
        out[i, 2] = rng.integers(3 << 29) + rng.integers(3 << 61) % 1000
        out[i, 3:] = rng.random(2)
    return rng.integers(100), rng.random()


def run(function, make):
    np.random.seed(1)
    random.seed(2)
    out = np.zeros((401, 5))
    return function(make(3), out), out


@pytest.mark.parametrize(
    ("function", "make"),
    [(legacy, np.random.RandomState), (standard, random.Random), (permuted, np.random.default_rng)],
)
def test_a_loop_draws_the_hosts_stream_and_leaves_it_where_cpython_would(doubles, function, make):
    jitted = xp.jit(function, strict=True)
    (after, found), (expected_after, expected) = run(jitted, make), run(function, make)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)
    assert_same(after, expected_after)
    plan = jitted.explain(make(3), found)
    assert "the write of `random state`" in plan and "a loop on the host" not in plan


def draw(first, second, out):
    for i in xp.prange(len(out)):
        out[i] = first.random() - 2 * second.random()
    return out


def test_two_names_may_be_one_generator(device):
    jitted = xp.jit(draw)
    for pick in (0, 1, 0):
        found, expected = (
            function(generators[0], generators[pick], np.zeros(5000, np.float32))
            for function in (jitted, draw)
            for generators in [(np.random.default_rng(0), np.random.default_rng(1))]
        )
        assert_same(found, expected)


def test_another_algorithm_is_left_to_numpy():
    jitted = xp.jit(draw)
    for algorithm in (np.random.PCG64, np.random.Philox):
        found, expected = (
            function(*[np.random.Generator(algorithm(0))] * 2, np.zeros(5000)) for function in (jitted, draw)
        )
        assert_same(found, expected)


def test_a_failure_leaves_the_stream_advanced(doubles):
    def walk(rng, steps):
        for step in range(steps):
            rng.uniform(0, 3 - step)

    generators = np.random.default_rng(0), np.random.default_rng(0)
    for function, rng in zip((walk, xp.jit(walk, strict=True)), generators, strict=True):
        with pytest.raises(ValueError, match="high - low < 0"):
            function(rng, 9)
    assert generators[0].random() == generators[1].random()


def test_two_generators_may_have_one_bit_generator():
    def shared():
        bits = np.random.PCG64(0)
        return np.random.Generator(bits), np.random.Generator(bits), np.zeros(3)

    jitted = xp.jit(draw)
    with compiled():
        jitted(np.random.default_rng(0), np.random.default_rng(1), np.zeros(3))
        assert_same(jitted(*shared()), draw(*shared()))


@pytest.mark.parametrize("make", [np.random.RandomState, random.Random, np.random.default_rng])
def test_a_thread_that_draws_during_a_region_gets_other_numbers(doubles, make, monkeypatch):
    rng, theirs, compute = make(0), [], regions.CompiledRegion._compute
    thread = threading.Thread(target=lambda: theirs.extend(rng.random() for _ in range(3)))

    def meanwhile(*arguments):
        thread.start()
        thread.join(0.05)
        return compute(*arguments)

    def fill(out):
        for i in range(len(out)):
            out[i] = rng.random()

    monkeypatch.setattr(regions.CompiledRegion, "_compute", meanwhile)
    with compiled():
        xp.jit(fill, strict=True)(ours := np.zeros(3))
    thread.join()
    assert len({*ours, *theirs, *(rng.random() for _ in range(3))}) == 9


@pytest.mark.parametrize("make", [np.random.RandomState, random.Random, np.random.default_rng])
def test_cpython_draws_the_same_numbers_again_after_an_int_outgrows_64_bits(doubles, make):
    def grow(rng, steps):
        size = 1
        for _ in range(steps):
            size *= 1 + int(rng.random() * 1e6)
        return size, rng.random()

    with compiled():
        assert xp.jit(grow)(make(0), 9) == grow(make(0), 9)
