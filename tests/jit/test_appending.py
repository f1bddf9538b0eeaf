"""A loop that appends to a list compiles, and the list gets what CPython would give it."""

import numpy as np
import pytest

import cl_array as xp
from jit_checks import agrees, assert_same, compiled, floats


def history(a, steps):
    sizes, marks, frames = [1.5], [], []
    for step in range(steps):
        a = a * 0.5 + 1
        sizes.append(np.abs(a).max())
        for k in range(step):
            if a[k % len(a)] > 1:
                marks.append((step, float(a[0]), k > 1))
        if step % 2:
            frames.append(a.copy())
        if sizes is None or step > 5:
            break
    return sizes, marks, frames


def test_numbers_tuples_and_arrays_are_appended_in_compiled_code():
    jitted = xp.jit(history, strict=True)
    for steps in (0, 3, 20):
        with compiled():
            assert_same(jitted(floats(5), steps), history(floats(5), steps))


def test_a_list_of_device_arrays(device):
    found = xp.jit(history, strict=True)(xp.asarray(floats(5, dtype=np.float32)), 4)
    expected = history(floats(5, dtype=np.float32), 4)
    assert_same(([each.get() for each in found[2]], found[1]), (expected[2], expected[1]))


def written_later(a, kept, other):
    for _ in range(3):
        a = a + 1
        kept.append(a)
        a[0] = -1


def twice(a, kept, other):
    for _ in range(3):
        b = a + 1
        kept.append(b)
        kept.append(b)
    kept[0][0] = 7


def one_row(a, kept, other):
    row = [0, 1]
    for _ in a:
        kept.append(row)
    kept[0][0] = 7


def read_back(a, kept, other):
    for value in a:
        kept.append(value + len(other))


def mixed(a, kept, other):
    for value in a:
        kept.append(value)
        kept.append(1)


def endless(a, kept, other):
    while a[0] < 9:
        a += 1
        kept.append(a.sum())


@pytest.mark.parametrize("function", [written_later, twice, one_row, read_back, mixed, endless])
def test_what_a_copy_cannot_stand_for_is_left_to_cpython(function):
    def run(a):
        kept = []
        print(end="")  # The list is then one from outside the region.
        function(a, kept, kept)
        return kept

    agrees(run, lambda: (floats(5),), strict=False)


def test_a_comprehension_keeps_arrays_and_not_their_contents():
    def step(u):
        u += 1
        return u

    def rounds(u):
        for _ in range(2):
            u = np.array([(step(u)[:],) for _ in range(len(u))]).sum(axis=0)[0]
        return u

    agrees(rounds, lambda: (floats(20),), strict=False)
    agrees(lambda u: np.array([step(u).copy() for _ in range(len(u))]), lambda: (floats(20),))
