"""What cl-core adds to pyopencl: launches, waits, transfers, import time and memory growth."""

from __future__ import annotations

import argparse
import gc
import mmap
import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyopencl
from harness import Case, Figure, Peer, main

import cl_core as cl

SOURCE = """
kernel void scaled_sum(global const float *a, global const float *b, global float *c, float scale, int shift)
{
    size_t i = get_global_id(0);
    c[i] = scale * a[i] + b[i] + shift;
}
"""


class Bare:
    """The same job in pyopencl alone, with its own context, an untimed queue and a typed kernel."""

    def __init__(self, values: np.ndarray) -> None:
        self.context = pyopencl.Context([cl.device().raw])
        self.queue = pyopencl.CommandQueue(self.context)
        with warnings.catch_warnings(action="ignore", category=pyopencl.CompilerWarning):
            self.kernel = pyopencl.Program(self.context, SOURCE).build().scaled_sum
        self.kernel.set_scalar_arg_dtypes([None, None, None, np.float32, np.int32])
        flags = pyopencl.mem_flags.READ_WRITE | pyopencl.mem_flags.COPY_HOST_PTR
        self.buffers = [pyopencl.Buffer(self.context, flags, hostbuf=values) for _ in range(4)]
        self.size = values.size

    def download(self, buffer: pyopencl.Buffer) -> np.ndarray:
        """A buffer's contents."""
        result = np.empty(self.size, np.float32)
        pyopencl.enqueue_copy(self.queue, result, buffer)
        return result


def launches(n: int, label: str, *, enqueue: bool) -> Iterator[Case]:
    """One kernel on `n` elements."""
    values = np.arange(n, dtype=np.float32)
    kernel = cl.Program(SOURCE).kernel("scaled_sum")
    a, b, c, d = (cl.Buffer.from_host(values) for _ in range(4))
    bare = Bare(values)
    call, queue, (x, y, z, w), size = bare.kernel, bare.queue, bare.buffers, (n,)

    def case(name: str, ours, theirs, launches: int = 1, wait: bool = False) -> Case:
        peers = {
            "cl_core": Peer(ours, c.to_host, lambda: c.fill(0).wait(), cl.synchronize, time_finish=wait),
            "pyopencl": Peer(theirs, lambda: bare.download(z), finish=queue.finish, time_finish=wait),
        }
        calls = 1000 // launches if enqueue else None
        return Case(name, peers, 3 * values + n, calls=calls, targets={"pyopencl": 1.3})

    def ours_changing() -> None:
        kernel(b, c, d, 0.0, 0, global_size=n)
        kernel(a, b, c, 2.0, n, global_size=n)

    def theirs_changing() -> None:
        call(queue, size, None, y, z, w, 0.0, 0)
        call(queue, size, None, x, y, z, 2.0, n)

    if enqueue:
        yield case(
            "launch",
            lambda: kernel(a, b, c, 2.0, n, global_size=n),
            lambda: call(queue, size, None, x, y, z, 2.0, n),
        )
        yield case("two launches, every argument changed", ours_changing, theirs_changing, launches=2)
    yield case(
        f"launch and wait, {label} items",
        lambda: kernel(a, b, c, 2.0, n, global_size=n).wait(),
        lambda: call(queue, size, None, x, y, z, 2.0, n).wait(),
        wait=True,
    )


def round_trip(n: int, label: str) -> Case:
    """Allocate, upload and download."""
    values = np.arange(n, dtype=np.float32)
    bare = Bare(values)
    flags = pyopencl.mem_flags.READ_WRITE | pyopencl.mem_flags.COPY_HOST_PTR
    peers = {
        "cl_core": lambda: cl.Buffer.from_host(values).to_host(),
        "pyopencl": lambda: bare.download(pyopencl.Buffer(bare.context, flags, hostbuf=values)),
    }
    return Case(f"allocate, upload and download {label} float32", peers, values)


def import_time(rounds: int) -> Figure:
    """What importing cl_core takes once pyopencl is imported, in fresh processes."""
    code = "import pyopencl, time; t = time.perf_counter(); import cl_core; print(time.perf_counter() - t)"
    with tempfile.TemporaryDirectory() as bytecode:
        # The first run compiles the modules to bytecode, as installing them does.
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", code]
        seconds = [float(subprocess.check_output(command, env=environment)) for _ in range(1 + rounds)][1:]
    return Figure("import, beyond pyopencl's", 1e3 * statistics.median(seconds), "ms", 50)


def memory_growth(count: int) -> Figure:
    """The growth of resident memory over many launches, each into a new buffer."""
    kernel = cl.Program(SOURCE).kernel("scaled_sum")
    a = cl.Buffer.from_host(np.ones(64, np.float32))

    def resident_after(launches: int) -> float:
        for step in range(launches):
            c = cl.Buffer(64 + step % 1000, np.float32)
            kernel(a, a, c, 2.0, 64, global_size=64)
            if step % 1000 == 999:
                np.testing.assert_array_equal(c.to_host()[:64], 67)
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20

    before = resident_after(count // 20)
    growth = resident_after(count) - before
    return Figure(f"resident memory growth over {count:,} launches and allocations", growth, "MiB", 2)


def cases(options: argparse.Namespace) -> Iterator[Case | Figure]:
    """Every case, in order."""
    yield from launches(1024, "1024", enqueue=True)
    for power in () if options.quick else (16, 20, 24):
        yield from launches(2**power, f"2^{power}", enqueue=False)
    yield round_trip(1024, "1024")
    if not options.quick:
        yield round_trip(2**24, "2^24")
    if options.wanted("import, beyond pyopencl's"):
        yield import_time(1 if options.quick else 9)
    if sys.platform == "linux" and options.wanted("resident memory growth"):
        yield memory_growth(2000 if options.quick else 1_000_000)


if __name__ == "__main__":
    main(cases, __doc__)
