"""Loops that a pass or a plan might get wrong, at sizes for which they are transformed."""

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from cl_array._jit.back import kernels
from jit_checks import agrees, floats


def ones(*shape):
    return np.ones(shape, np.float32)


def last_kept(counts, out):
    found = -1
    for i in range(len(counts)):
        out[i] = np.sin(out[i])
        if counts[i] == 0:
            continue
        found = i
    return found


def last_visited(counts, out):
    found = -1
    for i in range(len(counts)):
        for j in range(counts[i]):
            out[i, j] = np.sin(out[i, j])
            found = i + j
    return found


def last_of_all(counts, out):
    for i in range(len(counts)):
        for j in range(out.shape[1]):
            out[i, j] = found = np.sin(out[i, j]) * 0 + i + j
    return found


@pytest.mark.parametrize("function", [last_kept, last_visited, last_of_all], ids=lambda each: each.__name__)
def test_a_variable_keeps_its_value_through_the_iterations_that_do_not_set_it(function):
    counts, compiled = np.repeat([8, 0], 20_000), xp.jit(function, strict=True)
    assert compiled(counts, ones(40_000, 8)) == function(counts, ones(40_000, 8))
    assert ("parallel" in compiled.explain(counts, ones(40_000, 8))) == (function is last_of_all)


def test_an_array_from_a_loop_may_serve_only_as_a_mask_afterwards():
    def clear(a, mask, steps):
        for _ in range(steps):
            mask = np.roll(mask, 1)
        a[mask] = 0

    agrees(clear, lambda: (ones(9), np.arange(9) < 3, 31))


def test_scratch_memory_holds_the_first_length_of_an_array_that_a_loop_changes():
    def narrow(a, out):
        length = len(a)
        for step in range(len(out)):
            work = np.ones(length)
            work[::2] = step
            out[step] = work.sum()
            length = 2

    agrees(narrow, lambda: (ones(20), np.ones(30)))


def test_a_store_is_not_forwarded_past_another_to_the_same_element():
    def pairs(a, b):
        for i in range(1, len(b)):
            a[i - i // 2] = a[i - 1 - (i - 1) // 2] + 1
            b[i] = a[i - 1 - (i - 1) // 2]

    agrees(pairs, lambda: (floats(9), floats(9)))


def test_a_group_stops_when_the_item_that_would_end_its_loop_has_failed():
    def shuffle(a, places, clock):
        while clock[0] < 100:
            a[:] = a[places] + 1
            clock[0] += 1

    with cl.use_device("baseline"), pytest.raises(IndexError, match="index 999"):
        xp.jit(shuffle, strict=True)(ones(300), np.r_[999, :299], ones(5))


def test_an_inner_loop_may_have_more_iterations_than_32_bits_hold():
    assert kernels._unsigned_divmod(7, (1 << 32) + 2) == (0, 7)
