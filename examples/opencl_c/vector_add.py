"""Add two vectors of 50,000 float32 values with a kernel in OpenCL C."""

import numpy as np

import cl_core as cl

SOURCE = """
kernel void vadd(global const float *a, global const float *b, global float *c)
{
    size_t i = get_global_id(0);
    c[i] = a[i] + b[i];
}
"""


def main() -> None:
    x, y = np.random.default_rng(0).random((2, 50_000), dtype=np.float32)
    a = cl.Buffer.from_host(x, access="r")
    b = cl.Buffer.from_host(y, access="r")
    c = cl.Buffer(x.shape, np.float32, access="w")

    vadd = cl.Program(SOURCE).kernel("vadd")
    vadd(a, b, c, global_size=x.size)

    np.testing.assert_array_equal(c.to_host(), x + y)
    print(f"Added {x.size:,} float32 values in OpenCL C on {cl.device()}: equal to NumPy's sum.")


if __name__ == "__main__":
    main()
