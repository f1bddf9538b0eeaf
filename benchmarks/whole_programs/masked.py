"""Iteration on the elements that a mask selects."""

import numpy as np

from .program import define


def newton_fractal(z, max_steps):
    """How many of Newton's steps take each point to a cube root of 1."""
    steps = np.zeros(z.shape, dtype=np.int64)
    for _ in range(max_steps):
        moving = np.abs(z**3 - 1) > 1e-3
        z[moving] = z[moving] - (z[moving] ** 3 - 1) / (3 * z[moving] ** 2)
        steps[moving] += 1
    return steps


def kepler_equation(M, e, tol):
    E = M + e * np.sin(M)
    todo = np.ones(M.shape, dtype=np.bool_)
    while todo.any():
        step = (E[todo] - e[todo] * np.sin(E[todo]) - M[todo]) / (1 - e[todo] * np.cos(E[todo]))
        E[todo] -= step
        todo = np.abs(E - e * np.sin(E) - M) > tol
    return 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))


def sigma_clip(frames, kappa, rounds):
    background = np.zeros(len(frames))
    noise = np.zeros(len(frames))
    for i, frame in enumerate(frames):
        good = np.isfinite(frame)
        for _ in range(rounds):
            background[i] = frame[good].mean()
            noise[i] = frame[good].std()
            good &= np.abs(frame - background[i]) < kappa * noise[i]
    return background, noise


def julia_escape(xs, ys, c, limit):
    counts = np.zeros((len(ys), len(xs)), dtype=np.int32)
    for row, y in enumerate(ys):
        for col, x in enumerate(xs):
            z = complex(x, y)
            n = 0
            while n < limit and z.real * z.real + z.imag * z.imag <= 4.0:
                z = z * z + c
                n += 1
            counts[row, col] = n
    return counts


def _plane(rng, n, steps):
    axis = np.linspace(-1.5, 1.6, n)
    return axis + 1j * axis[:, None], steps


def _orbits(rng, n):
    return rng.uniform(0.1, 6.1, n), rng.uniform(0, 0.8, n), 1e-5


def _frames(rng, count, pixels):
    sky = rng.uniform(90, 110, (count, pixels))
    return sky + (rng.random(sky.shape) < 0.05) * rng.uniform(200, 900, sky.shape), 3.0, 4


def _window(rng, n, limit):
    return np.linspace(-1.5, 1.5, n + 1), np.linspace(-1, 1, n), -0.123 + 0.745j, limit


PROGRAMS = [
    define(newton_fractal, _plane, (8, 8), (80, 20), (750, 25), outliers=1e-3),
    define(kepler_equation, _orbits, 30, 20_000, 1_000_000, tolerance=1e-8),
    define(sigma_clip, _frames, (3, 60), (15, 5000), (140, 100_000)),
    define(julia_escape, _window, (8, 20), (40, 50), (220, 120), outliers=1e-3),
]
