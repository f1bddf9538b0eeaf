"""What ka and ki add to a direct cl_compiler launch of saxpy, and the time to import them.

Without --device it runs on the default device and on every CPU driver. In the tables, "ours" is the direct
launch, so a ratio of 1 means that an interface adds nothing.
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from harness import Case, Figure, Peer, main, measure

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from cl_ka_ext import ka, ki

STATIC = 1024
LENGTHS = (64, 256, 1024, 4096, 2**14, 2**16, 2**18, 2**20)
MOST_ADDED_MICROSECONDS = 3


@clc.kernel
def saxpy(z: Any, a: Any, x: Any, y: Any) -> None:
    i = clc.global_id(0)
    z[i] = a * x[i] + y[i]


@ka.kernel
def saxpy_ka(z: Any, a: Any, x: ka.ReadOnly[Any], y: ka.ReadOnly[Any]) -> None:
    i = ka.global_index()
    z[i] = a * x[i] + y[i]


def saxpy_ki(z: Any, a: Any, x: Any, y: Any) -> None:
    i = ki.global_id(0)
    if i < len(z):
        z[i] = a * x[i] + y[i]


def launches(name: str, dtype: type, n: int, group: int | None, wait: bool) -> Case:
    """Each way to launch saxpy, as its guide writes it. The direct launch comes first."""
    values = np.random.default_rng(0).random((2, n)).astype(dtype)
    x, y, z = xp.asarray(values[0]), xp.asarray(values[1]), xp.empty(n, dtype)
    old, new, queue = ka.backend("opencl"), ki.backend("opencl"), cl.queue()
    compiled = new.compile(saxpy_ki, z, 2.0, x, y)
    ways = {
        "cl_compiler": (lambda: saxpy(z, 2.0, x, y, global_size=len(z), local_size=group), queue.synchronize),
        "ka": (lambda: saxpy_ka(old, workgroup_size=group)(z, 2.0, x, y, ndrange=len(z)), old.synchronize),
        "ki launch": (
            lambda: new.launch(saxpy_ki, z, 2.0, x, y, ndrange=len(z), workgroup_size=group),
            new.synchronize,
        ),
        "ki compiled": (
            lambda: compiled(z, 2.0, x, y, ndrange=len(z), workgroup_size=group),
            new.synchronize,
        ),
    }

    def clear() -> None:
        z.fill(0)
        queue.synchronize()

    gates: list[cl.UserEvent] = []

    def hold() -> None:
        """Keep the queue from running, so that the driver's threads do not disturb the host's time."""
        clear()
        gates.append(cl.UserEvent())
        queue.marker(gates[0])

    def release() -> None:
        gates.pop().complete()
        queue.synchronize()

    def peer(launch: Any, synchronize: Any) -> Peer:
        if wait:
            return Peer(lambda: (launch(), synchronize()), z.get, clear)
        return Peer(launch, z.get, hold, release, time_finish=False)

    peers = {way: peer(*functions) for way, functions in ways.items()}
    return Case(name, peers, 2.0 * values[0] + values[1], rtol=0, calls=None if wait else 200)


def added(case: Case, rounds: int) -> Iterator[Figure]:
    """The median, over rounds, of each interface's time less that of the direct launch."""
    direct, *others = measure(case, rounds).items()
    yield Figure(f"{case.name}, {direct[0]}", 1e6 * direct[1].median, "us")
    for way, timing in others:
        difference = statistics.median(np.subtract(timing.seconds, direct[1].seconds))
        yield Figure(f"{case.name}, added by {way}", 1e6 * difference, "us", MOST_ADDED_MICROSECONDS)


def import_seconds(statement: str, rounds: int) -> float:
    """The time that a statement takes in a new process that has NumPy loaded."""
    script = (
        f"import numpy, time; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    )
    runs = (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True) for _ in range(rounds)
    )
    return statistics.median(float(run.stdout) for run in runs)


def on_device(device: cl.Device, options: argparse.Namespace) -> Iterator[Case | Figure]:
    sample = xp.empty(1, np.float32)
    static = min(STATIC, saxpy.compile(sample, 2.0, sample, sample).max_work_group_size)
    groups = {"default groups": None, f"groups of {static}": static}
    for n, (label, group) in itertools.product((64, 1000), groups.items()):
        if options.wanted(name := f"{device.platform.name}: enqueue {n} float32, {label}"):
            yield from added(
                launches(name, np.float32, n, group, wait=False), 1 if options.quick else 5 * options.rounds
            )
    dtypes = [np.float16, np.float32, *[np.float64] * ("fp64" in device.features)]
    for dtype, n, label in itertools.product(dtypes, LENGTHS[:1] if options.quick else LENGTHS, groups):
        if options.wanted(name := f"{device.platform.name}: saxpy and wait, {n} {dtype.__name__}, {label}"):
            yield launches(name, dtype, n, groups[label], wait=True)


def cases(options: argparse.Namespace) -> Iterator[Case | Figure]:
    others = [] if options.device else [each for each in cl.devices() if each.type == "cpu"]
    for device in dict.fromkeys([cl.device(), *others]):
        with cl.use_device(device):
            yield from on_device(device, options)
    for statement in (
        "from cl_ka_ext import ka",
        "from cl_ka_ext import ki",
        "from cl_ka_ext import ki; ki.backends()",
        "import cl_array, cl_compiler",
    ):
        if options.wanted(name := f"import time: {statement}"):
            yield Figure(name, 1e3 * import_seconds(statement, 1 if options.quick else 5), "ms")


if __name__ == "__main__":
    main(cases, __doc__)
