"""Cumulative functions and scans with users' functions."""

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from array_checks import agree, both_refuse, same, whole_numbers


@pytest.mark.parametrize("length", [0, 1, 2, 32, 33, 960, 961, 1921, 3840, 3841, 200_003])
def test_a_cumulative_sum_is_right_around_every_tile_size(device, length):
    agree(lambda np, a: np.cumsum(a), whole_numbers(length))


@pytest.mark.parametrize("shape", [(3, 5000), (5000, 3), (4, 70, 9), (40, 2100), (30_000, 9), (2, 0, 3)])
def test_a_cumulative_sum_runs_along_any_axis(device, shape):
    for axis in range(len(shape)):
        agree(lambda np, a, axis=axis: a.cumsum(axis), whole_numbers(shape))


def test_many_cores_share_one_line(device):
    many = cl.device().restricted(name="many cores")
    many.compute_units = 8
    values = whole_numbers(300_001)
    same(xp.cumsum(xp.asarray(values, device=many)), values.cumsum())


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "c8"])
def test_a_cumulative_sum_has_numpys_dtype(device, dtype):
    agree(lambda np, a: np.cumsum(a), whole_numbers(500, dtype, -2, 3))


def test_dtype_out_and_the_initial_value(device):
    values = whole_numbers(20)
    agree(lambda np, a: np.cumsum(a, dtype="i1"), values)
    agree(lambda np, a: np.cumsum(a, out=a), values)
    agree(lambda np, a: np.cumulative_sum(a, include_initial=True), values)
    agree(lambda np, a: np.cumulative_prod(a[:0], include_initial=True), values)
    agree(lambda np, a: np.cumprod(a[:4]), values)
    agree(lambda np, a: np.cumsum(a[3]), values)


def test_a_scan_reads_views_and_expressions(device):
    agree(lambda np, a: np.cumsum(a.T[::-1] * 2 + 1), whole_numbers((4, 5)))


def test_nan_spreads_unless_it_is_skipped(device):
    values = np.array([1, np.nan, 3, 2], "f4")
    agree(lambda np, a: (np.cumsum(a), np.nancumsum(a), np.maximum.accumulate(a)), values)


def last_positive(earlier, later):
    return later if later > 0 else earlier


def test_a_users_function_need_not_commute(device):
    values = whole_numbers(9000, "i4", -2000, 5)
    latest = np.maximum.accumulate(np.where(values > 0, np.arange(values.size), 0))
    same(xp.scan(last_positive, xp.asarray(values)), values[latest])


def test_a_users_function_decides_the_dtype_and_is_checked(device):
    half, table = np.float32(0.5), xp.arange(3, dtype="i2")
    same(xp.scan(lambda a, b: a + b + half, table), np.array([0, 1.5, 4], "f4"))
    with pytest.raises(IndexError, match="3"):
        xp.scan(lambda a, b: table[a + b], table).get()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda np, a: np.cumsum(a, axis=2),
        lambda np, a: np.cumsum(a, axis=0.5),
        lambda np, a: np.cumulative_sum(a),
        lambda np, a: np.cumsum(a, out=a[0]),
        lambda np, a: np.add.accumulate(a[0, 0]),
    ],
)
def test_mistakes_raise_numpys_errors(device, mistake):
    both_refuse(mistake, whole_numbers((4, 5)))


def test_a_function_that_is_not_associative_is_refused(device):
    with pytest.raises(TypeError, match="associative"):
        np.subtract.accumulate(xp.ones(4))


@pytest.mark.slow
def test_a_cumulative_sum_is_right_past_two_to_the_31_elements(device):
    size = 2**31 + 100_003
    if device.max_allocation_size < size:
        pytest.skip("the device cannot hold the array")
    steps = xp.ones(size, dtype=np.uint8)
    steps[5] = steps[2**31 + 7] = 4
    sums = xp.cumsum(steps, dtype=np.uint8)
    for start in (10, 2**30, 2**31 - 50_000, size - 100_000):
        places = np.arange(start, start + 100_000)
        expected = places + 4 + 3 * (places >= 2**31 + 7)
        same(sums[start : start + 100_000], expected.astype(np.uint8))
    assert int(xp.count_nonzero(sums[1:] - sums[:-1] != steps[1:])) == 0
    same(xp.flatnonzero(steps == 4), np.array([5, 2**31 + 7]))
