"""A tiled matrix product in ka. Usage: python matmul_ka.py [BACKEND]"""

import sys
from typing import Any

import numpy as np

from cl_ka_ext import ka

TILE = 8


# Items outside the result must still help to load the tiles.
@ka.kernel(unsafe_indices=True)
def product(c: Any, a: ka.ReadOnly[Any], b: ka.ReadOnly[Any]) -> None:
    (rows, columns), inner = c.shape, a.shape[1]
    row, column = ka.global_indices()
    y, x = ka.local_indices()
    left, right = ka.local_memory(ka.group_size(), a.dtype), ka.local_memory(ka.group_size(), b.dtype)
    total = 0
    for start in range(0, inner, TILE):
        left[y, x] = a[row, start + x] if row < rows and start + x < inner else 0
        right[y, x] = b[start + y, column] if start + y < inner and column < columns else 0
        ka.barrier()
        for k in ka.unroll(range(TILE)):
            total += left[y, k] * right[k, x]
        ka.barrier()
    if row < rows and column < columns:
        c[row, column] = total


def matmul(a: Any, b: Any, backend: ka.Backend) -> Any:
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
    c = backend.allocate((a.shape[0], b.shape[1]), np.result_type(a.dtype, b.dtype))
    product(backend, workgroup_size=(TILE, TILE))(c, a, b, ndrange=c.shape)
    return c


def main(name: str = "opencl") -> None:
    backend, generator = ka.backend(name), np.random.default_rng(0)
    a, b = generator.random((19, 29), dtype=np.float32), generator.random((29, 21), dtype=np.float32)
    c = matmul(*backend.adapt((a, b)), backend)
    np.testing.assert_allclose(backend.adapt(c, to_host=True), a @ b, rtol=1e-5)
    print(f"Multiplied {a.shape} by {b.shape} with ka on {backend.device()}: equal to NumPy's product.")


if __name__ == "__main__":
    main(*sys.argv[1:])
