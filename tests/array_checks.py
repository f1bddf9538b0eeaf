"""Running one piece of array code with NumPy and with cl_array, and comparing the two."""

import contextlib
import warnings

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl

SINGLE = {np.dtype("f8"): np.dtype("f4"), np.dtype("c16"): np.dtype("c8")}


def fitted(dtype):
    """The dtype that the current device gives where NumPy gives this one."""
    dtype = np.dtype(dtype)
    return dtype if "fp64" in cl.device().features else SINGLE.get(dtype, dtype)


def sample(shape, dtype="f4", seed=0):
    """Small random numbers, which are exact in every dtype."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    values = rng.integers(0 if dtype.kind in "ub" else -8, 2 if dtype.kind == "b" else 9, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-8, 9, shape)
    return np.asarray(values / 4 if dtype.kind in "fc" else values).astype(dtype)


def same(ours, expected, rtol=0, label=""):
    """Check the type, shape, dtype and values of a result, or of each in a sequence."""
    if isinstance(expected, tuple | list):
        assert len(ours) == len(expected)
        for number, pair in enumerate(zip(ours, expected, strict=True)):
            same(*pair, rtol, f"{label}[{number}]")
        return
    assert isinstance(ours, xp.CLArray), label
    expected = np.asarray(expected)
    assert (ours.shape, ours.dtype) == (expected.shape, fitted(expected.dtype)), label
    if expected.dtype.kind in "fc" and rtol:
        np.testing.assert_allclose(ours.get(), expected, rtol, rtol, err_msg=label)
    else:
        np.testing.assert_array_equal(ours.get(), expected.astype(ours.dtype), label)


def bits(values):
    """What must be equal if two results have the same bits. Any NaN stands for any other."""
    values = np.asarray(values)
    if values.dtype.kind == "c":
        return values.dtype, bits(values.real), bits(values.imag)
    canonical = np.where(np.isnan(values), np.nan, values) if values.dtype.kind == "f" else values
    return values.dtype, values.shape, canonical.tobytes()


def agree(program, *hosts, rtol=0):
    """Check that `program(np, *arrays)` gives NumPy's result and leaves the arrays as NumPy does."""
    arrays, copies = [xp.asarray(host) for host in hosts], [host.copy() for host in hosts]
    with warnings.catch_warnings(action="ignore"):
        expected = program(np, *copies)
    with xp.strict_transfers():
        ours = program(xp, *arrays)
    if expected is not None:
        same(ours, expected, rtol)
    same(arrays, copies, rtol, "argument")


def both_refuse(program, *hosts):
    """Check that `program(np, *arrays)` raises at once what it raises with NumPy."""
    with pytest.raises(Exception) as caught:
        program(np, *[host.copy() for host in hosts])
    public = next(kind for kind in caught.type.__mro__ if "._" not in kind.__module__ + "." + kind.__name__)
    arrays = [xp.asarray(host) for host in hosts]
    with pytest.raises(TypeError if issubclass(public, TypeError) else public):
        program(xp, *arrays)
    same(arrays, list(hosts))


def evaluated(source):
    """The program that an expression in `np`, `a` and `b` is. Such a string also names its test."""
    return eval(f"lambda np, a=None, b=None: ({source})")


def executed(source):
    """The program that some statements in `np`, `a` and `b` are."""
    return lambda np, a=None, b=None: exec(source, {"np": np, "a": a, "b": b})


@contextlib.contextmanager
def commands():
    """A list that, after the block, names each launch and copy that it caused."""
    names = []
    with cl.profile() as profile:
        yield names
    names += [record.name for record in profile.records]


def whole_numbers(shape, dtype="f4", low=-50, high=50, seed=0):
    """Random whole numbers, whose sums and products are exact in any order."""
    rng = np.random.default_rng(seed)
    values = rng.integers(low, high, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.integers(low, high, shape)
    return np.asarray(values > 0 if np.dtype(dtype).kind == "b" else values).astype(dtype)
