"""Arguments mean what they do in NumPy, or are refused."""

import collections
import fractions

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from array_checks import agree, both_refuse, evaluated, executed, same, sample

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize(
    ("source", "host"),
    [
        ("np.sum(a, out=np.empty((), 'f4'))", np.float16([50000, 50000])),
        ("np.nansum(a, out=np.empty((), 'f4'))", np.float16([50000, 50000, np.nan])),
        ("np.prod(a, out=np.empty((), 'f4'))", np.int64([2**50, 2**30])),
        ("np.mean(a, out=np.empty((), 'f4'))", np.float16([2048, 1])),
        ("np.ptp(a[None], 1, out=np.empty(1, 'i4'))", np.int8([-100, 100])),
        ("np.cumsum(a, out=np.empty(2, 'f4'))", np.float16([50000, 50000])),
        ("np.add.accumulate(a, out=np.empty(2, 'f4'))", np.float16([50000, 50000])),
        ("np.trace(np.diag(a), out=np.empty((), 'f4'))", np.float16([50000, 50000])),
        ("np.any(a, out=np.empty((), 'f4'))", np.float16([3, 0])),
    ],
)
def test_a_reduction_is_carried_in_the_dtype_of_a_wider_out(source, host):
    agree(evaluated(source), host)


@pytest.mark.parametrize(
    "source",
    [
        "a.astype(dtype='i4')",
        "np.append(arr=a, values=a)",
        "np.tile(a, reps=2)",
        "np.eye(2, 3, dtype='f4', order='f').ravel('K')",
        "np.logspace(a[0], a[1], 3, base=a[1:])",
        "np.logspace(a[:2], a[1], 3, base=a[1:, None], axis=-1)",
        "np.select([a > 1, a > 0], [a, 0.5], 1.5)",
        "np.quantile(np.arange(21, dtype='f4'), (a + 1) / 10, method='higher')",
        "np.nanpercentile(np.arange(11, dtype='f4'), a * 35, method='lower')",
        "np.median(a * (1 + 1j))",
        "np.power(a.astype('i4'), 1 - a.astype('i4'), out=np.zeros(3, 'i4'), where=a < 2)",
        "np.delete(a, (True, False, True))",
        "np.delete(a, ())",
        "np.isposinf(a, out=np.ones(3, bool))",
        "np.isin(a, a[1:], kind='sort')",
        "np.partition(a, 1, kind='introselect')",
        "np.vstack([a, a], dtype='i4', casting='unsafe')",
        "np.fromfunction(lambda i, j: i.__iadd__(j), (2, 3), dtype='i4')",
    ],
)
def test_a_call_that_numpy_takes(source):
    agree(evaluated(source), np.float32([0, 1, 2]), rtol=1e-6)


@pytest.mark.parametrize(
    "source",
    [
        "np.fill_diagonal(a, [7])",
        "np.fill_diagonal(a, [[7, 8, 9]])",
        "np.fill_diagonal(a.reshape(4, 4), [7, 8, 9])",
        "np.fill_diagonal(a, [7, 8, 9], wrap=True)",
        "np.fill_diagonal(a[:4].reshape(2, 2, 2), 7)",
        "np.copyto(a, np.ones((1, 1, 1, 2), 'f4'))",
    ],
)
def test_a_write_that_numpy_takes(source):
    agree(executed(source), sample((8, 2)))


@pytest.mark.parametrize(
    "source",
    [
        "np.delete(a, False)",
        "np.delete(a, [True])",
        "np.clip(a, 0, 1, a_min=0)",
        "np.partition(a, 1, kind='quick')",
        "np.quantile(a * 1j, 0.5)",
    ],
)
def test_a_call_that_numpy_refuses(source):
    with pytest.raises((TypeError, ValueError)):
        evaluated(source)(np, sample(3))
    with pytest.raises((TypeError, ValueError)):
        evaluated(source)(xp, xp.asarray(sample(3)))


def test_a_negative_exponent_that_where_selects_is_still_an_error():
    both_refuse(evaluated("np.power(a, a, out=a.copy(), where=a < 0)"), np.int32([-1, 2]))


def test_the_bytes_of_an_array_are_its_memory():
    assert bytes(xp.asarray([3, 4], "i2")) == bytes(np.int16([3, 4]))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_what_cannot_be_done_as_numpy_does_it_is_refused():
    a, matrix = xp.eye(2), np.matrix(sample((2, 2)))
    for call in (lambda: a * matrix, lambda: matrix * a):
        with pytest.raises(TypeError, match=r"np\.matrix"):
            call()
    with pytest.raises(ValueError, match="integer"):
        xp.insert(a, True, 0)
    with pytest.raises(TypeError, match="in place"):
        xp.nan_to_num(sample(2), copy=False)


def test_like_chooses_the_device(device):
    other = device.restricted(without=["int64_atomics"])
    assert np.zeros(2, "f4", like=xp.empty(1, device=other)).device is other
    assert cl.device() is device


def test_float16_products_of_several_operands_do_not_overflow_on_the_way():
    large, small = np.float16([400, 500]), np.float16([2**-10, 2**-9])
    agree(evaluated("np.einsum('i,i,i->i', a, a, b)"), large, small, rtol=1e-3)


def test_choice_takes_the_rarest_item_before_an_impossible_one():
    rng = xp.random.default_rng(3)
    for p in ([0, 1, 0, 1e-320], xp.asarray([0, 1, 0, 2e-38], "f4")):
        assert all(rng.choice(4, 2, replace=False, p=p).tolist() == [1, 3] for _ in range(20))


def test_choice_of_a_few_from_very_many_is_distinct_and_spread_out():
    rng = xp.random.default_rng(3)
    for population in (80_000, 10**15):
        drawn = rng.choice(population, 4000, replace=False).get()
        assert len(set(drawn.tolist())) == 4000
        # Each half of the draw has the mean of a uniform one, within five standard errors.
        assert abs((drawn / population).reshape(2, -1).mean(axis=1) - 0.5).max() < 5 / np.sqrt(12 * 2000)


def test_vectorize_takes_the_dtypes_of_its_results():
    host = sample(5)
    same(xp.vectorize(lambda x: x * 2, ["i4"])(xp.asarray(host)), np.vectorize(lambda x: x * 2, ["i4"])(host))
    with pytest.raises(ValueError, match="2 entries"):
        xp.vectorize(lambda x: x, "ff")(xp.asarray(host))


def test_clip_promotes_its_three_operands_at_once(device):
    for own, low, high in [
        (bool, 2, np.uint64),
        (np.int8, 0.5, np.float32),
        (np.int8, np.uint8(1), np.float16),
    ]:
        a, top = np.arange(3).astype(own), np.full(3, 5, high)
        found, expected = xp.clip(xp.asarray(a), low, xp.asarray(top)), np.clip(a, low, top)
        assert found.dtype == expected.dtype and found.tolist() == expected.tolist()


def test_equality_with_any_object_is_element_wise():
    host = np.arange(3, dtype="i4")
    for other in (fractions.Fraction(1), collections.deque([0, 5, 2]), object()):
        same(xp.asarray(host) == other, host == other)
        same(other != xp.asarray(host), other != host)


@pytest.mark.parametrize(
    "source",
    [
        "np.zeros(2, int).__setitem__(0, (a * np.nan).sum())",
        "np.copyto(a, a, where=a)",
        "np.cov(a, dtype=int)",
        "np.cov(a, ddof=1.5)",
        "np.nan_to_num(a, nan=np.ones((2, 3), 'f4'))",
    ],
)
def test_what_has_no_right_answer_is_refused(source):
    both_refuse(evaluated(source), sample(3))
