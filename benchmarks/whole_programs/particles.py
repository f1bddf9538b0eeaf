"""N-body problems, and other sums over all pairs."""

import numpy as np

from .program import define


def gravity(position, mass, softening):
    separation = position[np.newaxis, :, :] - position[:, np.newaxis, :]
    r2 = (separation**2).sum(axis=2) + softening**2
    return (separation * (mass / (r2 * np.sqrt(r2)))[:, :, np.newaxis]).sum(axis=1)


def star_cluster(position, velocity, mass, dt, steps):
    for _ in range(steps):
        position += 0.5 * dt * velocity
        velocity += dt * gravity(position, mass, 0.2)
        position += 0.5 * dt * velocity
    return 0.5 * np.sum(mass[:, None] * velocity**2)


def lennard_jones(r, box, cutoff):
    N = r.shape[0]
    forces = np.zeros((N, 3))
    potential = 0.0
    for i in range(N - 1):
        for j in range(i + 1, N):
            d = r[i] - r[j]
            d -= box * np.rint(d / box)
            d2 = np.dot(d, d)
            if d2 < cutoff**2:
                s6 = 1.0 / d2**3
                potential += 4 * s6 * (s6 - 1)
                f = 24 * s6 * (2 * s6 - 1) / d2 * d
                forces[i] += f
                forces[j] -= f
    return forces, potential


def point_vortices(x, y, circulation, dt, steps):
    n = x.size
    for _ in range(steps):
        u = np.zeros(n)
        v = np.zeros(n)
        for i in range(n):
            dx = x[i] - x
            dy = y[i] - y
            weight = circulation / (2 * np.pi * (dx * dx + dy * dy + 0.01))
            u[i] = -np.sum(weight * dy)
            v[i] = np.sum(weight * dx)
        x = x + dt * u
        y = y + dt * v
    return x, y


def k_means(points, centres, iterations):
    labels = np.zeros(len(points), dtype=np.int64)
    for _ in range(iterations):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=-1)
        labels = np.argmin(distances, axis=1)
        for k in range(len(centres)):
            members = labels == k
            if members.any():
                centres[k] = points[members].mean(axis=0)
    return labels


def _stars(rng, n, steps):
    return rng.normal(size=(n, 3)), rng.normal(0, 0.3, (n, 3)), rng.uniform(0.5, 1.5, n) / n, 0.01, steps


def _crystal(rng, side):
    sites = 1.15 * np.indices((side,) * 3).reshape(3, -1).T.copy()
    return sites + rng.uniform(-0.05, 0.05, sites.shape), 1.15 * side, min(2.45, 0.45 * side)


def _vortices(rng, n, steps):
    return rng.normal(size=n), rng.normal(size=n), rng.normal(size=n) / n, 0.05, steps


def _clusters(rng, n, k, iterations):
    centres = 10 * rng.normal(size=(k, 6))
    points = centres[rng.integers(0, k, n)] + rng.normal(size=(n, 6))
    return points, centres + rng.normal(size=(k, 6)), iterations


PROGRAMS = [
    define(star_cluster, _stars, (7, 2), (100, 10), (900, 8)),
    define(lennard_jones, _crystal, 3, 4, 8),
    define(point_vortices, _vortices, (7, 2), (100, 5), (3000, 5)),
    define(k_means, _clusters, (30, 3, 2), (3000, 6, 5), (70_000, 12, 8)),
]
