"""The kernels that factor matrices: their accuracy beside LAPACK's, their options, and bad input."""

import numpy as np
import pytest
import scipy.linalg

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from array_checks import agree, both_refuse, commands, same
from cl_array._base import tuning
from factor_checks import RATIO, adjoint, as_gpu, check_accuracy, hard_matrices, normal, sides_of

slow = pytest.mark.slow
SMALLEST = {"max_work_group_size": 32, "local_memory_size": 16 << 10}
FACTORS = {
    "eigh": xp.linalg.eigh,
    "svd": lambda a: xp.linalg.svd(a, full_matrices=False),
    "qr": xp.linalg.qr,
    "cholesky": lambda a: [xp.linalg.cholesky(a)],
    "solve": lambda a: [xp.linalg.solve(a, sides_of(a))],
}


@pytest.fixture
def gpu(device):
    """Each device under test that is not a CPU, where LAPACK does most of this."""
    if device.type == "cpu":
        pytest.skip("LAPACK does this on a CPU")
    return device


@pytest.fixture
def early(monkeypatch):
    """Makes the paths for large matrices start at sizes that are quick to test."""
    for name, size in [
        ("FACTOR_STRIPS_UP_TO", 64),
        ("CHOLESKY_STRIPS_UP_TO", 64),
        ("FACTOR_PANEL", 64),
        ("CHOLESKY_PANEL", 64),
    ]:
        monkeypatch.setattr(tuning, name, size)


def matrices(shape, dtype="f4", seed=0):
    return normal(shape, dtype, seed).astype(dtype)


def twice(name):
    """A factorisation that also checks that a second run gives the same bits."""

    def factor(a):
        first, second = ([part.get() for part in FACTORS[name](a)] for _ in range(2))
        np.testing.assert_equal(first, second)
        return first

    return factor


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        *[(name, (3, 13, 13)) for name in ("eigh", "svd", "qr")],
        *[(name, (2, 32, 32)) for name in ("eigh", "svd", "qr")],
        pytest.param("svd", (3, 6, 31), marks=slow),
        ("qr", (3, 6, 31)),
        ("solve", (1, 101, 101)),
        ("cholesky", (1, 101, 101)),
        ("qr", (1, 75, 41)),
    ],
)
def test_errors_are_near_those_of_lapack(gpu, name, shape):
    check_accuracy(name, twice(name), shape, "f4")


@slow
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("name", list(FACTORS))
def test_errors_at_every_size(gpu, name, dtype):
    shapes = [(40, 3, 3), *((4, n, n) for n in (1, 2, 7, 16, 17, 31, 32))]
    if name in ("svd", "qr"):
        shapes += [(4, 1, 9), (4, 32, 1), (4, 21, 32), (2, 333, 5), (2, 17, 70)]
    if name not in ("svd", "eigh"):
        shapes += [(2, 33, 33), (1, 301, 301)]
    with as_gpu(dtype):
        for shape in shapes:
            check_accuracy(name, twice(name), shape, dtype)


@slow
@pytest.mark.parametrize(
    ("name", "shape"), [("solve", (1, 1091, 1091)), ("cholesky", (1, 1091, 1091)), ("qr", (1, 5003, 70))]
)
def test_errors_of_large_matrices(gpu, name, shape):
    check_accuracy(name, twice(name), shape, "f4")


@slow
@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("name", list(FACTORS))
def test_the_smallest_device_and_the_paths_of_large_matrices(gpu, early, name, dtype):
    n = 32 if name in ("eigh", "svd") else 150
    with as_gpu(dtype, **SMALLEST):
        check_accuracy(name, twice(name), (1, n, n), dtype)
        if name == "qr":
            check_accuracy(name, twice(name), (1, 601, 37), dtype)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("eigh", (3, 3)),
        *(pytest.param(*case, marks=slow) for case in [("svd", (3, 3)), ("svd", (2, 4)), ("qr", (5, 4))]),
    ],
)
def test_a_long_stack_of_tiny_matrices_takes_one_kernel_on_a_cpu_too(device, name, shape):
    check_accuracy(name, twice(name), (200, *shape), "f4")
    with commands() as names:
        FACTORS[name](xp.ones((2400, *shape), "f4"))
    assert names.count("_by_items") == 1


@slow
@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_a_cpu_solves_a_long_stack_by_kernels_with_numpys_precision(device, dtype):
    if device.type != "cpu" or "fp64" not in device.features:
        pytest.skip("the device computes in the matrices' own precision")
    a = hard_matrices((2400, 3, 3), dtype, "positive")["ill-conditioned"]

    def everything(m, a):
        solved = m.linalg.solve(a, a[0, 0]), m.linalg.inv(a), m.linalg.cholesky(a, upper=True)
        return *solved, m.linalg.det(a) * 1e6, m.linalg.slogdet(a)

    with commands() as names:
        agree(everything, a, rtol=1e-6)
    assert {"solve_each", "pivots_of_each", "cholesky_of_each"} <= set(names)


@slow
@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("n", [9, 32, 45])
def test_inverses_are_as_good_as_lapacks(gpu, n, dtype):
    a = np.concatenate(list(hard_matrices((4, n, n), dtype).values())[:4])
    with as_gpu(dtype):
        ours = xp.linalg.inv(a).get()
    theirs = np.stack([scipy.linalg.lu_solve(scipy.linalg.lu_factor(m), np.eye(n, dtype=dtype)) for m in a])
    errors = [
        np.linalg.matrix_norm(a.astype("G") @ x - np.eye(n)).reshape(4, 4).mean(1) for x in (ours, theirs)
    ]
    assert (errors[0] <= RATIO * errors[1]).all()


@slow
@pytest.mark.parametrize("limits", [{}, SMALLEST], ids=["", "smallest"])
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_singular_values_of_large_matrices(gpu, dtype, limits):
    a = np.concatenate(list(hard_matrices((1, 45, 45), dtype).values()))
    with as_gpu(dtype, **limits):
        ours = xp.linalg.svdvals(a).get()
    exact = np.linalg.svdvals(a.astype("c16"))
    theirs = abs(np.stack(list(map(scipy.linalg.svdvals, a))) - exact).max(axis=1)
    # In double precision nothing is exact, so the allowance is for LAPACK's error and ours.
    floor = np.finfo(dtype).eps * exact[:, 0] * (1 if dtype == "f4" else 3)
    assert (abs(ours - exact).max(axis=1) <= RATIO * np.maximum(theirs, floor)).all()


@slow
@pytest.mark.parametrize("n", [4, 40])
def test_the_small_singular_values_of_a_diagonal_matrix_are_exact(gpu, n):
    values = np.array([3] * (n - 3) + [1e-9, 1e-25, 0], "f4")
    same(xp.linalg.svdvals(np.diag(values[::-1])), values)


@slow
@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 5), (45, 34), (2, 1, 34, 77)])
@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_every_mode_of_qr_gives_numpys_signs(gpu, shape, dtype):
    def every_mode(m, a):
        return [m.linalg.qr(a, mode) for mode in ("reduced", "complete", "r", "raw")]

    agree(every_mode, matrices(shape, dtype), rtol=2e-5)


@slow
def test_a_tall_matrix_has_numpys_reflections(gpu):
    agree(lambda m, a: (m.linalg.qr(a), m.linalg.qr(a, "raw")), matrices((2, 4200, 35), "c8"), rtol=1e-4)


@slow
def test_the_deprecated_modes_of_qr(device):
    with pytest.warns(DeprecationWarning, match="deprecated"):
        agree(lambda m, a: (m.linalg.qr(a, "full"), m.linalg.qr(a, "e")), matrices((5, 3)), rtol=1e-5)


@slow
@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 5), (2, 45, 4), (4, 45)])
def test_full_matrices_are_unitary(gpu, shape):
    a, short = matrices(shape), min(shape[-2:])
    u, values, vh = (part.get() for part in xp.linalg.svd(a))
    np.testing.assert_allclose(u[..., :short] * values[..., None, :] @ vh[..., :short, :], a, atol=1e-5)
    for each, side in zip((u, vh), shape[-2:], strict=True):
        assert abs(each @ each.mT - np.eye(side)).max() < 1e-5


@slow
@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_hermitian_functions_read_one_triangle(gpu, dtype):
    a = matrices((2, 3, 5, 5), dtype)
    whole = np.tril(a, -1) + adjoint(np.tril(a, -1)) + a.real * np.eye(5, dtype="f4")
    a[..., *np.triu_indices(5, 1)] = np.nan
    for values, vectors in (xp.linalg.eigh(a), xp.linalg.eigh(adjoint(a), "u")):
        same(vectors * values[..., None, :] @ adjoint(vectors), whole, 1e-5)
    agree(
        lambda m, a: (m.linalg.eigvalsh(a), m.linalg.svd(a, compute_uv=False, hermitian=True)), a, rtol=1e-5
    )
    agree(
        lambda m, a: (m.linalg.pinv(a, hermitian=True), m.linalg.matrix_rank(a, hermitian=True)), a, rtol=1e-3
    )


@slow
@pytest.mark.parametrize("shape", [(3, 6, 6), (3, 40, 5)])
def test_what_is_made_of_singular_values_stays_on_the_device(gpu, shape, monkeypatch):
    a = matrices(shape)
    a[1, :, 2], a[2] = a[1, :, 0], 0

    def derived(m, a):
        ranks = (
            m.linalg.matrix_rank(a),
            m.linalg.matrix_rank(a, [1, 2, 3]),
            m.linalg.matrix_rank(a[0], rtol=0.5),
        )
        inverses = m.linalg.pinv(a, rtol=1e-5), m.linalg.pinv(a.mT, np.array([0.5, 1e-5, 0]))
        return (
            *ranks,
            *inverses,
            m.linalg.cond(a[::2]),
            m.linalg.cond(a[0], -2),
            m.linalg.norm(a, "nuc", (1, 2)),
        )

    monkeypatch.setattr("cl_array._functions.linalg.operands.with_numpy", None)
    agree(derived, a, rtol=1e-4)


@slow
@pytest.mark.parametrize("order", [1, -np.inf, "fro"])
def test_a_singular_matrix_has_an_infinite_condition_number(device, order):
    a = matrices((4, 8, 8))
    a[1, 0], a[2, 1, 1] = 0, np.nan
    agree(lambda m, a: (m.linalg.cond(a, order), m.linalg.cond(a[0], order)), a, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["f4", pytest.param("c8", marks=slow)])
@pytest.mark.parametrize(
    ("shape", "sides"),
    [((70, 3), ()), *(pytest.param(shape, (2,), marks=slow) for shape in [(75, 41), (5, 5), (4, 50)])],
)
def test_least_squares_of_full_rank_stay_on_the_device(gpu, shape, sides, dtype, monkeypatch):
    monkeypatch.setattr("cl_array._functions.linalg.operands.with_numpy", None)
    a, b = matrices(shape, dtype), matrices((shape[0], *sides), dtype, seed=1)
    agree(lambda m, a, b: m.linalg.lstsq(a, b), a, b, rtol=1e-4)


@slow
def test_least_squares_of_lower_rank(device):
    a, b = matrices((70, 3)), matrices((70,), seed=1)
    agree(lambda m, a, b: m.linalg.lstsq(a * m.asarray([1, 1, 1e-3], "f4"), b, 0.01), a, b, rtol=1e-5)
    a[:, 2] = a[:, 0]
    agree(lambda m, a, b: m.linalg.lstsq(a, b), a, b, rtol=1e-5)


@pytest.mark.parametrize("shape", [(6, 6), *(pytest.param(each, marks=slow) for each in [(70, 3), (40, 40)])])
def test_nan_and_infinity(gpu, shape):
    a = matrices((3, *shape))
    a[1, 2, 1] = np.nan
    for name in ("svd", "svdvals", "pinv", "matrix_rank", "cond", *["eigh", "eigvalsh"] * (shape == (6, 6))):
        with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
            getattr(xp.linalg, name)(xp.asarray(a))
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        xp.linalg.lstsq(a[1], a[0])
    for bad in (np.nan, np.inf):
        a[1, 2, 1] = bad
        for part in xp.linalg.qr(a):
            assert xp.isfinite(part).all(axis=(1, 2)).tolist() == [True, False, True]
    values = xp.linalg.svdvals(a).get()  # For an infinity, NumPy gives NaN before 2.6, and then raises.
    np.testing.assert_allclose(values[::2], np.linalg.svdvals(a[::2]), 1e-4)
    assert np.isnan(values[1]).all()


def test_eigh_gives_nan_where_numpy_does(gpu):
    for a in (np.full((2, 2), np.nan, "f4"), np.diag(np.float32([np.inf, 1, 2])) + 1):
        agree(lambda m, a: m.linalg.eigvalsh(a), a)
    both_refuse(lambda m, a: m.linalg.eigh(a), np.full((3, 3), np.inf, "f4"))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda m, a: m.linalg.eigh(a, "X"),
        lambda m, a: m.linalg.svd(a[0, 0]),
        lambda m, a: m.linalg.svd(a[:, :2], hermitian=True),
        lambda m, a: m.linalg.qr(a[0, 0]),
        lambda m, a: m.linalg.pinv(a[0, 0]),
        lambda m, a: m.linalg.cond(a[:, :0]),
        lambda m, a: m.linalg.cond(a[:, :2], 1),
        lambda m, a: m.linalg.matrix_rank(a, 1, rtol=1),
        lambda m, a: m.linalg.lstsq(a, a[0]),
        lambda m, a: m.linalg.lstsq(a[0], a[0, :2]),
    ],
)
def test_mistakes_raise_what_numpy_raises(device, mistake):
    both_refuse(mistake, matrices((3, 4, 4)))


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)])
def test_empty_stacks_and_matrices(device, shape):
    agree(
        lambda m, a: (m.linalg.eigh(a), m.linalg.svd(a), m.linalg.qr(a), m.linalg.pinv(a)),
        np.zeros(shape, "f4"),
    )


@slow
def test_a_kernel_may_name_them_in_cl_array(device):
    @clc.kernel
    def diagonals(a, out):
        out[clc.global_id()] = xp.linalg.qr(a[clc.global_id()]).R.diagonal()

    a, out = matrices((5, 2, 2)), xp.zeros((5, 2), "f4")
    diagonals(xp.asarray(a), out, global_size=5)
    same(out, np.linalg.qr(a).R.diagonal(0, 1, 2), 1e-5)


def test_jit_calls_them_inside_a_loop(device):
    @xp.jit(strict=True)
    def iterate(a):
        for _ in range(2):
            q, r = np.linalg.qr(a)
            a = r @ q
        return a, np.linalg.eigh(a).eigenvalues * 2, np.linalg.svd(a)[1] + 1

    a = matrices((2, 6, 6))
    same(iterate(xp.asarray(a)), iterate.__wrapped__(a), 1e-4)


@slow
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("eigh", (5, 5)),
        ("svd", (5, 4)),
        ("qr", (34, 3)),
        ("qr", (530, 2)),
        ("solve", (19, 19)),
        ("cholesky", (35, 35)),
    ],
)
def test_no_races(name, shape, early):
    a = matrices(shape)
    a = a @ a.T + np.eye(len(a), dtype="f4") if name == "cholesky" else a
    with cl.use_device(cl.device("baseline").restricted(**SMALLEST)):
        expected = [part.get() for part in FACTORS[name](a)]
        with clc.simulate(library=True):
            same(FACTORS[name](a), expected, 1e-3)
