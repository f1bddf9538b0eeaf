"""`vectorize` and `reduce`: Python functions as array operations."""

import functools
import math
import types

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
from array_checks import commands, same, sample

pytestmark = pytest.mark.usefixtures("device")

GAIN = 3


def amplified(x):
    return GAIN * x


def test_a_vectorized_function_of_math_raises_as_in_numpy():
    root = xp.vectorize(math.sqrt)
    assert root(xp.asarray(np.float32([4, 9]))).tolist() == [2, 3]
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        root(xp.asarray(np.float32([4, -9]))).get()


def test_vectorize_broadcasts_and_fuses():
    @xp.vectorize
    def ramp(x, y, slope):
        return math.sqrt(x) + y if x > 0 else slope * x

    column, row = sample((5, 1)), sample(4)
    a, b = xp.asarray(column), xp.asarray(row)
    with commands() as names:
        result = ramp(a * 2, b, 0.5) + 1
    assert len(names) == 1
    same(result, np.where(column > 0, np.sqrt(abs(column) * 2) + row, column) + 1, rtol=1e-6)


def test_several_results_come_from_one_kernel():
    host = sample(9, "i4")
    a = xp.asarray(host)
    with commands() as names:
        results = xp.vectorize(lambda x: (x // 3, x > 0))(a)
    assert len(names) == 1
    same(results, (host // 3, host > 0))


def test_captures_are_read_when_the_expression_is_built(monkeypatch):
    a, table = xp.arange(3), xp.asarray([5, 6, 7])
    settings = types.SimpleNamespace(offset=1)
    through_helper = xp.vectorize(lambda x: amplified(x))
    early = [through_helper(a), xp.vectorize(lambda x: table[x] + settings.offset)(a)]
    monkeypatch.setitem(globals(), "GAIN", 4)
    table[0], settings.offset = 0, 2
    assert [each.tolist() for each in (*early, through_helper(a))] == [[0, 3, 6], [6, 7, 8], [0, 4, 8]]


def test_a_function_with_a_librarys_name_is_read_when_the_expression_is_built(monkeypatch):
    @functools.wraps(np.clip, updated=())
    def disguised(x):
        return GAIN * x

    early = xp.vectorize(lambda x: disguised(x))(xp.arange(3))
    monkeypatch.setitem(globals(), "GAIN", 4)
    assert early.tolist() == [0, 3, 6]


def test_a_functions_attribute_is_read_when_the_expression_is_built():
    def settings():
        pass

    settings.offset = 1
    early = xp.vectorize(lambda x: x + settings.offset)(xp.arange(3))
    settings.offset = 2
    assert early.tolist() == [1, 2, 3]


def test_an_overloaded_helper_keeps_its_meaning():
    def helper(x):
        return x

    clc.overload(helper)(lambda x: x + 10)
    assert xp.vectorize(lambda x: helper(x))(xp.arange(2)).tolist() == [10, 11]


def test_a_failing_check_is_raised_even_if_the_result_is_dropped():
    @xp.vectorize
    def positive(x):
        assert x > 0, "not positive"
        return x

    positive(xp.arange(3))
    with pytest.raises(AssertionError, match="not positive"):
        xp.synchronize()
    table = xp.arange(2)
    with pytest.raises(IndexError):
        xp.vectorize(lambda i: table[i])(xp.arange(3)).sum().get()


def test_what_cannot_compile_is_refused_at_the_call():
    with pytest.raises(clc.CompileError, match="dict"):
        xp.vectorize(lambda x: {1: x}[1])(xp.arange(3))
    with pytest.raises(TypeError, match="function"):
        xp.vectorize(3)


def test_reduce_keeps_the_order_of_its_operands():
    def last_nonzero(left, right):
        return right if right != 0 else left

    host = sample((40_009, 3), "i4") * (sample((40_009, 3), "i4", seed=1) > 6)
    expected = [functools.reduce(last_nonzero, line) for line in (*host.T.tolist(), host.ravel().tolist())]
    a = xp.asarray(host)
    assert [*xp.reduce(last_nonzero, a, axis=0).tolist(), int(xp.reduce(last_nonzero, a))] == expected


def test_reduce_uses_initial_once_and_needs_it_for_nothing():
    def add(left, right):
        return left + right

    a = xp.arange(100)
    assert int(xp.reduce(add, a, initial=5)) == int(xp.reduce(xp.add, a, initial=5)) == 4955
    assert int(xp.reduce(add, a[:0], initial=5)) == 5
    with pytest.raises(ValueError, match="initial"):
        xp.reduce(add, a[:0])


@pytest.fixture
def compilations(monkeypatch):
    """A list that gains an entry for each kernel that is compiled."""
    made, lower = [], clc._pipeline.lower
    monkeypatch.setattr(clc._pipeline, "lower", lambda *arguments: made.append(1) or lower(*arguments))
    return made


def test_captured_numbers_that_keep_changing_stop_compiling(compilations, monkeypatch):
    host, settings = sample(5), types.SimpleNamespace()
    a = xp.asarray(host)

    def through_a_closure(step):
        return xp.vectorize(lambda x: x + step / 4)(a)

    def through_a_global(step):
        monkeypatch.setitem(globals(), "GAIN", step / 4)
        return xp.vectorize(lambda x: x + GAIN)(a)

    def through_an_object(step):
        settings.offset = np.float32(step / 4)
        return xp.vectorize(lambda x: x + settings.offset)(a)

    for shifted in (through_a_closure, through_a_global, through_an_object):
        for step in range(30):
            if step == 10:
                assert compilations
                compilations.clear()
            same(shifted(step), host + step / 4)
        assert not compilations


def test_a_changing_number_that_must_be_a_constant_stays_one():
    a = xp.arange(3)
    for count in range(1, 7):
        assert xp.vectorize(lambda x: len((x,) * count))(a).tolist() == [count] * 3  # noqa: B023


def test_a_python_number_must_fit_otypes(device):
    doubled = xp.vectorize(lambda x: int(x) * 2, otypes=[np.uint8])
    assert doubled(xp.asarray(np.uint8([5, 127]))).tolist() == [10, 254]
    with pytest.raises(OverflowError, match="256"):
        doubled(xp.asarray(np.uint8([5, 128]))).get()
    with pytest.raises(ValueError, match="NaN"):
        xp.vectorize(lambda x: (float(x), x), otypes=[np.int8, np.float32])(xp.full(1, np.nan, "f4"))[0].get()


@pytest.mark.filterwarnings("ignore:overflow encountered")  # NumPy finds the dtype with its own scalars.
def test_narrow_integers_reach_a_vectorized_function_as_python_ints(device):
    a, b = np.uint8([200, 2]), np.uint8([100, 9])
    for function, otypes in ((lambda x, y: (x + y) // 2, None), (lambda x, y: x * y - 50, [int])):
        same(xp.vectorize(function, otypes)(xp.asarray(a), b), np.vectorize(function, otypes)(a, b))
    with pytest.raises(OverflowError, match="otypes"):
        xp.vectorize(lambda x: x * x)(xp.asarray(a)).get()


@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_elements_reach_a_vectorized_function_as_python_numbers(device):
    for function, dtype in ((lambda x: 1 / x, "f4"), (lambda x: 1 / x, "c8"), (lambda x: 1 // x, "i8")):
        with pytest.raises(ZeroDivisionError):
            xp.vectorize(function)(xp.asarray([1, 0], dtype=dtype)).get()
    cases = [(lambda x: x + x > 1, np.array([True, False])), (lambda x: x * x / x, np.float16([1000]))]
    if "fp64" in device.features:
        cases += [(lambda x: x * x / x, np.float32([1e30])), (lambda x: x > 0.1, np.float32([0.1]))]
    for function, host in cases:
        same(xp.vectorize(function)(xp.asarray(host)), np.vectorize(function)(host))


def test_a_vectorized_division_by_a_positive_number_fuses():
    scaled, a = xp.vectorize(lambda x, width: x / width), xp.asarray(np.float32([1, 2]))
    with commands() as names:
        result = scaled(a, 0.5) + 1
    assert (len(names), result.tolist()) == (1, [3, 5])
    with pytest.raises(ZeroDivisionError):
        scaled(a, 0.0).get()
    assert scaled(a, np.float32(0)).tolist() == [np.inf] * 2  # As in NumPy, a scalar keeps its type.
