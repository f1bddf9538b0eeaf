"""Chain three additions, keeping the partial sums on the device, and profile them."""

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
    terms = np.random.default_rng(0).random((4, 1 << 18), dtype=np.float32)
    vadd = cl.Program(SOURCE).kernel("vadd")

    with cl.profile() as profile:
        rows = cl.Buffer.from_host(terms, access="r")
        total = rows[0]
        for row in rows[1:]:
            # Launches run in order, so none waits for another. A dropped buffer goes back to the pool.
            partial = cl.Buffer(row.shape, row.dtype)
            vadd(total, row, partial, global_size=row.size)
            total = partial
        result = total.to_host()

    np.testing.assert_array_equal(result, terms[0] + terms[1] + terms[2] + terms[3])
    print(f"a + b + c + d on {cl.device()}: equal to NumPy's sum.\n\n{profile}")


if __name__ == "__main__":
    main()
