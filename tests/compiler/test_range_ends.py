"""Ranges and slices whose ends or steps are the extremes of 64 bits."""

import itertools

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl

LEAST, MOST = -(2**63), 2**63 - 1
ENDS = [LEAST, LEAST + 2, -3, 0, 1, 4, MOST - 2, MOST]


def backwards(start, stop, step):
    total = 0
    for rounds, k in zip(range(3), reversed(range(start, stop, step)), strict=False):
        total += (k & 255) << 8 * rounds
    return total


def backwards_by_one(start, stop, step):
    total = rounds = 0
    for k in reversed(range(start, stop)):
        total += (k & 255) + 1
        if (rounds := rounds + 1) == 3:
            break
    return total


def length(start, stop, step):
    return len(range(start, stop, step))


def contains(start, stop, step):
    return sum([(value in range(start, stop, step)) << bit for bit, value in enumerate((-2, 0, MOST - 1))])


@pytest.mark.parametrize("work", [backwards, backwards_by_one, length, contains])
def test_a_range_gives_pythons_answer_or_a_documented_overflow(target, work):
    @clc.kernel
    def once(given, out):
        out[0] = work(int(given[0]), int(given[1]), int(given[2]))

    for start, stop, step in itertools.product(ENDS, ENDS, [1, -1, 3, -3, LEAST, MOST]):
        span = stop - start if step > 0 else start - stop
        refused = start == LEAST if work is backwards_by_one else work is not contains and span > MOST
        out = np.full(1, -1)
        if refused:
            with pytest.raises(OverflowError, match="range must"):
                once(np.array([start, stop, step]), out, global_size=1)
                cl.synchronize()
        else:
            once(np.array([start, stop, step]), out, global_size=1)
            assert out[0] == work(start, stop, step), (start, stop, step)


def test_a_slice_takes_any_step(target):
    @clc.kernel
    def lengths(a, steps, out):
        step = int(steps[clc.global_id()])
        out[clc.global_id()] = len(a[::step]), len(a[2:2:step])

    a, steps = np.zeros(40, np.float32), np.array([step for step in ENDS if step])
    out = np.zeros((len(steps), 2), np.int64)
    lengths(a, steps, out, global_size=len(steps))
    assert out.tolist() == [[len(a[::step]), 0] for step in steps.tolist()]
