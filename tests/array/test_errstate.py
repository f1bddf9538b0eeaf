"""`np.errstate` raises and calls for CLArrays where it does for NumPy's arrays."""

import math

import numpy as np
import pytest

import cl_array as xp
from cl_array._base import tuning

HOSTS = {
    "x": np.float32([0, 1, 4]),
    "huge": np.float32([3e38, 3e38, 1]),
    "odd": np.float32([np.nan, np.inf, 1]),
    "tiny": np.float32([1e-30, 1, 1]),
    "i": np.int32([0, 2**31 - 1, 5]),
}
RAISING = """1 / x; x / x; np.log(x); np.sqrt(-x); huge * 2; huge ** 2; np.exp(-200 * x); odd - odd
    i // i[::-1]; odd.astype(np.int32); huge.astype(np.float16); i.__setitem__(..., odd); huge.__iadd__(huge)
    i[1] + i[1]; np.divide(1, x, out=odd); huge.sum(); huge.prod(); huge.mean(); huge.cumsum()
    x[:0].mean(); x.var(ddof=3); huge[None] @ huge[:, None]; tiny @ tiny; tiny[None] @ tiny[:, None]
    np.logaddexp(-200 * x, 1); (tiny + 1j) ** 2 * (tiny + 1j); np.add.at(huge, [0], huge[1])
    np.add.reduceat(huge, [0])"""
PASSING = """x * 0; odd + 1; i + i; odd < 1; odd.sum(); np.divide(1, x, out=odd, where=x > 0); np.nanmean(odd)
    np.isclose(odd, odd); np.sinc(x); huge.sum(where=huge < 2); np.nan_to_num(odd); np.where(x > 0, odd, 0)
    np.linalg.pinv(np.diag(x)); np.linalg.cond(np.diag(x)); x @ x"""


def outcome(text, namespace):
    """The message of the FloatingPointError of an expression, or else its value."""
    arrays = {name: namespace.array(host) for name, host in HOSTS.items()}
    try:
        with np.errstate(all="raise"):
            return np.asarray(eval(text, {"np": np, **arrays}))
    except FloatingPointError as error:
        return str(error).partition(" encountered")[0]


@pytest.mark.filterwarnings("ignore:Mean of empty", "ignore:Degrees of freedom")
def test_errors_are_numpys(device, monkeypatch):
    monkeypatch.setattr(tuning, "DIRECT_UP_TO", 1 << 15)
    for texts, raises in ((RAISING, True), (PASSING, False)):
        for text in texts.replace("\n", ";").split(";"):
            wanted, found = outcome(text, np), outcome(text, xp)
            assert isinstance(wanted, str) == isinstance(found, str) == raises, text
            assert found == wanted if raises else np.allclose(found, wanted, atol=1e-6, equal_nan=True), text


def test_only_the_chosen_errors_act_and_only_inside_the_block(device):
    x, seen = xp.asarray(HOSTS["x"]), []
    with xp.errstate(divide="call", call=lambda name, flags: seen.append(name)):
        results = [1 / x, x / x]
    results.append(2 / x)
    assert seen == ["divide by zero"]
    np.testing.assert_equal([float(each[0]) for each in results], [np.inf, np.nan, np.inf])


@pytest.mark.parametrize(
    "function",
    [
        lambda lib: lib.sinc,
        lambda lib: lib.vectorize(lambda x: np.sqrt(1 - x)),
        lambda lib: lib.vectorize(lambda x: (math.exp(-x), np.log(1 - x))[1]),
        lambda lib: lib.vectorize(lambda x: np.sqrt(1 - x) > 0),
    ],
)
def test_functions_with_a_kernel_of_their_own_raise(device, function):
    good, bad = np.float32([0, 0.5]), np.float32([0, np.inf])
    with np.errstate(all="raise"):
        np.testing.assert_allclose(function(xp)(xp.asarray(good)).get(), function(np)(good), 1e-5)
        for lib in (np, xp):
            with pytest.raises(FloatingPointError, match="invalid"):
                function(lib)(lib.asarray(bad))


def test_a_function_that_writes_is_refused_rather_than_called_twice(device):
    counts = xp.zeros(1, "i4")

    @xp.vectorize
    def counted(x):
        counts[0] += 1
        return x

    with np.errstate(all="raise"), pytest.raises(ValueError, match="twice"):
        counted(xp.full(1, np.inf))
    assert counts.tolist() == [0]
