"""Numbers, ranges and slices in `jit` functions mean what they do in CPython."""

import math

import numpy as np

from jit_checks import agrees, floats


def test_a_range_whose_direction_only_the_run_decides():
    def sweep(a, steps):
        for step in steps:
            first, last = (0, len(a)) if step > 0 else (len(a) - 1, -1)
            for i in range(first, last, step):
                a[i] += a[i - 1]

    agrees(sweep, lambda: (floats(7), np.array([1, -1, 2, -3])), lambda: (floats(7), np.array([1, 0])))


def test_a_slice_whose_direction_only_the_run_decides():
    def totals(a, out, steps):
        for i, step in enumerate(steps):
            out[i] = np.cumsum(a[::step]).sum() + a[-2:1:step].sum() + a[1:40:step].sum()

    agrees(totals, lambda: (floats(7), floats(4), np.array([1, -1, 2, -3])))


def test_a_step_of_zero_on_a_path_not_taken_does_no_harm():
    def halve(m, k, level):
        for i in range(1, len(m)):
            if m[i, 0] > level:
                m[i, ::k] = np.cumsum(m[i - 1, ::k])

    agrees(halve, lambda: (floats(5, 6), 0, 100), lambda: (floats(5, 6), 0, 0), lambda: (floats(5, 6), 2, 0))


def test_a_negative_power_of_an_int_is_a_float():
    def weigh(a):
        for i in range(len(a)):
            a[i] *= 2**-i + 2**i

    def weigh_both_ways(a):
        for i in range(len(a)):
            a[i] *= 2 ** (i - 3)

    agrees(weigh, lambda: (floats(6),))
    agrees(weigh_both_ways, lambda: (floats(6),), strict=False)


def test_a_boolean_from_an_array_can_be_one():
    def pick(a, flags, out):
        for i in range(len(a)):
            out[i] = a[i + int(flags[i])]

    agrees(
        pick,
        lambda: (floats(5), np.arange(5) < 4, floats(5)),
        lambda: (floats(5), np.ones(5, bool), floats(5)),
    )


def test_a_counter_that_goes_negative_counts_from_the_end():
    def walk(a, out):
        first, second, third = 2, 1, 0
        for i in range(len(out)):
            out[i] = a[first]
            first, second, third = second, third, third - 1

    agrees(walk, lambda: (floats(9), floats(8)), lambda: (floats(5), floats(12)))


def test_the_least_integer_has_a_size():
    def size(a):
        return abs(int(a[0])), int(a[0]) // int(a[1])

    agrees(size, lambda: (np.array([-(2**63), -1]),), strict=False)


def test_a_huge_constant_is_pythons():
    def remainder(a):
        return a[0] + 100**4000 % 7

    agrees(remainder, lambda: (floats(3),))


def test_a_python_complex_times_a_float64_is_a_python_complex():
    def turn(z, angles):
        return z * (1j * angles[0]), z * (angles[0] * 1j)

    agrees(turn, lambda: (floats(3, dtype=np.complex64), floats(2)))


def test_a_logarithm_takes_a_base():
    def digits(a):
        return math.log(a[0], a[1])

    agrees(digits, lambda: (np.array([9.0, 3.0]),), lambda: (np.array([9.0, 1.0]),))


def test_builtin_min_and_max_keep_only_a_nan_that_comes_first():
    def extremes(a):
        return min(a), max(a), sum(a)

    samples = [1.0, np.nan, 3.0], [np.nan, 1.0, 3.0]
    agrees(extremes, *[lambda each=each: (np.array(each),) for each in samples], lambda: (floats(0),))
    agrees(extremes, lambda: (np.array([100, 100, -3], np.int8),))


def test_generator_expressions_become_loops():
    def summary(a, level):
        return (
            sum((x * x for x in a if x > level), a[0]),
            max(abs(a[i] - a[i - 1]) for i in range(len(a)) if a[i] > level),
            any(a[i + 1] > level for i in range(len(a))),  # It stops before the index is out of bounds.
            all(x > level for x in a),
        )

    agrees(summary, lambda: (floats(7), 0), lambda: (floats(7), -9), lambda: (floats(7), 9))


def test_a_sum_of_nothing_keeps_its_type():
    def total(a, start):
        for value in a:
            start += value
        return start

    agrees(total, lambda: (np.ones(5), 0), lambda: (np.ones(0), 0))
