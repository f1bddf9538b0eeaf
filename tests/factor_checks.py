"""Hard matrices, and the errors of their factorisations beside those of LAPACK at the same precision."""

import numpy as np
import pytest
import scipy.linalg

import cl_core as cl

RATIO = 4


def as_gpu(dtype, **limits):
    """The current device with a GPU's algorithms, and with fp64 if the dtype needs it."""
    device = cl.device()
    if np.finfo(dtype).bits == 64 and "fp64" not in device.features:
        device = next(each for each in cl.devices() if each.raw == device.raw)
        if "fp64" not in device.features:
            pytest.skip("the hardware has no fp64")
        device = device.restricted(type="gpu", without=["shared_memory", "subgroups"])
    return cl.use_device(device.restricted(**limits) if limits else device)


def adjoint(a):
    return a.mT.conj()


def normal(shape, dtype, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return real + 1j * imaginary if np.dtype(dtype).kind == "c" else real


def hard_matrices(shape, dtype, symmetry=None):
    """A stack of each kind. With the symmetry "hermitian" or "positive", they have that property."""
    count, height, width = shape
    short, info = min(height, width), np.finfo(dtype)
    left = np.linalg.qr(normal((count, height, short), dtype, 1)).Q
    right = left if symmetry else np.linalg.qr(normal((count, width, short), dtype, 2)).Q
    signs = (-1) ** np.arange(short) if symmetry == "hermitian" else 1

    def with_values(values):
        return left * (signs * values) @ adjoint(right)

    plain = normal(shape, dtype)
    if symmetry:
        plain = (
            plain + adjoint(plain) if symmetry == "hermitian" else with_values(np.linspace(1, 0.01, short))
        )
    rows, columns = (np.geomspace(1, float(info.eps), n) for n in (height, width))
    kinds = {
        "plain": plain,
        "ill-conditioned": with_values(np.geomspace(1, 300 * float(info.eps), short)),
        "repeated": with_values(1 + np.arange(short) % 3 // 2),
        "near the identity": np.eye(height, width) + 1e-3 * plain / max(shape[1:]),
        "graded": rows[:, None] * plain * columns,
        "graded upwards": rows[::-1, None] * plain * columns[::-1],
        "tiny": plain * (float(info.tiny) * 2.0**40),
        "huge": plain * (float(info.max) / 2.0**16),
    }
    if symmetry != "positive":
        kinds |= {
            "half rank": with_values(1.0 * (np.arange(short) < short / 2)),
            "constant": np.ones(shape) * np.linspace(1, 3, count)[:, None, None],
            "zero rows": plain * np.outer(np.arange(height) % 2, np.arange(width) % 2 if symmetry else 1),
            "zero": np.zeros(shape),
        }
    if symmetry:
        kinds = {name: a / 2 + adjoint(a) / 2 for name, a in kinds.items()}
    return {name: a.astype(dtype) for name, a in kinds.items()}


def _precise(a):
    return a.astype(np.promote_types(a.dtype, "g" if np.finfo(a.dtype).bits == 64 else "d"))


def _size(a):
    return np.sqrt((abs(a) ** 2).sum(axis=(-2, -1)))


def _distance(a, *factors):
    """How far a product is from a matrix, relative to it. Large ones are compared on a few vectors."""
    n = a.shape[-1]
    product = probes = np.eye(n) if n <= 40 else normal((n, 8), "d")
    for factor in reversed(factors):
        product = _precise(factor) @ product
    wanted = _precise(a) @ probes
    return _size(product - wanted) / np.where(_size(wanted) == 0, 1, _size(wanted))


def _orthogonality(q):
    return _distance(np.eye(q.shape[-1], dtype=q.dtype), adjoint(q), q)


def _diagonal(values):
    return values[..., None] * np.eye(values.shape[-1], dtype=values.dtype)


def _eigh_errors(a, values, vectors):
    assert (np.diff(values) >= 0).all()
    return _distance(a, vectors, _diagonal(values), adjoint(vectors)), _orthogonality(vectors)


def _svd_errors(a, u, values, vh):
    assert (np.diff(values) <= 0).all()
    assert (values >= 0).all()
    short = values.shape[-1]
    residual = _distance(a, u[..., :short], _diagonal(values), vh[..., :short, :])
    return residual, _orthogonality(u), _orthogonality(adjoint(vh))


def _qr_errors(a, q, r):
    assert (np.triu(r) == r).all()
    return _distance(a, q, r), _orthogonality(q)


def _cholesky_errors(a, lower):
    assert (np.tril(lower) == lower).all()
    return (_distance(a, lower, adjoint(lower)),)


def sides_of(a):
    """Right-hand sides whose solutions stay in range."""
    return (a @ (normal((a.shape[-1], 3), a.dtype) / 64)).astype(a.dtype)


def _solve_errors(a, x):
    wide, x = _precise(a), _precise(x)
    return (_size(wide @ x - sides_of(a)) / (_size(wide) / a.shape[-1] ** 0.5 * _size(x)),)


CHECKS = {
    "eigh": (_eigh_errors, lambda a: scipy.linalg.eigh(a, driver="evd")),
    "svd": (_svd_errors, lambda a: scipy.linalg.svd(a, full_matrices=False)),
    "qr": (_qr_errors, lambda a: scipy.linalg.qr(a, mode="economic")),
    "cholesky": (_cholesky_errors, lambda a: [scipy.linalg.cholesky(a, lower=True)]),
    "solve": (_solve_errors, lambda a: [scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), sides_of(a))]),
}


def error_ratios(name, factor, shape, dtype):
    """For each kind of matrix, the worst residual or loss of orthogonality over LAPACK's.

    Errors are averaged over a stack. LAPACK's counts as at least one epsilon, since it is exact by luck on
    some matrices. `factor` takes one stack of all kinds, and gives NumPy's arrays.
    """
    kinds = hard_matrices(shape, dtype, {"eigh": "hermitian", "cholesky": "positive"}.get(name))
    if name == "solve":
        kinds = dict(list(kinds.items())[:8])
    errors, lapack = CHECKS[name]
    a = np.concatenate(list(kinds.values()))
    ours, theirs = (
        np.array(errors(a, *parts)).reshape(-1, len(kinds), shape[0]).mean(axis=-1)
        for parts in (factor(a), map(np.stack, zip(*map(lapack, a), strict=True)))
    )
    ratios = ours / np.maximum(theirs, np.finfo(dtype).eps)
    return dict(zip(kinds, ratios.max(axis=0).astype(float).round(2).tolist(), strict=True))


def check_accuracy(name, factor, shape, dtype):
    ratios = error_ratios(name, factor, shape, dtype)
    assert all(ratio <= RATIO for ratio in ratios.values()), ratios
