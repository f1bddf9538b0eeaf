"""The compute-bound kernels in Warp, whose CPU target runs on one core."""

import numpy as np
import warp as wp
from harness import Peer

from .problems import SOFTENING, Problem

wp.config.log_level = wp.LOG_WARNING


@wp.kernel
def wave(x: wp.array(dtype=float), y: wp.array(dtype=float)):
    i = wp.tid()
    y[i] = wp.exp(-x[i] * x[i]) * wp.sin(x[i]) + wp.sqrt(x[i])


@wp.kernel
def all_pairs(positions: wp.array(dtype=wp.vec3), forces: wp.array(dtype=wp.vec3)):
    i = wp.tid()
    mine = positions[i]
    total = wp.vec3()
    for j in range(positions.shape[0]):
        gap = positions[j] - mine
        square = wp.dot(gap, gap) + SOFTENING
        total += gap * (1.0 / (square * wp.sqrt(square)))
    forces[i] = total


@wp.kernel
def mandelbrot(step: float, limit: int, counts: wp.array2d(dtype=int)):
    i, j = wp.tid()
    real = -2.0 + float(j) * step
    imaginary = -1.5 + float(i) * step
    x = wp.float32(0.0)
    y = wp.float32(0.0)
    count = wp.int32(0)
    while count < limit and x * x + y * y <= 4.0:
        following = x * x - y * y + real
        y = 2.0 * x * y + imaginary
        x = following
        count += 1
    counts[i, j] = count


def peer(problem: Problem, fma: bool, fastmath: bool) -> Peer:
    """Without the code for gradients."""
    wp.set_module_options({"enable_backward": False, "fast_math": fastmath, "fuse_fp": fma or fastmath})
    kernel, dtype = (
        globals()[problem.kernel],
        {"wave": float, "all_pairs": wp.vec3, "mandelbrot": int}[problem.kernel],
    )
    arguments = [
        wp.array(value, dtype=dtype, device="cpu") if isinstance(value, np.ndarray) else value
        for value in problem.arguments
    ]
    return Peer(
        lambda: wp.launch(kernel, problem.global_size, arguments, device="cpu"),
        arguments[problem.output].numpy,
    )
