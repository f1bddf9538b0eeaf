"""Element-wise functions and operators: values, types, broadcasting, `out` and overlap."""

import operator
import warnings

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
from array_checks import agree, both_refuse, evaluated, executed, fitted, same, sample

pytestmark = pytest.mark.usefixtures("device")

UFUNCS = sorted({u.__name__ for name in xp.__all__ if isinstance(u := getattr(xp, name), xp.ufunc)})
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift eq ne lt le gt ge"


@pytest.mark.parametrize(
    "dtype", [d if d in ("i2", "f4") else pytest.param(d, marks=pytest.mark.slow) for d in DTYPES]
)
def test_every_ufunc_gives_numpys_values(dtype):
    dtype = fitted(dtype)
    hosts = sample(67, dtype), sample(67, dtype, seed=1)
    hosts = hosts[0], abs(hosts[1]) if dtype.kind == "i" else hosts[1]
    # With a step in common, many results share a kernel.
    arrays = [xp.where(True, array, array) for array in map(xp.asarray, hosts)]
    results = {}
    for name in UFUNCS:
        ufunc = getattr(np, name)
        try:
            with np.errstate(all="ignore"):
                expected = ufunc(*hosts[: ufunc.nin])
        except TypeError:
            with pytest.raises(TypeError):
                ufunc(*arrays[: ufunc.nin])
            continue
        is_widened = ufunc.nout == 1 and fitted(expected.dtype) != expected.dtype
        if not (name == "reciprocal" and dtype.kind in "biu") and not (
            is_widened and name in ("nextafter", "spacing")
        ):
            results[name] = ufunc(*arrays[: ufunc.nin]), expected
    xp.synchronize()
    for name, (ours, expected) in results.items():
        kind = (expected if isinstance(expected, np.ndarray) else expected[0]).dtype
        same(ours, expected, 40 * np.finfo(fitted(kind)).eps if kind.kind in "fc" else 0, name)


@pytest.mark.parametrize("name", OPERATORS.split())
def test_result_types_are_numpys(name):
    function = getattr(operator, name)
    hosts = [np.ones(0, dtype) for dtype in DTYPES if fitted(dtype) == dtype]
    numbers = [True, 3, 2.5, 1j, np.int8(3), np.float32(3), np.float64(3)]
    operands = [*((host, xp.asarray(host)) for host in hosts), *((number, number) for number in numbers)]
    for left, our_left in operands:
        for right, our_right in operands:
            if left is our_left and right is our_right:
                continue
            try:
                expected = function(left, right).dtype
            except TypeError:
                with pytest.raises(TypeError):
                    function(our_left, our_right)
            else:
                assert function(our_left, our_right).dtype == fitted(expected), (left, right)


@pytest.mark.parametrize(
    "source",
    [
        "a + b, 2 - a, a[:, :1] * a[0]",
        "a.T / 4 + a.T[::-1]",
        "a + [1, 2, 3, 4] > b",
        "a[None, :, None, :, None] * a.T[:, None, None, :1, None] + a[::2, 0]",
        "np.stack([a**2, a**3, abs(a) ** 0.5, 2**a, a**b, *divmod(a, 0.75)])",
        "np.where(a > 0, a, 0.5) + np.where(b, 1, a) + np.clip(a, -1, b) + a.clip(max=0)",
        "np.round(a / 7, 2) + np.round(a * 77, -1) + np.sinc(a) + np.nan_to_num(a / 0, posinf=1, neginf=-1)",
        "np.round((a + 1j * b) / 3, 1) + np.angle(a + 1j * b)",
        "np.isclose(a, b, atol=0.3) ^ np.isposinf(a / 0) ^ np.isreal(a * 1j) ^ np.isclose(a, 1)",
        "np.select([a > 1, a > 0], [a, b], -1)",
        "np.add.outer(a, b)",
        "a == None, a != 'text'",
        "np.add(a.astype(np.int8), 100, dtype=np.int16) * (a.astype(np.int8) < 1000)",
    ],
)
def test_expression_is_numpys(source):
    agree(evaluated(source), sample((3, 4)), sample(4, seed=1), rtol=1e-5)


@pytest.mark.parametrize(
    "source",
    [
        "a += b; a *= 2",
        "a -= a.T",
        "a[1:] += a[:-1]",
        "a += a[0]",
        "a[1:-1] = a[:-2] + a[2:]",
        "a[::2] = a[1::2] * 2",
        "np.multiply(b, 2, out=a)",
        "np.add(a, a[::-1], a)",
        "np.negative(b, out=a, where=a > 0)",
        "np.divmod(a, 0.5, out=(a, None))",
        "np.modf(b, out=(b, a[0]))",
        "a.view(np.int32)[...] = a * 4",
        "t = a * 2; a[...] = t; a += 1; b[...] = t[0]",
        "t = a + 1; u = t; t *= 2; a[...] = u",
        "np.clip(a, 0, 1, out=a)",
    ],
)
def test_write_is_numpys(source):
    agree(executed(source), sample((4, 4)), sample(4, seed=1))


@pytest.mark.parametrize(
    "source",
    [
        "a + a.T",
        "b += a",
        "a /= 4",
        "a += 0.5",
        "a + 1000",
        "a ** -1",
        "a ** -abs(a)",
        "a & 1.5",
        "-(a > 0)",
        "a + None",
        "a + 'text'",
        "np.add(a)",
        "np.add(a, a, out=b)",
        "np.sqrt(a, out=a)",
        "np.add(a, 1, out=np.broadcast_to(b, a.shape))",
        "np.where(a > 0, a)",
        "np.where(a.T > 0, a, a)",
    ],
)
def test_mistake_raises_numpys_exception_at_once(source):
    both_refuse(executed(source), sample((3, 4), "i1"), sample(4, "i1"))


def test_integers_divide_as_in_numpy():
    a, b = xp.asarray(np.int32([-9, 9, -1])), xp.asarray(np.int32([4, -4, 5]))
    assert ((a // b).tolist(), (a % b).tolist()) == ([-3, -3, -1], [3, -3, 4])
    same(xp.asarray(np.int64([10])) - xp.asarray(np.uint32([3])), np.int64([7]))
    same(xp.asarray(np.int32([1, 6, 7])) / 4, np.array([0.25, 1.5, 1.75]))


def test_python_floats_are_weak_and_numpys_are_not():
    x, dt = xp.asarray(np.float32([1, 2, 3])), 0.1
    same(x * (3.0 * dt), x.get() * (3.0 * dt))
    for scale in (2.5, np.float32(2.5), np.float64(2.5)):
        same(x * scale, x.get() * scale)
        same(scale * x, scale * x.get())


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_each_step_rounds_and_none_contracts(dtype):
    host = np.random.default_rng(0).random(1000).astype(dtype)
    a, b = xp.asarray(host), xp.asarray(host)
    assert not xp.sqrt(a * a - b * b).get().any()
    same((a * b + a) * b, (host * host + host) * host)


def test_layouts_mix():
    a = xp.asarray([[1, 2], [3, 4]])
    assert (a + xp.asfortranarray(a)).tolist() == [[2, 4], [6, 8]]


def test_large_overlapping_update_reads_old_values():
    a = xp.ones(100_000, dtype=xp.float32)
    a[1:] += a[:-1]
    assert a.get().sum() == 199_999


@pytest.mark.parametrize(
    "source",
    [
        "a.ravel()[3:] * 2",
        "a - a[0]",
        "a.T.copy()",
        "a[:1021, :1021].T * 2 + a[:1021, 1:1022].T",
        "a.reshape(-1, 3) + a[0, :3]",
        "a.reshape(3, -1) * a[:3, :1]",
        "a.reshape(3, 343, -1)[:, 1:, 1:] + 1",
    ],
)
def test_large_arrays_of_odd_shapes(source):
    agree(evaluated(source), sample((1029, 1031)))


def test_empty_arrays_and_special_values():
    nothing = xp.zeros((0, 3), dtype=xp.float32)
    same(nothing * 2, np.zeros((0, 3), "f4"))
    assert float(xp.maximum(xp.asarray(-np.inf), 3)) == 3
    assert xp.allclose(xp.asarray([1, np.inf, np.nan]), [1 + 1e-7, np.inf, np.nan], equal_nan=True)
    assert not xp.array_equal(nothing, nothing.T)


def test_dropping_imaginary_parts_warns_at_the_users_line():
    with warnings.catch_warnings(record=True, action="always") as caught:
        xp.asarray([1j]).astype(xp.float32)
    assert [(each.category, each.filename) for each in caught] == [(np.exceptions.ComplexWarning, __file__)]


def test_kernels_take_views_expressions_and_our_functions():
    @clc.kernel
    def fill(out, source, scale):
        i = clc.global_id()
        out[i] = xp.maximum(source[i], 0) * scale

    z = xp.zeros(7, dtype=xp.int64)
    before = z + 0
    fill(z[1::2], xp.arange(3) + 1, xp.ones(1, dtype=xp.int64).sum(), global_size=3)
    assert (z.tolist(), before.tolist()) == ([0, 1, 0, 2, 0, 3, 0], [0] * 7)
