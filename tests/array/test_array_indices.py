"""Reading and writing through masks and integer arrays, and the functions built on that."""

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from array_checks import agree, both_refuse, commands, same, whole_numbers

CUBE = np.arange(60, dtype="f4").reshape(3, 4, 5)
KEYS = [
    lambda np: [2, 0, -1, 2],
    lambda np: (np.asarray([[0], [2]]), np.asarray([1, -1, 1])),
    lambda np: (slice(None), np.asarray([3, 0, 3])),
    lambda np: (np.asarray([1, 0]), slice(None, None, -2), [4, 4]),
    lambda np: (1, ..., np.asarray([0, 3])),
    lambda np: (None, slice(1, None), np.asarray(2)),
    lambda np: np.asarray([True, False, True]),
    lambda np: (..., np.asarray(CUBE[0] % 3 == 0)),
    lambda np: np.asarray(CUBE % 7 < 3),
    lambda np: [],
    lambda np: (False, 1),
    lambda np: True,
]


@pytest.mark.parametrize("key", KEYS)
def test_reading_follows_numpy(device, key):
    agree(lambda np, a: a[key(np)], CUBE)


@pytest.mark.parametrize("key", KEYS)
def test_writing_follows_numpy_and_the_last_value_wins(device, key):
    agree(lambda np, a, values: a.__setitem__(key(np), values), CUBE, whole_numbers(CUBE[key(np)].shape))


@pytest.mark.parametrize("size", [0, 1, 2047, 2049, 150_001])
def test_a_mask_selects_in_order_at_any_size(device, size):
    agree(lambda np, a: (a[a > 10], a[a > 99], a[a > -99], *np.nonzero(a > 10)), whole_numbers(size))


def test_an_index_that_is_a_scalar_in_numpy_gives_a_view(device):
    def program(np, a):
        a[np.argmax(a[:, 0, 0])][0] = -1
        a[np.searchsorted(a[:, 1, 0], 7)][1] = -2
        a[np.asarray(0)][2] = -3

    agree(program, CUBE)


def test_one_picked_number_is_not_changed_through_another_name(device):
    def program(np, a):
        first = second = np.take(a, 3)
        second += 1
        return first, second

    agree(program, CUBE)


def test_nonzero_and_argwhere(device):
    values = whole_numbers((3, 4, 5), low=-1, high=2)
    values[0, 0, :2] = np.nan, -0.0
    agree(lambda np, a: (*a.nonzero(), np.argwhere(a), np.argwhere(a[0, 0, 0])), values)


def test_writing_one_value_through_a_mask(device):
    agree(lambda np, a: a.__setitem__(a > 30, -1), CUBE)
    agree(lambda np, a: a.__setitem__(np.asarray([True, False, True]), 2.5), CUBE)


def test_values_and_indices_may_overlap_the_target(device):
    order = np.random.default_rng(0).permutation(5000)
    agree(lambda np, a, order: a.__setitem__(order, a), whole_numbers(5000), order)
    a = xp.asarray(order)
    a[a] = xp.arange(5000)  # NumPy 2.1 itself reads indices that it has already overwritten.
    np.testing.assert_array_equal(a.get(), np.argsort(order))


@pytest.mark.parametrize(
    "statement",
    ["a[i] = own(a[1:])", "a[own(a[1:])] = i", "np.add.at(a, i, own(a[1:]))", "a[::-1][i] = own(a[:-1])"],
)
def test_operands_may_overlap_the_target_beyond_its_first_element(device, statement):
    def run(lib, a, i):
        exec(statement, {"np": lib, "a": a, "i": i, "own": np.copy if lib is np else lambda part: part})

    rng = np.random.default_rng(0)
    agree(run, rng.permutation(5000), rng.permutation(5000)[1:])


def test_indices_are_checked_together_and_again_only_after_a_write(device):
    m, i, j = xp.zeros((3, 4), "i4"), xp.asarray(np.array([0, 2])), xp.asarray(np.array([3, -4]))
    for downloads in (1, 0):
        with cl.profile() as profile:
            xp.add.at(m, (i, j), 1)
        assert [record.name for record in profile.records].count("device to host") == downloads
    with pytest.raises(IndexError, match="axis 0 with size 3"):
        m[j, j]
    i[1] = 3
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 0"):
        m[i, j]
    with pytest.raises(IndexError, match=str(2**63)):
        m[0, xp.asarray(np.uint64([2**63]))]
    assert m.tolist() == [[0, 0, 0, 2], [0] * 4, [2, 0, 0, 0]]


def test_an_expression_is_read_before_a_write_by_index(device):
    a = xp.asarray(CUBE[0, 0])
    doubled = a * 2
    a[[1, 2]] = 0
    same(doubled, CUBE[0, 0] * 2)


def test_few_repeated_picks_in_a_large_array_keep_the_last(device):
    picks = np.array([5, 2_000_000, 5, 7, -100_000, 5])
    agree(lambda np, a, i, v: a.__setitem__(i, v), np.zeros(2_100_000, "f4"), picks, whole_numbers(6))


def test_records_and_their_fields(device):
    records = np.zeros(6, [("tag", "u1"), ("x", "f4")])
    records["tag"], records["x"] = range(6), whole_numbers(6)
    agree(lambda np, a: (a[[4, 1]], a[a["tag"] > 2]["x"], a["x"][[5, 0]]), records)
    agree(lambda np, a: a.__setitem__([0, 0, 3], a[3:]), records)


@pytest.mark.parametrize(
    ("name", "dtype"), [("add", "f4"), ("add", "i8"), ("maximum", "f4"), ("multiply", "i1")]
)
def test_at_counts_every_occurrence(device, name, dtype):
    picks, values = whole_numbers(3000, "i8", -7, 7), whole_numbers(3000, dtype, 0, 3) * 2 + 1
    agree(lambda np, a, i, v: getattr(np, name).at(a, i, v), whole_numbers(9, dtype), picks, values)


def test_at_takes_rows_slices_and_one_operand(device):
    agree(lambda np, a: np.add.at(a, [0, 2, 0], 1), CUBE)
    agree(lambda np, a: np.negative.at(a, (0, slice(1, 3))), CUBE)
    a = xp.zeros(3, dtype="f4")
    np.add.at(a, [1, 1], 2)
    assert a.tolist() == [0, 4, 0]


@pytest.mark.parametrize(
    "call",
    [
        lambda np, a: np.take(a, np.asarray([[7, -1], [0, 59]])),
        lambda np, a: a.take([3, -4], axis=1),
        lambda np, a: (np.take(a, [-70, 99], mode="wrap"), np.take(a, [-70, 99], mode="clip")),
        lambda np, a: np.take_along_axis(a, np.asarray(whole_numbers((3, 2, 1), "i8", -4, 4)), 1),
        lambda np, a: np.put(a, [3, -1, 17], [1, 2]),
        lambda np, a: np.put_along_axis(a[0], np.asarray([[1], [0], [4], [4]]), -1, 1),
        lambda np, a: (np.compress([False, True], a, axis=1), np.extract(a > 30, a)),
        lambda np, a: (np.delete(a, [0, -1], 1), np.delete(a, slice(5, 50))),
        lambda np, a: np.insert(a[0], 1, [1, 2, 3, 4], axis=1),
        lambda np, a: np.insert(a, [60, 0, 0, -1], [1, 2, 3, 4]),
        lambda np, a: (*np.unravel_index([7, 59], a.shape), *np.unravel_index([7, 59], a.shape, "F")),
        lambda np, a: np.ravel_multi_index(([1, 2], [0, 9]), (3, 4), "wrap", "F"),
        lambda np, a: a[np.ix_([True, False, True], [3, 0], [1, 1, 4])],
        lambda np, a: (np.repeat(a, 2), a.repeat(0, axis=1)),
        lambda np, a: np.repeat(a, np.asarray([2, 0, 1, 3]), axis=1),
    ],
)
def test_functions_of_indices_follow_numpy(device, call):
    agree(call, CUBE)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda np, a: a[[0, 3]],
        lambda np, a: a[np.asarray([0, -4])],
        lambda np, a: a[:0][np.asarray([0])],
        lambda np, a: a[np.asarray([0.0], "f4")],
        lambda np, a: a[[0, 1], [0, 1, 2]],
        lambda np, a: a[np.asarray([True, False])],
        lambda np, a: a[[0], 0, 0, 0],
        lambda np, a: a[[0], 9],
        lambda np, a: a[..., [0], ...],
        lambda np, a: a.__setitem__(np.asarray([0, 1, 3]), 0),
        lambda np, a: a.__setitem__([0, 1], a),
        lambda np, a: a.__setitem__(a > 30, [1, 2]),
        lambda np, a: np.broadcast_to(a, (2, 3, 4, 5)).__setitem__([0], 1),
        lambda np, a: np.add.at(a, np.asarray([0, 3]), 1),
        lambda np, a: np.add.at(a, [0]),
        lambda np, a: np.take(a, np.asarray([60])),
        lambda np, a: np.take(a, np.asarray([1.0], "f4")),
        lambda np, a: np.take(a, [0], mode="bounce"),
        lambda np, a: np.take_along_axis(a, np.asarray([0]), 0),
        lambda np, a: np.put(a, [60], 1),
        lambda np, a: np.insert(a, 61, 0),
        lambda np, a: np.delete(a, 3, 0),
        lambda np, a: np.unravel_index([60], a.shape),
        lambda np, a: np.ravel_multi_index(([3], [0]), (3, 4)),
        lambda np, a: np.repeat(a, -1),
        lambda np, a: np.repeat(a, [1, 2], axis=0),
        lambda np, a: np.nonzero(a[0, 0, 0]),
    ],
)
def test_mistakes_raise_numpys_errors_and_change_nothing(device, mistake):
    both_refuse(mistake, CUBE)


def test_the_error_names_the_index_and_the_axis(device):
    with pytest.raises(
        IndexError, match="index 18446744073709551615 is out of bounds for axis 1 with size 4"
    ):
        xp.asarray(CUBE)[:, xp.asarray([1, 2**64 - 1], dtype="u8")]


def test_indices_on_another_device_are_refused(device):
    other = cl.device().restricted(name="the other one")
    with pytest.raises(ValueError, match="the other one"):
        xp.asarray(CUBE)[xp.asarray([0], device=other)]


def test_indices_that_have_passed_are_checked_again_only_if_they_or_the_extent_change(device):
    a, indices = xp.arange(6) * 2, xp.asarray([5, -6, 2])
    assert a[indices].tolist() == [10, 0, 4]
    with commands() as names:
        again = a[indices]
    assert len(names) == 1 and again.tolist() == [10, 0, 4]
    with pytest.raises(IndexError, match="size 5"):
        a[:5][indices]
    indices[2] = 6
    with pytest.raises(IndexError, match="index 6"):
        a[indices]
