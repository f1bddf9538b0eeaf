"""Dense and triangular factorisations, written as loops."""

import numpy as np

from .program import define


def cholesky_crout(A):
    n = len(A)
    L = np.zeros_like(A)
    for j in range(n):
        L[j, j] = np.sqrt(A[j, j] - np.sum(L[j, :j] ** 2))
        for i in range(j + 1, n):
            L[i, j] = (A[i, j] - np.dot(L[i, :j], L[j, :j])) / L[j, j]
    return L


def lu_pivoted(a):
    """Overwrite a with its factors, and return the order of the rows."""
    n = a.shape[0]
    order = np.arange(n)
    for k in range(n - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
            order[[k, p]] = order[[p, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return order


def reflector(x):
    v = x.copy()
    v[0] += np.copysign(np.linalg.norm(x), x[0])
    return v / np.linalg.norm(v)


def householder_qr(A):
    m, n = A.shape
    R = A.copy()
    Q = np.eye(m)
    for k in range(n):
        v = reflector(R[k:, k])
        R[k:, k:] -= 2.0 * v[:, np.newaxis] * (v @ R[k:, k:])
        Q[:, k:] -= 2.0 * (Q[:, k:] @ v)[:, np.newaxis] * v
    return Q, R


def gauss_solve(A, b):
    N = len(b)
    for col in range(N):
        for row in range(col + 1, N):
            factor = A[row, col] / A[col, col]
            A[row, col:] = A[row, col:] - factor * A[col, col:]
            b[row] = b[row] - factor * b[col]
    x = np.empty(N)
    for row in range(N - 1, -1, -1):
        x[row] = (b[row] - A[row, row + 1 :] @ x[row + 1 :]) / A[row, row]
    return x


def triangular_inverse(L):
    n = L.shape[0]
    X = np.zeros((n, n))
    for j in range(n):
        X[j, j] = 1.0 / L[j, j]
        for i in range(j + 1, n):
            s = 0.0
            for k in range(j, i):
                s -= L[i, k] * X[k, j]
            X[i, j] = s / L[i, i]
    return X


def jacobi_eigenvalues(S, sweeps):
    a = S.copy()
    n = a.shape[0]
    for _ in range(sweeps):
        for p in range(n - 1):
            for q in range(p + 1, n):
                theta = 0.5 * np.arctan2(2 * a[p, q], a[q, q] - a[p, p])
                c, s = np.cos(theta), np.sin(theta)
                a[:, p], a[:, q] = c * a[:, p] - s * a[:, q], s * a[:, p] + c * a[:, q]
                a[p, :], a[q, :] = c * a[p, :] - s * a[q, :], s * a[p, :] + c * a[q, :]
    return np.sort(np.diag(a))


def _dominant(rng, n):
    return rng.uniform(-1, 1, (n, n)) + 3 * np.sqrt(n) * np.eye(n)


def _positive_definite(rng, n):
    a = _dominant(rng, n)
    return (a + a.T) / 2


PROGRAMS = [
    define(cholesky_crout, lambda rng, n: (_positive_definite(rng, n),), 9, 100, 750),
    define(lu_pivoted, lambda rng, n: (rng.permutation(_dominant(rng, n)),), 9, 130, 750),
    define(
        householder_qr, lambda rng, m, n: (_dominant(rng, m)[:, :n].copy(),), (9, 6), (110, 80), (560, 400)
    ),
    define(gauss_solve, lambda rng, n: (_dominant(rng, n), rng.random(n)), 9, 75, 550),
    define(triangular_inverse, lambda rng, n: (np.tril(_dominant(rng, n)),), 9, 50, 200),
    define(
        jacobi_eigenvalues,
        lambda rng, n, sweeps: (_positive_definite(rng, n) + np.diag(np.arange(n)), sweeps),
        (5, 4),
        (14, 5),
        (90, 6),
    ),
]
