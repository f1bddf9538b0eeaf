"""NumPy's less common names give NumPy's answers."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cl_array as xp
from array_checks import agree, both_refuse, evaluated, executed, same, sample

A, B = sample((3, 4)), np.int32([2, 0, 1, 2])


@pytest.mark.parametrize(
    "source",
    [
        "np.mgrid[0:3, -1:1:4j], np.mgrid[: b[0], 1:7:2], np.mgrid[0:1:0.25]",
        "np.mgrid[b[:, None] : b[:, None] + 1 : 4j, 0:1:4j], a[0, 0, ...].squeeze(-1)",
        "np.array([a.T, a.T]).ravel('K'), np.correlate(b[:2], b, 'full').view('i2')",
        "np.quantile(b.astype('i1'), np.float32([0.25]))",
        pytest.param(
            "np.digitize(a, a[0] * np.nan)",
            marks=pytest.mark.skipif(
                np.lib.NumpyVersion(np.__version__) >= "2.6.0", reason="NumPy refuses it"
            ),
        ),
        "np.matmul(a[None], a[..., None], axes=[(2, 1), (0, 1), (0, 2)])",
        "np.matmul(b, a, axes=[0, (1, 0), 0])",
        "np.matmul(b * 0.5, b[:, None].astype('f4'), b[:1].copy(), casting='unsafe')",
        "np.lib.stride_tricks.as_strided(a[1], (3, 2), (4, -8)), np.lib.stride_tricks.as_strided(a, (2, 5))",
        "np.mgrid[1:2:3j], np.mgrid[:0, :2]",
        "np.ogrid[0:3, -1:1:4j], np.ogrid[2:5], np.mgrid[0:2,]",
        "np.r_[0, a[0], 1.5], np.r_[1:4, 0, b], np.r_[0:1:3j, [5]], np.r_[1, 2], np.r_[True, b], np.r_[a, a]",
        "np.r_['1', a, a], np.r_['0,2', b, b], np.r_['0,2,0', b, b], np.r_['1,3,1', a, a]",
        "np.r_['0,3,-2', a]",
        "np.c_[b, b], np.c_[a, a[:, 0], 0:3], np.c_[1, 2.5], a[np.s_[1:, ::2]], a[np.index_exp[0]]",
        "np.block([[a, a], [a[0], a[1]]]), np.block([b, 1]), np.block([[[1]], [[2]]]), np.block(a)",
        "np.dsplit(a[None], 2), np.rollaxis(a[None], 2), np.rollaxis(a[None], 0, 3)",
        "np.rollaxis(a[None], 0, -1)",
        "np.resize(a.T, (5, 3)), np.resize(a, 2), np.resize(a[:0], 2), np.diagflat(a[:2, :2], -1)",
        "np.require(a.T, 'f2', ['C', 'W']).ravel('K'), np.require(a, None, 'F').ravel('K')",
        "np.asarray_chkfinite(a), np.fix(a), np.ediff1d(a), np.ediff1d(b, [7, 8], 9), np.sort_complex(b)",
        "np.apply_along_axis(lambda v, k: np.outer(v, v[:k]), 0, a, 2), np.apply_along_axis(np.sum, 1, a)",
        "np.apply_over_axes(np.sum, a, [0, -1])",
        "np.choose(b, a), np.choose(b * 2, [a, 0.5, a[0]], mode='wrap'), (b - 1).choose([4, 5], mode='clip')",
        "np.piecewise(a, [a < 0, a > 1], [lambda x, k: -x * k, 7, lambda x, k: x], 2)",
        "np.piecewise(a[0], a[0] < 0, [1]), np.piecewise(a[0, 0], [True, False], [np.negative, 1])",
        "np.trim_zeros(np.r_[0, b, 0]), np.trim_zeros(np.r_[0, b, 0], 'b'), np.trim_zeros(b * 0)",
        "np.packbits(a > 0), np.packbits(a > 0, 0, 'little'), np.packbits(b)",
        "np.unpackbits(b.astype('u1')), np.unpackbits(b.astype('u1')[None], 0, 11, 'little')",
        "np.unpackbits(b.astype('u1'), count=-3)",
        "np.unwrap(a * 3), np.unwrap(a, axis=0, period=1.5), np.unwrap(b * 3, period=4), np.unwrap(a * 3, 7)",
        "np.vander(b), np.vander(a[0], 3, True), np.vander(b, 0)",
        "np.real_if_close(a + 1e-9j), np.real_if_close(a + 1j), np.real_if_close(a)",
        "np.histogram2d(a[0], a[1], 2), np.histogram2d(a[0], a[1], [-2, 0, 1, 2], weights=a[2])",
        "np.histogram2d(a[0], b, [2, [0, 1, 2]], [[-1, 1], None], density=True)",
        "np.histogram2d(b[:0], b[:0])",
        "np.histogramdd(a.T, (2, 1, 4)), np.histogramdd(b, 2), np.histogram_bin_edges(a, 'auto')",
        "np.hanning(5), np.hamming(5), np.bartlett(4), np.blackman(4), np.kaiser(4, 2), np.i0(a)",
        "np.geomspace(1, 1000, 4), np.geomspace(b[0], b + 1, 3, axis=1)",
        "np.tril_indices(3, -1), np.triu_indices(2, m=4), np.diag_indices(2, 3)",
        "np.mask_indices(3, np.triu, 1)",
        "np.tril_indices_from(a), np.triu_indices_from(a, k=1), np.diag_indices_from(a[:, :3])",
        "np.frombuffer(b'abcd', 'u2'), np.fromiter(range(3), 'f4'), np.fromstring('1 2.5', sep=' ')",
        "np.polyfit(b, a[0], 1), np.polyfit(b, a.T, 1, w=b + 1, cov=True), np.roots(b), np.poly(b)",
        "np.polyadd(b, [1]), np.polysub(b, b), np.polymul(b, b), np.polydiv(b, [1, 1])",
        "np.polyder(b), np.polyint(b), np.poly1d(b)(a), np.poly1d(b).deriv()(a), np.polyval(np.poly1d(b), a)",
    ],
)
def test_an_array_result(device, source):
    agree(evaluated(source), A, B, rtol=1e-5)


def test_products_of_matrices_and_vectors(device):
    z = sample((2, 3, 3), "c8")
    same(xp.matvec(z, z[:, 0]), (z @ z[:, 0, :, None])[..., 0], 1e-6)
    same(xp.vecmat(z[0, 0], z), z[0, 0].conj() @ z, 1e-6)
    same(xp.row_stack([B, B]), np.vstack([B, B]))


@pytest.mark.parametrize(
    "source",
    [
        "[x.flags[k] for x in (a, a.T, a[0]) for k in ('CARRAY', 'FA', 'FNC', 'FORC', 'A', 'F', 'W')]",
        "[np.isscalar(x) for x in (1, 'x', [1], a, a[0, 0], a[0, 0, ...], np.zeros(()))]",
        "np.isfortran(a.T), np.isfortran(b), np.iterable(a), np.iterable(a[0, 0]), np.common_type(a, a)",
        "np.array_equiv(b, [b, b]), np.array_equiv(b, b[:3]), np.array_equiv(a, a[0])",
        "np.array2string(a, precision=1), np.array_str(a), np.array_repr(b), np.min_scalar_type(b[0])",
        "np.binary_repr(b[0], 4), np.base_repr(b[0], 2), np.format_float_positional(a[0, 0] / 10)",
        "np.format_float_scientific(a[0, 0]), list(np.ndindex(a.shape)), list(np.ndenumerate(a))",
        "np.broadcast(a, b).shape, list(np.broadcast(b, 1)), np.double, np.intc, np.half, np.euler_gamma",
        "isinstance(np.add, np.ufunc), isinstance(a.flat, np.flatiter)",
    ],
)
def test_a_result_on_the_host(device, source):
    with xp.strict_transfers():
        assert evaluated(source)(xp, xp.asarray(A), xp.asarray(B)) == evaluated(source)(np, A, B)


@pytest.mark.parametrize(
    "source",
    [
        "np.putmask(a, a > 0, [1, 2, 3, 4, 5]); np.putmask(b, b, 7)",
        "np.putmask(a.T, a.T < 0, a.T * 2)",
        "np.place(a.T, a.T > 0, [1, 2, 3]); np.place(b, b < 0, [])",
        "np.require(np.broadcast_to(a, a.shape), None, 'W')[...] = 0; np.require(b, None, 'C')[0] = 5",
        "np.block(a)[...] = 0; np.resize(a, 3)[...] = 0; np.trim_zeros(b)[0] = 5",
    ],
)
def test_a_write(device, source):
    agree(executed(source), A, B)


@pytest.mark.parametrize(
    "source",
    [
        "np.block([a, [a]])",
        "np.block((a, a))",
        "np.block([])",
        "np.r_['x', b]",
        "np.choose(b, [1, 2])",
        "np.choose(a, [1, 2])",
        "np.putmask(a, b, 0)",
        "np.place(b, b, [])",
        "np.piecewise(b, [b > 0], [1, 2, 3])",
        "np.packbits(a)",
        "np.unpackbits(b)",
        "np.asarray_chkfinite(a + np.inf)",
        "np.require(a, None, 'CF')",
        "np.ediff1d(b, 0.5)",
        "np.histogram2d(b, b[:2])",
        "np.histogramdd(a, (2, 2))",
        "np.histogram2d(a[0] + np.nan, a[1])",
        "np.apply_along_axis(np.sum, 1, a[:0])",
        "np.testing.assert_allclose(a, a + 1)",
        "np.testing.assert_equal({'x': b}, {'x': b + 1})",
    ],
)
def test_what_numpy_refuses(device, source):
    both_refuse(executed(source), A, B)


def test_assertions_download_explicitly(device):
    a = xp.asarray(A)
    with xp.strict_transfers(), xp.printoptions(precision=1):
        xp.testing.assert_array_equal(a, A, strict=True)
        xp.testing.assert_equal({"x": [a]}, {"x": [A]})
        xp.testing.assert_raises(IndexError, a.__getitem__, 3)
        assert str(a) == str(A)


def test_numpys_own_functions_reach_them(device):
    a = xp.asarray(A)
    with xp.strict_transfers():
        same(np.polyfit(a[0], a[1], 1), np.polyfit(A[0], A[1], 1))
        same(np.block([[a], [a]]), np.block([[A], [A]]))
        assert (np.common_type(a), np.array2string(a)) == (np.float32, np.array2string(A))
    assert pickle.loads(pickle.dumps(xp.polyfit)) is xp.polyfit


@pytest.mark.parametrize(
    ("name", "advice"), [("ma", "second array"), ("polynomial", "numpy.polynomial on the")]
)
def test_an_absent_name_says_what_to_do(name, advice):
    with pytest.raises(AttributeError, match=advice):
        getattr(xp, name)


def test_importing_loads_none_of_numpys_slow_modules():
    script = (
        "import sys, cl_array; print(*{'numpy.testing', 'numpy.polynomial', 'numpy.ma'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_the_manual_names_every_function():
    pages = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    shown = set(re.findall(r"\w+", pages))
    ours = {name: getattr(xp, name) for name in {*xp.__all__} & {*vars(np)}}
    ours = {name: thing for name, thing in ours.items() if thing is not getattr(np, name)}
    # The manual gives ufuncs, aliases and the `nan`, `_like` and `atleast_` forms by a rule.
    own = {name for name, thing in ours.items() if getattr(thing, "__name__", name) == name}
    listed = {
        name
        for name in own
        if not (isinstance(ours[name], xp.ufunc) or re.search("^nan|_like$|^atleast_", name))
    }
    assert listed - shown == set()


def test_as_strided_keeps_to_the_arrays_memory():
    a, as_strided = xp.zeros(6, "i4"), xp.lib.stride_tricks.as_strided
    as_strided(a, (2, 2), (12, 4))[...] = 1
    assert a.tolist() == [1, 1, 0, 1, 1, 0]
    for shape, strides in ((7,), (4,)), ((2,), (-4,)), ((2,), (2,)), ((2,), (4, 4)):
        with pytest.raises(ValueError, match="strides"):
            as_strided(a, shape, strides)
    with pytest.raises(ValueError, match="read-only"):
        as_strided(a, (2, 2), (4, 4))[...] = 1
