"""What cl-compiler costs on the host: compiling, a warm launch, and starting a process."""

from __future__ import annotations

import importlib.util
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyopencl
from harness import Absent, Case, Figure, Peer, main, optional

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from cl_compiler import _pipeline

# Ten lines with the usual mix: loads, arithmetic, a branch, a loop, a call and a store.
STANZA = """\
    x = a[i] * {scale} + total
    y = b[i] - x * x
    if y > x:
        total += math.sqrt(abs(y))
    else:
        total -= min(x, 2.0) * 0.5
    for k in range(count):
        total = total * 0.5 + b[k]
    total = total / (1 + abs(total))
    out[i] = total
"""
VADD = "def vadd(a, b, c):\n    i = clc.global_id(0)\n    c[i] = a[i] + b[i]\n"
VADD_C = """kernel void vadd(global const float *a, global const float *b, global float *c)
{ size_t i = get_global_id(0); c[i] = a[i] + b[i]; }"""
STARTS = {
    "ours": f"import cl_compiler as clc\n@clc.kernel\n{VADD}vadd(a, a, c, global_size=len(a))\n",
    "Numba": "import numba\n@numba.njit(parallel=True, cache=True)\ndef vadd(a, b, c):\n"
    "    for i in numba.prange(len(a)):\n        c[i] = a[i] + b[i]\nvadd(a, a, c)\n",
}
_serials = itertools.count(time.time_ns() % 10**6)


def load(folder: Path, source: str):
    """Import some source as a new module."""
    path = folder / f"sample{next(_serials)}.py"
    path.write_text("import math\nimport cl_compiler as clc\n" + source, "utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def long_function(folder: Path, lines: int):
    """A kernel's function that no cache has seen."""
    body = "".join(STANZA.format(scale=1 + next(_serials) / 2**20) for _ in range(lines // 10))
    return load(folder, f"def f(a, b, out, count):\n    i = clc.global_id(0)\n    total = 0\n{body}").f


class _NoBuild(Exception):
    pass


def compile_times(function, build: bool) -> tuple[float, float]:
    """The seconds of a first launch up to its enqueueing that are ours, and those that are the driver's."""
    a, b, out = (xp.ones(1024, dtype=np.float32) for _ in range(3))
    cl.synchronize()
    real, driver = _pipeline.build, 0.0

    def timed(*arguments):
        nonlocal driver
        if not build:
            raise _NoBuild
        start = time.perf_counter()
        result = real(*arguments)
        driver += time.perf_counter() - start
        return result

    _pipeline.build, start = timed, time.perf_counter()
    try:
        clc.kernel(function)(a, b, out, 4, global_size=1024)
    except _NoBuild:
        pass
    finally:
        _pipeline.build = real
    return time.perf_counter() - start - driver, driver


def compiling(folder: Path, options):
    compile_times(long_function(folder, 10), True)
    pairs = [compile_times(long_function(folder, 50), True) for _ in range(1 if options.quick else 9)]
    ours, driver = map(statistics.median, zip(*pairs, strict=True))
    yield Figure("compiling 50 lines: our share", ours * 1e3, "ms")
    yield Figure("compiling 50 lines: the driver's build", driver * 1e3, "ms")
    yield Figure("compiling 50 lines: our share over the driver's", ours / driver, "x", 0.5)
    for lines in (500,) if options.quick else (500, 5000):
        seconds = statistics.median(compile_times(long_function(folder, lines), False)[0] for _ in range(3))
        yield Figure(f"compiling {lines} lines: our share, for each line", seconds / lines * 1e6, "us")


def warm_launch(folder: Path):
    x = np.arange(1024, dtype=np.float32)
    vadd, (a, b, c) = clc.kernel(load(folder, VADD).vadd), (xp.asarray(x) for _ in range(3))
    context = pyopencl.Context([cl.device().raw])
    queue, typed = pyopencl.CommandQueue(context), pyopencl.Program(context, VADD_C).build().vadd
    typed.set_scalar_arg_dtypes([None] * 3)
    flags = pyopencl.mem_flags.READ_WRITE | pyopencl.mem_flags.COPY_HOST_PTR
    u, v, w = (pyopencl.Buffer(context, flags, hostbuf=x) for _ in range(3))

    def download():
        result = np.empty_like(x)
        pyopencl.enqueue_copy(queue, result, w)
        return result

    peers = {
        "ours": Peer(lambda: vadd(a, b, c, global_size=a.shape), c.get, None, cl.synchronize, False),
        "pyopencl": Peer(lambda: typed(queue, x.shape, None, u, v, w), download, None, queue.finish, False),
    }
    return Case("warm launch, three arrays", peers, 2 * x, calls=1000, targets={"pyopencl": 2})


def first_call(folder: Path):
    numba, a = optional("numba"), np.ones(1024, np.float32)

    def ours():
        scale, c = next(_serials), np.empty_like(a)
        clc.kernel(load(folder, VADD.replace("b[i]", f"b[i] * {scale}")).vadd)(a, a, c, global_size=len(a))
        return c - scale

    def theirs():
        scale, c = next(_serials), np.empty_like(a)
        loop = f"    for i in numba.prange(len(a)):\n        c[i] = a[i] + b[i] * {scale}\n"
        numba.njit(parallel=True)(load(folder, f"import numba\ndef f(a, b, c):\n{loop}").f)(a, a, c)
        return c - scale

    peers = {"ours": ours, "Numba": theirs if numba else Absent()}
    return Case("first call of a new kernel", peers, a, calls=1, rounds=5, targets={"Numba": 1})


def process_start(folder: Path):
    def peer(name):
        script = folder / f"start_{name}.py"
        arrays = "import numpy as np\na = np.ones(1024, np.float32)\nc = np.empty_like(a)\n"
        script.write_text(f"{arrays}{STARTS[name]}print(c.sum())\n", "utf-8")
        environment = {**os.environ, "CL_CORE_DEVICE": cl.device().name}
        return lambda: float(subprocess.check_output([sys.executable, script], env=environment))

    peers = {"ours": peer("ours"), "Numba": peer("Numba") if optional("numba") else Absent()}
    return Case(
        "process start to first result, warm cache", peers, 2048, calls=1, rounds=5, targets={"Numba": 1}
    )


def cases(options):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.wanted("compiling"):
            yield from compiling(folder, options)
        for case in (warm_launch, first_call, process_start):
            yield case(folder)


if __name__ == "__main__":
    main(cases, __doc__)
