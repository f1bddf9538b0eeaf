"""Factorisations, small matrix products and BLAS-bound chains."""

import jax.numpy as jnp
from jax import lax, vmap

from .porting import port, repeat


@port()
def cholesky_crout(A):
    rows = jnp.arange(len(A))

    def column(j, L):
        rest = A[:, j] - L @ L[j]
        return L.at[:, j].set(jnp.where(rows >= j, rest / jnp.sqrt(rest[j]), 0))

    return lax.fori_loop(0, len(A), column, jnp.zeros_like(A))


@port(0)
def lu_pivoted(a):
    index = jnp.arange(len(a))

    def eliminate(k, state):
        order, a = state
        pair = jnp.array([k, jnp.argmax(jnp.where(index >= k, jnp.abs(a[:, k]), -1))])
        a, order = a.at[pair].set(a[pair[::-1]]), order.at[pair].set(order[pair[::-1]])
        factors = jnp.where(index > k, a[:, k] / a[k, k], 0)
        updated = a - jnp.outer(factors, jnp.where(index > k, a[k], 0))
        return order, jnp.where((index[:, None] > k) & (index == k), factors[:, None], updated)

    return lax.fori_loop(0, len(a) - 1, eliminate, (index, a))


@port()
def householder_qr(A):
    def reflect(k, state):
        Q, R = state
        x = jnp.where(jnp.arange(len(A)) >= k, R[:, k], 0)
        v = x.at[k].add(jnp.copysign(jnp.linalg.norm(x), x[k]))
        v /= jnp.linalg.norm(v)
        return Q - 2 * jnp.outer(Q @ v, v), R - 2 * jnp.outer(v, v @ R)

    return lax.fori_loop(0, A.shape[1], reflect, (jnp.eye(len(A)), A))


@port(0, 1)
def gauss_solve(A, b):
    index = jnp.arange(len(b))

    def eliminate(k, state):
        A, b = state
        factors = jnp.where(index > k, A[:, k] / A[k, k], 0)
        return A - jnp.outer(factors, jnp.where(index >= k, A[k], 0)), b - factors * b[k]

    A, b = lax.fori_loop(0, len(b), eliminate, (A, b))

    def substitute(x, k):
        return x.at[k].set((b[k] - A[k] @ x) / A[k, k]), None

    return lax.scan(substitute, jnp.zeros_like(b), index, reverse=True)[0], A, b


@port()
def triangular_inverse(L):
    def row(i, X):
        return X.at[i].set(((jnp.arange(len(L)) == i) - L[i] @ X) / L[i, i])

    return lax.fori_loop(0, len(L), row, jnp.zeros_like(L))


@port()
def jacobi_eigenvalues(S, sweeps):
    def rotate(a, pair):
        p, q = pair
        theta = 0.5 * jnp.arctan2(2 * a[p, q], a[q, q] - a[p, p])
        c, s = jnp.cos(theta), jnp.sin(theta)
        a = a.at[:, p].set(c * a[:, p] - s * a[:, q]).at[:, q].set(s * a[:, p] + c * a[:, q])
        return a.at[p].set(c * a[p] - s * a[q]).at[q].set(s * a[p] + c * a[q]), None

    pairs = jnp.triu_indices(len(S), 1)
    return jnp.sort(jnp.diag(lax.fori_loop(0, sweeps, lambda _, a: lax.scan(rotate, a, pairs)[0], S)))


@port()
def element_stiffness(nodes, quads, gradients, weights):
    def at_point(xy, gradient, weight):
        J = gradient @ xy
        det = J[0, 0] * J[1, 1] - J[0, 1] * J[1, 0]
        B = jnp.array([[J[1, 1], -J[0, 1]], [-J[1, 0], J[0, 0]]]) / det @ gradient
        return weight * det * (B.T @ B)

    return vmap(lambda xy: vmap(at_point, (None, 0, 0))(xy, gradients, weights).sum(axis=0))(nodes[quads])


@port()
def thin_film_reflectance(wavelengths, index, thickness, substrate):
    def reflectance(wavelength):
        def add_layer(M, layer):
            n, d = layer
            c, s = (wave(2 * jnp.pi * n * d / wavelength) for wave in (jnp.cos, jnp.sin))
            return M @ jnp.array([[c, 1j * s / n], [1j * s * n, c]]), None

        M = lax.scan(add_layer, jnp.eye(2, dtype=complex), (index, thickness))[0]
        B, C = M[:, 0] + M[:, 1] * substrate
        return abs((B - C) / (B + C)) ** 2

    return vmap(reflectance)(wavelengths)


@port()
def kalman_filter(measurements, F, H, Q, R):
    def update(state, z):
        x, P = F @ state[0], F @ state[1] @ F.T + Q
        gain = P @ H.T @ jnp.linalg.inv(H @ P @ H.T + R)
        x += gain @ (z - H @ x)
        return (x, (jnp.eye(len(F)) - gain @ H) @ P), x

    (_, P), track = lax.scan(update, (jnp.zeros(len(F)), jnp.eye(len(F))), measurements)
    return track, P


@port()
def spectral_laplacian(u, D, metric):
    return D.T @ (metric[:, None] * (D @ u)) + (metric[:, None] * (u @ D.T)) @ D


@port(1, 2)
def nonnegative_factors(V, W, H, iterations):
    def step(W, H):
        H *= (W.T @ V) / (W.T @ W @ H + 1e-9)
        return W * (V @ H.T) / (W @ (H @ H.T) + 1e-9), H

    W, H = repeat(iterations, step, W, H)
    return jnp.linalg.norm(V - W @ H), W, H


@port(2, 3)
def train_network(X, y, W1, W2, rate, epochs):
    def epoch(weights, _):
        W1, W2 = weights
        hidden = jnp.tanh(X @ W1)
        error = hidden @ W2 - y
        back = error @ W2.T * (1 - hidden**2)
        step = rate / len(X)
        return (W1 - step * (X.T @ back), W2 - step * (hidden.T @ error)), jnp.mean(error**2)

    weights, losses = lax.scan(epoch, (W1, W2), length=epochs)
    return losses, *weights
