"""Histograms, and other sums into bins."""

import numpy as np

from .program import define


def cloud_in_cell(x, y, charge, cells):
    grid = np.zeros((cells, cells))
    for p in range(len(x)):
        i, j = int(x[p]), int(y[p])
        fx, fy = x[p] - i, y[p] - j
        right, top = (i + 1) % cells, (j + 1) % cells
        grid[i, j] += charge[p] * (1 - fx) * (1 - fy)
        grid[right, j] += charge[p] * fx * (1 - fy)
        grid[i, top] += charge[p] * (1 - fx) * fy
        grid[right, top] += charge[p] * fx * fy
    return grid


def pair_counts(points, width, nbins):
    counts = np.zeros(nbins, dtype=np.int64)
    for i in range(len(points) - 1):
        r = np.sqrt(np.sum((points[i + 1 :] - points[i]) ** 2, axis=1))
        which = (r / width).astype(np.int64)
        counts += np.bincount(which[which < nbins], minlength=nbins)
    return counts


def light_curve(time, flux, period, nbins):
    """The mean flux at each phase, and its standard error."""
    phase = (time % period) / period
    mean = np.zeros(nbins)
    error = np.zeros(nbins)
    for b in range(nbins):
        inside = (phase >= b / nbins) & (phase < (b + 1) / nbins)
        n = inside.sum()
        if n > 1:
            mean[b] = flux[inside].mean()
            error[b] = flux[inside].std() / np.sqrt(n)
    return mean, error


def grid_observations(lat, lon, value, resolution):
    nlat, nlon = int(180 / resolution), int(360 / resolution)
    i = np.clip(np.floor((lat + 90) / resolution).astype(np.int64), 0, nlat - 1)
    j = np.floor(lon / resolution).astype(np.int64) % nlon
    total = np.zeros((nlat, nlon))
    count = np.zeros((nlat, nlon), dtype=np.int64)
    np.add.at(total, (i, j), value)
    np.add.at(count, (i, j), 1)
    return np.where(count > 0, total / np.maximum(count, 1), np.nan), count


def _lattice(rng, low, high, shape):
    """Odd multiples of 1/128, which are exact in float32 and never on a bin's edge."""
    return (rng.integers(64 * low, 64 * high, shape) + 0.5) / 64


def _charges(rng, n, cells):
    return _lattice(rng, 0, cells, n), _lattice(rng, 0, cells, n), rng.random(n), cells


def _photometry(rng, n, nbins):
    time = _lattice(rng, 0, 400, n)
    return time, np.sin(np.pi / 2 * time) + rng.normal(0, 0.3, n), 4.0, nbins


def _stations(rng, n, resolution):
    return _lattice(rng, -90, 90, n), _lattice(rng, -180, 180, n), rng.normal(15, 8, n), resolution


PROGRAMS = [
    define(cloud_in_cell, _charges, (30, 4), (2500, 32), (150_000, 256)),
    define(pair_counts, lambda rng, n: (_lattice(rng, 0, 8, (n, 3)), 0.2503, 24), 12, 350, 4500),
    define(light_curve, _photometry, (40, 4), (30_000, 32), (1_500_000, 64)),
    define(grid_observations, _stations, (40, 45), (100_000, 4), (4_000_000, 1)),
]
