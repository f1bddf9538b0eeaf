"""A histogram with atomics in local memory, in ka. Usage: python histogram_ka.py [BACKEND]"""

import sys
from typing import Any

import numpy as np

from cl_ka_ext import ka

GROUP = 64


@ka.kernel
def count(histogram: Any, values: ka.ReadOnly[Any]) -> None:
    """Each group counts in local memory, and adds to the result once for each bin."""
    bins = ka.local_memory(len(histogram), np.int32)
    # Padding items do nothing, so the last group shares the bins among fewer.
    members = min(GROUP, len(values) - GROUP * ka.group_index())
    for place in range(ka.local_index(), len(bins), members):
        bins[place] = 0
    ka.barrier()
    ka.atomic_add(bins, values[ka.global_index()], 1)
    ka.barrier()
    for place in range(ka.local_index(), len(bins), members):
        if bins[place]:
            ka.atomic_add(histogram, place, bins[place])


def main(name: str = "opencl") -> None:
    backend = ka.backend(name)
    values = np.random.default_rng(0).integers(100, size=1001, dtype=np.int32)
    histogram = backend.zeros(100, np.int32)
    count(backend, workgroup_size=GROUP)(histogram, backend.adapt(values), ndrange=len(values))
    np.testing.assert_array_equal(backend.adapt(histogram, to_host=True), np.bincount(values, minlength=100))
    print(f"Counted {len(values):,} values with ka on {backend.device()}: equal to NumPy's bincount.")


if __name__ == "__main__":
    main(*sys.argv[1:])
