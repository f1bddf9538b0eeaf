"""A tiled matrix product in ki. Usage: python matmul_ki.py [BACKEND]"""

import sys
from typing import Any

import numpy as np

from cl_ka_ext import ki


def product(c: Any, a: Any, b: Any, tile: ki.Const[int]) -> None:
    (rows, columns), inner = c.shape, a.shape[1]
    row, column, y, x = ki.global_id(0), ki.global_id(1), ki.local_id(0), ki.local_id(1)
    left, right = ki.local_memory((tile, tile), a.dtype), ki.local_memory((tile, tile), b.dtype)
    total = 0
    for start in range(0, inner, tile):
        left[y, x] = a[row, start + x] if row < rows and start + x < inner else 0
        right[y, x] = b[start + y, column] if start + y < inner and column < columns else 0
        ki.barrier()
        for k in ki.unroll(range(tile)):
            total += left[y, k] * right[k, x]
        ki.barrier()
    if row < rows and column < columns:
        c[row, column] = total


def matmul(a: Any, b: Any, backend: ki.Backend) -> Any:
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
    tile = next(size for size in (16, 8, 4, 1) if size * size <= backend.max_work_group_size)
    c = backend.allocate((a.shape[0], b.shape[1]), np.result_type(a.dtype, b.dtype))
    backend.launch(product, c, a, b, tile, ndrange=c.shape, workgroup_size=(tile, tile))
    return c


def main(name: str = "opencl") -> None:
    backend, generator = ki.backend(name), np.random.default_rng(0)
    a, b = generator.random((19, 29), dtype=np.float32), generator.random((29, 21), dtype=np.float32)
    c = matmul(*backend.adapt((a, b)), backend)
    np.testing.assert_allclose(backend.adapt(c, to_host=True), a @ b, rtol=1e-5)
    print(f"Multiplied {a.shape} by {b.shape} with ki on {backend.device()}: equal to NumPy's product.")


if __name__ == "__main__":
    main(*sys.argv[1:])
