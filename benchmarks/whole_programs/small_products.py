"""Products of small matrices, deep in loop nests."""

import numpy as np

from .program import define


def element_stiffness(nodes, quads, gradients, weights):
    """The conduction matrix of each four-node element, by Gauss quadrature."""
    K = np.zeros((len(quads), 4, 4))
    for e in range(len(quads)):
        xy = nodes[quads[e]]
        for g in range(len(weights)):
            J = gradients[g] @ xy
            det = J[0, 0] * J[1, 1] - J[0, 1] * J[1, 0]
            J_inv = np.array([[J[1, 1], -J[0, 1]], [-J[1, 0], J[0, 0]]]) / det
            B = J_inv @ gradients[g]
            K[e] += weights[g] * det * (B.T @ B)
    return K


def thin_film_reflectance(wavelengths, index, thickness, substrate):
    R = np.zeros(len(wavelengths))
    for w, wavelength in enumerate(wavelengths):
        M = np.eye(2, dtype=np.complex128)
        for layer in range(len(index)):
            n = index[layer]
            delta = 2 * np.pi * n * thickness[layer] / wavelength
            c, s = np.cos(delta), np.sin(delta)
            M = M @ np.array([[c, 1j * s / n], [1j * s * n, c]])
        B = M[0, 0] + M[0, 1] * substrate
        C = M[1, 0] + M[1, 1] * substrate
        R[w] = abs((B - C) / (B + C)) ** 2
    return R


def kalman_filter(measurements, F, H, Q, R):
    n = F.shape[0]
    x = np.zeros(n)
    P = np.eye(n)
    track = np.zeros((len(measurements), n))
    for t, z in enumerate(measurements):
        x = F @ x
        P = F @ P @ F.T + Q
        gain = P @ H.T @ np.linalg.inv(H @ P @ H.T + R)
        x = x + gain @ (z - H @ x)
        P = (np.eye(n) - gain @ H) @ P
        track[t] = x
    return track, P


def spectral_laplacian(u, D, metric):
    """The weak Laplacian on (element, level, point, point)."""
    out = np.empty_like(u)
    for e in range(u.shape[0]):
        for level in range(u.shape[1]):
            ur = D @ u[e, level]
            us = u[e, level] @ D.T
            out[e, level] = D.T @ (metric[e] * ur) + (metric[e] * us) @ D
    return out


def _mesh(rng, n):
    nodes = np.indices((n + 1, n + 1)).reshape(2, -1).T.copy() + rng.uniform(-0.2, 0.2, ((n + 1) ** 2, 2))
    corners = np.arange((n + 1) ** 2).reshape(n + 1, n + 1)[:-1, :-1].reshape(-1, 1)
    sx, sy = np.array([-1, 1, 1, -1]), np.array([-1, -1, 1, 1])
    points = zip(sx / np.sqrt(3), sy / np.sqrt(3), strict=True)
    gradients = np.array([[sx * (1 + sy * b), sy * (1 + sx * a)] for a, b in points]) / 4
    return nodes, corners + np.array([0, n + 1, n + 2, 1]), gradients, np.ones(4)


def _coating(rng, n, layers):
    return np.linspace(400, 800, n), rng.uniform(1.4, 2.0, layers), rng.uniform(40, 120, layers), 1.52


def _tracking(rng, n):
    motion = np.eye(4) + 0.1 * np.eye(4, k=2)
    return rng.normal(size=(n, 2)).cumsum(axis=0), motion, np.eye(2, 4), 0.1 * np.eye(4), 0.5 * np.eye(2)


def _elements(rng, n, levels, p):
    return rng.normal(size=(n, levels, p, p)), rng.normal(size=(p, p)), rng.uniform(1, 2, (n, p, p))


PROGRAMS = [
    define(element_stiffness, _mesh, 2, 13, 100),
    define(thin_film_reflectance, _coating, (5, 3), (100, 14), (2000, 40)),
    define(kalman_filter, _tracking, 8, 280, 16_000, tags=("serial",)),
    define(spectral_laplacian, _elements, (3, 2, 4), (50, 16, 6), (1400, 32, 8)),
]
