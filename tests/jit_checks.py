"""Compare a `jit` function with the plain one."""

import contextlib
import math
import warnings
from unittest import mock

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from cl_array._jit.back import estimates
from fuzz.functions import plans

RNG = np.random.default_rng(0)


@contextlib.contextmanager
def compiled():
    """Make even tiny arrays go to regions. Their kernels run in the simulator, which checks every access."""
    with (
        mock.patch.object(estimates, "uncompiled", lambda *arguments: math.inf),
        clc.simulate(library=True),
        warnings.catch_warnings(action="ignore", category=xp.PerformanceWarning),
    ):
        yield


def assert_same(found, expected):
    """The same types, dtypes and values, at any depth."""
    assert type(found) is type(expected)
    if isinstance(expected, tuple | list):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        assert np.result_type(found) == np.result_type(expected) and np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(found, expected, rtol=1e-5 if np.result_type(found).kind in "fc" else 0)
    else:
        assert found == expected


def agrees(function, *calls, strict=True):
    """One `jit` function does what the plain one does, for each call: a function that makes the arguments."""
    jitted = xp.jit(function, strict=strict)
    for make in calls:
        plain, given = make(), make()
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = function(*plain)
        except Exception as error:
            with pytest.raises(type(error)), compiled():
                jitted(*given)
                cl.synchronize()
            continue
        with compiled():
            assert_same(jitted(*given), expected)
        assert_same(*([each for each in both if isinstance(each, np.ndarray)] for both in (given, plain)))


def floats(*shape, dtype=np.float64):
    """An array of distinct small numbers of both signs."""
    return (np.random.default_rng(0).permutation(math.prod(shape)).reshape(shape) - 2.5).astype(dtype)


def numbers(*shape):
    """An array of small whole numbers, whose sums are exact in any order."""
    return RNG.integers(1, 8, shape).astype(np.float32)


def run(function, *arguments):
    """Compare a call on CLArrays with NumPy's to the bit, and give the kinds of plan that it ran with."""
    ours, observer = [xp.array(each) if np.ndim(each) else each for each in arguments], plans.Observer()
    found = xp.jit(function, strict=True)._run(tuple(ours), {}, observer)
    expected = function(*arguments)
    np.testing.assert_equal(
        [each.get() if isinstance(each, xp.CLArray) else each for each in (*ours, *(found or ()))],
        [*arguments, *(expected or ())],
    )
    return observer.kinds
