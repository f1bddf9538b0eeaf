"""What NumPy gives as a scalar keeps its value, whatever is done to other names or to arrays made from it."""

import collections
import copy
import fractions
import itertools
import math
import numbers
import pickle
import warnings

import numpy as np
import pytest

import cl_array as xp
from array_checks import agree, evaluated, executed, sample

pytestmark = pytest.mark.usefixtures("either_path")

OPERANDS = {
    "scalar": lambda np: np.asarray([2], "f4")[0],
    "count": lambda np: np.asarray([0], "i8")[0],
    "0-d": lambda np: np.asarray(2, "f4"),
    "vector": lambda np: np.asarray([1, 2], "f4"),
    "matrix": lambda np: np.asarray([[2, 1], [1, 2]], "f4"),
}
PAIRS = [
    ("scalar", "scalar"),
    ("0-d", "0-d"),
    ("vector", "vector"),
    ("vector", "count"),
    ("scalar", "vector"),
]
ARGUMENTS = [*((name,) for name in OPERANDS), *PAIRS, ("scalar", "vector", "vector"), ("scalar",) * 3]


def is_scalar(value):
    """Whether an operator in place leaves the value to its other names. Its result is never computed."""
    if not isinstance(value, xp.CLArray):
        return isinstance(value, np.generic)
    return value.__iand__(value) is NotImplemented if value.dtype.kind in "biu" else not_in_place(value)


def not_in_place(value):
    return value.flags.writeable and value.__iadd__(value) is NotImplemented


def kinds(results):
    """For each result of NumPy's or ours, whether it is a scalar."""
    listed = results if isinstance(results, tuple | list) else [results]
    return [not np.ndim(each) and is_scalar(each) for each in listed]


def functions():
    for ours, theirs in ((xp, np), (xp.linalg, np.linalg), (xp.fft, np.fft)):
        for name in ours.__all__:
            function, original = getattr(ours, name), getattr(theirs, name, None)
            is_plain_ufunc = isinstance(original, np.ufunc) and not original.signature
            if (
                callable(original)
                and function is not original
                and (not is_plain_ufunc or name in ("add", "modf"))
            ):
                yield name, function, original


def test_every_function_gives_a_scalar_where_numpy_does():
    wrong, scalars = [], 0
    for (name, function, original), arguments in itertools.product(functions(), ARGUMENTS):
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = original(*(OPERANDS[each](np) for each in arguments))
        except Exception:
            continue
        listed = expected if isinstance(expected, tuple | list) else [expected]
        if not any(isinstance(each, np.ndarray | np.generic) and not each.ndim for each in listed):
            continue
        try:
            result = function(*(OPERANDS[each](xp) for each in arguments))
        except (TypeError, ValueError, IndexError):
            continue  # NumPy takes some of these calls by accident, such as a float for a flag.
        scalars += any(kinds(expected))
        if isinstance(result, xp.CLArray | tuple) and kinds(result) != kinds(expected):
            wrong.append((name, arguments, kinds(expected)))
    assert not wrong
    assert scalars > 200


ROUTES = [
    "a.copy()",
    "a.astype('f4')",
    "a.astype('c8', copy=False)",
    "a.real",
    "a.imag",
    "a.real.imag",
    "a.conj()",
    "a.T",
    "a.reshape(())",
    "a.squeeze()",
    "a.view('i8')",
    "a.round(1)",
    "a.real.astype(int).round()",
    "a.real.astype(int).round(-1)",
    "a.real.clip(0, 1)",
    "a[()]",
    "a[...]",
    "a.to_device(a.device)",
    "copy.copy(a)",
    "copy.deepcopy(a)",
    "pickle.loads(pickle.dumps(a))",
    "np.tensordot(a[None], a[None], 1)",
    "np.einsum('', a)",
    "np.nanvar(a.real[None], ddof=1)",
    "np.average(a[None], returned=True)",
    "np.average(a[None], weights=a[None], returned=True)",
    "np.add(a, a, where=True, dtype='c8')",
    "np.random.default_rng(0).choice(a[None])",
]


@pytest.mark.parametrize("start", ["np.asarray([1 + 2j], 'c8')[0]", "np.asarray(1 + 2j, 'c8')"])
def test_methods_and_copies_give_a_scalar_where_numpys_do(start):
    def outcome(module, route):
        return kinds(
            eval(route, {"np": module, "a": evaluated(start)(module), "copy": copy, "pickle": pickle})
        )

    with warnings.catch_warnings(action="ignore"):
        assert [route for route in ROUTES if outcome(xp, route) != outcome(np, route)] == []


def test_drawn_and_vectorized_numbers_are_scalars():
    rng, table = xp.random.default_rng(0), xp.arange(3)
    looked_up = xp.vectorize(lambda i: table[i])(table[1])
    assert kinds([rng.random(), rng.integers(5), rng.choice(5), rng.normal(), looked_up]) == [True] * 5


@pytest.mark.parametrize(
    "made",
    ["np.asarray(s)", "np.atleast_2d(s)", "s[None]", "s[...]", "s.reshape(1)", "np.ravel(s)", "s[None].imag"],
)
def test_writing_to_an_array_that_is_made_from_a_scalar_leaves_the_scalar(made):
    program = f"s = a.sum(); array = {made}; array += 5; a[0] = s; a[1] = array.sum()"
    agree(executed(program), sample(2, "c8"))


def test_a_scalar_takes_an_explicit_assignment_as_any_0_d_array_does():
    total = xp.ones(2, "c8").sum()
    total[()] = 5
    total.imag = 1
    xp.add.at(total, (), 2)
    assert complex(total) == 7 + 1j


def test_a_computed_integer_is_an_index_and_a_count():
    agree(executed("a[b.argmax().astype('i4').copy()][1] = 9"), sample((3, 2)), np.float32([0, 1, 4]))
    two = xp.ones(2, int).sum()
    assert (["x"] * two, two * (1,), bytes(two)) == (["x", "x"], (1, 1), bytes(np.int64(2)))
    assert sorted(xp.random.default_rng(0).permutation(two).tolist()) == [0, 1]


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f4", "c8"])
def test_a_scalar_passes_for_a_number(device, dtype):
    host = np.array([3, 0, 3]).astype(dtype)
    array = xp.asarray(host)
    for test in (
        np.isscalar,
        hash,
        *(lambda x, cls=cls: isinstance(x, cls) for cls in (numbers.Integral, numbers.Real, np.floating)),
    ):
        assert test(array[0]) == test(host[0])
    assert not np.isscalar(array) and not np.isscalar(array[0, ...])
    assert sorted(collections.Counter(array).values()) == [1, 2]
    with pytest.raises(TypeError, match="unhashable"):
        hash(array[0, ...])


def test_a_scalar_rounds_to_pythons_numbers(device):
    large, fraction = xp.asarray([2**60 + 1])[0], xp.asarray([-2.5])[0]
    assert math.floor(large) == math.ceil(large) == fractions.Fraction(large) == 2**60 + 1
    assert (math.floor(fraction), math.ceil(fraction), math.trunc(fraction)) == (-3, -2, -2)
    assert isinstance(fraction, float) == (fraction.dtype == "f8") and isinstance(fraction, xp.CLArray)
    with pytest.warns(np.exceptions.ComplexWarning):
        assert float(xp.asarray([2 + 1j])[0]) == 2
    assert large.is_integer() and not fraction.is_integer()
