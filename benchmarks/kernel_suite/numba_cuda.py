"""The kernels for Numba's CUDA target, kept in float32. It always contracts to FMA."""

import math

import numpy as np

if not hasattr(np, "row_stack"):  # numba-cuda imports it, and NumPy has removed it.
    np.row_stack = np.vstack

from harness import Peer
from numba import cuda, float32, int32

from .problems import BINS, SOFTENING, TILE, TILE_ROWS, Problem

if not cuda.is_available():
    raise ImportError("Numba finds no CUDA device")

PADDED_TILE = TILE + 1


def saxpy(a, x, y):
    i = cuda.grid(1)
    if i < len(x):
        y[i] = a * x[i] + y[i]


saxpy_masked = saxpy


def wave(x, y):
    i = cuda.grid(1)
    if i < len(x):
        y[i] = math.exp(-x[i] * x[i]) * math.sin(x[i]) + math.sqrt(x[i])


def all_pairs(positions, forces):
    i = cuda.grid(1)
    if i < len(positions):
        x, y, z = positions[i, 0], positions[i, 1], positions[i, 2]
        fx, fy, fz = float32(0), float32(0), float32(0)
        for j in range(len(positions)):
            dx, dy, dz = positions[j, 0] - x, positions[j, 1] - y, positions[j, 2] - z
            square = dx * dx + dy * dy + dz * dz + float32(SOFTENING)
            weight = float32(1) / (square * math.sqrt(square))
            fx += dx * weight
            fy += dy * weight
            fz += dz * weight
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz


def mandelbrot(step, limit, counts):
    j, i = cuda.grid(2)
    if i < counts.shape[0] and j < counts.shape[1]:
        real, imaginary = float32(-2) + float32(j) * step, float32(-1.5) + float32(i) * step
        x, y, count = float32(0), float32(0), 0
        while count < limit and x * x + y * y <= float32(4):
            x, y = x * x - y * y + real, float32(2) * x * y + imaginary
            count += 1
        counts[i, j] = count


def stencil(u, out):
    j, i = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - float32(4) * u[i, j]


def transpose(a, out):
    tile = cuda.shared.array((TILE, PADDED_TILE), float32)
    top, left = cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
    row, column = cuda.threadIdx.y, cuda.threadIdx.x
    for k in range(0, TILE, TILE_ROWS):
        tile[row + k, column] = a[top + row + k, left + column]
    cuda.syncthreads()
    for k in range(0, TILE, TILE_ROWS):
        out[left + row + k, top + column] = tile[column, row + k]


def histogram_shared(x, counts):
    shared, place = cuda.shared.array(BINS, int32), cuda.threadIdx.x
    shared[place] = 0
    cuda.syncthreads()
    for k in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        cuda.atomic.add(shared, int(x[k] * float32(BINS)), 1)
    cuda.syncthreads()
    cuda.atomic.add(counts, place, shared[place])


def sparse(starts, columns, values, x, y):
    i = cuda.grid(1)
    if i < len(y):
        total = float32(0)
        for k in range(starts[i], starts[i + 1]):
            total += values[k] * x[columns[k]]
        y[i] = total


def cell_lists(positions, starts, side, forces):
    i = cuda.grid(1)
    if i < len(positions):
        px, py, pz = positions[i, 0], positions[i, 1], positions[i, 2]
        x, y, z = int(px), int(py), int(pz)
        fx, fy, fz = float32(0), float32(0), float32(0)
        for a in range(max(x - 1, 0), min(x + 2, side)):
            for b in range(max(y - 1, 0), min(y + 2, side)):
                row = (a * side + b) * side
                for j in range(starts[row + max(z - 1, 0)], starts[row + min(z + 2, side)]):
                    dx, dy, dz = px - positions[j, 0], py - positions[j, 1], pz - positions[j, 2]
                    square = dx * dx + dy * dy + dz * dz
                    if float32(0) < square < float32(1):
                        weight = float32(1) / math.sqrt(square) - float32(1)
                        fx += dx * weight
                        fy += dy * weight
                        fz += dz * weight
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz


def peer(problem: Problem, fma: bool, fastmath: bool) -> Peer:
    """Blocks of 256 threads, on arrays that stay on the device."""
    items = problem.global_size[::-1]
    block = problem.local_size[::-1] if problem.local_size else (256,) if len(items) == 1 else (32, 8)
    grid = tuple(-(-n // size) for n, size in zip(items, block, strict=True))
    launch = cuda.jit(globals()[problem.kernel], fastmath=fastmath)[grid, block]
    arguments = [
        cuda.to_device(value) if isinstance(value, np.ndarray) else value for value in problem.arguments
    ]
    return Peer(lambda: launch(*arguments), arguments[problem.output].copy_to_host, finish=cuda.synchronize)
