"""A number whose type depends on the data has CPython's type, value and exceptions."""

import math

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from jit_checks import agrees, compiled, floats
from restrictions import resolve

LEVELS = [lambda level=level: (floats(6), level) for level in (0.0, 99.0)]
"""Calls in which some elements are above the level, and none is."""


def total_above(a, level):
    total = 0
    for value in a:
        if value > level:
            total += value
    return total


def test_a_sum_that_adds_nothing_is_still_an_int():
    agrees(total_above, *LEVELS, lambda: (floats(6, dtype=np.float32), 0.0))
    agrees(lambda a, n: sum(a[: int(n[0])]), *[lambda n=n: (floats(4), np.array([n])) for n in (0, 2)])


@pytest.mark.parametrize(
    "use",
    [
        lambda total: 1 / total,
        lambda total: total / (total - total),
        lambda total: (total + 1, total * 0.5, -total, total // 2, total > 1, 2.0**total),
        lambda total: math.copysign(1, -total),
        lambda total: (isinstance(total, int), round(total), abs(total), total.real, np.abs(total)),
        lambda total: np.ones(2, np.float32) * total,
        lambda total: np.array([total, 1]),
        lambda total: (max(total, 0.5), min(total, 1), total or 7.0, (total, 1.5)[int(total > 0)]),
    ],
)
def test_what_follows_from_it_depends_on_its_type(with_fp64, use):
    agrees(lambda a, level: use(total_above(a, level)), *LEVELS, strict=False)


def test_a_mean_of_nothing_raises():
    def mean_above(a, level):
        total, count = 0.0, 0
        for value in a:
            if value > level:
                total, count = total + value, count + 1
        return total / count

    agrees(mean_above, *LEVELS)


def test_the_dtype_of_a_comprehension_follows_its_items():
    agrees(lambda a, level: np.array([x if x > level else 0 for x in a]), *LEVELS, strict=False)


def test_a_narrow_integer_wraps_only_while_it_is_one():
    def steps(narrow, wide, out):
        for i in range(len(out)):
            chosen = narrow[i] if i % 2 else wide[i]
            out[i] = chosen + chosen
        return chosen

    agrees(
        steps, *[lambda n=n: (np.full(n, 100, np.int8), np.full(n, 100), np.zeros(n, int)) for n in (3, 4)]
    )


def test_a_python_float_is_not_rounded_until_it_meets_a_float32(with_fp64):
    def first_above(a, level):
        found = 0.1
        for value in a:
            if value > level:
                found = value
        return found, found == 0.1, float(found) - 0.1 == 0

    agrees(first_above, *[lambda level=level: (floats(6, dtype=np.float32), level) for level in (0.0, 99.0)])


def test_a_large_int_survives_beside_floats():
    def least_above(a, level):
        least = 2**62 + 1
        for value in a:
            if value > level:
                least = min(least, value)
        return least

    agrees(least_above, *LEVELS)


def test_either_sort_of_bool_keeps_its_arithmetic():
    def flags(a, level):
        flag = True
        for value in a:
            if value > level:
                flag = value > 0
        return flag, flag + flag

    agrees(flags, *LEVELS)


def test_a_result_may_have_a_lower_type_than_its_operand():
    def size(a, z, which):
        x = 0.0
        for k in range(len(which)):
            if which[k]:
                x = a[k] if which[k] == 1 else z[k]
        return abs(x), 1j + x

    agrees(size, *[lambda n=n: (floats(2), floats(2) * 1j, np.array([n, 0])) for n in range(3)])


def test_lists_and_messages_get_each_type():
    def history(a, level):
        total, totals = 0, []
        for value in a:
            totals.append((total, 1))
            total = total + value if value > level else total
        if not total:
            raise ValueError(f"{total!r}")
        return totals

    agrees(history, *LEVELS)
    with compiled(), pytest.raises(ValueError, match=r"^0\b(?!\.)"):
        xp.jit(history, strict=True)(floats(6), 99.0)


def test_a_loop_whose_arrays_would_differ_in_dtype_still_compiles():
    def scale(a, factors):
        factor = 0.1
        for k in range(len(factors)):
            a[:] = a * factor
            if factors[k] > 0:
                factor = factors[k]

    agrees(scale, lambda: (floats(5, dtype=np.float32), floats(6)))


def test_a_tag_leaves_reductions_parallel():
    def summary(m):
        best, count = 0.0, 0
        for i in range(len(m)):
            for j in range(m.shape[1]):
                best = max(best, m[i, j])
                if m[i, j] > 0:
                    count += m[i, j] > 1
        return best, count

    agrees(summary, lambda: (floats(3, 5),), lambda: (-abs(floats(3, 5)),))
    with compiled():
        assert "serial" not in xp.jit(summary).explain(floats(3, 5))


@pytest.mark.parametrize(
    "function",
    [
        math.sqrt,
        math.exp,
        math.log,
        math.acos,
        lambda x: float(x) ** 0.5,
        lambda x: 1.0 % float(x),
        lambda x: 1 / float(x),
    ],
)
def test_pythons_floats_fail_as_in_python(with_fp64, function):
    def apply(a):
        for value in a:
            found = function(value)
        return found, found == function(float(a[-1]))

    samples = [np.float32([0.3, each]) for each in (-8, 1000, 0, 0.7)]
    agrees(apply, *[lambda each=each: (each,) for each in samples], strict=False)


def test_a_complex_power_after_a_write_is_refused(with_fp64):
    def roots(a):
        for i in range(len(a)):
            a[i] = abs(float(a[i]) ** 0.5)

    with compiled(), pytest.raises(ValueError, match="is complex"):
        xp.jit(roots)(np.array([4.0, -8.0]))


def test_a_float64_scalar_keeps_its_type_without_fp64():
    def scaled(a, factor):
        for i in range(len(a)):
            a[i] *= factor
        return factor, factor * 2, a[0] * factor, 1.0 / (factor - factor)

    with cl.use_device(resolve("baseline")), np.errstate(divide="ignore"):
        agrees(scaled, lambda: (floats(3, dtype=np.float32), np.float64(0.1)))
