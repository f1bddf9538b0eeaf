"""Sweeps along one axis of an array, with the other axes independent."""

import numpy as np

from .program import define


def thomas_columns(lower, diagonal, upper, rhs):
    """One tridiagonal system for each column."""
    n = rhs.shape[0]
    c = np.empty_like(rhs)
    x = np.empty_like(rhs)
    c[0] = upper[0] / diagonal[0]
    x[0] = rhs[0] / diagonal[0]
    for k in range(1, n):
        pivot = diagonal[k] - lower[k] * c[k - 1]
        c[k] = upper[k] / pivot
        x[k] = (rhs[k] - lower[k] * x[k - 1]) / pivot
    for k in reversed(range(n - 1)):
        x[k] -= c[k] * x[k + 1]
    return x


STEFAN_BOLTZMANN = 5.670374e-8


def longwave_heating(temperature, depth, surface):
    """Grey two-stream radiation on (latitude, longitude, level), with the top level first."""
    nlat, nlon, nlev = temperature.shape
    emission = STEFAN_BOLTZMANN * temperature**4
    passed = np.exp(-depth)
    down = np.zeros((nlat, nlon, nlev + 1))
    up = np.zeros((nlat, nlon, nlev + 1))
    for k in range(nlev):
        down[:, :, k + 1] = down[:, :, k] * passed[:, :, k] + emission[:, :, k] * (1 - passed[:, :, k])
    up[:, :, -1] = STEFAN_BOLTZMANN * surface**4
    for k in range(nlev - 1, -1, -1):
        up[:, :, k] = up[:, :, k + 1] * passed[:, :, k] + emission[:, :, k] * (1 - passed[:, :, k])
    net = up - down
    return net[:, :, 1:] - net[:, :, :-1], up[:, :, 0].mean()


def soil_buckets(rain, demand, capacity):
    sites, days = rain.shape
    runoff = np.zeros((sites, days))
    for s in range(sites):
        water = 0.5 * capacity[s]
        for d in range(days):
            water += rain[s, d]
            water -= demand[d] * water / capacity[s]
            if water > capacity[s]:
                runoff[s, d] = water - capacity[s]
                water = capacity[s]
    return runoff


def seam_costs(energy):
    total = energy.copy()
    for row in range(1, total.shape[0]):
        above = total[row - 1]
        cheapest = above.copy()
        cheapest[1:] = np.minimum(cheapest[1:], above[:-1])
        cheapest[:-1] = np.minimum(cheapest[:-1], above[1:])
        total[row] += cheapest
    return total


def _systems(rng, n, m):
    return -rng.random((n, m)), 3 + rng.random((n, m)), -rng.random((n, m)), rng.random((n, m))


def _atmosphere(rng, n, levels):
    shape = n, 2 * n, levels
    return rng.uniform(210, 290, shape), rng.uniform(0.01, 0.2, shape), rng.uniform(270, 300, shape[:2])


def _weather(rng, sites, days):
    return rng.exponential(4, (sites, days)), rng.uniform(1, 4, days), rng.uniform(20, 60, sites)


PROGRAMS = [
    define(thomas_columns, _systems, (7, 5), (400, 400), (30_000, 250)),
    define(longwave_heating, _atmosphere, (3, 6), (36, 40), (200, 64)),
    define(soil_buckets, _weather, (5, 30), (24, 365), (400, 1200)),
    define(seam_costs, lambda rng, n, m: (rng.random((n, m)),), (7, 9), (800, 600), (50_000, 300)),
]
