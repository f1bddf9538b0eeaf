"""Array expressions whose length is known only at run time."""

import numpy as np
import pytest

import cl_compiler as clc
from compiler.cpython_oracle import agree, i32, zeros


def sample(*shape):
    return np.random.default_rng(sum(shape)).integers(-9, 10, shape).astype(np.float32)


def difference(one, other):
    return one - other


def test_expressions_of_rows_reduce_and_assign(target):
    def use(a, b, w, totals, out):
        i = clc.global_id()
        d = difference(a[i], b[i])
        totals[i, 0] = (d**2).sum()
        totals[i, 1] = np.abs(a[i] - b[i]).max()
        totals[i, 2] = (w * a[i]) @ b[0]
        totals[i, 3] = np.linalg.norm(a[i] - w) + np.linalg.norm(d, 1)
        totals[i, 4] = d[-1] + d[1::2].sum() + len(d) + sum(x for x in d if x > 0)
        totals[i, 5] = np.where(d > 0, d, w).mean() + int((d.astype(np.int32) // 2).sum())
        totals[i, 6:9] = d[:3] * 2 + (d * 1j).imag[2]
        out[i] = 2 * a[i] + b[i]
        out[i] = out[i] * out[i] - d
        out[i, 1:] += np.divmod(d, 4)[1][:-1]

    agree(use, sample(3, 37), sample(4, 37), sample(37), zeros(3, 9), zeros(3, 37), size=3, rtol=1e-6)


def test_matrices_broadcast_multiply_and_reduce_along_an_axis():
    def use(x, centres, nearest, products, outer):
        i = clc.global_id()
        nearest[i] = ((centres - x[i]) ** 2).sum(axis=1).argmin()
        products[i] = centres @ (x[i] + 1) + (centres * 2).T.max(axis=0)
        outer[i] = np.outer(centres[:, 0] + 1, x[i]) - x[i][None] * 3

    arguments = sample(5, 7), sample(6, 7), zeros(5, dtype=np.int32), zeros(5, 6), zeros(5, 6, 7)
    agree(use, *arguments, size=5)


def eliminate(a):
    for k in range(len(a) - 1):
        for i in range(k + 1, len(a)):
            a[i, k:] -= np.sign(a[i, k]) * a[k, k:]
    a[0] = a[-1]
    a[1] += a[2] * a[1]


@pytest.mark.parametrize("simulated", [False, True])
def test_rows_of_one_array_combine(simulated):
    a, expected = sample(6, 7), sample(6, 7)
    eliminate(expected)
    with clc.simulate(simulated):
        clc.kernel(eliminate)(a, global_size=1)
    np.testing.assert_array_equal(a, expected)


def test_rows_that_overlap_each_other_are_refused():
    @clc.kernel
    def step(a):
        a[1] = a[0] + 1

    step(sample(6, 7), global_size=1)
    with pytest.raises(clc.CompileError, match="work array"):
        step(np.lib.stride_tricks.sliding_window_view(sample(12), 7, writeable=True), global_size=1)


def test_one_kernel_serves_every_length_and_broadcasts_as_numpy_does():
    @clc.kernel
    def add(a, b, out):
        out[:] = a + b

    for left, right, length in [(9, 9, 9), (9, 1, 9), (1, 30, 30), (30, 30, 30), (1, 1, 9), (3, 3, 3)]:
        a, b, out = sample(left), sample(right) + 1, zeros(length)
        add(a, b, out, global_size=1)
        np.testing.assert_array_equal(out, np.broadcast_to(a + b, length))
    for lengths in [(9, 8, 9), (9, 9, 8), (9, 9, 1)]:
        with pytest.raises(ValueError, match="broadcast"):
            add(*map(zeros, lengths), global_size=1).wait()


def test_lengths_from_data_broadcast_or_raise():
    @clc.kernel
    def total(a, ends, out):
        out[0] = (a[: ends[0]] * a[2 : 2 + ends[1]]).sum()

    a, out = sample(20), zeros(1)
    for left, right in [(7, 7), (1, 7), (7, 1), (0, 1), (1, 0), (0, 0)]:
        total(a, i32(left, right), out, global_size=1)
        assert out[0] == (a[:left] * a[2 : 2 + right]).sum()
    with pytest.raises(ValueError, match="broadcast"):
        total(a, i32(7, 6), out, global_size=1).wait()


def test_an_element_that_is_never_used_still_raises():
    @clc.kernel
    def first(a, out):
        out[0] = (a**a)[0]

    with pytest.raises(ValueError, match="negative"):
        first(i32(2, 1, 1, 1, 1, -1), i32(0), global_size=1).wait()


def test_a_named_expression_is_computed_once_for_each_element():
    def use(a, out):
        d = a * 1
        for _ in clc.unroll(range(30)):
            d = np.maximum(d, d)
        out[:] = d

    agree(use, sample(9), zeros(9))


def written_before_use(a, b):
    d = a[0] * 2
    a[0, 0] = 5
    b[0] = d


def written_by_the_iteration_before(a, b):
    d = a[0] * 2
    for k in range(len(b)):
        b[k, 0] = (d + 1).sum()
        a[0, k] = 0


def written_while_iterating(a, b):
    for x in a[0] * 2:
        a[0, -1] = x


def swapped(a, b):
    a[0], b[0] = b[0] + 1, a[0] + 1


def small_operand_written(a, b):
    scale = np.ones(1, np.float32)
    d = a[0] * scale
    scale[0] = 2
    b[0] = d


def written_by_others_after_a_barrier(a, b):
    d = a[0] * 2
    clc.barrier()
    a[0, clc.local_id()] = d.sum()


def shifted(a, b):
    a[0, 1:] = a[0, :-1] + 1


def shifted_by_a_row(a, b):
    a[1:] = a[:-1] + 1


def row_from_column(a, b):
    a[1] = a[:, 0] + 1


def reversed_in_place(a, b):
    a[0] += (a[0] * 2)[::-1]


def multiplied_in_place(a, b):
    a[0] = b @ a[0]


def updated(a, b):
    d = a[0] * 2
    d += 1


def element_set(a, b):
    (a[0] * 2)[0] = 1


def carried(a, b):
    d = a[0] * 2
    for k in range(len(a)):
        d = d + a[k]
    b[0] = d


def product_of_product(a, b):
    b[0] = a @ (a @ a[0])


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (written_before_use, "may have changed `a`"),
        (written_by_the_iteration_before, "may have changed `a`"),
        (written_while_iterating, "may have changed `a`"),
        (swapped, "may have changed `a`"),
        (small_operand_written, "may have changed `scale`"),
        (written_by_others_after_a_barrier, "other work-items"),
        (shifted, "other elements of `a`"),
        (shifted_by_a_row, "other elements of `a`"),
        (row_from_column, "other elements of `a`"),
        (reversed_in_place, "other elements of `a`"),
        (multiplied_in_place, "other elements of `a`"),
        (updated, "cannot change"),
        (element_set, "cannot change"),
        (carried, "depends on a branch or a loop"),
        (product_of_product, "again for every row"),
    ],
)
def test_what_would_need_a_temporary_is_refused_with_the_way_out(function, problem):
    with pytest.raises(clc.CompileError, match=f"(?s){problem}.*work array"):
        clc.kernel(function)(sample(8, 8), sample(8, 8), global_size=1)


def test_arguments_that_overlap_are_noticed_at_a_later_launch():
    @clc.kernel
    def double(a, out):
        d = a * 2
        out[0] = 1
        out[1:] = d[1:]

    a = sample(9)
    double(a, zeros(9), global_size=1)
    with pytest.raises(clc.CompileError, match="work array"):
        double(a, a, global_size=1)
