"""Branches, loops and the order of evaluation are Python's."""

import itertools

import numpy as np
import pytest

import cl_compiler as clc
from compiler.cpython_oracle import agree, f32, i32, zeros

pytestmark = pytest.mark.usefixtures("target")
VALUES = (3, -1, 4, 1, -5, 9, 2, 6)


def test_chained_comparison():
    def between(out, low, high):
        i = clc.global_id()
        out[i] = low < i < high

    out = zeros(6, dtype=bool)
    agree(between, out, 1, 4, size=6)
    assert out.tolist() == [False, False, True, True, False, False]


def test_and_guards_an_index():
    def positive(a, out):
        i = clc.global_id()
        out[i] = i < 3 and a[i] > 0

    out = zeros(5, dtype=bool)
    agree(positive, i32(2, 0, 5), out, size=5)
    assert out.tolist() == [True, False, True, False, False]


def test_boolean_operators_give_an_operand():
    def pick(a, out):
        i = clc.global_id()
        x, y = a[i], a[i - 1]
        out[i] = (x or y, x and y, not x, (x - 1 and y) or 7, x if x > y else y + 1 if y else 0)

    agree(pick, i32(0, 2, 0, 0, 1, 5), zeros(6, 5, dtype=int), size=6)


@pytest.mark.parametrize(("step", "total"), [(-3, 22), (3, 0), (-20, 10)])
def test_range_with_a_step_from_an_argument(step, total):
    def add_up(out, step):
        out[0] = sum(range(10, 0, step))
        out[1] = len(range(10, 0, step))

    out = np.full(2, -1)
    agree(add_up, out, step)
    assert out[0] == total


def test_zero_step_raises():
    @clc.kernel
    def add_up(out, step):
        for k in range(0, 10, step):
            out[0] += k

    with pytest.raises(ValueError, match="must not be zero"):
        add_up(i32(0), 0, global_size=1)


def test_break_continue_and_else():
    def search(a, out):
        i = clc.global_id()
        total = 0
        for k in range(len(a)):
            if a[k] < 0:
                continue
            if a[k] > 2 * i:
                break
            total += a[k]
        else:
            total = -total
        out[i, 0] = total
        n = i
        while n < 6:
            n += 2
            if n == 5:
                break
        else:
            n *= 10
        out[i, 1] = n

    agree(search, i32(*VALUES), zeros(8, 2, dtype=int), size=8)


def test_nested_loops_leave_one_level_at_a_time():
    def count(out):
        i = clc.global_id()
        for j in range(5):
            k = 0
            while True:
                k += 1
                if k == j:
                    continue
                if k > i:
                    break
                if j * k == 12:
                    return
                out[i] += j * k
            else:
                out[i] = -1
            if j > i:
                break

    agree(count, zeros(7, dtype=int), size=7)


def test_loop_variable_is_an_ordinary_variable():
    def last(out, n):
        j = -1
        for j in range(n):
            out[0] += j
            j *= 10
            n = 0
        out[1] = j
        for k in range(3):
            late = k * 2
        out[2] = k + late

    agree(last, zeros(3, dtype=int), 4)


def test_variables_swap_and_rotate_in_loops():
    def fibonacci(out):
        a, b, c = 0, 1, 2
        for _ in range(clc.global_id()):
            a, b, c = b, c, a + b
        out[clc.global_id()] = a, b, c

    agree(fibonacci, zeros(12, 3, dtype=int), size=12)


def test_accumulator_takes_the_type_of_what_is_added():
    def add_up(a, out):
        s = 0
        for x in a:
            s += x
        out[0] = s
        out[1] = s + 1e-9 == s

    out = zeros(2)
    agree(add_up, f32(0.25, 0.5, 0.75), out)
    assert out.tolist() == [1.5, 1]


def test_early_return():
    def evens(out):
        if clc.global_id() % 2:
            return
        out[clc.global_id()] = 1

    out = zeros(6, dtype=int)
    agree(evens, out, size=6)
    assert out.tolist() == [1, 0, 1, 0, 1, 0]


def test_order_of_evaluation():
    def tick(log):
        log[0] += 1
        return log[0]

    def ordered(log, out):
        out[tick(log)] = tick(log)
        out[tick(log)] += tick(log) * 10 - tick(log)
        out[0] = log[0] + tick(log) + log[0]
        out[4] = tick(log) < tick(log) < 0 < tick(log)
        i = 5
        i, out[i] = 6, 60
        out[7] = (n := tick(log)) + n
        out[8] = out[9] = log[0]

    agree(ordered, i32(0), zeros(10, dtype=int))


def test_match_on_values():
    def classify(a, out):
        i = clc.global_id()
        match a[i]:
            case 1 | 2:
                out[i] = 10
            case -1:
                out[i] = 20
            case n if n > 5:
                out[i] = n
            case _:
                out[i] = -7

    agree(classify, i32(*VALUES), zeros(8, dtype=int), size=8)


def test_iteration_helpers():
    def walk(a, b, out):
        for k, (x, y) in enumerate(zip(a, reversed(b), strict=False), 1):
            out[0] += k * x * y
        for k in reversed(range(1, 9, 3)):
            out[1] = out[1] * 10 + k
        for weight in (2, 3, 5):
            out[2] = out[2] * weight + 1
        out[3:7] = min(a), max(a), sum(x * x for x in a if x > 0), max(a[0], a[1], 3)
        out[7:10] = any(x > 8 for x in a), all(a), sum(map(abs, a))
        out[10:12] = divmod(a[4], 3)
        out[12] = min(a, key=lambda x: abs(x - 5))
        out[13] = (9 in a) + 2 * (7 not in a) + 4 * (a[0] in (1, 3)) + 8 * (a[2] in range(0, 9, 2))

    agree(walk, i32(*VALUES), i32(1, 2, 3), zeros(14, dtype=int))


def test_a_key_is_computed_once_for_each_item():
    def choose(a, calls, out):
        def distance(x):
            calls[0] += 1
            return abs(x - 5) + calls[0] % 3

        out[0] = (
            min(a, key=distance),
            max((x for x in a if x < 9), key=distance),
            max(a[0], a[1], 7, key=distance),
        )
        out[1, :2] = max(enumerate(a), key=lambda pair: (pair[1] % 2, distance(pair[1])))
        out[1, 2] = min(range(len(a)), key=lambda k: a[k])

    agree(choose, i32(*VALUES), zeros(1, dtype=int), zeros(2, 3, dtype=int))


def test_a_generator_computes_each_item_when_it_is_asked_for():
    def generate(a, out):
        for k, x in enumerate(a[j] * 2 for j in range(3)):
            a[k + 1] = x
        total = a[0]
        for x in (total * j * k for j in (1, 2) for k in (1, 2)):
            total += x
        out[:] = total, any(a[j * k] > 0 for j in (1, 100) for k in (1, 2))

    agree(generate, i32(*VALUES), zeros(2, dtype=int))


def test_the_conjugate_of_a_real_array_is_that_array():
    def clear(a):
        a.conj()[0] = 0

    agree(clear, i32(*VALUES))


def test_unpacking():
    def unpack(m, out):
        (a, b), (c, d) = m
        first, *middle, last = a, b, c, d
        out[:] = (last, *middle[::-1], first)

    agree(unpack, i32(1, 2, 3, 4).reshape(2, 2), zeros(4))


def test_comprehensions_and_unrolled_loops():
    def table(a, out):
        squares = [a[k] * a[k] for k in range(4) if k != 2]
        out[0] = sum(squares) + squares[-1] + squares[a[3]]
        mixed = (a[0], 2.5, True)
        for k in clc.unroll(range(3)):
            if a[k] == 4:
                break
            out[1] += mixed[k]
        out[2] = sum([x * y for x in (1, 2) for y in (a[0], a[2])])

    agree(table, np.array(VALUES, np.int16), zeros(3))


def test_names_that_opencl_reserves():
    def half(out, constant):
        local = clc.global_id()
        kernel = local * constant
        größe = kernel + 1
        get_global_id = float4 = größe
        out[local] = get_global_id + float4

    agree(half, zeros(4, dtype=int), 3, size=4)


def test_axes_are_in_numpys_order():
    def ids(out):
        i, j, k = clc.global_id(0), clc.global_id(1), clc.global_id(2)
        out[i, j, k] = 100 * i + 10 * j + k + 1000 * clc.global_size(1)

    for shape in set(itertools.permutations((1, 3, 70))):
        agree(ids, zeros(*shape, dtype=int), size=shape)
