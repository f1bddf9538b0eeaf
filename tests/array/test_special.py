"""The ufuncs of scipy.special run on the device."""

import numpy as np
import pytest
from scipy import special

import cl_array as xp

BESSEL = ["j0", "j1", "y0", "y1", "i0", "i1", "i0e", "i1e", "k0", "k1", "k0e", "k1e"]
POINTS = np.r_[np.linspace(-10, 30, 801), np.geomspace(1e-30, 91, 200), 1e4, 1e7, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize(
    "name",
    [
        each if each in ("j0", "y1", "i1", "k0e") else pytest.param(each, marks=pytest.mark.slow)
        for each in BESSEL
    ],
)
def test_bessel_functions(device, name):
    x = xp.asarray(POINTS.tolist())
    with xp.strict_transfers():
        found = getattr(special, name)(x).get()
    host = x.get()
    expected, envelope = getattr(special, name)(host), 0
    if name[0] in "jy":  # Near a zero, the error is relative to the height of the waves.
        envelope = np.where(abs(host) > 0.5, 1 / np.sqrt(np.maximum(abs(host), 0.5)), 0)
        # SciPy's functions of a fixed order round the phase of a large argument.
        general = getattr(special, f"{name[0]}v")(int(name[1]), host)
        expected = np.where(np.isfinite(host) & (host > 5), general, expected)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite], strict=True)
    limits = np.finfo(x.dtype)
    allowed = 16 * limits.eps * np.maximum(abs(expected), envelope) + limits.tiny
    assert (abs(found[finite] - expected[finite]) <= allowed[finite]).all()


def test_they_behave_as_ufuncs(device):
    host = np.float32([[0, 0.25, 0.5]])
    x, out = xp.asarray(host), xp.zeros((3, 3), "f4")
    with xp.strict_transfers():
        assert special.xlogy(x, special.erf(x.T) + 1, out=out) is out
    np.testing.assert_allclose(out.get(), special.xlogy(host, special.erf(host.T) + 1), rtol=1e-5)
    for on_host in (lambda a: special.jv(2, a), lambda a: special.erf(a * 1j), lambda a: special.sici(a)[0]):
        np.testing.assert_array_equal(on_host(x).get(), on_host(host), strict=True)
        with xp.strict_transfers(), pytest.raises(TypeError, match="downloaded"):
            on_host(x)
