"""Python kernels with bounds checks on, beside unchecked hand-written OpenCL C, Numba, Taichi and Warp.

On a CPU no side contracts to FMA. On a GPU every side does, since Numba-CUDA always does.
"""

from __future__ import annotations

import argparse
import statistics
from collections import defaultdict
from collections.abc import Iterator

from harness import Absent, Case, Figure, Peer, main, optional
from kernel_suite import opencl_c, ours, problems

import cl_core as cl

BY_HAND = "OpenCL C, by hand"
OUR_C = "ours, through OpenCL C"
CPU_RIVALS = {"Numba, parallel": "numba_cpu", "Taichi": "taichi_cpu", "Warp": "warp_cpu"}


def _rivals(on_gpu: bool, compute_bound: bool) -> dict[str, tuple[str, float]]:
    """Each rival's module, and the most that our time may be as a multiple of its time."""
    if on_gpu:
        return {"Numba-CUDA": ("numba_cuda", 1)}
    if compute_bound:
        return {name: (module, 1 / 5) for name, module in CPU_RIVALS.items()}
    return {"Numba, parallel": ("numba_cpu", 1.1)}


def _case(name: str, problem: problems.Problem, compute_bound: bool, fastmath: bool, alone: bool) -> Case:
    device = cl.device()
    fma = on_gpu = device.type == "gpu"
    peers: dict[str, Peer | Absent] = {"ours": ours.peer(problem, fma, fastmath)}
    if "spirv" in device.features:
        peers[OUR_C] = ours.peer(problem, fma, fastmath, "opencl-c")
    peers[BY_HAND] = opencl_c.peer(problem, fma, fastmath)
    targets = {BY_HAND: 1.15}
    for rival, (module_name, target) in ({} if alone else _rivals(on_gpu, compute_bound)).items():
        module = optional(f"kernel_suite.{module_name}")
        peers[rival] = module.peer(problem, fma, fastmath) if module else Absent()
        if not fastmath:
            targets[rival] = target
    return Case(name, peers, problem.is_right, targets=targets)


def cases(options: argparse.Namespace) -> Iterator[Case | Figure]:
    """Every kernel, the compute-bound ones also with fast math, and then the means."""
    ratios = defaultdict(list)
    for stem, compute_bound, make in problems.listed(cl.device().type == "gpu", options.quick):
        for fastmath in (False, True) if compute_bound else (False,):
            name = stem + ", fast math" * fastmath
            if not options.wanted(name):
                continue
            case = _case(name, make(), compute_bound, fastmath, options.no_rivals)
            yield case
            for side in case.timings.keys() & {"ours", OUR_C} if not fastmath else ():
                ratios[side].append(case.timings[side].median / case.timings[BY_HAND].median)
    for side, found in sorted(ratios.items()):
        mean = statistics.geometric_mean(found)
        yield Figure(f"{side} against hand-written, geometric mean of {len(found)}", mean, "x", 1.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-rivals", action="store_true", help="compare with hand-written OpenCL C alone")
    main(cases, parser=parser)
