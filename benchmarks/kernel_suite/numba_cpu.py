"""The kernels as Numba's parallel loops, kept in float32."""

import math

import numba
import numpy as np
from harness import Peer
from numba import prange

from .problems import BINS, SOFTENING, TILE, Problem, f32


def saxpy(a, x, y):
    for i in prange(len(x)):
        y[i] = a * x[i] + y[i]


saxpy_masked = saxpy


def wave(x, y):
    for i in prange(len(x)):
        y[i] = math.exp(-x[i] * x[i]) * math.sin(x[i]) + math.sqrt(x[i])


def all_pairs(positions, forces):
    for i in prange(len(positions)):
        x, y, z = positions[i, 0], positions[i, 1], positions[i, 2]
        fx, fy, fz = f32(0), f32(0), f32(0)
        for j in range(len(positions)):
            dx, dy, dz = positions[j, 0] - x, positions[j, 1] - y, positions[j, 2] - z
            square = dx * dx + dy * dy + dz * dz + f32(SOFTENING)
            weight = f32(1) / (square * math.sqrt(square))
            fx += dx * weight
            fy += dy * weight
            fz += dz * weight
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz


def mandelbrot(step, limit, counts):
    for i in prange(counts.shape[0]):
        for j in range(counts.shape[1]):
            real, imaginary = f32(-2) + f32(j) * step, f32(-1.5) + f32(i) * step
            x, y, count = f32(0), f32(0), 0
            while count < limit and x * x + y * y <= f32(4):
                x, y = x * x - y * y + real, f32(2) * x * y + imaginary
                count += 1
            counts[i, j] = count


def stencil(u, out):
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - f32(4) * u[i, j]


def transpose(a, out):
    for block in prange(len(a) // TILE):
        for left in range(0, len(a), TILE):
            for j in range(left, left + TILE):
                for i in range(block * TILE, (block + 1) * TILE):
                    out[j, i] = a[i, j]


def histogram(x, counts):
    parts = np.zeros((64, BINS), np.int32)
    chunk = len(x) // len(parts)
    for i in prange(len(parts)):
        for k in range(i * chunk, (i + 1) * chunk):
            parts[i, int(x[k] * f32(BINS))] += 1
    for i in range(len(parts)):
        for place in range(BINS):
            counts[place] += parts[i, place]


histogram_shared = histogram


def sparse(starts, columns, values, x, y):
    for i in prange(len(y)):
        total = f32(0)
        for k in range(starts[i], starts[i + 1]):
            total += values[k] * x[columns[k]]
        y[i] = total


def cell_lists(positions, starts, side, forces):
    for i in prange(len(positions)):
        px, py, pz = positions[i, 0], positions[i, 1], positions[i, 2]
        x, y, z = int(px), int(py), int(pz)
        fx, fy, fz = f32(0), f32(0), f32(0)
        for a in range(max(x - 1, 0), min(x + 2, side)):
            for b in range(max(y - 1, 0), min(y + 2, side)):
                row = (a * side + b) * side
                for j in range(starts[row + max(z - 1, 0)], starts[row + min(z + 2, side)]):
                    dx, dy, dz = px - positions[j, 0], py - positions[j, 1], pz - positions[j, 2]
                    square = dx * dx + dy * dy + dz * dz
                    if f32(0) < square < f32(1):
                        weight = f32(1) / math.sqrt(square) - f32(1)
                        fx += dx * weight
                        fy += dy * weight
                        fz += dz * weight
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz


def peer(problem: Problem, fma: bool, fastmath: bool) -> Peer:
    """With NumPy's error model, since a test for division by zero would stop vectorisation."""
    flags = fastmath or (fma and {"contract"})
    function = numba.njit(globals()[problem.kernel], parallel=True, fastmath=flags, error_model="numpy")
    arguments = [value.copy() if isinstance(value, np.ndarray) else value for value in problem.arguments]
    return Peer(lambda: function(*arguments), lambda: arguments[problem.output])
