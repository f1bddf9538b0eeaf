"""Transpose a matrix with ka, naively and through local tiles. Usage: python transpose.py [BACKEND]"""

import sys
from typing import Any

import numpy as np

from cl_ka_ext import ka

TILE = 16


@ka.kernel
def naive(out: Any, matrix: ka.ReadOnly[Any]) -> None:
    row, column = ka.global_indices()
    out[column, row] = matrix[row, column]


# An item writes another's element, so one that is padding for the input may be needed for the output.
@ka.kernel(unsafe_indices=True)
def tiled(out: Any, matrix: ka.ReadOnly[Any]) -> None:
    """Neighbouring items read neighbouring elements and write neighbouring elements, as GPUs like."""
    rows, columns = matrix.shape
    y, x = ka.local_indices()
    top, left = [TILE * index for index in ka.group_indices()]
    tile = ka.local_memory(
        (TILE, TILE + 1), matrix.dtype
    )  # The spare column spreads a column over the banks.
    if top + y < rows and left + x < columns:
        tile[y, x] = matrix[top + y, left + x]
    ka.barrier()
    if left + y < columns and top + x < rows:
        out[left + y, top + x] = tile[x, y]


def main(name: str = "opencl") -> None:
    backend = ka.backend(name)
    values = np.random.default_rng(0).random((45, 70), dtype=np.float32)
    matrix = backend.adapt(values)
    for kernel in (naive(backend), tiled(backend, workgroup_size=(TILE, TILE))):
        out = backend.zeros(values.shape[::-1], values.dtype)
        kernel(out, matrix, ndrange=values.shape)
        np.testing.assert_array_equal(backend.adapt(out, to_host=True), values.T)
    print(f"Transposed a {values.shape} matrix in two ways on {backend.device()}: equal to NumPy's.")


if __name__ == "__main__":
    main(*sys.argv[1:])
