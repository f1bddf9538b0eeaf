"""Sorting, searching in sorted arrays, and sets."""

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from array_checks import agree, both_refuse, fitted, same, whole_numbers

SPECIAL = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1.5, -1.5, 1e-45, -1e-45], "f4")


def special_values(count, dtype="f4"):
    return np.random.default_rng(1).choice(SPECIAL, count).astype(fitted(dtype))


def assert_sorts_stably(values, axis=-1):
    ours = xp.asarray(values)
    assert xp.sort(ours, axis).get().tobytes() == np.sort(values, axis, stable=True).tobytes()
    same(xp.argsort(ours, axis), np.argsort(values, axis, stable=True))


@pytest.mark.parametrize("length", [0, 1, 2, 256, 257, 1024, 1025, 20_011, 300_007])
def test_sorting_is_stable_around_every_tile_size(device, length):
    assert_sorts_stably(whole_numbers(length, "i4", -(2**31), 2**31) // 3_000_017 * 3_000_017)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_zeros_and_nans_keep_their_order_and_their_bits(device, dtype):
    assert_sorts_stably(special_values(100, dtype))
    assert_sorts_stably(special_values(5000, dtype))


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "i8", "u8", "f2"])
def test_every_dtype_sorts(device, dtype):
    values = whole_numbers(1500, dtype, -300, 300)
    agree(lambda np, a: np.sort(a), values)


def test_a_gpu_with_more_local_memory_sorts_longer_tiles():
    roomy = cl.device().restricted(type="gpu")
    keys = whole_numbers(20_011, "i4", -(2**31), 2**31)
    same(xp.argsort(xp.asarray(keys, device=roomy)), keys.argsort(stable=True))


def test_complex_numbers_sort_as_in_numpy(device):
    values = np.stack([special_values(80), special_values(80)[::-1]], axis=1).view("c8")[:, 0]
    same(xp.argsort(xp.asarray(values)), np.argsort(values, stable=True))
    agree(lambda np, a: np.sort(a), whole_numbers(80, "c8", 0, 5))


def test_any_axis_sorts(device):
    for axis in (0, 1, None):
        assert_sorts_stably(whole_numbers((3, 1100)), axis)
    agree(lambda np, a: a[1].sort(), whole_numbers((3, 100)))


def test_descending_order_is_stable_too(device):
    values = whole_numbers(100, "i4")
    same(xp.sort(xp.asarray(values), descending=True), np.sort(values)[::-1])
    same(xp.argsort(xp.asarray(values), descending=True), np.argsort(-values, stable=True))


def test_lexsort_and_partition(device):
    values = whole_numbers(100)
    agree(lambda np, a, b: np.lexsort((a, b)), values, whole_numbers(100, high=-45))
    agree(lambda np, a: (np.partition(a, 30)[30], a[np.argpartition(a, [3, -2])][-2]), values)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(device, side):
    table = np.sort(special_values(37))
    table = table[(table == 0) | ~(abs(table) < 1)]
    agree(lambda np, a, v: np.searchsorted(a, v, side), table, SPECIAL[:8].reshape(2, 4))
    agree(lambda np, a, v: np.searchsorted(a[:0], v, side), table, SPECIAL)
    agree(lambda np, a: np.searchsorted(a, a, side, np.argsort(a)), whole_numbers(50))
    agree(lambda np, a: np.searchsorted(a, 2.5, side), np.arange(5, dtype="i2"))


def test_digitize_takes_rising_and_falling_edges(device):
    edges = np.array([-20, 0, 0, 7], "f4")
    for right in (False, True):
        for bins in (edges, edges[::-1]):
            agree(lambda np, x, bins, right=right: np.digitize(x, bins, right), whole_numbers(200), bins)


def test_isin_compares_exactly(device):
    agree(lambda np, a, b: (np.isin(a, b), np.isin(a, b, invert=True)), SPECIAL[:8], SPECIAL[1:5])
    agree(lambda np, a, b: np.isin(a, b), np.array([-1, 255, 511, 3], "i2"), np.array([255, 3], "u1"))
    agree(lambda np, a: np.isin(a, a[:0]), whole_numbers(3))


def test_unique_gives_indices_inverse_and_counts(device):
    for values in (whole_numbers((40, 50)), whole_numbers(0), whole_numbers(())):
        agree(lambda np, a: np.unique(a, True, True, True), values)
    agree(lambda np, a: np.unique(a, True, True, True, axis=1), whole_numbers((2, 30), low=0, high=3))


def test_nans_are_one_value_only_to_numpys_unique(device):
    values = np.array([2, np.nan, 1, np.nan, 2], "f4")
    agree(lambda np, a: (np.unique(a), *np.unique_all(a), *np.unique_inverse(a)), values)
    same(xp.unique_values(values), np.sort(np.unique_values(values)))
    assert xp.unique_counts(values).counts.tolist() == [1, 2, 1, 1]


@pytest.mark.parametrize("name", ["union1d", "intersect1d", "setdiff1d", "setxor1d"])
def test_arrays_as_sets(device, name):
    agree(lambda np, a, b: getattr(np, name)(a, b), whole_numbers(70), whole_numbers(60, seed=1))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda np, a: np.sort(a, axis=2),
        lambda np, a: np.sort(a[0, 0]),
        lambda np, a: np.sort(a, kind="bogosort"),
        lambda np, a: np.sort(a, order="x"),
        lambda np, a: np.partition(a, 5),
        lambda np, a: np.lexsort((a[0], a[:, 0])),
        lambda np, a: np.searchsorted(a, 1),
        lambda np, a: np.searchsorted(a[0], 1, "middle"),
        lambda np, a: np.searchsorted(a[0], 1, sorter=[0, 1]),
        lambda np, a: np.searchsorted(a[0], 1, sorter=[9] * 5),
        lambda np, a: np.digitize(a, np.asarray([1, 3, 2], "f4")),
        lambda np, a: np.unique(a, axis=2),
    ],
)
def test_mistakes_raise_numpys_errors(device, mistake):
    both_refuse(mistake, whole_numbers((4, 5)))


def test_an_intersection_tells_where_its_values_came_from(device):
    agree(
        lambda np, a, b: np.intersect1d(a, b, return_indices=True),
        whole_numbers(70),
        whole_numbers(60, seed=1),
    )


def test_records_are_refused(device):
    with pytest.raises(TypeError, match="select a field"):
        xp.sort(xp.zeros(3, dtype=[("x", "f4")]))


def test_a_descending_partition_keeps_nan_last(device):
    a = xp.asarray([2, np.nan, 5, 1, 4], "f4")
    for found in (xp.partition(a, 1, descending=True), a[a.argpartition(1, descending=True)]):
        assert found[:2].tolist() == [5, 4]
    a.partition(3, descending=True)
    assert a[3] == 1 and xp.isnan(a[4])
