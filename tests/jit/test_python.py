"""Whatever else a function does, `jit` leaves its meaning alone."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import importlib.util
import io
import sys
import time
import types

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
from cl_array._jit.front.inputs import is_settled
from fuzz.functions.trial import load
from jit_checks import agrees, assert_same, compiled, floats

SCALE = 2.0
CALLS = 0


def one():
    return (floats(5),)


class Base:
    def shift(self, a):
        return a + 1


class Model(Base):
    def __init__(self):
        self.__rate, self.steps = 3.0, 0

    def __scaled(self, a):
        return a * self.__rate

    def shift(self, a):
        for _ in range(2):
            a = self.__scaled(super().shift(a))
            self.steps += 1
        return a, self.steps

    jitted = xp.jit(shift)


def test_a_method_has_its_private_names_and_super():
    with compiled():
        assert_same(Model().jitted(floats(5)), Model().shift(floats(5)))


def test_a_variable_may_be_read_before_the_line_that_sets_it():
    def differences(a, first):
        for i in range(len(a)):
            if i >= first:
                a[i] -= previous  # noqa: F821
            previous = a[i]  # noqa: F841

    agrees(differences, lambda: (floats(5), 1), lambda: (floats(5), 0))


def test_a_helper_may_end_only_by_returning_from_an_endless_loop():
    def halvings(x):
        count = 0
        while True:
            if abs(x) < 1:
                return count
            x, count = x / 2, count + 1

    def count_all(a):
        for i in range(len(a)):
            a[i] = halvings(a[i] * 9)

    agrees(count_all, one)


def test_a_deleted_variable_is_gone():
    def forget(a, early):
        b = a + 1
        if early:
            del b
        return b * 2

    agrees(forget, lambda: (floats(5), False), lambda: (floats(5), True))


def test_a_function_sees_only_its_own_variables():
    def listing(a):
        b = a + 1
        return sorted(locals())

    agrees(listing, one, strict=False)


def test_random_numbers_are_drawn_in_pythons_order():
    def draw(a):
        np.random.seed(0)
        a[np.random.randint(5)] += np.random.rand()
        return (a + np.random.rand()).clip(np.random.rand())

    agrees(draw, one, strict=False)


def test_captured_values_never_go_stale(monkeypatch):
    weights, polynomial = [1.0], np.poly1d([1.0, 2.0])
    offset = 1

    def apply(a, by=types.SimpleNamespace(value=1)):  # noqa: B008
        return a * SCALE + offset + weights[-1] + by.value + polynomial.order

    jitted = xp.jit(apply)
    for _ in range(2):
        with compiled():
            assert_same(jitted(floats(5)), apply(floats(5)))
        monkeypatch.setitem(globals(), "SCALE", 5)
        weights.append(7.0)
        offset, apply.__defaults__[0].value, polynomial._coeffs = 2.5, 4, np.ones(4)


def test_a_replaced_stream_is_not_remembered():
    @xp.jit
    def report(a):
        stream = sys.stdout
        print(a.sum(), file=stream)

    for _ in range(2):
        with contextlib.redirect_stdout(io.StringIO()) as text, compiled():
            report(np.ones(3))
        assert text.getvalue() == "3.0\n"


def test_a_users_module_may_have_a_standard_name(tmp_path, monkeypatch):
    (file := tmp_path / "sunau.py").write_text("SPEED = 1.0\n")
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("sunau", file))
    monkeypatch.setitem(sys.modules, "sunau", module)
    assert not is_settled(module) and is_settled(io)


def test_globals_and_nonlocals_are_set():
    def outer(a):
        global CALLS
        CALLS = 0
        total = a[0]

        def add(x):
            nonlocal total
            total += x

        for x in a:
            total *= 2
            add(x)
            CALLS += 1
        return total, CALLS

    agrees(outer, one, strict=False)


def test_closures_and_generators_see_later_values():
    def late(a):
        scale = a[0]
        terms, scaled = (x * scale for x in a), lambda: a * scale
        scale = a[1] + 1
        return list(terms), scaled()

    agrees(late, one, strict=False)


def test_handlers_contexts_and_patterns_run_in_place():
    def careful(a, case):
        b = a * 2
        try:
            b[len(a)] = 1
        except IndexError:
            b += 1
        finally:
            c = b + a
        with contextlib.suppress(IndexError):
            c[0] = 7
            c[99] = 8
        match case:
            case (first, *rest):
                c += first * len(rest)
        first, *rest = c
        return first + max(*rest, *a), c

    agrees(careful, lambda: (floats(5), (2, 3, 4)), lambda: (floats(5), None), strict=False)


def test_recursion_generators_and_decorators_work():
    def doubled(function):
        @functools.wraps(function)
        def wrapper(*arguments, **keywords):
            return 2 * function(*arguments, **keywords)

        return wrapper

    def halves(a):
        yield a[: len(a) // 2]
        yield a[len(a) // 2 :]

    @doubled
    def total(a, *, floor=1):
        return a.sum() if len(a) <= floor else sum(total(half, floor=2) for half in halves(a))

    agrees(total, one, strict=False)
    assert_same(list(xp.jit(halves)(floats(5))), list(halves(floats(5))))


def test_an_iterator_is_used_up():
    def twice(pairs):
        total = 0.0
        for _ in range(2):
            for i, x in pairs:
                total += i * x
        return total

    agrees(lambda a: twice(enumerate(a)), one, strict=False)


@dataclasses.dataclass
class Point:
    x: float
    y: float = 1.0


@pytest.mark.parametrize(
    "wrong",
    [
        lambda a: (1, 2) * 1j,
        lambda a: abs(len(a), 1),
        lambda a: np.pad(a, 1.5),
        lambda a: Point(a[0], 1, 2),
        lambda a: a[1.0],
        lambda a: a.sum(axis=3),
        lambda a: a @ a[1:],
        lambda a: a + missing,  # noqa: F821
    ],
)
def test_invalid_code_raises_pythons_exception(wrong):
    with pytest.raises((TypeError, IndexError, ValueError, NameError)):
        wrong(*one())
    agrees(wrong, one, strict=False)


def test_numbas_helpers_and_prange_need_no_import():
    numba = pytest.importorskip("numba")

    @numba.njit
    def square(x):
        return x * x

    def norm(a):
        total = 0.0
        for i in numba.prange(len(a)):
            total += square(a[i])
        return total

    with compiled():
        assert xp.jit(norm, strict=True)(floats(5)) == (floats(5) ** 2).sum()
    assert not square.signatures


def test_threads_share_a_function():
    @xp.jit(strict=True)
    def smooth(a, steps):
        for _ in range(steps):
            a[1:] += a[:-1]
        return a

    def run(function, size):
        return [function(np.arange(size), steps) for steps in range(1, 20)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = list(pool.map(functools.partial(run, smooth), range(5, 13)))
    assert_same(found, [run(smooth.__wrapped__, size) for size in range(5, 13)])


PAST_THE_LIMITS = {
    "statements": "def f(a):\n" + "    a = a + 1\n" * 2100 + "    return a\n",
    "inlined operations": "def g0(a):\n    return a + 1\n"
    + "".join(f"def g{n + 1}(a):\n    return g{n}(g{n}(a))\n" for n in range(14))
    + "def f(a):\n    return g14(a)\n",
    "nested loops": "def f(a):\n    s = 0\n"
    + "".join(
        f"{'    ' * n}for i{n} in range(len(a) - 4):\n{'    ' * n}    s{n} = s = s + a[0]\n"
        for n in range(1, 19)
    )
    + "    return s\n",
    "nested operations": "def f(a):\n    return a" + " + a" * 900 + "\n",
}


@pytest.mark.parametrize("limit", PAST_THE_LIMITS)
def test_a_huge_function_soon_gives_pythons_answer(limit):
    function = load(PAST_THE_LIMITS[limit])
    started = time.thread_time()
    with compiled():
        found = xp.jit(function)(floats(5))
    assert time.thread_time() - started < 3  # A second, with room for a busy machine.
    assert_same(found, function(floats(5)))


def test_strict_refuses_a_huge_function():
    with pytest.raises(clc.CompileError, match="over 2,000 statements"):
        xp.jit(load(PAST_THE_LIMITS["statements"]), strict=True)(floats(5))


def test_a_strict_zip_fails_only_when_it_runs_out():
    def pairs(a, b, stop):
        total = 0.0
        for x, y in zip(a, b, strict=True):
            if x == stop:
                break
            total += x * y
        return total

    sizes = [(7, 7, -1), (7, 6, -1), (6, 7, -1), (7, 6, 5), (0, 6, -1)]
    calls = [lambda m=m, n=n, stop=stop: (np.arange(m * 1.0), np.ones(n), stop) for m, n, stop in sizes]
    agrees(pairs, *calls)
    with compiled():
        assert "library call" not in xp.jit(pairs, strict=True).explain(*calls[0]())
