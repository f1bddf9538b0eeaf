"""Loops as other people write them compile whole: with sorting, filters, growing lists and error reports."""

import sys

import numpy as np
import pytest

import cl_array as xp
from jit_checks import agrees, compiled, floats


def with_nans():
    a = floats(3, 7) // 3
    a[0, 2] = a[1, ::2] = np.nan
    return a


@pytest.mark.parametrize(
    "function",
    [
        np.sort,
        np.median,
        lambda row: (row.argsort(kind="stable"), np.median(row[1:].reshape(2, 3))),
        lambda row: (np.nanargmax(row), np.nanargmin(row), np.nanmax(row), np.nanmin(row)),
        lambda row: (np.nansum(row), np.nanmean(row), *np.unravel_index(np.nanargmax(row), (2, 4))),
        lambda row: (
            np.convolve(row, row[3:]),
            np.convolve(row[3:], row, "same"),
            np.correlate(row, row[3:], "same"),
        ),
        lambda row: (
            np.correlate(row, row[2:]),
            np.gradient(row, 0.5),
            *np.gradient(row[1:].reshape(2, 3), 2, 3.0),
        ),
    ],
)
def test_functions_of_a_window(function):
    def each_row(m, first):
        for i in range(first, first + 1):
            found = function(m[i])
        return found

    agrees(each_row, *[lambda first=first: (with_nans(), first) for first in range(3)])


def test_windows_of_integers_and_of_nothing_but_nans(with_fp64):
    def summary(m):
        for row in m:
            row.sort()
            found = np.median(row), np.gradient(row), np.convolve(row, row, "valid")
        return found

    agrees(summary, lambda: (floats(2, 6, dtype=np.int8),))
    agrees(lambda m: sum(np.nanargmax(row) for row in m), lambda: (np.full((2, 5), np.nan),))


def test_flat():
    def damp(m, out):
        for k in range(len(out)):
            m.flat[:: len(m) + 1] += 1
            m.flat[k] = m.T.flat[k + 1]
            first = m.flat[:2]
            m.flat[:2] = -m[1, :2]
            out[k] = first.sum() + sum(x for x in m.flat)

    agrees(damp, lambda: (floats(5, 5), floats(3)), lambda: (floats(5, 5), floats(25)))


def overlapping(m, k):
    m.flat[k + 1 : k + 5] = m.ravel()[k : k + 4]


def wrapping(m, k):
    m.flat[k:] = m[1, 1] * 100.5


def infinite(m, k):
    m.flat[k] += np.inf


@pytest.mark.parametrize("assign", [overlapping, wrapping, infinite])
def test_assigning_through_flat_has_its_own_rules(assign):
    def repeat(m):
        for k in range(3):
            assign(m, k)

    agrees(repeat, lambda: (floats(5, 6, dtype=np.int8),), strict=False)


def test_a_while_loop_appends_more_than_one_chunk(monkeypatch):
    monkeypatch.setattr("cl_array._jit.host.sites._ROUNDS", (3,))

    def integrate(y, end, stop, times, states):
        def slope(y):
            return -0.5 * y

        t = 0
        while t < end:
            y = y + slope(y)
            t += 0.5
            times.insert(0, t)
            states.append(y)
            if t == stop:
                return "early", times
            if t == -stop:
                break
        y *= 3
        return t, times, states

    calls = [(0, 9), (1.5, 9), (4, 9), (4, 2.5), (4, -3.0)]
    agrees(integrate, *[lambda each=each: (floats(3), *each, [], []) for each in calls])


def test_an_earlier_array_than_the_last_stays_the_lists_own():
    def advance(y, states):
        for k in range(4):
            following = y + 1
            states.append(following)
            if k == 2:
                break
            y = following
        y *= 3
        return states

    agrees(advance, lambda: (floats(3), []), strict=False)


def give_up(reason):
    print(reason)
    sys.exit(3)


def test_a_report_of_an_error_runs_on_the_host(capsys):
    def invert(a):
        for k in range(len(a)):
            value = a[k]
            if value == 0:
                give_up("singular")
            if value > 9:
                raise ValueError("%d: {:.1f}".format(value) % k)  # noqa: UP032
            a[k] = 1 / value

    jitted = xp.jit(invert, strict=True)
    agrees(invert, lambda: (floats(5),))
    with compiled(), pytest.raises(ValueError, match=r"^1: 12\.0"):
        jitted(np.array([1.0, 12.0]))
    with compiled(), pytest.raises(SystemExit, match="3"):
        jitted(np.array([1.0, 0.0]))
    assert capsys.readouterr().out == "singular\n"


def test_a_report_need_not_read_its_unbound_variables():
    def check(a):
        for k in range(len(a)):
            if a[k] > 1:
                raise ValueError(str(last if k else "none"))  # noqa: F821
            if a[k] < 0:
                raise ValueError(", ".join(str(other) for other in (k, 2)))
            last = other = k
        return last, other

    agrees(check, lambda: (np.array([3.0, 0]),), lambda: (np.array([-3.0, 0]),), strict=False)


def test_checks_of_types_tables_and_short_lists():
    weights = {2: floats(2), 3: floats(3)}

    def smooth(a, order, places, mode):
        if type(order) is not int or np.iscomplexobj(a) or mode == "same":
            raise TypeError
        out = np.array(range(len(a))) * 1.0
        for i in places:
            terms = [a[i]]
            for k in range(order):
                terms += [weights[order][k] * a[i - k]]
            out[i] = min(terms)
        return out

    agrees(smooth, *[lambda order=order: (floats(6), order, range(1, 5), (1, 2)) for order in (2, 3)])


def test_a_loop_that_returns_a_row_is_one_kernel():
    def first_above(m, level):
        for k in range(len(m)):
            m[k] += m[k - 1]
            if m[k, 0] > level:
                return m[k]
        return m[0]

    agrees(first_above, *[lambda level=level: (floats(9, 5), level) for level in (40, 4000)])
    with compiled():
        assert "on the host" not in xp.jit(first_above).explain(floats(9, 5), 40)
