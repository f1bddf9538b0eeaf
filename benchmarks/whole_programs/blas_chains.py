"""Chains of large matrix products, in which NumPy spends its time in BLAS."""

import numpy as np

from .program import define


def polar_factor(A, iterations):
    """The nearest orthogonal matrix, by the Newton-Schulz iteration."""
    X = A / np.sqrt(np.abs(A).sum(axis=0).max() * np.abs(A).sum(axis=1).max())
    for _ in range(iterations):
        X = 1.5 * X - 0.5 * X @ (X.T @ X)
    return X


def nonnegative_factors(V, W, H, iterations):
    for _ in range(iterations):
        H *= (W.T @ V) / (W.T @ W @ H + 1e-9)
        W *= (V @ H.T) / (W @ (H @ H.T) + 1e-9)
    return np.linalg.norm(V - W @ H)


def train_network(X, y, W1, W2, rate, epochs):
    losses = np.zeros(epochs)
    for epoch in range(epochs):
        hidden = np.tanh(X.dot(W1))
        error = hidden.dot(W2) - y
        losses[epoch] = np.mean(error**2)
        back = error.dot(W2.T) * (1 - hidden**2)
        W2 -= rate / len(X) * hidden.T.dot(error)
        W1 -= rate / len(X) * X.T.dot(back)
    return losses


def largest_singular_value(A, iterations):
    v = np.ones(A.shape[1])
    for _ in range(iterations):
        v = A.T @ (A @ v)
        v /= np.linalg.norm(v)
    return np.linalg.norm(A @ v), v


def _factors(rng, n, rank, iterations):
    return rng.random((n, n + 2)), rng.random((n, rank)), rng.random((rank, n + 2)), iterations


def _training(rng, samples, width, epochs):
    first, second = (rng.normal(0, width**-0.5, (width, n)) for n in (width, 8))
    return rng.normal(size=(samples, width)), rng.normal(size=(samples, 8)), first, second, 0.05, epochs


_BLAS = ("blas_bound",)
PROGRAMS = [
    define(
        polar_factor, lambda rng, n, k: (rng.normal(size=(n, n)), k), (6, 3), (200, 8), (1000, 8), tags=_BLAS
    ),
    define(nonnegative_factors, _factors, (8, 3, 3), (300, 24, 12), (1600, 80, 15), tags=_BLAS),
    define(train_network, _training, (10, 5, 3), (500, 96, 6), (3000, 600, 5), tags=_BLAS),
    define(
        largest_singular_value,
        lambda rng, n, k: (rng.random((n + 3, n)), k),
        (6, 3),
        (700, 25),
        (3000, 40),
        tags=_BLAS,
    ),
]
