"""Run kernels.cl, each kernel at its best index type, vector width and group size."""

import functools
import math
import time
from pathlib import Path

import numpy as np
from harness import Peer

import cl_core as cl

from .ours import upload
from .problems import BINS, SOFTENING, TILE, TILE_ROWS, Problem

_GROUPS = {1: [(256,), (64,), (1024,), (4096,)], 2: [(256, 1), (32, 8), (64, 4), (1024, 1), (1024, 4)]}


@functools.cache
def _program(index: str, lanes: int, fma: bool, fastmath: bool) -> cl.Program:
    options = [
        f"-DBINS={BINS}",
        f"-DSOFTENING={SOFTENING}f",
        f"-DTILE={TILE}",
        f"-DTILE_ROWS={TILE_ROWS}",
        "-w",
    ]
    options.append(f"-DINDEX={index}")
    if fastmath:
        options.append("-cl-fast-relaxed-math")
    elif "correctly_rounded_divide_sqrt" in cl.device().features:  # As the Python kernels ask, too.
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    hint = f"#define HINT {f'__attribute__((intel_vec_len_hint({lanes})))' if lanes else ''}\n"
    contraction = f"#pragma OPENCL FP_CONTRACT {'ON' if fma or fastmath else 'OFF'}\n"
    return cl.Program(
        hint + contraction + Path(__file__).with_name("kernels.cl").read_text("utf-8"), options=options
    )


def _fastest(launches: list[functools.partial]) -> functools.partial:
    def seconds(run: functools.partial) -> float:
        start = time.perf_counter()
        run().wait()
        return time.perf_counter() - start

    times = np.array([[seconds(run) for run in launches] for _ in range(4)])
    return launches[times[1:].min(axis=0).argmin()]


def peer(problem: Problem, fma: bool, fastmath: bool) -> Peer:
    """The fastest build at a middling group size, and then its fastest group size."""
    items = problem.global_size[::-1]
    length = next(len(value) for value in problem.arguments if isinstance(value, np.ndarray))
    arguments = [np.int32(value) if type(value) is int else value for value in (*upload(problem), length)]

    def launch(kernel: cl.Kernel, group: tuple[int, ...] | None) -> functools.partial:
        padded = group and tuple(-(-n // size) * size for n, size in zip(items, group, strict=True))
        return functools.partial(kernel, *arguments, global_size=padded or items, local_size=group)

    groups: list = [problem.local_size[::-1]] if problem.local_size else _GROUPS[len(items)]
    if not problem.local_size and not problem.kernel.endswith("masked"):
        groups = [group for group in groups if not any(np.remainder(items, group))] + [None]
    widths = (0, 1, 16) if "cl_intel_vec_len_hint" in cl.device().extensions else (0,)
    programs = [_program(index, lanes, fma, fastmath) for index in ("int", "long") for lanes in widths]
    kernel = _fastest([launch(program.kernel(problem.kernel), groups[0]) for program in programs]).func
    fitting = [group for group in groups if math.prod(group or ()) <= kernel.max_work_group_size]
    best = _fastest([launch(kernel, group) for group in fitting])
    output = arguments[problem.output]
    output.copy_from(problem.arguments[problem.output])
    return Peer(best, output.to_host, finish=cl.synchronize)
