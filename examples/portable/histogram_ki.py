"""A histogram with atomics in local memory, in ki. Usage: python histogram_ki.py [BACKEND]"""

import sys
from typing import Any

import numpy as np

from cl_ka_ext import ki


def count(histogram: Any, values: Any) -> None:
    """Each group counts in local memory, and adds to the result once for each bin."""
    bins = ki.local_memory(len(histogram), np.int32)
    for place in range(ki.local_id(0), len(bins), ki.local_size(0)):
        bins[place] = 0
    ki.barrier()
    for i in range(ki.global_id(0), len(values), ki.global_size(0)):
        ki.atomic_add(bins, values[i], 1)
    ki.barrier()
    for place in range(ki.local_id(0), len(bins), ki.local_size(0)):
        if bins[place]:
            ki.atomic_add(histogram, place, bins[place])


def main(name: str = "opencl") -> None:
    backend = ki.backend(name)
    values = np.random.default_rng(0).integers(100, size=1001, dtype=np.int32)
    arguments = backend.zeros(100, np.int32), backend.adapt(values)
    kernel = backend.compile(count, *arguments)
    size = min(kernel.max_work_group_size, 64)
    kernel(*arguments, num_groups=4 * backend.multiprocessor_count, workgroup_size=size)
    np.testing.assert_array_equal(
        backend.adapt(arguments[0], to_host=True), np.bincount(values, minlength=100)
    )
    print(f"Counted {len(values):,} values with ki on {backend.device()}: equal to NumPy's bincount.")


if __name__ == "__main__":
    main(*sys.argv[1:])
