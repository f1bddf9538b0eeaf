"""Multiply matrices of any size in tiles, with the kernel in a file of its own."""

from pathlib import Path

import numpy as np

import cl_core as cl


def main() -> None:
    rows, inner, columns = 500, 300, 410
    rng = np.random.default_rng(0)
    x = rng.random((rows, inner), dtype=np.float32)
    y = rng.random((inner, columns), dtype=np.float32)

    tile = 16 if cl.device().max_work_group_size >= 256 else 8
    program = cl.Program.from_file(Path(__file__).with_suffix(".cl"), defines={"TILE": tile})
    a, b = cl.Buffer.from_host(x, access="r"), cl.Buffer.from_host(y, access="r")
    c = cl.Buffer((rows, columns), np.float32, access="w")

    # Sizes are in OpenCL's order: the first axis varies fastest.
    padded = (columns + -columns % tile, rows + -rows % tile)
    with cl.Queue(timing=True):
        event = program.kernel("multiply")(a, b, c, rows, inner, columns, global_size=padded)

    np.testing.assert_allclose(c.to_host(), x @ y, rtol=1e-4)
    rate = 2 * rows * inner * columns / event.duration / 1e9
    print(f"({rows}, {inner}) @ ({inner}, {columns}) agrees with NumPy, at {rate:.1f} GFLOP/s.")


if __name__ == "__main__":
    main()
