"""`python -m cl_core --check`: run each installed package's checks on a device, against NumPy.

A package's checks are what the function `checks` of its module `_self_test` gives.
"""

from __future__ import annotations

import importlib.util
import json
import time
import traceback
from collections.abc import Callable

import numpy as np

from ._devices import selection
from ._kernels.program import Program
from ._memory.buffer import Buffer

MARK = "cl_core check: "
"""Starts each line of JSON that `run` prints, since a driver may print too."""

_PACKAGES = ("cl_core", "cl_compiler", "cl_array")
_MOST_LINES = 14
_SOURCE = """
kernel void reverse(global int *a, global int *total)
{
    local int tile[32];
    tile[get_local_id(0)] = a[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    a[get_global_id(0)] = tile[31 - get_local_id(0)];
    atomic_add(total, a[get_global_id(0)]);
}
"""


def _copies() -> None:
    values = np.arange(1 << 20, dtype=np.int32)
    buffer = Buffer.from_host(values).copy()
    buffer[3:1001].fill(-1)
    values[3:1001] = -1
    np.testing.assert_array_equal(buffer.to_host(), values)


def _programs() -> None:
    built = Program(_SOURCE)
    for program in built, Program(binary=built.binary):
        values, total = np.arange(4096, dtype=np.int32), np.zeros(1, np.int32)
        program.kernel("reverse")(values, total, global_size=values.size, local_size=32)
        np.testing.assert_array_equal(values, np.arange(4096) ^ 31)
        np.testing.assert_array_equal(total, values.sum())


def checks() -> dict[str, Callable[[], None]]:
    """cl-core's own checks by name."""
    return {"copies and fills": _copies, "OpenCL C and binaries": _programs}


def _say(message: object) -> None:
    print(f"\n{MARK}{json.dumps(message)}", flush=True)


def run(index: int, first: int) -> None:
    """Print the names of all checks, and then the outcome of each on a device, from the `first` on."""
    selection.set_device(index)
    every: dict[str, Callable[[], None]] = {}
    for package in filter(importlib.util.find_spec, _PACKAGES):
        found = importlib.import_module(f"{package}._self_test").checks()
        every |= {f"{package}: {name}": check for name, check in found.items()}
    _say(list(every))
    for check in list(every.values())[first:]:
        start, error = time.perf_counter(), None
        try:
            check()
        except Exception as failure:
            lines = "".join(traceback.format_exception_only(failure)).splitlines()
            error = "\n".join(list(filter(None, lines))[:_MOST_LINES])
        _say({"seconds": time.perf_counter() - start, "error": error})
