"""Run one function of a namespace and some arrays with NumPy and with cl_array, and compare."""

import warnings

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl


def sample(shape, dtype="f4", low=-50, high=50, seed=0):
    """Random whole numbers, whose sums and products are exact in any order."""
    rng = np.random.default_rng(seed)
    values = rng.integers(low, high, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.integers(low, high, shape)
    return np.asarray(values > 0 if np.dtype(dtype).kind == "b" else values).astype(dtype)


def held(dtype):
    """The dtype that stands for one of NumPy's on the current device."""
    dtype = np.dtype(dtype)
    single = {np.dtype("f8"): np.dtype("f4"), np.dtype("c16"): np.dtype("c8")}
    return dtype if "fp64" in cl.device().features else single.get(dtype, dtype)


def compare(ours, theirs, tolerance=0):
    """Assert equal shapes, dtypes and values. The tolerance is relative to the largest value."""
    if isinstance(theirs, tuple | list):
        for one, other in zip(ours, theirs, strict=True):
            compare(one, other, tolerance)
        return
    theirs = np.asarray(theirs)
    assert isinstance(ours, xp.CLArray)
    assert (ours.shape, ours.dtype) == (theirs.shape, held(theirs.dtype))
    if tolerance:
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours.get(), theirs, rtol=0, atol=tolerance * float(scale))
    else:
        np.testing.assert_array_equal(ours.get(), theirs.astype(ours.dtype))


def _on_host(function, arrays):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(np, *arrays)


def agree(function, *arrays, tolerance=0):
    """`function(namespace, *arrays)` gives NumPy's result, changes the arrays alike, and downloads none."""
    ours, theirs = [xp.asarray(array) for array in arrays], [np.array(array) for array in arrays]
    expected = _on_host(function, theirs)
    with xp.strict_transfers():
        result = function(xp, *ours)
    if expected is not None:
        compare(result, expected, tolerance)
    compare(ours, theirs, tolerance if expected is None else 0)


def fail_alike(function, *arrays):
    """`function(namespace, *arrays)` raises the built-in class that NumPy does, and changes no array."""
    with pytest.raises((ValueError, TypeError, IndexError, OverflowError)) as raised:
        _on_host(function, [np.array(array) for array in arrays])
    kind = next(base for base in raised.type.__mro__ if base.__module__ in ("builtins", "numpy.exceptions"))
    ours = [xp.asarray(array) for array in arrays]
    with pytest.raises(kind):
        function(xp, *ours)
    compare(ours, arrays)
