"""Atomics lose no update, return the old value, and refuse what a device cannot do."""

import numpy as np
import pytest

import cl_compiler as clc

ITEMS, GROUP = 4096, 64


def wide(device, *dtypes):
    """Those of the dtypes on which the device has atomics."""
    needs = {"i8": {"int64_atomics"}, "u8": {"int64_atomics"}, "f8": {"int64_atomics", "fp64"}}
    return [np.dtype(dtype) for dtype in dtypes if needs.get(dtype, set()) <= device.features]


def update(cells, value):
    clc.atomic_add(cells, 0, value)
    clc.atomic_sub(cells, 1, value)
    clc.atomic_min(cells, 2, value)
    clc.atomic_max(cells, 3, value)
    if cells.dtype.kind != "f":
        clc.atomic_and(cells, 4, value)
        clc.atomic_or(cells, 5, value)
        clc.atomic_xor(cells, -1, value)


def updated(cells, values):
    result = cells.copy()
    ufuncs = np.add, np.subtract, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor
    for cell, ufunc in enumerate(ufuncs[: 4 if cells.dtype.kind == "f" else 7]):
        result[cell] = ufunc.reduce(values, initial=cells[cell], dtype=cells.dtype)
    return result


def operands(dtype):
    """Values whose every partial result is exact, with the top bit set in half of the integers."""
    random = np.random.default_rng(0)
    if dtype.kind == "f":
        return random.integers(-500, 500, ITEMS).astype(dtype) / 4
    values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, ITEMS, dtype)
    return values & ~dtype.type(6) | 3 << 8


def test_contended_updates_of_global_memory(device, target):
    @clc.kernel
    def contend(problems):
        for cells, values in problems:
            update(cells, values[clc.global_id()])

    dtypes = wide(device, "i4", "u4", "f4", "i8", "u8", "f8")
    problems = tuple((np.array([1, 2, 3, 4, -1, 2, 7]).astype(dtype), operands(dtype)) for dtype in dtypes)
    expected = [updated(*problem) for problem in problems]
    contend(problems, global_size=ITEMS)
    for (cells, _), wanted in zip(problems, expected, strict=True):
        np.testing.assert_array_equal(cells, wanted, strict=True)


def test_contended_updates_of_local_memory(device, target):
    @clc.kernel
    def contend(problems):
        item, group = clc.local_id(), clc.group_id()
        for cells, values in problems:
            shared = clc.local_array(7, cells.dtype)
            if item < 7:
                shared[item] = cells[group, item]
            clc.barrier()
            update(shared, values[clc.global_id()])
            clc.barrier()
            if item < 7:
                cells[group, item] = shared[item]

    start = np.tile([1, 2, 3, 4, -1, 2, 7], (ITEMS // GROUP, 1))
    dtypes = wide(device, "i4", "u4", "f4", "i8", "u8", "f8")
    problems = tuple((start.astype(dtype), operands(dtype)) for dtype in dtypes)
    expected = [list(map(updated, cells, values.reshape(-1, GROUP))) for cells, values in problems]
    contend(problems, global_size=ITEMS, local_size=GROUP)
    for (cells, _), wanted in zip(problems, expected, strict=True):
        np.testing.assert_array_equal(cells, wanted)


def test_each_item_sees_another_old_value(device, target):
    @clc.kernel
    def take_turns(problems):
        i = clc.global_id()
        for cells, olds in problems:
            olds[0, i] = clc.atomic_add(cells, 0, 1)
            olds[1, i] = clc.atomic_exchange(cells, 1, i + 1)
            olds[2, i] = clc.atomic_cas(cells, 2, 0, i + 1)

    dtypes = wide(device, "i4", "f4", "u8", "f8")
    problems = tuple((np.zeros(3, dtype), np.zeros((3, 1000), dtype)) for dtype in dtypes)
    take_turns(problems, global_size=1000)
    for cells, (tickets, swapped, compared) in problems:
        assert sorted(tickets) == list(range(1000))
        assert sorted([*swapped, cells[1]]) == list(range(1001))
        (winner,) = np.flatnonzero(compared == 0)
        assert set(np.delete(compared, winner)) == {cells[2]} == {winner + 1}


@pytest.mark.parametrize("fastmath", [False, True])
def test_floats_end_on_nan_and_order_zeros(device, target, fastmath):
    @clc.kernel(fastmath=fastmath)
    def combine(sums, lows, highs, offered):
        cell = clc.global_id(1)
        clc.atomic_add(sums, cell, offered[cell])
        clc.atomic_min(lows, cell, offered[cell])
        clc.atomic_max(highs, cell, offered[cell])

    edges = np.float32([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 2, -3])
    held, offered = (grid.ravel() for grid in np.meshgrid(edges, edges))
    sums, lows, highs = held.copy(), held.copy(), held.copy()
    combine(sums, lows, highs, offered, global_size=(32, held.size))
    np.testing.assert_array_equal(lows, np.minimum(held, offered))
    np.testing.assert_array_equal(highs, np.maximum(held, offered))
    zeros = (held == 0) & (offered == 0)
    np.testing.assert_array_equal(np.signbit(lows[zeros]), (np.signbit(held) | np.signbit(offered))[zeros])
    np.testing.assert_array_equal(np.signbit(highs[zeros]), (np.signbit(held) & np.signbit(offered))[zeros])
    if not fastmath:
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(sums, held + 32 * offered)


def test_a_sum_keeps_denormals_where_plain_addition_does(device):
    @clc.kernel
    def add(plain, atomic, addends):
        i = clc.global_id()
        plain[i] += addends[i]
        clc.atomic_add(atomic, i, addends[i])

    plain, addends = (
        np.float32([1e-40, 1e-40, 0, 3e-38, 1e-40]),
        np.float32([1e-40, 0, 1e-44, -2.9e-38, 1e-30]),
    )
    add(plain, atomic := plain.copy(), addends, global_size=5)
    assert atomic.tobytes() == plain.tobytes()


def test_views_fields_and_complex_numbers(device, target):
    @clc.kernel
    def scatter(table, bins, waves):
        i = clc.global_id()
        clc.atomic_add(table, (i % 2, -1), 1)
        clc.atomic_add(table[2], i % 3, 2)
        clc.atomic_add(bins["weight"], i % 2, 0.5)
        clc.atomic_max(bins[i % 2]["last"], 1, i)
        clc.atomic_sub(waves, 1, 1 - 2j)

    whole = np.zeros((3, 6), np.int32)
    bins = np.zeros(2, np.dtype([("tag", "u1"), ("weight", "f4"), ("last", "i4", 2)], align=True))
    waves = np.zeros(2, np.complex64)
    scatter(whole[:, ::2], bins, waves, global_size=60)
    assert whole.tolist() == [[0, 0, 0, 0, 30, 0], [0, 0, 0, 0, 30, 0], [40, 0, 40, 0, 40, 0]]
    assert bins["weight"].tolist() == [15, 15]
    assert bins["last"].tolist() == [[0, 58], [0, 59]]
    assert waves.tolist() == [0, -60 + 120j]


def test_a_bad_index_raises_and_touches_nothing_else(device):
    @clc.kernel
    def count(bins, keys):
        clc.atomic_add(bins, keys[clc.global_id()], 1)

    whole = np.zeros(6, np.int32)
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        count(whole[1:5], np.int32([4, 0]), global_size=2)
    assert whole[[0, 5]].tolist() == [0, 0]


@clc.kernel
def add_to(array, value):
    clc.atomic_add(array, 0, value)


@clc.kernel
def set_bits(array, value):
    clc.atomic_or(array, 0, value)


@clc.kernel
def add_to_element(array, value):
    clc.atomic_add(array[0], 0, value)


@clc.kernel
def add_to_own(array, value):
    clc.atomic_add(np.zeros(2, array.dtype), 0, value)


@clc.kernel
def add_to_field(array, value):
    clc.atomic_add(array["count"], 0, value)


@pytest.mark.parametrize(
    ("kernel", "dtype", "value", "message"),
    [
        (add_to, "i2", 1, "cannot update an array of int16"),
        (add_to, "f2", 1, "cannot update an array of float16"),
        (add_to, "i4", 1.5, "cannot put a float into an array of int32"),
        (add_to, "f4", 1j, "needs a real number"),
        (set_bits, "f4", 1, "Use 32- or 64-bit integers"),
        (add_to_element, "i4", 1, r"rather than atomic_add\(a\[i\]"),
        (add_to_own, "i4", 1, "private to each"),
        (add_to_field, [("tag", "u1"), ("count", "i4")], 1, "needs aligned elements"),
    ],
)
def test_misuse_is_refused_at_its_line(kernel, dtype, value, message):
    with pytest.raises(clc.CompileError, match=message) as caught:
        kernel.compile(np.zeros(2, dtype), value)
    assert "clc.atomic_" in str(caught.value)


def test_a_device_without_wide_atomics_says_so(device):
    counts = np.zeros(1, np.int64)
    if "int64_atomics" in device.features:
        add_to(counts, 2**40, global_size=3)
        assert counts[0] == 3 * 2**40
    else:
        with pytest.raises(clc.CompileError, match=r"atomic_add\(\) on int64 needs int64_atomics"):
            add_to(counts, 2**40, global_size=3)


def test_outside_a_kernel_the_error_says_so():
    with pytest.raises(RuntimeError, match=r"atomic_add\(\) can only be called inside a kernel"):
        clc.atomic_add(np.zeros(1), 0, 1)
