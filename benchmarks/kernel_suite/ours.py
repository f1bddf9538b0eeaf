"""The kernels in Python, with bounds checks on."""

import math

import numpy as np
from harness import Peer

import cl_compiler as clc
import cl_core as cl

from .problems import BINS, SOFTENING, TILE, TILE_ROWS, Problem


def saxpy(a, x, y):
    i = clc.global_id(0)
    y[i] = a * x[i] + y[i]


saxpy_masked = saxpy


def wave(x, y):
    i = clc.global_id(0)
    y[i] = math.exp(-x[i] * x[i]) * math.sin(x[i]) + math.sqrt(x[i])


def all_pairs(positions, forces):
    i = clc.global_id(0)
    total = np.zeros(3, np.float32)
    for j in range(len(positions)):
        gap = positions[j] - positions[i]
        square = gap @ gap + SOFTENING
        total += gap * (1 / (square * math.sqrt(square)))
    forces[i] = total


def mandelbrot(step, limit, counts):
    i, j = clc.global_id(0), clc.global_id(1)
    real, imaginary = -2 + j * step, -1.5 + i * step
    x = y = np.float32(0)
    count = 0
    while count < limit and x * x + y * y <= 4:
        x, y = x * x - y * y + real, 2 * x * y + imaginary
        count += 1
    counts[i, j] = count


def stencil(u, out):
    i, j = clc.global_id(0), clc.global_id(1)
    n, m = u.shape
    if 0 < i < n - 1 and 0 < j < m - 1:
        out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]


def transpose(a, out):
    tile = clc.local_array((TILE, TILE + 1), np.float32)
    top, left = clc.group_id(0) * TILE, clc.group_id(1) * TILE
    row, column = clc.local_id(0), clc.local_id(1)
    for k in range(0, TILE, TILE_ROWS):
        tile[row + k, column] = a[top + row + k, left + column]
    clc.barrier()
    for k in range(0, TILE, TILE_ROWS):
        out[left + row + k, top + column] = tile[column, row + k]


def histogram(x, counts):
    mine = np.zeros(BINS, np.int32)
    i, chunk = clc.global_id(0), len(x) // clc.global_size(0)
    for k in range(i * chunk, (i + 1) * chunk):
        mine[int(x[k] * BINS)] += 1
    for place in range(BINS):
        clc.atomic_add(counts, place, mine[place])


def histogram_shared(x, counts):
    shared, place = clc.local_array(BINS, np.int32), clc.local_id(0)
    shared[place] = 0
    clc.barrier()
    for k in range(clc.global_id(0), len(x), clc.global_size(0)):
        clc.atomic_add(shared, int(x[k] * BINS), 1)
    clc.barrier()
    clc.atomic_add(counts, place, shared[place])


def sparse(starts, columns, values, x, y):
    i = clc.global_id(0)
    total = 0
    for k in range(starts[i], starts[i + 1]):
        total += values[k] * x[columns[k]]
    y[i] = total


def cell_lists(positions, starts, side, forces):
    i = clc.global_id(0)
    x, y, z = int(positions[i, 0]), int(positions[i, 1]), int(positions[i, 2])
    total = np.zeros(3, np.float32)
    for a in range(max(x - 1, 0), min(x + 2, side)):
        for b in range(max(y - 1, 0), min(y + 2, side)):
            row = (a * side + b) * side
            for j in range(starts[row + max(z - 1, 0)], starts[row + min(z + 2, side)]):
                gap = positions[i] - positions[j]
                square = gap @ gap
                if 0 < square < 1:
                    total += gap * (1 / math.sqrt(square) - 1)
    forces[i] = total


def upload(problem: Problem) -> list:
    """A problem's arguments, with its arrays on the current device."""
    return [
        cl.Buffer.from_host(value) if isinstance(value, np.ndarray) else value for value in problem.arguments
    ]


def peer(problem: Problem, fma: bool, fastmath: bool, target: str | None = None) -> Peer:
    """The launch with the automatic group size, unless the algorithm fixes one."""
    kernel = clc.kernel(globals()[problem.kernel], fma=fma, fastmath=fastmath, target=target)
    arguments, items, group = upload(problem), problem.global_size, problem.local_size
    return Peer(
        lambda: kernel(*arguments, global_size=items, local_size=group),
        arguments[problem.output].to_host,
        finish=cl.synchronize,
    )
