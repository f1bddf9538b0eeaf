"""Run kernels.cl, each kernel at the best of several group sizes."""

import functools
import math
import time
from pathlib import Path

import numpy as np

import cl_core as cl

from ..harness import Peer
from .ours import upload
from .problems import BINS, SOFTENING, TILE, TILE_ROWS, Problem

_GROUPS = {1: [(64,), (256,), (1024,), (4096,)], 2: [(32, 8), (64, 4), (256, 1), (1024, 1), (1024, 4)]}


@functools.cache
def _program(fma: bool, fastmath: bool) -> cl.Program:
    options = [
        f"-DBINS={BINS}",
        f"-DSOFTENING={SOFTENING}f",
        f"-DTILE={TILE}",
        f"-DTILE_ROWS={TILE_ROWS}",
        "-w",
    ]
    if fastmath:
        options.append("-cl-fast-relaxed-math")
    elif "correctly_rounded_divide_sqrt" in cl.device().features:  # As the Python kernels ask, too.
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    contraction = f"#pragma OPENCL FP_CONTRACT {'ON' if fma or fastmath else 'OFF'}\n"
    return cl.Program(
        contraction + Path(__file__).with_name("kernels.cl").read_text("utf-8"), options=options
    )


def peer(problem: Problem, fma: bool, fastmath: bool) -> Peer:
    """The fastest launch."""
    kernel, items = _program(fma, fastmath).kernel(problem.kernel), problem.global_size[::-1]
    length = next(len(value) for value in problem.arguments if isinstance(value, np.ndarray))
    arguments = [np.int32(value) if type(value) is int else value for value in (*upload(problem), length)]

    def launch(group: tuple[int, ...] | None) -> functools.partial:
        padded = (
            items
            if group is None
            else tuple(-(-n // size) * size for n, size in zip(items, group, strict=True))
        )
        return functools.partial(kernel, *arguments, global_size=padded, local_size=group)

    def seconds(run: functools.partial) -> float:
        start = time.perf_counter()
        run().wait()
        return time.perf_counter() - start

    if problem.local_size:
        launches = [launch(problem.local_size[::-1])]
    else:
        fitting = [group for group in _GROUPS[len(items)] if math.prod(group) <= kernel.max_work_group_size]
        launches = [launch(group) for group in (None, *fitting)]
        if not problem.kernel.endswith("masked"):
            launches = [run for run in launches if run.keywords["global_size"] == items]
    times = np.array([[seconds(run) for run in launches] for _ in range(6)])
    output = arguments[problem.output]
    output.copy_from(problem.arguments[problem.output])
    return Peer(launches[times[1:].min(axis=0).argmin()], output.to_host, finish=cl.synchronize)
