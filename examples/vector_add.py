"""Add two vectors of 50,000 float32 values with a Python function as the kernel."""

import numpy as np

import cl_array as xp
import cl_compiler as clc


@clc.kernel
def vadd(a, b, c):
    i = clc.global_id(0)
    c[i] = a[i] + b[i]


def main() -> None:
    x, y = np.random.default_rng(0).random((2, 50_000), dtype=np.float32)
    a, b = xp.asarray(x), xp.asarray(y)
    c = xp.empty_like(a)

    vadd(a, b, c, global_size=a.shape)

    np.testing.assert_array_equal(c.get(), x + y)
    print(f"Added {x.size:,} float32 values in Python on {c.device}: equal to NumPy's sum.")


if __name__ == "__main__":
    main()
