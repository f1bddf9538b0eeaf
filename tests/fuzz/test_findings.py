"""Faults that the fuzzer found, each reduced to a small kernel or stored whole in `findings`."""

from pathlib import Path

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from fuzz import stored
from fuzz.trial import litter, trial

FINDINGS = sorted(Path(__file__).with_name("findings").glob("*.txt"))


@pytest.mark.parametrize("file", FINDINGS, ids=lambda file: file.stem)
def test_a_kernel_that_fails_only_whole(device, target, file):
    if "fp64" not in device.features:
        pytest.skip("the stored kernels may use float64")
    program, seed = stored.loads(file.read_text("utf-8"))
    counts, problem = trial(program, seed, [target], once=True)
    assert problem is None, f"{problem.kind}: {problem.detail}"
    assert counts["kernels agreed"]


def test_an_item_that_has_stopped_cannot_fail_a_check_that_is_the_same_for_its_group(target):
    @clc.kernel
    def late(a, first, second, leave):
        i = clc.global_id()
        if i >= leave:
            return
        a[i] = a[i + first]
        clc.barrier()
        if clc.group_id() == 1:
            a[i] = a[second]
        clc.barrier()

    a = np.zeros(16, np.int32)
    late(a, 0, 99, 8, global_size=16, local_size=8)
    cl.synchronize()
    with pytest.raises(IndexError, match=r"a\[i \+ first\]"):
        late(a, 8, 99, 16, global_size=16, local_size=8)
        cl.synchronize()


@pytest.mark.parametrize("local_size", [1, 3, 32])
def test_loops_add_and_multiply_floats_in_the_order_written(target, local_size):
    def totals(row, out, step):
        total = clock = some = nested = np.float32(0)
        product, pair = np.float32(1), np.zeros(2, np.float32)
        for x in row:
            total += x * x
        for x in row:
            product *= x + 0.5
        for x in row:
            if x > 0.2:
                some -= x
        for _ in row:
            clock += step
        for x in row:
            pair += x
        for k in range(len(row) // 2):
            for j in range(2):
                nested += row[2 * k + j]
        k = 0
        while k < len(row):
            out[0] += np.float32(k) * step
            k += 1
        out[1:] = total, product, some, clock, pair[1], nested, sum(row)

    @clc.kernel
    def each_row(rows, out, step):
        totals(rows[clc.global_id()], out[clc.global_id()], step)

    rows, step = np.random.default_rng(0).random((12, 200), np.float32), np.float32(0.1)
    found, wanted = np.zeros((2, 12, 8), np.float32)
    each_row(rows, found, step, global_size=len(rows), local_size=local_size)
    for row, out in zip(rows, wanted, strict=True):
        totals(row, out, step)
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("waits", [False, True])
def test_items_take_their_own_branch_after_a_loop_that_all_run_alike(target, waits):
    def work(row, out, waits):
        total = 0
        for k in range(len(row)):
            total += int(row[k])
            if waits:
                clc.barrier()
            out[0] += 1
        if total == 0:
            for k in range(1, 70):
                out[k] = out[k - 1] * 3 + k

    @clc.kernel
    def each_row(rows, out):
        work(rows[clc.global_id()], out[clc.global_id()], waits)

    rows = np.random.default_rng(0).integers(-1, 2, (16, 5))
    found, wanted = np.zeros((2, 16, 70), np.int64)
    each_row(rows, found, global_size=16, local_size=8)
    with np.errstate(over="ignore"):
        for row, out in zip(rows, wanted, strict=True):
            work(row, out, False)
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("dtype", "length"), [("u2", 2), ("i2", 2), ("i1", 2), ("u1", 4), ("i2", 4), ("i4", 2)]
)
def test_a_tiny_private_array_takes_a_run_time_index(target, dtype, length):
    def work(row, i):
        tiny = row.copy()
        tiny[int(i > 31) - 2] = 7
        return tiny[0] + tiny[int(i % 3 > 0)] + tiny[i % length]

    @clc.kernel
    def each_row(rows, out):
        i = clc.global_id()
        out[i] = work(rows[i], i)

    rows, out = np.random.default_rng(0).integers(0, 30, (64, length)).astype(dtype), np.zeros(64, dtype)
    each_row(rows, out, global_size=64)
    assert out.tolist() == [work(row, i) for i, row in enumerate(rows)]


@pytest.mark.parametrize(
    "choose",
    [
        lambda x: int(x > 0),
        lambda x: 2 if x > 0 else 0,
        lambda x: min(max(x, 0), 1),
        lambda x: -int(x < 3),
        lambda x: (x - 1) >> 63,
    ],
)
def test_items_choose_between_two_elements_of_a_private_array(target, choose):
    def work(row):
        counts = row[:4].copy()
        counts[choose(int(row[4]))] += 1000
        return counts[0] + 100 * counts[row[1] & 3]

    @clc.kernel
    def each_row(rows, out):
        out[clc.global_id()] = work(rows[clc.global_id()])

    rows, out = np.random.default_rng(0).integers(-9, 9, (64, 5), np.int32), np.zeros(64, np.int64)
    each_row(rows, out, global_size=64)
    assert out.tolist() == [work(row) for row in rows]


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_complement_beside_maxima_of_64_bits(target, dtype):
    def work(row):
        w, x, y, z = row[0], row[1], row[2] + ~row[4], row[3]
        total = w + x + y + z
        row[:] = max(w, total), max(x, total), max(y, total), max(z, total), max(~row[4], w)

    @clc.kernel
    def each_row(rows):
        work(rows[clc.global_id()])

    # Too few items to fill a vector, since Intel's fault is in its scalar code for AVX-512.
    rows = np.random.default_rng(0).integers(0, 999, (3, 5)).astype(dtype)
    wanted = rows.copy()
    each_row(rows, global_size=3)
    with np.errstate(over="ignore"):
        for row in wanted:
            work(row)
    assert rows.tolist() == wanted.tolist()


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float32])
def test_a_private_array_of_zeros_holds_zeros(target, dtype):
    @clc.kernel
    def read(out):
        i = clc.global_id()
        out[i] = np.zeros(4, dtype)[i % 4]

    out = np.ones(64, dtype)
    litter()
    read(out, global_size=64)
    assert not out.any()


def test_an_index_into_a_private_array_that_no_item_uses(target):
    @clc.kernel
    def chosen_item(rows, k):
        i = clc.global_id()
        mine = rows[i, :8].copy()
        for _ in range(rows[i, 0]):
            mine[:] = mine[::-1]
        if i % 8 == k:
            rows[i, 1] = mine[k]

    rows = np.arange(512, dtype=np.int32).reshape(64, 8) % 5
    wanted = rows.copy()
    chosen_item(rows, 2**40, global_size=64)
    assert rows.tolist() == wanted.tolist()


def test_nested_loops_that_keep_only_their_last_value_end(target):
    def last_difference(out, a, b, n, stride):
        last = np.float32(1)
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                last = a[j * stride + min(i + 1, n - 1)] / np.float32(2) - b[n * i + j]
        out[0] = last

    a, found, wanted = np.arange(25, dtype=np.float32), np.zeros(1, np.float32), np.zeros(1, np.float32)
    clc.kernel(boundscheck=False)(last_difference)(found, a, a.copy(), 5, 5, global_size=1, local_size=1)
    last_difference(wanted, a, a, 5, 5)
    assert found == wanted
