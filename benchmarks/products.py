"""Matrix products, each waited for: against NumPy on a CPU, and against CuPy on a GPU."""

from algorithms import case  # First, since it resets the variables that NumPy's BLAS reads.

# isort: split
import numpy as np
from harness import main

import cl_core as cl

rng = np.random.default_rng(0)


def normal(shape, dtype):
    parts = rng.standard_normal((*shape, 1 + (dtype[0] == "c")), "f4")
    return (parts.view("c8") if dtype[0] == "c" else parts)[..., 0].astype(dtype)


def product(name, job, operands, target):
    """A result is judged by its product with a vector, which is cheap to compute in float64."""
    left, right = job(*operands)
    left = np.atleast_2d(left)
    right = right if right.ndim > 1 else right[:, None]
    weights = rng.standard_normal((right.shape[-1], 1))
    expected = left @ (right @ weights)
    tolerance = (50 + left.shape[-1] ** 0.5) * np.finfo(left.dtype).eps if left.dtype != "f2" else 2e-3

    def is_right(result):
        found = result.reshape(*expected.shape[:-1], -1) @ weights
        return abs(found - expected).max() <= tolerance * max(abs(expected).max(), left.shape[-1] ** 0.5)

    return case(name, lambda module, *arrays: module.matmul(*job(*arrays)), operands, is_right, target)


def cases(options):
    cpu = cl.device().type == "cpu"
    side, many = (64, 1000) if options.quick else (2048, 10**6) if cpu else (4096, 10**6)
    square, stack = (side, side), many // 100
    large = {"f8": 1.3, "c16": 1.3, "f4": 1.1, "f2": 2}
    table = [(dtype, square, square, target) for dtype, target in large.items() if dtype != "f2" or not cpu]
    for dtype in ("f4", "f8"):
        table += [(dtype, (n, n), (n, n), None) for n in (side - 3, side // 4, side // 16)]
        table += [
            (dtype, (many, 64), None, 1.2),
            (dtype, (many, 64), (64, 8), 1.2),
            (dtype, (many, 3), (3, 3), 1.2),
            (dtype, (stack, 32, 32), (stack, 32, 32), 1.2),
            (dtype, (many // 10, 4, 4), (many // 10, 4, 4), 1.2),
            (dtype, square, (side,), 1.2),
            (dtype, (side,), square, 1.2),
        ]
    for dtype, left, right, target in table:
        name = f"{np.dtype(dtype)}: " + (f"{left} @ {right}" if right else f"a.T @ a of {left}")
        if options.wanted(name) and ("fp64" in cl.device().features or dtype in ("f2", "f4")):
            operands = [normal(shape, dtype) for shape in (left, right) if shape]
            job = (lambda a, b: (a, b)) if right else (lambda a: (a.T, a))
            yield product(name, job, operands, 1.1 if cpu else target)


if __name__ == "__main__":
    main(cases, __doc__)
