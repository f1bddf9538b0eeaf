"""Linear algebra gives NumPy's values, for one large matrix and for stacks of small ones."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from array_checks import agree, both_refuse, same, whole_numbers


def matrices(shape, dtype="f4"):
    """Well conditioned, and unsolvable without pivoting: the large elements are off the diagonal."""
    n = shape[-1]
    a = whole_numbers(shape, dtype, -4, 5) / n + 9 * np.roll(np.eye(n, dtype="f4"), 1, axis=0)
    a[..., 0, 0] *= n == 1
    return a / 9


def positive(shape, dtype="f4"):
    a = matrices(shape, dtype)
    return a @ a.mT.conj()


SIZES = [((1, 1), "f4"), ((300, 8, 8), "f4"), ((2, 3, 3, 3), "c8"), ((7, 12, 12), "c8"), ((101, 101), "f4")]


@pytest.mark.parametrize(("shape", "dtype"), SIZES)
def test_solve_and_inv(device, shape, dtype):
    a, b = matrices(shape, dtype), whole_numbers((*shape[:-1], 3), dtype)
    agree(lambda m, a, b: (m.linalg.solve(a, b), m.linalg.inv(a)), a, b, rtol=1e-5)


@pytest.mark.parametrize(("shape", "dtype"), SIZES)
def test_determinants(device, shape, dtype):
    agree(lambda m, a: (m.linalg.det(a), *m.linalg.slogdet(2 * a)), matrices(shape, dtype), rtol=1e-5)


@pytest.mark.parametrize(("shape", "dtype"), SIZES)
def test_cholesky_reads_one_triangle(device, shape, dtype):
    a = positive(shape, dtype)
    lower = np.where(np.tri(shape[-1]), a, np.nan)
    agree(lambda m, a: m.linalg.cholesky(a), lower, rtol=1e-5)
    if dtype == "c8":
        agree(lambda m, a: m.linalg.cholesky(a.mT, upper=True), lower, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("n", [2, 6, 8, 9, 32, 33, 64, 600])
def test_residuals_are_near_rounding_for_random_matrices(device, n, dtype):
    hardware = next(each for each in cl.devices() if each.raw == device.raw)
    if "fp64" not in hardware.features:
        pytest.skip("the hardware has no fp64")
    a, b = whole_numbers((3, n, n), dtype), whole_numbers((3, n, 2), dtype, seed=1)
    square, bound = a @ a.mT.conj() + np.eye(n, dtype=dtype), 8 * n * np.finfo(dtype).eps
    with cl.use_device(hardware.restricted(type="gpu", without=["shared_memory"])):
        x, lower = xp.linalg.solve(a, b).get(), xp.linalg.cholesky(square).get()
        same(xp.linalg.slogdet(a), np.linalg.slogdet(a), 100 * bound)
    assert abs(a @ x - b).max() <= bound * abs(a).max() * abs(x).max()
    assert abs(lower @ lower.mT.conj() - square).max() <= bound * abs(square).max()


@pytest.mark.parametrize("n", [8, 12])
@pytest.mark.parametrize(
    ("left", "right"), [((), ()), ((3,), ()), ((1, 1), (2, None, 2)), ((2, 1), (3, None, 1))]
)
def test_stacks_and_vectors_broadcast(device, n, left, right):
    b = whole_numbers(tuple(each or n for each in right) or (n,))
    agree(lambda m, a, b: m.linalg.solve(a, b), matrices((*left, n, n)), b, rtol=1e-5)


@pytest.mark.parametrize("n", [8, 40])
def test_one_bad_matrix_of_a_stack_raises(device, n):
    a = positive((5, n, n))
    a[3, n - 1] = a[3, :, n - 1] = 0
    for function in (xp.linalg.inv, lambda a: xp.linalg.solve(a, a), xp.linalg.cholesky):
        with pytest.raises(np.linalg.LinAlgError, match=r"Singular|not positive definite"):
            function(xp.asarray(a))
    sign, logarithm = xp.linalg.slogdet(a)
    assert (xp.linalg.det(a)[3], sign[3], logarithm[3], sign[2]) == (0, 0, -np.inf, 1)
    a[3] = a[0]
    a[3, 2] = a[3, 5]
    assert xp.linalg.det(a)[3] == 0 or device.type == "cpu", "LAPACK may leave a rounding error"
    a[3] = a[0]
    a[3, 5, 5] = np.nan
    assert xp.isnan(xp.linalg.inv(a)).any(axis=(1, 2)).tolist() == [False, False, False, True, False]


def test_a_determinant_survives_partial_products_that_overflow(device):
    a = np.diag(np.array([1e30, 1e30, -1e30, 1e-30, 1e-30, 1e-30, 2, 3], "f4"))
    agree(lambda m, a: (m.linalg.det(a), m.linalg.slogdet(a[::-1] * 1e7)), a, rtol=1e-5)


@pytest.mark.parametrize("shape", [(0, 3, 3), (0, 12, 12), (2, 0, 0)])
def test_empty_stacks_and_matrices(device, shape):
    def everything(m, a):
        solved = m.linalg.solve(a, a), m.linalg.inv(a), m.linalg.cholesky(a), m.linalg.matrix_power(a, -2)
        return *solved, m.linalg.det(a), m.linalg.slogdet(a), m.linalg.svdvals(a), m.linalg.matrix_norm(a)

    agree(everything, np.zeros(shape, "f4"))


@pytest.mark.parametrize(
    "function",
    [
        lambda m, a: [abs(part) for part in m.linalg.svd(a[:, :3], full_matrices=False)],
        lambda m, a: m.linalg.svd(a, compute_uv=False),
        lambda m, a: (m.linalg.qr(a).R, m.linalg.qr(a, mode="r")),
        lambda m, a: (abs(m.linalg.eigh(a, "U").eigenvectors), m.linalg.eigvalsh(a)),
        lambda m, a: (*m.linalg.eig(a), m.linalg.eigvals(a)),
        lambda m, a: (m.linalg.pinv(a[:, :3]), m.linalg.matrix_rank(a), m.linalg.cond(a)),
        lambda m, a: m.linalg.lstsq(a[0, :, :3], a[1]),
        lambda m, a: [m.linalg.matrix_power(a, n) for n in (0, 1, 2, 5, -3)],
        lambda m, a: m.linalg.multi_dot([a[0, 0], a[0], a[1], a[1, 0]]),
        lambda m, a: m.linalg.tensorsolve(a[0].reshape(2, 4, 8), a[1, 0].reshape(4, 2).T),
        lambda m, a: m.linalg.tensorinv(a[0].reshape(2, 4, 8)),
        lambda m, a: (m.linalg.trace(a, offset=1), m.linalg.diagonal(a), m.linalg.outer(a[0, 0], a[1, 1])),
        lambda m, a: m.linalg.cross(a[:, :3], a[::-1, 3:6], axis=-2),
        lambda m, a: (np.linalg.solve(a, a), np.linalg.norm(a), np.linalg.det(a=a)),
        lambda m, a: m.linalg.inv((a * 50).astype(np.int16)),
    ],
)
def test_the_other_functions(device, function):
    agree(function, matrices((2, 8, 8)), rtol=1e-5)


@pytest.mark.parametrize("order", [None, 0, 1, -1, 2.5, np.inf, -np.inf])
def test_vector_norms(device, order):
    agree(lambda m, a: m.linalg.norm(a, order, 1, keepdims=True), whole_numbers((3, 5), "f4", 1), rtol=1e-6)


@pytest.mark.parametrize("order", ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf])
def test_matrix_norms(device, order):
    agree(lambda m, a: m.linalg.norm(a, order, (2, 0), keepdims=True), whole_numbers((3, 4, 5)), rtol=1e-6)


def test_norms_of_other_dtypes_and_axes(device):
    agree(
        lambda m, a: (m.linalg.norm(a), m.linalg.vector_norm(a, axis=(0, 2))),
        whole_numbers((3, 4, 5), "c8"),
        rtol=1e-6,
    )
    agree(lambda m, a: m.linalg.norm(a), whole_numbers(100, "i1"), rtol=1e-6)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda m, a: m.linalg.solve(a, a[0, 0, :2]),
        lambda m, a: m.linalg.solve(a, a[0, 0, 0]),
        lambda m, a: m.linalg.solve(a, a[:2]),
        lambda m, a: m.linalg.inv(a.astype(np.float16)),
        lambda m, a: m.linalg.matrix_power(a, 1.5),
        lambda m, a: m.linalg.norm(a, 1),
        lambda m, a: m.linalg.norm(a, "fro", 0),
        lambda m, a: m.linalg.norm(a, 3, (0, 1)),
        lambda m, a: m.linalg.norm(a, axis=(1, 1)),
        lambda m, a: m.linalg.norm(a, axis=3),
        lambda m, a: m.linalg.outer(a, a),
        lambda m, a: m.linalg.qr(a, "half"),
    ],
)
def test_mistakes_raise_what_numpy_raises(device, mistake):
    both_refuse(mistake, matrices((3, 4, 4)))


@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "cholesky", "eigh"])
@pytest.mark.parametrize("shape", [(3,), (2, 3)])
def test_what_is_not_square_is_a_linalg_error(device, name, shape):
    with pytest.raises(xp.linalg.LinAlgError, match=r"square|two-dimensional"):
        getattr(xp.linalg, name)(xp.ones(shape))


@pytest.mark.parametrize("name", ["poisson", "deconvolution"])
def test_the_examples_agree_with_scipy(device, capsys, name):
    runpy.run_path(str(Path(__file__).parents[2] / f"examples/scientific/{name}.py"), run_name="__main__")
    assert "agrees with SciPy" in capsys.readouterr().out
