"""Lists, dicts and iterators inside kernels."""

import functools
import itertools

import numpy as np
import pytest

import cl_compiler as clc
from compiler.cpython_oracle import agree, f32, i32, zeros

pytestmark = pytest.mark.usefixtures("device")
RATES = {"birth": 2, "death": 3}


def test_a_list_is_filled_in_place():
    def derivative(y):
        change = [0.0] * len(y)
        change[0] = y[1]
        for k in range(1, len(y)):
            change[k] -= y[k - 1]
        return change

    def use(y, out):
        out[:] = derivative(y.copy())

    agree(use, f32(1, 2, 3), zeros(3))


def test_names_of_one_list_see_its_changes():
    def grow(items, x):
        items.append(items[-1] * x)

    def use(a, out):
        powers = same = [1]
        before = powers[:]
        for _ in range(3):
            grow(same, a[0])
        same += (a[1],)
        for k, power in enumerate(powers):
            powers[(k + 1) % 5] += power
        out[:] = *powers, len(before), *reversed(before)

    agree(use, i32(2, 7), zeros(7, dtype=int))


def test_a_list_that_a_branch_makes_can_change_there():
    def use(out):
        i = clc.global_id()
        if i:
            pair = [0, 0]
            pair[1] = i
        else:
            pair = [5, 6]
        out[i] = pair

    agree(use, zeros(2, 2), size=2)


def test_sorting_and_ordering():
    def use(a, out):
        out[:4] = sorted(a)
        out[4:7] = sorted((a[0], a[1], 2), reverse=True)
        out[7:10] = (a[0], 1) < (a[3], 2), (a[0], a[1]) >= (3, 1, 0), next(x for x in a if x < 3)
        out[10] = next((x for x in a if x > 9), -1)

    agree(use, i32(3, 1, 4, 3), zeros(11, dtype=int))


def test_products_of_ranges():
    def use(m, out):
        for i, j in np.ndindex(m.shape):
            out[0] = 3 * out[0] + m[i, j]
        for di, dj in itertools.product((-1, 1), repeat=2):
            out[1] = 3 * out[1] + m[di, dj]
        for i, j in itertools.product(range(1, len(m)), range(4, 0, -2)):
            out[2] = 3 * out[2] + m[i, j]

    agree(use, np.arange(15).reshape(3, 5), zeros(3, dtype=int))


def test_a_captured_dict_is_read_at_each_launch(monkeypatch):
    def rate(birth, death, moving=0):
        return 100 * birth + 10 * death + moving

    @clc.kernel
    def use(out):
        out[:] = sum(RATES.values()), RATES.get("moving", -1), "moving" in RATES, rate(**RATES)

    out = zeros(4, dtype=int)
    use(out, global_size=1)
    assert out.tolist() == [5, -1, 0, 230]
    monkeypatch.setitem(RATES, "moving", 4)
    use(out, global_size=1)
    assert out.tolist() == [9, 4, 1, 234]


def test_decorators_pass_keywords_on():
    def plus_one(function):
        @functools.wraps(function)
        def wrapper(*arguments, **keywords):
            return function(*arguments, **keywords) + 1

        return wrapper

    @plus_one
    def scaled(x, by=1):
        return x * by

    def use(a):
        a[0] = scaled(a[0], by=3) + scaled(a[0])

    agree(use, i32(5))
