"""Fourier transforms give NumPy's values, at any length and over any axes."""

import numpy as np
import pytest
import scipy.fft

import cl_array as xp
import cl_core as cl
from array_checks import agree, both_refuse, fitted, same, sample


def noise(shape, dtype):
    real, imaginary = np.random.default_rng(0).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_accurate(name, values, *arguments):
    """The error is within 4 times that of NumPy's algorithm, which SciPy runs in the input's precision."""
    transform = getattr(scipy.fft, name)
    exact = transform(values.astype(np.result_type(values, np.longdouble)), *arguments)
    theirs, ours = transform(values, *arguments), getattr(xp.fft, name)(xp.asarray(values), *arguments).get()
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    floor = np.finfo(values.dtype).eps / 4 * np.linalg.norm(exact)
    assert np.linalg.norm(ours - exact) <= 4 * max(np.linalg.norm(theirs - exact), floor)


@pytest.fixture
def double_device(device):
    """The device's own algorithms, with double precision if its hardware has that."""
    hardware = next(each for each in cl.devices() if each.raw == device.raw)
    if "fp64" not in hardware.features:
        pytest.skip("the hardware has no fp64")
    kept = device if "fp64" in device.features else hardware.restricted(type="gpu", without=["shared_memory"])
    with cl.use_device(kept):
        yield kept


@pytest.mark.parametrize("length", [1, 13, 16, 17, 210, 4096, 2**14, 10007])
def test_complex_transforms_are_as_accurate_as_numpys(device, length):
    for name in ("fft", "ifft"):
        assert_accurate(name, noise((5, length), "c8"))


@pytest.mark.parametrize("length", [45, 251])
def test_double_precision_is_as_accurate_as_numpys(double_device, length):
    assert_accurate("fft", noise((3, length), "c16"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "length", [*range(2, 41), 97, 143, 169, 1000, 1021, 2310, 5460, 8192, 3**9, 65537, 2**20, 2**21 + 2**20]
)
def test_many_lengths_in_both_precisions_and_layouts(double_device, length):
    for real, complex in (("f4", "c8"), ("f8", "c16")):
        assert_accurate("fft", noise((3, length), complex))
        assert_accurate("rfft", noise((length, 3), real), None, 0)
        assert_accurate("irfft", noise((2, length // 2 + 1), complex), length)


@pytest.mark.parametrize("length", [15, 24, 19, pytest.param(6000, marks=pytest.mark.slow)])
def test_real_transforms(device, length):
    for name in ("rfft", "ihfft"):
        assert_accurate(name, noise((3, length), "f4"))
    half = noise((3, length // 2 + 1), "c8")
    half.imag[:, 0] = 1e6
    for name in ("irfft", "hfft"):
        assert_accurate(name, half, length)


@pytest.mark.parametrize("given", [0, 3, 40])
@pytest.mark.parametrize("name", ["fft", "irfft"])
def test_the_input_is_cut_or_padded_to_n(device, name, given):
    values = noise((2, given), "c8")
    expected = getattr(np.fft, name)(np.pad(values, ((0, 0), (0, 19))), 19)
    same(getattr(xp.fft, name)(xp.asarray(values), 19), expected, 1e-4)


@pytest.mark.parametrize("norm", [None, "backward", "ortho", "forward"])
def test_norms(device, norm):
    agree(lambda m, x: (m.fft.fft(x, norm=norm), m.fft.ifft(x, norm=norm)), noise((5, 13), "c8"), rtol=1e-5)
    agree(
        lambda m, x: m.fft.hfft(m.fft.ihfft(x, norm=norm), 15, norm=norm),
        noise((3, 15), "f4"),
        rtol=1e-5,
    )


@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        (lambda m, x: m.fft.ifft2(m.fft.fft2(x) * 2), (3, 13, 16), "c8"),
        (lambda m, x: m.fft.fft(x, axis=0), (2048, 11), "c8"),
        (lambda m, x: m.fft.fft(x.T[::-2]), (16, 37), "c8"),
        (lambda m, x: m.fft.irfftn(m.fft.rfftn(x, (-1, 4), (2, 0)), (3, 5), (2, 0)), (5, 2, 3), "f4"),
        (lambda m, x: m.fft.irfft2(m.fft.rfft2(x)), (13, 24), "i4"),
        (lambda m, x: m.fft.fftn(x, axes=(1, 1)), (5, 13), "c8"),
        (lambda m, x: m.fft.ifftn(x, axes=()), (2, 2), "c8"),
        (lambda m, x: m.fft.rfft2(x), (0, 4, 6), "f4"),
        (lambda m, x: m.fft.fft(x, out=x), (5, 13), "c8"),
        (lambda m, x: np.fft.ifft(x), (5, 13), "c8"),
        (lambda m, x: (m.fft.fftshift(x), m.fft.ifftshift(x, axes=-1)), (4, 5), "i4"),
    ],
)
def test_axes_layouts_and_dtypes(device, function, shape, dtype):
    values = sample(shape, dtype)
    expected = function(np, values.copy())
    with xp.strict_transfers():
        same(function(xp, xp.asarray(values)), expected, 1e-4)


def test_frequencies(device):
    for n in (1, 8, 9):
        agree(lambda m, n=n: (m.fft.fftfreq(n, 0.1), m.fft.rfftfreq(n, d=3)), rtol=1e-5)
    assert xp.fft.fftfreq(4, dtype=xp.float32).dtype == xp.float32
    assert xp.fft.rfftfreq(4).dtype == fitted("f8")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda m, x: m.fft.fft(x, 0),
        lambda m, x: m.fft.fft(x, 2.0),
        lambda m, x: m.fft.fft(x[:, :0]),
        lambda m, x: m.fft.fft(x, axis=2),
        lambda m, x: m.fft.fft(x, norm="both"),
        lambda m, x: m.fft.fft(x, out=x[:, :2]),
        lambda m, x: m.fft.rfft(x),
        lambda m, x: m.fft.irfft(x[:, :1]),
        lambda m, x: m.fft.fft2(x[0]),
        lambda m, x: m.fft.fftn(x, (2,), (0, 1)),
        lambda m, x: m.fft.fftfreq(2.5),
    ],
)
def test_mistakes_raise_what_numpy_raises(device, mistake):
    both_refuse(mistake, sample((5, 13), "c8"))
