"""Functions keep their accuracy and their special values in vector code, whoever implements them."""

import functools
import itertools
import math

import numpy as np
import pytest

import cl_compiler as clc
from cl_compiler._passes import tuning
from cl_compiler.extend import independent
from cl_core.extend import quirks

RANDOM = np.random.default_rng(0)
COUNT = 4096
DTYPES = (np.float32, np.float64)
# For each function, OpenCL's bound in ulp and that of our formula.
BOUNDS = {
    np.sin: (4, 2),
    np.cos: (4, 2),
    np.tan: (5, 4),
    np.log: (3, 2),
    np.log2: (3, 2.5),
    math.erf: (16, 2),
    math.erfc: (16, 8),
    np.power: (16, 2),
}
FUNCTIONS = tuple(BOUNDS)


@pytest.fixture(autouse=True)
def only_with_vectors(device):
    if not tuning.vector_bits(device):
        pytest.skip("the device gets no vector code")
    if np.finfo(np.longdouble).nmant < 63:
        pytest.skip("NumPy has no higher precision here")


def is_ours(device):
    return quirks(device).driver == "pocl" and {"fma", "fp64"} <= device.features


def everything(x, y, out):
    for i in independent(range(len(x))):
        out[0, i], out[1, i], out[2, i] = np.sin(x[i]), np.cos(x[i]), np.tan(x[i])
        out[3, i], out[4, i] = np.log(x[i]), np.log2(x[i])
        out[5, i], out[6, i] = math.erf(x[i]), math.erfc(x[i])
        out[7, i] = np.power(x[i], y[i])


@functools.cache
def kernel(**options):
    return clc.kernel(everything, **options)


def computed(x, y, **options):
    out = np.zeros((len(FUNCTIONS), len(x)), x.dtype)
    kernel(**options)(x, y, out, global_size=1)
    return dict(zip(FUNCTIONS, out, strict=True))


def inputs(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1 - info.epsneg, 1, 1 + info.eps, 2, 3, 2.5, 4, 6]
    sizes += [2**17, 2**23, 2**info.nmant + 1, 2**44, info.max, np.inf, np.nan]
    pairs = [np.array(list(itertools.product([*sizes, *(-each for each in sizes)], repeat=2))).T]
    uniform = functools.partial(RANDOM.uniform, size=COUNT)
    any_size = 2 ** uniform(info.minexp - info.nmant, info.maxexp - 0.01)
    for x in (any_size, 2 ** uniform(-2, 2), 1 + uniform(-1, 1) ** 9 / 2):
        x = x.astype(dtype).astype(float)  # With these exponents, powers range from zero to infinity.
        pairs.append((x, uniform(-1.1, 1.1) * info.maxexp / np.log2(np.where(x == 1, 2, x))))
    zeros = np.rint(2 ** uniform(0, 45)).astype(np.longdouble) * np.arccos(np.longdouble(0))
    for x in (-any_size, uniform(-7, 7), uniform(-30, 30), zeros, 2 ** uniform(-3, 48)):
        pairs.append((x, np.rint(uniform(-20, 20)) / 2))
    return (np.concatenate(each).astype(dtype) for each in zip(*pairs, strict=True))


def errors(function, found, x, y):
    """The errors in ulp, after checking infinities, NaN and signs."""
    with np.errstate(all="ignore"):
        if isinstance(function, np.ufunc):
            exact = function(*(each.astype(np.longdouble) for each in (x, y)[: function.nin]))
        else:
            exact = np.array([function(each) for each in x.tolist()])
        rounded = exact.astype(x.dtype)
        finite, number = np.isfinite(rounded), ~np.isnan(rounded)
        np.testing.assert_array_equal(found[~finite], rounded[~finite], function.__name__)
        np.testing.assert_array_equal(np.signbit(found[number]), np.signbit(exact[number]), function.__name__)
        ulp = np.spacing(np.minimum(abs(rounded), np.finfo(x.dtype).max * 0.75))
        return np.where(finite, abs(found - exact) / ulp, 0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "options", [{}, pytest.param({"fma": True, "target": "opencl-c"}, marks=pytest.mark.slow)], ids=str
)
def test_accuracy_and_special_values(device, dtype, options):
    x, y = inputs(dtype)
    for function, found in computed(x, y, **options).items():
        error = errors(function, found, x, y)
        worst = np.argmax(error)
        assert error[worst] <= BOUNDS[function][is_ours(device)], (function, x[worst], y[worst])


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_that_a_float_can_hold_are_exact(device, dtype):
    if not is_ours(device):
        pytest.skip("OpenCL does not promise it")
    cases = [
        (base, n, base**n)
        for base in range(2, 300)
        for n in range(54)
        if base**n == int(dtype(min(base**n, 2**60)))
    ]
    cases += [(n * n, 0.5, n) for n in range(999)] + [(x, 1, x) for x in RANDOM.random(999).astype(dtype)]
    x, y, wanted = (np.array(each, dtype) for each in zip(*cases, strict=True))
    np.testing.assert_array_equal(computed(x, y)[np.power], wanted)
    exponents = np.arange(-140, 120).astype(dtype)
    np.testing.assert_array_equal(computed(2**exponents, exponents)[np.log2], exponents)
    zeros = np.zeros(32, dtype)
    assert (computed(zeros, zeros)[np.cos] == 1).all()
    assert (computed(zeros, zeros)[math.erfc] == 1).all()
    assert (computed(zeros + np.inf, zeros)[math.erf] == 1).all()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_fast_math_keeps_most_digits(dtype):
    x, y = RANDOM.uniform(0.1, 1.4, (2, COUNT)).astype(dtype) * dtype([[1], [-5]])
    for function, found in computed(x, y, fastmath=True).items():
        np.testing.assert_allclose(found, computed(x, y)[function], rtol=1e-3, atol=1e-3)
