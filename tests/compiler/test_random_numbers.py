"""Random numbers in kernels are Philox's, well distributed, fresh at each launch and reproducible."""

import math

import numpy as np
import pytest

import cl_compiler as clc

# The known answers that come with Random123 (D. E. Shaw Research): counter, key, result.
KNOWN = np.uint32(
    [
        [0, 0, 0, 0, 0, 0, 0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
        [*[0xFFFFFFFF] * 6, 0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD],
        [
            *(0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0),
            *(0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
        ],
    ]
)


@pytest.fixture(autouse=True)
def fixed_launch_seeds():
    clc.random.seed(2024)
    yield
    clc.random.seed(None)


def test_philox_gives_the_known_answers(device, target):
    @clc.kernel
    def encrypt(given, out):
        row = given[clc.global_id()]
        out[clc.global_id()] = clc.random.philox(row[:4], row[4:6])

    out = np.zeros((3, 4), np.uint32)
    encrypt(KNOWN, out, global_size=3)
    np.testing.assert_array_equal(out, KNOWN[:, 6:])
    np.testing.assert_array_equal([clc.random.philox(row[:4], row[4:6]) for row in KNOWN], KNOWN[:, 6:])


def test_a_python_float_is_not_zero_once_in_2_to_the_24_draws(device):
    @clc.kernel(default_float=np.float32)
    def draw(out, seed):
        clc.random.seed(seed)
        out[0] = clc.random.uniform(dtype=np.float32)
        clc.random.seed(seed)
        out[1] = math.log2(clc.random.uniform())

    out = np.ones(2, np.float32)
    draw(out, 12121362, global_size=1)
    assert out.tolist() == [0, -25]


def distance(samples, cdf):
    """Kolmogorov and Smirnov's statistic, scaled so that 1.95 is passed once in a thousand tries."""
    ordered = np.sort(samples.ravel().astype(float))
    return np.abs(cdf(ordered) - (np.arange(ordered.size) + 0.5) / ordered.size).max() * ordered.size**0.5


def test_distributions_and_independence(device, target):
    @clc.kernel
    def draw(floats, dice):
        i = clc.global_id()
        for round in range(floats.shape[2]):
            floats[0, i, round] = clc.random.uniform()
            floats[1, i, round] = clc.random.uniform(-2, 6, np.float32)
            floats[2, i, round] = clc.random.normal()
            floats[3, i, round] = clc.random.normal(3, 0.5, dtype=np.float32)
            dice[i, round] = clc.random.integers(-2, 4)

    floats, dice = np.zeros((4, 2000, 10), np.float32), np.zeros((2000, 10), np.int32)
    draw(floats, dice, global_size=2000)
    erf = np.vectorize(math.erf)
    assert distance(floats[0], lambda x: x) < 1.95
    assert distance(floats[1], lambda x: (x + 2) / 8) < 1.95
    assert distance(floats[2], lambda x: (1 + erf(x / 2**0.5)) / 2) < 1.95
    assert distance(floats[3], lambda x: (1 + erf((x - 3) * 2**0.5)) / 2) < 1.95
    faces, counts = np.unique(dice, return_counts=True)
    assert faces.tolist() == [-2, -1, 0, 1, 2, 3]
    assert np.abs(counts - dice.size / 6).max() < 4 * (dice.size / 6) ** 0.5
    neighbours = [np.roll(floats[0], 1, axis) for axis in (0, 1)]
    correlations = np.corrcoef([each.ravel() for each in (*floats, dice, *neighbours)])
    assert np.abs(correlations - np.eye(7)).max() < 4.5 / dice.size**0.5


@clc.kernel
def draw_bits(out):
    out[clc.global_id(0), clc.global_id(1)] = clc.random.integers(2**62)


def drawn(**launch):
    out = np.zeros((6, 10), np.int64)
    draw_bits(out, global_size=out.shape, **launch)
    return out


def test_launches_are_fresh_and_follow_from_the_seed(device):
    clc.random.seed(5)
    first, second = drawn(), drawn()
    clc.random.seed(5)
    np.testing.assert_array_equal([drawn(local_size=(3, 2)), drawn()], [first, second])
    clc.random.seed(6)
    other = drawn()
    clc.random.seed(None)
    assert np.unique([first, second, other, drawn()]).size == 4 * first.size


def test_a_seed_in_the_kernel_fixes_the_stream_on_every_device(device, target):
    @clc.kernel
    def draw(seed, whole, fractions):
        i = clc.global_id()
        clc.random.uniform()
        clc.random.seed(seed)
        fractions[i] = clc.random.uniform(dtype=np.float32), clc.random.uniform(dtype=np.float32)
        whole[i] = clc.random.integers(-(2**63), 2**63 - 1), clc.random.integers(250, 256, np.uint8)

    whole, fractions = np.zeros((5, 2), np.int64), np.zeros((5, 2), np.float32)
    draw((7 << 32) + 9, whole, fractions, global_size=5)
    for i in range(5):
        blocks = [[int(word) for word in clc.random.philox((n, 0, i, 0), (9, 7))] for n in range(3)]
        assert fractions[i].tolist() == [(blocks[0][0] >> 8) / 2**24, (blocks[0][2] >> 8) / 2**24]
        bits = [a << 96 | b << 64 | c << 32 | d for a, b, c, d in blocks]
        assert whole[i].tolist() == [-(2**63) + (bits[1] * (2**64 - 1) >> 128), 250 + (bits[2] * 6 >> 128)]


def test_an_empty_or_oversized_range_raises(device):
    @clc.kernel
    def draw(out, low, high):
        out[0] = clc.random.integers(low, high, np.int8)

    out = np.zeros(1, np.int8)
    with pytest.raises(ValueError, match="no integer from 3 to below 3"):
        draw(out, 3, 3, global_size=1)
    with pytest.raises(ValueError, match="do not fit"):
        draw(out, 0, 129, global_size=1)
    draw(out, 127, 128, global_size=1)
    assert out[0] == 127


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: clc.random.uniform(dtype=np.int32), "draws floats, not int32"),
        (lambda: clc.random.integers(4, dtype=np.float32), "draws integers, not float32"),
        (lambda: clc.random.integers(2.5), "an integer is needed"),
        (lambda: clc.random.seed(), "a number is needed here, not None"),
    ],
)
def test_misuse_is_refused(misuse, message):
    @clc.kernel
    def run(out):
        out[0] = misuse()

    with pytest.raises(clc.CompileError, match=message):
        run.compile(np.zeros(1, np.float32))


def test_drawing_on_the_host_is_refused():
    with pytest.raises(RuntimeError, match="inside a kernel"):
        clc.random.uniform()
