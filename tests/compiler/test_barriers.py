"""Every item reaches every barrier, whether it is padding, has returned or has failed."""

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler.extend import stop_unless
from compiler.cpython_oracle import i32, zeros


def test_group_sums_leave_padding_out(target):
    @clc.kernel
    def sums(a, out):
        shared, place = clc.local_array(32, np.int32), clc.local_id()
        shared[place] = 0
        stop_unless(clc.global_id() < len(a))
        shared[place] = a[clc.global_id()]
        half = 16
        while half:
            clc.barrier()
            if place < half:
                shared[place] += shared[place + half]
            half //= 2
        if place == 0:
            out[clc.group_id()] = shared[0]

    for _ in range(50):
        out = zeros(3, dtype=np.int32)
        sums(np.ones(70, np.int32), out, global_size=96, local_size=32)
        assert out.tolist() == [32, 32, 6]


def test_one_item_stores_between_two_barriers(target):
    @clc.kernel
    def relay(out):
        shared = clc.local_array(1, np.int32)
        clc.barrier()
        if clc.local_id() == 0:
            shared[0] = 4
        clc.barrier()
        if clc.local_id() == 0:
            out[0] = shared[0] + 1

    for size in (8, 16, 32, 64):
        out = i32(0)
        relay(out, global_size=size, local_size=size)
        assert out[0] == 5


def test_an_item_sees_what_another_stored_over_its_own_value(target):
    @clc.kernel
    def overwritten(x, out):
        i, j = clc.global_id(), clc.local_id()
        found, marks = clc.local_array(1, np.int32), clc.local_array(4, np.int32)
        found[0] = marks[j] = 0
        clc.barrier()
        if x[i]:
            found[0] = marks[3 - j] = 1
        clc.barrier()
        out[i] = 10 * found[0] + marks[j]

    out = zeros(8, dtype=np.int32)
    overwritten(i32(0, 1, 0, 0, 0, 0, 0, 0), out, global_size=8, local_size=4)
    assert out.tolist() == [10, 10, 11, 10, 0, 0, 0, 0]


def test_an_unwritten_local_element_is_one_number_to_a_check_and_its_access(target):
    @clc.kernel
    def careless(out):
        shared = clc.local_array(4, np.int64)
        for k in range(2):
            shared[k] = 1
        clc.barrier()
        out[shared[3] + clc.local_id()] = 1

    out = zeros(8, dtype=np.int32)
    careless(out, global_size=8, local_size=8)
    assert out.tolist() == [1] * 8


def rotate(steps, a, out):
    """Pass values round the group's live items, as many times as the group is told."""
    shared, place, i = clc.local_array(8, np.int32), clc.local_id(), clc.global_id()
    if i >= len(out):
        return
    live = min(8, len(out) - (i - place))
    value = a[i]
    for _ in range(steps[clc.group_id()]):
        shared[place] = value
        clc.barrier()
        value = shared[(place + 1) % live]
        clc.barrier()
    out[i] = value


def rotate_while(steps, a, out):
    shared, place, i = clc.local_array(8, np.int32), clc.local_id(), clc.global_id()
    if i >= len(out):
        return
    live = min(8, len(out) - (i - place))
    value, left = a[i], steps[clc.group_id()]
    while True:
        if left == 0:
            break
        shared[place] = value
        clc.barrier()
        value = shared[(place + 1) % live]
        clc.barrier()
        left -= 1
    out[i] = value


@pytest.mark.parametrize("function", [rotate, rotate_while])
def test_a_loop_of_barriers_whose_length_is_data(target, function):
    kernel, steps, a = clc.kernel(function), i32(3, 0, 2), np.arange(21, dtype=np.int32)
    expected = np.concatenate([np.roll(a[8 * group : 8 * group + 8], -steps[group]) for group in range(3)])
    out = np.zeros_like(a)
    kernel(steps, a, out, global_size=24, local_size=8)
    np.testing.assert_array_equal(out, expected)

    # First one item of the last group fails, and then all of them.
    for arguments, message in (((steps, a[:20]), "index 20 .* `a`"), ((steps[:2], a), "index 2 .* `steps`")):
        result = cl.Buffer.from_host(np.zeros_like(a))
        with pytest.raises(IndexError, match=message):
            kernel(*arguments, result, global_size=24, local_size=8)
        np.testing.assert_array_equal(result.to_host()[:16], expected[:16])
    kernel(steps, a, out, global_size=24, local_size=8)
    np.testing.assert_array_equal(out, expected)


def test_odd_items_return_before_a_barrier(target):
    @clc.kernel
    def evens(out):
        if clc.global_id() % 2:
            return
        clc.barrier()
        out[clc.global_id()] = 1

    out = zeros(6, dtype=np.int32)
    evens(out, global_size=6, local_size=6)
    assert out.tolist() == [1, 0, 1, 0, 1, 0]


def test_items_fail_in_different_rounds_of_nested_loops(target):
    @clc.kernel
    def failing(limits, rounds, out):
        i = clc.global_id()
        for outer in range(rounds[0]):
            inner = 0
            while inner < rounds[1]:
                assert outer * rounds[1] + inner < limits[i], "too late"
                clc.barrier()
                out[i] += 1
                inner += 1
            if rounds[0] > 1:
                clc.barrier()
        out[i] += 100

    limits = i32(0, 1, 5, 11, 12, 99, 3, 12, *[2] * 8)
    out = cl.Buffer.from_host(zeros(16, dtype=np.int32))
    with pytest.raises(AssertionError, match="too late"):
        failing(limits, i32(3, 4), out, global_size=16, local_size=8)
    np.testing.assert_array_equal(out.to_host(), np.where(limits < 12, limits, 112))


def test_a_failed_item_leaves_a_loop_that_only_its_work_would_end(target):
    @clc.kernel
    def chase(links, out):
        i = place = clc.global_id()
        while place:
            place = links[place]
        clc.barrier()
        out[i] = 1

    out = cl.Buffer.from_host(zeros(4, dtype=np.int32))
    with pytest.raises(IndexError, match="index 9 "):
        chase(i32(0, 0, 9, 1), out, global_size=4, local_size=4)
    assert out.to_host().tolist() == [1, 1, 0, 1]


def test_a_group_whose_step_is_zero_fails_and_does_not_spin(target):
    @clc.kernel
    def stepping(out, step):
        for k in range(0, 6, step):
            clc.barrier()
            out[clc.global_id()] += 12 // (k + step)

    out = zeros(4, dtype=np.int32)
    stepping(out, 2, global_size=4, local_size=4)
    assert out.tolist() == [6 + 3 + 2] * 4
    with pytest.raises(ValueError, match="must not be zero"):
        stepping(out, 0, global_size=4, local_size=4)


def test_a_private_array_lives_across_a_barrier_in_the_largest_group(target):
    @clc.kernel
    def keep(picks, out):
        i, mine = clc.global_id(), np.empty(256, np.int32)
        for k in range(256):
            mine[k] = i + k
        clc.barrier()
        out[i] = mine[picks[i]]

    size = keep.compile(i32(0), i32(0)).max_work_group_size
    picks, out = np.arange(size, dtype=np.int32) * 7 % 256, zeros(size, dtype=np.int32)
    keep(picks, out, global_size=size, local_size=size)
    np.testing.assert_array_equal(out, np.arange(size) + picks)


def test_a_barrier_that_depends_on_the_group(target):
    @clc.kernel
    def by_group(out):
        shared, place = clc.local_array(4, np.int32), clc.local_id()
        shared[place] = place
        if clc.global_id() // 4 % 2:
            clc.barrier()
            out[clc.global_id()] = shared[3 - place]

    out = zeros(8, dtype=np.int32)
    by_group(out, global_size=8, local_size=4)
    assert out.tolist() == [0, 0, 0, 0, 3, 2, 1, 0]
