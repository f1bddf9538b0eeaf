"""Sparse matrices and their solvers agree with SciPy's."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import linalg

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from array_checks import commands
from cl_array._base import tuning
from cl_array.sparse import bicgstab, cg, csc_array, csr_array

slow = pytest.mark.slow


def whole_numbers(shape, dtype="f4"):
    """Their sums are exact in any order."""
    values = np.random.default_rng(1).integers(-3, 4, (2, *np.atleast_1d(shape)))
    return (values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)


def with_rows(lengths, columns=50, dtype="f4"):
    """A matrix with unsorted and repeated columns."""
    indptr = np.cumsum([0, *lengths], dtype="i4")
    indices = np.random.default_rng(0).integers(0, columns, indptr[-1], "i4")
    return sp.csr_array((whole_numbers(indptr[-1], dtype), indices, indptr), (len(lengths), columns))


def poisson(side, drift=0.0, dtype="f4"):
    line = sp.diags_array([-1 - drift, 2.1, drift - 1], offsets=[-1, 0, 1], shape=(side, side))
    return sp.csr_array(sp.kronsum(line, line), dtype=dtype)


ROWS = {
    "even": [5] * 3000,
    "empty": [0] * 2500 + [3] + [0] * 2500,
    "none": [0] * 7,
    "no rows": [],
    "every length": range(300),
    "full blocks": [256] * 9 + [255, 257] * 3,
    "very long": [70_000, 2, 0, 8192, 8193, 1, 40_000],
}


@pytest.mark.parametrize("lengths", ROWS.values(), ids=ROWS)
def test_products_with_any_rows(device, lengths):
    host = with_rows(lengths)
    matrix, x, y = csr_array(host), whole_numbers((50, 11)), whole_numbers(len(lengths))
    with xp.strict_transfers():
        found = matrix @ xp.asarray(x[:, 0]), matrix @ xp.asarray(x), xp.asarray(y) @ matrix
    for ours, theirs in zip(found, (host @ x[:, 0], host @ x, y @ host), strict=True):
        assert_array_equal(ours.get(), theirs, strict=True)


@pytest.mark.parametrize(
    ("own", "other"),
    [("f4", "c8"), *(pytest.param(*pair, marks=slow) for pair in ("??", "bb", "ib", "Ff", "?f", "fe"))],
)
def test_products_promote_as_scipys(device, own, other):
    host, x = with_rows([3, 0, 400, 9], dtype=own), whole_numbers(100, other)
    assert_array_equal((csr_array(host) @ xp.asarray(x)[::-2]).get(), host @ x[::-2], strict=True)


@pytest.mark.parametrize("kind", [csr_array, pytest.param(csc_array, marks=slow)])
def test_operations(device, kind):
    host = with_rows([3, 0, 7, 2], 6)
    row, column = whole_numbers(6), whole_numbers((4, 1))
    for operation in (
        lambda a: a.T,
        lambda a: a.T.tocsr(),
        lambda a: -2 * a / 4,
        lambda a: column * a * row,
        lambda a: a @ a.T - a @ a.T * 3,
        lambda a: a + row,
        lambda a: a.sum(0),
        lambda a: a.sum(),
        *(lambda a, k=k: a.diagonal(k) for k in (0, 3, -1, 9)),
        copy.deepcopy,
        lambda a: pickle.loads(pickle.dumps(a)),
    ):
        ours, theirs = operation(kind(host)), operation(host.copy())
        if sp.issparse(theirs):
            assert_array_equal(ours.get().toarray(), theirs.toarray())
            ours, theirs = ours.toarray(), theirs.toarray()
        assert_array_equal(ours.get(), theirs)


def test_the_transpose_and_the_given_data_are_shared(device):
    host = with_rows([3, 0, 7, 2], 6)
    data, y = xp.asarray(host.data), whole_numbers(4)
    matrix = csr_array((data, xp.asarray(host.indices), host.indptr), host.shape)
    flipped = matrix.T
    matrix *= 2
    data += 1
    host.data = 2 * host.data + 1
    assert_array_equal((flipped @ y).get(), host.T @ y)


def test_nothing_lets_a_kernel_read_outside(device):
    for indices, indptr in (
        ([0, 3], [0, 1, 2]),
        ([0, -1], [0, 1, 2]),
        ([0, 1], [0, 9, 2]),
        ([0, 1], [0, 9, 0]),
    ):
        with pytest.raises(ValueError, match=r"indices|indptr"):
            csr_array((np.ones(2, "f4"), indices, indptr), (2, 3))
    matrix = csr_array([[1.0, 0, 2]])
    with pytest.raises(ValueError, match="read-only"):
        matrix.indices[0] = 9
    with pytest.raises(AttributeError, match="only `data`"):
        matrix.indices = xp.asarray([9, 9])
    with pytest.raises(ValueError, match="each of 2 entries"):
        matrix.data = xp.ones(1)
    with pytest.raises(ValueError, match="summed axis"):
        matrix @ xp.ones(2)


def test_scipys_matrix_warns_as_it_downloads():
    host, x = with_rows([2, 2], 2), xp.ones(2, "f4")
    for product in (lambda: host @ x, lambda: x @ host, lambda: host.dot(x), lambda: sp.csr_matrix(host) * x):
        with pytest.warns(xp.PerformanceWarning, match="csr_array") as caught:
            product()
        assert caught[0].filename == __file__


@pytest.fixture(params=["one kernel", "launches"])
def either_form(request, monkeypatch):
    if request.param == "launches":
        monkeypatch.setattr(tuning, "CPU_SOLVER_KERNEL_UP_TO", 0)
        monkeypatch.setattr(tuning, "GPU_SOLVER_KERNEL_UP_TO", 0)


@pytest.mark.parametrize(
    ("name", "dtype", "is_preconditioned"),
    [
        ("cg", "f4", False),
        pytest.param("bicgstab", "f4", True, marks=slow),
        pytest.param("cg", "c8", True, marks=slow),
        pytest.param("bicgstab", "c8", False, marks=slow),
    ],
)
def test_solvers_take_scipys_steps(device, either_form, name, dtype, is_preconditioned):
    ours, theirs = getattr(xp.sparse, name), getattr(linalg, name)
    host = poisson(20, 0.3 * (name != "cg"), dtype)
    host += sp.diags_array(np.linspace(0, 3, 400, dtype=dtype))
    b, start = whole_numbers(400, dtype), np.ones(400, dtype)
    inverse = sp.diags_array(1 / host.diagonal()) if is_preconditioned else None
    found, expected = [], []
    assert ours(csr_array(host), b, start, maxiter=5, M=inverse, callback=found.append)[1] == 5
    theirs(host, b, start, maxiter=5, M=inverse, callback=lambda x: expected.append(x.copy()))
    assert_allclose([each.get() for each in found], expected, atol=1e-4)
    for scale in (1, 1e-30, 1e30):
        with xp.strict_transfers():
            x, info = ours(csr_array(host), xp.asarray(b * scale), M=inverse)
        assert (info, x.dtype) == (0, dtype)
        assert np.linalg.norm(host @ (x.get() / scale) - b) < 2e-5 * np.linalg.norm(b)


@slow
def test_the_gpu_forms_have_no_races(either_form):
    uneven, square = with_rows([3, 0, 300, 9, 1]), poisson(3)
    with cl.use_device("baseline"), clc.simulate(library=True):
        assert_array_equal((csr_array(uneven) @ xp.ones(50, "f4")).get(), uneven.sum(axis=1))
        x, _ = cg(csr_array(square), np.ones(9, "f4"), maxiter=2)
    assert_allclose(x.get(), linalg.cg(square, np.ones(9, "f4"), maxiter=2)[0], rtol=1e-4)


def test_a_solver_seldom_waits(device, monkeypatch):
    matrix, products, reads = csr_array(poisson(100)), [], []
    get = xp.CLArray.get
    monkeypatch.setattr(xp.CLArray, "get", lambda array: reads.append(1) or get(array))
    b = whole_numbers(10_000)
    x, info = cg(lambda x: products.append(1) or matrix @ x, b, rtol=1e-6)
    assert info == 0 and len(reads) < len(products) / 4
    assert_allclose((matrix @ x).get(), b, atol=1e-3)


def test_how_solvers_end():
    eye, b = csr_array(np.eye(2, dtype="f4")), np.float32([1, 2])
    assert cg(eye, b, rtol=0)[0].tolist() == [1, 2]
    assert cg(eye.toarray(), b[:, None], b)[0].tolist() == [1, 2]
    assert cg(eye, 0 * b, b)[0].tolist() == [0, 0]
    assert cg(eye, b * np.nan, maxiter=10**12)[1] == 10**12
    assert bicgstab(eye, b, M=eye)[0].tolist() == [1, 2]
    turn = np.float32([[0, 1], [-1, 0]])
    assert bicgstab(csr_array(turn), b, M=eye)[1] == linalg.bicgstab(turn, b)[1] < 0
    for arguments in (eye, b[:1]), (eye, b, b[:1]), (eye, np.eye(2, dtype="f4")), (lambda x: x[:1], b):
        with pytest.raises(ValueError, match=r"shape|elements"):
            cg(*arguments)


def relax(matrix, x):
    for _ in range(30):
        x = x - 0.125 * (matrix @ x)
    return matrix.T @ x


@pytest.mark.parametrize("convert", [csr_array, lambda host: host], ids=["ours", "SciPy's"])
def test_a_loop_of_products_compiles_in_jit(device, convert):
    host, x = poisson(6, 0.25), whole_numbers(36)
    compiled = xp.jit(relax, strict=True)
    given = xp.asarray(x) if convert is csr_array else x
    with cl.profile() as profile:
        found = compiled(convert(host), given)
    assert type(found) is type(given) and 0 < len(profile.records) < 30
    assert_allclose(np.asarray(found), relax(host, x), atol=1e-5)
    with pytest.raises(ValueError, match="mismatch"):
        compiled(convert(host), given[:-1])


def test_a_small_product_on_a_cpu_has_the_kernels_bits_and_sees_new_data(direct):
    if cl.device().type != "cpu":
        pytest.skip("the default device is no CPU")
    host = sp.random_array((40, 30), density=0.4, format="csr", rng=0)
    matrix, x = xp.sparse.csr_array(host), xp.asarray(np.random.default_rng(0).random(30))
    for _ in range(2):
        by_kernel = (matrix @ x[:, None]).get()[:, 0]
        with commands() as names:
            product = matrix @ x
        assert not names and product.tolist() == by_kernel.tolist()
        matrix.data[::2] *= 3


def test_numbers_beside_a_matrix_mean_what_they_do_in_scipy():
    matrix = csr_array(np.eye(2, dtype="f4"))
    assert_array_equal(sum([matrix, matrix.dot(2)]).toarray().get(), 3 * np.eye(2))
    with pytest.raises(ValueError, match="ambiguous"):
        bool(matrix)
