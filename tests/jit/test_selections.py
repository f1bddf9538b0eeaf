"""Masks whose selections must be packed, searches for positions, grids, and vectors that shrink."""

import itertools
import types

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from cl_array._jit.back import runtime
from cl_array._jit.front.library import recipes
from cl_core import extend
from jit_checks import agrees, compiled, floats


def through_a_mask(a):
    rows = a[a[:, 0] > 3]
    rows[:, 1] = -rows[:, 2]
    a[a[:, 0] > 3, :] = rows[:, ::-1]
    return rows


def survivors(a):
    values, labels = a.ravel().copy(), np.arange(a.size)
    died = np.zeros(a.size, np.int64)
    for step in range(5):
        values *= 1.5
        died[labels[values > 12]] = step + 1
        labels, values = labels[values <= 12], values[values <= 12]
    return died, values


def counted(a):
    counts = np.zeros(6, np.int64)
    for row in a:
        bins = np.abs(row).astype(np.int64)
        counts += np.bincount(bins[bins < 6], minlength=6)
    return counts


def lattice(a):
    prices = a.ravel()
    values = np.maximum(prices, 0)
    for _ in range(a.size - 2):
        prices = prices[1:]
        values = np.maximum(0.5 * (values[1:] + values[:-1]), prices)
    return values


def padded(a):
    shape = list(a.shape)
    shape[1] += 2
    shape[0] = shape[0] + 1
    shape.append(2)
    return np.ones(shape)


def visited(a):
    for place in np.ndindex(a.shape):
        a[place] += a[place[0] - 1, place[1]]
    for row, column in itertools.product(range(1, len(a)), range(a.shape[1] - 1, 0, -2)):
        a[row, column] -= a[row - 1, column]


CASES = {
    "through a mask": through_a_mask,
    "survivors": survivors,
    "counted": counted,
    "lattice": lattice,
    "a list's items": padded,
    "ndindex and product": visited,
    "a mask on the second axis": lambda a: a[:, a[0] > 4],
    "a mask beside an index array": lambda a: a[np.array([[0], [2]]), a[1] > 4],
    "a mask of another length": lambda a: a[:, a[:, 0] > 4],
    "two masks": lambda a: a[a > 3][:2].sum() + (a[a > 3] - a[a < 100][:1]),
    "masks that do not match": lambda a: a[a > 3] + a[a > 7],
    "nothing selected": lambda a: a[a > 1000],
    "nonzero": lambda a: (*np.nonzero(a > 3), *np.where(a[0] > 3), np.argwhere(a > 5), np.flatnonzero(a)),
    "histogram": lambda a: (*np.histogram(a, 7), *np.histogram(a, 4, (0, 6.5), weights=a * a)),
    "histogram of no range": lambda a: np.histogram(a * 0, 3),
    "histogram of no bins": lambda a: np.histogram(a, len(a) * 0),
    "grids": lambda a: (np.mgrid[1 : len(a), 0:3], *np.ogrid[: len(a), 2:7], np.indices(a.shape)),
    "repeat": lambda a: np.repeat(a, len(a), axis=1),
}


@pytest.mark.parametrize("case", CASES)
def test_it_compiles_and_gives_numpys_answer(case):
    agrees(CASES[case], lambda: (floats(5, 6),))
    if "match" not in case and "another" not in case and "no bins" not in case:
        with compiled(), cl.use_device("cpu"):  # A GPU leaves some of these to the library.
            explanation = xp.jit(CASES[case], strict=True).explain(floats(5, 6))
        assert "library call" not in explanation and "in Python" not in explanation


def test_a_long_selection_keeps_its_order(device):
    @xp.jit(strict=True)
    def sieve(a, rounds):
        for step in range(rounds):
            a = a[a % (step + 2) != 0]
        return a

    numbers = np.random.default_rng(0).integers(0, 1000, 300_000, np.int32)
    np.testing.assert_array_equal(sieve(numbers, 3), sieve.__wrapped__(numbers, 3))


def test_a_list_that_two_variables_share_is_changed_for_both(with_fp64):
    def change(a):
        shape = [len(a), 2]
        kept = (shape,)
        shape[1] = 3
        return np.ones(kept[0])

    agrees(change, lambda: (floats(5),), strict=False)


def test_overlapping_vectors_are_copied_in_numpys_order():
    def assign(a, row, column):
        a[:, column] = a[row]
        a[row, ::-1] = a[::-1, column]
        a[column] = a[::-1, row]
        a.ravel()[row : row + 12 : 2] = a.ravel()[column : column + 6]

    calls = [lambda r=r, c=c: (floats(6, 6), r, c) for r, c in itertools.product((0, 2, 5), repeat=2)]
    agrees(assign, *calls)
    agrees(assign, lambda: (floats(6, 12)[:, ::2], 1, 3), lambda: (floats(6, 6).T, 1, 3), strict=False)


def test_explain_binds_a_method():
    class Grid:
        @xp.jit(strict=True)
        def scaled(self, a):
            return a * self.factor

    grid = Grid()
    grid.factor = 2.0
    with compiled():
        assert "^" in grid.scaled.explain(floats(5))
    assert grid.scaled == grid.scaled and grid.scaled.__name__ == "scaled"


def fails_to_list(found, flags, starts, block):
    if flags[0]:
        raise ValueError("the positions are not written")
    for place in range(len(found)):
        found[place] = place


def test_no_kernel_follows_positions_that_a_failed_one_left_unwritten(monkeypatch):
    def scatter(m, mask, rows):
        m[mask] = rows

    allocate, memory = runtime.Run.allocate, np.zeros((5, 500_000), np.float32)

    def with_garbage(run, count, dtype):
        view = allocate(run, count, dtype)
        extend.fill(view, 4)
        return view

    monkeypatch.setattr(recipes, "fill_positions", types.FunctionType(fails_to_list.__code__, vars(recipes)))
    monkeypatch.setattr(runtime.Run, "allocate", with_garbage)
    with cl.use_device("cpu"), pytest.raises(ValueError, match="not written"):
        xp.jit(scatter, strict=True)(memory[:3], np.ones(3, bool), np.ones_like(memory[:3]))
    assert not memory[3:].any()
