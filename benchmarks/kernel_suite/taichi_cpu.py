"""The compute-bound kernels in Taichi, on the CPU."""

import numpy as np
import taichi as ti
from harness import Peer

from .problems import SOFTENING, Problem

Array = ti.types.ndarray()


def wave(x: Array, y: Array):
    for i in x:
        y[i] = ti.exp(-x[i] * x[i]) * ti.sin(x[i]) + ti.sqrt(x[i])


def all_pairs(positions: Array, forces: Array):
    for i in range(positions.shape[0]):
        mine = ti.Vector([positions[i, 0], positions[i, 1], positions[i, 2]])
        total = ti.Vector([0.0, 0.0, 0.0])
        for j in range(positions.shape[0]):
            gap = ti.Vector([positions[j, 0], positions[j, 1], positions[j, 2]]) - mine
            square = gap.dot(gap) + SOFTENING
            total += gap * (1 / (square * ti.sqrt(square)))
        for axis in ti.static(range(3)):
            forces[i, axis] = total[axis]


def mandelbrot(step: ti.f32, limit: ti.i32, counts: Array):
    for i, j in counts:
        real, imaginary = -2 + j * step, -1.5 + i * step
        x, y, count = 0.0, 0.0, 0
        while count < limit and x * x + y * y <= 4:
            x, y = x * x - y * y + real, 2 * x * y + imaginary
            count += 1
        counts[i, j] = count


def _upload(value):
    if not isinstance(value, np.ndarray):
        return value
    array = ti.ndarray(ti.f32 if value.dtype == np.float32 else ti.i32, value.shape)
    array.from_numpy(value)
    return array


def peer(problem: Problem, fma: bool, fastmath: bool) -> Peer:
    """A fresh runtime, since `fast_math` is a setting of the whole runtime."""
    ti.init(ti.cpu, fast_math=fastmath, offline_cache=False, log_level=ti.WARN)
    kernel, arguments = ti.kernel(globals()[problem.kernel]), [*map(_upload, problem.arguments)]
    return Peer(lambda: kernel(*arguments), arguments[problem.output].to_numpy, finish=ti.sync)
