"""Fluid solvers, with inner loops that run until they converge or reach a time."""

import numpy as np

from .program import define


def solve_streamfunction(psi, w, h, tol):
    error = 1.0
    count = 0
    while error > tol and count < 60:
        old = psi.copy()
        psi[1:-1, 1:-1] = 0.25 * (
            old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2] + h * h * w[1:-1, 1:-1]
        )
        error = np.sqrt(np.sum((psi - old) ** 2) / (np.sum(psi**2) + 1e-20))
        count += 1


def vorticity_box(w, viscosity, h, dt, steps):
    """Decaying vortices between no-slip walls."""
    psi = np.zeros_like(w)
    for _ in range(steps):
        solve_streamfunction(psi, w, h, 2e-2)
        w[0, :] = -2 * psi[1, :] / h**2
        w[-1, :] = -2 * psi[-2, :] / h**2
        w[:, 0] = -2 * psi[:, 1] / h**2
        w[:, -1] = -2 * psi[:, -2] / h**2
        u = (psi[1:-1, 2:] - psi[1:-1, :-2]) / (2 * h)
        v = -(psi[2:, 1:-1] - psi[:-2, 1:-1]) / (2 * h)
        wx = (w[2:, 1:-1] - w[:-2, 1:-1]) / (2 * h)
        wy = (w[1:-1, 2:] - w[1:-1, :-2]) / (2 * h)
        lap = (w[2:, 1:-1] + w[:-2, 1:-1] + w[1:-1, 2:] + w[1:-1, :-2] - 4 * w[1:-1, 1:-1]) / h**2
        w[1:-1, 1:-1] += dt * (viscosity * lap - u * wx - v * wy)
    return psi


def staggered_projection(u, v, force, dt, steps, tolerance):
    """Forced Stokes flow on a staggered grid of unit cells."""
    nx, ny = force.shape
    p = np.zeros((nx + 2, ny + 2))
    for _step in range(steps):
        u[1:-1, 1:-1] += dt * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        v[1:-1, 1:-1] += dt * (v[2:, 1:-1] + v[:-2, 1:-1] + v[1:-1, 2:] + v[1:-1, :-2] - 4 * v[1:-1, 1:-1])
        v[:, 1:-1] += dt * 0.5 * (force[:, 1:] + force[:, :-1])
        div = (u[1:] - u[:-1] + v[:, 1:] - v[:, :-1]) / dt
        for _sweep in range(40):
            residual = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * p[1:-1, 1:-1] - div
            p[1:-1, 1:-1] += 0.2 * residual
            p[0], p[-1] = p[1], p[-2]
            p[:, 0], p[:, -1] = p[:, 1], p[:, -2]
            if np.abs(residual).max() < tolerance:
                break
        u[1:-1] -= dt * (p[2:-1, 1:-1] - p[1:-2, 1:-1])
        v[:, 1:-1] -= dt * (p[1:-1, 2:-1] - p[1:-1, 1:-2])
    return p


GAMMA = 1.4


def euler_flux(q):
    rho, momentum, energy = q[0], q[1], q[2]
    velocity = momentum / rho
    pressure = (GAMMA - 1) * (energy - 0.5 * momentum * velocity)
    f = np.empty_like(q)
    f[0] = momentum
    f[1] = momentum * velocity + pressure
    f[2] = (energy + pressure) * velocity
    return f, np.abs(velocity) + np.sqrt(GAMMA * pressure / rho)


def shock_tube(q, dx, t_end):
    t = 0.0
    while t < t_end:
        f, speed = euler_flux(q)
        dt = min(0.8 * dx / speed.max(), t_end - t)
        a = np.maximum(speed[1:], speed[:-1])
        face = 0.5 * (f[:, 1:] + f[:, :-1]) - 0.5 * a * (q[:, 1:] - q[:, :-1])
        q[:, 1:-1] -= dt / dx * (face[:, 1:] - face[:, :-1])
        t += dt
    return q[0], q[1] / q[0]


def shallow_water(eta, depth, coriolis, dt, steps):
    g = 9.81
    u = np.zeros_like(eta)
    v = np.zeros_like(eta)
    energy = np.zeros(steps)
    for n in range(steps):
        u[:-1, :] += dt * (coriolis[np.newaxis, :] * v[:-1, :] - g * (eta[1:, :] - eta[:-1, :]))
        v[:, :-1] -= dt * (coriolis[np.newaxis, :-1] * u[:, :-1] + g * (eta[:, 1:] - eta[:, :-1]))
        east = u * (depth + np.where(u > 0, eta, np.roll(eta, -1, axis=0)))
        north = v * (depth + np.where(v > 0, eta, np.roll(eta, -1, axis=1)))
        eta -= dt * (east - np.roll(east, 1, axis=0) + north - np.roll(north, 1, axis=1))
        energy[n] = 0.5 * np.mean(depth * (u**2 + v**2) + g * eta**2)
    return u, v, energy


def _vortices(rng, n, steps):
    wave = np.sin(np.linspace(0, 4 * np.pi, n))
    return np.outer(wave, wave) + rng.normal(0, 0.1, (n, n)), 0.2, 1.0, 0.1, steps


def _at_rest(rng, n, steps):
    return np.zeros((n + 1, n)), np.zeros((n, n + 1)), rng.normal(size=(n, n)), 0.1, steps, 0.02


def _diaphragm(rng, n):
    return np.where(np.arange(n) < n // 2, [[1.0], [0.0], [2.5]], [[0.125], [0.0], [0.25]]), 1 / n, 0.2


def _basin(rng, n, steps):
    bump = np.exp(-(np.linspace(-3, 4, n) ** 2))
    return 0.1 * np.outer(bump, bump), 2.0, np.linspace(0.05, 0.1, n), 0.05, steps


PROGRAMS = [
    define(vorticity_box, _vortices, (9, 3), (48, 40), (360, 100)),
    define(staggered_projection, _at_rest, (6, 2), (40, 10), (280, 25)),
    define(shock_tube, _diaphragm, 16, 300, 4500),
    define(shallow_water, _basin, (8, 4), (60, 55), (400, 100)),
]
