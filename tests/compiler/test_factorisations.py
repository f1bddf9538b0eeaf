"""`np.linalg.eigh`, `svd` and `qr` inside kernels."""

import numpy as np
import pytest

import cl_compiler as clc
from factor_checks import as_gpu, check_accuracy, normal

slow = pytest.mark.slow


@clc.kernel
def for_each(function, a, results, height: clc.Const, width: clc.Const):
    i = clc.global_id()
    for result, part in zip(results, function(a[i, :height, :width]), strict=True):
        result[i] = part


def in_kernel(function, a):
    """What a function gives for each matrix, in the shapes and dtypes that it has on the host."""
    likes = function(np.ones_like(a[0]))
    results = tuple(np.zeros((len(a), *like.shape), like.dtype) for like in likes)
    for_each(function, a, results, *a.shape[1:], global_size=len(a))
    return results


FUNCTIONS = {
    "eigh": lambda m: np.linalg.eigh(m),
    "svd": lambda m: np.linalg.svd(m, full_matrices=False),
    "qr": lambda m: np.linalg.qr(m),
}


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("eigh", (3, 3), "f4"),
        pytest.param("eigh", (4, 4), "c16", marks=slow),
        pytest.param("eigh", (11, 11), "c8", marks=slow),
        pytest.param("svd", (3, 3), "f8", marks=slow),
        pytest.param("svd", (2, 5), "c8", marks=slow),
        pytest.param("svd", (40, 7), "f4", marks=slow),
        pytest.param("qr", (4, 3), "c8", marks=slow),
        pytest.param("qr", (9, 12), "f8", marks=slow),
    ],
)
def test_errors_are_near_those_of_lapack(device, name, shape, dtype):
    with as_gpu(dtype):
        check_accuracy(name, lambda a: in_kernel(FUNCTIONS[name], a), (10, *shape), dtype)


def named_fields(m):
    return np.abs(np.linalg.eigh(m[:2], UPLO="U").eigenvectors), np.linalg.svd(m).S, np.linalg.qr(m).R


def values_alone(m):
    return (
        np.linalg.eigvalsh(m[:2]),
        np.linalg.svdvals(m.T),
        np.linalg.svd(m[:2], compute_uv=False, hermitian=True),
    )


def modes(m):
    return *np.linalg.qr(m, "complete"), *np.linalg.qr(m.T, mode="raw"), np.linalg.qr(m, "r")


def full_matrices(m):
    u, _, vh = np.linalg.svd(m.T)
    return np.abs(u), np.abs(vh)


@slow
@pytest.mark.parametrize("function", [modes, named_fields, values_alone, full_matrices])
def test_options_mean_what_they_do_in_numpy(device, function):
    a = normal((5, 3, 2), "c8").astype("c8")
    for ours, expected in zip(in_kernel(function, a), zip(*map(function, a), strict=True), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["eigh", pytest.param("svd", marks=slow)])
def test_nan_raises_as_in_numpy(device, name):
    a = np.ones((10, 3, 3), "f4")
    a[7, 2, 1] = np.nan
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        in_kernel(FUNCTIONS[name], a)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda a: np.linalg.eigh(a[0, :2, :3]), np.linalg.LinAlgError, "must be square"),
        (lambda a: np.linalg.eigh(a[0, :2, :2], "X"), ValueError, "UPLO"),
        (lambda a: np.linalg.qr(a[0, :2, :2], "half"), ValueError, "Unrecognized mode 'half'"),
        (lambda a: np.linalg.svd(a[0]), clc.CompileError, "known at compile time"),
        (lambda a: np.linalg.svd(a), clc.CompileError, "only one matrix"),
    ],
)
def test_mistakes(device, function, error, message):
    @clc.kernel
    def call(a):
        function(a)

    with pytest.raises(error, match=message):
        call(np.ones((1, 9, 9), "f4"), global_size=1)
