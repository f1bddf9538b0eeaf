"""Arrays in `jit` functions have NumPy's aliasing, flags and failures."""

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
from jit_checks import agrees, assert_same, compiled, floats


def frozen(array):
    array.flags.writeable = False
    return array


def test_an_array_that_replaces_a_read_only_one_is_writable():
    def grow(a, steps):
        for _ in range(steps):
            a = a + 1
        return a

    for steps in (2, 0):
        with compiled():
            assert xp.jit(grow)(frozen(floats(5)), steps).flags.writeable == bool(steps)


def test_a_read_only_array_is_not_written():
    def clear(a):
        a[:] = 0

    agrees(clear, lambda: (floats(5),), lambda: (frozen(floats(5)),), strict=False)


@pytest.mark.parametrize("other", ["i1", "f4"])
def test_a_field_of_packed_records_is_an_array(other):
    def double(a):
        a *= 2
        return a.sum()

    def make():
        records = np.zeros(6, [("other", other), ("value", "f8")])
        records["value"] = floats(6)
        return (records["value"],)

    with compiled():
        assert xp.jit(double)(*make()) == double(*make())
    given = make()
    xp.jit(double, strict=True)(*given)
    assert_same(given[0], floats(6) * 2)


def test_an_update_through_an_index_array_cannot_add_an_axis():
    def add(a, index, b):
        a[index] += b

    agrees(add, lambda: (floats(5), np.arange(3), floats(1, 3)), strict=False)


def test_index_arrays_that_do_not_match_are_an_index_error():
    def gather(m, rows, columns):
        return m[rows, columns]

    agrees(gather, *[lambda n=n: (floats(5, 5), np.arange(3), np.arange(n)) for n in (3, 1, 2)])


def test_a_bad_index_names_the_arrays_own_axis():
    def gather(m, columns):
        return m[0, columns]

    with pytest.raises(IndexError, match="index 9 is out of bounds for axis 1 with size 5"), compiled():
        xp.jit(gather)(floats(5, 5), np.array([0, 9]))


@pytest.mark.parametrize(
    "use", [lambda t, k: t[:2].sum(), lambda t, k: t[k], lambda t, k: t.sum() if k else 0.0]
)
def test_a_bad_index_fails_though_its_element_is_never_read(use):
    def gather(a, index, k):
        return use(a[index], k)

    agrees(gather, lambda: (floats(5), np.array([0, 1, 2, 3, 4, 9]), 0))


def knapsack(best, weights, values):
    for i in range(len(weights)):
        best[weights[i] :] = np.maximum(best[weights[i] :], best[: -weights[i]] + values[i])


def test_slices_of_unproven_extent_broadcast_or_fail_as_in_numpy():
    weights = [2, 3, 9], [2, -1], [2, 0]
    agrees(knapsack, *[lambda w=w: (floats(7), np.array(w), floats(len(w))) for w in weights])

    def fill(a, ends):
        for end in ends:
            a[2:] += a[:end]

    agrees(fill, lambda: (floats(7), np.array([5, 1, -2])), lambda: (floats(7), np.array([5, 2])))


def test_where_treats_an_int_that_does_not_fit_as_numpy_does():
    def choose(a, k):
        return np.where(a > 1, a, k)

    agrees(choose, lambda: (np.arange(5, dtype=np.uint8), -3))


def test_pad_wraps_an_int_that_does_not_fit():
    def widen(a, k):
        return np.pad(a, 1, constant_values=k), np.pad(a, 1)

    agrees(widen, lambda: (np.arange(5, dtype=np.uint64), -3))


def test_a_slice_that_happens_to_have_one_element_is_stretched():
    def add(a, b, k):
        return a[k:] + b, b + a[k:], np.where(a[k:], a[k:], b)

    agrees(add, *[lambda k=k: (floats(7), floats(5), k) for k in (-1, 6, 2, 3)])


def test_an_axis_can_be_moved():
    def move(a):
        return np.moveaxis(a, 0, -1) + 1, np.moveaxis(a, (0, 1), (2, 0)) + 1

    agrees(move, lambda: (floats(2, 3, 5),))


def test_an_upload_is_a_copy_on_the_device():
    def upload(a):
        b = xp.asarray(a)
        b += 1
        c = b * 2
        total = c.sum()
        return c.get(), total.get()

    agrees(upload, lambda: (floats(5),), strict=False)


def test_a_list_argument_comes_back_as_itself(device):
    def log(a, history):
        history.append(len(a))
        return a + 1, history

    history = [np.ones(2)]
    history.append(history)
    assert xp.jit(log)(xp.ones(3, np.float32), history)[1] is history


def test_numpys_arrays_and_the_devices_mix(device):
    def step(a, b):
        a += b
        b += a
        return a * b

    a, b = floats(5, dtype=np.float32), xp.ones(5, np.float32)
    plain = a.copy(), b.get()
    with clc.simulate(library=True):
        found = xp.jit(step)(a, b)
    assert_same([found.get(), a, b.get()], [step(*plain), *plain])


def test_slices_may_come_from_a_generator_and_from_the_rounds_of_a_short_loop():
    def differences(a):
        left, right = (slice(1 + n, -1 + n or None) for n in (-1, 1))
        out = a[right] - a[left]
        for k in range(2):
            out += a[1 + k : -1 + k or None]
        return out

    agrees(differences, lambda: (floats(9),))


def test_a_mask_of_one_row_guards_a_long_row():
    @xp.jit(strict=True)
    def triple_some(rows, keep):
        rows[keep] += rows[keep] * 2

    for shape in [(1,), (1, 400_000)]:
        for keep in (True, False):
            triple_some(rows := np.ones(shape, np.float32), np.array([keep]))
            assert (rows == (3 if keep else 1)).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda a, at: a[at],
        lambda a, at: a[0][None][at],
        lambda a, at: a.T[:, at].sum(),
        lambda a, at: np.broadcast_to(a, (2, 3))[at],
    ],
)
def test_an_index_array_is_checked_on_an_axis_that_has_no_stride(function):
    agrees(function, *[lambda at=at: (floats(1, 3), np.array(at)) for at in ([0, -1], [0, 2], [2])])


def test_a_scatter_is_checked_on_an_axis_of_one_element():
    def scatter(a, at):
        a[at] = 7

    agrees(scatter, *[lambda at=at: (floats(1), np.array(at)) for at in ([0, -1], [0, 1])])


def test_a_range_between_narrow_integers_has_numpys_length():
    with np.errstate(over="ignore"):
        agrees(lambda a: np.arange(3, a[0]), lambda: (np.array([2, 9], np.uint8),), strict=False)
    agrees(lambda a: np.arange(a[0], a[1]), *[lambda t=t: (np.array([2, 9], t),) for t in "iI"])


def test_an_index_array_is_checked_though_it_selects_no_element():
    def first_columns(a, at, counts):
        total = 0.0
        for count in counts:
            total += a[at, :count].sum()
        return np.float64(total)

    cases = [([0, 1], [0, 2]), ([0, 5], [0])]
    agrees(first_columns, *[lambda case=case: (floats(2, 3), *map(np.array, case)) for case in cases])
    agrees(lambda a: a[[0, -1]], lambda: (floats(0, 0),), lambda: (floats(2, 0),))


def test_clip_promotes_its_three_operands_at_once():
    agrees(lambda a, top: np.clip(a, 2, top), lambda: (np.ones(3, bool), np.full(3, 5, np.uint64)))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, at: np.ones(3)[at] + 1,
        lambda a, at: (a[:1] * 2)[at - 1],
        lambda a, at: np.where(np.ones(2, bool), 1.0, a[at]),
    ],
)
def test_fusion_keeps_the_check_of_an_index_that_it_has_no_use_for(with_fp64, function):
    agrees(function, *[lambda at=at: (floats(3), np.array(at)) for at in ([0, 1], [0, 3])])


def test_the_sum_of_no_rows_is_a_number():
    agrees(lambda a: sum(a), lambda: (floats(2, 3),), lambda: (floats(0, 3),))


def test_take_checks_no_index_where_there_are_no_rows():
    agrees(lambda a: np.take(a, 5, 1) + 1, lambda: (np.ones((0, 3), "f4"),), lambda: (np.ones((2, 3), "f4"),))
